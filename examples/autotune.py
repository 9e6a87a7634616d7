"""`expect` as the accuracy check of Triton's autotuner, which then times only what passes.

python examples/autotune.py (it needs a GPU)
"""

import time
from typing import Any

import torch
import triton
import triton.language as tl
import ulpwise


@triton.jit
def matmul(a, b, c, M, N, K, BM: tl.constexpr, BK: tl.constexpr, IN_FP16: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    cols = tl.program_id(1) * BM + tl.arange(0, BM)[None, :]
    total = tl.zeros((BM, BM), tl.float16 if IN_FP16 else tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        x = tl.load(a + rows * K + k[None, :], (rows < M) & (k[None, :] < K), 0)
        y = tl.load(b + k[:, None] * N + cols, (k[:, None] < K) & (cols < N), 0)
        total = tl.dot(x, y, total, out_dtype=total.dtype)
    tl.store(c + rows * N + cols, total, (rows < M) & (cols < N))


def grid(given: dict[str, Any]) -> tuple[int, int]:
    return triton.cdiv(given["M"], given["BM"]), triton.cdiv(given["N"], given["BM"])


def accurate(configs: list[Any], given: dict[str, Any], **_: Any) -> list[Any]:
    a, b, c = given["a"], given["b"], given["c"]
    expected = ulpwise.expect(torch.matmul, a, b)
    kept = []
    for config in configs:
        c.fill_(torch.nan)  # Or the last configuration's result might stand in for this one's.
        matmul[grid](**given, **config.all_kwargs())
        start = time.perf_counter()
        if verdict := expected.check(c):
            kept.append(config)
        print(
            f"{config.kwargs}: {verdict.outcome} in {time.perf_counter() - start:.3f} s",
            *verdict.causes[:1],
            f"(allclose at 0.01: {torch.allclose(c, a @ b, atol=0.01, rtol=0.01)})",
        )
    return kept


tuned = triton.autotune(
    [
        triton.Config({"BM": tile, "BK": depth, "IN_FP16": in_fp16})
        for in_fp16 in (False, True)
        for tile in (64, 128)
        for depth in (32, 64)
    ],
    key=["M", "N", "K"],
    prune_configs_by={"early_config_prune": accurate},
)(matmul)

if __name__ == "__main__":
    n = 2048
    a, b, c = (torch.randn(n, n, device="cuda", dtype=torch.float16) for _ in range(3))
    tuned[grid](a, b / n**0.5, c, n, n, n)
    print("chosen:", tuned.best_config.kwargs)
