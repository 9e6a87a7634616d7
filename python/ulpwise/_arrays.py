"""Arrays of any framework as NumPy arrays on the host, and back. No value is converted."""

import ctypes
import sys
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._core import BadInput
from ._windows import untouched_zeros, windows_of

Array = NDArray[Any]
Memory = tuple[str, list[int], list[int], int]

# On a GPU. A smaller array is copied in about the time that asking for a page of it takes.
LEAST_BYTES_LEFT = 2**20

# NumPy, ml_dtypes and PyTorch agree on these names.
TYPE_NAMES = {
    "fp64": "float64",
    "fp32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "e2m3": "float6_e2m3fn",
    "e3m2": "float6_e3m2fn",
    "e2m1": "float4_e2m1fn",
    "e8m0": "float8_e8m0fnu",
    "tf32": "float32",
}


def long_name(type_name: str) -> str:
    return TYPE_NAMES.get(type_name, type_name)


def numpy_type(type_name: str) -> np.dtype[Any]:
    name = long_name(type_name)
    return np.dtype(getattr(ml_dtypes, name, name))


def _unpacked(pairs: Array) -> Array:
    """Two fp4 numbers to a byte, the low one first, along the axis that is dense in memory."""
    pairs = np.atleast_1d(pairs)
    axis = max(range(pairs.ndim), key=lambda i: (pairs.strides[i] == 1, i))
    shape = (*pairs.shape[:axis], 2 * pairs.shape[axis], *pairs.shape[axis + 1 :])
    return np.stack([pairs & 15, pairs >> 4], axis + 1).reshape(shape).view(numpy_type("e2m1"))


def synchronise() -> None:
    """Waits for every stream of each GPU that PyTorch uses."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return
    for device in range(torch.cuda.device_count()):
        if torch._C._cuda_hasPrimaryContext(device):
            torch.cuda.synchronize(device)


def to_numpy(value: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        tensor = value.detach().resolve_neg().cpu()
        name = str(tensor.dtype).removeprefix("torch.")
        if name == "float4_e2m1fn_x2":
            return _unpacked(tensor.view(torch.uint8).numpy())
        if hasattr(ml_dtypes, name):
            bits = tensor.view(torch.int16 if tensor.element_size() == 2 else torch.uint8)
            return np.asarray(bits.numpy()).view(numpy_type(name))
        value = tensor.numpy()
    elif type(value).__module__.startswith("cupy"):
        value.device.synchronize()
        value = value.get()
    array = np.asarray(value)
    if array.dtype.byteorder == ">" or any(step % array.itemsize for step in array.strides):
        return array.astype(array.dtype.newbyteorder("="), order="C")
    return array


def memory_of(name: str, array: Array) -> Memory:
    if array.dtype.kind in "OSU":
        raise BadInput(f"'{name}' is not an array of numbers")
    strides = [step // array.itemsize for step in array.strides]
    return array.dtype.name, list(array.shape), strides, array.ctypes.data


def span_of(memory: Memory) -> int:
    """Elements from the first to the last, gaps included."""
    _, shape, strides, _ = memory
    if 0 in shape:
        return 0
    return 1 + sum((extent - 1) * step for extent, step in zip(shape, strides, strict=True))


def flat_array(memory: Memory) -> Array:
    """The memory itself, gaps included."""
    dtype = numpy_type(memory[0])
    raw = (ctypes.c_char * (span_of(memory) * dtype.itemsize)).from_address(memory[3])
    return np.frombuffer(memoryview(raw).cast("B") if len(raw) else b"", np.uint8).view(dtype)


def strided(flat: Array, memory: Memory) -> Array:
    _, shape, strides, _ = memory
    steps = [step * flat.itemsize for step in strides]
    return np.ndarray(shape, flat.dtype, flat.view(np.uint8), strides=steps)


def type_for(framework: str, type_name: str) -> Any:
    """None where the framework has no such type, or would convert it."""
    if framework == "torch":
        return getattr(__import__("torch"), long_name(type_name), None)
    dtype = numpy_type(type_name)
    if framework == "jax" and type_name in TYPE_NAMES:
        jax = __import__("jax")
        if not hasattr(jax.numpy, dtype.name) or jax.dtypes.canonicalize_dtype(dtype) != dtype:
            return None
    return dtype


class InputCopy:
    """An input for a kernel, with the same strides, and the same poison in its gaps."""

    def __init__(self, framework: str, device: str, memory: Memory) -> None:
        flat = flat_array(memory)
        self.original = flat.view(np.uint8)
        self.windows = windows_of(memory[1], memory[2], flat.itemsize, 0, flat.nbytes)
        self.bytes: Any
        if framework == "torch" and device != "cpu":
            torch = __import__("torch")
            self.bytes = torch.empty(flat.nbytes, dtype=torch.uint8, device=device)
            for window in self.windows:
                window.of(self.bytes).copy_(torch.from_numpy(window.of(self.original)))
        elif len(self.windows) <= 1:
            self.bytes = self.original.copy()
        else:
            self.bytes = untouched_zeros(flat.nbytes)
            for window in self.windows:
                window.of(self.bytes)[...] = window.of(self.original)
        self.array = self._view(framework, device, memory)

    def _view(self, framework: str, device: str, memory: Memory) -> Any:
        dtype = type_for(framework, memory[0])
        if framework == "torch":
            torch = __import__("torch")
            if not self.windows:
                return torch.empty(memory[1], dtype=dtype, device=device)
            return torch.as_tensor(self.bytes).view(dtype).as_strided(*memory[1:3])
        array = strided(self.bytes.view(dtype), memory)
        return __import__("jax").numpy.asarray(array) if framework == "jax" else array

    def write_back(self) -> None:
        """Lets the runner's guards see what the kernel wrote."""
        for window in self.windows:
            now, before = to_numpy(window.of(self.bytes)), window.of(self.original)
            if not np.array_equal(now, before):
                before[...] = now
