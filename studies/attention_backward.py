"""The gradients of PyTorch's attention back ends, on 14 shapes, 13 input families and four scales.

Half the runs give the oracle the kernel's own O. The usual rules are applied to the same outputs.
"""

import functools
import importlib
import itertools
import math
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch
import ulpwise
from torch import Tensor
from ulpwise import pytorch

from .tables import Result, listing, sums_by

GRADIENTS = "dq", "dk", "dv"
RULES = {
    "rejected by FlashAttention's rule": dict.fromkeys(GRADIENTS, 2),
    "rejected by PyTorch's factors": {"dq": 180, "dk": 16, "dv": 4},
}

# Heads, key heads, queries, keys, head size and mask.
SHAPES = [
    (2, 2, 128, 128, 64, "none"),
    (2, 2, 128, 128, 64, "causal"),
    (4, 1, 96, 96, 32, "causal"),
    (1, 1, 200, 200, 128, "causal"),
    (2, 2, 17, 515, 64, "none"),
    (4, 2, 2, 256, 128, "none"),
    (1, 1, 384, 77, 40, "none"),
    (1, 1, 64, 192, 256, "none"),
    (2, 2, 64, 64, 16, "none"),
    (1, 1, 320, 320, 64, "none"),
    (2, 2, 128, 128, 64, "window"),
    (2, 2, 64, 128, 64, "bias"),
    (2, 1, 768, 768, 64, "causal"),
    (1, 1, 520, 2048, 128, "none"),
]


def waves(x: Tensor) -> Tensor:
    return torch.arange(x.numel()).view(x.shape).double().sin().float()


def first_key_rules(q: Tensor, k: Tensor, v: Tensor, do: Tensor) -> tuple[Tensor, ...]:
    q[..., 0], k[..., 0], k[..., 0, 0] = 4, 0, 12
    return q, k, v, do


def outlier_channel(x: Tensor) -> Tensor:
    x[..., 3] = 6 + x[..., 3] / 4
    return x


FAMILIES = {
    "normal": lambda *all: all,
    "positive": lambda *all: [torch.rand_like(x) for x in all],
    "integers": lambda *all: [x.round() for x in all],
    "waves": lambda q, k, v, do: (waves(q), waves(k).flip(-1), waves(v), waves(do).flip(-2)),
    "repeated": lambda *all: [x[..., torch.arange(x.shape[2]) % 5, :] for x in all],
    "heavy-tailed": lambda q, k, v, do: (q, k, v**3, do**3),
    "outliers": lambda q, k, v, do: (outlier_channel(q), outlier_channel(k), v, do),
    "aligned": lambda q, k, v, do: (q, 1 + k / 2, 1 + v / 2, 1 + do / 8),
    "summed-loss": lambda q, k, v, do: (q, k, v, torch.ones_like(do)),
    "constant-v": lambda q, k, v, do: (q, k, torch.full_like(v, 0.7), do),
    "equal-scores": lambda q, k, v, do: (q * 0, k, v, do),
    "small-gradient": lambda q, k, v, do: (q, k, v, do / 1024),
    "first-key-rules": first_key_rules,
}


def attend(name: str, q: Tensor, k: Tensor, v: Tensor, **keys: Any) -> Tensor:
    if name != "flag_gems":
        kernel = getattr(pytorch, f"{name}_attention")
        return kernel(q, k, v, align="top-left", layout="bhsd", mask=None, **keys)
    attention = importlib.import_module(name).scaled_dot_product_attention
    return attention(q, k, v, is_causal=True, scale=keys["scale"])


def unfused(q: Tensor, k: Tensor, v: Tensor, scale: float, bias: Any, **window: Any) -> Tensor:
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * scale + (0 if bias is None else bias.to(q.dtype))
    rows, columns = (torch.arange(n, device=q.device) for n in scores.shape[-2:])
    seen = pytorch._visible(
        rows[:, None], columns[None, :], window["window_left"], window["window_right"]
    )
    return scores.masked_fill(~seen, -math.inf).softmax(-1) @ v


def gradients(function: Any, *inputs: Tensor, **keys: Any) -> tuple[Tensor, dict[str, Tensor]]:
    leaves, do = [x.detach().requires_grad_() for x in inputs[:3]], inputs[3]
    o = function(*leaves, **keys)
    return o, dict(zip(GRADIENTS, torch.autograd.grad(o, leaves, do), strict=True))


def rejecting_rules(got: dict[str, Tensor], inputs: list[Tensor], keys: Result) -> list[str]:
    """Each allows a multiple of the error of unfused attention in the same type."""
    exact = gradients(unfused, *(x.double() for x in inputs), **keys)[1]
    baseline = gradients(unfused, *inputs, **keys)[1]

    def within(name: str, factor: float) -> bool:
        error, usual = ((x[name] - exact[name]).abs().max() for x in (got, baseline))
        return bool(error <= factor * usual)

    return [rule for rule, of in RULES.items() if not all(within(n, of[n]) for n in got)]


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--every", type=int, default=3, help="take one in so many of the inputs")
    parser.add_argument("--flag-gems", action="store_true", help="judge FlagGems' kernel instead")
    parser.set_defaults(case_limit=300)


def cases(given: Namespace) -> list[Result]:
    names = ["flash", "efficient", "cudnn"] if given.device == "cuda" else ["math"]
    names, shapes = (["flag_gems"], SHAPES[1:2]) if given.flag_gems else (names, SHAPES)
    return [
        {"name": name, "dtype": dtype, "shape": shape}
        for shape, name, dtype in itertools.product(shapes, names, ["bfloat16", "float16"])
    ]


def judge(given: Namespace, name: str, dtype: str, shape: tuple[Any, ...]) -> Result:
    heads, kv_heads, queries, length, width, mask = shape
    sizes = [(heads, queries), (kv_heads, length), (kv_heads, length), (heads, queries)]
    scales = [width**-0.5] if given.flag_gems else [width**-0.5, 0.01, 0.3, 1.0]
    counts, accounts = Counter[str](), []
    runs = list(enumerate(itertools.product(scales, FAMILIES)))
    for number, (scale, family) in runs[SHAPES.index(shape) % given.every :: given.every]:
        torch.manual_seed(given.seed * 1000 + number)
        made = FAMILIES[family](*(torch.randn(1, *size, width) for size in sizes))
        inputs = [x.to(given.device, getattr(torch, dtype)).contiguous() for x in made]
        keys = {
            "scale": scale,
            "window_left": 40 if mask == "window" else None,
            "window_right": 0 if mask in ("causal", "window") else None,
            "bias": torch.randn(1, heads, queries, length).to(inputs[0])
            if mask == "bias"
            else None,
        }
        try:
            o, got = gradients(functools.partial(attend, name), *inputs, **keys)
        except ulpwise.Declined:
            return {"outcome": "declined"}
        problem = dict(zip(("q", "k", "v", "do"), inputs, strict=True)) | keys | got
        verdict = ulpwise.check_sdpa_backward(**problem, o=o if (number + given.seed) % 2 else None)
        counts[verdict.outcome] += 1
        if verdict.outcome == "fail":
            accounts.append(f"{family} at a scale of {scale:.3g}: {str(verdict)[:400]}")
        else:
            counts.update(rejecting_rules(got, inputs, keys))
    return counts | {"outcome": "failed" if accounts else "run", "details": " ".join(accounts)}


def tables(results: list[Result]) -> Iterator[str]:
    yield sums_by(results, "name", "Back end", ["pass", "inconclusive", "fail", *RULES])
    yield listing((each for each in results if each["outcome"] == "failed"), "Failed", "details")
