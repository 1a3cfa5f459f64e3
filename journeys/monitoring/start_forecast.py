"""The forecast that `start` gives, before there is any outcome."""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple, Self

import numpy as np

from journeys.config import DAY, Config, microseconds
from journeys.errors import InputError, listed
from journeys.monitoring.forecast import LiftForecast, LiftSize, ProfitSpread, Standing, forecast
from journeys.monitoring.groups import asked_shares
from journeys.monitoring.matured import outcome_window
from journeys.serving.assignment import HOLDOUT, MODEL


class Expectation(NamedTuple):
    """What the user can say of the lift and of the customers."""

    lift: LiftSize
    past_profit: list[str]  # columns, each of one period
    buy_rate: float

    @classmethod
    def of(cls, lift: str | float, past_profit: Sequence[str], buy_rate: float) -> Self:
        size = LiftSize.of(lift)
        columns = [past_profit] if isinstance(past_profit, str) else list(past_profit)
        if not (isinstance(buy_rate, Real) and 1e-9 <= buy_rate <= 1):
            raise InputError("--buy-rate: give a share above 0 and up to 1, such as 0.05.")
        if not (size.is_share or columns):
            raise InputError(
                "--lift: an amount needs --past-profit, to compare it with. Give that, or a share "
                "of profit, such as 10%."
            )
        return cls(size, list(dict.fromkeys(map(str, columns))), buy_rate)

    def forecast(self, config: Config, past: np.ndarray) -> LiftForecast | None:
        """`past` is the profit in those columns, where a blank is none. [customers, columns]"""
        every = config.data.schedule and config.data.schedule.every
        window = outcome_window(config, "Give `data.outcome_window`.")
        days = max(window, microseconds(every or "1d"), DAY) / DAY
        sizes = len(past) * np.array(asked_shares(config.policy))
        now = Standing(config.policy, sizes[MODEL], sizes[HOLDOUT], days)
        if self.past_profit:
            assumes = f"each {days:g} days' profit will be like {listed(self.past_profit)}"
            if len(self.past_profit) == 1:
                assumes += (
                    ", and that little of the difference between customers lasts. If much does, "
                    "it takes longer: give --past-profit for more periods to measure that"
                )
            return forecast(self.lift, ProfitSpread.of_past(np.nan_to_num(past)), now, assumes)
        assumes = (
            f"{100 * self.buy_rate:.3g}% of customers buy every {days:g} days. For your own "
            "figures, give --buy-rate or --past-profit"
        )
        spread = ProfitSpread.of_buy_rate(self.buy_rate)
        return forecast(self.lift, spread, now, assumes, in_money=False)
