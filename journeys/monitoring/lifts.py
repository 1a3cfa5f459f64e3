"""What the model's group has earned over another, and what exploring shows of a single send."""

import functools
import math
from typing import NamedTuple

import numpy as np

from journeys.config import Config
from journeys.decisions.encoder import Encoder
from journeys.maths.intervals import Interval
from journeys.monitoring.adjustment import Covariates, Predictions
from journeys.monitoring.confidence_sequence import (
    LINKED_LOOKS,
    Difference,
    Uncertainty,
    critical_value,
    critical_values,
)
from journeys.monitoring.matured import as_raw
from journeys.monitoring.sums import LedgerSums
from journeys.serving.assignment import MODEL

_ALL = LINKED_LOOKS + 1  # periods back: the last of these holds all that came before it
_LEAST_OVERLAP = 10  # about as many decisions on the rarer side of the draw


class Measured(NamedTuple):
    lift: Interval
    latest: Difference
    spreads: list[tuple[float, float]]  # at each of the last looks: the mean number of periods
    # that a customer had had, and the variance of what was left of their profit


def covariates_of(sums: LedgerSums, config: Config) -> Covariates:
    encoder = Encoder.fit(config.features, raw := as_raw(sums.first_features, config))
    return Covariates(encoder, encoder.read(raw), sums.periods_in, sums.customers.bucket.to_numpy())


class Comparison:
    """The model's group against others, in one column of `LedgerSums.cells`, for each customer.

    Customers who have left stay in their group at no profit, or keeping them would count for
    nothing. So a customer's group comes from the hash, for each way in which groups were split.
    """

    def __init__(self, sums: LedgerSums, covariates: Covariates | None, column: str) -> None:
        self._sums, self._column = sums, column
        self._predictions: Predictions | None = None
        self.differed_before = set[int]()  # the groups that were unlike the model's from the start
        if covariates:
            total = np.bincount(sums.cells.who, sums.cells[column], len(sums.customers))
            self._predictions = covariates.predict(total)

    def so_far(self, group: int) -> Measured | None:
        """`group` is a position in PATHWAYS."""
        sums, looks = self._sums, len(self._sums.periods)
        correlations, spreads, latest = list[float](), list[tuple[float, float]](), None
        for back in reversed(range(min(looks, _ALL))):
            before, latest = latest, self._difference(group, range(back, _ALL))
            if latest and before:
                correlations.append(latest.correlation(before))
            if latest:
                had = sums.periods_in[sums.periods_in > back] - back
                squares = float(latest.residual @ latest.residual)
                spreads.append((float(had.mean()), squares / (latest.treated + latest.control)))
        if not latest:
            return None
        *_, z = critical_values(looks - len(correlations), correlations)
        return Measured(latest.interval(z), latest, spreads)

    def lately(self, group: int, periods: int) -> Interval | None:
        found = self._difference(group, range(periods))
        return found.interval(critical_value(len(self._sums.periods))) if found else None

    def _difference(self, group: int, back: range) -> Difference | None:
        """Over these periods, among the customers who had joined by the last of them."""
        spans, joined = [], self._sums.periods_in > back.start
        for split, total in self._sums.totals(self._column, back):
            treated, control = (joined & (self._sums.groups[:, split] == g) for g in (MODEL, group))
            if min(treated.sum(), control.sum()) < 2:
                continue
            if self._predictions and self._predictions.tell_apart(treated, control):
                self.differed_before |= set() if back.start else {group}
            elif self._predictions:
                total = self._predictions.residuals(total, treated, control)
            spans.append(Difference.of(total, treated, control))
        return functools.reduce(Difference.plus, spans) if spans else None


def send_effect(sums: LedgerSums) -> Interval | None:
    """A send's profit within its own window, over the default action's for the same customer.

    It rests on the logged probabilities alone. A decision counts by p (1 - p), where p is the
    default action's, so that no rare draw gets a large weight.
    """
    each = sums.customers[sums.customers.overlap > 0]
    if (overlap := each.overlap.sum()) < _LEAST_OVERLAP or len(each) < 2 or not each.paid.any():
        return None
    level = sums.by_action.profit.sum() / sums.decisions
    gain = (each.contrasted_profit - level * each.contrast).to_numpy()
    estimate = float(gain.sum() / overlap)
    influence = (gain - estimate * each.overlap.to_numpy()) / overlap
    telling = math.sqrt(each.fourth_powers.sum() / (each.squares.sum() or 1))
    # Twice over, since either side of the draw may be the rare one.
    uncertainty = Uncertainty(float(influence @ influence), 2 * telling / overlap, 0, len(each))
    return uncertainty.around(estimate, critical_value(len(sums.periods)))
