"""Arguments and results: tensors and plain values, nested in lists, dicts and dataclasses."""

import copy
import dataclasses
import inspect
import math
import numbers
import re
import types
from collections.abc import Callable, Collection, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
import torch

from .._core import BadInput
from .._trace import storage_key
from .storage import with_same_strides

Function = Callable[..., Any]
Path = tuple[Any, ...]  # The keys that lead to a value.


def name_of(function: Function) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def name_at(path: Path) -> str:
    """`state_m` for a key or an attribute, and `x0` for a place in a list."""
    words = [str(key) if isinstance(key, int) else f"_{key}" for key in path]
    return re.sub(r"\W", "_", "".join(words).removeprefix("_"), flags=re.ASCII)


def layout_of(x: Any) -> tuple[Any, ...]:
    """Equal for two views of the very same elements."""
    return storage_key(x), x.storage_offset(), x.shape, x.stride(), x.dtype


def parts_of(value: Any) -> dict[Any, Any] | None:
    """None for what is no container."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not callable(value):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    return dict(vars(value)) if isinstance(value, types.SimpleNamespace) else None


def map_paths(change: Callable[[Path, Any], Any], tree: Any, path: Path = ()) -> Any:
    """New containers, with `change(path, tensor)` for each tensor."""
    if isinstance(tree, torch.Tensor):
        return change(path, tree)
    if (parts := parts_of(tree)) is None:
        return tree
    parts = {key: map_paths(change, part, (*path, key)) for key, part in parts.items()}
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))(list(parts.values()))
    if isinstance(tree, Mapping) and not isinstance(tree, MutableMapping):
        return parts
    result = copy.copy(tree)
    store = type(tree).__setitem__ if isinstance(tree, MutableMapping) else object.__setattr__
    for key, part in parts.items():
        store(result, key, part)
    return result


def map_tensors(change: Function, tree: Any) -> Any:
    return map_paths(lambda _, tensor: change(tensor), tree)


def tensors_in(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_tensors(found.append, tree)
    return found


def numbers_in(tree: Any, path: Path = ()) -> dict[str, Any]:
    """The Python numbers, by name."""
    if isinstance(tree, numbers.Real):
        return {name_at(path): tree}
    found = (numbers_in(part, (*path, key)) for key, part in (parts_of(tree) or {}).items())
    return {name: number for each in found for name, number in each.items()}


def _has_no_equality(value: Any) -> bool:
    return not any("__eq__" in vars(base) for base in type(value).__mro__[:-1])


def leaves_of(result: Any, path: Path = (), around: tuple[int, ...] = ()) -> dict[Path, Any]:
    """All that a result holds. An object with no equality of its own is its attributes."""
    if not path and isinstance(result, tuple | list) and len(result) == 1:
        return leaves_of(result[0])
    parts = parts_of(result)
    if parts is None and _has_no_equality(result) and not callable(result):
        parts = getattr(result, "__dict__", None)
    if id(result) in around:
        return {}
    if not parts:
        return {path: result if parts is None else ()}
    keys = sorted(parts, key=str) if isinstance(result, Mapping) else parts
    found = (leaves_of(parts[key], (*path, key), (*around, id(result))) for key in keys)
    return {place: leaf for leaves in found for place, leaf in leaves.items()}


def output_names(leaves: dict[Path, Any]) -> dict[Path, str]:
    """`y` for one tensor; `y0`, `y1` and so on for several."""
    paths = [path for path, leaf in leaves.items() if isinstance(leaf, torch.Tensor)]
    return {path: f"y{i}" if paths[1:] else "y" for i, path in enumerate(paths)}


def named_outputs(result: Any) -> dict[str, Any]:
    leaves = leaves_of(result)
    return {name: leaves[path] for path, name in output_names(leaves).items()}


def misfit(name: str, got: Any, wanted: Any, input_types: Collection[Any]) -> str | None:
    """Why a tensor cannot stand for the reference's, whatever its values.

    It may be wider. It may be narrower, down to 16 bits, in an input's type, or in one that is
    wider than that and has fp32's range.
    """
    if type(got) not in (torch.Tensor, torch.nn.Parameter, type(wanted)):
        return f"'{name}' is a {type(got).__name__}, but the reference gives a plain tensor"
    if got.layout != torch.strided or got.is_meta:
        return f"'{name}' is not a dense tensor in memory"
    if got.shape != wanted.shape:
        return (
            f"'{name}' has shape {tuple(got.shape)}, but the reference gives {tuple(wanted.shape)}"
        )
    if got.dtype == wanted.dtype:
        return None
    is_wider = got.is_floating_point() and got.dtype.itemsize > wanted.dtype.itemsize
    if is_wider or not (wanted.is_floating_point() or got.is_complex()):
        return None
    if got.is_floating_point() and 2 <= got.dtype.itemsize < wanted.dtype.itemsize:
        widens = any(each.itemsize < got.dtype.itemsize for each in input_types)
        if got.dtype in input_types or (widens and got.dtype != torch.float16):
            return None
    return (
        f"'{name}' is {got.dtype}, but the reference gives {wanted.dtype}; if the kernel may "
        f"round there, end the reference with .to({got.dtype})"
    )


def is_same_value(got: Any, wanted: Any) -> bool:
    if isinstance(got, numbers.Real) and isinstance(wanted, float):
        # It cannot depend on a tensor, so it is a constant, which a kernel may hold in fp32.
        return math.isclose(got, wanted, rel_tol=2**-23) or (got != got and wanted != wanted)
    return bool(np.array_equal(got, wanted))


def difference(
    got: dict[Path, Any], wanted: dict[Path, Any], input_types: Collection[Any]
) -> str | None:
    """The first way in which two results differ, but for the values in their tensors."""

    def place(path: Path) -> str:
        return "result" + "".join(f"[{key!r}]" for key in path)

    def shown(leaf: Any) -> str:
        return "a tensor" if isinstance(leaf, torch.Tensor) else repr(leaf)[:60]

    if got.keys() != wanted.keys():
        own, others = (", ".join(map(place, leaves)) for leaves in (got, wanted))
        return f"the kernel gives {own}, but the reference gives {others}"
    names = output_names(wanted)
    for path, leaf in got.items():
        is_tensor = isinstance(leaf, torch.Tensor)
        if is_tensor != (path in names) or not (is_tensor or is_same_value(leaf, wanted[path])):
            return f"{place(path)} is {shown(leaf)}, but the reference gives {shown(wanted[path])}"
        if is_tensor and (reason := misfit(names[path], leaf, wanted[path], input_types)):
            return reason
    return None


@dataclasses.dataclass(frozen=True)
class NamedArguments:
    """The arguments for a kernel and its reference, by the names of the reference's parameters."""

    values: dict[str, Any]
    positional: int

    @staticmethod
    def of(
        reference: Function, args: Sequence[Any], kwargs: Mapping[str, Any] | None
    ) -> "NamedArguments":
        try:
            found = inspect.signature(getattr(reference, "forward", reference)).parameters.values()
            names = [
                p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
            ]
        except (TypeError, ValueError):
            names = []
        values = {names[i] if i < len(names) else f"x{i}": arg for i, arg in enumerate(args)}
        if twice := values.keys() & (kwargs or {}):
            raise TypeError(f"'{min(twice)}' is given both by position and in kwargs")
        return NamedArguments(values | dict(kwargs or {}), len(values))

    def to(self, function: Function) -> Any:
        items = list(self.values.items())
        args = (value for _, value in items[: self.positional])
        return function(*args, **dict(items[self.positional :]))

    def mapped(self, change: Callable[[str, Any], Any]) -> "NamedArguments":
        """With `change(name, tensor)` for each tensor."""
        values = map_paths(lambda path, x: change(name_at(path), x), self.values)
        return NamedArguments(values, self.positional)

    @property
    def tensors(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        self.mapped(found.setdefault)
        return found

    def copied(self, keeps_strides: bool = True) -> "NamedArguments":
        """A tensor that is given twice stays one, unless each use has a gradient of its own."""
        made: dict[Any, Any] = {}

        def fresh(name: str, x: Any) -> Any:
            key = name if x.requires_grad else layout_of(x)
            if key not in made:
                plain = x.detach()
                made[key] = (
                    with_same_strides(plain) if keeps_strides else plain.contiguous().clone()
                )
            return made[key].requires_grad_(x.requires_grad)

        return self.mapped(fresh)


def dims_of(
    call: NamedArguments, free: Mapping[str, str], fixed: Collection[str]
) -> tuple[dict[str, list[str]], dict[str, int]]:
    """For each input, each axis as a free size's name or a number; and those sizes' extents."""
    tensors = call.tensors
    if not tensors:
        raise BadInput("give example inputs after the reference")
    for name in (*fixed, *free):
        if name not in tensors:
            raise BadInput(f"'{name}' is not an input; choose from {', '.join(tensors)}")
    dims = {name: list(map(str, x.shape)) for name, x in tensors.items()}
    extents: dict[str, int] = {}
    for name, words in free.items():
        sizes, shape = words.split(), tuple(tensors[name].shape)
        if len(sizes) != len(shape):
            raise BadInput(f"free names {len(sizes)} sizes of '{name}', whose shape is {shape}")
        for axis, size in enumerate(sizes):
            if size != "_":
                if not size.isidentifier():
                    raise BadInput(f"'{size}' cannot name a size; write _ for one that is not free")
                if extents.setdefault(size, shape[axis]) != shape[axis]:
                    raise BadInput(f"'{size}' cannot name a size of {shape[axis]}: it is taken")
                dims[name][axis] = size
    return dims, extents
