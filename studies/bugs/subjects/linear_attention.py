"""The delta rule, and other steps of linear attention."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, Pair, rand, randn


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


def recurrence_inputs(time: int, gates: int) -> Inputs:
    q, k, v = (randn(seed, 2, time, 32, dtype=BF16) for seed in (1, 2, 3))
    return q, k, v, F.logsigmoid(randn(4, 2, time, gates)), rand(5, 2, time), randn(6, 2, 32, 32)


DELTA_KEYWORDS = {
    "free": dict.fromkeys("qkvg", "heads time _") | {"beta": "heads time", "state": "heads _ _"},
    "fixed": ["g", "beta"],
}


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


BUGS = [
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
        set="search",
    ),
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
        set="causes",
    ),
    Bug(
        "state_stored_in_input_type",
        GITHUB + "ollama/ollama/issues/15865",
        "The fp32 recurrent state is cast to the inputs' bf16 when it is stored.",
        recurrence,
        stepwise_kernel,
        lambda: recurrence_inputs(16, 1),
        lambda: recurrence_inputs(1, 1),
        DELTA_KEYWORDS,
        set="causes",
    ),
    Bug(
        "final_state_includes_padding",
        GITHUB + "inclusionAI/cuLA/pull/38",
        "A last partial chunk is taken as full, so the final state gets the decay and the keys of "
        "its undefined padding rows.",
        recurrence,
        chunked_kernel,
        lambda: recurrence_inputs(128, 32),
        lambda: recurrence_inputs(100, 32),
        DELTA_KEYWORDS | {"contract": "16-bit-operands"},
        set="causes",
    ),
]
