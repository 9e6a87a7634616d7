"""Attention's masks and windows."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, grid, load, online_attention, randint, randn


def decode_reference(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, attn_mask=mask)


def decode_kernel(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, *, bug: bool) -> Tensor:
    batch, keys = k.shape[0], k.shape[2]
    offsets = grid(batch, keys, keys if bug or len(mask) > 1 else 0)
    added = load(mask.contiguous(), offsets).float()[:, None, None]
    return online_attention(q.float() @ k.float().mT * q.shape[-1] ** -0.5 + added, v).to(q.dtype)


def decode_inputs(masks: int) -> Inputs:
    k, v = (randn(seed, 4, 2, 64, 64, dtype=BF16) for seed in (2, 3))
    is_padding = torch.arange(64) >= 32 + randint(4, 32, masks, 1, 1, 1)
    mask = torch.zeros(masks, 1, 1, 64, dtype=BF16).masked_fill(is_padding, -torch.inf)
    return randn(1, 4, 2, 1, 64, dtype=BF16), k, v, mask


def canvas_reference(
    q: Tensor, k: Tensor, v: Tensor, past_k: Tensor, past_v: Tensor, window: int
) -> Tensor:
    """Every query sees the last `window` keys of the past, and all of the canvas."""
    keys, values = torch.cat([past_k[:, -window:], k], 1), torch.cat([past_v[:, -window:], v], 1)
    return F.scaled_dot_product_attention(q, keys, values)


def canvas_kernel(
    q: Tensor, k: Tensor, v: Tensor, past_k: Tensor, past_v: Tensor, window: int, *, bug: bool
) -> Tensor:
    keys, values, past = torch.cat([past_k, k], 1), torch.cat([past_v, v], 1), past_k.shape[1]
    key, query = torch.arange(keys.shape[1]), past + torch.arange(q.shape[1])[:, None]
    hidden = (query - key).abs() > window if bug else key < past - window
    scores = q.float() @ keys.float().mT * q.shape[-1] ** -0.5
    return online_attention(scores.masked_fill(hidden, -torch.inf), values).to(q.dtype)


def canvas_inputs(past: int) -> Inputs:
    canvas = (randn(seed, 2, 32, 64, dtype=BF16) for seed in (1, 2, 3))
    return *canvas, *(randn(seed, 2, past, 64, dtype=BF16) for seed in (4, 5)), 64


BUGS = [
    Bug(
        "broadcast_mask_read_per_batch",
        GITHUB + "tenstorrent/tt-metal/issues/39910",
        "The mask's offset follows K's batch size, so a mask that is shared by the batch is read "
        "past its end for all but the first sequence.",
        decode_reference,
        decode_kernel,
        lambda: decode_inputs(4),
        lambda: decode_inputs(1),
        {
            "free": {
                "q": "batch heads _ _",
                "k": "batch heads keys _",
                "v": "batch heads keys _",
                "mask": "batch _ _ keys",
            },
            "fixed": ["mask"],
        },
        set="search",
    ),
    Bug(
        "window_slides_over_canvas",
        GITHUB + "vllm-project/vllm/pull/49202",
        "The window is centred on each query instead of fixed before the canvas, so later queries "
        "lose the oldest keys.",
        canvas_reference,
        canvas_kernel,
        lambda: canvas_inputs(128),
        lambda: canvas_inputs(80),
        {
            "free": dict.fromkeys("qkv", "heads canvas _")
            | dict.fromkeys(["past_k", "past_v"], "heads past _")
        },
        set="causes",
    ),
]
