"""The lines of a stored formula, as a graph. What each verb means is the oracle's business."""

from __future__ import annotations

import contextlib
import functools
import graphlib
import itertools
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

# The verbs that give whole numbers from whole numbers.
KEEPS_WHOLE = {
    *("add", "subtract", "multiply", "negate", "abs", "maximum", "minimum", "quotient", "position"),
    *("less", "equal", "where", "floor", "ceil", "trunc", "nearest", "sum", "max", "gather"),
    *("running-sum", "scatter-add", "max-or-nan"),
}


@dataclass(frozen=True, order=True)
class Axis:
    extent: int
    ordinal: int  # Among the axes of that extent.

    def __str__(self) -> str:
        return f"n{self.extent}" + "'" * self.ordinal


def unused_axis(extent: int, used: Iterable[Axis]) -> Axis:
    taken = set(used)
    return next(axis for n in itertools.count() if (axis := Axis(extent, n)) not in taken)


class Step:
    """Make one with step(), which gives the same object for the same line."""

    def __init__(self, verb: str, words: tuple[Step | Axis | str, ...], whole: bool) -> None:
        self.verb, self.words, self.whole = verb, words, whole
        self.operands = [word for word in words if isinstance(word, Step)]

    def needs(self) -> list[Step]:
        return self.operands

    def __add__(self, other: Operand) -> Step:
        return step("add", self, other)

    def __sub__(self, other: Operand) -> Step:
        return step("subtract", self, other)

    def __rsub__(self, other: Operand) -> Step:
        return step("subtract", other, self)

    def __mul__(self, other: Operand) -> Step:
        is_one = number(1) is (other if isinstance(other, Step) else number(other))
        return self if is_one else step("multiply", self, other)

    def __truediv__(self, other: Operand) -> Step:
        return step("divide", self, other)

    def __neg__(self) -> Step:
        return step("negate", self)


class Store(Step):
    """A tensor that the oracle computes whole before anything views it.

    Each write is a value, and its window's words. They are asked for only if the store is viewed.
    """

    def __init__(
        self, size: int, writes: Callable[[], list[tuple[Step, list[Axis | str]]]]
    ) -> None:
        self.verb, self.words, self.whole = "store", (str(size),), False
        self.writes = functools.cache(writes)

    def needs(self) -> list[Step]:
        return [value for value, _ in self.writes()]


Operand = Step | float

_made: weakref.WeakValueDictionary[Any, Step] = weakref.WeakValueDictionary()


def step(verb: str, *given: Operand | Axis | str, whole: bool | None = None) -> Step:
    words = tuple(each if isinstance(each, Step | Axis | str) else number(each) for each in given)
    if whole is None:
        whole = verb in KEEPS_WHOLE and all(each.whole for each in words if isinstance(each, Step))
    return _made.setdefault((verb, words, whole), Step(verb, words, whole))


def number(value: float) -> Step:
    value = float(value)
    return step("number", repr(value), whole=value.is_integer() and abs(value) <= 2**53)


def where(condition: Step, then: Operand, otherwise: Operand) -> Step:
    if condition is number(1) or condition is number(0):
        chosen = then if condition is number(1) else otherwise
        return chosen if isinstance(chosen, Step) else number(chosen)
    return step("where", condition, then, otherwise)


def all_of(conditions: Iterable[Step]) -> Step:
    result = number(1)
    for condition in conditions:
        result = condition if result is number(1) else where(condition, result, 0)
    return result


def held(value: Step, type_name: str) -> Step:
    """A value that is rounded twice to one type is rounded once."""
    inner = value.operands[0] if value.verb == "name" else value
    if inner.verb == "hold" and inner.words[1] == type_name:
        return value
    if value.verb == "number":
        return step("number", value.words[0], type_name, whole=False)
    return step("hold", value, type_name)


def before_rounding(value: Step, type_name: str) -> Step:
    """An output without its last rounding, which the judge allows for."""
    if value.verb in ("hold", "round") and value.words[1] == type_name:
        return value.operands[0]
    # Rounding commutes with these, in the operands at those places.
    places = {"name": [0], "gather": [0], "negate": [0], "abs": [0], "max": [0], "where": [1, 2]}
    places |= {"max-or-nan": [0], "maximum": [0, 1], "minimum": [0, 1]}
    words = list(value.words)
    for place in places.get(value.verb, []):
        if isinstance(operand := words[place], Step):
            words[place] = before_rounding(operand, type_name)
    return step(value.verb, *words, whole=value.whole)


@dataclass(frozen=True)
class Output:
    name: str
    value: Step
    axes: tuple[Axis, ...]
    is_logarithm: bool


def _in_order(roots: Iterable[Step]) -> dict[Step, str]:
    labels: dict[Step, str] = {}
    pending = list(roots)[::-1]
    while pending:
        if waiting := [each for each in pending[-1].needs() if each not in labels]:
            pending += waiting[::-1]
        else:
            labels.setdefault(pending.pop(), f"v{len(labels)}")
    return labels


def text_of(outputs: list[Output], compute_type: str) -> tuple[str, set[str]]:
    """The formula, and the names of the tensors that it reads."""
    labels = _in_order(output.value for output in outputs)
    # The oracle takes an output's last-made axis for its rows, so they are made in order.
    axes = [axis for output in outputs for axis in output.axes]
    order: graphlib.TopologicalSorter[Axis] = graphlib.TopologicalSorter()
    for output in outputs:
        for place, axis in enumerate(output.axes):
            order.add(axis, *output.axes[:place])
    with contextlib.suppress(graphlib.CycleError):
        axes = list(order.static_order())

    steps: list[tuple[Step | Axis | str, ...]] = []
    for each in labels:
        if isinstance(each, Store):
            steps.append(("store", each, *each.words))
            steps += [("write", each, value, *window) for value, window in each.writes()]
        else:
            steps.append((each, each.verb, *each.words))
    for output in outputs:
        verb = "logarithm" if output.is_logarithm else "output"
        steps.append((verb, output.name, output.value, *output.axes))
    axes += [word for words in steps for word in words if isinstance(word, Axis)]

    lines = [f"compute {compute_type}"]
    lines += [f"axis {axis} {axis.extent}" for axis in dict.fromkeys(axes)]
    for words in steps:
        lines.append(" ".join(labels[w] if isinstance(w, Step) else str(w) for w in words))
    return "\n".join(lines), {str(each.words[0]) for each in labels if each.verb == "read"}
