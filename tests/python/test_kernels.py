"""What a Python kernel is given, what of its answer is judged, and how its results last."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import ulpwise as uw

SMALL = {"dtype": "fp32", "seq_q": 5, "seq_kv": 7, "head_dim": 8}
ROWS = {"dtype": "fp32", "rows": 2, "cols": "3..5"}


def attend(q, k, v, scale, causal=False):
    scores = q.astype(float) @ k.astype(float).swapaxes(-1, -2) * scale
    if causal:
        scores[..., np.triu(np.ones(scores.shape[-2:], bool), 1)] = -np.inf
    lse = np.log(np.exp(scores).sum(-1))
    return (np.exp(scores - lse[..., None]) @ v).astype(q.dtype), lse.astype(np.float32)


def normalised(x):
    weights = np.exp(x.astype(float))
    return (weights / weights.sum(-1, keepdims=True)).astype(x.dtype)


def outcomes(results):
    return [verdict.outcome for verdict in results.verdicts]


def test_causal_gets_its_value():
    masks = SMALL | {"causal": ["false", "top-left", "bottom-right"]}
    sound = uw.kernel("sdpa")(lambda q, k, v, scale, causal: attend(q, k, v, scale, causal)[0])
    careless = uw.kernel("sdpa")(lambda q, k, v, scale, causal: attend(q, k, v, scale)[0])
    assert outcomes(uw.run_suite(sound, **masks)) == ["pass", "pass", "declined"]
    assert outcomes(uw.run_suite(careless, **masks)) == ["pass", "fail", "declined"]
    assert outcomes(uw.run_suite(sound, **SMALL, window_right=2)) == ["declined"]
    assert outcomes(uw.run_suite(careless, **masks | {"seq_q": 7})) == ["pass", "fail", "fail"]


def test_an_unknown_parameter_needs_a_default():
    with pytest.raises(uw.BadInput, match="'is_causal': it is not supported; choose from .*causal"):
        uw.run_suite(uw.kernel("sdpa")(lambda q, k, v, is_causal: q))
    assert uw.run_suite(uw.kernel("softmax")(lambda x, splits, tile=4: normalised(x)), **ROWS)


def test_a_summary_groups_what_was_declined_and_only_expect_accepts_it():
    plain = uw.kernel("sdpa")(lambda q, k, v, scale: attend(q, k, v, scale)[0])
    cases = SMALL | {"causal": ["false", "top-left"], "softcap": [0, 30]}
    results = uw.run_suite(plain, **cases)
    assert "2 declined: it takes no 'softcap'" in results.summary
    assert "1 declined: it takes no 'window_right' or 'causal'" in results.summary
    assert results.exit_status == 3 and "ONLY 1 of 4 cases were judged" in results.summary
    assert uw.run_suite(plain, **cases, expect="anything")
    with pytest.raises(uw.BadInput, match="takes no 'splits'"):
        uw.run_suite(plain, **SMALL, splits=4)
    assert uw.run_suite(plain, **SMALL, strict=True)
    with pytest.raises(uw.BadInput, match="gate tolerance needs"):
        uw.run_suite(plain, **SMALL, gate="tolerance")


@pytest.mark.parametrize("wanted", ["lse", "none"])
def test_a_returned_lse_is_judged_or_is_not_green(wanted):
    def run(more, factor=1):
        def attention(q, k, v, scale):
            o, lse = attend(q, k, v, scale)
            return {"o": o * factor} | more(lse)

        return uw.run_suite(uw.kernel("sdpa")(attention), **SMALL, **{"with": wanted})

    assert run(lambda lse: {"lse": lse})
    assert outcomes(run(lambda lse: {"lse": lse * np.nan})) == ["fail"]
    assert "'lse' was not judged" in run(lambda lse: {"lse": lse.T}).summary
    assert outcomes(run(lambda lse: {"lse": lse.T}, factor=2)) == ["fail"]
    assert run(lambda lse: {"logsumexp": lse}).exit_status == 3
    assert run(lambda lse: {}).exit_status == (3 if wanted == "lse" else 0)


def test_an_output_that_only_a_built_in_suite_wants_is_a_gap():
    plain = uw.kernel("sdpa")(lambda q, k, v, scale: attend(q, k, v, scale)[0])
    results = uw.run_suite(plain, "smoke")
    assert results and "with a gap: the kernel returns no 'lse'" in results.summary
    assert uw.run_suite(plain, "smoke", **{"with": "lse"}).exit_status == 3


def test_a_kernel_may_decline_shapes_but_not_values():
    def choosy(x):
        if x.shape[-1] == 3 or np.abs(x).max() > 10:
            raise uw.Declined("not this one")
        return normalised(x)

    def run(**keys):
        return uw.run_suite(uw.kernel("softmax")(choosy), **ROWS | keys)

    assert outcomes(run(expect="declined", cols="3,4")) == ["declined", "fail"]
    assert run(cols=4, magnitude=100).failures[0].causes == ["wrongly-declined"]
    assert run(magnitude="1,100", expect="anything")


def test_a_kernel_that_exits_has_crashed():
    assert outcomes(uw.run_suite(uw.kernel("softmax")(lambda x: sys.exit(0)), cols=3)) == [
        "crashed"
    ]


def test_a_gpu_that_is_gone_is_no_reason_to_use_the_cpu(monkeypatch):
    torch = pytest.importorskip("torch")
    exists = os.path.exists
    monkeypatch.setattr(torch.version, "cuda", "12.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/dev/nvidiactl" or exists(path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    softmax = uw.kernel("softmax", framework="torch")(lambda x: x.softmax(-1))
    with pytest.raises(uw.BadInput, match="finds no GPU"):
        uw.run_suite(softmax, **ROWS)
    monkeypatch.setenv("ULPWISE_ALLOW_NO_GPU", "1")
    assert uw.run_suite(softmax, **ROWS)


@pytest.mark.parametrize("framework", ["numpy", "torch"])
@pytest.mark.parametrize("declines", [False, True])
def test_a_kernel_that_overwrites_its_input_fails(framework, declines):
    pytest.importorskip(framework)

    def in_place(x):
        x[...] = normalised(x) if framework == "numpy" else x.softmax(-1)
        if declines:
            raise uw.Declined("on second thoughts")
        return x

    results = uw.run_suite(uw.kernel("softmax", framework=framework)(in_place), **ROWS)
    assert [verdict.causes[0] for verdict in results.failures] == ["input-changed"] * 3


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_type_that_the_framework_lacks_is_no_crash(framework):
    pytest.importorskip(framework)

    def multiply(a, b, out_dtype):
        return (np.asarray(a).astype(float) @ np.asarray(b).astype(float)).astype(np.float32)

    gemm = uw.kernel("gemm", framework=framework)(multiply)
    results = uw.run_suite(gemm, dtype="e2m1,e2m3,e3m2,fp64", types="d:fp32", m=4, n=4, k=8)
    lacking = "e2m3" if framework == "torch" else "fp64"
    assert not results.failures and f"has no type that holds one {lacking}" in results.summary


def block_scaled(a_reads=slice(None), b_reads=slice(None)):
    def gemm(a, b, a_scale, b_scale, scale_block, trans_a, trans_b, out_dtype):
        a, b = (a.mT if trans_a else a).astype(float), (b.mT if trans_b else b).astype(float)
        blocks = np.arange(a.shape[-1]) // scale_block
        with np.errstate(all="ignore"):
            a = a * a_scale.astype(float)[..., blocks[a_reads]]
            b = b * b_scale.astype(float)[..., blocks[b_reads], :]
            return (a @ b).astype(np.float32).astype(out_dtype)

    return uw.kernel("gemm")(gemm)


def test_the_block_scales_of_the_standard_suite_tell_a_kernel_that_reads_one():
    groups = ["block-scales", "partial-scale-block", "e8m0-codes"]
    sound = uw.run_suite(block_scaled(), "standard", only=groups)
    passed = [verdict.record for verdict in sound.verdicts if verdict]
    assert sound and len(passed) > 40, sound
    assert {record["problem"]["dtype"] for record in passed} >= {"e4m3", "e2m1", "e2m3", "e3m2"}
    for careless in (block_scaled(a_reads=slice(1)), block_scaled(b_reads=slice(1))):
        failures = uw.run_suite(careless, "standard", only=groups).failures
        assert {verdict.record["name"] for verdict in failures} == set(groups)
        assert len(failures) > 0.8 * len(passed)


def test_a_key_that_has_no_effect_is_a_warning():
    gemm = uw.kernel("gemm")(lambda a, b, **rest: a @ b)
    results = uw.run_suite(gemm, dtype="fp32", m=2, n=2, k=2, clamp_min=0)
    assert results.exit_status == 3 and "warning: clamp_min" in results.summary


def test_a_check_passes_only_if_all_that_it_was_given_counts():
    a = np.ones((2, 2), np.float32)
    with pytest.raises(AssertionError, match="clamp_max has no effect without activation=clamp"):
        uw.assert_gemm(a=a, b=a, d=a @ a, clamp_max=1, atol=1, gate="tolerance")
    assert uw.check_gemm(a=a, b=a, d=a, clamp_max=1, activation="clamp")
    assert str(uw.check_gemm(a=a / 3, b=a / 7, d=(a / 3) @ (a / 7), atol=0)).startswith("FAIL")
    assert not uw.check_gemm(a=a, b=a, c=a, d=a @ a)
    assert uw.check_gemm(a=a, b=a, c=a, d=a @ a, beta=0)
    q = a[None, None]
    with pytest.raises(uw.BadInput, match="keeps no row"):
        uw.check_sdpa(q=q, k=q, v=q, o=q * 7, where=np.zeros((1, 2), bool))


def test_dropping_an_output_keeps_the_stricter_tolerance(tmp_path):
    case = "op: sdpa, dtype: fp32, seq_q: 4"
    (tmp_path / "s.yaml").write_text(
        f"cases: [{{{case}, atol: 1}}, {{{case}, with: lse, atol: 0}}]"
    )
    plain = uw.kernel("sdpa")(lambda q, k, v, scale: attend(q, k, v, scale)[0])
    assert outcomes(uw.run_suite(plain, tmp_path / "s.yaml")) == ["pass", "fail"]


SOURCE = """
import numpy as np
import ulpwise

def softmax(x):
    import helpers
    weights = np.exp(x.astype(float))
    return (helpers.Scale().of(weights) * FACTOR / weights.sum(-1, keepdims=True)).astype(x.dtype)
"""
HELPERS = """
class Scale:
    def of(self, weights):
        return weights * 1
"""


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"}

    def run(line, status, cwd=tmp_path):
        done = subprocess.run(
            line, shell=True, cwd=cwd, env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


def test_resume_follows_what_the_function_calls(shell, tmp_path):
    main = (
        f"print(ulpwise.run_suite(ulpwise.kernel('softmax')(softmax), out='o', resume=1, **{ROWS}))"
    )
    (tmp_path / "mine.py").write_text(f"FACTOR = 1\n{SOURCE}\n{main}")
    shell("python mine.py", 0)
    (tmp_path / "mine.py").write_text(f"# A comment changes nothing.\nFACTOR = 1\n{SOURCE}\n{main}")
    assert "3 results reused" in shell("python mine.py", 0)
    (tmp_path / "helpers.py").write_text(HELPERS.replace("* 1", "* 0"))
    assert "0 passed, 3 failed" in shell("python mine.py", 0)


def test_resume_sees_a_closure_change_but_not_what_the_kernel_itself_keeps(tmp_path):
    factor, calls = np.ones(1, np.float32), []

    @uw.kernel("softmax")
    def counting(x):
        calls.append(x.shape)
        return normalised(x) * factor

    def run():
        return uw.run_suite(counting, **ROWS, out=tmp_path, resume=True)

    assert run() and "3 results reused" in run().summary
    factor[0] = 0
    assert len(run().failures) == 3


def test_cases_that_pytest_runs_one_by_one_keep_all_their_results(tmp_path):
    wrong_at_first = uw.kernel("softmax")(lambda x: normalised(x) * (x.shape[1] > 3))
    first, *rest = uw.parametrize(wrong_at_first, None, **ROWS, out=tmp_path).args[1]
    with pytest.raises(pytest.fail.Exception, match=r"where +\d+ of \d+ elements"):
        first.run()
    assert all(case.run() for case in rest)
    command = [sys.executable, "-m", "ulpwise", "report", tmp_path]
    assert "2 passed, 1 failed" in subprocess.run(command, capture_output=True, text=True).stdout


MAKE = "ulpwise.kernel('softmax')(softmax)"
RUN = f"print(ulpwise.run_suite({MAKE}, out='o', expect='runs', **{ROWS}))"


@pytest.mark.parametrize(
    ("command", "body"),
    [
        ("python test_it.py", f"FACTOR = 2\n{RUN}\nraise SystemExit(1)"),
        (
            "python test_it.py 2",
            "import sys\nif __name__ == '__main__':\n"
            f"    for FACTOR in (1, int(sys.argv[1])):\n        {RUN}\n    sys.exit(1)",
        ),
        (
            "python -m pytest test_it.py",
            f"FACTOR = 2\n@ulpwise.parametrize({MAKE}, None, **{ROWS})\n"
            "def test_case(case):\n    case.run()",
        ),
        (
            "python -m pytest test_it.py",
            "def test_local(monkeypatch):\n"
            f"    monkeypatch.setitem(globals(), 'FACTOR', 2)\n    {RUN}\n    assert False",
        ),
    ],
    ids=["script", "second-kernel-of-main", "parametrize", "made-in-a-test"],
)
def test_a_replay_line_replays_from_any_folder(shell, tmp_path, command, body):
    (tmp_path / "test_it.py").write_text(SOURCE + body)
    printed = shell(command, 1).splitlines()
    line = next(text for text in printed if text.startswith("  replay")).removeprefix("  replay")
    (tmp_path / "elsewhere").mkdir()
    assert "0 passed, 1 failed" in shell(line, 1, cwd=tmp_path / "elsewhere")
    assert not list((tmp_path / "elsewhere").iterdir())
