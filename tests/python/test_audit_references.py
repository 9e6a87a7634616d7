"""Modules and custom operators that an audit judges against the user's references."""

import dataclasses

import pytest
import torch
import ulpwise
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


class Layer(nn.Module):
    """Its forward pass is `function(self, ...)`."""

    def __init__(self, function):
        super().__init__()
        self.function, self.w = function, nn.Parameter(1 + torch.randn(16) / 4)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def audited(kernel, reference, use=lambda layer, x: layer(x), **keywords):
    torch.manual_seed(0)
    first, layer = nn.Linear(16, 16), Layer(kernel)
    with ulpwise.audit(
        reference if isinstance(reference, dict) else {Layer: reference}, **keywords
    ) as audit:
        x = first(torch.randn(2, 4, 16))
        loss = use(layer, x).square().sum() + first.weight.sum()
        loss.backward()
    return audit


def outcomes(audit, call="Layer"):
    return [v.outcome for v in audit.verdicts if v.record["kernel"].startswith(call)]


def scaled(layer, x):
    return x * layer.w


def with_gradients(change):
    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(context, x, w):
            context.save_for_backward(x, w)
            return x * w

        @staticmethod
        def backward(context, dy):
            x, w = context.saved_tensors
            return change(dy * w, (dy * x).sum((0, 1)))

    return lambda layer, x: Scaled.apply(x, layer.w)


def in_autocast(layer, x):
    with torch.autocast("cpu"):
        return (layer(x) + layer(x * 2)).float()


def hooked(layer, x):
    layer.register_forward_pre_hook(lambda _, args: args[0] + 1)
    layer.register_forward_hook(lambda _, args, y: y * 3)
    return layer(x)


def counting(layer, x, cache):
    cache.append(x * layer.w)
    return sum(cache) / len(cache)


def storing(layer, x):
    h = x * layer.w
    layer.loss = h.square().mean()
    return h.sin()


def with_a_cache(layer, x):
    cache = []
    y = layer(x, cache=cache) + layer(x * 2, cache=cache)
    assert len(cache) == 2
    return y


@dataclasses.dataclass(slots=True, frozen=True)
class Box:
    x: torch.Tensor


SOUND = {
    "an input given twice": (lambda m, a, b: a * b.sin() * m.w, lambda m, x: m(x, x)),
    "an input by keyword": (lambda m, x, up: x * up * m.w, lambda m, x: m(x.cos(), up=x)),
    "an output that another is made of": (
        lambda m, x: (h := x * m.w, h.tanh()),
        lambda m, x: sum(m(x)),
    ),
    "an input that is returned": (lambda m, x: (x, x * m.w), lambda m, x: sum(m(x))),
    "an input that is written": (lambda m, x: x.mul_(3).add_(m.w), lambda m, x: m(x) + x),
    "an output that is written later": (
        lambda m, x: (x * m.w).flatten(1),
        lambda m, x: m(x).relu_(),
    ),
    "an input in slots": (lambda m, box: box.x * m.w, lambda m, x: m(Box(x))),
    "an unused weight": (lambda m, x: x.sin(), lambda m, x: m(x)),
    "autocast": (lambda m, x: x @ m.w, in_autocast),
    "hooks": (scaled, hooked),
    "a loss that it stores": (storing, lambda m, x: m(x) + m.loss),
    "a cache": (counting, with_a_cache),
    "a checkpoint": (scaled, lambda m, x: checkpoint(lambda x: m(x).sin(), x, use_reentrant=False)),
    "a reentrant checkpoint": (scaled, lambda m, x: checkpoint(m, x, use_reentrant=True)),
    "only one gradient": (scaled, lambda m, x: torch.autograd.grad(m(x).sin().sum(), x)[0]),
    "a second derivative": (
        lambda m, x: (x * m.w).tanh(),
        lambda m, x: torch.autograd.grad(m(x).sin().sum(), x, create_graph=True)[0],
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_module_passes_both_ways_and_a_wrong_one_does_not(name):
    function, use = SOUND[name]
    audit = audited(function, function, use)
    assert audit and set(outcomes(audit, "Layer backward")) == {"pass"}, str(audit)

    def steeper(layer, x, *args, **kwargs):
        y = function(layer, x, *args, **kwargs)
        last = y[-1] if isinstance(y, tuple) else y
        last = last + (last - last.detach()) / 4
        return (*y[:-1], last) if isinstance(y, tuple) else last

    audit = audited(steeper, function, use)
    assert not audit and "fail" in outcomes(audit, "Layer backward"), str(audit)


@pytest.mark.parametrize(
    "kernel",
    [
        with_gradients(lambda dx, dw: (dx, None)),
        with_gradients(lambda dx, dw: (None, None)),
        lambda layer, x: x * layer.w.detach(),
        lambda layer, x: (x * layer.w).detach(),
    ],
)
def test_a_missing_gradient_fails(kernel):
    audit = audited(kernel, scaled)
    assert not audit and "missing-gradient" in audit.results.failures[0].causes, str(audit)


def test_a_backward_pass_that_the_reference_shares_is_listed():
    wrong = with_gradients(lambda dx, dw: (dx * 2, dw))
    assert "not judged: Scaled in Layer: the reference shares" in str(audited(wrong, wrong))


def test_a_forward_only_kernel_passes_where_no_backward_pass_follows():
    layer = Layer(lambda layer, x: (x * layer.w).detach())
    with ulpwise.audit({layer: scaled}) as audit:
        layer(torch.randn(4, 16))
    assert audit, str(audit)


def raising(layer, x):
    raise KeyError("oops")


@pytest.mark.parametrize(
    ("references", "words"),
    [
        ({Layer: lambda x: x}, "TypeError"),
        ({Layer: raising}, "oops"),
        ({Layer: lambda _, x: x + torch.rand(16)}, "random"),
        ({Layer: scaled, "no.such.path": scaled}, "never ran"),
        ({Layer: lambda layer, x: scaled(layer, x)[0]}, "wrong-result"),
        ({Layer: lambda layer, x: (scaled(layer, x), x + 1)}, "wrong-result"),
    ],
)
def test_a_reference_that_is_not_met_is_not_green(references, words):
    audit = audited(scaled, references)
    assert not audit and words in str(audit) and "pass" in outcomes(audit, "gemm"), str(audit)
    assert "expect=" not in str(audit)


def test_what_the_reference_stores_in_an_argument_is_an_output():
    def stale(layer, x, cache):
        cache.append(x)
        return x * layer.w

    audit = audited(stale, counting, lambda layer, x: layer(x, cache=[]))
    assert outcomes(audit)[0] == "fail", str(audit)


def test_a_write_that_the_reference_lacks_fails_unless_it_is_allowed():
    def spoiling(layer, x):
        y = x * 2
        layer.w.data += 1
        return y

    assert "input-changed" in str(audit := audited(spoiling, lambda _, x: x * 2)) and not audit
    assert audited(spoiling, lambda _, x: x * 2, overwrites="w")


@pytest.mark.parametrize(("slope", "outcome"), [(1, "pass"), (2, "fail")])
def test_a_reference_may_be_a_module_with_weights_of_its_own(slope, outcome):
    torch.manual_seed(0)
    nn.Linear(16, 16)
    audit = audited(with_gradients(lambda dx, dw: (dx, dw * slope)), Layer(scaled))
    assert outcomes(audit) == ["pass", outcome], str(audit)


@torch.library.custom_op("ulpwise_test::scale_into", mutates_args=("out",))
def scale_into(out: torch.Tensor, x: torch.Tensor, by: float) -> None:
    torch.mul(x, by, out=out)


@torch.library.custom_op("ulpwise_test::sine", mutates_args=())
def sine(x: torch.Tensor, slope: float) -> torch.Tensor:
    return x.sin()


sine.register_autograd(
    lambda context, dy: (dy * context.saved_tensors[0].cos() * context.slope, None),
    setup_context=lambda ctx, inputs, output: (
        ctx.save_for_backward(inputs[0]),
        setattr(ctx, "slope", inputs[1]),
    ),
)


@pytest.mark.parametrize(("factor", "outcome"), [(1.0, "pass"), (1.01, "fail")])
def test_a_custom_operator_is_judged_by_what_it_writes_and_by_its_gradients(factor, outcome):
    x = torch.randn(4, 16, requires_grad=True)
    references = {scale_into: lambda out, x, by: out.copy_(x), sine: lambda x, slope: x.sin()}
    with ulpwise.audit(references) as audit:
        scale_into(torch.empty(4, 16), x.detach(), factor)
        torch.ops.ulpwise_test.scale_into(x=x.detach(), out=torch.empty(4, 16), by=factor)
        sine(x, factor).square().sum().backward()
    assert outcomes(audit, "ulpwise_test") == [outcome, outcome, "pass", outcome], str(audit)
    assert bool(audit) == (outcome == "pass") and not audit.unjudged


def test_one_of_pytorchs_operators_may_have_a_reference():
    with ulpwise.audit({torch.ops.aten.gelu: lambda x, **_: F.silu(x)}) as audit:
        F.gelu(torch.randn(4, 16))
    assert outcomes(audit, "gelu") == ["fail"]


@pytest.mark.parametrize("factors", [[0], [0, 1]])
def test_a_reference_must_meet_something_but_zeros(factors):
    audit = audited(scaled, scaled, lambda layer, x: sum(layer(x * each) for each in factors))
    assert bool(audit) == (1 in factors), str(audit)
