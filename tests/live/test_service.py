"""manyview serve, as a real server on loopback."""

import base64
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from threading import Event

import numpy as np
import pytest
from command_line import refusal, run
from live_samples import PATIENCE, json_lines, plant_rows, serving, wait_until
from loopback import on_loopback
from prometheus_client.parser import text_string_to_metric_families
from record_samples import hum, picture, save_picture, save_sound

import manyview as mv

TOKEN = "a-token-for-these-tests"


def scored(client, **request):
    answer = client.post("/score", **request)
    assert answer.status_code == 200, answer.text
    return answer.json()


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {sample.name.removeprefix("manyview_"): sample.value for family in families for sample in family.samples}


@pytest.fixture(scope="module")
def client(plant):
    with serving(plant.path, "--max-rows", 200, "--max-megabytes", 0.1, "--max-groups", 12) as (client, _):
        yield client


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_random_batches_give_the_files_results_through_a_kill_and_a_stop(plant, tmp_path):
    options, results = ["--state", tmp_path / "state", "--events", tmp_path / "events.jsonl"], []
    parts = np.split(np.array(plant.rows), [1, 2, 19, 38, 39, 44, 71, 100])
    for some, stop in [(parts[:4], signal.SIGKILL), (parts[4:6], signal.SIGHUP), (parts[6:], signal.SIGTERM)]:
        with serving(plant.path, *options) as (client, process):
            results += [row for part in some for row in scored(client, json=list(part))]
            events, counts = client.get("/events").json(), metrics(client)
            process.send_signal(stop)
            assert process.wait(60) in (-9, 143)
    plant.assert_same_results(results)
    plant.assert_same_events(events["recent"], events["open"])
    plant.assert_same_events(json_lines((tmp_path / "events.jsonl").read_text()), events["open"])
    flags = [row["is_anomaly"] for row in results[44:]]
    assert (counts["rows_total"], counts["alarms_total"], counts["latency_seconds_count"]) == (76, sum(flags), 3)
    assert (counts["recent_flag_rate"], counts["promised_flag_rate"]) == pytest.approx((np.mean(flags), 0.05))


def test_clients_at_once_do_not_mix_their_groups(plant, client):
    logs = [[row | {"machine": f"m{seed}"} for row in plant_rows(60, seed)] for seed in range(8)]

    def send(rows):
        return [row for start in range(0, 60, 6) for row in scored(client, json=rows[start : start + 6])]

    with ThreadPoolExecutor(8) as pool:
        for rows, results in zip(logs, pool.map(send, logs), strict=True):
            assert [(row["machine"], row["time"]) for row in results] == [(r["machine"], r["time"]) for r in rows]
            alone = plant.model.score(rows).columns["anomaly_score"]
            assert [row["anomaly_score"] for row in results] == pytest.approx(alone, rel=1e-3, abs=1e-3)


def test_refusals_say_why_and_change_nothing(plant, client):
    first, row = scored(client, json=plant.rows[:10]), plant.rows[10]
    for request, status, word in [
        ({"json": [row, {"flow": 1, "machine": "a", "mode": "run"}]}, 422, "'head'"),
        ({"json": [row | {"flow": {"a": 1}}]}, 422, "'flow'"),
        ({"json": [row | {"machine": "x" * 300}]}, 422, "'machine'"),
        ({"json": str(plant.path.with_name("log.csv"))}, 422, "list of rows"),
        ({"json": [str(plant.path.with_name("log.csv"))]}, 422, "Row 1"),
        ({"json": [{}]}, 422, "column"),
        ({"files": {"file": b"flow\n1"}}, 422, "no file"),
        ({"content": "[{"}, 400, "JSON"),
        ({"content": "[" * 50_000}, 400, "JSON"),
        ({"json": [row] * 201}, 413, "200"),
        ({"json": [row | {"more": [0] * 3000}]}, 413, "columns"),
        ({"content": " " * 200_000}, 413, "bytes"),
        ({"content": iter([b" " * 60_000] * 2)}, 413, "bytes"),
        ({"json": [row | {"machine": i} for i in range(20)]}, 429, "'machine'"),
        ({"json": [row], "headers": {"Host": "elsewhere.invalid"}}, 403, "loopback"),
        ({"json": [row], "headers": {"Origin": "http://elsewhere.invalid"}}, 403, "other sites"),
    ]:
        answer = client.post("/score", **request)
        assert (answer.status_code, word in answer.json()["detail"]) == (status, True), answer.text
    results = first + scored(client, json=plant.rows[10:])
    plant.assert_same_results([row | {"id": number} for number, row in enumerate(results, 1)])
    assert scored(client, json=row)[0]["late"] and scored(client, json=[]) == []


def test_the_description_has_the_models_columns_and_none_of_its_values(client):
    schema = client.get("/openapi.json").json()["components"]["schemas"]["Row"]
    assert set(schema["required"]) == {"machine", "flow", "head", "mode"} == set(schema["properties"]) - {"time", "id"}
    page = client.get("/docs").text
    assert "<code>flow</code>" in page and "rinse" not in page + client.get("/openapi.json").text


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "", "localhost.invalid"])
def test_another_address_takes_a_token(plant, monkeypatch, host):
    monkeypatch.delenv("MANYVIEW_TOKEN", raising=False)
    monkeypatch.setattr("manyview.serve.app.listen", lambda *_: pytest.fail("It would have listened."))
    assert "takes a token" in refusal("serve", plant.path, f"--host={host}")
    monkeypatch.setenv("MANYVIEW_TOKEN", "short")
    assert "16 characters" in refusal("serve", plant.path, f"--host={host}")


def test_a_token_and_a_changing_model(plant, tmp_path):
    (path := tmp_path / "m.mv").write_bytes(plant.path.read_bytes())
    with serving(path, MANYVIEW_TOKEN=TOKEN) as (client, _), ThreadPoolExecutor(1) as pool:
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert client.post("/score", json=plant.rows, headers=headers).status_code == 401
            assert client.get("/metrics", headers=headers).status_code == 401
        assert client.get("/health").json() == {"status": "ok"}
        assert client.get("/docs", auth=("", TOKEN)).status_code == 200
        client.headers["Authorization"], done = f"Bearer {TOKEN}", Event()
        first = scored(client, json=plant.rows[:10])
        others = (row | {"machine": "z"} for row in plant_rows(3000, 3) if not done.wait(0.02))
        traffic = pool.submit(lambda: [scored(client, json=row) for row in others])
        try:
            path.write_bytes(plant.path.read_bytes()[:-100])
            wait_until(lambda: "warning" in client.get("/health").json())
            model = mv.load(plant.path)
            model.estimator.false_alarm_rate = 0.1
            mv.save(model, path)
            wait_until(lambda: metrics(client)["promised_flag_rate"] == 0.1)
            scores = [row["anomaly_score"] for row in first + scored(client, json=plant.rows[10:20])]
            assert scores == pytest.approx([float(row["anomaly_score"]) for row in plant.results[:20]], abs=1e-2)
            mv.save(mv.fit(plant_rows(100, 4), ignore=["mode", "machine"]), path)
            wait_until(
                lambda: "mode" not in client.get("/openapi.json").json()["components"]["schemas"]["Row"]["properties"]
            )
        finally:
            done.set()
        assert traffic.result()


@pytest.mark.parametrize("kind", ["image", "sound", "table"])
def test_files_are_uploaded_and_never_opened_by_name(tmp_path, kind):
    rng, data = np.random.default_rng(0), tmp_path / "data"
    if kind == "image":
        files = [save_picture(data / f"{i}.png", picture("red", rng)) for i in range(40)]
    else:
        files = [save_sound(data / f"take{i}.wav", hum(rng, 0.2)) for i in range(40)]
    column, fields = ("mic", {"load": "1.5"}) if kind == "table" else (kind, {})
    if kind == "table":
        (data := data / "table.csv").write_text(
            "mic,load\n" + "".join(f"take{i}.wav,{1.5 + i % 7}\n" for i in range(40))
        )
    run("fit", data, "-o", model := tmp_path / "m.mv")
    expected, content = float(run("score", model, data).rows[0]["anomaly_score"]), files[0].read_bytes()
    with serving(model) as (client, _):
        for request in (
            {"files": [(column, ("a", content)), (column, ("b", files[1].read_bytes()))], "data": fields},
            {"json": fields | {column: base64.b64encode(content).decode()}},
            {"content": content, "params": fields, "headers": {"Content-Type": "application/octet-stream"}},
        ):
            assert scored(client, **request)[0]["anomaly_score"] == pytest.approx(expected, rel=1e-2, abs=1e-2)
        for cell in (str(files[0]), files[0].as_uri(), {"path": str(files[0])}, [str(files[0])], "AAAA"):
            answer = client.post("/score", json=fields | {column: cell})
            assert answer.status_code == 422 and repr(column) in answer.text


def stalled(client, start):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), PATIENCE)
    connection.sendall(start)
    return connection


def is_closed(connection):
    with suppress(ConnectionError):
        while connection.recv(2**16):
            pass
    return True


def test_stalled_connections_make_room_and_time_out(plant):
    post = b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900\r\n"
    starts = [b"", b"GET /hea", post, post + b"\r\n[", post + f"Authorization: Bearer {TOKEN}\r\n\r\n[".encode()]
    with serving(plant.path, MANYVIEW_TOKEN=TOKEN) as (client, _), ExitStack() as stack:
        connections = [stack.enter_context(stalled(client, starts[i % 5])) for i in range(300)]
        wait_until(lambda: client.get("/health").status_code == 200)
        assert len(scored(client, json=plant.rows[:3], headers={"Authorization": f"Bearer {TOKEN}"})) == 3
        with pytest.raises(ConnectionError):  # A byte now and then does not keep one open.
            wait_until(lambda: not connections[-1].send(b" ") or time.sleep(0.2))
        assert all(map(is_closed, connections))


def allow_files_of(process, size):
    """To the process, the disk is full once a file has this many bytes."""
    resource = pytest.importorskip("resource")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_on_a_full_disk_rows_are_stored_or_refused_and_it_says_so(plant, tmp_path):
    options = ["--state", tmp_path / "state", "--events", tmp_path / "events.jsonl"]
    with serving(plant.path, *options) as (client, process):
        results = scored(client, json=plant.rows[:10])
        allow_files_of(process, (tmp_path / ".state.journal").stat().st_size + 100)
        for rows in (plant.rows[10:40], plant.rows[10:11]):
            answer = client.post("/score", json=rows)
            assert answer.status_code == 503 and "cannot write" in answer.json()["detail"]
        assert (client.get("/health").status_code, metrics(client)["rows_total"]) == (503, 10)
        allow_files_of(process, -1)
        wait_until(lambda: client.get("/health").json() == {"status": "ok"})
        results += scored(client, json=plant.rows[10:70])
    with serving(plant.path, *options) as (client, _):
        plant.assert_same_results(results + scored(client, json=plant.rows[70:]))
        changes = json_lines((tmp_path / "events.jsonl").read_text())
        plant.assert_same_events(changes, client.get("/events").json()["open"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_an_event_that_the_disk_did_not_take_is_written_after_a_kill(plant, tmp_path):
    options = ["--state", tmp_path / "state", "--events", events := tmp_path / "events.jsonl"]
    with serving(plant.path, *options) as (client, process):
        results = scored(client, json=plant.rows[:40])
        events.write_text(before := events.read_text().replace("}\n", " " * 10**5 + "}\n"))
        allow_files_of(process, len(before.encode()) + 20)
        results += scored(client, json=plant.rows[40:115])
        assert client.post("/score", json=plant.rows[115:]).status_code == client.get("/health").status_code == 503
    assert events.read_text().startswith(before) and len(events.read_text()) <= len(before) + 20
    with serving(plant.path, *options) as (client, _):
        plant.assert_same_results(results + scored(client, json=plant.rows[115:]))
        plant.assert_same_events(json_lines(events.read_text()), client.get("/events").json()["open"])


def test_chromium_logs_in_and_sends_the_form_through_a_proxy_that_rewrites_the_host(plant, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    fill = f"rows.value = {json.dumps(json.dumps(plant.rows[:1]))}; send.click()"

    class Proxy(BaseHTTPRequestHandler):
        """It serves the service under /pump, and has its page press the button."""

        def do_GET(self):
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = client.request(self.command, self.path.removeprefix("/pump"), content=body, headers=headers)
            self.send_response(answer.status_code)
            for name, value in answer.headers.multi_items():
                if name != "content-length":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.content.replace(b"</body>", f"<script>{fill}</script></body>".encode()))

        do_POST = do_GET

    with serving(plant.path, MANYVIEW_TOKEN=TOKEN) as (client, _), on_loopback(Proxy) as address:
        flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--no-proxy-server"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"--user-data-dir={tmp_path}"]
        command = [
            browser,
            *flags,
            "--virtual-time-budget=5000",
            "--dump-dom",
            f"http://me:{TOKEN}@{address}/pump/docs",
        ]
        page = subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE, text=True).stdout
        assert re.search(r'<pre id="answer">200 \[.*"anomaly_score"', page, re.S), page[-1500:]
        # Another site's page has to ask before it adds the form's header, and is not given leave.
        asked = client.options("/score", headers={"Origin": "http://elsewhere.invalid"})
        assert asked.status_code == 405 and "access-control-allow-origin" not in asked.headers


def test_one_off_names_never_shut_out_a_machine_or_cost_it_its_past(plant):
    with serving(plant.path, "--max-groups", 8) as (client, _):
        results = scored(client, json=plant.rows[:1])
        for start in range(0, 40, 4):
            scored(client, json=[plant.rows[0] | {"machine": f"once {i}"} for i in range(start, start + 4)])
        results += scored(client, json=plant.rows[1:])
        assert metrics(client)["groups"] == 8
    plant.assert_same_results([row | {"id": number} for number, row in enumerate(results, 1)])


def test_rows_keep_their_own_ids_though_training_had_none(plant):
    with serving(plant.path) as (client, _):
        for start, ids in enumerate([["k-7", "007"], [9001, 17]]):
            rows = [row | {"id": own} for row, own in zip(plant.rows[2 * start :], ids, strict=False)]
            assert [str(row["id"]) for row in scored(client, json=rows)] == list(map(str, ids))
