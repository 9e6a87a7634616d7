import json

import pytest

HOST = ("--target", "host")


def bringup(ulpwise, *words, status=0):
    result = json.loads(ulpwise("bringup", "--json", *HOST, *words, status=status).stdout)
    return [step["outcome"] for step in result["steps"]], result["profile"]


FACTS = (
    "products_per_block",
    "fraction_bits",
    "rounding",
    "addend_rounded_down",
    "keeps_subnormals",
    "exact_on_integers",
)


@pytest.mark.parametrize(
    ("unit", "lanes", "fp8", "bf16", "others"),
    [
        (
            "cdna3",
            64,
            "fnuz",
            (8, 24, "nearest", True, True, True),
            {"e5m2fnuz": (16, 24), "tf32": (4, 24)},
        ),
        ("rdna3", 32, "", (2, 24, "nearest", False, False, False), {}),
    ],
)
def test_the_probes_recover_each_model_and_what_is_published_is_no_deviation(
    ulpwise, unit, lanes, fp8, bf16, others
):
    steps, profile = bringup(ulpwise, "--matrix-unit", unit, "--wave-size", lanes)
    assert steps == ["pass"] * 6 and profile["fp8"] == fp8 and not profile["deviations"]
    units = profile["matrix_units"]
    assert tuple(units["bf16"][name] for name in FACTS) == bf16
    assert units["fp16"]["keeps_subnormals"]
    for dtype, facts in others.items():
        assert tuple(units[dtype][name] for name in FACTS[:2]) == facts


@pytest.mark.parametrize(
    ("defect", "step"),
    [("truncating-conversion", 3), ("flush-subnormals", 4), ("poor-exp2", 4), ("swapped-lanes", 5)],
)
def test_a_planted_defect_fails_its_own_step(ulpwise, defect, step):
    steps, _ = bringup(ulpwise, "--device-defect", defect, status=1)
    assert [i + 1 for i, outcome in enumerate(steps) if outcome == "fail"] == [step]
    assert steps[-1] == "blocked"


def test_a_profile_excuses_only_what_was_accepted_by_name(ulpwise, tmp_path):
    defect = ("--device-defect", "truncating-conversion")
    run = ("run", *HOST, "--kernel", "gemm", *defect, "--profile", "p/profile.json")
    advice = ulpwise("bringup", *HOST, *defect, "--out", "p", status=1).stdout
    assert "--accept truncating-conversion" in advice
    assert ulpwise.records(*run, status=1)[0]["outcome"] == "fail"
    steps, profile = bringup(ulpwise, *defect, "--out", "p", "--accept", "truncating-conversion")
    assert steps[2:] == ["accepted", "pass", "pass", "pass"] and profile["fp8"] == "ocp"
    for dtype, sizes in {"fp16": (16, 25), "e4m3": (32, 13), "tf32": (8, 25)}.items():
        hopper = tuple(profile["matrix_units"][dtype][name] for name in FACTS)
        assert hopper == (*sizes, "toward-zero", False, True, True)
    [record] = ulpwise.records(*run)
    assert "truncated-output" in record["contract"]["clauses"]
    assert record["contract"]["arch"] == "sm_90@0.625"
    assert "16 products a block" in (tmp_path / "p/bringup.md").read_text()
    assert "16 products a block" in (tmp_path / "p/index.html").read_text()
    assert "not a device profile" in ulpwise.refusal(*run[:-1], "p/bringup.md")


def test_a_node_says_which_device_differs_and_at_which_step(ulpwise, tmp_path):
    words = ("--device", "0,3", "--device-defect", "truncating-conversion:3", "--out", "p")
    words += ("--matrix-unit", "cdna2", "--wave-size", 64)
    result = json.loads(ulpwise("bringup", "--json", *HOST, *words, status=1).stdout)
    assert [each["outcome"] for each in result["devices"]] == ["pass", "fail"]
    banner, own, first, *_ = result["summary"]
    assert (
        banner == "Bring-up failed on 1 of 2 devices: device 3 at step 3, Conversions"
        and result["index"] == 3
    )
    assert "at step 3, Conversions: fp32 to" in own and first.startswith(
        "device 3 differs in fp32 to"
    )
    assert f"<h1>{banner}</h1>" in (tmp_path / "p/index.html").read_text()
    assert json.loads((tmp_path / "p/profile-3.json").read_text())["deviations"]
    sound = json.loads((tmp_path / "p/profile.json").read_text())
    units = sound["matrix_units"]
    assert tuple(units["bf16"][name] for name in FACTS) == (4, 23, "nearest", False, False, True)
    assert not (sound["deviations"] or sound["fp8"] or units["fp16"]["keeps_subnormals"])


def test_with_no_gpu_it_says_why_and_does_not_fall_back(ulpwise):
    text = ulpwise("bringup", "--device", 999, status=1).stdout
    assert (
        "target hip cannot run" in text and "--target host" in text and text.count("blocked") == 5
    )
