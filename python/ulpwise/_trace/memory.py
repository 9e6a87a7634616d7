"""What each piece of PyTorch's memory holds. Views and writes follow from strides alone."""

from dataclasses import dataclass
from typing import Any

from .indices import Index, Place, offset_of, place_of
from .operators import Site
from .steps import Step, all_of, where
from .symbolic import Symbolic, derived, stored


def is_integral(tensor: Any) -> bool:
    return not (tensor.dtype.is_floating_point or tensor.dtype.is_complex)


def _covers_its_memory(tensor: Any) -> bool:
    dims = sorted((stride, n) for stride, n in zip(tensor.stride(), tensor.shape, strict=True))
    size = 1
    for stride, extent in dims:
        if extent != 1 and stride != size:
            return False
        size *= extent
    return bool(size * tensor.element_size() == tensor.untyped_storage().nbytes())


def whole_of(tensor: Any) -> Any:
    """Itself, or else all of its memory as one row."""
    if _covers_its_memory(tensor):
        return tensor
    return tensor.as_strided([tensor.untyped_storage().nbytes() // tensor.element_size()], [1], 0)


@dataclass
class _Block:
    tensor: Any  # Keeps the memory from being used again.
    contents: Symbolic
    strides: tuple[int, ...]


def storage_key(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


class Memory:
    def __init__(self) -> None:
        self.tensors: dict[str, Any] = {}  # That the formula may read.
        self._blocks: dict[int, _Block] = {}
        self._names: dict[int, str] = {}
        self._outside: dict[int, tuple[Any, str]] = {}
        self._literals: set[int] = set()
        self._read: set[int] = set()
        self.changed: set[int] = set()
        # Views that were written before anything in their memory was read.
        self.filled: list[Any] = []

    def name(self, tensors: dict[str, Any]) -> None:
        for name, tensor in tensors.items():
            self._names.setdefault(storage_key(tensor), name)

    def note_literal(self, tensor: Any) -> None:
        """torch.tensor() fills its memory with no operator, and yet it is the reference's own."""
        self._literals.add(storage_key(tensor))

    def found(self) -> dict[int, Any]:
        """The memory that the reference used and did not make."""
        return {key: x for key, (x, _) in self._outside.items() if key not in self._literals}

    def add_input(self, name: str, tensor: Any) -> Symbolic:
        """Under that name, or one like it."""
        taken = {*self.tensors, "formula"}
        name = next(
            n for i in range(len(taken) + 1) if (n := f"{name}_{i}" if i else name) not in taken
        )
        self.tensors[name] = copy = tensor.detach().to("cpu", copy=True).contiguous()
        contents = stored(name, tensor.shape, tensor.dtype)
        contents.known = copy if is_integral(tensor) else None
        return contents

    def take_as_given(self, tensor: Any, name: str) -> None:
        whole = whole_of(tensor)
        self._blocks[storage_key(tensor)] = _Block(
            whole, self.add_input(name, whole), whole.stride()
        )

    def _block_of(self, tensor: Any) -> _Block:
        key = storage_key(tensor)
        if key not in self._blocks:
            self.take_as_given(tensor, self._names.get(key, "tensor"))
            self._outside[key] = whole_of(tensor), next(reversed(self.tensors))
        return self._blocks[key]

    def name_of(self, tensor: Any) -> str:
        """In the formula, for one that the reference did not make."""
        self._block_of(tensor)
        return self._outside[storage_key(tensor)][1]

    def was_read(self, tensor: Any) -> bool:
        return storage_key(tensor) in self._read

    def holds(self, tensor: Any) -> bool:
        return storage_key(tensor) in self._blocks

    def is_known(self, tensor: Any) -> bool:
        return self._block_of(tensor).contents.known is not None

    def about_to_change(self, tensor: Any) -> None:
        self._block_of(tensor)
        self.changed.add(storage_key(tensor))

    def restore(self) -> None:
        """Undoes the writes to what the reference did not make, such as a module's buffers."""
        for key in self.changed & self._outside.keys():
            tensor, name = self._outside[key]
            tensor.data.copy_(self.tensors[name])

    def read(self, tensor: Any, site: Site) -> Symbolic:
        block = self._block_of(tensor)
        self._read.add(storage_key(tensor))
        contents, strides = block.contents, block.strides
        if tensor.dtype != block.tensor.dtype:
            if contents.known is None or not is_integral(tensor):
                site.refuse(f" on the bits of {block.tensor.dtype} as {tensor.dtype}")
            return self.add_input("integers", tensor)
        if (tuple(tensor.shape), tensor.stride()) == (contents.shape, strides):
            return contents
        own, first = tensor.stride(), tensor.storage_offset()
        view = contents.moved(
            tensor.shape, lambda at: place_of(offset_of(at, own) + first, contents.shape, strides)
        )
        view.known = contents.known
        return view

    def create(self, tensor: Any, contents: Symbolic, site: Site) -> None:
        if _covers_its_memory(tensor):
            self._blocks[storage_key(tensor)] = _Block(tensor, contents, tensor.stride())
            return
        whole = whole_of(tensor)
        gaps = Symbolic(tuple(whole.shape), whole.dtype, lambda _: Index().step())
        self._blocks[storage_key(tensor)] = _Block(whole, gaps, whole.stride())
        self.write(tensor, contents, site)

    def write(self, tensor: Any, contents: Symbolic, site: Site) -> None:
        block = self._block_of(tensor)
        old, old_strides = block.contents, block.strides
        if tensor.dtype != block.tensor.dtype:
            site.refuse(f" on the bits of {block.tensor.dtype} as {tensor.dtype}")
        if storage_key(tensor) not in self._read:
            self.filled.append(tensor)
        if _covers_its_memory(tensor):
            block.contents, block.strides = contents, tensor.stride()
            return
        shape, strides, first = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        dims = sorted((d for d, n in enumerate(shape) if n > 1), key=lambda d: -strides[d])
        corner = place_of(Index(first), old.shape, old_strides)

        def element(place: Place) -> Step:
            rest = offset_of([at - i for at, i in zip(place, corner, strict=True)], old_strides)
            own, conditions = [Index()] * len(shape), []
            for dim in dims:
                index, rest = divmod(rest, strides[dim])
                own[dim] = index.clamped(shape[dim])
                conditions.append(index.is_within(shape[dim]))
            return where(all_of([*conditions, rest.is_within(1)]), contents.at(own), old.at(place))

        block.contents = new = derived(old, element, old, contents)
        new.name, new.strides = f"{site.operator} ({site.source})", old_strides
        new.parts = [(old, 0, old_strides), (contents, first, strides)]
