"""How often batch events catch a broken day of real taxi trips, and how often they trouble a healthy one.

    python benchmarks/batches.py TAXIS.csv [--each]

The file is seaborn's `taxis` sample of New York trips in March 2019. The model is fitted on the trips before 18 March.
Each later day is scored as it is, and once for each way of breaking it.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

import manyview as mv

FIRST_NEW_DAY = "2019-03-18"


def broken_days(day, training, rng):
    """Yield each fault's name, the broken day, and the column or else the kind that an event must name."""
    some = rng.random(len(day)) < 0.3

    def moved(**offset):
        return day.assign(**{name: day[name] + pd.DateOffset(**offset) for name in ("pickup", "dropoff")})

    yield "Every row twice", pd.concat([day, day]), "duplicates"
    yield "One row 1,530 times", pd.concat([day, day.iloc[[0] * 1529]]), "duplicates"
    yield "Training rows replayed", training[training.pickup.dt.day == rng.integers(1, 18)], "replay"
    yield "Dates a month earlier", moved(months=-1), "freshness"
    yield "Dates in 1974", moved(years=-45), "freshness"
    yield "2% of the rows", day.sample(frac=0.02, random_state=0), "volume"
    yield "A new column", day.assign(surcharge=1), "surcharge"
    yield "30% of `fare` blank", day.assign(fare=day.fare.mask(some)), "fare"
    yield "30% of `payment` blank", day.assign(payment=day.payment.mask(some)), "payment"
    yield "`distance` in kilometres", day.assign(distance=(day.distance * 1.609).round(2)), "distance"
    yield "`total` in cents", day.assign(total=day.total * 100), "total"
    yield "30% of `distance` set to 0", day.assign(distance=day.distance.mask(some, 0)), "distance"
    yield "30% of `fare` set to its median", day.assign(fare=day.fare.mask(some, day.fare.median())), "fare"
    yield "`tip` always 0", day.assign(tip=0), "tip"
    yield "`passengers` always 1", day.assign(passengers=1), "passengers"
    yield "Green taxis gone", day[day.color != "green"], "color"
    yield "Cash payments gone", day[day.payment != "cash"], "payment"
    yield "`cash` renamed", day.assign(payment=day.payment.replace("cash", "coins")), "payment"
    yield "`distance` shuffled", day.assign(distance=rng.permutation(day.distance)), "distance"
    yield "`fare` and `total` swapped", day.assign(fare=day.total, total=day.fare), "fare"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("taxis", type=Path)
    parser.add_argument("--each", action="store_true", help="Print the events of healthy days, and of misses.")
    arguments = parser.parse_args()
    trips = pd.read_csv(arguments.taxis, parse_dates=["pickup", "dropoff"])
    training, later = trips[trips.pickup < FIRST_NEW_DAY], trips[trips.pickup >= FIRST_NEW_DAY]
    model, rng, outcomes = mv.fit(training), np.random.default_rng(0), []
    for date, day in later.groupby(later.pickup.dt.date):
        for name, batch, wanted in [("Healthy", day, ""), *broken_days(day, training, rng)]:
            events = model.score(batch).events()
            named = any(wanted in f"{event.kind} {event.reason}" for event in events.itertuples())
            outcomes.append({"batch": name, "days": 1, "named": named, "with one event": named and len(events) == 1})
            if arguments.each and (named != bool(wanted) or len(events) > 1):
                print(date, name, *events.reason, sep=" | ")
    print(pd.DataFrame(outcomes).groupby("batch", sort=False).sum().to_string())
    batches, tracker = list(model.score(later.sample(100_000, replace=True, random_state=0))), model.event_tracker()
    start = time.process_time()
    for batch in batches:
        tracker.add(batch)
    tracker.finish()
    print(f"Judging 100,000 scored rows as a batch takes {time.process_time() - start:.2f} s of CPU.")


if __name__ == "__main__":
    main()
