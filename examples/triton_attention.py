"""A Triton kernel under ulpwise. With a GPU: python triton_attention.py"""

import sys

import torch
import triton
import triton.language as tl
import ulpwise


@triton.jit(do_not_specialize=["queries", "keys", "offset", "right"])
def attend(q, k, v, o, scale, queries, keys, offset, right, D: tl.constexpr, BLOCK: tl.constexpr):
    head = tl.program_id(1).to(tl.int64)
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    across = tl.arange(0, D)[None, :]
    places = (head * queries + rows[:, None]) * D + across
    block = tl.load(q + places, rows[:, None] < queries, 0)
    top = tl.full([BLOCK], -float("inf"), tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    sums = tl.zeros([BLOCK, D], tl.float32)
    for first in range(0, keys, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        cache, present = (head * keys + columns[:, None]) * D + across, columns[:, None] < keys
        scores = tl.dot(block, tl.trans(tl.load(k + cache, present, 0))) * scale
        seen = (columns[None, :] < keys) & (columns[None, :] <= rows[:, None] + offset + right)
        scores = tl.where(seen, scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        shift = tl.where(higher == -float("inf"), 0, higher)
        weights, rescale = tl.exp(scores - shift[:, None]), tl.exp(top - shift)
        total = total * rescale + tl.sum(weights, 1)
        sums = tl.dot(
            weights.to(block.dtype), tl.load(v + cache, present, 0), sums * rescale[:, None]
        )
        top = higher
    result = tl.where(total[:, None] == 0, 0, sums / total[:, None])
    tl.store(o + places, result.to(block.dtype), rows[:, None] < queries)


@ulpwise.kernel("sdpa", framework="torch")
def attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    scale: float,
    align: str,
    window_right: int | None,
) -> torch.Tensor:
    batch, heads, queries, width = q.shape
    keys = k.shape[2]
    if width not in (64, 128) or k.shape != v.shape or k.shape[1] != heads or k.dtype != q.dtype:
        raise ulpwise.Declined("it takes heads of 64 or 128, in one type, with no grouping")
    q, k, v = (tensor.contiguous() for tensor in (q, k, v))
    o = torch.empty_like(q)
    offset = keys - queries if align == "bottom-right" else 0
    right = queries + keys if window_right is None else window_right
    attend[triton.cdiv(queries, 64), batch * heads](
        q, k, v, o, scale, queries, keys, offset, right, width, 64
    )
    return o


if __name__ == "__main__":
    results = ulpwise.run_suite(attention, "standard")
    print(results)
    sys.exit(results.exit_status)
