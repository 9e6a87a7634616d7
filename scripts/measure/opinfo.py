"""PyTorch's operators on its own OpInfo samples, each against itself as the reference.

python scripts/measure/opinfo.py [--device cuda] [--dtype float32] [--only REGEX] [--jobs N]

It needs expecttest. An operator counts under the worst outcome of its samples. A failure is
PyTorch's own if the verdict says so, and the operator passes once it is run in fp64 and rounded.
"""

import argparse
import collections
import functools
import math
import random
import re
import warnings
from typing import Any, NamedTuple

import torch
import ulpwise
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from workers import Finding, findings

OPERATORS = {f"{op.name}.{op.variant_test_name}".rstrip("."): op for op in op_db}
APART = {
    "FFT": r"fft\.(?!i?fftshift).*|i?stft",
    "factorisation": r"(linalg\.)?(cholesky|lu|ldl|qr|svd|pca|eig|s?log_?det|det|inv|pinv|lstsq).*"
    r"|geqrf|ormqr|norm\.nuc"
    r"|linalg\.(solve|solve_ex|tensorinv|tensorsolve|cond|matrix_rank.*|householder_product)",
    "special function": r".*gamma.*|i0|special\.(i[01]e?|zeta|.*bessel.*|airy_ai|.*polynomial.*)",
    "uninitialised": r"(new_)?empty.*|resize_|resize_as_",
}
# From the worst. Those from PyTorch's own failure onwards are taken whole.
OUTCOMES = ["crashed", "too slow", "failed", "refused", "PyTorch's own", "inconclusive", "pass"]
TAKEN = OUTCOMES[4:]


class Case(NamedTuple):
    name: str
    dtype: str
    device: str = "cpu"
    samples: int = 8
    seed: int = 0
    most_elements: float = math.inf

    def __str__(self) -> str:
        return f"{self.name} {self.dtype}"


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


def judge_sample(op: Any, sample: Any) -> Finding | None:
    """None if it is out of scope, or has nothing to judge."""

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


def judge(case: Case) -> Finding:
    op, dtype = OPERATORS[case.name], getattr(torch, case.dtype)
    with warnings.catch_warnings(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        warnings.simplefilter("ignore")
        samples = list(enumerate(op.sample_inputs(case.device, dtype)))
        samples = [each for each in samples if elements_of(each[1]) <= case.most_elements]
        random.Random(case.seed).shuffle(samples)
        found = [
            (each[0], f"sample {place}: {each[1]}")
            for place, sample in samples[: case.samples]
            if (each := judge_sample(op, sample))
        ]
    if not found:
        return "apart", "random, complex, sparse or empty"
    outcome, details = min(found, key=lambda each: OUTCOMES.index(each[0]))
    count = sum(each[0] == outcome for each in found)
    return outcome, f"{count} of {len(found)}" + ("" if outcome == "pass" else f"; {details}")


def elements_of(sample: Any) -> int:
    return sample.input.numel() if torch.is_tensor(sample.input) else 0


def cases(dtypes: list[str], device: str, samples: int, seed: int) -> list[Case]:
    return [
        Case(name, dtype, device, samples, seed)
        for name, op in OPERATORS.items()
        for dtype in dtypes
        if getattr(torch, dtype) in op.supported_dtypes(device)
        and not re.fullmatch("|".join(APART.values()), name)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--dtype", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--only", default=".*", help="names of operators")
    parser.add_argument("--samples", type=int, default=8, help="the most of one operator")
    parser.add_argument("--most-elements", type=float, default=math.inf, help="of a first input")
    parser.add_argument("--operators", type=int, help="only so many, each in one type")
    parser.add_argument("--seed", type=int, default=0, help="chooses among those")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=60, help="for one operator and type")
    given = parser.parse_args()
    chosen = cases(given.dtype, given.device, given.samples, given.seed)
    chosen = [case._replace(most_elements=given.most_elements) for case in chosen]
    chosen = [case for case in chosen if re.fullmatch(given.only, case.name)]
    chosen = (
        random.Random(given.seed).sample(chosen, given.operators) if given.operators else chosen
    )
    counts = {dtype: collections.Counter[str]() for dtype in given.dtype}
    for case, (outcome, _) in findings(judge, chosen, given.jobs, given.seconds):
        counts[case.dtype][outcome] += 1
    for dtype, count in counts.items():
        taken, total = (sum(count[each] for each in these) for these in (TAKEN, OUTCOMES))
        print(f"{dtype}: {taken} of {total} taken whole; {dict(count.most_common())}")
    for kind, names in APART.items():
        print(f"apart, {kind}: {sum(bool(re.fullmatch(names, name)) for name in OPERATORS)}")
