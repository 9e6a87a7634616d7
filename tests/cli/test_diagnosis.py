import numpy as np
import pytest
from safetensors.numpy import save_file

HOST = ("--target", "host")
random = np.random.default_rng(1)
X = random.normal(size=(24, 300)).astype(np.float32)


def softmax(x):
    weights = np.exp(x.astype(float))
    return weights / weights.sum(-1, keepdims=True)


@pytest.fixture
def judged(ulpwise, tmp_path):
    def record_of(y, x=X, op="softmax"):
        save_file({"x": x, "y": y.astype(x.dtype)}, tmp_path / "c.safetensors", {"op": op})
        return ulpwise.records("check", "c.safetensors", status=1)[0]

    return record_of


def test_a_constant_is_fitted_and_the_evidence_is_one_line(judged):
    x = X.astype(float) / 50
    y = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 3.7e-4)
    record = judged(y, x.astype(np.float32), "layer-norm")
    assert record["causes"] == ["wrong-eps"]
    assert "0.00037, not 1e-05, which explains 100.0% of the error" in record["evidence"][0]


def test_noise_of_a_clauses_size_is_neither_given_its_name_nor_offered_it(judged):
    record = judged(softmax(X) * (1 + 2e-3 * random.normal(size=(24, 1))))
    assert record["causes"] == ["faulty-step"] and "passes_under" not in record
    assert "enters at 'denominator'" in record["evidence"][0]


def test_a_tie_rounded_away_from_zero_needs_its_clause(ulpwise, tmp_path):
    def outcome(d, *flags, status):
        tensors = {"a": [[2048, 1]], "b": [[1], [1]], "d": [[d]]}
        save_file(
            {n: np.array(x, np.float16) for n, x in tensors.items()},
            tmp_path / "c.safetensors",
            {"op": "gemm"},
        )
        return ulpwise.records("check", "c.safetensors", *flags, status=status)[0]

    assert "ties-away" in outcome(2050, status=1)["passes_under"]
    outcome(2050, "--contract", "ties-away", status=0)
    outcome(2052, "--contract", "ties-away", status=1)


def test_the_place_leaves_out_a_row_that_is_right(judged):
    y = softmax(X)
    y[[3, 5]] *= 1 + random.random((2, 300))
    assert "wrong only at indices 3, 5 of axis 0" in judged(y)["evidence"][-1]


@pytest.mark.parametrize(
    ("kernel", "flags", "cause"),
    [
        ("attention+16-bit-sum", "--with lse", "16-bit-sum"),
        ("attention-decode+base-2-merge", "--seq-kv 136 --seq-q 40", "lse-base"),
        ("attention-decode+bf16-partials", "--dtype fp16 --seq-kv 136 --seq-q 40", "bf16-partials"),
        ("attention-backward+uncleared-dq", "--seq-q 40", "reads-unused-memory"),
        ("gemm+int4-as-unsigned", "--dtype int4 --m 11 --n 19 --k 45", "signedness"),
        ("cross-entropy+mean-of-all-rows", "--dtype fp32 --ignored some", "counted-rows-missing"),
    ],
)
def test_a_planted_fault_is_named(ulpwise, kernel, flags, cause):
    [record] = ulpwise.records("run", "--kernel", kernel, *flags.split(), *HOST, status=1)
    assert record["causes"][0] == cause


@pytest.mark.parametrize(
    ("kernel", "flags", "cause"),
    [
        ("attention+prescaled-q", "--scale 0.5 --head-dim 128 --seq-q 40", "prescaled-q"),
        (
            "attention+16-bit-scale",
            "--head-dim 32 --magnitude 32 --seq-q 7 --with lse",
            "16-bit-scale",
        ),
        (
            "attention-backward+truncated-ds",
            "--head-dim 32 --seq-q 40 --seq-kv 72 --with lse+o",
            "truncated-ds",
        ),
        ("rms-norm-backward+16-bit-rstd", "--dtype fp32", "bf16-rstd"),
    ],
)
def test_a_cause_is_borne_out_and_is_declared_as_it_is_printed(ulpwise, kernel, flags, cause):
    words = ("run", "--kernel", kernel, *flags.split(), *HOST)
    [record] = ulpwise.records(*words, status=1)
    assert record["causes"][0] == cause and record["passes_under"] == [cause]
    assert record["evidence"][0].endswith("a second input confirms it")
    ulpwise(*words, "--contract", cause)


def test_a_built_in_operation_is_probed_and_shrunk(ulpwise):
    words = ("--kernel", "conv-backward+between-strides", "--stride", "2")
    [record] = ulpwise.records("run", *words, *HOST, status=1)
    assert record["evidence"][0] == "dx[:, :, :, 7] depends on dy[:, :, :, 2], and should not"
    assert record["notes"][0] == "the failure needs stride_w=2"


def test_a_replay_line_with_a_switch_runs(ulpwise):
    words = ("run", "--kernel", "rope+ignored-positions", "--with", "positions", *HOST)
    [record] = ulpwise.records(*words, "--unshared=true", status=1)
    [again] = ulpwise.records(*record["replay"].split()[1:], status=1)
    assert again["id"] == record["id"]


def test_an_experiment_names_what_the_failure_alone_does_not(ulpwise):
    case = "--m 72 --n 40 --k 264 --schedule stream-k --workgroups 13 --activation relu"
    words = ("run", "--kernel", "gemm+doubled-iteration", *case.split(), *HOST)
    [record] = ulpwise.records(*words, status=1)
    assert record["causes"][0] == "doubled-iteration"
    assert record["evidence"][0].startswith("with two splits, ")


def test_a_run_gives_one_diagnosis_for_all_its_failures(ulpwise):
    words = ("run", "--kernel", "rms-norm+n-minus-one", "--dtype", "fp32", "--cols", "50,77,130")
    text = ulpwise(*words, *HOST, status=1).stdout
    assert "rms-norm+n-minus-one: the cause wrong-count fits 3 of its 3 failures" in text


@pytest.mark.parametrize(
    ("flag", "name", "words"),
    [
        ("--activation", "swiglu", "not supported"),
        ("--dtype", "int16", "not supported"),
        ("--activation", "sigmiod", "did you mean 'sigmoid'"),
    ],
)
def test_only_a_misspelling_gets_a_suggestion(ulpwise, flag, name, words):
    message = ulpwise.refusal("run", "--kernel", "gemm", flag, name, *HOST)
    assert words in message and ("did you mean" in message) == ("did you mean" in words)
