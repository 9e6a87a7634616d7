"""An optimiser, a division, a quantiser and a sampler's softmax."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import BF16, FP8, GITHUB, Inputs, Pair, rand, randint, randn

BETA1, BETA2, EPS = 0.9, 0.999, 1e-8


def adamw_reference(
    p: Tensor, grad: Tensor, m: Tensor, v: Tensor, step: int, lr: float, decay: float
) -> None:
    m.mul_(BETA1).add_(grad, alpha=1 - BETA1)
    v.mul_(BETA2).addcmul_(grad, grad, value=1 - BETA2)
    denominator = (v / (1 - BETA2**step)).sqrt() + EPS
    p.mul_(1 - lr * decay).addcdiv_(m, denominator, value=-lr / (1 - BETA1**step))


def adamw_kernel(
    p: Tensor,
    grad: Tensor,
    m: Tensor,
    v: Tensor,
    step: int,
    lr: float,
    decay: float,
    *,
    bug: bool = False,
) -> None:
    assert step > 0
    g, correction = grad.float(), (1 - BETA2**step) ** 0.5
    m.copy_(m * BETA1 + (1 - BETA1) * g)
    v.copy_(v * BETA2 + (1 - BETA2) * (g * g))
    update = -lr * correction / (1 - BETA1**step) * (m / (v.sqrt() + EPS * correction))
    kept = 1 - lr * decay
    p.copy_((p.float() + update) * kept if bug else p.float() * kept + update)


def adamw_inputs(count: int, lr: float, decay: float) -> Inputs:
    m, v = 0.1 * randn(3, count), 0.01 * (0.5 + rand(4, count))
    return randn(1, count), randn(2, count), m, v, 10, lr, decay


def divide_reference(a: Tensor, b: Tensor) -> Tensor:
    return torch.floor_divide(a, b)


def divide_kernel(a: Tensor, b: Tensor, *, bug: bool = False) -> Tensor:
    quotient = torch.div(a, b, rounding_mode="trunc")
    is_high = (a.fmod(b) != 0) & ((a < 0) != (b < 0))
    return quotient if bug else quotient - is_high.to(quotient.dtype)


def quantise_reference(x: Tensor) -> Pair:
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-10) / 448
    return (x.float() / scale).clamp(-448, 448).to(FP8), scale


def quantise_kernel(x: Tensor, *, bug: bool = False) -> Pair:
    top = x.float().abs().amax(-1, keepdim=True)
    scale = (top if bug else top.clamp(min=1e-10)) / 448
    return (x.float() / scale).clamp(-448, 448).to(FP8), scale


def softmax_reference(logits: Tensor, temperature: float) -> Tensor:
    return (logits / temperature).softmax(-1)


def softmax_kernel(logits: Tensor, temperature: float, *, bug: bool = False) -> Tensor:
    assert temperature > 0
    z = logits.float() / temperature
    lowest = torch.full(z.shape[:-1], torch.finfo(torch.float32).min)
    tops = torch.stack([lowest, *(block.amax(-1) for block in z.split(256, -1))], -1)
    top = tops.view(torch.int32).amax(-1).view(torch.float32) if bug else tops.amax(-1)
    e = (z - top[..., None]).exp()
    return e / e.sum(-1, keepdim=True)


BUGS = [
    Bug(
        "decay_after_update",
        GITHUB + "bitsandbytes-foundation/bitsandbytes/pull/2040",
        "Weight decay multiplies the parameter after the update is added, so it shrinks the update "
        "too.",
        adamw_reference,
        adamw_kernel,
        lambda: adamw_inputs(1024, 1e-3, 1e-2),
        lambda: adamw_inputs(64, 0.1, 0.5),
        {"free": dict.fromkeys(["p", "grad", "m", "v"], "count")},
        set="held-out-search",
    ),
    Bug(
        "float_maximum_as_integer",
        GITHUB + "kekzl/imp/issues/1305",
        "The maximum is a signed atomic on the floats' bits, which orders negative ones backwards, "
        "so with no positive logit it keeps its initial value and every exponential overflows.",
        softmax_reference,
        softmax_kernel,
        lambda: (randn(1, 4, 1024), 0.8),
        lambda: (randn(1, 2, 512).log_softmax(-1), 1.0),
        {"free": {"logits": "rows vocabulary"}},
        set="held-out-causes",
    ),
    Bug(
        "floor_division_truncates",
        GITHUB + "flagos-ai/FlagGems/pull/204",
        "Triton's integer division rounds toward zero, so an inexact negative quotient is one too "
        "high.",
        divide_reference,
        divide_kernel,
        lambda: (randint(1, 1000, 16, 64).int(), 1 + randint(2, 20, 16, 64).int()),
        lambda: (randint(1, 200, 2, 8).int() - 100, 2 + randint(2, 9, 2, 8).int()),
        {"free": {"a": "rows cols", "b": "rows cols"}},
        set="held-out-search",
    ),
    Bug(
        "zero_row_divided_by_zero",
        GITHUB + "ROCm/aiter/issues/4288",
        "A row of zeros gets a scale of zero, and dividing by it makes its codes NaN.",
        quantise_reference,
        quantise_kernel,
        lambda: (randn(1, 32, 128, dtype=BF16),),
        lambda: (randn(1, 4, 32, dtype=BF16).index_fill(0, torch.tensor([2]), 0),),
        {"free": {"x": "rows cols"}},
        set="held-out-search",
    ),
]
