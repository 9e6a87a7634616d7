"""Verdicts at production sizes in bf16, beside an fp64 reference and isclose on the same GPU.

Each time is the best of three, after a first call.
"""

import os
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
import ulpwise
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from .tables import Result, having, table

# The verdict, its peer, and the least time that the reference's products or reads could take.
Work = tuple[Callable[[], ulpwise.Verdict], Callable[[], Any], float]
# Documented for the H100 SXM and the H200, in operations and bytes a second.
FP64_RATE, H100_BANDWIDTH, H200_BANDWIDTH = 67e12, 3.35e12, 4.8e12


def normal(*shape: int, scale: float = 1) -> Tensor:
    return (torch.randn(shape, device="cuda") * scale).bfloat16()


def is_close(got: Tensor, exact: Tensor) -> bool:
    return bool(torch.isclose(got.double(), exact, rtol=2e-2, atol=2e-2).all())


def least_seconds(products: float, *tensors: Tensor) -> float:
    bandwidth = H200_BANDWIDTH if "H200" in torch.cuda.get_device_name() else H100_BANDWIDTH
    return max(2 * products / FP64_RATE, sum(x.nbytes for x in tensors) / bandwidth)


def gemm() -> Work:
    a, b = normal(8192, 8192), normal(8192, 8192)
    d = a @ b
    return (
        lambda: ulpwise.check_gemm(a=a, b=b, d=d),
        lambda: is_close(d, a.double() @ b.double()),
        least_seconds(8192**3),
    )


def further_gemm() -> Work:
    a, b = normal(8192, 8192), normal(8192, 8192)
    d, expected, exact = a @ b, ulpwise.expect("gemm", a=a, b=b), a.double() @ b.double()
    return lambda: expected.check(d), lambda: is_close(d, exact), least_seconds(0, d, exact)


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def by_key_head(queries: Any, keys: Any) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    """All the scores at once would take 69 GB in fp64."""
    for head in range(0, 128, 8):
        own = [x[:, head : head + 8] for x in queries]
        yield own, [x[:, head // 16 : head // 16 + 1] for x in keys]


def attention() -> Work:
    q, k, v = normal(1, 128, 8192, 128), normal(1, 8, 8192, 128), normal(1, 8, 8192, 128)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        o = attend(q, k, v)

    def peer() -> Any:
        return [
            is_close(got, attend(rows.double(), *(x.double() for x in keys)))
            for (rows, got), keys in by_key_head((q, o), (k, v))
        ]

    def verdict() -> ulpwise.Verdict:
        return ulpwise.check_sdpa(q=q, k=k, v=v, o=o, causal="top-left")

    return verdict, peer, least_seconds(128 * 8192**2 * 128)


def attention_backward() -> Work:
    q, do = normal(1, 128, 8192, 128), normal(1, 128, 8192, 128)
    k, v = normal(1, 8, 8192, 128), normal(1, 8, 8192, 128)
    aten = torch.ops.aten
    o, lse, *saved = aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True)
    dq, dk, dv = aten._scaled_dot_product_flash_attention_backward(
        do, q, k, v, o, lse, *saved[:4], 0.0, True, *saved[4:6]
    )

    def peer() -> Any:
        for (rows, incoming, got), keys in by_key_head((q, do, dq), (k, v)):
            leaves = [x.double().requires_grad_() for x in (rows, *keys)]
            is_close(got, torch.autograd.grad(attend(*leaves), leaves, incoming.double())[0])

    def verdict() -> ulpwise.Verdict:
        tensors = dict(q=q, k=k, v=v, o=o, lse=lse, do=do, dq=dq, dk=dk, dv=dv)
        return ulpwise.check_sdpa_backward(**tensors, causal="top-left")

    return verdict, peer, least_seconds(2.5 * 128 * 8192**2 * 128)


def traced(reference: Callable[..., Tensor], inputs: Any, products: int = 0) -> Work:
    y = reference(*inputs)
    return (
        lambda: ulpwise.check_function(reference, inputs, y),
        lambda: is_close(y, reference(*(x.double() for x in inputs))),
        least_seconds(products, y, *inputs),
    )


def rms_norm() -> Work:
    def reference(x: Tensor, weight: Tensor) -> Tensor:
        h = x.to(torch.promote_types(x.dtype, torch.float32))
        return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight

    return traced(reference, (normal(16384, 8192), normal(8192)))


def swiglu() -> Work:
    return traced(lambda gate, up: F.silu(gate) * up, (normal(8192, 14336), normal(8192, 14336)))


def linear_gelu() -> Work:
    inputs = normal(4096, 4096), normal(4096, 4096, scale=1 / 64), normal(4096)
    return traced(lambda x, weight, bias: F.gelu(F.linear(x, weight, bias)), inputs, 4096**3)


def mlp() -> Work:
    inputs = normal(512, 2048), normal(8192, 2048, scale=0.02), normal(2048, 8192, scale=0.01)
    return traced(
        lambda x, up, down: F.linear(F.gelu(F.linear(x, up)), down), inputs, 2 * 512 * 2048 * 8192
    )


WORKS = {
    "GEMM, 8192^3": gemm,
    "A further kernel on that GEMM, with `expect`": further_gemm,
    "Causal attention, 128 heads on 8, 8192 x 8192 x 128": attention,
    "Its backward pass, given O and the LSE": attention_backward,
    "Traced RMSNorm, 16384 x 8192": rms_norm,
    "Traced SwiGLU, 8192 x 14336": swiglu,
    "Traced linear and GELU, 4096^3": linear_gelu,
    "Traced MLP, 512 x 2048 x 8192": mlp,
}


def add_options(parser: ArgumentParser) -> None:
    parser.set_defaults(jobs=1, threads=len(os.sched_getaffinity(0)))


def cases(given: Namespace) -> list[Result]:
    return [{"work": work} for work in WORKS]


def milliseconds(work: Callable[[], Any]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def judge(given: Namespace, work: str) -> Result:
    torch.cuda.empty_cache()
    verdict, peer, least = WORKS[work]()
    first = verdict()
    own, theirs = (min(milliseconds(each) for _ in range(3)) for each in (verdict, peer))
    outcome = first.outcome + ("" if first.record.get("screened_on") else ", on the CPU")
    return {"outcome": outcome, "cells": [work, own, theirs, own / theirs, 1000 * least, outcome]}


def tables(results: list[Result]) -> Iterator[str]:
    header = ["Work", "Verdict, ms", "PyTorch in fp64, ms", "Ratio", "Hardware limit, ms"]
    yield table([*header, "Outcome"], (each["cells"] for each in having(results, "cells")))
