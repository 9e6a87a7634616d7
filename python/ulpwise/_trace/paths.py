"""Values that leave PyTorch, and steer the reference. The trace follows the path that they take."""

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .memory import Memory, Site


class Number(float):
    """What item() gives of a computed tensor. Arithmetic on it is traced, and so are its errors."""

    tensor: Any
    come_back: Callable[[], int]

    def _through(self, function: Callable[..., Any], *operands: Any) -> Any:
        if not all(isinstance(each, int | float) for each in operands):
            return NotImplemented
        for each in operands:
            if isinstance(each, Number):
                each.come_back()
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


class Path:
    def __init__(self, memory: Memory) -> None:
        # The graph's tensors on whose very values the rest was recorded: those values, and where.
        self.turns: dict[int, tuple[Any, Site]] = {}
        # The computed numbers among the arguments of the present call, and their tensors.
        self.numbers: dict[float, int] = {}
        self._memory = memory
        self._left: dict[int, tuple[float, int]] = {}  # By the number's identity.

    def depends_on(self, tensor: Any, site: Site) -> int | None:
        if self._memory.is_given(tensor) or not tensor.numel():
            return None
        node = self._memory.read(tensor, site)
        self.turns[node] = tensor.detach().to("cpu", copy=True), site
        return node

    def value_of(self, tensor: Any, site: Site) -> Any:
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
        if may_subclass:
            value = Number(value)
            value.tensor = tensor.detach().double().reshape(()).clone()
            value.come_back = lambda: self.come_back(node)
        self._left[id(value)] = value, node
        return value

    def is_followed(self, value: Any) -> bool:
        return id(value) in self._left

    @contextlib.contextmanager
    def call(self, arguments: Iterable[Any]) -> Iterator[None]:
        """An operator sees a number's value alone, so that is looked up while this lasts."""
        found = (self._left.get(id(each)) for each in arguments) if self._left else ()
        before, self.numbers = self.numbers, {float(each[0]): each[1] for each in found if each}
        try:
            yield
        finally:
            self.numbers = before
