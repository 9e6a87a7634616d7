"""Long references, small gains in 16 bits, choices in doubt, and the algebra that kernels use."""

import math
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import ulpwise
from judged import outcome
from torch.nn import functional

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))
from studies import depth, references  # noqa: E402
from studies.references import as_type  # noqa: E402

BF16 = torch.bfloat16

SEED = 5


@pytest.mark.parametrize("name", ["mlp-2", "mlp-16", "decoder", "newton-schulz", "recurrence-256"])
def test_fp32_is_held_closely_at_any_depth_and_fp16_fails(name):
    reference, make, _ = depth.CASES[name]
    inputs = make()
    verdict = ulpwise.check_function(reference, inputs, reference(*inputs))
    output = verdict.record["outputs"][0]
    assert verdict, verdict
    assert output["held_to"] * output["rms_exact"] < 300 * output["rms_error"]
    assert outcome(reference, inputs, reference(*as_type(inputs, torch.half)).float()) == "fail"


@pytest.mark.parametrize("name", ["decoder-bf16", "attention-bf16"])
def test_in_bf16_a_factor_that_is_1_percent_off_fails_along_its_direction(name):
    reference, make, _ = depth.CASES[name]
    inputs = as_type(make(), BF16)
    assert outcome(reference, inputs, reference(*inputs)) == "pass"
    fused = as_type(inputs, torch.float32)
    assert outcome(reference, inputs, reference(*fused).to(BF16)) == "pass"
    verdict = ulpwise.check_function(reference, inputs, reference(*fused, off=1.01).to(BF16))
    output = verdict.record["outputs"][0]
    assert verdict.outcome == "fail" and output["direction_used"] > 1
    # A factor anywhere along a chain of products explains it as well.
    assert verdict.causes[0].endswith(("-factor", "wrong-constant-of-mul"))
    assert {"weights3-factor", "mm-factor", "wrong-constant-of-mul"} & set(verdict.causes)
    if name == "decoder-bf16":
        assert output["direction_gain"] == pytest.approx(0.01, rel=0.2)


def test_a_deep_fp64_verdict_says_that_its_reference_is_estimated():
    inputs = as_type(depth.mlp_inputs(4)(), torch.double)
    verdict = ulpwise.check_function(depth.mlp, inputs, depth.mlp(*inputs))
    assert verdict and any("estimated" in note for note in verdict.record["notes"])
    assert outcome(depth.mlp, inputs, depth.mlp(*inputs, off=1 + 1e-12)) == "fail"


@pytest.mark.parametrize("scan", [torch.cumsum, torch.cumprod])
def test_a_scan_takes_linear_time_and_shows_a_lost_carry(scan):
    x = 1 + torch.randn(2, 1 << 16) / 1024
    start = time.process_time()
    assert outcome(lambda x: scan(x, -1), x, scan(x, -1)) == "pass"
    assert time.process_time() - start < 10
    halves = torch.cat([scan(half, -1) for half in x.chunk(2, -1)], -1)
    assert outcome(lambda x: scan(x, -1), x, halves) == "fail"


def test_scatter_add_shows_a_term_that_was_overwritten():
    def reference(x, index):
        return torch.zeros(50, 8).index_add(0, index, x)

    x, index = torch.randn(400, 8), torch.randint(50, (400,))
    assert outcome(reference, (x, index), reference(x, index)) == "pass"
    assert outcome(reference, (x, index), reference(x[1:], index[1:])) == "fail"


def mixture(logits, experts):
    best = logits.topk(2)
    return (best.values.float().softmax(-1)[..., None] * experts[best.indices]).sum(1)


def test_a_tied_row_must_match_one_whole_outcome():
    logits, experts = torch.randn(32, 8).to(BF16), torch.randn(8, 16)
    logits[3] = torch.tensor([9, 5, 5, 0, 0, 0, 0, 0])
    weights = torch.tensor([9.0, 5]).softmax(0)
    for second, wanted in [
        (experts[1], "pass"),
        (experts[2], "pass"),
        ((experts[1] + experts[2]) / 2, "fail"),
        (experts[3], "fail"),
    ]:
        got = mixture(logits, experts)
        got[3] = weights[0] * experts[0] + weights[1] * second
        assert outcome(mixture, (logits, experts), got) == wanted


def test_an_exact_tie_of_a_quantiser_has_one_rounding():
    def reference(x):
        scale = torch.exp2(torch.floor(torch.log2(x.abs().amax(-1, keepdim=True))) - 2)
        return torch.round(x / scale) * scale

    x = torch.randint(-15, 16, (16, 32)) / 2
    x[:, 0] = 7.5
    assert outcome(reference, x, reference(x)) == "pass"
    assert outcome(reference, x, torch.floor(x.abs() + 0.5) * x.sign()) == "fail"


def test_a_quantising_cast_may_not_be_left_out():
    def reference(x, w):
        return (x * 3).to(torch.float8_e4m3fn).to(BF16) @ w

    x, w = torch.randn(16, 256).to(BF16), torch.randn(256, 32).to(BF16)
    assert outcome(reference, (x, w), reference(x, w)) == "pass"
    assert outcome(reference, (x, w), (x * 3) @ w) == "fail"


def test_an_infinity_from_a_mask_on_values_counts_as_checked():
    def top_few(x):
        return x.masked_fill(x < x.topk(4).values[:, -1:], -math.inf)

    x = torch.randn(8, 100)
    verdict = ulpwise.check_function(top_few, x, top_few(x))
    assert verdict and not verdict.record.get("gaps")


@pytest.mark.parametrize("axis", [0, 1])
def test_one_long_chain_needs_its_clause_on_any_axis(axis):
    x = torch.rand(100_000, 4).movedim(0, axis).contiguous()
    chain = torch.tensor(x.numpy().cumsum(axis)).select(axis, -1) * (1 + 2e-5)
    assert outcome(lambda x: x.sum(axis), x, x.sum(axis)) == "pass"
    assert outcome(lambda x: x.sum(axis), x, x.sum(axis) * (1 + 2e-5)) == "fail"
    assert outcome(lambda x: x.sum(axis), x, chain, contract="sequential-sum") == "pass"


def test_log1p_keeps_its_digits():
    x = torch.randn(8, 64) * 1e-5
    assert outcome(torch.log1p, x, x.log1p()) == "pass"
    assert outcome(torch.log1p, x, (1 + x).log()) == "fail"


def test_a_flash_kernel_passes_against_fp32_attention_under_its_clause():
    def reference(q, k, v):
        return (q.float() @ k.float().mT / 8).softmax(-1) @ v.float()

    def flash(q, k, v, scale=1 / 8):
        scores = q.float() @ k.float().mT * scale
        weights = (scores - scores.amax(-1, keepdim=True)).exp()
        return weights.to(BF16).float() @ v.float() / weights.sum(-1, keepdim=True)

    inputs, clause = tuple(torch.randn(3, 2, 96, 64).to(BF16)), {"contract": "16-bit-operands"}
    assert outcome(reference, inputs, flash(*inputs)) == "fail"
    assert outcome(reference, inputs, flash(*inputs), **clause) == "pass"
    assert outcome(reference, inputs, flash(*inputs, scale=1.02 / 8), **clause) == "fail"


def test_a_chunked_kernel_passes_against_its_recurrence_under_that_clause():
    def reference(q, k, v):
        state, rows = torch.zeros(16, 16), []
        for query, key, value in zip(q.float(), k.float(), v.float(), strict=True):
            state = state + key[:, None] * value
            rows.append((query[:, None] * state).sum(0))
        return torch.stack(rows)

    def chunked(q, k, v):
        state, rows = torch.zeros(16, 16), []
        for a, b, c in zip(*(x.float().split(16) for x in (q, k, v)), strict=True):
            rows.append(a @ state.to(BF16).float() + (a @ b.T).tril().to(BF16).float() @ c)
            state = state + b.T @ c
        return torch.cat(rows)

    inputs, clause = tuple(torch.randn(3, 64, 16).to(BF16)), {"contract": "16-bit-operands"}
    assert outcome(reference, inputs, chunked(*inputs)) == "fail"
    assert outcome(reference, inputs, chunked(*inputs), **clause) == "pass"
    assert outcome(reference, inputs, chunked(*inputs) * 1.02, **clause) == "fail"


@pytest.mark.parametrize(("scale", "outer"), [(1, torch.mul), (0.25, torch.mul), (1, torch.mm)])
def test_it_may_fold_a_decay_into_a_factor_that_came_in_16_bits(scale, outer):
    def reference(k, v, gates):
        state = torch.zeros(16, 16)
        for key, value, gate in zip(k.float() * scale, v.float(), gates, strict=True):
            state = state * gate.exp()[:, None] + outer(key[:, None], value[None])
        return state

    def chunked(k, v, gates):
        faded = k * scale * (gates.sum(0) - gates.cumsum(0)).exp()
        return faded.to(BF16).float().T @ v.float()

    k, v, gates = *torch.randn(2, 64, 16).to(BF16), -torch.rand(64, 16) / 8
    inputs, clause = (k, v, gates), {"contract": "16-bit-operands"}
    assert outcome(reference, inputs, chunked(*inputs)) == "fail"
    assert outcome(reference, inputs, chunked(*inputs), **clause) == "pass"
    assert outcome(reference, inputs, chunked(k, v, gates * 1.03), **clause) == "fail"


def test_a_gates_gradient_may_be_a_running_sum_where_the_reference_says_so():
    def gradients(q, k, v, gates, dy, of_gates=lambda g: g):
        leaves = q, k, gates = [x.detach().requires_grad_() for x in (q, k, gates)]
        state, rows = torch.zeros(8, 8), []
        for query, key, value, gate in zip(q, k, v, of_gates(gates), strict=True):
            state = state * gate.exp()[:, None] + key[:, None] * value
            rows.append(query @ state)
        return torch.autograd.grad(torch.stack(rows), leaves, dy)

    def as_differences(g):
        return g.detach() + (g - g.detach()).cumsum(0).diff(dim=0, prepend=torch.zeros(1, 8))

    def running(q, k, v, gates, dy):
        dq, dk, _ = gradients(q, k, v, gates, dy)
        return dq, dk, (q * dq - k * dk).flip(0).cumsum(0).flip(0)

    inputs = *torch.randn(3, 48, 8), -torch.rand(48, 8) / 8, torch.randn(48, 8)
    dq, dk, dg = running(*inputs)
    assert outcome(gradients, inputs, (dq, dk, dg)) == "fail"
    results = [(dq, dk, dg * gain) for gain in (1, 1.0001)]
    stated = lambda *xs: gradients(*xs, as_differences)  # noqa: E731
    assert [outcome(stated, inputs, got) for got in results] == ["pass", "fail"]


def test_a_decay_in_fp32_hides_no_gain_on_a_recurrence():
    def reference(q, k, v, gates):
        state, rows = torch.zeros(16, 16), []
        for query, key, value, gate in zip(q.float(), k.float(), v.float(), gates, strict=True):
            state = state * gate.exp()[:, None] + key[:, None] * value
            rows.append((query[:, None] * state).sum(0))
        return torch.stack(rows)

    inputs = *torch.randn(3, 256, 16).to(BF16), -torch.rand(256, 16) / 16
    clause = {"contract": "16-bit-operands"}
    assert outcome(reference, inputs, reference(*inputs) * 1.002, **clause) == "pass"
    assert outcome(reference, inputs, reference(*inputs) * 1.007, **clause) == "fail"


def test_a_clause_that_matches_nothing_is_said_to():
    x = torch.randn(4, 32)
    verdict = ulpwise.check_softmax(x=x, y=x.softmax(-1), contract="tf32,16-bit-sum")
    assert verdict.record["notes"] == [
        "the contract's tf32 matches no step here, so it has no effect"
    ]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("bf16-rsqt", "bf16-rsqrt"),
        ("fp16-arithmetc", "fp16-arithmetic"),
        ("bf16-acumulator", "bf16-accumulator"),
        ("bf16-acc", "bf16-accumulator"),
        ("fp16-partial", "fp16-partials"),
        ("truncated-ouput", "truncated-output"),
        ("inexact-exp", "inexact-exponential"),
    ],
)
def test_a_misspelt_clause_is_refused_and_one_for_another_operation_is_not(typed, meant):
    def reference(x):
        return x.exp().rsqrt()

    x = torch.randn(4, 32)
    with pytest.raises(ulpwise.BadInput, match=f"did you mean '{meant}'"):
        outcome(reference, x, reference(x), contract=typed)
    assert outcome(reference, x, reference(x), contract=[meant, "bf16-probabilities"]) == "pass"


@pytest.mark.parametrize("after", [lambda y: 2 * y, lambda y: y.to(BF16), lambda y: y.sum(0)])
def test_the_stacked_states_of_a_loop_can_be_used_further(after):
    def reference(gates, inputs, off=1):
        return after(depth.recurrence(gates, inputs, off))

    inputs = depth.recurrence_inputs(50)()
    assert outcome(reference, inputs, reference(*inputs)) == "pass"
    assert outcome(reference, inputs, reference(*inputs, off=1.02)) == "fail"


@pytest.mark.parametrize("columns", [8, 5000])
@pytest.mark.parametrize("dtype", [BF16, torch.float64])
@pytest.mark.parametrize(
    "extreme",
    [
        lambda x: x.amax(-1),
        lambda x: x.amin(-1),
        lambda x: x.max(-1).values,
        lambda x: functional.max_pool2d(x[None], 2),
    ],
)
def test_an_extreme_keeps_nan(extreme, dtype, columns):
    x = torch.randn(32, columns).to(dtype)
    x[0, -2] = math.nan
    assert outcome(extreme, x, extreme(x)) == "pass"
    assert outcome(extreme, x, extreme(x.nan_to_num())) == "fail"


def test_a_sum_over_an_empty_axis_is_zero():
    def reference(x):
        return x @ x.T + x.sum(-1) + 1

    assert outcome(reference, torch.randn(3, 0), torch.ones(3, 3)) == "pass"
    assert outcome(reference, torch.randn(3, 0), torch.zeros(3, 3)) == "fail"


@pytest.mark.parametrize("dropout", [0.1, 0.3])
def test_dropouts_factor_may_be_held_in_16_bits(dropout):
    """As in PyTorch's memory-efficient kernel, which multiplies its rounded weights by it."""
    q, k, v = torch.randn(3, 1, 2, 128, 64).half()
    keep = torch.rand(1, 2, 128, 128) > dropout
    scores = q.float() @ k.float().mT / 8
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    for off, wanted in ((1, "pass"), (1.002, "fail")):
        kept = weights.half() * keep * torch.tensor(off / (1 - dropout)).half()
        o = (kept.float() @ v.float() / weights.sum(-1, keepdim=True)).half()
        verdict = ulpwise.check_sdpa(q=q, k=k, v=v, o=o, keep=keep, dropout=dropout)
        assert verdict.outcome == wanted


MEMORY_OF_A_CONVOLUTION = """
import resource, torch, ulpwise
from studies.references import residual_block, weight
def peak(side):
    inputs = torch.randn(1, 32, side, side), weight(32, 32, 3, 3), weight(32, 32, 3, 3)
    assert ulpwise.check_function(residual_block, inputs, residual_block(*inputs))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
before = peak(4)
print((peak(96) - before) // 1024)
"""


def test_a_deep_convolution_never_holds_all_its_windows():
    # Their lanes are 96 x 96 x 288 x 32 doubles, or 648 MiB.
    printed = subprocess.check_output(
        [sys.executable, "-c", MEMORY_OF_A_CONVOLUTION],
        cwd=ROOT,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    assert int(printed) < 300


def test_a_write_into_a_cache_is_computed_once_for_all_tiles():
    inputs = torch.randn(128, 64, 32), torch.randn(4, 32), torch.tensor([5, 900, 77, 3000])
    assert outcome(torch.exp, inputs[1], inputs[1].exp()) == "pass"  # Imports take time too.
    got, start = references.cache_write(*inputs), time.process_time()
    assert outcome(references.cache_write, inputs, got) == "pass"
    assert time.process_time() - start < 2
    got[100, 3, 7] *= 1.0001
    assert outcome(references.cache_write, inputs, got) == "fail"
