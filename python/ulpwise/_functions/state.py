"""The tensors that outlive a call: inputs, weights, buffers, an optimiser's moments."""

from typing import Any

import torch

from .._trace import Memory, storage_key
from .scope import Scope
from .trees import Function, Path, name_at


class State:
    """What of it a reference uses and writes. Make it before the reference runs."""

    def __init__(self, reference: Function, inputs: dict[str, Any], memory: Memory) -> None:
        self.names: dict[Path, str] = {}
        self.unreached: dict[Path, Any] = {}  # Only the trace has come upon these.
        self.counts: set[Any] = set()  # The names of the plain numbers and flags that it changed.
        self._reference, self._memory = reference, memory
        self.scope = Scope(input=inputs, reference=reference)
        self._views = {path: x.detach() for path, x in self.scope.tensors.items()}
        memory.lasting = {id(x) for x in self.scope.tensors.values()}
        for path, x in self._views.items():
            memory.name({name_at(path[1:]): x})

    def name(self, path: Path) -> str:
        name = name_at(path[1:]) or "tensor"
        while path not in self.names and name in self.names.values():
            name += "_"
        return self.names.setdefault(path, name)

    def name_tensor(self, tensor: Any) -> str:
        tensors = self.scope.tensors | self.unreached
        path = next((path for path, x in tensors.items() if x is tensor), None)
        if path is None:
            path = "unreached", "tensor", len(self.unreached)
            self.unreached[path], self._views[path] = tensor, tensor.detach()
        return self.name(path)

    def _name_used(self) -> None:
        """The inputs, what was read or written, and all that a module would save."""
        used = self._memory.found()
        owner = getattr(self._reference, "__self__", self._reference)
        saved = owner.state_dict(keep_vars=True) if isinstance(owner, torch.nn.Module) else {}
        named, own = set(), {id(x) for x in saved.values()}
        for path, x in self.scope.tensors.items():
            is_gradient = path[-1] == "grad" and path[:-1] in self.names
            is_state = id(x) in own or is_gradient or storage_key(self._views[path]) in used
            if path[0] == "input" or (is_state and id(x) not in named):
                self.name(path)
                named.add(id(x))
        reached = set(map(storage_key, self._views.values()))
        for key, x in used.items():
            if key not in reached:
                self.name_tensor(x)

    def written(self) -> dict[str, Any]:
        """After the reference has run: what it wrote to, replaced or added."""
        self._name_used()
        after = self.scope.now()
        for path in after.tensors:
            if path in after.slots and path not in self._views:
                self.name(path)
        now, found = after.tensors | self.unreached, {}
        for path, name in self.names.items():
            if path in now:
                key, before = storage_key(now[path]), self._views.get(path)
                if before is None or key != storage_key(before) or key in self._memory.changed:
                    found[name] = now[path]
        return found

    def weights(self) -> list[Any]:
        """All of it but the inputs."""
        return [x for path, x in self._views.items() if path in self.names and path[0] != "input"]

    def parameters(self) -> dict[str, Any]:
        named = {name: self.scope.tensors.get(path) for path, name in self.names.items()}
        found = {name: x for name, x in named.items() if isinstance(x, torch.nn.Parameter)}
        return {name: x for name, x in found.items() if self._memory.was_read(x)}

    def before(self, name: str) -> Any:
        """Once it is put back. None for what the reference added."""
        return next(self._views.get(path) for path, own in self.names.items() if own == name)

    def put_back(self) -> None:
        if not self.names:  # The reference raised.
            self._name_used()
        for path, x in self.scope.tensors.items():
            if storage_key(x) != storage_key(self._views[path]):
                x.data = self._views[path]
        self._memory.restore()
        written = {
            id(x) for x in self.scope.tensors.values() if storage_key(x) in self._memory.changed
        }
        self.counts = self.scope.put_back_counts()
        self.scope.put_back(self.names, written)
