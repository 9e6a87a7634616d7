"""The named convolution, against PyTorch's."""

import random

import numpy as np
import pytest
import torch
import ulpwise as uw
from torch.nn import functional as F
from ulpwise import pytorch


def drawn(seed, dtype):
    """Tensors, keys, and PyTorch's outputs of both passes."""
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    rank, transposed, is_nhwc = 1 + seed % 3, seed // 3 % 2 == 1, seed // 6 % 2 == 1

    def each(low, high):
        return [draw.randint(low, high) for _ in range(rank)]

    def normal(*shape):
        return torch.randn(shape, generator=generator).to(dtype)

    groups, ins, outs = (draw.randint(1, 3) for _ in range(3))
    keys = {"stride": each(1, 3), "padding": each(0, 2), "dilation": each(1, 2), "groups": groups}
    if transposed:
        keys["output_padding"] = [draw.randrange(step) for step in keys["stride"]]
    channels = (groups * ins, outs) if transposed else (groups * outs, ins)
    inputs = {
        "x": normal(draw.randint(1, 3), groups * ins, *each(5, 7)),
        "w": normal(*channels, *each(1, 3)),
        "bias": normal(groups * outs),
    }
    wide = [t.to(torch.promote_types(dtype, torch.float32)).clone() for t in inputs.values()]
    function = getattr(F, f"conv{'_transpose' * transposed}{rank}d")
    y = function(*(t.requires_grad_() for t in wide), **keys)
    dy = normal(*y.shape)
    slopes = torch.autograd.grad(y, wide, dy.to(y.dtype))
    tensors = inputs | {"y": y, "dy": dy} | dict(zip(("dx", "dw", "dbias"), slopes, strict=True))
    tensors = {name: t.detach().to(dtype) for name, t in tensors.items()}
    if is_nhwc:
        tensors = {name: t.movedim(1, -1) if t.ndim > 1 else t for name, t in tensors.items()}
    keys |= {"transposed": transposed, "layout": "nhwc" if is_nhwc else "nchw"}
    forward = {name: tensors[name] for name in ("x", "w", "bias", "y")}
    del tensors["y"]
    return forward | keys, tensors | keys


@pytest.mark.parametrize("seed", range(24))
def test_the_reference_is_pytorchs_in_fp64(seed):
    forward, backward = drawn(seed, torch.float64)
    for op, given, names in (("conv", forward, "y"), ("conv-backward", backward, "dx dw dbias")):
        exact = uw.reference(op, **given | {n: torch.zeros_like(given[n]) for n in names.split()})
        for name in names.split():
            np.testing.assert_allclose(exact[name], given[name], rtol=0, atol=1e-12)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("dtype", "gain"), [(torch.float32, 1 + 3e-5), (torch.bfloat16, 1.02)])
def test_sound_results_pass_and_a_small_gain_fails(seed, dtype, gain):
    forward, backward = drawn(seed, dtype)
    for op, given, names in (("conv", forward, "y"), ("conv-backward", backward, "dx dw dbias")):
        assert uw.check(op, **given).outcome == "pass"
        for name in names.split():
            # dbias is a few long sums that cancel.
            wrong = given[name] * (max(gain, 1 + 3e-4) if name == "dbias" else gain)
            assert uw.check(op, **given | {name: wrong}).outcome == "fail", name


def test_narrowed_operands_fail_unless_they_are_declared():
    generator = torch.Generator().manual_seed(0)
    x, w = (torch.randn(s, generator=generator) for s in ((2, 64, 8, 8), (16, 64, 3, 3)))
    y = F.conv2d(*((t.view(torch.int32) & -(1 << 13)).view(torch.float32) for t in (x, w)))
    assert uw.check("conv", x=x, w=w, y=y).outcome == "fail"
    assert uw.check("conv", x=x, w=w, y=y, contract="tf32").outcome == "pass"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"stride": 0}, "stride_h is 0"),
        ({"stride": (1, 1, 1)}, "one number, or 2"),
        ({"padding_d": 1}, "no such dimension"),
        ({"dilation": 3}, "leave no output"),
        ({"groups": 2}, "4 input channels in 2 groups"),
        ({"output_padding": 1}, "needs transposed"),
        ({"padding": 1}, r"call for \[1, 2, 5, 5\]"),
        ({"x": torch.ones(4, 5, 5)}, "3, 4 or 5 axes"),
    ],
)
def test_what_does_not_fit_is_refused(keys, words):
    given = {"x": torch.ones(1, 4, 5, 5), "w": torch.ones(2, 4, 3, 3), "y": torch.ones(1, 2, 3, 3)}
    with pytest.raises(uw.BadInput, match=words):
        uw.check("conv", **given | keys)


@pytest.mark.parametrize("adapter", [pytorch.conv, pytorch.conv_backward])
def test_pytorchs_convolution_passes_on_the_cpu(adapter):
    results = uw.run_suite(adapter, "smoke", dtype="fp32")
    assert results and "ONLY" not in results.summary, results
