"""A kernel is all that it does: what it writes, returns and leaves unwritten."""

import copy
import dataclasses
import types

import pytest
import torch
import ulpwise
from effects import DEVICE, causes, off, randn
from torch import nn
from torch.nn import functional as F


def gated(x, up):
    return x.sigmoid() * up


def add_norm(out, x, residual):
    residual += x
    out.copy_(F.rms_norm(residual, x.shape[-1:], eps=1e-6))


def test_what_the_reference_writes_is_an_output():
    def forgets_the_residual(out, x, residual):
        add_norm(out, x, residual.clone())

    inputs = randn(3, 6, 32)
    before = inputs.clone()
    ulpwise.assert_kernel(add_norm, add_norm, *inputs)
    assert off(forgets_the_residual, add_norm, *inputs) == ["residual"]
    ulpwise.assert_kernel(forgets_the_residual, add_norm, *inputs, overwrites="residual")
    assert torch.equal(inputs, before)


def test_returning_what_was_written_is_the_same_as_returning_none():
    def silent(x, y):
        y.add_(x, alpha=2)

    def returning(x, y):
        return torch.add(y, x, alpha=2, out=y)

    for kernel, reference in ((silent, returning), (returning, silent), (returning, returning)):
        ulpwise.assert_kernel(kernel, reference, *randn(2, 40))
    assert off(lambda x, y: y + 2 * x, returning, *randn(2, 40)) == ["y_written"]
    assert causes(lambda x, y: silent(x, y) or 0, silent, *randn(2, 40)) == ["wrong-result"]


def test_outputs_that_exist_must_include_what_is_written():
    inputs = randn(3, 6, 32)
    out, x, residual = inputs.clone()
    add_norm(out, x, residual)
    written = {"out": out, "residual": residual}
    ulpwise.assert_function(add_norm, tuple(inputs), None, written=written)
    assert not ulpwise.check_function(add_norm, tuple(inputs), None, written=written | {"x": out})
    with pytest.raises(ulpwise.BadInput, match="writes to 'residual'"):
        ulpwise.check_function(add_norm, tuple(inputs), None, written={"out": out})


def test_a_buffer_that_holds_the_answer_hides_no_unwritten_row():
    def reference(out, x):
        out[:, :8], out[:, 8:] = x.exp(), x.tanh()

    def adding(out, x):
        out += torch.cat([x.exp(), x.tanh()], 1)

    reference(out := randn(4, 16), x := randn(4, 8))
    assert causes(lambda out, x: reference(out[1:], x[1:]), reference, out, x)[0] == "never-written"
    assert ulpwise.run_suite(adding, reference, torch.zeros_like(out), x, strides="example")


def test_a_cache_may_hold_nan_in_its_free_slots_and_they_must_stay():
    def append(cache, slots, k):
        cache[slots] = k * 3

    def spills(cache, slots, k):
        append(cache, slots, k)
        cache[0] = 0

    inputs = randn(20, 8) * torch.nan, torch.tensor([3, 11], device=DEVICE), randn(2, 8)
    ulpwise.assert_kernel(append, append, *inputs)
    assert off(spills, append, *inputs) == ["cache"]
    append(*inputs)
    assert ulpwise.check_kernel(lambda *_: None, append, *inputs).outcome == "inconclusive"


def test_another_write_fails_unless_it_is_returned_or_listed():
    def scratching(x, up):
        return x.sigmoid_() * up

    def returning_a_part(x, up):
        return x.sigmoid_().mul_(up)[:2]

    def past_the_row(x, up):
        x.as_strided((1,), (1,), 16).zero_()
        return gated(x, up)

    x, up = randn(2, 4, 16)
    assert causes(scratching, gated, x, up) == ["input-changed"]
    ulpwise.assert_kernel(scratching, gated, x, up, overwrites=["x"])
    ulpwise.assert_kernel(lambda x, up: x.sigmoid_().mul_(up), gated, x, up)
    assert causes(returning_a_part, lambda x, up: gated(x, up)[:2], x, up) == ["input-changed"]
    assert causes(lambda x, up: gated(x.t_().T, up), gated, x, up) == ["input-changed"]
    assert causes(past_the_row, gated, randn(4, 24)[:, :16], up) == ["out-of-bounds-write"]
    with pytest.raises(ulpwise.BadInput, match="no 'z' is known; choose from x, up"):
        ulpwise.check_kernel(gated, gated, x, up, overwrites=["z"])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda layer: layer.weight.data.round_(),
        lambda layer: setattr(layer.weight, "data", layer.weight.data.round()),
        lambda layer: setattr(layer, "weight", nn.Parameter(layer.weight.round())),
    ],
)
def test_a_kernel_cannot_spoil_the_weights(spoil):
    layer = nn.Linear(16, 8, device=DEVICE)
    weight, values = layer.weight, layer.weight.clone()

    def kernel(x):
        spoil(layer)
        return layer(x)

    def raising(x):
        raise KeyError(kernel(x))

    for reference in (layer, lambda x: layer(x)):
        assert causes(kernel, reference, randn(4, 16))[0] == "input-changed"
        with pytest.raises(KeyError):
            ulpwise.check_kernel(raising, reference, randn(4, 16))
        assert layer.weight is weight and torch.equal(weight, values)


def test_a_kernels_own_weights_are_left_as_they_were_too():
    layer = nn.Linear(16, 8, device=DEVICE)
    own = copy.deepcopy(layer)

    def kernel(x):
        return F.linear(x, own.weight.data.mul_(2), own.bias * 2) / 2

    assert causes(kernel, layer, randn(4, 16))[0] == "input-changed"
    assert torch.equal(own.weight, layer.weight)


def test_a_tensor_that_is_given_twice_stays_one():
    def reference(out, x):
        out.copy_(x + x.roll(1, 0))

    def by_row(out, x):
        for row in range(len(x)):
            out[row] = x[row] + x[row - 1]

    x = randn(5, 8)
    ulpwise.assert_kernel(by_row, reference, x.clone(), x)
    assert "out" in off(by_row, reference, x[:], x)
    with pytest.raises(ulpwise.BadInput, match="'out', which overlaps 'x'"):
        ulpwise.check_kernel(by_row, reference, x[1:], x[:-1])


def test_weights_that_were_made_for_inference_are_traced():
    with torch.inference_mode():
        norm = nn.LayerNorm(16, device=DEVICE)
        assert "'weight' is all 1s" in ulpwise.assert_kernel(norm, norm, randn(4, 16)).gaps[0]


def test_a_nan_may_not_become_a_number():
    x = randn(4, 8)
    x[1, 2] = torch.nan
    assert off(lambda x: x.fmax(torch.zeros_like(x)), torch.relu, x) == ["y"]


def test_a_kernel_may_keep_caches_and_workspaces():
    class Cached(nn.Module):
        def __init__(self, weight):
            super().__init__()
            self.weight, self.is_packed = weight, False
            self.register_buffer("packed", torch.zeros_like(weight.T))

        def forward(self, x):
            if not self.is_packed:
                self.packed.copy_(self.weight.detach().T)
                self.is_packed = True
            return x @ self.packed

    layer = nn.Linear(16, 16, bias=False, device=DEVICE)
    kernel, x = Cached(layer.weight), randn(4, 16)
    ulpwise.assert_kernel(kernel, layer, x)
    ulpwise.assert_function(layer, x, kernel(x))


@dataclasses.dataclass
class Routed:
    scores: torch.Tensor
    extra: object
    width: int = 8
    scale: float = 8**-0.5


@pytest.mark.parametrize(
    "change",
    [
        lambda r: dataclasses.replace(r, extra={"sum": r.extra["sum"] + 1, "bias": None}),
        lambda r: dataclasses.replace(r, extra={"total": r.extra["sum"], "bias": None}),
        lambda r: dataclasses.replace(r, extra=r.extra | {"bias": r.scores}),
        lambda r: dataclasses.replace(r, extra=r.extra | {"bias": 0}),
        lambda r: dataclasses.replace(r, width=9),
        lambda r: dataclasses.replace(r, scale=0.3535),
        lambda r: dataclasses.replace(
            r, scores=r.scores.as_subclass(type("Lazy", (torch.Tensor,), {}))
        ),
        lambda r: r.scores,
    ],
)
def test_the_whole_result_is_compared(change):
    def reference(x):
        return Routed(x.exp(), {"sum": x.sum(-1), "bias": None})

    def sound(x):
        extra = {"bias": None, "sum": x.sum(-1)}
        return types.SimpleNamespace(scale=1 / 8**0.5, width=8, extra=extra, scores=x.exp())

    ulpwise.assert_kernel(sound, reference, x := randn(4, 8))
    assert ulpwise.check_kernel(lambda x: change(reference(x)), reference, x).outcome == "fail"


@pytest.mark.parametrize("width", [3, 64, 5000, 200_000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool])
def test_memory_that_held_the_answer_hides_no_unwritten_row(width, dtype):
    def reference(x):
        return (x * 2).to(dtype)

    def kernel(x):
        y = torch.empty_like(x, dtype=dtype)
        y[1:] = x[1:] * 2
        return y

    x = randn(3, width)
    [reference(x) for _ in range(10)]
    assert causes(kernel, reference, x)[0] == "never-written"


def test_a_workspace_that_is_taken_to_be_zero_is_not():
    def kernel(x):
        return torch.empty(7, 33, device=DEVICE).add_(x).sum(0)

    [torch.zeros(7, 33, device=DEVICE) for _ in range(10)]
    assert not ulpwise.check_kernel(kernel, lambda x: x.sum(0), randn(7, 33))


def test_a_second_call_may_differ_only_within_budget():
    def in_any_order(x):
        return x[torch.randperm(len(x))].sum(0)

    def with_a_stale_sum(x):
        return total.add_(x.sum(0)).clone()

    def breaking_ties(x):
        order = torch.randperm(x.shape[-1], device=DEVICE)
        values, places = x[:, order].topk(2)
        return values, order[places]

    x, total = randn(200, 16), torch.zeros(16, device=DEVICE)
    ulpwise.assert_kernel(in_any_order, lambda x: x.sum(0), x)
    ulpwise.assert_kernel(breaking_ties, lambda x: x.topk(2), x.round())
    assert causes(with_a_stale_sum, lambda x: x.sum(0), x)[0] == "not-repeatable"


@pytest.mark.skipif(DEVICE == "cpu", reason="it needs streams")
def test_work_left_on_another_stream_fails():
    side = torch.cuda.Stream()

    def kernel(x, waits):
        y = torch.empty_like(x)
        with torch.cuda.stream(side):
            torch.cuda._sleep(200_000_000)
            torch.exp(x, out=y)
        if waits:
            torch.cuda.current_stream().wait_stream(side)
        return y

    ulpwise.assert_kernel(lambda x: kernel(x, True), torch.exp, randn(8, 64))
    assert causes(lambda x: kernel(x, False), torch.exp, randn(8, 64)) == ["unfinished-work"]


def test_compiled_code_runs_compiled_and_stays_so():
    def wrongly(graph, _):
        return lambda *inputs: [y + 1 for y in graph(*inputs)]

    layer, x = nn.Linear(16, 8, device=DEVICE), randn(4, 16)
    layer = nn.Sequential(layer, nn.Tanh(), nn.Linear(8, 4, device=DEVICE))
    compiled = torch.compile(layer, backend="aot_eager")
    compiled(x.requires_grad_() * 1).sum().backward()  # It now refuses to retain its graph.
    ulpwise.assert_kernel(compiled, layer, x, backward=True)
    wrong = torch.compile(lambda x: x.exp(), backend=wrongly)
    assert not ulpwise.check_kernel(wrong, wrong, x)
    assert torch.equal(wrong(x), x.exp() + 1)


def test_both_functions_take_keyword_arguments():
    def reference(x, *, bias, power=1):
        return (x + bias) ** power

    kwargs = {"bias": randn(8), "power": 2}
    verdict = ulpwise.assert_kernel(reference, reference, randn(4, 8), kwargs=kwargs, backward=True)
    assert [output["name"] for output in verdict.record["outputs"]] == ["y", "dx", "dbias"]
    assert off(lambda x, bias, power: x + bias, reference, randn(4, 8), kwargs=kwargs) == ["y"]
    with pytest.raises(ulpwise.BadInput, match="kwargs={'power'"):
        ulpwise.check_kernel(reference, reference, randn(4, 8), power=2)


def test_no_tolerance_passes_a_reference_that_changes_nothing():
    keywords = {"atol": 1, "gate": "tolerance"}
    verdict = ulpwise.check_kernel(lambda x: None, lambda x: x.mul_(1), randn(4, 8), **keywords)
    assert verdict.outcome == "inconclusive"


def test_zeros_that_come_of_zeros_are_no_pass():
    x, zeros = randn(4, 8), torch.zeros(4, 8, device=DEVICE)
    for verdict in (
        ulpwise.check_kernel(torch.neg, torch.relu, zeros),
        ulpwise.check_kernel(torch.mul, gated, x, zeros),
        ulpwise.check_function(torch.relu, zeros, zeros),
        ulpwise.check_kernel(torch.square, torch.square, x, grad_outputs=zeros),
        ulpwise.check_kernel(lambda y, x: y.zero_(), lambda y, x: y.mul_(x), x, zeros),
    ):
        assert verdict.outcome == "inconclusive" and "all zeros" in str(verdict)
    assert not ulpwise.run_suite(torch.relu, torch.relu, zeros)
    assert ulpwise.check_kernel(torch.cos, torch.sin, zeros).outcome == "fail"


def test_other_zeros_are_judged():
    x, zeros = randn(4, 8), torch.zeros(4, 8, device=DEVICE)
    for function, inputs, keywords in (
        (torch.zeros_like, [zeros], {}),
        (torch.relu, [-x.abs()], {}),
        (torch.add, [x, zeros], {}),
        (torch.mul, [x, zeros.bool()], {}),
        (torch.relu, [-x.abs()], {"backward": True}),
        (lambda x: (x.sin(), x.cos()), [x], {"grad_outputs": [x, zeros]}),
        (lambda x: x.float() * 2, [x.to(torch.float8_e4m3fn)], {}),
    ):
        ulpwise.assert_kernel(function, function, *inputs, **keywords)
