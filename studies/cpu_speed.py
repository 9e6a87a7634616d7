"""A verdict's CPU time, beside that of the same work in PyTorch in fp64.

A built-in operation is given a result that was computed in fp32 and rounded. A traced reference is
given its own, and its time includes the tracing. A failure is that result made 3% too large.
"""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from typing import Any

import torch
import ulpwise
from torch import Tensor
from torch.nn import functional

from . import references as ref
from .references import as_type, normal, weight
from .tables import Result, having, table

FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
Function = Callable[..., Any]


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


# The peer, its inputs and their type, and the verdict on a result.
NAMED: dict[str, tuple[Function, Function, torch.dtype, Function]] = {
    "Causal attention: bf16, 8 heads of 4096 x 4096 x 128": (
        attention,
        lambda: tuple(normal(3, 1, 8, 4096, 128)),
        BF16,
        lambda q, k, v, o: ulpwise.check_sdpa(q=q, k=k, v=v, o=o, is_causal=True),
    ),
    "GEMM: fp16, 1031 x 1031 x 4103": (
        torch.mm,
        lambda: (normal(1031, 4103), normal(4103, 1031)),
        FP16,
        lambda a, b, d: ulpwise.check_gemm(a=a, b=b, d=d),
    ),
    "Softmax: fp16, 4096 x 4096": (
        lambda x: x.softmax(-1),
        lambda: (normal(4096, 4096),),
        FP16,
        lambda x, y: ulpwise.check_softmax(x=x, y=y),
    ),
}
TRACED: dict[str, tuple[Function, Function, torch.dtype]] = {
    "RMSNorm: bf16, 2048 x 4096": (ref.rms_norm, lambda: (normal(2048, 4096), normal(4096)), BF16),
    "Eager attention: bf16, 8 heads of 1024 x 1024 x 64": (
        ref.eager_attention,
        lambda: tuple(normal(3, 8, 1024, 64)),
        BF16,
    ),
    "3 x 3 convolution: fp32, 8 x 64 x 56 x 56": (
        ref.convolution,
        lambda: (normal(8, 64, 56, 56), weight(64, 64, 3, 3)),
        FP32,
    ),
    "Top-p by sort and scatter: fp32, 128,000 logits": (
        ref.top_p,
        lambda: (3 * normal(1, 128000),),
        FP32,
    ),
    "Top-4 router: bf16, 2048 tokens, 64 experts": (
        ref.router,
        lambda: (normal(2048, 128), weight(64, 128)),
        BF16,
    ),
    "MLP: fp32, 4 layers of 256 x 1024 x 1024": (
        ref.mlp,
        lambda: (normal(256, 1024), [weight(1024, 1024) for _ in range(4)]),
        FP32,
    ),
    "Residual block of two convolutions: fp32, 2 x 64 x 56 x 56": (
        ref.residual_block,
        lambda: (normal(2, 64, 56, 56), weight(64, 64, 3, 3), weight(64, 64, 3, 3)),
        FP32,
    ),
    "Gated delta rule: fp32, 1024 tokens, a state of 4 x 64 x 64": (
        ref.gated_delta_rule,
        ref.delta_rule_inputs,
        FP32,
    ),
    "Decoder layer: bf16, 256 tokens x 512": (
        ref.decoder_layer,
        lambda: ref.layer_inputs(256, 512),
        BF16,
    ),
}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--repeats", type=int, default=1, help="of a verdict; the best counts")
    parser.set_defaults(device="cpu", jobs=1, case_limit=300)


def cases(given: Namespace) -> list[Result]:
    return [{"work": work} for work in NAMED | TRACED]


def timed(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The best time, and the result."""
    times = []
    for _ in range(repeats):
        start, result = time.process_time(), work()
        times.append(time.process_time() - start)
    return min(times), result


def judge(given: Namespace, work: str) -> Iterator[Result]:
    reference, make, dtype, *named = (NAMED | TRACED)[work]
    inputs = as_type(make(), dtype)
    wide = as_type(inputs, torch.float64)
    got = reference(*as_type(inputs, FP32 if named else dtype)).to(dtype)

    def check(y: Tensor) -> ulpwise.Verdict:
        return named[0](*inputs, y) if named else ulpwise.check_function(reference, inputs, y)

    ulpwise.check_function(torch.exp, [torch.ones(1)], torch.ones(1).exp())  # Imports are done.
    peer, _ = timed(lambda: reference(*wide), 2)
    own, verdict = timed(lambda: check(got), given.repeats)
    cells, spoilt = [work, peer, own, own / peer], got * 1.03
    yield {"cells": [*cells, ""]}
    failing, failure = timed(lambda: check(spoilt), given.repeats)
    if (verdict.outcome, failure.outcome) != ("pass", "fail"):
        raise RuntimeError(f"these should pass and fail: {verdict}; {failure}")
    yield {"cells": [*cells, failing], "outcome": "timed"}


def tables(results: list[Result]) -> Iterator[str]:
    header = ["Work", "PyTorch in fp64, s", "Verdict, s", "Ratio", "Failure and diagnosis, s"]
    yield table(header, (each["cells"] for each in having(results, "cells")))
