"""`start`, `learn` and `status`, which run a programme from week to week."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from journeys.api.arguments import (
    PathLike,
    TableLike,
    TablesLike,
    as_config,
    as_ledger,
    as_locator,
    as_name,
    as_path,
    as_reading,
    as_seed,
    as_table,
)
from journeys.api.display import Bar, BarChart, Grid, Part
from journeys.api.result import Result, command
from journeys.config.source import ConfigLike, as_source
from journeys.errors import amount, counted
from journeys.io.moments import as_datetime, now
from journeys.io.times import Moment
from journeys.model.ranker.ranker import RANKER
from journeys.model.saved import kind_of
from journeys.monitoring import status_text as wording
from journeys.monitoring.forecast import DEFAULT_LIFT, QUARTER, LiftForecast, LiftSize
from journeys.monitoring.start_forecast import Expectation
from journeys.monitoring.status import Status, read_status
from journeys.progress import Progress, silent
from journeys.serving.ledger import Ledger

_SHOWN_PERIODS, _SHOWN_ACTIONS = 5, 12


@dataclass(frozen=True, repr=False)
class _NewModel(Result):
    model: Path

    def __fspath__(self) -> str:
        return str(self.model)


@dataclass(frozen=True, repr=False)
class ColdStart(_NewModel):
    """A model that has learned nothing yet. It can be passed wherever a model folder can.

    Attributes:
        model: The model folder.
        states: How many clusters the customers were put in.
        notes: What to know about the exports of events.
        forecast: When the lift would show, and the `advised_holdout`. None if that cannot be told.
    """

    states: int
    notes: list[str]
    forecast: LiftForecast | None

    def _parts(self) -> Iterator[Part]:
        states = counted(self.states, "state")
        yield f"An empty table of {states} is in {self.model}. Next, `journeys plan`."
        yield from self._note_lines()
        if self.forecast:
            yield from ("", *wording.outlook(self.forecast), _holdouts(self.forecast))
        else:
            yield (
                "No forecast can be made. It needs a few customers in the model's group and the "
                "holdout, and a profit that varies and, for a lift in %, is above 0."
            )


def _holdouts(forecast: LiftForecast) -> Grid:
    rows = [
        [
            wording.percent(each.holdout),
            "over 52" if each.weeks is None else str(each.weeks),
            wording.percent(share)
            if (share := each.smallest_share)
            else amount(each.smallest_lift),
        ]
        for each in forecast.holdouts
    ]
    return Grid(["Holdout", "Weeks until it shows", f"Smallest lift in {QUARTER} weeks"], rows)


@command
def start(
    config: ConfigLike,
    customers: TableLike,
    out: PathLike,
    *,
    events: TablesLike | None = None,
    lift: str | float = DEFAULT_LIFT,
    past_profit: Sequence[str] | None = None,
    buy_rate: float = 0.05,
    seed: int = 0,
    encoding: str | None = None,
    decimal: str | None = None,
    database: str | None = None,
) -> ColdStart:
    """Begin with no log: an empty Q-table over clusters of the customers.

    Args:
        config: A config whose `data` has only `customer` and `outcome_window`, or describes events.
        customers: A table with the config's features, less those that come from events.
        out: The model folder to write.
        events: An export in place of `data.events`. Give one for each entry.
        lift: The lift to forecast for: a share of profit, such as "10%", or a profit for each
            customer and period, such as 0.25.
        past_profit: For the forecast, a column of `customers` with each one's profit in a recent
            period, as long as the outcome window. Repeat it for more periods.
        buy_rate: For the forecast, without `past_profit`: the share of customers who buy in a
            period.
        seed: The same seed gives the same clusters.
        encoding: The encoding of a file of customers. By default the config's.
        decimal: "point" or "comma", where that file leaves it in doubt.
        database: The URL of the database that .sql files query.
    """
    from journeys.programme.start import start as start_model

    table, folder = (
        as_table(customers, "customers", as_locator(database, config)),
        as_path(out, "out"),
    )
    reading = as_reading(encoding=encoding, decimal=decimal)
    source = as_config(config, events=events, database=database)
    expected = Expectation.of(lift, past_profit or (), buy_rate)
    model, notes, past = start_model(
        source, table, folder, as_seed(seed), reading, expected.past_profit
    )
    return ColdStart(folder, len(model.table.states), notes, expected.forecast(model.config, past))


class ProgrammeStatus(Result, Status):
    """A programme's measured lift and health.

    `to_frame()` has a row for each period, with the profit a decision of each group and action,
    and each action's share.

    Attributes:
        verdict: "better", "worse" or "inconclusive", against the holdout.
        lift: The profit a customer so far over the holdout, as `estimate`, `low` and `high`. The
            95% interval is valid if you look in every period. None until it can be measured.
        lift_over_usual: The same over the business-as-usual group.
        metrics: For each of `data.metrics`, its lift over the holdout, like `lift`.
        metrics_over_usual: The same over the business-as-usual group.
        send_effect: What a send earned over the default action within its own window, where
            exploration chose between them.
        forecast: When a lift of the given size would show, and the `advised_holdout`.
        decisions: How many decisions have matured. Only these count.
        waiting: How many have an outcome window that is still open.
        delivery: How many sends were `decided`, `handed_over`, `unknown`, `withheld`, `delivered`
            and `undelivered`, matured or not.
        share_by_part: For each part and value, its share of the sends in each period.
        ready: Whether the programme is ready to roll out. If not, see `not_ready_because`.
        feature_drift: The features whose distribution has shifted.
        response_drift: The changes in how similar customers respond to an action.
    """

    def to_dict(self) -> dict[str, Any]:
        return self.as_dict()

    def to_frame(self) -> pd.DataFrame:
        measures = ("profit_by_group", "profit_by_action", "share_by_action")
        series = {(key, name): each for key in measures for name, each in vars(self)[key].items()}
        return pd.DataFrame(series, pd.Index(self.periods, name="period"), dtype=float)

    def _notes(self) -> Iterator[str]:
        return wording.warnings(self)

    def _summary(self) -> Iterator[Part]:
        yield from (wording.opening(self), *wording.details(self))
        lifts = {"over the holdout": self.lift, "over business as usual": self.lift_over_usual}
        bars = [Bar(label, *lift) for label, lift in lifts.items() if lift]
        yield BarChart("Lift a customer so far, with its 95% interval", bars)
        yield from self._note_lines()

    def _parts(self) -> Iterator[Part]:
        yield from self._summary()
        if self.forecast and self.verdict == "inconclusive":
            yield _holdouts(self.forecast)
        if self.periods:
            recent, actions = slice(-_SHOWN_PERIODS, None), list(self.profit_by_action.items())
            series = {f"{name} group": each for name, each in self.profit_by_group.items()}
            series |= {repr(name): each for name, each in actions[:_SHOWN_ACTIONS]}
            rows = [[name, *map(amount, values[recent])] for name, values in series.items()]
            yield Grid(["Profit a decision", *self.periods[recent]], rows)


@command
def status(
    ledger: PathLike,
    at: Moment | None = None,
    *,
    window: str | None = None,
    lift: str | float = DEFAULT_LIFT,
) -> ProgrammeStatus:
    """Give the measured lift, what has changed, and whether the programme is ready to roll out.

    Args:
        ledger: The ledger: a file's path, or a postgresql:// URL.
        at: Decisions count if their outcome window had closed by then. By default now.
        window: An outcome window, such as "7d", in place of the model's.
        lift: The lift to forecast for: a share of profit, such as "10%", or a profit for each
            customer and period, such as 0.25.
    """
    size = LiftSize.of(lift)
    with Ledger(as_ledger(ledger), create=False) as opened:
        return ProgrammeStatus(**vars(read_status(opened, _or_now(at), as_name(window), size)))


@dataclass(frozen=True, repr=False)
class Update(_NewModel):
    """A model that has learned from a ledger. It can be passed wherever a model folder can.

    Attributes:
        model: The model folder.
        decisions: How many decisions it learned from.
        gate: The verdict on a challenger, in words, where there was one.
        status: The `ProgrammeStatus`, whose table `to_frame()` gives.
    """

    decisions: int
    gate: str
    status: ProgrammeStatus

    def to_frame(self) -> pd.DataFrame:
        return self.status.to_frame()

    def _notes(self) -> Iterator[str]:
        return self.status._notes()

    def _parts(self) -> Iterator[Part]:
        yield f"Learned from {counted(self.decisions, 'decision')}, into {self.model}."
        yield from (*filter(None, [self.gate]), "", *self.status._summary())


@dataclass(frozen=True, repr=False)
class RankerUpdate(_NewModel):
    """A ranker that has learned from a ledger. It can be passed wherever a model folder can.

    Attributes:
        model: The model folder.
        impressions: How many new impressions it learned from.
        clicks: How many new clicks, including late ones.
    """

    impressions: int
    clicks: int

    def _parts(self) -> Iterator[Part]:
        found = f"{counted(self.impressions, 'new impression')} and {counted(self.clicks, 'click')}"
        yield f"Learned from {found}, into {self.model}."


@command
def learn(
    model: PathLike,
    ledger: PathLike,
    out: PathLike,
    at: Moment | None = None,
    *,
    config: ConfigLike | None = None,
    progress: Progress = silent,
) -> Update | RankerUpdate:
    """Learn from the ledger's decisions whose outcome window has closed.

    Args:
        model: The model folder.
        ledger: The ledger: a file's path, or a postgresql:// URL.
        out: The model folder to write, which may be `model` itself.
        at: Decisions count if their outcome window had closed by then. By default now.
        config: A config that replaces the model's, such as one with a new action. It may hold a
            `policy` alone.
        progress: In Python, it is called with a stage's name, the steps done and the steps in all.

    Returns:
        An `Update`, or for a ranker a `RankerUpdate`.
    """
    folder, new, until = as_path(model, "model"), as_path(out, "out"), _or_now(at)
    source = None if config is None else as_source(config)
    with Ledger(as_ledger(ledger), create=False) as opened:
        if kind_of(folder) == RANKER:
            from journeys.pipeline.ranker.clicks import learn_from_clicks

            return RankerUpdate(new, *learn_from_clicks(folder, opened, until, new, source))
        from journeys.programme.update import learn as learn_from_ledger

        decisions, gate, found = learn_from_ledger(folder, opened, until, new, source, progress)
    return Update(new, decisions, gate, ProgrammeStatus(**vars(found)))


def _or_now(at: Moment | None) -> Moment:
    return as_datetime(now()) if at is None else at
