"""A traced verdict's CPU time, against that of the reference's own run in fp64.

OMP_NUM_THREADS=1 python scripts/measure/verdict_times.py [--repeats N] [--only NAME...]

Each case has a process of its own, whose peak memory is given too.
"""

import argparse
import math
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
import ulpwise
from depth import decoder_layer, eager_attention, mlp
from torch.nn import functional
from torch.utils._pytree import tree_map

Tensor = torch.Tensor
MOST_RATIO, MOST_SECONDS = 20, 0.2  # The aim is to stay under either.
TOP_P_SECONDS = 2


def normal(*shape: int) -> Tensor:
    return torch.randn(shape)


def weight(*shape: int) -> Tensor:
    return torch.randn(shape) / math.prod(shape[1:]) ** 0.5


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], gain)


def convolution(x: Tensor, filters: Tensor) -> Tensor:
    return functional.conv2d(x, filters, padding=1)


def residual_block(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return (x + convolution(convolution(x, first).relu(), second)).relu()


def causal_convolution(x: Tensor, filters: Tensor) -> Tensor:
    return functional.silu(functional.conv1d(x, filters, padding=3, groups=len(filters))[..., :-3])


def gated_delta_rule(q: Tensor, k: Tensor, v: Tensor, gate: Tensor, beta: Tensor) -> Tensor:
    state, out = q.new_zeros(*k.shape[1:], v.shape[-1]), torch.zeros_like(v)
    for t in range(len(q)):
        state = state * gate[t].exp()[:, None, None]
        update = (v[t] - (state * k[t, ..., None]).sum(-2)) * beta[t, :, None]
        state = state + k[t, ..., None] * update[:, None]
        out[t] = torch.einsum("hk,hkv->hv", q[t], state)
    return out


def delta_rule_inputs() -> tuple[Tensor, ...]:
    q, k, v = normal(3, 1024, 4, 64)
    gate, beta = normal(2, 1024, 4)
    return q, functional.normalize(k, dim=-1), v, functional.logsigmoid(gate + 3), beta.sigmoid()


def selective_scan(x: Tensor, step: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    state, out = torch.zeros_like(a), []
    for t in range(len(x)):
        state = (step[t, :, None] * a).exp() * state + (step[t] * x[t])[:, None] * b[t]
        out.append(state @ c[t])
    return torch.stack(out)


def scan_inputs() -> tuple[Tensor, ...]:
    x, step = normal(2, 1024, 256)
    return x, functional.softplus(step - 3), -normal(256, 16).exp(), *normal(2, 1024, 16)


def router(x: Tensor, experts: Tensor) -> Tensor:
    scores = functional.linear(x, experts).softmax(-1)
    best, chosen = scores.topk(4)
    return torch.zeros_like(scores).scatter(1, chosen, best / best.sum(-1, keepdim=True))


def greedy_choice(logits: Tensor) -> Tensor:
    return (logits * 1.3 + 1).argmax(-1)


def cache_write(cache: Tensor, rows: Tensor, slots: Tensor) -> Tensor:
    return cache.flatten(0, 1).index_put((slots,), rows).view_as(cache)


def top_p(logits: Tensor, p: float = 0.9) -> Tensor:
    rising, places = logits.sort(-1)
    dropped = rising.softmax(-1).cumsum(-1) <= 1 - p
    return logits.masked_fill(dropped.scatter(-1, places, dropped), -math.inf)


def layer_inputs(width: int = 512) -> tuple[Any, ...]:
    shapes = (3 * width, width), (width, width), (4 * width, width), (width, 2 * width)
    return normal(1, 256, width), [weight(*shape) for shape in shapes]


FP32, BF16 = torch.float32, torch.bfloat16
CASES: dict[str, tuple[Callable[..., Tensor], Callable[[], tuple[Any, ...]], torch.dtype]] = {
    "rms-norm": (rms_norm, lambda: (normal(2048, 4096), normal(4096)), BF16),
    "attention": (eager_attention, lambda: tuple(normal(3, 8, 1024, 64)), BF16),
    "mlp": (mlp, lambda: (normal(256, 1024), [weight(1024, 1024) for _ in range(4)]), FP32),
    "decoder": (decoder_layer, layer_inputs, BF16),
    "convolution": (convolution, lambda: (normal(8, 64, 56, 56), weight(64, 64, 3, 3)), FP32),
    "residual-block": (
        residual_block,
        lambda: (normal(2, 64, 56, 56), weight(64, 64, 3, 3), weight(64, 64, 3, 3)),
        FP32,
    ),
    "causal-convolution": (
        causal_convolution,
        lambda: (normal(2, 1024, 2048), weight(1024, 1, 4)),
        BF16,
    ),
    "delta-rule": (gated_delta_rule, delta_rule_inputs, FP32),
    "selective-scan": (selective_scan, scan_inputs, FP32),
    "router": (router, lambda: (normal(2048, 128), weight(64, 128)), BF16),
    "argmax": (greedy_choice, lambda: (normal(120000, 8),), BF16),
    "cache-write": (
        cache_write,
        lambda: (normal(64, 64, 32), normal(4, 32), torch.tensor([5, 900, 77, 3000])),
        FP32,
    ),
    "top-p": (top_p, lambda: (3 * normal(1, 128000),), FP32),
}


def timed(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The best time, and the result."""
    best = math.inf
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        best = min(best, time.process_time() - start)
    return best, result


def measure(name: str, repeats: int) -> str:
    reference, make, dtype = CASES[name]
    torch.manual_seed(0)
    inputs = tree_map(lambda x: x.to(dtype) if x.is_floating_point() else x, make())
    wide = tree_map(lambda x: x.double() if x.is_floating_point() else x, inputs)
    own, got = timed(lambda: reference(*wide), 3)[0], reference(*inputs)
    ulpwise.check_function(torch.exp, [torch.ones(1)], torch.ones(1).exp())  # Imports are done.
    seconds, verdict = timed(lambda: ulpwise.check_function(reference, inputs, got), repeats)
    is_met = seconds <= (TOP_P_SECONDS if name == "top-p" else max(MOST_RATIO * own, MOST_SECONDS))
    return (
        f"{name}: {verdict.outcome} at {verdict.budget_used:.4f}, {seconds:.2f} s, "
        f"{seconds / own:.0f} times {own:.4f} s, {'met' if is_met else 'missed'}, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    given = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as workers:
        for case in given.only:
            print(workers.submit(measure, case, given.repeats).result(), flush=True)
