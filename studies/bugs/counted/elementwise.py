"""Pointwise functions, fills, casts and scales."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, rand, randint, randn


def power_reference(x: Tensor, exponent: float) -> Tensor:
    return x**exponent


def power_kernel(x: Tensor, exponent: float, *, bug: bool = False) -> Tensor:
    if bug:
        return (exponent * x.double().log2()).exp2().to(x.dtype)
    return x.float().pow(exponent).to(x.dtype)


def erfinv_reference(x: Tensor) -> Tensor:
    return x.erfinv()


def erfinv_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    dense = x.contiguous()
    if bug:
        dense = dense.as_strided(dense.shape, dense.stride(), 0)
    return dense.float().erfinv().to(x.dtype)


def fill_reference(x: Tensor, value: int) -> None:
    x.fill_(value)


def fill_kernel(x: Tensor, value: int, *, bug: bool = False) -> None:
    if x.element_size() > 1 or not x.is_contiguous():
        x.fill_(value)
        return
    start, whole = int(x.storage_offset()), x.numel() // 4 * 4
    x.as_strided((whole,), (1,), start - start % 4 if bug else start).fill_(value)
    x.view(-1)[whole:].fill_(value)


def widen_reference(x: Tensor) -> Tensor:
    return x.to(torch.float32)


def widen_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    return (x.view(torch.int8) if bug and x.dtype == torch.uint8 else x).float().clone()


def exponent_reference(x: Tensor) -> Tensor:
    """The E8M0 scale of each 32 values for MXFP4. A mantissa from 1.75 up rounds upward."""
    top = x.double().unflatten(1, (-1, 32)).abs().amax(-1)
    mantissa, exponent = torch.frexp(top)
    biased = exponent + 126 + (mantissa >= 0.875).int()
    return (biased - 2).clamp(min=0).masked_fill(top == 0, 0).to(torch.uint8)


def exponent_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    assert x.shape[1] % 32 == 0 and x.float().isfinite().all()
    top = x.float().unflatten(1, (-1, 32)).abs().amax(-1)
    if bug:
        return ((top / 6).view(torch.int32) >> 23).to(torch.uint8)
    return (((top.view(torch.int32) + (1 << 21)) >> 23) - 2).clamp(min=0).to(torch.uint8)


BUGS = [
    Bug(
        "power_through_log_of_negative_base",
        GITHUB + "apache/mxnet/issues/9455",
        "The power is formed from the base's logarithm, so a negative base gives NaN even when "
        "the exponent is whole.",
        power_reference,
        power_kernel,
        lambda: (rand(1, 1024) + 0.5, 2.0),
        lambda: (randn(1, 64), 2.0),
        {"free": {"x": "n"}},
    ),
    Bug(
        "slice_read_from_start_of_storage",
        GITHUB + "pytorch/pytorch/pull/105801",
        "The buffer is bound without the view's offset, so a contiguous slice is read from where "
        "its storage begins.",
        erfinv_reference,
        erfinv_kernel,
        lambda: (1.8 * rand(1, 1024) - 0.9,),
        lambda: ((1.8 * rand(1, 64) - 0.9)[2:],),
        {"free": {"x": "n"}},
    ),
    Bug(
        "byte_vectors_stored_at_aligned_address",
        GITHUB + "pytorch/pytorch/pull/183672",
        "Bytes are stored four at a time, and in a view that starts off a four-byte boundary each "
        "such store slips back to the boundary.",
        fill_reference,
        fill_kernel,
        lambda: (torch.zeros(1024, dtype=torch.uint8), 7),
        lambda: (torch.zeros(65, dtype=torch.uint8)[1:], 7),
        {"free": {"x": "n"}},
    ),
    Bug(
        "unsigned_widened_as_signed",
        GITHUB + "NVIDIA/numba-cuda-mlir/issues/290",
        "Unsigned integers go through the signed conversion, so those with the top bit set become "
        "negative reals.",
        widen_reference,
        widen_kernel,
        lambda: (randint(1, 256, 1024).to(torch.uint8),),
        lambda: (torch.arange(190, 210).to(torch.uint8),),
        {"free": {"x": "n"}},
    ),
    Bug(
        "scale_exponent_taken_after_dividing",
        GITHUB + "vllm-project/vllm/pull/43557",
        "The block's maximum is divided by six before its exponent is cut out, which for many "
        "mantissas makes the scale half of what it should be.",
        exponent_reference,
        exponent_kernel,
        lambda: (randn(1, 16, 128, dtype=BF16),),
        lambda: (torch.full((2, 32), 5.5, dtype=BF16),),
        {"free": {"x": "rows cols"}},
    ),
]
