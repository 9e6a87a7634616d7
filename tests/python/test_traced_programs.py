"""References as their authors write them: with loops, writes, branches, bits and mixed types."""

import math

import numpy as np
import pytest
import torch
import ulpwise
from judged import outcome, outcomes
from torch import nn
from torch.nn import functional as F
from torch.nn.attention.bias import causal_lower_right
from ulpwise._trace.operators import rows

BF16, F8 = torch.bfloat16, torch.float8_e4m3fn


def test_a_loop_that_writes_slices_is_traced_with_its_gradients():
    def by_token(q, k, v, gate, fade=1.0):
        state, out = q.new_zeros(q.shape[1], v.shape[1]), torch.zeros_like(v)
        for t in range(len(q)):
            state = (state + k[t, :, None] * v[t]) * (gate[t] * fade).exp()
            out[t] = q[t] @ state
        return out

    def at_once(q, k, v, gate, fade=1.0):
        total = gate.double().cumsum(0) * fade
        return (
            (q.double() @ k.double().T * (total[:, None] - total + gate * fade).exp()).tril()
            @ v.double()
        ).float()

    inputs = *torch.randn(3, 96, 4), -torch.rand(96) / 8
    faulty = lambda *xs: at_once(*xs, 1.001)  # noqa: E731
    assert outcomes(by_token, inputs, at_once, faulty, backward=True) == ["pass", "fail"]


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.RMSprop, torch.optim.SGD])
def test_an_optimiser_steps_with_foreach(kind):
    def step(weights, gradients, foreach=True, rate=0.01):
        weights = [w.clone() for w in weights]
        optimiser = kind(weights, rate, weight_decay=0.1, foreach=foreach)
        for w, gradient in zip(weights, gradients, strict=True):
            w.grad = gradient.clone()
        nn.utils.clip_grad_norm_(weights, 1, foreach=foreach)
        optimiser.step()
        optimiser.step()
        return weights

    inputs = [[torch.randn(8, 4), torch.randn(5)] for _ in range(2)]
    assert outcome(step, tuple(inputs), step(*inputs, False)) == "pass"
    assert outcome(step, tuple(inputs), step(*inputs, False, 0.0101)) == "fail"


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.optim.Adam, {"amsgrad": True, "maximize": True}),
        (torch.optim.AdamW, {}),
        (torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
        (torch.optim.Adagrad, {"lr_decay": 0.1}),
    ],
)
def test_an_optimiser_may_be_fused(kind, options):
    def step(w, gradient, rate=0.01):
        w = w.clone()
        w.grad, optimiser = gradient, kind([w], rate, weight_decay=0.1, fused=True, **options)
        optimiser.step()
        optimiser.step()
        return w, optimiser.state[w]

    inputs = tuple(torch.randn(2, 8, 33))
    assert [outcome(step, inputs, step(*inputs, lr)) for lr in (0.01, 0.0101)] == ["pass", "fail"]


def test_packed_sequences_end_at_their_own_lengths():
    def run(x, lengths=(3, 8, 1)):
        y, state = module(nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
        return nn.utils.rnn.pad_packed_sequence(y)[0], state

    module, x = nn.LSTM(6, 8, bidirectional=True), torch.randn(8, 3, 6)
    assert [outcome(run, x, run(x, (3, 8, last))) for last in (1, 2)] == ["pass", "fail"]


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.LSTMCell, nn.GRUCell])
def test_a_recurrent_module_is_held_to_the_library(kind):
    is_cell = issubclass(kind, nn.RNNCellBase)
    module = kind(6, 8) if is_cell else kind(6, 8, 2, bidirectional=True)
    x = torch.randn((3, 6) if is_cell else (5, 3, 6))
    ulpwise.assert_kernel(module, module, x, backward=True)
    assert outcome(module, x, module(x)) == "pass"
    assert outcome(module, x, module(x * 1.001)) == "fail"


def experts(x, scores, weights):
    share, chosen = scores.softmax(-1).topk(2, sorted=False)
    out = torch.zeros_like(x)
    for expert in chosen.unique().tolist():
        token, slot = torch.where(chosen == expert)
        out.index_add_(0, token, x[token] @ weights[expert] * share[token, slot, None])
    return out


def test_a_loop_over_experts_follows_these_inputs():
    def dense(x, scores, weights, gain=1):
        share = scores.softmax(-1)
        share = share * (share >= share.topk(2).values[:, 1:])
        return torch.einsum("te,td,edf->tf", share * gain, x, weights)

    inputs = torch.randn(24, 8), torch.randn(24, 4), torch.randn(4, 8, 8)
    assert outcome(experts, inputs, dense(*inputs)) == "pass"
    assert outcome(experts, inputs, dense(*inputs, 1.001)) == "fail"


def test_a_number_from_item_keeps_its_errors():
    def reference(x):
        return x / max((x * x).sum().item() ** 0.5 / 3, 1e-8)

    x = torch.randn(512).to(BF16)
    exact = x.double() / (x.double().norm() / 3)
    for rounding in (1 - 2**-9, 1 + 2**-9):
        assert outcome(reference, x, (exact * rounding).to(BF16)) == "pass"
    assert outcome(reference, x, (exact * 1.03).to(BF16)) == "fail"
    x = x.float()
    by_rows = lambda x: torch.tensor([row.sum() for row in x.view(8, 64)])  # noqa: E731
    assert outcome(by_rows, x, x.view(8, 64).double().sum(1).float()) == "pass"
    with pytest.raises(ulpwise.BadInput, match="out of PyTorch"):
        outcome(lambda x: torch.from_numpy(np.tanh(np.asarray(x))), x, x)


def test_an_unsorted_top_k_is_a_set():
    def reference(x):
        return x.topk(3, sorted=False)

    x = torch.tensor([[0.0, 5, 3, 1, 3, 4, 3]])
    for places, wanted in ([2, 5, 1], "pass"), ([1, 6, 5], "pass"), ([1, 2, 4], "fail"):
        assert outcome(reference, x, (x[:, places], torch.tensor([places]))) == wanted
        assert outcome(lambda x: reference(x)[0], x, x[:, places]) == wanted
    assert outcome(reference, x, (x[:, [1, 5, 2]], torch.tensor([[5, 1, 2]]))) == "fail"


def top_p(logits, p=0.9):
    rising, places = logits.sort(-1)
    dropped = rising.softmax(-1).cumsum(-1) <= 1 - p
    return logits.masked_fill(dropped.scatter(-1, places, dropped), -math.inf)


@pytest.mark.parametrize("dtype", [torch.float32, BF16])
def test_top_p_over_a_vocabulary_may_break_ties_its_own_way(dtype):
    logits = (torch.randn(1, 32000) * 3).to(dtype).float()
    assert outcome(top_p, logits, top_p(logits.double().flip(1)).flip(1).float()) == "pass"
    keeps_more = ulpwise.check_function(top_p, [logits], top_p(logits, 0.91))
    assert keeps_more.outcome == "fail" and "masked-fill" not in keeps_more.causes
    assert outcome(top_p, logits, top_p(logits) * 1.0001) == "fail"


def test_of_a_top_k_that_is_scattered_only_those_tied_with_the_last_are_free():
    def reference(x):
        values, places = x.topk(3)
        return torch.full_like(x, -math.inf).scatter(1, places, values)

    x = torch.rand(1, 9000)
    x[0, :7] = torch.tensor([9, 9, 5, 5, 5, 4, 4])
    for kept, wanted in (
        ([0, 1, 2], "pass"),
        ([0, 1, 4], "pass"),
        ([0, 1, 5], "fail"),
        ([0, 2, 3], "fail"),
    ):
        got = torch.full_like(x, -math.inf)
        got[0, kept] = x[0, kept]
        assert outcome(reference, x, got) == wanted


@pytest.mark.parametrize("adds", [False, True])
def test_an_index_in_doubt_frees_only_its_own_row(adds):
    def reference(x):
        return x.index_put((torch.arange(len(x)), (x * 3).argmax(1)), torch.tensor(9.0), adds)

    x = torch.rand(256, 64)
    x[0, :2] = 1.1
    got = reference(x)
    got[0, :2] = got[0, :2].flip(0)
    assert outcome(reference, x, got) == "pass"
    got[5, x[5].argmin()] += 1
    assert outcome(reference, x, got) == "fail"


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_running_mean_may_be_a_lerp(share):
    def reference(mean, x):
        return (1 - share) * mean + share * x

    mean, x = torch.randn(2, 4096)
    assert outcome(reference, (mean, x), mean.lerp(x, share)) == "pass"
    assert outcome(reference, (mean, x), mean + share * (x - mean)) == "pass"
    assert outcome(reference, (mean, x), mean.lerp(x, share * (1 - 1e-4))) == "fail"


def test_an_item_keeps_its_error_when_it_is_stored():
    def by_row(x):
        sums = torch.empty(len(x))
        for i, row in enumerate(x):
            sums[i] = row.sum().item()
        return sums

    x = torch.randn(8, 512)
    for reference in by_row, lambda x: x.new_tensor([row.sum().item() for row in x]):
        assert outcome(reference, x, x.double().sum(1).float()) == "pass"
        assert outcome(reference, x, x.sum(1) * 1.0001) == "fail"


def test_an_item_that_is_returned_is_judged_with_its_error():
    x = torch.randn(4096)
    for reference in lambda x: x.sum().item(), lambda x: (x * x, x.sum().item() / 3):
        kernels = [lambda x, f=reference, k=k: f(x.double() * k) for k in (1, 1.001)]
        assert outcomes(reference, [x], *kernels) == ["pass", "fail"]
    assert outcomes(reference, [x], *kernels, backward=True) == ["pass", "fail"]


def test_an_error_that_is_lost_in_python_excuses_only_what_it_could_explain():
    def reference(x):
        return x - math.fabs(x.mean().item())

    x = torch.randn(8, 512) / 100 + 1
    mean = x.mean()
    verdict = ulpwise.check_function(reference, x, x - mean.nextafter(mean + 1) - 2**-22)
    assert verdict.outcome == "inconclusive" and "keep it a tensor" in str(verdict)
    assert outcome(reference, x, x - mean * 1.01) == "fail"


def test_a_number_that_steers_nothing_hides_no_fault():
    def guarded(x):
        total = x.exp().sum()
        assert not math.isnan(total.item()) and total and int(total / 1e9) == 0
        return x.exp() * total.item()

    def radam(p, g, lr=0.01):
        p = nn.Parameter(p.clone())
        p.grad = g.clone()
        torch.optim.RAdam([p], lr=lr, foreach=True).step()
        return p.detach()

    x, g = torch.randn(2, 8, 32)
    assert [outcome(guarded, x, guarded(x) * k) for k in (1, 1.0001, -1)] == [
        "pass",
        "fail",
        "fail",
    ]
    assert [outcome(radam, (x, g), radam(x, g, lr)) for lr in (0.01, 0.02)] == ["pass", "fail"]


def test_a_result_in_the_open_order_of_a_top_k_is_refused_with_its_line():
    def gates(x):
        values, places = x.softmax(-1).topk(4, sorted=False)
        return values / values.sum(-1, keepdim=True), places

    x = torch.randn(8, 32)
    shares, places = (each.roll(1, -1) for each in gates(x))
    assert outcome(gates, x, (shares, places)) == "pass"
    assert outcome(gates, x, (shares * 2, places)) == "fail"
    with pytest.raises(ulpwise.BadInput, match=r"topk, at test_traced_programs.py:\d+"):
        outcome(lambda x: gates(x)[0], x, shares)


def test_no_kernel_is_blamed_for_what_the_reference_leaves_unwritten():
    def roots(x, columns):
        out = torch.empty_like(x)
        out[:, :columns] = x[:, :columns].sqrt()
        return out

    x = torch.randn(8, 32)
    with pytest.raises(ulpwise.BadInput, match=r"y\[0, 30\] .* test_traced_programs.py:\d+"):
        outcome(roots, (x, 30), x.sqrt())
    assert outcome(roots, (x, 32), x.abs().sqrt()) == "fail"


def test_each_row_of_the_table_has_its_rule():
    assert {row.rule for row in rows().values()} <= set(ulpwise._core.rule_names())


def test_each_step_is_held_to_its_own_type():
    def masked(x, w):
        return (x * (x > 0).float()).exp() @ w

    def with_a_float_norm(x, w):
        return F.normalize(x.float().exp(), dim=-1).double() @ w

    x, w = torch.randn(2, 16, 16, dtype=torch.float64)
    for reference, in_fp32 in (masked, "fail"), (with_a_float_norm, "pass"):
        assert outcome(reference, (x, w), reference(x, w)) == "pass"
        assert outcome(reference, (x, w), reference(x.float().double(), w)) == in_fp32
        assert outcome(reference, (x, w), reference(x * (1 + 1e-4), w)) == "fail"
    accurate = lambda x: x.double().exp().sum(-1).float()  # noqa: E731
    assert outcome(accurate, x.float(), x.float().exp().sum(-1)) == "pass"


def test_a_causal_bias_is_its_mask():
    q, k, v = torch.randn(1, 2, 4, 16), *torch.randn(2, 1, 2, 12, 16)
    bias, mask = causal_lower_right(4, 12), torch.ones(4, 12, dtype=torch.bool).tril(8)
    for given, wanted in (mask, "pass"), (None, "fail"):
        got = F.scaled_dot_product_attention(q, k, v, given)
        assert (
            outcome(lambda *x: F.scaled_dot_product_attention(*x, bias), (q, k, v), got) == wanted
        )


def test_a_causal_bias_may_be_made_in_the_reference_or_under_an_audit():
    def reference(q, k):
        return F.scaled_dot_product_attention(q, k, k, causal_lower_right(4, 9))

    def top_left(q, k):
        return F.scaled_dot_product_attention(q, k, k, is_causal=True)

    inputs = torch.randn(1, 2, 4, 16), torch.randn(1, 2, 9, 16)
    assert outcomes(reference, inputs, reference, top_left) == ["pass", "fail"]
    with ulpwise.audit() as audit:
        reference(*inputs)
    assert audit, audit


def test_what_outlives_the_call_is_not_reshaped_in_place():
    x, weight = torch.randn(2, 4, 8)
    for reference in (
        lambda out, x: torch.mul(x, 2, out=out),
        lambda out, x: x.t_() * 2,
        lambda out, x: out.resize_(4, 8).copy_(x),
        lambda out, x: weight.unsqueeze_(0) * x,
    ):
        with pytest.raises(ulpwise.BadInput, match=r"at test_traced_programs.py:\d+: it .*res"):
            ulpwise.check_kernel(reference, reference, torch.empty(0), x)
    assert weight.shape == (4, 8)
    assert outcome(lambda x: (x[:].t_() * 2).unsqueeze_(0), x, x.T[None] * 2) == "pass"


SPECIAL = {
    "sort": lambda x: (x.sort(-1), x.sort(dim=-1, descending=True, stable=True)),
    "extremes": lambda x: (x.topk(2, largest=False), x.max(-1), x.min(-1), x.cummax(-1)),
    "lerp": lambda x: (x.lerp(x.flip(0), 0.1), x.lerp(x.flip(0), 0.9), x.lerp(x.flip(0), x / 3)),
    "powers": lambda x: (x[..., None] ** torch.arange(4), x.relu() ** (x > 0)),
    "casts": lambda x: ((x * 200).to(F8), x.relu().to(torch.float8_e8m0fnu)),
    "inverses": lambda x: (x.asinh(), x.atan(), (x / 4).acos(), x.sinh(), (x + 5).acosh()),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_nan_and_infinity_go_where_pytorch_puts_them(name):
    x = torch.randn(16, 8)
    x[0, 3], x[1, 2], x[1, 5], x[2, 0], x[2, 6] = math.nan, math.inf, math.nan, -math.inf, math.inf
    function = SPECIAL[name]
    assert outcome(function, x, function(x)) == "pass"
    assert outcome(function, x, function(x.nan_to_num(0.5, 1, -1))) == "fail"
