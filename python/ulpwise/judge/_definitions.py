"""SOL-ExecBench and FlashInfer-Bench: a definition, its workloads and a solution, in JSON."""

import argparse
import importlib
import json
import math
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from .._core import BadInput
from ._problem import Function, Workload, device, module_in

Json = dict[str, Any]

# A workload says only "random", and the harnesses tell an input's domain by its name.
_DOMAINS: dict[str, Function] = {
    r"(.*_)?(rstd|std|var|variance)\d*": lambda x: x.abs() + 0.1,
    r"(attn|attention|routing)_weights|probs": lambda x: x.softmax(-1),
    r"A|A_log|g": lambda x: -x.abs(),
    r"A_cumsum": lambda x: (-x.abs() / 16).cumsum(-1),
    r"(x|text|drop|aspect_ratio)_mask": lambda x: (x > 0).float(),
}


def _dtype_of(tensor: Json) -> Any:
    return getattr(torch, tensor["dtype"].replace("e2m1fn_x2", "e2m1").replace("e2m1", "e2m1fn_x2"))


def _random(name: str, shape: list[int], dtype: Any) -> tuple[Any, bool]:
    """The tensor, and whether it has a domain that other values might leave."""
    if dtype == torch.float4_e2m1fn_x2:
        return torch.randint(256, shape, dtype=torch.uint8).view(dtype), True
    if not dtype.is_floating_point:
        low, high = {torch.bool: (0, 2), torch.int8: (-128, 128)}.get(dtype, (-1024, 1024))
        return torch.randint(low, high, shape, dtype=dtype), True
    x = torch.randn(shape, device=device())
    if dtype.itemsize == 1:
        return x.clamp(-2, 2).to(dtype), False
    if name in ("attention_mask", "causal_mask"):
        is_square = x.ndim > 1 and shape[-1] == shape[-2]
        lowest = torch.full_like(x, torch.finfo(dtype).min, dtype=dtype)
        return lowest.triu(1) if is_square else (x > 0).to(dtype), True
    for names, to_domain in _DOMAINS.items():
        if re.fullmatch(names, name):
            return to_domain(x).to(dtype), name != "A"  # That is also any matrix.
    if x.ndim > 1 and re.search(r"(weight|proj)s?\d*$", name):
        x /= math.sqrt(shape[-1])
    return x.to(dtype), False


def _workloads_file(definition: Path) -> Path:
    """Beside it, or at its place in the trace set's tree of workloads."""
    places = [definition.with_name("workload.jsonl")] + [
        folder.with_name("workloads") / definition.relative_to(folder).with_suffix(".jsonl")
        for folder in definition.parents
        if folder.name == "definitions"
    ]
    if not (found := [place for place in places if place.is_file()]):
        raise BadInput(f"there is no {' or '.join(map(str, places))}; give --workloads")
    return found[0]


def _is_for_tvm(spec: Json) -> bool:
    """It is FlashInfer-Bench's default binding."""
    return spec.get("language") in ("cuda", "cpp") and spec.get("binding") != "torch"


def _entry_point(spec: Json, files: list[Path], folder: Path) -> Any:
    file, symbol = spec["entry_point"].split("::")
    if file.endswith(".py"):  # Its files import each other as modules, or as parts of a package.
        sys.path[:0] = [str(folder), str(folder.parent)]
        parts = folder.name, *Path(file).with_suffix("").parts
        return getattr(importlib.import_module(".".join(parts)), symbol)
    sources = [str(path) for path in files if path.suffix in (".cu", ".cpp", ".cc", ".cxx", ".c")]
    in_cuda = [path for path in sources if path.endswith(".cu")]
    cutlass = os.environ.get("CUTLASS_DIR", "/usr/local/cutlass")
    includes = [str(folder), f"{cutlass}/include", f"{cutlass}/tools/util/include"]
    if _is_for_tvm(spec):
        library = importlib.import_module("tvm_ffi.cpp").build(
            "solution",
            cpp_files=[path for path in sources if path not in in_cuda],
            cuda_files=in_cuda,
            extra_include_paths=includes,
            extra_ldflags=["-lcuda", "-lcublas"] if in_cuda else [],
            build_directory=str(folder),
        )
        return getattr(importlib.import_module("tvm_ffi").load_module(library), symbol)
    usual = {"cuda_cflags": ["-O3", "--use_fast_math"], "ld_flags": ["-lcuda"]}
    flags = {} if (given := spec.get("compile_options")) is None else usual | given
    extension = importlib.import_module("torch.utils.cpp_extension").load(
        "benchmark_kernel",
        sources,
        extra_cflags=flags.get("cflags"),
        extra_cuda_cflags=flags.get("cuda_cflags"),
        extra_ldflags=flags.get("ld_flags"),
        extra_include_paths=includes,
        build_directory=str(folder),
    )
    return getattr(extension, symbol)


class DefinedProblem:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        if options.dtype or options.eval or options.keep_weights:
            raise BadInput("--dtype, --eval and --keep-weights are for KernelBench's modules")
        path = options.problem.absolute()
        path = path / "definition.json" if path.is_dir() else path
        self.definition: Json = json.loads(path.read_text())
        self.file, self.seed = (options.workloads or _workloads_file(path)).absolute(), options.seed
        lines = [json.loads(line) for line in self.file.read_text().splitlines() if line.strip()]
        self.listed = [line.get("workload", line) for line in lines]
        self.listed = [each for each in self.listed if options.workload in (None, each["uuid"])]
        if not self.listed:
            raise BadInput(f"{self.file} has no workload {options.workload or ''}".rstrip())
        (scratch / "reference.py").write_text(self.definition["reference"])
        self.module = module_in(scratch / "reference.py", "judged_reference")
        self.folder = scratch / "judged_package"
        self._unpack(options.solution)
        self.axes: dict[str, int] = {}  # Of the workload in hand.

    def _unpack(self, path: Path) -> None:
        solution = json.loads(path.read_text())
        self.spec, self.files = solution["spec"], []
        if _is_for_tvm(self.spec):
            importlib.import_module("tvm_ffi")  # To lack it is no fault of the solution's.
        for source in solution["sources"]:
            file = self.folder / source["path"]
            if not file.resolve().is_relative_to(self.folder.resolve()):
                raise BadInput(f"the source {source['path']} lies outside the solution")
            file.parent.mkdir(parents=True, exist_ok=True)
            beside = path.parent / source["path"]
            file.write_text(source["content"] if "content" in source else beside.read_text())
            self.files.append(file)

    def _in_order(self, result: Any) -> Any:
        """As the harnesses take a result: by the outputs' names, and a number as a tensor."""
        outputs = self.definition["outputs"]
        if isinstance(result, Mapping):
            result = [result.get(name) for name in outputs]
        values = result if isinstance(result, tuple | list) else [result]
        if len(values) != len(outputs):
            return result
        return [
            torch.tensor(y, dtype=_dtype_of(kind)) if isinstance(y, int | float) else y
            for y, kind in zip(values, outputs.values(), strict=True)
        ]

    @property
    def reference(self) -> Function:
        run, in_order = self.module.run, self._in_order

        def reference(*inputs: Any) -> Any:
            return in_order(run(*inputs))

        vars(reference)["__wrapped__"] = run  # Its parameters name the inputs.
        return reference

    def solution(self) -> Function:
        function = _entry_point(self.spec, self.files, self.folder)
        # SOL-ExecBench hands over zeros, which a solution may add to.
        allocate = torch.zeros if "languages" in self.spec else torch.empty

        def solution(*inputs: Any) -> Any:
            if not self.spec.get("destination_passing_style", True):
                return self._in_order(function(*inputs))
            axes = dict(self.axes)
            for x, kind in zip(inputs, self.definition["inputs"].values(), strict=True):
                axes |= zip(kind["shape"] or [], getattr(x, "shape", ()), strict=False)
            outputs = [
                allocate(self._shape_of(kind, axes), dtype=_dtype_of(kind), device=device())
                for kind in self.definition["outputs"].values()
            ]
            function(*inputs, *outputs)
            return outputs

        return solution

    @staticmethod
    def _shape_of(kind: Json, axes: dict[str, int]) -> list[int]:
        return [int(axis) if axis.isdigit() else axes[axis] for axis in kind["shape"] or []]

    def _stored(self, given: Json) -> Any:
        """Its path starts at the root of the trace set."""
        places = [folder / given["path"] for folder in (*self.file.parents, Path.cwd())]
        if not (found := [place for place in places if place.is_file()]):
            raise BadInput(f"no folder above {self.file} holds {given['path']}")
        return importlib.import_module("safetensors.torch").load_file(found[0])[given["tensor_key"]]

    def _workload(self, listed: Json) -> Workload:
        described, given = self.definition["axes"], listed["inputs"]
        self.axes = {n: each["value"] for n, each in described.items() if each["type"] == "const"}
        self.axes |= listed["axes"]
        relations = list(self.definition.get("constraints") or [])
        for name, axis in described.items():
            if axis["type"] == "expr":
                self.axes[name] = int(eval(axis["expression"], dict(self.axes)))
                relations.append(axis["expression"])
        inputs = {name: each["value"] for name, each in given.items() if each["type"] == "scalar"}
        if maker := self.definition.get("custom_inputs_entrypoint"):
            inputs = (
                getattr(self.module, maker)(self.axes | inputs, torch.device(device())) | inputs
            )
        fixed = []
        for name, kind in self.definition["inputs"].items():
            if given.get(name, {}).get("type") == "safetensors":
                inputs[name] = self._stored(given[name])
            elif name not in inputs:
                x, has_domain = _random(name, self._shape_of(kind, self.axes), _dtype_of(kind))
                inputs[name] = x.item() if kind["shape"] is None else x
                fixed += [name] if has_domain and kind["shape"] is not None else []
        inputs = {name: inputs[name] for name in self.definition["inputs"]}
        tensors = {name: x.to(device()) for name, x in inputs.items() if torch.is_tensor(x)}
        varying = listed["axes"].keys() - set(re.findall(r"\w+", " ".join(relations)))
        shapes = {name: self.definition["inputs"][name]["shape"] or [] for name in tensors}
        free = {n: " ".join(a if a in varying else "_" for a in axes) for n, axes in shapes.items()}
        return Workload(listed["uuid"], inputs | tensors, free, fixed)

    def workloads(self) -> Iterator[Workload]:
        for listed in self.listed:
            torch.manual_seed(self.seed)
            yield self._workload(listed)
