"""Matrix products, experts and quantised weights."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import (
    BF16,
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


def vector_reference(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix.float() @ vector.float()).to(matrix.dtype)


def vector_kernel(matrix: Tensor, vector: Tensor, *, bug: bool = False) -> Tensor:
    assert vector.shape == (matrix.shape[1], 1)
    column = load(vector, grid(len(vector), 1, 1)) if bug else vector
    return tiled_product(matrix, column).to(matrix.dtype)


def experts_reference(x: Tensor, w: Tensor, ids: Tensor) -> Tensor:
    out = torch.zeros(*ids.shape, w.shape[1])
    for expert in range(len(w)):
        token, slot = torch.where(ids == expert)
        out[token, slot] = x[token].float() @ w[expert].float().T
    return out.to(x.dtype)


def experts_kernel(x: Tensor, w: Tensor, ids: Tensor, *, bug: bool = False) -> Tensor:
    assert ids.min() >= 0 and ids.max() < len(w)
    height, width = (16, 32) if ids.numel() <= len(w) else (64, 64)
    down, across = cdiv(ids.numel() + len(w) * (height - 1), height), cdiv(w.shape[1], width)
    program = torch.arange(down * across)
    is_run = torch.zeros(max(down, across), across, dtype=torch.bool)
    is_run[program % (across if bug else down), program // down] = True
    out, tile = torch.zeros(ids.numel(), w.shape[1]), 0
    for expert in ids.unique():
        for slots in torch.where(ids.flatten() == expert)[0].split(height):
            product = tiled_product(x[slots // ids.shape[1]], w[expert].T)
            is_written = is_run[tile].repeat_interleave(width)[: w.shape[1]]
            out[slots], tile = product.masked_fill(~is_written, 0), tile + 1
    return out.view(*ids.shape, -1).to(x.dtype)


def experts_inputs(tokens: int, n: int) -> Inputs:
    ids = rand(3, tokens, 8).topk(2).indices
    return randn(1, tokens, 64, dtype=FP16), randn(2, 8, n, 64, dtype=FP16) / 8, ids


def down_reference(x: Tensor, w: Tensor, ids: Tensor) -> Tensor:
    return experts_reference(x, w, ids[:, None])[:, 0]


def down_kernel(x: Tensor, w: Tensor, ids: Tensor, *, bug: bool = False) -> Tensor:
    experts, hidden, inner = w.shape
    assert inner % 32 == 0 and ids.min() >= 0 and ids.max() < experts
    if bug:
        lanes = cdiv(inner, 128) * 128
        x = load(x.contiguous(), grid(len(x), lanes, inner))
        w = load(w.contiguous(), grid(experts * hidden, lanes, inner)).view(experts, hidden, lanes)
    out = torch.zeros(len(x), hidden)
    for expert in ids.unique():
        out[ids == expert] = tiled_product(x[ids == expert], w[expert].T, 128)
    return out.to(x.dtype)


def down_inputs(hidden: int, inner: int) -> Inputs:
    w = randn(2, 4, hidden, inner, dtype=BF16) / 8
    return randn(1, 16, inner, dtype=BF16), w, randint(3, 4, 16)


def packed_reference(a: Tensor, a_scale: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    w = codes.float() * scales.float().repeat_interleave(len(codes) // len(scales), 0)
    return (a.float() @ w * a_scale.float()).to(scales.dtype)


def packed_kernel(
    a: Tensor, a_scale: Tensor, codes: Tensor, scales: Tensor, *, bug: bool = False
) -> Tensor:
    assert len(codes) % len(scales) == 0
    size, s = len(codes) // len(scales), scales.float()
    if bug:
        s = torch.where(s / s.max() < 0, s + 65536 / 4096 * s.max(), s)
    total = torch.zeros(len(a), codes.shape[1])
    for left, right, scale in zip(a.split(size, 1), codes.split(size), s, strict=True):
        total += left.float() @ right.float() * scale
    return (total * a_scale.float()).to(scales.dtype)


def packed_inputs(scales: Tensor) -> Inputs:
    a, codes = randint(1, 255, 16, 256) - 127, randint(3, 16, 256, 64) - 8
    return a.to(torch.int8), 0.01 + 0.01 * rand(2, 16, 1), codes.to(torch.int8), scales.to(FP16)


def restore_reference(codes: Tensor, scales: Tensor) -> Tensor:
    return (codes.reshape(len(scales), -1).float() * scales[:, None]).view(codes.shape).to(FP16)


def restore_kernel(codes: Tensor, scales: Tensor, *, bug: bool = False) -> Tensor:
    rows, cols = codes.shape
    assert rows % len(scales) == 0 and cols % 4 == 0
    per_block = max(1, 1024 // (cols // 4)) if bug else 1
    per_group = cdiv(rows, per_block * len(scales)) * per_block
    return (codes.float() * scales[torch.arange(rows) // per_group, None]).to(FP16)


def restore_inputs(rows: int, cols: int, groups: int) -> Inputs:
    return (randint(1, 255, rows, cols) - 127).to(torch.int8), 0.01 + 0.02 * rand(2, groups)


BUGS = [
    Bug(
        "sliced_column_read_as_dense",
        GITHUB + "ml-explore/mlx/issues/1163",
        "The matrix-vector path takes the vector's elements to be adjacent, which those of a "
        "column cut from a matrix are not.",
        vector_reference,
        vector_kernel,
        lambda: (randn(1, 32, 64), randn(2, 64, 1)),
        lambda: (randn(1, 4, 4)[:3, :3], randn(1, 4, 4)[:3, 3:]),
        {"free": {"matrix": "m k", "vector": "k _"}},
    ),
    Bug(
        "tile_row_wraps_at_the_other_count",
        GITHUB + "meta-pytorch/applied-ai/issues/25",
        "A program's row of tiles is its number modulo the count of tile columns, so unless the "
        "counts suit each other some tiles are never computed.",
        experts_reference,
        experts_kernel,
        lambda: experts_inputs(32, 128),
        lambda: experts_inputs(16, 64),
        {"free": {"x": "tokens k", "w": "experts n k", "ids": "tokens top"}},
    ),
    Bug(
        "down_projection_runs_into_next_token",
        GITHUB + "huggingface/kernels-community/pull/1159",
        "The last tile of the inner axis has no bound, so the start of the next token's "
        "activations is multiplied into this token's output.",
        down_reference,
        down_kernel,
        lambda: down_inputs(128, 256),
        lambda: down_inputs(96, 96),
        {"free": {"x": "tokens inner", "w": "experts hidden inner", "ids": "tokens"}},
    ),
    Bug(
        "group_scales_read_unsigned",
        GITHUB + "vllm-project/vllm/issues/48905",
        "Group scales are stored as signed 16-bit fractions of the largest and loaded as "
        "unsigned, so a negative one becomes large and positive.",
        packed_reference,
        packed_kernel,
        lambda: packed_inputs(0.01 + 0.02 * rand(4, 2, 64)),
        lambda: packed_inputs(0.02 * randn(4, 2, 64)),
        {"free": {"a": "m k", "a_scale": "m _", "codes": "k n", "scales": "groups n"}},
    ),
    Bug(
        "group_rounded_up_to_whole_blocks",
        GITHUB + "deepspeedai/DeepSpeed/pull/3433",
        "Each scale is given a whole number of blocks of several rows, so groups that do not fill "
        "their blocks reach into the rows of the next.",
        restore_reference,
        restore_kernel,
        lambda: restore_inputs(128, 256, 4),
        lambda: restore_inputs(48, 768, 8),
        {"free": {"codes": "rows cols", "scales": "groups"}},
    ),
]
