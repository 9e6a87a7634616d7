"""A remainder and a histogram."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, rand, randn


def fmod_reference(a: Tensor, b: Tensor) -> Tensor:
    return torch.fmod(a, b)


def fmod_kernel(a: Tensor, b: Tensor, *, bug: bool = False) -> Tensor:
    p, q = a.float(), b.float()
    return (p.remainder(q) if bug else p.abs().fmod(q.abs()).copysign(p)).to(a.dtype)


def histogram_reference(x: Tensor, bins: int, low: float, high: float) -> Tensor:
    return torch.histc(x.float(), bins, low, high)


def histogram_kernel(x: Tensor, bins: int, low: float, high: float, *, bug: bool = False) -> Tensor:
    start, end = torch.tensor([low, high], dtype=torch.float32)
    assert bins > 0 and start < end and ((end - start) * bins).isfinite()
    h = x.float().flatten()
    h = h[(h >= start) & (h <= end)] - start
    place = h / ((end - start) / bins) if bug else h * bins / (end - start)
    return place.long().clamp(max=bins - 1).bincount(minlength=bins).float()


BUGS = [
    Bug(
        "fmod_takes_the_divisors_sign",
        GITHUB + "AcademySoftwareFoundation/OpenShadingLanguage/issues/1384",
        "The GPU's remainder is that of a quotient rounded down and not toward zero, so it is off "
        "by the divisor when the operands' signs differ.",
        fmod_reference,
        fmod_kernel,
        lambda: (randn(1, 1024), 0.5 + rand(2, 1024)),
        lambda: (-rand(1, 16), torch.full((16,), 0.5)),
        {"free": {"a": "n", "b": "n"}},
    ),
    Bug(
        "bin_from_rounded_width",
        GITHUB + "flagos-ai/FlagGems/pull/3051",
        "A value is divided by a bin's width, itself rounded, so one on an edge can fall just "
        "short and be counted a bin too low.",
        histogram_reference,
        histogram_kernel,
        lambda: (randn(1, 1024), 100, -3.0, 3.0),
        lambda: (torch.linspace(-3, 3, 101), 100, -3.0, 3.0),
        {"free": {"x": "n"}},
    ),
]
