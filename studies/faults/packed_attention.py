"""Attention over packed sequences and paged caches."""

import math
from typing import Any

import torch
from torch import Tensor

from . import BF16, FP16, Capture, normal
from .attention import scores


def attend(q: Tensor, k: Tensor, v: Tensor, diagonal: int | None = None) -> Tensor:
    """Attention over one sequence, whose tensors are S,H,D."""
    q, k, v = (t.float().transpose(0, 1) for t in (q, k, v))
    s = q @ k.mT / 8
    if diagonal is not None:
        s = s.masked_fill(torch.ones_like(s).triu(diagonal + 1).bool(), -math.inf)
    return (s.softmax(-1) @ v).transpose(0, 1)


def packed(case: str, fault: str) -> Capture:
    causal = case == "diagonal_from_longest_lengths"
    kv_lengths = [128, 90, 57]
    q_lengths = [48, 33, 20] if causal else kv_lengths
    q = normal(BF16, sum(q_lengths), 4, 64)
    k, v = (normal(BF16, sum(kv_lengths), 4, 64) for _ in "kv")
    given: dict[str, Any] = {"q": q, "k": k, "v": v}
    for name, lengths in (("q_offsets", q_lengths), ("kv_offsets", kv_lengths)):
        given[name] = torch.tensor([0, *lengths]).cumsum(0).int()
    if causal:
        given["causal"] = "bottom-right"
    parts = []
    for rows, keys, values in zip(
        q.split(q_lengths), k.split(kv_lengths), v.split(kv_lengths), strict=True
    ):
        diagonal = max(kv_lengths) - max(q_lengths) if fault else len(keys) - len(rows)
        parts.append(attend(rows, keys, values, diagonal if causal else None))
    o = attend(q, k, v) if fault == "sequence_offsets_ignored" else torch.cat(parts)
    return "sdpa", given | {"o": o.to(BF16)}


def paged(case: str, fault: str) -> Capture:
    q, lengths = normal(FP16, 2, 16, 4, 64), [96, 71]
    k, v = (normal(FP16, 16, 16, 4, 64) for _ in "kv")
    table = torch.randperm(16)[:12].view(2, 6)
    used = torch.arange(12).view(2, 6) if fault == "block_table_ignored" else table
    o = [
        attend(rows, k[pages].flatten(0, 1)[:n], v[pages].flatten(0, 1)[:n], n - 16)
        for rows, pages, n in zip(q, used, lengths, strict=True)
    ]
    given = {"q": q, "k": k, "v": v, "layout": "bshd", "causal": "bottom-right"}
    given |= {"block_table": table.int(), "kv_lengths": torch.tensor(lengths).int()}
    return "sdpa", given | {"o": torch.stack(o).half()}


def decode(case: str, fault: str) -> Capture:
    """One query for each sequence, over a cache with pages of 16 slots."""
    lengths, table = [150, 41, 96, 119], torch.randperm(40).view(4, 10)
    q, k, v = normal(BF16, 4, 8, 1, 64), normal(BF16, 40, 2, 16, 64), normal(BF16, 40, 2, 16, 64)
    given: dict[str, Any] = {"q": q, "k": k, "v": v, "block_table": table.int()}
    given["kv_lengths"] = torch.tensor(lengths, dtype=torch.int32)
    window = 39 if case == "values_before_window_unmasked" else 160
    if case == "values_before_window_unmasked":
        given |= {"causal": "bottom-right", "window_left": window}
        for b, length in enumerate(lengths):
            v[table[b, : max(length - 1 - window, 0) // 16]] = math.nan
    if case == "values_past_length_unmasked":
        for b in (0, 3):
            v[table[b, lengths[b] // 16], :, lengths[b] % 16 :] = math.nan
    if case == "softcap_after_mask":
        given["softcap"] = 3.0
    rows = []
    for b, length in enumerate(lengths):
        pages = table[b].clone()
        if fault == "only_four_page_numbers_loaded":
            pages[4:] = 0
        keys, values = (t[pages].transpose(0, 1).reshape(2, 160, 64).float() for t in (k, v))
        first, slot = max(length - 1 - window, 0), torch.arange(160)
        visible = (slot >= first) & (slot < length)
        # The kernel walks whole tiles of 32 slots.
        walked = (slot >= first // 32 * 32) & (slot < -(-length // 32) * 32)
        s = scores(q[b].view(2, 4, 64), keys)
        if case == "softcap_after_mask":
            s = 3 * (s / 3).tanh()
        s = s.masked_fill(~visible, -math.inf)
        if fault == "softcap_after_mask":
            s = s.masked_fill(walked & ~visible, -3)
        unmasked = ("values_before_window_unmasked", "values_past_length_unmasked")
        loaded = walked if fault in (*unmasked, "softcap_after_mask") else visible
        rows.append(s.softmax(-1) @ values.masked_fill(~loaded[:, None], 0))
    return "sdpa", given | {"o": torch.stack(rows).view(4, 8, 1, 64).to(BF16)}


def with_an_empty_sequence(case: str, fault: str) -> Capture:
    q_offsets, kv_offsets, heads = [0, 8, 16, 24, 32], [0, 70, 70, 120, 200], 4
    q, k, v = (normal(FP16, tokens, heads, 64) for tokens in (32, 200, 200))
    o, lse = torch.zeros(32, heads, 64), torch.zeros(heads, 32)
    for b in (0, 2, 3):
        rows, keys = slice(*q_offsets[b : b + 2]), slice(*kv_offsets[b : b + 2])
        s = scores(q[rows].transpose(0, 1), k[keys].transpose(0, 1))
        o[rows] = (s.softmax(-1) @ v[keys].transpose(0, 1).float()).transpose(0, 1)
        lse[:, rows] = s.logsumexp(-1)
    if fault:
        lse.view(4, heads, 8)[1] = -math.inf
    else:
        lse[:, 8:16] = -math.inf
    given: dict[str, Any] = {"q": q, "k": k, "v": v, "o": o.half(), "lse": lse}
    given["q_offsets"] = torch.tensor(q_offsets, dtype=torch.int32)
    given["kv_offsets"] = torch.tensor(kv_offsets, dtype=torch.int32)
    return "sdpa", given
