"""The arithmetic that PyTorch's flags and the device allow."""

from typing import Any

import torch

Use = tuple[str, Any, Any]  # The kind of an operator, and its operands' device and type.


def use_of(name: str, tensors: list[Any]) -> set[Use]:
    multiplies = (
        any(part.endswith("mm") for part in name.split("_")) or "scaled_dot_product" in name
    )
    kind = "matmul" if multiplies else "conv" if "convolution" in name else ""
    return {(kind, x.device, x.dtype) for x in tensors[:1]}


def _chip(device: Any) -> str:
    found = torch.cuda.get_device_properties(device)
    return str(found.gcnArchName) if torch.version.hip else f"sm_{found.major}{found.minor}"


class Arithmetic:
    """The flags as they stand when it is made."""

    def __init__(self) -> None:
        backends = torch.backends
        flags = {
            ("matmul", "cuda"): backends.cuda.matmul,
            ("conv", "cuda"): backends.cudnn.conv,
            ("matmul", "cpu"): backends.mkldnn.matmul,
            ("conv", "cpu"): backends.mkldnn.conv,
        }
        self._clauses = {
            (*use, torch.float32): "tf32"
            for use, flag in flags.items()
            if flag.fp32_precision == "tf32"
        }
        if backends.cuda.matmul.allow_fp16_accumulation:
            self._clauses["matmul", "cuda", torch.float16] = "fp16-accumulator"

    def keywords(self, given: dict[str, Any], uses: set[Use]) -> dict[str, Any]:
        """The user's, with the chip and the clauses for a call that runs those operators."""
        own = given.get("contract") or []
        allowed = {self._clauses.get((kind, on.type, dtype), "") for kind, on, dtype in uses} - {""}
        clauses = [*([own] if isinstance(own, str) else own), *sorted(allowed)]
        found = given | {"contract": clauses or None}
        gpu = next((device for _, device, _ in uses if device.type == "cuda"), None)
        if gpu is not None and given.get("arch") is None and given.get("profile") is None:
            found["arch"] = _chip(gpu)
        return found
