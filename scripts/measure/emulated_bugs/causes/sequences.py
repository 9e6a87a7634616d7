"""Scans, recurrences and attention."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, Pair, grid, load, online_attention, rand, randn


def correction_reference(
    o: Tensor, r: Tensor, k: Tensor, r_k: Tensor, v: Tensor, g: Tensor
) -> Tensor:
    bonus = (r.float() * k.float() * r_k.float()).sum(-1, keepdim=True) * v.float()
    return ((o.float() + bonus) * g.float()).to(o.dtype)


def correction_kernel(
    o: Tensor, r: Tensor, k: Tensor, r_k: Tensor, v: Tensor, g: Tensor, *, bug: bool
) -> Tensor:
    out = torch.empty(o.shape, dtype=o.dtype)
    for start in range(0, o.shape[1], 65536):
        local = torch.arange(min(65536, o.shape[1] - start))
        t = (start + local)[(start + local if bug else local) < len(local)]
        dot = (r[:, t].float() * k[:, t].float() * r_k.float()).sum(-1, keepdim=True)
        out[:, t] = ((o[:, t].float() + dot * v[:, t].float()) * g[:, t].float()).to(o.dtype)
    return out


def correction_inputs(*shape: int) -> Inputs:
    o, r, k, v, g = (randn(seed, *shape, dtype=BF16) for seed in range(5))
    return o, r, k, randn(5, *shape[2:], dtype=BF16), v, g


def cumsum_reference(x: Tensor) -> Tensor:
    return x.cumsum(1)


def cumsum_kernel(x: Tensor, *, bug: bool) -> Tensor:
    x = x if x.stride(1) == 1 else x.contiguous()
    rows, width = x.shape
    tile = load(x, grid(rows, width, width if bug else x.stride(0)))
    carry, parts = torch.zeros(rows, 1), []
    for part in tile.split(32, 1):
        parts.append(part.cumsum(1) + carry)
        carry = parts[-1][:, -1:]
    return torch.cat(parts, 1)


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


def recurrence(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, state: Tensor) -> Pair:
    """The gated delta rule over [heads, time, size], with a state of [heads, keys, values]."""
    keys, outputs = F.normalize(k.float(), dim=-1), []
    for t in range(q.shape[1]):
        state = state * g[:, t, :, None].exp()
        error = (v[:, t].float() - torch.einsum("hk,hkv->hv", keys[:, t], state)) * beta[:, t, None]
        state = state + keys[:, t, :, None] * error[:, None]
        outputs.append(torch.einsum("hk,hkv->hv", q[:, t].float(), state))
    return torch.stack(outputs, 1).to(v.dtype), state


def stepwise_kernel(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, state: Tensor, *, bug: bool
) -> Pair:
    keys, out = F.normalize(k.float(), dim=-1)[..., None], torch.empty(v.shape, dtype=v.dtype)
    for t in range(q.shape[1]):
        state = state * g[:, t, :, None].exp()
        error = (v[:, t].float() - (state * keys[:, t]).sum(1)) * beta[:, t, None]
        state = state + keys[:, t] * error[:, None]
        out[:, t] = (state * q[:, t, :, None].float()).sum(1)
    return out, state.to(q.dtype).float() if bug else state


def chunked_kernel(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, state: Tensor, *, bug: bool
) -> Pair:
    def chunks(x: Tensor, stale: float) -> tuple[Tensor, ...]:
        """The rows past the end are zeros, or else what was left in the buffer."""
        return F.pad(x.float(), (0, 0, 0, -x.shape[1] % 64), value=stale if bug else 0).split(64, 1)

    keys, outputs = F.normalize(k.float(), dim=-1), []
    above = torch.ones(64, 64, dtype=torch.bool).triu(1)[..., None]
    tiles = chunks(q, 0), chunks(keys, 0.1), chunks(v, 0), chunks(g, -0.1)
    for qs, ks, vs, gs, betas in zip(*tiles, chunks(beta[..., None], 0.5), strict=True):
        decay = gs.cumsum(1)
        between = (decay[:, :, None] - decay[:, None]).masked_fill(above, -torch.inf).exp()
        seen = between * ks[:, None]
        overlap = (betas * (ks[:, :, None] * seen).sum(-1)).tril(-1)
        wanted = betas * (vs - (ks * decay.exp()) @ state)
        new = torch.linalg.solve_triangular(overlap, wanted, upper=False, unitriangular=True)
        outputs.append((qs * decay.exp()) @ state + (qs[:, :, None] * seen).sum(-1) @ new)
        last = decay[:, -1:]
        state = state * last.exp().mT + (ks * (last - decay).exp()).mT @ new
    return torch.cat(outputs, 1)[:, : q.shape[1]].to(v.dtype), state


def delta_inputs(time: int, gates: int) -> Inputs:
    q, k, v = (randn(seed, 2, time, 32, dtype=BF16) for seed in (1, 2, 3))
    return q, k, v, F.logsigmoid(randn(4, 2, time, gates)), rand(5, 2, time), randn(6, 2, 32, 32)


DELTA_KEYWORDS = {
    "free": dict.fromkeys("qkvg", "heads time _") | {"beta": "heads time", "state": "heads _ _"},
    "fixed": ["g", "beta"],
}

BUGS = [
    Bug(
        "later_launches_masked_out",
        GITHUB + "fla-org/flash-linear-attention/issues/906",
        "A token's absolute position is compared with its launch's length, so no token after the "
        "first 65,536 is written.",
        correction_reference,
        correction_kernel,
        lambda: correction_inputs(2, 32, 2, 64),
        lambda: correction_inputs(1, 65540, 1, 8),
        {"free": dict.fromkeys("orkvg", "batch time heads size") | {"r_k": "heads size"}},
    ),
    Bug(
        "scan_ignores_row_pitch",
        GITHUB + "tile-ai/tilelang/pull/2620",
        "The rows are taken to be their own width apart, so a slice of a wider buffer is misread "
        "from its second row on.",
        cumsum_reference,
        cumsum_kernel,
        lambda: (randn(1, 32, 128),),
        lambda: (randn(1, 8, 64)[:, :40],),
        {"free": {"x": "rows cols"}},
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
    ),
    Bug(
        "state_stored_in_input_type",
        GITHUB + "ollama/ollama/issues/15865",
        "The fp32 recurrent state is cast to the inputs' bf16 when it is stored.",
        recurrence,
        stepwise_kernel,
        lambda: delta_inputs(16, 1),
        lambda: delta_inputs(1, 1),
        DELTA_KEYWORDS,
    ),
    Bug(
        "final_state_includes_padding",
        GITHUB + "inclusionAI/cuLA/pull/38",
        "A last partial chunk is taken as full, so the final state gets the decay and the keys of "
        "its undefined padding rows.",
        recurrence,
        chunked_kernel,
        lambda: delta_inputs(128, 32),
        lambda: delta_inputs(100, 32),
        DELTA_KEYWORDS | {"contract": "16-bit-operands"},
    ),
]
