import torch
from torch.nn import functional as F

from .entry import entry, integers, labels, weight


@entry(
    ((24, 500), 2),
    labels(500, 24),
    counts_ignored_rows=(
        "F.cross_entropy(logits, targets)",
        'F.cross_entropy(logits, targets, reduction="sum") / 24',
    ),
    slight_smoothing=("(logits, targets)\n", "(logits, targets, label_smoothing=1e-3)\n"),
)
def cross_entropy(logits, targets):
    return F.cross_entropy(logits, targets)


@entry(
    ((24, 500), 2),
    labels(500, 24),
    smoothing_over_others=("label_smoothing=0.1", "label_smoothing=0.1 * 500 / 499"),
    bf16_capped=("torch.tanh(logits.float() / 30) * 30", "low(torch.tanh(logits / 30) * 30)"),
)
def capped_smoothed_loss(logits, targets):
    capped = torch.tanh(logits.float() / 30) * 30
    return F.cross_entropy(capped, targets, label_smoothing=0.1)


@entry(
    (24, 64),
    weight(200, 64),
    labels(200, 24),
    truncated_logits=("x @ w.T", "cut(x @ w.T)"),
    mean_of_chunk_means=(
        "F.cross_entropy(logits, targets)",
        "sum(map(F.cross_entropy, logits.chunk(2), targets.chunk(2))) / 2",
    ),
)
def linear_cross_entropy(x, w, targets):
    logits = x @ w.T
    return F.cross_entropy(logits, targets)


@entry(
    ((2, 12, 300), 2),
    integers(300, 2, 12),
    bf16_lse=("h.logsumexp(-1)", "low(h.logsumexp(-1))"),
    dropped_logit=("h.logsumexp(-1)", "h[..., :-1].logsumexp(-1)"),
)
def token_log_probabilities(logits, tokens):
    h = logits.float()
    return h.gather(-1, tokens[..., None])[..., 0] - h.logsumexp(-1)


@entry(
    (16, 300),
    (16, 300),
    bf16_target=("teacher.float().softmax(-1)", "low(teacher.softmax(-1))"),
    eps_in_log=("student.float().log_softmax(-1)", "(student.softmax(-1) + 1e-6).log()"),
)
def distillation_loss(student, teacher):
    target = teacher.float().softmax(-1).detach()
    return F.kl_div(student.float().log_softmax(-1), target, reduction="batchmean")


def _shares(generator):
    return torch.rand(24, 100, generator=generator)


@entry(
    ((24, 100), 2),
    _shares,
    clamped_logits=("logits.float()", "logits.clamp(-5, 5)"),
    bf16_targets=("shares.detach()", "low(shares.detach())"),
)
def binary_cross_entropy(logits, shares):
    return F.binary_cross_entropy_with_logits(logits.float(), shares.detach())


@entry(
    (24, 100),
    (24, 100),
    wrong_delta=("delta=1.0", "delta=1.02"),
    over_n_minus_1=(".mean(-1)", ".sum(-1) / 99"),
)
def huber_loss(x, target):
    return F.huber_loss(x.float(), target.float(), reduction="none", delta=1.0).mean(-1)


@entry(
    ((64,), 5),
    ((64,), 5),
    bf16_margin=("chosen.float() - rejected.float()", "low(chosen - rejected)"),
    eps_in_log=("F.logsigmoid(0.1 * margin)", "(torch.sigmoid(0.1 * margin) + 1e-4).log()"),
)
def preference_loss(chosen, rejected):
    margin = chosen.float() - rejected.float()
    return -F.logsigmoid(0.1 * margin).mean()
