"""Fills the memory that a kernel will be given by `torch.empty`, so that no old result is in it."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .._arrays import synchronise
from .storage import bytes_behind
from .trees import Function, name_of
from .watch import Fault, bits_of

# One for each call. The first is NaN in nearly every type, and -1 in an integer. The second is
# large and finite, for a maximum that ignores NaN.
POISONS = (0xFF, 0x7B)

_M_PERTURB = -6  # From glibc's malloc.h.
_MALLOC_CACHE = 8  # glibc keeps up to 7 small blocks of a size aside, and does not perturb those.
_LARGEST_SMALL_BLOCK = 2**20  # PyTorch's GPU allocator has one pool up to this size, and one above.
_ALLOCATORS = ("empty", "empty_like", "new_empty", "zeros", "zeros_like", "new_zeros")
_GUARD_BYTES, _GUARD_BYTE, _MOST_GUARDED = 4096, 0xA5, 32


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


class Guards(TorchFunctionMode):  # type: ignore[misc]
    """Puts known bytes after each tensor that a kernel allocates, to show a write past its end."""

    def __init__(self) -> None:
        super().__init__()
        self._guarded: list[tuple[Any, Any, int]] = []  # With its first shape, and its bytes.

    def __torch_function__(self, func: Function, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        y = func(*args, **(kwargs or {}))
        if torch.compiler.is_compiling() or name_of(func) not in _ALLOCATORS:
            return y
        is_plain = type(y) is torch.Tensor and y.layout == torch.strided and not y.is_meta
        if is_plain and "out" not in (kwargs or {}) and len(self._guarded) < _MOST_GUARDED:
            y.untyped_storage().resize_(y.nbytes + _GUARD_BYTES)
            bytes_behind(y)[y.nbytes :].fill_(_GUARD_BYTE)
            self._guarded.append((y, y.shape, y.nbytes))
        return y

    def faults(self) -> Iterator[Fault]:
        for y, shape, size in self._guarded:
            if y.shape == shape and (bytes_behind(y)[size:][:_GUARD_BYTES] != _GUARD_BYTE).any():
                evidence = f"it writes past the end of its own tensor of shape {tuple(shape)}"
                yield "out-of-bounds-write", evidence
