"""Faulty RMS-norm and layer-norm kernels, each with a sound twin.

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


def rms_norm(case: str, fault: str) -> Case:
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


def layer_norm(case: str, fault: str) -> Case:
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


def rms_norm_backward(case: str, fault: str) -> Case:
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


def layer_norm_backward(case: str, fault: str) -> Case:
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


FAULTS: list[Fault] = [
    entry(
        rms_norm,
        "padding_of_ones_in_squares",
        "The 15 ones that pad each row to a whole tile are included in the sum of squares.",
        "tenstorrent/tt-metal/issues/43350",
    ),
    entry(
        rms_norm,
        "second_pass_ignores_stride",
        "The normalising pass reads a column-major x with a stride of one, so the right factor "
        "scales the wrong elements.",
        "ModelTC/LightLLM/issues/1467",
    ),
    entry(
        layer_norm,
        "unbiased_variance",
        "The variance is divided by N - 1 instead of N.",
        "LBANN/lbann/pull/2024",
    ),
    entry(
        layer_norm,
        "eps_outside_root",
        "eps is added to the standard deviation instead of the variance.",
        "tracel-ai/burn/issues/2185",
    ),
    entry(
        rms_norm_backward,
        "correction_weighted_twice",
        "The term of dx that holds the row sum is multiplied by the weight a second time.",
        "NVIDIA/Megatron-LM/pull/6859",
    ),
    entry(
        rms_norm_backward,
        "dweight_from_overwritten_dy",
        "dx overwrites dy in place before dweight is summed, so dweight uses dx for dy.",
        "unslothai/unsloth/pull/4550",
    ),
    entry(
        rms_norm_backward,
        "row_sums_broadcast_across",
        "In each block of 16 rows the row sums of dx are broadcast along the wrong axis, so column"
        " j uses row j's sum.",
        "BobMcDear/attorch/issues/17",
    ),
    entry(
        layer_norm_backward,
        "rows_counted_by_first_axis",
        "An x of three axes is taken to have only as many rows as its first axis, each spanning "
        "both later axes.",
        "flagos-ai/FlagGems/issues/5392",
    ),
]
