import graphlib
import re
from pathlib import Path

ORACLE = Path(__file__).parents[2] / "oracle"


def test_no_part_of_the_oracle_includes_one_that_includes_it():
    """A part is a folder, or a file that stands beside the folders."""
    needs = {}
    for path in ORACLE.rglob("*pp"):
        part = path.relative_to(ORACLE).parts[0].partition(".")[0]
        included = re.findall(r'#include "oracle/(\w+)', path.read_text())
        needs.setdefault(part, set()).update(set(included) - {part})
    order = list(graphlib.TopologicalSorter(needs).static_order())
    assert order.index("numbers") < order.index("formula") < order.index("judge")
