"""The tensors that a function can reach: its module's, its closure's, an optimiser's state."""

import collections
import copy
import functools
import sys
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import torch

from .trees import Path, parts_of

_LIBRARIES = {*sys.stdlib_module_names, "torch", "triton", "numpy", "ulpwise", "_pytest"}
_MODULE_MACHINERY = vars(torch.nn.Module()).keys()
_PLAIN = (bool, int, float)
_MOST_STEPS = 8  # From a function to a tensor, not counting those inside a module.


def is_library(module_name: Any) -> bool:
    return str(module_name).partition(".")[0] in _LIBRARIES


def global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from global_names(constant)


def _cells(function: Any) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell for name, cell in cells if cell != types.CellType()}


def _variables(function: Any) -> dict[Any, Any]:
    if is_library(function.__globals__.get("__name__")):
        return {None: getattr(function, "__wrapped__", None)}
    known = function.__globals__
    return (
        {name: cell.cell_contents for name, cell in _cells(function).items()}
        | {name: known[name] for name in global_names(function.__code__) if name in known}
        | {"default": [*(function.__defaults__ or ()), function.__kwdefaults__]}
    )


def _members(value: Any) -> dict[Any, Any]:
    """What is under the key None adds nothing to a name."""
    if isinstance(value, torch.Tensor):
        return {"grad": value.grad} if value.is_leaf else {}
    if isinstance(value, torch.nn.Module):
        plain = {name: each for name, each in vars(value).items() if name not in _MODULE_MACHINERY}
        found = dict([*value._parameters.items(), *value._buffers.items(), *value._modules.items()])
        found |= plain
        return {None if name == "_orig_mod" else name: each for name, each in found.items()}
    if isinstance(value, torch.optim.Optimizer):
        parameters = [p for group in value.param_groups for p in group["params"]]
        return {"parameter": parameters, "state": [value.state.get(p) for p in parameters]}
    if isinstance(value, types.MethodType):
        return {None: value.__self__, "method": value.__func__}
    if isinstance(value, functools.partial):
        return {None: value.func, "argument": value.args, **value.keywords}
    if isinstance(value, types.FunctionType):
        return _variables(value)
    if isinstance(value, type) or (parts := parts_of(value)) is None:
        is_opaque = isinstance(value, type) or is_library(type(value).__module__)
        return {} if is_opaque else dict(getattr(value, "__dict__", {}))
    return parts


def _resetter(value: Any) -> Callable[[], None]:
    """It makes the value hold again the objects that it holds now."""
    holders = [value if isinstance(value, dict | list) else getattr(value, "__dict__", {})]
    members = _members(value) if isinstance(value, torch.Tensor | types.FunctionType) else {}
    if isinstance(value, torch.nn.Module):
        holders += [value._parameters, value._buffers, value._modules]
    if isinstance(value, torch.optim.Optimizer):
        holders = [value.state, *value.state.values()]
    holders = [holder for holder in holders if isinstance(holder, dict | list)]
    copies = [copy.copy(holder) for holder in holders]

    def reset() -> None:
        for holder, before in zip(holders, copies, strict=True):
            holder.clear()
            holder.extend(before) if isinstance(holder, list) else holder.update(before)
        for name, member in members.items():
            if isinstance(value, torch.Tensor):
                value.grad = member
            elif isinstance(member, torch.Tensor) and name in _cells(value):
                _cells(value)[name].cell_contents = member
            elif isinstance(member, torch.Tensor):
                value.__globals__[name] = member

    return reset


def _plain_state(value: Any) -> dict[Any, Any]:
    """An object's or a dict's numbers and flags."""
    held = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return {key: x for key, x in _members(value).items() if type(x) in _PLAIN and key in held}


def is_dense(x: Any) -> bool:
    is_plain = type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    return is_plain and not torch.nn.parameter.is_lazy(x) and x.layout == torch.strided


class Scope:
    """The tensors under some roots, by path. A call may write to them, or put others there."""

    def __init__(self, **roots: Any) -> None:
        self._roots = roots
        self.tensors: dict[Path, Any] = {}
        # Where a new tensor is a result and no cache: in an input, a `grad` or an optimiser.
        self.slots: set[Path] = set()
        self._resets: dict[Path, list[Callable[[], None]]] = collections.defaultdict(list)
        self._training_state: list[Callable[[], None]] = []
        self._plain: list[tuple[Any, dict[Any, Any]]] = []
        seen: dict[int, Any] = {}
        for root, value in roots.items():
            self._walk(value, (root,), root == "input", seen)

    def _walk(self, root: Any, path: Path, is_slot: bool, seen: dict[int, Any]) -> None:
        pending = collections.deque([(root, path, is_slot, 0)])
        while pending:
            value, path, is_slot, steps = pending.popleft()
            is_tensor = isinstance(value, torch.Tensor)
            if is_tensor and not is_dense(value):
                continue
            if is_tensor:
                self.tensors[path] = value
                self.slots |= {path} if is_slot else set()
            # Other mappings may load what they hold when they are read.
            is_lazy = isinstance(value, Mapping) and not (is_slot or isinstance(value, dict))
            if id(value) in seen or is_lazy or steps > _MOST_STEPS:
                continue
            seen[id(value)] = value
            is_training = is_tensor or isinstance(value, torch.optim.Optimizer)
            is_module = isinstance(value, torch.nn.Module)
            resets = self._training_state if is_training else self._resets[path]
            resets.append(_resetter(value))
            if not (is_training or is_slot):
                self._plain.append((value, _plain_state(value)))
            if is_module:
                reset_mode = functools.partial(setattr, value, "training", value.training)
                self._training_state.append(reset_mode)
            for key, member in _members(value).items():
                if not isinstance(member, str | int | float | types.NoneType | types.ModuleType):
                    inner = path if key is None else (*path, key)
                    holds_results = is_training or (is_slot and not is_module)
                    pending.append((member, inner, holds_results, steps + (not is_module)))

    def now(self) -> "Scope":
        return Scope(**self._roots)

    def put_back_counts(self, flags: Collection[Any] | None = None) -> set[Any]:
        """Numbers such as `self.steps`, and all flags or those named. Returns the changed keys."""
        changed = set()
        for value, before in self._plain:
            for key, now in _plain_state(value).items():
                is_other_flag = flags is not None and type(now) is bool and key not in flags
                if before.get(key) is now or is_other_flag:
                    continue
                held = value if isinstance(value, dict) else vars(value)
                if key in before:
                    held[key] = before[key]
                elif held is not value and hasattr(type(value), key):  # It hides the class's.
                    del held[key]
                else:
                    continue
                changed.add(key)
        return changed

    def put_back(self, paths: Iterable[Path], written: Collection[int]) -> None:
        """The tensors that were at those paths, and each `grad`, mode and optimiser's entry.

        What holds a replaced tensor, or one whose id is in `written`, is reset whole, so that its
        flags and counts agree.
        """
        now = self.now().tensors
        moved = [
            path
            for path in paths
            if now.get(path) is not self.tensors.get(path) or id(now.get(path)) in written
        ]
        for holder in {path[:length] for path in moved for length in range(1, len(path))}:
            for reset in self._resets.get(holder, ()):
                reset()
        for reset in self._training_state:
            reset()


def counterpart(
    path: Path, tensor: Any, others: dict[Path, Any], by_value: Collection[Path]
) -> Path | None:
    """A kernel's own copy of a reference's tensor: of the same name, or of the same values.

    Only those in `by_value` are compared.
    """

    def common_ending(other: Path) -> int:
        pairs = zip(path[:0:-1], other[:0:-1], strict=False)
        return next((i for i, (a, b) in enumerate(pairs) if a != b), len(path))

    def is_equal(x: Any) -> bool:
        is_alike = (x.dtype, x.device) == (tensor.dtype, tensor.device)
        return is_alike and torch.equal(x.detach(), tensor.detach())

    fitting = [p for p, x in others.items() if x.shape == tensor.shape]
    named = (p for p in fitting if p[1:] == path[1:])
    nearest = sorted((p for p in fitting if p in by_value), key=common_ending, reverse=True)
    return next(named, None) or next((p for p in nearest if is_equal(others[p])), None)
