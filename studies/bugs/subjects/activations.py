"""Activation functions."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, randn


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
        "mish_slope_lacks_a_term",
        GITHUB + "explosion/thinc/pull/578",
        "The numerator of the closed-form slope lacks its exp(3x) term.",
        mish_reference,
        mish_kernel,
        lambda: (randn(1, 32, 256),),
        lambda: (randn(1, 4, 64) + 2,),
        {"free": {"x": "rows cols"}, "backward": True},
        set="search",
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
        set="causes",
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
        set="causes",
    ),
]
