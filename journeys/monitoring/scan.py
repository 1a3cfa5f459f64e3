"""One pass over the ledger, a few customers at a time, so that memory does not grow with it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from journeys.config import DAY, Config, microseconds
from journeys.events.history import Ordered
from journeys.monitoring.drift import LOOK_BACK, MOST_COMPARED
from journeys.monitoring.gaps import Unrecorded, find_unrecorded
from journeys.monitoring.matured import HALF_LIVES, Matured, as_moments, metric_in, without
from journeys.monitoring.sums import EXPLORING, METRIC, LedgerSums, Splits
from journeys.serving.ledger import Ledger
from journeys.serving.ledger.frames import parsed

MOST_LEARNED = 2_000_000  # decisions
_MOST_VALUES = 50_000_000  # of their features
_CHUNK = 25_000  # decisions
_ONLY_FOR_SUMS = ["features", "default", "is_send", "day", "slot"]


def read_matured(
    ledger: Ledger,
    at: int,
    window: int,
    config: Config | None = None,
    most: int = MOST_LEARNED,
) -> Matured:
    """Outcomes count if they happened by `at`, whenever they were recorded.

    The rows go back as far as the config remembers: by default the ledger's last. Beyond `most`
    of them, they are a lasting sample of whole customers. For a ranker it reads the rankings, each
    as its first item with the rewards of all.
    """
    scan = _Scan(ledger, at, window, config or ledger.last_config(), most)
    matured = scan.run(Unrecorded(), scan.extent.last or 0)
    if not len(calendar := matured.sums.calendar):
        return matured
    unrecorded = find_unrecorded(calendar, scan.period_length / DAY)
    if not unrecorded.slots:
        return matured
    del matured  # only the whole ledger shows what is missing, so it is read again
    return scan.run(unrecorded, calendar.end[~calendar.slot.isin(unrecorded.slots)].max())


class _Scan:
    def __init__(self, ledger: Ledger, at: int, window: int, config: Config, most: int) -> None:
        self._ledger, self._at, self._window, self._config = ledger, at, window, config
        # Where both are set, the outcome window is only the wait.
        attribution = config.data.outcome_window and config.data.attribution_window
        self._credited_for = min(window, microseconds(attribution)) if attribution else window
        self._position = int(config.learner == "ranker")
        self._most = min(most, _MOST_VALUES // max(len(config.state_columns), 1))
        self.period_length = min(max(window, DAY), 7 * DAY)
        self.extent = ledger.frames.extent(self._position, at - window)
        configs = ledger.configs()
        self._splits = Splits.of({setting: each.policy for setting, each in configs.items()})
        self._data = list(configs.values())[-1].data  # its metrics are those that `status` gives

    def run(self, unrecorded: Unrecorded, last: int) -> Matured:
        """`last` is the time of the last decision that counts."""
        remembered = HALF_LIVES * microseconds(self._config.half_life)
        compared = LOOK_BACK * max(self._window, self.period_length)
        sample = _CustomerSample(max(last - max(remembered, compared), -(2**62)), self._most)
        # An export of events also holds the sales from before the programme.
        since = (self.extent.first or 0) if self._data.events else -(2**62)
        stray, seen = self._ledger.frames.loose_rewards(since, self._at), 0

        def parts() -> Iterator[LedgerSums]:
            nonlocal stray, seen
            for frame in self._ledger.frames.by_customer(
                self._position, self._at, self.extent.serial, _CHUNK
            ):
                rows, credited = self._with_outcomes(self._as_rows(frame))
                stray, seen = stray - credited, seen + len(rows)
                rows = rows[rows.time + self._window <= self._at]
                firsts = rows.drop_duplicates("who")
                firsts = firsts[firsts.time <= last]
                rows = without(rows, (rows.slot.isin(unrecorded.slots) | (rows.time > last)).values)
                rows = rows.assign(who=pd.Index(firsts.who).get_indexer(rows.who))
                sample.add(rows)
                metrics = {
                    METRIC + name: metric_in(rows, self._data, name) for name in self._data.metrics
                }
                rows = rows.drop(columns=[name for name in rows if name.startswith(METRIC)])
                yield LedgerSums.of(rows.assign(**metrics), firsts, _features(firsts), self._splits)

        sums = LedgerSums.joined(parts())
        waiting, stray = seen - sums.decisions, max(stray, 0)
        is_pruned = self._ledger.pruned_before() is not None
        return Matured(*sample.tables(), sums, self._window, waiting, stray, unrecorded, is_pruned)

    def _as_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        time = as_moments(frame.time)
        since = time - (self.extent.first or 0)
        # A plan that runs a little early is on time.
        elapsed, day = ((since / each + 0.25).astype(int) for each in (self.period_length, DAY))
        own = frame.pop("own")
        if frame.allowed_values.isna().all():
            frame = frame.drop(columns=["parts", "allowed_values"])
        else:
            frame = frame.assign(propensity=own, joint=frame.propensity)
        return frame.assign(
            who=pd.factorize(frame.customer)[0],
            time=time,
            cost=frame.cost.where(frame.delivered.fillna(True), 0.0),
            elapsed=elapsed,
            day=day,
            slot=day + elapsed,
            before_gap=False,
        )

    def _with_outcomes(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, int]:
        """And how many rewards that name no decision were credited to one."""
        who, customers = rows.who.to_numpy(), pd.Index(rows.customer.unique())
        timeline, ids = Ordered(who, rows.time.to_numpy()), pd.Index(rows.decision_id)
        reward, credited, metrics = np.zeros(len(rows)), 0, dict[str, np.ndarray]()
        ended, answered = np.zeros((2, len(rows)), bool)
        ended_earlier = np.zeros(len(customers), bool)  # than any decision, as after pruning
        for outcomes in self._ledger.frames.outcomes(_CHUNK, customers.tolist()):
            outcomes = outcomes[outcomes.time.isna() | (as_moments(outcomes.time) <= self._at)]
            time = as_moments(outcomes.time.fillna(outcomes.received))
            named, ends = outcomes.decision_id.notna().to_numpy(), outcomes.ended.to_numpy()
            owner = customers.get_indexer(outcomes.customer)
            latest = timeline.latest_by(owner, time)
            row = np.where(named, ids.get_indexer(outcomes.decision_id), latest)
            closes = np.append(timeline.time, 0)[row] + self._credited_for
            counted = (row >= 0) & (named | (time < closes))
            reward += np.bincount(row[counted], outcomes.reward[counted], len(rows))
            # Deliveries and opens come by another way than sales, and must not hide a lost export.
            is_report = outcomes.delivered.notna() | outcomes.metrics.astype(bool)
            is_report &= (outcomes.reward == 0) & ~ends
            answered[row[counted & ~is_report.to_numpy(bool)]] = True
            ended[row[(row >= 0) & ends]] = True
            ended_earlier[owner[ends & (row < 0) & (latest < 0)]] = True
            # Like an ending, it counts whenever it came.
            measured = (row >= 0) & outcomes.metrics.astype(bool).to_numpy()
            for name, added in pd.DataFrame(outcomes.metrics[measured].tolist()).fillna(0).items():
                key = f"{METRIC}{name}"
                metrics[key] = metrics.get(key, 0) + np.bincount(row[measured], added, len(rows))
            credited += int((counted & ~named & (outcomes.reward != 0)).sum())
        has_ended = (pd.Series(ended).groupby(who).cumsum() > ended) | ended_earlier[who]
        idle = has_ended & (rows.allowed.map(len) == 1)
        found = {"reward": reward.round(9), "ended": ended, "answered": answered, "idle": idle}
        return rows.assign(**found, **metrics), credited


class _CustomerSample:
    """The first customers to come, whose order is lasting and as good as random.

    Those who were never explored only show drift. They have a limit of their own, so that they do
    not crowd out a small pilot.
    """

    def __init__(self, since: int, most: int) -> None:
        self._since, self._room = since, {True: most, False: min(most, MOST_COMPARED)}
        self._rows, self._features = list[pd.DataFrame](), list[pd.DataFrame]()

    def add(self, rows: pd.DataFrame) -> None:
        rows = rows[rows.time >= self._since]
        who = rows.who.to_numpy()
        counts, explored = np.bincount(who), np.bincount(who, rows.pathway.isin(EXPLORING)) > 0
        taken = np.zeros(len(counts), bool)
        for kind, room in self._room.items():
            theirs = counts * (explored == kind)
            taken |= (theirs > 0) & (theirs.cumsum() - theirs < room)
            self._room[kind] -= theirs.sum()
        if taken.any() or not self._rows:
            self._rows.append(rows[taken[who]].drop(columns=_ONLY_FOR_SUMS))
            self._features.append(_features(rows[taken[who]]))

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows and their features, by customer and time. It keeps neither."""
        rows, self._rows = pd.concat(self._rows, ignore_index=True), []
        rows["who"] = pd.factorize(rows.customer, sort=True)[0]
        rows = rows.fillna({name: 0.0 for name in rows if name.startswith(METRIC)})
        order = np.argsort(rows.who.to_numpy(), kind="stable")
        rows = rows.take(order).reset_index(drop=True)
        features, self._features = pd.concat(self._features, ignore_index=True), []
        return rows, features.take(order).reset_index(drop=True)


def _features(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(parsed(rows.features).tolist(), pd.RangeIndex(len(rows)))
