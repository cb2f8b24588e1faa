"""Write the live states in fixtures/state1, with the release that had state format 1. They are never rewritten.

PYTHONPATH=RELEASE/src:tests python tests/storage/make_state_fixtures.py FOLDER
"""

import gzip
import shutil
import sys
from pathlib import Path

from command_line import pump, run, write_csv
from live_samples import as_csv, plant_rows, serving

# The first 40 rows were scored, and both machines then had an open event.
LATER_ROWS = plant_rows(120, 1, 600, range(30, 50))


def make(root):
    for name in ("table", "log", "serve"):
        (root / name).mkdir(parents=True)
    table, log, served = root / "table", root / "log", root / "serve"

    def sensors(count, seed):
        return {name: cells for name, cells in pump(count, seed).items() if name not in ("name", "state")}

    run("fit", write_csv(root / "train.csv", sensors(200, 0)), "-o", table / "model.mv")
    whole = write_csv(table / "rows.csv", sensors(30, 1))
    (table / "export.csv.gz").write_bytes(gzip.compress(write_csv(root / "train.csv", sensors(20, 2)).read_bytes()))
    outputs = ["--state", table / "state", "-o", table / "scores.csv"]
    run("score", table / "model.mv", whole, table / "export.csv.gz", *outputs)

    (root / "train.csv").write_text(as_csv(plant_rows(600, 0)))
    run("fit", root / "train.csv", "--group", "machine", "--window", 4, "-o", log / "model.mv")
    (root / "train.csv").unlink()
    (log / "log.csv").write_text(as_csv(LATER_ROWS[:40]))
    outputs = ["--state", log / "state", "-o", log / "scores.csv", "--events", log / "events.csv"]
    run("score", log / "model.mv", log / "log.csv", *outputs)

    # The second service is killed, so its rows are in the journal only.
    shutil.copy(log / "model.mv", served)
    for rows, is_killed in ((LATER_ROWS[:20], False), (LATER_ROWS[20:40], True)):
        outputs = ["--state", served / "state", "--events", served / "events.csv"]
        with serving(served / "model.mv", *outputs) as (client, process):
            client.post("/score", json=rows).raise_for_status()
            process.kill() if is_killed else process.terminate()
            process.wait()
    (served / "model.mv").unlink()
    for lock in root.rglob("*.lock"):
        lock.unlink()


if __name__ == "__main__":
    make(Path(sys.argv[1]))
