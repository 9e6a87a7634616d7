"""Suites and sweeps of a kernel against a PyTorch reference."""

import json
import re
import sys

import pytest
import torch
import ulpwise
from gallery import fused
from test_functions import command, norm_inputs, rms_norm
from torch.nn import functional as F

ROWS = {"x": "rows _"}


def doubled(x):
    return x * 2


def test_a_suite_varies_sizes_and_strides_and_finds_what_the_example_hides(tmp_path):
    def drops_the_tail(x, weight):
        whole = x.shape[-1] // 64 * 64 or 1
        rstd = torch.rsqrt(x[:, :whole].float().pow(2).sum(-1, keepdim=True) / x.shape[-1] + 1e-6)
        return (weight * (x * rstd)).to(x.dtype)

    def assumes_dense_rows(x, weight):
        return rms_norm(x.as_strided(x.shape, (x.shape[1], 1)), weight)

    free = {"x": "rows n", "weight": "n"}
    results = ulpwise.run_suite(fused(rms_norm), rms_norm, *norm_inputs(), free=free, out=tmp_path)
    assert results and len(results.verdicts) == 27, str(results)
    assert command("report", tmp_path).returncode == 0 and (tmp_path / "index.html").exists()
    results = ulpwise.run_suite(
        drops_the_tail, rms_norm, *norm_inputs(), free=free, inputs="normal"
    )
    assert {verdict.record["problem"]["n"] for verdict in results.failures} == {255, 257, 1027}
    results = ulpwise.run_suite(assumes_dense_rows, rms_norm, *norm_inputs(), inputs="normal")
    assert {v.record["problem"]["strides"] for v in results.failures} == {"padded", "transposed"}


def test_a_sweep_finds_where_a_wrong_eps_shows():
    def wrong_eps(x, weight):
        return F.rms_norm(x.float(), (256,), weight.float(), 1e-5).to(x.dtype)

    results = ulpwise.sweep(wrong_eps, rms_norm, *norm_inputs(), magnitude=[2**-8, 2**-6, 1, 4])
    edge = re.search(r"fails from 2\^-8 to (\S+); passes from (\S+) to 4", results.summary)
    assert 0.15 < float(edge[1]) < float(edge[2]) < 0.3


def test_the_ids_of_stored_results_last():
    def ids(run, **keys):
        results = run(doubled, doubled, torch.randn(4, 8), free={"x": "T _"}, **keys)
        return [verdict.record["id"] for verdict in results.verdicts]

    assert ids(ulpwise.run_suite, magnitude=2.0)[:9:8] == ["42a909a8796c00fc", "6fef739f391039d2"]
    assert ids(ulpwise.sweep)[::6] == ["c002efc21654b50c", "c8953fc5728efe3c", "3e36bd8c01264068"]


def test_a_failure_is_shrunk():
    def kernel(x):
        return x * (2 if x.shape[1] < 20 else 3)

    keys = {"free": {"x": "rows n"}, "inputs": "uniform", "shrink": True}
    [failure] = ulpwise.run_suite(kernel, doubled, torch.randn(4, 8), **keys).failures
    assert "shrunk to: dtype=fp32 n=20 op=formula rows=1" in failure.record["notes"]


def test_a_kernel_that_raises_or_declines_is_recorded():
    def kernel(x):
        if not x.is_contiguous():
            raise ulpwise.Declined("strided") if x.stride(-1) == 1 else IndexError("oops")
        return x.exp()

    results = ulpwise.run_suite(kernel, torch.exp, torch.randn(4, 8), inputs="uniform")
    assert [v.outcome for v in results.verdicts[-2:]] == ["declined", "crashed"] and not results


def test_a_size_that_the_reference_rejects_is_left_out_unless_it_was_named(tmp_path):
    def top(x):
        return x.topk(8)

    keys = {"free": {"x": "_ n"}, "inputs": "normal"}
    results = ulpwise.run_suite(top, top, torch.randn(4, 8), out=tmp_path, **keys)
    assert results and {v.record["problem"]["n"] for v in results.verdicts} == {8, 9, 35}
    assert command("report", tmp_path).returncode == 0
    results = ulpwise.sweep(top, top, torch.randn(4, 8), over="n", n=[4, 8], **keys)
    assert results.exit_status == 3 and "the reference raises" in str(results.verdicts[0])


def test_a_wrong_shape_fails_its_case_and_the_run_goes_on():
    results = ulpwise.run_suite(lambda x: x.squeeze() * 2, doubled, torch.randn(4, 8), free=ROWS)
    assert [(v.record["name"], v.causes) for v in results.failures] == [
        ("rows=1", ["wrong-result"])
    ]
    assert results.verdicts[-1].record["name"] == "rows=19"


def test_a_kernel_may_decline_other_shapes_but_not_other_values_or_what_was_named():
    def declining(condition):
        def kernel(x):
            if condition(x):
                raise ulpwise.Declined("out of range")
            return x * 2

        return kernel

    def status(condition, **keys):
        x = torch.randn(4, 8)
        return ulpwise.run_suite(declining(condition), doubled, x, free=ROWS, **keys).exit_status

    assert status(lambda x: len(x) != 4) == 0
    assert status(lambda x: len(x) != 4, rows=[4, 5]) == 3
    assert status(lambda x: len(x) != 4, rows=[4, 5], expect="anything") == 0
    assert status(lambda x: len(x) == 4) == 3
    assert status(lambda x: x.abs().max() > 10) == 1
    assert [status(lambda x: x.min() > 0, shard=f"{i}/2") for i in (0, 1)] == [1, 1]


def test_only_a_point_that_ulpwise_chose_may_be_inconclusive():
    def centred(x):
        return x - x.mean(-1, keepdim=True)

    x = torch.randn(4, 64).bfloat16()
    assert ulpwise.sweep(centred, centred, x, over="offset", offset=[0, 900]).exit_status == 3
    results = ulpwise.sweep(torch.exp, torch.exp, x)
    assert results and "inconclusive" in {verdict.outcome for verdict in results.verdicts}


def test_an_interrupted_run_keeps_its_results_and_is_resumed(tmp_path, monkeypatch):
    calls = iter(range(1000))
    monkeypatch.setattr(torch, "is_interrupted", lambda: next(calls) == 15, raising=False)

    def kernel(x):
        if torch.is_interrupted():
            raise KeyboardInterrupt
        return x * 2

    x = torch.randn(4, 8)
    with pytest.raises(KeyboardInterrupt):
        ulpwise.run_suite(kernel, doubled, x, out=tmp_path)
    assert len((tmp_path / "results.jsonl").read_text().splitlines()) == 5
    assert command("report", tmp_path).returncode != 0
    results = ulpwise.run_suite(kernel, doubled, x, out=tmp_path, resume=True)
    assert results and len(results.verdicts) == 17 and next(calls) == 16 + 2 * (1 + 12)


def test_each_failure_has_a_capture_of_its_own(tmp_path):
    for x in torch.randn(2, 4, 8):
        results = ulpwise.run_suite(torch.exp, doubled, x, inputs="example", save_failures=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2 * len(results.failures) == 12
    replayed = command(*results.failures[1].record["replay"].split()[1:], "--json")
    assert json.loads(replayed.stdout)["budget_used"] == results.failures[1].record["budget_used"]


def test_masks_and_incoming_gradients_follow_a_free_size():
    keys = {"where": torch.arange(4) > 0, "grad_outputs": torch.randn(4, 8), "inputs": "normal"}
    results = ulpwise.run_suite(doubled, doubled, torch.randn(4, 8), free=ROWS, **keys)
    assert results and [v.record["name"][-6:] for v in results.verdicts if not v] == ["rows=1"]


def test_a_suite_fails_kernels_that_are_right_on_the_example_alone():
    first, x = {}, torch.rand(4, 8)
    for kernel, reference, *others in (
        (torch.clone, torch.relu),
        (lambda x: first.setdefault(x.shape, x * 2), doubled),
        (lambda x, bias: x * 1, torch.add, torch.zeros(8)),
    ):
        assert ulpwise.check_kernel(kernel, reference, x, *others)
        assert ulpwise.run_suite(kernel, reference, x, *others).exit_status == 1
    assert ulpwise.run_suite(lambda x: x.abs().sqrt(), torch.sqrt, x)


def test_a_key_that_would_change_nothing_is_refused_and_not_varied():
    x = torch.randn(8)
    assert len(ulpwise.run_suite(doubled, doubled, x, fixed="x").verdicts) == 1
    with pytest.raises(ulpwise.BadInput, match="nothing that magnitude would change"):
        ulpwise.sweep(doubled, doubled, x, fixed="x")


def test_what_is_expected_of_a_kernel_is_required():
    def dense_only(x):
        if not x.is_contiguous():
            raise ulpwise.Declined("strided")
        return x * 2

    for expect, cause in [("runs", "wrongly-declined"), ("declined", "not-declined")]:
        results = ulpwise.run_suite(dense_only, doubled, torch.randn(4, 8), expect=expect)
        assert not results and results.failures[0].causes == [cause]


def test_a_kernel_that_exits_has_crashed():
    results = ulpwise.run_suite(lambda x: sys.exit(0), doubled, torch.randn(4, 8))
    assert {verdict.outcome for verdict in results.verdicts} == {"crashed"}
    with pytest.raises(RuntimeError, match=r"sys\.exit"):
        ulpwise.check_kernel(lambda x: sys.exit(0), doubled, torch.randn(4, 8))


def ends_of(marks):
    """How each test would end."""
    ends = {}
    for name, case in zip(marks.kwargs["ids"], marks.args[1], strict=True):
        try:
            ends[name] = case.run().outcome
        except (pytest.skip.Exception, pytest.fail.Exception) as end:
            ends[name] = type(end).__name__
    return ends


def test_parametrize_makes_a_test_of_each_variation(tmp_path):
    def top_two(x):
        return x.topk(2).values

    def kernel(x):
        if x.shape[1] > 20:
            raise ulpwise.Declined("too wide")
        return top_two(x[:, :8])

    x = torch.randn(4, 8, generator=torch.Generator().manual_seed(1))
    keys = {"free": {"x": "_ cols"}, "magnitude": 1, "out": tmp_path}
    ends = ends_of(ulpwise.parametrize(kernel, top_two, x.sort().values.flip(1), **keys))
    assert [ends[f"cols={n}"] for n in (1, 7, 9, 35)] == ["Skipped", "pass", "Failed", "Skipped"]
    assert ends["cols=8"] == "pass" and len(list(tmp_path.glob("*.jsonl"))) == len(ends)


def test_parametrize_is_not_green_if_every_test_would_be_skipped():
    def kernel(x):
        raise ulpwise.Declined("never")

    marks = ulpwise.parametrize(kernel, torch.exp, torch.randn(4), seed=0, expect="anything")
    assert set(ends_of(marks).values()) == {"Failed"}
