"""How CMake finds ROCm. Nothing is built. .ci/compile-hip makes the toolchain and sets HIPFLAGS."""

import os
import subprocess
from pathlib import Path

import pytest

ROCM = Path(os.environ["ULPWISE_HIP_BUILD"]) / "rocm"
PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(finding NONE)
set(ULPWISE_CUDA OFF)
include({Path(__file__).parents[2]}/cmake/gpu.cmake)
file(WRITE found "${{ULPWISE_HIP}} ${{CMAKE_HIP_COMPILER}} ${{CMAKE_HIP_ARCHITECTURES}}")
"""
FIVE_CHIPS = "gfx90a;gfx942;gfx950;gfx1100;gfx1201"


@pytest.fixture
def configured(tmp_path):
    """Whether hip is on, its compiler and its chips; and CMake's warnings."""
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)

    def configure(*options, **variables):
        others = {name: value for name, value in os.environ.items() if name != "ROCM_PATH"}
        words = ["cmake", "-G", "Ninja", "-B", "build", *options]
        done = subprocess.run(
            words, cwd=tmp_path, env=others | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return (tmp_path / "found").read_text().split(), done.stderr

    return configure


def test_rocm_path_is_enough_and_a_wheel_gets_five_chips(configured):
    found, _ = configured("-DULPWISE_ALL_CHIPS=ON", ROCM_PATH=str(ROCM))
    assert found == ["ON", f"{ROCM}/bin/clang++", FIVE_CHIPS]


def test_hipconfig_is_enough_and_named_chips_stand(configured, tmp_path):
    hipconfig = tmp_path / "hipconfig"
    hipconfig.write_text(f'#!/bin/sh\n[ "$1" = --rocmpath ] && echo {ROCM}\n')
    hipconfig.chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    found, _ = configured("-DCMAKE_HIP_ARCHITECTURES=gfx942", PATH=path)
    assert found == ["ON", f"{ROCM}/bin/clang++", "gfx942"]


def test_a_rocm_that_is_only_a_runtime_leaves_hip_out_and_says_so(configured, tmp_path):
    found, warnings = configured(ROCM_PATH=str(tmp_path))
    assert found[0] == "OFF" and "compiles no HIP" in " ".join(warnings.split())
