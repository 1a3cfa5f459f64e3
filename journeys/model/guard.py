"""What guardrails add to a model.

A guarded learner's values are of profit less a price on each metric, so whatever ranks actions by
them keeps the guardrails. The values in profit alone are kept here, to be shown.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from journeys.model.network import Network
from journeys.model.one_step_models import OneStep, one_step_from
from journeys.model.q_table import Table

_READERS = {"table": Table.from_tensors, "network": Network.from_tensors, "bandit": one_step_from}


@dataclass(frozen=True)
class Guard:
    prices: dict[str, float]  # the profit that one unit of each metric costs; below 0 if it earns
    usual_rates: dict[str, float]  # each metric a decision, under the policy that bounds refer to
    given_up: dict[str, float] | None = None  # profit a customer, as an interval
    unsure: list[str] = field(default_factory=list)  # the log is too small to leave a margin
    impossible: dict[str, float] = field(default_factory=dict)  # with the nearest total found
    given_rates: dict[str, float] = field(default_factory=dict)  # those from another log
    # By a model's field, its learners in profit alone. One that no price touched is left out.
    in_profit: dict[str, Table | Network | OneStep] = field(default_factory=dict)

    @property
    def has_bounds(self) -> bool:
        """Not until a metric has been seen often enough to have a usual rate, or has a price."""
        return bool(self.usual_rates or any(self.prices.values()))

    def record(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "in_profit"}

    def parts(self) -> dict[str, dict[str, np.ndarray]]:
        return {f"{name}_in_profit": each.tensors() for name, each in self.in_profit.items()}

    @classmethod
    def from_saved(cls, record: dict[str, Any], parts: dict[str, dict[str, np.ndarray]]) -> Self:
        saved = {name: parts.get(f"{name}_in_profit") for name in _READERS}
        in_profit = {name: _READERS[name](each) for name, each in saved.items() if each}
        return cls(**record, in_profit=in_profit)  # type: ignore[arg-type]
