import csv
import re

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

X = np.random.default_rng(0).normal(size=(6, 50)).astype(np.float32)
Y = (np.exp(X.astype(float)) / np.exp(X.astype(float)).sum(-1, keepdims=True)).astype(np.float32)

# Model-labelled, from how each file was made.
CAUSES = {
    "sdpa_gqa_interleaved": "head-mapping",
    "sdpa_lse_base2": "lse-base",
    "sdpa_q_prescaled_bf16_0.5": "prescaled-q",
    "sdpa_q_prescaled_fp16_0.5": "prescaled-q",
    "sdpa_top_left_for_bottom_right": "mask-alignment",
    "sdpa_empty_rows_average_v": "empty-rows",
    "sdpa_window_one_short": "window-edge",
    "sdpa_scores_rounded": "16-bit-scores",
    "sdpa_output_truncated": "truncated-output",
    "sdpa_o_accumulated_low": "fp16-accumulator",
    "sdpa_last_key_dropped": "dropped-tail",
    "softmax_no_max": "max-not-subtracted",
    "softmax_fp32_through_fp16": "element-type",
    "softmax_fp16_kernel_on_fp32": "element-type",
    "gemm_tf32_as_fp32": "tf32",
    "gemm_fp16_accumulation": "fp16-accumulator",
    "gemm_partials_rounded": "fp16-partials",
    "gemm_output_truncated": "truncated-output",
    "gemm_aux_unwritten": "never-written",
    "gemm_aux_after_activation": "aux-after-activation",
    "gemm_bias_twice": "bias-doubled",
    "gemm_gelu_erf_for_tanh": "gelu-form",
}


@pytest.fixture
def capture(tmp_path):
    def save(name="c.safetensors", tensors=None, **metadata):
        save_file(tensors or {"x": X, "y": Y}, tmp_path / name, {"op": "softmax"} | metadata)
        return name

    return save


@pytest.mark.parametrize(("folder", "count", "status"), [("gpu", 60, 1), ("onnx", 81, 0)])
def test_outside_captures_get_their_verdicts(ulpwise, outside_data, folder, count, status):
    folder = outside_data / "captures" / folder
    rows = list(csv.DictReader((folder / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    records = ulpwise.records("check", *(folder / row["file"] for row in rows), status=status)
    assert len(rows) == count
    assert [r["outcome"] for r in records] == [row["verdict"] for row in rows]
    named = [
        record["causes"][:1] == [CAUSES[row["file"].removesuffix(".safetensors")]]
        for row, record in zip(rows, records, strict=True)
        if row["verdict"] == "fail"
    ]
    assert sum(named) >= 0.8 * len(named)


def test_hard_captures_get_their_verdicts(ulpwise, outside_data):
    folder = outside_data / "captures/hard"
    rows = list(csv.DictReader((folder / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    records = ulpwise.records("check", *(folder / row["file"] for row in rows), status=1)
    allowed = {"pass": ["pass"], "fail": ["fail"], "not-pass": ["fail", "inconclusive"]}
    assert {row["file"] for row in rows} == {path.name for path in folder.glob("*.safetensors")}
    assert not [
        (row["file"], record["outcome"])
        for row, record in zip(rows, records, strict=True)
        if record["outcome"] not in allowed[row["verdict"]]
    ]
    first = {
        row["file"].removesuffix(".safetensors"): record["causes"][:1]
        for row, record in zip(rows, records, strict=True)
    }
    assert {name: causes for name, causes in first.items() if causes} == {
        "bias-gradient-zero": ["never-written"],
        "cast-before-scale-buggy": ["product-overflow"],
        "last-scale-block-buggy": ["a-scale-missing"],
        "log-softmax-stalled-sum": ["faulty-step"],  # It is the denominator.
        "max-seed-buggy": ["finite-initial-maximum"],
        "scale-5-percent-off": ["wrong-scale"],
        "softcap-overflow-buggy": ["tanh-overflow"],
        "vocabulary-fp16-denominator": ["16-bit-sum"],
    }


def test_a_failure_shows_where_how_much_and_replays(ulpwise, capture):
    wrong = Y.copy()
    wrong[4, 7] *= 1.001
    name = capture("it's wrong.safetensors", {"x": X, "y": wrong})
    text = ulpwise("check", name, status=1).stdout
    heading, *lines = text.splitlines()
    assert re.fullmatch(r"FAIL .*: y is off by up to \S+ times the error budget", heading)
    labels = [line.split()[0] for line in lines if not line.startswith("  note")]
    assert labels[labels.count("cause") :] == [
        "where",
        "worst",
        "got",
        "exact",
        "budget",
        "contract",
        "replay",
    ]
    for words in ("1 of 300 elements of y", "y[4, 7] is off by", "ulps of fp32", "largest term"):
        assert words in text
    [record] = ulpwise.records("check", name, "--log=false", status=1)
    assert record["format"] == 1 and record["budget_used"] > 1 and record["problem"]["axis"] == -1
    assert ulpwise.shell(record["replay"]).returncode == 1


def test_a_pass_says_how_much_it_held_and_how_tightly(ulpwise, capture):
    [output] = ulpwise.records("check", capture())[0]["outputs"]
    assert output["held_share"] == 1 and 2**-24 < output["held_to"] < 1e-5
    text = ulpwise("check", capture()).stdout
    assert f": y was checked to a relative error of {output['held_to']:.2g}" in text


def test_flags_override_metadata_and_names_may_be_in_any_case(ulpwise, capture):
    name = capture(Log=" TRUE ", format="pt")
    ulpwise("check", name, status=1)
    ulpwise("check", name, "--log", "false")


def test_bad_files_get_one_line_with_the_file_and_the_cause(ulpwise, capture, tmp_path):
    whole = (tmp_path / capture()).read_bytes()
    for length in (0, 5, 40, len(whole) - 1):
        (tmp_path / "cut").write_bytes(whole[:length])
        assert ulpwise.refusal("check", "cut").startswith("ulpwise: cut: ")
        assert "truncated" in ulpwise.refusal("check", "cut")
    assert "missing tensor 'y'" in ulpwise.refusal("check", capture(tensors={"x": X}))
    assert "did you mean 'axis'" in ulpwise.refusal("check", capture(axsi="0"))
    assert "has shape [3, 50]" in ulpwise.refusal("check", capture(tensors={"x": X, "y": Y[:3]}))
    assert "format 1" in ulpwise.refusal("check", capture(ulpwise_format="2"))
    assert "No such file" in ulpwise.refusal("check", "absent")
    records = ulpwise.records("check", "absent", capture(), status=2)
    assert [record["outcome"] for record in records] == ["inconclusive", "pass"]


def test_numpy_files_and_raw_dumps(ulpwise, tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(X))
    np.save(tmp_path / "y.npy", Y.astype(">f4"))
    ulpwise("check", "--x", "x.npy", "--y", "y.npy")
    narrow = Y.astype(ml_dtypes.bfloat16)
    np.save(tmp_path / "void.npy", narrow)
    narrow.tofile(tmp_path / "y.raw")
    assert "--y-type" in ulpwise.refusal("check", "--x", "x.npy", "--y", "void.npy")
    ulpwise("check", "--x", "x.npy", "--y", "void.npy", "--y-type", "bf16")
    raw = ("check", "--x", "x.npy", "--y", "y.raw", "--dtype", "bf16", "--y-shape")
    ulpwise(*raw, "6x50")
    assert "truncated" in ulpwise.refusal(*raw, "6x51")


def test_reference_writes_golden_data_and_spares_its_input(ulpwise, capture, tmp_path):
    name = capture(tensors={"x": X})
    for precision in ("fp64", "mpfr"):
        ulpwise("reference", name, "--out", "golden", "--precision", precision)
        np.testing.assert_array_equal(load_file(tmp_path / "golden")["y"], Y)
    assert "would be lost" in ulpwise.refusal("reference", name, "--out", name)


def test_the_gate_picks_which_verdict_sets_the_exit_status(ulpwise, capture):
    loose = capture("loose", {"x": X, "y": Y * np.float32(1.001)})
    for gate, of_loose, of_right in [("budget", 1, 0), ("tolerance", 0, 1), ("both", 1, 1)]:
        ulpwise("check", loose, "--rtol", 0.01, "--gate", gate, status=of_loose)
        [record] = ulpwise.records("check", capture(), "--atol", 0, "--gate", gate, status=of_right)
        assert (record["outcome"], record["tolerance"]["outcome"]) == ("pass", "fail")
    assert "needs --atol" in ulpwise.refusal("check", loose, "--gate", "both")


def test_nothing_judged_is_not_a_success(ulpwise, capture):
    empty = capture("empty", {"x": X[:0], "y": Y[:0]})
    ulpwise("check", empty, status=3)
    assert "not green: " in ulpwise("check", empty, capture(), status=3).stdout
