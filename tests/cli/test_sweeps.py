import json
import math
import os
import resource
import shutil
import signal
import subprocess

import pytest

HOST = ("--target", "host")
SMALL = ("run", "--kernel", "softmax", "--cols", "1..40", *HOST)


def stored(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def without_stamps(records):
    return sorted(json.dumps(record | {"run": None}) for record in records)


def test_the_scale_sweep_passes_sound_kernels_and_catches_prescaled_q(ulpwise, tmp_path):
    ulpwise("sweep", "softmax-scale", "--out", "out", *HOST)
    records = stored(tmp_path / "out/results.jsonl")
    backward = {(r["kernel"], r["outcome"]) for r in records if "backward" in r["kernel"]}
    assert ("attention-backward+prescaled-k", "fail") in backward
    assert ("attention-backward", "fail") not in backward
    records = [r for r in records if "backward" not in r["kernel"]]
    outcomes = {
        (r["kernel"], r["problem"]["dtype"], r["problem"]["scale"]): r["outcome"] for r in records
    }
    assert {outcome for key, outcome in outcomes.items() if "+" not in key[0]} == {"pass"}
    for dtype in ("bf16", "fp16"):
        for scale in (2.0**-64, 1 / math.sqrt(128), 16):
            assert outcomes["attention-persistent", dtype, scale] == "pass"
        verdicts = [outcomes["attention+prescaled-q", dtype, s] for s in (0.5, math.log(2), 1)]
        assert verdicts == ["fail", "pass", "fail"]
    assert (tmp_path / "out/index.html").read_text().count('class="plot"') == 8


def test_a_sweep_fails_when_it_misses_its_planted_fault(ulpwise):
    assert (
        "NOT caught"
        in ulpwise("sweep", "softmax-scale", "--scale", "2^-20,2^-19", *HOST, status=1).stdout
    )


def test_the_offset_sweep_finds_the_overflow_of_the_fused_form_alone(ulpwise):
    records = ulpwise.records("sweep", "logit-offset", *HOST, status=1)
    assert {r["outcome"] for r in records if r["kernel"] == "attention-persistent"} == {"pass"}
    # The residue can reach 16 (bf16: 128) from 2^28 (2^31) in base 2; an octave on, it often does.
    for dtype, low, high in [("fp16", 1.8e8, 4.7e8), ("bf16", 1.4e9, 3.8e9)]:
        failing = [r for r in records if r["outcome"] == "fail" and r["problem"]["dtype"] == dtype]
        assert low < min(r["problem"]["offset"] for r in failing) < high


def test_edges_are_bisected_and_growth_is_named(ulpwise):
    text = ulpwise(
        "sweep", "--over", "cols", "--cols", "240,272", "--kernel", "softmax-tile", *HOST, status=3
    ).stdout
    assert "passes from 240 to 256; declines from 257 to 272" in text
    text = ulpwise(
        *["sweep", "k", "--k", "2^8..2^13", "--dtype", "fp16", "--inputs", "positive", "--verbose"],
        *HOST,
    ).stdout
    assert "error growth: linear" in text and "budget growth: linear" in text


def test_a_sweep_ends_with_its_story(ulpwise):
    kernels = "attention,attention-persistent,attention+prescaled-q"
    words = ("sweep", "softmax-scale", "--kernel", kernels, "--only", "softmax-scale", *HOST)
    text = ulpwise(*words, "--dtype", "bf16", "--scale", "2^-12,0.5,0.6931471805599453,1").stdout
    swept, sound, faulty, ranges, cause, counts = text.splitlines()
    assert swept == "swept scale from 2^-12 to 1"
    assert sound.startswith("attention and attention-persistent pass from 2^-12 to 1, using at")
    assert faulty == "attention+prescaled-q (a planted fault):"
    assert ranges.startswith("  in bf16: passes from 2^-12 to ")
    assert ranges.endswith(" to 1, except at 0.693")
    assert cause.startswith("  the cause prescaled-q fits") and "0 failed" in counts


@pytest.mark.parametrize("name", ["sequence-length", "workgroups"])
def test_built_in_sweeps_pass(ulpwise, name):
    assert " 0 failed" in ulpwise("sweep", name, "--dtype", "fp16", *HOST).stdout


def test_a_killed_run_resumes_to_the_same_records(ulpwise, tmp_path):
    long = ("run", "--kernel", "softmax", "--cols", "1..300", *HOST)
    whole = ulpwise.records(*long)
    with subprocess.Popen(
        [ulpwise.path, *long, "--json", "--out", tmp_path / "out"], stdout=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        run.kill()
    results = tmp_path / "out/results.jsonl"
    results.write_bytes(results.read_bytes() + b'{"format":1,"id":"3f')
    assert "unfinished" in ulpwise("report", "out", status=1).stderr
    assert 0 < len(ulpwise.records(*long, "--out", "out", "--resume")) < 300
    assert stored(results) == whole
    assert "another configuration" in ulpwise.refusal(*SMALL, "--out", "out", "--resume")
    assert stored(results) == whole


def test_a_full_disk_keeps_what_was_done(ulpwise, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    assert (
        "kept for --resume"
        in ulpwise(*SMALL, "--out", "out", status=2, preexec_fn=limit_files).stderr
    )
    assert len(ulpwise.records(*SMALL, "--out", "out", "--resume")) < 30
    assert len(stored(tmp_path / "out/results.jsonl")) == 40


def test_report_names_missing_and_doubled_shards(ulpwise):
    for index in (0, 2):
        ulpwise(*SMALL, "--shard", f"{index}/3", "--out", "out")
    assert "shard 1/3 is missing" in ulpwise("report", "out", status=1).stderr
    slurm = {"SLURM_ARRAY_TASK_ID": "2", "SLURM_ARRAY_TASK_MIN": "1", "SLURM_ARRAY_TASK_COUNT": "3"}
    ulpwise(*SMALL, "--shard", "auto", "--out", "out", env=os.environ | slurm)
    assert "40 passed" in ulpwise("report", "out").stdout
    assert (
        "shard 2/3 is doubled"
        in ulpwise("report", "out", "out/results-2-of-3.jsonl", status=1).stderr
    )
    assert "from 0 to N - 1" in ulpwise.refusal(*SMALL, "--shard", "3/3")


@pytest.mark.parametrize("jobs", [(7, 3, 1), (4, 9, 2, 5, 4, 1)])
def test_a_slurm_array_may_be_any_list(ulpwise, jobs):
    array = {"MIN": min(jobs), "MAX": max(jobs), "COUNT": len(set(jobs)), "STEP": 1}
    for job in jobs:
        slurm = {f"SLURM_ARRAY_TASK_{name}": str(x) for name, x in (array | {"ID": job}).items()}
        ulpwise(*SMALL, "--shard", "auto", "--out", "out", env=os.environ | slurm)
    assert "40 passed" in ulpwise("report", "out").stdout


@pytest.mark.skipif(not shutil.which("mpirun.openmpi"), reason="Open MPI is not installed")
def test_mpirun_gives_the_same_records_as_one_process(ulpwise, tmp_path):
    mpirun = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "3"]
    subprocess.run(
        [*mpirun, ulpwise.path, *SMALL, "--shard", "auto", "--out", tmp_path], check=True
    )
    files = list(tmp_path.glob("results-*-of-3.jsonl"))
    assert len(files) == 3
    assert without_stamps(r for file in files for r in stored(file)) == without_stamps(
        ulpwise.records(*SMALL)
    )


def test_a_terminal_gets_a_progress_bar(ulpwise):
    ours, theirs = os.openpty()
    with subprocess.Popen([ulpwise.path, *SMALL[:4], "1..50000", *HOST], stderr=theirs) as run:
        os.close(theirs)
        shown = os.read(ours, 4096)
        run.kill()
    assert b" of 50000 done, about" in shown
