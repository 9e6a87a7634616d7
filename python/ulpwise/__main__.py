"""The ulpwise command."""

import os
import sys
from pathlib import Path

from . import _core

PROGRAM = Path(_core.__file__).parent / "bin" / "ulpwise"


def main() -> None:
    os.execv(PROGRAM, ["ulpwise", *sys.argv[1:]])


if __name__ == "__main__":
    main()
