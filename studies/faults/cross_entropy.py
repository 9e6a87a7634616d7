"""Cross-entropy, forward and backward."""

import math
from typing import Any

import torch

from . import BF16, FP16, FP32, Capture, normal


def unreduced(case: str, fault: str) -> Capture:
    dtype, width, mean = {
        "smoothing_over_one_shard": (FP32, 512, 0),
        "masked_logits_times_zero": (FP32, 300, 0),
        "zero_logits_pad_vocabulary": (BF16, 900, -4),
    }[case]
    stored, labels = normal(dtype, 96, width, std=2, mean=mean), torch.randint(width - 20, (96,))
    if case == "masked_logits_times_zero":
        stored[torch.rand(96) < 0.3, -20:] = -math.inf
    given: dict[str, Any] = {"x": stored, "labels": labels, "loss_reduction": "none"}
    x = stored.float()
    if fault == "zero_logits_pad_vocabulary":
        x = torch.nn.functional.pad(x, (0, -width % 256))
    logs = x.log_softmax(-1)
    loss = -logs[torch.arange(96), labels]
    if fault == "masked_logits_times_zero":
        loss = -(logs * torch.nn.functional.one_hot(labels, width)).sum(-1)
    if case == "smoothing_over_one_shard":
        given["label_smoothing"] = 0.1
        loss = 0.9 * loss - 0.1 * (logs[:, : width // 2] if fault else logs).mean(-1)
    return "cross-entropy", given | {"loss": loss}


def unreduced_backward(case: str, fault: str) -> Capture:
    x, labels = normal(BF16, 48, 1000, std=3), torch.randint(1000, (48,))
    dloss = torch.rand(48) + 0.5
    dx = (x.float().softmax(-1) - torch.nn.functional.one_hot(labels, 1000)) * dloss[:, None]
    if fault == "unreduced_gradient_averaged":
        dx = dx / 48
    given = {"x": x, "labels": labels, "dloss": dloss, "loss_reduction": "none"}
    return "cross-entropy-backward", given | {"dx": dx.to(BF16)}


def with_a_large_offset(case: str, fault: str) -> Capture:
    x, labels = normal(FP32, 64, 1000, std=2, mean=1e5), torch.randint(1000, (64,))
    top, target = x.amax(-1), x[torch.arange(64), labels]
    log_sum = (x - top[:, None]).exp().sum(-1).log()
    loss = (top + log_sum) - target if fault else log_sum - (target - top)
    return "cross-entropy", {"x": x, "labels": labels, "loss_reduction": "none", "loss": loss}


def reduced_backward(case: str, fault: str) -> Capture:
    confident = case == "probability_rounded_before_minus_one"
    dtype, labels = BF16 if confident else FP32, torch.randint(1000, (64,))
    hot = torch.nn.functional.one_hot(labels, 1000).float()
    x = (torch.randn(64, 1000) + (13 * hot if confident else 0)).to(dtype)
    p = x.float().softmax(-1)
    if fault == "probability_rounded_before_minus_one":
        p = p.to(dtype).float()
    dx = (p - hot) / (64 if confident or fault else 1)
    given = {"x": x, "labels": labels, "loss_reduction": "mean" if confident else "sum"}
    return "cross-entropy-backward", given | {"dloss": torch.tensor(1.0), "dx": dx.to(dtype)}


def with_ignored_rows(case: str, fault: str) -> Capture:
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
