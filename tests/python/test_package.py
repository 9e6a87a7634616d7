"""These run against an installed wheel."""

import html
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import ulpwise as uw

BF16 = ml_dtypes.bfloat16
random = np.random.default_rng(0)


@uw.kernel("softmax")
def softmax(x, axis):
    weights = np.exp(x.astype(np.float32) - x.astype(np.float32).max(axis, keepdims=True))
    return (weights / weights.sum(axis, keepdims=True)).astype(x.dtype)


@uw.kernel("softmax")
def softmax_without_max(x):
    with np.errstate(all="ignore"):
        weights = np.exp(x.astype(np.float32))
        return (weights / weights.sum(-1, keepdims=True)).astype(x.dtype)


def attention_inputs(queries=20):
    return {name: random.normal(size=(1, 2, queries, 16)).astype(BF16) for name in "qkv"}


def test_a_verdict_and_an_assertion_with_the_diagnosis():
    inputs = attention_inputs()
    o = uw.reference("sdpa", **inputs, scale=1.0)["o"]
    assert o.dtype == BF16 and uw.check_sdpa(**inputs, o=o, scale=1).outcome == "pass"
    verdict = uw.check_sdpa(**inputs, o=o, scale=None)
    assert not verdict and verdict.causes == ["wrong-scale"] and verdict.budget_used > 1
    with pytest.raises(AssertionError, match="wrong-scale: .* explains 100.0% of the error"):
        uw.assert_sdpa(**inputs, o=o)
    uw.assert_sdpa(**inputs, o=o, atol=100, gate="tolerance")


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float16, BF16, ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn]
)
def test_numpy_arrays_with_any_strides(dtype):
    a = random.normal(size=(24, 10)).astype(dtype).T[::-1, ::2]
    b = np.broadcast_to(random.normal(size=(12, 1)).astype(dtype), (12, 7))
    d = (a.astype(float) @ b.astype(float) / 2).astype(np.float32)
    assert uw.check_gemm(a=a, b=b, d=d, a_scale=0.5)
    assert not uw.check_gemm(a=a, b=b, d=d)


def test_bad_input_is_a_value_error():
    x = np.ones((2, 3), np.float32)
    for keywords, words in [
        ({"y": x, "axsi": 0}, "did you mean 'axis'"),
        ({"y": x.T}, "shape"),
        ({"y": x + 0j}, "complex"),
    ]:
        with pytest.raises(ValueError, match=words):
            uw.check_softmax(x=x, **keywords)


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.randn(9, 40, dtype=torch.bfloat16, requires_grad=True).T
    uw.assert_softmax(x=x, y=x.float().softmax(0).bfloat16(), axis=0)
    a = torch.randn(8, 16).to(torch.float8_e4m3fn)
    uw.assert_gemm(a=a, b=a.T, d=a.float() @ a.float().T * 2, a_scale=torch.tensor(2.0))


def test_jax_arrays():
    jax = pytest.importorskip("jax")
    x = jax.numpy.asarray(random.normal(size=(4, 30)), "bfloat16")
    uw.assert_softmax(x=x, y=jax.nn.softmax(x.astype("float32")).astype("bfloat16"))
    in_jax = uw.kernel("softmax", framework="jax")(lambda x: jax.nn.softmax(x))
    assert uw.run_suite(in_jax, dtype="fp32")


def test_the_pytorch_adapters_pass_on_the_cpu():
    pytest.importorskip("torch")
    from ulpwise import pytorch

    # On the CPU, PyTorch's 16-bit softmax rounds its intermediates.
    wide = {pytorch.softmax: "fp32"}
    for adapter in (pytorch.math_attention, pytorch.softmax, pytorch.matmul):
        results = uw.run_suite(adapter, "smoke", dtype=wide.get(adapter))
        assert results, results


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("int_matmul", {"dtype": "int8"}),
        ("grouped_matmul", {"dtype": "fp32", "with": "m_offsets", "group_align": 4}),
        ("grouped_matmul", {"dtype": "fp32", "with": "k_offsets", "group_align": 4}),
        (
            "int4_matmul",
            {"dtype": "bf16", "types": "b:uint4", "with": "b_scale+b_zero", "scaling": "block"},
        ),
        (
            "int4_matmul",
            {"dtype": "bf16", "types": "b:int4", "with": "b_scale", "scaling": "block"},
        ),
        ("moe", {"dtype": ["fp32", "bf16"], "routes": "partial"}),
    ],
)
def test_pytorchs_served_products_pass_on_the_cpu(name, case):
    from ulpwise import pytorch

    results = uw.run_suite(getattr(pytorch, name), **case, strict=True)
    assert results, results


@pytest.mark.parametrize("width", [6, 5])
def test_4_bit_integers_are_stored_two_to_a_byte_with_the_low_nibble_first(tmp_path, width):
    a = random.integers(-128, 128, (3, 4)).astype(np.int8)
    b = random.integers(-8, 8, (4, width))
    d = (a.astype(int) @ b).astype(np.int32)
    nibbles = np.pad(b, ((0, 0), (0, width % 2))) & 15
    packed = (nibbles[:, ::2] | nibbles[:, 1::2] << 4).astype(np.uint8)
    assert uw.check_gemm(a=a, b=packed, d=d, b_type="int4", b_shape=f"4x{width}")
    assert not uw.check_gemm(a=a, b=packed, d=d, b_type="uint4", b_shape=f"4x{width}")
    path = tmp_path / "c.safetensors"
    uw.save_capture(path, "gemm", a=a, b=b.astype(ml_dtypes.int4), d=d)
    assert packed.tobytes() in path.read_bytes()
    subprocess.run([sys.executable, "-m", "ulpwise", "check", path], check=True)


def test_one_command_runs_the_back_ends_that_the_machine_has(tmp_path):
    names = "math_attention,matmul,ck_matmul"
    words = ["-m", "ulpwise.pytorch", "--suite", "smoke", "--kernel", names, "--dtype", "fp32"]
    done = subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3 and "ck_matmul: not run" in done.stdout, done.stderr
    report = (tmp_path / "pytorch-report/index.html").read_text()
    assert "math_attention" in report and "matmul" in report


@pytest.mark.parametrize(
    ("message", "outcome"),
    [
        ("HIP error: an illegal memory access was encountered", "crashed"),
        ("CUDA error: HIPBLAS_STATUS_NOT_SUPPORTED when calling", "declined"),
    ],
)
def test_a_hip_error_is_a_crash(monkeypatch, message, outcome):
    from ulpwise import pytorch

    def fail(*_, **__):
        raise RuntimeError(message)

    monkeypatch.setattr("torch._scaled_mm", fail)
    results = uw.run_suite(pytorch.scaled_matmul, dtype="e4m3", trans_b=True)
    assert [verdict.outcome for verdict in results.verdicts] == [outcome]


def test_an_output_may_take_the_place_of_an_input():
    @uw.kernel("gemm")
    def add_product(a, b, c, beta):
        c[...] = a.astype("float64") @ b + beta * c
        return c

    assert uw.run_suite(add_product, dtype="fp32", beta=1, in_place="c")
    assert not uw.run_suite(add_product, dtype="fp32", beta=1)


@pytest.mark.parametrize("op", ["rms_norm", "layer_norm", "glu", "rope", "cross_entropy"])
@pytest.mark.parametrize("form", ["", "_backward"])
def test_pytorchs_layers_pass_on_the_cpu(op, form):
    from ulpwise import pytorch

    # On the CPU, a 16-bit layer norm stores its mean and rstd in 16 bits.
    types = "fp32" if op == "layer_norm" else None
    results = uw.run_suite(getattr(pytorch, op + form), "smoke", dtype=types)
    assert results and "ONLY" not in results.summary, results


def test_a_capture_is_judged_by_the_command_that_the_package_brings(tmp_path):
    inputs = attention_inputs()
    o = uw.reference("sdpa", **inputs, causal="top-left")["o"]
    uw.save_capture(tmp_path / "c.safetensors", "sdpa", **inputs, o=o, causal="top-left")
    command = [Path(sys.executable).with_name("ulpwise")]
    assert subprocess.run([*command, "check", tmp_path / "c.safetensors"]).returncode == 0
    assert subprocess.run([*command, "run", "smoke", "--kernel", "softmax"]).returncode == 0


def test_other_threads_run_during_a_check():
    inputs = attention_inputs(6000)
    worker = threading.Thread(target=lambda: uw.reference("sdpa", **inputs))
    worker.start()
    ticks = 0
    while worker.is_alive():
        ticks += 1
        time.sleep(0.001)
    assert ticks > 20


def test_a_suite_over_a_function_declines_what_it_does_not_name(tmp_path):
    results = uw.run_suite(softmax, "standard", out=tmp_path)
    assert results, results
    assert "it takes no 'log'" in html.unescape((tmp_path / "index.html").read_text())
    assert {verdict.record["target"] for verdict in results.verdicts} == {"python, in process"}


def test_a_failure_replays_from_its_line():
    results = uw.run_suite(softmax_without_max, "smoke")
    assert not results and "max-not-subtracted" in str(results)
    line = results.failures[0].record["replay"].replace("python", sys.executable, 1)
    done = subprocess.run(
        line, shell=True, cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert done.returncode == 1 and "max-not-subtracted" in done.stdout


def test_exceptions_are_crashes_or_refusals_and_ctrl_c_stops_the_run():
    def raising(error):
        def function(x):
            raise error

        return uw.kernel("softmax")(function)

    assert "ZeroDivisionError" in str(uw.run_suite(raising(ZeroDivisionError())).failures[0])
    assert uw.run_suite(raising(uw.Declined("no"))).exit_status == 3
    with pytest.raises(KeyboardInterrupt):
        uw.run_suite(raising(KeyboardInterrupt()))


def test_ctrl_c_stops_a_long_check(request):
    # A job in the background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    inputs = {name: np.ones((1, 1, 200_000, 64), BF16) for name in "qkvo"}
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        uw.check_sdpa(**inputs)
    assert time.monotonic() - start < 20  # The whole takes minutes.


def test_a_notebook_shows_a_verdict_as_html():
    inputs = attention_inputs()
    page = uw.check_sdpa(**inputs, o=uw.reference("sdpa", **inputs, scale=1.0)["o"])._repr_html_()
    assert "wrong-scale" in page and "<svg" in page and "<html" not in page


def test_a_sweep_finds_the_edge():
    results = uw.sweep(softmax_without_max, over="offset", offset="1..128*2", dtype="fp32")
    assert "passes from 1 to " in results.summary and "fails from" in results.summary
    assert str(results).startswith(results.summary)


@uw.parametrize(softmax, "smoke", dtype="fp16")
def test_each_case_is_a_test(case):
    assert case.run().outcome == "pass"
