"""Every example in the Markdown files runs, and every link leads somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import manual
import pytest
from manual import FENCE, ROOT, blocks_of

PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "*/README.md", "docs/*/*.md")
    for path in ROOT.glob(pattern)
    if not str(path.relative_to(ROOT)).startswith((".", "build"))
)


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    plain = (re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in plain}


def links(page):
    """Each one within the project, as a path and an anchor."""
    for link in re.findall(r"\]\(([^)\s:]+)\)", re.sub(r"`.*?`", "", prose(page))):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES)
def test_its_links_resolve(page):
    broken = [
        f"{os.path.relpath(path, ROOT)}#{anchor}"
        for path, anchor in links(ROOT / page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*/*.md")) - {path for path, _ in links(ROOT / "README.md")} == set()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(ROOT / page)])
def test_its_examples_run(page, build, request, tmp_path):
    if {block.language for block in blocks_of(ROOT / page)} & {"cmake", "cpp"}:
        build = request.getfixturevalue("prefix") / "bin"
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{build}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    words = [sys.executable, manual.__file__, ROOT / page]
    assert subprocess.run(words, cwd=tmp_path, env=os.environ | {"PATH": path}).returncode == 0


@pytest.mark.parametrize("page", PAGES)
def test_no_command_stands_in_an_indented_block(page):
    assert not re.findall(rf"(?m)^\n {{4,}}({manual.COMMAND}.*)", prose(ROOT / page))


@pytest.mark.parametrize(
    "language, text, complaint",
    [
        ("rust", "fn main() {}", "nothing runs"),
        ("cmake", "project(mine)", "nothing runs"),
        ("yaml", "# mine.yaml\ngroups: []", "nothing uses"),
        ("text", "ulpwise run smoke", "nothing runs"),
        ("console", "ulpwise run smoke", "starts with"),
        ("console", "$ false", "exits 1"),
        ("console", "$ true  # fails", "exits 0"),
        ("console", "$ echo PASS 1.5\nFAIL 1.5", "does not print"),
        ("console", "$ echo bf16\nbf32", "does not print"),
        ("console", "$ scripts/absent  # needs a GPU", "there is no"),
        ("python", "pass  # fails", "does not fail"),
        ("cmake", "# From examples/CMakeLists.txt\nproject(other)", "lacks"),
    ],
)
def test_a_block_that_is_wrong_or_never_run_fails(language, text, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("page.md").write_text(f"```{language}\n{text}\n```\n")
    with pytest.raises(AssertionError, match=complaint):
        manual.run_page(Path("page.md"))
