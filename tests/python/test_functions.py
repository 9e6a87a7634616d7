"""Kernels against PyTorch references, as a user meets them."""

import json
import subprocess
import sys

import pytest
import torch
import ulpwise
from gallery import GALLERY, fused
from safetensors import safe_open
from safetensors.torch import save_file
from torch.nn import functional as F

BF16 = torch.bfloat16


def rms_norm(x, weight):
    h = x.float()
    mean_square = h.pow(2).mean(-1, keepdim=True)
    return weight * (h * torch.rsqrt(mean_square + 1e-6)).to(x.dtype)


def with_bf16_mean_square(x, weight):
    h = x.float()
    mean_square = h.pow(2).mean(-1, keepdim=True).to(BF16).float()
    return (weight * h * torch.rsqrt(mean_square + 1e-6)).to(x.dtype)


def norm_inputs(dtype=torch.float16):
    return torch.randn(32, 256).to(dtype), (1 + torch.randn(256) / 8).to(dtype)


def command(*words):
    return subprocess.run([sys.executable, "-m", "ulpwise", *words], capture_output=True, text=True)


@pytest.mark.parametrize("name", GALLERY)
def test_the_gallerys_sound_kernels_pass_and_its_faults_fail(name):
    entry = GALLERY[name]

    def outcome(kernel, dtype, magnitude=1):
        first, *others = entry.example(dtype)
        inputs = first * magnitude, *others
        return ulpwise.check_kernel(kernel, entry.reference, *inputs, backward=entry.backward)

    for kernel, dtype in ((entry.reference, torch.float32), (fused(entry.reference), BF16)):
        assert (verdict := outcome(kernel, dtype)), str(verdict)
    for fault, kernel in entry.faults().items():
        assert any(outcome(kernel, torch.float32, m).outcome == "fail" for m in (1, 2**-6)), fault


def test_a_step_may_be_rounded_where_the_reference_rounds_it_and_nowhere_else():
    ulpwise.assert_kernel(rms_norm, rms_norm, *norm_inputs(BF16), backward=True)
    verdict = ulpwise.check_kernel(with_bf16_mean_square, rms_norm, *norm_inputs())
    assert verdict.outcome == "fail"
    assert verdict.causes[0] == "bf16-mean"
    assert f"mean (test_functions.py:{rms_norm.__code__.co_firstlineno + 2})" in str(verdict)


def test_a_softmax_of_zeros_fails():
    x = torch.rand(4, 4096)
    assert torch.allclose(torch.zeros_like(x), x.softmax(-1), atol=1e-2, rtol=1e-2)
    verdict = ulpwise.check_function(lambda x: x.softmax(-1), x, torch.zeros_like(x), atol=1e-2)
    assert (verdict.outcome, verdict.record["tolerance"]["outcome"]) == ("fail", "pass")


def test_a_wrong_gradient_fails_beside_a_right_output():
    def without_a_path(x, weight):
        rstd = torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        return weight * x * rstd.detach()

    verdict = ulpwise.check_kernel(
        without_a_path, rms_norm, *norm_inputs(torch.float32), backward=True
    )
    off = {output["name"]: output["elements_off"] > 0 for output in verdict.record["outputs"]}
    assert off == {"y": False, "dx": True, "dweight": False}


def test_a_contract_reaches_products_and_catalogued_calls():
    def tf32(x):
        return (x.view(torch.int32) & ~0x1FFF).view(torch.float32)

    a, b = torch.randn(2, 32, 32)
    assert ulpwise.check_function(torch.mm, (a, b), tf32(a) @ tf32(b)).outcome == "fail"
    ulpwise.assert_function(torch.mm, (a, b), tf32(a) @ tf32(b), contract="tf32")
    q, k, v = 3 * torch.randn(3, 1, 2, 48, 32, dtype=BF16)
    o = (q @ k.mT * 32**-0.5).float().softmax(-1).to(BF16) @ v
    assert ulpwise.check_function(F.scaled_dot_product_attention, (q, k, v), o).outcome == "fail"
    ulpwise.assert_function(
        F.scaled_dot_product_attention,
        (q, k / 3, v),
        (q @ (k / 3).mT * 32**-0.5).float().softmax(-1).to(BF16) @ v,
        contract="16-bit-scores",
    )


def test_either_side_of_a_step_passes_only_within_the_budget():
    def rounded(x):
        return torch.round(x * 0.1)

    x = torch.arange(200.0)[None] * 7 + 15
    y = rounded(x)
    y[0, 0] = 1  # 1.5
    ulpwise.assert_function(rounded, x, y)
    y[0, 2] = 2  # 2.9
    assert ulpwise.check_function(rounded, x, y).outcome == "fail"


def test_a_relus_slope_may_be_either_where_the_sum_may_have_either_sign():
    def slope(x):
        x = x.requires_grad_()
        return torch.autograd.grad((x * 0.1 - 0.3).relu().sum(), x)[0]

    x = torch.arange(3.0, 43.0)
    for first in (0, 0.1):
        assert not ulpwise.assert_function(slope, x, torch.tensor([first, *[0.1] * 39])).gaps
    assert ulpwise.check_function(slope, x, torch.tensor([0.05, *[0.1] * 39])).outcome == "fail"
    assert ulpwise.check_function(slope, x, torch.tensor([0.1, 0, *[0.1] * 38])).outcome == "fail"


@pytest.mark.parametrize(
    ("indices", "outcome"),
    [([1, 2], "pass"), ([1, 4], "pass"), ([1, 3], "fail"), ([1, 1], "fail"), ([1, 9], "fail")],
)
def test_any_of_tied_elements_may_be_chosen(indices, outcome):
    x = torch.tensor([[0.0, 5, 3, 1, 3]])
    got = torch.tensor([[5.0, 3]]), torch.tensor([indices])
    assert ulpwise.check_function(lambda x: x.topk(2), x, got).outcome == outcome


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x: torch.fft.rfft(x).real, "fft_r2c, at LINE: ulpwise has no rule"),
        (lambda x: F.dropout(x), "LINE: it draws random numbers; draw them first"),
        (lambda x: torch.tensor(x.numpy()), "numpy, at LINE: it takes the data out"),
        (lambda x: (x * 2).long() << 60, "LINE: integers .* up to 2.53"),
        (
            lambda x: (x * 2).view(torch.int64).float().repeat(1, 1)[:, :1] + x,
            "LINE: .* up to 32 bits",
        ),
        (
            lambda x: torch._scaled_mm(
                *[x.to(torch.float8_e4m3fn)] * 2, *[x[0, 0]] * 2, None, x[0, 0]
            ),
            "scale_result",
        ),
    ],
)
def test_what_cannot_be_traced_is_refused_by_name(reference, words):
    x = torch.randn(4, 4)
    with pytest.raises(ulpwise.BadInput, match=words.replace("LINE", r"test_functions.py:\d+")):
        ulpwise.check_function(reference, x, x)


def test_outputs_that_do_not_fit_fail():
    x = torch.randn(4, 4)
    for got, words in ((x[0], "has shape"), (x.half(), "end the reference"), ((x, x), "result[1]")):
        verdict = ulpwise.check_function(torch.exp, x, got)
        assert verdict.causes == ["wrong-result"] and words in str(verdict) and not verdict
    with pytest.raises(ulpwise.BadInput, match="unknown keyword 'atoll'"):
        ulpwise.check_function(torch.exp, x, x, atoll=1)


def test_a_saved_failure_replays_and_a_damaged_formula_is_refused(tmp_path):
    verdict = ulpwise.check_kernel(
        with_bf16_mean_square, rms_norm, *norm_inputs(), save_failures=tmp_path
    )
    (path,) = tmp_path.iterdir()
    assert verdict.record["replay"] == f"ulpwise check {path}"
    replayed = json.loads(command("check", path, "--json").stdout)
    assert (replayed["budget_used"], replayed["causes"]) == (verdict.budget_used, verdict.causes)

    with safe_open(path, "pt") as file:
        tensors, keys = {name: file.get_tensor(name) for name in list(file.keys())}, file.metadata()
    for old, new, status, words in (
        ("\n", " \r\n\r\n", 1, ""),
        ("read x 0", "read x 1", 2, "reaches outside"),
        (" rsqrt v", " cbrt v", 2, "'cbrt' is not a step"),
        ("output y", "output z", 2, "missing tensor 'z'"),
        ("axis n32 32", "", 2, "'n32' is not an axis"),
    ):
        save_file(
            tensors, tmp_path / "changed", keys | {"formula": keys["formula"].replace(old, new)}
        )
        done = command("check", tmp_path / "changed")
        assert done.returncode == status and words in done.stderr, done.stderr


def in_fp32(x, w):
    return (x.float() @ w.float()).exp()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_kernel_may_round_an_fp32_result_once_to_its_inputs_type(dtype):
    torch.manual_seed(0)
    x, w = torch.randn(16, 32).to(dtype), (torch.randn(32, 24) / 8).to(dtype)
    ulpwise.assert_kernel(lambda x, w: in_fp32(x, w).to(dtype), in_fp32, x, w, backward=True)
    twice = ulpwise.check_kernel(lambda x, w: (x @ w).exp(), in_fp32, x, w)
    assert twice.outcome == "fail" and "wrong-result" not in twice.causes


@pytest.mark.parametrize(
    ("given", "returned"),
    [
        (torch.float32, torch.float16),
        (torch.float16, torch.bfloat16),
        (torch.bfloat16, torch.float16),
        (torch.float8_e5m2, torch.float16),
        (torch.float8_e5m2, torch.float8_e5m2),
    ],
)
def test_but_not_to_a_narrower_one_nor_to_8_bits(given, returned):
    x = torch.randn(8, 8).to(given)
    verdict = ulpwise.check_kernel(lambda x, w: in_fp32(x, w).to(returned), in_fp32, x, x)
    assert verdict.causes == ["wrong-result"]


def test_only_the_data_that_is_read_sets_the_type_of_a_narrower_output():
    def outcome(reference, *inputs):
        return ulpwise.check_function(reference, inputs, reference(*inputs).bfloat16()).outcome

    x = torch.randn(8, 8)
    assert outcome(lambda x, w: x.exp(), x, x.bfloat16()) == "fail"
    assert outcome(lambda x, s: x.exp() * s, x, torch.tensor(2.0).bfloat16()) == "fail"
    assert outcome(lambda x, w: x.exp() * w, x, x.bfloat16()) == "pass"
    assert outcome(in_fp32, x.to(torch.float8_e4m3fn), x.to(torch.float8_e4m3fn)) == "pass"
