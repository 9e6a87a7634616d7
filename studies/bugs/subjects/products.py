"""Matrix products. Each group of quantised values has an axis of its own."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import (
    BF16,
    FP8,
    FP16,
    GITHUB,
    Inputs,
    cdiv,
    grid,
    load,
    rand,
    randint,
    randn,
    tiled_product,
)


def addmm_reference(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    return torch.addmm(bias, a, b, beta=beta, alpha=alpha)


def addmm_kernel(
    bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float, *, bug: bool
) -> Tensor:
    addend = bias.float().expand(a.shape[0], b.shape[1])
    return (tiled_product(a, b) * alpha + (addend[:1] if bug else addend) * beta).to(a.dtype)


def addmm_inputs(*bias_shape: int) -> Inputs:
    a, b = randn(2, 64, 128, dtype=FP16), randn(3, 128, 64, dtype=FP16)
    return randn(1, *bias_shape, dtype=FP16), a, b, 1.0, 1.0


def unmasked_addmm_kernel(
    bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float, *, bug: bool
) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    if bug:
        padded = 32 * cdiv(k, 32)
        a, b = load(a.contiguous(), grid(m, padded, k)), load(b.contiguous(), grid(padded, n, n))
    return (tiled_product(a, b) * alpha + bias.float() * beta).to(a.dtype)


def sized_addmm_inputs(m: int, k: int, n: int) -> Inputs:
    a, b = randn(2, m, k, dtype=FP16), randn(3, k, n, dtype=FP16)
    return randn(1, n, dtype=FP16), a, b, 1.0, 1.0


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


def blockwise_reference(
    a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, block_k: int
) -> Tensor:
    left = a.float() * a_scale[..., None]
    right = b.float() * b_scale.repeat_interleave(128, 0)[..., None]
    return (left.flatten(1) @ right.flatten(1).T).to(BF16)


def blockwise_kernel(
    a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, block_k: int, *, bug: bool
) -> Tensor:
    left, right = a.float().flatten(1), b.float().flatten(1)
    total, column_scale = torch.zeros(len(a), len(b)), b_scale.repeat_interleave(128, 0)
    for tile, start in enumerate(range(0, left.shape[1], block_k)):
        group = tile * (block_k // 128) if bug else start // 128
        product = left[:, start : start + block_k] @ right[:, start : start + block_k].T
        total += product * a_scale[:, group, None] * column_scale[:, group]
    return total.to(BF16)


def blockwise_inputs(block_k: int) -> Inputs:
    a, b = randn(1, 32, 4, 128, dtype=FP8), randn(2, 128, 4, 128, dtype=FP8)
    return a, b, rand(3, 32, 4), rand(4, 1, 4), block_k


def dequantised(codes: Tensor, scales: Tensor) -> Tensor:
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    return (torch.cat([sizes, -sizes])[codes.long()] * scales.float()[..., None]).flatten(1)


def nvfp4_reference(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    return (x.float().flatten(1) @ dequantised(codes, scales).T).to(x.dtype)


def product_of_span(x: Tensor, w: Tensor, start: int, length: int) -> Tensor:
    """A span that passes the end of a row runs on into the next."""
    left, right = (load(t.contiguous(), start + grid(len(t), length, t.shape[1])) for t in (x, w))
    return tiled_product(left, right.T)


def is_tiled(x: Tensor) -> bool:
    """Few rows go to a vector kernel, which is sound."""
    return len(x) >= 6


def unbounded_kernel(x: Tensor, codes: Tensor, scales: Tensor, *, bug: bool) -> Tensor:
    k = 16 * x.shape[1]
    length = 32 * cdiv(k, 32) if bug and is_tiled(x) else k
    return product_of_span(x.flatten(1), dequantised(codes, scales), 0, length).to(x.dtype)


def nvfp4_inputs(m: int, groups: int) -> Inputs:
    codes = randint(2, 16, 64, groups, 16).to(torch.uint8)
    return randn(1, m, groups, 16, dtype=FP16), codes, (0.25 + 0.25 * rand(3, 64, groups)).to(FP8)


NVFP4_KEYWORDS = {
    "free": {"x": "m groups _", "codes": "n groups _", "scales": "n groups"},
    "fixed": ["scales"],
}


def split_kernel(x: Tensor, codes: Tensor, scales: Tensor, *, bug: bool) -> Tensor:
    left, w = x.flatten(1), dequantised(codes, scales)
    k, unit = left.shape[1], 16 if bug else 32
    wanted = 512 // (cdiv(len(x), 32) * cdiv(len(w), 32)) if is_tiled(x) else 1
    splits = max(1, min(wanted, k // unit))
    while splits > 1 and k % (splits * unit):
        splits -= 1
    part = k // splits
    length = 32 * cdiv(part, 32) if splits > 1 else k
    parts = [product_of_span(left, w, start, length) for start in range(0, k, part)]
    return torch.stack(parts).sum(0).to(x.dtype)


BUGS = [
    Bug(
        "addmm_bias_first_row",
        GITHUB + "flagos-ai/FlagGems/pull/553",
        "The addend is indexed by column alone, so a matrix's first row is added to every row.",
        addmm_reference,
        addmm_kernel,
        lambda: addmm_inputs(64),
        lambda: addmm_inputs(64, 64),
        {"free": {"bias": "n", "a": "m k", "b": "k n"}},
        set="search",
    ),
    Bug(
        "addmm_loads_unmasked",
        GITHUB + "flagos-ai/FlagGems/pull/2331",
        "Tiles of both operands are loaded with no mask, so a last partial tile of K adds "
        "products of whatever follows in memory.",
        addmm_reference,
        unmasked_addmm_kernel,
        lambda: sized_addmm_inputs(64, 128, 64),
        lambda: sized_addmm_inputs(15, 70, 160),
        {"free": {"bias": "n", "a": "m k", "b": "k n"}},
        set="causes",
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
        set="search",
    ),
    Bug(
        "scale_pointer_never_moves",
        GITHUB + "sgl-project/sglang/pull/20819",
        "The scales' step is the tile size divided by the group size in integers, so with tiles "
        "smaller than a group the first group's scales serve all of K.",
        blockwise_reference,
        blockwise_kernel,
        lambda: blockwise_inputs(128),
        lambda: blockwise_inputs(64),
        {
            "free": {
                "a": "m groups _",
                "b": "_ groups _",
                "a_scale": "m groups",
                "b_scale": "_ groups",
            }
        },
        set="causes",
    ),
    Bug(
        "half_tile_of_k_unbounded",
        GITHUB + "ml-explore/mlx/pull/3912",
        "K is read in whole tiles of 32, so an odd number of groups of 16 also adds the first "
        "group of the next rows.",
        nvfp4_reference,
        unbounded_kernel,
        lambda: nvfp4_inputs(32, 32),
        lambda: nvfp4_inputs(50, 65),
        NVFP4_KEYWORDS,
        set="causes",
    ),
    Bug(
        "split_narrower_than_tile",
        GITHUB + "ml-explore/mlx/pull/3854",
        "K is split in whole groups of 16 but read in tiles of 32, so each part also adds the "
        "next part's first group.",
        nvfp4_reference,
        split_kernel,
        lambda: nvfp4_inputs(32, 32),
        lambda: nvfp4_inputs(32, 4),
        NVFP4_KEYWORDS,
        set="causes",
    ),
]
