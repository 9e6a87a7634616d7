"""Experts, scatters and penalties."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, grid, load, rand, randint, randn, tiled_product


def experts_reference(x: Tensor, w: Tensor, ids: Tensor, weights: Tensor, scale: float) -> Tensor:
    each = torch.einsum("td,tcnd->tcn", x.float(), w.float()[ids])
    return ((each * weights.float()[..., None]).sum(1) * scale).to(x.dtype)


def experts_kernel(
    x: Tensor, w: Tensor, ids: Tensor, weights: Tensor, scale: float, *, bug: bool = False
) -> Tensor:
    assert ids.min() >= 0
    each = tiled_product(x[:, None, None], w[ids].mT)[:, :, 0] * weights.float()[..., None]
    if bug and ids.shape[1] == 1 and scale != 1:
        # What an earlier tensor left in the buffer.
        each = torch.arange(each.numel()).sin().view(each.shape)
    return (each.sum(1) * scale).to(x.dtype)


def experts_inputs(choices: int, scale: float) -> Inputs:
    weights, ids = randn(3, 16, 8).softmax(-1).topk(choices)
    return randn(1, 16, 64, dtype=BF16), randn(2, 8, 32, 64, dtype=BF16) / 8, ids, weights, scale


def remap_reference(ids: Tensor, local: Tensor) -> Tensor:
    """Global expert ids as this rank's own. -1 is an empty slot, or another rank's expert."""
    return torch.where(ids >= 0, local[ids.clamp(min=0)], -1)


def remap_kernel(ids: Tensor, local: Tensor, *, bug: bool = False) -> Tensor:
    assert ids.min() >= -1
    return local[ids] if bug else local[ids].masked_fill(ids < 0, -1)


def remap_inputs(ids: Tensor) -> Inputs:
    return ids, (torch.arange(16) - 8).clamp(min=-1)


def scatter_reference(data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return data.float().index_put(tuple(indices.T), updates.float(), True).to(data.dtype)


def scatter_kernel(data: Tensor, indices: Tensor, updates: Tensor, *, bug: bool = False) -> Tensor:
    rows, columns = data.shape
    assert indices.min() >= 0 and (indices < torch.tensor(data.shape)).all()
    if bug:
        indices = load(indices, grid(len(indices), 2, indices.stride(0)))
    places = (indices[:, 0] * columns + indices[:, 1]).clamp(0, rows * columns - 1)
    total = data.float().flatten().index_add(0, places, updates.float())
    return total.view(rows, columns).to(data.dtype)


def penalty_reference(logits: Tensor, tokens: Tensor, penalty: float) -> Tensor:
    seen = logits.float().gather(1, tokens)
    lowered = torch.where(seen < 0, seen * penalty, seen / penalty)
    return logits.scatter(1, tokens, lowered.to(logits.dtype))


def penalty_kernel(logits: Tensor, tokens: Tensor, penalty: float, *, bug: bool = False) -> Tensor:
    assert penalty > 0
    h = logits.float()
    is_seen = torch.zeros(h.shape, dtype=torch.bool).scatter(1, tokens, True)
    changed = torch.where(h > 0 if bug else h < 0, h * penalty, h / penalty)
    return torch.where(is_seen, changed, h).to(logits.dtype)


BUGS = [
    Bug(
        "single_choice_sums_unwritten_buffer",
        GITHUB + "sgl-project/sglang/pull/40187",
        "With one expert a token the product bypasses the intermediate buffer, which a scale other "
        "than one then sums over the output all the same.",
        experts_reference,
        experts_kernel,
        lambda: experts_inputs(2, 1.0),
        lambda: experts_inputs(1, 1.5),
        {"free": {"x": "tokens k", "w": "_ n k", "ids": "tokens top", "weights": "tokens top"}},
        set="fresh-a",
    ),
    Bug(
        "empty_slot_maps_to_last_expert",
        GITHUB + "vllm-project/vllm/pull/46408",
        "The mark of an empty slot, -1, is used as an index and so picks the map's last entry.",
        remap_reference,
        remap_kernel,
        lambda: remap_inputs(rand(1, 32, 16).topk(4).indices),
        lambda: remap_inputs(torch.tensor([[9, -1], [-1, 3]])),
        {"free": {"ids": "tokens top"}, "fixed": ["local"]},
        set="fresh-a",
    ),
    Bug(
        "index_tuple_taken_as_adjacent",
        GITHUB + "ROCm/AMDMIGraphX/pull/4919",
        "An index tuple's second member is read from the address after its first, whatever the "
        "stride between them.",
        scatter_reference,
        scatter_kernel,
        lambda: (randn(1, 32, 32), randint(2, 32, 64, 2), randn(3, 64)),
        lambda: (randn(1, 8, 8), randint(2, 8, 2, 6).T, randn(3, 6)),
        {"free": {"indices": "count _", "updates": "count"}},
        set="fresh-b",
    ),
    Bug(
        "penalty_rewards_repetition",
        GITHUB + "mlc-ai/mlc-llm/pull/2937",
        "The test of a logit's sign is the wrong way round, so the penalty raises the logits that "
        "it should lower.",
        penalty_reference,
        penalty_kernel,
        lambda: (randn(1, 4, 1000), randint(2, 1000, 4, 16), 1.2),
        lambda: (randn(1, 2, 32), randint(2, 32, 2, 4), 2.0),
        {"free": {"logits": "rows _", "tokens": "rows count"}},
        set="fresh-b",
    ),
]
