import torch
from torch.nn import functional as F

from .entry import entry, gain, weight


@entry(
    (2, 10, 96),
    weight(80, 96),
    ((80,), 0.3),
    dropped_product=("F.linear(x, w, bias)", "F.linear(x[..., :-1], w[:, :-1], bias)"),
    truncated_sum=("F.linear(x, w, bias)", "cut(F.linear(x, w, bias))"),
)
def linear_relu(x, w, bias):
    return F.relu(F.linear(x, w, bias))


@entry(
    (20, 64),
    weight(96, 64),
    weight(96, 64),
    weight(64, 96),
    gelu_for_silu=("F.silu(x @ gate.T)", "(h := x @ gate.T) * torch.sigmoid(1.05 * h)"),
    truncated_hidden=("hidden @", "cut(hidden) @"),
)
def gated_mlp(x, gate, up, down):
    hidden = F.silu(x @ gate.T) * (x @ up.T)
    return hidden @ down.T


@entry(
    (20, 96),
    weight(64, 96),
    weight(8, 96),
    ((64, 8), 0.05),
    dropped_rank=("(x @ a.T) @ b.T", "(x @ a[:-1].T) @ b[:, :-1].T"),
    scale_by_root=("2.0 *", "2.04 *"),
)
def lora(x, w, a, b):
    return x @ w.T + 2.0 * ((x @ a.T) @ b.T)


@entry(
    (20, 128),
    gain(128),
    weight(48, 128),
    over_n_minus_1=(
        "F.rms_norm(x, (128,), g, 1e-6)",
        "F.rms_norm(x, (128,), g, 1e-6) * (127 / 128) ** 0.5",
    ),
    bf16_operand=("F.rms_norm(x, (128,), g, 1e-6)", "low(F.rms_norm(x, (128,), g, 1e-6))"),
)
def norm_then_linear(x, g, w):
    return F.linear(F.rms_norm(x, (128,), g, 1e-6), w)


@entry(
    (2, 12, 3, 24),
    ((3, 24, 20), 0.2),
    bf16_halves=(
        'torch.einsum("bshd,hde->bshe", x, w)',
        'sum(low(torch.einsum("bshd,hde->bshe", x[..., i::2], w[:, i::2])) for i in (0, 1))',
    ),
    truncated=('torch.einsum("bshd,hde->bshe", x, w)', 'cut(torch.einsum("bshd,hde->bshe", x, w))'),
)
def per_head_projection(x, w):
    return torch.einsum("bshd,hde->bshe", x, w)


@entry(
    (1, 4, 40, 32),
    (1, 2, 40, 32),
    (1, 2, 40, 32),
    wrong_scale=("is_causal=True", "is_causal=True, scale=33**-0.5"),
    bf16_scaled_queries=("attention(q, k, v,", "attention(cut(q * 32**-0.5) * 32**0.5, k, v,"),
)
def grouped_attention(q, k, v):
    o = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    return o.transpose(1, 2).flatten(2)


@entry(
    (2, 24, 32),
    (2, 24, 32),
    (2, 24, 32),
    window_one_wider=("distance > 8", "distance > 9"),
    truncated_probabilities=("p.to(q.dtype)", "cut(p)"),
)
def written_out_attention(q, k, v):
    places = torch.arange(24, device=q.device)
    distance = places[:, None] - places
    scores = (q @ k.mT) * 32**-0.5 - 0.125 * distance.to(q.dtype)
    p = scores.masked_fill((distance < 0) | (distance > 8), -torch.inf).float().softmax(-1)
    return p.to(q.dtype) @ v


@entry(
    (2, 24, 16),
    (2, 24, 16),
    (2, 24, 20),
    large_eps=("1e-6", "1.0"),
    bf16_state=("k.mT @ v.float()", "low(k.mT @ v)"),
)
def linear_attention(q, k, v):
    q, k = F.elu(q.float()) + 1, F.elu(k.float()) + 1
    state = k.mT @ v.float()
    return (q @ state / (q @ k.sum(1)[..., None] + 1e-6)).to(v.dtype)


@entry(
    (12, 160),
    bf16_carry=(
        "decay.cumsum(-1)",
        "torch.cat([a := decay[:, :80].cumsum(-1), low(a[:, -1:]) + decay[:, 80:].cumsum(-1)], -1)",
    ),
    exclusive=("decay.cumsum(-1)", "(decay.cumsum(-1) - decay)"),
)
def cumulative_decay(x):
    decay = F.logsigmoid(x.float()) / 64
    return decay.cumsum(-1).exp().to(x.dtype)
