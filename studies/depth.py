"""Deep references: how closely correct runs are checked, and whether slightly wrong ones fail.

A correct run is the reference itself. A wrong one is that in fp16, or in bf16 with a factor 1% off.
"""

import statistics
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from typing import Any

import torch
import ulpwise

from .references import (
    as_type,
    decoder_layer,
    eager_attention,
    layer_inputs,
    mlp,
    newton_schulz,
    normal,
    recurrence,
    weight,
)
from .tables import Result, having, table

SEEDS_PER_WRONG_RUN = 10


def mlp_inputs(layers: int) -> Callable[[], tuple[Any, ...]]:
    return lambda: (normal(16, 256), [weight(256, 256, gain=2.2) for _ in range(layers)])


def recurrence_inputs(steps: int) -> Callable[[], tuple[Any, ...]]:
    return lambda: (1 - normal(steps, 32).sigmoid() / 16, normal(steps, 32))


CASES: dict[str, tuple[Callable[..., Any], Callable[[], tuple[Any, ...]], torch.dtype]] = {
    **{f"mlp-{n}": (mlp, mlp_inputs(n), torch.float32) for n in (1, 2, 8, 16, 32)},
    "decoder": (decoder_layer, lambda: layer_inputs(32, 128), torch.float32),
    "newton-schulz": (newton_schulz, lambda: (normal(64, 128),), torch.float32),
    "recurrence-256": (recurrence, recurrence_inputs(256), torch.float32),
    "decoder-bf16": (decoder_layer, lambda: layer_inputs(32, 128), torch.bfloat16),
    "attention-bf16": (eager_attention, lambda: tuple(normal(3, 2, 128, 64)), torch.bfloat16),
}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=100, help="for each reference")
    parser.set_defaults(case_limit=3600)


def cases(given: Namespace) -> list[Result]:
    return [{"name": name} for name in CASES]


def judge(given: Namespace, name: str) -> Iterator[Result]:
    reference, make, dtype = CASES[name]
    sound, wrong, used, ratios = [], [], [], []
    for number in range(given.seeds):
        torch.manual_seed(given.seed + number)
        inputs = as_type(make(), dtype, given.device)
        verdict = ulpwise.check_function(reference, inputs, reference(*inputs))
        output = verdict.record["outputs"][0]
        sound.append(bool(verdict))
        used.append(verdict.budget_used)
        ratios.append(output["held_to"] * output["rms_exact"] / output["rms_error"])
        if number % SEEDS_PER_WRONG_RUN == 0:
            if dtype == torch.float32:
                got = reference(*as_type(inputs, torch.float16))
            else:
                got = reference(*as_type(inputs, torch.float32), off=1.01)
            wrong.append(ulpwise.check_function(reference, inputs, got.to(dtype)).outcome == "fail")
        shares = [f"{sum(each)} of {len(each)}" for each in (sound, wrong)]
        yield {"cells": [name, *shares, max(used), statistics.median(ratios)]}
    yield {"outcome": "as it should be" if all(sound + wrong) else "wrong"}


def tables(results: list[Result]) -> Iterator[str]:
    header = ["Reference", "Correct runs passed", "Wrong runs failed", "Largest share of budget"]
    rows = (each["cells"] for each in having(results, "cells"))
    yield table([*header, "Budget over error"], rows)
