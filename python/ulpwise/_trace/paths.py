"""Values that leave PyTorch, and steer the reference. The trace follows the path that they take."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from torch.utils._pytree import tree_leaves, tree_map_only

from .memory import CallSite, Memory

_GOLDEN_RATIO = (1 + 5**0.5) / 2  # Its multiples' fractions lie far apart.


class Number(float):
    """What item() gives of a computed tensor. Arithmetic on it is traced, and so are its errors."""

    tensor: Any

    def _through(self, function: Callable[..., Any], *operands: Any) -> Any:
        if not all(isinstance(each, int | float) for each in operands):
            return NotImplemented
        return function(*(getattr(each, "tensor", each) for each in operands)).item()

    def __reduce__(self) -> Any:
        return float, (float(self),)


def _forward(name: str) -> None:
    function = getattr(operator, name)
    setattr(Number, f"__{name}__", lambda x, *others: x._through(function, x, *others))
    if hasattr(float, f"__r{name}__"):
        setattr(Number, f"__r{name}__", lambda x, other: x._through(function, other, x))


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "pow",
    "neg",
    "abs",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
):
    _forward(_name)


class Turn(NamedTuple):
    """A computed tensor on whose very values the rest was recorded."""

    number: int  # Among all that left for Python.
    node: int
    taken: Any
    site: CallSite


class Path:
    """`nudge` moves each computed number by about that share while it is in Python's hands.

    An operator that gets it back sees its true value, so only uses that the trace loses are moved.
    `turned` gives other values for some turns, by their numbers.
    """

    def __init__(self, memory: Memory, nudge: float, turned: Mapping[int, Any]) -> None:
        self.turns: dict[int, Turn] = {}  # By the graph's tensor.
        # The computed numbers among the arguments of the present call, and their tensors.
        self.numbers: dict[float, int] = {}
        self.exits: dict[CallSite, None] = {}  # Where computed reals left for Python, in order.
        self._memory, self._nudge, self._turned = memory, nudge, turned
        self._count = 0
        self._left: dict[int, tuple[float, float, int]] = {}  # By identity: as given, and true.
        self._true: dict[float, float] = {}  # Of the present call's nudged numbers.

    def depends_on(self, tensor: Any, site: CallSite) -> int | None:
        if self._memory.is_given(tensor) or not tensor.numel():
            return None
        node = self._memory.read(tensor, site)
        self._count += 1
        if (other := self._turned.get(self._count)) is not None:
            tensor.data.copy_(other.view(tensor.shape))
            self._memory.write(tensor, self._memory.add_input("turned", tensor), site)
        taken = tensor.detach().to("cpu", copy=True)
        self.turns.setdefault(node, Turn(self._count, node, taken, site))
        return node

    def value_of(self, tensor: Any, site: CallSite) -> Any:
        node, value = self.depends_on(tensor, site), tensor.item()
        if node is not None and isinstance(value, float):
            self.numbers[value] = node
        return value

    def come_back(self, node: int) -> int:
        """The number stands for its tensor again, so nothing rests on its rounded value."""
        self.turns.pop(node, None)
        return node

    def followed(self, value: Any, tensor: Any, may_subclass: bool) -> Any:
        """For what the present call took from that tensor."""
        if not isinstance(value, float) or (node := self.numbers.get(value)) is None:
            return value
        self.exits[self.turns.pop(node).site] = None
        # Unequal shares do not cancel in a ratio. A count, as of an optimiser's steps, is exact.
        share = self._nudge * (1 + len(self._left) * _GOLDEN_RATIO % 1)
        is_count = value.is_integer() and abs(value) < 2**16 and tensor.itemsize > 2
        given = value if is_count else value * (1 + share)
        if may_subclass:
            given = Number(given)
            given.tensor = tensor.detach().double().reshape(()).clone()
        self._left[id(given)] = given, value, node
        return given

    def unnudged(self, arguments: Any) -> Any:
        if not self._true:
            return arguments
        return tree_map_only(float, lambda x: self._true.get(x, x), arguments)

    def is_followed(self, value: Any) -> bool:
        return id(value) in self._left

    @contextlib.contextmanager
    def call(self, arguments: Any) -> Iterator[None]:
        """An operator sees a number's value alone, so that is looked up while this lasts."""
        leaves = tree_leaves(arguments) if self._left else []
        found = [self._left[id(each)] for each in leaves if self.is_followed(each)]
        before = self.numbers, self._true
        self.numbers = {true: node for _, true, node in found}
        self._true = {float(given): true for given, true, _ in found if self._nudge}
        try:
            yield
        finally:
            self.numbers, self._true = before
