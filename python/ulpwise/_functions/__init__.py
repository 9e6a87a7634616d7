"""Judges any kernel against the few lines of PyTorch that are its reference.

The other modules here import PyTorch, which the package does not need until one of these is called.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._arrays import synchronise
from .._verdicts.checks import Verdict, _asserted
from .._verdicts.observers import handed_over

Function = Callable[..., Any]
Keywords = Mapping[str, Any] | None


def check_function(
    reference: Function,
    inputs: Any,
    outputs: Any,
    /,
    *,
    kwargs: Keywords = None,
    written: Keywords = None,
    **keywords: Any,
) -> Verdict:
    """Judges `outputs`, a kernel's whole result, against `reference(*inputs, **kwargs)`.

    The inputs are as they were before the kernel ran. `written` gives, by name, those that the
    reference writes to, as the kernel left them. The other keywords are those of check_kernel, but
    for gradients.
    """
    from .judging import judge_observed
    from .observed import Observed
    from .trees import NamedArguments

    synchronise()
    call = NamedArguments.of(
        reference, inputs if isinstance(inputs, tuple | list) else [inputs], kwargs
    )
    seen = Observed(outputs, dict(written or {}))
    return handed_over(judge_observed(reference, call, seen, keywords))


def check_kernel(
    kernel: Function, reference: Function, /, *inputs: Any, kwargs: Keywords = None, **keywords: Any
) -> Verdict:
    """Judges all that `kernel(*inputs, **kwargs)` returns and writes, against the reference.

    The kernel is called twice, on copies, and may round wherever the reference's types do.
    `backward=True` adds the gradients, for `grad_outputs` if those are given. `overwrites` names
    what the kernel may use as scratch, `where` masks rows, and `save_failures` is a folder. The
    other keywords are those of check(). Raises BadInput for a reference that cannot be traced.
    """
    from .judging import expect, judge_kernel, sorted_keywords
    from .trees import NamedArguments

    synchronise()
    asked, how = sorted_keywords(keywords)
    expected = expect(reference, NamedArguments.of(reference, inputs, kwargs), asked)
    return handed_over(judge_kernel(kernel, expected, how))


def assert_function(reference: Function, inputs: Any, outputs: Any, /, **keywords: Any) -> Verdict:
    """Raises AssertionError, with the diagnosis, unless check_function gives a pass."""
    __tracebackhide__ = True
    return _asserted(check_function(reference, inputs, outputs, **keywords))


def assert_kernel(
    kernel: Function, reference: Function, /, *inputs: Any, **keywords: Any
) -> Verdict:
    """Raises AssertionError, with the diagnosis, unless check_kernel gives a pass."""
    __tracebackhide__ = True
    return _asserted(check_kernel(kernel, reference, *inputs, **keywords))


def save_operation(
    path: str | os.PathLike[str],
    reference: Function,
    /,
    *inputs: Any,
    name: str | None = None,
    kwargs: Keywords = None,
    free: Mapping[str, str] | None = None,
    fixed: Sequence[str] = (),
    **sizes: Sequence[int],
) -> None:
    """Saves the reference as an operation for a plug-in or GoogleTest, called `name` or as it is.

    `free` and `fixed` are as for run_suite. It is traced at each size that a suite tries, and at
    those that are given, as in cols=[64, 4096].
    """
    from .saved import save
    from .trees import NamedArguments, name_of

    call = NamedArguments.of(reference, inputs, kwargs)
    fixed = [fixed] if isinstance(fixed, str) else fixed
    save(path, name or name_of(reference), reference, call, free or {}, fixed, sizes)
