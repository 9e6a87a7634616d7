"""Products, convolution, padding, scatters and sums."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, Inputs, cdiv, grid, load, randint, randn, tiled_product


def product_reference(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def product_kernel(a: Tensor, b: Tensor, *, bug: bool = False) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    out = tiled_product(a, b)
    rows, cols, depth = (cdiv(m, 96) - 1) * 96, (cdiv(n, 64) - 1) * 64, cdiv(k, 32) * 32
    if bug and rows > 0 and cols > 0:
        left = load(a.contiguous(), grid(rows, depth, k))
        out[:rows, :cols] = tiled_product(left, load(b.contiguous(), grid(depth, cols, n)))
    return out.to(a.dtype)


def convolution_reference(x: Tensor, weight: Tensor) -> Tensor:
    return F.conv2d(x, weight, padding=1)


def convolution_kernel(x: Tensor, weight: Tensor, *, bug: bool = False) -> Tensor:
    filters, _, high, wide = weight.shape
    taps = weight[0].numel()
    matrix = load(weight, grid(filters, taps, taps)) if bug else weight.reshape(filters, taps)
    out = matrix.float() @ F.unfold(x.float(), (high, wide), padding=1)
    return out.unflatten(2, (x.shape[2] + 3 - high, x.shape[3] + 3 - wide)).to(x.dtype)


def reflect_reference(x: Tensor, before: int, after: int) -> Tensor:
    """Pads the rows as ONNX and NumPy do, reflecting as often as it takes."""
    period = torch.cat([x, x.flip(1)[:, 1:-1]], 1)
    return period[:, torch.arange(-before, x.shape[1] + after) % period.shape[1]]


def reflect_kernel(x: Tensor, before: int, after: int, *, bug: bool = False) -> Tensor:
    rows, cols = x.shape
    assert before >= 0 and after >= 0
    place, period = torch.arange(-before, cols + after), 2 * (cols - 1)
    if bug:
        place = torch.where(place >= cols, period - place, place.abs())
    else:
        place = place.abs() % max(period, 1)
        place = torch.where(place >= cols, period - place, place)
    return load(x.contiguous(), (torch.arange(rows)[:, None] * cols + place).clamp(min=0))


def scatter_reference(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    return x.index_add(0, index, updates)


def scatter_kernel(x: Tensor, index: Tensor, updates: Tensor, *, bug: bool = False) -> Tensor:
    assert index.min() >= 0 and index.max() < len(x)
    total = torch.zeros(x.shape) if bug else x.float()
    return total.index_add(0, index, updates.float()).to(x.dtype)


def scatter_inputs(rows: int, count: int) -> Inputs:
    return randn(1, rows, 32), randint(2, rows, count), randn(3, count, 32)


def sum_reference(x: Tensor) -> Tensor:
    return x.sum()


def sum_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    whole = len(x) // 4 * 4
    total = x[:whole].float().reshape(-1, 4).sum(1).sum()
    return (total if bug else total + x[whole:].float().sum()).to(x.dtype)


BUGS = [
    Bug(
        "only_edge_tiles_check_the_depth",
        GITHUB + "Cjkkkk/CUDA_gemm/issues/6",
        "Loads are guarded only in the last row and column of tiles, so inner tiles read past the "
        "end of a depth that is no multiple of the step.",
        product_reference,
        product_kernel,
        lambda: (randn(1, 128, 128), randn(2, 128, 128)),
        lambda: (randn(1, 100, 100), randn(2, 100, 100)),
        {"free": {"a": "m k", "b": "k n"}},
    ),
    Bug(
        "packed_copy_of_filters_goes_unused",
        GITHUB + "huggingface/candle/pull/3836",
        "Strided filters are copied into a packed buffer, but the product is given the original "
        "and reads it as if it were packed.",
        convolution_reference,
        convolution_kernel,
        lambda: (randn(1, 2, 4, 16, 16), randn(2, 8, 4, 3, 3)),
        lambda: (randn(1, 2, 4, 8, 8), randn(2, 4, 8, 3, 3).transpose(0, 1)),
        {"free": {"x": "batch channels height width", "weight": "filters channels _ _"}},
    ),
    Bug(
        "padding_reflects_only_once",
        GITHUB + "microsoft/onnxruntime/pull/24202",
        "A coordinate is mirrored a single time, so padding as wide as the row or wider is read "
        "from outside the row.",
        reflect_reference,
        reflect_kernel,
        lambda: (randn(1, 8, 16), 2, 2),
        lambda: (randn(1, 3, 2), 2, 0),
        {"free": {"x": "rows cols"}},
    ),
    Bug(
        "scatter_add_assigns_its_totals",
        GITHUB + "ooples/AiDotNet.Tensors/pull/588",
        "The deterministic path borrows a kernel that assigns each row its total, which loses "
        "whatever the destination held.",
        scatter_reference,
        scatter_kernel,
        lambda: scatter_inputs(16, 24),
        lambda: scatter_inputs(5, 3),
        {"free": {"x": "rows size", "index": "count", "updates": "count size"}},
    ),
    Bug(
        "sum_omits_the_partial_vector",
        GITHUB + "NVIDIA/cccl/issues/2112",
        "Only whole vectors of four are added up, so up to three values at the end are left out.",
        sum_reference,
        sum_kernel,
        lambda: (randn(1, 1024),),
        lambda: (randn(1, 103),),
        {"free": {"x": "n"}},
    ),
]
