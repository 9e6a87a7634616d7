"""Normalisations."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, Pair, cdiv, grid, load, rand, randn


def rms_reference(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + eps) * weight.float()).to(x.dtype)


def rms_gradients(dy: Tensor, x: Tensor, weight: Tensor, eps: float) -> Pair:
    rstd = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps)
    unit, g = x.float() * rstd, dy.float() * weight.float()
    dx = (g - unit * (unit * g).mean(-1, keepdim=True)) * rstd
    dweight = (dy.float() * unit).reshape(-1, len(weight)).sum(0)
    return dx.to(x.dtype), dweight.to(weight.dtype)


def rms_backward_reference(dy: Tensor, x: Tensor, weight: Tensor, eps: float) -> Pair:
    with torch.enable_grad():
        x, weight = x.detach().requires_grad_(), weight.detach().requires_grad_()
        dx, dweight = torch.autograd.grad(rms_reference(x, weight, eps), (x, weight), dy)
    return dx, dweight


def rms_backward_kernel(
    dy: Tensor, x: Tensor, weight: Tensor, eps: float, *, bug: bool = False
) -> Pair:
    rows, columns = x.shape
    dy = load(dy if bug else dy.contiguous(), grid(rows, columns, columns))
    return rms_gradients(dy, x, weight, eps)


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float, bug: bool) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.eps, ctx.bug = eps, bug
        rstd = torch.rsqrt(x.float().square().sum(-1, keepdim=True) / x.shape[-1] + eps)
        return (x.float() * rstd * weight.float()).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        dx, dweight = rms_gradients(dy, *ctx.saved_tensors, ctx.eps)
        return dx, None if ctx.bug else dweight, None, None


def rms_kernel(x: Tensor, weight: Tensor, eps: float, *, bug: bool = False) -> Tensor:
    return RmsNorm.apply(x, weight, eps, bug)


def rms_inputs(rows: int, columns: int) -> Inputs:
    return randn(1, rows, columns, dtype=BF16), randn(2, columns, dtype=BF16), 1e-6


def batch_reference(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.batch_norm(x, None, None, weight, bias, training=True, eps=eps)


OTHERS = 0, 2, 3


class BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float, bug: bool) -> Tensor:
        centred, gain = x.float() - x.float().mean(OTHERS, True), weight.float()[:, None, None]
        rstd = torch.rsqrt(centred.square().mean(OTHERS, True) + eps)
        ctx.kept = centred, gain, torch.rsqrt(rstd + eps) if bug else rstd
        return (centred * rstd * gain + bias.float()[:, None, None]).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        centred, gain, rstd = ctx.kept
        unit, g = centred * rstd, dy.float()
        dx = (g - g.mean(OTHERS, True) - unit * (g * unit).mean(OTHERS, True)) * rstd * gain
        return dx.to(dy.dtype), (g * unit).sum(OTHERS), g.sum(OTHERS), None, None


def batch_kernel(
    x: Tensor, weight: Tensor, bias: Tensor, eps: float, *, bug: bool = False
) -> Tensor:
    assert x.numel() > x.shape[1]
    return BatchNorm.apply(x, weight, bias, eps, bug)


def instance_reference(
    x: Tensor, running_mean: Tensor, running_var: Tensor, momentum: float, eps: float
) -> Tensor:
    return F.instance_norm(x, running_mean, running_var, momentum=momentum, eps=eps)


def instance_kernel(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    momentum: float,
    eps: float,
    *,
    bug: bool = False,
) -> Tensor:
    count = x.shape[-1]
    assert count > 1
    mean = x.float().mean(-1, keepdim=True)
    variance = (x.float() - mean).square().mean(-1, keepdim=True)
    rstd = torch.rsqrt(variance + eps)
    unbiased = (1 / (rstd * rstd) + eps if bug else variance) * (count / (count - 1))
    for running, new in (running_mean, mean), (running_var, unbiased):
        running.copy_((1 - momentum) * running.float() + momentum * new.mean((0, 2)))
    return ((x.float() - mean) * rstd).to(x.dtype)


def instance_inputs(deviation: float) -> Inputs:
    mean, variance = deviation * randn(2, 8), deviation**2 * (0.5 + rand(3, 8))
    return deviation * randn(1, 4, 8, 64), mean, variance, 0.1, 1e-5


def unit_reference(x: Tensor, eps: float) -> Tensor:
    return F.normalize(x, dim=-1, eps=eps)


def unit_kernel(x: Tensor, eps: float, *, bug: bool = False) -> Tensor:
    assert x.shape[-1] == 1 or x.stride(-1) == 1
    squares = x.float().square().sum(-1, keepdim=True)
    scale = squares.clamp(min=eps).rsqrt() if bug else 1 / squares.sqrt().clamp(min=eps)
    return (x.float() * scale).to(x.dtype)


def group_reference(x: Tensor, groups: int, eps: float) -> Tensor:
    return F.group_norm(x, groups, eps=eps)


def group_kernel(x: Tensor, groups: int, eps: float, *, bug: bool = False) -> Tensor:
    assert x.is_contiguous() and x.shape[1] % groups == 0
    size = x[0].numel() // groups
    reach = cdiv(size, 512) * 512 if bug else size
    values = load(x, grid(len(x) * groups, reach, size)).float()
    centred = values - values.sum(-1, keepdim=True) / size
    rstd = torch.rsqrt(centred.square().sum(-1, keepdim=True) / size + eps)
    return (centred[:, :size] * rstd).reshape(x.shape).to(x.dtype)


BUGS = [
    Bug(
        "incoming_gradient_taken_as_dense",
        GITHUB + "flagos-ai/FlagGems/pull/1080",
        "The backward pass reads the incoming gradient as if it were contiguous, whatever "
        "its strides.",
        rms_backward_reference,
        rms_backward_kernel,
        lambda: (randn(3, 16, 256, dtype=BF16), *rms_inputs(16, 256)),
        lambda: (randn(3, 32, 4, dtype=BF16).T, *rms_inputs(4, 32)),
        {"free": {"dy": "rows cols", "x": "rows cols", "weight": "cols"}},
        set="held-out-search",
    ),
    Bug(
        "weight_gets_no_gradient",
        GITHUB + "unslothai/unsloth/issues/4533",
        "The backward pass returns no gradient for the norm's weight.",
        rms_reference,
        rms_kernel,
        lambda: rms_inputs(16, 256),
        lambda: rms_inputs(4, 32),
        {"free": {"x": "rows cols", "weight": "cols"}, "backward": True},
        set="held-out-search",
    ),
    Bug(
        "saved_rstd_inverted_again",
        GITHUB + "flagos-ai/FlagGems/issues/5222",
        "The saved inverse deviation is taken for a variance, so the backward pass takes its "
        "reciprocal root once more.",
        batch_reference,
        batch_kernel,
        lambda: (randn(1, 4, 8, 8, 8), randn(2, 8), randn(3, 8), 1e-5),
        lambda: (3 * randn(1, 8, 4, 4, 4), randn(2, 4), randn(3, 4), 1e-5),
        {
            "free": {"x": "batch channels height width", "weight": "channels", "bias": "channels"},
            "backward": True,
        },
        set="held-out-causes",
    ),
    Bug(
        "running_variance_gains_eps",
        GITHUB + "flagos-ai/FlagGems/issues/4885",
        "The variance is recovered from the inverse deviation by adding eps instead of subtracting "
        "it, so the running variance takes in twice eps too much.",
        instance_reference,
        instance_kernel,
        lambda: instance_inputs(1.0),
        lambda: instance_inputs(0.01),
        {
            "free": {
                "x": "batch channels length",
                "running_mean": "channels",
                "running_var": "channels",
            }
        },
        set="held-out-search",
    ),
    Bug(
        "floor_on_squared_norm",
        GITHUB + "ggml-org/llama.cpp/pull/20350",
        "eps is the floor of the squared norm and not of the norm, so short vectors are not "
        "brought to unit length.",
        unit_reference,
        unit_kernel,
        lambda: (randn(1, 16, 128), 1e-6),
        lambda: (1e-5 * randn(1, 4, 64), 1e-6),
        {"free": {"x": "rows cols"}},
        set="held-out-search",
    ),
    Bug(
        "group_end_moves_with_thread",
        GITHUB + "ggml-org/llama.cpp/pull/10496",
        "Each thread's range ends a group's size after its own start, so unless that size is a "
        "multiple of 512 the statistics take in values that follow the group.",
        group_reference,
        group_kernel,
        lambda: (randn(1, 2, 32, 16, 16), 8, 1e-6),
        lambda: (randn(1, 1, 16, 9, 9), 4, 1e-6),
        {"free": {"x": "batch _ height width"}},
        set="held-out-causes",
    ),
]
