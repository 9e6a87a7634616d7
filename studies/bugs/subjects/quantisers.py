"""Quantisers. Each group of values has an axis of its own."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import BF16, FP8, FP16, GITHUB, Inputs, Pair, randn


def group_maximum(x: Tensor) -> Tensor:
    return x.float().abs().amax(-1, keepdim=True).clamp(min=1e-10)


def to_fp8(x: Tensor, limit: float = 448) -> Tensor:
    return x.clamp(-limit, limit).to(FP8)


def fp8_reference(x: Tensor) -> Pair:
    scale = group_maximum(x) / 448
    return to_fp8(x.float() / scale), scale


def fp8_kernel(x: Tensor, *, bug: bool) -> Pair:
    limit = 224 if bug else 448
    scale = group_maximum(x) / limit
    return to_fp8(x.float() / scale, limit), scale


def activations() -> Inputs:
    return (randn(1, 32, 4, 128, dtype=BF16),)


def ue8m0_reference(x: Tensor) -> Pair:
    scale = (group_maximum(x) / 448).log2().ceil().exp2()
    return to_fp8(x.float() / scale), scale


def packed_multiply_kernel(x: Tensor, *, bug: bool) -> Pair:
    exponent = (group_maximum(x) / 448).log2().ceil()
    multiplier = (-exponent).exp2()
    if bug:
        multiplier = multiplier.to(x.dtype).float()
    return to_fp8(x.float() * multiplier), exponent.exp2()


def late_rounding_kernel(x: Tensor, *, bug: bool) -> Pair:
    exact = group_maximum(x) / 448
    rounded = exact.log2().ceil().exp2()
    return to_fp8(x.float() / (exact if bug else rounded)), rounded


def floored_reference(x: Tensor, eps: float) -> Pair:
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=eps) / 448
    scale = scale.clamp(min=1e-10).log2().ceil().exp2()
    return (x.float() / scale).clamp(-448, 448).to(FP8), scale


def floored_kernel(x: Tensor, eps: float, *, bug: bool) -> Pair:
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


BUGS = [
    Bug(
        "fp8_limit_of_other_format",
        GITHUB + "sgl-project/sglang/pull/30900",
        "The largest fp8 value is taken as 224 where the format reaches 448, so every scale is "
        "twice too large.",
        fp8_reference,
        fp8_kernel,
        activations,
        lambda: (torch.linspace(-448, 448, 128).to(BF16).view(1, 1, 128),),
        {"free": {"x": "tokens groups _"}},
        set="search",
    ),
    Bug(
        "multiplier_overflows_fp16",
        GITHUB + "sgl-project/sglang/pull/33533",
        "The reciprocal of a power-of-two scale is held in the input's type, and in fp16 it "
        "overflows for a group of small values.",
        ue8m0_reference,
        packed_multiply_kernel,
        activations,
        lambda: (1e-3 * randn(1, 32, 4, 128, dtype=FP16),),
        {"free": {"x": "tokens groups _"}},
        set="search",
    ),
    Bug(
        "scale_rounded_after_use",
        GITHUB + "sgl-project/sglang/pull/28418",
        "Values are divided by the exact scale, and only then is the scale rounded up to a power "
        "of two, so the codes and the stored scale disagree.",
        ue8m0_reference,
        late_rounding_kernel,
        activations,
        lambda: (torch.linspace(-230, 230, 128).to(BF16).view(1, 1, 128),),
        {"free": {"x": "tokens groups _"}},
        set="search",
    ),
    Bug(
        "fallback_lacks_scale_floor",
        GITHUB + "vllm-project/vllm/pull/53346",
        "The path for strided inputs floors the maximum but not the scale, so a group of zeros "
        "or tiny values gets a smaller scale.",
        floored_reference,
        floored_kernel,
        lambda: (randn(1, 32, 4, 128, dtype=BF16), 1e-10),
        sliced_with_a_silent_token,
        {"free": {"x": "tokens groups _"}},
        set="causes",
    ),
]
