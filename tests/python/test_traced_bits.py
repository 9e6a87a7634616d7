"""Integers at their own width, and the quantisers that pack them."""

import pytest
import torch
from judged import outcome, outcomes

BF16 = torch.bfloat16


def fp4_by_bits(x, ties=0):
    """The exponents of blocks of 32 as e8m0, and two codes of 4 bits to a byte."""
    blocks = x.float().view(len(x), -1, 32)
    exponent = (blocks.abs().amax(-1, True).view(torch.int32) >> 23 & 0xFF) - 2
    scaled = blocks / (exponent << 23).view(torch.float32)
    edges = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5])
    codes = torch.bucketize(scaled.abs(), edges, right=bool(ties)).to(torch.uint8)
    codes = (codes | (scaled < 0).to(torch.uint8) << 3).flatten(1)
    packed = codes[:, ::2] | codes[:, 1::2] << 4
    return exponent.to(torch.uint8).view(torch.float8_e8m0fnu), packed


def test_a_quantiser_that_packs_bits_is_held_to_each_of_them():
    x = torch.randn(8, 64).to(BF16)
    scales, packed = fp4_by_bits(x)
    assert outcome(fp4_by_bits, x, (scales, packed)) == "pass"
    assert outcome(fp4_by_bits, x, fp4_by_bits(x, 1)) == "fail"
    assert outcome(fp4_by_bits, x, (scales, packed << 4 | packed >> 4)) == "fail"

    def as_pairs(x, ties=0):
        return fp4_by_bits(x, ties)[1].view(torch.float4_e2m1fn_x2)

    assert outcomes(as_pairs, [x], as_pairs, lambda x: as_pairs(x, 1)) == ["pass", "fail"]


def codes(x, dtype=torch.int32):
    return (x * 8).round().to(dtype)


INTEGERS = {
    "wraps": lambda x: (codes(x, torch.int8).to(torch.uint8) - 8) * 3,
    "wraps with a sign": lambda x: codes(x, torch.int8) * 19 + 100,
    "divides": lambda x: codes(x) // 4 + codes(x) % -3 + torch.fmod(codes(x), 5),
    "truncates": lambda x: torch.div(codes(x), -3, rounding_mode="trunc"),
    "masks": lambda x: (codes(x) & 0x55) + (codes(x) ^ codes(x.flip(0))) + ~codes(x, torch.uint8),
    "shifts": lambda x: (codes(x) << 28) + (codes(x) >> (codes(x) & 3)),
    "past 32 bits": lambda x: (codes(x, torch.int64) << 40) + codes(x),
    "joins bytes": lambda x: codes(x, torch.int8).view(torch.int32),
    "splits words": lambda x: (x * 2).view(torch.int16),
    "rounds by bits": lambda x: ((x * 2).view(torch.int32) + 0x8000 & -0x10000) >> 16,
    "an input's bits": lambda x: x.view(torch.int64) * 0x9E3779B97F4A7C1,
}


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_are_exact_at_their_own_width(name):
    function, x = INTEGERS[name], torch.randn(8, 16)
    got = function(x)
    assert outcome(function, x, got) == "pass"
    got[3, 1] ^= 1
    assert outcome(function, x, got) == "fail"
