"""The plain arguments of an example that a suite may vary."""

import ast
import contextlib
import dataclasses
import dis
import inspect
import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from .._core import BadInput
from .expected import Expected
from .trees import Function, NamedArguments
from .watch import same_bits

Scalar = bool | int | float

# Words that PyTorch's functions take for one argument.
_CHOICES = ({"mean", "sum", "none"}, {"none", "tanh"}, {"floor", "trunc"})
_IS_AXIS = re.compile(r"(\w+_)?(dim|axis)\d?")
_IS_SIGNED = re.compile(r"alpha|\w*slope|value|exponent|other|scalar")
_IS_TILE = re.compile(r"(?i)block_(size_)?[a-z]$|.*(tile|chunk|split)")


def with_scalars(call: NamedArguments, scalars: Mapping[str, Any]) -> NamedArguments:
    return NamedArguments(call.values | dict(scalars), call.positional)


def with_arguments(call: NamedArguments, text: str) -> NamedArguments:
    """`text` is as in bias:None+dim:-1+mode:sum, or for a tensor k:q, w:detached, pos:*4099
    or labels:some-100, in which every third element is -100.
    """
    for item in filter(None, text.split("+")):
        name, colon, value = item.partition(":")
        if not colon:
            raise BadInput(f"arguments takes NAME:VALUE, as in bias:None, not '{item}'")
        given: Any = value
        if (x := call.tensors.get(name)) is not None:
            given = x * int(value[1:]) if value.startswith("*") else call.tensors.get(value, value)
            given = x.detach() if value == "detached" else given
            if marker := re.fullmatch(r"some(-?\d+)", value):
                is_marked = torch.arange(x.numel(), device=x.device).view(x.shape) % 3 == 1
                given = x.masked_fill(is_marked, int(marker[1]))
        with contextlib.suppress(ValueError, SyntaxError):
            given = ast.literal_eval(value)
        call = with_scalars(call, {name: given})
    return call


def _changes_the_result(expected: Expected, name: str, others: Collection[Scalar]) -> bool:
    asked = dataclasses.replace(expected.asked, most_elements=expected.trace.room())
    for other in others:
        with contextlib.suppress(Exception):
            call = with_scalars(expected.call, {name: other})
            own = Expected(expected.reference, call, asked).own
            if not all(same_bits(y, own[output]) for output, y in expected.own.items()):
                return True
    return False


def _instructions(function: Function) -> list[dis.Instruction]:
    code = getattr(inspect.unwrap(getattr(function, "forward", function)), "__code__", None)
    return list(dis.get_instructions(code)) if code else []


def _operands(function: Function, opcode: str) -> list[Any]:
    """Of the instructions whose names begin so. A newer Python joins two loads in one."""
    found = [i.argval for i in _instructions(function) if opcode in i.opname]
    return [each for one in found for each in (one if isinstance(one, tuple) else [one])]


def _singled_out(reference: Function, name: str) -> list[int]:
    """The integers on both sides of each test of that argument, as in `window == -1` or `k > 0`."""
    steps, found = _instructions(reference), list[int]()
    for load, number, test in zip(steps, steps[1:], steps[2:], strict=False):
        if load.argval == name and type(number.argval) is int and test.opname == "COMPARE_OP":
            below, above = test.argval in ("<", ">="), test.argval in (">", "<=")
            found += range(number.argval - below, number.argval + above + 1)
    return found


def scalars_of(expected: Expected, kept: Collection[str]) -> dict[str, Scalar]:
    """An integer or a flag that the reference ignores is a promise to the kernel, or a tuning."""
    found: dict[str, Scalar] = {}
    read, tensors = _operands(expected.reference, "LOAD_FAST"), expected.call.tensors.values()
    indices = [x for x in tensors if x.numel() and not x.is_floating_point() and x.itemsize > 2]
    for name, value in expected.call.values.items():
        if name in kept or type(value) not in (bool, int, float) or not abs(value) < 2**53:
            continue
        if type(value) is int and value < 0 and any((x == value).any() for x in indices):
            continue  # It marks the indices that are unused.
        if isinstance(value, bool):
            matters = name in read or _changes_the_result(expected, name, [not value])
        elif isinstance(value, int):
            # Other values are not tried where they would put an index out of range.
            bounds = any(0 < int(x.max()) < value <= 2 * int(x.max()) + 1 for x in indices)
            others = [2 * value or 1, math.ceil(value / 2), 1]
            matters = name in read if bounds else _changes_the_result(expected, name, others)
        if isinstance(value, float) or matters:
            found[name] = value
    return found


def scalar_like(example: Scalar, text: str) -> Scalar:
    return text == "true" if isinstance(example, bool) else type(example)(text)


def _defaults(function: Function) -> dict[str, Any]:
    with contextlib.suppress(TypeError, ValueError):
        found = inspect.signature(getattr(function, "forward", function)).parameters.values()
        return {each.name: each.default for each in found if each.default is not each.empty}
    return {}


def integers_named(kernel: Function, reference: Function, call: NamedArguments) -> set[int]:
    """In the call, or in either function's defaults or code."""
    found = [*call.values.values()]
    for function in kernel, reference:
        found += [*_defaults(function).values(), *_operands(function, "LOAD_CONST")]
    return {each for each in found if type(each) is int}


def other_arguments(
    kernel: Function, reference: Function, call: NamedArguments, kept: Collection[str]
) -> Iterator[str]:
    """Values that no scalar's key gives, as in `with_arguments`."""
    shared = _defaults(kernel).keys() - call.values.keys()
    unsaid = {name: value for name, value in _defaults(reference).items() if name in shared}
    read = _operands(reference, "LOAD_FAST")
    words = {w for w in _operands(kernel, "LOAD_CONST") if isinstance(w, str) and w.isidentifier()}
    rank = max(x.ndim for x in call.tensors.values())
    for name, value in (call.values | unsaid).items():
        others: list[Any] = []
        if name in kept:
            continue
        if isinstance(value, str):
            others = sorted(words.union(*(each for each in _CHOICES if value in each)) - {value})
        elif isinstance(value, tuple) and value and all(type(each) is int for each in value):
            others = [(*value[:i], each + 1, *value[i + 1 :]) for i, each in enumerate(value)]
        elif _IS_AXIS.fullmatch(name) and type(value) is int and abs(value) <= rank:
            others = [axis for axis in range(-rank, rank) if axis != value]
        elif value is None:
            others = [True] if name.startswith(("is_", "use_")) else [2]
        elif name in unsaid and isinstance(value, int | float):
            others = [not value if isinstance(value, bool) else 2 * value or value + 1]
        elif type(value) is int and value > 1 and _IS_TILE.match(name) and name not in read:
            others = [value // 2]
        elif isinstance(value, float) and value > 0 and _IS_SIGNED.fullmatch(name):
            others = [-value]
        if type(value) is int:
            tested = _singled_out(reference, name)
            tested += [3] if tested and value <= 0 else []  # The example has that feature off.
            others += [each for each in tested if each != value]
        yield from (f"{name}:{other}".replace(" ", "").replace("+", "") for other in others)
