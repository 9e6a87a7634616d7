"""Hears each operator that runs, and hands those that can be judged to the audit."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .._functions.trees import Function, map_tensors, tensors_in
from .._trace import in_parts, is_composite, named_arguments, storage_key
from .arithmetic import Arithmetic, use_of
from .gradients import custom_function
from .operators import KINDS, TRACED, Translator
from .places import Places
from .records import AuditRecords
from .unseen import OperatorObserver, is_capturing, is_plain
from .whole import Pairing, WholeCall, is_in_transform


def _judged_results(label: str, result: Any, made: list[bool]) -> Any:
    """A forward pass's further results are statistics for its backward pass.

    `made` keeps which results the real call gave, since the tracer's may give more.
    """
    if not isinstance(result, tuple):
        return result
    made += [y is not None for y in result][len(made) :]
    kept = [y for y, is_made in zip(result, made, strict=True) if is_made]
    return kept if "backward" in label else kept[0]


class Listener(OperatorObserver):
    def __init__(self, records: AuditRecords) -> None:
        super().__init__()
        self.records, self.places = records, Places()
        self.heard_whole: list[Any] = []  # The operators that are being judged from above autograd.
        self._translator = Translator()
        self._waiting: list[WholeCall] = []  # Tracing cannot start inside an operator.
        self._last_node = -1

    def cannot_see(self, work: str, reason: str) -> None:
        self._enter_backward_node()
        if not (place := self.places.now()).is_covered:
            self.records.leave_out(place.path, work, reason)

    def _enter_backward_node(self) -> None:
        node = torch._C._current_autograd_node()
        if node is not None and node._sequence_nr() != self._last_node:
            self._last_node = node._sequence_nr()
            self.records.backward_runs()
            if name := custom_function(node):
                self.cannot_see(name, "its backward pass has no reference")

    def whole_call(
        self,
        pairing: Pairing,
        run: Callable[[], Any],
        args: Any,
        kwargs: Any,
        judged_part: Function = lambda result: result,
    ) -> Any:
        """Runs a call, and keeps what is needed to judge it against its reference."""
        records, path, whole = self.records, self.places.now().path, None
        if records.admits(path, pairing.label, (args, kwargs), pairing.key):
            with _disable_current_modes(), records.trying(path, pairing.label, pairing.named):
                whole = WholeCall(records, path, pairing, args, kwargs)
        covers = whole is not None and pairing.key is not None
        with self.places.inside(path, covers) if covers else contextlib.nullcontext():
            result = run()
            self.reads(result)
        if whole is not None:
            with _disable_current_modes(), records.trying(path, pairing.label, pairing.named):
                whole.ran(judged_part(result))
                self._waiting.append(whole)
        return result

    def judge_waiting(self) -> None:
        with _disable_current_modes():
            while self._waiting and not (is_in_transform() or is_capturing()):
                self._waiting.pop(0).judge()

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self._enter_backward_node()
        if not hasattr(func, "overloadpacket"):
            self.cannot_see(func.name(), "it runs other functions inside itself")
            return func(*args, **kwargs)
        is_heard = func.overloadpacket in self.heard_whole
        key = None if is_heard else self.records.key_among(func, func.overloadpacket)
        if key is None and is_composite(func):
            with self:
                return in_parts(func, args, kwargs)
        if key is None:
            result = self._run(func, args, kwargs)
        else:
            pairing = Pairing(
                label_of(func), self.records.references[key], "case", key, has_backward=False
            )
            result = self.whole_call(pairing, lambda: func(*args, **kwargs), args, kwargs)
        self.follows(func, args, kwargs, result)
        return result

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        name, label, path = func.overloadpacket.__name__, label_of(func), self.places.now().path
        if not _is_own(func):
            self.cannot_see(label, "it is a custom operator with no reference")
            return func(*args, **kwargs)
        rule = self._translator.rule_for(name)
        if (rule or name in TRACED) and not all(map(is_plain, tensors_in(args))):
            self.records.leave_out(path, label, "its tensors are not dense ones in memory")
            return func(*args, **kwargs)
        if name in TRACED:
            made: list[bool] = []
            pairing = Pairing(
                label,
                lambda *args, **kwargs: _judged_results(label, func(*args, **kwargs), made),
                "nothing",
                has_backward=False,
                may_write="batch_norm" in name,
            )
            return self.whole_call(
                pairing,
                lambda: func(*args, **kwargs),
                args,
                kwargs,
                lambda result: _judged_results(label, result, made),
            )
        if rule is None:
            if any(part.startswith(KINDS) for part in name.split("_")):
                self.records.leave_out(path, label, "ulpwise has no formula for it")
            return func(*args, **kwargs)
        given = named_arguments(func, args, kwargs)
        # What it writes may be an input too.
        written = {storage_key(given[x.name]) for x in func._schema.arguments if x.is_write}
        given = map_tensors(lambda x: x.clone() if storage_key(x) in written else x, given)
        result = func(*args, **kwargs)
        op = ""
        with self.records.trying(path, label):
            op, problem = rule(name, given, result)
        if op and self.records.admits(path, op, args):
            keywords = Arithmetic().keywords(self.records.keywords, use_of(name, tensors_in(args)))
            self.records.judge_problem(path, op, problem | keywords, result)
        return result


def _is_own(func: Any) -> bool:
    return func.namespace in ("aten", "prim", "profiler")


def label_of(func: Any) -> str:
    name = func.overloadpacket.__name__
    return str(name.strip("_").removeprefix("native_") if _is_own(func) else func.name())
