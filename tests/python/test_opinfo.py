"""A seeded sample of PyTorch's smaller samples. scripts/measure/opinfo.py runs them all."""

import subprocess
import sys
from pathlib import Path

STUDY = Path(__file__).parents[2] / "scripts" / "measure" / "opinfo.py"


def test_nearly_all_operators_are_taken_and_none_crashes_or_fails_by_our_fault():
    # In another process, since PyTorch's test package freezes its global flags.
    words = [sys.executable, "-B", STUDY, "--operators", "100", "--samples", "2"]
    words += ["--most-elements", "1e6"]
    printed = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    lines = [line.split("\t") for line in printed.splitlines() if "\t" in line]
    assert not [line for line in lines if line[1] in ("crashed", "too slow", "failed")]
    outcomes = [line[1] for line in lines if line[1] != "apart"]
    assert outcomes.count("pass") >= 0.8 * len(outcomes) > 60, printed
    assert outcomes.count("refused") <= 0.07 * len(outcomes), printed
