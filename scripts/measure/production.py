"""Verdicts at production sizes on a GPU, beside an fp64 reference and isclose there.

    python scripts/measure/production.py [WORD ...]

The words choose rows. Each time is the best of three, after a first call, which is given too.
"""

import sys
import time

import torch
import torch.nn.functional as F
import ulpwise
from torch.nn.attention import SDPBackend, sdpa_kernel

# Documented for the H100 SXM and the H200, in operations and bytes a second.
FP64_RATE = 67e12
BANDWIDTH = 4.8e12 if "H200" in torch.cuda.get_device_name() else 3.35e12


def normal(*shape, scale=1.0):
    return (torch.randn(shape, device="cuda") * scale).bfloat16()


def is_close(got, exact):
    return bool(torch.isclose(got.double(), exact, rtol=2e-2, atol=2e-2).all())


def least_seconds(products, *tensors):
    return max(2 * products / FP64_RATE, sum(x.nbytes for x in tensors) / BANDWIDTH)


def gemm():
    a, b = normal(8192, 8192), normal(8192, 8192)
    d = a @ b
    return (
        lambda: ulpwise.check_gemm(a=a, b=b, d=d),
        lambda: is_close(d, a.double() @ b.double()),
        least_seconds(8192**3),
    )


def further_gemm():
    a, b = normal(8192, 8192), normal(8192, 8192)
    d, expected, exact = a @ b, ulpwise.expect("gemm", a=a, b=b), a.double() @ b.double()
    return lambda: expected.check(d), lambda: is_close(d, exact), least_seconds(0, d, exact)


def further_traced_gemm():
    a, b = normal(8192, 8192), normal(8192, 8192)
    d, expected, exact = a @ b, ulpwise.expect(torch.mm, a, b), a.double() @ b.double()
    return lambda: expected.check(d), lambda: is_close(d, exact), least_seconds(0, d, exact)


def attend(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def by_key_head(queries, keys):
    """All the scores at once would take 69 GB in fp64."""
    for head in range(0, 128, 8):
        own = [x[:, head : head + 8] for x in queries]
        yield own, [x[:, head // 16 : head // 16 + 1] for x in keys]


def attention():
    q, k, v = normal(1, 128, 8192, 128), normal(1, 8, 8192, 128), normal(1, 8, 8192, 128)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        o = attend(q, k, v)

    def peer():
        return [
            is_close(got, attend(rows.double(), *(x.double() for x in keys)))
            for (rows, got), keys in by_key_head((q, o), (k, v))
        ]

    def verdict():
        return ulpwise.check_sdpa(q=q, k=k, v=v, o=o, causal="top-left")

    return verdict, peer, least_seconds(128 * 8192**2 * 128)


def attention_backward():
    q, do = normal(1, 128, 8192, 128), normal(1, 128, 8192, 128)
    k, v = normal(1, 8, 8192, 128), normal(1, 8, 8192, 128)
    aten = torch.ops.aten
    o, lse, *saved = aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True)
    dq, dk, dv = aten._scaled_dot_product_flash_attention_backward(
        do, q, k, v, o, lse, *saved[:4], 0.0, True, *saved[4:6]
    )

    def peer():
        for (rows, incoming, got), keys in by_key_head((q, do, dq), (k, v)):
            leaves = [x.double().requires_grad_() for x in (rows, *keys)]
            is_close(got, torch.autograd.grad(attend(*leaves), leaves, incoming.double())[0])

    def verdict():
        tensors = dict(q=q, k=k, v=v, o=o, lse=lse, do=do, dq=dq, dk=dk, dv=dv)
        return ulpwise.check_sdpa_backward(**tensors, causal="top-left")

    return verdict, peer, least_seconds(2.5 * 128 * 8192**2 * 128)


def traced(reference, inputs, products=0):
    y = reference(*inputs)
    return (
        lambda: ulpwise.check_function(reference, inputs, y),
        lambda: is_close(y, reference(*(x.double() for x in inputs))),
        least_seconds(products, y, *inputs),
    )


def rms_norm():
    def reference(x, weight):
        h = x.to(torch.promote_types(x.dtype, torch.float32))
        return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight

    return traced(reference, (normal(16384, 8192), normal(8192)))


def swiglu():
    return traced(lambda gate, up: F.silu(gate) * up, (normal(8192, 14336), normal(8192, 14336)))


def linear_gelu():
    inputs = normal(4096, 4096), normal(4096, 4096, scale=1 / 64), normal(4096)
    return traced(lambda x, weight, bias: F.gelu(F.linear(x, weight, bias)), inputs, 4096**3)


def mlp():
    inputs = normal(512, 2048), normal(8192, 2048, scale=0.02), normal(2048, 8192, scale=0.01)
    return traced(
        lambda x, up, down: F.linear(F.gelu(F.linear(x, up)), down), inputs, 2 * 512 * 2048 * 8192
    )


ROWS = (
    *(gemm, attention, attention_backward, rms_norm, swiglu, linear_gelu, mlp),
    *(further_gemm, further_traced_gemm),
)


def timed(work):
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start), result


def main(words):
    print(torch.cuda.get_device_name())
    print("| Work | First, ms | Verdict | Peer | Ratio | Limit | Outcome |")
    for row in [row for row in ROWS if not words or row.__name__ in words]:
        torch.manual_seed(0)
        verdict, peer, least = row()
        first, result = timed(verdict)
        own = min(timed(verdict)[0] for _ in range(3))
        theirs = min(timed(peer)[0] for _ in range(3))
        place = "" if result.record.get("screened_on") else ", on the CPU"
        print(
            f"| {row.__name__} | {first:.0f} | {own:.1f} | {theirs:.1f} | {own / theirs:.2g} "
            f"| {1000 * least:.2g} | {result.outcome}{place} |",
            flush=True,
        )
        del verdict, peer
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main(sys.argv[1:])
