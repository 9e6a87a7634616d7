"""Runs a reference once, and notes what each operator that it reaches computes."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .memory import Memory, is_integral
from .operators import RULES, TYPES, Site
from .symbolic import Moved, Symbolic

_LIBRARIES = tuple(
    os.path.dirname(file) + os.sep for file in (torch.__file__, os.path.dirname(__file__))
)
_ALIASES = {"_unsafe_view", "lift_fresh", "unsafe_split", "unsafe_split_with_sizes", "unsafe_chunk"}
_ON_DATA = {
    "_local_scalar_dense": ": it turns a tensor into a Python value, as control flow on data does",
    "equal": ": it turns tensors into a Python value, as control flow on data does",
    **dict.fromkeys(("nonzero", "masked_select"), ": its shape depends on the data"),
}


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    return {**decomposition_table, **core_aten_decompositions()}


def source_line() -> str | None:
    """The reference's innermost line that is neither PyTorch's nor this package's."""
    frame, fallback = inspect.currentframe(), None
    while frame is not None and frame.f_code.co_name != "call_reference":
        file = frame.f_code.co_filename
        line = f"{os.path.basename(file)}:{frame.f_lineno}"
        if not file.startswith(_LIBRARIES) and file != contextlib.__file__:
            return line
        if frame.f_code.co_name == "forward" and file.startswith(_LIBRARIES[0]):
            fallback = fallback or line
        frame = frame.f_back
    return fallback


def named_arguments(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """With the defaults."""
    return {
        each.name: args[place] if place < len(args) else kwargs.get(each.name, each.default_value)
        for place, each in enumerate(func._schema.arguments)
    }


def is_composite(func: Any) -> bool:
    """PyTorch runs it as other operators. A mode sees it whole where autograd is switched off."""
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    is_registered = torch._C._dispatch_has_kernel(func.name())
    return is_registered and has("CompositeImplicitAutograd") and not has("CPU") and not has("CUDA")


def in_parts(func: Any, args: Any, kwargs: Any) -> Any:
    return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def _tensors_in(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.memory = memory
        self.float_types: set[Any] = set()
        self._is_paused = False
        self._outer: tuple[str, str] | None = None  # The operator that is being decomposed.
        self._sources: dict[int, str] = {}  # By the number of the autograd node.

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        before, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = before

    def source(self) -> str:
        node = torch._C._current_autograd_node()
        if node is not None and node._sequence_nr() in self._sources:
            return f"backward of {self._sources[node._sequence_nr()]}"
        line = source_line() or "the reference"
        self._sources.setdefault(torch.autograd._get_sequence_nr() - 1, line)
        return line

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._is_paused or func.namespace in ("prim", "profiler"):
            return func(*args, **kwargs)
        name = func.overloadpacket.__name__
        operator, source = self._outer or (
            name.strip("_").removeprefix("to_copy") or "to",
            self.source(),
        )
        site = Site(operator, name, source, (), None, named_arguments(func, args, kwargs))
        inputs = _tensors_in((args, kwargs))
        are_known = [self.memory.is_known(tensor) for tensor in inputs]
        if name == "lift_fresh":
            self.memory.note_literal(args[0])
        if func.is_view and is_composite(func):  # Such as reshape, which may copy.
            with self._inside(site):
                return in_parts(func, args, kwargs)
        if func.is_view or torch.Tag.inplace_view in func.tags or name in _ALIASES:
            result = func(*args, **kwargs)
            # Memory that no operator was seen to fill would be taken for an input.
            if not all(map(self.memory.holds, _tensors_in(result))):
                site.refuse(", which copies where it should give a view")
            return result
        if torch.Tag.nondeterministic_seeded in func.tags and name not in RULES:
            site.refuse(": it draws random numbers")
        if outs := [each.name for each in func._schema.arguments if each.is_out]:
            return self._into(site, func, args, kwargs, outs)
        if name.endswith("_") and func._schema.is_mutable:
            return self._in_place(site, func, args, kwargs, all(are_known))
        if all(are_known) and func.namespace == "aten":
            result = func(*args, **kwargs)
            if all(map(is_integral, _tensors_in(result))):
                for tensor in _tensors_in(result):
                    self.memory.take_as_given(tensor, "integers")
                return result
        if name in _ON_DATA:
            site.refuse(_ON_DATA[name])
        if name in RULES and func.namespace == "aten":
            return self._translated(site, func, args, kwargs)
        with self._inside(site):
            result = _decompositions().get(func, func.decompose)(*args, **kwargs)
        if result is NotImplemented:
            site.refuse(
                f": {func} is outside the operators that ulpwise translates"
                if func.namespace != "aten" or name.strip("_") != operator
                else ", which is outside the operators that ulpwise translates"
            )
        return result

    @contextlib.contextmanager
    def _inside(self, site: Site) -> Iterator[None]:
        before, self._outer = self._outer, (site.operator, site.source)
        try:
            with self:
                yield
        finally:
            self._outer = before

    def _into(self, site: Site, func: Any, args: Any, kwargs: Any, outs: list[str]) -> Any:
        """An operator with out= is the plain one, and a copy."""
        targets = [kwargs[name] for name in outs]
        with self._inside(site):
            made = func.overloadpacket(*args, **{n: v for n, v in kwargs.items() if n not in outs})
            for target, value in zip(targets, _tensors_in(made), strict=True):
                if target.shape != value.shape:
                    site.refuse(" with an out= that it would resize")
                target.copy_(value)
        return tuple(targets) if targets[1:] else targets[0]

    def _in_place(self, site: Site, func: Any, args: Any, kwargs: Any, is_known: bool) -> Any:
        target = args[0]
        self.memory.about_to_change(target)
        if is_known:
            func(*args, **kwargs)
            self.memory.take_as_given(target, "integers")
            return target
        if site.inner == "copy_":
            value = args[1]
        elif (functional := getattr(torch.ops.aten, site.inner[:-1], None)) is None:
            site.refuse(" in place")
        else:
            with self._inside(site):
                value = functional(*args, **kwargs)
        site = Site(site.operator, "copy", site.source, tuple(target.shape), target.dtype, {})
        self.memory.write(target, RULES["clone"](site, self.memory.read(value, site)), site)
        return torch.ops.aten.copy_.default(target, value)

    def _translated(self, site: Site, func: Any, args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        arguments = dict(site.arguments)
        if "indices" in arguments and isinstance(arguments["indices"], list):
            arguments["indices"] = self._without_known_masks(arguments["indices"])
        keywords = {each.name for each in func._schema.arguments if each.kwarg_only}

        def apply(site: Site) -> Any:
            given = site.arguments.items()
            positional = (value for name, value in given if name not in keywords)
            return RULES[site.inner](site, *positional, **{n: v for n, v in given if n in keywords})

        self.record(site.operator, site.inner, site.source, arguments, result, apply)
        return result

    def _without_known_masks(self, indices: list[Any]) -> list[Any]:
        plain: list[Any] = []
        for index in indices:
            if index is None or index.dtype != torch.bool or not self.memory.is_known(index):
                plain.append(index)
                continue
            for column in index.nonzero().unbind(1):
                plain.append(column.clone())
                self.memory.take_as_given(plain[-1], "integers")
        return plain

    def record(
        self,
        operator: str,
        inner: str,
        source: str,
        arguments: dict[str, Any],
        result: Any,
        apply: Callable[[Site], Any],
    ) -> None:
        """Binds the real results to what `apply` makes of the arguments."""
        results = list(result) if isinstance(result, tuple | list) else [result]
        first = _tensors_in(results)[0]
        site = Site(operator, inner, source, tuple(first.shape), first.dtype, {})
        for tensor in _tensors_in((arguments, first)):
            if not is_integral(tensor) and tensor.dtype not in TYPES:
                site.refuse(f" on {tensor.dtype}")
            if not is_integral(tensor):
                self.float_types.add(tensor.dtype)
        site.arguments.update(
            tree_map_only(torch.Tensor, lambda tensor: self.memory.read(tensor, site), arguments)
        )
        made = apply(site)
        made = [made] if isinstance(made, Symbolic) else list(made)
        operands = [each for each in tree_leaves(site.arguments) if isinstance(each, Symbolic)]
        for each in filter(None, made):
            if (
                each.operands[0] if isinstance(each, Moved) else each
            ) not in operands and each not in operands:
                each.name, each.operands = f"{operator} ({source})", operands
        for tensor, contents in zip(results, [*made, *[None] * len(results)], strict=False):
            if isinstance(tensor, torch.Tensor):
                unusable = Symbolic(
                    tuple(tensor.shape), tensor.dtype, lambda _: site.refuse("'s other results")
                )
                self.memory.create(tensor, contents or unusable, site)
