"""Catches the calls that mean more than the operators which they reach, or that reach none."""

import inspect
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from .memory import CallSite, is_integral
from .operators import rows
from .parts import recurrent
from .recorder import Recorder

_EXPORTS = {
    getattr(torch.Tensor, n) for n in ("numpy", "tolist", "data_ptr", "__array__", "__dlpack__")
}
_DECIDES = {torch.Tensor.__int__: torch.trunc, torch.Tensor.__bool__: lambda x: x != 0}
_SHOWS = torch.Tensor.__repr__, torch.Tensor.__format__
_RECURRENT = torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu, torch.lstm_cell, torch.gru_cell
_ATTENTION = {
    "query": None,
    "key": None,
    "value": None,
    "attn_mask": None,
    "dropout_p": 0.0,
    "is_causal": False,
}
_RMS_NORM = dict.fromkeys(("input", "normalized_shape", "weight", "eps"))


def _bound(defaults: dict[str, Any], args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


def _as_autocast_would(x: Any, to_fp32: bool) -> Any:
    if not isinstance(x, torch.Tensor) or not x.is_floating_point() or x.dtype == torch.float64:
        return x
    if not torch.is_autocast_enabled(x.device.type):
        return x
    return x.to(torch.float32 if to_fp32 else torch.get_autocast_dtype(x.device.type))


class Functions(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, path = kwargs or {}, self.recorder.path
        with path.call((args, kwargs)):
            result = self._caught(func, args, kwargs)
            result = func(*args, **kwargs) if result is NotImplemented else result
            if func is torch.Tensor.item or func is torch.Tensor.__float__:
                return path.followed(result, args[0], func is torch.Tensor.item)
        return result

    def _caught(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func is functional.scaled_dot_product_attention:
            return self._attention(_bound(_ATTENTION, args, kwargs))
        if func is functional.rms_norm or func is torch.rms_norm:
            given = _bound(_RMS_NORM, args, kwargs)
            if given["eps"] is None:
                given["eps"] = torch.finfo(
                    torch.promote_types(given["input"].dtype, torch.float32)
                ).eps
            return self._whole(functional.rms_norm, given, ["input", "weight"])
        if func is functional.cross_entropy:
            defaults = {n: p.default for n, p in inspect.signature(func).parameters.items()}
            given = _bound(defaults, args, kwargs)
            is_plain = all(given[name] is None for name in ("weight", "size_average", "reduce"))
            if is_plain and (given["input"].ndim, given["target"].ndim) == (2, 1):
                given["input"] = _as_autocast_would(given["input"], True)
                return self._whole(func, given, ["input"])
        if func in _RECURRENT:
            return recurrent(func.__name__, args, kwargs)
        if (func is torch.tensor or func is torch.as_tensor) and args:
            return self._literal(func, args[0], args, kwargs)
        if func is torch.Tensor.new_tensor and args[1:]:
            return self._literal(func, args[1], args, kwargs)
        if func is torch.Tensor.__setitem__ and self.recorder.path.is_followed(args[2]):
            return func(*args[:2], args[0].new_full((), args[2]))
        if func in _DECIDES and args[0].is_floating_point():  # The decision may turn, not the real.
            return func(_DECIDES[func](args[0].double()))
        if func in _EXPORTS or func in _SHOWS:  # These read memory without an operator.
            with self.recorder.paused():
                site = CallSite(func.__name__.strip("_"), self.recorder.source())
                if func in _EXPORTS and not is_integral(args[0]):
                    site.refuse("it takes the data out of PyTorch; use tensors, or item()")
                if func in _EXPORTS:
                    self.recorder.path.depends_on(args[0], site)
                return func(*args, **kwargs)
        return NotImplemented

    def _literal(self, func: Any, data: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Computed numbers in a list would be taken for constants."""
        leaves, is_followed = tree_leaves(data), self.recorder.path.is_followed
        if isinstance(data, torch.Tensor) or not any(
            torch.is_tensor(x) or is_followed(x) for x in leaves
        ):
            return NotImplemented
        with self.recorder.paused():
            plain = func(*args, **kwargs)
        parts = []
        for leaf in leaves:
            with self.recorder.path.call([leaf]):
                parts.append(
                    leaf.detach().to(plain).reshape(())
                    if torch.is_tensor(leaf)
                    else torch.full((), leaf, dtype=plain.dtype, device=plain.device)
                )
        return torch.stack(parts).view(plain.shape).requires_grad_(plain.requires_grad)

    def _attention(self, given: dict[str, Any]) -> Any:
        # A causal bias is a tensor in name only, and its memory is never filled.
        if materialise := getattr(given["attn_mask"], "_materialize", None):
            given["attn_mask"] = materialise(given["query"].device)
        given = {name: _as_autocast_would(x, False) for name, x in given.items()}
        tensors = ["query", "key", "value", "attn_mask"]
        return self._whole(functional.scaled_dot_product_attention, given, tensors)

    def _whole(self, func: Any, given: dict[str, Any], trained: list[str]) -> Any:
        """As one operator, and its gradients by the arguments in `trained` as another."""
        recorder, name, source = self.recorder, func.__name__, self.recorder.source()
        row, defaults = rows()[name], {"dropout_p": 0.0}
        if given.get("dropout_p"):
            CallSite(name, source).refuse("it draws random numbers; give it a dropout_p of 0")

        class Whole(torch.autograd.Function):  # type: ignore[misc]
            @staticmethod
            def forward(_: Any, *__: Any) -> Any:
                with recorder.paused():
                    result = func(**given).detach().clone()
                    recorder.record(CallSite(name, source), row, given, defaults, result)
                return result

            @staticmethod
            @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
            def backward(context: Any, dy: Any) -> Any:
                with recorder.paused(), torch.enable_grad():
                    needed = [
                        n
                        for n, is_needed in zip(trained, context.needs_input_grad, strict=True)
                        if is_needed
                    ]
                    leaves = {each: given[each].detach().requires_grad_() for each in needed}
                    y = func(**given | leaves)
                    found = dict(
                        zip(needed, torch.autograd.grad(y, [*leaves.values()], dy), strict=True)
                    )
                    results = [found[n].clone() if n in found else None for n in trained]
                    site = CallSite(name, f"backward of {source}")
                    recorder.record(site, row, given | {"grad_out": dy}, defaults, results)
                return tuple(results)

        return Whole.apply(*map(given.get, trained))
