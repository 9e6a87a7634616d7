"""Compiled code runs compiled in an audit, and is judged against its eager form."""

import contextlib
import sys

import pytest
import torch
import ulpwise
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.manual_seed(0)
    torch._dynamo.reset()


class Backend:
    """Its results are `factor` times what they should be."""

    def __init__(self, factor=1):
        self.factor, self.compilations = factor, 0

    def __call__(self, graph, _):
        self.compilations += 1
        return lambda *inputs: [y * self.factor for y in graph(*inputs)]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(16, 16)
        self.register_buffer("total", torch.zeros(16))

    def forward(self, x):
        y = self.linear(x).tanh()
        self.total += y.detach().sum(0)
        return (y * 2).softmax(-1)


def softmax(x):
    return (x * 2).softmax(-1)


def in_place(backend):
    (module := Block()).compile(backend=backend)
    return module


WAYS = {
    "function": lambda backend: torch.compile(softmax, backend=backend, fullgraph=True),
    "module": lambda backend: torch.compile(Block(), backend=backend),
    "pytorch's module": lambda backend: torch.compile(nn.Linear(16, 4), backend=backend),
    "in a model": lambda backend: nn.Sequential(
        nn.Linear(16, 16), torch.compile(Block(), backend=backend)
    ),
    "in place": in_place,
}


def outcomes(audit):
    return [v.outcome for v in audit.verdicts if v.record["kernel"].startswith("compiled")]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("when", ["made inside", "made before", "run before"])
@pytest.mark.parametrize(("factor", "outcome"), [(1, "pass"), (1.01, "fail")])
def test_it_is_compiled_once_and_runs_compiled_in_the_audit_and_after(way, when, factor, outcome):
    backend, x = Backend(factor), torch.randn(4, 16)
    compiled = None if when == "made inside" else WAYS[way](backend)
    if when == "run before":
        compiled(x)
    with ulpwise.audit() as audit:
        compiled = WAYS[way](backend) if compiled is None else compiled
        y = compiled(x)
    assert outcomes(audit) == [outcome] and bool(audit) == (factor == 1), str(audit)
    backend.factor *= 2
    assert torch.equal(compiled(x), y * 2) and backend.compilations == 1


def test_its_eager_form_leaves_no_trace_in_python():
    calls, cache = 0, {"rows": []}

    def step(x):
        nonlocal calls
        calls += 1
        cache["rows"].append(x * calls)
        torch._dynamo.graph_break()
        return softmax(torch.cat(cache["rows"]))

    compiled = torch.compile(step, backend=Backend())
    with ulpwise.audit() as audit:
        compiled(torch.randn(4, 16)), compiled(torch.randn(4, 16))
    assert outcomes(audit) == ["pass", "pass"] and calls == len(cache["rows"]) == 2, str(audit)


def test_a_wrong_backward_graph_fails():
    backend = aot_autograd(
        fw_compiler=lambda graph, _: make_boxed_func(graph),
        bw_compiler=lambda graph, _: make_boxed_func(Backend(1.01)(graph, _)),
    )
    x = torch.randn(4, 16, requires_grad=True)
    with ulpwise.audit() as audit:
        torch.compile(softmax, backend=backend)(x).square().sum().backward()
    assert outcomes(audit) == ["pass", "fail"]


def test_inductor_trains_a_model_as_it_does_with_no_audit(monkeypatch):
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", f"{sys.prefix}/include")  # Conda's place for headers.

    def train(context):
        torch.manual_seed(0)
        block = Block()
        compiled, optimiser = (
            torch.compile(block, fullgraph=True),
            torch.optim.SGD(block.parameters(), 1),
        )
        with context as audit:
            for _ in range(2):
                compiled(torch.randn(4, 16)).square().sum().backward()
                optimiser.step()
        return audit, [*block.state_dict().values(), torch.rand(1)]

    audit, results = train(ulpwise.audit())
    torch.testing.assert_close(results, train(contextlib.nullcontext())[1], rtol=0, atol=0)
    assert audit and outcomes(audit) == ["pass"] * 4 and not audit.unjudged, str(audit)


def test_compiled_code_that_cannot_be_judged_is_not_green_unless_it_runs_eagerly():
    model = nn.Sequential(nn.Linear(16, 16), torch.compile(nn.Dropout(), backend=Backend()))
    for stance in ("default", "force_eager"):
        with torch.compiler.set_stance(stance), ulpwise.audit() as audit:
            model(torch.randn(4, 16))
        assert bool(audit) == (stance == "force_eager"), str(audit)


def test_one_that_passes_does_not_vouch_for_another_of_its_name():
    plain = torch.compile(lambda x: x * 2, backend=Backend())
    random = torch.compile(lambda x: x * torch.rand(16), backend=Backend(7))
    with ulpwise.audit() as audit:
        random(plain(torch.randn(4, 16)))
    assert outcomes(audit) == ["pass"] and not audit and "random" in str(audit)


def test_a_reference_stands_in_for_the_eager_form_but_reaches_nothing_inside():
    model = torch.compile(nn.Sequential(nn.Linear(16, 16), nn.Tanh()), backend=Backend())
    for references, is_green in (
        ({nn.Sequential: lambda module, x: module[0](x).tanh()}, True),
        ({model: lambda module, x: module[0](x).sin()}, False),
        ({nn.Tanh: lambda _, x: x.tanh()}, False),
    ):
        with ulpwise.audit(references) as audit:
            model(torch.randn(4, 16))
        assert bool(audit) == is_green, str(audit)
