"""What the benchmarks' formats have in common."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import torch

Function = Callable[..., Any]


@dataclass(frozen=True)
class Workload:
    """`inputs` to `overwrites` are as for run_suite."""

    name: str
    inputs: dict[str, Any]
    free: dict[str, str]
    fixed: list[str] = field(default_factory=list)
    overwrites: list[str] = field(default_factory=list)
    has_any_signs: bool = False  # Its inputs are positive only because torch.rand made them.


class Problem(Protocol):
    @property
    def reference(self) -> Function: ...
    def workloads(self) -> Iterator[Workload]: ...
    def solution(self) -> Function:
        """Builds it. Like the reference, it takes a workload's inputs in their order."""


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def module_in(path: Path, name: str) -> ModuleType:
    """It stays importable, since Triton and the diagnosis read a function's source."""
    source = path.read_bytes()
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module
