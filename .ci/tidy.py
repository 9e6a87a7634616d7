"""Runs clang-tidy once over each C++ source that the tests' and the wheel's builds compile."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def commands_in(build: str) -> list[dict[str, str]]:
    return json.loads(Path(build, "compile_commands.json").read_text())


def tidy(source: str) -> bool:
    words = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", "-p", "build/tidy", source]
    run = subprocess.run(words, capture_output=True, text=True)
    if run.returncode != 0:
        print(run.stdout, run.stderr, flush=True)
    return run.returncode == 0


def main() -> int:
    commands = commands_in("build") + commands_in("build-hip/examples")
    commands += [entry for entry in commands_in("build-wheel") if "/_core.dir/" in entry["command"]]
    # The kernels are read as `host` compiles them.
    once = {
        entry["file"]: entry
        for entry in reversed(commands)
        if entry["file"].endswith((".cpp", ".cxx")) and "site-packages" not in entry["file"]
    }
    Path("build/tidy").mkdir(exist_ok=True)
    for_clang = re.sub(
        r" (-fno-(tree-\w+|thread-jumps)|--param=[\w=-]+)", "", json.dumps(list(once.values()))
    )
    Path("build/tidy/compile_commands.json").write_text(for_clang)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(tidy, once))) else 1


if __name__ == "__main__":
    sys.exit(main())
