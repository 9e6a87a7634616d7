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
    assert verdict.causes == ["leaked-x"] and "ruled out by running the kernel" in str(verdict)
    verdict = uw.check_kernel(lambda x: x * 0.250002, lambda x: x * 0.25, x)
    assert "is 0.250002, not 0.25" in str(verdict) and "second input confirms" in str(verdict)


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
    assert f"'floor_divide (line {line})'" in text and "along axis 1" in text


def first_line(reference, inputs, got):
    verdict = uw.check_function(reference, inputs, got)
    assert verdict.outcome == "fail"
    return f"{verdict.causes[0]}: {verdict.record['evidence'][0]}"


def test_constants_and_unnamed_tensors_go_by_the_users_calls():
    def scaled(x):
        return x * torch.tensor([1.5, 2] * 32)

    x, line = randn(16, 64), scaled.__code__.co_firstlineno + 1
    assert f"'tensor (line {line})'" in first_line(scaled, x, x.clone())
    assert "the bound of 'clamp (" in first_line(lambda x: x.clamp(-1, 1.5), x, x.clamp(-1, 1.2))


def test_what_holds_for_two_steps_is_said_once():
    a, b, c = randn(3, 16, 64)
    got = a.to(BF16).float() * b.to(BF16).float() + c
    line = first_line(lambda a, b, c: a * b + c, (a, b, c), got)
    assert line.count("bf16,") == 1 and ", and likewise for '" in line


@pytest.mark.parametrize(("value", "words"), [(0, "'y' is all zeros"), (0.5, "of 'y' is 0.5")])
def test_a_constant_output_is_named_as_such_and_gets_no_edit(value, words):
    def reference(x):
        return (x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).sum(0).to(BF16)

    def kernel(x):
        return torch.full((256,), value, dtype=BF16)

    verdict = uw.check_kernel(kernel, reference, randn(16, 256))
    assert verdict.causes == ["constant-output"] and words in str(verdict)


def test_a_second_rounding_does_not_explain_every_small_error():
    def norm(x, w, terms=None):
        squares = x.float()[:, :terms].square().sum(-1, keepdim=True)
        return x.float() * (squares / x.shape[-1] + 1e-6).rsqrt() * w.float()

    def reference(x, w):
        return norm(x, w).to(BF16)

    x, w = randn(1, 4097).to(BF16), randn(4097, seed=1).to(BF16)
    x[0, -1] = 1
    verdict = uw.check_function(reference, (x, w), norm(x, w, 4096).to(BF16))
    assert not verdict and not any(cause.startswith("fp16-") for cause in verdict.causes)
    assert "fp16-mul" not in verdict.record.get("passes_under", [])
    assert first_line(reference, (x, w), norm(x, w).half().to(BF16)).startswith("fp16-mul")


def test_large_errors_are_given_in_plain_figures():
    x = randn(16, 64)
    verdict = uw.check_function(torch.relu, x, x.clone())
    assert not verdict and "ulps" not in str(verdict)
    verdict = uw.check_function(torch.exp, x, torch.zeros_like(x))
    assert not verdict and "on average 100% too small" in str(verdict)


def test_a_sum_in_place_of_a_product_is_named_however_the_factors_are_grouped():
    a, b, c = randn(3, 16, 64)
    line = first_line(lambda a, b, c: a * b * c, (a, b, c), a * (b + c))
    assert line.startswith("wrong-operator: ") and "'a'" not in line


def test_a_step_is_named_where_no_edit_gives_its_values():
    def norm(x, scales=1):
        rstd = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        return x * (rstd * scales)

    x = randn(32, 128)
    line = first_line(norm, x, norm(x, 1 + randn(32, 1, seed=1) / 8))
    assert line.startswith("faulty-step: ") and "'mean (" in line and "for each row" in line

    a, b = randn(2, 32, 128)
    line = first_line(lambda a, b: F.silu(a) * b, (a, b), (F.silu(a) + a.sin() / 2) * b)
    assert line.startswith("faulty-step: 'silu (") and "another function of 'a'" in line


def recurrence(x, g, h, wrong_from=None):
    states = []
    for t in range(x.shape[1]):
        sign = -1 if wrong_from is not None and t >= wrong_from else 1
        h = g[:, t].sigmoid() * h + (x[:, t] if sign > 0 else -x[:, t])
        states.append(h)
    return torch.stack(states, 1)


@pytest.mark.parametrize("tokens", [6, 48], ids=["in one stage", "in stages"])
def test_a_mistake_in_every_turn_of_a_loop_is_named(tokens):
    inputs = *randn(2, 4, tokens, 32), randn(4, 32, seed=1)
    line = first_line(recurrence, inputs, recurrence(*inputs, wrong_from=0))
    assert line.startswith("x-sign: ") and "every time that line runs" in line


def test_a_long_reference_is_searched_from_the_first_wrong_token():
    inputs = *randn(2, 4, 48, 32), randn(4, 32, seed=1)
    verdict = uw.check_function(recurrence, inputs, recurrence(*inputs, wrong_from=32))
    assert "the error first shows in y[:, 32]" in verdict.record["notes"]
    assert verdict.causes[0] == "x-sign"


@pytest.mark.parametrize("select", [lambda x: x.argmax(-1), lambda x: x.topk(2)[1]])
def test_wrong_indices_are_not_explained_by_an_edit_that_allows_any(select):
    x = randn(64, 100)
    line = first_line(select, x, (select(x) * 7 + 3) % 100)
    assert line.startswith("faulty-step: the selection is wrong")


def test_a_softmax_that_underflows_lacks_its_maximum():
    x = randn(16, 64) - 120
    got = x.exp() / x.exp().sum(-1, keepdim=True)
    assert first_line(lambda x: x.softmax(-1), x, got).startswith("max-not-subtracted")


def test_a_lost_update_and_an_overflow_get_no_cause_that_a_probe_invents():
    def lost_update(y, rows, x):
        y = y.clone()
        y[rows] += x
        return y

    example = torch.randn(100, 8), torch.tensor([71, 3, 40, 88, 88, 15]), torch.randn(6, 8)
    verdict = uw.check_kernel(lost_update, lambda y, rows, x: y.index_add(0, rows, x), *example)
    assert verdict.outcome == "fail" and "leaked-x" not in verdict.causes

    def softmax(x):
        return x.softmax(-1)

    keys = {"free": {"x": "rows cols"}, "aim": "ramp:1955", "cols": 46, "magnitude": 16, "rows": 4}
    torch.manual_seed(0)
    results = uw.run_suite(
        lambda x: x.exp() / x.exp().sum(-1, keepdim=True), softmax, torch.randn(8, 64), **keys
    )
    assert {each.causes[0] for each in results.failures} == {"max-not-subtracted"}
