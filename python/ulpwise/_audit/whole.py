"""One call that is judged as a whole against a reference, forward and backward."""

import contextlib
import functools
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .._core import BadInput
from .._functions.judging import judge_observed
from .._functions.observed import Observed
from .._functions.trees import Function, NamedArguments, leaves_of, name_at, named_outputs
from .._verdicts.checks import Verdict
from .arithmetic import Arithmetic
from .dry_run import RESULT, DryRun
from .gradients import GradientWatch, Inputs
from .records import AuditRecords, Fields, Named
from .snapshot import Reach, Snapshot

_DEVICES = ("cpu", "cuda")
_KEPT = "stored "


@dataclass(frozen=True)
class Pairing:
    label: str
    reference: Function
    named: Named
    key: Any = None  # That the user knows it by.
    subject: Any = None  # The module or the function that is called.
    is_own: bool = False  # The reference is the very code that ran, and not a second opinion.
    can_pass: bool = True
    has_backward: bool = True
    may_write: bool = False  # To its arguments, unchecked.


@contextlib.contextmanager
def _autocast(dtypes: dict[str, Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for device in _DEVICES:
            dtype, is_on = dtypes.get(device), device in dtypes
            stack.enter_context(torch.autocast(device, dtype, is_on, cache_enabled=False))
        yield


@contextlib.contextmanager
def _apart_from_the_model(tensors: dict[str, Any]) -> Iterator[None]:
    """From its random numbers, its autocast, its checkpoints and its compiler."""
    gpus = {x.device.index for x in tensors.values() if x.is_cuda}
    with (
        _disable_current_modes(),
        torch.random.fork_rng(gpus),
        _autocast({}),
        torch.autograd.graph.saved_tensors_hooks(lambda x: x.data, lambda x: x),
        torch.compiler.set_stance("force_eager"),
        torch.inference_mode(False),
        torch.no_grad(),
    ):
        yield


def is_in_transform() -> bool:
    return torch._C._functorch.peek_interpreter_stack() is not None


def _parts_of(result: Any) -> dict[str, Any]:
    """Out of any object that holds them, such as a cache, which may change afterwards."""
    return {RESULT + name_at(path): leaf for path, leaf in leaves_of(result).items()}


def _joined(parts: dict[str, Any], kept: dict[str, Any]) -> Any:
    """What a call returns and what it stores, as one result."""
    parts = parts | {_KEPT + name: x for name, x in sorted(kept.items())}
    return parts[RESULT] if parts.keys() == {RESULT} else types.SimpleNamespace(**parts)


class WholeCall:
    """Make it before the call, and give it the result. It may be judged later."""

    def __init__(
        self, records: AuditRecords, path: str, pairing: Pairing, args: Any, kwargs: Any
    ) -> None:
        if is_in_transform() and pairing.has_backward:
            raise BadInput("it runs under a transform of torch.func")
        self._records, self._path, self.pairing = records, path, pairing
        self._call = NamedArguments.of(pairing.reference, args, kwargs)
        self._arithmetic = Arithmetic()
        self._autocast = {
            each: torch.get_autocast_dtype(each)
            for each in _DEVICES
            if torch.is_autocast_enabled(each)
        }
        self._state = Snapshot(self._call.values, pairing.subject, pairing.reference)
        self._unchecked = {*records.overwrites, *(self._state.live if pairing.may_write else ())}
        self._inputs = Inputs(self._trainable() if pairing.has_backward else {})
        self._first_node = torch.autograd._get_sequence_nr()
        self._dry_run: DryRun | None = None
        self._watch: GradientWatch | None = None

    def _trainable(self) -> dict[str, Any]:
        """The model's tensors, under the names by which the reference knows them."""
        state, reference, tensors = self._state, self.pairing.reference, dict(self._state.live)
        if isinstance(reference, torch.nn.Module) and isinstance(
            self.pairing.subject, torch.nn.Module
        ):
            own, subject = dict(reference.named_parameters()), self.pairing.subject
            self._unchecked |= {
                state.name_of(x) for x in (*reference.buffers(), *subject.buffers())
            }
            for key, x in subject.named_parameters():
                if key in own and (name := state.name_of(x)):
                    tensors[state.name_of(own[key]) or name] = tensors.pop(name)
        return tensors

    def _stored(self, arguments: dict[str, Any], old: dict[str, Any]) -> tuple[Any, set[str]]:
        """The new tensors in the call's reach, and the names of all that its arguments hold."""
        now, known = Reach(arguments, self.pairing.subject), {id(x) for x in old.values()}
        new = {n: x for n, x in now.live.items() if id(x) not in known}
        return {n: x for n, x in new.items() if not self._state.name_of(x)}, now.in_arguments

    def ran(self, result: Any) -> None:
        live, parts = self._state.live, _parts_of(result)
        kept, _ = self._stored(self._call.values, {})
        self._seen = Observed(_joined(parts, {}), after=live)
        self._kept = {name: x.detach().clone() for name, x in kept.items()}
        if self._inputs.names:
            returned = {key: y for key, y in parts.items() if isinstance(y, torch.Tensor)}
            outputs = returned | {_KEPT + name: x for name, x in kept.items()} | live
            self._watch = GradientWatch(
                outputs, self._inputs, self._first_node, self._judge_backward
            )
            self._is_cut_off = not (
                self._watch.hooks or any(y.requires_grad for y in returned.values())
            )
            for hook in self._watch.hooks:
                self._records.ending.callback(hook.remove)

    def _reference(self, /, **tensors: Any) -> Any:
        """What it stores in an argument is an output. So is what both store in the module."""
        with self._state.rewound(tensors) as replaced, _autocast(self._autocast):
            values = {name: replaced(value) for name, value in self._call.values.items()}
            parts = _parts_of(
                NamedArguments(values, self._call.positional).to(self.pairing.reference)
            )
            kept, in_arguments = self._stored(values, tensors)
        self._compared = kept.keys() & {*in_arguments, *self._kept} - self._unchecked
        return _joined(parts, {name: kept[name] for name in self._compared})

    def _verdict(self, seen: Observed, incoming: Any, fields: Fields) -> Verdict:
        before = self._state.before
        call = NamedArguments(before, positional=0)
        with _apart_from_the_model(before):
            if self._dry_run is None:
                self._dry_run = DryRun(self._reference, call)
                parts = {path[0] if path else RESULT: leaf for path, leaf in seen.result.items()}
                kept = {name: x for name, x in self._kept.items() if name in self._compared}
                seen.result = leaves_of(_joined(parts, kept))
            keywords = self._arithmetic.keywords(self._records.keywords, self._dry_run.operators)
            keywords["overwrites"] = [name for name in before if name in self._unchecked]
            keywords["save_failures"] = self._records.captures
            return judge_observed(self._reference, call, seen, keywords, incoming, **fields)

    def judge(self) -> None:
        seen, pairing = self._seen, self.pairing
        del self._seen
        judge = functools.partial(self._verdict, seen, None)
        outputs = named_outputs(seen.result) or seen.after
        records, path = self._records, self._path
        if records.judge(path, pairing.label, judge, outputs, pairing.named, pairing.can_pass):
            records.judged.add(pairing.key)
        if self._watch is None:
            return
        if self._dry_run is None or (pairing.is_own and self._dry_run.custom_functions):
            self._watch.stop()
        elif self._is_cut_off and self._dry_run.trained & self._inputs.names:
            self._records.if_backward_follows.append(self._judge_cut_off)

    def _judge_cut_off(self) -> None:
        """No output has a gradient function, so the backward pass went round the call."""
        assert self._dry_run is not None
        kinds = {key: self._dry_run.kinds[name] for key, name in self._dry_run.names.items()}
        ones = {
            key: torch.ones(size, dtype=dtype, device=on)
            for key, (size, dtype, on) in kinds.items()
        }
        self._judge_backward(ones, {})

    def _judge_backward(self, received: dict[str, Any], sent: dict[str, Any]) -> None:
        assert self._watch is not None and self._dry_run is not None
        records, pairing, names = self._records, self.pairing, self._dry_run.names
        label = f"{pairing.label} backward"
        if self._watch.is_closed:
            lost = self._dry_run.trained & self._inputs.names - self._watch.reached
            sent = sent | dict.fromkeys(sorted(lost))

        def judge(fields: Fields) -> Verdict:
            incoming: dict[str, Any] = {}
            for key, dy in received.items():
                if key in names:
                    incoming[f"d{names[key]}"] = incoming.get(f"d{names[key]}", 0) + dy
                elif key.startswith(_KEPT):
                    raise BadInput(
                        f"a gradient arrives through the {key}, which its reference does not store"
                    )
            if not (sent and incoming):
                raise BadInput("its gradients flow through other tensors than its reference's")
            return self._verdict(Observed(None, gradients=sent), incoming, fields)

        if (sent or received) and records.admits(self._path, label, received, pairing.key):
            with _disable_current_modes():
                records.judge(self._path, label, judge, sent, pairing.named, pairing.can_pass)
            for name in sorted(self._dry_run.custom_functions & self._watch.custom_functions):
                records.leave_out(self._path, name, "the reference shares its backward pass")
