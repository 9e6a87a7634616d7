"""Losses."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import FP16, GITHUB, Inputs, randint, randn


def divergence_reference(log_p: Tensor, target: Tensor) -> Tensor:
    return F.kl_div(log_p.float(), target.float(), reduction="sum").to(log_p.dtype)


def divergence_kernel(log_p: Tensor, target: Tensor, *, bug: bool = False) -> Tensor:
    t = target.float()
    assert t.min() >= 0
    own = t * t.log() if bug else torch.where(t == 0, 0, t * t.log())
    return (own - t * log_p.float()).sum(-1).sum().to(log_p.dtype)


def divergence_inputs(floor: float = 0) -> Inputs:
    target = randn(2, 16, 32).softmax(-1)
    return randn(1, 16, 32).log_softmax(-1), target * (target > floor)


def divergence_backward_reference(dloss: Tensor, log_p: Tensor, target: Tensor) -> Tensor:
    with torch.enable_grad():
        leaf = log_p.detach().float().requires_grad_()
        loss = F.kl_div(leaf, target.float(), reduction="none").mean()
        return torch.autograd.grad(loss, leaf, dloss.float())[0].to(log_p.dtype)


def divergence_backward_kernel(
    dloss: Tensor, log_p: Tensor, target: Tensor, *, bug: bool = False
) -> Tensor:
    assert target.min() >= 0
    return (-target.float() * ((1 if bug else dloss.float()) / target.numel())).to(log_p.dtype)


def likelihood_reference(log_p: Tensor, target: Tensor) -> Tensor:
    return F.nll_loss(log_p.float(), target).to(log_p.dtype)


def likelihood_kernel(log_p: Tensor, target: Tensor, *, bug: bool = False) -> Tensor:
    assert target.min() >= 0
    total, count = -log_p.gather(1, target[:, None]).float().sum(), torch.tensor(float(len(target)))
    if bug:
        total, count = total.to(log_p.dtype), count.to(log_p.dtype)
    return (total / count).to(log_p.dtype)


def likelihood_inputs(rows: int, classes: int) -> Inputs:
    return randn(1, rows, classes).log_softmax(-1).to(FP16), randint(2, classes, rows)


DIVERGENCE = {"free": {"log_p": "rows classes", "target": "rows classes"}}

BUGS = [
    Bug(
        "zero_target_times_its_log",
        GITHUB + "pytorch/pytorch/issues/98269",
        "A target of zero is multiplied by its logarithm, which gives NaN where the term should "
        "vanish.",
        divergence_reference,
        divergence_kernel,
        divergence_inputs,
        lambda: divergence_inputs(0.02),
        DIVERGENCE,
        set="fresh-a",
    ),
    Bug(
        "loss_gradient_taken_as_one",
        GITHUB + "pytorch/pytorch/issues/5801",
        "The backward pass of the reduced loss leaves out the gradient that comes in, so scaling "
        "the loss has no effect.",
        divergence_backward_reference,
        divergence_backward_kernel,
        lambda: (torch.tensor(1.0), *divergence_inputs()),
        lambda: (torch.tensor(32.0), *divergence_inputs()),
        DIVERGENCE,
        set="fresh-a",
    ),
    Bug(
        "total_and_count_in_half",
        GITHUB + "pytorch/pytorch/issues/61523",
        "The sum of the losses and their number are both held in fp16 before the division, and "
        "overflow when there are many rows.",
        likelihood_reference,
        likelihood_kernel,
        lambda: likelihood_inputs(64, 100),
        lambda: likelihood_inputs(70000, 4),
        {"free": {"log_p": "rows _", "target": "rows"}},
        set="fresh-b",
    ),
]
