"""The ledger through which audits go."""

import json
import subprocess
import sys

import numpy as np
import pytest
import ulpwise
from ulpwise._verdicts import checks
from ulpwise._verdicts.results import Ledger, saved_if_failed, unjudged


def softmax_of(case, nudge=0.0):
    x = np.linspace(-3, ord(case) - 96, 400).reshape(4, 100)
    x = x.astype(np.float32).astype(float)
    y = np.exp(x) / np.exp(x).sum(-1, keepdims=True) * (1 + nudge)
    return {"x": x.astype(np.float32), "y": y.astype(np.float32)}


def judged(case, nudge=0.0):
    return checks.amended(ulpwise.check_softmax(**softmax_of(case, nudge)), kernel="mine", id=case)


def declined(case, kernel="mine"):
    return unjudged("declined", "not this one", kernel=kernel, id=case)


def run(**keywords):
    with Ledger(**keywords) as ledger:
        for case in "abc":
            ledger.add(judged(case))
    return ledger.results


def report_status(folder):
    words = [sys.executable, "-m", "ulpwise", "report", folder]
    return subprocess.run(words, capture_output=True).returncode


def test_an_interrupted_run_keeps_its_verdicts_and_the_last_run_and_is_not_green(tmp_path):
    assert run(out=tmp_path) and report_status(tmp_path) == 0
    whole = (tmp_path / "results.jsonl").read_bytes()
    with pytest.raises(KeyboardInterrupt), Ledger(out=tmp_path) as ledger:
        ledger.add(judged("a"))
        assert json.loads((tmp_path / "results.jsonl").read_text())["outcome"] == "pass"
        raise KeyboardInterrupt
    assert not ledger.results and "unfinished" in ledger.results.summary
    assert report_status(tmp_path) == 1 and not (tmp_path / "index.html").exists()
    assert (tmp_path / "results.jsonl.previous").read_bytes() == whole


@pytest.mark.parametrize(
    ("kernel", "named", "status"),
    [("mine", "case", 3), ("mine", "kernel", 0), ("other", "kernel", 3), ("other", "nothing", 0)],
)
def test_what_was_named_must_be_judged(tmp_path, kernel, named, status):
    with Ledger(out=tmp_path) as ledger:
        ledger.add(judged("a"))
        ledger.add(judged("a"))
        ledger.add(declined("b", kernel), named)
    assert ledger.results.exit_status == report_status(tmp_path) == status


def test_an_omission_is_never_green():
    with Ledger() as ledger:
        ledger.add(judged("a"))
        ledger.omit("Scale", "", "its reference never applied")
    assert ledger.results.exit_status == 3
    assert "not green: Scale was not judged: its reference never applied" in str(ledger.results)


def test_a_baseline_fails_a_pass_that_is_declined_or_gone(tmp_path):
    assert run(out=tmp_path) and run(baseline=tmp_path)
    with Ledger(baseline=tmp_path) as ledger:
        ledger.add(judged("a"))
        assert ledger.add(declined("b")).causes == ["no-longer-judged"]
    assert [verdict.record["id"] for verdict in ledger.results.failures] == ["b", "c"]


def test_different_failures_get_different_captures(tmp_path):
    for nudge in (0.01, 0.02, 0.02):
        given = checks.Arguments("softmax", softmax_of("a", nudge))
        saved_if_failed(judged("a", nudge), tmp_path, given.arrays, given.keys, {})
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("start", ["suite", "traced", "sweep", "parametrize", "audit"])
def test_a_refused_run_keeps_the_last_one_and_is_not_green(tmp_path, start):
    torch = pytest.importorskip("torch")
    kernel = ulpwise.kernel("softmax")(lambda x: x)
    refused = {
        "suite": lambda: ulpwise.run_suite(kernel, colls=5, out=tmp_path),
        "traced": lambda: ulpwise.run_suite(torch.sin, torch.mm, torch.ones(2), out=tmp_path),
        "sweep": lambda: ulpwise.sweep(kernel, "none-such", out=tmp_path),
        "parametrize": lambda: ulpwise.parametrize(kernel, "none-such", out=tmp_path),
        "audit": lambda: ulpwise.audit(baseline=tmp_path / "absent", out=tmp_path).__enter__(),
    }
    earlier = torch.sin, torch.sin, torch.arange(4.0)
    keys = {"inputs": "normal", "out": tmp_path}
    assert ulpwise.run_suite(*earlier, **keys)
    with pytest.raises((ulpwise.BadInput, TypeError)):
        refused[start]()
    assert report_status(tmp_path) == 3 and not (tmp_path / "index.html").exists()
    assert "4 results reused" in ulpwise.run_suite(*earlier, **keys, resume=True).summary
    assert report_status(tmp_path) == 0
