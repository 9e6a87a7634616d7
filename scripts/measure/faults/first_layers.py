"""Faulty gated-unit and RoPE kernels, each with a sound twin.

`case` picks the inputs, and `fault` is either `case` or empty. A source is the public report that
suggested the fault; where it gives no mechanism, or another operation, the fault is adapted.
"""

import math
from typing import Any

import torch

Case = tuple[str, dict[str, Any]]
Fault = tuple[str, str, str, Any]
FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16


def entry(kernel: Any, name: str, truth: str, source: str) -> Fault:
    def make(faulty: bool) -> Case:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(sum(name.encode()))
            case: Case = kernel(name, name if faulty else "")
        return case

    return name, truth, "https://github.com/" + source, make


def normal(dtype: torch.dtype, *shape: int, std: float = 1, mean: float = 0) -> torch.Tensor:
    return (torch.randn(shape) * std + mean).to(dtype)


def glu(case: str, fault: str) -> Case:
    dtype, activation, std = {
        "tanh_by_exp_overflows": (FP16, "gelu-tanh", 4.0),
        "tanh_gelu_for_erf": (FP32, "gelu-erf", 1.5),
        "gate_and_up_swapped": (BF16, "silu", 1.5),
    }[case]
    given = {"x": normal(dtype, 24, 704, std=std), "up": normal(dtype, 24, 704)}
    x, up = given["x"].float(), given["up"].float()
    if fault == "gate_and_up_swapped":
        x, up = up, x
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    if activation == "silu":
        gate = x.sigmoid()
    elif fault == "tanh_by_exp_overflows":
        grown = (2 * inner).exp()
        gate = 0.5 * (1 + (grown - 1) / (grown + 1))
    elif activation == "gelu-tanh" or fault == "tanh_gelu_for_erf":
        gate = (2 * inner).sigmoid()
    else:
        gate = 0.5 * torch.erfc(-x / math.sqrt(2))
    return "glu", {**given, "activation": activation, "y": (x * gate * up).to(dtype)}


def glu_backward(case: str, fault: str) -> Case:
    dtype = BF16 if case == "silu_slope_overflows" else FP16
    given = {name: normal(dtype, 24, 512, std=1.5) for name in ("x", "up", "dy")}
    if case == "silu_slope_overflows":
        given["x"][:, ::64] *= 50
    x, up, dy = (given[name].float() for name in ("x", "up", "dy"))
    gate = x.sigmoid()
    rest = (-x).exp() * gate if fault == "silu_slope_overflows" else (-x).sigmoid()
    dx, dup = dy * up * gate * (1 + x * rest), dy * x * gate
    if fault == "all_rows_stored_to_first":
        dx, dup = (torch.cat([t[-1:], torch.zeros_like(t[1:])]) for t in (dx, dup))
    return "glu-backward", {**given, "dx": dx.to(dtype), "dup": dup.to(dtype)}


def rope(case: str, fault: str) -> Case:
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


FAULTS: list[Fault] = [
    entry(
        glu,
        "tanh_by_exp_overflows",
        "GELU's tanh is a quotient of exponentials, which overflow to inf/inf = NaN for x above"
        " about 10.",
        "intel/llm-scaler/pull/484",
    ),
    entry(
        glu,
        "tanh_gelu_for_erf",
        "The tanh approximation of GELU is used where the erf form was asked for.",
        "EricLBuehler/mistral.rs/pull/1867",
    ),
    entry(
        glu,
        "gate_and_up_swapped",
        "The activation is applied to up instead of x.",
        "ml-explore/mlx-lm/pull/767",
    ),
    entry(
        glu_backward,
        "silu_slope_overflows",
        "SiLU's slope multiplies exp(-x) by the sigmoid, which is inf times 0 = NaN for x below"
        " about -88.",
        "Lightning-AI/lightning-thunder/pull/2624",
    ),
    entry(
        glu_backward,
        "all_rows_stored_to_first",
        "Every row's gradients are stored to row 0, so it holds the last row's and the other "
        "rows stay zero.",
        "ByteDance-Seed/Triton-distributed/issues/180",
    ),
    entry(
        rope,
        "angles_in_fp16",
        "The angle, position times frequency, is rounded to fp16.",
        "EleutherAI/gpt-neox/issues/1003",
    ),
    entry(
        rope,
        "frequencies_of_whole_head",
        "The frequencies' exponent is divided by the head's width instead of the rotary width.",
        "pie-project/pie/pull/603",
    ),
    entry(
        rope,
        "head_used_as_position",
        "The tables are indexed by the head instead of the position in the sequence.",
        "mlfoundations/open_lm/issues/4",
    ),
    entry(
        rope,
        "backward_keeps_sin_sign",
        "The backward pass does not negate the sine, so it rotates forwards.",
        "ggml-org/llama.cpp/pull/11240",
    ),
    entry(
        rope,
        "backward_default_base",
        "The backward pass uses the default base of 10000 instead of 500000.",
        "ggml-org/llama.cpp/pull/3974",
    ),
]
