"""Time and peak memory of `journeys prepare` on simulated event logs, beside a bare DuckDB sort."""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

from processes import measure

WEEKS, EVENTS_A_CUSTOMER = 26, 40
CONFIG = """
data:
  events: events.{extension}
  customer: customer
  time: time
  event: event
  sends: [sent]
  action: offer
  rewards: {{purchase: amount}}
  schedule: {{every: 7d, from: 2026-01-05, until: 2026-07-06}}
actions: {{none: {{}}, mail: {{}}, push: {{}}, voucher: {{}}}}
default_action: none
"""
SORT = """
import duckdb, sys
settings = dict(memory_limit="600MB", autoinstall_known_extensions=False)
duckdb.connect(config=settings).execute(
    f"COPY (FROM '{sys.argv[1]}' ORDER BY customer, time) TO 'sorted.parquet'"
)
"""


def write_events(count, path):
    """In no order, which is the worst case."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    rng = np.random.default_rng(0)
    kind = rng.choice(3, count, p=[0.4, 0.45, 0.15])
    within_week = np.where(kind == 0, 9 * 3600, rng.integers(0, 7 * 86_400, count))
    seconds = rng.integers(0, WEEKS, count) * 7 * 86_400 + within_week
    ids = pa.array([f"customer-{number:08x}" for number in range(count // EVENTS_A_CUSTOMER)])
    offer = pa.array(rng.integers(0, 3, count), mask=kind != 0)
    events = pa.table(
        {
            "customer": ids.take(rng.integers(0, len(ids), count)),
            "time": np.datetime64("2026-01-05", "s") + seconds,
            "event": pa.array(["sent", "click", "purchase"]).take(kind),
            "offer": pa.array(["mail", "push", "voucher"]).take(offer),
            "amount": pa.array(rng.lognormal(3, 1, count).round(2), mask=kind != 2),
        }
    )
    (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(events, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--cluster", help="a Dask scheduler's address; its workers are not counted")
    options = parser.parse_args()
    seconds = []
    for count in options.events:
        with tempfile.TemporaryDirectory() as folder:
            events = Path(folder, f"events.{options.format}")
            writer = multiprocessing.Process(target=write_events, args=(count, events))
            writer.start()
            writer.join()
            Path(folder, "job.yaml").write_text(CONFIG.format(extension=options.format))
            (out := Path(folder, "out")).mkdir()
            command = ["-m", "journeys", "prepare", "../job.yaml", "--out", "table.parquet"]
            command += ["--cluster", options.cluster] if options.cluster else []
            took, sort = measure(out, *command), measure(folder, "-c", SORT, events.name)
        seconds.append(took.cpu)
        print(f"{count:,} events: {took}; {took.cpu / sort.cpu:.1f} times the CPU of a bare sort")
    print(f"CPU time grew {seconds[-1] / seconds[0]:.1f} times.")


if __name__ == "__main__":
    main()
