import json
import re
import shutil
import subprocess
import tracemalloc
from base64 import b64decode
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest
from command_line import fit_pump, pump, run, with_times, write_csv

import manyview as mv
from manyview.core.records import Records
from manyview.detect.alarm import Alarm
from manyview.model.scores import Picture, Scores
from manyview.model.sources.base import Source
from manyview.options.tables import TableOptions
from manyview.report.page import write_report
from manyview.report.summary import Summary

MARKUP = "<script>alert(1)</script>\x01$\\bad$ {{7*7}} 振动"


def text_of(page):
    return " ".join(unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.S)).split())


def plots_of(page):
    """Each plot's words by its description. Parsing shows that the SVG is well-formed."""
    found = re.findall(r'alt="([^"]*)" src="data:image/svg\+xml;base64,([^"]*)"', page)
    return {name: " ".join(ElementTree.fromstring(b64decode(data)).itertext()) for name, data in found}


def report_on(model, columns):
    data, page = write_csv(model.with_name("new.csv"), columns), model.with_name("report.html")
    return run("score", model, data, "--report", page).rows, page.read_text(encoding="utf-8")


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
    return folder / "report.html", *report_on(folder / "m.mv", named(pump(100, 1, faulty=range(40))))


def test_the_page_says_what_was_found(hostile):
    _, rows, page = hostile
    text, strongest = text_of(page), max(rows, key=lambda row: float(row["anomaly_score"]))
    assert f"{sum(row['is_anomaly'] == '1' for row in rows)} of 100 rows are flagged" in text
    assert "chance would flag about 5" in text
    assert f"What stands out {strongest['id'].partition('<')[0]}<" in text
    assert re.search(r"flow\S+ \S+ 振动 \d\d\.?\d* normal 9\d\.?\d* to 10\d", text)
    assert "The columns that moved" in text
    assert {"ROC curve", "Precision and recall", "Share flagged, by label"} <= plots_of(page).keys()


def test_names_stay_text_and_nothing_is_fetched(hostile):
    path, _, page = hostile
    assert not re.search("<script|<i>|\x01|href=|url\\(", page)
    assert "<script>alert(1)</script>\\x01$\\bad$ {{7*7}}" in text_of(page)
    assert "<i>$\\bad$" in plots_of(page)["Flagged rows, by the view most at fault"]
    assert all(source.startswith("data:image/") for source in re.findall(r'src="([^"]*)"', page))
    assert str(path.parent) not in page


def test_a_browser_shows_every_plot_within_the_page(hostile, tmp_path):
    if not (browser := next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)):
        pytest.skip("Chromium is not installed")
    # The report may run no script, so a page around it does the measuring.
    (tmp_path / "probe.html").write_text(f"""<iframe width="1100" src="{hostile[0].as_uri()}" onload="
        const page = this.contentDocument;
        document.body.textContent = JSON.stringify({{
            drawn: [...page.images].map(image => image.naturalWidth > 0 && image.height > 20),
            fits: page.documentElement.scrollWidth <= 1100,
            scripts: page.scripts.length,
            first: page.querySelector('#cases b').innerText}})"></iframe>""")
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--disable-background-networking"]
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", tmp_path / "probe.html"]
    seen = json.loads(text_of(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()))
    assert seen["drawn"] == [True] * len(plots_of(hostile[2]))
    assert (seen["fits"], seen["scripts"]) == (True, 0)
    assert "<script>alert(1)</script>" in seen["first"]


def test_a_log_is_shown_by_event_and_time(tmp_path):
    model = fit_pump(tmp_path, columns=with_times(pump(200)))
    columns = with_times(pump(150, 1, faulty=range(60, 90)))
    del columns["state"]
    page = report_on(model, columns)[1]
    assert re.search(r"Event Score View What stands out 2024-03-01 08:0\d:\d\d to 08:01:\d\d", text_of(page))
    assert {"2024-03-01", "08:00:00", "08:02:29"} <= set(plots_of(page)["Anomaly scores and the threshold"].split())
    assert "AUROC" not in text_of(page)


def test_a_classifier_gets_a_confusion_matrix_and_an_embedding(tmp_path):
    model = fit_pump(tmp_path, "--task", "classify", columns=pump(90, faulty=range(30)))
    page = report_on(model, pump(30, 1, faulty=range(12)))[1]
    assert "Accuracy 100.0%" in text_of(page)
    assert {"12", "18", "leak", "ok"} <= set(plots_of(page)["Confusion matrix"].split())
    assert "leak" in plots_of(page)["The learnt space (t-SNE of a sample)"]


class Pictured(Source):
    """Rows in time order, each with a picture that does not compress."""

    name, in_time_order, read_training, read = "tables", True, None, None

    def pictures(self, model, sample):
        noise = np.random.default_rng(0).integers(256, size=(600, 600, 3), dtype="u1")
        return [Picture(f"picture of {sample.ids[0]}", noise)] * 9


def test_a_million_rows_make_a_small_page_in_little_memory(tmp_path):
    rng, size = np.random.default_rng(0), 100_000
    model = mv.Model(mv.Detector().fit(rng.normal(size=(50, 40))), Pictured(TableOptions()))
    model.alarm = Alarm(calibrator=model.alarm.calibrator, gap_rows=0, least_rows=9)
    model.normal, summary = ["0"], Summary(model, for_report=True)
    views = mv.Views([rng.normal(size=(size, 40)).astype("f4")])
    tracemalloc.start()
    for start in range(0, 10**6, size):
        rows = np.arange(start, start + size)
        # Each event has ten rows, and the strongest crosses from one batch into the next.
        faulty = (rows + 5) % 10_000 < 10
        scores = model.threshold + np.where(faulty, 2 - abs(rows - 300_002) / 10**6, -rng.random(size))
        columns = {
            "id": rows,
            "anomaly_score": scores,
            "p_value": np.full(size, 0.5),
            "is_anomaly": faulty.astype("i1"),
        }
        columns["top_view"] = np.array(["view1"], object)[rows * 0]
        summary.add(Scores(columns, Records(columns={}, ids=rows, labels=faulty.astype("i1")), views[np.arange(size)]))
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    write_report(summary, page := tmp_path / "report.html")
    assert kept < 70 * 10**6
    assert page.stat().st_size < 5e6
    assert "stands out 299995 to 300004 10 rows, peak at row 300002" in text_of(page.read_text())
    assert "picture of 300002" in page.read_text()
