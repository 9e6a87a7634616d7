"""Steps that jump: a value against its own copy, and the fields of a packed word."""

import itertools

import pytest
import torch
import ulpwise
from judged import outcome

BF16 = torch.bfloat16

SEED = 5


def kept_above(logits, k):
    scores = logits / 0.7
    return scores.masked_fill(scores < scores.topk(k)[0][:, -1:], -torch.inf).softmax(-1)


def only_largest(x, w, factor=1):
    p = (x @ w).softmax(-1)
    return p * (p == p.amax(-1, keepdim=True)) * factor


def ranks_of(x, more=0):
    h = x * 1.1
    return (h[:, :, None] > h[:, None, :]).sum(-1) + more


@pytest.mark.parametrize(
    ("reference", "wrong"),
    [
        (lambda x, w: kept_above(x, 10), lambda x, w: kept_above(x, 9)),
        (only_largest, lambda x, w: only_largest(x, w, 0)),
        (lambda x, w: ranks_of(x), lambda x, w: ranks_of(x, 1)),
    ],
)
def test_a_value_ties_with_its_own_copy(reference, wrong):
    inputs = torch.randn(8, 32), torch.randn(32, 16) / 6
    assert outcome(reference, inputs, reference(*inputs)) == "pass"
    assert outcome(reference, inputs, wrong(*inputs)) == "fail"


def test_either_of_two_near_elements_may_be_the_copy():
    x, w = torch.randn(64, 32), torch.randn(32, 8) / 5
    w = torch.cat([w, w * (1 + 1e-7 * torch.randn_like(w))], 1)
    got = only_largest(x, w)
    assert (got > 0).ne(only_largest(x.double(), w.double()) > 0).any()
    assert outcome(only_largest, (x, w), got) == "pass"


def test_a_router_that_picks_among_groups_may_return_its_experts_in_any_order():
    def router(logits):
        scores = logits.sigmoid().view(len(logits), 4, -1)
        strength = scores.topk(2).values.sum(-1)
        kept = torch.zeros_like(strength).scatter(1, strength.topk(2).indices, 1).bool()
        return scores.masked_fill(~kept[..., None], -torch.inf).flatten(1).topk(4, sorted=False)[1]

    logits = torch.randn(16, 16)
    got = router(logits).sort().values
    assert outcome(router, logits, got) == "pass"
    assert outcome(router, logits[:1], got[:1], precision="mpfr") == "pass"
    assert outcome(router, logits, logits.topk(4).indices) == "fail"


def in_stages(x, w):
    scale = w[0, 0]
    for _ in range(21):
        scale = scale * 1.01 + 0.01
    return x * scale


SOURCES = {
    "listed": lambda x, w: x / 0.7,
    "deep": lambda x, w: ((x @ w).tanh() @ w).tanh() @ w,
    "in stages": in_stages,
}
COPIES = {
    "column's largest": lambda s: (s == (m := s.amax(0))) * m + m / 8,
    "column's second": lambda s: s * (s >= (t := s.topk(2, 0)[0][-1])) + t / 8,
    "difference": lambda s: s * (s - s.amax(0) >= 0) + 0.125,
}


@pytest.mark.parametrize(
    ("source", "copy"),
    [("deep", "column's second"), *itertools.product(["listed", "in stages"], COPIES)],
)
def test_it_does_so_across_tiles_and_stages(source, copy):
    def reference(x, w):
        return COPIES[copy](SOURCES[source](x, w))

    inputs = torch.randn(1500, 4), torch.randn(4, 4) / 3
    got = reference(*inputs)
    assert outcome(reference, inputs, got) == "pass"
    first, second = SOURCES[source](*inputs)[:, 0].topk(2).indices
    got[second if "second" in copy else first, 0] = got[:, 0].median()
    assert outcome(reference, inputs, got) == "fail"


@pytest.mark.parametrize("source", SOURCES)
def test_a_near_element_in_another_tile_may_be_the_copy(source):
    def reference(x, w):
        return COPIES["column's largest"](SOURCES[source](x, w))

    x, w = torch.randn(1500, 4), torch.randn(4, 4) / 3
    first = int(SOURCES[source](x, w)[:, 0].argmax())
    other = (first + 750) % 1500
    x[other] = x[first] * (1 - 2**-23)
    swapped = x.clone()
    swapped[[first, other]] = x[[other, first]]
    wanted = "inconclusive" if source == "in stages" else "pass"  # There no outcomes are tried.
    for given in x, swapped:
        assert outcome(reference, (x, w), reference(given, w)) == wanted


def int4_words(x):
    codes = (x * 2.3).round().clamp(-8, 7).int() & 15
    return (codes.view(len(x), -1, 8) << torch.arange(0, 32, 4)).sum(-1).int()


@pytest.mark.parametrize(("rows", "row"), [(4, 1), (4096, 3001)])
@pytest.mark.parametrize("fields", [[7], [3], [1, 2, 4, 6]])
def test_a_field_in_doubt_frees_no_other_of_its_word(rows, row, fields):
    x = torch.randn(rows, 64 if rows < 8 else 256)
    x[row, fields] = 1.5 / 2.3
    for side in (-1, 1):
        moved = x.clone()
        moved[row, fields] *= 1 + side * 1e-6
        assert outcome(int4_words, x, int4_words(moved)) == "pass"
    got = int4_words(x)
    got[row, 0] ^= 1
    assert outcome(int4_words, x, got) == "fail"


def test_words_with_many_fields_in_doubt_pass_either_way():
    x = torch.randn(256, 256).to(BF16)
    for given in x, x.float():
        assert outcome(int4_words, x, int4_words(given)) == "pass"


@pytest.mark.parametrize(
    "reference", [lambda x: x.argmax(-1), lambda x: (x * 8).round().to(torch.int8)]
)
def test_integers_are_never_measured_in_ulps(reference):
    x = torch.randn(16, 32)
    right = ulpwise.check_function(reference, x, reference(x))
    assert right and "was checked exactly" in str(right)
    wrong = ulpwise.check_function(reference, x, reference(x) ^ 1)
    assert not wrong and "is off by 1\n" in str(wrong) and "ulps" not in str(wrong)
