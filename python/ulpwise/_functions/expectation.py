"""A traced reference, kept for many kernels."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .._arrays import synchronise
from .._core import BadInput
from .._verdicts.checks import Verdict
from .._verdicts.loans import CachedReference
from .._verdicts.observers import handed_over
from .judging import expect, judge_against, judge_kernel, sorted_keywords
from .observed import Observed
from .trees import Function, NamedArguments


class ExpectedCall:
    def __init__(
        self, reference: Function, inputs: Any, kwargs: Any, keywords: Mapping[str, Any]
    ) -> None:
        asked, self._how = sorted_keywords(tree_map_only(torch.Tensor, torch.clone, dict(keywords)))
        self._expected = expect(
            reference, NamedArguments.of(reference, inputs, kwargs).copied(True), asked
        )
        self._expected.keeper = CachedReference()

    def check(self, outputs: Any, /, *, written: Mapping[str, Any] | None = None) -> Verdict:
        """As check_function, for a kernel's whole result."""
        if self._expected.asked.backward:
            raise BadInput("gradients need a kernel to call: use check_kernel")
        synchronise()
        seen = Observed(outputs, dict(written or {}))
        return handed_over(judge_against(self._expected, seen, self._how))

    def check_kernel(self, kernel: Function, /) -> Verdict:
        """As ulpwise.check_kernel."""
        return handed_over(judge_kernel(kernel, self._expected, self._how))
