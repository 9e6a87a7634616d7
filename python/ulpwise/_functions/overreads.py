"""Finds the inputs that a kernel reads outside of, by what it does with NaN around them."""

import bisect
import copy
import functools
from typing import Any

import torch

from .arguments import outputs_on_cpu
from .expected import Expected
from .trees import Function
from .watch import Fault, elements_text

_LEAST_MARGIN, _ALIGNMENT = 4096, 256  # In elements.
_SPOILERS = (torch.nan, torch.inf)  # A maximum ignores the first.
_WITH_NAN = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


class _Surroundings:
    """Each contiguous input and incoming gradient lies between two margins of zeros."""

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
        return outputs_on_cpu(self.kernel, other, other.call.mapped(surrounded))

    def spoilt(self, spoiler: float, names: list[str], is_after: bool, gap: int = 0) -> str:
        """The outputs that it reaches from one side of those inputs, beyond a gap of zeros."""
        for name, y in self._outputs(spoiler, dict.fromkeys(names, (is_after, gap))).items():
            if name in self.clean and (lost := ~y.isfinite() & self.clean[name].isfinite()).any():
                return elements_text(name, lost)
        return ""

    def overread(self, spoiler: float, is_after: bool) -> Fault | None:
        spoilt = functools.partial(self.spoilt, spoiler, is_after=is_after)
        if not (place := spoilt(list(self.inputs))):
            return None
        if not (names := [name for name in self.inputs if spoilt([name])]):
            return None
        reach = bisect.bisect(range(self.margin), False, key=lambda gap: not spoilt(names, gap=gap))
        amount = "far" if reach == self.margin else f"up to {reach} element{'s' * (reach > 1)}"
        side = "past the end" if is_after else "before the start"
        sentence = f"the kernel reads {amount} {side} of {' and '.join(names)}"
        row = self.inputs[names[0]].shape[-1:].numel()
        if is_after and (reach == 1 or (row + reach) % 16 == 0 != row % 16) and reach < row:
            sentence += f", as if a row of {row} had {row + reach}"
        return "out-of-bounds-read", f"{sentence}; what lies there reaches {place}"


def overread(kernel: Function, expected: Expected) -> Fault | None:
    around = _Surroundings(kernel, expected)
    found = (around.overread(spoiler, side) for spoiler in _SPOILERS for side in (True, False))
    return next(filter(None, found), None) if around.inputs else None
