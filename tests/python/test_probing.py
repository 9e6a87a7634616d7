"""Probes say which data reaches which output wrongly, and say nothing of rounding."""

import pytest
import torch
import ulpwise
from gallery import GALLERY
from ulpwise._functions.expected import Asked
from ulpwise._functions.judging import expect, judged
from ulpwise._functions.launch import launch
from ulpwise._functions.poison import POISONS
from ulpwise._functions.probes import probed
from ulpwise._functions.trees import NamedArguments


def randn(*shapes, dtype=torch.float32):
    generator = torch.Generator().manual_seed(1)
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


def by_probes_alone(kernel, reference, *inputs, backward=False):
    """The causes' sentences and the notes, where no edit was searched for."""
    expected = expect(
        reference, NamedArguments.of(reference, inputs, None), Asked(backward=backward)
    )
    verdict = judged(
        expected, [launch(kernel, expected, POISONS[0])], {"diagnose": False}, {"kernel": "kernel"}
    )
    assert verdict.outcome == "fail"
    record = probed(verdict, kernel, expected).record
    return record["evidence"], record["notes"]


def attention(q, k, v, ahead=0, keys=None, hidden=-float("inf")):
    visible = torch.ones(len(q[0]), len(k[0]), dtype=torch.bool).tril(ahead)
    visible[:, keys or len(k[0]) :] = False
    scores = (q.float() @ k.float().mT * 0.2).masked_fill(~visible, hidden)
    return scores.softmax(-1).to(v.dtype) @ v


def product(a, b):
    return a @ b


def recurrence(x, initial, at_24=lambda state: state):
    state, states = initial, []
    for t, step in enumerate(x):
        state = 0.95 * (at_24(state) if t == 24 else state) + step
        states.append(state)
    return torch.stack(states)


QKV, AB, STEPS = [(2, 70, 16)] * 3, [(24, 100), (100, 20)], [(48, 2, 16), (2, 16)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("kernel", "reference", "shapes", "sentence"),
    [
        (
            lambda q, k, v: attention(q, k, v, ahead=1),
            attention,
            QKV,
            "y[:, i] depends on k[:, i + 1], and should not (tried for i = 17 and 34)",
        ),
        (
            lambda q, k, v: attention(q, k, v, keys=64),
            attention,
            QKV,
            "y[:, 64:] does not depend on k[:, 64:], and should",
        ),
        (
            lambda q, k, v: attention(q, k, v.flip(0)),
            attention,
            QKV,
            "y reads v[1 - i, j, m] where it should read v[i, j, m]",
        ),
        (
            lambda a, b: a[:, :93] @ b[:93],
            product,
            AB,
            "y does not depend on b[93:], and should",
        ),
        (
            lambda a, b: torch.cat([a, a[:, 32:48]], 1) @ torch.cat([b, b[32:48]]),
            product,
            AB,
            "in y, the contribution of b[32:48] is 2 times what it should be; "
            "that of the rest of b is right",
        ),
    ],
)
def test_a_wrong_dependence_is_named_with_its_edges(kernel, reference, shapes, sentence, dtype):
    assert by_probes_alone(kernel, reference, *randn(*shapes, dtype=dtype))[0] == [sentence]


def rms_norm(x, w):
    return w * x * x.square().mean(-1, keepdim=True).rsqrt()


def loaded(x, strides, shape=None):
    """What a kernel reads with those strides, in memory that goes on after the tensor."""
    return (
        x.new_ones(4 * x.numel())
        .index_put([torch.arange(x.numel())], x.flatten())
        .as_strided(shape or x.shape, strides)
    )


def stored(y, stride, width=None):
    """The last row is written first, and a row that is too wide ends in zeros."""
    memory, width = torch.empty(2 * y.numel(), dtype=y.dtype), width or y.shape[1]
    for i in reversed(range(len(y))):
        memory[i * stride : i * stride + width] = torch.nn.functional.pad(
            y[i], (0, width - y.shape[1])
        )
    return memory[: y.numel()].view(y.shape)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("kernel", "sentence"),
    [
        (
            lambda x, w: rms_norm(loaded(x, (49, 1)), w),
            "y reads x with strides (49, 1) in place of (50, 1)",
        ),
        (
            lambda x, w: rms_norm(loaded(x, (100, 1)), w),
            "y[i, j] reads x[2i, j] where it should read x[i, j]",
        ),
        (
            lambda x, w: rms_norm(x, w[torch.arange(50) % 16]),
            "y[i, j] reads w[j % 16] where it should read w[j]",
        ),
        (
            lambda x, w: rms_norm(x, w[:12, None]),
            "y[i, j] reads w[i] where it should read w[j]",
        ),
        (
            lambda x, w: stored(rms_norm(x, w), 49),
            "y is written with strides (49, 1) in place of (50, 1)",
        ),
        (
            lambda x, w: stored(rms_norm(x, w), 50, 64),
            "stores run 14 past the end of axis 1 of y, to index 63 of 50, "
            "and overwrite y[1:, :14]",
        ),
    ],
)
def test_a_wrong_address_is_named_as_one_rule(kernel, sentence, dtype):
    causes, _ = by_probes_alone(kernel, rms_norm, *randn((12, 50), 50, dtype=dtype))
    assert [cause.replace("parts of ", "") for cause in causes] == [sentence]


def test_a_missing_term_is_no_wrong_address():
    def difference(x):
        return torch.nn.functional.pad(x, (0, 0, 1, -1)) - x

    causes, _ = by_probes_alone(torch.neg, difference, *randn((40, 24)))
    assert causes == ["y[i] does not depend on x[i - 1], and should (tried for i = 11 and 20)"]


def first_cause(kernel, reference, *inputs):
    verdict = ulpwise.check_kernel(kernel, reference, *inputs)
    assert verdict.outcome == "fail"
    return f"{verdict.causes[0]}: {verdict.record['evidence'][0]}"


def test_what_is_never_written_has_its_edges():
    def kernel(x):
        y = torch.empty_like(x)
        y[:, :-3] = x[:, :-3].exp()
        return y

    cause = first_cause(kernel, torch.exp, *randn((12, 50)))
    assert cause == "never-written: the kernel never writes y[:, 47:]"


def test_a_read_outside_an_input_has_its_reach():
    def kernel(x, w):
        return (x.as_strided((12, 64), (50, 1)).exp() @ torch.nn.functional.pad(w, (0, 14))).tanh()

    x, w = randn((13, 50), 50)
    x[12] = torch.nan
    assert first_cause(kernel, lambda x, w: (x.exp() @ w).tanh(), x[:12], w) == (
        "out-of-bounds-read: the kernel reads up to 14 elements past the end of x, as if a row of "
        "50 had 64; what lies there reaches y[11]"
    )


def test_ignored_strides_are_named():
    def kernel(x, w):
        return rms_norm(x.as_strided(x.shape, (50, 1)), w)

    x, w = randn((12, 64), 50)
    assert first_cause(kernel, rms_norm, x[:, :50], w) == (
        "misread-x: x has strides (64, 1), and the kernel reads it as if it were contiguous"
    )


def test_a_strided_input_that_is_read_rightly_is_not_said_to_be_misread():
    def kernel(x):
        return x.exp() * (1 if x.is_contiguous() else 2)

    cause = first_cause(kernel, lambda x: x.exp(), randn((50, 12))[0].T)
    assert cause.startswith("needs-contiguous-x: x has strides (1, 12), and the kernel is right")


def test_an_input_that_comes_back_unchanged_is_named_unless_an_edit_says_why():
    (x,) = randn((16, 64))
    assert first_cause(torch.clone, lambda x: x.relu(), x).startswith("relu-missing: ")
    causes, _ = by_probes_alone(torch.clone, lambda x: x.exp(), x)
    assert causes[0].startswith("y holds x unchanged")


def test_a_wrong_stride_is_found_under_a_sum():
    def reference(q, state):
        return torch.einsum("thk,hkv->thv", q, state)

    def kernel(q, state):
        return reference(loaded(q, (12, 12, 1)), state)

    causes, _ = by_probes_alone(kernel, reference, *randn((5, 3, 12), (3, 12, 20)))
    assert causes == ["y reads q with strides (12, 12, 1) in place of (36, 12, 1)"]


def test_an_input_that_should_only_choose_is_named():
    def reference(x, bias):
        return x.gather(1, (x + bias).topk(4).indices)

    causes, _ = by_probes_alone(lambda x, b: (x + b).topk(4).values, reference, *randn((9, 32), 32))
    assert causes[0].startswith("y follows every small change of bias")


def test_a_factor_is_found_in_a_single_number():
    def kernel(x, bias):
        return (torch.nn.functional.pad(x, (0, 24)) + bias).sum()

    causes, _ = by_probes_alone(kernel, lambda x, bias: (x + bias).sum(), *randn(40, 1))
    assert causes[0].startswith("in y, the contribution of bias is 1.6 times what it should be")


def test_an_own_term_is_told_from_a_shared_one():
    def reference(p, dy, sign=-1, own=1):
        return p * (own * dy + sign * (p * dy).sum(-1, keepdim=True) / 50)

    def cause(**changes):
        inputs = randn((12, 50), (12, 50))
        return by_probes_alone(lambda p, dy: reference(p, dy, **changes), reference, *inputs)[0][0]

    assert cause(sign=1) == (
        "the direct contribution of dy[i, j] to y[i, j] is right; what it contributes to the rest "
        "of y[i, :], through a sum or a carried state, is -1 times what it should be"
    )
    assert cause(own=torch.linspace(2, 3, 50)).endswith("a carried state, is right")


def test_an_ignored_flag_is_named():
    def reference(x, sorts):
        return (x.sort().values if sorts else x).exp()

    cause = first_cause(lambda x, sorts: reference(x, True), reference, *randn((12, 50)), False)
    assert cause == "wrong-sorts: the kernel works as if sorts were True, not False"


def test_an_edge_is_found_where_each_output_also_reads_its_own_place():
    def norm(x, n=None):
        return x * x[:, :n].square().sum(-1, keepdim=True).rsqrt()

    causes, _ = by_probes_alone(lambda x: norm(x, 230), norm, *randn((4, 256)))
    assert causes == ["y[:, :230] does not depend on x[:, 230:], and should"]


def test_a_scalar_is_probed():
    def kernel(a, b, alpha):
        return (a @ b) * torch.tensor([alpha] * 16 + [1] * 4)

    causes, _ = by_probes_alone(kernel, lambda a, b, alpha: alpha * (a @ b), *randn(*AB), 1.2)
    assert causes == ["y[:, 16:] does not depend on alpha, and should"]


def test_a_gradient_is_probed():
    def kernel(x, w):
        return torch.cat([x[:-1] * w, x[-1:] * w.detach()])

    causes, _ = by_probes_alone(kernel, lambda x, w: x * w, *randn((9, 32), 32), backward=True)
    assert causes == ["dw does not depend on dy[8], and should"]


def test_the_first_wrong_step_of_a_long_reference_is_found():
    def diagnosis(at_24):
        causes, notes = by_probes_alone(
            lambda x, initial: recurrence(x, initial, at_24), recurrence, *randn(*STEPS)
        )
        return causes[0], "".join(notes[:1])

    cause, _ = diagnosis(lambda state: 0.61 * state)
    assert cause == "in y[24:], the contribution of initial is 0.61 times what it should be"
    cause, note = diagnosis(torch.sin)
    assert cause == "in y[24:], the contribution of x[:24] is wrong; that of the rest of x is right"
    assert note.startswith("the error starts at y[24]: y[:24] is right")


def test_nothing_is_said_of_rounding():
    tried = 0
    for entry in GALLERY.values():
        for name, kernel in entry.faults().items():
            if name.startswith(("bf16_", "truncated")) and name != "bf16_beta":
                inputs = entry.example(torch.float32)
                assert by_probes_alone(kernel, entry.reference, *inputs)[0] == [], name
                tried += 1
    assert tried > 40


def test_zeros_that_follow_from_values_are_no_wrong_dependence():
    assert by_probes_alone(product, lambda a, b: (a @ b).relu(), *randn(*AB))[0] == []


def test_zeros_among_wrong_weights_are_no_wrong_dependence():
    a, b = randn(*AB)
    codes = (4 * b).to(torch.int8)
    assert by_probes_alone(lambda a: a @ (codes + 1.0), lambda a: a @ codes.float(), a)[0] == []


def test_the_values_that_a_failure_needs_are_named():
    def flushes(x, scale):
        return x * 2.0**100 * scale.where(scale.abs() >= 2.0**-126, 0)

    x, scale = randn((8, 16), 16)
    scale[3] = 2.0**-130
    causes, notes = by_probes_alone(flushes, lambda x, scale: x * 2.0**100 * scale, x, scale)
    assert "it fails only where an element of scale is subnormal" in causes + notes

    def one_pass(x):
        return x.square().mean(-1) - x.mean(-1).square()

    causes, _ = by_probes_alone(
        one_pass, lambda x: x.var(-1, correction=0), randn((32, 64))[0] + 900
    )
    assert causes[0].startswith("it fails only with the mean of x far from zero")


def test_a_suite_says_which_size_a_failure_needs():
    def kernel(x):
        return x.exp() if x.shape[1] < 20 else x.exp() + x.sin().cumsum(1).cos()

    results = ulpwise.run_suite(kernel, torch.exp, *randn((4, 32)), free={"x0": "_ n"})
    notes = results.failures[0].record["notes"]
    assert "the smallest failing case found has n=20 (19 passes)" in notes


def test_a_suite_finds_a_leak_that_is_within_budget():
    def failures(hidden):
        def kernel(q, k, v):
            scores = q.float() @ k.float().mT * 0.2 + torch.full((70, 70), hidden).triu(1)
            return scores.softmax(-1).to(v.dtype) @ v

        inputs = randn(*QKV, dtype=torch.bfloat16)
        assert ulpwise.check_kernel(kernel, attention, *inputs)
        return ulpwise.run_suite(
            kernel, attention, *inputs, inputs="example", magnitude=1, offset=0, strides="example"
        ).failures

    assert not failures(-float("inf"))
    assert failures(-30.0)[0].causes == ["leaked-k"]
