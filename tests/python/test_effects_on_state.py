"""What a kernel does to buffers, optimisers and counts is judged, and then undone."""

import copy

import pytest
import torch
import ulpwise
from effects import DEVICE, causes, off, randn
from torch import nn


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


def test_a_number_that_the_reference_updates_is_an_output():
    def step(state):
        state["step"] += 1
        return state["x"] * 2

    state = {"x": randn(4, 8), "step": 1}
    ulpwise.assert_kernel(step, step, state)
    assert causes(lambda state: state["x"] * 2, step, state) == ["wrong-result"]
    ulpwise.assert_kernel(lambda state: state["x"] * 2, step, state, overwrites="state_step")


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
