"""What was sent at each decision, and what it earned."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.config import Config
from journeys.decisions.eligibility import passes
from journeys.events.clock import LONG_AGO, Clock
from journeys.events.columns import METRIC
from journeys.events.history import Histories
from journeys.events.kinds import Kinds
from journeys.events.periods import Periods
from journeys.events.repeats import ZERO, is_placeholder
from journeys.io.column_spec import ColumnSpec
from journeys.io.raw_table import RawTable


class PeriodSends(NamedTuple):
    action: np.ndarray
    propensity: np.ndarray  # NaN where it was not logged
    time: np.ndarray  # long ago, where nothing was sent
    event: np.ndarray  # its position, or -1


def find_sends(
    config: Config,
    kinds: Kinds,
    events: pd.DataFrame,
    is_reminder: np.ndarray,
    periods: Periods,
    tally: Counter[str],
) -> PeriodSends:
    """The first send in the window is the action; at one instant, the first in the catalogue."""
    clock = Clock.of(config.data)
    is_send = events.kind.isin(kinds.codes(config.data.sends)) & (events.time >= clock.start)
    tally["reminders"] += int((is_send & is_reminder).sum())
    is_send &= ~is_reminder
    sends = events[is_send].assign(event=np.flatnonzero(is_send))
    period = periods.holding(sends.who.to_numpy(), sends.time.to_numpy())
    prompt = periods.is_within(clock, clock.schedule.send_within, period, sends.time.to_numpy())
    first = sends.assign(period=period)[prompt].sort_values(["time", "action"], kind="stable")
    first = first.drop_duplicates("period")
    sent = PeriodSends(
        np.full(len(periods), config.default_index),
        np.full(len(periods), np.nan),
        np.full(len(periods), LONG_AGO),
        np.full(len(periods), -1),
    )
    for name, column in sent._asdict().items():
        column[first.period] = first[name]
    tally.update(
        sends_taken=len(first),
        sends_extra=int(prompt.sum()) - len(first),
        sends_late=int(((period >= 0) & ~prompt).sum()),
        sends_outside=int((period < 0).sum()),
    )
    if isinstance(fixed := config.data.propensity, dict):
        propensities = np.array([fixed.get(name, np.nan) for name in config.actions])
        return sent._replace(propensity=propensities[sent.action])
    return sent


def find_rewards(
    config: Config,
    kinds: Kinds,
    events: pd.DataFrame,
    periods: Periods,
    sent: PeriodSends,
    tally: Counter[str],
) -> np.ndarray:
    """Each amount goes to at most one decision: the one in whose period it falls."""
    data, total = config.data, np.zeros(len(periods))
    # An hour that was chosen as a part is no reaction to what came before it.
    is_timed = np.array([bool(each.send_time) for each in config.actions.values()])[sent.action]
    for key, sign in (("rewards", 1), ("costs", -1), ("refunds", -1)):
        for kind, money in getattr(data, key).items():
            paid = events[events.kind.isin(kinds.codes([kind]))]
            amount, time = paid[key].to_numpy(), paid.time.to_numpy()
            if key == "refunds":
                amount = np.abs(amount)  # exports write them with either sign
                if data.order:
                    time, unmatched = order_times(config, kinds, events, paid)
                    tally["refunds_unmatched"] += unmatched
            period = periods.holding(paid.who.to_numpy(), time)
            counted = period >= 0
            if data.attribution_window:
                within = periods.is_within(Clock.of(data), data.attribution_window, period, time)
                tally["unattributed"] += int((counted & ~within).sum())
                counted &= within
            if money.once:
                counted &= ~pd.Series(np.where(counted, period, -1)).duplicated().to_numpy()
            total += sign * np.bincount(period[counted], amount[counted], len(periods))
            if key == "rewards":
                send_time = sent.time[period[counted]]
                tally.update(paying=len(paid), rewards=len(send_time))
                tally["copies"] += int(paid.duplicated().sum())
                tally["rewards_of_sends"] += int((send_time > LONG_AGO).sum())
                early = (time[counted] < send_time) & ~is_timed[period[counted]]
                tally["rewards_before_send"] += int(early.sum())
    return (total + _bonuses(config, kinds, events, periods)).round(9) + 0.0


def find_metrics(
    config: Config, kinds: Kinds, events: pd.DataFrame, periods: Periods
) -> dict[str, np.ndarray]:
    """Each event counts in the period that holds it, within the attribution window or not."""
    totals = {}
    for name, moneys in config.data.metric_events.items():
        total = np.zeros(len(periods))
        for code, money in dict(zip(kinds.codes(moneys), moneys.values(), strict=True)).items():
            theirs = events[events.kind == code]
            period = periods.holding(theirs.who.to_numpy(), theirs.time.to_numpy())
            counted = (period >= 0) & ~(money.once & pd.Series(period).duplicated().to_numpy())
            total += np.bincount(period[counted], theirs[METRIC + name][counted], len(periods))
        totals[name] = total.round(9) + 0.0
    return totals


def order_times(
    config: Config, kinds: Kinds, events: pd.DataFrame, refunds: pd.DataFrame
) -> tuple[np.ndarray, int]:
    """A refund undoes its own order. Those with none in the log stay put, and are counted."""
    keys = ["who", "order_id"]
    orders = events.loc[events.kind.isin(kinds.codes(config.data.rewards)), [*keys, "time"]]
    # A placeholder links nothing. Nor does 0, if it is on several orders.
    zeros = orders[orders.order_id == ZERO]
    is_one = zeros.time.groupby(zeros.who).transform("nunique") == 1
    orders = pd.concat([orders[~is_placeholder(orders.order_id)], zeros[is_one]])
    orders = orders.dropna().drop_duplicates(keys).astype({"time": "Int64"})
    found = refunds[keys].merge(orders, "left", on=keys).time
    times = np.where(found.isna(), refunds.time, found.fillna(0).to_numpy(np.int64))
    return times, int(found.isna().sum())


def _bonuses(config: Config, kinds: Kinds, events: pd.DataFrame, periods: Periods) -> np.ndarray:
    """Paid once, for the period in which a customer who was never in the segment reaches it."""
    total, history = np.zeros(len(periods)), config.features.history or {}
    for bonus in config.data.bonuses:
        inside = []
        for time in (periods.time, periods.end):
            state = pd.DataFrame(
                {
                    name: Histories(config, kinds, events, periods.who, time).measure(history[name])
                    for name in bonus.when
                }
            )
            raw = RawTable.of(state, ColumnSpec({}, list(bonus.when)), "data.bonuses")
            rules = [passes(raw, name, rule, config) for name, rule in bonus.when.items()]
            inside.append(np.logical_and.reduce(rules))
        before, after = inside
        times_inside = pd.Series(before | after).groupby(periods.who).cumsum().to_numpy()
        total += bonus.amount * (after & ~before & (times_inside == 1))
    return total
