"""Faulty softmax kernels, each with a sound twin.

`case` picks the inputs, and `fault` is either `case` or empty. A source is the public report that
gives the mechanism; shapes, tiles and the contents of stray memory are chosen here.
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


def log_softmax(_case: str, fault: str) -> Case:
    memory = normal(FP32, 40, 256, std=2)
    x = memory[:, :250].contiguous()
    read = memory.as_strided(x.shape, (250, 1)) if fault else x
    return "softmax", {"x": x, "log": True, "y": read.log_softmax(-1)}


def softmax(case: str, fault: str) -> Case:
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


def backward(case: str, fault: str) -> Case:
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


FAULTS: list[Fault] = [
    entry(
        log_softmax,
        "input_read_with_output_pitch",
        "x is read with the output's row pitch instead of its own, so every row after the first "
        "comes from the wrong place.",
        "kaldi-asr/kaldi/pull/985",
    ),
    entry(
        softmax,
        "masked_row_with_nan_zeroed",
        "The maximum drops NaN, so a row of -inf that holds a NaN is taken as fully masked and "
        "gives zeros instead of NaN.",
        "intel/torch-xpu-ops/pull/5022",
    ),
    entry(
        softmax,
        "masked_rows_made_uniform",
        "The exponential turns NaN arguments into finite values, so a row of -inf comes out "
        "uniform instead of NaN.",
        "tenstorrent/tt-metal/issues/56056",
    ),
    entry(
        softmax,
        "row_statistics_broadcast_by_column",
        "The row maxima and sums are broadcast along the wrong axis, so column j uses those of row"
        " j.",
        "triton-lang/triton/issues/11406",
    ),
    entry(
        backward,
        "probabilities_added_to_dy",
        "The log-softmax gradient adds the probabilities to dy instead of subtracting them times "
        "the sum of dy.",
        "mlpack/mlpack/issues/2360",
    ),
    entry(
        backward,
        "dot_product_subtracted_in_log_form",
        "The log-softmax gradient subtracts the dot product of dy and y instead of the "
        "probabilities times the sum of dy.",
        "uxlfoundation/oneDNN/issues/616",
    ),
    entry(
        backward,
        "dy_copied_to_dx",
        "dy is copied to dx with no Jacobian applied.",
        "pjreddie/darknet/pull/96",
    ),
]
