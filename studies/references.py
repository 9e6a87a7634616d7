"""Reference functions and their inputs, for the studies of depth and of speed.

Where one takes `off`, that multiplies one of its factors.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_map


def normal(*shape: int) -> Tensor:
    return torch.randn(shape)


def weight(*shape: int, gain: float = 1) -> Tensor:
    return torch.randn(shape) * (gain / math.prod(shape[1:])) ** 0.5


def as_type(inputs: Any, dtype: torch.dtype, device: str | None = None) -> Any:
    """Integers keep their type."""
    return tree_map(lambda x: x.to(device, dtype if x.is_floating_point() else None), inputs)


def mlp(x: Tensor, weights: list[Tensor], off: float = 1) -> Tensor:
    for weight in weights:
        x = functional.gelu(functional.linear(x, weight))
    return x * off if off != 1 else x


def decoder_layer(x: Tensor, weights: list[Tensor], off: float = 1) -> Tensor:
    def norm(h: Tensor) -> Tensor:
        wide = h.float()
        return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)).to(h.dtype)

    qkv, out, up, down = weights
    q, k, v = functional.linear(norm(x), qkv).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
    heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = x + functional.linear(heads.transpose(1, 2).flatten(2), out)
    gate, value = functional.linear(norm(x), up).chunk(2, -1)
    update = functional.linear(functional.silu(gate) * value, down)
    return x + (update * off if off != 1 else update)


def eager_attention(q: Tensor, k: Tensor, v: Tensor, off: float = 1) -> Any:
    return (q @ k.mT * (0.125 * off)).softmax(-1, dtype=torch.float32).to(v.dtype) @ v


def newton_schulz(x: Tensor, off: float = 1) -> Tensor:
    x = x / x.norm()
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * off * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return x


def recurrence(gates: Tensor, inputs: Tensor, off: float = 1) -> Tensor:
    state, states = torch.zeros_like(inputs[0]), []
    for gate, x in zip(gates, inputs * off if off != 1 else inputs, strict=True):
        states.append(state := gate * state + x)
    return torch.stack(states)


def layer_inputs(tokens: int, width: int) -> tuple[Any, ...]:
    shapes = (3 * width, width), (width, width), (4 * width, width), (width, 2 * width)
    return normal(1, tokens, width), [weight(*shape) for shape in shapes]


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], gain)


def convolution(x: Tensor, filters: Tensor) -> Tensor:
    return functional.conv2d(x, filters, padding=1)


def residual_block(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return (x + convolution(convolution(x, first).relu(), second)).relu()


def gated_delta_rule(q: Tensor, k: Tensor, v: Tensor, gate: Tensor, beta: Tensor) -> Tensor:
    state, out = q.new_zeros(*k.shape[1:], v.shape[-1]), torch.zeros_like(v)
    for t in range(len(q)):
        state = state * gate[t].exp()[:, None, None]
        update = (v[t] - (state * k[t, ..., None]).sum(-2)) * beta[t, :, None]
        state = state + k[t, ..., None] * update[:, None]
        out[t] = torch.einsum("hk,hkv->hv", q[t], state)
    return out


def delta_rule_inputs() -> tuple[Tensor, ...]:
    q, k, v = normal(3, 1024, 4, 64)
    gate, beta = normal(2, 1024, 4)
    return q, functional.normalize(k, dim=-1), v, functional.logsigmoid(gate + 3), beta.sigmoid()


def router(x: Tensor, experts: Tensor) -> Tensor:
    scores = functional.linear(x, experts).softmax(-1)
    best, chosen = scores.topk(4)
    return torch.zeros_like(scores).scatter(1, chosen, best / best.sum(-1, keepdim=True))


def cache_write(cache: Tensor, rows: Tensor, slots: Tensor) -> Tensor:
    return cache.flatten(0, 1).index_put((slots,), rows).view_as(cache)


def top_p(logits: Tensor, p: float = 0.9) -> Tensor:
    rising, places = logits.sort(-1)
    dropped = rising.softmax(-1).cumsum(-1) <= 1 - p
    return logits.masked_fill(dropped.scatter(-1, places, dropped), -math.inf)
