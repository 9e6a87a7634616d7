"""The pytest plug-in, as a project's own test run meets it."""

import importlib.metadata
import json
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

@ulpwise.parametrize(softmax, None, ids="keys", dtype="fp32", cols=[5, 70])
def test_suite(case):
    case.run()

@pytest.mark.parametrize("factor", [1, 1.001])
def test_alone(factor):
    ulpwise.assert_softmax(x=x, y=y * np.float32(factor))

def test_old_tolerance():
    ulpwise.assert_softmax(x=x, y=y * np.float32(1.001), atol=0.01, gate="tolerance")
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "test_mine.py").write_text(TESTS)
    is_installed = importlib.metadata.entry_points(group="pytest11", name="ulpwise")
    plugin = [] if is_installed else ["-p", "ulpwise._pytest"]

    def output_of(*flags):
        words = [sys.executable, "-m", "pytest", "-v", *plugin, *flags]
        text = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stdout
        assert "1 failed, 4 passed" in text, text
        return text

    return output_of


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
