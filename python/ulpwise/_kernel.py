"""A Python function as a kernel under test."""

import contextlib
import inspect
import json
import math
import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from . import _core
from ._arrays import Memory, copy_for, flat_array, long_name, numpy_type, span_of, strided, to_numpy

Framework = Literal["numpy", "torch", "jax"]

# The copy for a device includes the gaps between elements.
MOST_ELEMENTS = 1 << 29


class Declined(Exception):
    """Raised by a kernel that does not support a case. The message is the reason."""


@dataclass(frozen=True)
class Kernel:
    """See kernel()."""

    function: Callable[..., Any]
    op: str
    framework: Framework = "numpy"
    device: str | None = None
    contract: str = ""
    deterministic: bool = True
    name: str = ""

    def __call__(self, *positional: Any, **keywords: Any) -> Any:
        return self.function(*positional, **keywords)


def kernel(
    op: str,
    *,
    framework: Framework = "numpy",
    device: str | None = None,
    contract: str = "",
    deterministic: bool = True,
    name: str = "",
) -> Callable[[Callable[..., Any]], Kernel]:
    """Marks a function as a kernel for sdpa, softmax or gemm.

    It gets the tensors and keys that its parameters name, and returns the main output. A case that
    needs one which it does not name is declined. With a parameter `outputs`, it gets the names of
    all that is wanted and returns them in a dict. With `out_dtype`, it gets the main output's type.
    For PyTorch, the device is the GPU if there is one.
    """
    if framework not in ("numpy", "torch", "jax"):
        raise _core.BadInput(f"framework must be numpy, torch or jax, not {framework!r}")
    return lambda function: Kernel(function, op, framework, device, contract, deterministic, name)


def _typed(key: str, text: str) -> Any:
    with contextlib.suppress(ValueError):
        value = json.loads(text) if "inf" not in text and text != "nan" else float(text)
        return float(value) if key in ("scale", "softcap", "alpha", "beta") else value
    return text


class Adapter:
    """What the runner calls."""

    def __init__(self, subject: Kernel) -> None:
        self.kernel = subject
        parameters = inspect.signature(subject.function).parameters.values()
        self.named = {each.name: each for each in parameters}
        self.takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self.tensor_names, self.defaults = _core.names_of(subject.op)
        self.device = subject.device or "cpu"
        self.description = {"device": "CPU"}
        self.versions = {"python": platform.python_version()}
        self.versions[subject.framework] = str(__import__(subject.framework).__version__)
        if subject.framework == "torch":
            self._find_torch_device()

    def _find_torch_device(self) -> None:
        import torch

        self.device = self.kernel.device or ("cuda" if torch.cuda.is_available() else "cpu")
        if self.device.startswith("cuda"):
            gpu = torch.cuda.get_device_properties(self.device)
            chip = gpu.gcnArchName if torch.version.hip else f"sm_{gpu.major}{gpu.minor}"
            self.description = {"device": gpu.name, "chip": chip}

    def _is_default(self, key: str, text: str, tensors: dict[str, Memory]) -> bool:
        if key == "scale":
            return float(text) == 1 / math.sqrt(max(tensors["q"][1][-1], 1))
        return text == self.defaults[key]

    def declines(
        self,
        tensors: dict[str, Memory],
        outputs: list[str],
        keys: dict[str, str],
        _: dict[str, str],
    ) -> str | None:
        needed = [name for name in tensors if name not in outputs]
        needed += [key for key, text in keys.items() if not self._is_default(key, text, tensors)]
        for name in needed:
            if name not in self.named and not self.takes_all:
                return f"it takes no '{name}'"
        first, result = tensors[self.tensor_names[0]][0], tensors[outputs[0]][0]
        if result != first and "out_dtype" not in self.named:
            return "it takes no 'out_dtype'"
        if any(span_of(memory) > MOST_ELEMENTS for memory in tensors.values()):
            return "strides that span gigabytes cannot be copied to it"
        return None

    def launch(
        self,
        tensors: dict[str, Memory],
        outputs: list[str],
        keys: dict[str, str],
        settings: dict[str, str],
    ) -> tuple[str, str]:
        try:
            arguments = self._arguments(tensors, outputs, keys | settings)
            results = self.kernel.function(**arguments)
            by_name = results if isinstance(results, Mapping) else {outputs[0]: results}
            for name in outputs:
                self._store(name, to_numpy(by_name[name]), tensors[name])
        except Declined as reason:
            return "declined", str(reason)
        except Exception as error:
            message = f"{type(error).__name__}: {error}".splitlines()[0]
            return "crashed" if self._device_answers() else "lost", message
        return "ran", ""

    def _device_answers(self) -> bool:
        """After a GPU fault, every later call in the process fails too."""
        if self.kernel.framework != "torch" or not self.device.startswith("cuda"):
            return True
        try:
            __import__("torch").cuda.synchronize(self.device)
        except RuntimeError:
            return False
        return True

    def _arguments(
        self, tensors: dict[str, Memory], outputs: list[str], keys: dict[str, str]
    ) -> dict[str, Any]:
        framework = self.kernel.framework
        offered = {key: _typed(key, text) for key, text in keys.items()}
        for name, memory in tensors.items():
            if name not in outputs:
                offered[name] = copy_for(framework, self.device, memory)
        arguments = {
            name: value for name, value in offered.items() if self.takes_all or name in self.named
        }
        if "outputs" in self.named:
            arguments["outputs"] = outputs
        if "out_dtype" in self.named:
            result = tensors[outputs[0]][0]
            in_torch = framework == "torch"
            arguments["out_dtype"] = (
                getattr(__import__("torch"), long_name(result)) if in_torch else numpy_type(result)
            )
        # What this case leaves unset is None, unless the function has a default for it.
        for name in (*self.tensor_names, *self.defaults):
            if name in self.named and self.named[name].default is inspect.Parameter.empty:
                arguments.setdefault(name, None)
        return arguments

    @staticmethod
    def _store(name: str, result: np.ndarray[Any, Any], memory: Memory) -> None:
        target = strided(flat_array(memory), memory)
        if result.dtype != target.dtype or result.shape != target.shape:
            raise TypeError(
                f"'{name}' came back as {result.dtype} {result.shape}, "
                f"not {target.dtype} {target.shape}"
            )
        target[...] = result
