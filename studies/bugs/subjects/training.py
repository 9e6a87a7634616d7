"""A loss and an optimiser."""

import math

import torch
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, Inputs, rand, randn


def jsd_reference(student: Tensor, teacher: Tensor, beta: float) -> Tensor:
    log_q, log_p = student.log_softmax(-1), teacher.log_softmax(-1)
    log_m = torch.logaddexp(log_p + math.log(beta), log_q + math.log(1 - beta))
    each = beta * log_p.exp() * (log_p - log_m) + (1 - beta) * log_q.exp() * (log_q - log_m)
    return each.sum() / len(student)


def jsd_kernel(student: Tensor, teacher: Tensor, beta: float, *, bug: bool) -> Tensor:
    log_q, log_p = student.log_softmax(-1), teacher.log_softmax(-1)
    p, q = beta * log_p.exp(), (1 - beta) * log_q.exp()
    mixture = p + q
    log_m = mixture.log()
    if not bug:
        log_m = log_m.masked_fill(mixture == 0, 0)
    return ((p * log_p + q * log_q - mixture * log_m) / len(student)).sum(-1).sum()


def jsd_inputs(spread: float) -> Inputs:
    return spread * randn(1, 16, 512), spread * randn(2, 16, 512), 0.5


def adam_reference(
    param: Tensor,
    grad: Tensor,
    mean: Tensor,
    square: Tensor,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> None:
    grad = grad + weight_decay * param
    mean.mul_(beta1).add_(grad, alpha=1 - beta1)
    square.mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
    param -= lr * (mean / (1 - beta1**step)) / ((square / (1 - beta2**step)).sqrt() + eps)


def adam_kernel(
    param: Tensor,
    grad: Tensor,
    mean: Tensor,
    square: Tensor,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    *,
    bug: bool,
) -> None:
    g = grad if bug else grad + weight_decay * param
    mean.copy_(beta1 * mean + (1 - beta1) * g)
    square.copy_(beta2 * square + (1 - beta2) * g * g)
    update = (mean / (1 - beta1**step)) / ((square / (1 - beta2**step)).sqrt() + eps)
    if bug and weight_decay > 0:
        update = update + weight_decay * param
    param.copy_(param - lr * update)


def adam_inputs(weight_decay: float) -> Inputs:
    state = 0.1 * randn(3, 4096), 0.01 * rand(4, 4096)
    return randn(1, 4096), randn(2, 4096), *state, 10, 1e-3, 0.9, 0.999, 1e-8, weight_decay


BUGS = [
    Bug(
        "jsd_mixture_underflows",
        GITHUB + "linkedin/Liger-Kernel/issues/1453",
        "Where both probabilities underflow, the mixture is 0 and 0 times its logarithm is NaN.",
        jsd_reference,
        jsd_kernel,
        lambda: jsd_inputs(1),
        lambda: jsd_inputs(40),
        {"free": {"student": "rows vocabulary", "teacher": "rows vocabulary"}},
        set="causes",
    ),
    Bug(
        "adam_decays_as_adamw",
        GITHUB + "flagos-ai/FlagGems/pull/4989",
        "Weight decay is applied to the parameter, as in AdamW, and not added to the gradient, "
        "so the moments never see it.",
        adam_reference,
        adam_kernel,
        lambda: adam_inputs(0.01),
        lambda: adam_inputs(0.1),
        {"free": {"param": "n", "grad": "n", "mean": "n", "square": "n"}},
        set="search",
    ),
]
