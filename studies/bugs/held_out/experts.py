"""Mixtures of experts: routing, products and the final sum."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import (
    BF16,
    FP8,
    FP16,
    GITHUB,
    Inputs,
    Pair,
    grid,
    load,
    rand,
    randint,
    randn,
    tiled_product,
)


def mlp_reference(x: Tensor, w1: Tensor, w2: Tensor, experts: Tensor, limit: float) -> Tensor:
    """Each token goes through its expert's SwiGLU, whose two inputs are clamped."""
    gate, up = torch.einsum("td,tid->ti", x.float(), w1.float()[experts]).chunk(2, -1)
    hidden = F.silu(gate.clamp(max=limit)) * up.clamp(-limit, limit)
    return torch.einsum("ti,tdi->td", hidden, w2.float()[experts]).to(x.dtype)


def mlp_kernel(
    x: Tensor, w1: Tensor, w2: Tensor, experts: Tensor, limit: float, *, bug: bool = False
) -> Tensor:
    y = torch.empty(x.shape, dtype=x.dtype)
    for expert in experts.unique().tolist():
        gate, up = tiled_product(x[experts == expert], w1[expert].T).chunk(2, -1)
        if not bug:
            gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
        y[experts == expert] = tiled_product(F.silu(gate) * up, w2[expert].T).to(x.dtype)
    return y


def mlp_inputs(magnitude: float) -> Inputs:
    w1, w2 = randn(2, 4, 64, 64, dtype=BF16) / 8, randn(3, 4, 64, 32, dtype=BF16) / 8
    return magnitude * randn(1, 16, 64, dtype=BF16), w1, w2, randint(4, 4, 16), 10.0


def router_reference(logits: Tensor, bias: Tensor, groups: int, kept: int, k: int) -> Pair:
    """The k best experts of the best groups. The bias only steers the choice."""
    scores = logits.sigmoid()
    biased = (scores + bias).unflatten(-1, (groups, -1))
    best = biased.topk(2).values.sum(-1).topk(kept).indices
    is_kept = torch.zeros(len(logits), groups, dtype=torch.bool).scatter(1, best, True)
    ids = biased.masked_fill(~is_kept[..., None], -torch.inf).flatten(1).topk(k).indices
    weights = scores.gather(1, ids)
    return weights / weights.sum(-1, keepdim=True), ids


def router_kernel(
    logits: Tensor, bias: Tensor, groups: int, kept: int, k: int, *, bug: bool = False
) -> Pair:
    assert len(bias) % groups == 0 and kept <= groups and k <= kept * len(bias) // groups
    scores = logits.float().sigmoid()
    biased = (scores + bias.float()).unflatten(-1, (groups, -1))
    merit = biased.sort(descending=True).values[..., :2].sum(-1)
    rank = merit.argsort(descending=True, stable=True).argsort()
    candidates = biased.masked_fill(rank[..., None] >= kept, 0 if bug else -torch.inf)
    ids = candidates.flatten(1).argsort(descending=True, stable=True)[:, :k].contiguous()
    weights = scores.gather(1, ids)
    return weights / weights.sum(-1, keepdim=True), ids


def biased_reference(
    x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor, bias: Tensor, experts: Tensor
) -> Tensor:
    weights = (w.float() * w_scale[:, None, None])[experts]
    y = torch.einsum("tk,tnk->tn", x.float() * x_scale, weights)
    return (y + bias.float()[experts]).to(bias.dtype)


def biased_kernel(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor,
    experts: Tensor,
    *,
    bug: bool = False,
) -> Tensor:
    total = tiled_product(x[:, None], w.float()[experts].mT)[:, 0]
    scale, added = x_scale * w_scale[experts, None], bias.float()[experts]
    return ((total + added) * scale if bug else total * scale + added).to(bias.dtype)


def biased_inputs(tokens: int, depth: int) -> Inputs:
    x, w = (64 * randn(1, tokens, depth)).to(FP8), (64 * randn(2, 4, 32, depth)).to(FP8)
    scales = torch.tensor([0.015]), 0.001 + 0.001 * rand(3, 4)
    return x, w, *scales, randn(4, 4, 32, dtype=BF16), randint(5, 4, tokens)


def combine_reference(x: Tensor, weights: Tensor) -> Tensor:
    return (x.float() * weights[..., None]).sum(1).to(x.dtype)


def combine_kernel(x: Tensor, weights: Tensor, *, bug: bool = False) -> Tensor:
    tokens, k, size = x.shape
    loaded = load(weights.contiguous(), grid(tokens, k, 1 if bug else k)).float()
    total = torch.zeros(tokens, size)
    for choice in range(k):
        total += x[:, choice].float() * loaded[:, choice, None]
    return total.to(x.dtype)


def combine_inputs(tokens: int, k: int, size: int) -> Inputs:
    return randn(1, tokens, k, size, dtype=BF16), randn(2, tokens, k).softmax(-1)


def grouped_reference(a: Tensor, b: Tensor, offsets: Tensor) -> Tensor:
    spans = enumerate(pairwise(offsets.tolist()))
    return torch.cat([a[i:j].float() @ b[group].float().T for group, (i, j) in spans]).to(a.dtype)


def grouped_kernel(a: Tensor, b: Tensor, offsets: Tensor, *, bug: bool = False) -> Tensor:
    edges = offsets.tolist()
    assert edges[0] == 0 and edges[-1] == len(a) and edges == sorted(edges)
    out = torch.empty(len(a), b.shape[1], dtype=a.dtype)
    for group, (start, end) in enumerate(pairwise(edges)):
        # The faulty tiles lie on one grid, and each serves the group of its first row.
        for first in range(start + -start % 64 if bug else start, end, 64):
            rows = slice(first, min(first + 64, end))
            out[rows] = tiled_product(a[rows], b[group].T)
    return out


def grouped_inputs(groups: int, rows: int) -> Inputs:
    a, b = randn(1, groups * rows, 64, dtype=FP16), randn(2, groups, 32, 64, dtype=FP16)
    return a, b, torch.arange(groups + 1) * rows


BUGS = [
    Bug(
        "swiglu_limit_dropped",
        GITHUB + "sgl-project/sglang/pull/39920",
        "The limit never reaches the fused experts, so neither input of SwiGLU is clamped.",
        mlp_reference,
        mlp_kernel,
        lambda: mlp_inputs(1),
        lambda: mlp_inputs(8),
        {"free": {"x": "tokens _", "experts": "tokens"}},
        set="held-out-causes",
    ),
    Bug(
        "dropped_groups_score_zero",
        GITHUB + "sgl-project/sglang/pull/3705",
        "The experts of dropped groups get a score of zero and not minus infinity, so they beat "
        "those whose biased scores are negative.",
        router_reference,
        router_kernel,
        lambda: (randn(1, 16, 64), 0.1 * randn(2, 64), 8, 4, 8),
        lambda: (randn(1, 4, 16), 0.1 * randn(2, 16) - 1, 4, 2, 4),
        {"free": {"logits": "tokens _"}, "fixed": ["groups", "kept", "k"]},
        set="held-out-search",
    ),
    Bug(
        "bias_added_before_scales",
        GITHUB + "vllm-project/vllm/pull/31676",
        "The bias is added to the quantised sum, so the two scales multiply it too.",
        biased_reference,
        biased_kernel,
        lambda: biased_inputs(16, 128),
        lambda: biased_inputs(4, 32),
        {"free": {"x": "tokens k", "w": "_ n k", "bias": "_ n", "experts": "tokens"}},
        set="held-out-causes",
    ),
    Bug(
        "routing_weights_pitch_of_one",
        GITHUB + "ByteDance-Seed/Triton-distributed/pull/133",
        "A token's offset into the routing weights is not multiplied by the number of choices, so "
        "all but the first token get others' weights.",
        combine_reference,
        combine_kernel,
        lambda: combine_inputs(16, 4, 128),
        lambda: combine_inputs(4, 2, 16),
        {"free": {"x": "tokens k size", "weights": "tokens k"}},
        set="held-out-search",
    ),
    Bug(
        "tile_serves_one_group",
        GITHUB + "tile-ai/TileOPs/pull/1952",
        "Tiles of rows are laid over all groups together and each computes only its first group, "
        "so the other rows of a tile that spans two are never written.",
        grouped_reference,
        grouped_kernel,
        lambda: grouped_inputs(4, 64),
        lambda: grouped_inputs(2, 40),
        {"free": {"a": "_ k", "b": "_ n k"}, "fixed": ["offsets"]},
        set="held-out-causes",
    ),
]
