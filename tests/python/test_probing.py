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
            "y[:, 34] depends on k[:, 35], and should not; likewise y[:, 17] and k[:, 18]",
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
            "y[0] reads v[1] where it should read v[0]",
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
            "y weighs b[32:48] 2 times as much as it should, and follows the rest of b rightly",
        ),
    ],
)
def test_a_wrong_dependence_is_named_with_its_edges(kernel, reference, shapes, sentence, dtype):
    assert by_probes_alone(kernel, reference, *randn(*shapes, dtype=dtype))[0] == [sentence]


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
        verdict = ulpwise.check_kernel(
            lambda x, initial: recurrence(x, initial, at_24), recurrence, *randn(*STEPS)
        )
        return [*verdict.record["evidence"][:1], *verdict.record["notes"][:1]]

    cause, _ = diagnosis(lambda state: 0.61 * state)
    assert cause == "y[24:] weighs initial 0.61 times as much as it should"
    cause, note = diagnosis(torch.sin)
    assert cause == "y[24:] follows x[:24] wrongly, and follows the rest of x rightly"
    assert note.startswith("the error enters at y[24]: y[:24] follows x[:24] rightly")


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
    _, notes = by_probes_alone(flushes, lambda x, scale: x * 2.0**100 * scale, x, scale)
    assert "it fails only where an element of scale is subnormal" in notes

    def one_pass(x):
        return x.square().mean(-1) - x.mean(-1).square()

    _, notes = by_probes_alone(
        one_pass, lambda x: x.var(-1, correction=0), randn((32, 64))[0] + 900
    )
    assert notes[0].startswith("it fails only with the mean of x far from zero")


def test_a_suite_says_which_size_a_failure_needs():
    def kernel(x):
        return x.exp() if x.shape[1] < 20 else x.exp() + x.sin().cumsum(1).cos()

    results = ulpwise.run_suite(kernel, torch.exp, *randn((4, 32)), free={"x0": "_ n"})
    assert "the failure needs n=20 (19 passes)" in results.failures[0].record["notes"]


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
