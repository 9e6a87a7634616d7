"""The backward passes of norms."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, cdiv, randn


def gated_norm_reference(x: Tensor, z: Tensor, weight: Tensor, groups: int, eps: float) -> Tensor:
    h = (x.float() * F.silu(z.float())).unflatten(-1, (groups, -1))
    h = h * torch.rsqrt(h.square().mean(-1, keepdim=True) + eps)
    return (h.flatten(-2) * weight.float()).to(x.dtype)


class GatedNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, z: Tensor, weight: Tensor, groups: int, eps: float, bug: bool
    ) -> Tensor:
        h = (x.float() * F.silu(z.float())).unflatten(-1, (groups, -1))
        rstd = torch.rsqrt((h * h).sum(-1, keepdim=True) / h.shape[-1] + eps)
        ctx.save_for_backward(x, z, weight, rstd)
        ctx.groups = 1 if bug else groups
        return ((h * rstd).flatten(-2) * weight.float()).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, z, weight, rstd = (t.float() for t in ctx.saved_tensors)
        rstd, sigmoid = rstd[:, : ctx.groups], z.sigmoid()
        unit = (x * z * sigmoid).unflatten(-1, (ctx.groups, -1)) * rstd
        g = (dy.float() * weight).unflatten(-1, (ctx.groups, -1))
        dh = ((g - unit * (unit * g).mean(-1, keepdim=True)) * rstd).flatten(-2)
        dx, dz = dh * z * sigmoid, dh * x * sigmoid * (1 + z * (1 - sigmoid))
        dweight = (dy.float() * unit.flatten(-2)).sum(0)
        return dx.to(dy.dtype), dz.to(dy.dtype), dweight.to(dy.dtype), None, None, None


def gated_norm_kernel(
    x: Tensor, z: Tensor, weight: Tensor, groups: int, eps: float, *, bug: bool
) -> Tensor:
    return GatedNorm.apply(x, z, weight, groups, eps, bug)


def gated_norm_inputs(groups: int) -> Inputs:
    x, z = randn(1, 32, 256, dtype=BF16), randn(2, 32, 256, dtype=BF16)
    return x, z, randn(3, 256, dtype=BF16), groups, 1e-5


def group_norm_reference(
    x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float
) -> Tensor:
    return F.group_norm(x.float(), groups, weight.float(), bias.float(), eps).to(x.dtype)


class GroupNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float, bug: bool
    ) -> Tensor:
        h = x.float().reshape(len(x), groups, -1)
        mean = h.mean(-1, keepdim=True)
        rstd = ((h - mean).square().mean(-1, keepdim=True) + eps).rsqrt()
        ctx.save_for_backward(x, weight, mean, rstd)
        ctx.bug = bug
        unit = ((h - mean) * rstd).reshape(x.shape)
        return (unit * weight.float()[:, None] + bias.float()[:, None]).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, mean, rstd = (t.float() for t in ctx.saved_tensors)
        (batch, channels, _), groups, up = x.shape, mean.shape[1], dy.float()
        unit = (x.reshape(batch, groups, -1) - mean) * rstd
        g = (up * weight[:, None]).reshape(unit.shape)
        dx = (g - g.mean(-1, keepdim=True) - unit * (g * unit).mean(-1, keepdim=True)) * rstd
        channel, per_core = torch.arange(channels), cdiv(channels, 64)
        group = channel % per_core % groups if ctx.bug else channel // (channels // groups)
        dweight = (up * (x - mean[:, group]) * rstd[:, group]).sum((0, 2))
        gradients = dx.reshape(x.shape), dweight, up.sum((0, 2))
        return *(t.to(dy.dtype) for t in gradients), None, None, None


def group_norm_kernel(
    x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float, *, bug: bool
) -> Tensor:
    return GroupNorm.apply(x, weight, bias, groups, eps, bug)


def group_norm_inputs(drift: float) -> Inputs:
    x = randn(1, 4, 32, 64) + drift * torch.arange(32)[:, None]
    return x.to(BF16), randn(2, 32, dtype=BF16), randn(3, 32, dtype=BF16), 8, 1e-5


BUGS = [
    Bug(
        "norm_backward_ignores_groups",
        GITHUB + "state-spaces/mamba/pull/547",
        "The backward pass is not told the group size, and treats the whole row as one group.",
        gated_norm_reference,
        gated_norm_kernel,
        lambda: gated_norm_inputs(1),
        lambda: gated_norm_inputs(4),
        {"free": {"x": "rows cols", "z": "rows cols", "weight": "cols"}, "backward": True},
        set="search",
    ),
    Bug(
        "dweight_statistics_of_wrong_group",
        GITHUB + "tenstorrent/tt-metal/pull/56202",
        "The weight's gradient takes its group from the channel's index within a core, so it "
        "uses another group's mean and deviation.",
        group_norm_reference,
        group_norm_kernel,
        lambda: group_norm_inputs(0),
        lambda: group_norm_inputs(0.25),
        {"free": {"x": "batch _ length"}, "backward": True},
        set="causes",
    ),
]
