"""Faulty GEMM kernels, each with a sound twin.

`case` picks the inputs, and `fault` is either `case` or empty. A source is the public report that
gives the mechanism; shapes, tiles and the contents of stray memory are chosen here.
"""

from typing import Any

import torch

Case = tuple[str, dict[str, Any]]
Fault = tuple[str, str, str, Any]
FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
E4M3, E8M0 = torch.float8_e4m3fn, torch.float8_e8m0fnu


def entry(kernel: Any, name: str, truth: str, source: str) -> Fault:
    def make(faulty: bool) -> Case:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(sum(name.encode()))
            case: Case = kernel(name, name if faulty else "")
        return case

    return name, truth, "https://github.com/" + source, make


def normal(dtype: torch.dtype, *shape: int, std: float = 1, mean: float = 0) -> torch.Tensor:
    return (torch.randn(shape) * std + mean).to(dtype)


def spread(scale: torch.Tensor, rows: int, columns: int, like: torch.Tensor) -> torch.Tensor:
    """Gives each element of `like` the scale of its block."""
    whole = scale.float().repeat_interleave(rows, 0).repeat_interleave(columns, 1)
    return whole[: like.shape[0], : like.shape[1]]


def plain(case: str, fault: str) -> Case:
    n = 256 if case == "b_transposed_by_flag_of_a" else 96
    a, b = normal(FP16, 64, 256), normal(FP16, 256, n)
    given: dict[str, Any] = {"a": a, "b": b}
    left, right = a.float(), b.float()
    if case == "b_transposed_by_flag_of_a":
        given["trans_b"] = True
        right = right if fault else right.T
    if fault == "accumulator_cleared_twice":
        left, right = left[:, 16:], right[16:]
    d = left @ right
    if case == "alpha_lost_with_bias":
        bias = normal(FP16, n)
        given |= {"alpha": 0.5, "bias": bias}
        d = (1 if fault else 0.5) * d + bias.float()
    return "gemm", given | {"d": d.half()}


def grouped(_case: str, fault: str) -> Case:
    offsets = [0, 24, 88, 101, 144]
    a, b = normal(BF16, 144, 128), normal(BF16, 4, 128, 320, std=0.1)
    d = torch.zeros(144, 320)
    for g in range(4):
        rows = slice(*offsets[g : g + 2])
        if not (fault == "full_group_taken_for_empty" and g == 1):
            d[rows] = a[rows].float() @ b[g].float()
    if fault == "grid_counts_tiles_twice_as_wide":
        d[:, -(-320 // 128) * 64 :] = 0
    m_offsets = torch.tensor(offsets, dtype=torch.int32)
    return "gemm", {"a": a, "b": b, "m_offsets": m_offsets, "d": d.to(BF16)}


def zero_points(_case: str, fault: str) -> Case:
    a = normal(FP32, 48, 192, std=50, mean=-20).round().clamp(-128, 127).to(torch.int8)
    b = normal(FP32, 192, 64, std=40).round().clamp(-127, 127).to(torch.int8)
    zero, a_scale, b_scale = torch.tensor(-40, dtype=torch.int8), 1 / 32, 1 / 256
    centred = (a - zero).float() if fault else a.float() - zero.float()
    scales = {"a_scale": torch.tensor(a_scale), "b_scale": torch.tensor(b_scale)}
    d = centred @ b.float() * (a_scale * b_scale)
    return "gemm", {"a": a, "b": b, "a_zero": zero, "d": d} | scales


def microscaled(case: str, fault: str) -> Case:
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


def block_scaled(case: str, fault: str) -> Case:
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


def column_scaled(_case: str, fault: str) -> Case:
    a, b = normal(E4M3, 32, 1024, std=90), normal(FP32, 1024, 96, std=110).clamp(-448, 448)
    b, a_scale, b_scale = b.to(E4M3), torch.tensor(0.08), (torch.rand(96) + 0.5) * 1e-4
    d = a.float() @ b.float() * a_scale
    d = (d.half().float() if fault else d) * b_scale
    return "gemm", {"a": a, "b": b, "a_scale": a_scale, "b_scale": b_scale, "d": d.half()}


FAULTS: list[Fault] = [
    entry(
        plain,
        "accumulator_cleared_twice",
        "The accumulator is reset on the second unrolled step too, so the first 16 terms along K "
        "are lost.",
        "ROCm/Tensile/pull/1858",
    ),
    entry(
        plain,
        "alpha_lost_with_bias",
        "alpha is taken as 1 when the epilogue adds a bias.",
        "ml-explore/mlx/pull/2578",
    ),
    entry(
        plain,
        "b_transposed_by_flag_of_a",
        "The transpose flag of a is read for b, so a transposed b is used as it is stored.",
        "KhronosGroup/NNEF-Tools/issues/115",
    ),
    entry(
        grouped,
        "grid_counts_tiles_twice_as_wide",
        "The grid is sized for tiles of 128 columns but each tile writes 64, so the last columns "
        "of d stay zero.",
        "Avarok-Cybersecurity/atlas/pull/474",
    ),
    entry(
        grouped,
        "full_group_taken_for_empty",
        "One group that has rows is taken to be empty and skipped, so its rows of d stay zero.",
        "ROCm/composable_kernel/pull/1545",
    ),
    entry(
        zero_points,
        "zero_point_subtracted_in_int8",
        "The zero point is subtracted from a in int8, so differences above 127 wrap round.",
        "pytorch/executorch/pull/20655",
    ),
    entry(
        microscaled,
        "scale_byte_not_decoded",
        "Each e8m0 scale of b is used as its raw byte instead of the power of two that it encodes.",
        "ml-explore/mlx/issues/3762",
    ),
    entry(
        microscaled,
        "scales_past_k_unmasked",
        "Scales past the end of K are loaded unmasked, and a stray NaN scale times the zero "
        "padding makes whole columns NaN.",
        "vllm-project/vllm/issues/47303",
    ),
    entry(
        block_scaled,
        "last_block_scale_not_applied",
        "The rescaling for the short last block of K is skipped, so d comes out divided by that "
        "block's scales.",
        "pytorch/FBGEMM/issues/6159",
    ),
    entry(
        block_scaled,
        "earlier_rows_scale_applied_again",
        "The second band of 128 rows is multiplied by the first band's a_scale as well as its own.",
        "NVIDIA/cutlass/issues/3596",
    ),
    entry(
        block_scaled,
        "float_scales_read_as_exponent_bytes",
        "The fp32 block scales are read as four packed e8m0 bytes each.",
        "vllm-project/vllm/pull/53680",
    ),
    entry(
        block_scaled,
        "scale_pitch_rounded_down",
        "The count of row blocks in a_scale is rounded down, so every block of K after the first "
        "reads the wrong scale.",
        "NVIDIA/cutlass/pull/2155",
    ),
    entry(
        column_scaled,
        "fp16_before_column_scale",
        "The product is stored in fp16 before the small per-column scale is applied, so large "
        "elements overflow to infinity.",
        "kekzl/imp/pull/1845",
    ),
]
