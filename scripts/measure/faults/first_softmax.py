"""Faulty softmax and cross-entropy kernels, each with a sound twin.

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


def softmax(case: str, fault: str) -> Case:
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


def softmax_backward(case: str, fault: str) -> Case:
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


def cross_entropy(case: str, fault: str) -> Case:
    dtype, rows, width, reduction = {
        "softcap_lifts_padding": (FP32, 2048, 300, "none"),
        "ignored_rows_smoothed": (BF16, 2048, 200, "none"),
        "mean_counts_ignored_rows": (FP32, 2048, 200, "mean"),
        "ignored_rows_get_gradient": (FP16, 48, 1000, "sum"),
        "first_dloss_for_all_rows": (BF16, 48, 1000, "none"),
        "backward_without_smoothing": (FP32, 48, 1000, "mean"),
    }[case]
    capped = case == "softcap_lifts_padding"
    stored = normal(dtype, rows, width, std=3, mean=-60 if capped else 0)
    ignored = torch.rand(rows) < 0.15
    labels = torch.randint(width, (rows,)).masked_fill(ignored, -100)
    given: dict[str, Any] = {"x": stored, "labels": labels, "loss_reduction": reduction}
    x, smoothing = stored.float(), 0.0
    if "smooth" in case:
        given["label_smoothing"] = smoothing = 0.1
    if fault == "softcap_lifts_padding":
        x = torch.nn.functional.pad(x, (0, 512 - width), value=-math.inf)
    if capped:
        given["softcap"] = 30.0
        x = 30 * torch.tanh(x / 30)
    logs = x.log_softmax(-1)
    target = torch.nn.functional.one_hot(labels.clamp(min=0), x.shape[1]) * ~ignored[:, None]
    count = rows if fault == "mean_counts_ignored_rows" else int((~ignored).sum())
    if rows == 2048:
        spread = -smoothing * logs.mean(-1)
        if fault != "ignored_rows_smoothed":
            spread = spread.masked_fill(ignored, 0)
        loss = spread - (1 - smoothing) * (logs * target).sum(-1)
        return "cross-entropy", given | {
            "loss": loss if reduction == "none" else loss.sum() / count
        }

    dloss = torch.rand(rows) + 0.5 if reduction == "none" else torch.tensor(1.0)
    factor = dloss[0] if fault == "first_dloss_for_all_rows" else dloss.reshape(-1, 1)
    if fault == "backward_without_smoothing":
        smoothing = 0.0
    dx = (x.softmax(-1) - (1 - smoothing) * target - smoothing / width) * factor
    if fault != "ignored_rows_get_gradient":
        dx = dx.masked_fill(ignored[:, None], 0)
    dx = dx / count if reduction == "mean" else dx
    return "cross-entropy-backward", given | {"dloss": dloss, "dx": dx.to(dtype)}


FAULTS: list[Fault] = [
    entry(
        softmax,
        "max_starts_at_zero",
        "The running maximum starts at 0, so the exponentials of very negative rows underflow.",
        "FluxML/NNlib.jl/pull/43",
    ),
    entry(
        softmax,
        "masked_tile_gives_nan",
        "A tile that is all -inf subtracts its own maximum of -inf, which makes the row NaN.",
        "flashinfer-ai/flashinfer/pull/1178",
    ),
    entry(
        softmax,
        "log_sum_added_to_max",
        "The log of the sum is added to the large maximum before the subtraction from x, and "
        "loses its low bits.",
        "pytorch/pytorch/issues/38839",
    ),
    entry(
        softmax,
        "log_taken_twice",
        "The log of the denominator is taken twice.",
        "PaddlePaddle/Paddle/pull/53654",
    ),
    entry(
        softmax,
        "max_not_subtracted",
        "The maximum is not subtracted, so the exponential overflows.",
        "cornell-brg/hb-pytorch/issues/61",
    ),
    entry(
        softmax,
        "reduces_last_axis",
        "The softmax runs along the last axis where the first was asked for.",
        "flagos-ai/FlagGems/issues/4995",
    ),
    entry(
        softmax_backward,
        "log_backward_weights_sum",
        "The log-softmax gradient sums dy times the probability, as plain softmax does, instead"
        " of dy alone.",
        "ROCm/MIOpen/issues/112",
    ),
    entry(
        softmax_backward,
        "dy_stride_ignored",
        "dy, whose rows lie 320 apart, is read as if it were contiguous, so all rows but the "
        "first use the wrong elements.",
        "torch/nn/issues/832",
    ),
    entry(
        cross_entropy,
        "softcap_lifts_padding",
        "The softcap turns the -inf that pads the vocabulary into -softcap, which adds to the "
        "denominator.",
        "unslothai/unsloth/pull/10616",
    ),
    entry(
        cross_entropy,
        "ignored_rows_smoothed",
        "Ignored rows still get the label-smoothing term of the loss.",
        "pytorch/pytorch/issues/73205",
    ),
    entry(
        cross_entropy,
        "mean_counts_ignored_rows",
        "The mean divides by all rows, ignored ones included.",
        "flagos-ai/FlagGems/pull/73",
    ),
    entry(
        cross_entropy,
        "ignored_rows_get_gradient",
        "Ignored rows get the softmax as their gradient instead of zero.",
        "PaddlePaddle/Paddle/pull/28622",
    ),
    entry(
        cross_entropy,
        "first_dloss_for_all_rows",
        "Every row's gradient is scaled by the first row's dloss.",
        "linkedin/Liger-Kernel/issues/968",
    ),
    entry(
        cross_entropy,
        "backward_without_smoothing",
        "Label smoothing is left out of the gradient.",
        "linkedin/Liger-Kernel/issues/243",
    ),
]
