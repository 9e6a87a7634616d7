"""What a user does, in other folders, with a copy that was installed and then moved."""

import json
import re
import shutil
import subprocess

import pytest
from manual import ROOT, blocks_of


def run(*words, cwd=None, status=0):
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout + done.stderr


def build_project(folder, *options):
    run("cmake", "-S", folder, "-B", folder / "out", "-G", "Ninja", *options)
    run("cmake", "--build", folder / "out", "--parallel", 2)
    return folder / "out"


@pytest.fixture
def ulpwise(ulpwise, prefix):
    ulpwise.path = prefix / "bin/ulpwise"
    return ulpwise


@pytest.fixture
def plugin(prefix, build_plugin):
    source = ROOT / "tests/outside/plugin.c"
    return lambda *macros: build_plugin(source, *macros, include=prefix / "include")


def test_only_the_public_headers_are_installed(prefix):
    names = """contract error formula gpu gtest kernel operation oracle plugin problem report suite
        tensor type verdict"""
    assert sorted(path.stem for path in (prefix / "include").rglob("*.h*")) == names.split()


def test_the_oracle_alone_comes_from_git_inside_another_project(tmp_path):
    lists = f"""cmake_minimum_required(VERSION 3.22)
        project(mine CXX)
        include(FetchContent)
        set(ULPWISE_ORACLE_ONLY ON)
        FetchContent_Declare(ulpwise GIT_REPOSITORY {ROOT.as_uri()} GIT_TAG HEAD)
        FetchContent_MakeAvailable(ulpwise)
        add_executable(mine main.cpp)
        target_link_libraries(mine PRIVATE ulpwise::oracle ulpwise::reports)"""
    (tmp_path / "CMakeLists.txt").write_text(lists)
    [main] = [block for block in blocks_of(ROOT / "README.md") if block.file == "main.cpp"]
    (tmp_path / "main.cpp").write_text(main.text)
    out = tmp_path / "out"
    run("cmake", "-S", tmp_path, "-B", out, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=None")
    # Building the libraries once more would take minutes, so only the user's file is compiled.
    commands = run("ninja", "-C", out, "-t", "commands", "mine").splitlines()
    [own] = [each for each in commands if each.endswith("main.cpp")]
    run("sh", "-c", own, cwd=out)
    assert set(re.findall(r"libulpwise_(\w+)\.a", commands[-1])) == {"oracle", "reports"}


def test_the_package_takes_the_libraries_that_it_was_built_with(prefix, tmp_path, monkeypatch):
    """And not those of a conda environment that is on the PATH."""
    for name in ("fmt", "yaml-cpp"):
        config = tmp_path / f"conda/lib/cmake/{name}/{name}-config.cmake"
        config.parent.mkdir(parents=True)
        config.write_text('message(FATAL_ERROR "another version")')
    monkeypatch.setenv("PATH", f"{tmp_path}/conda/bin", prepend=":")
    lists = """cmake_minimum_required(VERSION 3.22)
        project(mine CXX)
        find_package(ulpwise REQUIRED COMPONENTS host)"""
    (tmp_path / "CMakeLists.txt").write_text(lists)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}")


def test_the_examples_under_ctest(ulpwise, prefix, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    gpu = ["-DGPU=CUDA", "-DCMAKE_CUDA_ARCHITECTURES=90"] if shutil.which("nvcc") else []
    out = build_project(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", *gpu)
    monkeypatch.setenv("ULPWISE_ALLOW_NO_GPU", "1")
    text = run("ctest", "--test-dir", out, "-j2")
    assert re.search(r"Smoke.*Passed", text) and re.search(r"Smoke.*Skipped", text)
    assert re.search(r"Fused.*hidden_257.*Passed", text)
    assert re.search(r"fused_on_host\.sizes-.*hidden=257.*Passed", text)
    assert not gpu or "code_object_softmax.softmax-" in text

    plugin = "--plugin", out / "libfused_on_host.so"
    text = ulpwise("run", *plugin, "--variant", "thraeds:64,threads:100", status=3).stdout
    assert "2 declined" in text
    ulpwise("sweep", "magnitude", *plugin, "--out", "before")
    for file, right, wrong in (
        ("googletest/softmax_test.cpp", "j < n; ++j) sum", "j < n - 1; ++j) sum"),
        ("fused/kernel.hip", "(n) + eps)", "(n) + (blockDim.x < 128 ? 0 : eps))"),
    ):
        (tmp_path / file).write_text((tmp_path / file).read_text().replace(right, wrong))
    run("cmake", "--build", out, "--parallel", 2, "--target", "softmax_test", "fused_on_host")
    text = run(out / "softmax_test", status=1)
    assert "times the error budget" in text and "run in process" in text

    # A pull request that drops eps in the narrower variants.
    text = run("ctest", "--test-dir", out, "-R", "fused_on_host", status=8)
    assert re.search(r"magnitude=0\.015625.*Failed", text) and "example-" in text
    ulpwise("sweep", "magnitude", *plugin, "--out", "after", status=1)
    ulpwise("compare", "before", "after", "--out", "change.md", status=1)
    assert "--magnitude" in (tmp_path / "change.md").read_text()
    flags = "--magnitude", "2^-9", "--variant", "all", "--shrink", "--save-failures", "failures"
    [record] = ulpwise.records("run", *plugin, *flags, status=1)
    outcomes = {each["name"]: each["outcome"] for each in record["variants"]}
    assert (outcomes["threads:32"], outcomes["threads:128"]) == ("fail", "pass")
    assert "eps" in record["evidence"][0] and ulpwise.shell(record["replay"]).returncode == 1
    ulpwise("check", *(tmp_path / "failures").iterdir(), status=1)


def test_a_suite_in_ctest_skips_only_what_may_go_unjudged(prefix, tmp_path):
    shutil.copy(ROOT / "tests/outside/plugin.c", tmp_path)
    lists = """cmake_minimum_required(VERSION 3.22)
        project(mine C CXX)
        enable_testing()
        find_package(ulpwise REQUIRED)
        foreach(target host hip)
          add_library(${target} MODULE plugin.c)
          target_compile_definitions(${target} PRIVATE TARGET="${target}")
          target_link_libraries(${target} ulpwise::plugin m)
          ulpwise_add_suite(${target} SUITE smoke PLUGIN ${target} LABELS on-${target}
                            ARGS --dtype fp32 --device 999)
        endforeach()
        ulpwise_add_suite(none SUITE smoke PLUGIN host LABELS none ARGS --dtype fp16)
        ulpwise_add_suite(pinned SUITE smoke PLUGIN host BASELINE old LABELS pinned
                          ARGS --dtype fp32)"""
    (tmp_path / "CMakeLists.txt").write_text(lists)
    out = build_project(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")

    def ctest(label, status=0):
        return run("ctest", "--test-dir", out, "-L", label, status=status)

    text = ctest("on-host")
    assert "Passed" in text and "Skipped" in text and "-dtype=fp32" in text
    for label in ("none", "on-hip"):
        assert "Skipped" not in ctest(label, status=8)

    words = ("smoke", "--kernel", "softmax", "--dtype", "fp32", "--target", "host", "--json")
    records = run(prefix / "bin/ulpwise", "run", *words).replace('el":"softmax"', 'el":"plain-c"')
    (tmp_path / "old").write_text("\n".join(re.findall(r"^{.*", records, re.MULTILINE)))
    text = ctest("pinned", status=8)
    assert "Passed" in text and "Skipped" not in text

    build_project(tmp_path, "-DULPWISE_ALLOW_NO_GPU=ON")
    text = ctest("on-hip")
    assert "Passed" not in text and "Skipped" in text


def test_a_plugin_gets_suites_sweeps_guards_and_isolation(ulpwise, plugin):
    records = ulpwise.records("run", "smoke", "--plugin", plugin())
    assert {r["outcome"] for r in records} == {"pass", "declined"} and records[0][
        "kernel"
    ] == "plain-c"
    assert records[0]["contract"] == {"clauses": ["flush-subnormals"], "arch": ""}
    assert "passes from" in ulpwise("sweep", "magnitude", "--plugin", plugin()).stdout
    crashes = ulpwise.records(
        "run", "--plugin", plugin("-DOVERRUN=1"), "--dtype", "fp32", "--cols", "64,128", status=1
    )
    assert [r["causes"][0] for r in crashes] == ["memory-fault"] * 2
    assert (
        json.loads(ulpwise.shell(crashes[0]["replay"] + " --json").stdout)["outcome"] == "crashed"
    )


def test_a_wrong_plugin_gets_a_clear_message(ulpwise, plugin):
    assert "version 7" in ulpwise.refusal("run", "smoke", "--plugin", plugin("-DVERSION=7"))
    assert "no symbol 'ulpwise_plugin'" in ulpwise.refusal(
        "run", "smoke", "--plugin", plugin("-Dulpwise_plugin=other")
    )
    assert "No such file" in ulpwise.refusal("run", "smoke", "--plugin", "absent.so")
    assert "runs on 'host'" in ulpwise.refusal(
        "run", "smoke", "--plugin", plugin(), "--target", "cuda"
    )
