"""No result is lost, none is taken for more than it is, and a failure replays."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

HOST = ("--target", "host")
SIX = ("--dtype", "fp32", "--rows", 2, "--cols", "3..8")
RUN = ("run", "--kernel", "softmax", *SIX, *HOST)
SOURCE = Path(__file__).with_name("stateful_plugin.c")


@pytest.fixture
def lines(ulpwise, tmp_path):
    ulpwise(*RUN, "--out", "out")
    return (tmp_path / "out/results.jsonl").read_text().splitlines(keepends=True)


def test_resume_reruns_a_plugin_that_was_rebuilt(ulpwise, build_plugin):
    words = ("run", "--plugin", build_plugin(SOURCE), *SIX, "--out", "out", "--resume")
    assert "0 results reused" in ulpwise(*words).stdout
    build_plugin(SOURCE)
    assert "6 results reused" in ulpwise(*words).stdout
    build_plugin(SOURCE, "-DFACTOR=0")
    text = ulpwise(*words, status=1).stdout
    assert "0 results reused; 6 were run again" in text and "0 passed, 6 failed" in text
    assert "0 passed, 6 failed" in ulpwise("report", "out", status=1).stdout


def test_resume_sees_a_library_that_the_plugin_links(ulpwise, build_plugin, tmp_path):
    build_plugin(SOURCE, "-DWITHOUT_ENTRY", name="rows.so")
    plugin = build_plugin(SOURCE, "-DWITHOUT_ARITHMETIC", tmp_path / "rows.so")
    words = ("run", "--plugin", plugin, *SIX, "--out", "out", "--resume")
    ulpwise(*words)
    build_plugin(SOURCE, "-DWITHOUT_ENTRY", "-DFACTOR=0", name="rows.so")
    assert "6 failed" in ulpwise(*words, status=1).stdout


def test_resume_sees_an_environment_variable_in_the_outputs(ulpwise, build_plugin):
    plugin = build_plugin(SOURCE, "-include", "stdlib.h", '-DFACTOR=(getenv("FAST") ? 2 : 1)')
    words = ("run", "--plugin", plugin, *SIX, "--out", "out", "--resume")
    ulpwise(*words)
    text = ulpwise(*words, status=1, env=os.environ | {"FAST": "1"}).stdout
    assert "no finished case gave the same outputs" in text and "0 passed, 6 failed" in text


def test_resume_keeps_no_excuse_that_the_suite_has_dropped(ulpwise, tmp_path):
    cases = "cases: [{name: a, op: softmax, cols: [5, 64]}]\n"
    words = ("run", "s.yaml", "--kernel", "softmax+dropped-tail", *HOST, "--out", "o", "--resume")
    (tmp_path / "s.yaml").write_text(cases + "known_failures: [{name: a, reason: tail}]")
    assert "known to fail" in ulpwise(*words).stdout
    (tmp_path / "s.yaml").write_text(cases)
    ulpwise(*words, status=1)


def test_shards_of_two_builds_are_not_one_clean_run(ulpwise, build_plugin):
    for shard, flags in [("0/2", "-O0"), ("1/2", "-O2")]:
        ulpwise(
            "run", "--plugin", build_plugin(SOURCE, flags), *SIX, "--shard", shard, "--out", "o"
        )
    assert "from 2 different builds" in ulpwise("report", "o", status=3).stdout


def test_a_run_keeps_others_out_of_its_folder(ulpwise, tmp_path):
    long = ("run", "--kernel", "softmax", "--rows", 1, "--cols", "1..600", *HOST, "--out", "out")
    command = [ulpwise.path, *map(str, long), "--json", "--shard", "0/2"]
    # It stops when the pipe is full, and holds the folder until it is killed.
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path) as first:
        try:
            first.stdout.readline()
            for more in [(), ("--resume",), ("--shard", "0/2"), ("--shard", "0/2", "--resume")]:
                assert "locked" in ulpwise.refusal(*long, *more)
            ulpwise(*RUN, "--out", "out", "--shard", "1/2")
        finally:
            first.kill()
    assert not list(tmp_path.glob("out/*.previous"))
    ulpwise(*RUN, "--out", "out", "--shard", "0/2")


def test_cases_that_ctest_runs_one_by_one_are_green_only_together(ulpwise):
    first, *rest = (line.split() for line in ulpwise(*RUN, "--test", "list").stdout.splitlines())
    assert first[1] == "cols=3-dtype=fp32-rows=2"
    assert len(ulpwise.records(*RUN, "--case", first[1])) == 1
    ulpwise(*RUN, "--out", "out", "--test", first[0])
    assert "1 of 6 results" in ulpwise("report", "out", status=1).stderr
    for case, _ in rest:
        ulpwise(*RUN, "--out", "out", "--test", case)
    assert "6 passed" in ulpwise("report", "out").stdout
    assert "leave out --shard" in ulpwise.refusal(*RUN, "--test", first[0], "--shard", "1/2")


def test_a_doubled_folder_is_read_and_the_worse_result_counts(ulpwise, lines, tmp_path):
    results = tmp_path / "out/results.jsonl"
    results.write_text("".join(lines + lines))
    assert "6 passed" in ulpwise("report", "out").stdout
    failed = lines[2].replace('"outcome":"pass"', '"outcome":"fail"')
    for doubled in ([failed, *lines], [*lines, failed]):
        results.write_text("".join(doubled))
        assert "5 passed, 1 failed" in ulpwise("report", "out", status=1).stdout
        assert "6 results reused" in ulpwise(*RUN, "--out", "out", "--resume", status=1).stdout
        assert len(results.read_text().splitlines()) == 6


def test_lines_that_two_writers_tore_are_mended_or_run_again(ulpwise, lines, tmp_path):
    results = tmp_path / "out/results.jsonl"
    results.write_text("".join([lines[0][:90], lines[1], lines[0][90:], *lines[2:]]))
    assert "6 passed" in ulpwise("report", "out").stdout
    results.write_text("".join([lines[0][:90], *lines[1:]]))
    assert "5 of 6 results" in ulpwise("report", "out", status=1).stderr
    assert "5 results reused" in ulpwise(*RUN, "--out", "out", "--resume").stdout
    assert ulpwise("report", "out").stderr == ""
    # With no count of what was planned, nothing would show the loss.
    unplanned = json.dumps(json.loads(lines[1]) | {"run": None}, separators=(",", ":"))
    results.write_text(f"{lines[0][:90]}\n{unplanned}\n")
    assert "results.jsonl:1: " in ulpwise.refusal("report", "out")


def test_compare_takes_no_unfinished_run_for_a_whole_one(ulpwise, lines, tmp_path):
    (tmp_path / "part").write_text("".join(lines[:4]))
    assert "OLD is incomplete" in ulpwise("compare", "part", "out", status=1).stdout
    assert "NEW is incomplete" in ulpwise("compare", "part", "part", status=1).stdout
    ulpwise("compare", "out", "out")


@pytest.mark.parametrize("words", [("sweep", "--over", "cols"), ("run",)])
def test_shards_that_are_left_no_work_are_not_missing(ulpwise, tmp_path, words):
    for index in range(3):
        flags = ("--kernel", "softmax", "--cols", "3,4", *HOST, "--out", "out")
        text = ulpwise(*words, *flags, "--shard", f"{index}/3").stdout
    assert "the other shards have all the work" in text
    assert "ulpwise: Passed" in ulpwise("report", "out").stdout
    if words == ("run",):
        (tmp_path / "out/results-1-of-3.jsonl").unlink()
        assert "shard 1/3 is missing" in ulpwise("report", "out", status=1).stderr


def test_no_command_writes_over_an_input(ulpwise, lines, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 3), np.float32))
    np.save(tmp_path / "y.npy", np.ones((2, 3), np.float32))
    (tmp_path / "out/index.html").write_text("cases: [{op: softmax}]")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for command, victim in [
        (("report", "out", "--format", "csv"), "out/results.jsonl"),
        (("reference", "--x", "x.npy", "--y", "y.npy"), "x.npy"),
        (("reference", "--x", "x.npy", "--y", "y.npy"), "y.npy"),
    ]:
        os.symlink(victim, tmp_path / "soft")
        os.link(tmp_path / victim, tmp_path / "hard")
        for out in (victim, tmp_path / victim, f"absent/../{victim}", "soft", "hard"):
            assert "would be lost" in ulpwise.refusal(*command, "--out", out)
        (tmp_path / "soft").unlink()
        (tmp_path / "hard").unlink()
    words = ("run", "out/index.html", "--kernel", "softmax", *HOST, "--out", "./out")
    assert "would be lost" in ulpwise.refusal(*words)
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize("words", [("run",), ("sweep", "--over", "cols")])
def test_a_failure_that_needs_an_earlier_case_names_it_and_replays(ulpwise, build_plugin, words):
    flags = ("--plugin", build_plugin(SOURCE, "-DSTALE_WIDTH"), "--dtype", "fp32")
    records = ulpwise.records(*words, *flags, "--rows", "1..3", "--cols", "4,5", status=1)
    failures = [record for record in records if record["outcome"] == "fail"]
    assert failures
    for failure in failures:
        assert failure["causes"][0] == "depends-on-history"
        assert failure["evidence"][0].endswith("after a call with cols=4")
        assert ulpwise.shell("cd .. && " + failure["replay"]).returncode == 1


def test_a_case_without_a_tolerance_is_a_gap_under_the_gate_and_replays(ulpwise, tmp_path):
    suite = "cases: [{op: softmax, dtype: [fp32, fp16], cols: 5}]\ntolerances: {fp16: {atol: 1}}"
    (tmp_path / "s.yaml").write_text(suite)
    words = ("run", "s.yaml", *HOST, "--gate", "tolerance", "--out", "out", "--kernel")
    text = ulpwise(*words, "softmax").stdout
    assert "1 with a gap: the case has no tolerance" in text and "1 with gaps" in text
    ulpwise(*words, "softmax", "--strict", status=3)
    for form in ("html", "junit", "csv", "markdown"):
        report = ulpwise("report", "out", "--strict", "--format", form, status=3).stdout
        assert "has no tolerance" in report
    untolerated = ulpwise.records(*words, "softmax+dropped-tail", status=1)[0]
    assert ulpwise.shell(untolerated["replay"]).returncode == 1
