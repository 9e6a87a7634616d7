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
        assert f"= {counts} in " in done.stdout, done.stdout + done.stderr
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
    run(source=SUITE.replace("case.run()", "assert case"), counts="2 failed")


@pytest.mark.parametrize(
    ("body", "counts", "heading"),
    [
        ("assert ulpwise.run_suite(softmax, cols=5)", "2 passed", "Passed"),
        ("assert ulpwise.run_suite(softmax, cols=500, expect='anything')", "", "Not all"),
        ("assert ulpwise.run_suite(softmax, colls=5)", "", "Not all"),
        ("raise KeyboardInterrupt", "1 passed", "Not all"),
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
