"""Resizing and sampling images."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, Inputs, Pair, rand, randn

Taps = list[tuple[Tensor, Tensor]]


def cubic_taps(at: Tensor, size: int) -> Taps:
    """The four pixels around each coordinate, held inside the image, with their weights."""
    taps = []
    for step in range(-1, 3):
        d = (at - at.floor() - step).abs()
        near, far = (1.25 * d - 2.25) * d * d + 1, ((-0.75 * d + 3.75) * d - 6) * d + 3
        pixel = (at.floor() + step).clamp(0, size - 1).long()
        taps.append((pixel, near if step in (0, 1) else far))
    return taps


def linear_taps(at: Tensor, size: int) -> Taps:
    """The two pixels around each coordinate, which must be inside the image."""
    low, share = at.floor().long(), at - at.floor()
    return [(low, 1 - share), ((low + 1).clamp(max=size - 1), share)]


def resample(x: Tensor, rows: Taps, columns: Taps) -> Tensor:
    wide = torch.stack([x.float()[..., i] * w for i, w in columns]).sum(0)
    return torch.stack([wide[..., i, :] * w[:, None] for i, w in rows]).sum(0).to(x.dtype)


def sample_reference(x: Tensor, points: Tensor) -> Tensor:
    return F.grid_sample(x.float(), points.float(), "bicubic", "border", False).to(x.dtype)


def sample_kernel(x: Tensor, points: Tensor, *, bug: bool = False) -> Tensor:
    assert points.abs().max() < 1e6
    taps = []
    for unit, size in zip(points.float().unbind(-1), (x.shape[3], x.shape[2]), strict=True):
        at = (unit + 1) * (size / 2) - 0.5
        if bug:
            at = torch.where(unit.abs() > 1, at.clamp(0, size - 1), at)
        taps.append(cubic_taps(at, size))
    h, image = x.float(), torch.arange(len(x))[:, None, None]
    terms = [h[image, :, i, j] * (p * q)[..., None] for j, q in taps[0] for i, p in taps[1]]
    return torch.stack(terms).sum(0).permute(0, 3, 1, 2).contiguous().to(x.dtype)


def sample_inputs(reach: float) -> Inputs:
    return randn(1, 2, 3, 16, 16), reach * (2 * rand(2, 2, 8, 8, 2) - 1)


def zoom_reference(x: Tensor, factor: float) -> Tensor:
    return F.interpolate(x.float(), scale_factor=factor, mode="bicubic").to(x.dtype)


def zoom_kernel(x: Tensor, factor: float, *, bug: bool = False) -> Tensor:
    taps = []
    for size in x.shape[2:]:
        count = int(size * factor)
        assert count > 0
        step = size / count if bug else 1 / factor
        taps.append(cubic_taps(source_coordinates(count, step), size))
    return resample(x, *taps)


def source_coordinates(count: int, step: float) -> Tensor:
    """Of pixel centres, by a fused multiply-add in fp32."""
    return ((torch.arange(count).double() + 0.5) * torch.tensor(step).double() - 0.5).float()


def resize_reference(x: Tensor, rows: int, cols: int) -> Tensor:
    return F.interpolate(x.float(), (rows, cols), mode="bilinear").to(x.dtype)


def resize_kernel(x: Tensor, rows: int, cols: int, *, bug: bool = False) -> Tensor:
    taps = []
    for size, count in zip(x.shape[2:], (rows, cols), strict=True):
        step = 0.0 if bug and count == 1 else size / count
        taps.append(linear_taps(source_coordinates(count, step).clamp(0, size - 1), size))
    return resample(x, *taps)


def box_samples(x: Tensor, boxes: Tensor, bins: int, least: float = 0) -> Pair:
    """Two rows and two columns for each bin. A box is left, top, right, bottom, in pixels."""
    start = boxes.float()[:, :2, None] - 0.5
    extent = (boxes.float()[:, 2:] - boxes.float()[:, :2]).clamp(min=least)[..., None]
    at = start + extent * ((torch.arange(2 * bins) + 0.5) / (2 * bins))
    return at[:, 1].clamp(0, x.shape[1] - 1), at[:, 0].clamp(0, x.shape[2] - 1)


def by_bin(samples: Tensor) -> Tensor:
    """The four samples of each bin, on a last axis."""
    return samples.unfold(-2, 2, 2).unfold(-2, 2, 2).flatten(-2)


def interpolated(x: Tensor, boxes: Tensor, bins: int) -> Tensor:
    rows, columns = (
        (1 - (at[..., None] - torch.arange(size)).abs()).clamp(min=0)
        for at, size in zip(box_samples(x, boxes, bins), x.shape[1:], strict=True)
    )
    return by_bin(rows[:, None] @ x.float() @ columns[:, None].mT)


def corners(x: Tensor, rows: Taps, columns: Taps) -> Tensor:
    """The four weighted pixels of each sample, on a first axis."""
    terms = [
        x.float()[:, i[:, :, None], j[:, None]] * (p[:, :, None] * q[:, None])
        for i, p in rows
        for j, q in columns
    ]
    return by_bin(torch.stack(terms).transpose(1, 2))


def box_taps(x: Tensor, boxes: Tensor, bins: int, least: float = 0) -> tuple[Taps, Taps]:
    assert x.isfinite().all() and boxes.abs().max() < 1e6
    rows, columns = box_samples(x, boxes, bins, least)
    return linear_taps(rows, x.shape[1]), linear_taps(columns, x.shape[2])


def box_max_reference(x: Tensor, boxes: Tensor, bins: int) -> Tensor:
    return interpolated(x, boxes, bins).amax(-1).to(x.dtype)


def box_max_kernel(x: Tensor, boxes: Tensor, bins: int, *, bug: bool = False) -> Tensor:
    terms = corners(x, *box_taps(x, boxes, bins))
    return (terms.amax(0) if bug else terms.sum(0)).amax(-1).to(x.dtype)


def box_mean_reference(x: Tensor, boxes: Tensor, bins: int) -> Tensor:
    return interpolated(x, boxes, bins).mean(-1).to(x.dtype)


def box_ceiling_kernel(x: Tensor, boxes: Tensor, bins: int, *, bug: bool = False) -> Tensor:
    rows, columns = box_taps(x, boxes, bins)
    if bug:
        rows, columns = (
            [(pixel.long(), 1 - (at - pixel).abs()) for pixel in (at.floor(), at.ceil())]
            for at in box_samples(x, boxes, bins)
        )
    return corners(x, rows, columns).sum(0).mean(-1).to(x.dtype)


def box_mean_kernel(x: Tensor, boxes: Tensor, bins: int, *, bug: bool = False) -> Tensor:
    return corners(x, *box_taps(x, boxes, bins, 1 if bug else 0)).sum(0).mean(-1).to(x.dtype)


def box_inputs(*boxes: list[float]) -> Inputs:
    """With these boxes, or with random ones inside the image."""
    drawn = torch.cat([8 * rand(2, 6, 2), 8 + 8 * rand(3, 6, 2)], 1)
    return randn(1, 4, 16, 16), torch.tensor(boxes) if boxes else drawn, 4


IMAGE = {"x": "batch channels height width"}
BOXES = {"free": {"x": "channels height width", "boxes": "count _"}}

BUGS = [
    Bug(
        "outside_point_snapped_before_cubic",
        GITHUB + "microsoft/onnxruntime/issues/10607",
        "A point outside the image is moved onto its edge before the cubic taps are placed, which "
        "loses the inner pixels that it would still reach.",
        sample_reference,
        sample_kernel,
        lambda: sample_inputs(1),
        lambda: sample_inputs(1.15),
        {"free": IMAGE | {"points": "batch rows cols _"}},
    ),
    Bug(
        "zoom_step_from_rounded_size",
        GITHUB + "flagos-ai/FlagGems/pull/5217",
        "The step between samples comes from the two sizes and not from the given factor, and "
        "they differ when the output's size was rounded down.",
        zoom_reference,
        zoom_kernel,
        lambda: (randn(1, 2, 3, 16, 16), 2.0),
        lambda: (randn(1, 1, 2, 7, 5), 1.5),
        {"free": IMAGE},
    ),
    Bug(
        "single_output_takes_first_pixel",
        GITHUB + "pytorch/pytorch/pull/61166",
        "A guard meant for aligned corners sets the step to zero for any output of length one, "
        "which then holds the first pixel and not the middle.",
        resize_reference,
        resize_kernel,
        lambda: (randn(1, 2, 3, 16, 16), 32, 32),
        lambda: (randn(1, 1, 2, 4, 4), 1, 2),
        {"free": IMAGE},
    ),
    Bug(
        "maximum_over_weighted_corners",
        GITHUB + "microsoft/onnxruntime/issues/6146",
        "The maximum is taken over the four weighted neighbours of a sample, where they should "
        "first be added up.",
        box_max_reference,
        box_max_kernel,
        box_inputs,
        lambda: box_inputs([1.3, 2.1, 9.6, 12.2]),
        BOXES,
    ),
    Bug(
        "whole_coordinate_counted_twice",
        GITHUB + "zengarden/light_head_rcnn/issues/42",
        "A sample's neighbours are its floor and its ceiling, which on a whole coordinate are one "
        "pixel that gets full weight twice.",
        box_mean_reference,
        box_ceiling_kernel,
        box_inputs,
        lambda: box_inputs([2.0, 3.0, 10.0, 11.0]),
        BOXES,
    ),
    Bug(
        "thin_box_widened_to_a_pixel",
        GITHUB + "PaddlePaddle/Paddle/pull/33444",
        "The old rule that a box is at least one pixel wide and high is kept in the aligned mode, "
        "so a thinner box is sampled outside itself.",
        box_mean_reference,
        box_mean_kernel,
        box_inputs,
        lambda: box_inputs([4.2, 3.1, 4.3, 9.7]),
        BOXES,
    ),
]
