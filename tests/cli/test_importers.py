import pytest

TENSILE = """\
GlobalParameters:
  DataInitTypeA: 12
  DataInitTypeB: 13
  DataInitTypeAlpha: 1
  NumWarmups: 0
BenchmarkProblems:
  -
    - OperationType: GEMM
      DataType: h
      HighPrecisionAccumulate: True
      TransposeA: True
      TransposeB: False
      UseBias: 1
      Activation: True
      UseE: True
    - ForkParameters:
        - MatrixInstruction:
            - [16, 16, 16, 1,
               1, 4, 4, 2, 2]
        - DepthU: [32]
        - TileProcessingStrategy: [StreamK]
        - WorkAssignment: [StaticGrid, Hybrid]
        - StreamKFixupTreeReduction: [0, 1]
      BenchmarkFinalParameters:
        - ProblemSizes:
            - Exact: [40, 24, 1, 300]  # One tile and a bit.
        - ActivationArgs:
            - [Enum: Gelu]
"""


def flattened(text):
    return "\n".join(line.strip() for line in text.splitlines())


@pytest.mark.parametrize(
    "save", [str, flattened, lambda text: "\ufeff" + text.replace("\n", "\r\n")]
)
def test_a_tensilelite_test_runs_with_or_without_its_indentation(ulpwise, tmp_path, save):
    (tmp_path / "t.yaml").write_text(save(TENSILE))
    problems = [r["problem"] for r in ulpwise.records("run", "t.yaml", "--target", "host")]
    assert len({(p["assignment"], p["reduction"]) for p in problems}) == len(problems) == 4
    wanted = {
        "m": 40,
        "n": 24,
        "k": 300,
        "depth_u": 32,
        "bias_axis": "m",
        "strides": "transposed",
        "beta": 2,
        "trans_a": True,
        "schedule": "stream-k",
        "activation": "gelu-tanh",
        "with": "bias+c+e",
    }
    assert wanted.items() <= problems[0].items()
    text = ulpwise("run", "t.yaml", "--target", "host").stdout
    assert "MatrixInstruction" in text and "gemm on host" in text


def test_an_option_that_changes_the_result_is_refused_by_name(ulpwise, tmp_path):
    (tmp_path / "t.yaml").write_text(TENSILE.replace("UseE: True", "Sparse: 1"))
    assert "t.yaml:15: Sparse" in ulpwise.refusal("run", "t.yaml")
    (tmp_path / "t.yaml").write_text(TENSILE.replace("UseE: True", "DataTypeA: s"))
    assert "rounding fp32 to fp16" in ulpwise.refusal("run", "t.yaml")
    assert "--grouped_gemm" in ulpwise.refusal("run", "hipblaslt-bench -m 8 --grouped_gemm")
    assert "f32_c" in ulpwise.refusal("run", "hipblaslt-bench --a_type f32_c")
    assert "-F 2" in ulpwise.refusal("run", "MIOpenDriver softmax -F 2")
    assert "'conv'" in ulpwise.refusal("run", "MIOpenDriver conv -n 1")


@pytest.mark.parametrize(
    ("lines", "types", "tensors"),
    [
        ("DataType: I8, DestDataType: I, ComputeDataType: I", "d:int32", "bias+c+e"),
        ("DataType: h, DataTypeA: f8, UseScaleAB: Vector", "b:fp16", "a_scale+b_scale"),
        ("DataType: f8, DestDataType: b, UseScaleAB: Scalar, UseScaleAlphaVec: 1", "d:bf16",
         "a_global_scale+a_scale+b_global_scale"),
        ("DataType: F4, DestDataType: s, MXBlockA: 32, MXBlockB: 32", "b_scale:e8m0", "a_scale"),
    ],
)  # fmt: skip
def test_tensilelites_quantised_types_and_scales(ulpwise, tmp_path, lines, types, tensors):
    text = TENSILE.replace("DataType: h", lines.replace(", ", "\n")).replace("Gelu", "Relu")
    (tmp_path / "t.yaml").write_text(text)
    for record in ulpwise.records("run", "t.yaml", "--target", "host"):
        assert record["outcome"] == "pass"
        assert types in record["problem"]["types"] and tensors in record["problem"]["with"]


def test_the_upstream_tensilelite_tests_are_read_as_pasted(ulpwise, outside_data, tmp_path):
    text = (outside_data / "sources/streamk-aux-output.txt").read_text()
    tests = [part[: part.rindex("Dgelu]") + 6] for part in text.split("\nTestParameters:")[1:]]
    counts = []
    for test in tests:
        (tmp_path / "t.yaml").write_text("TestParameters:" + test)
        counts.append(len(ulpwise("run", "t.yaml", "--list").stdout.splitlines()))
    assert counts == [3 * 2 + 2, 4 * 2 * 3 * 2 + 3]


def test_a_bench_line_keeps_column_major_data_and_the_bias_axis(ulpwise, tmp_path):
    line = (
        "$ ./hipblaslt-bench --api_method c -m 33 -n 20 -k 48 --lda 56 --transA T \\\n"
        "  --a_type bf16_r --b_type bf16_r --c_type bf16_r --d_type bf16_r --alpha -1.500000\n"
        "  --bias_vector --bias_type f32_r --activation_type relu --solution_index 7 | tee log\n"
    )
    (tmp_path / "report.txt").write_text("It goes wrong with\n```\n" + line + "```\n")
    for given in (line, "report.txt"):
        [record] = ulpwise.records("run", given, "--target", "host")
        wanted = {
            "dtype": "bf16",
            "alpha": -1.5,
            "bias_axis": "m",
            "strides": "transposed+a:1x56",
            "trans_a": True,
        }
        assert wanted.items() <= record["problem"].items() and record["kernel"] == "gemm"
    assert "--api_method, --solution_index" in ulpwise("run", line, "--target", "host").stdout


def test_a_miopen_driver_line(ulpwise):
    line = "MIOpen(HIP): Command [LogCmdSoftmax] ./bin/MIOpenDriver softmaxfp16 "
    line += "-n 2 -c 5 -H 3 -W 4 -F 1 -a 2 -m 0 -A 1.000000 -B 0.500000"
    [record] = ulpwise.records("run", line, "--target", "host")
    wanted = {
        "dtype": "fp16",
        "shape": "2x5x3x4",
        "log": True,
        "flatten": True,
        "axis": 1,
        "beta": 0.5,
    }
    assert wanted.items() <= record["problem"].items()
