"""Faulty softmax kernels, each with a sound twin.

`case` picks the inputs, and `fault` is either `case` or empty. A source is the public report that
suggested the fault; where it gives no mechanism, or another operation, the fault is adapted.
"""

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


def softmax(case: str, fault: str) -> Case:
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


def column_log_softmax(case: str, fault: str) -> Case:
    stored = (normal(FP32, 48, 64, std=3) + normal(FP32, 64, std=60)).to(BF16)
    x = stored.float()
    top = x.amax(0)
    if fault == "maximum_of_other_vector":
        top = top.view(-1, 2, 8)[:, [0, 0]].flatten()
    y = (x - top) - (x - top).exp().sum(0).log()
    return "softmax", {"x": stored, "y": y.to(BF16), "axis": 0, "log": True}


def softmax_backward(case: str, fault: str) -> Case:
    y, dy = normal(FP32, 40, 200, std=2).softmax(-1), normal(FP32, 40, 200)
    total = 0 if fault == "backward_without_row_sum" else (y * dy).sum(-1, keepdim=True)
    return "softmax-backward", {"y": y, "dy": dy, "dx": y * (dy - total)}


FAULTS: list[Fault] = [
    entry(
        softmax,
        "lane_sums_not_rescaled",
        "The sums of 32 lanes, each taken against its own maximum, are added without rescaling to "
        "the row's maximum.",
        "KarhouTam/cuda-kernels/issues/3",
    ),
    entry(
        softmax,
        "last_shuffle_missing",
        "The reduction lacks its last shuffle, so two interleaved halves of each row are "
        "normalised separately.",
        "flashinfer-ai/flashinfer/pull/3640",
    ),
    entry(
        softmax,
        "late_warps_return_early",
        "Threads whose index in the block exceeds the row's width return early, so the last two "
        "rows of every four stay zero.",
        "karpathy/llm.c/issues/776",
    ),
    entry(
        softmax,
        "row_summed_in_fp16",
        "The denominator is summed in order in fp16, where it stalls.",
        "sonos/tract/pull/2586",
    ),
    entry(
        softmax,
        "log_of_underflowed_softmax",
        "The log-softmax is the log of the softmax, which underflows and gives -inf far below the "
        "maximum.",
        "tenstorrent/pytorch2.0_ttnn/issues/1341",
    ),
    entry(
        column_log_softmax,
        "maximum_of_other_vector",
        "The last 8 of every 16 columns subtract the maxima of the first 8, so their exponentials "
        "overflow or underflow.",
        "pytorch/pytorch/pull/156379",
    ),
    entry(
        softmax_backward,
        "backward_without_row_sum",
        "The row sum of y times dy is not subtracted, so dx is y times dy.",
        "HomericIntelligence/Odyssey/issues/2134",
    ),
]
