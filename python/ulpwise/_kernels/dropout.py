"""Attention kernels that draw their own dropout mask. No generator is imitated: it is read back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _core
from .._arrays import Array, memory_of, to_numpy
from .._verdicts.checks import Arguments, Verdict, judged
from .._verdicts.loans import BorrowedArrays
from .._verdicts.observers import Finding, handed_over
from .adapter import Adapter
from .autograd import backward_of
from .kernel import Declined, Kernel


class SeededRuns:
    """Calls of one kernel on one problem, each from the same seed."""

    def __init__(self, subject: Kernel, seed: int, keywords: dict[str, Any]) -> None:
        if not isinstance(subject, Kernel) or subject.op != "sdpa":
            raise TypeError('mark the function with @ulpwise.kernel("sdpa")')
        self.subject, self.seed = subject, seed
        given = Arguments("sdpa", keywords)
        self.arrays = {name: np.ascontiguousarray(to_numpy(x)) for name, x in given.arrays.items()}
        if self.arrays.keys() & {"keep", "o", "lse", "q_offsets", "kv_offsets", "block_table"}:
            raise _core.BadInput("give the inputs alone, neither packed nor paged, and no 'keep'")
        loan = BorrowedArrays(given.arrays | {"keep": np.ones(1, bool)})
        self.keys = _core.resolved_keys(loan.memories, given.keys)
        self.dropout = float(self.keys["dropout"])

    def by_head(self, array: Array) -> Array:
        return array.swapaxes(1, 2) if self.keys["layout"] == "bshd" else array

    def launch(
        self, subject: Kernel, inputs: dict[str, Array], outputs: dict[str, Array],
        dropout: float, later_call: bool = False,
    ) -> dict[str, Array]:  # fmt: skip
        adapter = Adapter(subject)
        tensors = {name: memory_of(name, array) for name, array in (inputs | outputs).items()}
        keys = self.keys | {"dropout": repr(dropout)}
        if reason := adapter.declines(tensors, list(outputs), keys, {}):
            raise Declined(reason)
        if subject.framework == "torch":
            __import__("torch").manual_seed(self.seed)
        for call in range(2 if later_call else 1):
            seed = {"seed": str(self.seed + call)} if "seed" in adapter.named else {}
            answer = adapter.launch(tensors, list(outputs), keys, seed)
            if answer.outcome != "ran":
                raise (Declined if answer.outcome == "declined" else RuntimeError)(answer.message)
        return outputs

    def forward(self, inputs: dict[str, Array], dropout: float, later_call: bool = False) -> Array:
        o = np.zeros((*inputs["q"].shape[:-1], inputs["v"].shape[-1]), inputs["q"].dtype)
        return self.launch(self.subject, inputs, {"o": o}, dropout, later_call)["o"]

    def weighted(self, dropout: float, later_call: bool = False) -> Array:
        """Which keys reach each row: B,Hq,Sq,Skv.

        With equal scores and an identity for V, each column of O is one key's weight.
        """
        inputs = dict(self.arrays)
        for name in inputs.keys() & {"q", "k", "alibi_slopes", "sinks"}:
            inputs[name] = np.zeros_like(inputs[name])
        if "bias" in inputs:
            inputs["bias"] = np.where(np.isneginf(inputs["bias"]), -np.inf, 0).astype(
                inputs["bias"].dtype
            )
        *_, keys, width = self.by_head(inputs["v"]).shape
        blocks = []
        for first in range(0, keys, width):
            inputs["v"] = np.zeros_like(inputs["v"])
            self.by_head(inputs["v"])[...] = np.eye(keys, width, -first)
            blocks.append(self.by_head(self.forward(inputs, dropout, later_call)) != 0)
        return np.concatenate(blocks, -1)[..., :keys]


def recover_keep(subject: Kernel, /, *, seed: int = 0, **keywords: Any) -> Array:
    """The mask that an sdpa kernel draws at this seed: B,Hq,Sq,Skv, and false at hidden keys.

    The keywords are its inputs and keys, with `dropout`. PyTorch's generator is seeded before each
    call, and a parameter `seed` gets the seed. The mask must not depend on the inputs' values.
    """
    runs = SeededRuns(subject, seed, keywords)
    return runs.weighted(runs.dropout)


@dataclass(frozen=True)
class DropoutReport(Finding):
    """It is true if both verdicts are passes and the masks have no fault."""

    keep: Array = field(repr=False)
    share_kept: float
    forward: Verdict
    backward: Verdict | None
    faults: list[str]
    notes: list[str]

    def __bool__(self) -> bool:
        return all(self._verdicts()) and not self.faults

    def __str__(self) -> str:
        return "\n".join([*map(str, self._verdicts()), *self.faults, *self.notes])

    def _verdicts(self) -> list[Verdict]:
        return [each for each in (self.forward, self.backward) if each is not None]


def check_dropout(
    subject: Kernel, /, *, do: Any = None, seed: int = 0, **keywords: Any
) -> DropoutReport:
    """Judges an sdpa kernel with the mask that it draws, and judges the mask.

    The arguments are as for recover_keep(). With `do`, its gradients are judged too, against the
    forward pass's mask. Raises Declined if the kernel does.
    """
    runs = SeededRuns(subject, seed, keywords)
    keep = runs.weighted(runs.dropout)
    masks = keep, runs.weighted(runs.dropout, later_call=True), runs.weighted(0.0)
    keep_now, keep_later, visible = (memory_of("keep", mask) for mask in masks)
    share, faults, notes = _core.judge_keep_masks(keep_now, keep_later, visible, runs.dropout)

    contract = ",".join(filter(None, [subject.contract, keywords.get("contract")])) or None
    problem = keywords | {"keep": keep, "contract": contract}
    forward = judged("sdpa", **problem, o=runs.forward(runs.arrays, runs.dropout))
    backward = None
    if do is not None:
        inputs = runs.arrays | {"do": np.ascontiguousarray(to_numpy(do))}
        gradients = {f"d{name}": np.zeros_like(inputs[name]) for name in "qkv"}
        runs.launch(backward_of(subject), inputs, gradients, runs.dropout)
        backward = judged("sdpa-backward", **problem, do=do, **gradients)
    return handed_over(DropoutReport(keep, share, forward, backward, faults, notes))
