"""The pytest plug-in: one report for a whole test run, and where an old tolerance disagrees."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from . import _core, _observers
from ._checks import Verdict

SHADOW = "ulpwise shadow"
WRONG = ("fail", "crashed")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ulpwise")
    group.addoption(
        "--ulpwise-report",
        metavar="DIR",
        type=Path,
        help="gather all verdicts into DIR/index.html, and save failures as captures",
    )
    group.addoption(
        "--ulpwise-shadow",
        action="store_true",
        help="list the verdicts on which atol and rtol disagree with the budget",
    )


def pytest_configure(config: pytest.Config) -> None:
    folder = config.getoption("ulpwise_report")
    if folder is not None:
        config.pluginmanager.register(Gatherer(config, config.invocation_params.dir / folder))
    if config.getoption("ulpwise_shadow"):
        config.pluginmanager.register(Shadow())


class Gatherer:
    """Each process writes a results file of its own, and the first joins them at the end."""

    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self.folder = folder
        self.is_worker = hasattr(config, "workerinput")
        self.outcome = ""
        try:
            (folder / "failures").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise pytest.UsageError(f"--ulpwise-report: {error}") from error
        if not self.is_worker:
            for earlier in [*self.results(), *folder.glob("failures/pytest-*.safetensors")]:
                earlier.unlink()

    def results(self) -> list[Path]:
        return sorted(self.folder.glob("results-pytest-*.jsonl"))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        seen: list[dict[str, Any]] = []

        def keep(verdict: Verdict) -> None:
            seen.append(self.record_of(verdict, item.nodeid, len(seen)))
            path = self.folder / f"results-pytest-{os.getpid()}.jsonl"
            with path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(seen[-1]) + "\n")

        with _observers.observing(keep, self.folder / "failures"):
            return (yield)

    def record_of(self, verdict: Verdict, test: str, count: int) -> dict[str, Any]:
        # The tests that were chosen are the run, and not the suite that each is a part of.
        record = {key: value for key, value in verdict.record.items() if key != "run"}
        if record.get("target"):
            return record
        record["id"] = hashlib.sha256(f"{test} {count}".encode()).hexdigest()[:16]
        record["kernel"], _, record["name"] = test.removesuffix("]").partition("[")
        if verdict._save is not None:
            name = re.sub(r"\W+", "-", test.rpartition("::")[2], flags=re.ASCII)[:60].strip("-")
            path = self.folder / "failures" / f"pytest-{name}-{record['id']}.safetensors"
            verdict._save(path)
            record["replay"] = _core.shell_command(["ulpwise", "check", str(path)])
        return record

    def pytest_sessionfinish(self) -> None:
        if self.is_worker:
            return
        lines = [line for path in self.results() for line in path.read_bytes().splitlines()]
        page = self.folder / "index.html"
        page.write_text(_core.html_report([line.decode() for line in lines]), encoding="utf-8")
        self.outcome = f"ulpwise: {len(lines)} verdicts in {page}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(self.outcome)


def _comparison(verdict: Verdict) -> str:
    """Empty where the two agree."""
    record = verdict.record
    tolerance = record.get("tolerance")
    if not tolerance:
        return "no tolerance"
    if (record["outcome"] in WRONG) == (tolerance["outcome"] in WRONG):
        return ""
    cause = f", cause {verdict.causes[0]}" if verdict.causes else ""
    return (
        f"budget: {record['outcome']} ({verdict.budget_used:.3g}){cause}; "
        f"atol={tolerance['atol']:g} rtol={tolerance['rtol']:g}: "
        f"{tolerance['outcome']} ({float(tolerance['used']):.3g})"
    )


class Shadow:
    """What a test saw travels on its report, and so reaches the first process under xdist."""

    def __init__(self) -> None:
        self.pending: list[str] = []
        self.comparisons: list[tuple[str, str]] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Iterator[None]:
        with _observers.observing(lambda verdict: self.pending.append(_comparison(verdict))):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Any:
        report = yield
        report.ulpwise_comparisons, self.pending = self.pending, []
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        texts = getattr(report, "ulpwise_comparisons", [])
        self.comparisons += [(report.nodeid, text) for text in texts]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        compared = [each for each in self.comparisons if each[1] != "no tolerance"]
        differing = sorted(each for each in compared if each[1])
        terminalreporter.section(SHADOW)
        for test, text in differing:
            terminalreporter.write_line(f"{test}: {text}")
        terminalreporter.write_line(
            f"the tolerance and the budget disagree on {len(differing)} of {len(compared)} "
            f"verdicts; {len(self.comparisons) - len(compared)} more had no atol or rtol"
        )
