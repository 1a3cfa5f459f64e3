"""`data.metrics`, which are outcomes beside profit, and the `guardrails` that bound them."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Discriminator, Field, Tag, model_validator

from journeys.config.events import Money, Moneys
from journeys.config.section import Name, Section, shape
from journeys.errors import quoted, suggestion

MAX_METRICS = 20

Metric = Annotated[
    Annotated[Moneys, Field(min_length=1), Tag("<mapping>")] | Annotated[Name, Tag("<plain>")],
    Discriminator(shape),
]


class Guardrail(Section):
    """Bounds on a metric's total, as multiples of what the log's policy gets."""

    min_ratio: float | None = Field(default=None, ge=0, le=1e6)
    max_ratio: float | None = Field(default=None, ge=0, le=1e6)

    @model_validator(mode="after")
    def _bounds_something(self) -> Self:
        if self.min_ratio is None and self.max_ratio is None:
            raise ValueError("give `max_ratio`, `min_ratio` or both, as in `{max_ratio: 1.0}`")
        if self.max_ratio is not None and (self.min_ratio or 0) > self.max_ratio:
            raise ValueError("`min_ratio` is above `max_ratio`, so no policy meets both: swap them")
        return self


def counted_events(name: str, metric: Mapping[str, Money] | str) -> Mapping[str, Money]:
    """What each kind of event adds to a metric. A lone kind adds 1, and a lone amount is that of
    the kind that the metric is named after.
    """
    if not isinstance(metric, str):
        return metric
    money = Money.model_validate({"amount": metric})
    return {metric: Money(amount=1)} if isinstance(money.amount, str) else {name: money}


def check_guardrails(guardrails: Mapping[str, Guardrail], metrics: Mapping[str, object]) -> None:
    for name in guardrails:
        if name not in metrics:
            cure = suggestion(name, metrics) if metrics else "Add it there, with its column."
            raise ValueError(f"guardrails: {quoted(name)} is not under `data.metrics`. {cure}")
