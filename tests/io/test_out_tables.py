"""--out-table: whole or not at all, and never over another's table."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from journeys import InputError
from journeys.config import Reading, Timing
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import read_raw_table
from journeys.io.locator import Locator
from journeys.io.output import check_destination, ends_with, read_back, write_table
from journeys.io.sql import database_table
from journeys.io.times import read_moments
from tests.warehouses import on

FIRST = pd.DataFrame({"id": [1, 2, 3], "action": ["a", "b", "c"]})


def write(warehouse, frame, name="plan"):
    table = database_table.DatabaseTable.named(name, Locator(warehouse.url).database())
    check_destination(table, ends_with("action"))
    write_table([frame[:2], frame[2:]], table)
    return table


def test_values_keep_their_types(warehouse):
    texts = ["", None, 'a "b", \\.\n\\N', "=é😀", "007"]
    frame = pd.DataFrame(
        {
            "id": [2**63 - 1, -1, 0, 2**53 + 1, 5],
            "hash": np.array([2**64 - 1, 0, 1, 2, 3], np.uint64),
            "q": [0.1, np.nan, 1e-300, -2.5, 1 / 3],
            "sure": [True, False, True, True, False],
            "time": pd.date_range("2026-03-29 01:30", periods=5, freq="h", tz="Europe/Berlin"),
            "kind": pd.Categorical(list("xyxyx")),
            "action": texts,
        }
    )
    write(warehouse, frame)
    rows = warehouse.run("SELECT id, hash, q, sure, kind, action FROM plan")
    ids, hashes, q, sure, kinds, actions = map(list, zip(*rows, strict=True))
    assert (ids, hashes[0], sure) == (frame.id.tolist(), str(2**64 - 1), frame.sure.tolist())
    assert (q, kinds, actions) == ([0.1, None, 1e-300, -2.5, 1 / 3], list("xyxyx"), texts)
    query = Locator(warehouse.url).table(warehouse.query("SELECT * FROM plan"))
    raw = read_raw_table(query, ColumnSpec({"time": "key"}), Reading())
    moments = read_moments(raw, "time", Timing(time_zone="Asia/Tokyo"))
    assert moments.tolist() == [each.value // 1000 for each in frame.time]


def test_a_rerun_replaces_the_rows(warehouse):
    write(warehouse, FIRST)
    write(warehouse, FIRST)
    assert warehouse.run("SELECT * FROM plan") == [(1, "a"), (2, "b"), (3, "c")]
    table = write(warehouse, FIRST.assign(id=["007", "08", "9"]))
    assert read_back(table).id.tolist() == ["007", "08", "9"]
    write(warehouse, FIRST[:0])
    assert (warehouse.run("SELECT * FROM plan"), warehouse.tables()) == ([], {"plan"})


@on("sqlite", "duckdb", "postgres")
def test_a_view_of_it_survives_a_rerun(warehouse):
    write(warehouse, FIRST)
    warehouse.run("CREATE VIEW due AS SELECT id FROM plan")
    write(warehouse, FIRST[1:])
    assert warehouse.run("SELECT * FROM due") == [(2,), (3,)]


def test_no_table_of_anothers_is_replaced(warehouse):
    write(warehouse, FIRST)
    warehouse.run(
        "CREATE TABLE archive AS SELECT * FROM plan",
        "CREATE VIEW due AS SELECT * FROM plan",
        "ALTER TABLE plan ADD COLUMN sent_at TEXT",
    )
    names = ["archive", "due", "plan"] + ["ARCHIVE"] * (warehouse.system in ("sqlite", "duckdb"))
    for name in names:
        with pytest.raises(InputError, match=f"'{name}': .*(would be lost|already exists)"):
            write(warehouse, FIRST[:1], name)
        assert len(warehouse.run(f"SELECT * FROM {name}")) == 3
    # Nor one that appears while the command works.
    late = database_table.DatabaseTable.named("archive", Locator(warehouse.url).database())
    with pytest.raises(InputError, match="would be lost"):
        write_table([FIRST[:1]], late)
    assert warehouse.tables() == {"archive", "due", "plan"}


def test_a_stop_halfway_leaves_what_was_there(warehouse, monkeypatch):
    write(warehouse, FIRST)
    stored = database_table._stored

    def stopping(column, kind):
        if column[0].as_py() == "z":
            raise KeyboardInterrupt
        return stored(column, kind)

    monkeypatch.setattr("journeys.io.sql.record_batches._ROWS", 1)
    monkeypatch.setattr(database_table, "_stored", stopping)
    second = FIRST.assign(action=list("xyz"))
    for frame, name in ((second, "plan"), (second.astype(str), "plan"), (second, "new")):
        with pytest.raises(KeyboardInterrupt):
            write(warehouse, frame, name)
    assert warehouse.run("SELECT * FROM plan") == [(1, "a"), (2, "b"), (3, "c")]
    assert warehouse.tables() == {"plan"}


def test_names_stay_names(warehouse):
    warehouse.run("CREATE TABLE t (id TEXT)")
    name, column = 'My "plan"; DROP TABLE t; -- 5% :a ?', 'q_10% "off", (é) */ :b ?'
    frame = FIRST.rename(columns={"id": column})
    write(warehouse, frame, name)
    pd.testing.assert_frame_equal(read_back(write(warehouse, frame, name)), frame)
    assert warehouse.tables() == {"t", name}


@on("duckdb", "postgres", "sqlalchemy")
def test_a_name_may_have_a_schema(warehouse):
    schema = f"Crm {warehouse.run('SELECT current_schema()')[0][0]}"
    if warehouse.system != "sqlalchemy":
        with pytest.raises(InputError, match="Crm"):
            check_destination(
                database_table.DatabaseTable.named(
                    f"{schema}.plan", Locator(warehouse.url).database()
                ),
                bool,
            )
    warehouse.run(f'CREATE SCHEMA "{schema}"', "CREATE TABLE plan (mine TEXT)")
    write(warehouse, FIRST, f"{schema}.plan")
    write(warehouse, FIRST, f"{schema}.plan")
    assert warehouse.run(f'SELECT count(*) FROM "{schema}".plan') == [(3,)]
    warehouse.run(f'DROP SCHEMA "{schema}" CASCADE', "SELECT mine FROM plan")


@on("postgres")
def test_postgres_cuts_no_name_short(warehouse):
    with pytest.raises(InputError, match="63 bytes"):
        write(warehouse, FIRST, "é" * 32)
    with pytest.raises(InputError, match="63 bytes"):
        write(warehouse, FIRST.rename(columns={"id": "q" * 64}))
    assert not warehouse.tables()


@on("sqlite", "postgres")
def test_runs_at_once_add_no_row_twice(warehouse):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: write(warehouse, FIRST), range(8)))
    assert warehouse.run("SELECT count(*) FROM plan") == [(3,)]
