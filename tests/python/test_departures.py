"""What a search tries beyond its example: other calls, special sizes, and guard bytes."""

import ctypes
import math
import shlex
import subprocess
import sys

import pytest
import ulpwise as uw
from test_search import ONE_CASE, in_scratch, inputs_of  # noqa: F401
from ulpwise._suites import _traced

torch = pytest.importorskip("torch")
F = torch.nn.functional


def departures_of(function, *example, **keywords):
    """Whether each is promised, but for layouts."""
    found = _traced(function, function, example, keywords).departures()
    return {f"{key}={value}": is_promised for key, value, is_promised in found if key != "strides"}


def searched(kernel, reference, *example, **keywords):
    """With one fixed case."""
    return uw.run_suite(kernel, reference, *example, **ONE_CASE | {"seconds": 1} | keywords)


def test_only_what_a_reference_spells_out_is_promised():
    x, w = torch.randn(4, 8), torch.randn(8)
    assert not any(departures_of(lambda x, w: x * w, x, w).values())
    assert departures_of(lambda a, b: a * b, x, x + 1)["shapes=b:1*8"] is False
    assert departures_of(lambda a, b: torch.maximum(a, b), x, x + 1)["shapes=b:1*8"]
    assert departures_of(lambda x: x.float().exp().to(x.dtype), x)["dtype=fp16"]
    assert departures_of(lambda x: x.exp(), x.bfloat16())["dtype=fp16"] is False

    counts = torch.arange(1, 9)
    assert departures_of(lambda a, b: a // b, counts, counts)["arguments=a:*-1"]
    assert "arguments=b:*-1" not in departures_of(lambda a, b: a[b - 1], counts, counts)
    assert departures_of(lambda x, w: x * w, x, w, backward=True)["arguments=w:detached"]

    def loss(x, bias, dim=-1, reduction="mean"):
        y = (x if bias is None else x + bias).softmax(dim)
        return {"mean": y.mean(), "sum": y.sum()}[reduction]

    promised = {name for name, is_promised in departures_of(loss, x, w).items() if is_promised}
    others = "bias:None", "dim:-2", "dim:0", "dim:1", "reduction:sum"
    assert promised == {f"arguments={each}" for each in others}


def test_a_mask_that_the_batch_shares_is_tried_and_one_word_rules_it_out():
    def reference(scores, mask):
        return (scores + mask).softmax(-1)

    def kernel(scores, mask):
        return reference(scores, F.pad(mask, (0, 0, 0, 0, 0, len(scores) - len(mask))))

    example = torch.randn(3, 2, 8), torch.randn(3, 1, 8)
    (found,) = searched(kernel, reference, *example, finite=True, dtype="example").failures
    assert found.record["problem"]["shapes"] == "mask:1*1*8" and 'shapes="example"' in str(found)
    assert searched(kernel, reference, *example, shapes="example", seconds=0.3)


def test_a_product_that_has_the_broadcast_shape_must_have_its_values():
    def products(size, count):
        def kernel(a, b):
            y = torch.zeros(size(a, b), a.shape[1], b.shape[2])
            for i in range(min(count(a, b), len(y), max(len(a), len(b)))):
                y[i] = a[i % len(a)] @ b[i % len(b)]
            return y

        keywords = {"finite": True, "dtype": "example", "arguments": "example", "seconds": 0.5}
        return searched(kernel, lambda a, b: a @ b, *torch.randn(2, 3, 4, 4), **keywords)

    def larger(a, b):
        return max(len(a), len(b))

    def first(a, _):
        return len(a)

    (found,) = products(larger, first).failures
    assert found.record["problem"]["shapes"] == "a:1*4*4"
    assert products(larger, larger)
    # These assume equal batches, as they may.
    assert products(lambda _, b: len(b), first) and products(lambda *_: 3, first)


def test_each_input_is_shifted_by_itself_and_a_later_one_keeps_its_only_sign():
    def reference(x, scale, bias):
        return x * scale + bias

    def kernel(x, scale, bias):
        return x * scale.abs() + bias.clamp(min=-20)

    example = torch.randn(4, 32), torch.rand(32), 0.1 * torch.randn(32)
    keywords = dict.fromkeys(("inputs", "strides", "dtype", "shapes", "arguments"), "example")
    found = uw.run_suite(kernel, reference, *example, aim="none", seconds=1, **keywords).failures
    assert {each.record["problem"].get("varied") for each in found} == {"bias"}
    assert any("offset=-" in str(each) for each in found)
    assert uw.run_suite(
        kernel, reference, *example, varied="bias", **ONE_CASE | {"offset": -300}
    ).failures
    with pytest.raises(uw.BadInput, match="varied must name an input"):
        uw.run_suite(kernel, reference, *example, varied="y")


@pytest.mark.parametrize("decay", [0.999, 0.4])
def test_a_scalar_outside_the_references_domain_is_no_crash(decay):
    limit = 1 if decay > 0.5 else 0.5

    def reference(x, decay):
        return x * torch.tensor(limit - decay).sqrt()

    def kernel(x, decay):
        return x * math.sqrt(limit - decay)

    assert uw.run_suite(kernel, reference, torch.randn(4, 8), decay)


def test_a_finding_keeps_four_rows_to_be_diagnosed_by():
    def kernel(x):
        return x * (x.shape[1] <= 200)

    example = torch.randn(8, 16)
    free = {"x": "rows cols"}
    results = searched(
        kernel, lambda x: x * 1, example, free=free, within={"rows": (1, 8)}, finite=True
    )
    assert results.failures[0].record["problem"]["rows"] >= 4


def test_an_assert_that_stops_a_fixed_case_is_located_and_explained():
    def kernel(x):
        assert x.is_contiguous()
        return -x

    results = uw.run_suite(kernel, torch.neg, torch.randn(4, 8), **ONE_CASE | {"strides": "padded"})
    (found,) = results.failures
    assert "at test_departures.py:" in str(found) and "(assert x.is_contiguous())" in str(found)
    assert 'raise ulpwise.Declined there, or pass strides="example"' in str(found)
    assert "rejected-input" in results.summary


@pytest.mark.parametrize("kind, is_green", [(ValueError, True), (RuntimeError, False)])
def test_a_kernels_own_check_declines_a_size_that_nobody_named_but_not_other_values(kind, is_green):
    def taking(is_taken):
        def kernel(x):
            if not is_taken(x):
                raise kind("not supported")
            return -x

        return uw.run_suite(kernel, torch.neg, torch.randn(4, 8), free={"x0": "_ n"})

    results = taking(lambda x: x.shape[1] % 8 == 0)
    assert bool(results) == is_green and "not supported at test_departures.py" in str(results)
    assert not taking(lambda x: x.min() < 0)


def test_a_search_keeps_its_findings_behind_a_ranking():
    def reference(x, bias, eps=1e-20):
        gates = x.sigmoid()
        chosen = gates.gather(1, (gates + bias).argsort(dim=1, descending=True)[:, :2])
        return chosen / (chosen.sum(1, keepdim=True) + eps)

    example = torch.randn(4, 8), torch.randn(8)
    keywords = {"inputs": "example", "strides": "example", "finite": True, "seconds": 1}
    assert uw.run_suite(lambda x, b: reference(x, b, 0), reference, *example, **keywords).failures


def test_a_kernel_that_assumes_its_examples_rank_gets_a_remark_and_fails_only_on_request():
    def softmax(x):
        return x.softmax(-1)

    results = searched(lambda x: x.softmax(1), softmax, torch.randn(4, 8), seconds=0.5)
    assert results and "is wrong with shapes=x:2*4*8" in results.summary
    assert searched(
        lambda x: x.softmax(1), softmax, torch.randn(4, 8), shapes="x:2*4*8", seconds=0
    ).failures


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


def test_a_write_past_an_output_that_the_kernel_allocates_is_seen():
    def kernel(x):
        y = torch.empty_like(x).copy_(-x)
        if y.untyped_storage().nbytes() > y.nbytes:
            ctypes.memset(y.data_ptr() + y.nbytes, 0, 4)
        return y

    (found,) = searched(kernel, torch.neg, torch.randn(8), seconds=0.3).failures
    assert found.causes[0] == "out-of-bounds-write"


def test_a_crash_in_a_script_has_a_replay_line(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import torch, ulpwise\n"
        "def kernel(x): return -x.view(-1).view(x.shape)\n"
        "results = ulpwise.run_suite(kernel, torch.neg, torch.randn(2, 4))\n"
        "print(results.failures[0].record['replay'])"
    )
    line = subprocess.run([sys.executable, script], capture_output=True, text=True).stdout
    again = subprocess.run([sys.executable, *shlex.split(line)[1:]], capture_output=True, text=True)
    assert again.returncode == 1 and "--strides padded" in line and "1 crashed" in again.stdout


@pytest.mark.parametrize("extra", [0, 4])
def test_a_write_past_a_gradient_is_seen(extra):
    class Negation(torch.autograd.Function):
        forward = staticmethod(lambda _, x: -x)

        @staticmethod
        def backward(_, dy):
            dx = torch.empty_like(dy).copy_(-dy)
            if dx.untyped_storage().nbytes() > dx.nbytes:
                ctypes.memset(dx.data_ptr() + dx.nbytes, 0, extra)
            return dx

    results = searched(Negation.apply, torch.neg, torch.randn(8), backward=True, seconds=0.3)
    assert [each.causes[0] for each in results.failures] == ["out-of-bounds-write"] * bool(extra)


def test_labels_are_ignored_where_a_function_names_the_value():
    def loss(x, labels):
        return F.cross_entropy(x, labels.view(-1))

    def forgetful(x, labels, ignore_index=-100):
        return loss(x, labels.clamp(min=0))

    def lookup(x, rows):
        return torch.where(rows >= 0, x[rows, 0], 0)

    example = torch.randn(6, 5), torch.arange(6) % 5
    assert not any("some" in each for each in departures_of(loss, *example))
    assert departures_of(lookup, *example)["arguments=rows:some-1"]
    (found,) = searched(forgetful, loss, *example, finite=True, seconds=0.5).failures
    assert found.record["problem"]["arguments"] == "labels:some-100"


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


def test_an_integer_that_the_reference_tests_for_is_tried():
    def reference(x, window, k):
        return (x if window == -1 else x[:, :window])[:, : k if k > 0 else None].sum(1)

    found = departures_of(reference, torch.randn(4, 8), 4, 3)
    assert found["arguments=window:-1"] and found["arguments=k:0"]
    assert "arguments=k:-1" not in found
    assert departures_of(reference, torch.randn(4, 8), -1, 3)["arguments=window:3"]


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


def test_an_input_that_a_factor_of_zero_leaves_unread_may_hold_nan():
    def reference(bias, a, b, beta):
        return torch.addmm(bias, a, b, beta=beta)

    example = *torch.randn(3, 4, 4), 1.0
    keywords = {"dtype": "example", "shapes": "example", "seconds": 0.5}
    results = searched(lambda c, a, b, beta: beta * c + a @ b, reference, *example, **keywords)
    assert [each.record["problem"]["beta"] for each in results.failures] == [0]
    assert searched(reference, reference, *example, **keywords)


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


def test_an_assert_on_the_kernels_own_result_hides_no_bug():
    def softplus(x):
        y = x.exp().log1p()
        assert y.isfinite().all()
        return y

    x = torch.randn(4, 8)
    failures = uw.run_suite(softplus, F.softplus, x).failures
    assert {each.causes[0] for each in failures} == {"wrongly-declined"}
    assert uw.run_suite(softplus, F.softplus, x, within={"x0": (-5, 5)})


def test_a_crash_on_a_label_that_the_kernel_says_it_ignores_is_a_finding():
    def kernel(x, labels, ignore_index=-100):
        return -x.log_softmax(1).gather(1, labels[:, None]).mean()

    example = torch.randn(6, 5), torch.arange(6) % 5
    results = searched(kernel, lambda x, labels: F.cross_entropy(x, labels), *example, finite=True)
    assert [each.outcome for each in results.failures] == ["crashed"]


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
