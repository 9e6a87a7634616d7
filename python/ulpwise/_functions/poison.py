"""Fills the memory that a kernel will be given by `torch.empty`, so that no old result is in it."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from .._arrays import synchronise
from .watch import bits_of

# One for each call. The first is NaN in nearly every type, and -1 in an integer. The second is
# large and finite, for a maximum that ignores NaN.
POISONS = (0xFF, 0x7B)

_M_PERTURB = -6  # From glibc's malloc.h.
_MALLOC_CACHE = 8  # glibc keeps up to 7 small blocks of a size aside, and does not perturb those.
_LARGEST_SMALL_BLOCK = 2**20  # PyTorch's GPU allocator has one pool up to this size, and one above.


def poison_bits(byte: int, x: Any) -> int:
    return int.from_bytes(bytes([byte]) * x.element_size(), "little", signed=True)


def holds_poison(x: Any, byte: int) -> Any:
    """glibc fills what is freed with the complement, and now and then hands that out as it is."""
    return (bits_of(x) == poison_bits(byte, x)) | (bits_of(x) == ~poison_bits(byte, x))


def _free_gpu_blocks() -> list[Any]:
    """Takes them all from the caching allocator. CUDA graphs' own pools are left alone."""
    if not torch.cuda.is_initialized() or torch.cuda.get_allocator_backend() != "native":
        return []
    wanted = []
    for segment in torch.cuda.memory_snapshot():
        for block in segment["blocks"]:
            if block["state"] == "inactive" and not any(segment["segment_pool_id"]):
                size = block["size"]
                piece = _LARGEST_SMALL_BLOCK if segment["segment_type"] == "small" else size
                place = segment["device"], segment["stream"]
                wanted += [(min(piece, size - at), *place) for at in range(0, size, piece)]
    blocks = []
    for size, device, handle in sorted(wanted, reverse=True):
        stream = torch.cuda.ExternalStream(handle, device) if handle else None
        with torch.cuda.stream(stream or torch.cuda.default_stream(device)):
            blocks.append(torch.empty(size, dtype=torch.uint8, device=f"cuda:{device}"))
    return blocks


def _fill_free_memory(byte: int, outputs: Sequence[Any]) -> None:
    synchronise()
    # Blocks for the outputs come first, or the allocator might fetch them unpoisoned.
    blocks = [
        torch.empty(y.nbytes, dtype=torch.uint8, device=y.device)
        for y in outputs
        for _ in range(_MALLOC_CACHE if y.is_cpu and y.nbytes < 2**16 else 1)
    ]
    blocks += _free_gpu_blocks()
    for block in blocks:
        block.fill_(byte)
    synchronise()


@contextlib.contextmanager
def poisoned(byte: int, outputs: Sequence[Any]) -> Iterator[None]:
    """For a call that will allocate tensors like `outputs`, and any others."""
    libc = ctypes.CDLL(None)
    # malloc then fills each block with the low byte's complement. Zero would switch that off.
    libc.mallopt(_M_PERTURB, 0x100 | byte ^ 0xFF)
    try:
        _fill_free_memory(byte, outputs)
        yield
    finally:
        libc.mallopt(_M_PERTURB, 0)
