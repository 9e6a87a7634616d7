"""Spawned workers cannot import this file, so the command lives beside it."""

import sys

from ._command import main

sys.exit(main())
