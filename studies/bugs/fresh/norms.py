"""Normalisations and softmax."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import FP16, GITHUB, Inputs, load, randn


def layer_reference(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x.float(), weight.shape, weight.float(), bias.float(), eps).to(x.dtype)


def half_kernel(
    x: Tensor, weight: Tensor, bias: Tensor, eps: float, *, bug: bool = False
) -> Tensor:
    centred = x.float() - x.float().mean(-1, keepdim=True)
    variance = centred.square().mean(-1, keepdim=True) + eps
    rstd = torch.rsqrt(variance.to(x.dtype).float() if bug else variance)
    return (centred * rstd * weight.float() + bias.float()).to(x.dtype)


def layer_kernel(
    x: Tensor, weight: Tensor, bias: Tensor, eps: float, *, bug: bool = False
) -> Tensor:
    mean = x.float().mean(-1, keepdim=True)
    variance = (x.float() - mean).square().mean(-1, keepdim=True)
    if bug:
        variance = x.float().square().mean(-1, keepdim=True) - mean * mean
        variance = variance.masked_fill(variance < 1e-6, 0)
    unit = (x.float() - mean) * torch.rsqrt(variance + eps)
    return (unit * weight.float() + bias.float()).to(x.dtype)


def layer_inputs(x: Tensor, eps: float) -> Inputs:
    return x, randn(2, x.shape[-1], dtype=x.dtype), randn(3, x.shape[-1], dtype=x.dtype), eps


def rms_reference(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x.float(), weight.shape, weight.float(), eps).to(x.dtype)


def rms_kernel(x: Tensor, weight: Tensor, eps: float, *, bug: bool = False) -> Tensor:
    rows = x.float().reshape(-1, x[0].numel() if bug else len(weight))
    gain = load(weight.contiguous(), torch.arange(rows.shape[1])).float()
    rstd = torch.rsqrt(rows.square().mean(-1, keepdim=True) + eps)
    return (rows * rstd * gain).reshape(x.shape).to(x.dtype)


def softmax_backward_reference(dy: Tensor, y: Tensor) -> Tensor:
    g, p = dy.float(), y.float()
    return (p * (g - (g * p).sum(-1, keepdim=True))).to(dy.dtype)


def softmax_backward_kernel(dy: Tensor, y: Tensor, *, bug: bool = False) -> Tensor:
    rows, length = dy.shape
    if bug and length > 8192:
        length -= length % (16 // dy.element_size())
    dx = dy.clone(memory_format=torch.contiguous_format).view(-1)
    g, p = (t.flatten()[: rows * length].float().reshape(rows, length) for t in (dy, y))
    dx[: rows * length] = (p * (g - (g * p).sum(-1, keepdim=True))).flatten()
    return dx.view(dy.shape)


def softmax_inputs(rows: int, length: int) -> Inputs:
    return randn(1, rows, length, dtype=FP16), randn(2, rows, length).softmax(-1).to(FP16)


LAYER = {"free": {"x": "rows cols", "weight": "cols", "bias": "cols"}}

BUGS = [
    Bug(
        "eps_lost_in_half_variance",
        GITHUB + "deepspeedai/DeepSpeed/issues/581",
        "The sum of variance and eps is rounded to fp16 before its root is taken, so a constant "
        "row is divided by zero.",
        layer_reference,
        half_kernel,
        lambda: layer_inputs(randn(1, 16, 256, dtype=FP16), 1e-12),
        lambda: layer_inputs(F.pad(randn(1, 3, 64, dtype=FP16), (0, 0, 0, 1)), 1e-12),
        LAYER,
        set="fresh-a",
    ),
    Bug(
        "small_variance_set_to_zero",
        GITHUB + "pytorch/pytorch/issues/190491",
        "The variance is a difference of two moments, and whatever comes out below a millionth is "
        "replaced by zero.",
        layer_reference,
        layer_kernel,
        lambda: layer_inputs(randn(1, 16, 256), 1e-5),
        lambda: layer_inputs(5e-4 * randn(1, 4, 64), 1e-12),
        LAYER,
        set="fresh-a",
    ),
    Bug(
        "norm_spans_all_but_first_axis",
        GITHUB + "ooples/AiDotNet.Tensors/pull/730",
        "A row is taken to be everything after the first axis, so with three axes the statistics "
        "span many tokens and the weight is read past its end.",
        rms_reference,
        rms_kernel,
        lambda: (randn(1, 16, 256), randn(2, 256), 1e-6),
        lambda: (randn(1, 2, 8, 48), randn(2, 48), 1e-6),
        {"free": {"x": "rows cols", "weight": "cols"}},
        set="fresh-b",
    ),
    Bug(
        "long_rows_cut_to_whole_vectors",
        GITHUB + "deepspeedai/DeepSpeed/pull/2709",
        "The kernel for rows longer than 8192 is given their length in whole 16-byte vectors, so a "
        "remainder is lost.",
        softmax_backward_reference,
        softmax_backward_kernel,
        lambda: softmax_inputs(16, 128),
        lambda: softmax_inputs(2, 8197),
        {"free": {"dy": "rows cols", "y": "rows cols"}},
        set="fresh-a",
    ),
]
