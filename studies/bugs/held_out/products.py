"""Batched and quantised matrix products."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import FP16, GITHUB, Inputs, load, rand, randint, randn, tiled_product


def matmul_reference(a: Tensor, b: Tensor) -> Tensor:
    return (a.float() @ b.float()).to(a.dtype)


def walked(x: Tensor) -> Tensor:
    """The matrices that lie one step of the innermost batch axis apart."""
    matrix = torch.arange(x.shape[:-2].numel())[:, None, None] * x.stride(-3)
    rows = torch.arange(x.shape[-2])[:, None] * x.stride(-2)
    return load(x, matrix + rows + torch.arange(x.shape[-1]) * x.stride(-1)).view(x.shape)


def strided_kernel(a: Tensor, b: Tensor, *, bug: bool = False) -> Tensor:
    assert a.shape[:-2] == b.shape[:-2] and a.shape[-1] == b.shape[-2]
    if bug:
        a, b = walked(a), walked(b)
    return tiled_product(a, b).to(a.dtype)


def broadcast_kernel(a: Tensor, b: Tensor, *, bug: bool = False) -> Tensor:
    assert a.shape[-1] == b.shape[-2]
    (batch,) = torch.broadcast_shapes(a.shape[:1], b.shape[:1])
    out = torch.empty(batch, a.shape[1], b.shape[2], dtype=a.dtype)
    for i in range(len(a) if bug else batch):
        out[i] = tiled_product(a[i % len(a)], b[i % len(b)])
    return out


def int4_reference(x: Tensor, codes: Tensor, zeros: Tensor, scales: Tensor) -> Tensor:
    """x is [rows, groups, size], and the codes are [groups, size, columns]."""
    w = (codes.float() - zeros.float()[:, None]) * scales.float()[:, None]
    return (x.float().flatten(1) @ w.flatten(0, 1)).to(x.dtype)


def int4_kernel(
    x: Tensor, codes: Tensor, zeros: Tensor, scales: Tensor, *, bug: bool = False
) -> Tensor:
    size = x.shape[-1]
    assert size in (32, 64, 128, 256)
    tile = 64 if bug else min(64, size)
    a, b = x.float().flatten(1), codes.float().flatten(0, 1)
    total = torch.zeros(len(a), b.shape[1])
    for start in range(0, len(b), tile):
        group, span = start // size, slice(start, start + tile)
        total += a[:, span] @ ((b[span] - zeros[group].float()) * scales[group].float())
    return total.to(x.dtype)


def int4_inputs(groups: int, size: int) -> Inputs:
    codes, zeros = randint(2, 16, groups, size, 32).byte(), randint(3, 16, groups, 32).byte()
    scales = (0.01 + 0.02 * rand(4, groups, 32)).half()
    return randn(1, 16, groups, size, dtype=FP16), codes, zeros, scales


BUGS = [
    Bug(
        "batch_axes_share_one_stride",
        GITHUB + "gradium-ai/xn/pull/50",
        "All batch axes are walked with the innermost one's stride, so a view with heads and "
        "tokens transposed is misread after its first sequence.",
        matmul_reference,
        strided_kernel,
        lambda: (randn(1, 2, 4, 32, 64), randn(2, 2, 4, 64, 32)),
        lambda: (randn(1, 2, 8, 4, 16).transpose(1, 2), randn(2, 2, 4, 16, 8)),
        {"free": {"a": "batch heads m k", "b": "batch heads k n"}},
        set="held-out-causes",
    ),
    Bug(
        "batch_of_first_operand",
        GITHUB + "openvinotoolkit/openvino/pull/37499",
        "The number of products is the first operand's batch size, so when that one is broadcast "
        "only the first product is written.",
        matmul_reference,
        broadcast_kernel,
        lambda: (randn(1, 4, 32, 64, dtype=FP16), randn(2, 4, 64, 32, dtype=FP16)),
        lambda: (randn(1, 1, 8, 16, dtype=FP16), randn(2, 3, 16, 8, dtype=FP16)),
        {"free": {"a": "batch m k", "b": "batch k n"}},
        set="held-out-search",
    ),
    Bug(
        "tile_wider_than_group",
        GITHUB + "vllm-project/vllm/pull/39705",
        "Each tile of K loads one group's scales and zero points, so with groups smaller than the "
        "tile its later rows get the first group's.",
        int4_reference,
        int4_kernel,
        lambda: int4_inputs(2, 128),
        lambda: int4_inputs(4, 32),
        {
            "free": {
                "x": "rows groups _",
                "codes": "groups _ _",
                "zeros": "groups _",
                "scales": "groups _",
            },
            "fixed": ["codes", "zeros"],
        },
        set="held-out-causes",
    ),
]
