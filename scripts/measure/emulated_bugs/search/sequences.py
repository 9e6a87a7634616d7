"""Scans, recurrences and attention."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import (
    BF16,
    GITHUB,
    Inputs,
    Pair,
    grid,
    load,
    online_attention,
    rand,
    randint,
    randn,
)


def scan_reference(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Pair:
    """b is [batch, state, time], or [channels, state] if it is the same at every step."""
    step, state, ys = F.softplus(delta), u.new_zeros(len(u), *a.shape), []
    for t in range(u.shape[-1]):
        dt = step[..., t, None]
        b_t = b if b.ndim == 2 else b[:, None, :, t]
        state = (dt * a).exp() * state + dt * u[..., t, None] * b_t
        ys.append((state * c[:, None, :, t]).sum(-1))
    return torch.stack(ys, -1), state


def scan_kernel(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, *, bug: bool) -> Pair:
    """A constant b is left out of the recurrence, and multiplies c instead."""
    step, state, y = F.softplus(delta), u.new_zeros(len(u), *a.shape), torch.empty(u.shape)
    is_constant, drive = b.ndim == 2, step * u
    for t in range(u.shape[-1]):
        added, read = drive[..., t, None], c[:, None, :, t]
        if is_constant:
            read = read * b
        else:
            added = added * b[:, None, :, t]
        state = (step[..., t, None] * a).exp() * state + added
        y[..., t] = (state * read).sum(-1)
    return y, state * b if is_constant and not bug else state


def scan_inputs(*b_shape: int) -> Inputs:
    u, delta = randn(1, 2, 16, 32), randn(2, 2, 16, 32)
    return u, delta, -rand(3, 16, 8), randn(4, *b_shape), randn(5, 2, 8, 32)


def cumsum_reference(x: Tensor) -> Tensor:
    return x.cumsum(1)


def cumsum_kernel(x: Tensor, *, bug: bool) -> Tensor:
    def scanned(values: Tensor, level: int, chunk: int = 1024) -> Tensor:
        rows, n = values.shape
        if n <= chunk:
            return values.cumsum(1)
        local = F.pad(values, (0, -n % chunk)).reshape(rows, -1, chunk).cumsum(2)
        carried = scanned(local[:, :, -1], level + 1)[:, :-1, None]
        for row in range(rows):
            local[0 if bug and level > 0 else row, 1:] += carried[row]
        return local.flatten(1)[:, :n]

    return scanned(x, 0).contiguous()


def delta_reference(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, state: Tensor
) -> Tensor:
    """One step of the gated delta rule. The state is [batch, heads, values, keys]."""
    key = F.normalize(k.float(), dim=-1)
    s = state * g.exp()[..., None, None]
    error = (v.float() - torch.einsum("bhvk,bhk->bhv", s, key)) * beta[..., None]
    state.copy_(s + error[..., None] * key[..., None, :])
    return (torch.einsum("bhvk,bhk->bhv", state, q.float()) * q.shape[-1] ** -0.5).to(v.dtype)


def delta_kernel(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, state: Tensor, *, bug: bool
) -> Tensor:
    key = F.normalize(k.float(), dim=-1)[..., None]
    tile = state.reshape(state.mT.shape) if bug else state.mT
    tile = tile * g.exp()[..., None, None]
    error = (v.float() - (tile * key).sum(-2)) * beta[..., None]
    tile = tile + key * error[..., None, :]
    state.copy_(tile.reshape(state.shape) if bug else tile.mT)
    return (tile * (q.float() * q.shape[-1] ** -0.5)[..., None]).sum(-2).to(v.dtype)


def delta_inputs(batch: int, size: int) -> Inputs:
    q, k, v = (randn(seed, batch, 4, size, dtype=BF16) for seed in (1, 2, 3))
    g, beta = F.logsigmoid(randn(4, batch, 4)), rand(5, batch, 4)
    return q, k, v, g, beta, randn(6, batch, 4, size, size)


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


BUGS = [
    Bug(
        "last_state_lacks_b",
        GITHUB + "state-spaces/mamba/pull/371",
        "A constant B is folded into C to save work, and the returned state is never multiplied "
        "by it.",
        scan_reference,
        scan_kernel,
        lambda: scan_inputs(2, 8, 32),
        lambda: scan_inputs(16, 8),
        {
            "free": {
                "u": "batch channels time",
                "delta": "batch channels time",
                "a": "channels states",
                "b": "batch states time",
                "c": "batch states time",
            },
            "fixed": ["a"],
        },
    ),
    Bug(
        "third_scan_level_mixes_rows",
        GITHUB + "IntelPython/dpnp/pull/3063",
        "When a scan needs three levels, the middle level's carries are added with no row offset, "
        "so all go to the first row.",
        cumsum_reference,
        cumsum_kernel,
        lambda: (randn(1, 8, 4096),),
        lambda: (rand(1, 2, 2**20 + 4096),),
        {"free": {"x": "rows cols"}},
    ),
    Bug(
        "state_read_key_major",
        GITHUB + "sgl-project/sgl-kernel-npu/issues/640",
        "The state is stored value-major, and the kernel loads and stores it key-major.",
        delta_reference,
        delta_kernel,
        lambda: delta_inputs(4, 32),
        lambda: delta_inputs(1, 128),
        {
            "free": {
                "q": "batch heads dk",
                "k": "batch heads dk",
                "v": "batch heads dv",
                "g": "batch heads",
                "beta": "batch heads",
                "state": "batch heads dv dk",
            },
            "fixed": ["g", "beta"],
        },
    ),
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
    ),
]
