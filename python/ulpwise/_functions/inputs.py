"""Tensors like an example: with other values, sizes or strides."""

from collections.abc import Sequence
from typing import Any

import torch

from .. import _core
from .._arrays import memory_of, to_numpy
from .._core import BadInput

STRIDES = ["example", "padded", "transposed"]


def generated(like: Any, family: str, name: str, seed: int) -> Any:
    """A row-major tensor from a family of inputs."""
    made = torch.empty(like.shape, dtype=like.dtype, device="cpu")
    _core.fill(memory_of(name, to_numpy(made)), family, name, seed, 1, 0)
    return made.to(like.device)


def resized(x: Any, extents: Sequence[int | None]) -> Any:
    """It repeats its elements, so indices and masks stay valid."""
    for dim, extent in enumerate(extents):
        if extent is not None and extent != x.shape[dim]:
            x = x.index_select(dim, torch.arange(extent, device=x.device) % x.shape[dim])
    return x


def filled(x: Any, name: str, family: str, seed: int, magnitude: float, offset: float) -> Any:
    """A family takes the example's rms, and its sign if it has no negative element."""
    values = x.double()
    size = float(values.nan_to_num(0, 0, 0).square().mean().sqrt()) or 1.0
    if family != "example":
        made = generated(
            values, "normal" if family in ("outliers", "signed") else family, name, seed
        )
        if family == "outliers":
            made.view(-1)[seed % 61 :: 61] *= 30
        made = made if family.startswith("integers") else made * size
        is_signed = family == "signed" or (values < 0).any()
        values = torch.where(values.isfinite(), made if is_signed else made.abs(), values)
    elif (magnitude, offset) == (1, 0):
        return x
    largest = torch.finfo(x.dtype).max
    scaled = (values * magnitude + offset * size * magnitude).clamp(-largest, largest)
    return torch.where(values.isfinite(), scaled, values).to(x.dtype)


def laid_out(x: Any, strides: str) -> Any:
    if strides not in STRIDES:
        raise BadInput(f"unknown strides '{strides}'; choose from {', '.join(STRIDES)}")
    if strides == "example" or x.ndim < 2:
        return x
    if strides == "transposed":
        return x.mT.contiguous().mT
    poison = float("nan") if x.is_floating_point() else 0
    return x.new_full((*x.shape[:-1], x.shape[-1] + 8), poison)[..., :-8].copy_(x)
