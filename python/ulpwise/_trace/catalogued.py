"""Catches calls of catalogued operations before PyTorch decomposes them."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from . import calls
from .operators import Site
from .recorder import Recorder

Gradients = Callable[..., Any]


def _bound(names: str, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict.fromkeys(names.split()) | dict(zip(names.split(), args, strict=False)) | kwargs


def _as_autocast_would(tensor: Any, to_fp32: bool) -> Any:
    if tensor is None or not tensor.is_floating_point() or tensor.dtype == torch.float64:
        return tensor
    device = tensor.device.type
    if not torch.is_autocast_enabled(device):
        return tensor
    return tensor.to(torch.float32 if to_fp32 else torch.get_autocast_dtype(device))


class Catalogued(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.Tensor.numpy, torch.Tensor.tolist, torch.Tensor.data_ptr):
            # These read memory without an operator, so nothing else would notice.
            with self.recorder.paused():
                if not self.recorder.memory.is_known(args[0]):
                    site = Site(func.__name__, "", self.recorder.source(), (), None, {})
                    site.refuse(": it takes the data out of PyTorch")
        if func is functional.scaled_dot_product_attention:
            given = _bound("query key value attn_mask dropout_p is_causal scale", args, kwargs)
            inputs = [_as_autocast_would(x, False) for x in calls.attention_inputs(given)]
            return self._call(
                func, args, kwargs, given, inputs, calls.attention, calls.attention_gradients
            )
        if func in (functional.rms_norm, torch.rms_norm):
            return self._rms_norm(func, args, kwargs)
        if func is functional.cross_entropy:
            bound = inspect.signature(func).bind(*args, **kwargs)
            bound.apply_defaults()
            given = dict(bound.arguments)
            x, labels = given["input"], given["target"]
            is_plain = all(given[name] is None for name in ("weight", "size_average", "reduce"))
            if is_plain and (x.ndim, labels.ndim) == (2, 1):
                inputs = [_as_autocast_would(x, True), labels]
                rules = calls.cross_entropy, calls.cross_entropy_gradients
                return self._call(func, args, kwargs, given, inputs, *rules)
        return func(*args, **kwargs)

    def _rms_norm(self, func: Any, args: Any, kwargs: Any) -> Any:
        given = _bound("input normalized_shape weight eps", args, kwargs)
        x, dims = given["input"], len(given["normalized_shape"])
        computed_in = torch.float64 if x.dtype == torch.float64 else torch.float32
        rest = (
            "rms-norm",
            torch.finfo(computed_in).eps if given["eps"] is None else given["eps"],
            dims,
        )

        def forward(site: Site, x: Any, weight: Any) -> Any:
            return calls.norm(site, *rest, x, weight=weight)

        def backward(site: Site, dy: Any, x: Any, weight: Any) -> Any:
            return calls.norm_gradients(site, *rest, dy, x=x, weight=weight)

        return self._call(func, args, kwargs, {}, [x, given["weight"]], forward, backward)

    def _call(
        self,
        func: Any,
        args: Any,
        kwargs: Any,
        given: dict[str, Any],
        inputs: list[Any],
        forward: Callable[..., Any],
        backward: Callable[..., Any],
    ) -> Any:
        recorder, name, source = self.recorder, func.__name__, self.recorder.source()
        keys = {key: value for key, value in given.items() if not isinstance(value, torch.Tensor)}

        def record(source: str, rule: Callable[..., Any], tensors: list[Any], result: Any) -> None:
            def apply(site: Site) -> Any:
                return rule(site, *site.arguments["tensors"])

            recorder.record(name, name, source, keys | {"tensors": tensors}, result, apply)

        class Whole(torch.autograd.Function):  # type: ignore[misc]
            @staticmethod
            def forward(_: Any, *__: Any) -> Any:
                with recorder.paused():
                    result = func(*args, **kwargs).detach().clone()
                    record(source, forward, inputs, result)
                return result

            # Only the gradients' shapes and types matter.
            @staticmethod
            @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
            def backward(_: Any, dy: Any) -> Any:
                with recorder.paused():
                    results = [
                        torch.zeros_like(x) if x is not None and x.requires_grad else None
                        for x in inputs
                    ]
                    record(f"backward of {source}", backward, [dy, *inputs], results)
                return tuple(results)

        return Whole.apply(*inputs)
