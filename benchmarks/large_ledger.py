"""`journeys status`, and the reading that `learn` does, on a ledger of many weeks.

The peer loads the same decisions into one DataFrame, with `Ledger.decisions`.
"""

import argparse
import multiprocessing
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from processes import measure

WEEK = 7 * 86_400 * 10**6
LOAD = """
import sys, pandas, journeys
pandas.concat(journeys.Ledger(sys.argv[1]).decisions())
"""
READ = f"""
import sys, journeys
from journeys.monitoring.scan import read_matured
read_matured(journeys.Ledger(sys.argv[1]), 2**52, {WEEK})
"""
# Each week repeats the first one's plan, and a tenth of its decisions earn something.
REPEAT = """
    INSERT INTO journeys_decisions (decision_id, customer, customer_key, time, action, cost,
        propensity, pathway, chances, features, setting_id)
    SELECT substr(decision_id, 1, 28) || printf('w%03d', :week), customer, customer_key,
        time + :week * :length, action, cost, propensity, pathway, chances, features, setting_id
    FROM journeys_decisions WHERE serial <= :customers"""
PAY = """
    INSERT INTO journeys_outcomes (outcome_id, decision_id, customer, received, reward, ended)
    SELECT decision_id, decision_id, customer, time, 1 + abs(random() % 50), 0
    FROM journeys_decisions WHERE random() % 10 = 0"""


def write_ledger(folder, customers, weeks):
    import numpy as np
    import pandas as pd

    import journeys

    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(customers, 15)).round(3)).add_prefix("number_")
    kinds = {f"kind_{each}": rng.choice(list("abcdef"), customers) for each in range(5)}
    config = {
        "data": {"customer": "id", "outcome_window": "7d"},
        "features": {"numbers": list(table), "categories": list(kinds)},
        "actions": {name: {} for name in ("none", "mail", "push", "voucher")},
        "default_action": "none",
    }
    table = table.assign(id=range(customers), **kinds)
    with journeys.Decider(
        journeys.start(config, table, folder / "model"), folder / "db"
    ) as decider:
        decider.plan(table, "2026-01-05")
    with closing(sqlite3.connect(folder / "db")) as connection, connection:
        connection.execute("PRAGMA cache_size = -500000")
        for week in range(1, weeks):
            connection.execute(REPEAT, {"week": week, "length": WEEK, "customers": customers})
        connection.execute(PAY)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=100_000)
    parser.add_argument("--weeks", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with multiprocessing.Pool(1) as helper:  # so that this process stays small
            helper.apply(write_ledger, (folder, options.customers, options.weeks))
        jobs = {
            "status": ["-m", "journeys", "status", "--at", "2100-01-01", "--ledger", "db"],
            "reading for learn": ["-c", READ, "db"],
            "the peer": ["-c", LOAD, "db"],
        }
        for job, arguments in jobs.items():
            print(f"{job}: {measure(folder, *arguments)}", flush=True)


if __name__ == "__main__":
    main()
