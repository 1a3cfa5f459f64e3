"""When a lift of a given size would show, with the present holdout and with larger ones."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls

from journeys.config.policy import Policy
from journeys.errors import InputError, quoted
from journeys.maths.intervals import Z_POWER, telling_size
from journeys.monitoring.confidence_sequence import (
    LINKED_LOOKS,
    Uncertainty,
    critical_values,
    skew_size,
)
from journeys.monitoring.groups import asked_shares
from journeys.serving.assignment import HOLDOUT, MODEL

QUARTER, HALF_YEAR, YEAR = 13, 26, 52  # weeks
_HOLDOUTS = (0.05, 0.1, 0.2, 0.5)
_NEARLY_BEST = 1.35  # times the smallest lift that any holdout can show
_LASTING = 0.5  # the spread of customers' own means, as a share of the mean, until it is measured
_LEAST_LOOKS = 4  # to tell lasting differences from passing ones


class LiftSize(NamedTuple):
    """Profit a customer a period, or else a share of what they bring."""

    size: float
    is_share: bool

    @classmethod
    def of(cls, given: str | float) -> Self:
        text = str(given).strip()
        try:
            size = float(text.removesuffix("%"))
        except ValueError:
            size = math.nan
        if not 1e-12 < size < 1e12:
            raise InputError(
                f"--lift: {quoted(text)} is no lift. Give a share of profit, such as 10%, or a "
                "profit for each customer and period, such as 0.25. It must be above 0."
            )
        return cls(size / 100, True) if text.endswith("%") else cls(size, False)


DEFAULT_LIFT = "10%"


class ProfitSpread(NamedTuple):
    """One customer's profit over k periods has a variance of k `passing` + k² `lasting`."""

    mean: float  # in a period
    passing: float
    lasting: float
    telling: float  # see `telling_size` and `skew_size`
    skew: float

    @classmethod
    def of_one_period(cls, mean: float, variance: float, telling: float, skew: float) -> Self:
        lasting = min((_LASTING * mean) ** 2, variance)
        return cls(mean, variance - lasting, lasting, telling, skew)

    @classmethod
    def of_buy_rate(cls, rate: float) -> Self:
        """In units of the mean, where orders' sizes are exponential."""
        return cls.of_one_period(1, 2 / rate - 1, math.sqrt(12) / rate, 3 / rate - 2)

    @classmethod
    def of_past(cls, profit: np.ndarray) -> Self:
        """[customers, periods]"""
        count, centred = profit.shape[1], profit - profit.mean(0)
        mean, variance = float(profit.mean()), float(centred.var())
        shape = telling_size(centred.ravel()), skew_size(centred.ravel())
        if count == 1:
            return cls.of_one_period(mean, variance, *shape)
        lasting = max(float(centred.sum(1).var()) / count - variance, 0) / (count - 1)
        return cls(mean, max(variance - lasting, 0), lasting, *shape)

    @classmethod
    def of_looks(
        cls, mean: float, spreads: list[tuple[float, float]], residual: np.ndarray
    ) -> Self:
        """From `Measured`."""
        periods, variance = np.array(spreads).T
        if len(periods) >= _LEAST_LOOKS:
            passing, lasting = nnls(np.vander(periods, 2, increasing=True), variance / periods)[0]
        else:
            lasting = min((_LASTING * mean) ** 2, variance[-1] / periods[-1] ** 2)
            passing = max(variance[-1] / periods[-1] - lasting * periods[-1], 0)
        return cls(mean, passing, lasting, telling_size(residual), skew_size(residual))

    def variance(self, periods: np.ndarray) -> np.ndarray:
        return periods * self.passing + periods**2 * self.lasting


class Standing(NamedTuple):
    """Where a programme is now."""

    policy: Policy
    treated: float  # customers
    control: float
    period_days: float
    looks: int = 0
    periods: float = 0  # that a customer has had, on average
    uncertainty: Uncertainty | None = None  # of its lift

    @property
    def holdout(self) -> float:
        return self.policy.holdout

    def sizes(self, holdout: float) -> tuple[float, float]:
        """Of the model's group and the holdout, were that its share."""
        if holdout == self.holdout:
            return self.treated, self.control
        asked = asked_shares(self.policy)
        everyone = (self.treated + self.control) / (asked[MODEL] + asked[HOLDOUT] or math.inf)
        changed = asked_shares(self.policy.model_copy(update={"holdout": holdout}))
        return everyone * changed[MODEL], everyone * holdout


class Prospect(NamedTuple):
    holdout: float
    weeks: int | None  # from now until the lift shows; None if over a year
    smallest_lift: float | None  # that shows within a quarter from now, a customer a period
    smallest_share: float | None  # the same, as a share of profit


class LiftForecast(NamedTuple):
    """A lift *shows* once the interval is above zero with a probability of 80%."""

    lift: float | None  # profit a customer a period, in each one from the start
    share: float | None  # the same, as a share of profit
    period_days: float
    holdout: float
    weeks: int | None
    advised_holdout: float
    holdouts: list[Prospect]
    assumes: str


def forecast(
    lift: LiftSize, spread: ProfitSpread, now: Standing, assumes: str, in_money: bool = True
) -> LiftForecast | None:
    """None if profit does not vary, or if the lift is a share of a profit that is not positive."""
    if spread.passing + spread.lasting <= 0 or (lift.is_share and spread.mean <= 0):
        return None
    size = lift.size * spread.mean if lift.is_share else lift.size
    ahead = np.arange(0 if now.looks else 1, math.ceil(7 * YEAR / now.period_days) + 1)
    weeks = np.ceil(ahead * now.period_days / 7 - 1e-9).astype(int)
    z = _critical_values(spread, now.looks + ahead[-1])[-len(ahead) :]
    quarter = max(int(np.searchsorted(weeks, QUARTER, "right")) - 1, 0)

    def both_ways(value: float) -> tuple[float | None, float | None]:
        return value if in_money else None, value / spread.mean if spread.mean > 0 else None

    prospects, smallest = [], []
    for holdout in (now.holdout, *(each for each in _HOLDOUTS if each > now.holdout)):
        needed = np.array(list(_needed(spread, now, holdout, ahead, z)))
        if np.isfinite(needed[quarter]):
            shown = weeks[(needed <= size) & (weeks <= YEAR)]
            smallest.append(float(needed[quarter]))
            wait = int(shown[0]) if len(shown) else None
            least = both_ways(smallest[-1]) if weeks[quarter] <= QUARTER else (None, None)
            prospects.append(Prospect(holdout, wait, *least))
    if not prospects:
        return None
    advised = next(
        each.holdout
        for each, least in zip(prospects, smallest, strict=True)
        if (each.weeks is not None and each.weeks <= HALF_YEAR)
        or least <= _NEARLY_BEST * min(smallest)
    )
    wait = prospects[0].weeks if prospects[0].holdout == now.holdout else None
    days = now.period_days
    return LiftForecast(*both_ways(size), days, now.holdout, wait, advised, prospects, assumes)


def _critical_values(spread: ProfitSpread, last_look: int) -> np.ndarray:
    """For the looks up to that one, as far back as a year of daily ones."""
    looks = np.arange(max(last_look - 7 * YEAR - LINKED_LOOKS, 1), last_look + 1)
    variance = spread.variance(looks)
    covariance = variance[:-1] + looks[:-1] * spread.lasting
    correlations = covariance / np.sqrt(variance[:-1] * variance[1:])
    return np.array(list(critical_values(int(looks[0]), correlations)))


def _needed(
    spread: ProfitSpread, now: Standing, holdout: float, ahead: np.ndarray, z: np.ndarray
) -> Iterator[float]:
    """The lift a period that shows at each look ahead. A new holdout helps only from now on."""
    treated, control = now.sizes(holdout)
    if (smaller := min(treated, control)) < 2:
        yield from [math.inf] * len(ahead)
        return
    past = now.uncertainty or Uncertainty(0, 0, 0, smaller)
    added = spread.variance(now.periods + ahead) - spread.variance(np.array(now.periods))
    skew = max(past.skew, spread.skew * (1 / treated - 1 / control), key=abs)
    for periods, more, each in zip(now.periods + ahead, added, z, strict=True):
        variance = past.variance + more * (1 / treated + 1 / control)
        one_more = max(math.sqrt(spread.telling**2 + 3 * more) / smaller, past.one_more)
        low = Uncertainty(variance, one_more, skew, min(smaller, past.smaller)).around(0, each).low
        yield (Z_POWER * math.sqrt(variance) - low) / periods
