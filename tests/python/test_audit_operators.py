"""The audit takes each operator as PyTorch means it. A GPU's get stand-ins on the CPU."""

import pytest
import torch
import ulpwise
from test_self_check import aten, replaced
from torch.nn import functional as F


def randn(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape)))


Q, K, V = randn(1, 2, 4, 16), randn(1, 2, 12, 16), randn(1, 2, 12, 16).flip(-1)


def outcomes(operator, stand_in, *args):
    with replaced(operator, stand_in), ulpwise.audit() as audit:
        operator(*args)
    return [verdict.outcome for verdict in audit.verdicts]


def with_statistics(o):
    return o, *(torch.empty(0) for _ in range(3)), 0, 0, *(torch.empty(0) for _ in range(3))


@pytest.mark.parametrize(("diagonal", "outcome"), [(8, "pass"), (0, "fail")])
def test_flash_attentions_causal_mask_is_bottom_right(diagonal, outcome):
    def flash(q, k, v, *_):
        seen = torch.ones(4, 12, dtype=torch.bool).tril(diagonal)
        return with_statistics(F.scaled_dot_product_attention(q, k, v, seen))

    operator = aten._scaled_dot_product_flash_attention.default
    assert outcomes(operator, flash, Q, K, V, 0.0, True) == [outcome]


def test_that_of_its_namesake_for_the_cpu_is_top_left():
    with ulpwise.audit() as audit:
        aten._scaled_dot_product_flash_attention_for_cpu(Q, K, V, 0.0, True)
    assert audit, audit


@pytest.mark.skipif(torch.__version__ < "2.11", reason="it has no such operator")
@pytest.mark.parametrize(("used", "outcome"), [(3, "pass"), (2, "fail")])
def test_flash_attentions_descales_count(used, outcome):
    def flash(q, k, v, *descales):
        factors = [*(each[..., None, None] for each in descales[:used]), 1]
        q, k, v = (x.float() * factor for x, factor in zip((q, k, v), factors, strict=False))
        return with_statistics(F.scaled_dot_product_attention(q, k, v).bfloat16())

    given = *(x.to(torch.float8_e4m3fn) for x in (Q, K, V)), *[torch.tensor([[0.5, 0.25]])] * 3
    assert outcomes(aten._scaled_dot_product_flash_attention.quantized, flash, *given) == [outcome]


def test_gemms_in_place_and_their_kin_are_judged():
    a, c = randn(8, 8), randn(8, 8).flip(0)
    with ulpwise.audit() as audit:
        c.clone().addmm_(a, a, beta=0.5)
        c[None].clone().baddbmm_(a[None], a[None])
        c[0].clone().addmv_(a, a[0])
        torch._addmm_activation(c[0], a, a, use_gelu=True)
        torch.addmm(c[:], a, a, out=c)
    assert audit and [verdict.outcome for verdict in audit.verdicts] == ["pass"] * 5, audit
    in_place = aten.addmm_.default
    assert outcomes(in_place, lambda c, a, b: c.copy_(a @ b), c, a, a) == ["fail"]


@pytest.mark.parametrize(("gain", "outcome"), [(1, "pass"), (1.001, "fail")])
def test_miopens_batch_norm_is_judged(gain, outcome):
    def batch_norm(x, weight, *rest):
        assert x.dtype == torch.float32  # MIOpen's cannot be run again in fp64 on the CPU.
        return aten.native_batch_norm(x, weight * gain, *rest)

    given = randn(4, 3, 5, 5), randn(3), randn(3).flip(0), torch.zeros(3), torch.ones(3)
    assert outcomes(aten.miopen_batch_norm.default, batch_norm, *given, True, 0.1, 1e-5) == [
        outcome
    ]
