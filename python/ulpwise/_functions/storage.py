"""The memory behind a PyTorch tensor, of which a view may be a very small part."""

import copy
import mmap
from collections.abc import Sequence
from typing import Any

import torch

from .._windows import Window, allowance, untouched_zeros, windows_of


def bytes_behind(x: Any) -> Any:
    """Gaps included. Writing to it does not count as a change for autograd."""
    return torch.empty(0, dtype=torch.uint8, device=x.device).set_(x.untyped_storage())


def is_mostly_unused(views: Sequence[Any]) -> bool:
    """Of the one storage that they share."""
    used = sum(x.numel() * x.element_size() for x in views)
    return bool(views[0].untyped_storage().nbytes() > allowance(used))


def windows_around(x: Any, least_gap: int) -> list[Window]:
    size = x.untyped_storage().nbytes()
    return windows_of(x.shape, x.stride(), x.element_size(), x.storage_offset(), size, least_gap)


def blank_flags(views: Sequence[Any]) -> Any:
    """A False for each byte of their storage."""
    size = views[0].untyped_storage().nbytes()
    if is_mostly_unused(views):
        return torch.from_numpy(untouched_zeros(size).view(bool))
    return torch.zeros(size, dtype=torch.bool, device=views[0].device)


def with_same_strides(x: Any) -> Any:
    """A copy of a detached tensor, with its alignment and with what lies around its elements."""
    kind = type(x)
    if kind is not torch.Tensor and kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return with_same_strides(x.as_subclass(torch.Tensor)).as_subclass(kind)  # No deepcopy.
    is_plain = kind is torch.Tensor and x.layout == torch.strided and not x.is_nested
    is_plain = is_plain and not (x.is_meta or x.is_quantized or x.is_conj() or x.is_neg())
    if not is_plain or not x.numel() or not is_mostly_unused([x]):
        return copy.deepcopy(x)
    windows, source = windows_around(x, mmap.PAGESIZE), bytes_behind(x)
    start = windows[0].offset // mmap.PAGESIZE * mmap.PAGESIZE
    size = -(-(windows[-1].end - start) // x.element_size()) * x.element_size()
    memory = torch.from_numpy(untouched_zeros(size)) if x.is_cpu else source.new_empty(size)
    for window in windows:
        window._replace(offset=window.offset - start).of(memory).copy_(window.of(source))
    offset = x.storage_offset() - start // x.element_size()
    return x.new_empty(0).set_(memory.untyped_storage(), offset, x.shape, x.stride())
