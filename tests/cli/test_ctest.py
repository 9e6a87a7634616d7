"""ulpwise_add_suite, in a project that needs no compiler. A script stands for the program, and
notes each start."""

import json
import re
import subprocess
from pathlib import Path

import pytest

MODULE = Path(__file__).parents[2] / "cmake/ulpwise-suites.cmake"


@pytest.fixture
def ctest(ulpwise, tmp_path):
    program = tmp_path / "program"
    program.write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/starts\nexec {ulpwise.path} "$@"\n')
    program.chmod(0o755)
    (tmp_path / "s.yaml").write_text(
        "cases: [{op: gemm, m: 4, n: 4, k: [32, 64, 70], dtype: [bf16, fp64], expect: anything}]"
    )
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.22)
        project(mine NONE)
        enable_testing()
        add_executable(ulpwise::ulpwise IMPORTED)
        set_target_properties(ulpwise::ulpwise PROPERTIES IMPORTED_LOCATION {program})
        include({MODULE})
        ulpwise_add_suite(mine SUITE s.yaml KERNEL gemm+dropped-tail PARTS 2 ARGS --target host)""")
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "a build"], check=True)

    def run(*words):
        (tmp_path / "starts").write_text("")
        command = ["ctest", "--test-dir", tmp_path / "a build", "--output-on-failure", *words]
        text = subprocess.run(command, capture_output=True, text=True).stdout
        outcomes = re.findall(r"#\d+: mine\.\S*dtype=\S+ .*(Passed|Failed|Skipped|Not Run)", text)
        starts = (tmp_path / "starts").read_text().splitlines()
        return sorted(outcomes), [each for each in starts if "--test list" not in each], text

    return run


def test_each_case_is_a_test_and_only_the_parts_start_the_program(ctest):
    outcomes, starts, text = ctest()
    assert outcomes == ["Failed", "Passed", "Passed", "Skipped", "Skipped", "Skipped"]
    assert len(starts) == 2 and text.count("cause    dropped-tail") == 1


def test_no_answer_serves_twice(ctest):
    outcomes, starts, _ = ctest("-R", "bf16-k=32", "--repeat", "until-fail:2")
    assert outcomes == ["Passed"] * 2 and "--answers" not in starts[-1]
    outcomes, starts, _ = ctest("-R", "bf16-k=70", "--fixture-exclude-any", ".*")
    assert outcomes == ["Failed"] and len(starts) == 1


def test_each_part_takes_a_gpu_of_the_resource_file(ctest, tmp_path):
    gpus = {"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": "5"}]}]}
    (tmp_path / "gpus.json").write_text(json.dumps(gpus))
    assert "--device 5 " in ctest("--resource-spec-file", tmp_path / "gpus.json")[2]
