import subprocess

import pytest


@pytest.fixture(scope="session")
def prefix(build, tmp_path_factory):
    """A copy that was installed and then moved."""
    folder = tmp_path_factory.mktemp("installed")
    words = ["cmake", "--install", build, "--prefix", folder / "first"]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    return (folder / "first").rename(folder / "moved")
