import csv
import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

NASTY = '=1+1 <img src=x onerror="document.title=1"> | `a` [b](c) @d \x1b[31m'


@pytest.fixture
def records(ulpwise):
    flags = ("--kernel", "gemm,gemm+dropped-tail", "--k", "70", "--atol", 100, "--target", "host")
    return ulpwise.records("run", *flags, status=1)


@pytest.fixture
def save(tmp_path):
    def write(name, records):
        (tmp_path / name).write_text("".join(json.dumps(r | {"run": None}) + "\n" for r in records))
        return name

    return write


def test_names_stay_text_in_every_form(ulpwise, records, save):
    name = save(
        "r.jsonl",
        [
            r | dict(kernel=NASTY, name=NASTY, gaps=[NASTY], warnings=[NASTY], later_field=[1])
            for r in records
        ],
    )
    shown = NASTY.replace("\x1b", "\\x1b")
    forms = {
        form: ulpwise("report", name, "--format", form, status=1).stdout
        for form in ("html", "junit", "csv", "markdown")
    }
    for form in ("html", "markdown"):
        change = ulpwise("compare", name, name, "--format", form, status=3).stdout
        assert "<img" not in change and shown in html.unescape(change)
    assert "<img" not in forms["html"] and shown in html.unescape(forms["html"])
    suite = ElementTree.fromstring(forms["junit"])[0]
    assert suite.get("failures") == "1"
    assert [case.get("classname") for case in suite] == [shown, shown, "ulpwise"]
    assert [row["kernel"] for row in csv.DictReader(forms["csv"].splitlines())] == ["'" + shown] * 2
    assert not re.search(r"<img|`a`|\[b\]|@d", forms["markdown"]) and shown in html.unescape(
        forms["markdown"]
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_renders_and_prints_in_a_browser(ulpwise, records, save, tmp_path):
    ulpwise(
        "report",
        save("r.jsonl", [r | {"name": NASTY} for r in records]),
        "--out",
        "r.html",
        status=1,
    )
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={tmp_path}/profile",
        *offline,
    ]
    page = (tmp_path / "r.html").as_uri()
    dom = subprocess.run(
        [*browser, "--dump-dom", page], capture_output=True, text=True, check=True
    ).stdout
    assert "<title>ulpwise: Failed</title>" in dom and "<img" not in dom
    order = [
        "Next:",
        "Overview",
        "cause    dropped-tail: the ",
        'class="heat"',
        'class="histogram"',
        "Outcomes",
        "disagree on 1 cases",
    ]
    places = [dom.index(words) for words in order]
    assert places == sorted(places)
    subprocess.run(
        [*browser, f"--print-to-pdf={tmp_path}/r.pdf", page], capture_output=True, check=True
    )
    assert (tmp_path / "r.pdf").stat().st_size > 10000


def test_the_markdown_says_what_was_declined(ulpwise, records, save):
    declined = records[0] | {"outcome": "declined", "reason": "no odd depths", "named": "kernel"}
    done = ulpwise("report", save("r.jsonl", [records[0], declined]), "--format", "markdown")
    assert "1 declined" in done.stdout and "no odd depths" in done.stdout


def test_ten_thousand_failures_stay_under_five_megabytes(ulpwise, records, save, tmp_path):
    many = [records[1] | {"id": str(i), "name": f"group {i}"} for i in range(10000)]
    ulpwise("report", save("r.jsonl", many), "--out", "r.html", status=1)
    assert (tmp_path / "r.html").stat().st_size < 5e6


def test_compare_tells_regressions_from_fixes(ulpwise, records, save):
    passing = records[0]
    grown = json.loads(json.dumps(passing))
    grown["outputs"][0]["rms_error"] *= 3
    shrunk = json.loads(json.dumps(passing))
    for output in shrunk["outputs"]:
        output["rms_error"] /= 3
    other = passing | {"id": "other"}
    old = save("old", [passing, other])
    for changed, status, words in [
        ([passing], 0, "new failures: 0"),
        ([passing | {"outcome": "fail"}], 1, "pass -> fail"),
        ([passing | {"outcome": "declined"}], 1, "pass -> declined"),
        ([passing | {"outcome": "inconclusive"}], 1, "pass -> inconclusive"),
        ([], 1, "missing cases: 1"),
        ([passing | {"outputs": []}], 1, "now has no '"),
        ([grown], 0, "rms error x 3"),
        ([shrunk], 0, "errors that shrank: 1"),
        ([shrunk | {"budget_used": passing["budget_used"] + 0.01}], 0, "errors that shrank: 0"),
    ]:
        assert (
            words in ulpwise("compare", old, save("new", [*changed, other]), status=status).stdout
        )
    assert (
        "fixes: 1"
        in ulpwise("compare", save("bad", [passing | {"outcome": "crashed"}]), old).stdout
    )
    ulpwise("compare", save("none", []), "none", status=3)
    failing = save("failing", [passing | {"outcome": "fail"}, other])
    for dodged in ([passing | {"outcome": "declined", "named": "kernel"}], []):
        text = ulpwise("compare", failing, save("dodged", [*dodged, other])).stdout
        assert "and no fix" in text and "failures no longer judged: 1" in text


@pytest.fixture
def before_and_after(ulpwise):
    """One kernel's sweep, with a fault and without."""
    flags = ("--over", "scale", "--scale", "2^-64,0.5,2,4", "--seq-q", 16, "--target", "host")
    for name, kernel in (("before", "attention+prescaled-q"), ("after", "attention")):
        ulpwise("sweep", *flags, "--kernel", kernel, "--out", name)
        results = ulpwise.folder / name / "results.jsonl"
        records = [json.loads(line) for line in results.read_text().splitlines()]
        own = [each | {"kernel": "mine", "planted": False} for each in records]
        results.write_text("".join(json.dumps(each) + "\n" for each in own))


def test_what_goes_on_a_pull_request(ulpwise, before_and_after, tmp_path):
    ulpwise("compare", "before", "after", "--out", "change.md")
    text = (tmp_path / "change.md").read_text()
    assert text.startswith("## ulpwise: Fixed, with no regression")
    assert re.search(r"target host \(CPU.*\); \d{4}-\d\d-\d\d; passes used at most \d+%", text)
    fixes = text.split("### Fixes")[1].split("###")[0]
    assert re.search(r"\| 3 \| bf16; scale 0.5, 2, 4 \| [\d.]+ to [\d.]+ \| 0\.\d\d", fixes)
    assert "| after | passes from 2^-64 to 4 |" in text and "(<change-1.svg>)" in text
    labels = set(ElementTree.parse(tmp_path / "change-1.svg").getroot().itertext())
    assert {"before", "after", "2^-64"} <= labels

    ulpwise("compare", "after", "before", "--out", "change.html", status=1)
    page = (tmp_path / "change.html").read_text()
    assert "Got worse" in page and "<h2>New failures</h2>" in page and page.count("<svg") == 1
    assert "<h2>Error against scale in bf16 (mine)</h2>" in page
    assert "Markdown" in ulpwise.refusal("compare", "before", "after", "--out", "change.csv")

    both = ulpwise("report", "before", "after", status=1)
    assert "| mine (after) | Error against scale in bf16 | passes from 2^-64 to 4 |" in both.stdout
    assert "doubled" not in both.stdout and "ulpwise compare" in both.stderr


def test_like_failures_are_one_row_and_a_declined_series_has_no_plot(ulpwise, tmp_path):
    flags = ("--kernel", "gemm+dropped-tail", "--m", 8, "--k", "64,70..74", "--target", "host")
    text = ulpwise("run", *flags, "--out", "out", status=1).stdout
    assert "gemm+dropped-tail: 5 failures (dropped-tail) with bf16; k 70 to 74" in text
    assert ulpwise("report", "out", status=1).stdout.count("ulpwise run") == 1
    flags = ("--kernel", "softmax-tile", "--cols", "8,16", "--dtype", "fp32,fp64", "--out", "sweep")
    ulpwise("sweep", "--over", "cols", *flags, "--expect", "anything", "--target", "host")
    page = (tmp_path / "sweep/index.html").read_text()
    assert page.count("<svg") == 1 and "declines from 8 to 16" in page


def test_a_variant_that_now_fails_too_is_a_regression(ulpwise, records, save):
    def with_variants(*outcomes):
        variants = [{"name": f"tile:{i}", "outcome": each} for i, each in enumerate(outcomes)]
        return [records[0], records[1] | {"variants": variants}]

    old, new = (
        save("old", with_variants("fail", "pass")),
        save("new", with_variants("fail", "fail")),
    )
    assert "tile:1 now fails too" in ulpwise("compare", old, new, status=1).stdout
    assert "failures in both: 1" in ulpwise("compare", new, old).stdout


def test_a_report_says_how_much_the_passes_held(ulpwise, records, save):
    def held(share, to):
        output = records[0]["outputs"][0] | {"held_share": share, "held_to": to}
        return records[0] | {"id": str(to), "outputs": [output]}

    name = save("r.jsonl", [held(1, 0.001), held(1, 0.004), held(0.25, 0.25)])
    words = "75% of d was checked to within 0.4% in the median pass, and to within 25% in the"
    assert words in ulpwise("report", name).stdout
    rows = csv.DictReader(ulpwise("report", name, "--format", "csv").stdout.splitlines())
    assert [row["held_share"] for row in rows] == ["1", "1", "0.25"]


def test_stored_results_are_read_as_people_save_them(ulpwise, records, save, tmp_path):
    clean = (tmp_path / save("clean", records)).read_text()
    (tmp_path / "saved").write_text("\ufeff" + clean.replace("\n", "\r\n\r\n"))
    assert (
        ulpwise("report", "saved", status=1).stdout == ulpwise("report", "clean", status=1).stdout
    )
    (tmp_path / "broken").write_text("oops\n" + clean)
    assert "broken:1: " in ulpwise.refusal("report", "broken")
    huge = records[0] | {"outputs": [{"elements": 1e57}]}
    assert "1e+57" in ulpwise.refusal("report", save("huge", [huge]))
    assert "format 2" in ulpwise.refusal("report", save("later", [records[0] | {"format": 2}]))
    assert "would be lost" in ulpwise.refusal(
        "report", "clean", "--format", "csv", "--out", "clean"
    )
