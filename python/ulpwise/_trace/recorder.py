"""Runs a reference once, and notes each operator that it reaches."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch._decomp import core_aten_decompositions, decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from .memory import REALS, TYPES, CallSite, Memory, is_integral, require_plain, storage_key
from .operators import ROUND_INSIDE, SWITCHES, Row, rows
from .parts import FUSED, PARTS, each_of
from .paths import Path
from .ties import Ties

_TORCH, _TRACER = (os.path.dirname(file) + os.sep for file in (torch.__file__, __file__))
_CALLER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_functions", "")
_ALIASES = {"_unsafe_view", "lift_fresh", "unsafe_split", "unsafe_split_with_sizes", "unsafe_chunk"}
_LARGEST_EXACT = 2.0**53


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    return {**decomposition_table, **core_aten_decompositions()}


def source_line() -> str | None:
    """The reference's innermost line that is neither PyTorch's nor this package's."""
    frame: FrameType | None = sys._getframe()
    fallback = None
    while frame is not None and (code := frame.f_code).co_name != "call_reference":
        file = code.co_filename
        is_own = not file.startswith((_TORCH, _TRACER, _CALLER)) and file != contextlib.__file__
        if is_own or (code.co_name == "forward" and file.startswith(_TORCH) and not fallback):
            fallback = f"{os.path.basename(file)}:{frame.f_lineno}"
        frame = None if is_own else frame.f_back
    return fallback


@functools.cache
def _defaults(func: Any) -> dict[str, Any]:
    return {each.name: each.default_value for each in func._schema.arguments}


def named_arguments(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """With the defaults."""
    return _defaults(func) | dict(zip(_defaults(func), args, strict=False)) | kwargs


@functools.cache
def is_composite(func: Any) -> bool:
    """PyTorch runs it as other operators. A mode sees it whole where autograd is switched off."""
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    is_registered = torch._C._dispatch_has_kernel(func.name())
    return is_registered and has("CompositeImplicitAutograd") and not has("CPU") and not has("CUDA")


def in_parts(func: Any, args: Any, kwargs: Any) -> Any:
    return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def _with_line(name: str, site: CallSite) -> str:
    lines = re.findall(r":(\d+)$", site.source)
    return re.sub(r"\W", "_", "_line_".join([name, *lines]))


def _tensors_in(*values: Any) -> list[Any]:
    lists = (value if isinstance(value, list | tuple) else (value,) for value in values)
    return [x for each in lists for x in each if isinstance(x, torch.Tensor)]


def _layout_of(x: Any) -> tuple[Any, ...]:
    return x.shape, x.stride(), x.storage_offset()


@functools.cache
def _saturates(dtype: Any, device: Any) -> bool:
    """That depends on the version of PyTorch, and on the device."""
    if dtype.itemsize > 1 or dtype not in REALS:
        return False
    return bool(torch.full((), 1e38, device=device).to(dtype).float() == torch.finfo(dtype).max)


@functools.cache
def _kind_of(func: Any) -> tuple[str, str]:
    """Its name, and how it is recorded."""
    name, schema = func.overloadpacket.__name__, func._schema
    kinds = {
        "unseen": func.namespace in ("prim", "profiler") or name.startswith(("sym_", "_assert")),
        "composite": (func.is_view or name in rows() or name == "argsort") and is_composite(func),
        "view": func.is_view or torch.Tag.inplace_view in func.tags or name in _ALIASES,
        "random": torch.Tag.nondeterministic_seeded in func.tags and name not in rows(),
        "each": name.startswith("_foreach_"),
        "fused": name in FUSED,
        "out": any(each.is_out for each in schema.arguments),
        "in place": name.endswith("_") and schema.is_mutable,
    }
    return name, next((kind for kind, holds in kinds.items() if holds), "plain")


def _elements_made(func: Any, args: Any, kwargs: Any) -> int:
    """Found without making them. 0 if that depends on values."""
    with contextlib.suppress(Exception):
        args, kwargs = tree_map_only(torch.Tensor, lambda x: x.to("meta"), (args, kwargs))
        result = func(*args, **kwargs | ({"device": "meta"} if "device" in kwargs else {}))
        return sum(y.numel() for y in _tensors_in(result))
    return 0


class TraceOptions(NamedTuple):
    """Another run that is as right as the plain one. It shows what the result depends on."""

    nudge: float = 0  # The share by which computed numbers are off while Python holds them.
    reverses: bool = False  # An unsorted top-k gives its best last.
    blank: float | None = None  # What empty() holds.
    turns: Mapping[int, Any] = {}  # As Path takes them.
    orders: Mapping[int, Any] = {}  # As Ties takes them.


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, memory: Memory, variant: TraceOptions, most_elements: int | None) -> None:
        super().__init__()
        self._most_elements = most_elements  # Of one operator's results.
        self.memory, self.path = memory, Path(memory, variant.nudge, variant.turns)
        self.ties = Ties(variant.orders)
        self.unsorted: list[CallSite] = []  # Top-ks whose order is free.
        self.empties: list[CallSite] = []  # The reference's own, of real types.
        self._variant = variant
        self.is_paused = False
        self._outer: CallSite | None = None  # The operator that is being taken apart.
        self._held: Any = None  # The 16-bit type in which that one stores its steps.
        self._sources: dict[int, str] = {}  # By the number of the autograd node.
        self._eps: dict[int, float] = {}  # Of a layer norm, by the memory of its rstd.

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        before, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = before

    def source(self) -> str:
        node = torch._C._current_autograd_node()
        if node is not None and node._sequence_nr() in self._sources:
            return f"backward of {self._sources[node._sequence_nr()]}"
        line = source_line() or "the reference"
        self._sources.setdefault(torch.autograd._get_sequence_nr() - 1, line)
        return line

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        (args, kwargs), (name, kind) = self.path.unnudged((args, kwargs or {})), _kind_of(func)
        if self.is_paused or kind == "unseen":
            return func(*args, **kwargs)
        site = self._outer or CallSite(
            name.strip("_").removeprefix("to_copy") or "to", self.source()
        )
        if name == "lift_fresh":
            self.memory.note_literal(args[0])
        inputs = _tensors_in(*args, *kwargs.values())
        for x in inputs:
            require_plain(x, site)
            if not self.memory.holds(x):  # Unless it has a name, it goes by its first use.
                self.memory.name({_with_line("tensor", site): x})
        is_known = all([self.memory.is_known(x) for x in inputs])  # noqa: C419
        if kind == "view":
            is_lasting = torch.Tag.inplace_view in func.tags and id(args[0]) in self.memory.lasting
            before = (storage_key(args[0]), _layout_of(args[0])) if is_lasting else None
            result = func(*args, **kwargs)
            if before and before[0] == storage_key(args[0]) and before[1] != _layout_of(args[0]):
                args[0].as_strided_(*before[1])
                site.refuse("it reshapes an input or a weight in place; take a view of it")
            # Memory that no operator was seen to fill would be taken for an input.
            if not all(map(self.memory.holds, _tensors_in(result))):
                site.refuse("it copies where it should give a view; use clone()")
            return result
        if self._most_elements and _elements_made(func, args, kwargs) > self._most_elements:
            raise MemoryError(f"{site.operator} would make over {self._most_elements} elements")
        if kind == "random" and named_arguments(func, args, kwargs).get("training", True):
            site.refuse("it draws random numbers; draw them first, and pass them as an input")
        if kind == "composite":
            return self._inside(site, in_parts, func, args, kwargs)
        if kind == "each":
            return self._inside(site, each_of, name, args, kwargs)
        if kind == "fused":
            return self._inside(site, FUSED[name], named_arguments(func, args, kwargs))
        if kind == "out":
            return self._into(site, func, args, kwargs)
        if kind == "in place":
            return self._in_place(site, func, args, kwargs, is_known)
        return self._computed(site, func, args, kwargs, is_known)

    def _inside(
        self, site: CallSite, work: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        before, self._outer = (self._outer, self._held), site
        if site.operator in ROUND_INSIDE and before[0] is None:
            self._held = next((x.dtype for x in _tensors_in(*args) if x.itemsize == 2), None)
        try:
            with self:
                return work(*args, **kwargs)
        finally:
            self._outer, self._held = before

    def _computed(self, site: CallSite, func: Any, args: Any, kwargs: Any, is_known: bool) -> Any:
        name, given = _kind_of(func)[0], named_arguments(func, args, kwargs)
        is_aten = func.namespace == "aten"
        # Resampling's places follow from the sizes alone, and PyTorch's are the meaning.
        is_known = is_known or ("upsample" in site.operator and name == "_to_copy")
        if is_aten and (is_known or name.endswith("_like") or name.startswith("new_")):
            result = func(*args, **kwargs)
            if all(map(is_integral, _tensors_in(result))):
                return self._as_given(site, self.ties.broken(name, site, given, result))
        if name == "_local_scalar_dense":
            return self.path.value_of(args[0], site)
        if is_aten and name in PARTS:
            result = self._inside(site, PARTS[name], *given.values())
            if result is not NotImplemented:
                return result
        switch = given.pop(SWITCHES[name], None) if name in SWITCHES else None
        if is_aten and (row := rows().get(f"{name}:{switch}" if switch else name)):
            is_unsorted = name == "topk" and not given["sorted"]
            result = self._unsorted(site, given) if is_unsorted else func(*args, **kwargs)
            if "empty" in name and self._outer is None and result.dtype in REALS:
                self.empties.append(site)
                if self._variant.blank is not None:
                    result.fill_(self._variant.blank)
            self.record(site, row, given, _defaults(func), result)
            return result
        result = self._inside(site, _decompositions().get(func, func.decompose), *args, **kwargs)
        if result is not NotImplemented:
            return result
        inputs = _tensors_in(*given.values())
        if is_aten and all(map(is_integral, inputs)):  # Such as nonzero, unique and bincount.
            result = func(*args, **kwargs)
            if all(map(is_integral, _tensors_in(result))):
                for x in inputs:
                    self.path.depends_on(x, site)
                return self._as_given(
                    site, func(*args, **kwargs) if self._variant.turns else result
                )
        site.refuse(f"ulpwise has no rule for {func}; write it with simpler operators")

    def _unsorted(self, site: CallSite, given: dict[str, Any]) -> Any:
        """Any order will do, and the formula's is the sorted one."""
        self.unsorted.append(site)
        result = torch.ops.aten.topk.default(*(given | {"sorted": True}).values())
        return tuple(x.flip(given["dim"]) for x in result) if self._variant.reverses else result

    def _as_given(self, site: CallSite, result: Any) -> Any:
        for tensor in _tensors_in(result):
            self.memory.take_as_given(tensor, _with_line(site.operator, site))
        return result

    def _into(self, site: CallSite, func: Any, args: Any, kwargs: Any) -> Any:
        """An operator with out= is the plain one, and a copy."""
        targets = [kwargs.pop(each.name) for each in func._schema.arguments if each.is_out]
        if not _tensors_in(*args):  # It makes a tensor from nothing.
            kwargs |= {"dtype": targets[0].dtype, "device": targets[0].device}
        made = self._inside(site, func.overloadpacket, *args, **kwargs)
        for target, value in zip(targets, _tensors_in(made), strict=True):
            self.memory.about_to_change(target)
            is_fixed = target.numel() or id(target) in self.memory.lasting
            if target.shape != value.shape and is_fixed:
                site.refuse("it would resize its out=; give that the result's shape")
            if target.shape != value.shape:
                target.resize_(value.shape)
            self._copy(site, target, value)
        return tuple(targets) if targets[1:] else targets[0]

    def _in_place(self, site: CallSite, func: Any, args: Any, kwargs: Any, is_known: bool) -> Any:
        target, name = args[0], _kind_of(func)[0]
        if not isinstance(target, torch.Tensor):
            site.refuse(f"ulpwise has no rule for {func}; write it with simpler operators")
        self.memory.about_to_change(target)
        if is_known:
            return self._as_given(site, func(*args, **kwargs))
        if name == "copy_":
            return self._copy(site, target, args[1])
        plain = getattr(torch.ops.aten, f"__{name[3:]}" if name[:3] == "__i" else name[:-1], None)
        if func.namespace != "aten" or plain is None:
            site.refuse(f"ulpwise has no rule for {func}; write it with simpler operators")
        value = self._inside(site, plain, *args, **kwargs)
        if value.shape != target.shape:
            site.refuse("it would resize its tensor; give that the result's shape")
        return self._copy(site, target, value)

    def _copy(self, site: CallSite, target: Any, value: Any) -> Any:
        node = self._argument(value, site)
        if (getattr(value, "dtype", None), getattr(value, "shape", 0)) != (
            target.dtype,
            target.shape,
        ):
            saturates = float(_saturates(target.dtype, target.device))
            node = self.memory.add("convert", site, [node, saturates], self._typed(target, site))
        self.memory.write(target, node, site)
        return torch.ops.aten.copy_.default(target, value)

    def _typed(self, tensor: Any, site: CallSite) -> tuple[str, tuple[int, ...]]:
        if not isinstance(tensor, torch.Tensor):
            return "", ()
        if tensor.dtype not in TYPES or tensor.layout != torch.strided:
            site.refuse("its result is complex or sparse; use dense, real tensors")
        is_held = self._held is not None and tensor.dtype == torch.float32
        return TYPES[self._held if is_held else tensor.dtype], tuple(tensor.shape)

    def _argument(self, value: Any, site: CallSite) -> Any:
        if isinstance(value, torch.Tensor):
            return self.memory.read(value, site)
        if isinstance(value, list | tuple):
            return [self._argument(each, site) for each in value]
        if isinstance(value, complex):
            site.refuse("it has a complex number; use real ones")
        if isinstance(value, float) and value in self.path.numbers:
            return self.path.come_back(self.path.numbers[value])
        return float(value) if isinstance(value, int | float) else value

    def record(
        self, site: CallSite, row: Row, given: dict[str, Any], defaults: dict[str, Any], result: Any
    ) -> None:
        """Binds the real results to the rule's."""
        results = list(result) if isinstance(result, tuple | list) else [result]
        first, unread = _tensors_in(results)[0], dict(given)
        given = given | {"saturates": _saturates(first.dtype, first.device)}
        if "rstd" in given:  # A layer norm's backward pass is not told eps.
            if storage_key(given["rstd"]) not in self._eps:
                site.refuse("its forward pass was not traced; call that in the reference too")
            given["eps"] = self._eps[storage_key(given["rstd"])]
        elif row.rule == "norm" and "grad_out" not in given and results[1:]:
            self._eps[storage_key(results[2])] = given["eps"]
        arguments: list[Any] = []
        for word in row.read:
            if word[0] == "'" or word in ("0", "1", "nan"):
                arguments.append(word[1:] if word[0] == "'" else float(word))
                continue
            name = next((each for each in word.split("|") if each in given), word)
            arguments.append(self._argument(given.get(name), site))
            unread.pop(name, None)
        for name, value in unread.items():
            is_tensor = isinstance(value, torch.Tensor)
            if name not in row.harmless and (is_tensor or value != defaults.get(name)):
                site.refuse(f"ulpwise has no rule for its argument {name}; leave that out")
        if first.dtype == torch.int64:
            self._require_exact(site, [first, *given.values()])
        types = [self._typed(each, site) for each in results]
        node = self.memory.add(row.rule, site, arguments, *types)
        for place, tensor in enumerate(results):
            if isinstance(tensor, torch.Tensor):
                self.memory.create(tensor, node + place, site)

    def _require_exact(self, site: CallSite, values: list[Any]) -> None:
        """The ends of the type stand for infinities, and are let through."""
        numbers = [torch.tensor(each) for each in values if type(each) is int and abs(each) < 2**63]
        for x in (x for x in _tensors_in(*values, *numbers) if x.dtype == torch.int64):
            if ((size := x.double().abs()) > _LARGEST_EXACT).logical_and(size < 2.0**63).any():
                site.refuse(
                    "integers that follow from real numbers are followed up to 2^53; "
                    "keep them in two halves"
                )
