"""Each folder here holds what one release wrote or shipped, and never changes."""

import csv
import json
import shutil
from pathlib import Path

import pytest

HOST = ("--target", "host")


@pytest.fixture(autouse=True, params=["0.1.0"])
def release(request, tmp_path):
    shutil.copytree(Path(__file__).parent / request.param, tmp_path, dirs_exist_ok=True)


def stored(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_capture_keeps_its_keys_outputs_and_verdict(ulpwise):
    [record] = ulpwise.records("check", "capture.safetensors", status=1)
    assert (record["kernel"], record["causes"][0]) == ("attention+prescaled-q", "prescaled-q")
    assert [output["name"] for output in record["outputs"]] == ["o", "lse"]
    assert (record["problem"]["scale"], record["problem"]["window_right"]) == (1, 0)
    assert record["contract"]["arch"] == "sm_90"


def test_the_profile_gives_its_contract(ulpwise):
    [record] = ulpwise.records("run", "--kernel", "softmax", "--profile", "profile.json", *HOST)
    assert record["contract"]["clauses"] == ["flush-subnormals"]
    assert record["contract"]["arch"].startswith("gfx90a")


def test_the_suite_gives_the_same_cases_and_outcomes(ulpwise, tmp_path):
    assert ulpwise("run", "suite.yaml", "--list").stdout == (tmp_path / "cases.txt").read_text()

    def gist(record):
        plain = record.get("tolerance", {})
        names = ("id", "kernel", "name", "outcome", "known_failure", "contract", "replay")
        return [*map(record.get, names), plain.get("atol"), plain.get("rtol")]

    now = ulpwise.records("run", "suite.yaml", *HOST, status=1)
    assert [*map(gist, now)] == [*map(gist, stored(tmp_path / "results/results.jsonl"))]


def test_the_results_are_read_whole(ulpwise, tmp_path):
    before = [*csv.DictReader((tmp_path / "results.csv").read_text().splitlines())]
    done = ulpwise("report", "results", "--format", "csv", status=1)
    now = [*csv.DictReader(done.stdout.splitlines())]
    assert [{name: row[name] for name in before[0]} for row in now] == before
    assert done.stderr == "" and {row["held_share"] for row in now} == {""}
    page = ulpwise("report", "results", "--format", "html", status=1).stdout
    assert "8 passed, 1 failed, 1 declined as required, 1 known to fail" in page
    assert 'class="heat"' in page and "The tail is not summed." in page


def test_the_results_replay_compare_and_resume(ulpwise, tmp_path):
    old = (tmp_path / "results/results.jsonl").read_bytes()
    failure = next(r for r in stored(tmp_path / "results/results.jsonl") if r["outcome"] == "fail")
    assert ulpwise.shell(failure["replay"]).returncode == 1
    text = ulpwise("run", "suite.yaml", *HOST, "--out", "results", "--resume", status=1).stdout
    assert "0 results reused; 11 were run again" in text
    assert (tmp_path / "results/results.jsonl.previous").read_bytes() == old
    text = ulpwise("compare", "results/results.jsonl.previous", "results").stdout
    assert "11 results in both; new failures: 0" in text


def test_the_plugin_is_refused_until_it_is_rebuilt(ulpwise, tmp_path, build_plugin):
    plugin = build_plugin(tmp_path / "plugin.c", include=tmp_path / "include")
    assert "rebuild it" in ulpwise.refusal("run", "--plugin", plugin)
    plugin = build_plugin(tmp_path / "plugin.c")
    records = ulpwise.records("run", "--plugin", plugin, "--dtype", "fp32,fp16", status=3)
    assert [record["outcome"] for record in records] == ["pass", "declined"]
    assert records[0]["contract"]["clauses"] == ["flush-subnormals"]
