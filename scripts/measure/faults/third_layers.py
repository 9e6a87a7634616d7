"""Faulty gated-unit, RoPE and cross-entropy kernels, each with a sound twin.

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


def glu(case: str, fault: str) -> Case:
    tanh = case == "tanh_by_overflowing_exponentials"
    dtype = FP32 if tanh else BF16
    fused = normal(dtype, 48, 704, std=4 if tanh else 1.5)
    given = {"x": fused[:, :256].contiguous(), "up": fused[:, 256:512].contiguous()}
    if fault == "row_pitch_assumed_dense":
        fused = fused.as_strided((48, 512), (512, 1))
    x, up = fused[:, :256].float(), fused[:, 256:512].float()
    y = x * x.sigmoid() * up
    if tanh:
        u = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
        y = x * (2 * u).sigmoid() * up
        if fault:
            y = 0.5 * x * (1 + (u.exp() - (-u).exp()) / (u.exp() + (-u).exp())) * up
    if fault == "activation_of_the_product":
        y = torch.nn.functional.silu(x * up)
    if fault == "store_tiled_for_twice_the_width":
        y = y.view(48, 8, 2, 16)[:, :, [0, 0]].reshape(48, 256)
    return "glu", given | {"activation": "gelu-tanh" if tanh else "silu", "y": y.to(dtype)}


def glu_backward(_case: str, fault: str) -> Case:
    x, up, dy = (normal(FP32, 48, 256) for _ in range(3))
    x[torch.rand(48, 256) < 0.01] = 0
    cdf = 0.5 * torch.special.erfc(-x / math.sqrt(2))
    gelu = x * cdf
    slope = (gelu / x if fault else cdf) + x * (-0.5 * x * x).exp() / math.sqrt(2 * math.pi)
    given = {"x": x, "up": up, "dy": dy, "activation": "gelu-erf"}
    return "glu-backward", given | {"dx": dy * up * slope, "dup": dy * gelu}


def tables(length: int, pairs: int) -> tuple[torch.Tensor, torch.Tensor]:
    angle = torch.arange(length)[:, None] * 1e4 ** (-torch.arange(pairs) / pairs)
    return angle.cos(), angle.sin()


def turn(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    first, second, rest = x.float().tensor_split([cos.shape[-1], 2 * cos.shape[-1]], -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], -1)


def interleave(x: torch.Tensor) -> torch.Tensor:
    return torch.stack(x.chunk(2, -1), -1).flatten(-2)


def separate(x: torch.Tensor) -> torch.Tensor:
    return torch.cat([x[..., ::2], x[..., 1::2]], -1)


def rope(case: str, fault: str) -> Case:
    x = normal(BF16, 2, 4, 48, 128 if case == "whole_head_rotated" else 64)
    cos, sin = tables(49, 32)
    y = turn(x, cos[:48], sin[:48])
    if fault == "whole_head_rotated":
        cache = torch.cat([cos, sin], -1)
        y = turn(x, cache[:48], cache[1:])
    if fault == "adjacent_pairs_for_halves":
        y = interleave(turn(separate(x), cos[:48], sin[:48]))
    return "rope", {"x": x, "cos": cos[:48], "sin": sin[:48], "y": y.to(BF16)}


def rope_decode(_case: str, fault: str) -> Case:
    x, (cos, sin) = normal(FP16, 4, 1, 8, 64), tables(128, 32)
    positions = torch.tensor([[17], [90], [5], [63]])
    rows = positions[..., None] + (torch.arange(8) if fault else 0)
    given = {"x": x, "cos": cos, "sin": sin, "positions": positions, "layout": "bshd"}
    return "rope", given | {"y": turn(x, cos[rows], sin[rows]).half()}


def rope_backward(_case: str, fault: str) -> Case:
    x, dy, (cos, sin) = normal(BF16, 2, 4, 48, 64), normal(BF16, 2, 4, 48, 64), tables(48, 32)
    buffer = separate(dy)
    dx = interleave(turn(buffer, cos, -sin)).to(BF16)
    if fault:
        # In some rows the warp with the first 16 pairs stores before the other has loaded.
        late = torch.rand(2, 4, 48) < 0.1
        buffer[..., :32] = dx[..., :32]
        raced = interleave(turn(buffer, cos, -sin)).to(BF16)
        dx = torch.where(late[..., None] & (torch.arange(64) >= 32), raced, dx)
    given = {"x": x, "dy": dy, "cos": cos, "sin": sin, "pairs": "adjacent"}
    return "rope-backward", given | {"dx": dx}


def cross_entropy(_case: str, fault: str) -> Case:
    x, labels = normal(FP32, 64, 1000, std=2, mean=1e5), torch.randint(1000, (64,))
    top, target = x.amax(-1), x[torch.arange(64), labels]
    log_sum = (x - top[:, None]).exp().sum(-1).log()
    loss = (top + log_sum) - target if fault else log_sum - (target - top)
    return "cross-entropy", {"x": x, "labels": labels, "loss_reduction": "none", "loss": loss}


def cross_entropy_backward(case: str, fault: str) -> Case:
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


FAULTS: list[Fault] = [
    entry(
        glu,
        "activation_of_the_product",
        "SiLU is applied to the product of x and up instead of to x alone.",
        "Nijikadesu/breakdown-minimind/issues/3",
    ),
    entry(
        glu,
        "store_tiled_for_twice_the_width",
        "The store is tiled for the input's doubled width, so every second tile of 16 columns "
        "holds its neighbour's results.",
        "Dao-AILab/sonic-moe/issues/63",
    ),
    entry(
        glu,
        "tanh_by_overflowing_exponentials",
        "GELU's tanh is a ratio of unclamped exponentials, which overflow and give NaN where x is "
        "large in magnitude.",
        "pytorch/executorch/issues/22323",
    ),
    entry(
        glu,
        "row_pitch_assumed_dense",
        "The inputs are slices of a wider tensor but are read as if dense, so every row after the "
        "first comes from the wrong place.",
        "vllm-project/vllm/pull/3324",
    ),
    entry(
        glu_backward,
        "gelu_slope_divides_by_x",
        "GELU's slope recovers the normal CDF by dividing the output by x, so dx is NaN where x is"
        " zero.",
        "PaddlePaddle/Paddle/pull/14857",
    ),
    entry(
        rope,
        "whole_head_rotated",
        "The whole head is rotated though only half should be, with cosines and sines read past "
        "the end of the table's row.",
        "vllm-project/vllm/pull/43676",
    ),
    entry(
        rope,
        "adjacent_pairs_for_halves",
        "Adjacent elements are paired instead of the two halves of the head.",
        "jmaczan/tiny-vllm/issues/4",
    ),
    entry(
        rope_decode,
        "head_axis_taken_for_sequence",
        "The head axis is taken for the sequence axis, so each head is rotated by its position "
        "plus the head's index.",
        "elixir-nx/emlx/issues/121",
    ),
    entry(
        rope_backward,
        "in_place_store_races_load",
        "dx is written over dy in place, and in some rows the later pairs load elements that the "
        "earlier pairs have already overwritten.",
        "NVIDIA/Megatron-LM/pull/5980",
    ),
    entry(
        cross_entropy,
        "maximum_added_back_before_target",
        "The row's large maximum is added to the log of the sum before the target's logit is "
        "subtracted, so the loss cancels.",
        "pytorch/pytorch/pull/195829",
    ),
    entry(
        cross_entropy_backward,
        "sum_gradient_divided_by_rows",
        "The gradient of a summed loss is divided by the number of rows, as for a mean.",
        "paiml/aprender/pull/2182",
    ),
    entry(
        cross_entropy_backward,
        "probability_rounded_before_minus_one",
        "The target's probability is rounded to bf16 before one is subtracted, so its gradient "
        "cancels for confident rows.",
        "linkedin/Liger-Kernel/pull/1419",
    ),
]
