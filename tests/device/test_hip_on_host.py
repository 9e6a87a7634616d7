"""A user's HIP source, built for `host` and judged as a plug-in."""

import subprocess
from pathlib import Path

import pytest

HEADERS = Path(__file__).parents[2] / "device/hip_on_host/include"


@pytest.fixture
def block_softmax(ulpwise, build):
    def record(mistake, *flags, status, name="block_softmax"):
        words = ("--plugin", build / f"tests/device/lib{name}.so", "--dtype", "fp32")
        words += ("--rows", 9, "--cols", 700, "--variant", f"mistake:{mistake}", *flags)
        [only] = ulpwise.records("run", *words, status=status)
        return only

    return record


def test_the_example_is_judged(ulpwise, build):
    records = ulpwise.records(
        "run", "smoke", "--plugin", build / "tests/device/libexample_on_host.so"
    )
    assert {record["outcome"] for record in records} == {"pass", "declined"}


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_missing_barrier_fails(block_softmax, wave_size, seed):
    flags = ("--wave-size", wave_size, "--order-seed", seed)
    assert block_softmax(0, *flags, status=0)["outcome"] == "pass"
    for mistake in (1, 2):
        assert block_softmax(mistake, *flags, status=1)["outcome"] == "fail"


def test_a_kernel_for_waves_of_32_fails_at_64(block_softmax):
    assert block_softmax(3, status=0)["outcome"] == "pass"
    assert block_softmax(3, "--wave-size", 64, status=1)["outcome"] == "fail"
    assert block_softmax(0, status=0, name="block_softmax_64")["outcome"] == "pass"
    assert block_softmax(3, status=1, name="block_softmax_64")["outcome"] == "fail"


def test_too_little_dynamic_shared_memory_is_named(block_softmax):
    assert "past its 4 bytes of dynamic shared" in str(block_softmax(4, status=1))


@pytest.mark.parametrize(
    "line, message",
    [
        (
            "int x = __builtin_amdgcn_mov_dpp(0);",
            "cc:2: error: the target host lacks __builtin_amdgcn_mov_dpp",
        ),
        (
            'void f() { asm volatile("s_nop 0"); }',
            "cc:2: error: the target host lacks inline assembly",
        ),
        ("#include <hip/hip_fp8.h>", "the target host lacks <hip/hip_fp8.h>"),
        ("int x = hipGraphLaunch(0, 0);", "host, which lacks any part of HIP"),
        ("__global__ void f() { __shared__ int (*p)[2]; }", "lacks this form of __shared__"),
        ("void f() { f<<<1, 1(); }", "cc:2: error: what starts at '<' does not end"),
    ],
)
def test_what_it_lacks_is_a_compile_error(build, tmp_path, line, message):
    source = tmp_path / "mine.on-host.cc"
    source.write_text(f"#include <hip/hip_runtime.h>\n{line}\n")
    words = [build / "ulpwise-hip-on-host", "c++", "-std=c++17", f"-I{HEADERS}"]
    words += [f"-I{build}/device/hip_on_host/include", "-o", tmp_path / "mine.o", "-c", source]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 1 and message in done.stderr, done.stderr
