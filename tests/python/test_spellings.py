"""PyTorch's own names and shapes, in the named checks."""

import pytest
import torch
import ulpwise
from torch.nn import functional as F

torch.manual_seed(0)
Q, K, V = torch.randn(2, 4, 12, 16), torch.randn(2, 2, 20, 16), torch.randn(2, 2, 20, 16)
REAL = torch.arange(12) < torch.tensor([[12], [7]])


@pytest.mark.parametrize(
    "keywords",
    [
        {"is_causal": True},
        {"attn_mask": torch.rand(12, 20) > 0.3},
        {"attn_mask": torch.randn(12, 20)},
    ],
)
def test_attention_takes_the_keywords_of_the_call(keywords):
    o = F.scaled_dot_product_attention(Q, K, V, enable_gqa=True, **keywords)
    ulpwise.assert_sdpa(q=Q, k=K, v=V, o=o, enable_gqa=True, **keywords)
    assert ulpwise.check_sdpa(q=Q, k=K, v=V, o=o, is_causal=False).outcome == "fail"
    with pytest.raises(ulpwise.BadInput, match="enable_gqa is false"):
        ulpwise.check_sdpa(q=Q, k=K, v=V, o=o, enable_gqa=False)


def test_softmax_takes_dim():
    ulpwise.assert_softmax(x=Q, y=Q.softmax(1), dim=1)
    with pytest.raises(ulpwise.BadInput, match="either 'dim' or 'axis'"):
        ulpwise.check_softmax(x=Q, y=Q.softmax(1), dim=1, axis=1)


@pytest.mark.parametrize("x", [Q, Q[0, 0, 0]])
def test_a_linear_layer_takes_any_leading_axes(x):
    w, bias = torch.randn(5, 16), torch.randn(5)
    ulpwise.assert_gemm(a=x, b=w, trans_b=True, bias=bias, d=F.linear(x, w, bias))
    assert ulpwise.check_gemm(a=x, b=w.T, d=F.linear(x, w, bias)).outcome == "fail"


def test_where_leaves_out_padding_rows_and_no_others():
    x, w = Q[:, 0], torch.randn(16, 5)
    o = F.scaled_dot_product_attention(Q, K, V, enable_gqa=True).transpose(1, 2)
    for y, check in (
        (x.softmax(-1), lambda y, **k: ulpwise.check_softmax(x=x, y=y, **k)),
        (x @ w, lambda y, **k: ulpwise.check_gemm(a=x, b=w, d=y, **k)),
        (F.layer_norm(x, (16,)), lambda y, **k: ulpwise.check("layer-norm", x=x, y=y, **k)),
        (o, lambda y, **k: ulpwise.check_sdpa(q=Q, k=K, v=V, o=y.transpose(1, 2), **k)),
        (x.tanh(), lambda y, **k: ulpwise.check_function(torch.tanh, x, y, **k)),
    ):
        y[~REAL] = torch.nan
        assert check(y, where=REAL) and check(y).outcome == "fail"
        y[1, 6] *= 1.01
        assert check(y, where=REAL).outcome == "fail"


def test_pytorchs_packed_fp4_is_two_numbers_along_its_dense_axis():
    a = torch.tensor([[0x21, 0x43]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    d = torch.tensor([[0.5, 1, 1.5, 2]])
    assert ulpwise.check_gemm(a=a, b=torch.eye(4), d=d)
    b = torch.tensor([[0x21, 0x43], [0x12, 0x00]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert ulpwise.check_gemm(a=a, b=b.t(), d=torch.tensor([[7.5, 1]]))
