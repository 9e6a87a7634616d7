"""Calls that a reference takes and its example does not show. See docs/reference/search.md.

A kernel may silently assume what its example shows. So a departure is *promised* only where the
reference itself has code for it, or stands for a PyTorch function that documents it, or
where the shapes of the kernel's results show that it has such code.
"""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from .._trace.memory import REALS
from .expected import Asked, Expected
from .scalars import integers_named, other_arguments, with_arguments
from .trees import Function, NamedArguments, name_of, tensors_in
from .watch import same_bits

TYPES = {REALS[each]: each for each in (torch.bfloat16, torch.float16, torch.float32)}
LAYOUTS = ("stepped", "broadcast", "permuted", "channels-last")

Dims = Sequence[str]
_CASTS = ("float", "to", "type_as", "contiguous")
_RESHAPES = ("view", "reshape", "flatten", "unsqueeze", "squeeze", "long")
_NO_ARITHMETIC = (*_CASTS, "dtype", "device", "shape", "size", "ndim", "dim")
_ADDS_ANY_SHAPE = ("addmm", "baddbmm", "addbmm", "addmv", "expand", "expand_as", "broadcast_to")
# PyTorch's functions that take an integer as a number, and not as an index, a length or some bits.
_ARITHMETIC = re.compile(
    r"_*r?(float|to|long|int|add|sub|mul|div|floor_?div(ide)?|mod|fmod|remainder|abs|neg|sum|cumsum"
    r"|mean|outer|unsqueeze|shape|dtype|device|ndim)_*"
)
_SDPA = "scaled_dot_product_attention"
_MOST_SHAPES = 40  # That are offered to the reference for one input.


class Departure(NamedTuple):
    key: str
    value: str
    is_promised: bool


class _Listener(TorchFunctionMode):  # type: ignore[misc]
    """Notes a reference's calls of PyTorch, and to which it gives each input, cast or not."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Function] = []
        self.uses: set[tuple[str, str, int | str]] = set()  # Input, function, and parameter.
        self.has_only_arithmetic = True  # On integers.
        # Values of an integer input that mean "unused", as it is compared or given to a loss.
        self.markers: set[tuple[str, int]] = set()
        self.ignored_labels: set[tuple[str, int]] = set()
        self._inputs: list[tuple[str, Any]] = []

    def run(self, reference: Function, like: NamedArguments, /, *args: Any, **kwargs: Any) -> Any:
        values = dict(zip(like.values, (*args, *kwargs.values()), strict=True))
        self._inputs = list(NamedArguments(values, 0).tensors.items())
        with self:
            return reference(*args, **kwargs)

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, is_property = func(*args, **(kwargs or {})), name_of(func) == "__get__"
        function = name_of(func.__self__ if is_property else func)
        self.calls += [] if is_property else [func]
        for place, value in (*enumerate(args), *(kwargs or {}).items()):
            is_sliced = function == "__getitem__" and place == 0
            if not is_sliced and not all(x.is_floating_point() for x in tensors_in(value)):
                self.has_only_arithmetic &= bool(_ARITHMETIC.fullmatch(function))
            for name in {name for name, x in self._inputs if x is value}:
                self.uses.add((name, function, place))
                is_integer = value.dtype in (torch.int32, torch.int64)
                if place == 0 and function in (*_CASTS, *(_RESHAPES if is_integer else ())):
                    self._inputs.append((name, result))
                if is_integer:
                    self._note_markers(name, function.strip("_"), args[1:], kwargs or {})
        return result

    def _note_markers(self, name: str, function: str, others: Any, kwargs: Any) -> None:
        if "ignore_index" in kwargs:
            self.ignored_labels.add((name, kwargs["ignore_index"]))
        if function in ("eq", "ne", "gt", "le", "ge", "lt") and others and type(others[0]) is int:
            marker = others[0] - (function in ("ge", "lt"))  # x >= 0 singles out -1.
            self.markers |= {(name, marker)} if marker < 0 else set()


class Departures:
    """`dims` has each input's axes as free sizes or numbers. `typed` follow the key dtype."""

    def __init__(
        self,
        kernel: Function,
        reference: Function,
        call: NamedArguments,
        dims: Mapping[str, Dims],
        extents: Mapping[str, int],
        typed: Collection[str],
    ) -> None:
        self.kernel, self.reference, self.call, self.tensors = kernel, reference, call, call.tensors
        self.dims, self.extents, self.typed = dims, extents, typed
        self.heard, self.asked = _Listener(), Asked()
        self.own = self._result(call, self.heard)
        self.first = next(iter(self.tensors))

    def _result(self, call: NamedArguments, listener: _Listener | None = None) -> list[Any]:
        """Empty if the reference does not take the call."""
        with contextlib.suppress(Exception):
            reference = functools.partial((listener or _Listener()).run, self.reference, call)
            expected = Expected(reference, call, self.asked)
            if call is self.call:
                self.asked = Asked(most_elements=expected.trace.room())
            return list(expected.own.values()) if expected.is_defined else []
        return []

    def _has_own_shapes(self, result: list[Any]) -> bool:
        return [y.shape for y in result] == [y.shape for y in self.own]

    def _is_given_to(self, name: str, functions: Collection[str], *places: int | str) -> bool:
        return any((name, f, place) in self.heard.uses for f in functions for place in places)

    def _reshaped(self, shapes: Mapping[str, Dims]) -> NamedArguments:
        def changed(name: str, x: Any) -> Any:
            if name not in shapes:
                return x
            shape = [self.extents.get(dim) or int(dim) for dim in shapes[name]]
            places = torch.arange(math.prod(shape), device=x.device) % max(x.numel(), 1)
            return x.detach().flatten()[places].view(shape)

        return self.call.mapped(changed)

    def _types(self) -> Iterator[Departure]:
        """From fp32 only if the reference casts to it, since fp32 code may overflow in 16 bits."""
        own = next((self.tensors[name].dtype for name in self.typed), None)
        is_wide = own == torch.float32
        if not own or (is_wide and not all(self._is_given_to(n, ["float"], 0) for n in self.typed)):
            return
        for text, dtype in TYPES.items():
            cast = {name: self.tensors[name].detach().to(dtype) for name in self.typed}
            result = self._result(self.call.mapped(cast.get)) if dtype != own else []
            if result and (is_wide or all(y.dtype != own for y in result)):
                yield Departure("dtype", text, is_wide)

    def _narrowed(self, dims: Dims, axes: range) -> list[Dims]:
        return [[*dims[:axis], "1", *dims[axis + 1 :]] for axis in axes if dims[axis] != "1"]

    def _of_ranks(self, name: str, *ranks: int) -> list[Dims]:
        pool = dict.fromkeys([*self.dims[name], *self.extents])
        each = (dims for rank in ranks if rank > 0 for dims in itertools.permutations(pool, rank))
        return list(itertools.islice(each, _MOST_SHAPES))

    def _broadcasts(self, name: str) -> Iterator[tuple[Dims, bool]]:
        dims, output = self.dims[name], self.own[0]
        rank = len(dims)
        # A mask or a bias that is shared along one leading axis may be shared along the others.
        is_shared = rank > 2 and "1" in dims[:-1] and dims[-1] != "1"
        is_mask = is_shared and self._is_given_to(name, ["add", "masked_fill"], 0, 1)
        if is_mask or self._is_given_to(name, [_SDPA], 3, "attn_mask"):
            yield from ((each, True) for each in self._narrowed(dims, range(rank - 1)))
        elif self._is_given_to(name, _ADDS_ANY_SHAPE[:4], 0) or (
            rank < output.ndim and self._is_given_to(name, _ADDS_ANY_SHAPE, 0)
        ):
            for full in self._of_ranks(name, output.ndim):
                if [self.extents.get(dim) or int(dim) for dim in full] == list(output.shape):
                    yield from ((d, True) for d in (full, *self._narrowed(full, range(len(full)))))
        elif all(x.shape == output.shape for x in self.tensors.values()) and len(self.dims) > 1:
            function, *others = self.heard.calls
            is_operator = function is getattr(torch, name_of(function), None) and not others
            is_promised = is_operator and not name_of(function).endswith(("mm", "mul"))
            is_promised |= is_operator and function is torch.mul
            yield from ((each, is_promised) for each in self._narrowed(dims, range(rank)))

    def _has_shapes_of_reference(self, shapes: Mapping[str, Dims]) -> bool:
        """Runs the kernel. A read past a narrowed input stays in its memory."""

        def with_room(name: str, x: Any) -> Any:
            room = x.new_zeros(self.tensors[name].numel())
            return room[: x.numel()].view(x.shape).copy_(x)

        with contextlib.suppress(Exception, SystemExit), torch.no_grad():
            call = self._reshaped(shapes).mapped(with_room)
            exact, got = tensors_in(call.copied().to(self.reference)), call.to(self.kernel)
            return [y.shape for y in tensors_in(got)] == [y.shape for y in exact]
        return False

    def _batches_of_product(self) -> Iterator[dict[str, Dims]]:
        """A kernel that takes the batch size from one operand assumes that the other has it too.

        One whose result is as large as the larger operand, whichever that is, broadcasts.
        """
        operands = [name for name, dims in self.dims.items() if len(dims) > 2]
        uses = [name for name, function, _ in self.heard.uses if function not in _NO_ARITHMETIC]
        has_product = any("matmul" in name_of(f) for f in self.heard.calls)
        if not (has_product and len(operands) == 2 and all(uses.count(n) < 2 for n in operands)):
            return
        for axis in range(-min(len(self.dims[name]) for name in operands), -2):
            narrowed: list[dict[str, Dims]] = [
                {n: [*self.dims[n][:axis], "1", *self.dims[n][axis + 1 :]]} for n in operands
            ]
            a, b = narrowed
            is_batch = all(self.tensors[name].shape[axis] > 1 for name in operands)
            # If both are narrowed and the result is not, something else gives its size.
            is_batch = is_batch and not self._has_own_shapes(self._result(self._reshaped(a | b)))
            if is_batch and all(map(self._has_shapes_of_reference, (a | b, a, b))):
                yield from (a, b)

    def _shapes(self, may_change: Collection[str]) -> Iterator[tuple[dict[str, Dims], bool]]:
        for shapes in self._batches_of_product():
            if shapes.keys() <= {*may_change}:
                yield shapes, True
        for name in may_change:
            for dims, is_promised in self._broadcasts(name):
                if self._has_own_shapes(self._result(self._reshaped({name: dims}))):
                    yield {name: dims}, is_promised
            rank, is_asked = len(self.dims[name]), self._is_given_to(name, ["ndim", "dim"], 0)
            for dims in self._of_ranks(name, rank - 1, rank + 1) if is_asked else ():
                result = self._result(self._reshaped({name: dims}), heard := _Listener())
                if self._has_own_shapes(result) and heard.calls != self.heard.calls:
                    yield {name: dims}, True
        if not all(x.is_floating_point() for x in self.tensors.values()):
            return  # Its indices would be out of range.
        leading = self.dims[self.first][:1]
        batched: dict[str, Dims] = {n: ["2", *d] for n, d in self.dims.items() if d[:1] == leading}
        if self._result(self._reshaped(batched)):
            yield batched, False
        # A sum of no terms is 0, but kernels differ on a softmax of none.
        has_softmax = any("softmax" in name_of(f) or name_of(f) == _SDPA for f in self.heard.calls)
        for size in () if has_softmax else self.extents:
            with_size = {name: dims for name, dims in self.dims.items() if size in dims}
            empty: dict[str, Dims] = {
                name: ["0" if dim == size else dim for dim in dims]
                for name, dims in with_size.items()
            }
            if self._has_own_shapes(self._result(self._reshaped(empty))):
                yield empty, True

    def _factors(self, name: str) -> list[int]:
        """For integers that are numbers: long positions, and ones that fp32 does not hold."""
        x = self.tensors[name]
        if x.dtype not in (torch.int32, torch.int64) or not self.heard.has_only_arithmetic:
            return []
        if any(each.is_floating_point() for each in self.tensors.values()):
            return [257] if name.startswith("pos") else []
        return [-1, 2**24 // max(int(x.abs().max()), 1) * 3 | 1]

    def _arguments(self, kept: Collection[str], read_only: Collection[str]) -> Iterator[Departure]:
        others = other_arguments(self.kernel, self.reference, self.call, kept)
        plain = [name for name in read_only if name in self.call.values]
        changes = [(text, True) for text in (*others, *(f"{name}:None" for name in plain))]
        trained = [name for name in plain if self.tensors[name].requires_grad]
        changes += [(f"{name}:detached", True) for name in trained if trained[1:]]
        changes += [
            (f"{name}:*{by}", True)
            for name in plain
            if name not in kept
            for by in self._factors(name)
        ]
        # PyTorch's losses ignore -100 unasked, which promises nothing of a kernel.
        named = integers_named(self.kernel, self.reference, self.call)
        markers = self.heard.markers | {m for m in self.heard.ignored_labels if m[1] in named}
        changes += [
            (f"{name}:some{marker}", True)
            for name, marker in sorted(markers)
            if name in plain and name not in kept
        ]
        for name, other in itertools.combinations(plain, 2):
            x, y = self.tensors[name], self.tensors[other]
            is_alike = self.dims[name] == self.dims[other] and x.dtype == y.dtype in TYPES.values()
            if name == plain[0] and is_alike and (x < 0).any() == (y < 0).any():
                changes.append((f"{other}:{name}", False))
        nonsense = {}
        for text, is_promised in changes:
            name, _, value = text.partition(":")
            result = self._result(with_arguments(self.call, text))
            if name in self.tensors and not self._has_own_shapes(result):
                continue
            # A reference may take any word that it does not know for one that it does.
            if isinstance(self.call.values.get(name), str) and name not in nonsense:
                nonsense[name] = self._result(with_arguments(self.call, f"{name}:_"))
            unknown = nonsense.get(name, [])
            if result and not (unknown and all(map(same_bits, result, unknown))):
                yield Departure("arguments", text, is_promised)

    def _layouts(self, may_repeat: Collection[str]) -> Iterator[Departure]:
        leading = self.dims[self.first][:1]
        for name, x in self.tensors.items():
            # A weight is a tensor of its own, but a value for each row may be a column of another.
            is_data = x.ndim > 1 or self.dims[name][:1] == leading
            if x.numel() > 1:
                yield Departure("strides", f"example+{name}:stepped", is_data)
            if name in may_repeat and math.prod(x.shape[:-1]) > 1:
                yield Departure("strides", f"example+{name}:broadcast", True)
        if any(x.ndim > 2 for x in self.tensors.values()):
            yield from (Departure("strides", each, True) for each in LAYOUTS[2:])

    def all(
        self, kept: Collection[str], read_only: Collection[str], indices_may_repeat: bool
    ) -> list[Departure]:
        """`kept` are the plain arguments to leave alone, and `read_only` the inputs to change."""
        if not self.own:
            return []
        # The key `indices` keeps to the example's axes.
        values = [n for n in read_only if self.tensors[n].is_floating_point()]
        masks = [n for n in read_only if self.tensors[n].dtype == torch.bool]
        shapes = [
            Departure(
                "shapes", "+".join(f"{n}:{'*'.join(d)}" for n, d in each.items()), is_promised
            )
            for each, is_promised in self._shapes([*values, *masks])
        ]
        may_repeat = [n for n in (read_only if indices_may_repeat else values) if n not in kept]
        layouts = self._layouts(may_repeat)
        found = *self._types(), *shapes, *self._arguments(kept, read_only), *layouts
        return list(dict.fromkeys(found))
