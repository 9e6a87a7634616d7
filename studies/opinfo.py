"""PyTorch's operators on its own OpInfo samples, each against itself as the reference.

It needs expecttest. An operator counts under the worst outcome of its samples. A failure is
PyTorch's own if the verdict says so, and the operator passes once it is run in fp64 and rounded.
"""

import functools
import math
import random
import re
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

import torch
import ulpwise
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .tables import Result, listing, outcomes_by

OPERATORS = {f"{op.name}.{op.variant_test_name}".rstrip("."): op for op in op_db}
APART = {
    "FFT": r"fft\.(?!i?fftshift).*|i?stft",
    "factorisation": r"(linalg\.)?(cholesky|lu|ldl|qr|svd|pca|eig|s?log_?det|det|inv|pinv|lstsq).*"
    r"|geqrf|ormqr|norm\.nuc"
    r"|linalg\.(solve|solve_ex|tensorinv|tensorsolve|cond|matrix_rank.*|householder_product)",
    "special function": r".*gamma.*|i0|special\.(i[01]e?|zeta|.*bessel.*|airy_ai|.*polynomial.*)",
    "uninitialised": r"(new_)?empty.*|resize_|resize_as_",
}
WORST_FIRST = ["crashed", "failed", "refused", "PyTorch's own", "inconclusive", "pass"]


class Scope(TorchDispatchMode):
    """Notes whether a sample draws random numbers, or has complex or sparse tensors."""

    is_apart = False

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_seeded = torch.Tag.nondeterministic_seeded in func.tags
        before = is_seeded and generator_states()
        result = func(*args, **(kwargs or {}))
        self.is_apart |= is_seeded and before != generator_states()
        self.is_apart |= func.overloadpacket.__name__.startswith(("_linalg_svd", "linalg_inv"))
        self.is_apart |= not all(map(is_real, tensors_in((args, result))))
        return result


def generator_states() -> list[bytes]:
    states = [torch.get_rng_state(), *(x.get_state() for x in torch.cuda.default_generators)]
    return [bytes(state.untyped_storage().tolist()) for state in states]


def is_real(x: Any) -> bool:
    return x.layout == torch.strided and not x.is_complex()


def tensors_in(tree: Any) -> list[Any]:
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def copied(tree: Any, dtype: Any = None) -> Any:
    return tree_map_only(
        torch.Tensor, lambda x: x.to(dtype if x.is_floating_point() else None, copy=True), tree
    )


def in_fp64(reference: Any, types: list[Any], *inputs: Any) -> Any:
    """With the results, and what it writes, rounded to their own types."""
    wide, left = copied(inputs, torch.float64), iter(types)
    wide = tree_map_only(torch.dtype, lambda t: torch.float64 if t.is_floating_point else t, wide)
    result = tree_map_only(torch.Tensor, lambda y: y.to(next(left)), reference(*wide))
    for x, written in zip(tensors_in(inputs), tensors_in(wide), strict=True):
        x.copy_(written)
    return result


def judge_sample(op: Any, sample: Any) -> tuple[str, str] | None:
    """Its outcome and details, or None if it is out of scope, or has nothing to judge."""

    def reference(x: Any, args: Any, kwargs: Any) -> Any:
        return op.op(x, *args, **kwargs)

    inputs = sample.input, sample.args, dict(sample.kwargs)
    try:
        with Scope() as scope:
            results = tensors_in(reference(*copied(inputs)))
    except Exception:  # PyTorch does not take its own sample here.
        return None
    if scope.is_apart or not any(y.numel() for y in results):
        return None
    try:
        verdict = ulpwise.check_kernel(reference, reference, *inputs)
    except ulpwise.BadInput as refusal:
        return "refused", str(refusal)
    except Exception as error:
        return "crashed", repr(error)
    if verdict.outcome != "fail":
        return verdict.outcome, "" if verdict else verdict.record.get("reason", "")
    rounded = functools.partial(in_fp64, reference, [y.dtype for y in results])
    try:
        is_pytorchs = ulpwise.check_kernel(rounded, reference, *inputs).outcome != "fail"
    except RuntimeError:  # It has no fp64 form.
        is_pytorchs = False
    is_pytorchs &= "the reference fails too" in str(verdict)
    return "PyTorch's own" if is_pytorchs else "failed", str(verdict)


def elements_of(sample: Any) -> int:
    return sample.input.numel() if torch.is_tensor(sample.input) else 0


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--inputs", type=int, default=8, help="the most samples of one operator")
    parser.add_argument("--most-elements", type=float, default=math.inf, help="of a first input")
    parser.set_defaults(case_limit=60)


def cases(given: Namespace) -> list[Result]:
    return [
        {"name": name, "dtype": dtype}
        for name, op in OPERATORS.items()
        for dtype in ("float32", "bfloat16")
        if getattr(torch, dtype) in op.supported_dtypes(given.device)
        and not re.fullmatch("|".join(APART.values()), name)
    ]


def judge(given: Namespace, name: str, dtype: str) -> Result:
    op = OPERATORS[name]
    with warnings.catch_warnings(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        warnings.simplefilter("ignore")
        samples = list(enumerate(op.sample_inputs(given.device, getattr(torch, dtype))))
        samples = [each for each in samples if elements_of(each[1]) <= given.most_elements]
        random.Random(given.seed).shuffle(samples)
        found = [
            {"outcome": each[0], "details": each[1] and f"sample {place}: {each[1][:400]}"}
            for place, sample in samples[: given.inputs]
            if (each := judge_sample(op, sample))
        ]
    apart = {"outcome": "apart", "details": "random, complex, sparse or empty"}
    return min(found, key=lambda each: WORST_FIRST.index(each["outcome"]), default=apart)


def tables(results: list[Result]) -> Iterator[str]:
    yield outcomes_by([each for each in results if each["outcome"] != "apart"], "dtype", "Type")
    odd = (each for each in results if each["outcome"] in ("failed", "refused", "PyTorch's own"))
    yield listing(odd, "Operator", "outcome", "details")
