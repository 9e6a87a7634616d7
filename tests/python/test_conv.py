"""The named convolution, against PyTorch's."""

import functools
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


@pytest.mark.parametrize("seed", range(6))
def test_a_traced_convolution_gets_the_same_budgets(seed):
    forward, given = drawn(seed, torch.float32)
    x, w, bias, y = (forward.pop(name) for name in ("x", "w", "bias", "y"))
    named = (
        uw.check("conv", x=x, w=w, bias=bias, y=y, **forward),
        uw.check("conv-backward", **given),
    )
    function = getattr(F, f"conv{'_transpose' * forward.pop('transposed')}{x.ndim - 2}d")
    del forward["layout"]
    reference = functools.partial(function, **forward)
    traced = uw.check_kernel(reference, reference, x, w, bias, grad_outputs=given["dy"])
    wanted = [output["rms_budget"] for verdict in named for output in verdict.record["outputs"]]
    got = [output["rms_budget"] for output in traced.record["outputs"]]
    assert got == pytest.approx(wanted, rel=0.01)


def test_a_sum_may_start_from_its_bias():
    generator = torch.Generator().manual_seed(0)
    x, w = (torch.randint(-3, 4, s, generator=generator).float() for s in ((1, 1, 99), (4, 1, 25)))
    bias = torch.randn(4, generator=generator)
    y = bias[:, None]
    for tap in range(25):
        y = y + w[:, :, tap] * x[:, :, tap : tap + 75]
    assert uw.check("conv", x=x, w=w, bias=bias, y=y)
    assert uw.check_function(F.conv1d, (x, w, bias), y)
    assert uw.check("conv", x=x, w=w, bias=bias, y=y * (1 + 1e-5)).outcome == "fail"


def test_a_stored_sum_rounds_alike_under_each_bias():
    generator = torch.Generator().manual_seed(0)
    x, w = (torch.rand(s, generator=generator).half() for s in ((2, 16, 4000), (256, 16, 3)))
    total = F.conv1d(x.float(), w.float())
    bias = torch.full((2,), 0.45 * 2**-7).half()  # Just under half of the sums' spacing.
    y = total[:, :2].half() + bias[:, None]
    assert uw.check("conv", x=x, w=w[:2], bias=bias, y=y)
    assert uw.check_function(F.conv1d, (x, w[:2], bias), y)
    # Many biases average out, so a result that is cut and not rounded still fails.
    bias = torch.randn(256, generator=generator).half()
    cut = ((total + bias[:, None]).view(torch.int32) & -(1 << 13)).view(torch.float32).half()
    assert uw.check("conv", x=x, w=w, bias=bias, y=cut).outcome == "fail"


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


def transforms(points):
    """A^T, G and B^T of F(m, 3), by Toom and Cook, at those points and infinity."""

    def powers(count):
        return [[p**i for i in range(count)] for p in points] + [[0] * (count - 1) + [1]]

    n = len(points) + 1
    at, g, whole = (torch.tensor(powers(count)).double() for count in (n - 2, 3, n))
    bt = torch.linalg.inv(whole).T
    scale = bt.abs().where(bt.abs() > 1e-9, torch.inf).amin(1, keepdim=True)  # B becomes integers.
    return at.T.float(), (g * scale).float(), (bt / scale).round().float()


def winograd(x, w, points=(0, 1, -1, 2, -2), held=torch.float32):
    """With a padding of 1, on images that the tiles divide. The channels are one chain."""
    at, g, bt = transforms(points)
    m = len(at)
    tiles = F.pad(x.float(), [1] * 4).unfold(2, m + 2, m).unfold(3, m + 2, m)
    v, u = ((t @ d @ t.T).to(held).float() for t, d in ((bt, tiles), (g, w.float())))
    products = sum(v[:, None, c] * u[:, c, None, None] for c in range(x.shape[1]))
    y = at @ products.to(held).float() @ at.T
    return y.transpose(3, 4).flatten(4).flatten(2, 3).to(x.dtype)


def padded(x, w):
    return F.conv2d(x, w, padding=1)


def images(channels, dtype=torch.float32):
    generator = torch.Generator().manual_seed(channels)
    shapes = (2, channels, 12, 16), (8, channels, 3, 3)
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


@pytest.mark.parametrize("channels", [4, 64])
@pytest.mark.parametrize("kind", ["normal", "positive", "spike", "corner tap", "integers"])
def test_winograd_is_admitted_in_both_passes(channels, kind):
    x, w = images(channels)
    if kind == "positive":
        x, w = x.abs(), w.abs()
    elif kind == "spike":
        x[1, :, 6, 6] *= 100
    elif kind == "corner tap":  # The filter that gives the clause its gain, on its worst image.
        x, w = x.sign() + x / 100, w * torch.tensor([0, 0, 1]).outer(torch.tensor([0, 0, 1]))
    elif kind == "integers":
        x, w = x.round(), w.round()
    for clause, points in (("winograd", (0, 1, -1, 2, -2)), ("winograd-2x2", (0, 1, -1))):
        kernel = functools.partial(winograd, points=points)
        traced = uw.check_kernel(kernel, padded, x, w, backward=True, contract=clause)
        assert traced, traced


def test_winograd_must_be_declared_and_hides_no_narrowed_operands():
    x, w = images(4)
    given = {"x": x, "w": w, "padding": 1}
    failure = uw.check("conv", **given, y=winograd(x, w))
    assert failure.outcome == "fail" and "winograd" in str(failure)
    named = uw.check("conv", **given, y=winograd(x, w), contract="winograd")
    traced = uw.check_kernel(winograd, padded, x, w, contract="winograd")
    assert named and named.budget_used == pytest.approx(traced.budget_used, rel=0.01)
    for wrong in (padded(x.half().float(), w.half().float()), winograd(x, w, held=torch.float16)):
        for clause in ("winograd", "winograd-2x2"):
            assert uw.check("conv", **given, y=wrong, contract=clause).outcome == "fail"


def test_small_tiles_may_be_held_in_16_bits():
    x, w = images(32, torch.float16)
    y = winograd(x, w, (0, 1, -1), torch.float16)
    given = {"x": x, "w": w, "padding": 1, "contract": "winograd-2x2,16-bit-operands"}
    assert uw.check("conv", **given, y=y)
    assert uw.check("conv", **given | {"contract": "winograd-2x2"}, y=y).outcome == "fail"
    in_fp8 = winograd(x, w, (0, 1, -1), torch.float8_e4m3fn)
    assert uw.check("conv", **given, y=in_fp8).outcome == "fail"


def test_padding_may_be_multiplied_by_an_infinite_weight_or_skipped():
    x, w = images(2)
    w[0, 0, 0, 0] = torch.inf
    multiplied = F.conv2d(F.pad(x, [1] * 4), w)
    skipped = multiplied.where(~multiplied.isnan(), padded(x, w.nan_to_num(posinf=0)))
    assert multiplied.isnan().any()
    for y in (multiplied, skipped):
        assert uw.check("conv", x=x, w=w, y=y, padding=1)
        assert uw.check_function(padded, (x, w), y)
    assert uw.check("conv", x=x, w=w, y=skipped.nan_to_num(), padding=1).outcome == "fail"
    x, w = images(2)
    x[0, 0, 0, 0] = torch.nan
    assert uw.check("conv", x=x, w=w, y=padded(x, w).nan_to_num(), padding=1).outcome == "fail"
