"""The target hip's host code, on stand_in.cpp. No device code runs. .ci/compile-hip builds both."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

HIP_BUILD = Path(os.environ["ULPWISE_HIP_BUILD"])
PLUGIN = Path(__file__).parents[1] / "outside/plugin.c"
CASES = ("--target", "hip", "--dtype", "fp32", "--rows", "3,4", "--cols", "5,64,3000")
ONE_GEMM = ("run", "--target", "hip", "--kernel", "gemm")


@pytest.fixture
def on(ulpwise, tmp_path):
    """Runs the program, beside the worker for hip, on a stand-in with these settings."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ulpwise-worker-hip").symlink_to(HIP_BUILD / "ulpwise-worker-hip")
    (tmp_path / "bin/ulpwise-worker-host").symlink_to(ulpwise.path.parent / "ulpwise-worker-host")
    ulpwise.path = shutil.copy(ulpwise.path, tmp_path / "bin")

    def run(settings, *words, status=0):
        stand_in = {"LD_PRELOAD": str(HIP_BUILD / "stand_in.so"), "STAND_IN": settings}
        return ulpwise(*words, status=status, env=os.environ | stand_in)

    return run


@pytest.fixture
def softmax(build_plugin):
    return lambda *flags: ("run", "--plugin", build_plugin(PLUGIN, '-DTARGET="hip"', *flags))


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_sound_kernel_passes_between_guard_pages_on_mappings_that_are_reused(
    on, softmax, tmp_path
):
    done = on("log=log", *softmax(), *CASES)
    assert "on hip (a stand-in): 6 passed" in done.stdout and "margins" not in done.stdout
    assert (tmp_path / "log").read_text().count("map") < 20
    overrun = records(on("", *softmax("-DOVERRUN=4"), *CASES, "--json", status=1))
    assert {record["causes"][0] for record in overrun} == {"memory-fault"}


@pytest.mark.parametrize("lack", ["no_virtual_memory", "broken_mapping", "silent_mapping=0"])
def test_without_virtual_memory_margins_stand_in_and_it_says_so_once(on, softmax, lack):
    text = on(lack, *softmax(), *CASES).stdout
    assert "6 passed" in text and text.count("poisoned margins") == 1
    overrun = records(on(lack, *softmax("-DOVERRUN=4"), *CASES, "--json", status=1))
    assert all("out-of-bounds-write" in record["causes"] for record in overrun)
    # The refusal must not be left as the last error, for the next launch to be blamed.
    [record] = records(on(lack, *ONE_GEMM, "--json", status=1))
    assert record["causes"][0] == "never-written"


def test_stores_that_a_fresh_mapping_loses_are_not_blamed_on_the_kernel(on, softmax):
    assert "6 passed" in on("chip=gfx1201 lost_ms=40", *softmax(), *CASES).stdout


@pytest.mark.parametrize("settings", ["", "no_virtual_memory"])
def test_a_case_with_no_memory_left_is_inconclusive_and_the_next_one_runs(on, softmax, settings):
    words = (*softmax(), "--target", "hip", "--dtype", "fp32", "--cols", 1000, "--json")
    large, small = records(on(f"{settings} bytes=2000000", *words, "--rows", "1000,3", status=3))
    assert (large["outcome"], small["outcome"]) == ("inconclusive", "pass")
    assert "out of memory" in large["reason"]


def test_a_later_mapping_that_fails_in_silence_costs_only_its_case(on, softmax):
    words = (*softmax(), "--target", "hip", "--dtype", "fp32", "--cols", 1000, "--json")
    large, small = records(on("silent_mapping=2000000", *words, "--rows", "1000,3", status=3))
    assert (large["outcome"], small["outcome"]) == ("inconclusive", "pass")
    assert "allowing access" in large["reason"]


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_each_chip_has_code_and_gets_its_own_budgets(on, chip):
    [record] = records(on(f"chip={chip}", *ONE_GEMM, "--json", status=1))
    assert (record["causes"][0], record["contract"]["arch"]) == ("never-written", chip)


@pytest.mark.parametrize("kernel", ["softmax", "attention-decode", "gemm", "rms-norm-backward"])
def test_kernels_are_launched_as_the_runtime_allows(on, tmp_path, kernel):
    words = ("run", "smoke", "--target", "hip", "--kernel", kernel, "--dtype", "bf16", "--json")
    outcomes = Counter(record["outcome"] for record in records(on("log=log", *words, status=1)))
    assert outcomes["crashed"] == 0
    assert (tmp_path / "log").read_text().count("launch") >= outcomes["fail"] > 0


def test_a_build_without_code_for_the_chip_says_how_to_get_it(on):
    message = on("chip=gfx1030", *ONE_GEMM, status=2).stderr
    assert "no code for gfx1030" in message and "CMAKE_HIP_ARCHITECTURES" in message
    text = on("chip=gfx1030", "bringup", "--target", "hip", status=1).stdout
    assert "Rebuild with gfx1030" in text and text.count("blocked") == 5


@pytest.mark.parametrize("fault", ["error", "abort"])
def test_a_fault_in_a_launch_crashes_its_case_and_the_run_goes_on(on, fault):
    both = records(on(f"fault={fault}", *ONE_GEMM, "--m", "8,9", "--json", status=1))
    assert [(each["outcome"], each["causes"]) for each in both] == [
        ("crashed", ["memory-fault"])
    ] * 2
