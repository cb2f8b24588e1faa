import sqlite3
import traceback
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import manyview as mv
from manyview.cli import main
from manyview.core.database_paths import as_path, engine_of
from manyview.errors import InputError
from manyview.io.databases import reading, writing
from manyview.options.tables import TableOptions

ODD_NAME = 'my "orders"; DROP TABLE old --'


def orders(n, seed, first=1):
    rng = np.random.default_rng(seed)
    units = rng.integers(1, 30, n)
    start = pd.Timestamp("2024-03-01") + pd.Timedelta(hours=first)
    return pd.DataFrame(
        {
            "id": np.arange(first, first + n),
            "placed": start + pd.to_timedelta(np.sort(rng.integers(0, n * 3600, n)), "s"),
            "units": units,
            'total "net"': units * rng.uniform(9, 11, n),
            "weight": np.where(rng.random(n) < 0.1, np.nan, rng.gamma(4, 2, n).round(2)),
            "shop": rng.choice(["north", "süd", "O'Neil'); --"], n),
        }
    )


OLD, NEW = orders(300, 0), orders(150, 1, 301)
NEW.loc[7, "units"] = 900
NEW["weight"] *= 1000


def run(*words):
    return main(list(map(str, words)))


def filled(database):
    for name, frame in {"old": OLD, ODD_NAME: NEW}.items():
        frame = frame.astype({"placed": str}) if database.url.startswith("sqlite") else frame  # It has no such type.
        database.load(name, pa.Table.from_pandas(frame, preserve_index=False))
    return database


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The model and the results that CSV files give."""
    folder = tmp_path_factory.mktemp("csv")
    OLD.to_csv(folder / "old.csv", index=False)
    NEW.to_csv(folder / "new.csv", index=False)
    assert run("fit", folder / "old.csv", "-o", folder / "model.mv") == 0
    assert run("score", folder / "model.mv", folder / "new.csv", *outputs(folder)) == 0
    assert run("scan", folder / "new.csv", "-o", folder / "scan.csv") == 0
    return folder


def outputs(folder):
    return "-o", folder / "results.csv", "--findings", folder / "findings.csv", "--events", folder / "events.csv"


def test_each_database_gives_the_results_of_the_csv_file(database, files, tmp_path):
    url = filled(database).url
    assert run("fit", url, "--query", "SELECT * FROM old ORDER BY id; ", "-o", tmp_path / "model.mv") == 0
    assert run("score", tmp_path / "model.mv", url, "--table", ODD_NAME, *outputs(tmp_path)) == 0
    assert run("scan", database.at(ODD_NAME), "-o", tmp_path / "scan.csv") == 0
    for name in ("results.csv", "findings.csv", "events.csv", "scan.csv"):
        assert (tmp_path / name).read_text() == (files / name).read_text()
    assert "weight,unit" in (files / "events.csv").read_text()
    # The model does not remember its query, so it cannot score its training rows by mistake.
    assert run("score", tmp_path / "model.mv", url) == 2


def test_python_reads_and_writes(database, files):
    model = mv.fit(filled(database).url, table="OLD")
    results = model.score(database.url, query='SELECT * FROM "my ""orders""; DROP TABLE old --" -- all of them')
    expected = pd.read_csv(files / "results.csv")
    assert np.allclose(results.columns["anomaly_score"], expected.anomaly_score)
    results.to_database(database.url, findings="wrong", events="told")
    assert np.allclose(database.frame("manyview_results").anomaly_score, expected.anomaly_score)
    assert database.frame("told").kind.tolist() == results.events().kind.tolist()
    with pytest.raises(InputError, match="already"):
        results.to_database(database.url)
    assert model.options.query is None


def test_results_go_to_tables_and_replace_none_unless_forced(database, files, capsys):
    url, odd = filled(database).url, 'a "b"; --'
    words = "score", files / "model.mv", database.at(ODD_NAME), "-o", database.at(odd), "--findings", url, "--events"
    assert run(*words, url) == 0
    assert database.tables() == [odd, "manyview_events", "manyview_findings", ODD_NAME, "old"]
    written, expected = database.frame(odd), pd.read_csv(files / "results.csv")
    assert list(written) == list(expected)
    assert written.reason.fillna("").tolist() == expected.reason.fillna("").tolist()
    assert len(database.frame("manyview_findings")) == len(pd.read_csv(files / "findings.csv"))
    assert run(*words, url) == 2
    assert "--force" in capsys.readouterr().err
    assert run(*words, url, "--force") == 0
    assert len(database.frame(odd)) == len(NEW)
    assert run(*words, database.at(ODD_NAME), "--force") == 2
    assert "also an input" in capsys.readouterr().err
    assert len(database.frame(ODD_NAME)) == len(NEW)


def test_a_healthy_batch_gives_an_empty_table_of_events(database, files, tmp_path):
    orders(150, 2, 301).to_csv(tmp_path / "fine.csv", index=False)
    assert run("score", files / "model.mv", tmp_path / "fine.csv", "--events", database.url, "--fail-on-event") == 0
    assert database.frame("manyview_events").to_dict("list") == {"column": [], "kind": [], "reason": []}


def test_a_failure_in_the_last_table_leaves_every_table_as_it_was(database, files):
    filled(database).run("CREATE VIEW seen AS SELECT 1 AS one", "CREATE TABLE kept AS SELECT 1 AS one")
    tables = "-o", database.at("kept"), "--findings", database.url, "--events", database.at("seen")
    assert run("score", files / "model.mv", files / "new.csv", *tables, "--force") == 2
    assert database.tables() == ["kept", ODD_NAME, "old", "seen"]
    assert database.frame("kept").to_dict("list") == {"one": [1]}


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM old",
        "WITH gone AS (DELETE FROM old RETURNING *) SELECT * FROM gone",
        "SELECT * FROM old; DROP TABLE old",
        "SELECT * FROM old) AS a; COMMIT; DROP TABLE old; SELECT * FROM (SELECT 1",
        "SELECT nothing FROM old",
    ],
)
def test_reading_changes_nothing(database, query):
    with pytest.raises(InputError):
        mv.scan(filled(database).url, query=query)
    assert len(database.frame("old")) == len(OLD)


def test_a_function_cannot_write_while_it_is_read(postgres):
    filled(postgres).run("CREATE SEQUENCE counter")
    with pytest.raises(InputError, match="read-only"):
        mv.scan(postgres.url, query="SELECT nextval('counter') AS n, * FROM old")


def test_a_wrong_table_or_an_empty_answer_is_named(database):
    url = filled(database).url
    for options, message in [
        ({}, "holds the tables"),
        ({"table": "olde"}, "olde"),
        ({"query": "SELECT * FROM old WHERE id < 0"}, "no rows"),
        ({"table": "old", "query": "SELECT 1"}, "not both"),
    ]:
        with pytest.raises(InputError, match=message):
            mv.fit(url, **options)


def test_a_file_is_known_as_a_database_by_its_content(sqlite, duckdb, tmp_path):
    for database in (sqlite, duckdb):
        database.load("old", pa.Table.from_pandas(OLD))
        path = as_path(database.url).rename(tmp_path / "what? 100%.bin")
        assert len(mv.scan(tmp_path / path.name).columns["id"]) == len(OLD)
    OLD.to_csv(tmp_path / "text.db")
    assert engine_of(tmp_path / "text.db") is None
    assert run("scan", f"sqlite:///{tmp_path}/absent.db") == 2
    assert not (tmp_path / "absent.db").exists()


def test_sqlite_cells_of_any_type_come_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_BATCH_CELLS", 100)
    cells = [None] * 120 + [3] * 120 + [0.1 + 0.2, 1e-300, "see note"]
    with closing(sqlite3.connect(tmp_path / "loose.db")) as connection, connection:
        connection.execute("CREATE TABLE loose (amount)")
        connection.executemany("INSERT INTO loose VALUES (?)", [(cell,) for cell in cells])
    table = reading.read_database(tmp_path / "loose.db", TableOptions())
    assert len(table) == 101
    values, unread = table.load().numbers("amount")
    assert np.isnan(values[:120]).all()
    assert values[239:242].tolist() == [3, 0.1 + 0.2, 1e-300]
    assert unread.tolist() == [242]


@pytest.mark.parametrize("engine", ["postgres", "duckdb"])
def test_a_databases_own_types_are_spelled_as_in_a_file(engine, request):
    database, key = request.getfixturevalue(engine), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    database.run(
        "CREATE SCHEMA sales",
        "CREATE TYPE mood AS ENUM ('ok', 'bad')",
        "CREATE TABLE sales.typed (a uuid, b numeric(8, 2), c real, d mood, e date, f timestamp, g bool, h smallint)",
        f"INSERT INTO sales.typed VALUES ('{key}', 12.5, 0.1, 'ok', '2024-03-01', '2024-03-01 08:00:00', true, NULL)",
    )
    table = reading.read_database(as_path(database.url), TableOptions(table="sales.typed")).load()
    expected = [key, "12.50", "0.1", "ok", "2024-03-01", "2024-03-01 08:00:00", "true", ""]
    assert [table.texts(name)[0] for name in table.names] == expected


def test_a_password_reaches_no_file_log_or_error(postgres, tmp_path, capsys):
    url, model = filled(postgres).url, tmp_path / "model.mv"
    host = url.rpartition("@")[2]
    pasted = f"postgresql+psycopg://owner:{postgres.password}@{host}"
    assert run("fit", pasted, "--table", "old", "-o", model) == 0
    as_parameter = f"postgres://owner@{host}?table=old&password={postgres.password}"
    assert run("score", model, as_parameter, "-o", url, "--report", tmp_path / "report.html") == 0
    wrong = url.replace("s3cr", "s3cr3")
    for words in [
        ("fit", wrong, "--table", "old", "-o", model),
        ("fit", url, "--table", "absent", "-o", model),
        ("fit", url + "?no_such_setting=1", "-o", model),
        ("fit", url.replace("postgresql", "mysql"), "-o", model),
        ("score", url, model),
        ("score", model, url, "--follow"),
        ("score", model, postgres.at("old"), "--report", url),
        (url,),
    ]:
        assert run(*words) == 2
    with pytest.raises(InputError, match="password authentication failed") as caught:
        mv.fit(wrong, table="old")
    seen = [*capsys.readouterr(), *traceback.format_exception(caught.value), repr(as_path(url))]
    seen += [path.read_bytes().decode("latin-1") for path in tmp_path.iterdir()]
    assert [text for text in seen if "s3cr" in text] == []


@given(st.text("aB3:/@?#%&= é\\", min_size=1))
def test_any_password_is_kept_out_of_the_name(password):
    assert str(as_path(f"postgresql://ann:{password}@db:5432/shop?sslmode=require")) == "postgresql://ann@db:5432/shop"


def test_a_connection_lost_in_reading_is_an_error_and_leaves_no_output(postgres, files, tmp_path, capsys):
    ends = "CASE WHEN n = 2000 THEN pg_terminate_backend(pg_backend_pid()) ELSE true END"
    query = (
        f"SELECT old.* FROM (SELECT n FROM generate_series(1, 3000) AS n WHERE {ends}) AS a JOIN old ON id = n % 300"
    )
    words = "score", files / "model.mv", filled(postgres).url, "--query", query, "-o", tmp_path / "out.csv"
    assert run(*words) == 1
    assert "was lost" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_a_connection_lost_in_writing_leaves_no_table(postgres, files, capsys):
    filled(postgres).run(
        "CREATE FUNCTION hang_up() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN"
        " IF to_regclass('manyview_events') IS NOT NULL THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF;"
        " END $$",
        "CREATE EVENT TRIGGER hang_up ON ddl_command_end EXECUTE FUNCTION hang_up()",
    )
    assert run("score", files / "model.mv", files / "new.csv", "-o", postgres.url, "--events", postgres.url) == 1
    assert "was lost" in capsys.readouterr().err
    assert postgres.tables() == [ODD_NAME, "old"]


def test_tables_in_two_databases_or_of_one_name_are_refused(sqlite, duckdb):
    with pytest.raises(InputError, match="one database"):
        writing.database_tables({"results": as_path(sqlite.url), "events": as_path(duckdb.url)})
    with pytest.raises(InputError, match="one table"):
        writing.database_tables({"results": as_path(sqlite.at("a")), "events": as_path(sqlite.at("A"))})
