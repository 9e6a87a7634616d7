import torch
from torch.nn import functional as F

from .entry import entry


@entry(
    (24, 256),
    (24, 256),
    truncated_activation=("F.silu(gate)", "cut(F.silu(gate))"),
    clamped_gate=("F.silu(gate)", "gate * torch.sigmoid(gate.clamp(-4, 4))"),
)
def swiglu(gate, up):
    return F.silu(gate) * up


@entry(
    (24, 256),
    (24, 256),
    erf_form=('"tanh"', '"none"'),
    sigmoid_form=('F.gelu(gate, approximate="tanh")', "gate * torch.sigmoid(1.702 * gate)"),
)
def geglu(gate, up):
    return F.gelu(gate, approximate="tanh") * up


@entry(
    (24, 256),
    ((256,), 0.3),
    tanh_form=("F.gelu(h)", 'F.gelu(h, approximate="tanh")'),
    bf16_sum=("x.float() + bias", "low(x + bias)"),
)
def bias_gelu(x, bias):
    h = x.float() + bias
    return F.gelu(h).to(x.dtype)


@entry(
    ((24, 512), 3),
    wrong_slope=("1.702", "1.7"),
    gate_clamped_below=("clamp(max=7.0)", "clamp(-7.0, 7.0)"),
)
def clamped_interleaved_glu(x):
    gate, up = x[..., ::2].clamp(max=7.0), x[..., 1::2].clamp(-7.0, 7.0)
    return (up + 1) * (gate * torch.sigmoid(gate * 1.702))


@entry(
    (24, 256),
    leaks=("F.relu(x)", "F.leaky_relu(x, 0.01)"),
    truncated=("F.relu(x).square()", "cut(F.relu(x).square())"),
)
def relu_squared(x):
    return F.relu(x).square()


@entry(
    ((24, 256), 2),
    early_threshold=("F.softplus(h)", "F.softplus(h, threshold=2)"),
    bf16_softplus=("F.softplus(h)", "low(F.softplus(h))"),
)
def mish(x):
    h = x.float()
    return (h * torch.tanh(F.softplus(h))).to(x.dtype)


@entry(
    ((16, 1000), 2),
    dropped_tail=(
        "torch.softmax(x, -1)",
        "(e := (x - x.amax(-1, True)).exp()) / e[:, :-1].sum(-1, True)",
    ),
    zeros_for_small=("torch.softmax(x, -1)", "(p := torch.softmax(x, -1)) * (p > 1e-5)"),
)
def softmax(x):
    return torch.softmax(x, -1)


@entry(
    ((2, 3, 40, 40), 8),
    bf16_scores=("torch.tanh(h / 30) * 30", "low(torch.tanh(h / 30) * 30)"),
    hidden_diagonal_neighbour=("triu(1)", "triu(2)"),
)
def capped_causal_softmax(x):
    h = x.float() * 0.25
    hidden = torch.ones(40, 40, dtype=torch.bool, device=x.device).triu(1)
    scores = (torch.tanh(h / 30) * 30).masked_fill(hidden, -torch.inf)
    return torch.softmax(scores, -1).to(x.dtype)


@entry(
    ((24, 300), 2),
    bf16_sum=("powers.sum(-1, keepdim=True)", "low(powers.sum(-1, keepdim=True))"),
    eps_in_sum=("powers.sum(-1, keepdim=True)", "(powers.sum(-1, keepdim=True) + 1e-3)"),
)
def written_out_softmax(x):
    h = x.float()
    powers = (h - h.amax(-1, keepdim=True).detach()).exp()
    return (powers / powers.sum(-1, keepdim=True)).to(x.dtype)


def _angles(generator):
    return torch.arange(20.0)[:, None] * 100 * 10000 ** -(torch.arange(32.0) / 32)


@entry(
    (1, 4, 20, 64),
    (1, 2, 20, 64),
    _angles,
    bf16_angles=("angles.repeat(1, 2)", "low(angles).repeat(1, 2)"),
    truncated_tables=("both.cos().to(q.dtype)", "cut(both.cos())"),
)
def rope(q, k, angles):
    both = angles.repeat(1, 2).detach()
    cos, sin = both.cos().to(q.dtype), both.sin().to(q.dtype)
    return tuple(x * cos + torch.cat([-x[..., 32:], x[..., :32]], -1) * sin for x in (q, k))


@entry(
    ((48,), 0.3, 1),
    backward=False,
    over_half_minus_1=("/ 64", "/ 63"),
    bf16_angles=("* frequencies", "* low(frequencies)"),
)
def timestep_embedding(t):
    frequencies = torch.exp(-9.2103404 * torch.arange(64, device=t.device).float() / 64)
    angles = t.float()[:, None] * 100 * frequencies
    return torch.cat([angles.cos(), angles.sin()], -1).to(t.dtype)


@entry(
    (32, 128),
    ((32, 128), 0.1),
    ((32, 128), 0.1),
    ((32, 128), 0.1),
    backward=False,
    eps_under_root=("variance.sqrt() + 1e-4", "(variance + 1e-4).sqrt()"),
    bf16_beta=("0.999 * root", "0.99609375 * root"),
)
def adam_step(parameter, gradient, momentum, root):
    g = gradient.float()
    mean = 0.9 * momentum.float() + 0.1 * g
    variance = 0.999 * root.float().square() + 0.001 * g * g
    updated = parameter.float() - 0.01 * mean / (variance.sqrt() + 1e-4)
    return tuple(each.to(parameter.dtype) for each in (updated, mean, variance.sqrt()))
