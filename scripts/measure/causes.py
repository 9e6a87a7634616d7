"""Diagnoses faults that were drawn from public bug reports, and counts how often it is right.

python scripts/measure/causes.py first|second|third [--show]

faults/labels.tsv is model-labelled: it says whether a fault's first cause is right. A cause that
has no label is an error, and is never counted as right.
"""

import collections
import csv
import runpy
import sys
from pathlib import Path

import ulpwise

FOLDER = Path(__file__).parent / "faults"
DESCRIPTIONS = ("confined", "unexpected-nan")


def main(which: str, show: bool) -> int:
    with (FOLDER / "labels.tsv").open(encoding="utf-8") as file:
        labels = {
            (r["fault"], r["cause"]): r["label"] for r in csv.DictReader(file, delimiter="\t")
        }
    counts: collections.Counter[str] = collections.Counter()
    for path in sorted(FOLDER.glob(f"{which}_*.py")):
        for name, truth, _, make in runpy.run_path(str(path))["FAULTS"]:
            op, arguments = make(False)
            sound = ulpwise.check(op, **arguments)
            counts["false alarms on sound twins"] += sound.outcome == "fail"
            op, arguments = make(True)
            verdict = ulpwise.check(op, **arguments)
            causes = [cause for cause in verdict.causes if cause not in DESCRIPTIONS]
            if verdict.outcome != "fail":
                label = "not failed"
            else:
                label = labels.get((name, causes[0]), "unlabelled") if causes else "silent"
            counts[label] += 1
            if show or label == "unlabelled":
                print(f"{name} [{label}; twin: {sound.outcome}]\n  truth: {truth}")
                for cause, evidence in zip(verdict.causes, verdict.record["evidence"], strict=True):
                    print(f"  {cause}: {evidence}")
                for note in verdict.record["notes"]:
                    print(f"  note: {note}")
    print(", ".join(f"{count} {label}" for label, count in sorted(counts.items())))
    return 1 if counts["unlabelled"] or not counts.total() else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], "--show" in sys.argv))
