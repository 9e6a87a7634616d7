"""Faulty RMS-norm and layer-norm kernels, each with a sound twin.

`case` picks the inputs, and `fault` is either `case` or empty. A source is the public report that
gives the mechanism; shapes, tiles and the contents of stray memory are chosen here.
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


def layer_norm(case: str, fault: str) -> Case:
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


def rms_norm_backward(_case: str, fault: str) -> Case:
    x, dy, weight = normal(FP32, 96, 256), normal(FP32, 96, 256), normal(FP32, 256, std=0.2, mean=1)
    rstd = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    unit, g = x * rstd, dy * weight
    dx, dweight = rstd * (g - unit * (g * unit).mean(-1, keepdim=True)), (dy * unit).sum(0)
    if fault:
        dweight.view(-1, 64)[:, 32:] = 0
    given = {"x": x, "dy": dy, "weight": weight, "eps": 1e-6}
    return "rms-norm-backward", given | {"dx": dx, "dweight": dweight}


def layer_norm_backward(case: str, fault: str) -> Case:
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


FAULTS: list[Fault] = [
    entry(
        rms_norm,
        "divided_by_reciprocal_root",
        "x is divided by the reciprocal of the RMS instead of being multiplied by it.",
        "mosaicml/llm-foundry/issues/371",
    ),
    entry(
        rms_norm,
        "eps_added_to_rms",
        "eps is added to the RMS instead of to the mean square.",
        "allenai/OLMo/issues/281",
    ),
    entry(
        rms_norm,
        "stray_residual_added",
        "An uninitialised buffer is added to x as a residual though none was given.",
        "vllm-project/vllm/pull/41972",
    ),
    entry(
        rms_norm,
        "squares_summed_in_fp16",
        "The mean square is summed in fp16, so it overflows in rows with an outlier and they come "
        "out as zero.",
        "microsoft/onnxruntime/pull/29043",
    ),
    entry(
        layer_norm,
        "masked_lanes_in_variance",
        "The mean is also subtracted from the zeros that pad the row to 1024, and their squares "
        "enter the variance.",
        "linkedin/Liger-Kernel/issues/518",
    ),
    entry(
        layer_norm,
        "variance_from_raw_moments",
        "The variance is the mean square minus the squared mean, which cancels when the mean is "
        "large.",
        "pytorch/pytorch/pull/40307",
    ),
    entry(
        rms_norm_backward,
        "half_of_dweight_not_stored",
        "The reduction assumes warps of 64 where they have 32, so the last 32 of every 64 columns "
        "of dweight are never stored.",
        "pytorch/pytorch/pull/183864",
    ),
    entry(
        layer_norm_backward,
        "statistics_indexed_by_column",
        "With a single row, dweight reads the mean and variance at the column's index, past the "
        "end of both.",
        "PaddlePaddle/Paddle/pull/35480",
    ),
    entry(
        layer_norm_backward,
        "output_inverted_with_wrong_parameters",
        "dweight recovers the normalised x from the output with a weight and bias indexed by the "
        "row within the tile instead of the column.",
        "deepspeedai/DeepSpeed/pull/692",
    ),
]
