import json

import pytest

HOST = ("--target", "host")


def bringup(ulpwise, *words, status=0):
    result = json.loads(ulpwise("bringup", "--json", *HOST, *words, status=status).stdout)
    return [step["outcome"] for step in result["steps"]], result["profile"]


@pytest.mark.parametrize(
    ("unit", "lanes", "fp8", "facts"),
    [
        ("hopper", 32, "ocp", (16, 25, "toward-zero", False, True)),
        ("cdna3", 64, "fnuz", (8, 24, "nearest", True, True)),
        ("cdna2", 64, "", (4, 23, "nearest", False, False)),
    ],
)
def test_the_probes_recover_each_model(ulpwise, unit, lanes, fp8, facts):
    flushes = not facts[-1]
    steps, profile = bringup(
        ulpwise, "--matrix-unit", unit, "--wave-size", lanes, status=int(flushes)
    )
    assert steps == ["pass"] * 4 + (["fail", "blocked"] if flushes else ["pass"] * 2)
    names = (
        "products_per_block",
        "fraction_bits",
        "rounding",
        "addend_rounded_down",
        "keeps_subnormals",
    )
    for dtype in ("fp16", "bf16"):
        assert tuple(profile["matrix_units"][dtype][name] for name in names) == facts
    assert profile["fp8"] == fp8


@pytest.mark.parametrize(
    ("defect", "step"),
    [("truncating-conversion", 3), ("flush-subnormals", 4), ("poor-exp2", 4), ("swapped-lanes", 5)],
)
def test_a_planted_defect_fails_its_own_step(ulpwise, defect, step):
    steps, _ = bringup(ulpwise, "--device-defect", defect, status=1)
    assert [i + 1 for i, outcome in enumerate(steps) if outcome == "fail"] == [step]
    assert steps[-1] == "blocked"


def test_a_profile_excuses_only_what_was_accepted_by_name(ulpwise, tmp_path):
    unit = ("--matrix-unit", "cdna2")
    flushing = (
        "run",
        "--kernel",
        "gemm",
        "--dtype",
        "fp16",
        "--inputs",
        "subnormal",
        *unit,
        "--profile",
        "p/profile.json",
    )
    assert (
        "--accept flush-subnormals"
        in ulpwise("bringup", *HOST, *unit, "--out", "p", status=1).stdout
    )
    assert ulpwise.records(*flushing, status=1)[0]["causes"][0] == "flush-subnormals"
    assert bringup(ulpwise, *unit, "--out", "p", "--accept", "flush-subnormals")[0][4:] == [
        "accepted",
        "pass",
    ]
    [record] = ulpwise.records(*flushing, status=3)
    assert record["contract"] == {"clauses": ["flush-subnormals"], "arch": "gfx90a@0.25"}
    assert "4 products a block" in (tmp_path / "p/bringup.md").read_text()
    assert "4 products a block" in (tmp_path / "p/index.html").read_text()
    assert "not a device profile" in ulpwise.refusal(*flushing[:-1], "p/bringup.md")


def test_with_no_gpu_it_says_why_and_does_not_fall_back(ulpwise):
    text = ulpwise("bringup", "--device", 999, status=1).stdout
    assert (
        "target hip cannot run" in text and "--target host" in text and text.count("blocked") == 5
    )
