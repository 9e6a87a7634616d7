"""Judges and times PyTorch's kernels on large problems with hard inputs, on a GPU.

python scripts/measure/large_problems.py [KERNEL...]

A real kernel's errors cost more to judge than the benchmark's. Each line gives the outcome and the
time of the forward and the backward verdict, against those on normal inputs.
"""

import sys
import time

import torch
import ulpwise
from ulpwise import pytorch

SHAPE = (1, 4, 2048, 128)


def steered(sign):
    """Each key outscores the last by one nat, or falls short of it. V is sparse."""

    def change(q, k, v):
        rows = torch.arange(SHAPE[2])
        q /= 4
        q[..., :2] = SHAPE[3] ** 0.5
        k[..., 0], k[..., 1] = sign * (rows // 16 * 16), sign * (rows % 16)
        return q, k, v * torch.eye(SHAPE[3]).repeat(SHAPE[2] // SHAPE[3], 1)

    return change


def biased_channel(q, k, v):
    """As in models whose key projection has a large bias."""
    q[..., 3] += 40
    k[..., 3] += 150
    return q, k, v


def scores_times(factor):
    return lambda q, k, v: (q * factor**0.5, k * factor**0.5, v)


FAMILIES = {
    "normal": lambda *all: all,
    "rising": steered(1),
    "falling": steered(-1),
    "biased channel": biased_channel,
    "repeated": lambda *all: [x[..., torch.arange(SHAPE[2]) % 5, :] for x in all],
    "positive": lambda *all: [x.abs() for x in all],
    **{f"scores times {factor}": scores_times(factor) for factor in (10, 100, 1000, 100_000)},
}


def timed(check, **problem):
    problem = {name: x.detach().cpu() if torch.is_tensor(x) else x for name, x in problem.items()}
    start = time.perf_counter()
    verdict = check(**problem)
    seconds = time.perf_counter() - start
    if verdict.outcome == "fail":
        print(verdict)
        print("  under flush-subnormals:", check(**problem, contract="flush-subnormals").outcome)
    return f"{verdict.outcome:12} {verdict.budget_used:5.2f} of budget", seconds


def attention(name, dtype):
    keys = {"scale": SHAPE[3] ** -0.5, "window_left": None, "window_right": 0, "bias": None}
    kernel, ordinary = getattr(pytorch, f"{name}_attention"), None
    for family, change in FAMILIES.items():
        made = change(*(torch.randn(SHAPE) for _ in "qkv"))
        q, k, v = (x.to("cuda", dtype).contiguous().requires_grad_() for x in made)
        o = kernel(q, k, v, align="top-left", layout="bhsd", mask=None, **keys)
        do = torch.randn_like(o)
        dq, dk, dv = torch.autograd.grad(o, (q, k, v), do)
        runs = [
            timed(ulpwise.check_sdpa, q=q, k=k, v=v, o=o, **keys),
            timed(ulpwise.check_sdpa_backward, q=q, k=k, v=v, do=do, dq=dq, dk=dk, dv=dv, **keys),
        ]
        ordinary = ordinary or runs
        cells = (f"{r[0]} {r[1] / base[1]:4.1f}x" for r, base in zip(runs, ordinary, strict=True))
        print(f"{name:9} {dtype!s:14} {family:20}", *cells, sep="  ", flush=True)


def wide_types():
    def problems(dtype):
        a, b, x = (
            torch.randn(size, size, device="cuda").double() / 3 for size in (2048, 2048, 4096)
        )
        a, b, x = (each.to(dtype) for each in (a, b, x))
        q, k, v = (torch.randn(SHAPE, device="cuda", dtype=dtype) for _ in "qkv")
        o = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return {
            "gemm": timed(ulpwise.check_gemm, a=a, b=b, d=a @ b),
            "softmax": timed(ulpwise.check_softmax, x=x, y=x.softmax(-1)),
            "sdpa": timed(ulpwise.check_sdpa, q=q, k=k, v=v, o=o, is_causal=True),
        }

    ordinary = problems(torch.float16)
    for dtype in (torch.float32, torch.float64):
        for op, (outcome, seconds) in problems(dtype).items():
            print(f"{dtype} {op:8} {outcome} {seconds / ordinary[op][1]:4.1f}x", flush=True)


def main(*names):
    torch.manual_seed(0)
    for name in names or ("wide-types", "flash", "efficient", "cudnn"):
        if name == "wide-types":
            wide_types()
            continue
        for dtype in (torch.bfloat16, torch.float16):
            attention(name, dtype)


if __name__ == "__main__":
    main(*sys.argv[1:])
