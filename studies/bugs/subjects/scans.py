"""Running sums and the selective scan."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, Inputs, Pair, grid, load, rand, randn


def scan_reference(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Pair:
    """b is [batch, state, time], or [channels, state] if it is the same at every step."""
    step, state, ys = F.softplus(delta), u.new_zeros(len(u), *a.shape), []
    for t in range(u.shape[-1]):
        dt = step[..., t, None]
        b_t = b if b.ndim == 2 else b[:, None, :, t]
        state = (dt * a).exp() * state + dt * u[..., t, None] * b_t
        ys.append((state * c[:, None, :, t]).sum(-1))
    return torch.stack(ys, -1), state


def scan_kernel(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, *, bug: bool) -> Pair:
    """A constant b is left out of the recurrence, and multiplies c instead."""
    step, state, y = F.softplus(delta), u.new_zeros(len(u), *a.shape), torch.empty(u.shape)
    is_constant, drive = b.ndim == 2, step * u
    for t in range(u.shape[-1]):
        added, read = drive[..., t, None], c[:, None, :, t]
        if is_constant:
            read = read * b
        else:
            added = added * b[:, None, :, t]
        state = (step[..., t, None] * a).exp() * state + added
        y[..., t] = (state * read).sum(-1)
    return y, state * b if is_constant and not bug else state


def scan_inputs(*b_shape: int) -> Inputs:
    u, delta = randn(1, 2, 16, 32), randn(2, 2, 16, 32)
    return u, delta, -rand(3, 16, 8), randn(4, *b_shape), randn(5, 2, 8, 32)


def cumsum_reference(x: Tensor) -> Tensor:
    return x.cumsum(1)


def cumsum_kernel(x: Tensor, *, bug: bool) -> Tensor:
    def scanned(values: Tensor, level: int, chunk: int = 1024) -> Tensor:
        rows, n = values.shape
        if n <= chunk:
            return values.cumsum(1)
        local = F.pad(values, (0, -n % chunk)).reshape(rows, -1, chunk).cumsum(2)
        carried = scanned(local[:, :, -1], level + 1)[:, :-1, None]
        for row in range(rows):
            local[0 if bug and level > 0 else row, 1:] += carried[row]
        return local.flatten(1)[:, :n]

    return scanned(x, 0).contiguous()


def tiled_cumsum_kernel(x: Tensor, *, bug: bool) -> Tensor:
    x = x if x.stride(1) == 1 else x.contiguous()
    rows, width = x.shape
    tile = load(x, grid(rows, width, width if bug else x.stride(0)))
    carry, parts = torch.zeros(rows, 1), []
    for part in tile.split(32, 1):
        parts.append(part.cumsum(1) + carry)
        carry = parts[-1][:, -1:]
    return torch.cat(parts, 1)


BUGS = [
    Bug(
        "last_state_lacks_b",
        GITHUB + "state-spaces/mamba/pull/371",
        "A constant B is folded into C to save work, and the returned state is never multiplied "
        "by it.",
        scan_reference,
        scan_kernel,
        lambda: scan_inputs(2, 8, 32),
        lambda: scan_inputs(16, 8),
        {
            "free": {
                "u": "batch channels time",
                "delta": "batch channels time",
                "a": "channels states",
                "b": "batch states time",
                "c": "batch states time",
            },
            "fixed": ["a"],
        },
        set="search",
    ),
    Bug(
        "third_scan_level_mixes_rows",
        GITHUB + "IntelPython/dpnp/pull/3063",
        "When a scan needs three levels, the middle level's carries are added with no row offset, "
        "so all go to the first row.",
        cumsum_reference,
        cumsum_kernel,
        lambda: (randn(1, 8, 4096),),
        lambda: (rand(1, 2, 2**20 + 4096),),
        {"free": {"x": "rows cols"}},
        set="search",
    ),
    Bug(
        "scan_ignores_row_pitch",
        GITHUB + "tile-ai/tilelang/pull/2620",
        "The rows are taken to be their own width apart, so a slice of a wider buffer is misread "
        "from its second row on.",
        cumsum_reference,
        tiled_cumsum_kernel,
        lambda: (randn(1, 32, 128),),
        lambda: (randn(1, 8, 64)[:, :40],),
        {"free": {"x": "rows cols"}},
        set="causes",
    ),
]
