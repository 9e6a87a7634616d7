"""The trace is held to its reference's own result. Each fault is planted in PyTorch's operator."""

import contextlib
import itertools
import warnings

import pytest
import torch
import ulpwise
from torch.nn import functional as F

X = torch.randn(8, 64, generator=torch.Generator().manual_seed(0))
aten = torch.ops.aten


@contextlib.contextmanager
def replaced(operator, function):
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        library.impl(operator, function, "CPU")
    try:
        yield
    finally:
        library._destroy()


def true_tanh(x):
    return (2 * (2 * x.double()).sigmoid() - 1).to(x.dtype)


def reference(x):
    return (x + 1).tanh() * 3


def sound(x):
    return true_tanh(x + 1) * 3


@pytest.mark.parametrize("kernel", [sound, reference], ids=["as the formula", "as PyTorch"])
def test_an_operator_that_means_something_else_is_named_and_no_kernel_is_judged(kernel):
    line = reference.__code__.co_firstlineno + 1
    words = rf"cannot trace tanh, at test_self_check.py:{line}: .* ulpwise's fault"
    with replaced(aten.tanh.default, F.softsign), pytest.raises(ulpwise.BadInput, match=words):
        ulpwise.check_kernel(kernel, reference, X)


def test_so_is_one_whose_gradient_does():
    with (
        replaced(aten.tanh_backward.default, lambda dy, y: dy * (1 - y)),
        pytest.raises(ulpwise.BadInput, match="cannot trace tanh"),
    ):
        ulpwise.check_kernel(sound, reference, X, backward=True)


@pytest.mark.parametrize(("error", "words"), [(1e-5, "budget"), (0.1, "tanh, at test_self_check")])
def test_an_operator_that_is_only_inaccurate_fails_and_the_verdict_says_so(error, words):
    def tanh(x):
        return true_tanh(x) * (1 if x.dtype == torch.float64 else 1 + error)

    with replaced(aten.tanh.default, tanh):
        verdict = ulpwise.check_kernel(reference, reference, X)
        assert ulpwise.check_kernel(sound, reference, X)
    assert verdict.outcome == "fail"
    assert "the reference fails too" in str(verdict) and words in verdict.record["notes"][0]


def test_a_sound_reference_is_not_said_to_fail():
    verdict = ulpwise.check_kernel(lambda x: sound(x) * 1.01, reference, X)
    assert verdict.outcome == "fail" and "reference fails" not in str(verdict)


def test_a_reference_that_overflows_does_not_stop_a_kernel_that_does_not():
    def naive(x):
        return x.exp() / x.exp().sum(-1, keepdim=True)

    verdict = ulpwise.check_kernel(lambda x: x.softmax(-1), naive, X + 90)
    assert verdict and "overflows its type" in str(verdict)


def test_a_reference_that_counts_its_calls_is_not_taken_for_a_mistranslation():
    calls = itertools.count(1)
    verdict = ulpwise.check_kernel(lambda x: x * 1.01, lambda x: x * next(calls), X)
    assert verdict.outcome == "fail" and "another result when it is run again" in str(verdict)


def test_an_audit_that_meets_a_mistranslation_is_not_green():
    model = torch.nn.Sequential(torch.nn.Linear(64, 8), torch.nn.Tanh())
    references = {torch.nn.Tanh: lambda _, x: x.tanh()}
    with replaced(aten.tanh.default, F.softsign), ulpwise.audit(references) as audit:
        model(X)
    assert not audit and "ulpwise's fault" in str(audit)


@pytest.mark.skipif(torch.__version__ < "2.10", reason="it cannot copy that type")
def test_packed_fp4_is_judged_by_its_bits():
    def packed(x, off=0):
        return ((x > 0).to(torch.uint8) * 17 + off).view(torch.float4_e2m1fn_x2)

    assert ulpwise.check_kernel(packed, packed, X)
    assert ulpwise.check_kernel(lambda x: packed(x, 1), packed, X).outcome == "fail"


def test_a_reference_that_views_its_input_is_run_again_on_a_dense_one():
    verdict = ulpwise.check_kernel(lambda x: x.flatten() * 3, lambda x: x.view(-1) * 2, X.T)
    assert verdict.outcome == "fail" and "reference" not in " ".join(verdict.record["notes"])


def test_one_that_reads_beside_its_input_is_refused():
    def first_row(x):
        return x.as_strided((64,), (1,), 0) * 1

    with pytest.raises(ulpwise.BadInput, match="where its inputs lie"):
        ulpwise.check_kernel(first_row, first_row, X[1:])
