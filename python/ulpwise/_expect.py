"""One reference for many kernels, as an autotuner needs."""

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, overload

from . import _core
from ._arrays import synchronise
from ._core import BadInput
from ._verdicts.checks import Arguments, Verdict, verdict_of
from ._verdicts.loans import CachedReference
from ._verdicts.observers import handed_over

if TYPE_CHECKING:
    from ._functions.expectation import ExpectedCall


def _copy_of(value: Any) -> Any:
    return value.detach().clone() if hasattr(value, "detach") else copy.deepcopy(value)


class ExpectedOperation:
    def __init__(self, op: str, keywords: dict[str, Any]) -> None:
        self._op, self._keeper = op, CachedReference()
        self._keywords = {name: _copy_of(value) for name, value in keywords.items()}
        self._inputs = Arguments(
            op, {k: v for k, v in self._keywords.items() if k != "where"}
        ).arrays.keys()

    def check(self, first: Any = None, /, **outputs: Any) -> Verdict:
        """As ulpwise.check, for outputs by their names. The first needs none."""
        names = _core.outputs_of(self._op)
        if first is not None and outputs.setdefault(names[0], first) is not first:
            raise BadInput(f"'{names[0]}' is given twice")
        if wrong := [name for name in outputs if name not in names or name in self._inputs]:
            raise BadInput(f"'{wrong[0]}' is no output here; give it to expect()")
        synchronise()
        given = Arguments(self._op, self._keywords | outputs)
        got = {name: y for name, y in given.arrays.items() if name in outputs}
        if not got or self._inputs & set(names[:1]):
            raise BadInput(f"give the inputs to expect(), and '{names[0]}' to check()")
        inputs = {name: x for name, x in given.arrays.items() if name not in got}
        verdict = verdict_of(*self._keeper.check(inputs, got, given.keys, given.options))
        if read := got.keys() - {output["name"] for output in verdict.record["outputs"]}:
            self._keeper = CachedReference()
            raise BadInput(f"'{min(read)}' is an input here; give it to expect()")
        return handed_over(verdict)


@overload
def expect(reference: str, /, **keywords: Any) -> ExpectedOperation: ...
@overload
def expect(
    reference: Callable[..., Any],
    /,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> "ExpectedCall": ...
def expect(reference: Any, /, *inputs: Any, kwargs: Any = None, **keywords: Any) -> Any:
    """Computes values and budgets at the first `.check(outputs)`, and keeps them for the rest.

    `reference` is a function of PyTorch's, with the keywords of check_kernel; or an operation's
    name, with those of check. It keeps copies of the inputs.
    """
    synchronise()
    if isinstance(reference, str):
        if inputs or kwargs:
            raise BadInput(f"{reference} takes its tensors by name")
        return ExpectedOperation(reference, keywords)
    from ._functions.expectation import ExpectedCall

    return ExpectedCall(reference, inputs, kwargs, keywords)
