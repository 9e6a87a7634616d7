"""What the diagnosis says of kernels with a PyTorch reference, and what it must not."""

import pytest
import torch
import torch.nn.functional as F
import ulpwise as uw

BF16 = torch.bfloat16


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def attention(q, k, v):
    return (torch.softmax(q.float() @ k.float().mT / 8, -1) @ v.float()).to(q.dtype)


def flash(q, k, v, scale=1 / 8, stored=BF16):
    top, total, out = torch.full((len(q), 1), -torch.inf), 0, 0
    for keys, values in zip(k.float().split(64), v.float().split(64), strict=True):
        scores = q.float() @ keys.T * scale
        before, top = top, top.maximum(scores.amax(-1, keepdim=True))
        weights, shrink = (scores - top).exp(), (before - top).exp()
        total = total * shrink + weights.sum(-1, keepdim=True)
        out = out * shrink + weights.to(stored).float() @ values
    return (out / total).to(q.dtype)


def test_a_flash_kernel_passes_under_its_cause_which_admits_no_more():
    q, k, v = randn(3, 256, 64).to(BF16)
    assert uw.check_kernel(flash, attention, q, k, v).causes[0] == "rounded-exponentials"
    for offset in (0, 4):
        uw.assert_kernel(flash, attention, q, k, v + offset, contract="rounded-exponentials")
    for fault in ({"scale": 1.01 / 8}, {"stored": torch.float8_e4m3fn}):
        got = flash(q, k, v, **fault)
        verdict = uw.check_function(attention, (q, k, v), got, contract="rounded-exponentials")
        assert verdict.outcome == "fail"


def adam(p, g, m, v, step, betas=(0.9, 0.999), eps=1e-8):
    m, v = betas[0] * m + (1 - betas[0]) * g, betas[1] * v + (1 - betas[1]) * g * g
    below = v.sqrt() / (1 - betas[1] ** step) ** 0.5 + eps
    return p - 1e-3 / (1 - betas[0] ** step) * m / below, m, v


@pytest.mark.parametrize("step", [1, 7])
def test_a_complement_from_an_fp32_beta_is_named_and_declared(step):
    p, g, m, v = randn(4, 16, 64)
    inputs = p / 50, g, m / 10, v * v / 1000, step

    def verdict(betas, eps=1e-8, **keywords):
        got = adam(*inputs, torch.tensor(betas), eps)
        return uw.check_function(adam, inputs, got, **keywords)

    assert verdict([0.9, 0.999]).causes[0] == "fp32-complement"
    assert verdict([0.9, 0.999], contract="fp32-complement")
    assert verdict([0.9, 0.9990002], contract="fp32-complement").outcome == "fail"
    assert verdict([0.9, 0.999], 1e-5, contract="fp32-complement").outcome == "fail"


def test_a_clause_with_a_line_admits_that_value_alone():
    def reference(x, y, first=False, second=False):
        left = x * y
        right = y * y
        return (left.to(BF16) if first else left) + (right.to(BF16) if second else right)

    inputs, line = randn(2, 16, 64).unbind(), reference.__code__.co_firstlineno + 1
    [cause, *_] = uw.check_function(reference, inputs, reference(*inputs, True)).causes
    assert cause == f"bf16-mul-line-{line}"
    assert uw.check_function(reference, inputs, reference(*inputs, True), contract=cause)
    other = reference(*inputs, second=True)
    assert uw.check_function(reference, inputs, other, contract=cause).outcome == "fail"
    assert uw.check_function(reference, inputs, other, contract="bf16-mul")
    with pytest.raises(uw.BadInput, match="dropped-tail"):
        uw.check_function(reference, inputs, other, contract="dropped-tail")


def test_an_approximate_function_is_named_and_declared():
    def kernel(x, size=1):
        power = x * 1.4426950408889634
        return x.exp() * (1 + size * 1e-4 * torch.sin(6.283 * (power - power.floor())))

    x = randn(16, 64)
    assert uw.check_kernel(kernel, torch.exp, x).causes[0] == "inexact-exponential"
    assert uw.check_kernel(kernel, torch.exp, x, contract="inexact-exponential")
    assert not uw.check_function(torch.exp, x, kernel(x, 10), contract="inexact-exponential")


def test_ties_inside_a_formula_are_named_and_declared():
    x = (randn(16, 64) * 8).round() / 4

    def away(x, edge=0.5):
        return (x.abs() + edge).floor().copysign(x)

    assert uw.check_kernel(away, torch.round, x).causes[0] == "ties-away"
    assert uw.check_kernel(away, torch.round, x, contract="ties-away")
    assert not uw.check_function(torch.round, x, away(x, 0.75), contract="ties-away")


def test_a_cause_that_fits_one_input_alone_is_not_named():
    x = randn(16, 64)

    def kernel(x):
        return x * 0.25 * (1 + x[0, 0].abs() / 64)

    assert uw.check_function(lambda x: x * 0.25, x, kernel(x)).causes
    verdict = uw.check_kernel(kernel, lambda x: x * 0.25, x)
    assert verdict.causes == ["leaked-x"] and "not the kernel's on a fresh input" in str(verdict)
    verdict = uw.check_kernel(lambda x: x * 0.250002, lambda x: x * 0.25, x)
    assert "is 0.250002, not 0.25" in str(verdict) and "bears it out" in str(verdict)


@pytest.mark.parametrize(("count", "is_named"), [(7, False), (256, True)])
def test_few_elements_are_little_evidence(count, is_named):
    x = randn(count).to(BF16)
    cut = (x.float().exp().view(torch.int32) & -65536).view(torch.float32).to(BF16)
    verdict = uw.check_function(torch.exp, x, cut)
    assert verdict.outcome == "fail" and ("truncated-output" in verdict.causes) == is_named


def test_errors_that_shrink_with_the_values_are_no_accumulators():
    x, w = randn(2, 32, 16, 16).to(BF16), randn(32, 32, 3, 3, seed=1).to(BF16)
    got = F.conv2d(x.float(), w.float()) * (1 + randn(2, 32, 14, 14, seed=2) / 30)
    verdict = uw.check_function(F.conv2d, (x, w), got.to(BF16))
    assert verdict.outcome == "fail" and verdict.causes == []


def test_a_dropped_tail_is_offered_no_clause():
    a, b = randn(32, 1025).half(), randn(1025, 32, seed=1).half()
    a[:, -1] /= 16
    got = (a[:, :-1].float() @ b[:-1].float()).half()
    assert uw.check("gemm", a=a, b=b, d=got, contract="bf16-partials")
    verdict = uw.check("gemm", a=a, b=b, d=got)
    assert verdict.causes[0] == "dropped-tail" and "passes_under" not in verdict.record


def test_indices_and_axes_go_by_the_users_lines_and_numbers():
    def reference(x):
        return x[:, torch.arange(96) // 2] * 3

    x, line = randn(8, 96), reference.__code__.co_firstlineno + 1
    text = str(uw.check_kernel(lambda x: reference(x.roll(-1, 1)), reference, x))
    assert f"floor_divide_line_{line}" in text and "along axis 1" in text
