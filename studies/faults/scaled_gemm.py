"""GEMMs in fp8 and fp4, with their scales."""

from typing import Any

import torch
from torch import Tensor

from . import BF16, E4M3, E8M0, FP16, FP32, Capture, normal


def fp8(case: str, fault: str) -> Capture:
    a, b = normal(E4M3, 64, 512, std=16), normal(E4M3, 512, 96, std=16)
    given: dict[str, Any] = {"a": a, "b": b}
    if case == "d_scale_ignored":
        scales = {"a_scale": 0.03, "b_scale": 0.02, "d_scale": 12.0}
        given |= {name: torch.tensor(value) for name, value in scales.items()}
        d = given["a_scale"] * given["b_scale"] * (a.float() @ b.float())
        return "gemm", given | {"d": (d if fault else d * given["d_scale"]).to(E4M3)}
    a_scale, b_scale = 0.01 + 0.04 * torch.rand(64, 4), 0.01 + 0.04 * torch.rand(4, 96)
    d = torch.zeros(64, 96)
    for block in range(4):
        at = block % 2 if fault == "split_k_reuses_first_scales" else block
        span = slice(128 * block, 128 * block + 128)
        d += a_scale[:, at, None] * b_scale[at] * (a.float()[:, span] @ b.float()[span])
    given |= {"a_scale": a_scale, "b_scale": b_scale, "scale_block": 128}
    return "gemm", given | {"d": d.to(BF16)}


def fp4_values(*shape: int) -> Tensor:
    """Values of e2m1, held in e4m3."""
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    return torch.cat([sizes, -sizes])[torch.randint(16, shape)].to(E4M3)


def mxfp4(case: str, fault: str) -> Capture:
    a, b = fp4_values(64, 384), fp4_values(384, 64)
    a_scale, b_scale = (2.0 ** torch.randint(-4, 0, shape) for shape in ((64, 12), (12, 64)))
    read = a_scale
    if fault == "scale_stride_unpadded":
        # Scales lie in groups of 32 rows, a column after a column, with 12 columns padded to 16.
        written = a_scale.view(2, 32, 12).mT.flatten()
        buffer = torch.cat([written, torch.ones(2 * 32 * 4)])
        read = buffer.view(2, 16, 32).mT.reshape(64, 16)[:, :12]
    left = a.float() * read.repeat_interleave(32, 1)
    d = left @ (b.float() * b_scale.repeat_interleave(32, 0))
    given = {"a": a, "b": b, "a_scale": a_scale.to(E8M0), "b_scale": b_scale.to(E8M0)}
    return "gemm", given | {"d": d.to(BF16)}


def nvfp4(case: str, fault: str) -> Capture:
    small = case == "subnormal_scales_read_as_normal"
    dtype, size, overall = (BF16, 0.02, 1.0) if small else (FP16, 200, 1e-3)
    a, b = normal(dtype, 32, 512, std=2), fp4_values(512, 96)
    scale = (size * (0.1 + 1.9 * torch.rand(32, 96))).to(E4M3)
    read = scale.float()
    if fault == "subnormal_scales_read_as_normal":
        read = torch.where(read < 2**-6, 2**-7 + read / 2, read)
    d = a.float() @ (b.float() * read.repeat_interleave(16, 0))
    if fault == "narrowed_before_global_scale":
        d = d.half().float()
    given = {"a": a, "b": b, "b_scale": scale, "b_global_scale": torch.tensor(overall)}
    return "gemm", given | {"scale_block": 16, "d": (d * overall).to(dtype)}


def spread(scale: Tensor, rows: int, columns: int, like: Tensor) -> Tensor:
    """Gives each element of `like` the scale of its block."""
    whole = scale.float().repeat_interleave(rows, 0).repeat_interleave(columns, 1)
    return whole[: like.shape[0], : like.shape[1]]


def microscaled(case: str, fault: str) -> Capture:
    m, k, n = (1, 512, 7) if case == "scale_byte_not_decoded" else (32, 160, 128)
    a, b = normal(BF16, m, k), normal(E4M3, k, n, std=32)
    codes = torch.randint(118, 123, (k // 32, n), dtype=torch.uint8)
    b_scale = codes.view(E8M0)
    factor = codes if fault == "scale_byte_not_decoded" else b_scale
    d = a.float() @ (b.float() * spread(factor, 32, 1, b))
    if fault == "scales_past_k_unmasked":
        # The last tile of 128 has three blocks of zeros, whose scales are stray bytes.
        stray = torch.randint(0, 256, (3, n), dtype=torch.uint8)
        stray[0, 100:104] = 255
        d = d + (0 * stray.view(E8M0).float()).sum(0)
    return "gemm", {"a": a, "b": b, "b_scale": b_scale, "scale_block": 32, "d": d.to(BF16)}


def block_scaled(case: str, fault: str) -> Capture:
    m, k, n, block_m, block_n = {
        "last_block_scale_not_applied": (128, 320, 256, 128, 128),
        "earlier_rows_scale_applied_again": (256, 256, 128, 128, 64),
        "float_scales_read_as_exponent_bytes": (16, 512, 256, 1, 128),
        "scale_pitch_rounded_down": (272, 384, 128, 128, 128),
    }[case]
    blocks = -(-k // 128)
    a, b = normal(E4M3, m, k, std=64), normal(E4M3, k, n, std=64)
    a_scale = (torch.rand(-(-m // block_m), blocks) + 0.5) / 64
    b_scale = (torch.rand(blocks, n // block_n) + 0.5) / 64
    given: dict[str, Any] = {"a": a, "b": b, "a_scale": a_scale, "b_scale": b_scale}
    given |= {"scale_block": 128, "scale_block_m": block_m, "scale_block_n": block_n}
    if fault == "earlier_rows_scale_applied_again":
        a_scale = a_scale.cumprod(0)
    if fault == "float_scales_read_as_exponent_bytes":
        a_scale = a_scale[:, 0].contiguous().view(E8M0).view(m, 4)
        b_scale = b_scale[0].contiguous().view(E8M0).view(-1, 4).T
    if fault == "scale_pitch_rounded_down":
        a_scale = a_scale.T.contiguous().as_strided(a_scale.shape, (1, m // block_m))
    rows, columns = spread(a_scale, block_m, 128, a), spread(b_scale, 128, block_n, b)
    d = (a.float() * rows) @ (b.float() * columns)
    if fault == "last_block_scale_not_applied":
        # The accumulator is kept in units of the current block's scales.
        d = d / (rows[:, -1:] * columns[-1:])
    return "gemm", given | {"d": d.to(BF16)}


def column_scaled(case: str, fault: str) -> Capture:
    a, b = normal(E4M3, 32, 1024, std=90), normal(FP32, 1024, 96, std=110).clamp(-448, 448)
    b, a_scale, b_scale = b.to(E4M3), torch.tensor(0.08), (torch.rand(96) + 0.5) * 1e-4
    d = a.float() @ b.float() * a_scale
    d = (d.half().float() if fault else d) * b_scale
    return "gemm", {"a": a, "b": b, "a_scale": a_scale, "b_scale": b_scale, "d": d.half()}
