"""A small language model, audited whole."""

import contextlib
import functools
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
    assert len(audit.verdicts) <= 1 and "time limit" in str(audit)
    with ulpwise.audit({Activation: lambda _, x: x.relu()}, seconds=1e-6) as audit:
        model(TOKENS)
    assert outcomes(audit)["activation", "Activation"] == "fail"


def test_a_model_that_raises_is_unfinished_and_leaves_no_hook_behind(tmp_path):
    model, code = Model(), nn.Module._call_impl.__code__
    assert train_step(ulpwise.audit(out=tmp_path))[0]
    with pytest.raises(IndexError), ulpwise.audit(out=tmp_path) as audit:
        loss = model(TOKENS)
        model(TOKENS + 100)
    judged = len(audit.verdicts)
    loss.backward()
    model(TOKENS)
    assert not audit and len(audit.verdicts) == judged > 0
    assert (tmp_path / "results.jsonl").read_text().count('"pass"') >= judged
    assert subprocess.run([sys.executable, "-m", "ulpwise", "report", tmp_path]).returncode != 0
    assert nn.Module._call_impl.__code__ is code and not nn.modules.module._has_any_global_hook()
    assert not any("forward" in vars(each) for each in model.modules())


def test_pytests_report_holds_an_audit(tmp_path):
    (tmp_path / "test_model.py").write_text(
        "import torch, ulpwise\n"
        "def test_it():\n"
        "    with ulpwise.audit({torch.nn.Tanh: lambda _, x: x.sin()}):\n"
        "        torch.nn.Tanh()(torch.ones(8))\n"
    )
    words = [
        "pytest",
        "-p",
        "ulpwise._pytest",
        "--disable-plugin-autoload",
        "--ulpwise-report=report",
    ]
    subprocess.run([sys.executable, "-m", *words], cwd=tmp_path)
    report = [sys.executable, "-m", "ulpwise", "report", tmp_path / "report"]
    assert subprocess.run(report).returncode == 1
    assert list((tmp_path / "report/failures").glob("Tanh*.safetensors"))


def test_a_baseline_pins_the_calls_that_are_judged(tmp_path):
    x = torch.randn(8, 8)
    with ulpwise.audit(out=tmp_path):
        (x @ x).softmax(-1), x @ x
    with ulpwise.audit(baseline=tmp_path) as same:
        (x @ x).softmax(-1), x @ x
    with ulpwise.audit(baseline=tmp_path) as fewer:
        (x @ x).softmax(-1)
    assert same and not fewer, str(fewer)


def test_audits_do_not_nest():
    with ulpwise.audit() as audit:
        with pytest.raises(ulpwise.BadInput, match="already"), ulpwise.audit():
            pass
        Model()(TOKENS)
    assert audit, str(audit)


def test_tf32_is_allowed_where_pytorchs_flag_allows_it(request):
    flags = torch.backends.mkldnn.matmul
    request.addfinalizer(functools.partial(setattr, flags, "fp32_precision", flags.fp32_precision))
    a, image = torch.randn(16, 16), torch.randn(1, 2, 6, 6)
    with ulpwise.audit(contract="ties-away") as audit:
        a @ a
        flags.fp32_precision = "tf32"
        a @ a, a.softmax(-1), F.conv2d(image, image[..., :3, :3]), a.double() @ a.double()
    has_tf32 = [
        (v.record["kernel"], "tf32" in v.record["contract"]["clauses"]) for v in audit.verdicts
    ]
    assert [call for call, has in has_tf32 if has] == ["gemm"] and has_tf32[1] == ("gemm", True)
    assert all("ties-away" in v.record["contract"]["clauses"] for v in audit.verdicts)


def test_convolutions_and_batch_norms_and_autocast_keep_their_results():
    def run(context):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(64, 8))
        with context as audit:
            y = model[0](torch.randn(4, 2, 6, 6))
            with torch.autocast("cpu"):
                y = model[1:](y)
            y.float().square().mean().backward()
        return audit, [*model.state_dict().values(), *(p.grad for p in model.parameters())]

    audit, results = run(ulpwise.audit())
    torch.testing.assert_close(results, run(contextlib.nullcontext())[1], rtol=0, atol=0)
    assert audit and not audit.unjudged, str(audit)
    assert {"convolution", "batch_norm_backward"} <= {call for _, call in outcomes(audit)}
