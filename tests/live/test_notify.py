"""--notify, against a mock receiver on loopback."""

import json
import re
import time
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler
from threading import Event
from types import SimpleNamespace

import pytest
from command_line import attempt, run
from live_samples import PATIENCE, as_csv, serving, wait_until
from loopback import on_loopback

from manyview import notify
from manyview.errors import InputError
from manyview.notify import Notifier, Webhook

SECRET = "T0-very-secret"
OPEN = {"status": "open", "pump no.": "a", "start": "08:00", "end": "08:01", "rows": 2, "reason": "flow is 3"}
CLOSED = OPEN | {"status": "closed", "end": "08:09", "rows": 9}


@pytest.fixture(autouse=True)
def quick_and_direct(monkeypatch):
    monkeypatch.setattr(notify, "RETRY_SECONDS", (0.01, 0.01, 0.01, 300))
    monkeypatch.setenv("no_proxy", "*")


@contextmanager
def receiver(*statuses, path=f"/hooks/{SECRET}"):
    """It answers with `statuses` in turn, and then with its `status`. `taken` holds what it answered with 200."""
    mock = SimpleNamespace(taken=[], calls=[], status=200, may_answer=Event())
    mock.may_answer.set()
    statuses = iter(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])), parse_constant=pytest.fail)
            assert (self.path, self.headers["Content-Type"]) == (path, "application/json")
            mock.calls.append(self.headers)
            mock.may_answer.wait(PATIENCE)
            if (status := next(statuses, mock.status)) == 200:
                mock.taken.append(body)
            self.send_response(status)
            self.send_header("Location", path)
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    with on_loopback(Handler) as address:
        mock.url = f"http://{address}{path}"
        yield mock


def notified(url, changes, state=None):
    with Notifier(Webhook(url), "pump.mv", state) as notifier:
        notifier.send(changes)
    return notifier


def test_a_chat_gets_every_key_and_text_that_calls_nobody():
    change = OPEN | {"reason": "`<!channel> @all\n[a](b) is 3", "event": 7, "severity": "high", "peak": float("inf")}
    with receiver() as chat:
        notified(chat.url.replace("//", "//me:p%40ss@"), [change])
    (message,) = chat.taken
    assert message["event"] == change | {"peak": None}
    assert re.fullmatch(r"`pump.mv: An event opened[^`<>\n]*@all[^`<>\n]*`", message["text"])
    assert chat.calls[0]["Authorization"] == "Basic bWU6cEBzcw=="


def test_alertmanager_gets_one_alert_that_is_kept_alive_over_runs_and_then_ends(monkeypatch):
    clock = SimpleNamespace(time=lambda: now, sleep=time.sleep)
    monkeypatch.setattr(notify, "time", clock)
    runs = {0: [OPEN | {"severity": "low"}], 600: [], 1200: [CLOSED | {"severity": "high"}], 1800: []}
    with receiver(path="/api/v2/alerts") as manager:
        state = None
        for now, changes in runs.items():  # noqa: B007
            (notifier := Notifier(Webhook(manager.url), "pump.mv", state)).send(changes)
            with notifier:
                pass
            state = json.loads(json.dumps(notifier.state))
        notified(manager.url, [OPEN, CLOSED])
    *alerts, _, brief = (alert for (alert,) in manager.taken)
    labels = {"alertname": "ManyviewEvent", "model": "pump.mv", "pump_no_": "a", "start": "08:00", "severity": "low"}
    assert [alert["labels"] for alert in alerts] == [labels] * 3
    assert [datetime.fromisoformat(alert["endsAt"]).timestamp() for alert in alerts] == [900, 2400, 1200]
    assert alerts[-1]["annotations"]["rows"] == "9" and "closed after" in alerts[-1]["annotations"]["summary"]
    # One that ended at once would be resolved before Alertmanager told anyone.
    assert datetime.fromisoformat(brief["endsAt"]).timestamp() > now + 300


def test_failures_are_tried_again_in_order_and_a_refused_message_holds_up_no_other():
    with receiver(500, 429, 302, 200, 400) as chat:
        notifier = notified(chat.url, [OPEN, OPEN | {"rows": 5}, CLOSED])
    assert [message["event"] for message in chat.taken] == [OPEN, CLOSED]
    assert (notifier.unsent, notifier.dropped) == (0, 1)


def test_tries_and_the_queue_are_bounded_and_the_url_is_told_nowhere(caplog, monkeypatch):
    monkeypatch.setattr(notify, "MOST_UNSENT", 2)
    with receiver() as chat:
        chat.status = 503
        state = notified(chat.url, [OPEN | {"rows": 1}, OPEN, CLOSED]).state
        assert len(chat.calls) <= 5 and state["unsent"] == [OPEN, CLOSED]
        assert notified(chat.url.replace("http:", "https:"), [], state).unsent == 2
        chat.status = 200
        assert notified(chat.url, [], state).unsent == 0
    assert [message["event"] for message in chat.taken] == [OPEN, CLOSED]
    assert "503" in caplog.text and "SSLError" in caplog.text and SECRET not in caplog.text + str(state)


@pytest.mark.parametrize("url", ["file:///{}", "http:///{}", "http://127.0.0.1:{}/", "http://127.0.0.1/a {}", "{}"])
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(InputError, match="takes an http") as refusal:
        Webhook(url.format(SECRET))
    assert SECRET not in str(refusal.value)


def test_the_service_scores_while_the_receiver_hangs_and_sends_everything_after_a_kill(plant, tmp_path):
    with receiver() as chat:
        (tmp_path / "url").write_text(chat.url + "\n")
        options = ["--state", tmp_path / "state", "--notify", tmp_path / "url"]
        chat.status = 503
        chat.may_answer.clear()
        with serving(plant.path, *options) as (client, _):
            assert client.post("/score", json=plant.rows[:40]).status_code == 200
            wait_until(lambda: chat.calls)
            assert client.post("/score", json=plant.rows[40:100]).status_code == 200
        chat.may_answer.set()
        with serving(plant.path, *options) as (client, process):
            process.terminate()
            assert "could not be sent" in (said := process.stderr.read())
        assert SECRET not in said and SECRET.encode() not in (tmp_path / "state").read_bytes()
        chat.status = 200
        with serving(plant.path, *options) as (client, _):
            client.post("/score", json=plant.rows[100:])
            wait_until(lambda: "unsent_notifications 0" in client.get("/metrics").text)
            plant.assert_same_events([message["event"] for message in chat.taken], client.get("/events").json()["open"])


def test_runs_with_a_state_deliver_each_change_once_through_an_outage(plant, tmp_path):
    with receiver() as chat:
        for rows, chat.status in [(40, 200), (80, 503), (115, 503), (115, 200), (115, 200)]:
            (tmp_path / "log.csv").write_text(as_csv(plant.rows[:rows]))
            ran = run("score", plant.path, tmp_path / "log.csv", "--state", tmp_path / "state", "--notify", chat.url)
            assert SECRET not in ran.err and SECRET.encode() not in (tmp_path / "state").read_bytes()
    whole = run(
        "score", plant.path, tmp_path / "log.csv", "--state", tmp_path / "other", "--events=-", "-o", tmp_path / "o.csv"
    )
    told, expected = [message["event"] for message in chat.taken], whole.rows
    assert len(expected) >= 4
    assert sorted((e["start"], e["status"]) for e in told) == sorted((e["start"], e["status"]) for e in expected)


def test_a_whole_file_tells_of_each_event_or_fails_after_writing_its_results(plant):
    with receiver() as chat:
        command = ["score", plant.path, plant.path.with_name("log.csv"), "--notify", chat.url]
        run(*command)
        plant.assert_same_events([message["event"] for message in chat.taken])
        chat.status = 404
        failed = attempt(*command)
    assert (
        (failed.status, len(failed.rows)) == (2, 120) and "did not deliver" in failed.err and SECRET not in failed.err
    )
