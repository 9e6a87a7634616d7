"""The plain arguments of an example that a suite may vary."""

import contextlib
import math
from collections.abc import Collection, Mapping

from .expected import Expected
from .trees import NamedArguments
from .watch import same_bits

Scalar = bool | int | float


def with_scalars(call: NamedArguments, scalars: Mapping[str, Scalar]) -> NamedArguments:
    return NamedArguments(call.values | dict(scalars), call.positional)


def _changes_the_result(expected: Expected, name: str, others: Collection[Scalar]) -> bool:
    for other in others:
        with contextlib.suppress(Exception):
            call = with_scalars(expected.call, {name: other})
            own = Expected(expected.reference, call, expected.asked).own
            if not all(same_bits(y, own[output]) for output, y in expected.own.items()):
                return True
    return False


def scalars_of(expected: Expected, kept: Collection[str]) -> dict[str, Scalar]:
    """An integer or a flag that the reference ignores is a promise to the kernel, or a tuning."""
    found: dict[str, Scalar] = {}
    for name, value in expected.call.values.items():
        if name in kept or type(value) not in (bool, int, float) or not abs(value) < 2**53:
            continue
        others = [not value] if isinstance(value, bool) else [2 * value or 1, math.ceil(value / 2)]
        if isinstance(value, float) or _changes_the_result(expected, name, others):
            found[name] = value
    return found


def scalar_like(example: Scalar, text: str) -> Scalar:
    return text == "true" if isinstance(example, bool) else type(example)(text)
