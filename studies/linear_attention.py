"""fla-core's Triton kernels against its own token-by-token references, and with the gate 3% off.

Each has one head of 64 in bf16. With no GPU, each reference stands in for its kernels.
"""

import importlib
import importlib.util
import runpy
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import ulpwise
from torch.nn import functional as F

from .tables import Result, having, table

WIDTH = 64


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--no-state", action="store_true", help="start from a state of zeros")
    parser.set_defaults(case_limit=1200)


def cases(given: Namespace) -> list[Result]:
    return [
        {"family": family, "form": form, "way": way}
        for way in ("forward", "backward")
        for form in ("fused_recurrent", "chunk")
        for family in ("gated_delta_rule", "kda", "gla")
        if way == "forward" or form == "chunk" or family == "gla"  # The others have no backward.
    ]


def inputs_of(given: Namespace, family: str) -> dict[str, Any]:
    q, k, v, gate = (torch.randn(1, given.tokens, 1, WIDTH) for _ in range(4))
    gate = F.logsigmoid(gate) / 8  # A token is remembered for about ten more.
    if family == "gla":
        made = {"q": q, "k": k, "v": v, "gk": gate}
    else:
        made = {"q": F.normalize(q, dim=-1), "k": F.normalize(k, dim=-1), "v": v}
        made["beta"] = torch.randn(q.shape[:3]).sigmoid()
        made["g"] = gate if family == "kda" else gate[..., 0].contiguous()
    made = {name: x if name == "g" else x.bfloat16() for name, x in made.items()}
    if not given.no_state:
        made["initial_state"] = torch.randn(1, 1, WIDTH, WIDTH)
    return {name: x.to(given.device) for name, x in made.items()} | {"output_final_state": True}


def leave_untuned() -> None:
    """Each kernel takes its first configuration, which saves minutes of compiling."""
    from triton.runtime.autotuner import Autotuner

    pruned = Autotuner.prune_configs
    Autotuner.prune_configs = lambda self, kwargs: pruned(self, kwargs)[:1]


def judge(given: Namespace, family: str, form: str, way: str) -> Iterator[Result]:
    package = Path(importlib.util.find_spec("fla").origin).parent  # To import it needs Triton.
    naive = runpy.run_path(str(package / "ops" / family / "naive.py"))
    reference = function = naive[f"naive_recurrent_{family}"]
    if given.device == "cuda":
        leave_untuned()
        function = getattr(importlib.import_module(f"fla.ops.{family}"), f"{form}_{family}")
    # A chunked form rounds its factors, which the default does not allow.
    keywords = {"contract": "16-bit-operands" if form == "chunk" else None}
    keywords |= {"kwargs": inputs_of(given, family), "backward": way == "backward"}

    def verdict_of(gain: float) -> ulpwise.Verdict:
        def kernel(q: Any, k: Any, v: Any, **rest: Any) -> Any:
            if "gk" in rest:  # Its two forms name it differently.
                return function(q, k, v, rest.pop("gk") * gain, **rest)
            return function(q, k, v, g=rest.pop("g") * gain, **rest)

        return ulpwise.check_kernel(kernel, reference, **keywords)

    sound = verdict_of(1)
    yield {"outcome": sound.outcome, "used": sound.budget_used, "details": str(sound)}
    faulty = verdict_of(1.03)
    yield {"off": [faulty.outcome, faulty.budget_used]}


def tables(results: list[Result]) -> Iterator[str]:
    rows = (
        (each["case"], each["outcome"], each["used"], *each.get("off", ["", ""]))
        for each in having(results, "used")
    )
    yield table(["Kernel", "Outcome", "Share of budget", "With the gate 3% off", "Share"], rows)
