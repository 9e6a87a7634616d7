"""Attention, recurrences and the choice of tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, load, online_attention, rand, randint, randn


def mixed_reference(q: Tensor, k: Tensor, v: Tensor, causal: Tensor, window: int) -> Tensor:
    seen = torch.ones(q.shape[2], q.shape[2], dtype=torch.bool)
    if window >= 0:
        seen = seen.tril(window).triu(-window)
    seen = torch.where(causal[:, None, None, None], seen.tril(), seen)
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    return (scores.masked_fill(~seen, -torch.inf).softmax(-1) @ v.float()).to(q.dtype)


def mixed_kernel(
    q: Tensor, k: Tensor, v: Tensor, causal: Tensor, window: int, *, bug: bool = False
) -> Tensor:
    ahead = torch.arange(q.shape[2]) - torch.arange(q.shape[2])[:, None]
    hidden = causal[:, None, None, None] & (ahead > 0)
    if window >= 0:
        hidden = (ahead.abs() > window) | (hidden & (not bug))
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    return online_attention(scores.masked_fill(hidden, -torch.inf), v).to(q.dtype)


def mixed_inputs(window: int) -> Inputs:
    q, k, v = (randn(seed, 2, 4, 64, 32, dtype=BF16) for seed in (1, 2, 3))
    return q, k, v, torch.tensor([True, False]), window


def decode_reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    return (scores.softmax(-1) @ v.float()).to(q.dtype)


def decode_kernel(q: Tensor, k: Tensor, v: Tensor, *, bug: bool = False) -> Tensor:
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    if not bug:
        return online_attention(scores, v, 128).to(q.dtype)
    p = (scores - 5).exp()
    return (p @ v.float() / p.sum(-1, keepdim=True)).to(q.dtype)


def decode_inputs(size: float) -> Inputs:
    k, v = randn(2, 2, 4, 256, 64, dtype=BF16), randn(3, 2, 4, 256, 64, dtype=BF16)
    return size * randn(1, 2, 4, 1, 64, dtype=BF16), size * k, v


def scan_reference(x: Tensor, dt: Tensor, a_log: Tensor, b: Tensor, c: Tensor) -> Tensor:
    b, c = (t.float().repeat_interleave(x.shape[1] // b.shape[1], 1) for t in (b, c))
    step, rate = F.softplus(dt.float())[..., None, None], -a_log.float().exp()[:, None, None]
    state, out = torch.zeros(*x.shape[1:], b.shape[2]), []
    for t in range(len(x)):
        state = state * (step[t] * rate).exp() + step[t] * x[t, :, :, None] * b[t, :, None]
        out.append((state * c[t, :, None]).sum(-1))
    return torch.stack(out).to(x.dtype)


def scan_kernel(
    x: Tensor, dt: Tensor, a_log: Tensor, b: Tensor, c: Tensor, *, bug: bool = False
) -> Tensor:
    heads, groups = x.shape[1], b.shape[1]
    assert heads % groups == 0
    group = torch.arange(heads) % groups if bug else torch.arange(heads) // (heads // groups)
    step = F.softplus(dt.float())
    decay, scaled = (-step * a_log.float().exp()).exp(), step[..., None] * x.float()
    state, out = torch.zeros(*x.shape[1:], b.shape[2]), torch.empty(x.shape)
    for t in range(len(x)):
        state = state * decay[t, :, None, None] + scaled[t, :, :, None] * b[t, group, None].float()
        out[t] = (state @ c[t, group, :, None].float())[..., 0]
    return out.to(x.dtype)


def scan_inputs(groups: int) -> Inputs:
    b, c = randn(4, 32, groups, 16), randn(5, 32, groups, 16)
    return randn(1, 32, 8, 16), randn(2, 32, 8), rand(3, 8), b, c


def state_gradient_reference(q: Tensor, dy: Tensor, gate: Tensor) -> Tensor:
    total = torch.zeros(*q.shape[1:], dy.shape[2])
    for t in reversed(range(len(q))):
        total = total + q[t, :, :, None].float() * dy[t, :, None].float()
        total = total * gate[t, :, :, None].float().exp()
    return total.to(q.dtype)


def state_gradient_kernel(q: Tensor, dy: Tensor, gate: Tensor, *, bug: bool = False) -> Tensor:
    assert (gate <= 0).all()
    total = torch.zeros(*q.shape[1:], dy.shape[2])
    for start in reversed(range(0, len(q), 64)):
        chunk = slice(start, start + 64)
        decay = gate[chunk].float().cumsum(0).exp()
        carried = decay[-1, :1] if bug else decay[-1]
        own = torch.einsum("thk,thv->hkv", q[chunk].float() * decay, dy[chunk].float())
        total = total * carried[..., None] + own
    return total.to(q.dtype)


def state_gradient_inputs(normaliser: float) -> Inputs:
    gate = F.logsigmoid(randn(3, 128, 2, 32)) / normaliser
    return randn(1, 128, 2, 32), randn(2, 128, 2, 32), gate


def top_reference(scores: Tensor, k: int) -> Tensor:
    return scores.topk(k).values


def top_kernel(scores: Tensor, k: int, *, bug: bool = False) -> Tensor:
    assert 0 < k <= min(2048, scores.shape[1])
    if bug:
        byte = scores.half().contiguous().view(torch.int16).int() >> 8
        bucket = torch.where(byte < 0, -129 - byte, byte)
        is_candidate = bucket == bucket.topk(k).values[:, -1:]
        scores = scores.masked_fill(is_candidate & (is_candidate.cumsum(1) > 4096), -torch.inf)
    return scores.sort(descending=True).values[:, :k].contiguous()


def min_p_reference(logits: Tensor, min_p: Tensor, indices: Tensor) -> Tensor:
    """The distribution that each output is drawn from."""
    p = logits.float().contiguous().softmax(1)
    p = p.masked_fill(p < p.amax(1, keepdim=True) * min_p.float()[:, None], 0)
    return (p / p.sum(1, keepdim=True))[indices]


def min_p_kernel(logits: Tensor, min_p: Tensor, indices: Tensor, *, bug: bool = False) -> Tensor:
    assert ((min_p >= 0) & (min_p <= 1)).all() and (indices >= 0).all()
    share = load(min_p.contiguous(), torch.arange(len(indices))) if bug else min_p[indices]
    p = logits.float().contiguous().softmax(1)[indices]
    p = p.masked_fill(p < p.amax(1, keepdim=True) * share.float()[:, None], 0)
    return p / p.sum(1, keepdim=True)


BUGS = [
    Bug(
        "window_forgets_which_sequences_are_causal",
        GITHUB + "vllm-project/vllm/pull/51257",
        "With a window, the mask never looks at each sequence's causal flag, so causal sequences "
        "see a window's worth of later tokens.",
        mixed_reference,
        mixed_kernel,
        lambda: mixed_inputs(-1),
        lambda: mixed_inputs(8),
        {"free": dict.fromkeys(["q", "k", "v"], "batch heads time size") | {"causal": "batch"}},
    ),
    Bug(
        "constant_stands_in_for_the_maximum",
        GITHUB + "pytorch/executorch/pull/22133",
        "Split decoding shifts the scores by a constant and not by their maximum, so large ones "
        "overflow the exponential.",
        decode_reference,
        decode_kernel,
        lambda: decode_inputs(1),
        lambda: decode_inputs(8),
        {"free": {"q": "batch heads _ size"} | dict.fromkeys(["k", "v"], "batch heads keys size")},
    ),
    Bug(
        "scan_heads_take_groups_in_turn",
        GITHUB + "ggml-org/llama.cpp/pull/15625",
        "A head finds its group of B and C by a remainder, where neighbouring heads should share "
        "one.",
        scan_reference,
        scan_kernel,
        lambda: scan_inputs(1),
        lambda: scan_inputs(2),
        {
            "free": {"x": "time heads size", "dt": "time heads", "a_log": "heads"}
            | dict.fromkeys(["b", "c"], "time groups state")
        },
    ),
    Bug(
        "carried_gradient_decays_as_first_head",
        GITHUB + "fla-org/flash-linear-attention/issues/1115",
        "The gate pointer is not moved to the program's head, so between chunks every head's "
        "state gradient decays at the first head's rate.",
        state_gradient_reference,
        state_gradient_kernel,
        lambda: state_gradient_inputs(16),
        lambda: state_gradient_inputs(64),
        {"free": dict.fromkeys(["q", "gate"], "time heads size") | {"dy": "time heads values"}},
    ),
    Bug(
        "crowded_bucket_loses_candidates",
        GITHUB + "sgl-project/sglang/issues/36807",
        "Radix selection has room for 4096 scores of the coarse bucket that holds the k-th "
        "largest, and forgets any others.",
        top_reference,
        top_kernel,
        lambda: (randn(1, 4, 4096), 512),
        lambda: (1 + 0.2 * rand(1, 2, 16384), 512),
        {"free": {"scores": "rows cols"}},
    ),
    Bug(
        "threshold_of_the_output_position",
        GITHUB + "flashinfer-ai/flashinfer/pull/5340",
        "A request's cut-off is looked up by the output's position and not by the row that the "
        "output samples from.",
        min_p_reference,
        min_p_kernel,
        lambda: (randn(1, 8, 128), 0.5 * rand(2, 8), randint(3, 8, 8)),
        lambda: (randn(1, 3, 16), torch.tensor([0.9, 0.9, 0.05]), torch.tensor([2, 2, 2])),
        {"free": {"logits": "rows vocabulary", "min_p": "rows", "indices": "outputs"}},
    ),
]
