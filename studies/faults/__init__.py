"""Faults from public reports, emulated as captures of built-in operations, with sound twins.

faults.tsv gives each fault its emulation, its set, the report on GitHub and its true cause. Where
the report has no mechanism or another operation, the fault is adapted. An emulation takes `case`,
which picks the inputs, and `fault`, which is either that or empty.
"""

import csv
import importlib
from pathlib import Path
from typing import Any

import torch

Capture = tuple[str, dict[str, Any]]  # An operation, with its tensors and keys.
FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
E4M3, E8M0 = torch.float8_e4m3fn, torch.float8_e8m0fnu


def normal(dtype: torch.dtype, *shape: int, std: float = 1, mean: float = 0) -> torch.Tensor:
    return (torch.randn(shape) * std + mean).to(dtype)


def rows_of(name: str) -> list[dict[str, str]]:
    with Path(__file__).with_name(name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def capture_of(fault: dict[str, str], is_faulty: bool) -> Capture:
    module, function = fault["emulation"].split(".")
    emulation = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    torch.manual_seed(sum(fault["name"].encode()))
    return emulation(fault["name"], fault["name"] if is_faulty else "")
