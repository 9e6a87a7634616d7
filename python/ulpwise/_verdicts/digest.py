"""A digest of a function and of all that it can be seen to use, so that results are tied to it.

The user's own functions count by their bytecode, and the values that they name by their content.
An installed package counts by its version and its files' times, since it changes only when it is
installed again.
"""

import contextlib
import ctypes
import dis
import functools
import hashlib
import importlib
import os
import re
import site
import sys
import sysconfig
import types
import uuid
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._arrays import to_numpy

# Past so many objects the digest is unique, so that nothing is reused on a guess.
MOST_OBJECTS = 200_000
# Far enough into a package's objects to find the function or the weights that they wrap.
MOST_INSTALLED_DEPTH = 4
CODE_FILES = (".so", ".cubin", ".ptx", ".hsaco", ".co", ".cu", ".hip", ".cpp")
PLAIN = (type(None), bool, int, float, complex, bytes, range, type(...))


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders.append(str(Path(__file__).parents[1]))
    return tuple(os.path.join(folder, "") for folder in folders)


def _file_of(module_name: object) -> str | None:
    module = sys.modules.get(module_name) if isinstance(module_name, str) else None
    return getattr(module, "__dict__", {}).get("__file__")


def is_installed(module_name: object) -> bool:
    file = _file_of(module_name)
    if file is None:
        return str(module_name).partition(".")[0] in sys.stdlib_module_names
    return file.startswith(_installed_folders())


def _codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes_in(constant)


class Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.queue: deque[tuple[Any, int]] = deque()
        self.seen: dict[int, tuple[int, Any]] = {}
        # Of the user's modules, only the attributes that some function names are followed.
        self.modules: list[types.ModuleType] = []
        self.names: set[str] = set()

    def of(self, root: Any) -> str:
        self.queue.append((root, 0))
        followed = set()
        while self.queue:
            if len(self.seen) > MOST_OBJECTS:
                return uuid.uuid4().hex
            self._visit(*self.queue.popleft())
            for module in [] if self.queue else self.modules:
                for name in sorted(self.names & vars(module).keys()):
                    if (id(module), name) not in followed:
                        followed.add((id(module), name))
                        self.queue.append((vars(module)[name], 0))
        return self.hash.hexdigest()

    def _add(self, *facts: object) -> None:
        self.hash.update(repr(facts).encode())

    def _add_file(self, path: str | None) -> None:
        with contextlib.suppress(OSError, ValueError):
            if path and path.startswith(_installed_folders()):
                self._add(os.path.getsize(path), os.path.getmtime(path))
            elif path:
                self.hash.update(Path(path).read_bytes())

    def _add_package(self, module_name: object) -> None:
        package = str(module_name).partition(".")[0]
        self._add(module_name, getattr(sys.modules.get(package), "__dict__", {}).get("__version__"))
        self._add_file(_file_of(package))
        self._add_file(_file_of(module_name))

    def _visit(self, value: Any, depth: int) -> None:
        if isinstance(value, PLAIN):
            self._add(value)
        elif isinstance(value, str | Path):
            self._add(value)
            self._add_file(str(value) if str(value).endswith(CODE_FILES) else None)
        elif id(value) in self.seen:
            self._add(self.seen[id(value)][0])
        else:
            self.seen[id(value)] = len(self.seen), value
            self._add(type(value).__qualname__)
            self.queue.extend(self._parts_of(value, depth))

    def _parts_of(self, value: Any, depth: int) -> list[tuple[Any, int]]:
        parts: list[Any] = []
        if isinstance(value, list | tuple | set | frozenset | dict):
            parts = [*(value.items() if isinstance(value, dict) else value)]
            if isinstance(value, set | frozenset):
                parts.sort(key=repr)
        elif isinstance(value, types.CodeType):
            self._add(value.co_code, value.co_names, value.co_varnames, value.co_argcount)
            parts = [*value.co_consts]
        elif isinstance(value, types.FunctionType):
            parts = self._used_by(value)
            depth = depth if is_installed(value.__globals__.get("__name__")) else 0
        elif isinstance(value, types.ModuleType):
            self._add_module(value)
        elif isinstance(value, types.MethodType):
            parts = [value.__func__, value.__self__]
        elif isinstance(value, functools.partial):
            parts = [value.func, value.args, value.keywords]
        elif isinstance(value, staticmethod | classmethod | property):
            parts = [value.fget if isinstance(value, property) else value.__func__]
        elif isinstance(value, type) and not is_installed(value.__module__):
            members = vars(value).items()
            parts = [*value.__bases__, *(each for each in members if each[0] != "__firstlineno__")]
        elif isinstance(value, type | types.BuiltinFunctionType):
            self._add(value.__qualname__)
            self._add_package(value.__module__)
        elif isinstance(value, ctypes.CDLL):
            self._add_file(value._name)
        elif hasattr(type(value), "__array__"):
            array = to_numpy(value)
            self._add(array.dtype, array.shape)
            self.hash.update(array.tobytes())
        else:
            depth += is_installed(type(value).__module__)
            attributes = getattr(value, "__dict__", None)
            if not attributes:
                self._add(re.sub("0x[0-9a-f]+", "", repr(value)))
            parts = [type(value), attributes if depth <= MOST_INSTALLED_DEPTH else None]
        self._add(len(parts))
        return [(part, depth) for part in parts]

    def _add_module(self, module: types.ModuleType) -> None:
        file = _file_of(module.__name__)
        if is_installed(module.__name__) or (file and not file.endswith(".py")):
            self._add_package(module.__name__)
        else:
            self.modules.append(module)

    def _used_by(self, function: types.FunctionType) -> list[Any]:
        used = [function.__code__, function.__defaults__, function.__kwdefaults__]
        used.append(vars(function).get("__wrapped__"))
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                used.append(cell.cell_contents)
        if is_installed(home := function.__globals__.get("__name__")):
            self._add_package(home)
            return used
        for code in _codes_in(function.__code__):
            self.names.update(code.co_names)
            steps = list(dis.get_instructions(code))
            for index, step in enumerate(steps):
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    used.append(function.__globals__.get(step.argval))
                elif step.opname == "IMPORT_NAME":
                    level, names = (each.argval for each in steps[index - 2 : index])
                    used += self._imported(step.argval, level, names, function.__globals__)
        return used

    @staticmethod
    def _imported(name: str, level: Any, names: Any, scope: dict[str, Any]) -> list[Any]:
        """What an import inside a function will give, once the function runs."""
        try:
            return [importlib.__import__(name, scope, None, names or (), level)]
        except Exception:
            return []


# A kernel that fills a cache or counts its calls is still the same kernel. So the digest that it
# has after a run stands for the one that it had before.
_digest_before: dict[str, str] = {}


@contextlib.contextmanager
def running(code: Any) -> Iterator[str]:
    """Gives the digest for a run of the code, which the block is."""
    digest = digest_of(code)
    digest = _digest_before.get(digest, digest)
    try:
        yield digest
    finally:
        _digest_before[digest_of(code)] = digest


def digest_of(function: Any) -> str:
    # Operators that PyTorch loaded are called by name, so no object leads to their libraries.
    libraries = getattr(getattr(sys.modules.get("torch"), "ops", None), "loaded_libraries", None)
    try:
        return Digest().of([function, libraries])
    except Exception:  # An object that cannot be read is not known to be the same.
        return uuid.uuid4().hex
