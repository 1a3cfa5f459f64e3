"""`journeys plan` under tight budgets: its time beside `score`, what it spends, and its chances."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

POLICY = """
policy:
  caps: [{{at_most: 2, per: 7d}}]
  budgets:
    - {{spend: {spend}, per: 7d}}
    - {{actions: [call], sends: {calls}, per: 7d}}
    - {{actions: [mail, push], sends: {messages}, per: 7d}}
"""
SPEND_A_CUSTOMER = 0.2


def write_inputs(folder, counts):
    from shop import customers, write_shop

    write_shop(folder)
    for count in counts:
        customers(count).to_parquet(folder / f"{count}.parquet")


def check_ledger(path, count):
    """The share spent, and the largest gap between stated and observed in bands of 0.1."""
    import numpy as np
    import pandas as pd

    from journeys import Ledger

    spent, sums = 0.0, []
    with Ledger(path) as ledger:
        for frame in ledger.decisions():
            spent += frame.cost.sum()
            for action, chance in pd.DataFrame(frame.chances.tolist()).fillna(0).items():
                gaps = {"gap": (frame.action == action) - chance, "variance": chance * (1 - chance)}
                sums.append(
                    pd.DataFrame(gaps).groupby([[action] * len(frame), chance // 0.1]).sum()
                )
    bands = pd.concat(sums).groupby(level=[0, 1]).sum()
    errors = bands.gap.abs() / np.sqrt(bands.variance + 1e-9)
    return f"{spent / (SPEND_A_CUSTOMER * count):.3%} | {errors.max():.1f}"


def run(*arguments):
    """Seconds, and peak gigabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "journeys", *arguments]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[10_000, 1_000_000])
    counts = parser.parse_args().counts
    # A child's peak memory starts from its parent's, so this process stays small.
    with tempfile.TemporaryDirectory() as name, multiprocessing.Pool(1) as helper:
        folder = Path(name)
        helper.apply(write_inputs, (folder, counts))
        print("| customers | `score`, s | `plan`, s | ratio | peak GB | spent | largest gap |")
        for count in counts:
            limits = {"calls": count // 50, "messages": count // 4}
            policy, ledger = folder / "policy.yaml", folder / f"{count}.db"
            policy.write_text(POLICY.format(spend=SPEND_A_CUSTOMER * count, **limits))
            files = [folder / "model", folder / f"{count}.parquet", "--out", folder / "out.parquet"]
            scoring, _ = run("score", *files)
            options = ["--ledger", ledger, "--at", "2026-03-02", "--config", policy]
            planning, peak = run("plan", *files, *options)
            print(
                f"| {count:,} | {scoring:.1f} | {planning:.1f} | {planning / scoring:.1f} |",
                f"{peak:.1f} | {helper.apply(check_ledger, (ledger, count))} |",
            )


if __name__ == "__main__":
    main()
