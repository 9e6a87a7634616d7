"""The other forms in which a sound kernel may compute a reference."""

import math

import pytest
import torch
from judged import outcome
from torch.nn import functional


def by_exp2(x):
    scaled = x * math.log2(math.e)
    powers = torch.exp2(scaled - scaled.amax(-1, keepdim=True))
    return powers / powers.sum(-1, keepdim=True)


ALGEBRA = {
    "lerp": (lambda a, b: a.lerp(b, 0.1), lambda a, b: 0.9 * a + 0.1 * b),
    "as a lerp": (lambda a, b: 0.5 * a + 0.5 * b, lambda a, b: a.lerp(b, 0.5)),
    "gate as a lerp": (
        lambda a, b: (z := b.T.abs().clamp(max=1)) * a + (1 - z) * b,
        lambda a, b: b.lerp(a, b.T.abs().clamp(max=1)),
    ),
    "moved scale": (lambda a, b: a @ b * 0.3, lambda a, b: (a * 0.3) @ b),
    "exp2": (lambda a, b: (a + 40).softmax(-1), lambda a, b: by_exp2(a + 40)),
    "log-softmax by its lse": (
        lambda a, b: (a + 300).log_softmax(-1),
        lambda a, b: (a + 300) - (a + 300).logsumexp(-1, keepdim=True),
    ),
    "folded norm": (
        lambda a, b: functional.batch_norm(a, b[0], b[1].abs(), b[2], b[3]),
        lambda a, b: a * (s := b[2] * (b[1].abs() + 1e-5).rsqrt()) + (b[3] - b[0] * s),
    ),
}


@pytest.mark.parametrize("name", ALGEBRA)
def test_ordinary_algebra_passes_and_a_small_gain_does_not(name):
    reference, kernel = ALGEBRA[name]
    inputs = torch.randn(64, 64), torch.randn(64, 64)
    assert outcome(reference, inputs, kernel(*inputs)) == "pass"
    assert outcome(reference, inputs, kernel(*inputs) * (1 + 5e-5)) == "fail"


def running_mean(x):
    mean = torch.zeros(len(x))
    for count, column in enumerate(x.T, 1):
        mean += (column - mean) / count
    return mean


@pytest.mark.parametrize("columns", [3, 49, 64])
@pytest.mark.parametrize("kernel", [running_mean, lambda x: (x * (1 / x.shape[1])).sum(-1)])
def test_a_mean_of_integers_may_round_each_term(kernel, columns):
    x = torch.randint(-8, 9, (500, columns)).float()
    assert outcome(lambda x: x.mean(-1), (x,), kernel(x)) == "pass"
    assert outcome(lambda x: x.mean(-1), (x,), kernel(x) * (1 + 5e-5)) == "fail"


def test_a_norms_gradient_may_scale_the_terms_of_a_sum_that_cancels_exactly():
    def reference(dy, x):
        x = x.detach().requires_grad_()
        y = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6)
        return torch.autograd.grad(y, x, dy)[0]

    dy, x = torch.randint(-4, 5, (2, 2000, 5)).float()
    rstd = torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6)
    dx = (dy - x * rstd * (x * rstd * dy).mean(-1, keepdim=True)) * rstd
    assert outcome(reference, (dy, x), dx) == "pass"
    assert outcome(reference, (dy, x), dx * (1 + 5e-5)) == "fail"


@pytest.mark.parametrize("shifted", [functional.hardsigmoid, functional.hardswish])
def test_a_scale_may_move_through_a_clamp(shifted):
    x = torch.linspace(-3.01, -2.9, 4096)
    gate = x if shifted is functional.hardswish else 1
    assert outcome(shifted, (x,), gate * (x * (1 / 6) + 0.5).clamp(0, 1)) == "pass"
    assert outcome(shifted, (x,), gate * (x * 0.16667 + 0.5).clamp(0, 1)) == "fail"


def test_a_log_softmax_may_not_lose_its_digits_to_a_huge_maximum():
    x = torch.randn(16, 64) + 1e5
    assert outcome(lambda x: x.log_softmax(-1), (x,), x - x.logsumexp(-1, keepdim=True)) == "fail"


SUMS_INTO = {
    "index_add": lambda y, x: y.index_add(0, torch.arange(x.numel()) % len(y), x.flatten()),
    "sum": lambda y, x: y + x.sum(0),
}


@pytest.mark.parametrize("name", SUMS_INTO)
@pytest.mark.parametrize(
    "bins, size, repeats", [(2000, 100, False), (2000, 10, True), (1, 99, True)]
)
def test_a_sum_may_start_from_the_tensor_that_it_is_added_to(name, bins, size, repeats):
    torch.manual_seed(1)
    y, x = size * torch.randn(bins), torch.randn(60, bins)
    x = x[:1].expand(x.shape).contiguous() if repeats else x

    assert outcome(SUMS_INTO[name], [y, x], sum(x, y)) == "pass"
    assert outcome(SUMS_INTO[name], [y, x], sum(x.bfloat16().float(), y)) == "fail"
