"""The table of PyTorch's operators that translate, and what their rules share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import torch

from .._arrays import TYPE_NAMES
from .._core import BadInput
from .steps import Step, held, step

TYPES = {
    getattr(torch, long): short
    for short, long in TYPE_NAMES.items()
    if hasattr(torch, long) and short != "tf32"
}


@dataclass(frozen=True)
class Site:
    """One call of an operator: its first real result, and where the reference makes it."""

    operator: str  # As the reference calls it.
    inner: str  # The same, or one that it is decomposed into.
    source: str
    shape: tuple[int, ...]
    dtype: Any
    arguments: dict[str, Any]

    def refuse(self, what: str = "") -> NoReturn:
        raise BadInput(f"cannot trace {self.operator}{what}, at {self.source}")

    def named(self, value: Step, prefix: str = "") -> Step:
        if value.verb in ("name", "read") or (value.whole and value.verb != "number"):
            return value
        return step("name", value, f"{prefix}{self.operator} ({self.source})", whole=value.whole)

    def result(self, value: Step, dtype: Any = None) -> Step:
        """As the operator stores it."""
        return self.named(kept_in(value, dtype or self.dtype))


def kept_in(value: Step, dtype: Any) -> Step:
    """A kernel may skip a rounding to 16 bits. One to 8 bits quantises, and is the meaning."""
    if not dtype.is_floating_point and value.verb in ("sum", "running-sum") and not value.whole:
        return step("nearest", value)  # Integers add exactly, even those that a comparison gave.
    if not dtype.is_floating_point or dtype.itemsize > 2:
        return value
    return held(value, TYPES[dtype]) if dtype.itemsize == 2 else step("round", value, TYPES[dtype])


# A rule takes the Site and the operator's arguments, with each tensor as a Symbolic. It returns
# one for each result, or None for a result that cannot be used.
RULES: dict[str, Callable[..., Any]] = {}

Rule = TypeVar("Rule", bound=Callable[..., Any])


def translates(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def dims_of(dims: Any, rank: int) -> list[int]:
    """All of them where none is named."""
    if isinstance(dims, int):
        dims = [dims]
    return sorted(dim % rank for dim in dims or range(rank)) if rank else []
