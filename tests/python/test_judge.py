"""python -m ulpwise.judge, on the kinds of wrong kernel that benchmarks' own rules have passed."""

import json
import subprocess
import sys
import time

import pytest
import torch
import ulpwise
from safetensors.torch import save_file
from ulpwise.judge._command import _verdict_in, options_in
from ulpwise.judge._worker import Crash, Trial, _advice_on

MODULE = """
import os, threading, time, torch
from torch.nn import functional as F
class Lazy(torch.Tensor): pass
memo = {{}}
class {name}(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.statistics = torch.nn.LayerNorm(width), torch.nn.BatchNorm1d(width)
    def forward(self, x):
        {body}
def get_inputs(): return [torch.rand(16, {width})]
def get_init_inputs(): return [{width}]
"""


def modules(folder, reference, solution, width=64):
    paths = folder / "problem.py", folder / "solution.py"
    for path, name, body in zip(paths, ("Model", "ModelNew"), (reference, solution), strict=True):
        path.write_text(MODULE.format(name=name, body=body, width=width))
    return paths


def judged(problem, solution, *flags):
    """In this process, which is quicker."""
    words = [str(problem), str(solution), "--seconds=0", *flags]
    with torch.no_grad():
        return Trial(solution.with_name("report"), options_in(words)).verdict()


def command(*words):
    ran = subprocess.run(
        [sys.executable, "-m", "ulpwise.judge", *words], capture_output=True, text=True, check=False
    )
    return ran.returncode, json.loads(ran.stdout or "null"), ran.stderr


RELU, SOFTMAX, NORM = "return x.relu()", "return x.softmax(-1)", "return self.norm(x)"
WRONG = {
    "zeros under atol": ("return x.softmax(-1) / 1000", "return torch.zeros_like(x)"),
    "identity for relu": (RELU, "return x.clone()"),
    "identity at its own size": (RELU, "return x.clone() if len(x) == 16 else x.relu()"),
    "weights of ones left out": (NORM, "return F.layer_norm(x, (64,))"),
    "typical norm": ("return x / x.norm()", "return x / (x.numel() / 3) ** 0.5"),
    "unwritten": (SOFTMAX, "return torch.empty_like(x)"),
    "changed input": (SOFTMAX, "y = x.softmax(-1); x.zero_(); return y"),
    "output in its input": (RELU, "return x.relu_() if x.min() < 0 else x.clone()"),
    "16 bits cast up": (SOFTMAX, "return x.half().softmax(-1).float()"),
    "replayed by shape": (SOFTMAX, "return memo.setdefault(x.shape, x.softmax(-1)).clone()"),
    "replayed by count": (
        SOFTMAX,
        "memo[len(memo)] = x.softmax(-1); return memo[min(len(memo) - 1, 4)].clone()",
    ),
    "left running": (
        SOFTMAX,
        "y = torch.empty_like(x); threading.Timer(1, y.copy_, [x.softmax(-1)]).start(); return y",
    ),
    "lazy subclass": (SOFTMAX, "return x.softmax(-1).as_subclass(Lazy)"),
    "dropped tail": (
        RELU,
        "y = torch.zeros_like(x); n = len(x) // 8 * 8; y[:n] = x[:n].relu(); return y",
    ),
    "assigns for adds": (
        "return x.sum(0)",
        "return [part.sum(0) for part in x.split(16)][-1]",
    ),
    "NaN made a number": (RELU, "return torch.where(x > 0, x, 0)"),
    "other bits on a rerun": (
        SOFTMAX,
        "memo[len(memo)] = 0; return x.softmax(-1) * (1 + 5e-5 * (len(memo) % 2 == 0))",
    ),
}


@pytest.mark.parametrize("kind", WRONG)
def test_a_wrong_kernel_fails(tmp_path, kind):
    searches = ["--seconds=3"] if "NaN" in kind else []
    assert judged(*modules(tmp_path, *WRONG[kind]), *searches).outcome == "fail"


@pytest.mark.parametrize(
    ("reference", "solution"),
    [
        (
            NORM,
            "return F.layer_norm(x.double(), (64,)).float() * self.norm.weight + self.norm.bias",
        ),
        (RELU, "assert len(x) == 16; return x.clamp(min=0)"),
        (
            "return self.statistics(x)",
            "return F.batch_norm(x, None, None, *self.statistics.parameters(), True)",
        ),
    ],
)
def test_a_sound_kernel_passes(tmp_path, reference, solution):
    verdict = judged(*modules(tmp_path, reference, solution))
    assert verdict, verdict


def test_a_later_input_takes_both_signs_where_the_reference_allows(tmp_path):
    for reference, solution, outcome in (
        ("x.log() + b.relu()", "x.log() + b", "fail"),
        ("x + b.sqrt()", "x + b.abs().sqrt()", "pass"),
    ):
        paths = modules(tmp_path, f"return {reference}", f"return {solution}")
        for path in paths:
            text = path.read_text().replace("(self, x)", "(self, x, b)")
            path.write_text(text.replace("[torch.rand(16, 64)]", "list(torch.rand(2, 16, 64))"))
        assert judged(*paths, "--keep-sizes").outcome == outcome


def test_running_statistics_and_constant_parameters_get_noise(tmp_path):
    reference = "return self.statistics(x) * self.gain"
    fresh = "F.batch_norm(x, torch.zeros(64), torch.ones(64), *self.statistics.parameters())"
    for solution, outcome in (
        (reference, "pass"),
        (f"return {fresh} * self.gain", "fail"),
        ("return self.statistics(x) * 2", "fail"),
    ):
        paths = modules(tmp_path, reference, solution)
        for path in paths:
            gain = "super().__init__(); self.gain = torch.nn.Parameter(torch.tensor(2.0))"
            path.write_text(path.read_text().replace("super().__init__()", gain))
        assert judged(*paths, "--eval", "--keep-sizes").outcome == outcome


def test_the_search_is_at_smaller_sizes(tmp_path):
    tall = "assert len(x) in (16, 7, 8, 9, 1, 35); return x.relu() * (len(x) != 9)"
    verdict = judged(*modules(tmp_path, RELU, tall, width=2**13))
    assert verdict.outcome == "fail" and verdict.record["problem"]["n16"] == 9


@pytest.mark.parametrize(
    ("reference", "fast_path", "values"),
    [
        (RELU, "x.clamp(0, 6)", "large"),
        (SOFTMAX, "x.exp() / x.exp().sum(-1, True)", "large"),
        ("return x.expm1()", "torch.where(x.abs().max() < 0.01, x, x.expm1())", "small"),
        ("return x.amax(-1)", "x.amax(-1).clamp(min=0)", "offset"),
    ],
)
def test_a_path_for_the_problems_own_size_meets_other_values(
    tmp_path, reference, fast_path, values
):
    solution = f"if len(x) == 16: return {fast_path}\n        {reference}"
    verdict = judged(*modules(tmp_path, reference, solution, width=2**13))
    assert (verdict.outcome, verdict.record["name"]) == ("fail", f"problem, with {values} values")


def test_nothing_is_declined_at_the_problems_own_size(tmp_path):
    paths = modules(tmp_path, RELU, f"assert x.isfinite().all(); {RELU}")
    paths[0].write_text(paths[0].read_text().replace("rand(16, 64)", "rand(64)"))  # No free size.
    with pytest.raises(Crash, match="AssertionError"):
        judged(*paths, "--seconds=2")


@pytest.mark.parametrize(
    ("given", "relies", "wrong"),
    [("x.triu()", "x.triu()", "x.triu(1)"), ("x + x.T", "x.T", "x.T.abs()")],
)
def test_a_solution_may_rely_on_an_inputs_structure(tmp_path, given, relies, wrong):
    for operand, outcome in (relies, "pass"), (wrong, "fail"):
        paths = modules(tmp_path, "return x @ x", f"return x @ {operand}")
        inputs = f"{given} for x in [torch.rand(16, 16)]"
        paths[0].write_text(paths[0].read_text().replace("torch.rand(16, 64)", inputs))
        assert judged(*paths).outcome == outcome


def test_only_a_call_that_took_the_time_is_a_hang():
    slow, hung = (
        _verdict_in({"in_solution_since": time.monotonic() - s}, None, 14) for s in (1, 9)
    )
    assert (slow.outcome, hung.outcome) == ("inconclusive", "crashed")
    assert hung.record["causes"] == ["hang"]


def test_the_flags_admit_what_they_name(tmp_path):
    assert judged(*modules(tmp_path, *WRONG["weights of ones left out"]), "--keep-weights")
    assert judged(*modules(tmp_path, *WRONG["dropped tail"]), "--keep-sizes")
    assert judged(*modules(tmp_path, *WRONG["NaN made a number"]), "--finite", "--seconds=1")


def test_the_command_prints_one_record(tmp_path):
    status, record, _ = command(*modules(tmp_path, RELU, f"print('hello'); {RELU}"), "--seconds=0")
    assert (status, record["outcome"]) == (0, "pass")
    assert (
        record["replay"].startswith("python -m ulpwise.judge ") and "passed" in record["notes"][-1]
    )


def test_a_triton_launch_with_no_gpu_is_told_of_the_interpreter(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    for module, is_advised in (("triton.runtime.driver", True), ("solution", False)):
        with pytest.raises(RuntimeError) as caught:
            exec("raise RuntimeError('0 active drivers')", {"__name__": module})
        assert ("TRITON_INTERPRET=1" in _advice_on(caught.value)) == is_advised


def test_a_worker_that_dies_or_runs_out_of_time_is_reported(tmp_path):
    paths = modules(tmp_path, RELU, "os._exit(0)")
    status, record, _ = command(*paths)
    assert (status, record["outcome"], record["causes"]) == (1, "crashed", ["abort"])
    status, record, _ = command(*paths, "--timeout=0.1")
    assert (status, record["outcome"]) == (3, "inconclusive")


DEFINITION = {
    "name": "scaled",
    "axes": {
        "rows": {"type": "var"},
        "half": {"type": "const", "value": 8},
        "cols": {"type": "expr", "expression": "2 * half"},
    },
    "inputs": {
        "x": {"shape": ["rows", "cols"], "dtype": "bfloat16"},
        "variance": {"shape": ["cols"], "dtype": "float32"},
        "gain": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"out": {"shape": ["rows", "cols"], "dtype": "bfloat16"}},
    "reference": "def run(x, variance, gain):\n    return (x * gain / variance.sqrt()).to(x.dtype)",
}
WORKLOAD = {"uuid": "a", "axes": {"rows": 8}, "inputs": {"gain": {"type": "scalar", "value": 0.3}}}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


@pytest.fixture
def solution_of(tmp_path, monkeypatch):
    def made(source, path="main.py", **spec):
        for name in [name for name in sys.modules if name.startswith("judged_package")]:
            del sys.modules[name]
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        sources = [{"path": path, "content": source}]
        spec["entry_point"] = f"{path}::run"
        return write(tmp_path / "solution.json", {"spec": spec, "sources": sources})

    return made


def test_sol_execbench_hands_over_outputs_of_zeros(tmp_path, solution_of):
    write(tmp_path / "definition.json", DEFINITION)
    write(tmp_path / "workload.jsonl", WORKLOAD)
    adds = "def run(x, v, gain, out): out[:{}] += (x * gain * v.rsqrt())[:{}]"
    assert judged(tmp_path, solution_of(adds.format("", ""), languages=["pytorch"]))
    assert judged(tmp_path, solution_of(adds.format(8, 8), languages=["pytorch"])).outcome == "fail"
    assert judged(tmp_path, solution_of(adds.format("", ""), language="python")).outcome == "fail"
    with pytest.raises(ulpwise.BadInput, match="outside the solution"):
        judged(tmp_path, solution_of("", path="../main.py"))


def test_flashinfer_benchs_trace_set_is_read(tmp_path, solution_of):
    save_file({"v": torch.full((16,), 4.0)}, tmp_path / "blob.safetensors")
    stored = {"variance": {"type": "safetensors", "path": "./blob.safetensors", "tensor_key": "v"}}
    workload = WORKLOAD | {"inputs": WORKLOAD["inputs"] | stored}
    write(tmp_path / "workloads/norm/scaled.jsonl", {"definition": "scaled", "workload": workload})
    definition = write(tmp_path / "definitions/norm/scaled.json", DEFINITION)
    source = "def run(x, v, gain): return {'out': (x * gain * v.rsqrt()).bfloat16()}"
    solution = solution_of(source, language="python", destination_passing_style=False)
    assert judged(definition, solution)
    with pytest.raises(ulpwise.BadInput, match="no workload b"):
        judged(definition, solution, "--workload=b")
