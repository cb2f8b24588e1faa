"""The manual's recipes, as cron and systemd run them: with no environment but a short PATH."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from command_line import read_csv
from live_samples import PATIENCE, as_csv, json_lines, wait_until

import manyview as mv

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs sh and env")

MANUAL = (Path(__file__).parents[2] / "docs" / "live.md").read_text("utf-8")


@pytest.fixture
def site(tmp_path, plant):
    """Stands in for the root of a machine with manyview in /opt, a model, and a `mail` that keeps what it is given."""
    package = shlex.quote(str(Path(mv.__file__).parents[1]))
    programs = {
        "opt/manyview/bin/manyview": f'PYTHONPATH={package} exec {shlex.quote(sys.executable)} -m manyview "$@"',
        "bin/mail": f"cat >>{tmp_path}/mailbox",
    }
    for name, line in programs.items():
        (path := tmp_path / name).parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\n{line}\n")
        path.chmod(0o755)
    for folder in ("srv/pump", "var/lib/pump"):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(plant.path, tmp_path / folder / "pump.mv")
    return tmp_path


def from_manual(pattern, site):
    return re.sub(r"/(?=(opt|srv|var)/)", f"{site}/", re.search(pattern, MANUAL, re.MULTILINE)[1])


def bare_environment(site):
    return ["env", "-i", f"PATH={site}/bin:/usr/bin:/bin"]


def test_the_cron_job_mails_for_an_event_and_for_a_failure_only(site, plant):
    command, log, mailbox = from_manual(r"^\*/5 \* \* \* \* (.*)", site), site / "srv/pump/log.csv", site / "mailbox"
    assert "%" not in command  # cron would take it for a line end.

    def mail():
        mailbox.write_text("")
        subprocess.run([*bare_environment(site), "/bin/sh", "-c", command], check=True, timeout=PATIENCE)
        return mailbox.read_text()

    assert "There is no file" in mail()
    log.write_text(as_csv(plant.rows[:4]))
    assert mail() == ""
    log.rename(log.with_name("log.csv.1")).write_text(as_csv(plant.rows[:10]))
    log.write_text(as_csv(plant.rows[10:]))
    assert "An event opened" in mail()
    plant.assert_same_results(read_csv(log.with_name("scores.csv")))


@contextmanager
def unit(site, change=("", "")):
    command = shlex.split(from_manual(r"^ExecStart=(.*)", site).replace(*change))
    folder = from_manual(r"^WorkingDirectory=(.*)", site)
    pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([*bare_environment(site), *command], cwd=folder, text=True, **pipes) as process:
        try:
            yield process, Path(folder)
            process.terminate()
            assert process.wait(PATIENCE) == int(from_manual(r"^SuccessExitStatus=(.*)", site))
        finally:
            process.kill()


def test_the_systemd_unit_waits_for_its_log(site, plant):
    with unit(site) as (process, folder):
        assert "Waiting for log.csv" in process.stderr.readline()
        (folder / "log.csv").write_text(as_csv(plant.rows))
        wait_until(lambda: (folder / "scores.csv").exists() and len(read_csv(folder / "scores.csv")) == 120)
    plant.assert_same_results(read_csv(folder / "scores.csv"))
    assert json_lines((folder / "events.jsonl").read_text())


def test_the_systemd_unit_serves_and_starts_again_after_a_new_fit(site, plant):
    serve, score = re.search(r"put `(.*?)` in place of `(.*?)`", MANUAL).groups()
    for rows, last_id in [(plant.rows[:40], 40), (plant.rows[40:44], 44)]:
        with unit(site, (score, f"{serve} --port 0")) as (process, folder):
            address = next(found[0] for line in process.stderr if (found := re.search(r"http://127[\d.:]+\d", line)))
            with httpx.Client(base_url=address, timeout=PATIENCE, trust_env=False) as client:
                assert client.post("/score", json=rows).json()[-1]["id"] == last_id
                assert [event["machine"] for event in client.get("/events").json()["open"]] == ["a", "b"]
        mv.save(mv.update(plant.model, accept=plant.rows[60:100]), folder / "pump.mv")
