"""Routers, argmax and sampling."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, Inputs, Pair, grid, load, next_power_of_two, randn


def biased_router_reference(logits: Tensor, bias: Tensor, k: int) -> Pair:
    scores = logits.softmax(-1)
    experts = (scores + bias).topk(k).indices
    return scores.gather(-1, experts), experts


def biased_router_kernel(logits: Tensor, bias: Tensor, k: int, *, bug: bool) -> Pair:
    e = (logits - logits.amax(-1, keepdim=True)).exp()
    scores = e * e.sum(-1, keepdim=True).reciprocal()
    biased = scores + bias
    left, picks = biased.clone(), []
    for _ in range(k):
        picks.append(left.argmax(-1, keepdim=True))
        left.scatter_(-1, picks[-1], -torch.inf)
    experts = torch.cat(picks, -1)
    is_specialised = logits.shape[-1] == 128 and k == 8
    return (biased if bug and is_specialised else scores).gather(-1, experts), experts


def biased_router_inputs(experts: int, k: int) -> Inputs:
    return randn(1, 32, experts), 0.1 * randn(2, experts), k


def router_reference(logits: Tensor, k: int, renormalise: bool) -> Pair:
    weights, experts = logits.softmax(-1).topk(k)
    return weights / weights.sum(-1, keepdim=True) if renormalise else weights, experts


def router_kernel(logits: Tensor, k: int, renormalise: bool, *, bug: bool) -> Pair:
    e = (logits - logits.amax(-1, keepdim=True)).exp()
    scores = e * e.sum(-1, keepdim=True).reciprocal()
    left, picks = scores.clone(), []
    for _ in range(k):
        picks.append(left.argmax(-1, keepdim=True))
        left.scatter_(-1, picks[-1], -torch.inf)
    experts = torch.cat(picks, -1)
    weights = scores.gather(-1, experts)
    if renormalise or bug:
        weights = weights / weights.sum(-1, keepdim=True)
    return weights, experts


def argmin_reference(x: Tensor) -> Tensor:
    return x.argmin(1)


def argmin_kernel(x: Tensor, *, bug: bool) -> Tensor:
    rows, width = x.shape
    lanes = next_power_of_two(width)
    tile = load(x.contiguous(), grid(rows, lanes, width))
    if not bug:
        tile = tile.masked_fill(torch.arange(lanes) >= width, torch.inf)
    return tile.argmin(1)


def argmax_reference(x: Tensor) -> Tensor:
    return x.argmax(1)


def argmax_kernel(x: Tensor, *, bug: bool) -> Tensor:
    hits = x == x.amax(1, keepdim=True)
    if not bug:
        hits &= hits.cumsum(1) == 1
    return (hits * torch.arange(x.shape[1])).sum(1)


def tied_maxima() -> Inputs:
    x = randn(1, 32, 64)
    x[3, 10] = x[3, 20] = 5
    return (x,)


def flat_argmax_reference(x: Tensor) -> Tensor:
    return x.argmax()


def flat_argmax_kernel(x: Tensor, *, bug: bool) -> Tensor:
    """The two loops become one where the strides allow it."""
    loops = x.view(1, -1) if x.is_contiguous() else x
    tops, inner = loops.max(1)
    outer = tops.argmax()
    return inner[outer] + (0 if bug else outer * loops.shape[1])


def nucleus_reference(logits: Tensor, top_k: int, top_p: float) -> Tensor:
    probs, order = logits.softmax(-1).sort(dim=-1, descending=True, stable=True)
    keep = (probs.cumsum(-1) - probs <= top_p) & (torch.arange(probs.shape[-1]) < top_k)
    probs = probs * keep
    return torch.zeros_like(probs).scatter(-1, order, probs / probs.sum(-1, keepdim=True))


def nucleus_kernel(logits: Tensor, top_k: int, top_p: float, *, bug: bool) -> Tensor:
    def renormalised(p: Tensor, keep: Tensor) -> Tensor:
        p = p * keep
        return p * p.sum(-1, keepdim=True).reciprocal()

    def by_count(p: Tensor) -> Tensor:
        return renormalised(p, torch.arange(p.shape[-1]) < top_k)

    def by_mass(p: Tensor) -> Tensor:
        return renormalised(p, p.cumsum(-1) - p <= top_p)

    probs, order = logits.softmax(-1).sort(dim=-1, descending=True, stable=True)
    probs = by_mass(by_count(probs)) if bug else by_count(by_mass(probs))
    return torch.zeros_like(probs).scatter(-1, order, probs)


BUGS = [
    Bug(
        "router_returns_biased_weights",
        GITHUB + "MetaX-MACA/vLLM-metax/issues/270",
        "The variant for 8 of 128 experts returns the scores with the selection bias still added.",
        biased_router_reference,
        biased_router_kernel,
        lambda: biased_router_inputs(64, 4),
        lambda: biased_router_inputs(128, 8),
        {"free": {"logits": "tokens experts", "bias": "experts"}},
        set="search",
    ),
    Bug(
        "router_always_renormalises",
        GITHUB + "flashinfer-ai/flashinfer/pull/2889",
        "The flag that turns renormalisation off never reaches the kernel, so each token's "
        "weights always add up to 1.",
        router_reference,
        router_kernel,
        lambda: (randn(1, 32, 64), 4, True),
        lambda: (randn(1, 32, 64), 4, False),
        {"free": {"logits": "tokens experts"}},
        set="causes",
    ),
    Bug(
        "argmin_unmasked_tail",
        GITHUB + "flagos-ai/FlagGems/issues/6447",
        "Lanes between the row's width and the next power of two are not masked, so values that "
        "follow the row can win.",
        argmin_reference,
        argmin_kernel,
        lambda: (randn(1, 32, 256),),
        lambda: (randn(1, 32, 20),),
        {"free": {"x": "rows cols"}},
        set="search",
    ),
    Bug(
        "argmax_adds_tied_indices",
        GITHUB + "raskr/rust-autograd/issues/4",
        "The index is a dot product of positions with a mask of the maxima, so ties add up.",
        argmax_reference,
        argmax_kernel,
        lambda: (randn(1, 32, 256),),
        tied_maxima,
        {"free": {"x": "rows cols"}},
        set="search",
    ),
    Bug(
        "argmax_index_of_inner_loop",
        GITHUB + "pytorch/pytorch/pull/113168",
        "When the reduction is two loops, only the inner loop's counter is kept as the index.",
        flat_argmax_reference,
        flat_argmax_kernel,
        lambda: (randn(1, 32, 64),),
        lambda: (randn(1, 64, 32).t(),),
        {"free": {"x": "rows cols"}},
        set="causes",
    ),
    Bug(
        "top_p_after_top_k",
        GITHUB + "sgl-project/sglang/pull/36173",
        "Top-p is applied to what top-k has already renormalised, not to the original "
        "distribution, so too few tokens stay.",
        nucleus_reference,
        nucleus_kernel,
        lambda: (randn(1, 8, 1024), 50, 0.9),
        lambda: (torch.tensor([[0.4, 0.25, 0.15, 0.08, 0.07, 0.05]]).log(), 4, 0.85),
        {"free": {"logits": "rows vocabulary"}},
        set="search",
    ),
]
