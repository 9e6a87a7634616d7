"""What the runner calls: a launch on its memory, as a call of a Python kernel."""

import contextlib
import inspect
import json
import math
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import _core
from .._arrays import (
    Array,
    InputCopy,
    Memory,
    flat_array,
    memory_of,
    strided,
    to_numpy,
    type_for,
)
from .kernel import Declined, Kernel, account_of_crash


def _typed(key: str, text: str) -> Any:
    with contextlib.suppress(ValueError):
        value = json.loads(text) if "inf" not in text and text != "nan" else float(text)
        return float(value) if key in ("scale", "softcap", "dropout", "alpha", "beta") else value
    return text


def _first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _has_lost_its_gpu(torch: Any) -> bool:
    """A kernel may then fall back to code for the CPU, and pass."""
    driver = "/dev/kfd" if torch.version.hip else "/dev/nvidiactl" if torch.version.cuda else ""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    is_allowed = is_hidden or os.environ.get("ULPWISE_ALLOW_NO_GPU") == "1"
    return os.path.exists(driver) and not is_allowed


@dataclass(frozen=True)
class KernelCase:
    tensors: dict[str, Memory]
    outputs: list[str]
    keys: dict[str, str]

    def inputs(self) -> dict[str, Memory]:
        return {name: memory for name, memory in self.tensors.items() if name not in self.outputs}

    def alignments_agree(self) -> bool:
        """With as many queries as keys in every sequence, both are the same mask."""
        if self.tensors.keys() & {"kv_lengths", "q_offsets", "kv_offsets", "block_table"}:
            return False
        axis = 1 if self.keys["layout"] == "bshd" else 2
        return self.tensors["q"][1][axis] == self.tensors["k"][1][axis]

    def implied(self) -> dict[str, tuple[Any, tuple[str, ...]]]:
        """Keys that have a value though the problem leaves them unset, and the keys they spell."""
        implied: dict[str, tuple[Any, tuple[str, ...]]] = {"causal": (False, ())}
        if self.keys.get("window_right") == "0":
            implied["causal"] = True, ("window_right",)
        if self.keys.get("axis") == "1":
            mode = "instance" if self.keys.get("flatten") == "true" else "channel"
            implied["mode"] = mode, ("axis", "flatten")
        grids = self.tensors.keys() & {"a_scale", "b_scale", "a_zero", "b_zero"}
        if any(len(self.tensors[name][1]) > 1 for name in grids):
            implied["scale_block"] = 32, ()
        if "bias_grad" in self.outputs:
            implied["bias_source"] = "d", ()
        return implied


class Answer(NamedTuple):
    outcome: str  # ran, declined, crashed, lost or no room
    message: str = ""
    unasked: Mapping[str, Memory] = {}
    omissions: tuple[str, ...] = ()


class Adapter:
    def __init__(self, subject: Kernel) -> None:
        self.kernel = subject
        parameters = inspect.signature(subject.function).parameters.values()
        self.takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self.named = {
            each.name: each
            for each in parameters
            if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        }
        self.required = [name for name, each in self.named.items() if each.default is each.empty]
        self.tensor_names, self.defaults = _core.names_of(subject.op)
        self.optional_outputs = _core.optional_outputs_of(subject.op)
        self._require_known_parameters()
        self.unasked: dict[str, Array] = {}  # Kept alive until the runner has copied them.
        self.device = subject.device or "cpu"
        self.description = {"device": "CPU"}
        self.versions = {"python": platform.python_version()}
        self.versions[subject.framework] = str(__import__(subject.framework).__version__)
        if subject.framework == "torch":
            self._find_torch_device()

    def _require_known_parameters(self) -> None:
        known = [*self.tensor_names, *self.defaults, *_core.setting_names(), "outputs", "out_dtype"]
        for name in self.required:
            if name not in known:
                _core.refuse_unknown(f"parameter of a {self.kernel.op} kernel", name, known)

    def settings_not_taken(self, keywords: Mapping[str, Any]) -> list[str]:
        given = [name for name in _core.setting_names() if keywords.get(name) is not None]
        return [name for name in given if name not in self.named and not self.takes_all]

    def _find_torch_device(self) -> None:
        import torch

        self.device = self.kernel.device or ("cuda" if torch.cuda.is_available() else "cpu")
        if self.device == "cpu" and not self.kernel.device and _has_lost_its_gpu(torch):
            raise _core.BadInput(
                "this machine has a GPU's driver, and PyTorch finds no GPU; to run on the CPU, "
                'give the kernel device="cpu" or set ULPWISE_ALLOW_NO_GPU=1'
            )
        if self.device.startswith("cuda"):
            gpu = torch.cuda.get_device_properties(self.device)
            chip = gpu.gcnArchName if torch.version.hip else f"sm_{gpu.major}{gpu.minor}"
            self.description = {"device": gpu.name, "chip": chip}

    def _is_default(self, key: str, call: KernelCase) -> bool:
        if key == "scale" and "q" in call.tensors:
            return float(call.keys[key]) == 1 / math.sqrt(max(call.tensors["q"][1][-1], 1))
        return call.keys[key] == self.defaults[key] or (key == "align" and call.alignments_agree())

    def _missing(self, call: KernelCase) -> str | None:
        """What the case needs and the function does not take, by the name of its feature."""
        needed = [*call.inputs(), *(key for key in call.keys if not self._is_default(key, call))]
        spellings = {key: short for short, (_, keys) in call.implied().items() for key in keys}
        for name in needed:
            if name not in self.named and spellings.get(name) not in self.named:
                return f"'{name}'" + (f" or '{spellings[name]}'" if name in spellings else "")
        return None

    def declines(
        self,
        tensors: dict[str, Memory],
        outputs: list[str],
        keys: dict[str, str],
        _: dict[str, str],
    ) -> str | None:
        if not self.takes_all and (missing := self._missing(KernelCase(tensors, outputs, keys))):
            return f"it takes no {missing}"
        first = next(name for name in self.tensor_names if name in tensors and name not in outputs)
        if tensors[outputs[0]][0] != tensors[first][0] and "out_dtype" not in self.named:
            return "it takes no 'out_dtype'"
        for type_name, *_layout in tensors.values():
            if type_for(self.kernel.framework, type_name) is None:
                return f"{self.kernel.framework} has no type that holds one {type_name} element"
        return None

    def launch(
        self,
        tensors: dict[str, Memory],
        outputs: list[str],
        keys: dict[str, str],
        settings: dict[str, str],
    ) -> Answer:
        call = KernelCase(tensors, outputs, keys | settings)
        try:
            copies = {
                name: InputCopy(self.kernel.framework, self.device, memory)
                for name, memory in call.inputs().items()
            }
        except Exception as error:  # The kernel has not run yet, so this is no fault of its own.
            message = f"its inputs could not be made ({_first_line(error)})"
            return Answer("no room" if self._device_answers() else "lost", message)
        try:
            try:
                results = self.kernel.function(**self._arguments(call, copies))
            except Declined as reason:
                results = reason
            # Before the outputs are stored, since one of them may have an input's memory.
            for copy in copies.values():
                copy.write_back()
            if isinstance(results, Declined):
                return Answer("declined", str(results))
            return self._take(call, results)
        except (Exception, SystemExit) as error:
            return Answer("crashed" if self._device_answers() else "lost", account_of_crash(error))

    def _device_answers(self) -> bool:
        """After a GPU fault, every later call in the process fails too."""
        if self.kernel.framework != "torch" or not self.device.startswith("cuda"):
            return True
        try:
            __import__("torch").cuda.synchronize(self.device)
        except RuntimeError:
            return False
        return True

    def _arguments(self, call: KernelCase, copies: dict[str, InputCopy]) -> dict[str, Any]:
        given = {key: _typed(key, text) for key, text in call.keys.items()}
        given |= {name: copy.array for name, copy in copies.items()}
        on_request = {key: value for key, (value, _) in call.implied().items()}
        on_request["outputs"] = call.outputs
        on_request["out_dtype"] = type_for(self.kernel.framework, call.tensors[call.outputs[0]][0])
        # What this case leaves unset is None, unless the function has a default for it.
        return dict.fromkeys(self.required) | {
            name: value
            for name, value in (on_request | given).items()
            if name in self.named or (self.takes_all and name in given)
        }

    def _take(self, call: KernelCase, results: Any) -> Answer:
        if not isinstance(results, Mapping):
            if isinstance(results, tuple) or len(call.outputs) > 1:
                raise TypeError("several outputs must come back in a dict, by their names")
            results = {call.outputs[0]: results}
        for name in call.outputs:
            self._store(name, to_numpy(results[name]), call.tensors[name])
        # One that is told what is wanted may leave anything in the rest.
        rest = [
            name
            for name, value in results.items()
            if name not in call.tensors and value is not None and "outputs" not in self.named
        ]
        self.unasked = {
            name: to_numpy(results[name]) for name in rest if name in self.optional_outputs
        }
        return Answer(
            "ran",
            unasked={name: memory_of(name, array) for name, array in self.unasked.items()},
            omissions=tuple(
                f"the returned {name!r} was not judged: {self.kernel.op} has no such output"
                for name in rest
                if name not in self.unasked
            ),
        )

    @staticmethod
    def _store(name: str, result: Array, memory: Memory) -> None:
        target = strided(flat_array(memory), memory)
        if result.dtype != target.dtype or result.shape != target.shape:
            raise TypeError(
                f"'{name}' came back as {result.dtype} {result.shape}, "
                f"not {target.dtype} {target.shape}"
            )
        if target.size > 0:  # An empty one has no memory, and is read-only.
            target[...] = result
