"""A run is green if nothing failed, all that was named was judged, and each kernel was judged."""

import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import save_file

HOST = ("--target", "host")
SOURCE = Path(__file__).with_name("stateful_plugin.c")
TILE = ("--kernel", "softmax-tile")  # It takes rows of up to 256.
EASY = "{name: easy, op: softmax, rows: 1, cols: 5}"
LONG = "name: long, op: softmax, rows: 1, cols: 300"


@pytest.fixture
def judge(ulpwise, tmp_path):
    """Runs, and requires each form of the stored results to say the same as the run."""

    def run(*words, status, suite=None):
        if suite is not None:
            (tmp_path / "s.yaml").write_text(suite)
            words = ("s.yaml", *words)
        text = ulpwise("run", *words, *HOST, "--out", "out", status=status).stdout
        junit = ulpwise("report", "out", "--format", "junit", status=status).stdout
        counts = ElementTree.fromstring(junit)[0]
        assert ((counts.get("failures"), counts.get("errors")) == ("0", "0")) == (status == 0)
        assert ("ulpwise: Passed" in (tmp_path / "out/index.html").read_text()) == (status == 0)
        assert status != 3 or "not green: " in text
        return text

    return run


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--cols 5,300", 3),
        ("--cols 5 --cols 300", 3),
        ("--cols 300 --cols 5", 3),
        ("--cols 5,300 --expect inconclusive", 3),
        ("--cols 5,300 --expect anything", 0),
        ("--cols 5,300 --expect anything --strict", 3),
        ("--cols 300 --expect anything", 3),
        ("--cols 5,0", 3),
        ("--cols 5,0 --expect inconclusive", 0),
        ("--cols 5 --atol 1e-30", 1),
        ("--cols 5 --atol 1e-30 --gate budget", 0),
    ],
)
def test_cases_from_flags(judge, flags, status):
    judge(*flags.split(), *TILE, "--rows", 1, "--dtype", "fp32", status=status)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--dtype fp16", 0, " declined"),
        ("--dtype fp16 --strict", 3, "accepts no declined case"),
        ("--dtype fp16,e4m3", 3, "softmax-tile was judged on no case with dtype=e4m3"),
        ("--dtype fp16,e4m3 --expect anything", 0, " declined"),
    ],
)
def test_cases_that_ulpwise_chose(judge, flags, status, words):
    assert words in judge("smoke", *flags.split(), *TILE, status=status)


def test_each_kernel_must_be_judged(judge):
    flags = ("--kernel", "softmax", *TILE, "--rows", 1, "--cols", 300, "--expect", "anything")
    assert "softmax-tile was judged on no case" in judge(*flags, status=3)


@pytest.mark.parametrize(
    ("group", "more", "status"),
    [
        (LONG, "", 3),
        (LONG + ", expect: declined", "", 0),
        (LONG, "expect: anything", 0),
        (LONG, "known_failures: [{name: long, reason: r}]", 3),
        (LONG, "known_failures: [{cols: 300, outcome: declined, reason: r}]", 0),
        (LONG + ", kernels: softmax", "", 0),
        (LONG + ", kernels: sofmax", "", 3),
        (LONG + ", kernels: mine", "kernels: [mine]", 0),
        ("op: gemm", "", 3),
        ("op: gemm, kernels: softmax-tile", "", 3),
        ("op: gemm, kernels: [softmax-tile, gemm]", "", 0),
        ("op: softmax, shape: [2, 3]", "", 3),
        ("op: softmax, cols: 7", "tolerances: {e4m3: {atol: 1}}", 3),
        ("op: softmax, cols: 7, atol: 0", "", 1),
    ],
)
def test_cases_from_a_suite(judge, group, more, status):
    judge(*TILE, suite=f"cases: [{EASY}, {{{group}}}]\n{more}", status=status)


def test_what_is_left_out_on_purpose_is_not_missed(judge):
    suite = f"cases: [{EASY}, {{name: other, op: gemm}}]"
    judge(*TILE, "--op", "softmax", suite=suite, status=0)
    judge(*TILE, "--only", "easy", suite=suite, status=0)
    judge(*TILE, "--only", "easy,other", suite=suite, status=3)


def test_a_green_run_that_was_mostly_declined_says_so(judge, ulpwise):
    text = judge(*TILE, "--rows", 1, "--cols", "256..258", "--expect", "anything", status=0)
    assert "ONLY 1 of 3 cases were judged" in text and "2 declined: " in text
    assert "Passed, but mostly not judged" in ulpwise("report", "out").stdout


@pytest.mark.parametrize(("outcome", "status"), [("fail", 1), ("[fail, crashed]", 0)])
def test_a_known_failure_excuses_a_crash_only_if_it_says_so(judge, build_plugin, outcome, status):
    plugin = build_plugin(SOURCE, "-DFACTOR=(n > 5 ? (__builtin_trap(), 0) : 1)")
    suite = f"cases: [{EASY}, {{{LONG}}}]\n"
    suite += f"known_failures: [{{name: long, outcome: {outcome}, reason: r}}]"
    judge("--plugin", plugin, "--dtype", "fp32", suite=suite, status=status)


def test_every_plugin_runs_and_no_other_flag_is_dropped(ulpwise, build_plugin):
    wrong, sound = build_plugin(SOURCE, "-DFACTOR=2", name="a.so"), build_plugin(SOURCE)
    words = ("run", "--dtype", "fp32", "--cols", 5, "--plugin", wrong, "--plugin", sound)
    records = ulpwise.records(*words, status=1)
    assert [(r["kernel"], r["outcome"]) for r in records] == [
        ("mine", "fail"),
        ("mine+./mine.so", "pass"),
    ]
    assert "--atol is given more than once" in ulpwise.refusal(*words, "--atol", 0, "--atol", 1)
    assert "a --plugin of its own" in ulpwise.refusal("run", "--plugin", wrong, sound)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("./rocblas-bench -f gemv -r f16_r", 3),
        ("hipblaslt-bnch -m 8 -n 8 -k 8", 3),
        ("cd build && ckProfiler gemm 1 0 1 8 8 8", 3),
        ("- {rocblas_function: rocblas_sgemm, M: 8, N: 8, K: 8}", 3),
        ("- {function: matmul, M: 8, N: 8, K: 8", 3),
        ("$UNSET -m 8 -n 8", 3),
        ("hipblaslt-bench -m $UNSET", 3),
        ("I ran hipblaslt-bench and it failed", 0),
        ("hipblaslt-bench -m 8 --frobnicate 3", 3),
        ("hipblaslt-bench -m 8 --sizem 9", 3),
        ("$ ckProfiler gemm 1 0 1 8 8 8", 3),
        ("me@box:~$ HIP_VISIBLE_DEVICES=0 ckProfiler gemm 1 0 1 8 8 8", 3),
        ("./bin/tile_example_gemm_basic", 3),
        ("./hipblaslt-test --gtest_filter=*matmul*", 3),
        ("Repro #2: hipblaslt-bench -m 8 --frobnicate 3", 3),
        ("bash-5.1 # rocblas-bench -f trsm", 3),
        ("# hipblaslt-bench -m 8 --frobnicate 3", 0),
        ("hipblaslt-bench -m 4 -n 4 -k 4 # --frobnicate 3", 0),
        ("For example, the benchmark fails at 3 of 4 sizes over 128", 0),
        ("To see it, run make -j 8 and then:", 0),
        ("mpirun -n 1 -c 2 hipblaslt-bench -m 4 -n 4 -k 4 2>&1 | tee -a log", 0),
    ],
)
def test_pasted_lines(judge, line, status):
    judge(suite=f"hipblaslt-bench -m 8 -n 8 -k 8\nAnd:\n{line}\n", status=status)


def test_each_quoted_line_is_a_case(judge):
    lines = [f"hipblaslt-bench -m {m} -n 4 -k 4" for m in (3, 4)]
    assert "2 passed" in judge(*lines, status=0)


def test_a_baseline_pins_the_range(judge, ulpwise, tmp_path):
    flags = ("--rows", 1, "--expect", "anything")
    ulpwise("run", "--kernel", "softmax", "--cols", "5,300", *flags, *HOST, "--out", "old")
    results = tmp_path / "old/results.jsonl"
    words = (*TILE, *flags, "--baseline", "old", "--cols")
    assert "the baseline has none of these cases" in judge(*words, 5, status=3)
    results.write_text(results.read_text().replace('"kernel":"softmax"', '"kernel":"softmax-tile"'))
    assert "no-longer-judged: it passed in the baseline, and now is declined" in judge(
        *words, "5,300", status=1
    )
    assert "is not among the cases" in judge(*words, 5, status=1)
    [easy] = ulpwise("run", *words, 5, "--list").stdout.splitlines()
    judge(*words, "5,300", "--case", easy.split()[0], status=0)
    assert "would be lost" in ulpwise.refusal("run", *words, 5, *HOST, "--out", "old")
    results.write_text(results.read_text().replace('"device":"CPU', '"device":"MI300X'))
    assert "runs on the CPU" in judge(*words, 5, "--case", easy.split()[0], status=1)


def test_compare_excuses_only_what_the_old_run_had(ulpwise):
    for out, cols, status in [("short", "5", 0), ("long", "5,300", 3)]:
        ulpwise("run", *TILE, "--rows", 1, "--cols", cols, *HOST, "--out", out, status=status)
    ulpwise("compare", "short", "long", status=3)
    ulpwise("compare", "long", "long")


def test_a_run_that_left_no_result_is_not_lost_among_others(ulpwise, tmp_path):
    ulpwise("run", *TILE, "--rows", 1, "--cols", 5, *HOST, "--out", "out")
    (tmp_path / "died.jsonl").touch()
    assert "holds no result" in ulpwise("report", "out", "died.jsonl", status=3).stderr


@pytest.mark.parametrize(("excused", "status"), [("kernel: mine", 0), ("name: easy", 3)])
def test_known_failures_count_alike_in_a_run_and_in_its_tests(
    judge, ulpwise, build_plugin, excused, status
):
    words = ("--plugin", build_plugin(SOURCE, "-DFACTOR=2"), "--dtype", "fp32")
    words += TILE if status == 0 else ()
    suite = f"cases: [{EASY}]\nknown_failures: [{{{excused}, reason: r}}]"
    judge(*words, suite=suite, status=status)
    case = ulpwise("run", "s.yaml", *words, "--test", "list").stdout.split()[0]
    ulpwise("run", "s.yaml", *words, *HOST, "--test", case, status=status)


def test_every_capture_counts(ulpwise, tmp_path):
    for name, x in [("sound", 0), ("nan", np.nan)]:
        row = np.full((1, 2), x, np.float32)
        save_file({"x": row, "y": row + 0.5}, tmp_path / name, {"op": "softmax"})
    ulpwise("check", "sound", "nan", status=3)
    ulpwise("check", "sound", "nan", "--expect", "inconclusive")
    ulpwise("check", "nan", "--expect", "inconclusive", status=3)
    (tmp_path / "r").write_text(ulpwise("check", "sound", "absent", "--json", status=2).stdout)
    assert "absent: cannot read" in ulpwise("report", "r", status=3).stderr


@pytest.mark.parametrize(
    ("arguments", "is_refused"),
    [
        ("SUITE a KERNEL b BASELINE c LABELS ${unset} ARGS ${unset}", False),
        ("SUITE a SUITE b KERNEL c", True),
        ("SUITE a KERNEL b BASELINE c BASELINE d", True),
        ('SUITE a KERNEL b BASELINE "${unset}"', True),
        ('SUITE a PLUGIN "${unset}" KERNEL b', True),
        ("SUITE a KERNEL b PLUGIN ${unset}", True),
    ],
)
def test_cmake_drops_no_argument(tmp_path, arguments, is_refused):
    (tmp_path / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.22)
        project(mine NONE)
        add_executable(ulpwise::ulpwise IMPORTED)
        set_target_properties(ulpwise::ulpwise PROPERTIES IMPORTED_LOCATION /bin/true)
        include({Path(__file__).parents[2]}/cmake/ulpwise-suites.cmake)
        ulpwise_add_suite(mine {arguments})"""
    )
    words = ["cmake", "-G", "Ninja", "."]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "ulpwise_add_suite(mine)" in done.stderr) == (is_refused, is_refused)


@pytest.mark.parametrize(
    "mistake", ["--plugin absent.so", "--device-defect none-such", "--colls 5", "--baseline absent"]
)
def test_earlier_results_outlive_a_refused_run_and_do_not_pass_for_it(ulpwise, tmp_path, mistake):
    words = ("run", *TILE, *HOST, "--cols", 5, "--out", "out")
    ulpwise(*words)
    earlier = (tmp_path / "out/results.jsonl").read_bytes()
    for _ in range(2):
        ulpwise.refusal(*words, *mistake.split())
    for results in ("out", "out/results.jsonl"):
        assert "the last run did not start" in ulpwise("report", results, status=3).stdout
    assert not (tmp_path / "out/index.html").exists()
    assert (tmp_path / "out/results.jsonl").read_bytes() == earlier
    ulpwise(*words[:-2], "--baseline", "out")
    assert "1 results reused" in ulpwise(*words, "--resume").stdout
    ulpwise.refusal(*words, "--list", "--plugin", "absent.so")
    ulpwise("report", "out")


@pytest.mark.parametrize("flag", ["--shard", "--test"])
def test_a_refused_part_answers_for_itself_alone(ulpwise, flag):
    words = ("run", *TILE, *HOST, "--cols", "5,6", "--out", "out", flag)
    parts = ["0/2", "1/2"] if flag == "--shard" else ulpwise(*words, "list").stdout.split()[::2]
    for part in parts:
        ulpwise(*words, part)
    ulpwise.refusal(*words, parts[0], "--plugin", "absent.so")
    ulpwise("report", "out", status=1)
    ulpwise(*words, parts[0])
    ulpwise("report", "out")


@pytest.mark.parametrize(
    ("other", "status"),
    [("", 3), ("kernels: softmax-tile", 3), ("expect: inconclusive", 3), ("expect: anything", 0)],
)
def test_an_expectation_covers_its_own_group_alone(judge, other, status):
    groups = [f"{{{LONG}, expect: anything}}", f"{{{LONG}, {other}}}"]
    for order in (groups, groups[::-1]):
        judge(*TILE, suite=f"cases: [{EASY}, {', '.join(order)}]", status=status)


@pytest.mark.parametrize(
    ("known", "more", "flags", "status"),
    [
        ("kernel: sofmax", "", "", 3),
        ("kernel: softmax", "", "", 0),
        ("kernel: mine", "kernels: [mine]", "", 0),
        ("cols: 50", "", "", 3),
        ("name: easy, dtype: fp64", "", "", 3),
        ("cols: 50", "", "--cols 50", 0),
        ("cols: 5", "", "--cols 50", 0),
    ],
)
def test_a_known_failure_must_be_of_some_kernel_and_case(judge, known, more, flags, status):
    suite = f"cases: [{EASY}]\nknown_failures: [{{{known}, reason: r}}]\n{more}"
    text = judge(*TILE, *flags.split(), suite=suite, status=status)
    assert ("s.yaml:2: this known failure" in text) == (status == 3)


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("softmax --rows 1 --cols 5 --schedule stream-k", 3),
        ("gemm --m 4 --n 4 --k 8 --math tf32", 3),
        ("gemm --m 4 --n 4 --k 8 --reduction tree", 3),
        ("gemm --m 4 --n 4 --k 8 --reduction tree --schedule data-parallel,split-k", 0),
        ("attention --seq-q 1 --seq-kv 8 --splits 2", 3),
        ("attention,attention-decode --seq-q 1 --seq-kv 8 --splits 2", 0),
    ],
)
def test_a_schedule_flag_must_have_an_effect(judge, flags, status):
    assert ("has no effect" in judge("--kernel", *flags.split(), status=status)) == (status == 3)


def test_a_suite_may_hold_the_settings_of_another_kernel(judge, ulpwise):
    judge(*TILE, suite=f"cases: [{EASY[:-1]}, splits: 2}}]", status=3)
    suite = "cases: [{op: sdpa, seq_q: 1, seq_kv: 8, splits: 2}]"
    judge("--kernel", "attention", suite=suite, status=0)
    (record,) = ulpwise.records("run", "s.yaml", "--kernel", "attention", *HOST)
    assert ulpwise.shell(record["replay"]).returncode == 0


def test_junit_names_cases_as_ctest_does(judge, ulpwise):
    judge(*TILE, "--cols", "5,6", suite=f"cases: [{EASY}]", status=0)
    tests = ulpwise("run", "s.yaml", *TILE, "--cols", "5,6", "--test", "list").stdout.split()[1::2]
    cases = ElementTree.fromstring(ulpwise("report", "out", "--format", "junit").stdout)[0]
    assert [case.get("name") for case in cases] == tests and "cols=5" in tests[0]
