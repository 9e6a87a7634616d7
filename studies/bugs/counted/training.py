"""A loss, a norm and backward passes."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, cdiv, rand, randint, randn


def capped_reference(logits: Tensor, target: Tensor, cap: float, smoothing: float) -> Tensor:
    capped = cap * (logits.float() / cap).tanh()
    return F.cross_entropy(capped, target, reduction="none", label_smoothing=smoothing)


def capped_kernel(
    logits: Tensor, target: Tensor, cap: float, smoothing: float, *, bug: bool = False
) -> Tensor:
    assert cap > 0 and 0 <= smoothing <= 1 and 0 <= target.min() <= target.max() < logits.shape[1]
    ratio = logits.float() / cap
    tanh = ratio.tanh()
    if bug:
        power = (2 * ratio.detach()).exp()
        tanh = torch.where(power > 2.0**126, power * 0, tanh)
    z = cap * tanh
    z = z - z.detach().amax(1, keepdim=True)
    losses = z.exp().sum(1, keepdim=True).log() - z
    return (1 - smoothing) * losses.gather(1, target[:, None])[:, 0] + smoothing * losses.mean(1)


def capped_inputs(size: float, cap: float) -> Inputs:
    return (size * randn(1, 16, 512)).to(BF16).requires_grad_(), randint(2, 512, 16), cap, 0.1


def group_reference(x: Tensor, weight: Tensor, bias: Tensor, groups: int) -> Tensor:
    return F.group_norm(x.float(), groups, weight.float(), bias.float()).to(x.dtype)


def group_kernel(
    x: Tensor, weight: Tensor, bias: Tensor, groups: int, *, bug: bool = False
) -> Tensor:
    batch, channels, height, width = x.shape
    assert groups > 0 and channels % groups == 0
    h = x.float().reshape(batch, groups, -1, height * width)
    counted = F.pad(h, (0, -h.shape[-1] % 32)) if bug else h
    variance, mean = torch.var_mean(counted, (2, 3), correction=0, keepdim=True)
    y = ((h - mean) * (variance + 1e-5).rsqrt()).reshape(x.shape)
    return (y * weight.float()[:, None, None] + bias.float()[:, None, None]).to(x.dtype)


def group_inputs(height: int, width: int) -> Inputs:
    shapes = (2, 32, height, width), (32,), (32,)
    return *(randn(seed, *shape, dtype=BF16) for seed, shape in enumerate(shapes, 1)), 4


def bag_reference(weight: Tensor, index: Tensor, mode: int) -> Tensor:
    name = {0: "sum", 1: "mean", 2: "max"}[mode]
    return F.embedding_bag(index, weight.float(), mode=name).to(weight.dtype)


def bag_kernel(weight: Tensor, index: Tensor, mode: int, *, bug: bool = False) -> Tensor:
    assert mode in (0, 1, 2) and index.min() >= 0 and index.max() < len(weight)
    rows = weight.double()[index].float()
    if mode < 2:
        return (rows.mean(1) if mode else rows.sum(1)).to(weight.dtype)
    return BagMaximum.apply(rows, bug).to(weight.dtype)


class BagMaximum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, bug: bool) -> Tensor:
        assert not rows.isnan().any()
        top, ctx.winner = rows.max(1, keepdim=True)
        ctx.shape, ctx.bug = rows.shape, bug
        return top[:, 0].clone()

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.bug:
            return (dy[:, None] / ctx.shape[1]).expand(ctx.shape), None
        return torch.zeros(ctx.shape).scatter(1, ctx.winner, dy[:, None]), None


def bag_inputs(mode: int) -> Inputs:
    return randn(1, 50, 32).requires_grad_(), randint(2, 50, 8, 4), mode


def cumprod_reference(x: Tensor) -> Tensor:
    return x.cumprod(1)


class Cumprod(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bug: bool) -> Tensor:
        ctx.save_for_backward(x)
        ctx.bug = bug
        return x.double().cumprod(1).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, g = ctx.saved_tensors[0].double(), dy.double()
        if ctx.bug:
            return ((g * x.cumprod(1)).flip(1).cumsum(1).flip(1) / x).to(dy.dtype), None
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            return torch.autograd.grad(x.cumprod(1), x, g)[0].to(dy.dtype), None


def cumprod_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    return Cumprod.apply(x, bug)


def bias_reference(dy: Tensor, block: int) -> Tensor:
    """The gradient of a bias. `block` is the kernel's number of threads."""
    return dy.sum((0, 1))


def bias_kernel(dy: Tensor, block: int, *, bug: bool = False) -> Tensor:
    assert 0 < block <= 1024
    rows = dy.float().flatten(0, 1)
    shared = F.pad(rows, (0, 0, 0, -len(rows) % block)).unflatten(0, (-1, block)).sum(0)
    while len(shared) > 1:
        half = len(shared) // 2 if bug else cdiv(len(shared), 2)
        upper = shared[half : 2 * half]
        shared = shared[:half] + F.pad(upper, (0, 0, 0, half - len(upper)))
    return shared[0].to(dy.dtype)


BUGS = [
    Bug(
        "fast_tanh_overflows_in_the_cap",
        GITHUB + "unslothai/unsloth-zoo/pull/1277",
        "The soft cap uses a fast tanh built on an exponential, which gives zero and then NaN for "
        "a logit some 44 times the cap.",
        capped_reference,
        capped_kernel,
        lambda: capped_inputs(1, 30.0),
        lambda: capped_inputs(200, 9.0),
        {"free": {"logits": "rows classes", "target": "rows"}, "backward": True},
    ),
    Bug(
        "tile_padding_counts_in_group_statistics",
        GITHUB + "tenstorrent/tt-metal/pull/51159",
        "The zeros that fill an image out to a multiple of 32 pixels are counted in each group's "
        "mean and variance.",
        group_reference,
        group_kernel,
        lambda: group_inputs(8, 8),
        lambda: group_inputs(5, 8),
        {"free": {"x": "batch channels height width", "weight": "channels", "bias": "channels"}},
    ),
    Bug(
        "maximum_bag_gets_gradient_of_mean",
        GITHUB + "flagos-ai/FlagGems/issues/5220",
        "The backward pass treats every mode but the sum as a mean, so a maximum's gradient is "
        "shared among all the rows of its bag.",
        bag_reference,
        bag_kernel,
        lambda: bag_inputs(0),
        lambda: bag_inputs(2),
        {"free": {"weight": "rows size", "index": "bags count"}, "backward": True},
    ),
    Bug(
        "running_product_gradient_divides_by_zero",
        GITHUB + "tracel-ai/burn/pull/5141",
        "Each factor is taken out of the later products by division, so the gradient at a zero is "
        "NaN.",
        cumprod_reference,
        cumprod_kernel,
        lambda: ((rand(1, 8, 16) + 0.5).requires_grad_(),),
        lambda: (torch.tensor([[1.5, 2.0, 0.0, 0.5, 3.0]], requires_grad=True),),
        {"free": {"x": "rows cols"}, "backward": True},
    ),
    Bug(
        "halving_drops_the_odd_thread",
        GITHUB + "karpathy/llm.c/pull/439",
        "The threads' partial sums are folded by halves rounded down, so some are lost unless "
        "their number is a power of two.",
        bias_reference,
        bias_kernel,
        lambda: (randn(1, 4, 64, 96), 128),
        lambda: (randn(1, 4, 64, 8), 96),
        {"free": {"dy": "batch length channels"}},
    ),
]
