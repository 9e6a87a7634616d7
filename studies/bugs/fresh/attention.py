"""Attention, dense and paged."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, online_attention, rand, randn


def grouped_reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    k, v = (t.float().repeat_interleave(len(q) // len(t), 0) for t in (k, v))
    return ((q.float() @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v).to(q.dtype)


def grouped_kernel(q: Tensor, k: Tensor, v: Tensor, *, bug: bool = False) -> Tensor:
    assert len(q) % len(k) == 0
    heads = torch.arange(len(q))
    shared = heads % len(k) if bug else heads // (len(q) // len(k))
    scores = q.float() @ k.float()[shared].mT * q.shape[-1] ** -0.5
    return online_attention(scores, v[shared]).to(q.dtype)


def grouped_inputs(heads: int, tokens: int) -> Inputs:
    return randn(1, heads, tokens, 32), randn(2, 2, tokens, 32), randn(3, 2, tokens, 32)


def paged_reference(q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor) -> Tensor:
    """One query a sequence. The caches are [pages, tokens, heads, size]."""
    rows = []
    for query, pages, length in zip(q.float(), table, lengths.tolist(), strict=True):
        keys, values = (cache[pages].flatten(0, 1)[:length].float() for cache in (k, v))
        scores = torch.einsum("hd,thd->ht", query, keys) * q.shape[-1] ** -0.5
        rows.append(torch.einsum("ht,thd->hd", scores.softmax(-1), values))
    return torch.stack(rows).to(q.dtype)


def decode(q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor, reach: int) -> Tensor:
    """The values of a page's first `reach` tokens are added up."""
    page = k.shape[1]
    assert table.min() >= 0 and lengths.min() > 0 and lengths.max() <= table.shape[1] * page
    rows = []
    for query, pages, length in zip(q.float(), table, lengths.tolist(), strict=True):
        places, slots = pages[torch.arange(length) // page], torch.arange(length) % page
        keys, values = (cache[places, slots].float().transpose(0, 1) for cache in (k, v))
        scores = query[:, None] @ keys.mT * q.shape[-1] ** -0.5
        rows.append(online_attention(scores, values.masked_fill(slots[:, None] >= reach, 0))[:, 0])
    return torch.stack(rows).to(q.dtype)


def warp_kernel(
    q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor, *, bug: bool = False
) -> Tensor:
    return decode(q, k, v, table, lengths, 32 * 16 // v.element_size() if bug else v.shape[1])


def narrow_kernel(
    q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor, *, bug: bool = False
) -> Tensor:
    assert table.min() >= 0
    return decode(q, k, v, table % 65536 if bug else table, lengths, v.shape[1])


def paged_inputs(page: int, dtype: torch.dtype) -> Inputs:
    k, v = (randn(seed, 16, page, 4, 64, dtype=dtype) for seed in (2, 3))
    lengths = torch.tensor([4 * page, 3 * page + 2, page + 7, 9])
    return randn(1, 4, 4, 64, dtype=dtype), k, v, rand(4, 16).argsort().view(4, 4), lengths


def many_pages() -> Inputs:
    k, v = (randn(seed, 65540, 4, 1, 8, dtype=BF16) for seed in (2, 3))
    return randn(1, 1, 1, 8, dtype=BF16), k, v, torch.tensor([[7, 65538]]), torch.tensor([8])


def paged_axes(page: str) -> dict[str, str]:
    caches = dict.fromkeys("kv", f"_ {page} heads _")
    return {"q": "sequences heads _", "table": "sequences _", "lengths": "sequences"} | caches


BUGS = [
    Bug(
        "shared_heads_tiled",
        GITHUB + "ekzhang/jax-js/pull/180",
        "Query heads take the key heads in rotation, where neighbouring query heads should share "
        "one.",
        grouped_reference,
        grouped_kernel,
        lambda: grouped_inputs(8, 64),
        lambda: grouped_inputs(4, 8),
        {"free": {"q": "_ queries size", "k": "_ keys size", "v": "_ keys size"}},
        set="fresh-a",
    ),
    Bug(
        "page_wider_than_a_warp",
        GITHUB + "vllm-project/vllm/pull/438",
        "Each of a warp's 32 lanes loads one 16-byte vector of a page's values, so the tokens of a "
        "longer page that lie beyond them are left out of the sum.",
        paged_reference,
        warp_kernel,
        lambda: paged_inputs(16, torch.float32),
        lambda: paged_inputs(256, torch.float32),
        {"free": paged_axes("page")},
        set="fresh-b",
    ),
    Bug(
        "page_number_cut_to_16_bits",
        GITHUB + "ROCm/ATOM/issues/702",
        "Only the low 16 bits of a page's number are kept, so in a large cache another page is "
        "read.",
        paged_reference,
        narrow_kernel,
        lambda: paged_inputs(16, BF16),
        many_pages,
        {"free": paged_axes("_")},
        set="fresh-b",
    ),
]
