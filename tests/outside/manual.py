"""Runs the code blocks of a page, top to bottom, in the current folder: python manual.py PAGE

CONTRIBUTING.md says how to write a block.
"""

import ast
import contextlib
import io
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^( *)```(\S*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
NOT_RUN = re.compile(r"(#|//) (needs \w|takes minutes)")
COMMAND = r"(\$ |\w+=\S+ |(ulpwise|python|pytest|pip|cmake|ctest) |(\.ci|scripts|build)/\S+( |$))"
NUMBER = r"(?<![\w.])-?(?:0x[\da-f.]+p[-+]\d+|\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?)"


@dataclass
class Block:
    language: str
    text: str
    line: int

    @property
    def heading(self) -> str:
        """Its first line, after any #! line."""
        return re.sub(r"\A#!.*\n", "", self.text).partition("\n")[0]

    @property
    def file(self) -> str | None:
        named = re.fullmatch(r"(?:#|//) ([\w-]+\.\w+)", self.heading)
        return named[1] if named else None


def blocks_of(page: Path) -> list[Block]:
    text = page.read_text()
    return [
        Block(
            found[2],
            re.sub(rf"(?m)^{found[1]}", "", found[3]),
            text.count("\n", 0, found.start()) + 1,
        )
        for found in FENCE.finditer(text)
    ]


def shell(command: str, status: int = 0) -> str:
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, f"{command}\nexits {done.returncode}:\n{done.stdout[-4000:]}"
    return done.stdout


def check_sample(sample: str, printed: str) -> None:
    """Its lines must be printed in that order. Numbers may differ, and ... is any text."""
    rest = iter(printed.splitlines())
    for line in filter(None, map(str.strip, sample.splitlines())):
        pieces = re.split(rf"(\.\.\.|\s+|{NUMBER})", line)
        pattern = "".join(
            (".*" if piece == "..." else r"\s+" if piece.isspace() else NUMBER)
            if index % 2
            else re.escape(piece)
            for index, piece in enumerate(pieces)
        )
        assert line == "..." or any(re.search(pattern, each) for each in rest), (
            f"it does not print\n{line}\nbut\n{printed[-6000:]}"
        )


def parse(language: str, text: str) -> None:
    if language == "python":
        ast.parse(text)
    elif language == "yaml":
        yaml.safe_load(text)
    elif language == "cpp":
        compile_cpp(text, "-fsyntax-only")
    else:
        assert language == "bash", f"nothing parses {language}"
        subprocess.run(["bash", "-n"], input=text, text=True, check=True)
        for path in re.findall(
            r"(?<![\w.-])(?:\.ci|scripts|studies|tests|examples)/[\w./-]+", text
        ):
            assert (ROOT / path).exists() or f"build/{path}" in text, f"there is no {path}"


def compile_cpp(text: str, flags: str) -> None:
    """With the copy of ulpwise that is on the PATH."""
    Path("example.cpp").write_text(text)
    prefix = Path(shell("command -v ulpwise").strip()).parents[1]
    shell(f"c++ -std=c++20 -I{prefix}/include example.cpp {flags.format(prefix=prefix)}")


def run_cpp(text: str) -> str:
    if "int main(" not in text:
        compile_cpp(text, "-fsyntax-only")
        return ""
    libraries = "-lulpwise_reports -lulpwise_oracle -lmpfr -lgmp -lfmt -fopenmp"
    compile_cpp(text, f"-o example -L{{prefix}}/lib -L{{prefix}}/lib64 {libraries}")
    return shell("./example")


def run_python(block: Block, names: dict[str, object]) -> str:
    path = Path(f"example_{block.line}.py").absolute()
    path.write_text(block.text)
    must_fail = "# fails" in block.text
    if "def test_" in block.text:
        return shell(f"pytest -q {path.name}", int(must_fail))
    names["__file__"] = str(path)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(compile(block.text, path, "exec"), names)
        except AssertionError as failure:
            if not must_fail:
                raise
            print(failure)
        else:
            assert not must_fail, "it does not fail"
    return printed.getvalue()


def run_console(text: str) -> str | None:
    before, *commands = re.split(r"(?m)^\$ ", text)
    assert not before, "a command starts with '$ '"
    printed = None
    for each in commands:
        command, sample = re.split(r"(?<!\\)\n", each, maxsplit=1)
        if NOT_RUN.search(command):
            parse("bash", command)
            printed = None
            continue
        failure = 8 if command.startswith("ctest") else 1
        printed = shell(command, failure if "# fails" in command else 0)
        print(f"$ {command}\n{printed}", flush=True)
        check_sample(sample, printed)
    return printed


def check_excerpt(block: Block, source: Path) -> None:
    rest = map(str.strip, source.read_text().splitlines())
    for line in map(str.strip, block.text.splitlines()[1:]):
        assert line in ("", "// ...", "# ...") or line in rest, f"{source} lacks: {line}"


def run_block(block: Block, others: list[Block], names: dict[str, object]) -> str | None:
    """What it prints, or None if it is not run."""
    if excerpt := re.fullmatch(r"(?:#|//) From (\S+)", block.heading):
        check_excerpt(block, ROOT / excerpt[1])
    elif block.file:
        use = "$ cmake " if block.file == "CMakeLists.txt" else block.file
        assert any(use in each.text for each in others), f"nothing uses {block.file}"
        Path(block.file).write_text(block.text)
    elif block.language == "console":
        return run_console(block.text)
    elif NOT_RUN.search(block.heading):
        parse(block.language, block.text)
    elif block.language == "python":
        printed = run_python(block, names)
        print(printed, flush=True)
        return printed
    else:
        assert block.language == "cpp", f"nothing runs this block of '{block.language}'"
        return run_cpp(block.text)
    return None


def run_page(page: Path) -> None:
    blocks = blocks_of(page)
    names: dict[str, object] = {"__name__": "__main__"}
    printed = None
    for block in blocks:
        print(f"{page}:{block.line}", flush=True)
        if block.language != "text":
            printed = run_block(block, [each for each in blocks if each is not block], names)
            continue
        assert not re.match(COMMAND, block.text), "nothing runs a command in a block of text"
        if printed is not None and block.text.startswith(("PASS", "FAIL", "INCONCLUSIVE")):
            check_sample(block.text, printed)


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
