"""Which of the conditions that steered a reference a sound kernel may find otherwise."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from .. import _core
from .._arrays import memory_of, to_numpy
from .memory import Memory, storable
from .paths import Turn


class AmbiguousElement(NamedTuple):
    """An element of a turn that is within its budget of changing."""

    turn: Turn
    element: int  # In row-major order.
    reach: float

    def place(self) -> tuple[int, int]:
        return self.turn.number, self.element

    def taken(self) -> Any:
        return self.turn.taken.reshape(-1)[self.element].item()

    def others(self, most: int) -> list[int] | None:
        """All that it might be instead. None if those are over `most`, or are real numbers."""
        taken, dtype = self.taken(), self.turn.taken.dtype
        if dtype == torch.bool:
            return [not taken]
        is_whole = not dtype.is_floating_point or (dtype == torch.float64 and taken.is_integer())
        if not is_whole or not 0.5 <= self.reach <= most / 2:
            return None
        steps = range(1, round(self.reach) + 1)
        return [int(taken) + sign * step for step in steps for sign in (-1, 1)]


def _undiagnosed(memories: dict[str, Any], keys: dict[str, str]) -> Any:
    return _core.check(memories, keys, {"diagnose": "false"})


class Turns:
    """`keys` give the contract."""

    def __init__(self, memory: Memory, turns: Sequence[Turn], keys: dict[str, str]) -> None:
        self.all, self._memory, self._keys = turns, memory, keys
        self.in_doubt: list[AmbiguousElement] = []
        if not turns:
            return
        sizes = [turn.taken.numel() for turn in turns]
        rows = [self._elements(turn, 0, size) for turn, size in zip(turns, sizes, strict=True)]
        values = torch.cat([turn.taken.reshape(-1).double() for turn in turns])
        limits = torch.tensor(self._asked(_core.limits, rows, values)["_changes"], device="cpu")
        for turn, own in zip(turns, limits.split(sizes), strict=True):
            self.in_doubt += [
                AmbiguousElement(turn, i, float(own[i])) for i in own.nonzero()[:, 0].tolist()
            ]

    def are_one_outcome(self, doubts: Sequence[AmbiguousElement], values: Sequence[float]) -> bool:
        """Whether a sound kernel may find all those values together."""
        if not doubts:
            return True
        rows = [self._elements(doubt.turn, doubt.element, 1) for doubt in doubts]
        wanted = torch.tensor(values, dtype=torch.float64, device="cpu")
        record = self._asked(_undiagnosed, rows, wanted)[0]
        return not json.loads(record)["outputs"][0]["elements_off"]

    def _elements(self, turn: Turn, first: int, count: int) -> int:
        shape = turn.taken.shape
        strides = [float(math.prod(shape[dim + 1 :])) for dim in range(len(shape))]
        place = [turn.node, strides, float(first), [1.0]]
        return self._memory.add("view", turn.site, place, ("int64", (count,)))

    def _asked(self, question: Callable[..., Any], rows: list[int], values: Any) -> Any:
        """Of the claim that those rows, end to end, differ from the values by nothing."""
        memory, site, result = self._memory, self.all[0].site, ("int64", (len(values),))
        joined = memory.add("join", site, [rows, 0.0], result)
        changes = memory.add("subtract", site, [joined, memory.add_input("taken", values)], result)
        formula, read, *_ = _core.lower(memory.graph, [("_changes", changes, "fp32", False)])
        tensors = {name: storable(memory.tensors[name], False) for name in read}
        arrays = {name: to_numpy(x) for name, x in tensors.items()}
        arrays["_changes"] = to_numpy(torch.zeros_like(values).float())
        memories = {name: memory_of(name, array) for name, array in arrays.items()}
        return question(memories, self._keys | {"op": "formula", "formula": formula})
