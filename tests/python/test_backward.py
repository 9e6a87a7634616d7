"""Attention's gradients and dropout, from Python."""

import subprocess
import sys

import pytest
import torch
import ulpwise as uw
from ulpwise import pytorch

SMALL = {"op": "sdpa-backward", "dtype": "fp32", "seq_q": 9, "seq_kv": 12, "head_dim": 8}


def inputs(dtype=torch.float32):
    torch.manual_seed(0)
    return dict(zip(("q", "k", "v", "do"), torch.randn(4, 1, 2, 48, 16).to(dtype), strict=True))


def test_gradients_are_judged_each_by_itself():
    given = inputs(torch.bfloat16)
    leaves = [given[name].float().requires_grad_() for name in "qkv"]
    o = torch.nn.functional.scaled_dot_product_attention(*leaves, is_causal=True)
    dq, dk, dv = (x.bfloat16() for x in torch.autograd.grad(o, leaves, given["do"].float()))
    uw.assert_sdpa_backward(**given, dq=dq, dk=dk, dv=dv, causal=True)
    assert uw.check_sdpa_backward(**given, dv=dv, causal=True)
    assert uw.check_sdpa_backward(**given, dk=dk * 1.02, causal=True).outcome == "fail"
    # These gradients are not those of another O.
    assert uw.check_sdpa_backward(**given, dq=dq, o=o.flip(2), causal=True).outcome == "fail"


@uw.kernel("sdpa", framework="torch")
def forgets_the_denominator(q, k, v, scale):
    weights = (q @ k.mT * scale).exp()
    return weights / weights.sum(-1, keepdim=True).detach() @ v


def test_a_differentiable_kernel_runs_the_backward_cases():
    assert uw.run_suite(pytorch.math_attention, **SMALL, causal="top-left", **{"with": "bias"})
    assert uw.run_suite(pytorch.math_attention_backward, **SMALL, kv_heads=1)
    given_o = uw.run_suite(pytorch.math_attention, **SMALL, **{"with": "o+lse"})
    assert [verdict.outcome for verdict in given_o.verdicts] == ["declined"]
    assert uw.run_suite(forgets_the_denominator, **SMALL | {"op": "sdpa"})
    (failure,) = uw.run_suite(forgets_the_denominator, **SMALL).failures
    replay = failure.record["replay"].replace("python", sys.executable, 1)
    assert subprocess.run(replay, shell=True, capture_output=True, check=False).returncode == 1


def test_jax_differentiates_too_and_numpy_cannot():
    jax = pytest.importorskip("jax")

    def attention(q, k, v, scale):
        return jax.nn.softmax(q @ k.mT * scale) @ v

    assert uw.run_suite(uw.kernel("sdpa", framework="jax")(attention), **SMALL)
    with pytest.raises(uw.BadInput, match="NumPy has no gradients"):
        uw.run_suite(uw.kernel("sdpa")(attention), **SMALL)


def dropping(draw, rescale=True):
    """`draw(shape, share)` gives the forward pass's mask, and the backward one's."""

    @uw.kernel("sdpa", framework="torch", device="cpu")
    def attention(q, k, v, scale, dropout):
        p = (q @ k.mT * scale).softmax(-1)
        forward, backward = draw(p.shape, 1 - dropout)
        p = (p * forward).detach() + (p - p.detach()) * backward
        return p @ v / (1 - dropout if rescale else 1)

    return attention


def fair(shape, share):
    return [torch.rand(shape) < share] * 2


def test_the_mask_is_read_back():
    given = inputs()
    del given["do"]
    keep = uw.recover_keep(dropping(fair), **given, dropout=0.25, seed=7)
    torch.manual_seed(7)
    assert (keep == fair(keep.shape, 0.75)[0].numpy()).all()
    report = uw.check_dropout(pytorch.math_attention, **inputs(), dropout=0.25, causal=True)
    assert report, str(report)
    assert report.share_kept == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda shape, share: fair(shape, share**2), "is nominal"),
        (lambda shape, share: fair(shape[2:], share), "two heads"),
        (lambda shape, share: (torch.manual_seed(1), fair(shape, share))[1], "two calls"),
    ],
)
def test_a_faulty_mask_is_named(draw, words):
    report = uw.check_dropout(dropping(draw), **inputs(), dropout=0.25)
    assert report.forward and report.backward and not report
    assert [words in fault for fault in report.faults] == [True]


def test_each_pass_is_held_to_the_forward_mask():
    redrawn = dropping(lambda shape, share: [fair(shape, share)[0] for _ in range(2)])
    report = uw.check_dropout(redrawn, **inputs(), dropout=0.25)
    assert (report.forward.outcome, report.backward.outcome) == ("pass", "fail")
    assert not uw.check_dropout(dropping(fair, rescale=False), **inputs(), dropout=0.25).forward


def test_a_share_in_bytes_is_reported_and_is_no_fault():
    q = torch.zeros(1, 2, 1024, 64)
    in_bytes = dropping(lambda shape, share: fair(shape, (int(255 * share) + 1) / 256))
    report = uw.check_dropout(in_bytes, q=q, k=q[..., :64, :], v=q[..., :64, :], dropout=0.0045)
    assert not report.faults
    assert "compares bytes" in report.notes[0]
