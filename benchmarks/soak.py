"""Send a log of 200,000 rows and 1,000 machines to the service from eight clients, and check every answer.

Usage: python benchmarks/soak.py. It runs on loopback, gives up after 20 minutes, and needs Linux to see the memory.
"""

import json
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from local_service import Client, serving

import manyview as mv

GROUPS, STEPS, CLIENTS, MOST_SECONDS = 1000, 200, 8, 1200


def plant_log(groups, steps, seed, faults=False):
    rng, n = np.random.default_rng(seed), groups * steps
    step, machine = np.divmod(np.arange(n), groups)
    load = rng.normal(size=n)
    table = pd.DataFrame({f"sensor{j}": (load + 0.3 * rng.normal(size=n)).round(3) for j in range(4)})
    table["sensor0"] += 10 * (faults & (machine % 10 == 0) & (abs(step - 20 - machine // 7) < 5))
    times = (np.datetime64("2031-03-01T08:00:00") + 10 * step).astype(str)
    return table.assign(time=times, machine=[f"m{number}" for number in machine], id=[f"r{row}" for row in range(n)])


def send(port, rows, seed, deadline):
    rng, results = np.random.default_rng(seed), []
    with closing(Client(port)) as client:
        while len(results) < len(rows):
            assert time.monotonic() < deadline, "The soak ran out of time."
            batch = rows[len(results) : len(results) + int(rng.choice([1, rng.integers(1, 100)]))]
            results += (answer := client.post(json.dumps(batch).encode()))
            assert [row["id"] for row in answer] == [row["id"] for row in batch]
    return results


def metric(port, name):
    with closing(Client(port)) as client:
        return float(re.search(rf"^{name} (\S+)", client.get("/metrics"), re.M)[1])


def main(folder):
    model, log = mv.fit(plant_log(20, 300, 0), group="machine", window=10), plant_log(GROUPS, STEPS, 1, faults=True)
    mv.save(model, folder / "model.mv")
    shares = [log[np.arange(len(log)) % GROUPS % CLIENTS == client].to_dict("records") for client in range(CLIENTS)]
    options = ["--state", folder / "state", "--events", folder / "events.jsonl"]
    with serving(folder / "model.mv", *options) as (port, _), ThreadPoolExecutor(CLIENTS) as pool:
        start, memory = time.monotonic(), {}
        sent = [pool.submit(send, port, rows, seed, start + MOST_SECONDS) for seed, rows in enumerate(shares)]
        while not all(client.done() for client in sent):
            time.sleep(0.5)
            tenth = int(10 * metric(port, "manyview_rows_total") / len(log))
            memory[tenth] = max(memory.get(tenth, 0), metric(port, "process_resident_memory_bytes") / 1e6)
        live = pd.DataFrame([row for client in sent for row in client.result()]).set_index("id")
        seconds, counted = time.monotonic() - start, metric(port, "manyview_rows_total")
        with closing(Client(port)) as client:
            events = json.loads(client.get("/events"))["open"]
    changes = map(json.loads, (folder / "events.jsonl").read_text().splitlines())
    events += [change for change in changes if change["status"] == "closed"]
    whole = model.score(log)
    expected, expected_events = whole.to_frame().set_index("id").loc[live.index], whole.events().to_dict("records")
    ours, theirs = ({(e["machine"], e["start"], e["end"]) for e in found} for found in (events, expected_events))
    print(
        f"Rows sent, answered and counted: {len(log):,}, {live.index.nunique():,}, {counted:,.0f}, in {seconds:.0f} s"
    )
    print(f"Rows answered for another machine: {(live['machine'] != expected['machine']).sum()}")
    print(
        f"Largest difference from the file's scores: {abs(live['anomaly_score'] - expected['anomaly_score']).max():.1g}"
    )
    print(f"Flags that differ: {(live['is_anomaly'] != expected['is_anomaly']).sum()}")
    print(f"Events in the file: {len(theirs):,}; events that differ: {len(ours ^ theirs)}")
    print("Peak MB in each tenth of the rows:", *(f"{memory[tenth]:.0f}" for tenth in sorted(memory)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
