"""Deep references: how tightly sound runs are held, and whether slightly wrong ones fail.

python scripts/measure/depth.py [--seeds N] [--first-seed N] [--only NAME...]
"""

import argparse
import collections
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import ulpwise
from torch.nn import functional
from torch.utils._pytree import tree_map

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def normal(*shape: int, gain: float = 0) -> torch.Tensor:
    """With a gain, the weights of a layer."""
    return torch.randn(shape, device=DEVICE) * ((gain / shape[-1]) ** 0.5 if gain else 1)


def mlp(x: torch.Tensor, weights: list[torch.Tensor], off: float = 1) -> torch.Tensor:
    for weight in weights:
        x = functional.gelu(functional.linear(x, weight))
    return x * off if off != 1 else x


def decoder_layer(x: torch.Tensor, weights: list[torch.Tensor], off: float = 1) -> torch.Tensor:
    def norm(h: torch.Tensor) -> torch.Tensor:
        wide = h.float()
        return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)).to(h.dtype)

    qkv, out, up, down = weights
    q, k, v = functional.linear(norm(x), qkv).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
    heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = x + functional.linear(heads.transpose(1, 2).flatten(2), out)
    gate, value = functional.linear(norm(x), up).chunk(2, -1)
    update = functional.linear(functional.silu(gate) * value, down)
    return x + (update * off if off != 1 else update)


def eager_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, off: float = 1) -> Any:
    return (q @ k.mT * (0.125 * off)).softmax(-1, dtype=torch.float32).to(v.dtype) @ v


def newton_schulz(x: torch.Tensor, off: float = 1) -> torch.Tensor:
    x = x / x.norm()
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * off * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return x


def recurrence(gates: torch.Tensor, inputs: torch.Tensor, off: float = 1) -> torch.Tensor:
    state, states = torch.zeros_like(inputs[0]), []
    for gate, x in zip(gates, inputs * off if off != 1 else inputs, strict=True):
        states.append(state := gate * state + x)
    return torch.stack(states)


def layer_inputs(width: int = 128) -> tuple[Any, ...]:
    shapes = (3 * width, width), (width, width), (4 * width, width), (width, 2 * width)
    return normal(1, 32, width), [normal(*shape, gain=1) for shape in shapes]


def mlp_inputs(layers: int) -> Callable[[], tuple[Any, ...]]:
    return lambda: (normal(16, 256), [normal(256, 256, gain=2.2) for _ in range(layers)])


def recurrence_inputs(steps: int) -> Callable[[], tuple[Any, ...]]:
    return lambda: (1 - normal(steps, 32).sigmoid() / 16, normal(steps, 32))


CASES: dict[str, tuple[Callable[..., Any], Callable[[], tuple[Any, ...]], torch.dtype]] = {
    **{f"mlp-{n}": (mlp, mlp_inputs(n), torch.float32) for n in (1, 2, 4, 8, 16, 32)},
    "decoder": (decoder_layer, layer_inputs, torch.float32),
    "newton-schulz": (newton_schulz, lambda: (normal(64, 128),), torch.float32),
    "recurrence-256": (recurrence, recurrence_inputs(256), torch.float32),
    "recurrence-32768": (recurrence, recurrence_inputs(32768), torch.float32),
    "decoder-bf16": (decoder_layer, layer_inputs, torch.bfloat16),
    "attention-bf16": (eager_attention, lambda: tuple(normal(3, 2, 128, 64)), torch.bfloat16),
}


def measure(name: str, seeds: range, faulty_seeds: int) -> None:
    """Sound is the reference itself. Faulty is that in fp16, or in bf16 with one factor 1% off."""
    reference, make, dtype = CASES[name]
    sound, faulty = collections.Counter[str](), collections.Counter[str]()
    used, ratios, seconds = [], [], []
    for seed in seeds:
        torch.manual_seed(seed)
        inputs = tree_map(lambda x: x.to(dtype), make())
        got, start = reference(*inputs), time.perf_counter()
        verdict = ulpwise.check_function(reference, inputs, got)
        seconds.append(time.perf_counter() - start)
        output = verdict.record["outputs"][0]
        sound[verdict.outcome] += 1
        used.append(verdict.budget_used)
        ratios.append(output["held_to"] * output["rms_exact"] / output["rms_error"])
        if seed - seeds.start >= faulty_seeds:
            continue
        if dtype == torch.float32:
            got = reference(*tree_map(torch.Tensor.half, inputs))
        else:
            got = reference(*tree_map(torch.Tensor.float, inputs), off=1.01)
        faulty[ulpwise.check_function(reference, inputs, got.to(dtype)).outcome] += 1
    print(
        f"{name}: sound {dict(sound)}, most of budget {max(used):.2f}, held to "
        f"{statistics.median(ratios):.0f} (most {max(ratios):.0f}) times the rms error, "
        f"{statistics.median(seconds):.2f} s; faulty {dict(faulty)}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--faulty-seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    given = parser.parse_args()
    for case in given.only:
        measure(case, range(given.first_seed, given.first_seed + given.seeds), given.faulty_seeds)
