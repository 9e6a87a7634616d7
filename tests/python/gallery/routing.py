import torch
from torch.nn import functional as F

from .entry import entry, gain, integers, weight


@entry(
    (50, 96),
    integers(50, 2, 16),
    ((16, 96), 0.3),
    gain(96),
    position_off_by_one=("+ positions", "+ positions.roll(1, 0)"),
    wrong_eps=("1e-12", "1e-5"),
)
def embedding_norm(table, tokens, positions, g):
    return F.layer_norm(F.embedding(tokens, table) + positions, (96,), g, eps=1e-12)


@entry(
    (48, 16),
    renormalised_with_eps=("top.sum(-1, keepdim=True)", "(top.sum(-1, keepdim=True) + 1e-3)"),
    bf16_probabilities=("logits.float().softmax(-1)", "low(logits.softmax(-1))"),
)
def router(logits):
    top, experts = logits.float().softmax(-1).topk(2)
    return (top / top.sum(-1, keepdim=True)).to(logits.dtype), experts


@entry(
    (48, 32),
    weight(8, 32),
    (48, 8, 24),
    backward=False,
    third_for_second=("topk(2)", "topk(3); top, experts = top[:, ::2], experts[:, ::2]"),
    bf16_gates=("top.softmax(-1)", "low(top.softmax(-1))"),
)
def mix_experts(x, w, outputs):
    top, experts = (x @ w.T).float().topk(2)
    chosen = outputs.gather(1, experts[..., None].expand(-1, -1, 24))
    return (chosen * top.softmax(-1)[..., None]).sum(1).to(x.dtype)


@entry(
    (64, 48),
    integers(24, 64),
    ((64,), 0.1, 0.5),
    lost_update=("index_add(0, tokens, weighted)", "index_add(0, tokens[1:], weighted[1:])"),
    bf16_terms=("x.float() * gates[:, None]", "low(x * gates[:, None])"),
)
def combine_by_scatter(x, tokens, gates):
    weighted = x.float() * gates[:, None]
    return weighted.new_zeros(24, 48).index_add(0, tokens, weighted).to(x.dtype)


@entry(
    ((12, 100), 2),
    backward=False,
    inclusive_cut=("ranked.cumsum(-1) - ranked", "ranked.cumsum(-1)"),
    bf16_probabilities=("logits.float().softmax(-1)", "low(logits.softmax(-1))"),
)
def top_p(logits):
    ranked = logits.float().softmax(-1).sort(descending=True).values
    return ranked.masked_fill(ranked.cumsum(-1) - ranked > 0.9, 0)


@entry(
    (96, 200),
    ((96, 200), 0.1),
    backward=False,
    bf16_scores=("logits.float() + penalty", "low(logits + penalty)"),
    dropped_tail=(".argmax(-1)", "[:, :192].argmax(-1)"),
)
def greedy_choice(logits, penalty):
    return (logits.float() + penalty).argmax(-1)


@entry(
    (12, 2, 32),
    (40, 2, 32),
    lambda generator: torch.randperm(40, generator=generator)[:12],
    backward=False,
    next_slot=("[slots]", "[(slots + 1) % 40]"),
    truncated=("k * 0.7", "cut(k * 0.7)"),
)
def append_to_cache(k, cache, slots):
    cache = cache.clone()
    cache[slots] = k * 0.7
    return cache
