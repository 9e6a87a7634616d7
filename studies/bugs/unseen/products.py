"""Matrix products, quantised or not, and a transposed convolution."""

import torch
import torch.nn.functional as F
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


def blockscale_reference(a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor) -> Tensor:
    left, right = a.float() * a_scales.float()[..., None], b.float() * b_scales.float()[..., None]
    return (left.flatten(1) @ right.flatten(1).T).to(BF16)


def blockscale_kernel(
    a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor, *, bug: bool = False
) -> Tensor:
    assert a.shape[2] == 128
    groups, k = a.shape[1], a.shape[1] * 128
    splits = 8 if len(a) <= 8 else 1
    part = cdiv(k, splits) if bug else cdiv(groups, splits) * 128
    wide = [t.float().contiguous() for t in (a, b)]
    scales = [t.float().contiguous() for t in (a_scales, b_scales)]
    total = torch.zeros(len(a), len(b))
    for first in range(0, k, part):
        for start in range(first, min(first + part, k), 128):
            left, right = (load(t, grid(len(t), 128, k) + start) for t in wide)
            p, q = (t[:, start // 128] for t in scales)
            total += left @ right.T * p[:, None] * q
    return total.to(BF16)


def blockscale_inputs(m: int, groups: int) -> Inputs:
    a, b = randn(1, m, groups, 128, dtype=FP8), randn(2, 64, groups, 128, dtype=FP8)
    return a, rand(3, m, groups), b, rand(4, 64, groups)


def grouped_reference(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    w = (codes.float() - 8) * scales.float()[..., None]
    return (x.float().flatten(1) @ w.flatten(1).T).to(x.dtype)


def grouped_kernel(x: Tensor, codes: Tensor, scales: Tensor, *, bug: bool = False) -> Tensor:
    """Four programs take turns at the tiles of K, which are 32 wide."""
    size = x.shape[2]
    assert size % 32 == 0
    tile = torch.arange(x.shape[1] * size) // 32
    group = tile // 4 // max(size // 128, 1) if bug else tile // (size // 32)
    each = load(scales.contiguous(), grid(len(scales), 1, scales.shape[1]) + group)
    w = (codes.float().flatten(1) - 8) * each.float()
    return tiled_product(x.flatten(1), w.T).to(x.dtype)


def grouped_inputs(groups: int, size: int) -> Inputs:
    codes = randint(2, 16, 64, groups, size).to(torch.uint8)
    return randn(1, 16, groups, size, dtype=FP16), codes, (rand(3, 64, groups) / 8).to(FP16)


def batched_reference(a: Tensor, b: Tensor) -> Tensor:
    return torch.bmm(a.float(), b.float()).to(a.dtype)


def batched_kernel(a: Tensor, b: Tensor, *, bug: bool = False) -> Tensor:
    (batch, m, k), n = a.shape, b.shape[2]
    if bug and k >= 32767 and min(m, n) >= 16:
        whole, each = cdiv(k, 16) * 16, torch.arange(batch)[:, None, None]
        a = load(a.contiguous(), each * m * k + grid(m, whole, k))
        b = load(b.contiguous(), each * k * n + grid(whole, n, n))
    return tiled_product(a, b, 256).to(a.dtype)


def matvec_reference(codes: Tensor, scales: Tensor, x: Tensor) -> Tensor:
    return (codes.float() * scales.float()[..., None]).flatten(1) @ x.float().flatten()


def matvec_kernel(codes: Tensor, scales: Tensor, x: Tensor, *, bug: bool = False) -> Tensor:
    rows, blocks, size = codes.shape
    read = cdiv(blocks, 8) * 8 if bug else blocks
    places = grid(rows, read, blocks)
    w = load(codes.contiguous(), places[..., None] * size + torch.arange(size)).float()
    v = load(x.contiguous(), grid(read, size, size)).float()
    return ((w * v).sum(-1) * load(scales.contiguous(), places).float()).sum(-1)


def matvec_inputs(blocks: int) -> Inputs:
    codes = (randint(1, 16, 16, blocks, 32) - 8).to(torch.int8)
    return codes, (rand(2, 16, blocks) / 8).to(FP16), randn(3, blocks, 32)


def lora_reference(x: Tensor, a: Tensor, b: Tensor, experts: Tensor) -> Tensor:
    """The low-rank terms of the gate and of the up projection, side by side."""
    low = torch.einsum("tk,thrk->thr", x.float(), a.float()[experts])
    return torch.einsum("thr,thnr->thn", low, b.float()[experts]).flatten(1).to(x.dtype)


def lora_kernel(x: Tensor, a: Tensor, b: Tensor, experts: Tensor, *, bug: bool = False) -> Tensor:
    assert experts.min() >= 0 and a.shape[1] == 2
    low = tiled_product(x[:, None, None], a[experts].mT)
    return tiled_product(low[:, :1] if bug else low, b[experts].mT).flatten(1).to(x.dtype)


def lora_inputs(tokens: int, rank: int) -> Inputs:
    a, b = randn(2, 4, 2, rank, 64, dtype=BF16) / 8, randn(3, 4, 2, 32, rank, dtype=BF16) / 4
    return randn(1, tokens, 64, dtype=BF16), a, b, randint(4, 4, tokens)


def transposed_reference(x: Tensor, w: Tensor, stride: int, padding: int, dilation: int) -> Tensor:
    out = F.conv_transpose1d(x.float(), w.float(), None, stride, padding, dilation=dilation)
    return out.to(x.dtype)


def transposed_kernel(
    x: Tensor, w: Tensor, stride: int, padding: int, dilation: int, *, bug: bool = False
) -> Tensor:
    step, span = 1 if bug else dilation, (x.shape[2] - 1) * stride + 1
    out = torch.zeros(len(x), w.shape[1], span + (w.shape[2] - 1) * step)
    for tap in range(w.shape[2]):
        out[..., tap * step : tap * step + span : stride] += w[..., tap].float().T @ x.float()
    return out[..., padding : out.shape[2] - padding].contiguous().to(x.dtype)


BUGS = [
    Bug(
        "splits_of_k_overlap",
        GITHUB + "ROCm/aiter/issues/5286",
        "For a few rows K is cut into eight equal parts, each run in whole tiles of 128, so parts "
        "overlap, straddle scales and pass the row's end.",
        blockscale_reference,
        blockscale_kernel,
        lambda: blockscale_inputs(32, 4),
        lambda: blockscale_inputs(4, 12),
        {
            "free": {
                "a": "m groups _",
                "a_scales": "m groups",
                "b": "n groups _",
                "b_scales": "n groups",
            }
        },
    ),
    Bug(
        "group_follows_the_loop_counter",
        GITHUB + "foundation-model-stack/foundation-model-stack/issues/153",
        "The scale's group comes from the loop's count alone and not from which split is running, "
        "which holds only when a group is whole rounds of all splits.",
        grouped_reference,
        grouped_kernel,
        lambda: grouped_inputs(4, 128),
        lambda: grouped_inputs(4, 64),
        {"free": {"x": "m groups size", "codes": "n groups size", "scales": "n groups"}},
    ),
    Bug(
        "long_k_last_tile_unclipped",
        GITHUB + "pytorch/pytorch/issues/195163",
        "The path for a K of 32767 and more runs its last tile in full, and adds in whatever lies "
        "after each operand's row.",
        batched_reference,
        batched_kernel,
        lambda: (randn(1, 4, 32, 64), randn(2, 4, 64, 32)),
        lambda: (randn(1, 1, 16, 32769), randn(2, 1, 32769, 16)),
        {"free": {"a": "batch m k", "b": "batch k n"}},
    ),
    Bug(
        "warp_runs_into_the_next_row",
        GITHUB + "ggml-org/llama.cpp/pull/2144",
        "A warp takes eight quantised blocks at a time without a bound, so a row with a remainder "
        "goes on into the next row and past the vector's end.",
        matvec_reference,
        matvec_kernel,
        lambda: matvec_inputs(8),
        lambda: matvec_inputs(10),
        {"free": {"codes": "rows blocks _", "scales": "rows blocks", "x": "blocks _"}},
    ),
    Bug(
        "up_half_expands_the_gate",
        GITHUB + "sgl-project/sglang/pull/27274",
        "Both halves of the output are expanded from the gate's low-rank vector, and the up "
        "projection's own is never read.",
        lora_reference,
        lora_kernel,
        lambda: lora_inputs(16, 8),
        lambda: lora_inputs(3, 4),
        {"free": {"x": "tokens k", "a": "_ _ rank k", "b": "_ _ n rank", "experts": "tokens"}},
    ),
    Bug(
        "transposed_taps_not_dilated",
        GITHUB + "pytorch/pytorch/issues/1565",
        "A transposed convolution goes to a routine that knows no dilation, so its taps land next "
        "to each other.",
        transposed_reference,
        transposed_kernel,
        lambda: (randn(1, 2, 8, 32), randn(2, 8, 16, 3), 2, 1, 1),
        lambda: (randn(1, 1, 4, 6), randn(2, 4, 4, 3), 2, 1, 2),
        {"free": {"x": "batch channels length", "w": "channels filters taps"}},
    ),
]
