"""`journeys score` and `plan` on large tables: time, memory, and what tight budgets spend.

The peer is DuckDB sorting the same file by customer.
"""

import argparse
import multiprocessing
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

from processes import measure

POLICY = """
policy:
  caps: [{{at_most: 2, per: 7d}}]
  budgets:
    - {{spend: {spend}, per: 7d}}
    - {{actions: [call], sends: {calls}, per: 7d}}
    - {{actions: [mail, push], sends: {messages}, per: 7d}}
"""
SPEND_A_CUSTOMER = 0.2
SORT = """
import sys, duckdb
duckdb.read_parquet(sys.argv[1]).order("customer").write_parquet(sys.argv[2])
"""


def write_inputs(folder, counts):
    from shop import customers, write_shop

    write_shop(folder)
    for count in counts:
        customers(count).to_parquet(folder / f"{count}.parquet")


def check_ledger(path, count):
    """The share spent; and in the first million, the largest gap between stated and observed."""
    import numpy as np
    import pandas as pd

    from journeys import Ledger

    with closing(sqlite3.connect(path)) as connection:
        rows, spent = connection.execute(
            "SELECT count(*), sum(cost) FROM journeys_decisions"
        ).fetchone()
    sums = []
    with Ledger(path) as ledger:
        for frame in islice(ledger.decisions(), 10):
            for action, chance in pd.DataFrame(frame.chances.tolist()).fillna(0).items():
                gaps = {"gap": (frame.action == action) - chance, "variance": chance * (1 - chance)}
                sums.append(
                    pd.DataFrame(gaps).groupby([[action] * len(frame), chance // 0.1]).sum()
                )
    bands = pd.concat(sums).groupby(level=[0, 1]).sum()
    errors = bands.gap.abs() / np.sqrt(bands.variance + 1e-9)
    return (
        f"{rows:,} decisions in {path.stat().st_size / 1e9:.2f} GB spent "
        f"{spent / (SPEND_A_CUSTOMER * count):.4%}; largest gap {errors.max():.1f} standard errors"
    )


def time_waits(path, done):
    """How long another writer, such as a service, waits for its turn while the plan runs."""
    from journeys import Ledger

    waits = []
    with Ledger(path) as ledger:
        while not done.exists():
            start = time.perf_counter()
            with ledger.writing():
                waits.append(time.perf_counter() - start)
            time.sleep(0.2)
    done.unlink()
    waits.sort()
    return f"another writer waited {waits[-1]:.2f} s at most, p99 {waits[-len(waits) // 100]:.2f} s"


def run(name, folder, *arguments):
    print(f"  {name}: {measure(folder, *arguments)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--cluster", help="a Dask scheduler's address")
    options = parser.parse_args()
    cluster = ["--cluster", options.cluster] if options.cluster else []
    # A child's peak memory starts from its parent's, so this process stays small.
    with tempfile.TemporaryDirectory() as name, multiprocessing.Pool(1) as helper:
        folder, out = Path(name), Path(name, "out")
        helper.apply(write_inputs, (folder, options.counts))
        for count in options.counts:
            print(f"{count:,} customers")
            limits = {"calls": count // 50, "messages": count // 4}
            policy, ledger = folder / "policy.yaml", folder / f"{count}.db"
            policy.write_text(POLICY.format(spend=SPEND_A_CUSTOMER * count, **limits))
            table, result = folder / f"{count}.parquet", out / "result.parquet"
            job = [folder / "model", table, "--out", result, *cluster]
            out.mkdir()
            run("sort", out, "-c", SORT, table, result)
            result.unlink()
            run("score", out, "-m", "journeys", "score", *job)
            result.unlink()
            waits = helper.apply_async(time_waits, (ledger, folder / "done"))
            job += ["--ledger", ledger, "--at", "2026-03-02", "--config", policy]
            run("plan", out, "-m", "journeys", "plan", *job)
            (folder / "done").touch()
            print(f"  {waits.get()}\n  {helper.apply(check_ledger, (ledger, count))}", flush=True)
            shutil.rmtree(out)


if __name__ == "__main__":
    main()
