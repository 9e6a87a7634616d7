"""Matrix products, plain and quantised."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import BF16, FP16, GITHUB, Inputs, load, rand, randint, randn, tiled_product


def baddbmm_reference(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    return torch.baddbmm(bias.float(), a.float(), b.float(), beta=beta, alpha=alpha).to(a.dtype)


def baddbmm_kernel(
    bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float, *, bug: bool = False
) -> Tensor:
    total = alpha * tiled_product(a, b)
    return (total + beta * bias.float() if bug or beta != 0 else total).to(a.dtype)


def baddbmm_inputs(bias: Tensor, beta: float) -> Inputs:
    a, b = randn(1, 4, 32, 64, dtype=BF16), randn(2, 4, 64, 32, dtype=BF16)
    return bias.to(BF16), a, b, beta, 1.0


def split_reference(a: Tensor, b: Tensor) -> Tensor:
    return (a.float() @ b.float()).to(a.dtype)


def split_kernel(a: Tensor, b: Tensor, *, bug: bool = False) -> Tensor:
    owner = torch.arange(len(b)) // 32 % 4
    total = torch.zeros(len(a), b.shape[1], dtype=a.dtype if bug else torch.float32)
    for split in owner.unique().tolist():
        total += tiled_product(a[:, owner == split], b[owner == split]).to(total.dtype)
    return total.to(a.dtype)


def split_inputs(m: int, k: int) -> Inputs:
    return randn(1, m, k, dtype=FP16), randn(2, k, m, dtype=FP16)


def scaled_reference(x: Tensor, codes: Tensor, scales: Tensor, group: int) -> Tensor:
    """A group of -1 means one scale for each column."""
    w = codes.float() * scales.float().repeat_interleave(len(codes) if group == -1 else group, 0)
    return (x.float() @ w).to(x.dtype)


def scaled_kernel(
    x: Tensor, codes: Tensor, scales: Tensor, group: int, *, bug: bool = False
) -> Tensor:
    depth, width = codes.shape
    size = depth if group == -1 else group
    assert size * len(scales) == depth
    rows = scales.float()[torch.arange(depth) // size]
    if bug and group == -1:
        # After the first tile of 64 the pointer is before the scales, in another tensor's values.
        rows[64:] = torch.arange(depth * width).sin().view(depth, width)[64:]
    return tiled_product(x, codes.float() * rows).to(x.dtype)


def scaled_inputs(groups: int, group: int) -> Inputs:
    codes, scales = (
        (randint(2, 256, 256, 64) - 128).to(torch.int8),
        0.001 * (1 + rand(3, groups, 64)),
    )
    return randn(1, 8, 256, dtype=FP16), codes, scales.to(FP16), group


def int4_reference(x: Tensor, codes: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    """x is [m, groups, size], the codes [groups, size, n], and the others [groups, n]."""
    w = (codes.float() - zeros.float()[:, None]) * scales.float()[:, None]
    return (x.float().flatten(1) @ w.flatten(0, 1)).to(x.dtype)


def repacked_kernel(
    x: Tensor, codes: Tensor, scales: Tensor, zeros: Tensor, *, bug: bool = False
) -> Tensor:
    assert all(t.min() >= 0 and t.max() < 16 for t in (codes, zeros))
    points = (zeros.long() - 1) % 16 + 1 if bug else zeros
    w = (codes.float() - points.float()[:, None]) * scales.float()[:, None]
    return tiled_product(x.flatten(1), w.flatten(0, 1)).to(x.dtype)


def int4_kernel(
    x: Tensor, codes: Tensor, scales: Tensor, zeros: Tensor, *, bug: bool = False
) -> Tensor:
    groups, size, width = codes.shape
    assert size % 32 == 0 and all(t.min() >= 0 and t.max() < 16 for t in (codes, zeros))
    group = torch.arange(groups * size)[:, None] // (128 if bug else size)
    scale, zero = (
        load(t.contiguous(), group * width + torch.arange(width)) for t in (scales, zeros)
    )
    w = (codes.flatten(0, 1).float() - zero.float()) * scale.float()
    return tiled_product(x.flatten(1), w).to(x.dtype)


def int4_inputs(size: int, mean: float = 0) -> Inputs:
    w = 0.05 * (randn(2, 2, size, 64) + mean)
    low, high = w.amin(1).clamp(max=0), w.amax(1).clamp(min=0)
    scales = (high - low) / 15
    zeros = (-low / scales).round()
    codes = ((w / scales[:, None]).round() + zeros[:, None]).clamp(0, 15)
    return randn(1, 8, 2, size, dtype=FP16), codes.int(), scales.to(FP16), zeros.int()


def int4_axes(size: str) -> dict[str, str]:
    each_group = dict.fromkeys(["scales", "zeros"], "groups n")
    return {"x": f"m groups {size}", "codes": f"groups {size} n"} | each_group


BUGS = [
    Bug(
        "bias_read_when_beta_is_zero",
        GITHUB + "pytorch/pytorch/pull/194474",
        "The bias is multiplied by beta even if that is zero, so a NaN or an infinity in a bias "
        "that should be ignored reaches the result.",
        baddbmm_reference,
        baddbmm_kernel,
        lambda: baddbmm_inputs(randn(3, 4, 32, 32), 1.0),
        lambda: baddbmm_inputs(torch.full((4, 32, 32), torch.nan), 0.0),
        {"free": {"bias": "batch m n", "a": "batch m k", "b": "batch k n"}},
        set="fresh-b",
    ),
    Bug(
        "splits_added_in_half",
        GITHUB + "triton-lang/triton/issues/2630",
        "Each of four splits of K is rounded to the output's type and added to the output in that "
        "type.",
        split_reference,
        split_kernel,
        lambda: split_inputs(64, 256),
        lambda: split_inputs(32, 1024),
        {"free": {"a": "m k", "b": "k n"}},
        set="fresh-b",
    ),
    Bug(
        "group_of_minus_one_as_divisor",
        GITHUB + "vllm-project/vllm/pull/37329",
        "The group size of -1, which stands for a whole column, is divided by as it is, so the "
        "pointer to the scales moves backwards after the first tile.",
        scaled_reference,
        scaled_kernel,
        lambda: scaled_inputs(2, 128),
        lambda: scaled_inputs(1, -1),
        {"free": {"x": "m _", "codes": "_ n", "scales": "_ n"}},
        set="fresh-a",
    ),
    Bug(
        "zero_point_of_zero_wraps",
        GITHUB + "ModelCloud/GPTQModel/issues/2350",
        "Zero points are stored less one in four bits for the kernel, so a zero point of zero "
        "wraps round to the top of the range.",
        int4_reference,
        repacked_kernel,
        lambda: int4_inputs(128),
        lambda: int4_inputs(128, 3),
        {"free": int4_axes("_")},
        set="fresh-a",
    ),
    Bug(
        "group_size_taken_as_128",
        GITHUB + "mit-han-lab/llm-awq/issues/21",
        "The scales and zero points are looked up as if every group had 128 weights.",
        int4_reference,
        int4_kernel,
        lambda: int4_inputs(128),
        lambda: int4_inputs(256),
        {"free": int4_axes("size")},
        set="fresh-b",
    ),
]
