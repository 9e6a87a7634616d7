"""The search, batch invariance and soaks. A search here ends at its first finding, or is short."""

import itertools
import re

import pytest
import ulpwise as uw

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


ONE_CASE = {"inputs": "example", "magnitude": 1, "offset": 0, "strides": "example"}


def inputs_of(reference, *example, **keys):
    """What a kernel is given in that one case."""
    given = []

    def takes_note(*inputs):
        given.append([x.clone() if torch.is_tensor(x) else x for x in inputs])
        raise uw.Declined("only the inputs are wanted")

    assert not uw.run_suite(takes_note, reference, *example, expect="declined", **ONE_CASE | keys)
    return given[0]


def aimed(aim, reference, *example, **keys):
    return (inputs_of(reference, *example, aim=f"{aim}:{seed}", **keys) for seed in range(40))


def test_an_aim_ties_a_rounding_through_a_scale_that_follows_the_input():
    def scaled(x):
        return x / torch.exp2(x.abs().amax(-1, keepdim=True).log2().floor() - 6)

    cases = aimed("tie", lambda x: scaled(x).round(), torch.randn(4, 32))
    assert any((scaled(x) % 1 == 0.5).float().mean() > 0.9 for (x,) in cases)


def test_an_aim_sinks_a_whole_row_of_scores_through_their_product():
    cases = aimed("offset", lambda q, k: (q @ k.T).softmax(-1), *torch.randn(2, 8, 16))
    assert any(((q @ k.T).amax(-1) < -1e4).any() for q, k in cases)


def test_an_aim_reaches_an_input_through_the_stages_of_a_recurrence():
    def recurrence(x, gate):
        state = torch.zeros(4)
        for t in range(40):
            state = torch.tanh(state * gate[t] + x[t]).flip(0)
        return state

    cases = aimed("overflow", recurrence, *torch.randn(2, 40, 4), fixed="gate")
    assert any(0 < (x.abs() > 10).any(1).sum() <= 2 for x, _ in cases)


def test_aims_keep_an_inputs_sign_and_its_stated_range():
    x, gate = torch.randn(4, 16), -torch.rand(4, 16)
    for aim in ("overflow", "offset"):
        cases = aimed(aim, lambda x, g: (x * g.exp()).sum(-1), x, gate, within={"x": (-1, 50)})
        for x_aimed, gate_aimed in itertools.islice(cases, 8):
            assert x_aimed.min() >= -1 and x_aimed.max() <= 50 and gate_aimed.max() <= 0


@pytest.mark.parametrize("indices", ["random", "clustered", "extreme"])
def test_indices_stay_valid_at_other_sizes(indices):
    def reference(x, labels, order, offsets):
        return x.gather(1, labels.clamp(min=0)[:, None])[order] + offsets[-1]

    labels = torch.tensor([-100, 3, 3, 19, 7, 0] * 2)
    example = torch.randn(12, 20), labels, torch.randperm(12), torch.tensor([0, 4, 8, 12])
    free = {"x": "rows classes", "labels": "rows", "order": "rows"}
    _, labels, order, offsets = inputs_of(
        reference, *example, free=free, rows=50, classes=5, indices=indices
    )
    assert set(labels.tolist()) <= {-100, *range(5)}
    assert sorted(order.tolist()) == list(range(50))
    assert (offsets[0], offsets[-1]) == (0, 50) and (offsets.diff() >= 0).all()


def norm(x, eps):
    return F.layer_norm(x, x.shape[-1:], eps=eps)


def test_a_finding_is_shrunk_saved_and_made_again_by_its_keys(tmp_path):
    def kernel(x, eps):
        return norm(x, eps + 0.01 * (x.shape[-1] > 150 and eps != 1e-5 and not x.is_contiguous()))

    example, free = (torch.randn(2, 140), 1e-5), {"x": "_ cols"}
    given = {"seconds": 2, "strides": "padded", "within": {"cols": (140, 200)}}
    results = uw.run_suite(kernel, norm, *example, free=free, **given)
    found = results.failures[0]
    assert found.record["name"] == "search"
    keys = dict(re.findall(r"(\w+)=(\S+)", found.record["notes"][-1]))
    assert (keys["cols"], "eps" in keys, "aim" in keys) == ("151", True, False)
    assert (tmp_path / found.record["replay"].split()[2]).is_file()
    again = uw.run_suite(kernel, norm, *example, free=free, **ONE_CASE | keys)
    assert [verdict.outcome for verdict in again.verdicts] == ["fail"]


def test_a_search_that_finds_nothing_says_what_it_covered_and_keeps_to_its_ranges():
    sizes = set()

    def kernel(x, eps):
        sizes.add(x.shape[-1])
        assert x.shape[-1] != 40, "not that one"
        return norm(x.double(), eps).float()

    keys = {"free": {"x": "_ cols"}, "within": {"cols": (20, 40)}, "seconds": 1}
    results = uw.run_suite(kernel, norm, torch.randn(2, 24), 1e-5, **keys)
    assert results and results.verdicts[-1].record["name"] == "search"
    assert re.search(r"searched \d+ cases .* [1-9]\d* passed", results.summary)
    assert re.search(r"passed covered aim .* cols 20", results.summary)
    assert (min(sizes), max(sizes)) == (20, 40)


def test_nan_is_a_kind_of_its_own_which_one_word_rules_out():
    def drops_nan(x):
        return torch.fmax(x, torch.zeros(()))

    found = uw.run_suite(drops_nan, torch.relu, torch.randn(32), seconds=1.5).failures
    assert [verdict.causes[0] for verdict in found] == ["non-finite-input"]
    assert uw.run_suite(drops_nan, torch.relu, torch.randn(32), seconds=0.5, finite=True)


def test_a_top_k_may_mark_what_it_has_taken_with_an_infinity():
    def kernel(x):
        picks = []
        for _ in range(3):
            picks.append(x.argmax(-1, keepdim=True))
            x = x.scatter(-1, picks[-1], -torch.inf)
        return torch.cat(picks, -1)

    assert uw.run_suite(kernel, lambda x: x.topk(3).indices, torch.randn(2, 3), seconds=1)


def test_inputs_on_which_the_reference_fails_are_not_held_against_a_kernel():
    def squares(x):
        return (x * x) / (x * x).sum(-1, keepdim=True)

    results = uw.run_suite(squares, squares, torch.randn(2, 8).half(), seconds=1)
    assert results and "had no single right answer" in results.summary


def row_sums(x):
    return x.sum(-1)


@pytest.mark.parametrize(
    ("flips", "sizes"),
    [
        (lambda x: torch.tensor(False), None),
        (lambda x: torch.tensor(len(x) >= 100), "rows=100 than with rows=1"),
        (lambda x: (torch.arange(len(x)) % 16 == 15)[:, None], "rows=16 than with rows=1"),
    ],
)
def test_a_row_keeps_its_bits_in_any_batch(flips, sizes):
    def kernel(x):
        return sum(torch.where(flips(x), x.flip(-1), x).unbind(-1))

    keys = ONE_CASE | {"free": {"x": "rows _"}, "rows": 8, "invariant": "rows"}
    (verdict,) = uw.run_suite(kernel, row_sums, torch.randn(8, 12), **keys).verdicts
    if sizes is None:
        assert verdict and "rows from 1 to 4097" in str(verdict)
    else:
        assert verdict.causes == ["depends-on-batch"] and sizes in str(verdict)


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x: 2 * x + torch.zeros(64, 1)[torch.arange(len(x))],
        lambda x: 2 * x[:64],
        lambda x: (2 * x, x[64:].zero_())[0],
    ],
)
def test_invariance_fails_a_kernel_that_goes_wrong_on_a_larger_batch(kernel):
    keys = ONE_CASE | {"free": {"x": "rows _"}, "rows": 8, "invariant": "rows"}
    (verdict,) = uw.run_suite(kernel, lambda x: 2 * x, torch.randn(8, 12), **keys).verdicts
    assert verdict.causes == ["depends-on-batch"] and "wrong with rows=65" in str(verdict)


def test_invariance_fails_a_kernel_that_crashes_on_every_batch_but_one():
    keys = ONE_CASE | {"free": {"x": "rows _"}, "rows": 1, "invariant": "rows"}
    results = uw.run_suite(lambda x: x.view(1, 12).sum(-1), row_sums, torch.randn(1, 12), **keys)
    assert results.exit_status == 1 and "wrong with rows=2" in str(results.failures[0])


def test_invariance_needs_a_free_size_and_an_output_that_has_it():
    with pytest.raises(uw.BadInput, match="invariant"):
        uw.run_suite(row_sums, row_sums, torch.randn(8, 12), invariant="rows")
    keys = ONE_CASE | {"free": {"x": "_ cols"}, "cols": 12, "invariant": "cols"}
    results = uw.run_suite(row_sums, row_sums, torch.randn(8, 12), **keys)
    assert results.exit_status == 3 and "invariance along cols was not checked" in results.summary


def test_a_soak_sees_one_bit_in_a_late_launch():
    launches = itertools.count()

    def kernel(x):
        return row_sums(x).nextafter(torch.tensor(9.0)) if next(launches) == 30 else row_sums(x)

    (verdict,) = uw.run_suite(kernel, row_sums, torch.randn(8, 12), repeat=50, **ONE_CASE).verdicts
    assert verdict.causes == ["not-repeatable"] and "repeat 29" in str(verdict)


def test_the_fixed_cases_vary_scalars_and_indices_and_have_ties():
    def reference(x, rows, factor):
        return (x[rows] * factor).round()

    example = torch.randn(9, 16), torch.tensor([0, 5, 3, 3]), 1.0
    wrong = {
        "factor=2": lambda x, rows, factor: reference(x, rows, 1.0),
        "indices=": lambda x, rows, factor: reference(x, rows * (torch.arange(4) > 0), factor),
        "aim=tie": lambda x, rows, factor: (x[rows] * factor + 0.5).floor(),
    }
    assert uw.run_suite(reference, reference, *example)
    for key, kernel in wrong.items():
        names = [each.record["name"] for each in uw.run_suite(kernel, reference, *example).failures]
        assert any(key in name for name in names), (key, names)


def test_welfords_mean_is_sound_where_the_sum_is_exactly_zero():
    def kernel(x, eps):
        mean = torch.zeros(len(x))
        for count, column in enumerate(x.T, 1):
            mean += (column - mean) / count
        return (x - mean[:, None]) * (x.var(-1, False, True) + eps).rsqrt()

    half = torch.randint(-3, 4, (8, 20)).float()
    x = torch.cat([half, -half], 1)
    assert kernel(x, 1e-5)[x == 0].any()
    assert uw.check_kernel(kernel, norm, x, 1e-5)
    assert not uw.check_kernel(lambda x, eps: kernel(x, eps) + 2e-6 * (x == 0), norm, x, 1e-5)


@pytest.mark.parametrize("sizes", [{"rows": 90}, {"classes": 3}, {"rows": 90, "classes": 3}])
def test_labels_stay_under_every_size_that_may_bound_them(sizes):
    labels = torch.tensor([0, 3, 3, 7, 1, 1, 2, 5])
    keys = {"free": {"x": "rows classes", "y": "rows"}, "rows": 8, "classes": 20} | sizes
    for more in ({}, {"indices": "extreme"}):
        x, y = inputs_of(lambda x, y: x.sum(-1) + y, torch.randn(8, 20), labels, **keys | more)
        assert y.max() < x.shape[1]


def test_a_write_just_past_a_varied_input_is_seen():
    def kernel(x):
        if x.untyped_storage().nbytes() > x.nbytes:
            x.as_strided((1,), (1,), x.numel()).zero_()
        return row_sums(x)

    keys = ONE_CASE | {"inputs": "normal"}
    (verdict,) = uw.run_suite(kernel, row_sums, torch.randn(8, 12), **keys).verdicts
    assert verdict.causes == ["out-of-bounds-write"]
