"""A reviewer's jobs, done in Chromium and the main ones in Firefox too."""

import functools
import json
import shutil

import browsers
import pytest
import reports
from command_line import run

import manyview as mv

KINDS = ["table", "batch", "log", "pictures", "sound"]
in_both = pytest.mark.parametrize("tab", ["chromium", "firefox"], indirect=True)
# With `--dist loadgroup`, one worker starts each browser once.
pytestmark = pytest.mark.xdist_group("browsers")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return functools.cache(lambda kind: getattr(reports, kind)(tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with browsers.chromium(tmp_path_factory.mktemp("chromium")) as tab:
        yield tab


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with browsers.firefox(tmp_path_factory.mktemp("firefox")) as tab:
        yield tab


@pytest.fixture
def tab(request):
    tab = request.getfixturevalue(getattr(request, "param", "chromium"))
    yield tab
    assert not tab.problems


def cause_button(tab, start):
    place = next(place for place, text in enumerate(tab.texts("#causes button"), 1) if text.startswith(start))
    return f"#causes > li:nth-child({place}) button"


def taught(report, marks, folder, data):
    """The report of the same data, after the page's own command has taken the marks."""
    shutil.copytree(report.folder, folder, dirs_exist_ok=True)
    run("update", folder / "m.mv", "--marks", marks)
    return reports.Report(folder).score(folder / data)


@in_both
def test_every_flagged_row_is_there_to_search_and_filter(tab, made):
    report = made("table")
    tab.open(report.page)
    while tab.texts("#more"):
        tab.click("#more")
    assert len(tab.texts("#rows > li")) == len(report.flagged) > 48
    tab.click("#search")
    tab.press(*"r1-41")
    assert tab.texts("#rows h3")[0] == "r1-41"
    assert tab.texts("#rows > li:first-child .cells dt")[:6] == [
        "name",
        "accel_x",
        "accel_y",
        "flow",
        "pressure",
        "site",
    ]
    assert "pressure" in tab.texts("#rows > li:first-child .wrong dt")
    tab.click(cause_button(tab, "flow: "))
    assert tab.texts("#rows .wrong dt").count("flow") == len(tab.texts("#rows > li")) == 25
    assert 40 <= int(tab.texts("#count")[0].split()[0]) < len(report.flagged)


def test_rows_sort_by_any_column_as_numbers(tab, made):
    tab.open(made("table").page).click("#as-table")
    for is_reversed in (False, True):
        tab.click("#table th:nth-child(7) button")
        flows = list(map(float, tab.texts("#table tbody td:nth-child(7)")))
        assert flows == sorted(flows, reverse=is_reversed) and min(flows) < 99 < 100 < max(flows)
    assert len(tab.texts("#table td.wrong")) >= 48


@in_both
def test_marked_rows_are_saved_as_a_file_that_update_takes(tab, made, tmp_path):
    report = made("table")
    tab.click(cause_button(tab.open(report.page), "flow: "))
    tab.click("#mark-all [value=harmless]")
    tab.click("#show-all")
    tab.click("#search")
    tab.press(*"r1-41")
    tab.click("#rows [value=fault]")
    assert tab.texts("#tally")[0].endswith("harmless, 1 real fault")
    assert tab.texts("#marks code") == ["manyview update m.mv --marks new.marks.json"]
    marks = tab.download("#save")
    assert marks.name == "new.marks.json" and "r1-3</script><img" in marks.read_text("utf-8")
    after = taught(report, marks, tmp_path, "new.csv").rows
    assert sum(row["is_anomaly"] == "1" for row in after[:40]) <= 8
    assert (after[41]["is_anomaly"], after[41]["resembles"]) == ("1", "known fault")


@in_both
def test_users_text_stays_text(tab, made):
    tab.open(made("table").page).click("#search")
    tab.press(*"onerror")
    assert f"r1-3{reports.MARKUP}".replace("\x01", "\\x01") in tab.texts("#rows h3")
    assert tab.js("document.querySelectorAll('img').length + document.scripts.length") == 2


def test_the_whole_job_works_by_keyboard(tab, made):
    tab.open(made("table").page)
    for wanted in ("#causes button", "#rows [value=fault]"):
        for _ in range(40):
            if tab.js(f"document.activeElement.matches('{wanted}')"):
                break
            tab.page.keyboard.press("Tab")
        tab.press("Enter")
    assert " of " in tab.texts("#count")[0] and tab.texts("#tally") == ["0 harmless, 1 real fault"]
    tab.press("Space")
    assert not tab.texts("#tally")


@in_both
def test_a_log_zooms_in_real_time_and_an_event_shows_its_sensors(tab, made):
    report = made("log")
    whole = tab.open(report.page).texts("#range")[0]
    assert whole.startswith("2024-04-01 00:00:00 to 2024-04-22 00:59:00")
    dots = "[...document.querySelector('#scores .calm').getAttribute('d').matchAll(/M([\\d.]+)/g)].map(m => +m[1])"
    assert not [x for x in tab.js(dots) if 100 < x < 900], "The 20 days without rows are empty"
    place = next(i for i, text in enumerate(tab.texts("#events summary"), 1) if text.startswith("2024-04-01 03:20"))
    if tab.js(f"document.querySelector('#events > li:nth-child({place}) details').open"):
        tab.click(f"#events > li:nth-child({place}) summary")
    tab.click(f"#events > li:nth-child({place}) summary")
    assert tab.texts("#range")[0].startswith("2024-04-01 02:")
    chart = f"#events > li:nth-child({place}) [aria-label='flow and its expected band']"
    assert tab.js(f'document.querySelector("{chart} .outside").getAttribute("d").split("M").length') > 55
    assert tab.js(f'document.querySelector("{chart} .band").getBBox().width') > 300
    tab.js("document.getElementById('scores').focus()")
    seen = {tab.texts("#range")[0]}
    for key in ("+", "ArrowRight", "Home"):
        tab.press(key)
        seen.add(tab.texts("#range")[0])
    assert len(seen) == 4 and tab.texts("#range")[0] == whole
    tab.click(f"#events > li:nth-child({place}) .action")
    event = next(one for one in report.events if "03:20" in one["start"])
    inside = [row for row in report.rows[int(event["first_row"]) : int(event["last_row"]) + 1] if row in report.flagged]
    assert tab.texts("#count")[0].startswith(f"{len(inside)} of {len(report.flagged)} rows, in event {event['event']}")


def test_dragging_zooms_and_a_strong_single_row_can_be_found(tab, made):
    tab.open(made("log").page)
    box, mouse = tab.page.locator("#scores").bounding_box(), tab.page.mouse
    mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 50)
    mouse.down()
    mouse.move(box["x"] + box["width"] - 2, box["y"] + 50)
    mouse.up()
    assert tab.texts("#range")[0].startswith(("2024-04-19", "2024-04-20"))
    tab.page.fill("#search", "bearing is 500")
    assert "500.0" in tab.texts("#rows > li:first-child .wrong dd")


@in_both
def test_marked_events_of_a_log_teach_the_model(tab, made, tmp_path):
    report = made("log")
    starts = [text[:16] for text in tab.open(report.page).texts("#events summary")]
    tab.click(f"#events > li:nth-child({starts.index('2024-04-01 03:20') + 1}) [value=harmless]")
    tab.click(f"#events > li:nth-child({starts.index('2024-04-21 15:00') + 1}) [value=fault]")
    after = taught(report, tab.download("#save"), tmp_path, "new.csv").rows
    accepted = next(int(event["rows"]) for event in report.events if "03:20" in event["start"])
    assert [sum(row["is_anomaly"] == "1" for row in rows[200:260]) > 15 for rows in (report.rows, after)] == [
        True,
        False,
    ]
    assert mv.load(tmp_path / "m.mv").kept.records().accepted.sum() == accepted
    assert sum(row["resembles"] == "known fault" for row in after[900:960]) >= 45


@in_both
def test_a_batch_event_shows_then_and_now_and_can_be_accepted(tab, made, tmp_path):
    report = made("batch")
    names = tab.open(report.page).texts("#events summary b")
    assert sorted(names) == ["distance", "tip"]
    assert any(row.startswith("blank0.0%") and "29.8%" in row for row in tab.texts(".then-now tr"))
    heights = "[...document.querySelectorAll('.histogram rect.%s')].map(bar => bar.height.baseVal.value)"
    then, now = tab.js(heights % "then"), tab.js(heights % "now")
    assert then.index(max(then)) < now.index(max(now))
    tab.click(f"#events > li:nth-child({names.index('distance') + 1}) [value=harmless]")
    tab.click(f"#events > li:nth-child({names.index('tip') + 1}) [value=fault]")
    columns = [event["column"] for event in taught(report, tab.download("#save"), tmp_path, "new.csv").events]
    assert "tip" in columns and "distance" not in columns


@in_both
def test_pictures_have_their_box_and_heat_map(tab, made, tmp_path):
    report = made("pictures")
    assert sorted(tab.open(report.page).texts("#rows h3")[:2]) == ["spot0.png", "spot1.png"]
    assert tab.texts("#rows > li:first-child figcaption") == ["This image", "Where it differs"]
    # The redness of each picture at the edge and the middle of the patch, and far from it.
    redness = tab.js("""Promise.all([...document.querySelectorAll('#rows > li:first-child img')].map(async image => {
        await image.decode();
        const context = new OffscreenCanvas(48, 48).getContext('2d');
        context.drawImage(image, 0, 0, 48, 48);
        return [[27, 16], [34, 16], [8, 40]].map(at => context.getImageData(...at, 1, 1).data).map(([r, , b]) => r - b);
    }))""")
    assert redness[0][0] > 40 and redness[1][1] > 100 and max(redness[0][2], redness[1][2]) < 20
    tab.click("#rows [value=fault]")
    marked = json.loads((marks := tab.download("#save")).read_text())["rows"][0]["id"]
    assert [row["resembles"] for row in taught(report, marks, tmp_path, "new").rows if row["id"] == marked] == [
        "known fault"
    ]


@in_both
def test_a_sound_plays_beside_its_spectrum(tab, made):
    tab.open(made("sound").page)
    assert tab.texts("h1") == ["1 of 2 recordings is flagged"] and tab.texts("#recordings b") == ["whine.wav"]
    assert tab.texts("#events figcaption")[0] == "channel 1 spectrum and its usual range"
    seconds = tab.js("""new Promise((done, fail) => {
        const audio = document.querySelector('#events audio');
        audio.onended = () => done(audio.currentTime);
        audio.onerror = () => fail(audio.error.message);
        audio.muted = true;
        audio.play().catch(fail);
    })""")
    assert 0.2 < seconds < 0.6


def test_a_marked_event_of_sound_teaches_the_model(tab, made, tmp_path):
    tab.open(made("sound").page).click("#events [value=fault]")
    after = taught(made("sound"), tab.download("#save"), tmp_path, "new")
    assert [row["id"] for row in after.rows if row["resembles"]] == [f"whine.wav:{i}" for i in (5, 6, 7, 8)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_phone_shows_everything_within_its_width(tab, made, kind):
    tab.open(made(kind).page, width=390, color_scheme="dark")
    boxes = "[...document.querySelectorAll('%s')].filter(one => one.checkVisibility())"
    boxes += ".map(one => one.getBoundingClientRect())"
    assert tab.js("document.documentElement.scrollWidth") == 390
    assert all(box["left"] >= 0 and box["right"] <= 390 for box in tab.js(boxes % "img, audio, button, .reasons li"))
    assert all(box["width"] > 300 and box["height"] >= 110 for box in tab.js(boxes % ".chart, .histogram svg"))
    assert tab.js("[...document.querySelectorAll('.reasons li')].every(one => one.scrollWidth <= one.clientWidth)")
    page, ink = tab.js("['backgroundColor', 'color'].map(name => +getComputedStyle(document.body)[name].match(/\\d+/))")
    assert page < 40 and ink > 200


def test_print_is_light_and_has_no_controls(tab, made):
    tab.open(made("log").page, color_scheme="dark").page.emulate_media(media="print")
    assert tab.js("+getComputedStyle(document.body).color.match(/\\d+/)") < 40
    assert not tab.texts("#search, .mark button, #timeline button, #more")
    assert tab.texts("#events .chart") and "the first 25 are shown" in tab.texts("#count")[0]


@pytest.mark.parametrize("kind", KINDS)
def test_without_scripts_the_verdict_and_the_strongest_findings_show(tab, made, kind):
    report = made(kind)
    seen = " ".join(tab.open(report.page, java_script_enabled=False).page.inner_text("main").split())
    strongest = max(report.flagged, key=lambda row: float(row["anomaly_score"]))
    assert "If all were normal" in seen and "Findings by cause" in seen and "Mark all" not in seen
    assert all(part in seen for part in strongest["reason"].split(" | "))
    assert all(event["reason"].split(" | ")[0] in seen for event in report.events)
    assert tab.page.locator("#rows img").count() == 2 * len(report.flagged) * (kind == "pictures")
