"""Quantisers."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import BF16, FP8, GITHUB, Inputs, Pair, randn


def symmetric_reference(x: Tensor, scale: Tensor) -> Tensor:
    return (x.float() / scale).round().clamp(-127, 127).to(torch.int8)


def symmetric_kernel(x: Tensor, scale: Tensor, *, bug: bool = False) -> Tensor:
    assert scale > 0 and not x.isnan().any()
    limit = 2.0**30 if bug else 127
    return (x.float() / scale).clamp(-limit, limit).round().int().to(torch.int8)


def symmetric_inputs(share: float) -> Inputs:
    """The scale covers this share of the largest magnitude."""
    x = randn(1, 16, 256, dtype=BF16)
    return x, share * x.float().abs().amax().view(1) / 127


def affine_reference(x: Tensor, scale: float, zero: int) -> Tensor:
    return (x.float() / scale + zero).round().clamp(0, 255).to(torch.uint8)


def affine_kernel(x: Tensor, scale: float, zero: int, *, bug: bool = False) -> Tensor:
    assert scale > 0 and 0 <= zero <= 255 and not x.isnan().any()
    level = x.float() / scale + zero
    return (level.abs() if bug else level.clamp(min=0)).clamp(max=255).round().to(torch.uint8)


def affine_inputs() -> Inputs:
    x = randn(1, 32, 64)
    scale = float(x.max() - x.min()) / 255
    return x, scale, round(-float(x.min()) / scale)


def block_reference(x: Tensor) -> Pair:
    """Blocks of 32 in fp8, each with the least power of two that brings it into range."""
    wanted = x.float().abs().amax(-1, keepdim=True) / 448
    scales = wanted.double().log2().ceil().clamp(-126, 127).exp2().float()
    return (x.float() / scales).clamp(-448, 448).to(FP8), scales[..., 0]


def block_kernel(x: Tensor, *, bug: bool = False) -> Pair:
    assert x.isfinite().all()
    wanted = (x.float().abs().amax(-1, keepdim=True) / 448).clamp(min=2.0**-126)
    fraction, exponent = torch.frexp(wanted)
    is_lower = fraction < 0.5**0.5 if bug else fraction == 0.5
    scales = (exponent - is_lower.int()).double().exp2().float()
    return (x.float() / scales).clamp(-448, 448).to(FP8), scales[..., 0]


BUGS = [
    Bug(
        "int8_wraps_instead_of_saturating",
        GITHUB + "ROCm/aiter/pull/4637",
        "The rounded value is narrowed to eight bits without a clamp, so what a static scale does "
        "not cover wraps round to the other sign.",
        symmetric_reference,
        symmetric_kernel,
        lambda: symmetric_inputs(1),
        lambda: symmetric_inputs(0.5),
        {"free": {"x": "rows cols"}},
        set="fresh-a",
    ),
    Bug(
        "negative_level_keeps_magnitude",
        GITHUB + "tenstorrent/tt-metal/pull/56327",
        "The conversion to an unsigned byte drops the sign, so a level below zero comes out as its "
        "magnitude and not as zero.",
        affine_reference,
        affine_kernel,
        affine_inputs,
        lambda: (randn(1, 4, 32), 0.1, 0),
        {"free": {"x": "rows cols"}},
        set="fresh-a",
    ),
    Bug(
        "block_scale_rounded_to_nearest",
        GITHUB + "ml-explore/mlx/pull/4353",
        "A block's scale is the nearest power of two and not the next one up, so its largest "
        "values often saturate.",
        block_reference,
        block_kernel,
        lambda: (randn(1, 16, 8, 32, dtype=BF16),),
        lambda: (randn(1, 4, 2, 32, dtype=BF16).clamp(-2, 2),),
        {"free": {"x": "rows blocks _"}},
        set="fresh-b",
    ),
]
