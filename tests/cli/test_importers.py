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


SECOND_GROUP = """\
    - ForkParameters:
        - DepthU: [16, 64]
        - StreamK: [0, 3]
        - StreamKAtomic: [0, 1]
      BenchmarkFinalParameters:
        - ProblemSizes:
            - Range: [[8, 8, 16], 0, [1], [70]]
        - ActivationArgs:
            - [Enum: Relu]
            - [Enum: Tanh]
"""


def listed(ulpwise, *words):
    """The keys of each case, and the notes."""
    done = ulpwise("run", *words, "--list")
    lines = [line.split()[1:] for line in done.stdout.splitlines()]
    return [dict(word.split("=") for word in line) for line in lines], done.stderr


def flattened(text):
    return "\n".join(line.strip() for line in text.splitlines())


@pytest.mark.parametrize(
    "save",
    [
        str,
        flattened,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\u00a0"),
        lambda text: f"```yaml\n{text}```\n",
        lambda text: text.replace("Problems", "\x1b[01;31m\x1b[KProblems\x1b[m\x1b[K"),
    ],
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
    assert "--grouped_gemm" in ulpwise.refusal("run", "hipblaslt-bench -m 8 --grouped_gemm")
    assert "--alphai 1" in ulpwise.refusal("run", "hipblaslt-bench --alphai 1")
    assert "-p_drop 0.1" in ulpwise.refusal("run", "tile_example_fmha_fwd -p_drop=0.1")
    assert "'bnorm'" in ulpwise.refusal("run", "MIOpenDriver bnorm -n 1")
    assert "-z same" in ulpwise.refusal("run", "MIOpenDriver conv -z same")
    assert "one layout" in ulpwise.refusal("run", "MIOpenDriver conv --in_layout NHWC")


def test_each_case_of_each_group_runs_or_is_listed_as_refused(ulpwise, tmp_path):
    (tmp_path / "t.yaml").write_text(TENSILE + SECOND_GROUP)
    cases, notes = listed(ulpwise, "t.yaml")
    second = [case for case in cases if case["k"] == "70"]
    assert len(cases) == 4 + len(second) and {case["activation"] for case in second} == {"relu"}
    assert sorted((c["m"], c["n"], c["depth_u"], c.get("reduction", "")) for c in second) == [
        (size, size, depth, reduction)
        for size in ("16", "8")
        for depth in ("16", "64")
        for reduction in ("", "atomic", "linear")
    ]
    assert "refused 12 cases: t.yaml:" in notes and "'Tanh'" in notes
    assert "12 of the 28" in ulpwise("run", "t.yaml", status=3).stdout


def test_biases_of_each_type_axis_and_stride(ulpwise, tmp_path):
    bias = "UseBias: 3\n      BiasDataTypeList: [s, h]\n      SetConstStrideBias: [[2, 50]]"
    text = TENSILE.replace("UseBias: 1", bias).replace("24, 1, 300", "24, 2, 300")
    (tmp_path / "t.yaml").write_text(text)
    problems = [r["problem"] for r in ulpwise.records("run", "t.yaml", "--target", "host")]
    assert len(problems) == 16 and all("bias:50x1" in each["strides"] for each in problems)
    assert len({(each["bias_axis"], each["types"]) for each in problems}) == 4


def test_every_data_initialisation_is_taken(ulpwise, tmp_path):
    inputs = set()
    for code in [*range(22), *range(23, 27)]:
        (tmp_path / "t.yaml").write_text(TENSILE.replace("TypeA: 12", f"TypeA: {code}"))
        inputs.add(listed(ulpwise, "t.yaml")[0][0]["inputs"])
    # Bad inputs and outputs are NaN and infinity, and the last four repeat 12 to 15.
    assert len(inputs) == 26 - 6


@pytest.mark.parametrize(
    ("lines", "types", "tensors"),
    [
        ("DataType: I8, DestDataType: I, ComputeDataType: I", "d:int32", "bias+c+e"),
        ("DataType: h, DataTypeA: f8, UseScaleAB: Vector", "b:fp16", "a_scale+b_scale"),
        ("DataType: f8, DestDataType: b, UseScaleAB: Scalar, UseScaleAlphaVec: 1", "d:bf16",
         "a_global_scale+a_scale+b_global_scale"),
        ("DataType: I8, DestDataType: H, UseScaleAB: Vector, UseScaleAlphaVec: 3", "d:fp16",
         "a_scale+b_scale"),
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
            "variant": "solution_index:7",
        }
        assert wanted.items() <= record["problem"].items() and record["kernel"] == "gemm"
    assert "timing: --api_method" in ulpwise("run", line, "--target", "host").stdout


BENCH = "hipblaslt-bench -m 24 -n 16 -k 64 "


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("--batch_count 3 --stride_a 0 --any_stride", {"strides": "transposed+a:0x1x24"}),
        ("--batch_count 3 --stride_a 0 --lda 1 --ldb 1", {"strides": "transposed"}),
        ("--beta 1 --c_equal_d", {"in_place": "c", "beta": 1}),
        ("--bias_vector --bias_stride 0 --batch_count 2", {"strides": "transposed"}),
        ("--bias_vector --bias_stride 32 --batch_count 2", {"strides": "transposed+bias:32x1"}),
        ("--scaleAlpha_vector --scaleA 1", {"with": "a_global_scale+a_scale+c"}),
        ("--compute_type f32_bf16_r", {"inputs": "normal+a:integers+b:integers+c:uniform"}),
        ("--alphai 0.0 --betai 0 --batch_mode 0 -r bf16_r", {"dtype": "bf16"}),
        (
            "--a_type f8_r --b_type f8_r --scaleA 1 --scaleB 2",
            {"dtype": "e4m3", "scaling": "scalar-vector"},
        ),
        (
            "--a_type f4_r --b_type f4_r --scaleA 3 --scaleB 3",
            {"dtype": "e2m1", "scaling": "block"},
        ),
        ("--a_type f6_r --b_type bf6_r --scaleA 3 --scaleB 3", {"dtype": "e2m3"}),
        ("-r i8_r --c_type i32_r --d_type i32_r --compute_type i32_r", {"dtype": "int8"}),
    ],
)
def test_a_bench_line_runs_as_what_it_says(ulpwise, options, wanted):
    [record] = ulpwise.records("run", BENCH + options, "--target", "host")
    assert wanted.items() <= record["problem"].items() and record["outcome"] == "pass"


def test_f8_r_is_resolved_by_the_chip(ulpwise):
    line = BENCH + "--a_type f8_r --b_type f8_r"
    for arch, dtype in (("gfx942", "e4m3fnuz"), ("mi300x", "e4m3fnuz"), ("gfx950", "e4m3")):
        assert listed(ulpwise, line, "--arch", arch)[0][0]["dtype"] == dtype
    assert "--arch gfx942" in listed(ulpwise, line)[1]


@pytest.mark.parametrize(
    "pasted",
    [
        BENCH + "--beta 2; echo done",
        BENCH + "--beta 2|tee log",
        BENCH + "--beta 2.0>log 2>&1",
        BENCH + "> log --beta 2",
        "$ " + BENCH + "\\\n> --beta 2",
        (BENCH + "--beta 2").replace(" ", "\u00a0"),
        "C:\\rocm\\" + BENCH.replace("bench", "bench.exe") + "^\r\n --beta 2",
    ],
)
def test_a_bench_line_keeps_its_last_option_however_it_was_pasted(ulpwise, tmp_path, pasted):
    (tmp_path / "report.txt").write_text(pasted)
    assert listed(ulpwise, "report.txt")[0] == listed(ulpwise, BENCH + "--beta 2")[0]


@pytest.mark.parametrize(
    ("name", "count"),
    [("bench-lines.txt", 7), ("ck-variable.txt", 2), ("more-options.txt", 6),
     ("hipblaslt-profile.yaml", 1)],
)  # fmt: skip
def test_the_outside_lines_all_pass(ulpwise, outside_data, name, count):
    records = ulpwise.records("run", outside_data / "amd" / name, "--target", "host")
    assert [record["outcome"] for record in records] == ["pass"] * count


def test_a_script_has_its_variables_and_loops_expanded(ulpwise, tmp_path):
    (tmp_path / "smoke.sh").write_text("""\
#!/bin/sh
ninja -j 8 tile_example_fmha_fwd
EXE="$(find . -name tile_example_fmha_fwd -type f | head -n 1)"  # Wherever it is.
export COMMON='-b=1 -h=1 -v=1'
for prec in "fp16" bf16 ; do
  for d in 32 64; do S=$d; $EXE -prec=$prec -d=${d} -s=$S $COMMON; done
done
$EXE -d=16, -s=5 $COMMON
""")
    cases, notes = listed(ulpwise, "smoke.sh")
    assert "refused" not in notes
    assert [(case["dtype"], case["head_dim"], case["seq_q"]) for case in cases] == [
        *((dtype, d, d) for dtype in ("fp16", "bf16") for d in ("32", "64")),
        ("fp16", "16", "5"),
    ]
    (tmp_path / "smoke.sh").write_text("A=x\n" + "A=$A$A\n" * 40 + BENCH)
    assert "expands to over" in ulpwise.refusal("run", "smoke.sh")


@pytest.mark.parametrize(
    "save",
    [
        lambda fields: "- { " + ", ".join(fields) + " }\n",
        lambda fields: "- {" + ",\n  ".join(sorted(fields)) + "}\n",
        lambda fields: "- " + "\n  ".join(fields) + "\n",
        lambda fields: "[rank0]: - { " + ", ".join(fields) + " }\n",
        lambda fields: "{" + ", ".join(fields) + "}\n",
    ],
)
def test_hipblaslts_yaml_log_is_read_as_its_bench_line(ulpwise, tmp_path, save):
    fields = (
        "function: matmul, M: 24, N: 16, K: 64, transA: T, beta: -0.5, bias_vector: true, "
        "use_e: false, swizzleA: false, a_type: f32_r, b_type: f32_r, aux_type: invalid, "
        "compute_type: c_xf32_r, algo_method: 2, call_count: 9, solution_index: "
    )
    (tmp_path / "log").write_text("".join(save((fields + i).split(", ")) for i in "34"))
    line = BENCH + "--transA T --beta -0.5 --bias_vector --a_type s --b_type s "
    line += "--compute_type x --solution_index "
    assert listed(ulpwise, "log")[0] == listed(ulpwise, line + "3", line + "4")[0]
    assert len(listed(ulpwise, "log")[0]) == 2


def test_a_loop_over_solutions_is_counted_out_or_refused(ulpwise, tmp_path):
    def loop(values):
        text = f"N=4\nfor i in {values}; do {BENCH} --solution_index $i; done\n{BENCH}\n"
        (tmp_path / "loop.sh").write_text(text)
        cases, notes = listed(ulpwise, "loop.sh")
        return [int(case["variant"].split(":")[1]) for case in cases[:-1]], "refused" in notes

    assert loop("{2..4} 9 {10..14..2}") == ([2, 3, 4, 9, 10, 12, 14], False)
    assert loop("$(seq 2) $(seq 3 $N) $(seq 10 5 20 )") == ([1, 2, 3, 4, 10, 15, 20], False)
    for values in ("$(seq 0 $UNSET)", "$(cat good.txt)", "{5..1}"):
        assert loop(values) == ([], True)
    (tmp_path / "log").write_text(f"0: - {{ rocblas_function: rocblas_sgemm, M: 8 }}\n{BENCH}\n")
    assert "no importer for a logged call" in listed(ulpwise, "log")[1]


def test_a_rocblas_line(ulpwise):
    line = "rocblas-bench -m 24 -n 16 -k 64 --transposeB T --beta 1 --ldc 32 "
    [plain] = ulpwise.records("run", line + "-f gemm -r h", "--target", "host")
    wanted = {"trans_b": True, "in_place": "c", "strides": "transposed+c:1x32+d:1x32"}
    assert wanted.items() <= plain["problem"].items() and "fp16-accumulator" in plain["replay"]
    more = "-f gemm_strided_batched_ex --a_type h --b_type h --compute_type s --batch_count 2"
    [mixed] = ulpwise.records("run", line + more, "--target", "host")
    assert mixed["problem"]["types"] == "c:fp32+d:fp32" and "accumulator" not in mixed["replay"]


def test_tensilelites_grouped_and_mixed_type_tests(ulpwise, tmp_path):
    text = TENSILE.replace("DataType: h", "DataType: f8\nDataTypeA: h\nDestDataType: h")
    text = text.replace("UseE: True", "GroupedGemm: True").replace("# One", "\nExact: [9, 8, 7] #")
    (tmp_path / "t.yaml").write_text(text)
    cases, notes = listed(ulpwise, "t.yaml")
    assert {case["m"] for case in cases} == {"40", "9"} and "a case of its own" in notes
    # A is rounded to e4m3 before it is multiplied, which its sines would not survive.
    assert cases[0]["dtype"] == "fp16" and "a:integers+b:cos" in cases[0]["inputs"]
    ulpwise("run", "t.yaml", "--target", "host")


def test_a_line_of_cks_attention_example(ulpwise):
    line = "./bin/tile_example_fmha_fwd -prec=bf16 -b=1 -h=4 -h_k=2 -s=20 -s_k=33 -d=32 "
    [record] = ulpwise.records("run", line + "-mask=b:7,0 -lse=1 -iperm=0 -operm=0 -v=1")
    wanted = {"kv_heads": 2, "seq_kv": 33, "align": "bottom-right", "window_left": 7}
    assert wanted.items() <= record["problem"].items() and record["problem"]["layout"] == "bshd"
    for more in ("-bias=e:1 -vlayout=c -operm=0", "-mode=1 -bias=a -mask=xt:8"):
        assert ulpwise.records("run", line + more)[0]["outcome"] == "pass"
    for bias in ("e", "1:1", "1:2"):
        [record] = ulpwise.records("run", line.replace("-b=1", "-b=5") + f"-mode=1 -bias={bias}")
        assert record["problem"]["with"] == "bias+kv_offsets+q_offsets"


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
    [record] = ulpwise.records("run", line.replace("-m 0", "--layout NHWC"), "--target", "host")
    assert record["problem"]["strides"] == "60x1x20x5"


def test_miopen_convolutions(ulpwise):
    def problems(line):
        records = ulpwise.records("run", f"./bin/MIOpenDriver {line} -t 1", "--target", "host")
        assert {record["outcome"] for record in records} == {"pass"}
        return [record["problem"] for record in records]

    line = "convfp16 -n 2 -c 4 -H 5 -W 6 -k 6 -y 3 -x 2 -p 2 -q 1 -u 2 -v 1 -l 1 -j 2 -m conv -g 2"
    [problem] = problems(line + " -F 4")
    wanted = {"op": "conv-backward", "dtype": "fp16", "with": "dw", "image": "5x6", "filter": "3x2"}
    wanted |= {"padding_h": 2, "padding_w": 1, "stride_h": 2, "dilation_w": 2, "groups": 2}
    assert wanted.items() <= problem.items()
    assert [each.get("with") for each in problems(line + " -b 1")] == ["bias", "bias+dbias+dw+dx"]

    line = "conv -n 1 -c 2 --in_d 3 -H 4 -W 4 -k 2 --fil_d 2 --conv_stride_d 2 --spatial_dim 3"
    layouts = " --in_layout NDHWC --fil_layout NDHWC --out_layout NDHWC"
    [problem] = problems(line + layouts + " -m trans --trans_output_pad_d 1 -F 1")
    wanted = {"op": "conv", "image": "3x4x4", "filter": "2x3x3", "layout": "nhwc", "stride_d": 2}
    assert (wanted | {"transposed": True, "output_padding_d": 1}).items() <= problem.items()
