"""A small language model, audited whole."""

import contextlib
import subprocess
import sys

import pytest
import torch
import ulpwise
from torch import nn
from torch.nn import functional as F


class WrittenOutNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(1 + torch.randn(32) / 8)

    def forward(self, x):
        h = x.float()
        return self.weight * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


class WrongSlope(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return F.silu(x)

    @staticmethod
    def backward(context, dy):
        return dy * context.saved_tensors[0].sigmoid()


class Activation(nn.Module):
    def forward(self, x):
        return WrongSlope.apply(x)


@torch.library.custom_op("ulpwise_test::quick_gelu", mutates_args=())
def quick_gelu(x: torch.Tensor) -> torch.Tensor:
    return x * torch.sigmoid(1.702 * x)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embedding, self.norm = nn.Embedding(50, 32), WrittenOutNorm()
        self.qkv, self.activation = nn.Linear(32, 96), Activation()
        self.head = nn.Sequential(nn.LayerNorm(32), nn.Dropout(0.1), nn.Linear(32, 50))

    def forward(self, tokens):
        x = self.embedding(tokens)
        q, k, v = self.qkv(self.norm(x)).view(2, 12, 3, 2, 16).permute(2, 0, 3, 1, 4)
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        logits = self.head(x + self.activation(x))
        return F.cross_entropy(logits.flatten(0, 1).float(), tokens.roll(1).flatten())


TOKENS = torch.arange(24).view(2, 12)


def train_step(context):
    model = Model()
    with context as audit:
        loss = model(TOKENS)
        loss.backward()
    return audit, [loss, torch.rand(1), *(each.grad for each in model.parameters())]


def outcomes(audit):
    return {(v.record["name"], v.record["kernel"]): v.outcome for v in audit.verdicts}


def test_each_call_is_judged_both_ways_and_the_results_are_unchanged():
    audit, results = train_step(ulpwise.audit())
    torch.testing.assert_close(results, train_step(contextlib.nullcontext())[1], rtol=0, atol=0)
    assert outcomes(audit).keys() >= {
        *(("norm", "WrittenOutNorm"), ("norm", "WrittenOutNorm backward")),
        *(("qkv", "gemm"), ("head.2", "gemm"), ("Model", "sdpa"), ("Model", "sdpa-backward")),
        *(("head.0", "layer-norm"), ("head.0", "layer-norm-backward")),
        *(("Model", "softmax"), ("Model", "softmax-backward")),
        *(("Model", "nll_loss_forward"), ("Model", "nll_loss_backward")),
    }, str(audit)
    assert sum(verdict.record["name"] == "qkv" for verdict in audit.verdicts) == 3
    assert audit and set(outcomes(audit).values()) == {"pass"}, str(audit)
    assert "not judged: WrongSlope in activation" in str(audit)


def test_a_paired_module_fails_first_in_the_table_and_leaves_a_capture(tmp_path):
    audit, _ = train_step(ulpwise.audit({Activation: lambda _, x: F.silu(x)}, out=tmp_path))
    assert not audit and outcomes(audit)["activation", "Activation"] == "pass"
    assert str(audit).splitlines()[1].split()[:5] == [
        "activation",
        "Activation",
        "backward",
        "1",
        "fail",
    ]
    (failure,) = audit.results.failures
    for words in (failure.record["replay"].split()[1:], ["report", tmp_path]):
        assert subprocess.run([sys.executable, "-m", "ulpwise", *words]).returncode == 1


def test_a_custom_operator_is_named_or_else_judged():
    x = torch.randn(8, 32)
    with ulpwise.audit() as audit:
        quick_gelu(x)
    assert not audit and "not judged: ulpwise_test::quick_gelu" in str(audit)
    for reference, outcome in ((F.gelu, "fail"), (lambda x: x * (x * 1.702).sigmoid(), "pass")):
        with ulpwise.audit({quick_gelu: reference}) as audit:
            quick_gelu(x)
        assert [verdict.outcome for verdict in audit.verdicts] == [outcome], str(audit)


def test_inference_mode_and_a_time_allowance():
    model = Model().eval()
    with torch.inference_mode(), ulpwise.audit() as audit:
        model(TOKENS)
    assert {"gemm", "sdpa", "WrittenOutNorm"} <= {call for _, call in outcomes(audit)}, str(audit)
    with ulpwise.audit(seconds=1e-6) as audit:
        model(TOKENS)
    assert len(audit.verdicts) == 1 and "time allowance" in str(audit)


def test_a_model_that_raises_leaves_no_hook_behind():
    with pytest.raises(IndexError), ulpwise.audit() as audit:
        Model()(TOKENS + 100)
    Model()(TOKENS)
    assert not audit.verdicts
