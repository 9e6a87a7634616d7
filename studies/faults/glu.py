"""Gated linear units, forward and backward."""

import math
from typing import Any

import torch

from . import BF16, FP16, FP32, Capture, normal


def activations(case: str, fault: str) -> Capture:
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


def silu_backward(case: str, fault: str) -> Capture:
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


def vectorised(case: str, fault: str) -> Capture:
    gelu = case == "silu_for_gelu"
    width = 512 if gelu else 428
    given: dict[str, Any] = {"x": normal(BF16, 24, width, std=1.5), "up": normal(BF16, 24, width)}
    x = given["x"].float()
    gate = 0.5 * torch.erfc(-x / math.sqrt(2)) if gelu and not fault else x.sigmoid()
    y = x * gate * given["up"].float()
    if fault == "vector_tail_unwritten":
        y[:, width // 8 * 8 :] = 0
    return "glu", given | {"activation": "gelu-erf" if gelu else "silu", "y": y.to(BF16)}


def closed_form_backward(case: str, fault: str) -> Capture:
    x, up, dy = (normal(FP32, 24, 384, std=1.5) for _ in range(3))
    gate, grown = x.sigmoid(), (-x).exp()
    slope = gate * (1 + x * (-x).sigmoid())
    if fault == "slope_lacks_parentheses":
        slope = 1 + grown + x * grown / (1 + grown).square()
    return "glu-backward", {"x": x, "up": up, "dy": dy, "dx": dy * up * slope, "dup": dy * x * gate}


def from_one_tensor(case: str, fault: str) -> Capture:
    tanh = case == "tanh_by_overflowing_exponentials"
    dtype = FP32 if tanh else BF16
    fused = normal(dtype, 48, 704, std=4 if tanh else 1.5)
    given = {"x": fused[:, :256].contiguous(), "up": fused[:, 256:512].contiguous()}
    if fault == "row_pitch_assumed_dense":
        fused = fused.as_strided((48, 512), (512, 1))
    x, up = fused[:, :256].float(), fused[:, 256:512].float()
    y = x * x.sigmoid() * up
    if tanh:
        u = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
        y = x * (2 * u).sigmoid() * up
        if fault:
            y = 0.5 * x * (1 + (u.exp() - (-u).exp()) / (u.exp() + (-u).exp())) * up
    if fault == "activation_of_the_product":
        y = torch.nn.functional.silu(x * up)
    if fault == "store_tiled_for_twice_the_width":
        y = y.view(48, 8, 2, 16)[:, :, [0, 0]].reshape(48, 256)
    return "glu", given | {"activation": "gelu-tanh" if tanh else "silu", "y": y.to(dtype)}


def gelu_backward(case: str, fault: str) -> Capture:
    x, up, dy = (normal(FP32, 48, 256) for _ in range(3))
    x[torch.rand(48, 256) < 0.01] = 0
    cdf = 0.5 * torch.special.erfc(-x / math.sqrt(2))
    gelu = x * cdf
    slope = (gelu / x if fault else cdf) + x * (-0.5 * x * x).exp() / math.sqrt(2 * math.pi)
    given = {"x": x, "up": up, "dy": dy, "activation": "gelu-erf"}
    return "glu-backward", given | {"dx": dy * up * slope, "dup": dy * gelu}
