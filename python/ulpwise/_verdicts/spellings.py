"""PyTorch's names and shapes for the catalogue's operations, and rows that are left out."""

from typing import Any

import numpy as np

from .._arrays import Array, to_numpy
from .._core import BadInput

# The tensors that have a row for each row of the first.
ROWS = {
    "softmax": ("x", "y", "prior"),
    "softmax-backward": ("y", "dy", "dx", "prior"),
    "gemm": ("d", "a", "c", "e"),
    "rms-norm": ("x", "y", "residual", "residual_out", "rstd"),
    "layer-norm": ("x", "y", "residual", "residual_out", "rstd", "mean"),
    "glu": ("x", "up", "y"),
    "glu-backward": ("x", "up", "dy", "dx", "dup"),
    "cross-entropy": ("x", "labels", "loss", "lse"),
}


def _rename(given: dict[str, Any], theirs: str, own: str, value: Any) -> None:
    if own in given:
        raise BadInput(f"give either '{theirs}' or '{own}'")
    given[own] = value


def _attention(given: dict[str, Any]) -> None:
    if given.pop("is_causal", False):
        _rename(given, "is_causal", "causal", "top-left")
    if "attn_mask" in given:
        mask = to_numpy(given.pop("attn_mask"))
        _rename(given, "attn_mask", "mask" if mask.dtype == bool else "bias", mask)
    if not given.pop("enable_gqa", True) and {"q", "k"} <= given.keys():
        axis = -2 if str(given.get("layout")).lower() == "bshd" else -3
        if given["k"].shape[axis] not in (1, given["q"].shape[axis]):
            raise BadInput("enable_gqa is false, but 'q' and 'k' have different numbers of heads")


def _linear(given: dict[str, Any], keep: Array | None) -> Array | None:
    """A layer's input has any number of leading axes, which become one."""
    ranks = [getattr(given.get(name), "ndim", 2) for name in ("a", "b")]
    is_flattened = ranks[0] not in (2, 3) or (ranks[0] == 3 and keep is not None)
    if ranks[1] != 2 or not is_flattened or given.get("trans_a") or ranks[0] == 0:
        return keep
    rows = tuple(given["a"].shape[:-1])
    for name in ROWS["gemm"]:
        if name in given and tuple(given[name].shape[:-1]) == rows:
            given[name] = to_numpy(given[name]).reshape(-1, given[name].shape[-1])
    return keep if keep is None else _spread(keep, rows).reshape(-1)


def _spread(keep: Array, rows: tuple[int, ...]) -> Array:
    """It lines up with the leading axes."""
    try:
        return np.broadcast_to(keep.reshape(keep.shape + (1,) * (len(rows) - keep.ndim)), rows)
    except ValueError:
        raise BadInput(f"where has shape {keep.shape}, but the rows have {rows}") from None


def _hide_queries(given: dict[str, Any], keep: Array) -> None:
    """They see no key, and their outputs are what that gives."""
    o = to_numpy(given["o"]) if "o" in given else np.empty(0)
    if o.ndim != 4 or "sinks" in given or "lse" in given:
        raise BadInput("with where, attention takes an 'o' of four axes, and no 'lse' or 'sinks'")
    convention = str(given.get("convention", "")).lower()
    usual = "bshd" if convention.startswith(("flash", "rocke")) else "bhsd"
    heads_last = str(given.get("layout", usual)).lower() == "bshd"
    if keep.ndim == 2:  # A padding mask: B,Sq.
        keep = keep[:, :, None] if heads_last else keep[:, None]
    rows = _spread(keep, o.shape[:-1])[..., None]
    for name in ("q", "o"):
        if name in given:
            given[name] = np.where(rows, array := to_numpy(given[name]), np.zeros((), array.dtype))
    visible = rows.swapaxes(1, 2) if heads_last else rows
    given["mask"] = visible & to_numpy(given["mask"]).astype(bool) if "mask" in given else visible


def _keep_rows(op: str, given: dict[str, Any], keep: Array) -> None:
    arrays = {name: to_numpy(given[name]) for name in ROWS.get(op, ()) if name in given}
    first = next(iter(arrays.values()), None)
    is_by_row = first is not None and first.ndim > 1 and not given.get("trans_a")
    if first is None or not is_by_row or int(given.get("axis", -1)) not in (-1, first.ndim - 1):
        raise BadInput(f"where needs rows that are computed apart, which this {op} lacks")
    if op == "gemm" and (
        getattr(given.get("b"), "ndim", 2) != 2 or given.keys() & {"amax", "bias_grad"}
    ):
        raise BadInput("where needs a gemm with one matrix 'b', and no sum over its rows")
    if op == "cross-entropy" and "loss" in arrays and arrays["loss"].ndim == 0:
        raise BadInput("where needs loss_reduction=none; give other rows the ignore_index")
    rows = _spread(keep, first.shape[:-1])
    if op == "gemm" and getattr(given.get("a_scale"), "ndim", 0) > 0:
        arrays["a_scale"] = to_numpy(given["a_scale"])
    given |= {name: x[rows] for name, x in arrays.items() if x.shape[: rows.ndim] == rows.shape}
    given.pop("axis", None)


def in_own_words(op: str, keywords: dict[str, Any]) -> dict[str, Any]:
    op = op.strip().lower().replace("_", "-")
    given = {name: value for name, value in keywords.items() if value is not None}
    keep = to_numpy(given.pop("where")).astype(bool) if "where" in given else None
    if keep is not None and not keep.any():
        raise BadInput("where keeps no row, so nothing would be judged")
    if op in ("sdpa", "sdpa-backward"):
        _attention(given)
    if op.startswith("softmax") and "dim" in given:
        _rename(given, "dim", "axis", given.pop("dim"))
    if op == "gemm":
        keep = _linear(given, keep)
    if keep is not None and op == "sdpa":
        _hide_queries(given, keep)
    elif keep is not None:
        _keep_rows(op, given, keep)
    return given
