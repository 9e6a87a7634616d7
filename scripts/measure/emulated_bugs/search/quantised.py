"""Quantisers and a quantised product. Each group of values has an axis of its own."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import BF16, FP8, FP16, GITHUB, Inputs, Pair, rand, randint, randn, tiled_product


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


def activations() -> Inputs:
    return (randn(1, 32, 4, 128, dtype=BF16),)


def affine_reference(x: Tensor, codes: Tensor, scales: Tensor, biases: Tensor) -> Tensor:
    w = codes.float() * scales.float()[..., None] + biases.float()[..., None]
    return (x.float().flatten(-2) @ w.flatten(-2).mT).to(x.dtype)


def affine_kernel(x: Tensor, codes: Tensor, scales: Tensor, biases: Tensor, *, bug: bool) -> Tensor:
    (batch, rows), columns = x.shape[:2], codes.shape[1]
    w = codes.float() * scales.float()[..., None] + biases.float()[..., None]
    products = tiled_product(x.flatten(-2), w.flatten(-2).mT, 64)
    is_vector_path = rows < 6
    pitch = columns if bug and is_vector_path else rows * columns
    out = torch.empty(batch * rows * columns, dtype=x.dtype)
    for b in range(batch):
        out[b * pitch : b * pitch + rows * columns] = products[b].flatten()
    return out.view(batch, rows, columns)


def affine_inputs(rows: int) -> Inputs:
    scales = (0.2 + 0.2 * rand(3, 4, 64, 2)).half()
    codes = randint(2, 16, 4, 64, 2, 64).to(torch.uint8)
    return randn(1, 4, rows, 2, 64, dtype=FP16), codes, scales, -7.5 * scales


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
    ),
    Bug(
        "batched_qmv_output_stride",
        GITHUB + "ml-explore/mlx/pull/1758",
        "On the path for few rows, the output's batch stride is one row and not all of them, so "
        "batches overwrite each other and the end is never written.",
        affine_reference,
        affine_kernel,
        lambda: affine_inputs(32),
        lambda: affine_inputs(3),
        {
            "free": {
                "x": "batch m groups _",
                "codes": "batch n groups _",
                "scales": "batch n groups",
                "biases": "batch n groups",
            },
            "fixed": ["scales", "biases"],
        },
    ),
]
