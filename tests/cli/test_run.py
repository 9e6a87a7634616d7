import hashlib
import json
from pathlib import Path

import pytest
from safetensors import safe_open

HOST = ("--target", "host")

SUITE = """\
format: 1
cases:
  - name: Rows
    op: softmax
    dtype: [fp16, bf16]
    cols: 3..5
"""


def test_the_scorecard_compares_the_usual_rules_and_can_fail(ulpwise):
    words = ("scorecard", "--json", *HOST, "--kernel")
    card = json.loads(ulpwise(*words, "softmax+truncated-output", "smoke").stdout)
    assert [rule["caught"] for rule in card["rules"]][:2] == [0, 0]
    assert card["right_cause_first"] == 1
    assert (
        json.loads(ulpwise(*words, "softmax+stale-type", "smoke", status=1).stdout)["caught"] == 0
    )


def test_a_replay_line_reruns_the_same_case(ulpwise):
    words = ("run", "standard", "--only", "call-sequences", "--kernel", "attention+stale-scale")
    [failure] = [r for r in ulpwise.records(*words, *HOST, status=1) if r["outcome"] == "fail"]
    assert "--after scale=0.125" in failure["replay"]
    again = json.loads(ulpwise.shell(failure["replay"] + " --json").stdout)
    assert (again["id"], again["outputs"]) == (failure["id"], failure["outputs"])


def test_a_failure_is_shrunk_and_saved_as_a_capture(ulpwise, tmp_path):
    flags = ("--kernel", "gemm+dropped-tail", "--k", 203, "--with", "bias", *HOST)
    ulpwise("run", *flags, "--shrink", "--save-failures", "kept", status=1)
    [saved] = (tmp_path / "kept").iterdir()
    with safe_open(saved, "numpy") as capture:
        assert sorted(capture.keys()) == ["a", "b", "d"]
    assert saved.stat().st_size < 1000
    assert ulpwise.records("check", saved, status=1)[0]["causes"][0] == "dropped-tail"


def test_generated_inputs_keep_their_bits(ulpwise, tmp_path):
    digest = hashlib.sha256()
    for kernel, flags in [
        ("gemm", ("--inputs", "normal")),
        ("gemm", ("--inputs", "sin-cos")),
        ("softmax", ("--inputs", "heavy-tailed")),
        ("attention", ("--inputs", "stairs-up", "--batch", 3, "--with", "block_table")),
    ]:
        gate = ("--atol", 0, "--gate", "both", "--dtype", "fp16", "--seed", 5, *HOST)
        [record] = ulpwise.records(
            "run", "--kernel", kernel, *flags, *gate, "--save-failures", ".", status=1
        )
        [saved] = tmp_path.glob(f"{kernel}-{record['id']}-*.safetensors")
        with safe_open(saved, "numpy") as capture:
            for name in sorted(set(capture.keys()) - {"d", "o", "y"}):
                digest.update(capture.get_tensor(name).tobytes())
        digest.update(record["id"].encode())
    assert digest.hexdigest()[:16] == "2591364fa0561a23"


def test_declined_cases_and_missing_targets(ulpwise):
    words = ("run", "--kernel", "softmax-tile", *HOST, "--cols")
    assert "256" in ulpwise(*words, 257, status=3).stdout
    assert "cannot run" in ulpwise.refusal(
        "run", "--kernel", "gemm", "--target", "hip", "--device", 999
    )
    assert "no case of this run has the key 'k'" in ulpwise.refusal(*words, 5, "--k", 3)


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + SUITE.replace("\n", "\r\n\r\n").encode(),
        SUITE.upper().replace("ROWS", "Rows").encode(),
        SUITE.encode("utf-16"),
    ],
)
def test_a_suite_means_the_same_however_it_was_saved(ulpwise, tmp_path, saved):
    (tmp_path / "clean.yaml").write_text(SUITE)
    (tmp_path / "saved.yaml").write_bytes(saved)
    clean, other = (
        ulpwise("run", f"{n}.yaml", "--kernel", "softmax", "--list").stdout
        for n in ("clean", "saved")
    )
    assert clean == other and len(clean.splitlines()) == 6


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("dtype", "dtpye", "s.yaml:5: unknown softmax key 'dtpye'; did you mean 'dtype'"),
        ("bf16", "bf17", "s.yaml:5: unknown type"),
        ("3..5", "5..3", "s.yaml:6: cols is '5..3'"),
        ("3..5", "1..1e9", "s.yaml:6: the range"),
        ("3..5", "3\n    cols: 4", "s.yaml:7: 'cols' is given twice"),
        ("3..5", "3\n    axis: 7", "s.yaml:3: axis 7"),
        ("    op: softmax\n", "", "s.yaml:3: a group of cases needs 'op'"),
        ("bf16]", "bf16", "s.yaml:6:"),
        ("format: 1", "format: 2", "s.yaml:1: this version reads suites of format 1"),
        ("format: 1", "include: s.yaml", "include itself"),
    ],
)
def test_a_mistake_in_a_suite_is_refused_with_its_line(ulpwise, tmp_path, old, new, words):
    (tmp_path / "s.yaml").write_text(SUITE.replace(old, new))
    assert words in ulpwise.refusal("run", "s.yaml", "--kernel", "softmax", "--out", "out")
    assert not (tmp_path / "out").exists()


def test_known_failures_do_not_fail_and_are_reported_once_they_pass(ulpwise, tmp_path):
    known = "  - {op: softmax, cols: 64}\nknown_failures:\n  - {name: rows, reason: the tail}\n"
    (tmp_path / "s.yaml").write_text(SUITE + known)
    assert (
        "6 known to fail"
        in ulpwise("run", "s.yaml", "--kernel", "softmax+dropped-tail", *HOST).stdout
    )
    assert (
        "listed as failing, but it passes"
        in ulpwise("run", "s.yaml", "--kernel", "softmax", *HOST).stdout
    )


def test_a_suite_gives_tolerances_by_type_and_case(ulpwise, tmp_path):
    more = "  - {op: softmax, dtype: fp16, atol: 0.5}\ntolerances:\n  fp16: {rtol: 0.25}\n"
    (tmp_path / "s.yaml").write_text(SUITE + more)
    records = ulpwise.records("run", "s.yaml", "--kernel", "softmax", *HOST)
    seen = {
        (r["problem"]["dtype"], *(r.get("tolerance", {}).get(k) for k in ("atol", "rtol")))
        for r in records
    }
    assert seen == {("fp16", 0, 0.25), ("fp16", 0.5, 0), ("bf16", None, None)}


def test_every_built_in_suite_can_be_copied(ulpwise, tmp_path):
    for line in ulpwise("list", "suites").stdout.splitlines():
        name = line.split()[0]
        (tmp_path / "copy.yaml").write_text(ulpwise("list", name).stdout)
        own, copy = (
            ulpwise("run", s, "--kernel", "gemm", "--list").stdout for s in (name, "copy.yaml")
        )
        assert own == copy != ""


def test_a_large_case_is_generated_in_the_worker_and_a_huge_one_is_answered_at_once(
    ulpwise, build_plugin
):
    plugin = build_plugin(Path(__file__).parents[1] / "outside/plugin.c")
    words = ("run", "--plugin", plugin, "--target", "host", "--dtype", "fp32", "--cols", 4099)
    large, huge = ulpwise.records(*words, "--rows", f"300,{2**27}", status=3)
    assert (large["outcome"], huge["outcome"]) == ("pass", "inconclusive")
    assert "GB of the host's memory" in str(huge)
    assert "limit of 2^40" in ulpwise.refusal(*words, "--rows", 2**29)


def test_a_misspelt_clause_stops_a_run_and_a_shared_one_does_not(ulpwise):
    run = ("run", "smoke", "--kernel", "softmax,rms-norm", "--target", "host", "--contract")
    assert "did you mean 'bf16-accumulator'" in ulpwise.refusal(*run, "bf16-acumulator")
    assert "did you mean 'bf16-rstd'" in ulpwise.refusal(*run, "bf16-rsdt")
    assert " 0 failed" in ulpwise(*run, "bf16-rstd").stdout
