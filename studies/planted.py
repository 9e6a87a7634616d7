"""`ulpwise scorecard`, a kernel at a time: faults caught, false alarms and the smallest errors.

On the CPU it runs on the `host` target.
"""

import json
import re
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from .tables import Result, groups, having, table, total

PROGRAM = [sys.executable, "-m", "ulpwise"]
OTHER_VENDORS = {"cpu": "cu|hip|miopen", "cuda": "hip|miopen"}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--suite", default="standard")
    parser.add_argument("--quick", action="store_true", help="leave out the usual tolerances")
    parser.add_argument("--sound", action="store_true", help="leave out the faults")
    parser.set_defaults(case_limit=3600)


def listed(topic: str) -> list[str]:
    return re.findall(r"^\S+", subprocess.check_output([*PROGRAM, "list", topic], text=True), re.M)


def cases(given: Namespace) -> list[Result]:
    """Those with the most faults take longest, and so start first."""
    faulty = [name.partition("+")[0] for name in listed("faults")]
    names = [name for name in listed("kernels") if not re.match(OTHER_VENDORS[given.device], name)]
    return [{"kernel": name} for name in sorted(names, key=faulty.count, reverse=True)]


def judge(given: Namespace, kernel: str) -> Result:
    faults = [name for name in listed("faults") if name.startswith(f"{kernel}+")]
    words = ["scorecard", given.suite, "--json", f"--first-seed={given.seed}"]
    words += ["--kernel", ",".join([kernel] if given.sound else [kernel, *faults])]
    words += ["--target", "cuda" if given.device == "cuda" else "host"] + ["--quick"] * given.quick
    done = subprocess.run([*PROGRAM, *words], capture_output=True, text=True)
    if not done.stdout:
        raise RuntimeError(done.stderr)
    card = json.loads(done.stdout)
    wrong = [f"missed {each['name']}" for each in card.get("by_fault", []) if not each["caught"]]
    wrong += card["by_kernel"][0]["false_alarms"]
    outcome = "not clean" if done.returncode else "clean"
    return card | {"sound": card["by_kernel"][0], "outcome": outcome, "details": "; ".join(wrong)}


def rules_table(cards: list[Result]) -> str:
    faults, runs = total(cards, "faults"), total(cards, "sound_runs")
    rules: dict[str, list[Result]] = {"ulpwise": cards}
    for rule in (rule for card in cards for rule in card.get("rules", [])):
        rules.setdefault(rule["name"], []).append(rule)
    return table(
        ["Rule", f"Faults caught, of {faults}", f"False alarms, of {runs:,} correct runs"],
        ((name, total(all, "caught"), total(all, "false_alarms")) for name, all in rules.items()),
    )


def smallest_errors_table(cards: list[Result]) -> str:
    """Under the default contract, beside the kernel that errs most."""
    rows = [
        row | {"place": (row["op"], row["output"], row["type"])}
        for card in cards
        for row in card.get("sensitivity", [])
        if row["clause"] == "default" and row["type"] in ("bf16", "fp32")
    ]
    body = []
    for (op, output, dtype), group in groups(rows, "place").items():
        worst = max(group, key=lambda row: row["uniform"]["made"])
        sizes = (worst[kind][n] for kind in ("uniform", "one_element") for n in ("caught", "made"))
        body.append([f"{op} {output}", dtype, *(f"{float(size):.1e}" for size in sizes)])
    header = ["Output", "Type", "Every element: caught", "Made", "One element: caught", "Made"]
    return table(header, body)


def tables(results: list[Result]) -> Iterator[str]:
    cards = having(results, "sound")
    yield rules_table(cards)
    right, wrong = total(cards, "right_cause_first"), total(cards, "wrong_cause_first")
    yield f"The first cause was right for {right} of the faults, and misleading for {wrong}."
    header = ["Kernel", "Runs", "False alarms", "Inconclusive", "Largest share of budget", "Wrong"]
    rows = (
        (card["kernel"], card["sound_runs"], card["false_alarms"])
        + (card["sound"]["inconclusive"], card["sound"]["most_budget_used"], card["details"])
        for card in cards
    )
    yield table(header, rows)
    yield smallest_errors_table(cards)
