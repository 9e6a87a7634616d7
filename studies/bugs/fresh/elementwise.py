"""Elementwise functions, and an optimiser."""

from typing import Any

import torch
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, Inputs, Pair, randn


def negate_reference(x: Tensor, out: Tensor) -> None:
    torch.neg(x, out=out)


def negate_kernel(x: Tensor, out: Tensor, *, bug: bool = False) -> None:
    assert x.shape == out.shape
    (out.as_strided(out.shape, (out.shape[1], 1)) if bug else out).copy_(-x)


def step_reference(x: Tensor) -> Tensor:
    return (x > 0).to(x.dtype)


def step_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    return torch.where(x >= 0 if bug else x > 0, 1.0, 0.0).to(x.dtype)


def sigmoid_reference(x: Tensor) -> Tensor:
    return torch.sigmoid(x)


def sigmoid_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    h = x.float().clamp(-10, 10) if bug else x.float()
    small = torch.exp(-h.abs())
    return (torch.where(h >= 0, 1, small) / (1 + small)).to(x.dtype)


def clamp_reference(x: Tensor, low: float, high: float) -> Tensor:
    return x.clamp(low, high)


class Clamp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, low: float, high: float, bug: bool) -> Tensor:
        ctx.passes = (x > low) & (x < high) if bug else (x >= low) & (x <= high)
        return x.clamp(min=low).clamp(max=high)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        return dy.masked_fill(~ctx.passes, 0), None, None, None


def clamp_kernel(x: Tensor, low: float, high: float, *, bug: bool = False) -> Tensor:
    assert low < high
    return Clamp.apply(x, low, high, bug)


def lion_reference(
    p: Tensor, grad: Tensor, m: Tensor, lr: float, beta1: float, beta2: float, decay: float
) -> Pair:
    g, mean = grad.float(), m.float()
    new = p.float() * (1 - lr * decay) - lr * torch.sign(beta1 * mean + (1 - beta1) * g)
    return new.to(p.dtype), (beta2 * mean + (1 - beta2) * g).to(m.dtype)


def lion_kernel(
    p: Tensor,
    grad: Tensor,
    m: Tensor,
    lr: float,
    beta1: float,
    beta2: float,
    decay: float,
    *,
    bug: bool = False,
) -> Pair:
    assert decay >= 0
    new, g, mean = p.float(), grad.float(), m.float()
    if decay > 0:
        new, g = (new, g + decay * new) if bug else (new * (1 - lr * decay), g)
    new = new - lr * torch.sign(beta1 * mean + (1 - beta1) * g)
    return new.to(p.dtype), (beta2 * mean + (1 - beta2) * g).to(m.dtype)


def lion_inputs(decay: float) -> Inputs:
    return randn(1, 1024), 0.1 * randn(2, 1024), 0.01 * randn(3, 1024), 1e-4, 0.9, 0.99, decay


BUGS = [
    Bug(
        "out_written_as_dense",
        GITHUB + "pytorch/pytorch/issues/100764",
        "The result is stored in row-major order whatever the strides of the tensor that is to "
        "receive it.",
        negate_reference,
        negate_kernel,
        lambda: (randn(1, 16, 64), torch.zeros(16, 64)),
        lambda: (randn(1, 4, 6), torch.zeros(6, 4).T),
        {"free": {"x": "rows cols", "out": "rows cols"}},
        set="fresh-b",
    ),
    Bug(
        "step_is_one_at_zero",
        GITHUB + "ggml-org/llama.cpp/issues/25027",
        "The comparison with zero is not strict, so an input of exactly zero gives one.",
        step_reference,
        step_kernel,
        lambda: (randn(1, 16, 128),),
        lambda: (randn(1, 4, 16).round(),),
        {"free": {"x": "rows cols"}},
        set="fresh-b",
    ),
    Bug(
        "sigmoid_input_clipped",
        GITHUB + "ohdearquant/lattice/issues/924",
        "The input is limited to ten either side of zero, so the tails level off too early.",
        sigmoid_reference,
        sigmoid_kernel,
        lambda: (randn(1, 1024),),
        lambda: (20 * randn(1, 64),),
        {"free": {"x": "count"}},
        set="fresh-a",
    ),
    Bug(
        "no_gradient_on_the_bounds",
        GITHUB + "torch/torch7/issues/734",
        "An input that equals a bound gets no gradient, whereas the CPU lets it through.",
        clamp_reference,
        clamp_kernel,
        lambda: (randn(1, 16, 64), -1.0, 1.0),
        lambda: (randn(1, 4, 16).relu(), 0.0, 1.0),
        {"free": {"x": "rows cols"}, "backward": True},
        set="fresh-b",
    ),
    Bug(
        "lion_decay_joins_gradient",
        GITHUB + "bitsandbytes-foundation/bitsandbytes/issues/1992",
        "Weight decay is added to the gradient, and so goes through the sign and into the "
        "momentum, instead of shrinking the parameter.",
        lion_reference,
        lion_kernel,
        lambda: lion_inputs(0.0),
        lambda: lion_inputs(0.1),
        {"free": dict.fromkeys(["p", "grad", "m"], "count")},
        set="fresh-b",
    ),
]
