"""The pytest plug-in, as a project's own test run meets it."""

import importlib.metadata
import json
import os
import subprocess
import sys

import pytest

TESTS = """
import numpy as np, pytest, ulpwise

x = np.linspace(-3, 3, 400, dtype=np.float32).reshape(4, 100)
y = np.exp(x) / np.exp(x).sum(-1, keepdims=True)

@ulpwise.kernel("softmax", framework="numpy")
def softmax(x):
    weights = np.exp(x.astype(float))
    return (weights / weights.sum(-1, keepdims=True)).astype(x.dtype)

@ulpwise.parametrize(softmax, None, dtype="fp32", cols=[5, 70])
def test_suite(case):
    case.run()

@pytest.mark.parametrize("factor", [1, 1.001])
def test_alone(factor):
    ulpwise.assert_softmax(x=x, y=y * np.float32(factor))

def test_old_tolerance():
    ulpwise.assert_softmax(x=x, y=y * np.float32(1.001), atol=0.01, gate="tolerance")
"""


CHOOSY = """
import os, numpy as np, ulpwise

@ulpwise.kernel("softmax")
def softmax(x):
    if x.shape[-1] > int(os.environ["WIDEST"]):
        raise ulpwise.Declined("too wide")
    weights = np.exp(x.astype(float) - x.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True)).astype(x.dtype)
"""
SUITE = (
    CHOOSY
    + """
@ulpwise.parametrize(softmax, None, dtype="fp32", cols=[5, 70], expect="anything")
def test_suite(case):
    case.run()
"""
)


@pytest.fixture
def run(tmp_path):
    is_installed = importlib.metadata.entry_points(group="pytest11", name="ulpwise")
    plugin = [] if is_installed else ["-p", "ulpwise._pytest"]

    def output_of(*flags, source=TESTS, counts="1 failed, 4 passed", widest=100):
        (tmp_path / "test_mine.py").write_text(source)
        words = [sys.executable, "-m", "pytest", "-v", *plugin, *flags]
        environment = os.environ | {"WIDEST": str(widest)}
        done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
        is_as_said = f"= {counts} in " in done.stdout if counts else done.returncode == 4
        assert is_as_said, done.stdout + done.stderr
        return done.stdout

    return output_of


def report_of(folder):
    words = [sys.executable, "-m", "ulpwise", "report", folder]
    return subprocess.run(words, capture_output=True, text=True).stdout


def test_a_case_is_skipped_only_if_another_is_judged_and_the_baseline_allows(run):
    run("--ulpwise-report", "old", source=SUITE, counts="2 passed")
    run(source=SUITE, widest=10, counts="1 passed, 1 skipped")
    assert "softmax was judged on no case" in run(source=SUITE, widest=0, counts="2 failed")
    text = run("--ulpwise-baseline", "old", source=SUITE, widest=10, counts="1 failed, 1 passed")
    assert "no-longer-judged" in text


def test_a_test_must_judge_its_own_case(run):
    other = "assert ulpwise.run_suite(softmax, cols=3)"
    assert "case.run()" in run(source=SUITE.replace("case.run()", other), counts="2 failed")
    in_fixture = SUITE.replace("(case):\n    case.run()", "(case, verdict): pass")
    in_fixture += "import pytest\n@pytest.fixture\ndef verdict(case): return case.run()"
    run(source=in_fixture, counts="2 passed")


def test_a_failure_that_is_never_looked_at_fails_its_test(run):
    source = f"""{CHOOSY}
import torch
x = torch.randn(2, 4)
def test_suite(): ulpwise.run_suite(softmax, cols=500)
def test_check(): ulpwise.check_softmax(x=x, y=x)
def test_kernel(): ulpwise.check_kernel(torch.sin, torch.cos, x)
def test_traced_suite(): ulpwise.run_suite(torch.sin, torch.cos, x)
def test_audit():
    with ulpwise.audit(atol=0): x.softmax(-1)
def test_green(): ulpwise.run_suite(softmax, cols=5)
def test_negative(): assert not all([ulpwise.check_softmax(x=x, y=y) for y in (x, -x)])
"""
    assert "never asserts this result" in run(source=source, counts="5 failed, 2 passed")


@pytest.mark.parametrize("workers", [0, 1])
def test_the_baseline_allows_no_new_skip(run, tmp_path, workers):
    run("--ulpwise-report", "old", "-n", str(workers), source=SUITE, counts="2 passed")
    pinned = ("--ulpwise-baseline", "old", "--ulpwise-report", "new")
    skipped = f"{SUITE}\nimport pytest\npytestmark = pytest.mark.skipif(True, reason='no GPU')"
    assert "no-longer-judged" in run(*pinned, source=skipped, counts="2 errors")
    assert "ulpwise: Passed" not in report_of(tmp_path / "new")
    run(*pinned, source="import pytest\npytest.importorskip('absent')", counts="1 error")
    run(*pinned, "-k", "70", source=SUITE, counts="1 passed, 1 deselected")


def test_listing_the_tests_keeps_the_report(run, tmp_path):
    run("--ulpwise-report", "out", source=SUITE, counts="2 passed")
    run("--ulpwise-report", "out", "--collect-only", source=SUITE, counts="2 tests collected")
    assert "2 passed" in report_of(tmp_path / "out")


@pytest.mark.parametrize(
    ("body", "counts", "heading"),
    [
        ("assert ulpwise.run_suite(softmax, cols=5)", "2 passed", "Passed"),
        ("assert ulpwise.run_suite(softmax, cols=500, expect='anything')", "", "Not everything"),
        ("assert ulpwise.run_suite(softmax, colls=5)", "", "Not everything"),
        ("pass\ndef test_c(absent_fixture): pass", "2 passed, 1 error", "Not everything"),
        ("raise KeyboardInterrupt", "1 passed", "Not everything"),
    ],
)
def test_the_report_is_green_only_if_the_suites_were(run, tmp_path, body, counts, heading):
    source = f"{CHOOSY}\ndef test_a(): assert ulpwise.run_suite(softmax, cols=5)\n"
    source += f"def test_b(): {body}"
    run("--ulpwise-report", "out", source=source, counts=counts or "1 failed, 1 passed")
    assert f"ulpwise: {heading}" in report_of(tmp_path / "out")


@pytest.mark.parametrize("workers", [0, 2])
def test_one_report_holds_every_verdict_and_the_shadow_changes_none(run, tmp_path, workers):
    text = run("--ulpwise-report", "out", "--ulpwise-shadow", "-n", str(workers))
    assert "ulpwise: 5 verdicts in" in text and "cols=70" in text
    assert "test_old_tolerance: budget: fail" in text and "disagree on 1 of 1 verdicts" in text
    files = (tmp_path / "out").glob("results-*.jsonl")
    records = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    [failure] = [record for record in records if record.get("name") == "1.001"]
    replay = [sys.executable, "-m", *failure["replay"].split()]
    assert subprocess.run(replay, capture_output=True).returncode == 1
    assert "test_alone" in (tmp_path / "out/index.html").read_text()


@pytest.mark.parametrize("mistake", ["conftest", "--ulpwise-baseline=absent", "--none-such"])
def test_a_report_does_not_pass_for_a_session_that_did_not_start(run, tmp_path, mistake):
    run("--ulpwise-report=out", source=SUITE, counts="2 passed")
    if mistake == "conftest":
        (tmp_path / "conftest.py").write_text("import absent")
    run("--ulpwise-report=out", mistake.replace("conftest", "."), source=SUITE, counts=None)
    assert "the last run did not start" in report_of(tmp_path / "out")
    (tmp_path / "conftest.py").write_text("")
    run("--ulpwise-report=out", source=SUITE, counts="2 passed")
    assert "ulpwise: Passed" in report_of(tmp_path / "out")


def test_a_result_that_outlives_its_test_may_be_asserted_later(run):
    source = """
import functools, numpy as np, pytest, ulpwise
x = np.zeros((2, 4), np.float32)

@functools.cache
def verdicts(): return [ulpwise.check_softmax(x=x, y=x + y) for y in (0.25, 1)]
def test_right(): assert verdicts()[0]
def test_wrong(): assert not verdicts()[1]

@pytest.fixture
def caught():
    yield (verdicts := [])
    assert not any(verdicts)
def test_in_teardown(caught): caught.append(ulpwise.check_softmax(x=x, y=x))
"""
    run(source=source, counts="3 passed")
    text = run("-k", "not wrong", source=source, counts="2 passed, 1 deselected, 1 error")
    assert "test_right keeps a result that nothing asserts" in text
