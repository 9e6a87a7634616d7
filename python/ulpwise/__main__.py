"""The ulpwise command."""

import os
import sys
from pathlib import Path

from . import _core


def main() -> None:
    program = Path(_core.__file__).parent / "bin" / "ulpwise"
    os.execv(program, ["ulpwise", *sys.argv[1:]])


if __name__ == "__main__":
    main()
