"""A loss, activations, pooling, a norm and a quantiser."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, FP8, GITHUB, Inputs, Pair, cdiv, rand, randn


def jsd_reference(student: Tensor, teacher: Tensor, beta: float) -> Tensor:
    log_q, log_p = student.log_softmax(-1), teacher.log_softmax(-1)
    log_m = torch.logaddexp(log_p + math.log(beta), log_q + math.log(1 - beta))
    each = beta * log_p.exp() * (log_p - log_m) + (1 - beta) * log_q.exp() * (log_q - log_m)
    return each.sum() / len(student)


def jsd_kernel(student: Tensor, teacher: Tensor, beta: float, *, bug: bool) -> Tensor:
    log_q, log_p = student.log_softmax(-1), teacher.log_softmax(-1)
    p, q = beta * log_p.exp(), (1 - beta) * log_q.exp()
    mixture = p + q
    log_m = mixture.log()
    if not bug:
        log_m = log_m.masked_fill(mixture == 0, 0)
    return ((p * log_p + q * log_q - mixture * log_m) / len(student)).sum(-1).sum()


def jsd_inputs(spread: float) -> Inputs:
    return spread * randn(1, 16, 512), spread * randn(2, 16, 512), 0.5


def ue8m0_reference(x: Tensor, eps: float) -> Pair:
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=eps) / 448
    scale = scale.clamp(min=1e-10).log2().ceil().exp2()
    return (x.float() / scale).clamp(-448, 448).to(FP8), scale


def ue8m0_kernel(x: Tensor, eps: float, *, bug: bool) -> Pair:
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=eps) / 448
    is_fallback = not x.is_contiguous()
    if not (bug and is_fallback):
        scale = scale.clamp(min=1e-10)
    scale = scale.log2().ceil().exp2()
    return (x.float() / scale).clamp(-448, 448).to(FP8), scale


def sliced_with_a_silent_token() -> Inputs:
    x = randn(1, 32, 8, 128, dtype=BF16)
    x[5] = 0
    return x[:, :4], 1e-10


def pool_reference(x: Tensor, window: int, stride: int) -> Tensor:
    return F.avg_pool1d(x, window, stride)


def pool_kernel(x: Tensor, window: int, stride: int, *, bug: bool) -> Tensor:
    """The real accumulator is closed source: this one gives the reported negative means."""
    if not bug:
        return x.unfold(-1, window, stride).sum(-1) / window
    running, sums = torch.zeros(x.shape[:-1]), []
    for i in range(x.shape[-1]):
        running = running + x[..., i]
        if i >= window:
            running = running - x[..., i - window]
        sums.append(running)
    return torch.stack(sums[window - 1 :: stride], -1) / window


def loud_then_silent() -> Inputs:
    return F.pad(3.4e6 * rand(1, 1, 4, 2048), (0, 64)), 16, 1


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


def elu_reference(x: Tensor, alpha: float) -> Tensor:
    return F.elu(x, alpha)


def elu_kernel(x: Tensor, alpha: float, *, bug: bool) -> Tensor:
    return torch.where(x < 0, alpha * (x.exp() - 1 if bug else x.expm1()), x)


def softplus_reference(x: Tensor) -> Tensor:
    return F.softplus(x)


def softplus_kernel(x: Tensor, *, bug: bool) -> Tensor:
    e = (-x.abs()).exp()
    return x.clamp(min=0) + ((e + 1).log() if bug else e.log1p())


BUGS = [
    Bug(
        "jsd_mixture_underflows",
        GITHUB + "linkedin/Liger-Kernel/issues/1453",
        "Where both probabilities underflow, the mixture is 0 and 0 times its logarithm is NaN.",
        jsd_reference,
        jsd_kernel,
        lambda: jsd_inputs(1),
        lambda: jsd_inputs(40),
        {"free": {"student": "rows vocabulary", "teacher": "rows vocabulary"}},
    ),
    Bug(
        "fallback_lacks_scale_floor",
        GITHUB + "vllm-project/vllm/pull/53346",
        "The path for strided inputs floors the maximum but not the scale, so a group of zeros "
        "or tiny values gets a smaller scale.",
        ue8m0_reference,
        ue8m0_kernel,
        lambda: (randn(1, 32, 4, 128, dtype=BF16), 1e-10),
        sliced_with_a_silent_token,
        {"free": {"x": "tokens groups _"}},
    ),
    Bug(
        "pool_sum_carried_across_windows",
        GITHUB + "pytorch/pytorch/pull/180115",
        "One fp32 sum is carried along the row, so the rounding errors of earlier large values "
        "stay in later windows.",
        pool_reference,
        pool_kernel,
        lambda: (randn(1, 4, 8, 128), 2, 2),
        loud_then_silent,
        {"free": {"x": "batch channels length"}},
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
    ),
    Bug(
        "elu_without_expm1",
        GITHUB + "tensorflow/tensorflow/issues/116943",
        "exp(x) - 1 is computed in two steps, and cancels for small negative x.",
        elu_reference,
        elu_kernel,
        lambda: (randn(1, 32, 256), 1.0),
        lambda: (-torch.logspace(-10, -6, 64).view(4, 16), 1.0),
        {"free": {"x": "rows cols"}},
    ),
    Bug(
        "softplus_without_log1p",
        GITHUB + "microsoft/onnxruntime/pull/10576",
        "1 + exp(x) is rounded before its logarithm, which loses the result for very negative x.",
        softplus_reference,
        softplus_kernel,
        lambda: (randn(1, 32, 256),),
        lambda: (torch.linspace(-25, -12, 64).view(4, 16),),
        {"free": {"x": "rows cols"}},
    ),
]
