"""`journeys plan` from a query into a table of PostgreSQL, beside the same plan on Parquet files.

Run it as `.ci/with-postgres python benchmarks/databases.py`: the server must be on this machine.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import psutil
import psycopg
from batch import POLICY, SPEND_A_CUSTOMER
from processes import measure

COLUMNS = """
    customer text, age integer, spend numeric(10, 2), visits integer, idle integer, device text,
    region text"""


def write_inputs(folder, count, url):
    from shop import customers, write_shop

    write_shop(folder)
    (frame := customers(count)).to_parquet(folder / "customers.parquet")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE TABLE bench.customers ({COLUMNS})")
        with connection.cursor().copy("COPY bench.customers FROM STDIN (FORMAT csv)") as copy:
            copy.write(frame.to_csv(index=False, header=False))
        connection.execute("VACUUM ANALYZE bench.customers")
    (folder / "customers.sql").write_text("SELECT * FROM bench.customers")
    limits = {"spend": SPEND_A_CUSTOMER * count, "calls": count // 50, "messages": count // 4}
    (folder / "policy.yaml").write_text(POLICY.format(**limits))


def rows_that_differ(file, url):
    import pandas as pd

    with psycopg.connect(url) as connection:
        rows = connection.execute("SELECT * FROM bench.plan").fetchall()
    return len(set(rows) ^ set(pd.read_parquet(file).itertuples(index=False, name=None)))


def cpu_of(server):
    """With that of its processes, running or ended."""
    time.sleep(0.5)  # for the last connection's to end
    return sum(server.cpu_times()[:4]) + sum(sum(p.cpu_times()[:2]) for p in server.children())


def compare(folder, server):
    took, jobs = (
        {},
        {
            "Parquet": [folder / "customers.parquet", "--out", folder / "plan.parquet"],
            "PostgreSQL": [folder / "customers.sql", "--out-table", "bench.plan"],
        },
    )
    for name, job in jobs.items():
        job += ["--ledger", folder / f"{name}.db", "--config", folder / "policy.yaml"]
        before = cpu_of(server)
        run = measure(folder, "-m", "journeys", "plan", "model", *job, "--at", "2026-03-02")
        took[name] = run.wall, run.cpu + (theirs := cpu_of(server) - before)
        print(
            f"{name}: {run.wall:.1f} s, {run.cpu:.1f} CPU s here and {theirs:.1f} in the server, "
            f"{run.memory:.2f} GB of memory",
            flush=True,
        )
    wall, cpu = (ours / peer for peer, ours in zip(*took.values(), strict=True))
    print(f"PostgreSQL took {wall:.2f} times the wall time, and {cpu:.2f} times the CPU time.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=1_000_000)
    count = parser.parse_args().count
    url = os.environ["JOURNEYS_DATABASE"] = os.environ["JOURNEYS_TEST_POSTGRES"]
    # A child's peak memory starts from its parent's, so this process stays small.
    with (
        tempfile.TemporaryDirectory() as name,
        multiprocessing.Pool(1) as helper,
        psycopg.connect(url, autocommit=True) as connection,
    ):
        connection.execute("CREATE SCHEMA bench")
        try:
            helper.apply(write_inputs, (folder := Path(name), count, url))
            compare(folder, psutil.Process(connection.info.backend_pid).parent())
            differ = helper.apply(rows_that_differ, (folder / "plan.parquet", url))
            print(f"{differ:,} of the {count:,} rows differ between the two plans.")
        finally:
            connection.execute("DROP SCHEMA bench CASCADE")


if __name__ == "__main__":
    main()
