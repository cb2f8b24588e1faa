"""Fitted on clean rows, each kind of wrong cell flags its row, and is named and quoted."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from command_line import run
from generated_tables import COLUMNS, generated, planted, some_columns

import manyview as mv

CELL_KINDS = {"type", "blank", "shape", "length", "spelling", "pace"}


def cell_findings(results):
    findings = results.findings()
    return findings[findings.kind.isin(CELL_KINDS)]


@pytest.fixture(scope="module")
def orders():
    table = generated(list(COLUMNS), 700, np.random.default_rng(0))
    return mv.fit(table[:500]), table[:500], table[500:].reset_index(drop=True)


@pytest.mark.parametrize("seed", range(12))
def test_every_kind_of_fault_is_flagged_in_any_mix_of_columns(seed):
    rng = np.random.default_rng(seed)
    table = generated(some_columns(rng), 400, rng)
    spoiled, faults = planted(table[300:].reset_index(drop=True), rng)
    results = mv.fit(table[:300], false_alarm_rate=0.01).score(spoiled)
    rows = results.to_frame()
    for row, column, kind in faults:
        assert rows.is_anomaly[row] == 1, (column, kind)
        assert f"{column} is " in rows.reason[row]
        assert spoiled.at[row, column][:20] in rows.reason[row]
    found = cell_findings(results)
    assert sorted(zip(found.column, found.kind, strict=True)) == sorted(fault[1:] for fault in faults)


def test_a_misspelling_is_given_its_right_value(orders):
    model, _, later = orders
    found = cell_findings(model.score(later[:1].assign(status="shiped")))
    assert found[["value", "expected"]].to_numpy().tolist() == [["shiped", "shipped"]]
    assert cell_findings(model.score(later[:1].assign(status="SHIPPED"))).empty


def test_a_frame_with_typed_cells_gets_the_flags_of_its_csv(orders, tmp_path):
    model, _, later = orders
    typed = later.astype({"amount": float, "count": "Int64", "vorgang": float, "status": "category"})
    typed["day"] = pd.to_datetime(typed.day)
    for row, column in enumerate(["amount", "count", "vorgang", "status", "day", "sku"]):
        typed.loc[row, column] = None
    typed.to_csv(tmp_path / "later.csv", index=False)
    of_frame, of_file = (model.score(data).columns for data in (typed, tmp_path / "later.csv"))
    assert of_frame["is_anomaly"][:6].all()
    assert of_frame["is_anomaly"].tolist() == of_file["is_anomaly"].tolist()
    assert of_frame["is_anomaly"][6:].mean() < 0.15


def test_a_repeated_key_is_named_and_leaves_the_score_alone(orders):
    model, _, later = orders
    twice = pd.concat([later[:50], later[:50]], ignore_index=True)
    rows = model.score(twice).to_frame()
    assert rows.anomaly_score[:50].tolist() == pytest.approx(rows.anomaly_score[50:].tolist())
    assert rows.reason.str.contains("id is '.*', which an earlier row has too").tolist() == [False] * 50 + [True] * 50
    stream = model.stream()
    first, second = (stream.score(later[:1]).columns["reason"][0] for _ in range(2))
    assert "earlier row" in second
    assert "earlier row" not in first


def test_bad_training_cells_are_listed_and_not_learnt(orders, tmp_path):
    _, train, later = orders
    train = train.copy()
    bad = {"amount": "see note", "status": "shiped", "sku": "AB#-12345", "count": ""}
    for row, (column, cell) in enumerate(bad.items()):
        train.loc[10 * row + 5, column] = cell
    train.to_csv(tmp_path / "train.csv", index=False)
    told = run("fit", tmp_path / "train.csv", "-o", tmp_path / "m.mv").err
    assert "Set aside 3 bad cells" in told
    assert all(cell in told for cell in bad.values())
    found = cell_findings(mv.load(tmp_path / "m.mv").score(later[:1].assign(**bad)))
    assert set(found.column) == set(bad)


def test_blanks_are_allowed_where_training_had_them_and_in_an_absent_view(orders):
    _, train, later = orders
    gappy = train.assign(count=train["count"].mask(np.arange(len(train)) % 10 == 0, ""))
    model = mv.fit(gappy, view=["money=amount,count", "parcel=weight,status"])
    assert cell_findings(model.score(later[:5].assign(count=""))).empty
    assert cell_findings(model.score(later[:5].assign(weight="", status=""))).empty
    assert set(cell_findings(model.score(later[:5].assign(weight=""))).column) == {"weight"}


def test_columns_that_move_on_raise_no_alarms_however_late_the_rows():
    table = generated(["amount", "weight", "id", "vorgang", "lot"], 3000, np.random.default_rng(0))
    assert mv.fit(table[:400]).score(table[400:]).columns["is_anomaly"].mean() < 0.1


def test_a_model_holds_no_ids_or_text_and_can_still_be_updated(orders, tmp_path):
    model, train, later = orders
    mv.save(model, tmp_path / "m.mv")
    saved = (tmp_path / "m.mv").read_bytes()
    if zipfile.is_zipfile(io.BytesIO(saved)):
        saved = b"".join(map((archive := zipfile.ZipFile(io.BytesIO(saved))).read, archive.namelist()))
    assert b"shipped" in saved
    assert not [cell for name in ("id", "sku", "note") for cell in train[name] if cell.encode() in saved]
    kept = mv.load(tmp_path / "m.mv").kept.records()
    assert np.mean(kept.texts("vorgang") == train.vorgang.to_numpy()[: len(kept)]) < 0.05

    spoiled, faults = planted(later[20:].reset_index(drop=True), np.random.default_rng(1))
    updated = mv.update(mv.update(mv.load(tmp_path / "m.mv"), accept=later[:10]), accept=later[10:20])
    found = cell_findings(updated.score(spoiled))
    assert sorted(zip(found.column, found.kind, strict=True)) == sorted(fault[1:] for fault in faults)
    assert "earlier row" in updated.score(later.iloc[[30, 30]]).columns["reason"][1]


def test_accepted_cells_are_no_faults_any_more(orders):
    model, _, later = orders
    odd = later[:2].assign(sku=["AB_1", "CD_2"], count="", status="shipper")
    assert len(cell_findings(model.score(odd))) == 6
    assert cell_findings(mv.update(model, accept=odd).score(odd)).empty


def test_in_a_log_a_word_is_flagged_and_so_is_the_start_of_a_run_of_blanks():
    log = generated(["amount", "weight", "count"], 900, np.random.default_rng(0))
    log["time"] = pd.date_range("2024-03-01", periods=900, freq="min").astype(str)
    model, later = mv.fit(log[:700], sensor_log=True), log[700:].reset_index(drop=True)
    later.loc[10, "amount"], later.loc[50:55, "weight"], later.loc[90, "weight"] = "see note", "", ""
    results = model.score(later)
    assert cell_findings(results).id.astype(int).tolist() == [11, 51, 91]
    assert results.columns["is_anomaly"][[10, 50, 90]].all()
    stream = model.stream()
    one_by_one = [stream.score(later[row : row + 1]).columns["anomaly_score"][0] for row in range(60)]
    assert one_by_one == pytest.approx(results.columns["anomaly_score"][:60], rel=1e-4)


@pytest.mark.parametrize("sensor_log", [False, True])
@pytest.mark.parametrize(("cell", "reason"), [("see note", "'see note'"), ("", "amount is blank")])
def test_a_row_whose_only_cell_is_blank_or_cannot_be_read_is_flagged(orders, sensor_log, cell, reason):
    _, train, later = orders
    rows = mv.fit(train[["amount"]], sensor_log=sensor_log).score(
        later[["amount"]][:20].assign(amount=[cell, *later.amount[1:20]])
    )
    assert rows.columns["is_anomaly"][0] == 1
    assert reason in rows.columns["reason"][0]


def test_an_only_feature_may_be_blank_if_it_was_so_in_training(orders):
    _, train, later = orders
    gappy = train[["id", "amount"]].assign(amount=train.amount.mask(np.arange(len(train)) % 10 == 0, ""))
    assert np.isnan(mv.fit(gappy).score(later[["id"]][:2].assign(amount=["", "20"])).columns["is_anomaly"][0])


@pytest.mark.parametrize("column", ["note", "amount"])
def test_a_blank_is_flagged_in_a_text_and_beside_one(orders, column):
    _, train, later = orders
    rows = mv.fit(train[["amount", "note"]]).score(later[["amount", "note"]][:5].assign(**{column: ""})).to_frame()
    assert rows.is_anomaly.all()
    assert rows.reason.str.startswith(f"{column} is blank").all()


def test_a_new_scheme_of_ids_flags_its_first_row_and_is_one_event(orders):
    model, _, later = orders
    renamed = later.assign(id=[*later.id[:50], *(f"2025/{n:x}/x" for n in range(150))])
    usual, results = model.score(later).columns["is_anomaly"], model.score(renamed)
    assert np.flatnonzero(results.columns["is_anomaly"] != usual).tolist() == [50]
    assert results.events()[["column", "kind"]].to_numpy().tolist() == [["id", "keys"]]
    stream = model.stream()
    live = np.concatenate([stream.score(renamed[row : row + 5]).columns["is_anomaly"] for row in range(0, 200, 5)])
    assert live[80:].tolist() == usual[80:].tolist()
    assert stream.score(later[:1]).columns["is_anomaly"][0] == usual[0]
    assert stream.score(renamed[-1:]).columns["is_anomaly"][0] == 1
    assert mv.update(model, accept=renamed[50:100]).score(renamed[100:]).events().empty


def test_a_clock_may_be_written_in_any_way_but_must_be_a_number():
    rng = np.random.default_rng(0)
    table = generated(["amount", "weight"], 500, rng).assign(uhr=(100 + rng.uniform(0.1, 1, 500).cumsum()).round(4))
    later = table[400:403].astype({"uhr": str}).assign(uhr=["400", "1,000.5", "soon"])
    assert cell_findings(mv.fit(table[:400]).score(later)).value.tolist() == ["soon"]


def test_a_reason_suggests_no_value_that_only_a_few_training_rows_have(orders):
    _, train, later = orders
    model = mv.fit(train.assign(status=["held for Ms Weber"] * 2 + train.status[2:].tolist()))
    assert "Weber" not in model.score(later[:1].assign(status="held for Ms Webe")).columns["reason"][0]
