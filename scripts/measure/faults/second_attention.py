"""Faulty attention kernels, each with a sound twin.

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


def sdpa_inputs(case: str) -> dict[str, Any]:
    dtype, queries, keys, width = {
        "normalised_at_every_tile": (FP16, 8, 256, 64),
        "bias_without_log2e": (BF16, 96, 96, 64),
        "scale_of_padded_head": (FP16, 64, 128, 80),
        "kv_descales_applied_twice": (BF16, 32, 128, 64),
        "mask_stride_is_key_count": (FP16, 32, 128, 64),
        "sinks_ignored": (FP16, 96, 96, 64),
        "lse_maximum_scaled_again": (BF16, 4, 512, 64),
        "empty_first_tile_gives_nan": (BF16, 192, 192, 64),
        "probabilities_in_unscaled_e4m3": (torch.float8_e4m3fn, 32, 512, 64),
    }[case]
    cached = torch.float8_e4m3fn if case == "kv_descales_applied_twice" else dtype
    given: dict[str, Any] = {
        "q": normal(dtype, 2, 4, queries, width),
        "k": normal(cached, 2, 2, keys, width),
        "v": normal(cached, 2, 2, keys, width),
    }
    if case == "probabilities_in_unscaled_e4m3":
        # The first key leads by about 8, so that the other probabilities are small.
        given["q"][..., 0], given["k"][..., 0], given["k"][..., 0, 0] = 8, 0, 8
        given["v"] = normal(dtype, 2, 2, keys, width, mean=1)
    extras: dict[str, dict[str, Any]] = {
        "bias_without_log2e": {"bias": normal(dtype, 1, 4, queries, keys)},
        "kv_descales_applied_twice": {
            "k_descale": torch.full((2, 2), 0.7),
            "v_descale": torch.full((2, 2), 0.4),
        },
        "mask_stride_is_key_count": {"mask": (torch.rand(1, 1, queries, 192) < 0.7)[..., :keys]},
        "sinks_ignored": {"causal": "top-left", "sinks": normal(FP32, 4, mean=1)},
        "empty_first_tile_gives_nan": {"causal": "top-left", "window_left": 40},
    }
    return given | extras.get(case, {})


def scores(given: dict[str, Any], k: torch.Tensor, fault: str) -> torch.Tensor:
    width = 128 if fault == "scale_of_padded_head" else k.shape[-1]
    s = given["q"].float() @ k.mT / math.sqrt(width)
    queries, keys = s.shape[-2:]
    if "bias" in given:
        s = s + given["bias"].float() * (math.log(2) if fault == "bias_without_log2e" else 1)
    if "mask" in given:
        mask = given["mask"]
        if fault == "mask_stride_is_key_count":
            mask = mask.as_strided((queries, keys), (keys, 1))
        s = s.masked_fill(~mask, -math.inf)
        given["mask"] = given["mask"].contiguous()
    if "causal" in given:
        behind = torch.arange(queries)[:, None] - torch.arange(keys)
        s = s.masked_fill((behind < 0) | (behind > given.get("window_left", keys)), -math.inf)
    return s


def sdpa(case: str, fault: str) -> Case:
    given = sdpa_inputs(case)
    k, v = given["k"].float(), given["v"].float()
    if "k_descale" in given:
        times = 2 if fault == "kv_descales_applied_twice" else 1
        k = k * given["k_descale"][..., None, None] ** times
        v = v * given["v_descale"][..., None, None] ** times
    k, v = k.repeat_interleave(2, 1), v.repeat_interleave(2, 1)
    s = scores(given, k, fault)
    top = torch.full_like(s[..., :1], -math.inf)
    total, o = torch.zeros_like(top), torch.zeros(given["q"].shape)
    first_row = torch.arange(s.shape[2])[:, None] // 64 * 64
    for at in range(0, s.shape[3], 64):
        tile = s[..., at : at + 64]
        raised = torch.maximum(top, tile.amax(-1, keepdim=True))
        shift = raised.masked_fill(raised.isinf(), 0)
        if fault == "empty_first_tile_gives_nan":
            # A block of 64 queries skips the tiles that none of its rows can see.
            shift = torch.where(at + 63 >= first_row - given["window_left"], raised, shift)
        p, rescale = (tile - shift).exp(), (top - shift).exp()
        top, total = raised, total * rescale + p.sum(-1, keepdim=True)
        if fault == "probabilities_in_unscaled_e4m3":
            p = p.to(torch.float8_e4m3fn).float()
        o = o * rescale + p @ v[..., at : at + 64, :]
        if fault == "normalised_at_every_tile":
            o = o / total
    if "sinks" in given and fault != "sinks_ignored":
        total = total + (given["sinks"][:, None, None] - top).exp()
    if fault != "normalised_at_every_tile":
        o = o / total
    if case == "lse_maximum_scaled_again":
        o = split_attention(s, v, 1 / 8 if fault else 1)
    return "sdpa", given | {"o": o.to(FP16 if given["q"].dtype == FP16 else BF16)}


def split_attention(s: torch.Tensor, v: torch.Tensor, top_factor: float) -> torch.Tensor:
    splits = torch.stack(s.chunk(4, -1))
    top = splits.amax(-1, keepdim=True)
    lses = top * top_factor + (splits - top).exp().sum(-1, keepdim=True).log()
    return (lses.softmax(0) * (splits.softmax(-1) @ torch.stack(v.chunk(4, -2)))).sum(0)


def attend(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, diagonal: int | None = None
) -> torch.Tensor:
    """Attention over one sequence, whose tensors are S,H,D."""
    q, k, v = (t.float().transpose(0, 1) for t in (q, k, v))
    s = q @ k.mT / 8
    if diagonal is not None:
        s = s.masked_fill(torch.ones_like(s).triu(diagonal + 1).bool(), -math.inf)
    return (s.softmax(-1) @ v).transpose(0, 1)


def packed(case: str, fault: str) -> Case:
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


def paged(case: str, fault: str) -> Case:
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


def very_negative(case: str, fault: str) -> Case:
    q, k, v = (normal(BF16, 1, 4, 128, 64) for _ in "qkv")
    q, k = q - 4, k + 4
    mask = torch.arange(128) >= torch.randint(100, (1, 1, 128, 1))
    s = (q.float() @ k.float().mT / 8).masked_fill(~mask, -math.inf)
    top = s.amax(-1, keepdim=True)
    if fault == "safe_maximum_kept":
        top = torch.where(mask[..., :64].any(-1, keepdim=True), top, top.clamp(min=0))
    p = (s - top).exp()
    total = p.sum(-1, keepdim=True)
    o = p @ v.float() / total.masked_fill(total == 0, 1)
    return "sdpa", {"q": q, "k": k, "v": v, "mask": mask, "o": o.to(BF16)}


def merge(case: str, fault: str) -> Case:
    parts, lses = normal(BF16, 4, 6, 8, 64), normal(FP32, 4, 6, 8, mean=5)
    read = lses[..., :4].repeat(1, 1, 2) if fault == "lses_of_first_kv_head" else lses
    o, lse = (read.softmax(0)[..., None] * parts.float()).sum(0), read.logsumexp(0)
    if fault == "merged_lse_transposed":
        lse = lse.T.reshape(6, 8)
    return "sdpa-merge", {"o_parts": parts, "lse_parts": lses, "o": o.to(BF16), "lse": lse}


FAULTS: list[Fault] = [
    entry(
        sdpa,
        "normalised_at_every_tile",
        "The accumulator is divided by the running denominator after every tile of 64 keys instead"
        " of once at the end.",
        "1bit-MONSTER/1bit-MONSTER/pull/495",
    ),
    entry(
        sdpa,
        "bias_without_log2e",
        "The bias is added to base-2 scores without the factor log2(e), so it is in effect "
        "multiplied by ln 2.",
        "meta-pytorch/segment-anything-fast/pull/71",
    ),
    entry(
        sdpa,
        "scale_of_padded_head",
        "The scale is 1/sqrt(128), of the padded head, instead of 1/sqrt(80).",
        "intel/ipex-llm/pull/12619",
    ),
    entry(
        sdpa,
        "kv_descales_applied_twice",
        "The descales of k and v are applied twice.",
        "vllm-project/vllm/pull/48016",
    ),
    entry(
        sdpa,
        "mask_stride_is_key_count",
        "The mask, whose rows lie 192 apart, is read with the key count as its stride, so all rows"
        " but the first use the wrong entries.",
        "ikawrakow/ik_llama.cpp/pull/2087",
    ),
    entry(
        sdpa,
        "sinks_ignored",
        "The sinks are left out of the denominator.",
        "ikawrakow/ik_llama.cpp/pull/2087",
    ),
    entry(
        sdpa,
        "lse_maximum_scaled_again",
        "Each of four splits scales its maximum again in its LSE, so the splits are merged with "
        "the wrong weights.",
        "HKUSTDial/flash-sparse-attention/pull/106",
    ),
    entry(
        sdpa,
        "empty_first_tile_gives_nan",
        "A row whose window misses its first tile of keys takes -inf from -inf and becomes NaN.",
        "sgl-project/sglang/pull/38142",
    ),
    entry(
        sdpa,
        "probabilities_in_unscaled_e4m3",
        "The probabilities are rounded to e4m3 with no scale, so the small ones underflow.",
        "NVIDIA/cudnn-frontend/issues/520",
    ),
    entry(
        packed,
        "diagonal_from_longest_lengths",
        "Every packed sequence takes its bottom-right diagonal from the longest lengths instead of"
        " its own.",
        "ROCm/rocm-libraries/pull/10999",
    ),
    entry(
        packed,
        "sequence_offsets_ignored",
        "The offsets are ignored, so queries attend to the keys of all packed sequences.",
        "Tencent-Hunyuan/HunyuanVideo/pull/310",
    ),
    entry(
        paged,
        "block_table_ignored",
        "The block table is ignored, and the pages are read in the order in which they are stored.",
        "golang-design/accel/issues/10",
    ),
    entry(
        very_negative,
        "safe_maximum_kept",
        "The 0 that stands in for a masked tile's maximum is kept as the running maximum, so very "
        "negative scores underflow and the row is zero.",
        "Dao-AILab/flash-attention/pull/2174",
    ),
    entry(
        merge,
        "lses_of_first_kv_head",
        "The LSEs are read without the KV head's stride, so heads 4 to 7 are merged with the LSEs "
        "of heads 0 to 3.",
        "Tencent/hpc-ops/pull/6",
    ),
    entry(
        merge,
        "merged_lse_transposed",
        "The merged LSE is stored with its token and head axes transposed.",
        "vllm-project/flash-attention/pull/87",
    ),
]
