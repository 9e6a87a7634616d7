"""Elementwise operators, products and solves."""

import functools
import math
from typing import Any

import torch

from .table import PARTS, aten, stands_for, widened

PARTS["copysign"] = lambda x, y: torch.where(torch.as_tensor(y).signbit(), -x.abs(), x.abs()).to(
    torch.result_type(x, y * 1.0)
)
PARTS["fmax"] = lambda x, y: torch.where(x.isnan(), y, torch.where(y.isnan(), x, x.maximum(y)))
PARTS["fmin"] = lambda x, y: torch.where(x.isnan(), y, torch.where(y.isnan(), x, x.minimum(y)))
PARTS["angle"] = lambda x: torch.where(x.isnan(), x, (x < 0) * torch.full_like(x * 1.0, math.pi))
PARTS["miopen_batch_norm"] = aten.native_batch_norm


@stands_for("rrelu_with_noise")
def _rrelu(x: Any, _noise: Any, low: float, high: float, is_training: bool, _generator: Any) -> Any:
    return NotImplemented if is_training else torch.nn.functional.leaky_relu(x, (low + high) / 2)


@stands_for("frexp")
def _fraction_and_exponent(x: Any) -> Any:
    """From the bits, in fp32. Its subnormals are scaled into range first."""
    if x.dtype == torch.float64:
        return NotImplemented
    is_tiny, is_plain = x.abs() < 2.0**-64, x.isfinite() & (x != 0)
    bits = torch.where(is_tiny, x.float() * 2.0**64, x.float()).view(torch.int32)
    fraction = (bits & ~0x7F800000 | 0x3F000000).view(torch.float32).to(x.dtype)
    exponent = (bits >> 23 & 0xFF) - 126 - 64 * is_tiny.int()
    return torch.where(is_plain, fraction, x), exponent * is_plain


@stands_for("round")
def _round(x: Any, decimals: int = 0) -> Any:
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return ((widened(x) / scale).round() * scale).to(x.dtype)
    return ((widened(x) * scale).round() / scale).to(x.dtype) if decimals else NotImplemented


def _on_truths(way: str, *operands: Any) -> Any:
    are_truths = all(getattr(x, "dtype", None) == torch.bool for x in operands)
    return getattr(torch, f"logical_{way}")(*operands) if are_truths else NotImplemented


for _name in ("not", "and", "or", "xor"):
    PARTS[f"bitwise_{_name}"] = functools.partial(_on_truths, _name)
for _name, _of_two in (("max", torch.maximum), ("min", torch.minimum)):
    PARTS[_name] = lambda x, y=None, _keeps=False, of_two=_of_two: (
        of_two(x, y) if torch.is_tensor(y) else NotImplemented
    )


# Linear algebra.


@stands_for("linalg_solve_triangular")
def _solve(a: Any, b: Any, upper: bool, left: bool, has_unit_diagonal: bool) -> Any:
    """By substitution, whose errors are those of any blocked form."""
    if not left:
        return _solve(a.mT, b.mT, not upper, True, has_unit_diagonal).mT
    if upper:
        return _solve(a.flip(-1, -2), b.flip(-2), False, True, has_unit_diagonal).flip(-2)
    x = b.new_zeros(*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    for i in range(b.shape[-2]):
        row = b[..., i, :] - (a[..., i, :i, None] * x[..., :i, :]).sum(-2) if i else b[..., 0, :]
        x[..., i, :] = row if has_unit_diagonal else row / a[..., i, i, None]
    return x


@stands_for("triangular_solve")
def _old_solve(b: Any, a: Any, upper: bool, transposes: bool, has_unit_diagonal: bool) -> Any:
    x = _solve(a.mT if transposes else a, b, upper != transposes, True, has_unit_diagonal)
    return x, a.expand(*x.shape[:-2], -1, -1).clone()


@stands_for("addbmm")
def _add_products(c: Any, a: Any, b: Any, beta: float, alpha: float) -> Any:
    total = c.expand(a.shape[1], b.shape[2]) * beta if beta else a.new_zeros(a.shape[1], b.shape[2])
    for left, right in zip(a, b, strict=True):
        total = torch.addmm(total, left, right, alpha=alpha)
    return total


@stands_for("_trilinear")
def _trilinear(*given: Any) -> Any:
    factors, added, summed = given[:3], given[3:6], given[6]
    x, y, z = (
        functools.reduce(torch.unsqueeze, sorted(dims), each)
        for each, dims in zip(factors, added, strict=True)
    )
    return (x * y * z).sum(summed)


PARTS["_cdist_forward"] = lambda x, y, p, _mode: torch.linalg.vector_norm(
    x[..., None, :] - y[..., None, :, :], p, -1
)


@stands_for("_pdist_forward")
def _pairwise(x: Any, p: float) -> Any:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)
