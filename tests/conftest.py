import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("ULPWISE_BUILD", ROOT / "build"))


class Program:
    """Runs ulpwise in a folder of the test's own."""

    path = BUILD / "ulpwise"

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *words, status=0, **options):
        done = subprocess.run(
            [self.path, *map(str, words)],
            capture_output=True,
            text=True,
            cwd=self.folder,
            **options,
        )
        assert done.returncode == status, done.stdout[-3000:] + done.stderr
        return done

    def records(self, *words, status=0):
        return [
            json.loads(line) for line in self(*words, "--json", status=status).stdout.splitlines()
        ]

    def refusal(self, *words):
        lines = self(*words, status=2).stderr.splitlines()
        assert len(lines) == 1
        return lines[0]

    def shell(self, line):
        path = f"{self.path.parent}:{os.environ['PATH']}"
        return subprocess.run(
            line,
            shell=True,
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=os.environ | {"PATH": path},
        )


@pytest.fixture
def ulpwise(tmp_path):
    return Program(tmp_path)


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture
def build_plugin(tmp_path):
    def compiled(source, *flags, include=ROOT / "kernels/include", name="mine.so"):
        words = ["cc", "-shared", "-fPIC", f"-I{include}", source, *flags, "-lm"]
        subprocess.run([*words, "-o", tmp_path / name], check=True)
        return f"./{name}"

    return compiled


@pytest.fixture
def outside_data():
    if not os.environ.get("ULPWISE_TEST_DATA"):
        pytest.skip("ULPWISE_TEST_DATA names no folder of outside captures and sources")
    return Path(os.environ["ULPWISE_TEST_DATA"])
