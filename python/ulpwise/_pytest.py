"""The pytest plug-in: one report for a whole test run, and where an old tolerance disagrees."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from . import _core
from ._suites import SuiteCase
from ._verdicts import observers
from ._verdicts.checks import Verdict
from ._verdicts.results import omission, short_digest

SHADOW = "ulpwise shadow"
GATHERER = "ulpwise report"
WRONG = ("fail", "crashed")
PASSED_TESTS = "passed-tests.json"  # In a report's folder: those in which a verdict passed.
SEEN = pytest.StashKey[list[Verdict]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ulpwise")
    group.addoption(
        "--ulpwise-report",
        metavar="DIR",
        type=Path,
        help="gather all verdicts into DIR/index.html, and save failures as captures",
    )
    group.addoption(
        "--ulpwise-baseline",
        metavar="RESULTS",
        type=Path,
        help="earlier results, such as a report's folder: what passed there must be judged",
    )
    group.addoption(
        "--ulpwise-shadow",
        action="store_true",
        help="list the verdicts on which atol and rtol disagree with the budget",
    )


def _only_lists(options: Any) -> bool:
    """An editor lists the tests with the project's flags, and must not replace its last report."""
    lists = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
    return any(
        getattr(options, x, False) for x in (*lists, "cacheshow", "markers", "help", "version")
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest that does not import, or a bad flag, ends pytest before there is a report."""
    options = early_config.known_args_namespace
    if options.ulpwise_report is None or _only_lists(options):
        return
    folder = early_config.invocation_params.dir / options.ulpwise_report
    earlier = _core.EarlierResults({"out": str(folder)})

    def end() -> None:
        if not early_config.pluginmanager.has_plugin(GATHERER):
            earlier.disown("pytest stopped before it collected any test")

    early_config.add_cleanup(end)


def pytest_configure(config: pytest.Config) -> None:
    folder, baseline = (
        None if given is None else (config.invocation_params.dir / given).resolve()
        for given in map(config.getoption, ("ulpwise_report", "ulpwise_baseline"))
    )
    if baseline is not None:
        if not baseline.exists():
            raise pytest.UsageError(f"--ulpwise-baseline: there is no {baseline}")
        if folder in (baseline, baseline.parent):
            raise pytest.UsageError("--ulpwise-report would replace the baseline")
        observers.baseline = baseline
        config.add_cleanup(lambda: setattr(observers, "baseline", None))
        tests = (baseline if baseline.is_dir() else baseline.parent) / PASSED_TESTS
        if tests.exists():
            try:
                config.pluginmanager.register(BaselineTests(json.loads(tests.read_bytes())))
            except (OSError, ValueError, TypeError) as error:
                raise pytest.UsageError(f"--ulpwise-baseline: {tests}: {error}") from error
    if folder is not None and not _only_lists(config.option):
        try:
            config.pluginmanager.register(RunReport(config, folder), GATHERER)
        except (OSError, _core.BadInput) as error:
            raise pytest.UsageError(f"--ulpwise-report: {error}") from error
    if config.getoption("ulpwise_shadow"):
        config.pluginmanager.register(ToleranceComparison())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Iterator[None]:
    seen = item.stash[SEEN] = []
    try:
        with observers.observing(seen.append):
            return (yield)
    finally:
        seen.clear()  # A failure holds on to its tensors.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    with observers.unread_failures() as unread:
        yield
    if account := observers.forgotten(unread, item.nodeid):
        pytest.fail(
            f"the test never asserts this result; add `assert` or `assert not`:\n{account}",
            pytrace=False,
        )
    case = getattr(getattr(item, "callspec", None), "params", {}).get("case")
    if isinstance(case, SuiteCase):
        judged = {verdict.record.get("id") for verdict in item.stash.get(SEEN, [])}
        if case.name.rpartition("_")[2] not in judged:
            pytest.fail("the test did not judge its case: it must call case.run()", pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem: pytest.Item | None) -> Iterator[None]:
    yield
    if nextitem is None:
        kept, observers.kept = observers.kept, []
        accounts = [f"{test} keeps a result that nothing asserts:\n{x[0]}" for test, x in kept if x]
        if accounts:
            pytest.fail("\n".join(accounts), pytrace=False)


class BaselineTests:
    """A skip, as for want of a GPU, must not hide a test that was judged in the baseline."""

    def __init__(self, tests: list[str]) -> None:
        self.tests = set(tests)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Any:
        report = yield
        # A suite's own skip, of a known failure, has been held to the baseline already.
        is_unjudged = report.skipped and not (
            item.stash.get(SEEN, []) or hasattr(report, "wasxfail")
        )
        if is_unjudged and item.nodeid in self.tests:
            self.fail(report)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Any:
        report = yield
        within = f"{report.nodeid}::", f"{report.nodeid}/"
        if report.skipped and any(test.startswith(within) for test in self.tests):
            self.fail(report)
        return report

    @staticmethod
    def fail(report: Any) -> None:
        reason = report.longrepr[-1]
        report.outcome = "failed"
        report.longrepr = f"no-longer-judged: it passed in the baseline, and now: {reason}"


class RunReport:
    """Each process keeps a ledger of its own, and the first joins them at the end."""

    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self.folder = folder
        self.worker = getattr(config, "workerinput", {}).get("workerid")
        self.outcome = ""
        self.seen: list[bool] = []  # Whether each verdict of the running test was green.
        self.passed_tests: list[str] = []
        name = f"pytest-{self.worker or 'main'}"
        options = {"out": str(folder), "part": name, "configuration": name}
        self.ledger = _core.Ledger.opened(options)
        (folder / "failures").mkdir(exist_ok=True)
        if self.worker is None:
            for earlier in set(self.results()) - {folder / f"results-{name}.jsonl"}:
                earlier.replace(f"{earlier}.previous")
            for capture in folder.glob("failures/pytest-*.safetensors"):
                capture.unlink()

    def results(self) -> list[Path]:
        return sorted(self.folder.glob("results-pytest-*.jsonl"))

    def keep(self, verdict: Verdict, test: str) -> None:
        line = json.dumps(self.record_of(verdict, test, len(self.seen)))
        self.ledger.add(line)
        self.seen.append(_core.is_green(line))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        self.seen = []
        with observers.observing(
            lambda seen: self.keep(seen, item.nodeid), self.folder / "failures"
        ):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Any:
        """A kernel that raised, or a run that is not green as a whole, leaves no such verdict."""
        report = yield
        if report.failed and all(self.seen):
            reason = report.longreprtext if call.excinfo is None else call.excinfo.exconly()
            reason = "the test failed ({})".format(reason.partition("\n")[0])
            self.keep(omission(item.nodeid, "", reason), item.nodeid)
        # It travels on the report, and so reaches the first process under xdist.
        report.ulpwise_passed = report.passed and any(item.stash.get(SEEN, []))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and getattr(report, "ulpwise_passed", False):
            self.passed_tests.append(report.nodeid)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.keep(omission(report.nodeid, "", "its tests could not be collected"), "")

    def record_of(self, verdict: Verdict, test: str, count: int) -> dict[str, Any]:
        record = dict(verdict.record)
        if "run" in record or record.get("target") or not record["problem"]:
            return record
        record["id"] = short_digest(test, count)
        record["kernel"], _, record["name"] = test.removesuffix("]").partition("[")
        if verdict._save is not None:
            name = re.sub(r"\W+", "-", test.rpartition("::")[2], flags=re.ASCII)[:60].strip("-")
            path = self.folder / "failures" / f"pytest-{name}-{record['id']}.safetensors"
            verdict._save(path)
            record["replay"] = _core.shell_command(["ulpwise", "check", str(path)])
        return record

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        has_ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if self.worker is None and (session.shouldfail or not has_ended):
            self.keep(omission("the rest of the tests", "", "pytest stopped early"), "")
        self.ledger.close()
        if self.worker is not None:
            return
        lines = [line for path in self.results() for line in path.read_bytes().splitlines()]
        (self.folder / PASSED_TESTS).write_text(json.dumps(sorted(self.passed_tests), indent=0))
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


class ToleranceComparison:
    """What a test saw travels on its report, and so reaches the first process under xdist."""

    def __init__(self) -> None:
        self.pending: list[str] = []
        self.comparisons: list[tuple[str, str]] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Iterator[None]:
        with observers.observing(lambda verdict: self.pending.append(_comparison(verdict))):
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
