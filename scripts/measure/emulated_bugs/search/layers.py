"""Pooling, resampling, norms, activations, a linear layer and an optimiser."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, FP16, GITHUB, Inputs, cdiv, rand, randn, tiled_product


def adaptive_reference(x: Tensor, size: int) -> Tensor:
    return F.adaptive_max_pool2d(x, size)


def adaptive_kernel(x: Tensor, size: int, *, bug: bool) -> Tensor:
    """The report's wrong shape, for an output larger than the input, is not emulated."""
    for axis in (2, 3):
        n = x.shape[axis]
        if bug and n >= size:
            stride = n // size
            windows = [(i * stride, n - (size - 1 - i) * stride) for i in range(size)]
        else:
            windows = [(i * n // size, cdiv((i + 1) * n, size)) for i in range(size)]
        x = torch.stack([x.narrow(axis, a, b - a).amax(axis) for a, b in windows], axis)
    return x


def adam_reference(
    param: Tensor,
    grad: Tensor,
    mean: Tensor,
    square: Tensor,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> None:
    grad = grad + weight_decay * param
    mean.mul_(beta1).add_(grad, alpha=1 - beta1)
    square.mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
    param -= lr * (mean / (1 - beta1**step)) / ((square / (1 - beta2**step)).sqrt() + eps)


def adam_kernel(
    param: Tensor,
    grad: Tensor,
    mean: Tensor,
    square: Tensor,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    *,
    bug: bool,
) -> None:
    g = grad if bug else grad + weight_decay * param
    mean.copy_(beta1 * mean + (1 - beta1) * g)
    square.copy_(beta2 * square + (1 - beta2) * g * g)
    update = (mean / (1 - beta1**step)) / ((square / (1 - beta2**step)).sqrt() + eps)
    if bug and weight_decay > 0:
        update = update + weight_decay * param
    param.copy_(param - lr * update)


def adam_inputs(weight_decay: float) -> Inputs:
    state = 0.1 * randn(3, 4096), 0.01 * rand(4, 4096)
    return randn(1, 4096), randn(2, 4096), *state, 10, 1e-3, 0.9, 0.999, 1e-8, weight_decay


def addmm_reference(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    return torch.addmm(bias, a, b, beta=beta, alpha=alpha)


def addmm_kernel(
    bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float, *, bug: bool
) -> Tensor:
    addend = bias.float().expand(a.shape[0], b.shape[1])
    return (tiled_product(a, b) * alpha + (addend[:1] if bug else addend) * beta).to(a.dtype)


def addmm_inputs(*bias_shape: int) -> Inputs:
    a, b = randn(2, 64, 128, dtype=FP16), randn(3, 128, 64, dtype=FP16)
    return randn(1, *bias_shape, dtype=FP16), a, b, 1.0, 1.0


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


def nearest_reference(x: Tensor, scale: float) -> Tensor:
    return F.interpolate(x, scale_factor=scale, mode="nearest")


class Nearest(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: float, bug: bool) -> Tensor:
        ctx.shape, ctx.scale, ctx.bug = x.shape, scale, bug
        for axis in (2, 3):
            x = x.index_select(axis, (torch.arange(int(x.shape[axis] * scale)) / scale).long())
        return x

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        for axis in (2, 3):
            edges = torch.arange(ctx.shape[axis] + 1) * ctx.scale
            edges = (edges.floor() if ctx.bug else edges.ceil()).long().clamp(max=dy.shape[axis])
            spans = zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)
            dy = torch.stack([dy.narrow(axis, a, b - a).sum(axis) for a, b in spans], axis)
        return dy, None, None


def nearest_kernel(x: Tensor, scale: float, *, bug: bool) -> Tensor:
    return Nearest.apply(x, scale, bug)


def mish_reference(x: Tensor) -> Tensor:
    return F.mish(x)


class Mish(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bug: bool) -> Tensor:
        ctx.save_for_backward(x)
        ctx.bug = bug
        return torch.where(x < 20, x * x.exp().log1p().tanh(), x)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x,) = ctx.saved_tensors
        e = x.exp()
        above = 4 * (x + 1) + e * (4 * x + 6) + 4 * (2 * x).exp()
        if not ctx.bug:
            above = above + (3 * x).exp()
        below = (e + 1).square() + 1
        return torch.where(x < 20, dy * (e * above / below.square()), dy), None


def mish_kernel(x: Tensor, *, bug: bool) -> Tensor:
    return Mish.apply(x, bug)


BUGS = [
    Bug(
        "adaptive_pool_fixed_window",
        GITHUB + "pytorch/pytorch/issues/190064",
        "Adaptive pooling is run as an ordinary pool with one window and stride, which gives "
        "other windows when the output size does not divide the input's.",
        adaptive_reference,
        adaptive_kernel,
        lambda: (randn(1, 2, 8, 32, 32), 8),
        lambda: (randn(1, 2, 8, 5, 5), 3),
        {"free": {"x": "batch channels height width"}},
    ),
    Bug(
        "adam_decays_as_adamw",
        GITHUB + "flagos-ai/FlagGems/pull/4989",
        "Weight decay is applied to the parameter, as in AdamW, and not added to the gradient, "
        "so the moments never see it.",
        adam_reference,
        adam_kernel,
        lambda: adam_inputs(0.01),
        lambda: adam_inputs(0.1),
        {"free": {"param": "n", "grad": "n", "mean": "n", "square": "n"}},
    ),
    Bug(
        "addmm_bias_first_row",
        GITHUB + "flagos-ai/FlagGems/pull/553",
        "The addend is indexed by column alone, so a matrix's first row is added to every row.",
        addmm_reference,
        addmm_kernel,
        lambda: addmm_inputs(64),
        lambda: addmm_inputs(64, 64),
        {"free": {"bias": "n", "a": "m k", "b": "k n"}},
    ),
    Bug(
        "norm_backward_ignores_groups",
        GITHUB + "state-spaces/mamba/pull/547",
        "The backward pass is not told the group size, and treats the whole row as one group.",
        gated_norm_reference,
        gated_norm_kernel,
        lambda: gated_norm_inputs(1),
        lambda: gated_norm_inputs(4),
        {"free": {"x": "rows cols", "z": "rows cols", "weight": "cols"}, "backward": True},
    ),
    Bug(
        "nearest_backward_wrong_pixel",
        GITHUB + "pytorch/pytorch/issues/38985",
        "The backward pass rounds each pixel's span of outputs down where it must round up, so "
        "in downsampling the gradient goes to a cell's last pixel and not its first.",
        nearest_reference,
        nearest_kernel,
        lambda: (randn(1, 2, 4, 16, 16), 2.0),
        lambda: (randn(1, 2, 4, 16, 16), 0.25),
        {"free": {"x": "batch channels height width"}, "backward": True},
    ),
    Bug(
        "mish_slope_lacks_a_term",
        GITHUB + "explosion/thinc/pull/578",
        "The numerator of the closed-form slope lacks its exp(3x) term.",
        mish_reference,
        mish_kernel,
        lambda: (randn(1, 32, 256),),
        lambda: (randn(1, 4, 64) + 2,),
        {"free": {"x": "rows cols"}, "backward": True},
    ),
]
