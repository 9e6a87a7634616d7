"""Softmax and log-softmax, forward and backward."""

import math

import torch

from . import BF16, FP16, FP32, Capture, normal


def shifted(case: str, fault: str) -> Capture:
    dtype, rows, width, std, mean, log = {
        "max_starts_at_zero": (FP32, 32, 200, 3, -120, False),
        "masked_tile_gives_nan": (BF16, 16, 2048, 3, 0, False),
        "log_sum_added_to_max": (FP32, 32, 250, 2, -10000, True),
        "log_taken_twice": (FP16, 4, 8000, 1, 0, True),
        "max_not_subtracted": (FP32, 48, 300, 30, 0, True),
        "reduces_last_axis": (FP16, 48, 96, 2, 0, False),
    }[case]
    stored = normal(dtype, rows, width, std=std, mean=mean)
    if case == "masked_tile_gives_nan":
        kept = torch.randint(600, width, (rows, 1)) + 256
        stored = stored.masked_fill(torch.arange(width) >= kept, -math.inf)
    asked = 0 if case == "reduces_last_axis" else -1
    axis = -1 if fault == "reduces_last_axis" else asked
    x = stored.float()
    top = x.amax(axis, keepdim=True)
    if fault == "max_starts_at_zero":
        top = top.clamp(min=0)
    if fault == "max_not_subtracted":
        top = torch.zeros_like(top)
    total = (x - top).exp().sum(axis, keepdim=True)
    if fault == "masked_tile_gives_nan":
        tiles = x.view(rows, -1, 256)
        tops = tiles.amax(-1)
        sums = (tiles - tops[..., None]).exp().sum(-1)
        total = (sums * (tops - top).exp()).sum(-1, keepdim=True)
    if fault == "log_taken_twice":
        total = total.log()
    y = (x - top) - total.log() if log else (x - top).exp() / total
    if fault == "log_sum_added_to_max":
        y = x - (top + total.log())
    return "softmax", {"x": stored, "y": y.to(dtype), "axis": asked, "log": log}


def strided_backward(case: str, fault: str) -> Capture:
    log = case == "log_backward_weights_sum"
    dtype = FP32 if log else BF16
    x = normal(FP32, 40, 256, std=2)
    y = (x.log_softmax(-1) if log else x.softmax(-1)).to(dtype)
    storage = normal(dtype, 40, 320)
    dy = storage[:, :256].contiguous()
    read = storage.flatten()[: dy.numel()].view_as(dy) if fault == "dy_stride_ignored" else dy
    p, g = y.float().exp() if log else y.float(), read.float()
    total = (g if log and not fault else g * p).sum(-1, keepdim=True)
    dx = g - p * total if log else p * (g - total)
    return "softmax-backward", {"y": y, "dy": dy, "dx": dx.to(dtype), "log": log}


def by_lanes(case: str, fault: str) -> Capture:
    dtype, rows, width, std, log = {
        "lane_sums_not_rescaled": (FP32, 32, 1024, 2, False),
        "last_shuffle_missing": (BF16, 32, 256, 1, False),
        "late_warps_return_early": (FP32, 64, 64, 2, False),
        "row_summed_in_fp16": (FP16, 8, 4096, 1, False),
        "log_of_underflowed_softmax": (FP32, 32, 300, 25, True),
    }[case]
    stored = normal(dtype, rows, width, std=std)
    x = stored.float()
    shifted = x - x.amax(-1, keepdim=True)
    p = shifted.exp()
    total = p.sum(-1, keepdim=True)
    if fault == "lane_sums_not_rescaled":
        lanes = x.view(rows, -1, 32)
        total = (lanes - lanes.amax(1, keepdim=True)).exp().sum((1, 2))[:, None]
    if fault == "row_summed_in_fp16":
        total = torch.zeros(rows, 1, dtype=FP16)
        for column in p.half().split(1, -1):
            total = total + column
    y = shifted - total.log() if log else p / total
    if fault == "last_shuffle_missing":
        # Eight lanes take two adjacent columns in turn, and reduce in two groups of four.
        group = torch.arange(width) // 8 % 2 == 0
        y[:, group], y[:, ~group] = x[:, group].softmax(-1), x[:, ~group].softmax(-1)
    if fault == "late_warps_return_early":
        y[torch.arange(rows) % 4 * 32 >= width] = 0
    if fault == "log_of_underflowed_softmax":
        y = (p / total).log()
    return "softmax", {"x": stored, "y": y.to(dtype), "log": log}


def by_columns(case: str, fault: str) -> Capture:
    stored = (normal(FP32, 48, 64, std=3) + normal(FP32, 64, std=60)).to(BF16)
    x = stored.float()
    top = x.amax(0)
    if fault == "maximum_of_other_vector":
        top = top.view(-1, 2, 8)[:, [0, 0]].flatten()
    y = (x - top) - (x - top).exp().sum(0).log()
    return "softmax", {"x": stored, "y": y.to(BF16), "axis": 0, "log": True}


def plain_backward(case: str, fault: str) -> Capture:
    y, dy = normal(FP32, 40, 200, std=2).softmax(-1), normal(FP32, 40, 200)
    total = 0 if fault == "backward_without_row_sum" else (y * dy).sum(-1, keepdim=True)
    return "softmax-backward", {"y": y, "dy": dy, "dx": y * (dy - total)}


def strided(case: str, fault: str) -> Capture:
    memory = normal(FP32, 40, 256, std=2)
    x = memory[:, :250].contiguous()
    read = memory.as_strided(x.shape, (250, 1)) if fault else x
    return "softmax", {"x": x, "log": True, "y": read.log_softmax(-1)}


def square(case: str, fault: str) -> Capture:
    dtype = BF16 if case == "masked_rows_made_uniform" else FP32
    stored = normal(dtype, 64, 64, std=2)
    if case in ("masked_row_with_nan_zeroed", "masked_rows_made_uniform"):
        stored[[7, 30, 31]] = -math.inf
    if case == "masked_row_with_nan_zeroed":
        stored[[7, 30, 31], [3, 40, 63]] = math.nan
    x = stored.float()
    top = x.amax(-1, keepdim=True)
    shifted = x - (top.T if fault == "row_statistics_broadcast_by_column" else top)
    if fault == "masked_rows_made_uniform":
        shifted = shifted.nan_to_num(0)
    total = shifted.exp().sum(-1, keepdim=True)
    y = shifted.exp() / (total.T if fault == "row_statistics_broadcast_by_column" else total)
    if fault == "masked_row_with_nan_zeroed":
        y[x.masked_fill(x.isnan(), -math.inf).amax(-1) == -math.inf] = 0
    return "softmax", {"x": stored, "y": y.to(dtype)}


def log_backward(case: str, fault: str) -> Capture:
    log = case != "dy_copied_to_dx"
    x, dy = normal(FP32, 48, 200, std=1.5), normal(FP32, 48, 200)
    y = x.log_softmax(-1) if log else x.softmax(-1)
    dot = (dy * y).sum(-1, keepdim=True)
    dx = dy - y.exp() * dy.sum(-1, keepdim=True) if log else y * (dy - dot)
    if fault == "probabilities_added_to_dy":
        dx = dy + y.exp()
    if fault == "dot_product_subtracted_in_log_form":
        dx = dy - dot
    if fault == "dy_copied_to_dx":
        dx = dy.clone()
    return "softmax-backward", {"y": y, "dy": dy, "log": log, "dx": dx}
