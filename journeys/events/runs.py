"""The runs of an event log's sends that have a duration."""

import numpy as np
import pandas as pd

from journeys.config import DAY, Config, microseconds
from journeys.decisions.running import Runs, days_left, durations, find_reminders
from journeys.events.clock import LONG_AGO, Clock
from journeys.events.columns import RUNS_UNTIL
from journeys.events.history import Ordered
from journeys.events.kinds import Kinds
from journeys.events.sent_parts import selected


def running_features(
    config: Config, kinds: Kinds, events: pd.DataFrame, who: np.ndarray, time: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The days left for these customers at these moments, and the events that are reminders."""
    is_reminder = np.zeros(len(events), bool)
    if not config.features.running:
        return {}, is_reminder
    length = np.append(durations(config), [0, 0])[events.action]  # the last two are no action's
    lasts = events.kind.isin(kinds.codes(config.data.sends)).to_numpy() & (length > 0)
    sends, length, clock = events[lasts], length[lasts], Clock.of(config.data)
    sent = sends.time.to_numpy()
    decided = _latest_decisions(clock, kinds, events, sends)
    is_prompt = sent < clock.shifted(decided, microseconds(clock.schedule.send_within))
    # Counted from the send itself, three weeks would reach some hours into the fourth.
    start = np.where(is_prompt, decided, np.where(length % DAY, sent, clock.midnights(sent)))
    end = start.copy()
    for each in np.unique(length).tolist():
        end[length == each] = clock.shifted(start[length == each], each)
    stated = np.asarray(sends.get(RUNS_UNTIL, np.full(len(sends), np.nan)))
    campaign = np.nan_to_num(stated, nan=LONG_AGO).astype(np.int64)
    end = np.where(np.isnan(stated), end, campaign)
    runs = Runs(sends.who.to_numpy(), sent, start, end, sends.action.to_numpy(), campaign)
    is_reminder[lasts] = again = find_reminders(config, runs)
    left = days_left(config, runs, lambda of: selected(config, sends, of) & ~again, who, time)
    return left, is_reminder


def _latest_decisions(
    clock: Clock, kinds: Kinds, events: pd.DataFrame, sends: pd.DataFrame
) -> np.ndarray:
    """At or before each send. A regular schedule goes on before `from` and after `until`."""
    sent, schedule = sends.time.to_numpy(), clock.schedule
    if schedule.every and schedule.start:
        step = microseconds(schedule.every)
        steps, first = (sent - clock.start) // step, np.full(len(sent), clock.start)
        # A change of the clocks may put a send one step out.
        near = np.array([clock.shifted(first, step, steps + off) for off in (-1, 0, 1)])
        return np.asarray(np.where(near <= sent, near, LONG_AGO).max(0))
    if schedule.at:
        times = clock.bounds[:-1]
        latest = np.searchsorted(times, sent, "right") - 1
    else:
        triggers = events[events.kind.isin(kinds.codes(schedule.triggers))]
        times = triggers.time.to_numpy()
        latest = Ordered(triggers.who.to_numpy(), times).latest_by(sends.who.to_numpy(), sent)
    none = sent - microseconds(schedule.send_within) - DAY  # too early to be its decision
    return np.where(latest >= 0, np.append(times, 0)[latest], none)
