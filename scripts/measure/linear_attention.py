"""fla-core's Triton kernels against its own token-by-token references, and with the gate 3% off.

python scripts/measure/linear_attention.py [--tokens N] [--only REGEX] [--jobs N] [--untuned]

With no GPU, each reference stands in for its kernels.
"""

import argparse
import importlib
import importlib.util
import re
import runpy
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
import ulpwise
from torch.nn import functional as F
from workers import Finding, findings

FAMILIES = ("gated_delta_rule", "kda", "gla")


class Case(NamedTuple):
    family: str
    form: str
    backward: bool
    given: argparse.Namespace

    def __str__(self) -> str:
        return f"{self.form}_{self.family} {'backward' if self.backward else 'forward'}"


def inputs_of(case: Case, device: str) -> dict[str, Any]:
    torch.manual_seed(0)
    dtype = getattr(torch, case.given.dtype)
    shape = 1, case.given.tokens, case.given.heads, case.given.width
    q, k, v, gate = (torch.randn(shape) for _ in range(4))
    gate = F.logsigmoid(gate) / 8  # A token is remembered for about ten more.
    if case.family == "gla":
        given = {"q": q, "k": k, "v": v, "gk": gate}
    else:
        given = {"q": F.normalize(q, dim=-1), "k": F.normalize(k, dim=-1), "v": v}
        given["beta"] = torch.randn(shape[:3]).sigmoid()
        given["g"] = gate if case.family == "kda" else gate[..., 0].contiguous()
    given = {name: x.to(device, x.dtype if name == "g" else dtype) for name, x in given.items()}
    if not case.given.no_state:
        given["initial_state"] = torch.randn(1, *shape[2:], shape[3]).to(device)
    return given


def leave_untuned() -> None:
    """Each kernel takes its first configuration, which saves minutes of compiling."""
    from triton.runtime.autotuner import Autotuner

    pruned = Autotuner.prune_configs
    Autotuner.prune_configs = lambda self, kwargs: pruned(self, kwargs)[:1]


def judge(case: Case) -> Finding:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    package = Path(importlib.util.find_spec("fla").origin).parent  # To import it needs Triton.
    naive = runpy.run_path(str(package / "ops" / case.family / "naive.py"))
    reference = function = naive[f"naive_recurrent_{case.family}"]
    if device == "cuda":
        if case.given.untuned:
            leave_untuned()
        module = importlib.import_module(f"fla.ops.{case.family}")
        function = getattr(module, f"{case.form}_{case.family}")
    inputs = inputs_of(case, device) | {"output_final_state": True}

    def verdict_of(gain: float, contract: str | None) -> ulpwise.Verdict:
        def kernel(q: Any, k: Any, v: Any, **rest: Any) -> Any:
            if "gk" in rest:  # Its two forms name it differently.
                return function(q, k, v, rest.pop("gk") * gain, **rest)
            return function(q, k, v, g=rest.pop("g") * gain, **rest)

        start = time.monotonic()
        verdict = ulpwise.check_kernel(
            kernel, reference, kwargs=inputs, backward=case.backward, contract=contract
        )
        seconds = time.monotonic() - start
        print(f"# {case}, gate x {gain}, {contract}, {seconds:.0f} s\n{verdict}", flush=True)
        return verdict

    # A chunked form rounds its factors, which the default does not allow.
    contract = "16-bit-operands" if case.form == "chunk" else None
    sound, faulty = verdict_of(1, contract), verdict_of(1.03, contract)
    return sound.outcome, (
        f"{sound.budget_used:.3g} of budget under {contract or 'the default'}; "
        f"with the gate off: {faulty.outcome}, {faulty.budget_used:.3g}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=1024)
    parser.add_argument("--heads", type=int, default=1)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--no-state", action="store_true", help="start from a state of zeros")
    parser.add_argument("--only", default="", help="a part of a kernel's name and pass")
    parser.add_argument("--untuned", action="store_true", help=leave_untuned.__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=1200, help="for one kernel and pass")
    given = parser.parse_args()
    cases = [
        Case(family, form, backward, given)
        for backward in (True, False)
        for form in ("chunk", "fused_recurrent")
        for family in FAMILIES
        if not backward or form == "chunk" or family == "gla"  # The others have no backward pass.
    ]
    cases = [case for case in cases if re.search(given.only, str(case))]
    list(findings(judge, cases, given.jobs, given.seconds))
