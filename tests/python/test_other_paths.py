"""A kernel may turn a condition that is in doubt, or break a tie, but must keep to one outcome."""

import pytest
import torch
import ulpwise
from torch.nn import functional as F

BF16 = torch.bfloat16


def outcomes(reference, inputs, *results):
    return [ulpwise.check_function(reference, inputs, got).outcome for got in results]


def clipped(x, most):
    return x / 2 if x.square().sum() > most else x * 1.5


def test_a_condition_in_doubt_may_go_either_way_and_no_third():
    x = torch.randn(64)
    results = x / 2, x * 1.5, x, torch.cat([x[:32] / 2, x[32:] * 1.5]), x / 2.001, x * 1.501
    edge = float(x.square().sum())
    assert outcomes(clipped, (x, edge), *results) == ["pass"] * 2 + ["fail"] * 4
    assert outcomes(clipped, (x, edge * 1.001), x * 1.5, x / 2) == ["pass", "fail"]


def test_the_other_path_has_its_own_gradients(tmp_path):
    x = torch.randn(64)
    edge = float(x.square().sum())
    for kernel, wanted in [
        (lambda x, _: x / 2, "pass"),
        (lambda x, _: x * 1.5, "pass"),
        (lambda x, _: x / 2 + (x - x.detach()), "fail"),
    ]:
        assert not any(tmp_path.iterdir())
        verdict = ulpwise.check_kernel(
            kernel, clipped, x, edge, backward=True, save_failures=tmp_path
        )
        assert verdict.outcome == wanted
    assert any(tmp_path.iterdir())


def test_two_conditions_on_one_number_turn_together():
    def reference(x, most):
        total = x.square().sum()
        y = x * 2 if total > most else x
        return y * 3 if total < most else y

    x = torch.randn(64)
    edge = float(x.square().sum())
    assert outcomes(reference, (x, edge), x * 2, x * 3, x * 6) == ["pass", "pass", "fail"]


def test_the_doubt_is_that_of_the_contract():
    def reference(a, b, most):
        return a * 2 if (a @ b)[0, 0] > most else a * 3

    a, b = torch.rand(2, 16, 16)
    inputs = a, b, float((a @ b)[0, 0]) * (1 + 1e-4)
    assert outcomes(reference, inputs, a * 2) == ["fail"]
    assert ulpwise.check_function(reference, inputs, a * 2, contract="tf32")


def test_a_shape_or_an_index_in_doubt_is_a_choice():
    x = torch.randn(64)
    x[5] = 1 / 1.1
    kept = x * 1.1 > 1
    results = [x[kept.index_fill(0, torch.tensor(5), side)] for side in (False, True)]
    wanted = ["pass", "pass", "fail"]
    assert outcomes(lambda x: x[x * 1.1 > 1], x, *results, results[0][1:]) == wanted
    counted = lambda x: x * (int(x[5] * 1.1 * 4) + 1)  # noqa: E731
    assert outcomes(counted, x, x * 4, x * 5, x * 6) == wanted
    x, rows = torch.tensor([1, 3, 0, 3 - 2e-7]), torch.randn(4, 8)
    picked = lambda x, rows: rows[x.exp().argmax().item()] * 2  # noqa: E731
    assert outcomes(picked, (x, rows), *rows[[1, 3, 2]] * 2) == wanted


def test_a_loop_may_stop_one_step_apart():
    def halved(x, least):
        while x.norm() > least:
            x = x * 0.9
        return x

    x = torch.randn(64)
    least = float(x.norm()) * 0.9**45
    results = [(x.double() * 0.9**steps).float() for steps in (45, 46, 44, 47)]
    assert outcomes(halved, (x, least), *results) == ["pass", "pass", "fail", "fail"]


def test_too_many_paths_excuse_only_the_rows_that_they_reach():
    def experts(x, router, weights):
        share, chosen = (x @ router).float().softmax(-1).topk(2)
        y = torch.zeros_like(x)
        for expert, w in enumerate(weights):
            token, slot = torch.where(chosen == expert)
            y.index_add_(0, token, (F.silu(x[token] @ w) * share[token, slot, None]).to(x.dtype))
        return y

    inputs = torch.randn(256, 32), torch.randn(32, 4) / 6, torch.randn(4, 32, 32) / 6
    inputs[1][:, 1] = inputs[1][:, 0] + torch.randn(32) / 100
    inputs = tuple(x.to(BF16) for x in inputs)
    own, fused = experts(*inputs), experts(*(x.float() for x in inputs)).to(BF16)
    assert outcomes(experts, inputs, own, fused, own * 0) == ["pass", "inconclusive", "fail"]


def last_first(keys, dim=-1):
    """An order of ties that PyTorch does not take."""
    return keys.shape[dim] - 1 - keys.flip(dim).argsort(dim=dim, stable=True)


@pytest.mark.parametrize("dim", [0, 1])
def test_ties_of_integers_may_fall_any_way_unless_the_sort_is_stable(dim):
    keys = torch.randint(0, 4, (8, 32))
    other = last_first(keys, dim)
    twice = other.index_select(dim, torch.arange(keys.shape[dim]).clamp(min=1))
    results = other, other.roll(1, dim), twice, other + 32
    assert outcomes(lambda x: x.argsort(dim), keys, *results) == ["pass"] + ["fail"] * 3
    assert outcomes(lambda x: x.argsort(dim=dim, stable=True), keys, other) == ["fail"]


def test_so_may_those_of_a_top_k_and_a_median():
    x = torch.tensor([[0, 5, 3, 1, 3, 4, 3]])
    picks = [(x[:, at], torch.tensor([at])) for at in ([1, 5, 2], [1, 5, 6], [6, 5, 1], [1, 2, 4])]
    assert outcomes(lambda x: x.topk(3), x, *picks) == ["pass", "pass", "fail", "fail"]
    assert outcomes(lambda x: x.topk(3, sorted=False), x, *picks) == ["pass"] * 3 + ["fail"]
    middles = [(torch.tensor([3]), torch.tensor([at])) for at in (2, 4, 6, 5)]
    assert outcomes(lambda x: x.median(1), x, *middles) == ["pass"] * 3 + ["fail"]


def test_the_order_is_read_from_the_rows_that_it_moved():
    def permuted(x, chosen, order=torch.argsort):
        return x[order(chosen.flatten()) // 2] * 1.1

    inputs = torch.randn(24, 16), torch.randn(24, 4).topk(2).indices
    got = permuted(*inputs, last_first)
    results = got, got * 1.0001, got.roll(1, 0), got[[0, 0, *range(2, 48)]]
    assert outcomes(permuted, inputs, *results) == ["pass"] + ["fail"] * 3
    keys = inputs[1].flatten()
    assert outcomes(lambda x: x.argsort().argsort(), keys, last_first(keys).argsort()) == ["pass"]


def test_an_order_that_no_output_shows_excuses_only_what_depends_on_it():
    def reference(x, keys, order=torch.argsort, gain=1):
        return x[:, order(keys)], x.exp() * gain

    inputs = torch.randn(8, 32), torch.randint(0, 4, (32,))
    moved, other = reference(*inputs, last_first)
    results = (moved, other), (moved, other * 1.0001), (moved * 2, other)
    assert outcomes(reference, inputs, *results) == ["inconclusive", "fail", "fail"]
