import re
import tracemalloc
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
import reports
from command_line import fit_pump, pump, read_csv, run, write_csv
from reports import MARKUP, data_of, text_of

import manyview as mv
from manyview.core.records import Records
from manyview.detect.alarm import Alarm
from manyview.detect.explanation import Finding
from manyview.model.scores import Picture, Scores
from manyview.model.sources.base import Source
from manyview.options.tables import TableOptions
from manyview.report.page import write_report
from manyview.report.summary import Summary
from manyview.report.verdict import against_chance


def plots_of(page):
    """Each plot's words by its description. Parsing shows that the SVG is well-formed."""
    found = re.findall(r'alt="([^"]*)" src="data:image/svg\+xml;base64,([^"]*)"', page)
    return {name: " ".join(ElementTree.fromstring(b64decode(data)).itertext()) for name, data in found}


def report_on(model, columns, *more):
    data, page = write_csv(model.with_name("new.csv"), columns), model.with_name("report.html")
    return run("score", model, data, "--report", page, *more).rows, page.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A report in which ids, labels, a column and a view are all named with markup."""

    def named(columns):
        columns[f"flow{MARKUP}"] = columns.pop("flow")
        states = [MARKUP if state == "leak" else state for state in columns["state"]]
        return {**columns, "name": [name + MARKUP for name in columns["name"]], "state": states}

    folder = tmp_path_factory.mktemp("hostile")
    views = ["--view", "shaking=accel*", "--view", "<i>$\\bad$=flow*,pressure"]
    data = write_csv(folder / "train.csv", named(pump(200)))
    run("fit", data, "--id", "name", "--label", "state", *views, "-o", folder / "m.mv")
    new = named(pump(100, 1, faulty=range(40)))
    return folder, *report_on(folder / "m.mv", new, "--findings", folder / "findings.csv")


def test_the_page_opens_with_the_verdict_and_lists_every_flagged_row(hostile):
    _, rows, page = hostile
    text, listed = text_of(page), data_of(page)["rows"]
    flagged = sorted((row for row in rows if row["is_anomaly"] == "1"), key=lambda row: -float(row["anomaly_score"]))
    assert f"{len(flagged)} of 100 rows are flagged" in text and "chance would flag about 5." in text
    assert (
        text.index("are flagged") < text.index("Events") < text.index("Findings by cause") < text.index("Flagged rows")
    )
    assert [row["id"].partition("<")[0] for row in listed] == [row["id"].partition("<")[0] for row in flagged]
    assert {"ROC curve", "Precision and recall"} <= plots_of(page).keys()
    assert not re.search(r"\de-\d", text + str([(row["score"], row.get("odds")) for row in listed]))


def test_a_cell_is_marked_and_has_the_one_expected_value_of_its_finding(hostile):
    folder, _, page = hostile
    data = data_of(page)
    by_id = {row["id"].partition("<")[0]: row for row in data["rows"]}
    findings = [one for one in read_csv(folder / "findings.csv") if one["column"].startswith("flow")]
    assert len(findings) >= 40
    for finding in findings:
        row = by_id[finding["id"].partition("<")[0]]
        assert float(finding["value"]) in [float(row["cells"][i]) for i in row["wrong"]]
        assert row["reason"].count("振动 is ") == 1 and finding["expected"] in row["reason"]


def test_names_stay_text_and_nothing_is_fetched(hostile):
    folder, _, page = hostile
    assert not re.search("<img src=x|<i>|\x01|url\\(", page) and page.count("</script>") == 2
    assert MARKUP.replace("\x01", "\\x01") in text_of(page) and "<i>$\\bad$" in text_of(page)
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "default-src 'none'" in page and "unsafe" not in page
    assert str(folder) not in page


@pytest.mark.parametrize(
    ("flagged", "rows", "calibration_rows", "tone", "words"),
    [
        (27, 200, None, "alarm", "about 17 are likely to be real"),
        (27, 200, 200, "alarm", "about 17 are likely to be real"),
        (17, 200, 200, "watch", "odds of this many are 1 in 42"),
        (12, 200, 200, "calm", "within chance"),
        (0, 200, 200, "calm", "about 10."),
        (52_000, 10**6, 1000, "watch", "set from only 1,000 rows"),
        (90_000, 10**6, 1000, "alarm", "about 40,000"),
    ],
)
def test_the_verdict_weighs_the_count_against_chance(flagged, rows, calibration_rows, tone, words):
    text, found = against_chance(flagged, rows, 0.05, calibration_rows)
    assert found == tone and words in text


def test_the_page_and_the_events_file_agree(tmp_path):
    report = reports.log(tmp_path)
    text, events = text_of(report.html), data_of(report.html)["events"]
    assert len(events) == len(report.events) >= 3
    for event in report.events:
        assert re.search(
            rf"{event['start'].replace('T', ' ')}[^·]* {event['rows']} rows? ·[^e]*(peak[^·]*· )event {event['event']}",
            text,
        )
    assert all(row["reason"] in report.html for row in report.flagged)


def test_a_page_with_nothing_flagged_shows_the_highest_scores(tmp_path):
    rows, page = report_on(fit_pump(tmp_path), pump(30, 1), "--false-alarm-rate", 0.004)
    assert {row["is_anomaly"] for row in rows} == {"0"}
    assert "The highest scores" in page and text_of(page).count("not flagged") == 12


def test_a_classifier_gets_a_confusion_matrix_and_an_embedding(tmp_path):
    model = fit_pump(tmp_path, "--task", "classify", columns=pump(90, faulty=range(30)))
    page = report_on(model, pump(30, 1, faulty=range(12)))[1]
    assert "Accuracy 100.0%" in text_of(page)
    assert {"12", "18", "leak", "ok"} <= set(plots_of(page)["Confusion matrix"].split())
    assert "leak" in plots_of(page)["The learnt space (t-SNE of a sample)"]


class Pictured(Source):
    """Rows in time order, each with a picture that does not compress."""

    name, in_time_order, read_training, read = "images", True, None, None

    def pictures(self, model, scores):
        noise = np.random.default_rng(0).integers(256, size=(160, 160, 3), dtype="u1")
        return [Picture(f"picture of {scores.samples.ids[0]}", noise)] * 9


def test_a_million_rows_make_a_small_page_in_little_memory(tmp_path):
    rng, size = np.random.default_rng(0), 100_000
    model = mv.Model(mv.Detector().fit(rng.normal(size=(50, 40))), Pictured(TableOptions()))
    model.alarm = Alarm(calibrator=model.alarm.calibrator, gap_rows=0, least_rows=9)
    summary = Summary(model, for_report=True)
    written = pa.table({f"column {i}": pa.repeat("a cell of some length", size) for i in range(40)})
    views = mv.Views([rng.normal(size=(size, 40)).astype("f4")])
    tracemalloc.start()
    for start in range(0, 10**6, size):
        rows = np.arange(start, start + size)
        # Each event has ten rows, and the strongest crosses from one batch into the next.
        faulty = (rows + 5) % 500 < 10
        scores = model.threshold + np.where(faulty, 2 - abs(rows - 300_002) / 10**6, -rng.random(size))
        columns = {
            "id": rows,
            "anomaly_score": scores,
            "p_value": np.full(size, 0.5),
            "is_anomaly": faulty.astype("i1"),
        }
        columns["top_view"] = np.array(["view1"], object)[rows * 0]
        findings = [[Finding("column 3", 1.0, 2.0, 3.0)] if is_faulty else () for is_faulty in faulty.tolist()]
        summary.add(Scores(columns, Records(columns={}, ids=rows, written=written), views[np.arange(size)], findings))
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    write_report(summary, path := tmp_path / "report.html")
    page = path.read_text("utf-8")
    text, data = text_of(page), data_of(page)
    assert kept < 100 * 10**6 and path.stat().st_size < 15e6
    assert "The strongest is id 300002" in text and "picture of 300002" in text and "299995 to 300004" in text
    assert len(data["rows"]) == 10_000 and "holds the 10,000 strongest of 20,000. The other 10,000 are in" in text
    assert "1,000 strongest of 1,999 events" in text and "have their pictures" in text and "have their cells" in text
    assert max(data["timeline"]["score"]) == pytest.approx(model.threshold + 2, abs=0.01)


def test_a_broken_cell_is_no_all_clear_and_its_cause_comes_first(tmp_path):
    columns = pump(200, 1)
    columns["flow"] = ["oops", *columns["flow"][1:]]
    page = report_on(fit_pump(tmp_path), columns)[1]
    assert "One cell breaks a rule of its column." in page and "verdict calm" not in page
    assert "Findings by cause flow: 1 unreadable cell" in text_of(page)
