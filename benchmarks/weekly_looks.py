"""How often the lift's interval misses the truth in any of a programme's weekly looks.

The programmes are simulated as sums, with no ledger and no learning: the model's group simply buys
more or less often than it would have.
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.config import Features
from journeys.decisions.encoder import Encoder
from journeys.io.column_spec import ColumnSpec
from journeys.io.raw_table import RawTable
from journeys.monitoring.adjustment import Covariates
from journeys.monitoring.lifts import Comparison
from journeys.monitoring.sums import LedgerSums
from journeys.serving.assignment import HOLDOUT, MODEL


class Case(NamedTuple):
    customers: int = 2_000
    holdout: float = 0.05
    buy_rate: float = 0.1  # a week
    tail: float = 0.4  # the standard deviation of an order's logarithm
    signal: float = 0.6  # that of a customer's rate, as far as the features tell it
    effect: float = 0.0  # on the rate, as a share of it
    joining: int = 1  # weeks over which customers join
    later_holdout: float | None = None  # from the seventh week


CASES = {
    "nothing works": Case(),
    "a lift of 30%": Case(effect=0.3),
    "features predict nothing": Case(signal=0, effect=0.3),
    "1% buy in a week": Case(buy_rate=0.01, effect=0.3),
    "heavy-tailed orders": Case(buy_rate=0.03, tail=1.5, effect=0.3),
    "late joiners, and a holdout that grows": Case(effect=0.3, joining=12, later_holdout=0.2),
    "a holdout of 30": Case(customers=600),
    "a holdout of 30, and a loss of 50%": Case(customers=600, tail=1, effect=-0.5),
    "a holdout of 50%": Case(customers=600, holdout=0.5, effect=0.3),
}


def sums_of(profit, joined, groups, split):
    """`profit` is [customers, weeks], and `split` gives each week's column of `groups`."""
    here = joined < profit.shape[1]
    who, week = np.nonzero(joined[here, None] <= np.arange(profit.shape[1]))
    cells = {"who": who, "elapsed": week, "split": split[week], "profit": profit[here][who, week]}
    customers, weeks = {"joined": joined[here]}, {"elapsed": np.arange(profit.shape[1])}
    customers, cells, weeks = map(pd.DataFrame, (customers, cells, weeks))
    return LedgerSums(None, customers, groups[here], None, cells, weeks, None, None), here


def looks(case, weeks, rng):
    """For each week: the true lift so far, and the interval."""
    count, week = case.customers, np.arange(weeks)
    features = pd.DataFrame(rng.normal(size=(count, 10))).add_prefix("x")
    told = np.exp(case.signal * features.x0.to_numpy() - case.signal**2 / 2)
    rate = (case.buy_rate * told * rng.gamma(4, 1 / 4, count)).clip(max=0.7)
    joined, lot = rng.integers(0, case.joining, count), rng.random((count, 1))
    groups = np.where(lot < [case.holdout, case.later_holdout or 0], HOLDOUT, MODEL)
    split = (week >= 6) * int(bool(case.later_holdout))
    # Each week, a customer leaves for good with a chance of 2%.
    here = (joined[:, None] <= week) & (week < (joined + rng.geometric(0.02, count))[:, None])
    usual, treated = rate[:, None] * here, groups[:, split] == MODEL
    bought = rng.random(usual.shape) < usual * (1 + case.effect * treated)
    profit = bought * rng.lognormal(-(case.tail**2) / 2, case.tail, usual.shape)

    raw = RawTable.of(features, ColumnSpec({}, list(features), list(features)), "features")
    encoder = Encoder.fit(Features(numbers=tuple(features)), raw)
    values = encoder.read(raw)
    for seen in week + 1:
        sums, known = sums_of(profit[:, :seen], joined, groups, split)
        covariates = Covariates(encoder, values[known], sums.periods_in, np.flatnonzero(known))
        if measured := Comparison(sums, covariates, "profit").so_far(HOLDOUT):
            gain = case.effect * usual[known, :seen]
            yield np.average(gain, 0, treated[known, :seen]).sum(), measured.lift


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--weeks", type=int, default=26)
    options = parser.parse_args()
    print("| case | ever too high | ever too low |\n| --- | --- | --- |")
    for name, case in CASES.items():
        high = low = 0
        for seed in range(options.runs):
            seen = list(looks(case, options.weeks, np.random.default_rng(seed)))
            high += any(lift.low > truth for truth, lift in seen)
            low += any(lift.high < truth for truth, lift in seen)
        print(f"| {name} | {high / options.runs:.1%} | {low / options.runs:.1%} |", flush=True)


if __name__ == "__main__":
    main()
