"""The backward passes of RMSNorm and LayerNorm."""

from typing import Any

import torch
from torch import Tensor

from . import BF16, FP16, FP32, Capture, normal


def either_norm(case: str, fault: str) -> Capture:
    op, dtype = {
        "weight_missing_from_sum": ("rms-norm", FP32),
        "variance_saved_as_rstd": ("rms-norm", FP16),
        "mean_subtracted_twice": ("layer-norm", BF16),
        "dweight_dbias_swapped": ("layer-norm", FP32),
        "sums_span_four_rows": ("layer-norm", FP16),
    }[case]
    given: dict[str, Any] = {
        "x": normal(dtype, 64, 384, std=0.6),
        "weight": normal(dtype, 384, std=0.3, mean=1),
        "dy": normal(dtype, 64, 384),
        "eps": 1e-5,
    }
    x, weight, dy = (given[name].float() for name in ("x", "weight", "dy"))

    def row_mean(value: Tensor) -> Tensor:
        means = value.mean(-1, keepdim=True)
        if fault == "sums_span_four_rows":
            means = means.view(-1, 4).sum(-1).repeat_interleave(4)[:, None]
        return means

    if op == "layer-norm":
        x = x - x.mean(-1, keepdim=True)
    variance = x.square().mean(-1, keepdim=True)
    rstd = variance if fault == "variance_saved_as_rstd" else (variance + 1e-5).rsqrt()
    unit, g = x * rstd, dy * weight
    dx = g - unit * row_mean((dy if fault == "weight_missing_from_sum" else g) * unit)
    dweight, dbias = (dy * unit).sum(0), dy.sum(0)
    if fault == "dweight_dbias_swapped":
        dweight, dbias = dbias, dweight
    if op == "layer-norm":
        dx = dx - row_mean(g) * (2 if fault == "mean_subtracted_twice" else 1)
        given |= {"bias": normal(dtype, 384, std=0.2), "dbias": dbias.to(dtype)}
    return f"{op}-backward", given | {"dx": (dx * rstd).to(dtype), "dweight": dweight.to(dtype)}


def rms(case: str, fault: str) -> Capture:
    dtype, rows, width = {
        "correction_weighted_twice": (FP32, 48, 256),
        "dweight_from_overwritten_dy": (BF16, 64, 384),
        "row_sums_broadcast_across": (FP32, 128, 16),
    }[case]
    given: dict[str, Any] = {
        "x": normal(dtype, rows, width, std=1.5),
        "weight": normal(dtype, width, std=0.3, mean=1),
        "dy": normal(dtype, rows, width),
        "eps": 1e-6,
    }
    x, weight, dy = (given[name].float() for name in ("x", "weight", "dy"))
    rstd = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    unit, g = x * rstd, dy * weight
    correction = (g * x).mean(-1, keepdim=True)
    if fault == "correction_weighted_twice":
        correction = correction * weight
    if fault == "row_sums_broadcast_across":
        correction = correction.view(-1, width).repeat_interleave(width, 0)
    dx = (rstd * (g - unit * rstd * correction)).to(dtype)
    dweight = ((dx.float() if fault == "dweight_from_overwritten_dy" else dy) * unit).sum(0)
    return "rms-norm-backward", given | {"dx": dx, "dweight": dweight.to(dtype)}


def layer_of_three_axes(case: str, fault: str) -> Capture:
    x, dy = normal(FP32, 4, 12, 128), normal(FP32, 4, 12, 128)
    weight, bias = normal(FP32, 128, std=0.3, mean=1), normal(FP32, 128, std=0.2)
    given = {"x": x, "dy": dy, "weight": weight, "bias": bias}
    rows = 4 if fault == "rows_counted_by_first_axis" else 48
    mean = x.mean(-1).view(-1, 1)[:rows]
    rstd = (x.var(-1, correction=0) + 1e-5).rsqrt().view(-1, 1)[:rows]
    x, dy = x.view(rows, -1), dy.view(rows, -1)
    # Memory past the end of the weight reads as zero.
    g = dy * torch.nn.functional.pad(weight, (0, x.shape[1] - 128))
    unit = (x - mean) * rstd
    dx = rstd * (g - g.mean(-1, keepdim=True) - unit * (g * unit).mean(-1, keepdim=True))
    sums = {"dweight": (dy * unit).sum(0)[:128], "dbias": dy.sum(0)[:128]}
    return "layer-norm-backward", given | sums | {"dx": dx.view(4, 12, 128)}


def rms_by_warps(case: str, fault: str) -> Capture:
    x, dy, weight = normal(FP32, 96, 256), normal(FP32, 96, 256), normal(FP32, 256, std=0.2, mean=1)
    rstd = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    unit, g = x * rstd, dy * weight
    dx, dweight = rstd * (g - unit * (g * unit).mean(-1, keepdim=True)), (dy * unit).sum(0)
    if fault:
        dweight.view(-1, 64)[:, 32:] = 0
    given = {"x": x, "dy": dy, "weight": weight, "eps": 1e-6}
    return "rms-norm-backward", given | {"dx": dx, "dweight": dweight}


def layer(case: str, fault: str) -> Capture:
    rows = 1 if case == "statistics_indexed_by_column" else 64
    x, dy = normal(FP32, rows, 256, mean=0.3), normal(FP32, rows, 256)
    weight, bias = normal(FP32, 256, std=0.2, mean=1), normal(FP32, 256, std=0.2)
    mean, variance = x.mean(-1, keepdim=True), x.var(-1, correction=0, keepdim=True)
    rstd = (variance + 1e-5).rsqrt()
    unit, g = (x - mean) * rstd, dy * weight
    dx = rstd * (g - g.mean(-1, keepdim=True) - unit * (g * unit).mean(-1, keepdim=True))
    if fault == "statistics_indexed_by_column":
        # Memory past the one mean and the one variance reads as zero.
        mean, variance = (torch.nn.functional.pad(t, (0, 255)) for t in (mean, variance))
        unit = (x - mean) * (variance + 1e-5).rsqrt()
    if fault == "output_inverted_with_wrong_parameters":
        index = torch.arange(256) // 32 * 32 + torch.arange(rows)[:, None] % 32
        unit = (unit * weight + bias - bias[index]) / weight[index]
    given = {"x": x, "dy": dy, "weight": weight, "bias": bias}
    sums = {"dweight": (dy * unit).sum(0), "dbias": dy.sum(0)}
    return "layer-norm-backward", given | sums | {"dx": dx}
