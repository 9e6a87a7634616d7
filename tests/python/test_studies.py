"""Every study can be imported, and the cheap ones run on a small sample."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))
from studies.__main__ import STUDIES  # noqa: E402
from studies.bugs import all_bugs  # noqa: E402
from studies.faults import capture_of, rows_of  # noqa: E402


def printed(*words, status=0):
    command = [sys.executable, "-B", "-m", "studies", *map(str, words)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def run(tmp_path):
    def tables_and_results(name, *words, status=0):
        out = tmp_path / "out.jsonl"
        tables = printed(name, "--jobs=1", "--device=cpu", "--out", out, *words, status=status)
        return tables, [json.loads(line) for line in out.read_text().splitlines()[1:]]

    return tables_and_results


def test_every_study_is_listed_and_can_be_imported():
    assert all(name in printed() for name in STUDIES)
    for name in STUDIES.keys() - {"opinfo"}:  # PyTorch's test package freezes its global flags.
        study = importlib.import_module(f"studies.{name.replace('-', '_')}")
        assert study.cases and study.judge and study.tables


def test_every_emulation_runs_and_each_fault_changes_a_tensor():
    for fault in rows_of("faults.tsv"):
        (_, sound), (_, faulty) = (capture_of(fault, is_faulty) for is_faulty in (False, True))
        pairs = ((x, faulty[name]) for name, x in sound.items() if torch.is_tensor(x))
        assert not all(torch.allclose(x.double(), y.double(), 0, 0, True) for x, y in pairs), fault
    for bug in all_bugs().values():
        bug.kernel_that_is("sound")(*bug.example())


@pytest.mark.parametrize(
    ("words", "row"),
    [
        ("fault-causes --only alibi_wrong_sign", "| Faults | Cases | Right |"),
        ("bug-causes --only addmm_loads_unmasked", "addmm_loads_unmasked | fail | pass |"),
        ("bug-search --only fp8_limit.*faulty --seconds 0", "| Cases | Failed: example |"),
        ("depth --only mlp-2 --seeds 2", "| mlp-2 | 2 of 2 | 1 of 1 |"),
        ("gallery --only eager.swiglu.float32", "| eager | 5 | 0 | 0 |"),
        ("planted --only ^rope$ --suite smoke --quick --sound", "| ulpwise | 0 | 0 |"),
        ("libraries --only ^rope.on --part 20", "| rope on standard |"),
    ],
)
def test_a_study_gives_its_table(run, words, row):
    assert row in run(*words.split())[0]


def test_a_run_that_is_cut_short_says_so_and_can_be_read_again(run, tmp_path):
    words = "--only", "mlp-[12]$", "--seeds", 10**6
    tables, results = run("depth", *words, "--case-limit", 0.1, status=1)
    assert [each["outcome"] for each in results] == ["too slow"] * 2
    assert "| mlp-2 | too slow |" in tables
    assert printed("depth", "--read", tmp_path / "out.jsonl", status=1) == tables
    assert "before 2 of the cases started" in run("depth", *words, "--limit", 0.01, status=1)[0]


def test_nearly_all_operators_are_taken_and_none_crashes_or_fails_by_our_fault(run):
    tables, results = run("opinfo", "--sample=100", "--inputs=2", "--most-elements=1e6")
    outcomes = [each["outcome"] for each in results if each["outcome"] != "apart"]
    assert "failed" not in outcomes, tables
    assert outcomes.count("pass") >= 0.8 * len(outcomes) > 60, tables
    assert outcomes.count("refused") <= 0.07 * len(outcomes), tables
