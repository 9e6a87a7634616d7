"""Recurrent layers and cells, step by step. The libraries' own run each as one operator."""

from typing import Any

import torch
from torch._decomp import decomposition_table, decompositions
from torch.nn import functional

from .table import aten, stands_for


@stands_for("_pack_padded_sequence")
def _packed(x: Any, lengths: Any, is_batch_first: bool) -> Any:
    """PyTorch checks the lengths, and counts the sequences at each step."""
    sizes = aten._pack_padded_sequence(
        torch.empty_like(x, dtype=torch.int8), lengths, is_batch_first
    )[1]
    steps = x.transpose(0, 1) if is_batch_first else x
    return torch.cat(
        [step[:size] for step, size in zip(steps, sizes.tolist(), strict=False)]
    ), sizes


def _cell(
    name: str, x: Any, state: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None
) -> Any:
    if name == "lstm_cell":
        gates = functional.linear(x, w_ih, b_ih)
        return decompositions.lstm_cell(gates, *state, w_hh, b_hh, None, 1)
    return decompositions.gru_cell_data(x, state, w_ih, b_ih, w_hh, b_hh)


def recurrent(name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if name.endswith("_cell"):
        return _cell(name, *args, **kwargs)
    is_packed = torch.is_tensor(args[1]) and not args[1].is_floating_point()
    with torch.backends.mkldnn.flags(False, None, None, None):
        layers = decomposition_table[getattr(getattr(aten, name), "data" if is_packed else "input")]
        y, *states = layers(*args, **kwargs)
    # PyTorch 2.9's gives an LSTM's states one more dimension.
    return y, *(state.flatten(0, -3) for state in states)
