"""Losses, normalisations and their gradients."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, Inputs, cdiv, load, next_power_of_two, rand, randint, randn


def soft_reference(logits: Tensor, target: Tensor) -> Tensor:
    return -(target.float() * logits.float().log_softmax(1)).sum(1).mean()


class SoftEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, bug: bool) -> Tensor:
        shifted = logits.float() - logits.float().amax(1, keepdim=True)
        ctx.log_p = shifted - shifted.exp().sum(1, keepdim=True).log()
        ctx.target, ctx.kind, ctx.bug = target.float(), logits.dtype, bug
        return -(ctx.target * ctx.log_p).sum(1).mean()

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        mass = 1 if ctx.bug else ctx.target.sum(1, keepdim=True)
        dx = (mass * ctx.log_p.exp() - ctx.target) * (dy / len(ctx.target))
        return dx.to(ctx.kind), None, None


def soft_kernel(logits: Tensor, target: Tensor, *, bug: bool = False) -> Tensor:
    assert not target.requires_grad
    return SoftEntropy.apply(logits, target, bug)


def soft_inputs(mass: float) -> Inputs:
    return randn(1, 16, 128).requires_grad_(), mass * randn(2, 16, 128).softmax(1)


def smooth_reference(logits: Tensor, target: Tensor, weight: Tensor, smoothing: float) -> Tensor:
    return F.cross_entropy(logits.float(), target, weight.float(), label_smoothing=smoothing)


def smooth_kernel(
    logits: Tensor, target: Tensor, weight: Tensor, smoothing: float, *, bug: bool = False
) -> Tensor:
    is_live = target != -100
    assert 0 <= smoothing <= 1 and is_live.any() and target[is_live].min() >= 0
    cost, target = -logits[is_live].float().log_softmax(1), target[is_live, None]
    own = weight.float()[target]
    total = (1 - smoothing) * (own * cost.gather(1, target)).sum()
    if smoothing:
        total = total + smoothing / len(weight) * (cost * (own if bug else weight.float())).sum()
    return total / own.sum()


def smooth_inputs(smoothing: float) -> Inputs:
    return randn(1, 16, 32).requires_grad_(), randint(2, 32, 16), rand(3, 32), smoothing


def distance_reference(a: Tensor, b: Tensor, p: float) -> Tensor:
    return torch.cdist(a.float(), b.float(), p, "donot_use_mm_for_euclid_dist").to(a.dtype)


class Distance(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, p: float, bug: bool) -> Tensor:
        ctx.gap, ctx.p = a.float()[:, None] - b.float(), 2 if bug else p
        ctx.length = ctx.gap.abs().pow(p).sum(2, keepdim=True).pow(1 / p)
        return ctx.length[..., 0].to(a.dtype, copy=True)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        slope = ctx.gap.sign() * (ctx.gap.abs() / ctx.length).pow(ctx.p - 1)
        each = dy.float()[..., None] * slope.masked_fill(ctx.length == 0, 0)
        return each.sum(1).to(dy.dtype), -each.sum(0).to(dy.dtype), None, None


def distance_kernel(a: Tensor, b: Tensor, p: float, *, bug: bool = False) -> Tensor:
    assert 1 <= p < math.inf
    return Distance.apply(a, b, p, bug)


def distance_inputs(p: float) -> Inputs:
    return randn(1, 16, 32).requires_grad_(), randn(2, 8, 32).requires_grad_(), p


def rms_reference(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x.float(), weight.shape, weight.float(), eps).to(x.dtype)


def rms_kernel(x: Tensor, weight: Tensor, eps: float, *, bug: bool = False) -> Tensor:
    rows, cols = x.shape
    block = min(next_power_of_two(max(1, rows // 1024)), 128) if cols < 64 else 1
    counted = (rows // block if bug else cdiv(rows, block)) * block
    h, w = x.float(), weight.float()
    w = torch.where(torch.arange(rows)[:, None] < counted, w, w.detach())
    return (h * torch.rsqrt(h.square().mean(1, keepdim=True) + eps) * w).to(x.dtype)


def rms_inputs(rows: int, cols: int) -> Inputs:
    return randn(1, rows, cols).requires_grad_(), randn(2, cols).requires_grad_(), 1e-5


def log_softmax_reference(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32)).log_softmax(1).to(x.dtype)


def log_softmax_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    x = x.contiguous()
    h, cols = x.to(torch.promote_types(x.dtype, torch.float32)), x.shape[1]
    shifted = h - h.amax(1, keepdim=True)
    total = shifted.exp().sum(1, keepdim=True)
    threads = min(cdiv(cols, 32) * 32, 1024)
    # Rows of up to 4096 bytes go to another kernel, so only doubles get here with spare threads.
    if bug and cols * x.element_size() > 4096 and cols + 1 < threads:
        start = torch.arange(len(x))[:, None] * cols
        again = (cols + 1 - threads) % 2**32 % (2 * threads)
        offsets = (start + torch.arange(cols - again, cols)).clamp(min=0)
        extra = (load(x, offsets) - h.amax(1, keepdim=True)).exp().sum(1, keepdim=True)
        total = torch.where((start + x.storage_offset()) % 2 == 1, total + extra, total)
    return (shifted - total.log()).to(x.dtype)


BUGS = [
    Bug(
        "soft_targets_taken_to_total_one",
        GITHUB + "NVIDIA-NeMo/Automodel/pull/2428",
        "The gradient leaves out the factor of each row's total target mass, which the loss "
        "itself includes.",
        soft_reference,
        soft_kernel,
        lambda: soft_inputs(1),
        lambda: soft_inputs(0.5),
        {"free": dict.fromkeys(["logits", "target"], "rows classes"), "backward": True},
    ),
    Bug(
        "smoothing_takes_the_targets_weight",
        GITHUB + "linkedin/Liger-Kernel/pull/420",
        "The smoothed part of the loss is scaled by the target's class weight, where every class "
        "should bring its own.",
        smooth_reference,
        smooth_kernel,
        lambda: smooth_inputs(0.0),
        lambda: smooth_inputs(0.3),
        {
            "free": {"logits": "rows classes", "target": "rows", "weight": "classes"},
            "backward": True,
        },
    ),
    Bug(
        "distance_gradient_always_euclidean",
        GITHUB + "flagos-ai/FlagGems/issues/5023",
        "The backward pass divides the difference by the distance whatever the norm's order is.",
        distance_reference,
        distance_kernel,
        lambda: distance_inputs(2.0),
        lambda: distance_inputs(1.0),
        {"free": {"a": "m size", "b": "n size"}, "backward": True},
    ),
    Bug(
        "last_partial_weight_gradient_has_no_slot",
        GITHUB + "BobMcDear/attorch/issues/18",
        "Many narrow rows are taken in blocks, and the buffer of partial weight gradients has "
        "room only for the full blocks, so the leftover rows are not counted.",
        rms_reference,
        rms_kernel,
        lambda: rms_inputs(16, 128),
        lambda: rms_inputs(4099, 16),
        {"free": {"x": "rows cols", "weight": "cols"}, "backward": True},
    ),
    Bug(
        "misaligned_row_counts_its_end_twice",
        GITHUB + "pytorch/pytorch/issues/143644",
        "After the unaligned start of a row shorter than the block, the remaining length goes "
        "negative and the tail loop adds elements to the sum again.",
        log_softmax_reference,
        log_softmax_kernel,
        lambda: (randn(1, 16, 256),),
        lambda: (randn(1, 5, 517, dtype=torch.float64),),
        {"free": {"x": "rows cols"}},
    ),
]
