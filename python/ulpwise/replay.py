"""Runs a replay line: python -m ulpwise.replay ORIGIN:KERNEL --key value ...

ORIGIN is a module, a script, or a pytest test as FILE::TEST. A script or a test is run until it
hands the kernel to ulpwise. KERNEL#2 is the second kernel of that name which it hands over.
"""

import contextlib
import importlib
import io
import shlex
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from . import _suites
from ._core import BadInput
from ._kernels.adapter import Adapter
from ._kernels.kernel import Kernel
from ._kernels.origin import Run, function_name, ordinal_of
from ._verdicts.results import Results


def keywords_in(words: list[str]) -> dict[str, str]:
    keywords: dict[str, str] = {}
    key = None
    for word in words:
        if word.startswith("--"):
            flag, _, value = word[2:].partition("=")
            key = flag.replace("-", "_")
            if key in keywords:
                raise BadInput(f"--{flag} is given more than once")
            keywords[key] = value or "true"
        elif key is None:
            raise BadInput(f"expected a flag, not {word!r}")
        else:
            keywords[key], key = word, None
    return keywords


class Replayed(KeyboardInterrupt):
    """Ends the script or the test. pytest lets only an interrupt through."""


class Replay:
    def __init__(self, kernel: str, keywords: dict[str, str]) -> None:
        self.name, _, ordinal = kernel.partition("#")
        self.ordinal = ordinal or "1"
        self.arguments = shlex.split(keywords.pop("arguments", ""))
        self.keywords = keywords
        self.stdout = sys.stdout
        self.module: ModuleType | None = None
        self.outcome: Results | BadInput | None = None

    def run(self, subject: Kernel | Run) -> None:
        _suites.interception = None
        try:
            with contextlib.redirect_stdout(self.stdout):
                if isinstance(subject, Kernel):
                    # A built-in suite gives every kernel its schedules.
                    unused = dict.fromkeys(Adapter(subject).settings_not_taken(self.keywords))
                    self.outcome = _suites.run_suite(subject, **self.keywords | unused)
                elif subject.again is not None:
                    self.outcome = subject.again(self.keywords)
        except BadInput as error:
            self.outcome = error
        raise Replayed

    def run_if_defined(self) -> None:
        subject = getattr(self.module, self.name, None)
        if isinstance(subject, Kernel) and self.ordinal == "1":
            self.run(subject)

    def intercept(self, subject: Kernel | Run, keywords: dict[str, Any]) -> dict[str, Any]:
        if function_name(subject) == self.name and str(ordinal_of(subject)) == self.ordinal:
            self.run(subject)
        self.run_if_defined()
        # A run that comes first is made, since what follows may need it, but keeps no files.
        return keywords | dict.fromkeys(("out", "resume", "save_failures"))

    def execute(self, file: Path, as_main: bool) -> None:
        packages: list[str] = []
        while (file.parents[len(packages)] / "__init__.py").exists():
            packages.append(file.parents[len(packages)].name)
        sys.path[:0] = [str(file.parent), str(file.parents[len(packages)])]
        sys.argv = [str(file), *self.arguments]
        self.module = ModuleType("__main__" if as_main else "_replayed")
        self.module.__file__, self.module.__package__ = str(file), ".".join(reversed(packages))
        sys.modules[self.module.__name__] = self.module
        exec(compile(file.read_bytes(), file, "exec"), vars(self.module))

    def follow(self, origin: str) -> None:
        if "::" in origin:
            import pytest

            pytest.main([origin, "-o", "addopts=", "-p", "no:cacheprovider", "--capture=no"])
        elif Path(origin).is_file():
            # Its main part is run only if the kernel is made there.
            for as_main in (False, True):
                with contextlib.suppress(SystemExit):
                    self.execute(Path(origin).absolute(), as_main)
                self.run_if_defined()
        elif origin:
            self.module = importlib.import_module(origin)
            self.run_if_defined()


def main(words: list[str]) -> int:
    origin, _, kernel = (words[0] if words else "").rpartition(":")
    printed = io.StringIO()
    try:
        replay = Replay(kernel, keywords_in(words[1:]))
        _suites.interception = replay.intercept
        with contextlib.suppress(Replayed), contextlib.redirect_stdout(printed):
            replay.follow(origin)
        if not isinstance(replay.outcome, Results):
            raise replay.outcome or BadInput(f"found no kernel {kernel!r} in {origin!r}")
    except Exception as error:
        cause = error if isinstance(error, BadInput) else f"{origin}: {error!r}"
        print(f"{printed.getvalue()}ulpwise: {cause}", file=sys.stderr)
        return 2
    finally:
        _suites.interception = None
    print(*replay.outcome.verdicts, replay.outcome.summary, sep="\n")
    return replay.outcome.exit_status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
