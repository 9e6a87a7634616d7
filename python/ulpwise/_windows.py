"""The bytes in and around a strided view, at a cost that follows its elements and not its span."""

import math
import mmap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

WIDEST_MARGIN = 1 << 16
_MAP_NORESERVE = 0x4000  # Python names it only from 3.13 on.


class Window(NamedTuple):
    """In bytes. Its last axis is dense."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @property
    def end(self) -> int:
        steps = zip(self.shape, self.strides, strict=True)
        return self.offset + sum((extent - 1) * step for extent, step in steps) + 1

    def of(self, memory: Any) -> Any:
        """`memory` is a row of bytes, in NumPy or PyTorch."""
        if isinstance(memory, np.ndarray):
            return np.ndarray(self.shape, memory.dtype, memory, self.offset, self.strides)
        return memory.as_strided(self.shape, self.strides, self.offset)


def allowance(element_bytes: int) -> int:
    """How much memory is copied for a view of so many bytes, gaps included."""
    return max(64 << 20, 4 * element_bytes)


def windows_of(
    shape: Sequence[int],
    strides: Sequence[int],
    itemsize: int,
    offset: int,
    memory_bytes: int,
    least_gap: int = mmap.PAGESIZE,
) -> list[Window]:
    """They hold every element, the gaps of as many inner axes as the allowance admits, and margins.

    `strides` and `offset` count elements. Gaps of under `least_gap` bytes are always held.
    """
    count, run = math.prod(shape), itemsize
    if count == 0:
        return []
    allowed = allowance(count * itemsize)
    axes = sorted((step * itemsize, n) for step, n in zip(strides, shape, strict=True) if n > 1)
    margin = WIDEST_MARGIN
    while axes:
        step, extent = axes[0]
        longer = run + (extent - 1) * step
        if step - run >= least_gap and count // extent * longer > allowed:
            margin = max(0, min(margin, (min(step, allowed // count) - run) // 2))
            break
        count, run, axes = count // extent, longer, axes[1:]

    # The first and the last slice may have no room for a margin, which must not cost the others'.
    *inner, (step, extent) = axes or [(0, 1)]
    steps = (step, *(each for each, _ in reversed(inner)), 1)
    edges = sorted({0, 1, extent - 1, extent})
    windows = []
    for first, end in zip(edges, edges[1:], strict=False):
        outer = (end - first, *(n for _, n in reversed(inner)))
        bare = Window((*outer, run), steps, offset * itemsize + first * step)
        before, after = min(margin, bare.offset), min(margin, memory_bytes - bare.end)
        windows.append(Window((*outer, before + run + after), steps, bare.offset - before))
    return windows


def untouched_zeros(count: int) -> NDArray[np.uint8]:
    """Only the pages that are written take memory."""
    pages = mmap.mmap(-1, max(count, 1), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    return np.frombuffer(pages, np.uint8)[:count]
