"""python -m ulpwise.judge PROBLEM SOLUTION"""

import sys

from ._command import main

sys.exit(main(sys.argv[1:]))
