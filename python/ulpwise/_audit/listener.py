"""Hears each operator and module that runs, and hands those that can be judged to the audit."""

import contextlib
import functools
import inspect
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch.nn.modules import module as modules
from torch.utils._python_dispatch import TorchDispatchMode

from .._functions.judging import judge_observed
from .._functions.observed import Observed
from .._functions.scope import state_of
from .._functions.trees import Call, Function, map_tensors, named_outputs, tensors_in
from .._trace.recorder import in_parts, is_composite, named_arguments
from .gradients import Watch, edges_of
from .operators import KINDS, TRACED, Translator

if TYPE_CHECKING:
    from .session import Audit


def _snapshot(tree: Any) -> Any:
    return map_tensors(lambda x: x.detach().clone().requires_grad_(x.requires_grad), tree)


def _trial(reference: Function, inputs: Any, seen: Observed, incoming: Any = None) -> Function:
    call = Call.of(reference, inputs, None)
    return functools.partial(judge_observed, reference, call, seen, incoming=incoming)


@dataclass
class _Entered:
    module: Any
    path: str
    reference: Function | None = None
    inputs: tuple[Any, ...] = ()
    edges: dict[tuple[Any, int], str] = field(default_factory=dict)
    first_node: int = 0


class Listener(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, audit: "Audit", references: dict[Any, Function]) -> None:
        super().__init__()
        self.audit, self.references = audit, references
        self.used: set[Any] = set()
        self._translator = Translator()
        self._paths: dict[Any, str] = {}
        self._entered: list[_Entered] = []
        self._forward_paths: dict[int, str] = {}  # By the number of the autograd node.
        self._waiting: list[tuple[str, str, Function]] = []  # No trace starts in an operator.
        self._hooks: list[Any] = []
        self._is_judging = False

    def start(self) -> None:
        self._hooks += [
            modules.register_module_forward_pre_hook(self._enters),
            modules.register_module_forward_hook(self._leaves, with_kwargs=True, always_call=True),
        ]
        self.__enter__()

    def stop(self) -> None:
        self.__exit__(None, None, None)
        for hook in self._hooks:
            hook.remove()
        self._judge_waiting()

    @contextlib.contextmanager
    def _judging(self) -> Iterator[None]:
        before, self._is_judging = self._is_judging, True
        try:
            yield
        finally:
            self._is_judging = before

    def _path(self) -> str:
        node = torch._C._current_autograd_node()
        if node is not None and not self._entered:
            return self._forward_paths.get(node._sequence_nr(), "(outside a module)")
        path = self._entered[-1].path if self._entered else "(outside a module)"
        self._forward_paths.setdefault(torch.autograd._get_sequence_nr() - 1, path)
        return path

    def _reference_for(self, *keys: Any) -> Function | None:
        key = next((key for key in keys if key in self.references), None)
        self.used.add(key)
        return self.references.get(key)

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._is_judging:
            return func(*args, **kwargs)
        path = self._path()
        if not hasattr(func, "overloadpacket"):
            self.audit.leave_out(path, func.name(), "it runs other functions inside itself")
            return func(*args, **kwargs)
        name, is_own = func.overloadpacket.__name__, func.namespace in ("aten", "prim", "profiler")
        reference = self._reference_for(func, func.overloadpacket)
        if reference is None and is_composite(func):
            with self:
                return in_parts(func, args, kwargs)
        is_traced = reference is not None or (is_own and name in TRACED)
        rule = self._translator.rule_for(name) if is_own and not is_traced else None
        label = name.strip("_").removeprefix("native_") if is_own else func.name()
        if is_traced and self.audit.admits(path, label, args):
            inputs = _snapshot(args)
            result = func(*args, **kwargs)
            self._wait(path, label, reference or func, inputs, kwargs, result, reference is None)
            return result
        result = func(*args, **kwargs)
        if rule is not None:
            given = named_arguments(func, args, kwargs)
            self.audit.judge_problem(path, label, args, lambda: rule(name, given, result))
        elif not is_traced and not is_own:
            self.audit.leave_out(path, label, "it is a custom operator with no reference")
        elif not is_traced and any(part.startswith(KINDS) for part in name.split("_")):
            self.audit.leave_out(path, label, "ulpwise has no formula for it")
        return result

    def _wait(
        self, path: str, label: str, func: Any, inputs: Any, kwargs: Any, result: Any, is_own: bool
    ) -> None:
        # A forward pass's further results are statistics for its backward pass.
        wanted = slice(1 if is_own and "backward" not in label else None)
        kwargs = _snapshot(kwargs)

        def results(given: Any) -> list[Any]:
            return tensors_in(given)[wanted]

        def reference(*args: Any) -> Any:
            made = func(*args, **kwargs)
            return results(
                [y for y, got in zip(made, are_made, strict=True) if got] if are_made else made
            )

        are_made = [y is not None for y in result] if isinstance(result, tuple) else []
        plain = map_tensors(lambda x: x.detach(), inputs)
        self._waiting.append((path, label, _trial(reference, plain, Observed(results(result)))))

    def _judge_waiting(self) -> None:
        with self._judging():
            while self._waiting:
                self.audit.judge_trial(*self._waiting.pop(0))

    def _enters(self, module: Any, args: tuple[Any, ...]) -> None:
        if self._is_judging:
            return
        if module not in self._paths:
            root = self._entered[-1].path + "." if self._entered else ""
            for path, each in module.named_modules():
                self._paths.setdefault(each, root + (path or type(module).__name__))
        entered = _Entered(module, self._paths[module])
        self._entered.append(entered)
        reference = self._reference_for(module, entered.path, *type(module).__mro__)
        # A norm that is written out in PyTorch is its own reference.
        is_builtin = type(module).forward.__module__.startswith("torch.")
        is_norm = type(module).__name__.endswith("Norm")
        if reference is None and is_norm and (not is_builtin or type(module).__name__ == "RMSNorm"):
            reference = type(module).forward
        if reference is None or not self.audit.admits(entered.path, type(module).__name__, args):
            return
        is_module = isinstance(reference, torch.nn.Module)
        entered.reference = reference if is_module else types.MethodType(reference, module)
        with self._judging():
            entered.inputs = _snapshot(args)
            tensors = state_of(module) | Call.of(entered.reference, args, None).tensors
            entered.edges = edges_of(tensors)
        entered.first_node = torch.autograd._get_sequence_nr()

    def _leaves(self, module: Any, _: Any, *rest: Any) -> None:
        if self._is_judging or not self._entered or self._entered[-1].module is not module:
            return
        entered = self._entered.pop()
        # If the module raised, PyTorch gives no keywords.
        if len(rest) < 2:
            return
        kwargs, result = rest
        if entered.reference is not None and tensors_in(result):
            with self._judging():
                self._judge_module(entered, _with_keywords(entered.reference, kwargs), result)
        self._name_opaque_functions(entered, result)
        self._judge_waiting()

    def _name_opaque_functions(self, entered: _Entered, result: Any) -> None:
        is_paired = any(each.reference for each in (*self._entered, entered))
        for y in [] if is_paired or any(entered.module.children()) else tensors_in(result):
            if isinstance(y.grad_fn, torch.autograd.function.BackwardCFunction):
                name = type(y.grad_fn).__name__.removesuffix("Backward")
                self.audit.leave_out(
                    entered.path, name, "it is a custom function with no reference"
                )

    def _judge_module(self, entered: _Entered, reference: Function, result: Any) -> None:
        label, outputs = type(entered.module).__name__, named_outputs(result)
        trial = _trial(reference, entered.inputs, Observed(result))
        self.audit.judge_trial(entered.path, label, trial)

        def finish(incoming: dict[str, Any], outgoing: dict[str, Any]) -> None:
            if not self.audit.admits(entered.path, f"{label} backward", entered.inputs):
                return
            with self._judging():
                trial = _trial(reference, entered.inputs, Observed(None, None, outgoing), incoming)
                self.audit.judge_trial(entered.path, f"{label} backward", trial)

        if entered.edges:
            self._hooks += Watch(outputs, entered.edges, entered.first_node, finish).hooks


def _with_keywords(reference: Function, kwargs: dict[str, Any]) -> Function:
    if not kwargs:
        return reference
    bound = functools.partial(reference, **_snapshot(kwargs))
    signature = inspect.signature(getattr(reference, "forward", reference))
    vars(bound).update(__self__=getattr(reference, "__self__", reference), __signature__=signature)
    return bound
