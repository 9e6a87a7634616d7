"""Faulty gated-unit, RoPE and cross-entropy kernels, each with a sound twin.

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


def glu(case: str, fault: str) -> Case:
    gelu = case == "silu_for_gelu"
    width = 512 if gelu else 428
    given: dict[str, Any] = {"x": normal(BF16, 24, width, std=1.5), "up": normal(BF16, 24, width)}
    x = given["x"].float()
    gate = 0.5 * torch.erfc(-x / math.sqrt(2)) if gelu and not fault else x.sigmoid()
    y = x * gate * given["up"].float()
    if fault == "vector_tail_unwritten":
        y[:, width // 8 * 8 :] = 0
    return "glu", given | {"activation": "gelu-erf" if gelu else "silu", "y": y.to(BF16)}


def glu_backward(case: str, fault: str) -> Case:
    x, up, dy = (normal(FP32, 24, 384, std=1.5) for _ in range(3))
    gate, grown = x.sigmoid(), (-x).exp()
    slope = gate * (1 + x * (-x).sigmoid())
    if fault == "slope_lacks_parentheses":
        slope = 1 + grown + x * grown / (1 + grown).square()
    return "glu-backward", {"x": x, "up": up, "dy": dy, "dx": dy * up * slope, "dup": dy * x * gate}


def rope(case: str, fault: str) -> Case:
    dtype, shape, pairs = {
        "halves_for_adjacent_pairs": (BF16, (1, 4, 48, 64), 32),
        "sines_at_padded_offset": (BF16, (1, 2, 48, 128), 48),
        "only_first_batch_rotated": (FP16, (4, 8, 1, 64), 32),
        "position_offset_ignored": (FP16, (2, 4, 16, 64), 32),
        "second_half_from_keys": (FP32, (1, 4, 48, 64), 32),
    }[case]
    angles = torch.arange(256)[:, None] * 1e4 ** (-torch.arange(pairs) / pairs)
    stored, length = normal(dtype, *shape), shape[2]
    cache = torch.cat([angles.cos(), angles.sin()], -1)
    start = 137 if case in ("only_first_batch_rotated", "position_offset_ignored") else 0
    given: dict[str, Any] = {"x": stored}
    if start:
        given["positions"] = (start + torch.arange(length)).repeat(shape[0], 1)
    tables = cache if start else cache[:length]
    given |= {"cos": tables[:, :pairs].contiguous(), "sin": tables[:, pairs:].contiguous()}
    if case == "halves_for_adjacent_pairs":
        given["pairs"] = "adjacent"

    positions = torch.arange(length) + (0 if fault == "position_offset_ignored" else start)
    at = positions[:, None] * 2 * pairs + torch.arange(pairs)
    cos, sin = cache.take(at), cache.take(at + (64 if fault == "sines_at_padded_offset" else pairs))
    first, second = slice(0, pairs), slice(pairs, 2 * pairs)
    if "pairs" in given and not fault:
        first, second = slice(0, None, 2), slice(1, None, 2)
    x = stored.float()
    other = normal(FP32, *shape) if fault == "second_half_from_keys" else x
    y = x.clone()
    y[..., first] = x[..., first] * cos - x[..., second] * sin
    y[..., second] = other[..., second] * cos + other[..., first] * sin
    if fault == "only_first_batch_rotated":
        y[1:] = x[1:]
    return "rope", given | {"y": y.to(dtype)}


def cross_entropy(case: str, fault: str) -> Case:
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


def cross_entropy_backward(case: str, fault: str) -> Case:
    x, labels = normal(BF16, 48, 1000, std=3), torch.randint(1000, (48,))
    dloss = torch.rand(48) + 0.5
    dx = (x.float().softmax(-1) - torch.nn.functional.one_hot(labels, 1000)) * dloss[:, None]
    if fault == "unreduced_gradient_averaged":
        dx = dx / 48
    given = {"x": x, "labels": labels, "dloss": dloss, "loss_reduction": "none"}
    return "cross-entropy-backward", given | {"dx": dx.to(BF16)}


FAULTS: list[Fault] = [
    entry(
        glu,
        "silu_for_gelu",
        "SiLU is used where GELU was asked for.",
        "sgl-project/sglang/pull/3170",
    ),
    entry(
        glu,
        "vector_tail_unwritten",
        "The last 4 columns, which do not fill a vector of 8, are never written and stay zero.",
        "sgl-project/sglang/pull/6919",
    ),
    entry(
        glu_backward,
        "slope_lacks_parentheses",
        "SiLU's slope lacks parentheses round its numerator, so only its last term is divided by "
        "the squared denominator.",
        "chelsea0x3b/dfdx/pull/915",
    ),
    entry(
        rope,
        "halves_for_adjacent_pairs",
        "The two halves are paired where adjacent pairs were asked for.",
        "vllm-project/vllm/issues/49290",
    ),
    entry(
        rope,
        "sines_at_padded_offset",
        "The sines are read from the joint table at the padded offset of 64 instead of 48, so each"
        " pair gets another entry.",
        "vllm-project/vllm-ascend/pull/12963",
    ),
    entry(
        rope,
        "only_first_batch_rotated",
        "The grid leaves out the batch, so all batches but the first stay unrotated.",
        "oxiglade/mlx-rs/issues/359",
    ),
    entry(
        rope,
        "position_offset_ignored",
        "The positions count from 0 instead of from the given offset.",
        "flashinfer-ai/flashinfer/pull/847",
    ),
    entry(
        rope,
        "second_half_from_keys",
        "The second half of each head is rotated from another tensor, the keys, instead of x.",
        "hpcaitech/ColossalAI/issues/6428",
    ),
    entry(
        cross_entropy,
        "smoothing_over_one_shard",
        "The label-smoothing term averages the log-probabilities of only the first half of the "
        "vocabulary.",
        "NVIDIA/Megatron-LM/issues/737",
    ),
    entry(
        cross_entropy,
        "masked_logits_times_zero",
        "Log-probabilities of -inf are multiplied by the zeros of a one-hot label, which makes the"
        " loss NaN.",
        "google-deepmind/optax/pull/898",
    ),
    entry(
        cross_entropy,
        "zero_logits_pad_vocabulary",
        "The zero logits that pad the last tile of 256 are not masked, and add to the denominator.",
        "verl-project/verl/pull/5349",
    ),
    entry(
        cross_entropy_backward,
        "unreduced_gradient_averaged",
        "The gradient is divided by the number of rows although the loss is not reduced.",
        "ROCm/TransformerEngine/pull/336",
    ),
]
