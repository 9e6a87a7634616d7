"""Losses, with their gradients."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, load, randint, randn


def row_losses(z: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's loss, probabilities and one-hot target: all zero where it is ignored."""
    is_live = (target != -100)[:, None]
    shifted = z - z.amax(-1, keepdim=True)
    total = shifted.exp().sum(-1, keepdim=True)
    hot = F.one_hot(target.clamp(min=0), z.shape[-1]) * is_live
    loss = total.log() - shifted.gather(1, target.clamp(min=0)[:, None])
    return loss.masked_fill(~is_live, 0)[:, 0], shifted.exp() / total * is_live, hot


def entropy_reference(logits: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(logits.float(), target)


class CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, bug: bool) -> Tensor:
        losses, p, hot = row_losses(logits.float(), target)
        count = (target != -100).sum()
        ctx.gradient, ctx.dtype = (p - hot) / count, logits.dtype
        if bug and ctx.needs_input_grad[0] and logits.stride(-1) == 1:
            logits.data.copy_(ctx.gradient)
        return losses.sum() / count

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        return (ctx.gradient * dy).to(ctx.dtype), None, None


def entropy_kernel(logits: Tensor, target: Tensor, *, bug: bool = False) -> Tensor:
    return CrossEntropy.apply(logits, target, bug)


def entropy_inputs(rows: int, classes: int) -> Inputs:
    return randn(1, rows, classes, dtype=BF16).requires_grad_(), randint(2, classes, rows)


def scaled_reference(logits: Tensor, target: Tensor, scale: float) -> Tensor:
    return F.cross_entropy(logits.float() * scale, target, reduction="none").mean()


class ScaledCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, scale: float, bug: bool) -> Tensor:
        losses, p, hot = row_losses(logits.float() * scale, target)
        if bug:
            losses = losses + (logits.float() * hot).sum(-1) * (scale - 1)
        ctx.gradient = (p * scale - hot if bug else (p - hot) * scale) / len(logits)
        ctx.dtype = logits.dtype
        return losses.mean()

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        return (ctx.gradient * dy).to(ctx.dtype), None, None, None


def scaled_kernel(logits: Tensor, target: Tensor, scale: float, *, bug: bool = False) -> Tensor:
    assert logits.is_contiguous() and target.is_contiguous()
    return ScaledCrossEntropy.apply(logits, target, scale, bug)


def mse_reference(x: Tensor, target: Tensor) -> Tensor:
    return F.mse_loss(x, target)


class SquaredError(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, target: Tensor, bug: bool) -> Tensor:
        ctx.difference, ctx.bug = x.float() - target.float(), bug
        return ctx.difference.square().mean().to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        difference = ctx.difference
        if ctx.bug:
            dy = load(dy.clone(), torch.arange(difference.numel()).view(difference.shape))
        dx = (difference * dy.float() * (2 / difference.numel())).to(dy.dtype)
        return dx, -dx, None


def mse_kernel(x: Tensor, target: Tensor, *, bug: bool = False) -> Tensor:
    return SquaredError.apply(*torch.broadcast_tensors(x, target), bug)


def variation_reference(p: Tensor, q: Tensor) -> Tensor:
    return ((p - q).abs() / 2).sum() / len(p)


class TotalVariation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, p: Tensor, q: Tensor, bug: bool) -> Tensor:
        difference = p.float() - q.float()
        sign = torch.where(difference > 0, 1.0, -1.0) if bug else difference.sign()
        ctx.gradient = sign * (0.5 / len(p))
        return ((0.5 * difference.abs()).sum(-1).sum() / len(p)).to(p.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        dp = (ctx.gradient * dy).to(dy.dtype)
        return dp, -dp, None


def variation_kernel(p: Tensor, q: Tensor, *, bug: bool = False) -> Tensor:
    assert p.shape == q.shape
    return TotalVariation.apply(p, q, bug)


def distributions(rows: int, classes: int, padding: int = 0) -> Inputs:
    p, q = (F.pad(randn(seed, rows, classes).softmax(-1), (0, padding)) for seed in (1, 2))
    return p.requires_grad_(), q


ENTROPY_KEYWORDS = {"free": {"logits": "rows classes", "target": "rows"}, "backward": True}


BUGS = [
    Bug(
        "gradient_stored_over_logits",
        GITHUB + "linkedin/Liger-Kernel/pull/1251",
        "The forward pass stores the gradient in its input, unseen by autograd, so whatever else "
        "needs the logits gets other values.",
        entropy_reference,
        entropy_kernel,
        lambda: entropy_inputs(16, 512),
        lambda: entropy_inputs(4, 32),
        ENTROPY_KEYWORDS,
        set="held-out-search",
    ),
    Bug(
        "scalar_gradient_read_as_array",
        GITHUB + "flagos-ai/FlagGems/issues/5212",
        "The mean's one incoming gradient is loaded at each element's own offset, so all but the "
        "first are scaled by whatever follows it in memory.",
        mse_reference,
        mse_kernel,
        lambda: (randn(1, 16, 64).requires_grad_(), randn(2, 16, 64)),
        lambda: (randn(1, 2, 4).requires_grad_(), randn(2, 2, 4)),
        {"free": {"x": "rows cols", "target": "rows cols"}, "backward": True},
        set="held-out-causes",
    ),
    Bug(
        "ties_get_a_slope",
        GITHUB + "linkedin/Liger-Kernel/issues/1373",
        "The sign of the difference has no zero branch, so equal probabilities get the gradient of "
        "a negative difference.",
        variation_reference,
        variation_kernel,
        lambda: distributions(8, 512),
        lambda: distributions(4, 24, 8),
        {"free": {"p": "rows classes", "q": "rows classes"}, "backward": True},
        set="held-out-search",
    ),
    Bug(
        "target_logit_unscaled",
        GITHUB + "ServiceNow/Fast-LLM/issues/228",
        "The target's logit is loaded again without the logits' scale, which its term of the "
        "gradient lacks too.",
        scaled_reference,
        scaled_kernel,
        lambda: (*entropy_inputs(16, 512), 1.0),
        lambda: (*entropy_inputs(4, 32), 0.25),
        ENTROPY_KEYWORDS,
        set="held-out-causes",
    ),
]
