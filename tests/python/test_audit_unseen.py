"""What an audit cannot see, or what shows nothing, is never a pass."""

import ctypes
import functools
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import ulpwise
from torch import nn


def raw_copy(out, x):
    ctypes.memmove(out.data_ptr(), x.data_ptr(), x.nbytes)
    return out


class JITFunction:
    """As Triton's: it takes addresses, and no operator runs."""

    __name__ = "norm_kernel"

    def run(self, out, x):
        return raw_copy(out, x)


class InterpretedFunction:
    """As Triton's under TRITON_INTERPRET=1: operators copy its arguments there and back."""

    fn = raw_copy

    def run(self, out, x):
        return out.copy_(raw_copy(out.clone(), x))


@pytest.fixture(autouse=True)
def triton(monkeypatch):
    jit = types.SimpleNamespace(JITFunction=JITFunction)
    monkeypatch.setitem(sys.modules, "triton.runtime.jit", jit)
    interpreter = types.SimpleNamespace(InterpretedFunction=InterpretedFunction)
    monkeypatch.setitem(sys.modules, "triton.runtime.interpreter", interpreter)


class Norm(nn.Module):
    def __init__(self, finish=lambda y: y):
        super().__init__()
        self.finish = finish

    def forward(self, x):
        return self.finish(x * x.square().mean(-1, keepdim=True).rsqrt())


def audited(module, references=None):
    with torch.no_grad(), ulpwise.audit(references) as audit:
        nn.Sequential(nn.Linear(16, 16), module)(torch.randn(4, 16))
    return audit, [v.outcome for v in audit.verdicts if v.record["name"] == "1"]


@pytest.mark.parametrize(
    ("finish", "work"),
    [
        (lambda y: JITFunction().run(y.clone(), y), "norm_kernel"),
        (lambda y: InterpretedFunction().run(torch.empty_like(y), y), "raw_copy"),
        (lambda y: raw_copy(torch.empty_like(y), y), "foreign code"),
        (lambda y: raw_copy(torch.empty_like(y), y).view(-1) * 1, "foreign code"),
        (lambda y: torch.from_numpy(y.numpy() * 1), "foreign code"),
    ],
)
def test_work_that_goes_past_the_operators_is_listed_unless_it_has_a_reference(finish, work):
    audit, outcomes = audited(Norm(finish))
    assert not outcomes and f"not judged: {work} in 1" in str(audit), str(audit)
    shape = Norm(finish)(torch.ones(4, 16)).shape
    audit, outcomes = audited(Norm(finish), {"1": lambda _, x: Norm()(x).view(shape)})
    assert audit and outcomes == ["pass"] and not audit.unjudged, str(audit)


def test_memory_that_an_operator_fills_is_seen():
    audit, outcomes = audited(Norm(lambda y: torch.empty_like(y).copy_(y)))
    assert outcomes == ["pass"] and not audit.unjudged, str(audit)


def test_a_patched_module_never_passes(monkeypatch):
    for patch, expected in ((Norm().forward, []), (torch.tanh, ["fail"])):
        (norm := Norm()).forward = patch
        audit, outcomes = audited(norm)
        assert outcomes == expected and "patched" in str(audit) and norm.forward is patch
    for patch in (functools.wraps(Norm.forward)(lambda _, x: x * 7), lambda _, x: x * 7):
        monkeypatch.setattr(Norm, "forward", patch)
        audit, outcomes = audited(Norm())
        assert not outcomes and "not judged: Norm in 1: its forward is patched" in str(audit)


def test_a_class_that_a_function_makes_is_not_taken_for_patched():
    class Wrapper(nn.Module):
        __module__ = "elsewhere"

        def forward(self, x):
            return x.sin()

    assert not audited(Wrapper())[0].unjudged


def test_a_norm_is_no_reference_for_its_own_custom_backward_pass():
    class Same(torch.autograd.Function):
        forward = staticmethod(lambda _, y: y * 1)
        backward = staticmethod(lambda _, dy: dy * 7)

    with ulpwise.audit() as audit:
        Norm(Same.apply)(torch.randn(4, 16, requires_grad=True)).sum().backward()
    assert [v.record["kernel"] for v in audit.verdicts] == ["Norm"]
    assert "not judged: Same in Norm" in str(audit)


def test_a_module_in_another_thread_is_listed():
    with ulpwise.audit() as audit, ThreadPoolExecutor(1) as pool:
        pool.submit(Norm(), torch.randn(4, 16)).result()
    assert not audit.verdicts and "not judged: Norm in another thread" in str(audit)


def test_nan_is_not_green():
    spoil = Norm(lambda y: y * torch.nan)
    for rest in (nn.Threshold(100, torch.nan), nn.Sequential(spoil, nn.Linear(16, 16))):
        audit, _ = audited(rest)
        assert not audit and "all NaN" in str(audit)
        assert [v.outcome for v in audit.verdicts] == ["pass"]


@pytest.mark.parametrize("value", [torch.inf, -torch.inf])
def test_infinities_are_not_green(value):
    audit, _ = audited(nn.Threshold(100, value))
    assert not audit and "NaN or infinite" in str(audit)


def test_a_masked_block_inside_a_model_is_no_alarm():
    x = torch.randn(1, 4, 4)
    with ulpwise.audit() as audit:
        torch.baddbmm(torch.full_like(x, -torch.inf), x, x), x @ x
    assert audit, str(audit)


def test_an_exception_while_judging_is_not_green(monkeypatch):
    x = torch.randn(8, 8)
    with ulpwise.audit() as audit:
        x @ x
        monkeypatch.setattr(ulpwise._core, "check", lambda *_: 1 / 0)
        x @ x
    assert not audit and "ZeroDivisionError" in str(audit)


def test_a_model_runs_under_vmap():
    model = nn.Sequential(nn.Linear(8, 8), Norm())
    with ulpwise.audit() as audit:
        torch.func.vmap(torch.func.grad(lambda x: model(x).sin().sum()))(torch.randn(4, 8))
    assert audit and "not judged: Norm in 1: it runs under a transform" in str(audit), str(audit)


def test_calls_that_have_no_formula_are_listed_and_block_nothing():
    x = torch.randn(8, 8)
    with ulpwise.audit() as audit:
        x @ x, x.to_sparse() @ x, x.to("meta") @ x.to("meta"), x.cfloat() @ x.cfloat(), x[:0] @ x
    assert audit and sum(map(bool, audit.verdicts)) == 1 and audit.unjudged, str(audit)
