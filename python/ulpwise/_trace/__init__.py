"""Records what a PyTorch function computes, operator by operator. The oracle lowers the record."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .. import _core
from .biases import causal_biases
from .functions import Functions
from .memory import REALS, TYPES, CallSite, Memory, require_plain, storable, storage_key
from .recorder import Recorder, TraceOptions, in_parts, is_composite, named_arguments
from .ties import Ranking
from .turns import AmbiguousElement, Turns

__all__ = [
    "AmbiguousElement",
    "Memory",
    "Ranking",
    "CallSite",
    "Trace",
    "Turns",
    "TraceOptions",
    "causal_biases",
    "in_parts",
    "is_composite",
    "named_arguments",
    "require_plain",
    "storage_key",
]


@dataclass(frozen=True)
class Traced:
    formula: str
    tensors: dict[str, Any]  # That it reads, and the outputs.
    reads_outputs: bool  # Whether some that it reads were made from those.


def call_reference(reference: Callable[[], Any]) -> Any:
    """A source line is looked for up to this frame."""
    return reference()


def _has_minus_infinity(y: Any) -> bool:
    return y.dtype in REALS and y.itemsize > 1 and bool(y.isneginf().any())


def _in_halves(integers: Any) -> Any:
    """A double would not tell those of 64 bits apart."""
    bits = integers.view(torch.int64) if integers.itemsize == 8 else integers.long()
    return torch.stack([bits >> 32, bits & 0xFFFFFFFF], -1)


class Trace:
    """What a reference computed. It is recorded once, and serves for any number of kernel calls."""

    def __init__(self, variant: TraceOptions, most_elements: int | None) -> None:
        self.memory = Memory()
        self._recorder = Recorder(self.memory, variant, most_elements)
        self.exits, self.unsorted = self._recorder.path.exits, self._recorder.unsorted
        self.empties, self.rankings = self._recorder.empties, self._recorder.ties.rankings

    def as_tensor(self, value: Any, dtype: Any) -> Any:
        """A number that came from item(), with its errors. Anything else is left as it is."""
        if not self._recorder.path.is_followed(value):
            return value
        return self.record(lambda: torch.full((), value, dtype=dtype))

    def room(self) -> int:
        """The most elements for a step of the same reference, when it gets other numbers."""
        return max([2**20, *(4 * math.prod(s) for call in self.memory.graph for _, s in call[-1])])

    def has_16_bit_steps(self) -> bool:
        return any(kind in ("bf16", "fp16") for call in self.memory.graph for kind, _ in call[-1])

    def record(self, work: Callable[[], Any]) -> Any:
        # Compiled code that meets a dispatch mode would stay eager for good.
        eager = torch.compiler.set_stance("force_eager")
        with eager, causal_biases(), self._recorder, Functions(self._recorder):
            return call_reference(work)

    def steering(self) -> list[CallSite]:
        """Where computed values decided what was recorded, in order."""
        return [turn.site for turn in self._recorder.path.turns.values()]

    def turns(self, keys: dict[str, str]) -> Turns:
        return Turns(self.memory, list(self._recorder.path.turns.values()), keys)

    def problem(
        self, wanted: dict[str, Any], got: dict[str, Any], instead: list[tuple[Any, Any]]
    ) -> Traced:
        """That each of `got` holds what was recorded for the tensor of that name in `wanted`.

        `instead` pairs inputs with other values for them.
        """
        memory, got, outputs = self.memory, dict(got), []
        for name, y in got.items():
            node = memory.read(wanted[name], CallSite(name, "the return"))
            if wanted[name].itemsize == 8 and memory.is_known(wanted[name]):
                exact = memory.as_given(wanted[name])
                if (exact.double().abs() >= 2**53).any():
                    node, got[name] = memory.add_input(name, _in_halves(exact)), _in_halves(y)
            has_minus_infinity = any(map(_has_minus_infinity, (y, wanted[name])))
            outputs.append((name, node, TYPES[y.dtype].replace("e8m0", "fp32"), has_minus_infinity))
        formula, read, choices, masks, sets = _core.lower(memory.graph, outputs)
        masked = {f"{name}_masked": got[name].isneginf() for name in masks}
        got |= masked
        given = memory.tensors | masked | {memory.name_of(x): other for x, other in instead}
        given |= {f"{name}_chosen": got[name].long() for name in choices}
        for name, dim, descending in sets:
            got[name] = got[name].sort(dim, descending).values
        tensors = {}
        for name in read:
            free = name
            while free in got or (free != name and free in read):
                free += "_given"
            if free != name:
                formula = re.sub(rf"(?m)^(\w+ read) {name} ", rf"\1 {free} ", formula)
            tensors[free] = storable(given[name], False)
        tensors |= {name: storable(y, True) for name, y in got.items()}
        return Traced(formula, tensors, bool(masks or choices))
