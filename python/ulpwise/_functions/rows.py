"""`where=`: which rows of which tensors go unjudged."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from .._core import BadInput


def resized(x: Any, shape: Sequence[int]) -> Any:
    """It repeats its elements, as the inputs of a case of that size do."""
    for dim, extent in enumerate(shape):
        if extent != x.shape[dim]:
            x = x.index_select(dim, torch.arange(extent, device=x.device) % x.shape[dim])
    return x


def _mask(given: Any) -> Any:
    mask = torch.as_tensor(given).detach()
    if not ((mask == 0) | (mask == 1)).all():
        raise BadInput("where must be a mask, of booleans or of 0 and 1")
    return mask.bool()


def spread(mask: Any, y: Any) -> Any:
    return mask.to(y.device).reshape(*mask.shape, *[1] * (y.ndim - mask.ndim))


def kept(y: Any, mask: Any) -> Any:
    """With zeros where the mask is false."""
    return y if mask is None else y.where(spread(mask, y), y.new_zeros(()))


def _begins_with(y: Any, mask: Any) -> bool:
    return bool(y.shape[: mask.ndim] == mask.shape)


def outputs_with_rows(
    where: Any, outputs: dict[str, Any], inputs: Iterable[Any], weights: Iterable[Any]
) -> dict[str, Any]:
    """The mask for each output that has those rows."""
    mask = _mask(where)
    fitting = {name: y for name, y in outputs.items() if _begins_with(y, mask)}
    if not fitting:
        raise BadInput(
            f"where has shape {tuple(mask.shape)}, which is not the start of any output's shape"
        )
    first = max(fitting.values(), key=lambda y: y.ndim)
    # With as many columns as rows, a sum over the rows looks like a value for each row.
    others = [x.shape[1:] for x in (*outputs.values(), *inputs)] + [x.shape for x in weights]
    if mask.ndim == 1 and any(len(mask) in shape for shape in others):
        fitting = {name: y for name, y in fitting.items() if y.shape == first.shape}
    return dict.fromkeys(fitting, mask)


def fitted(masks: dict[str, Any], outputs: dict[str, Any], resizes: bool) -> dict[str, Any]:
    result = {}
    for name, given in masks.items():
        if name not in outputs:
            raise BadInput(f"where: '{name}' is no output; choose from {', '.join(outputs)}")
        y, mask = outputs[name], _mask(given)
        result[name] = mask = resized(mask, y.shape[: mask.ndim]) if resizes else mask
        if not _begins_with(y, mask):
            raise BadInput(f"where has shape {tuple(mask.shape)}, but '{name}' {tuple(y.shape)}")
        if not mask.any():
            raise BadInput(f"where hides every row of '{name}', so nothing would be checked")
    return result


def gradient_mask(gradient: Any, masks: dict[str, Any]) -> Any:
    """For the reference's gradient of an input. None unless its rows are the hidden ones.

    Hidden rows get no incoming gradient, so their own is zero, or NaN if they hold NaN. A weight's
    is neither, though it may have the same shape.
    """
    is_empty = (gradient == 0) | gradient.isnan()
    for mask in masks.values():
        if _begins_with(gradient, mask) and (is_empty | spread(mask, gradient)).all():
            return mask
    return None
