"""Rotary position embeddings, forward and backward."""

from typing import Any

import torch
from torch import Tensor

from . import BF16, FP16, FP32, Capture, normal


def from_a_base(case: str, fault: str) -> Capture:
    dtype, heads, length, rotary, base = {
        "angles_in_fp16": (FP16, 1, 1024, 64, 1e4),
        "frequencies_of_whole_head": (BF16, 4, 96, 32, 1e4),
        "head_used_as_position": (FP32, 8, 48, 64, 1e4),
        "backward_keeps_sin_sign": (FP32, 4, 64, 64, 1e4),
        "backward_default_base": (BF16, 4, 128, 64, 5e5),
    }[case]
    backward, pairs = case.startswith("backward"), rotary // 2
    given: dict[str, Any] = {"x": normal(dtype, 1, heads, length, 64)}
    if backward:
        given["dy"] = normal(dtype, 1, heads, length, 64)
    used_base = 1e4 if fault == "backward_default_base" else base
    divisor = 32 if fault == "frequencies_of_whole_head" else pairs
    frequencies = (used_base ** (-torch.arange(pairs).double() / divisor)).float()
    angles = torch.arange(length)[:, None] * frequencies
    if fault == "angles_in_fp16":
        angles = angles.half().float()
    cos, sin = angles.cos(), angles.sin()
    if dtype == FP32:
        given |= {"cos": cos, "sin": sin}
    else:
        given |= {"base": base, "rotary_dim": rotary}
    if fault == "head_used_as_position":
        cos, sin = cos[:heads, None], sin[:heads, None]
    if backward and fault != "backward_keeps_sin_sign":
        sin = -sin
    first, second = slice(0, pairs), slice(pairs, rotary)
    if case == "backward_keeps_sin_sign":
        given["pairs"] = "adjacent"
        first, second = slice(0, rotary, 2), slice(1, rotary, 2)
    x = given["dy" if backward else "x"].float()
    y = x.clone()
    y[..., first] = x[..., first] * cos - x[..., second] * sin
    y[..., second] = x[..., second] * cos + x[..., first] * sin
    if backward:
        return "rope-backward", given | {"dx": y.to(dtype)}
    return "rope", given | {"y": y.to(dtype)}


def from_a_joint_table(case: str, fault: str) -> Capture:
    dtype, shape, pairs = {
        "halves_for_adjacent_pairs": (BF16, (1, 4, 48, 64), 32),
        "sines_at_padded_offset": (BF16, (1, 2, 48, 128), 48),
        "only_first_batch_rotated": (FP16, (4, 8, 1, 64), 32),
        "position_offset_ignored": (FP16, (2, 4, 16, 64), 32),
        "second_half_from_keys": (FP32, (1, 4, 48, 64), 32),
    }[case]
    angles = torch.arange(256)[:, None] * 1e4 ** (-torch.arange(pairs) / pairs)
    stored, length = normal(dtype, *shape), shape[2]
    cache = torch.cat([angles.cos(), angles.sin()], -1)
    start = 137 if case in ("only_first_batch_rotated", "position_offset_ignored") else 0
    given: dict[str, Any] = {"x": stored}
    if start:
        given["positions"] = (start + torch.arange(length)).repeat(shape[0], 1)
    tables = cache if start else cache[:length]
    given |= {"cos": tables[:, :pairs].contiguous(), "sin": tables[:, pairs:].contiguous()}
    if case == "halves_for_adjacent_pairs":
        given["pairs"] = "adjacent"

    positions = torch.arange(length) + (0 if fault == "position_offset_ignored" else start)
    at = positions[:, None] * 2 * pairs + torch.arange(pairs)
    cos, sin = cache.take(at), cache.take(at + (64 if fault == "sines_at_padded_offset" else pairs))
    first, second = slice(0, pairs), slice(pairs, 2 * pairs)
    if "pairs" in given and not fault:
        first, second = slice(0, None, 2), slice(1, None, 2)
    x = stored.float()
    other = normal(FP32, *shape) if fault == "second_half_from_keys" else x
    y = x.clone()
    y[..., first] = x[..., first] * cos - x[..., second] * sin
    y[..., second] = other[..., second] * cos + other[..., first] * sin
    if fault == "only_first_batch_rotated":
        y[1:] = x[1:]
    return "rope", given | {"y": y.to(dtype)}


def tables(length: int, pairs: int) -> tuple[Tensor, Tensor]:
    angle = torch.arange(length)[:, None] * 1e4 ** (-torch.arange(pairs) / pairs)
    return angle.cos(), angle.sin()


def turn(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second, rest = x.float().tensor_split([cos.shape[-1], 2 * cos.shape[-1]], -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], -1)


def interleave(x: Tensor) -> Tensor:
    return torch.stack(x.chunk(2, -1), -1).flatten(-2)


def separate(x: Tensor) -> Tensor:
    return torch.cat([x[..., ::2], x[..., 1::2]], -1)


def from_tables(case: str, fault: str) -> Capture:
    x = normal(BF16, 2, 4, 48, 128 if case == "whole_head_rotated" else 64)
    cos, sin = tables(49, 32)
    y = turn(x, cos[:48], sin[:48])
    if fault == "whole_head_rotated":
        cache = torch.cat([cos, sin], -1)
        y = turn(x, cache[:48], cache[1:])
    if fault == "adjacent_pairs_for_halves":
        y = interleave(turn(separate(x), cos[:48], sin[:48]))
    return "rope", {"x": x, "cos": cos[:48], "sin": sin[:48], "y": y.to(BF16)}


def decode(case: str, fault: str) -> Capture:
    x, (cos, sin) = normal(FP16, 4, 1, 8, 64), tables(128, 32)
    positions = torch.tensor([[17], [90], [5], [63]])
    rows = positions[..., None] + (torch.arange(8) if fault else 0)
    given = {"x": x, "cos": cos, "sin": sin, "positions": positions, "layout": "bshd"}
    return "rope", given | {"y": turn(x, cos[rows], sin[rows]).half()}


def in_place_backward(case: str, fault: str) -> Capture:
    x, dy, (cos, sin) = normal(BF16, 2, 4, 48, 64), normal(BF16, 2, 4, 48, 64), tables(48, 32)
    buffer = separate(dy)
    dx = interleave(turn(buffer, cos, -sin)).to(BF16)
    if fault:
        # In some rows the warp with the first 16 pairs stores before the other has loaded.
        late = torch.rand(2, 4, 48) < 0.1
        buffer[..., :32] = dx[..., :32]
        raced = interleave(turn(buffer, cos, -sin)).to(BF16)
        dx = torch.where(late[..., None] & (torch.arange(64) >= 32), raced, dx)
    given = {"x": x, "dy": dy, "cos": cos, "sin": sin, "pairs": "adjacent"}
    return "rope-backward", given | {"dx": dx}
