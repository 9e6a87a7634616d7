"""What a search tries beyond its example: other calls and values, and guard bytes."""

import ctypes

import pytest
import ulpwise as uw
from test_search import ONE_CASE, in_scratch  # noqa: F401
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


def test_a_kernel_that_assumes_its_examples_rank_gets_a_remark_and_fails_only_on_request():
    def softmax(x):
        return x.softmax(-1)

    results = searched(lambda x: x.softmax(1), softmax, torch.randn(4, 8), seconds=0.5)
    assert results and "is wrong with shapes=x:2*4*8" in results.summary
    assert searched(
        lambda x: x.softmax(1), softmax, torch.randn(4, 8), shapes="x:2*4*8", seconds=0
    ).failures


def test_a_write_past_an_output_that_the_kernel_allocates_is_seen():
    def kernel(x):
        y = torch.empty_like(x).copy_(-x)
        if y.untyped_storage().nbytes() > y.nbytes:
            ctypes.memset(y.data_ptr() + y.nbytes, 0, 4)
        return y

    (found,) = searched(kernel, torch.neg, torch.randn(8), seconds=0.3).failures
    assert found.causes[0] == "out-of-bounds-write"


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


def test_an_integer_that_the_reference_tests_for_is_tried():
    def reference(x, window, k):
        return (x if window == -1 else x[:, :window])[:, : k if k > 0 else None].sum(1)

    found = departures_of(reference, torch.randn(4, 8), 4, 3)
    assert found["arguments=window:-1"] and found["arguments=k:0"]
    assert "arguments=k:-1" not in found
    assert departures_of(reference, torch.randn(4, 8), -1, 3)["arguments=window:3"]


def test_an_input_that_a_factor_of_zero_leaves_unread_may_hold_nan():
    def reference(bias, a, b, beta):
        return torch.addmm(bias, a, b, beta=beta)

    example = *torch.randn(3, 4, 4), 1.0
    keywords = {"dtype": "example", "shapes": "example", "seconds": 0.5}
    results = searched(lambda c, a, b, beta: beta * c + a @ b, reference, *example, **keywords)
    assert [each.record["problem"]["beta"] for each in results.failures] == [0]
    assert searched(reference, reference, *example, **keywords)
