"""Tells the model which of the ledger's offers are still running, and for how long."""

from collections.abc import Sequence

import numpy as np
from pydantic_core import from_json

from journeys.config import DAY, Config
from journeys.config.actions import Selection
from journeys.decisions.running import Runs, days_left, durations, with_columns
from journeys.io.raw_table import RawTable
from journeys.serving.ledger import Ledger


def leaves_a_choice(config: Config) -> bool:
    """Whether anything can be sent while an offer runs. Otherwise its days left change nothing."""
    return any(len(set(closed)) < len(config.actions) - 1 for closed in config.blocked.values())


def with_days_left(
    raw: RawTable, customers: Sequence[str], at: int, config: Config, ledger: Ledger
) -> RawTable:
    lengths, names = durations(config), list(config.actions)
    numbers = {customer: number for number, customer in enumerate(set(customers))}
    with ledger.writing() as transaction:
        found = transaction.contacts([*numbers], [*config.blocked], at - int(lengths.max()), at)
    sends = sorted(
        (numbers[each], time, names.index(action), parts or "{}")
        for each, time, action, parts, counts in found
        if counts
    )
    if not sends:
        return raw
    who, time, action = np.array([send[:3] for send in sends]).T
    values = [from_json(send[3]) for send in sends]

    def among(selection: Selection) -> np.ndarray:
        if not isinstance(selection, dict):
            return np.isin(names, selection)[action]
        return np.array([all(v.get(p) in some for p, some in selection.items()) for v in values])

    runs = Runs(who, time, time, time + lengths[action], action, 0 * who)
    asked = np.array([numbers[each] for each in customers]), np.full(len(customers), at)
    unit = 1 if (lengths % DAY).any() else DAY
    return with_columns(raw, days_left(config, runs, among, *asked, unit))
