"""Columns that would make every later row look new, in tables whose rows are in no order."""

import numpy as np
import pandas as pd
import pytest

import manyview as mv

LATER = {
    "prefixed": lambda t: {"pickup_year": t.year, "pickup_month": t.month},
    "month's name": lambda t: {"OrderMonth": t.strftime("%B")},
    "year": lambda t: {"year_of_sale": t.year},
    "week": lambda t: {"week_no": t.strftime("%V").astype(int)},
    "day of year": lambda t: {"order_day_of_year": t.day_of_year},
    "quarter": lambda t: {"quarter": "Q" + t.quarter.astype(str)},
    "Excel's days": lambda t: {"order_date": (t - pd.Timestamp("1899-12-30")).days},
    "invoices": lambda t: {"InvoiceNo": t.strftime("%j%H%M").astype(int), "orderid": t.strftime("%H%j").astype(int)},
    **{
        form: lambda t, form=form: {"period": t.strftime(form)}
        for form in ("%Y%m", "%Y%m%d", "%b-%y", "%m/%Y", "%G-W%V", "FY%y")
    },
}


def trips(start="2023-08-01", days=120, n=300):
    rng = np.random.default_rng(days)
    times = pd.Timestamp(start) + pd.to_timedelta(rng.uniform(0, days, n), "D")
    return pd.DataFrame(rng.normal(size=(n, 2)), columns=["km", "fare"]), times


def features(table, **options):
    return [name for names in mv.read(table, **options).views.columns.values() for name in names]


@pytest.mark.parametrize("columns", LATER.values(), ids=LATER)
def test_periods_and_reference_numbers_are_only_carried(columns):
    table, times = trips()
    data = mv.read(table.assign(**columns(times)))
    assert data.views.columns["table"] == ["km", "fare"]
    assert list(data.carried) == list(columns(times))


def test_a_later_month_is_no_anomaly():
    old, new = (table.assign(**LATER["prefixed"](times)) for table, times in (trips(), trips("2024-02-01", 28)))
    assert mv.fit(old).score(new).to_frame().is_anomaly.mean() < 0.12


def test_a_day_is_a_period_only_beside_its_month():
    table, times = trips(days=10)
    assert features(table.assign(trip_day=times.day, trip_month=times.month)) == ["km", "fare"]
    assert features(table.assign(trip_day=times.day)) == ["km", "fare", "trip_day"]


def test_whole_cycles_traits_and_counts_stay_features():
    table, times = trips(days=365)
    few = np.random.default_rng(0).integers(1, 6, len(table))
    table = table.assign(month=times.month, pickup_hour=times.hour, day_of_week=times.day_of_week + 1, week_day=few)
    table = table.assign(model_year=2015 + few, harvest_year=1990 + 5 * few, visits_per_month=few, Mo=few)
    table = table.assign(loan_month=2 * few, atomic_number=few, sales_week=few / 2)
    assert features(table) == list(table)


def test_a_period_that_is_asked_for_stays_a_feature():
    table, times = trips()
    table = table.assign(month=times.month, lot_no=times.day, kind="cab")
    assert features(table, view="all=km,month,lot_no") == ["km", "month", "lot_no"]
    assert "month" in features(table, context="month")
    detector = mv.Detector(views={"trip": ["km", "kind"], "when": ["month", "lot_no"]}).fit(table)
    assert detector.schema_.columns["when"] == ["month", "lot_no"]
