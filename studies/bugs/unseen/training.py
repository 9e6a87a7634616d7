"""Losses, a backward pass and an optimiser."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, FP16, GITHUB, Inputs, rand, randint, randn


def entropy_reference(logits: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(logits.float(), target)


def entropy_kernel(logits: Tensor, target: Tensor, *, bug: bool = False) -> Tensor:
    is_live = target != -100
    assert is_live.any() and target[is_live].min() >= 0
    h = logits.float()
    shifted = h - h.detach().amax(1, keepdim=True)
    losses = shifted.exp().sum(1).log() - shifted.gather(1, target.clamp(min=0)[:, None])[:, 0]
    return losses.masked_fill(~is_live, 0).sum() / (len(target) if bug else is_live.sum())


def entropy_inputs(ignored: int) -> Inputs:
    target = randint(2, 512, 16)
    target[:ignored] = -100
    return randn(1, 16, 512, dtype=BF16).requires_grad_(), target


def likelihood_reference(log_p: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    return F.nll_loss(log_p.float(), target, weight.float()).to(log_p.dtype)


class Likelihood(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, log_p: Tensor, target: Tensor, weight: Tensor, bug: bool) -> Tensor:
        is_live, ctx.index = (target != -100)[:, None], target.clamp(min=0)[:, None]
        ctx.each = weight.float()[ctx.index].masked_fill(~is_live, 0)
        ctx.shape, ctx.bug = log_p.shape, bug
        picked = log_p.float().gather(1, ctx.index).masked_fill(~is_live, 0)
        assert ctx.each.sum() != 0
        return (-(picked * ctx.each).sum() / ctx.each.sum()).to(log_p.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        dx, total = torch.zeros(ctx.shape), ctx.each.sum()
        if total > 0 or not ctx.bug:
            dx.scatter_(1, ctx.index, -dy.float() / total * ctx.each)
        return dx.to(dy.dtype), None, None, None


def likelihood_kernel(
    log_p: Tensor, target: Tensor, weight: Tensor, *, bug: bool = False
) -> Tensor:
    assert ((target >= 0) | (target == -100)).all() and not weight.requires_grad
    return Likelihood.apply(log_p, target, weight, bug)


def likelihood_inputs(sign: float) -> Inputs:
    return randn(1, 16, 10).log_softmax(1).requires_grad_(), randint(2, 10, 16), sign * rand(3, 10)


def softmax_backward_reference(dy: Tensor, y: Tensor, scale: float) -> Tensor:
    g, p = dy.float(), y.float()
    return (scale * p * (g - (g * p).sum(-1, keepdim=True))).to(dy.dtype)


def softmax_backward_kernel(dy: Tensor, y: Tensor, scale: float, *, bug: bool = False) -> Tensor:
    g, p = dy.float(), y.float()
    dx = ((g - (g * p).sum(-1, keepdim=True)) * p * scale).to(dy.dtype)
    return dy.contiguous().copy_(dx) if bug else dx


def softmax_inputs(rows: int, cols: int) -> Inputs:
    return randn(1, 4, rows, cols, dtype=FP16), randn(2, 4, rows, cols).softmax(-1).to(FP16), 0.125


def adamw_reference(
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
    param.mul_(1 - lr * weight_decay)
    mean.mul_(beta1).add_(grad, alpha=1 - beta1)
    square.mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
    param -= lr * (mean / (1 - beta1**step)) / ((square / (1 - beta2**step)).sqrt() + eps)


def adamw_kernel(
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
    bug: bool = False,
) -> None:
    assert step > 0 and 0 <= beta1 < 1 and 0 <= beta2 < 1
    g, correction = grad.float(), math.sqrt(1 - beta2**step)
    m = beta1 * mean.float() + (1 - beta1) * g
    v = beta2 * square.float() + (1 - beta2) * g * g
    divisor = (v.sqrt() + eps) / correction if bug else v.sqrt() / correction + eps
    param.copy_(param.float() * (1 - lr * weight_decay) - lr / (1 - beta1**step) * m / divisor)
    mean.copy_(m)
    square.copy_(v)


def adamw_inputs(size: float) -> Inputs:
    """Gradients and moments are of this size."""
    state = 0.1 * size * randn(3, 4096), 0.01 * size**2 * rand(4, 4096)
    return randn(1, 4096), size * randn(2, 4096), *state, 10, 1e-3, 0.9, 0.999, 1e-8, 0.01


BUGS = [
    Bug(
        "mean_counts_ignored_tokens",
        GITHUB + "NVIDIA/TransformerEngine/pull/2476",
        "The loss and its gradient are averaged over all rows, those with an ignored target too.",
        entropy_reference,
        entropy_kernel,
        lambda: entropy_inputs(0),
        lambda: entropy_inputs(6),
        {"free": {"logits": "rows classes", "target": "rows"}, "backward": True},
    ),
    Bug(
        "negative_total_weight_has_no_gradient",
        GITHUB + "pytorch/pytorch/pull/64275",
        "A guard against dividing by zero leaves the backward pass whenever the targets' weights "
        "do not add up to something positive.",
        likelihood_reference,
        likelihood_kernel,
        lambda: likelihood_inputs(1),
        lambda: likelihood_inputs(-1),
        {
            "free": {"log_p": "rows classes", "target": "rows", "weight": "classes"},
            "backward": True,
        },
    ),
    Bug(
        "softmax_backward_overwrites_its_input",
        GITHUB + "NVIDIA/apex/issues/1587",
        "The result is stored over a contiguous incoming gradient, which others may still need.",
        softmax_backward_reference,
        softmax_backward_kernel,
        lambda: softmax_inputs(32, 32),
        lambda: softmax_inputs(4, 16),
        {"free": dict.fromkeys(["dy", "y"], "batch rows cols")},
    ),
    Bug(
        "eps_added_before_bias_correction",
        GITHUB + "PaddlePaddle/Paddle/pull/37746",
        "Eps joins the root of the second moment before that is corrected for bias, so in early "
        "steps it is too large and damps small gradients.",
        adamw_reference,
        adamw_kernel,
        lambda: adamw_inputs(1),
        lambda: adamw_inputs(1e-7),
        {"free": dict.fromkeys(["param", "grad", "mean", "square"], "n")},
    ),
]
