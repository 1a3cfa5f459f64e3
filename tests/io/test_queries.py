"""A .sql file as a table."""

import gc
import sys
import tempfile
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from journeys import InputError
from journeys.config import Reading, Timing
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import read_raw_table
from journeys.io.locator import Locator
from journeys.io.times import read_moments
from tests.warehouses import on

EVERYTHING = ColumnSpec({}, everything=True)
ID = UUID("0b0e7c52-1f0a-4a5e-9d55-6f1c2b3a4d5e")


def read(warehouse, sql, spec=EVERYTHING):
    return read_raw_table(Locator(warehouse.url).table(warehouse.query(sql)), spec, Reading())


@pytest.fixture
def two_rows_a_batch(monkeypatch):
    monkeypatch.setattr("journeys.io.sql.record_batches._ROWS", 2)


@on("duckdb", "postgres", "sqlalchemy")
def test_types_arrive_as_from_parquet(warehouse, tmp_path, two_rows_a_batch):
    columns = {
        "big": ("BIGINT", "9007199254740993", pa.scalar(2**53 + 1)),
        "long": ("NUMERIC(20,0)", "18446744073709551615", pa.scalar(Decimal(2**64 - 1))),
        "money": ("NUMERIC(10,3)", "1.234", pa.scalar(Decimal("1.234"))),
        "yes": ("BOOLEAN", "true", pa.scalar(True)),
        "key": ("UUID", str(ID), pa.scalar(str(ID))),
        "more": ("JSON", '{"a": 1}', pa.scalar('{"a": 1}')),
        "word": ("TEXT", "007", pa.scalar("007")),
        "day": ("DATE", "2026-03-29", pa.scalar(date(2026, 3, 29))),
        "clock": (
            "TIMESTAMP",
            "2026-03-29 09:30:00.5",
            pa.scalar(datetime(2026, 3, 29, 9, 30, 0, 500_000)),
        ),
        "instant": (
            "TIMESTAMPTZ",
            "2026-03-29 09:30:00+05:30",
            pa.scalar(datetime(2026, 3, 29, 4, tzinfo=UTC)),
        ),
    }
    row = ", ".join(f"'{text}'" for _, text, _ in columns.values())
    blank = ", ".join(["NULL"] * len(columns))
    warehouse.run(
        f"CREATE TABLE t ({', '.join(f'{name} {each[0]}' for name, each in columns.items())})",
        f"INSERT INTO t VALUES ({blank}), ({blank}), ({row}), ({blank})",
    )
    values = {name: [None, None, each[2].as_py(), None] for name, each in columns.items()}
    pyarrow.parquet.write_table(pa.table(values), file := tmp_path / "t.parquet")
    raw, peer = read(warehouse, "SELECT * FROM t"), read_raw_table(file, EVERYTHING, Reading())

    for name in list(columns)[:7]:
        assert list(raw.texts(name)) == list(peer.texts(name)), name
    assert list(raw.ids("big")) == ["", "", "9007199254740993", ""]
    assert (raw.ids("long")[2], raw.ids("key")[2]) == ("18446744073709551615", str(ID))
    in_commas = replace(raw, reading=Reading(decimal="comma"))
    np.testing.assert_equal(in_commas.numbers("money"), [np.nan, np.nan, 1.234, np.nan])
    assert raw.flags("yes").tolist() == [False, False, True, False]
    berlin = Timing(time_zone="Europe/Berlin")
    for name, utc in {"day": "28 23:00", "clock": "29 07:30:00.5", "instant": "29 04:00"}.items():
        moments = read_moments(raw, name, berlin, blanks=True)
        np.testing.assert_equal(moments, read_moments(peer, name, berlin, blanks=True))
        assert moments[2] == pd.Timestamp(f"2026-03-{utc}").value // 1000


@on("postgres")
def test_what_only_postgres_holds(warehouse, two_rows_a_batch):
    warehouse.url = warehouse.url.replace(
        "options=", "options=-cTimeZone%3DAsia/Tokyo%20-cDateStyle%3DGerman%20"
    )
    warehouse.run("CREATE TYPE mood AS ENUM ('keen')")
    raw = read(
        warehouse,
        "SELECT n::numeric, t::timestamptz, t::timestamptz::date AS day, 'keen'::mood, "
        "'{\"a\": 1}'::jsonb, '5%' AS share FROM (VALUES ('1', 'infinity'), ('NaN', NULL), "
        "('0.123456789012345678901234567890123456789012', '2026-01-01 20:00Z')) AS v (n, t)",
    )
    np.testing.assert_allclose(raw.numbers("n"), [1, np.nan, 0.123456789012345678])
    assert raw.columns["t"].tolist() == [pd.NaT, pd.NaT, pd.Timestamp("2026-01-01 20:00Z")]
    assert raw.columns["day"][2] == date(2026, 1, 2)  # the server's zone is left as it was
    assert [raw.texts(name)[0] for name in ("mood", "jsonb", "share")] == ["keen", '{"a": 1}', "5%"]


@on("postgres")
def test_numerics_of_any_size_keep_their_digits(warehouse, two_rows_a_batch):
    for values in (["-0.001", "12", "9" * 37, "2.5"], ["1.5", "2", "9" * 80]):
        rows = ", ".join(f"({each}::numeric)" for each in values)
        raw = read(warehouse, f"VALUES {rows}")
        assert list(map(Decimal, raw.columns["column1"])) == list(map(Decimal, values))
    with pytest.raises(InputError, match="row 2, column 'column1': 'Infinity' is not a number"):
        read(warehouse, "VALUES (1.5), ('Infinity')").numbers("column1")


@on("sqlite")
def test_sqlite_may_mix_types_within_and_between_batches(warehouse, two_rows_a_batch):
    rows = "(1, 9007199254740993, NULL), ('', 2, NULL), (2.5, 0.5, 'a'), (3, 4.5, 7)"
    warehouse.run("CREATE TABLE t (n, id, word)", f"INSERT INTO t VALUES {rows}")
    raw = read(warehouse, "SELECT * FROM t")
    in_commas = replace(raw, reading=Reading(decimal="comma"))
    np.testing.assert_equal(in_commas.numbers("n"), [1, np.nan, 2.5, 3])
    assert list(raw.ids("id")) == ["9007199254740993", "2", "0.5", "4.5"]
    assert list(raw.texts("word")) == ["", "", "a", "7"]
    with pytest.raises(InputError, match=r"query\.sql, row 3, column 'word': 'a' is not a number"):
        raw.numbers("word")


@on("duckdb")
def test_a_struct_has_dotted_columns(warehouse):
    warehouse.run("SELECT 1")
    raw = read(warehouse, "SELECT {'a': 1, 'b': {'c': 2}} AS p, 3 AS z")
    assert {name: raw.numbers(name)[0] for name in raw.columns} == {"p.a": 1, "p.b.c": 2, "z": 3}


def test_queries_as_people_save_them(warehouse):
    warehouse.load("t", pd.DataFrame({"id": ["é;1", "b"]}))
    sql = "-- who's due; all\r/* delete */ WITH u AS (SELECT * FROM t)\r\nSELECT id FROM u"
    sql += " WHERE id LIKE 'é;%' OR id = ':id?'; -- end"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (file := warehouse.folder / "Q.SQL").write_bytes(sql.encode(encoding))
        raw = read_raw_table(Locator(warehouse.url).table(file), EVERYTHING, Reading())
        assert list(raw.texts("id")) == ["é;1"]
    empty = read(warehouse, "SELECT id FROM t WHERE 1 = 0")
    assert (empty.rows, list(empty.columns)) == (0, ["id"])
    joined = "SELECT 1 AS n, a.id, b.id FROM t a JOIN t b ON a.id = b.id"
    assert read(warehouse, joined, ColumnSpec({"n": "key"})).numbers("n").tolist() == [1, 1]
    with pytest.raises(InputError, match="two columns called 'id'"):
        read(warehouse, joined, ColumnSpec({"id": "key"}))


def test_a_query_cannot_write(warehouse):
    warehouse.load("t", pd.DataFrame({"id": [1, 2]}))
    for sql in (
        "DELETE FROM t",
        "-- SELECT\nDROP TABLE t",
        "SELECT * FROM t; DELETE FROM t",
        "SELECT * FROM t; COMMIT; DELETE FROM t; COMMIT; SELECT * FROM t",
        "WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone",
        "WITH one AS (SELECT 1) UPDATE t SET id = 0 RETURNING id",
        "SELECT * INTO u FROM t",
        r"SELECT E'\''; DELETE FROM t; COMMIT; SELECT 'a'",
        "",
    ):
        with pytest.raises(InputError, match=r"query\.sql"):
            read(warehouse, sql)
    assert (warehouse.run("SELECT * FROM t"), warehouse.tables()) == ([(1,), (2,)], {"t"})


@on("postgres")
def test_nor_can_a_function_that_it_calls(warehouse):
    warehouse.run("CREATE SEQUENCE s")
    with pytest.raises(InputError, match="read-only"):
        read(warehouse, "SELECT nextval('s')")
    assert warehouse.run("SELECT is_called FROM s") == [(False,)]


def test_a_fault_names_the_file_and_the_cause(warehouse):
    warehouse.run("CREATE TABLE t (id TEXT)")
    with pytest.raises(InputError, match=r"query\.sql: .* says: .*nowhere"):
        read(warehouse, "SELECT * FROM nowhere")
    with pytest.raises(InputError, match=r"query\.sql has no column 'idd'.*Did you mean 'id'"):
        read(warehouse, "SELECT * FROM t", ColumnSpec({"idd": "key"}))
    file = warehouse.query("SELECT 1")
    with pytest.raises(InputError, match="needs a database"):
        read_raw_table(Locator().table(file), EVERYTHING, Reading())


@on("duckdb", "postgres")
def test_a_late_fault_gives_no_part_of_the_rows(warehouse):
    warehouse.run("SELECT 1")
    sql = "SELECT CAST(CASE WHEN n < 60000 THEN '1' ELSE 'x' || n END AS INT) AS id "
    with pytest.raises(InputError, match="x60000"):
        read(warehouse, sql + "FROM generate_series(1, 60000) AS t (n)")


@on("sqlite", "duckdb")
def test_a_database_file_is_no_table_and_a_slip_makes_none(warehouse):
    file = warehouse.folder / f"shop.{warehouse.system}"
    with pytest.raises(InputError, match="there is no database at"):
        read(warehouse, "SELECT 1")
    assert not file.exists()
    warehouse.run("CREATE TABLE t (id TEXT)")
    with pytest.raises(InputError, match=rf"is a database.*\.sql file.*{warehouse.url}"):
        read_raw_table(file, EVERYTHING, Reading())


@on("sqlite")
def test_the_rows_are_fetched_once_and_leave_no_file(warehouse, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    file, locator = warehouse.load("t", pd.DataFrame({"id": [1, 2]})), Locator(warehouse.url)
    assert read_raw_table(locator.table(file), EVERYTHING, Reading()).rows == 2
    warehouse.run("DROP TABLE t")
    assert read_raw_table(locator.table(str(file)), EVERYTHING, Reading()).rows == 2
    assert list(tmp_path.glob("journeys-working-*"))
    del locator
    gc.collect()
    assert not list(tmp_path.glob("journeys-working-*"))


@pytest.mark.parametrize(
    ("url", "library", "extra"),
    [
        ("postgresql://127.0.0.1:1/shop", "psycopg", "postgres"),
        ("duckdb:///{}", "duckdb", "duckdb"),
        ("other://127.0.0.1:1/shop", "sqlalchemy", "sqlalchemy"),
    ],
)
def test_a_missing_extra_is_named(url, library, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"journeys.io.sql.{extra}_driver", raising=False)
    (file := tmp_path / "q.sql").write_text("SELECT 1")
    with pytest.raises(InputError, match=rf'needs {library}. Run `pip install "\.\[{extra}\]"`'):
        read_raw_table(Locator(url.format(file)).table(file), EVERYTHING, Reading())
