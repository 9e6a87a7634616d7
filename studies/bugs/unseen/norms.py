"""Normalisations and norms."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import FP16, GITHUB, Inputs, load, next_power_of_two, rand, randn


def group_reference(x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float) -> Tensor:
    return F.group_norm(x.float(), groups, weight.float(), bias.float(), eps).to(x.dtype)


def group_kernel(
    x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float, *, bug: bool = False
) -> Tensor:
    assert groups > 0 and x.shape[1] % groups == 0
    size, h = x.shape[1] // groups, x.float().flatten(2)
    lanes, count = next_power_of_two(size) if bug else size, size * h.shape[2]
    parts = []
    for start in range(0, x.shape[1], size):
        tile = h[:, start : start + lanes]
        centred = tile - tile.sum((1, 2), keepdim=True) / count
        variance = centred.square().sum((1, 2), keepdim=True) / count
        parts.append(centred[:, :size] * torch.rsqrt(variance + eps))
    out = torch.cat(parts, 1) * weight.float()[:, None] + bias.float()[:, None]
    return out.reshape(x.shape).to(x.dtype)


def group_inputs(channels: int, groups: int) -> Inputs:
    return randn(1, 2, channels, 8, 8), randn(2, channels), randn(3, channels), groups, 1e-5


def rms_reference(x: Tensor, gain: float) -> Tensor:
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-5) * gain).to(x.dtype)


def rms_kernel(x: Tensor, gain: float, *, bug: bool = False) -> Tensor:
    kind = x.dtype if bug else torch.float32
    total = x.to(kind).square().sum(-1, keepdim=True).float()
    return (x.float() * torch.rsqrt(total / x.shape[-1] + 1e-5) * gain).to(x.dtype)


def weight_reference(v: Tensor, g: Tensor) -> Tensor:
    return (v.float() * (g.float() / v.float().norm(dim=1, keepdim=True))).to(v.dtype)


def weight_kernel(v: Tensor, g: Tensor, *, bug: bool = False) -> Tensor:
    h = (load(v, torch.arange(v.numel()).view(v.shape)) if bug else v).float()
    return (h * (g.float() / h.square().sum(1, keepdim=True).sqrt())).to(v.dtype)


def power_reference(x: Tensor, order: float) -> Tensor:
    return torch.linalg.vector_norm(x.float(), order, dim=1).to(x.dtype)


def power_kernel(x: Tensor, order: float, *, bug: bool = False) -> Tensor:
    assert order != 0 and math.isfinite(order)
    h = F.pad(x.float(), (0, -x.shape[1] % 1024)) if bug else x.float()
    return h.abs().pow(order).sum(1).pow(1 / order).to(x.dtype)


BUGS = [
    Bug(
        "spare_lanes_read_the_next_group",
        GITHUB + "flagos-ai/FlagGems/pull/4985",
        "A group's channels are rounded up to a power of two and masked only at the tensor's end, "
        "so the next group's first channels enter its statistics.",
        group_reference,
        group_kernel,
        lambda: group_inputs(32, 4),
        lambda: group_inputs(12, 4),
        {"free": {"x": "batch channels height width", "weight": "channels", "bias": "channels"}},
    ),
    Bug(
        "squares_totalled_in_half",
        GITHUB + "xlite-dev/LeetCUDA/pull/335",
        "The launcher picks the variant that keeps the sum of squares in fp16, where it overflows "
        "and turns the row to zeros.",
        rms_reference,
        rms_kernel,
        lambda: (randn(1, 16, 512, dtype=FP16), 1.0),
        lambda: (100 * randn(1, 4, 512, dtype=FP16), 1.0),
        {"free": {"x": "rows cols"}},
    ),
    Bug(
        "weight_norm_reads_memory_order",
        GITHUB + "flagos-ai/Torch-FL/issues/173",
        "The direction matrix is read as if stored row by row, so a transposed one has its "
        "columns normalised.",
        weight_reference,
        weight_kernel,
        lambda: (randn(1, 32, 64), randn(2, 32, 1)),
        lambda: (randn(1, 32, 32).T, randn(2, 32, 1)),
        {"free": {"v": "rows cols", "g": "rows _"}},
    ),
    Bug(
        "padding_raised_to_negative_power",
        GITHUB + "flagos-ai/FlagGems/issues/4600",
        "Lanes past the row's end hold zero, whose negative power is infinite, so a norm of "
        "negative order comes out as zero.",
        power_reference,
        power_kernel,
        lambda: (randn(1, 16, 256), 2.0),
        lambda: (1 + rand(1, 4, 100), -2.0),
        {"free": {"x": "rows cols"}},
    ),
]
