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
    dtype = {"squares_overflow_fp16": FP16, "eps_scaled_by_max": FP32}.get(case, BF16)
    stored, eps = normal(dtype, 32, 1024), 1e-5
    if case in ("squares_overflow_fp16", "eps_scaled_by_max"):
        stored[:, 417] *= 200
    offset = 1.0 if case == "weight_offset_ignored" else 0.0
    weight = normal(dtype, 1024, std=0.2, mean=1 - offset)
    given: dict[str, Any] = {"x": stored, "weight": weight, "eps": eps, "weight_offset": offset}

    def store(value: torch.Tensor) -> torch.Tensor:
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


def layer_norm(case: str, fault: str) -> Case:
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


def norm_backward(case: str, fault: str) -> Case:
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

    def row_mean(value: torch.Tensor) -> torch.Tensor:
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


FAULTS: list[Fault] = [
    entry(
        rms_norm,
        "squares_overflow_fp16",
        "x is squared in fp16, which overflows and makes those rows zero.",
        "pytorch/pytorch/pull/133085",
    ),
    entry(
        rms_norm,
        "eps_scaled_by_max",
        "eps is multiplied by the square of the row's largest magnitude.",
        "apple/coremltools/pull/2822",
    ),
    entry(
        rms_norm,
        "weight_offset_ignored",
        "The offset of 1 is not added to the weight.",
        "linkedin/Liger-Kernel/issues/74",
    ),
    entry(
        rms_norm,
        "outputs_truncated",
        "The outputs are truncated to bf16 instead of rounded to nearest.",
        "ROCm/aiter/issues/5151",
    ),
    entry(
        layer_norm,
        "padding_in_variance",
        "The zeros that pad the row to 1024 each add the square of the mean to the variance's sum.",
        "triton-lang/triton/issues/9838",
    ),
    entry(
        layer_norm,
        "one_pass_variance",
        "The variance is the mean square less the squared mean, which cancels when the mean is "
        "large.",
        "tenstorrent/tt-metal/issues/45968",
    ),
    entry(
        layer_norm,
        "eps_added_to_count",
        "eps is added to the count instead of the variance, so it is in effect left out.",
        "xlite-dev/LeetCUDA/pull/317",
    ),
    entry(
        norm_backward,
        "weight_missing_from_sum",
        "The row sum of dy times x in dx leaves out the weight.",
        "karpathy/llm.c/pull/763",
    ),
    entry(
        norm_backward,
        "variance_saved_as_rstd",
        "The mean square is used in place of its reciprocal root.",
        "flagos-ai/FlagGems/pull/5771",
    ),
    entry(
        norm_backward,
        "mean_subtracted_twice",
        "dx subtracts the mean of dy times the weight twice.",
        "tenstorrent/tt-metal/issues/53204",
    ),
    entry(
        norm_backward,
        "dweight_dbias_swapped",
        "dweight and dbias are swapped.",
        "Oneflow-Inc/oneflow/pull/6149",
    ),
    entry(
        norm_backward,
        "sums_span_four_rows",
        "The row sums in dx run over a whole block of four rows instead of each row.",
        "flagos-ai/FlagGems/pull/59",
    ),
]
