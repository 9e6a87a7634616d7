"""Times ulpwise and its PyTorch peers in turn, on the same number of threads.

python tests/benchmarks/compare.py build/tests/ulpwise_benchmark THREADS [ROUNDS]

It needs the Python package too, which uses OMP_NUM_THREADS threads.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable

import torch
import ulpwise
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy, gelu, scaled_dot_product_attention

SDPA_FLOP = 2 * 8 * 4096 * 4096 * 128
GEMM_FLOP = 2 * 1031 * 1031 * 4103
SQUARE = 3072


def rounded_gradients(*inputs: torch.Tensor) -> list[torch.Tensor]:
    """As FlashAttention rounds them. PyTorch's own on the CPU are summed in bf16, and fail."""
    heads = []
    for q, k, v, do in zip(*(each[0].float() for each in inputs), strict=True):
        hidden = torch.ones(len(q), len(k), dtype=torch.bool).triu(1)
        scale = q.shape[1] ** -0.5
        p = (q @ k.T * scale).masked_fill(hidden, -torch.inf).softmax(-1)
        rounded = p.bfloat16().float()
        delta = (do * (rounded @ v).bfloat16()).sum(-1, keepdim=True)
        ds = (p * (do @ v.T - delta)).bfloat16().float()
        heads.append((ds @ k * scale, ds.T @ q * scale, rounded.T @ do))
    return [torch.stack(each)[None].bfloat16() for each in zip(*heads, strict=True)]


def peers() -> dict[str, Callable[[], object]]:
    q, k, v, o = (torch.randn(1, 8, 4096, 128).bfloat16() for _ in range(4))
    a, b, d = (torch.randn(*shape).half() for shape in [(1031, 4103), (4103, 1031), (1031, 1031)])
    x, y = (torch.randn(4096, 4096).half() for _ in range(2))
    weight, logits = torch.randn(4096).bfloat16(), torch.randn(512, 128256).bfloat16()
    labels = torch.randint(128256, (512,))

    def rms_norm() -> torch.Tensor:
        h = x.double()
        return h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-6) * weight.double()

    def attention(backend: SDPBackend) -> bool:
        with sdpa_kernel(backend):
            exact = scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
        return torch.allclose(o.double(), exact)

    def attention_backward() -> object:
        leaves = [each.double().requires_grad_() for each in (q, k, v)]
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            exact = scaled_dot_product_attention(*leaves, is_causal=True)
        return torch.autograd.grad(exact, leaves, o.double())

    dq, dk, dv = rounded_gradients(q, k, v, o)

    def backward_verdict() -> object:
        return ulpwise.assert_sdpa_backward(
            q=q, k=k, v=v, do=o, dq=dq, dk=dk, dv=dv, is_causal=True
        )

    square, product = (torch.ones(SQUARE, SQUARE, dtype=torch.float64) for _ in range(2))
    return {
        "square": lambda: torch.mm(square, square, out=product),
        "fused": lambda: attention(SDPBackend.FLASH_ATTENTION),
        "math": lambda: attention(SDPBackend.MATH),
        "backward": attention_backward,
        "sdpa_backward_verdict": backward_verdict,
        "gemm": lambda: torch.allclose(
            d.double(), gelu(a.double() @ b.double(), approximate="tanh")
        ),
        "softmax": lambda: torch.allclose(y.double(), x.double().softmax(-1)),
        "rms_norm": rms_norm,
        "cross_entropy": lambda: cross_entropy(logits.double(), labels),
    }


def main(program: str, threads: str, rounds: str = "5") -> None:
    torch.set_num_threads(int(threads))
    best: dict[str, float] = {}
    ours: dict[str, dict[str, float]] = {}
    functions = peers()
    verdicts = "(sdpa|gemm|softmax|rms_norm|cross_entropy)_verdict"
    wanted = f"--benchmark_filter=^(fp64|plain|sdpa_ref|{verdicts})"
    for _ in range(int(rounds)):
        environment = os.environ | {"OMP_NUM_THREADS": threads}
        output = subprocess.check_output(
            [program, wanted, "--benchmark_format=json"], env=environment
        )
        for run in json.loads(output)["benchmarks"]:
            name = run["name"].split("/")[0]
            assert not run.get("error_occurred"), run
            ours[name] = run
            best[name] = min(best.get(name, 1e9), run["real_time"] / 1e3)
        for name, function in functions.items():
            start = time.perf_counter()
            function()
            best[name] = min(best.get(name, 1e9), time.perf_counter() - start)

    own = ours["fp64_ceiling"]["flop"] / best["fp64_ceiling"]
    blas = 2 * SQUARE**3 / best["square"]
    ceiling = max(own, blas)
    print(f"{threads} threads, best of {rounds}")
    print(f"fp64 ceiling, in GFLOP/s: ulpwise {own / 1e9:.0f}, PyTorch {blas / 1e9:.0f}")
    for name, peer, flop in [
        ("sdpa_reference", "fused", SDPA_FLOP),
        ("sdpa_verdict", "fused", SDPA_FLOP),
        ("sdpa_verdict", "math", SDPA_FLOP),
        ("sdpa_backward_verdict", "backward", 0),
        ("gemm_verdict", "gemm", GEMM_FLOP),
        ("softmax_verdict", "softmax", 0),
        ("rms_norm_verdict", "rms_norm", 0),
        ("cross_entropy_verdict", "cross_entropy", 0),
    ]:
        share = f", {flop / best[name] / ceiling:.0%} of the ceiling" if flop else ""
        against = f"{best[name] / best[peer]:.2f} of {peer}'s {best[peer]:.3f} s"
        print(f"{name:22} {best[name]:.3f} s, {against}{share}")
    each = {
        name: best[name] / ours[name]["elements"] for name in ("plain_mpfr_slice", "sdpa_reference")
    }
    ratio = each["plain_mpfr_slice"] / each["sdpa_reference"]
    print(f"correct rounding is {ratio:.0f} times as fast as plain MPFR")


if __name__ == "__main__":
    main(*sys.argv[1:])
