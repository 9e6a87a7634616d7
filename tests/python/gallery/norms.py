import torch
from torch.nn import functional as F

from .entry import entry, gain


@entry(
    (2, 12, 320),
    gain(320),
    bf16_mean_square=("h.pow(2).mean(-1, keepdim=True)", "low(h.pow(2).mean(-1, keepdim=True))"),
    eps_outside=("torch.rsqrt(variance + 1e-6)", "1 / (variance.sqrt() + 1e-6)"),
)
def llama_rms_norm(x, weight):
    h = x.float()
    variance = h.pow(2).mean(-1, keepdim=True)
    return weight * (h * torch.rsqrt(variance + 1e-6)).to(x.dtype)


@entry(
    (24, 320),
    ((320,), 0.2),
    bf16_gain=("(1 + weight.float())", "low(1 + weight)"),
    over_n_minus_1=(".mean(-1, keepdim=True)", ".sum(-1, keepdim=True) / 319"),
)
def gemma_rms_norm(x, weight):
    h = x.float()
    h = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)
    return (h * (1 + weight.float())).to(x.dtype)


@entry(
    (24, 320),
    (24, 320),
    gain(320),
    truncated_sum=("x + residual", "cut(x + residual)"),
    wrong_eps=("1e-6", "1e-5"),
)
def add_rms_norm(x, residual, weight):
    h = x + residual
    return F.rms_norm(h, (320,), weight, 1e-6), h


@entry(
    (2, 12, 320),
    gain(320),
    ((320,), 0.2),
    unbiased=(
        "F.layer_norm(x, (320,), weight, bias, 1e-5)",
        "(x - x.mean(-1, True)) * (x.var(-1, keepdim=True) + 1e-5).rsqrt() * weight + bias",
    ),
    bf16_normalised=(
        "F.layer_norm(x, (320,), weight, bias, 1e-5)",
        "low(F.layer_norm(x, (320,))) * weight + bias",
    ),
)
def layer_norm(x, weight, bias):
    return F.layer_norm(x, (320,), weight, bias, 1e-5)


@entry(
    (2, 12, 192),
    ((2, 192), 0.3),
    ((2, 192), 0.3),
    wrong_eps=("1e-6", "1e-5"),
    shift_before_scale=(
        "h * (1 + scale[:, None]) + shift[:, None]",
        "(h + shift[:, None]) * (1 + scale[:, None])",
    ),
)
def adaptive_layer_norm(x, scale, shift):
    h = F.layer_norm(x, (192,), eps=1e-6)
    return h * (1 + scale[:, None]) + shift[:, None]


@entry(
    (2, 16, 9, 9),
    gain(16),
    ((16,), 0.2),
    wrong_eps=("1e-6", "1e-5"),
    bf16_input=("F.group_norm(x,", "F.group_norm(cut(x),"),
)
def group_norm_silu(x, weight, bias):
    return F.silu(F.group_norm(x, 4, weight, bias, 1e-6))


@entry(
    (3, 6, 11, 11),
    unbiased=("correction=0", "correction=1"),
    bf16_mean=("(h - mean)", "(h - low(mean))"),
)
def instance_norm(x):
    h = x.float()
    variance, mean = torch.var_mean(h, (2, 3), correction=0, keepdim=True)
    return ((h - mean) / torch.sqrt(variance + 1e-5)).to(x.dtype)


@entry(
    (6, 8, 7, 7),
    gain(8),
    ((8,), 0.2),
    wrong_eps=("eps=1e-5", "eps=1e-3"),
    bf16_weight=("None, weight, bias", "None, cut(weight), bias"),
)
def batch_norm(x, weight, bias):
    return F.batch_norm(x, None, None, weight, bias, training=True, eps=1e-5)


@entry(
    (24, 192),
    (24, 192),
    eps_added=("F.normalize(a, dim=-1)", "a / (a.norm(dim=-1, keepdim=True) + 1e-3)"),
    dropped_column=(".sum(-1)", "[:, :-1].sum(-1)"),
)
def cosine_similarity(a, b):
    return (F.normalize(a, dim=-1) * F.normalize(b, dim=-1)).sum(-1)


@entry(
    (24, 320),
    ((1,), 0.01, 0.5),
    gain(320),
    ((320,), 0.2),
    rational_tanh=(
        "torch.tanh(alpha * x)",
        "(lambda z: z * (27 + z * z) / (27 + 9 * z * z))((alpha * x).clamp(-3, 3))",
    ),
    truncated_product=("alpha * x", "cut(alpha * x)"),
)
def dynamic_tanh(x, alpha, gamma, beta):
    return gamma * torch.tanh(alpha * x) + beta
