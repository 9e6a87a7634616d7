"""GEMMs with integer operands."""

import torch

from . import BF16, FP16, FP32, Capture, normal


def four_bit(case: str, fault: str) -> Capture:
    m = 1 if case == "first_group_for_all_of_k" else 16
    a, b = normal(FP16, m, 512), torch.randint(16, (512, 128), dtype=torch.uint8)
    scale = (0.005 + 0.01 * torch.rand(4, 128)).half()
    zero = torch.randint(5, 11, (4, 128), dtype=torch.uint8)
    if case == "zero_point_of_zero_wraps":
        zero[torch.rand(4, 128) < 0.03] = 0
    group = torch.arange(512) // 128 * (fault != "first_group_for_all_of_k")
    read = (zero.int() - 1) % 16 + 1 if fault == "zero_point_of_zero_wraps" else zero
    d = a.float() @ ((b.float() - read[group]) * scale[group].float())
    given = {"a": a, "b": b, "b_scale": scale, "b_zero": zero, "scale_block": 128}
    return "gemm", given | {"d": d.half()}


def int8(case: str, fault: str) -> Capture:
    a = torch.randint(256, (32, 128), dtype=torch.uint8)
    b = torch.randint(-128, 128, (128, 48), dtype=torch.int8)
    pairs = (a.int()[..., None] * b.int()).view(32, 64, 2, 48).sum(2)
    if fault == "pairs_saturate_int16":
        pairs = pairs.clamp(-32768, 32767)
    return "gemm", {"a": a, "b": b, "d": pairs.sum(1).int()}


def groups_of_m(case: str, fault: str) -> Capture:
    a, sizes = normal(BF16, 80, 256), [24, 40, 16]
    b = torch.randint(-127, 128, (3, 256, 64), dtype=torch.int8)
    scale = 0.001 + 0.002 * torch.rand(3, 4, 64)
    read = scale.mT.reshape(3, 4, 64) if fault == "group_scales_read_transposed" else scale
    weights = b.float() * read.repeat_interleave(64, 1)
    d = torch.cat([rows @ w for rows, w in zip(a.float().split(sizes), weights, strict=True)])
    given = {"a": a, "b": b, "b_scale": scale, "scale_block": 64, "d": d.to(BF16)}
    return "gemm", given | {"m_offsets": torch.tensor([0, *sizes]).cumsum(0).int()}


def zero_points(case: str, fault: str) -> Capture:
    a = normal(FP32, 48, 192, std=50, mean=-20).round().clamp(-128, 127).to(torch.int8)
    b = normal(FP32, 192, 64, std=40).round().clamp(-127, 127).to(torch.int8)
    zero, a_scale, b_scale = torch.tensor(-40, dtype=torch.int8), 1 / 32, 1 / 256
    centred = (a - zero).float() if fault else a.float() - zero.float()
    scales = {"a_scale": torch.tensor(a_scale), "b_scale": torch.tensor(b_scale)}
    d = centred @ b.float() * (a_scale * b_scale)
    return "gemm", {"a": a, "b": b, "a_zero": zero, "d": d} | scales
