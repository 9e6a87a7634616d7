"""A kernel is all that it does: what it writes, returns and leaves unwritten. On a GPU, if any."""

import copy
import dataclasses
import types

import pytest
import torch
import ulpwise
from torch import nn
from torch.nn import functional as F

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randn(*shape):
    return torch.randn(*shape, device=DEVICE)


def causes(kernel, reference, *inputs, **keywords):
    verdict = ulpwise.check_kernel(kernel, reference, *inputs, **keywords)
    assert verdict.outcome == "fail", str(verdict)
    return verdict.causes


def off(kernel, reference, *inputs, **keywords):
    outputs = ulpwise.check_kernel(kernel, reference, *inputs, **keywords).record["outputs"]
    return [output["name"] for output in outputs if output["elements_off"]]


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


class Averaging(nn.Module):
    def __init__(self, momentum=0.1):
        super().__init__()
        self.momentum = momentum
        self.register_buffer("mean", torch.zeros(8))

    def forward(self, x):
        self.mean = self.mean.lerp(x.mean(0), self.momentum)
        return x * 2


@pytest.mark.parametrize("make", [Averaging, lambda momentum: nn.BatchNorm1d(8, 1e-5, momentum)])
def test_running_statistics_are_judged_and_put_back(make):
    reference, wrong, x = make(0.1).to(DEVICE), make(0.11).to(DEVICE), randn(32, 8) + 1
    own, before = copy.deepcopy(reference), copy.deepcopy(reference.state_dict())
    for kernel in (reference, own, lambda x: own(x)):
        ulpwise.assert_kernel(kernel, reference, x, backward=True)
    for kernel in (wrong, lambda x: wrong(x)):
        assert off(kernel, reference, x)[0].endswith("mean")
    for module in (reference, own, wrong):
        torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("steps_before", [0, 1])
def test_an_optimisers_state_is_judged_and_put_back(steps_before):
    def optimiser(**keys):
        p = nn.Parameter(torch.linspace(1, 2, 50, device=DEVICE))
        p.grad = p.detach().cos()
        made = torch.optim.SGD([p], 0.5, 0.9, foreach=False)
        for _ in range(steps_before):
            made.step()
        return made, p

    def forgetful():
        own.step()
        own.state[own_p]["momentum_buffer"].zero_()

    (theirs, p), (own, own_p) = optimiser(), optimiser()
    before = p.clone()
    for kernel in (theirs.step, own.step):
        ulpwise.assert_kernel(kernel, theirs.step)
    assert [name.partition("_")[2] for name in off(forgetful, theirs.step)] == ["momentum_buffer"]
    assert torch.equal(p, before) and torch.equal(own_p, before)
    assert len(own.state) == len(theirs.state) == steps_before


def test_a_module_that_counts_its_steps_starts_each_call_alike():
    class Counting(Averaging):
        def forward(self, x):
            self.momentum /= 2
            self.mean.lerp_(x.mean(0), self.momentum)
            self.eval()

    reference, own = Counting().to(DEVICE), Counting().to(DEVICE)
    for kernel in (reference, own):
        ulpwise.assert_kernel(kernel, reference, randn(4, 8))
        assert kernel.momentum == 0.1 and kernel.training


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


def test_state_in_a_dict_or_a_closure_may_be_replaced():
    total = start = randn(30)

    def stepping(rate):
        def step(state, g):
            nonlocal total
            state["m"], state["last"], total = state["m"] * rate + g, g * 2, total + g * rate

        return step

    inputs = {"m": randn(30)}, randn(30)
    ulpwise.assert_kernel(stepping(0.9), stepping(0.9), *inputs)
    assert set(off(stepping(0.8), stepping(0.9), *inputs)) == {"state_m", "total"}
    assert total is start and list(inputs[0]) == ["m"]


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


def product(backward):
    """x * w, whose gradients are `backward(dy, x, w)`."""

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, x, w):
            context.save_for_backward(x, w)
            return x * w

        @staticmethod
        def backward(context, dy):
            return backward(dy, *context.saved_tensors)

    return lambda x, w: Product.apply(x, w)


def test_every_gradient_is_judged_unless_the_user_picks_some():
    kernel, x, w = product(lambda dy, x, w: (dy, dy * x)), randn(4, 8), randn(4, 8)
    for weight in (w, nn.Parameter(w), nn.Parameter(w.T).T, nn.Parameter(w, False)):
        assert off(kernel, lambda x, w: x * w, x, weight, backward=True) == ["dx"]
    ulpwise.assert_kernel(kernel, torch.mul, x, w.requires_grad_(), backward=True)


def test_parameters_in_a_closure_get_gradients():
    layer, x = nn.Linear(16, 8, device=DEVICE), randn(4, 16)
    own, turned = copy.deepcopy(layer), (layer.weight * layer.weight).T
    ulpwise.assert_kernel(lambda x: own(x), lambda x: layer(x), x, backward=True)
    ulpwise.assert_kernel(lambda x: x @ turned, lambda x: x @ turned, x, backward=True)
    for kernel in (lambda x: F.linear(x, layer.weight.data, layer.bias), lambda x: layer(x).data):
        assert causes(kernel, lambda x: layer(x), x, backward=True)[0] == "missing-gradient"
    turned.sum().backward()
    assert layer.bias.grad is None and own.weight.grad is None


def test_a_backward_pass_may_write_only_to_what_it_returns():
    inputs = randn(2, 4, 8)
    in_place = product(lambda dy, x, w: (dy * w, dy.mul_(x)))
    scratching = product(lambda dy, x, w: (dy * w, dy.mul_(x).clone()))
    ulpwise.assert_kernel(in_place, torch.mul, *inputs, backward=True)
    assert causes(scratching, torch.mul, *inputs, backward=True) == ["input-changed"]
    ulpwise.assert_kernel(scratching, torch.mul, *inputs, backward=True, overwrites="dy")


def test_a_backward_pass_may_not_spoil_the_output():
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(y := x.exp())
            return y

        @staticmethod
        def backward(context, dy):
            return context.saved_tensors[0].data.mul_(dy).clone()

    assert causes(Exp.apply, torch.exp, randn(4, 8), backward=True) == ["input-changed"]
    ulpwise.assert_kernel(Exp.apply, torch.exp, randn(4, 8), backward=True, overwrites="y")


def test_grad_outputs_are_used_as_given():
    def dense(dy):
        return dy.as_strided(dy.shape, (8, 1))

    kernel, inputs = product(lambda dy, x, w: (dense(dy) * w, dy * x)), randn(2, 4, 8)
    ulpwise.assert_kernel(kernel, torch.mul, *inputs, grad_outputs=randn(4, 8))
    assert off(kernel, torch.mul, *inputs, grad_outputs=[randn(8, 4).T]) == ["dx0"]
    with pytest.raises(ulpwise.BadInput, match=r"grad_outputs has shape \(8,\)"):
        ulpwise.check_kernel(kernel, torch.mul, *inputs, grad_outputs=randn(8))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_loss_may_store_its_gradient_before_it_scales_it_but_must_scale_it(dtype):
    def reference(x, labels):
        return F.cross_entropy(x.float(), labels)

    def fused(scales):
        class Loss(torch.autograd.Function):
            @staticmethod
            def forward(context, x, labels):
                context.dx = ((x.float().softmax(-1) - F.one_hot(labels, 500)) / len(x)).to(dtype)
                return reference(x, labels)

            @staticmethod
            def backward(context, dy):
                return context.dx * dy if scales else context.dx, None

        return Loss.apply

    inputs = randn(64, 500).to(dtype), torch.arange(64, device=DEVICE)
    ulpwise.assert_kernel(fused(True), reference, *inputs, backward=True)
    assert off(fused(False), reference, *inputs, backward=True) == ["dx"]


def test_where_hides_rows_and_nothing_that_only_looks_like_them():
    keep = torch.arange(8, device=DEVICE) < 5
    hidden = ~keep[:, None]

    def padded(dy, x, w):
        return (dy * w).masked_fill(hidden, torch.nan), (dy * x)[keep].sum(0)

    def wrong_dw(dy, x, w):
        return dy * w, (dy * x).sum(0) * keep

    def sums(x):
        return x * 2, x.sum(0)

    inputs = randn(8, 8), randn(8)
    ulpwise.assert_kernel(product(padded), torch.mul, *inputs, where=keep, backward=True)
    assert off(product(wrong_dw), torch.mul, *inputs, where=keep, backward=True) == ["dx1"]
    assert off(lambda x: (x * 2, x.sum(0) * keep), sums, inputs[0], where=keep) == ["y1"]
    for where, words in ((keep & False, "hides every row"), (keep.float().log(), "must be a mask")):
        with pytest.raises(ulpwise.BadInput, match=words):
            ulpwise.check_kernel(sums, sums, inputs[0], where=where)


def test_a_number_that_the_reference_updates_is_an_output():
    def step(state):
        state["step"] += 1
        return state["x"] * 2

    state = {"x": randn(4, 8), "step": 1}
    ulpwise.assert_kernel(step, step, state)
    assert causes(lambda state: state["x"] * 2, step, state) == ["wrong-result"]
    ulpwise.assert_kernel(lambda state: state["x"] * 2, step, state, overwrites="state_step")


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


class Stepping(nn.Module):
    steps = 0

    def __init__(self):
        super().__init__()
        self.n, self.is_first, self.counts = 0, True, {"calls": 0}

    def forward(self, x):
        self.n += 1
        self.steps += 1
        self.counts["calls"] += 1
        factor, self.is_first = self.n + self.steps + self.counts["calls"] + self.is_first, False
        return x * factor


def test_plain_counts_are_put_back_if_the_reference_keeps_one():
    reference = Stepping()
    for kernel in (reference, Stepping()):
        ulpwise.assert_kernel(kernel, reference, randn(4, 8))
        assert (kernel.n, kernel.steps, kernel.is_first, kernel.counts["calls"]) == (0, 0, True, 0)
    assert "not-repeatable" in causes(Stepping(), lambda x: x * 4, randn(4, 8))
