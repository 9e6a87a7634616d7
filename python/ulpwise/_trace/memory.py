"""The recorded graph, and which of its tensors each piece of PyTorch's memory holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from .._arrays import LEAST_BYTES_LEFT, TYPE_NAMES
from .._core import BadInput

if TYPE_CHECKING:
    from .._core import Operator

REALS = {
    getattr(torch, long): short
    for short, long in TYPE_NAMES.items()
    if hasattr(torch, long) and short != "tf32"
}
# Two fp4 codes in a byte, with which PyTorch does no arithmetic.
PACKED = getattr(torch, "float4_e2m1fn_x2", None)
_INTEGERS = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
TYPES = REALS | {getattr(torch, name): name for name in _INTEGERS} | {PACKED: "uint8"}


class CallSite(NamedTuple):
    """An operator as the reference calls it, and where."""

    operator: str
    source: str

    def refuse(self, why: str) -> NoReturn:
        raise BadInput(f"cannot trace {self.operator}, at {self.source}: {why}")


def is_integral(tensor: Any) -> bool:
    return tensor.dtype in TYPES and tensor.dtype not in REALS


def storable(tensor: Any, is_output: bool) -> Any:
    """In a type that the oracle takes, with the same values."""
    tensor = (tensor.view(torch.uint8) if tensor.dtype == PACKED else tensor).contiguous()
    if is_output and (is_integral(tensor) or REALS.get(tensor.dtype) == "e8m0"):
        wide = tensor.double()
        return wide.float() if (wide.abs() < 2**24).all() else wide
    is_taken = tensor.dtype in (*REALS, torch.bool, torch.uint8, torch.int32)
    return tensor if is_taken else tensor.long()


def require_plain(tensor: Any, site: CallSite) -> None:
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        name = type(tensor).__name__
        site.refuse(f"it has a {name}, which runs its own operators; give it plain tensors")
    if tensor.layout != torch.strided:
        site.refuse("it has a sparse tensor; give it a dense one")
    if tensor.is_meta:
        site.refuse("it has a meta tensor, which holds no values; give it a real one")


def storage_key(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def _covers_its_memory(tensor: Any) -> bool:
    if tensor.numel() * tensor.element_size() != tensor.untyped_storage().nbytes():
        return False
    size = 1
    for stride, extent in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if extent != 1 and stride != size:
            return not tensor.numel()
        size *= extent
    return True


def _whole_of(tensor: Any) -> Any:
    """Itself, or else all of its memory as one row."""
    if _covers_its_memory(tensor):
        return tensor
    return tensor.as_strided([tensor.untyped_storage().nbytes() // tensor.element_size()], [1], 0)


def _numbers(sizes: Sequence[int]) -> list[float]:
    return list(map(float, sizes))


@dataclass
class _Block:
    node: int  # The graph's tensor.
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    given: Any = None  # A copy, as long as it holds just what it was given.


class Memory:
    def __init__(self) -> None:
        self.graph: list[Operator] = []
        self.tensors: dict[str, Any] = {}  # That the graph may read.
        self.changed: set[int] = set()
        # Views of what the reference was given, which it wrote before it read anything there.
        self.filled: list[Any] = []
        self.lasting: set[int] = set()  # The identities of the tensors that outlive the call.
        self._count = 0
        self._blocks: dict[int, _Block] = {}
        self._keys: dict[int, Any] = {}  # These keep a key from being used again, but no data.
        self._names: dict[int, str] = {}
        self._outside: dict[int, tuple[Any, str]] = {}
        self._literals: set[int] = set()
        self._read: set[int] = set()

    def add(
        self, rule: str, site: CallSite, arguments: list[Any], *results: tuple[str, tuple[int, ...]]
    ) -> int:
        """Returns its first result."""
        self.graph.append((rule, *site, arguments, list(results)))
        self._count += len(results)
        return self._count - len(results)

    def add_input(self, name: str, tensor: Any) -> int:
        """Under that name, or one like it."""
        if name in self.tensors or name == "formula":
            name = f"{name}_{len(self.tensors)}"
        while name in self.tensors:
            name += "_"
        stays = tensor.is_floating_point() and tensor.nbytes >= LEAST_BYTES_LEFT
        self.tensors[name] = copy = tensor.detach().to(tensor.device if stays else "cpu", copy=True)
        has_ends = is_integral(copy) and copy.numel() and copy.dtype != PACKED
        ends = [float(end) for end in copy.double().aminmax()] if has_ends else []
        # One of another type is refused where it is used.
        result = TYPES.get(copy.dtype, "fp32"), tuple(copy.shape)
        return self.add("input", CallSite(name, ""), [name, *ends], result)

    def name(self, tensors: dict[str, Any]) -> None:
        for name, tensor in tensors.items():
            self._names.setdefault(storage_key(tensor), name)

    def note_literal(self, tensor: Any) -> None:
        """torch.tensor() fills its memory with no operator, and yet it is the reference's own."""
        self._literals.add(storage_key(tensor))

    def found(self) -> dict[int, Any]:
        """The memory that the reference used and did not make."""
        return {key: x for key, (x, _) in self._outside.items() if key not in self._literals}

    def _bind(self, whole: Any, node: int, given: Any = None) -> None:
        key = storage_key(whole)
        if key not in self._keys:
            self._keys[key] = StorageWeakRef(whole.untyped_storage())
        self._blocks[key] = _Block(node, whole.dtype, tuple(whole.shape), whole.stride(), given)

    def take_as_given(self, tensor: Any, name: str) -> None:
        whole = _whole_of(tensor)
        node = self.add_input(name, whole)
        self._bind(whole, node, next(reversed(self.tensors.values())))

    def _block_of(self, tensor: Any) -> _Block:
        key = storage_key(tensor)
        if key not in self._blocks:
            self.take_as_given(tensor, self._names.get(key, "tensor"))
            self._outside[key] = _whole_of(tensor), next(reversed(self.tensors))
        return self._blocks[key]

    def name_of(self, tensor: Any) -> str:
        """In the formula, for one that the reference did not make."""
        self._block_of(tensor)
        return self._outside[storage_key(tensor)][1]

    def was_read(self, tensor: Any) -> bool:
        return storage_key(tensor) in self._read

    def holds(self, tensor: Any) -> bool:
        return storage_key(tensor) in self._blocks

    def is_given(self, tensor: Any) -> bool:
        """No rounding has touched it."""
        return self._block_of(tensor).given is not None

    def is_known(self, tensor: Any) -> bool:
        """Such integers are left to PyTorch, which computes them exactly at their own width."""
        return self.is_given(tensor) and is_integral(tensor)

    def as_given(self, tensor: Any) -> Any:
        copy = self._block_of(tensor).given
        row = copy.as_strided([copy.numel()], [1]).view(tensor.dtype)
        return row.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def about_to_change(self, tensor: Any) -> None:
        self._block_of(tensor)
        self.changed.add(storage_key(tensor))

    def restore(self) -> None:
        """Undoes the writes to what the reference did not make, such as a module's buffers."""
        for key in self.changed & self._outside.keys():
            tensor, name = self._outside[key]
            tensor.data.copy_(self.tensors[name])

    def _view(self, block: _Block, site: CallSite, shape: Any, offset: int, strides: Any) -> int:
        if (shape, strides, offset) == (block.shape, block.strides, 0):
            return block.node
        arguments = [block.node, _numbers(block.strides), float(offset), _numbers(strides)]
        return self.add("view", site, arguments, (TYPES[block.dtype], shape))

    def _as_type_of(self, tensor: Any, site: CallSite) -> _Block:
        block = self._block_of(tensor)
        if not {tensor.dtype, block.dtype} <= TYPES.keys():
            site.refuse(f"ulpwise has no {block.dtype}; use real tensors, such as pairs of them")
        if TYPES[tensor.dtype] == TYPES[block.dtype]:
            return block
        node, shape, strides = block.node, block.shape, block.strides
        if tensor.element_size() != block.dtype.itemsize:
            node = self._view(block, site, (torch.Size(shape).numel(),), 0, (1,))
            shape, strides = (tensor.untyped_storage().nbytes() // tensor.element_size(),), (1,)
        node = self.add("recast", site, [node], (TYPES[tensor.dtype], shape))
        return _Block(node, tensor.dtype, shape, strides)

    def read(self, tensor: Any, site: CallSite) -> int:
        block = self._block_of(tensor)
        self._read.add(storage_key(tensor))
        if tensor.dtype != block.dtype and block.given is not None and block.dtype in TYPES:
            return self.add_input("bits", self.as_given(tensor))
        place = tuple(tensor.shape), tensor.storage_offset(), tensor.stride()
        return self._view(self._as_type_of(tensor, site), site, *place)

    def create(self, tensor: Any, node: int, site: CallSite) -> None:
        if _covers_its_memory(tensor):
            return self._bind(tensor, node)
        whole = _whole_of(tensor)
        self._bind(whole, self.add("convert", site, [0.0], (TYPES[whole.dtype], (whole.numel(),))))
        self.write(tensor, node, site)

    def write(self, tensor: Any, node: int, site: CallSite) -> None:
        if storage_key(tensor) in self._outside and not self.was_read(tensor):
            self.filled.append(tensor)
        if _covers_its_memory(tensor):
            return self._bind(tensor, node)
        old = self._as_type_of(tensor, site)
        place = [_numbers(old.strides), float(tensor.storage_offset()), _numbers(tensor.stride())]
        node = self.add("write", site, [old.node, *place, node], (TYPES[old.dtype], old.shape))
        self._blocks[storage_key(tensor)] = _Block(node, old.dtype, old.shape, old.strides)
