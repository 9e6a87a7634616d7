"""The sizes, indices and integers that a search makes, and the findings that it keeps on them."""

import pytest
import ulpwise as uw
from test_departures import searched
from test_search import in_scratch, inputs_of  # noqa: F401

torch = pytest.importorskip("torch")


def test_a_finding_keeps_four_rows_to_be_diagnosed_by():
    def kernel(x):
        return x * (x.shape[1] <= 200)

    example = torch.randn(8, 16)
    free = {"x": "rows cols"}
    results = searched(
        kernel, lambda x: x * 1, example, free=free, within={"rows": (1, 8)}, finite=True
    )
    assert results.failures[0].record["problem"]["rows"] >= 4


def test_a_search_keeps_its_findings_behind_a_ranking():
    def reference(x, bias, eps=1e-20):
        gates = x.sigmoid()
        chosen = gates.gather(1, (gates + bias).argsort(dim=1, descending=True)[:, :2])
        return chosen / (chosen.sum(1, keepdim=True) + eps)

    example = torch.randn(4, 8), torch.randn(8)
    keywords = {"inputs": "example", "strides": "example", "finite": True, "seconds": 1}
    assert uw.run_suite(lambda x, b: reference(x, b, 0), reference, *example, **keywords).failures


@pytest.mark.parametrize("is_wrong", [lambda n: n == 128, lambda n: n > 2**16])
def test_powers_of_two_and_long_rows_come_early(is_wrong):
    def kernel(x):
        if is_wrong(x.shape[1]):
            raise KeyboardInterrupt
        assert next(calls, None) is not None, "too late"
        return -x

    calls = iter(range(60))
    with pytest.raises(KeyboardInterrupt):
        assert searched(kernel, torch.neg, torch.randn(2, 24), free={"x0": "_ n"}, seconds=20)


def test_indices_follow_an_argument_that_bounds_them():
    def totals(x, segment, segments):
        return x.new_zeros(segments).index_add(0, segment, x)[segment]

    assert searched(totals, totals, torch.randn(16), torch.arange(16) % 8, 8, segments=1, seconds=0)


def test_indices_repeat_in_a_sum_and_not_in_a_store_and_lengths_reach_zero():
    def drawn(reference, *example):
        keys = [{"indices": "extreme", "seed": seed} for seed in range(8)]
        return [inputs_of(reference, *example, **each)[1].tolist() for each in keys]

    example = torch.randn(50), torch.tensor([20, 3, 44]), torch.randn(3)
    assert any(len({*i}) < 3 for i in drawn(lambda x, i, v: x.index_add_(0, i, v), *example))
    assert all(len({*i}) == 3 for i in drawn(lambda x, i, v: x.index_copy(0, i, v), *example))

    def prefixes(x, lengths):
        return (x * (torch.arange(9) < lengths[:, None])).sum(1)

    assert any(0 in n for n in drawn(prefixes, torch.randn(4, 9), torch.tensor([9, 4, 4, 7])))


def test_a_corner_of_two_partial_tiles_and_a_slight_error_in_a_long_row_come_early():
    def found_by(is_wrong):
        def kernel(x):
            if is_wrong(*x.shape):
                return -x * (1 + 2**-16)
            assert next(calls, None) is not None, "too late"
            return -x

        calls = iter(range(100))
        return searched(kernel, torch.neg, torch.randn(4, 24), free={"x0": "m n"}, seconds=2)

    assert found_by(lambda m, n: min(m, n) > 128 and m % 128 and n % 128).failures
    assert found_by(lambda _, n: n > 2**16).failures


def test_a_size_of_one_is_doubled_with_values_that_do_not_repeat():
    def reference(x, w):
        return x * w.repeat_interleave(len(x) // len(w), 0)

    def kernel(x, w):
        return x * w.repeat(len(x) // len(w), 1)

    example, free = (torch.randn(8, 4), torch.randn(1, 4)), {"w": "groups _"}
    (found,) = uw.run_suite(kernel, reference, *example, free=free).failures
    assert found.record["problem"]["groups"] == 2


def test_a_search_does_not_grow_an_integer_until_memory_runs_out():
    def enlarged(x, factor):
        return x.repeat(factor, factor, factor)

    sizes = []

    def kernel(x, factor):
        sizes.append((x.numel() * factor**3, factor))
        return enlarged(x, factor)

    example = torch.randn(32, 32, 4), 2
    assert searched(kernel, enlarged, *example, finite=True, shapes="example")
    assert max(sizes)[0] <= 2**20 and max(sizes)[1] > 2
    assert searched(kernel, enlarged, *example, factor=7, seconds=0) and sizes[-1][0] > 2**20


def test_a_size_may_have_the_name_of_a_key():
    results = uw.run_suite(torch.neg, torch.neg, torch.randn(4, 8), free={"x0": "outputs inputs"})
    assert results and 9 in {each.record["problem"]["inputs_size"] for each in results.verdicts}


@pytest.mark.parametrize("sizes", [{"page": 2}, {"sequences": 9}, {"pages": 5}])
def test_a_table_stays_within_its_pages_and_the_lengths_within_the_table(sizes):
    def totals(cache, table, lengths):
        tokens = cache[table].flatten(1)
        return (tokens * (torch.arange(tokens.shape[1]) < lengths[:, None])).sum(1)

    example = torch.randn(12, 16), torch.randperm(12).view(3, 4), torch.tensor([64, 50, 9])
    free = {"cache": "pages page", "table": "sequences _", "lengths": "sequences"}
    cache, table, lengths = inputs_of(totals, *example, free=free, **sizes)
    assert table.max() < len(cache) and lengths.max() <= 4 * cache.shape[1]
    assert all(len({*row}) == 4 for row in table.tolist())


def test_a_range_follows_a_size_that_has_the_name_of_a_key():
    keywords = {"free": {"x0": "_ offset"}, "within": {"offset": (1, 8)}}
    results = uw.run_suite(torch.neg, torch.neg, torch.randn(4, 8), **keywords)
    assert {each.record["problem"]["offset_size"] for each in results.verdicts} == {1, 7, 8}


def test_no_fixed_case_doubles_an_exponent():
    largest = []

    def reference(x, bits):
        levels = torch.arange(2**bits)
        largest.append(len(levels))
        return x * levels.float().mean()

    assert searched(reference, reference, torch.randn(2), 12, seconds=0.3)
    assert max(largest) <= 2**20


@pytest.mark.parametrize(
    "reference",
    [lambda x, rows: torch.zeros(8, x.shape[1]).index_put((rows,), x * 2), lambda x, _: x.argmax()],
    ids=["store", "argmax"],
)
def test_a_search_keeps_its_findings_behind_indices(reference):
    def kernel(x, rows):
        return reference(x, rows) * (x.shape[1] != 128)

    example = torch.randn(3, 5), torch.tensor([6, 0, 3])
    (found,) = searched(kernel, reference, *example, free={"x": "_ n"}, finite=True).failures
    assert found.record["problem"]["n"] == 128
