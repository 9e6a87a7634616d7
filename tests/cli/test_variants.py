from pathlib import Path

import pytest

PLUGIN = Path(__file__).parents[1] / "outside/plugin.c"
CASES = ("--dtype", "fp32", "--rows", 3, "--cols", "5,40")


@pytest.fixture
def listing(build_plugin):
    return lambda variants: ("--plugin", build_plugin(PLUGIN, f'-DVARIANTS="{variants}"'))


def test_every_variant_runs_and_the_report_is_by_variant(ulpwise, listing):
    words = ("run", *listing("way:plain way:off way:other+tile:2"), *CASES)
    assert "2 passed" in ulpwise(*words).stdout
    small, large = ulpwise.records(*words, "--variant", "all", "--out", "out", status=1)
    assert [each["outcome"] for each in small["variants"]] == ["pass"] * 3
    assert [each["outcome"] for each in large["variants"]] == ["pass", "fail", "pass"]
    assert large["problem"]["variant"] == "all" and "--variant way:off" in large["replay"]
    assert ulpwise.shell(large["replay"]).returncode == 1
    text = ulpwise("report", "out", status=1).stdout
    assert "way:off of plain-c fails 1 of its 2 cases" in text
    assert "variants of plain-c: 2 passed, 1 failed, in 6 trials" in text
    resumed = ulpwise(*words, "--variant", "all", "--out", "out", "--resume", status=1)
    assert "2 results reused" in resumed.stdout


def test_a_variant_that_is_gone_is_a_regression(ulpwise, listing):
    words = ("run", *CASES, "--variant", "all")
    ulpwise(*words, *listing("tile:1 tile:2"), "--out", "old")
    ulpwise(*words, *listing("tile:1 tile:2 tile:3"), "--baseline", "old")
    fewer = listing("tile:1 tile:3")
    assert "no verdict on tile:2" in ulpwise(*words, *fewer, "--baseline", "old", status=1).stdout
    ulpwise(*words, *fewer, "--out", "new")
    assert "no verdict on tile:2, in 2 cases" in ulpwise("compare", "old", "new", status=1).stdout


def test_each_variant_is_guarded_and_a_crash_costs_only_its_own(ulpwise, listing):
    words = ("run", *listing("way:aborts way:dirty way:plain"), *CASES[:4], "--cols", 5)
    [record] = ulpwise.records(*words, "--variant", "all", status=1)
    assert [(each["outcome"], each.get("cause")) for each in record["variants"]] == [
        ("crashed", "abort"),
        ("crashed", "stale-workspace"),
        ("pass", None),
    ]


def test_a_known_failure_excuses_only_its_variant(ulpwise, listing, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "cases: [{op: softmax, dtype: fp32, rows: 3, cols: [5, 40], variant: all}]\n"
        "known_failures: [{variant: 'way:off', reason: Being fixed.}]"
    )
    assert "1 known to fail" in ulpwise("run", "s.yaml", *listing("way:off way:plain")).stdout
    ulpwise("run", "s.yaml", *listing("way:off way:off+tile:2"), status=1)


def test_variants_by_name_and_those_that_cannot_be_had(ulpwise, build_plugin, listing):
    case = (*CASES[:4], "--cols", 40, "--variant")
    named = ("run", *listing("tile:1 tile:2+stages:3"), *case)
    records = ulpwise.records(*named, "Way=off,tile:1..2", status=1)
    assert [(each["problem"]["variant"], each["outcome"]) for each in records] == [
        ("way:off", "fail"),
        ("tile:1", "pass"),
        ("tile:2", "pass"),
    ]
    assert "may have ignored the variant tile:3" in ulpwise(*named, "tile:3", status=3).stdout
    words = ("run", "--plugin", build_plugin(PLUGIN), *case)
    assert "0 passed, 0 failed, 1 inconclusive" in ulpwise(*words, "tile:1", status=3).stdout
    assert "plain-c lists no variants" in ulpwise(*words, "all", status=3).stdout
    assert "a key of the case" in ulpwise.refusal(*words, "rows:2")
    assert "KEY:VALUE" in ulpwise.refusal(*words, "7")
    builtin = ("run", "--kernel", "softmax", "--target", "host", "--variant", "tile:1")
    assert "variant has no effect" in ulpwise(*builtin, status=3).stdout


def test_bench_lines_that_differ_in_their_solution_are_cases_of_their_own(ulpwise):
    lines = [f"hipblaslt-bench -m 8 -n 8 -k 8 --solution_index {i}" for i in range(3)]
    text = ulpwise("run", *lines, "--target", "host").stdout
    assert "3 passed" in text and "3 with a gap: gemm has no variants" in text
