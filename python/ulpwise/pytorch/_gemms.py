"""PyTorch's products of matrices. Scales and 4-bit weights are first laid out as it wants them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .._kernels.kernel import Declined, kernel
from ._layers import glu, require_one_type

gemm_kernel = kernel("gemm", framework="torch")


def _require(condition: Any, reason: str) -> None:
    if not condition:
        raise Declined(reason)


@contextmanager
def _declining_refusals() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if re.search("(CUDA|HIP) error", str(error)) and "NOT_SUPPORTED" not in str(error):
            raise
        raise Declined(str(error).splitlines()[0]) from error


def _oriented(matrix: Any, is_transposed: bool) -> Any:
    return matrix.mT if is_transposed else matrix


@gemm_kernel
def matmul(a: Any, b: Any, trans_a: bool, trans_b: bool) -> Any:
    """Under PyTorch's flags as they stand, which may allow 16-bit partial sums or TF32."""
    require_one_type(a, b)
    _require(a.is_floating_point(), "integers go to int_matmul")
    return _oriented(a, trans_a) @ _oriented(b, trans_b)


@gemm_kernel
def int_matmul(a: Any, b: Any, trans_a: bool, trans_b: bool, out_dtype: Any) -> Any:
    """torch._int_mm."""
    types = a.dtype, b.dtype, out_dtype
    _require(types == (torch.int8, torch.int8, torch.int32), "it takes int8 and gives int32")
    with _declining_refusals():
        return torch._int_mm(_oriented(a, trans_a), _oriented(b, trans_b))


def _laid_out(scales: Any, height: int | None) -> Any:
    """Scales by line and block: of 1 x 128 by line first, and of 128 x 128 in padded rows."""
    _require(height in (None, 1, 128), "a block is 1 x 128 or 128 x 128")
    lines, blocks = scales.shape
    row = -(-blocks // 4) * 4
    room = scales.new_zeros(lines * row)
    return room.as_strided(scales.shape, (row, 1) if height == 128 else (1, lines)).copy_(scales)


@gemm_kernel
def scaled_matmul(
    a: Any, b: Any, trans_b: bool, a_scale: Any, b_scale: Any, bias: Any, out_dtype: Any,
    scale_block: int | None = None, scale_block_m: int | None = None,
    scale_block_n: int | None = None, fast_accum: bool = False,
) -> Any:  # fmt: skip
    """torch._scaled_mm."""
    b = _oriented(b, trans_b)
    _require(
        a.element_size() == 1 and out_dtype.itemsize > 1 and a.ndim == 2 and b.stride(0) == 1,
        "it takes two fp8 matrices, b column-major, and gives a wider result",
    )
    one = torch.ones((), device=a.device)
    a_scale, b_scale = (one if scale is None else scale for scale in (a_scale, b_scale))
    _require(a_scale.ndim == b_scale.ndim <= 2, "both scales must have one form")
    if a_scale.ndim == 1:
        a_scale, b_scale = a_scale[:, None], b_scale[None, :]
    elif a_scale.ndim == 2:
        _require(a.is_cuda and scale_block == 128, "it takes blocks of 128, on a GPU")
        a_scale = _laid_out(a_scale, scale_block_m)
        b_scale = _laid_out(b_scale.mT, scale_block_n).mT
    with _declining_refusals():
        return torch._scaled_mm(
            a, b, a_scale, b_scale, bias=bias, out_dtype=out_dtype, use_fast_accum=fast_accum
        )


@gemm_kernel
def grouped_matmul(
    a: Any, b: Any, trans_a: bool, trans_b: bool, m_offsets: Any, k_offsets: Any
) -> Any:
    """torch._grouped_mm."""
    offsets = k_offsets if m_offsets is None else m_offsets
    _require(offsets is not None and offsets[0] == 0, "it needs groups that start at 0")
    require_one_type(a, b)
    a, b = _oriented(a, trans_a), _oriented(b, trans_b)
    if a.is_cuda and (m_offsets is None or a.stride(1) != 1):
        _require((offsets * a.element_size() % 16 == 0).all(), "it asserts on unaligned groups")
    if a.is_cuda and m_offsets is None:
        _require(offsets.diff().all(), "some versions hang on a group with none of K")
    with _declining_refusals():
        return torch._grouped_mm(a, b, offsets[1:].to(torch.int32))


def _codes_from_zero(tensor: Any) -> Any:
    """4-bit integers as 0 to 15, which for int4 is 8 more than their value."""
    codes = tensor.view(torch.uint8) & 15
    return codes ^ 8 if tensor.dtype == torch.int4 else codes


@kernel("gemm", framework="torch", contract="dequantised-operands")
def int4_matmul(
    a: Any, b: Any, trans_b: bool, b_scale: Any, b_zero: Any, scale_block: int | None
) -> Any:
    """torch._weight_int4pack_mm, whose weight is (code - 8) * scale + offset."""
    _require(b.dtype in (torch.int4, torch.uint4) and a.ndim == 2, "it takes 4-bit weights")
    _require(b_scale is not None and b_scale.ndim == 2, "it takes a scale for each group")
    _require(a.is_floating_point() and a.element_size() > 1, "it takes wide activations")
    _require(b_zero is None or b_zero.dtype == b.dtype, "zero points must be like the weights")
    codes = _oriented(_codes_from_zero(b), not trans_b).contiguous()
    n, k = codes.shape
    _require(n % 16 == 0 and scale_block and k % scale_block == 0, "it takes whole tiles")
    zero = (8 if b.dtype == torch.int4 else 0) if b_zero is None else _codes_from_zero(b_zero).int()
    exact = torch.stack([b_scale.double(), (8 - zero) * b_scale.double()], -1)
    pairs = exact.to(a.dtype)
    _require((pairs == exact).all(), "its scales and offsets must be exact in the type of a")
    with _declining_refusals():
        if not a.is_cuda:
            packed = torch._convert_weight_to_int4pack_for_cpu(codes.int(), 2)
            return torch._weight_int4pack_mm_for_cpu(a, packed, scale_block, pairs)
        tiles = next((count for count in (8, 4) if k % (16 * count) == 0), 2)
        packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], tiles)
        return torch._weight_int4pack_mm(a, packed, scale_block, pairs)


@kernel("moe", framework="torch")
def moe(
    x: Any, routing: Any, routing_weights: Any, w_gate: Any, w_up: Any, w_down: Any, activation: str
) -> Any:
    """A loop over the experts, in eager calls."""
    require_one_type(x, w_gate, w_up, w_down)
    y = torch.zeros(x.shape, device=x.device)
    for expert in range(len(w_gate)):
        tokens, choices = torch.where(routing == expert)
        hidden = glu(x[tokens] @ w_gate[expert].mT, x[tokens] @ w_up[expert].mT, activation)
        weighted = (hidden @ w_down[expert].mT) * routing_weights[tokens, choices, None]
        y.index_add_(0, tokens, weighted.float())
    return y.to(x.dtype)
