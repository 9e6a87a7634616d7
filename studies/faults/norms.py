"""RMSNorm and LayerNorm."""

from typing import Any

import torch
from torch import Tensor

from . import BF16, FP16, FP32, Capture, normal


def rms_with_features(case: str, fault: str) -> Capture:
    dtype = {"squares_overflow_fp16": FP16, "eps_scaled_by_max": FP32}.get(case, BF16)
    stored, eps = normal(dtype, 32, 1024), 1e-5
    if case in ("squares_overflow_fp16", "eps_scaled_by_max"):
        stored[:, 417] *= 200
    offset = 1.0 if case == "weight_offset_ignored" else 0.0
    weight = normal(dtype, 1024, std=0.2, mean=1 - offset)
    given: dict[str, Any] = {"x": stored, "weight": weight, "eps": eps, "weight_offset": offset}

    def store(value: Tensor) -> Tensor:
        if fault == "outputs_truncated":
            value = (value.view(torch.int32) & -65536).view(FP32)
        return value.to(dtype)

    x = stored.float()
    if case == "outputs_truncated":
        given["residual"] = normal(dtype, 32, 1024, std=2)
        x = x + given["residual"].float()
        given["residual_out"] = store(x)
    squares = (x * x).half().float() if fault == "squares_overflow_fp16" else x * x
    floor = eps * squares.amax(-1, keepdim=True) if fault == "eps_scaled_by_max" else eps
    gain = weight.float() + (0 if fault == "weight_offset_ignored" else offset)
    y = x * torch.rsqrt(squares.mean(-1, keepdim=True) + floor) * gain
    return "rms-norm", given | {"y": store(y)}


def layer_sums(case: str, fault: str) -> Capture:
    dtype, width, std, mean = {
        "padding_in_variance": (FP16, 768, 1.0, 0.5),
        "one_pass_variance": (FP32, 512, 1.0, 300.0),
        "eps_added_to_count": (FP32, 512, 0.02, 0.0),
    }[case]
    stored = normal(dtype, 32, width, std=std, mean=mean)
    weight, bias = normal(dtype, width, std=0.2, mean=1), normal(dtype, width, std=0.2)
    x = stored.float()
    centre = x.mean(-1, keepdim=True)
    summed = torch.nn.functional.pad(x, (0, 1024 - width)) if fault == "padding_in_variance" else x
    squares = (summed - centre).square().sum(-1, keepdim=True)
    variance = squares / width
    if fault == "one_pass_variance":
        variance = x.square().mean(-1, keepdim=True) - centre.square()
    under_root = squares / (width + 1e-5) if fault == "eps_added_to_count" else variance + 1e-5
    y = (x - centre) * under_root.rsqrt() * weight.float() + bias.float()
    return "layer-norm", {"x": stored, "weight": weight, "bias": bias, "y": y.to(dtype)}


def rms_in_two_passes(case: str, fault: str) -> Capture:
    dtype, width = (BF16, 49) if case == "padding_of_ones_in_squares" else (FP16, 256)
    stored, weight = normal(dtype, 32, width), normal(dtype, width, std=0.2, mean=1)
    x = stored.float()
    squares = x.square().sum(-1, keepdim=True)
    if fault == "padding_of_ones_in_squares":
        squares = squares + -width % 32
    if fault == "second_pass_ignores_stride":
        x = x.T.contiguous().as_strided(x.shape, (1, 1))
    y = x * (squares / width + 1e-6).rsqrt() * weight.float()
    return "rms-norm", {"x": stored, "weight": weight, "eps": 1e-6, "y": y.to(dtype)}


def layer_divisor(case: str, fault: str) -> Capture:
    width, std = (192, 1) if case == "unbiased_variance" else (512, 0.05)
    x = normal(FP32, 32, width, std=std)
    weight, bias = normal(FP32, width, std=0.2, mean=1), normal(FP32, width, std=0.2)
    centred = x - x.mean(-1, keepdim=True)
    variance = centred.square().sum(-1, keepdim=True) / (width - (fault == "unbiased_variance"))
    root = variance.sqrt() + 1e-5 if fault == "eps_outside_root" else (variance + 1e-5).sqrt()
    return "layer-norm", {
        "x": x,
        "weight": weight,
        "bias": bias,
        "y": centred / root * weight + bias,
    }


def rms_factor(case: str, fault: str) -> Capture:
    dtype, std = {
        "divided_by_reciprocal_root": (BF16, 2),
        "eps_added_to_rms": (FP32, 0.02),
        "stray_residual_added": (BF16, 1),
        "squares_summed_in_fp16": (FP16, 1),
    }[case]
    stored, weight = normal(dtype, 32, 768, std=std), normal(dtype, 768, std=0.2, mean=1)
    if case == "squares_summed_in_fp16":
        stored[::4, 130] = 8000
    x = stored.float()
    if fault == "stray_residual_added":
        x = x + normal(dtype, 32, 768, std=0.5).float()
    mean_square = x.square().mean(-1, keepdim=True)
    if fault == "squares_summed_in_fp16":
        terms = stored / 768 * stored
        terms = torch.nn.functional.pad(terms, (0, 256))
        while terms.shape[-1] > 1:
            terms = terms[:, ::2] + terms[:, 1::2]
        mean_square = terms.float()
    factor = (mean_square + 1e-5).rsqrt()
    if fault == "divided_by_reciprocal_root":
        factor = 1 / factor
    if fault == "eps_added_to_rms":
        factor = 1 / (mean_square.sqrt() + 1e-5)
    y = x * factor * weight.float()
    return "rms-norm", {"x": stored, "weight": weight, "eps": 1e-5, "y": y.to(dtype)}


def layer_variance(case: str, fault: str) -> Capture:
    std, mean = (1, 0.7) if case == "masked_lanes_in_variance" else (0.05, 100)
    x = normal(FP32, 32, 768, std=std, mean=mean)
    weight, bias = normal(FP32, 768, std=0.2, mean=1), normal(FP32, 768, std=0.2)
    centre = x.mean(-1, keepdim=True)
    variance = (x - centre).square().mean(-1, keepdim=True)
    if fault == "masked_lanes_in_variance":
        variance = variance + centre.square() * (1024 - 768) / 768
    if fault == "variance_from_raw_moments":
        variance = (x.square().mean(-1, keepdim=True) - centre.square()).clamp(min=0)
    y = (x - centre) * (variance + 1e-5).rsqrt() * weight + bias
    return "layer-norm", {"x": x, "weight": weight, "bias": bias, "y": y}
