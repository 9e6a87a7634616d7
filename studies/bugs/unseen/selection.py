"""Sorts, routers and a sampler's filter."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, Inputs, Pair, grid, load, randint, randn


def by_key_reference(keys: Tensor, values: Tensor) -> Pair:
    ordered, order = keys.sort(descending=True, stable=True)
    return ordered, values[order]


def by_key_kernel(keys: Tensor, values: Tensor, *, bug: bool = False) -> Pair:
    if bug:
        order = keys.argsort(stable=True).flip(0)
    else:
        order = (len(keys) - 1 - keys.flip(0).argsort(stable=True)).flip(0)
    return keys[order], values[order]


def radix_reference(keys: Tensor) -> Tensor:
    return keys.sort().values


def radix_kernel(keys: Tensor, *, bug: bool = False) -> Tensor:
    assert keys.dtype in (torch.int32, torch.int64)
    last = 8 * keys.element_size() - 8
    for shift in range(0, last + 1, 8):
        digits = (keys >> shift) & 255
        if shift == last and not bug:
            digits = digits ^ 128
        keys = keys[digits.argsort(stable=True)]
    return keys


def best(scores: Tensor, k: int, *, bug: bool = False) -> Tensor:
    """k rounds of a row's maximum, with ties going to the lowest lane."""
    count = scores.shape[1]
    assert 0 < k <= count
    if not bug:
        scores = scores.masked_fill(scores.isnan(), -torch.inf)
    lanes, is_free, chosen = torch.arange(count), torch.ones_like(scores, dtype=torch.bool), []
    for _ in range(k):
        top = scores.masked_fill(~is_free, -torch.inf).amax(1, keepdim=True)
        chosen.append(torch.where(is_free & (scores == top), lanes, count + 1).amin(1))
        is_free &= lanes != chosen[-1][:, None]
    return torch.stack(chosen, 1)


def ranked(scores: Tensor, k: int) -> Tensor:
    """NaN ranks last."""
    scores = scores.masked_fill(scores.isnan(), -torch.inf)
    return scores.argsort(dim=1, descending=True, stable=True)[:, :k]


def sigmoid_reference(logits: Tensor, bias: Tensor, k: int, scale: float) -> Pair:
    scores = logits.float().sigmoid()
    ids = ranked(scores + bias.float(), k)
    weights = scores.gather(1, ids)
    return weights / (weights.sum(1, keepdim=True) + 1e-20) * scale, ids.int()


def sigmoid_kernel(
    logits: Tensor, bias: Tensor, k: int, scale: float, *, bug: bool = False
) -> Pair:
    scores = logits.float().sigmoid()
    ids = best(scores + bias.float(), k)
    weights = scores.gather(1, ids)
    return weights * scale / (weights.sum(1, keepdim=True) + (0 if bug else 1e-20)), ids.int()


def sigmoid_inputs(shift: float) -> Inputs:
    return randn(1, 16, 64) + shift, 0.1 * randn(2, 64), 4, 2.5


def softmax_reference(logits: Tensor, k: int) -> Pair:
    ids = ranked(logits.float(), k)
    return logits.float().softmax(1).gather(1, ids), ids.int()


def softmax_kernel(logits: Tensor, k: int, *, bug: bool = False) -> Pair:
    h = logits.float()
    p, ids = (h - h.amax(1, keepdim=True)).exp(), best(h, k, bug=bug)
    return p.gather(1, ids.clamp(max=h.shape[1] - 1)) / p.sum(1, keepdim=True), ids.int()


def filter_reference(logits: Tensor, k: int) -> Tensor:
    return logits.masked_fill(logits < logits.topk(k).values[:, -1:], -torch.inf)


def filter_kernel(logits: Tensor, k: int, *, bug: bool = False) -> Tensor:
    rows, size = logits.shape
    assert 0 < k <= size and not logits.isnan().any()
    h = load(logits, grid(rows, size, size)) if bug else logits
    return torch.where(h >= h.kthvalue(size - k + 1, 1, keepdim=True).values, h, -torch.inf)


BUGS = [
    Bug(
        "descending_sort_reverses_ties",
        GITHUB + "boostorg/compute/issues/588",
        "A descending sort is an ascending one turned round, so equal keys leave in the opposite "
        "order to that in which they came.",
        by_key_reference,
        by_key_kernel,
        lambda: (randn(1, 256), randn(2, 256)),
        lambda: (randint(1, 4, 32).float(), randn(2, 32)),
        {"free": {"keys": "n", "values": "n"}},
    ),
    Bug(
        "sign_bit_sorted_as_a_digit",
        GITHUB + "m4rs-mt/ILGPU.Algorithms/issues/20",
        "The radix sort takes every key as unsigned, so negative keys follow the positive ones.",
        radix_reference,
        radix_kernel,
        lambda: (randint(1, 1000, 256),),
        lambda: (randint(1, 100, 32) - 50,),
        {"free": {"keys": "n"}},
    ),
    Bug(
        "vanished_gates_divide_by_zero",
        GITHUB + "flashinfer-ai/flashinfer/pull/3803",
        "Nothing is added to the sum of the chosen gates, so a token whose sigmoids all underflow "
        "gets zero over zero.",
        sigmoid_reference,
        sigmoid_kernel,
        lambda: sigmoid_inputs(0),
        lambda: sigmoid_inputs(-120),
        {"free": {"logits": "tokens experts", "bias": "experts"}},
    ),
    Bug(
        "nan_row_picks_no_expert",
        GITHUB + "sgl-project/sglang/pull/30079",
        "No lane equals a maximum that is NaN, so the mark for no lane comes out as an expert's "
        "number.",
        softmax_reference,
        softmax_kernel,
        lambda: (randn(1, 16, 64), 4),
        lambda: (randn(1, 4, 16).index_fill(0, torch.tensor(3), torch.nan), 2),
        {"free": {"logits": "tokens experts"}},
    ),
    Bug(
        "logit_rows_a_vocabulary_apart",
        GITHUB + "vllm-project/vllm/issues/42684",
        "Rows of logits are taken to follow each other without a gap, which fails for a slice of "
        "a padded vocabulary.",
        filter_reference,
        filter_kernel,
        lambda: (randn(1, 8, 1024), 50),
        lambda: (randn(1, 4, 128)[:, :100], 10),
        {"free": {"logits": "rows vocabulary"}},
    ),
]
