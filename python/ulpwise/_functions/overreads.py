"""Finds the inputs that a kernel reads outside of, by what it does with NaN around them."""

import bisect
import copy
import functools
import itertools
from typing import Any

import torch

from .arguments import outputs_on_cpu
from .expected import Expected
from .trees import Function
from .watch import Fault, elements_text

_LEAST_MARGIN, _ALIGNMENT = 4096, 256  # In elements.
_SPOILERS = (torch.nan, torch.inf, -torch.inf)  # A maximum or a minimum ignores the first.
_MOST_NAMED = 3
_WITH_NAN = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


class _Surroundings:
    """Each contiguous input and incoming gradient lies between zeros, and free memory is zero."""

    def __init__(self, kernel: Function, expected: Expected) -> None:
        self.kernel, self.expected = kernel, expected
        given = {f"d{y}": dy for y, dy in expected.incoming.items()} | expected.call.tensors
        self.inputs = {
            name: x for name, x in given.items() if x.dtype in _WITH_NAN and x.is_contiguous()
        }
        largest = max((x.numel() for x in self.inputs.values()), default=0)
        self.margin = max(_LEAST_MARGIN, -(-2 * largest // _ALIGNMENT) * _ALIGNMENT)
        self.clean = self._outputs(0, {})

    def _outputs(self, spoiler: float, places: dict[str, tuple[bool, int]]) -> dict[str, Any]:
        def surrounded(name: str, x: Any) -> Any:
            if name not in self.inputs:
                return x
            memory = x.new_zeros(x.numel() + 2 * self.margin)
            if name in places:
                is_after, gap = places[name]
                end = self.margin + x.numel() + gap
                memory[slice(end, None) if is_after else slice(self.margin - gap)] = spoiler
            inside = memory[self.margin : self.margin + x.numel()].view(x.shape)
            return inside.copy_(x.detach()).detach().requires_grad_(x.requires_grad)

        other = copy.copy(self.expected)
        other.incoming = {y: surrounded(f"d{y}", dy) for y, dy in other.incoming.items()}
        return outputs_on_cpu(self.kernel, other, other.call.mapped(surrounded), poison=0)

    def spoilt(self, spoiler: float, names: list[str], is_after: bool, gap: int = 0) -> str:
        """The outputs that it reaches from one side of those inputs, beyond a gap of zeros."""
        for name, y in self._outputs(spoiler, dict.fromkeys(names, (is_after, gap))).items():
            clean, is_real = self.clean.get(name, y), self.expected.wanted[name].is_floating_point()
            if (lost := ~y.isfinite() & clean.isfinite() if is_real else y != clean).any():
                return elements_text(name, lost)
        return ""

    def _reach(self, spoiler: float, name: str, is_after: bool) -> str:
        """In words, with {} for the input."""
        spoilt = functools.partial(self.spoilt, spoiler, [name], is_after)
        reach = bisect.bisect(range(self.margin), False, key=lambda gap: not spoilt(gap))
        amount = {1: "1 element", self.margin: "far"}.get(reach, f"up to {reach} elements")
        if not is_after:
            return f"{amount} before the start of {{}}"
        shape, tile = self.inputs[name].shape, 1 << reach.bit_length()
        for row in (shape[axis:].numel() for axis in reversed(range(len(shape)))):
            if reach < row and (reach == 1 or (row + reach) % max(tile, 8) == 0):
                return f"{amount} past the end of {{}}, as if a row of {row} had {row + reach}"
        return f"{amount} past the end of {{}}"

    def overread(self, spoiler: float, is_after: bool) -> Fault | None:
        if not (place := self.spoilt(spoiler, list(self.inputs), is_after)):
            return None
        by_reach: dict[str, list[str]] = {}
        overrun = (name for name in self.inputs if self.spoilt(spoiler, [name], is_after))
        for name in itertools.islice(overrun, _MOST_NAMED):
            by_reach.setdefault(self._reach(spoiler, name, is_after), []).append(name)
        reads = ", and ".join(words.format(" and ".join(of)) for words, of in by_reach.items())
        sentence = f"the kernel reads {reads}; what lies there reaches {place}"
        return ("out-of-bounds-read", sentence) if reads else None


def overread(kernel: Function, expected: Expected) -> Fault | None:
    around = _Surroundings(kernel, expected)
    found = (around.overread(spoiler, side) for spoiler in _SPOILERS for side in (True, False))
    return next(filter(None, found), None) if around.inputs else None
