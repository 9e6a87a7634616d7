"""Runs one study, and prints its tables as Markdown.

A study is a module with three functions. `cases(given)` yields each case as a dict of plain values.
`judge(given, **case)` runs in a worker, and returns what it found or yields it a part at a time.
`tables(results)` yields the tables. It may also have `add_options(parser)`.
"""

import argparse
import importlib
import importlib.metadata
import json
import os
import random
import re
import shlex
import signal
import sys
from pathlib import Path
from types import ModuleType

from . import workers
from .tables import LOST, Result, table

STUDIES = {
    "planted": "Planted faults and correct kernels, under ulpwise and the usual tolerances",
    "mutants": "Mechanical changes to other people's Triton kernels (needs a GPU)",
    "bug-search": "Public bugs: whether a search finds each from an ordinary example",
    "bug-causes": "Public bugs: the diagnosis of each beside its true cause",
    "fault-causes": "Public faults in built-in operations: whether one output gives the cause",
    "opinfo": "PyTorch's operators, each against itself",
    "kernelbench": "KernelBench's problems, each against itself",
    "gallery": "Eager, compiled and Liger kernels against 60 references",
    "depth": "How closely deep references are checked",
    "libraries": "Suites on the kernels of PyTorch, cuDNN and cuBLASLt",
    "attention-backward": "The gradients of PyTorch's attention back ends on hard inputs",
    "linear-attention": "fla-core's kernels against its own references",
    "models": "Audits of pretrained language models",
    "gpu-speed": "The time of a verdict at production sizes (needs a GPU)",
    "cpu-speed": "The time of a verdict on one core",
}
PACKAGES = ("torch", "triton", "liger_kernel", "fla-core", "flag_gems", "transformers")


def parser_for(name: str, study: ModuleType) -> argparse.ArgumentParser:
    import torch

    parser = argparse.ArgumentParser(
        f"python -m studies {name}",
        description=study.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--only", default="", metavar="REGEX", help="run the cases whose names contain this")
    add("--sample", type=int, metavar="N", help="run only so many, chosen by the seed")
    add("--list", action="store_true", help="print the names of the cases, and run none")
    add("--seed", type=int, default=0)
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cpu", "cuda"])
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="workers (one a core)")
    add("--threads", type=int, default=1, help="of each worker")
    add("--limit", type=float, metavar="SECONDS", help="stop then, and print what there is")
    add("--case-limit", type=float, default=120, metavar="SECONDS", help="give up on a case then")
    add("--out", type=Path, metavar="FILE", help="write each result here as it comes, in JSON")
    add("--read", type=Path, nargs="+", metavar="FILE", help="print the tables of such files")
    if hasattr(study, "add_options"):
        study.add_options(parser)
    return parser


def machine(device: str) -> str:
    import torch
    import ulpwise

    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [f"{len(os.sched_getaffinity(0))} cores of {names[0] if names else 'a CPU'}"]
    if device == "cuda":
        parts.insert(0, torch.cuda.get_device_name())
        parts.append(f"CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}")
    parts.append(f"ulpwise {ulpwise.__version__}")
    for package in PACKAGES:
        found = importlib.metadata.distributions(name=package)
        parts += [f"{package} {each.version}" for each in found][:1]
    return ", ".join(parts)


def chosen_cases(study: ModuleType, given: argparse.Namespace) -> list[Result]:
    cases = [case for case in study.cases(given) if re.search(given.only, workers.name_of(case))]
    if given.sample and given.sample < len(cases):
        places = random.Random(given.seed).sample(range(len(cases)), given.sample)
        return [cases[place] for place in sorted(places)]
    return cases


def run(study: ModuleType, given: argparse.Namespace, cases: list[Result]) -> list[Result]:
    """The first line describes the run, and the others are its results."""
    command = shlex.join(["python", "-m", "studies", *sys.argv[1:]])
    lines = [{"command": command, "machine": machine(given.device), "cases": len(cases)}]
    with open(given.out or os.devnull, "w") as out:
        print(json.dumps(lines[0]), file=out, flush=True)
        for result in workers.results(study.__name__, given, cases):
            lines.append(result)
            print(json.dumps(result), file=out, flush=True)
            details = " ".join(result.get("details", "").split())[:500]
            words = result["case"], result["outcome"], f"{result['seconds']:.1f} s", details
            print(*words, sep="\t", file=sys.stderr, flush=True)
    return lines


def report(study: ModuleType, lines: list[Result]) -> bool:
    """Whether every case came to an end."""
    runs = [line for line in lines if "command" in line]
    results = [line for line in lines if "command" not in line]
    lost = [each for each in results if each["outcome"] in LOST]
    parts = [f"`{each['command']}` on {each['machine']}." for each in runs]
    if missing := sum(each["cases"] for each in runs) - len(results):
        parts.append(f"PARTIAL: time ran out before {missing} of the cases started.")
    parts += study.tables(results)
    rows = ((each["case"], each["outcome"], each.get("details", "")[:200]) for each in lost)
    parts.append(table(["Not judged", "Why", "Details"], rows))
    print(*filter(None, parts), sep="\n\n")
    return not lost and not missing


def main() -> int:
    name, *words = sys.argv[1:] or [""]
    if name not in STUDIES:
        print("usage: python -m studies NAME [--help]\n")
        print(*(f"{each:20}{description}" for each, description in STUDIES.items()), sep="\n")
        return 0 if name in ("", "-h", "--help") else 2
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # It still prints its tables.
    study = importlib.import_module(f"{__package__}.{name.replace('-', '_')}")
    parser = parser_for(name, study)
    given = parser.parse_args(words)
    if given.read:
        lines = [json.loads(line) for path in given.read for line in path.read_text().splitlines()]
        return 0 if report(study, lines) else 1
    if not (cases := chosen_cases(study, given)):
        parser.error("no case is left to run")
    if given.list:
        print(*map(workers.name_of, cases), sep="\n")
        return 0
    return 0 if report(study, run(study, given, cases)) else 1


if __name__ == "__main__":
    sys.exit(main())
