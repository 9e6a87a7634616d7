"""Faulty attention and merge kernels, each with a sound twin.

`case` picks the inputs, and `fault` is either `case` or empty. A source is the public report that
gives the mechanism; shapes, tiles and the contents of stray memory are chosen here.
"""

import math
from typing import Any

import torch

Case = tuple[str, dict[str, Any]]
Fault = tuple[str, str, str, Any]
FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
E4M3 = torch.float8_e4m3fn


def entry(kernel: Any, name: str, truth: str, source: str) -> Fault:
    def make(faulty: bool) -> Case:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(sum(name.encode()))
            case: Case = kernel(name, name if faulty else "")
        return case

    return name, truth, "https://github.com/" + source, make


def normal(dtype: torch.dtype, *shape: int, std: float = 1, mean: float = 0) -> torch.Tensor:
    return (torch.randn(shape) * std + mean).to(dtype)


def scores(q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
    return q.float() @ k.float().mT / math.sqrt(q.shape[-1])


def dense(case: str, fault: str) -> Case:
    dtype, heads, queries, keys, std = {
        "constant_in_place_of_maximum": (BF16, 4, 8, 256, 5.5),
        "small_weights_flushed_by_e4m3": (E4M3, 2, 32, 2048, 1),
        "output_fragments_misplaced": (BF16, 4, 64, 128, 1),
        "output_accumulated_in_fp16": (FP16, 2, 16, 2048, 0.7),
    }[case]
    q, k = normal(FP32, 1, heads, queries, 64, std=std), normal(FP32, 1, heads, keys, 64, std=std)
    v = normal(dtype, 1, heads, keys, 64, mean=0.5 if keys > 1000 else 0)
    if case == "small_weights_flushed_by_e4m3":
        # The first key draws much of every row's attention.
        q[..., 0], k[..., 0] = 4, 0
        k[:, :, 0] = 0
        k[:, :, 0, 0] = 16
    q, k = q.to(dtype), k.to(dtype)
    s = scores(q, k)
    p = (s - (10 if fault == "constant_in_place_of_maximum" else s.amax(-1, keepdim=True))).exp()
    total = p.sum(-1, keepdim=True)
    if fault == "small_weights_flushed_by_e4m3":
        p = p.to(E4M3).float()
    o = p @ v.float()
    if fault == "output_accumulated_in_fp16":
        o = torch.zeros_like(o, dtype=FP16)
        for j in range(keys):
            o += p[..., j, None].half() * v[:, :, None, j]
    o = o.float() / total
    if fault == "output_fragments_misplaced":
        o = o.view(heads, 4, 2, 8, 4, 2, 8).transpose(2, 5).reshape(o.shape)
    return "sdpa", {"q": q, "k": k, "v": v, "o": o.to(BF16 if dtype == E4M3 else dtype)}


def causal(case: str, fault: str) -> Case:
    dtype = FP16 if case == "causal_limit_shared_by_four_rows" else BF16
    std = 4 if case == "softcap_not_applied" else 1
    q, k = normal(dtype, 2, 4, 96, 64, std=std), normal(dtype, 2, 4, 96, 64, std=std)
    v = normal(dtype, 2, 4, 96, 64)
    given: dict[str, Any] = {"q": q, "k": k, "v": v, "causal": "top-left"}
    s, row, column = scores(q, k), torch.arange(96)[:, None], torch.arange(96)
    visible = column <= (row | 3 if fault == "causal_limit_shared_by_four_rows" else row)
    if case == "softcap_not_applied":
        given["softcap"] = 50.0
        s = s if fault else 50 * (s / 50).tanh()
    if case == "window_one_key_too_long":
        given["window_left"] = 31
        visible = visible & (row - column <= (32 if fault else 31))
    masked = s.masked_fill(~visible, -math.inf)
    if case == "finite_mask_values":
        real = (column >= torch.tensor([[5], [19]])).view(2, 1, 1, 96)
        given["mask"] = real
        masked = masked.masked_fill(~real, -math.inf)
        if fault:
            masked = s.masked_fill(~visible, -1e4) - 1e4 * ~real
    o = masked.softmax(-1).nan_to_num(0) @ v.float()
    return "sdpa", given | {"o": o.to(dtype)}


def decode(case: str, fault: str) -> Case:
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


def packed(_case: str, fault: str) -> Case:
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


def merge(_case: str, fault: str) -> Case:
    parts, batch, queries, heads = 4, 2, 8, 4
    o_parts = normal(FP32, parts, batch, queries, heads, 64, std=0.3)
    lse_parts = normal(FP32, parts, batch, queries, heads, mean=5)
    read = lse_parts
    if fault == "partial_lse_strides_disagree":
        read = lse_parts.transpose(2, 3).reshape(lse_parts.shape)
    o = (read.softmax(0)[..., None] * o_parts).sum(0)
    if fault == "merged_rows_stored_at_wrong_stride":
        rows = o.transpose(1, 2).reshape(-1, 64)
        memory = torch.zeros(2 * len(rows), 64)
        for r, values in enumerate(rows):
            memory[r // 8 * 8 + r % 8 * heads] = values
        o = memory[: len(rows)].view(o.shape)
    given = {"o_parts": o_parts, "lse_parts": lse_parts}
    return "sdpa-merge", given | {"o": o.half(), "lse": read.logsumexp(0)}


FAULTS: list[Fault] = [
    entry(
        dense,
        "constant_in_place_of_maximum",
        "A constant 10 is subtracted from the scores in place of the row's maximum, so large "
        "scores overflow the exponential.",
        "HabanaAI/vllm-fork/issues/275",
    ),
    entry(
        dense,
        "small_weights_flushed_by_e4m3",
        "The weights are cast to e4m3 unscaled, so the small ones become zero in the product with "
        "v while the denominator still counts them.",
        "ROCm/FlyDSL/pull/1020",
    ),
    entry(
        dense,
        "output_fragments_misplaced",
        "The store assumes another register layout, so two 8 by 8 quarters of each 16 by 16 tile "
        "of o change places.",
        "Dao-AILab/flash-attention/pull/2553",
    ),
    entry(
        dense,
        "output_accumulated_in_fp16",
        "The weighted sum of values is accumulated in fp16 instead of fp32.",
        "ggml-org/llama.cpp/pull/28125",
    ),
    entry(
        causal,
        "causal_limit_shared_by_four_rows",
        "Each group of four queries uses the causal limit of its last row, so three of them see "
        "future keys.",
        "pytorch/pytorch/issues/195910",
    ),
    entry(
        causal,
        "finite_mask_values",
        "Masking uses -10000 for -inf, so a row with no visible key attends to padded and future "
        "keys instead of giving zero.",
        "microsoft/onnxruntime/issues/14363",
    ),
    entry(
        causal,
        "softcap_not_applied",
        "The softcap is not applied to the scores.",
        "sgl-project/sglang/issues/33915",
    ),
    entry(
        causal,
        "window_one_key_too_long",
        "The sliding window admits one key too many on the left.",
        "sgl-project/sglang/pull/34273",
    ),
    entry(
        decode,
        "only_four_page_numbers_loaded",
        "Only the first four entries of each page table are loaded, so all later keys and values "
        "come from page 0.",
        "mirage-project/mirage/pull/575",
    ),
    entry(
        decode,
        "values_before_window_unmasked",
        "Values before the sliding window are loaded unmasked, so NaN in a freed page is "
        "multiplied by a zero weight and reaches o.",
        "vllm-project/vllm/pull/30887",
    ),
    entry(
        decode,
        "values_past_length_unmasked",
        "Values past the sequence's length in the last tile are loaded unmasked, so NaN there is "
        "multiplied by a zero weight and reaches o.",
        "vllm-project/vllm/pull/44850",
    ),
    entry(
        decode,
        "softcap_after_mask",
        "The softcap is applied after the mask, so slots past the length in the last tile score "
        "-softcap and get weight.",
        "flashinfer-ai/flashinfer/pull/350",
    ),
    entry(
        packed,
        "empty_lse_stored_at_padded_offset",
        "The -inf LSE of a sequence with no keys is stored at its offset in a padded layout, which"
        " overwrites other rows and leaves its own unwritten.",
        "Dao-AILab/flash-attention/issues/2842",
    ),
    entry(
        merge,
        "partial_lse_strides_disagree",
        "The partial LSEs are laid out by head then query but read by query then head, so each row"
        " is merged with another row's LSEs.",
        "Dao-AILab/flash-attention/pull/2388",
    ),
    entry(
        merge,
        "merged_rows_stored_at_wrong_stride",
        "Merged rows within a tile are stored a whole token apart while tiles start a head apart, "
        "so rows of o are misplaced or never written.",
        "flagos-ai/FlagGems/pull/5236",
    ),
]
