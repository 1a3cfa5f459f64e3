"""The `data` section: a decision table, a world, or an event log."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from journeys.config.events import (
    Bonus,
    CampaignTable,
    Customers,
    EventSources,
    Money,
    Moneys,
    Schedule,
)
from journeys.config.guardrails import MAX_METRICS, Metric, counted_events
from journeys.config.section import Duration, Name, Names, shape
from journeys.config.timing import Timing
from journeys.config.urls import DatabaseUrl
from journeys.errors import quoted

PREPARED_COLUMNS = ("customer", "time", "action", "reward", "propensity", "ended", "allowed")
_TABLE_KEYS = ("reward", "ended", "allowed", "last_rows", "decisions", "world")
_EVENT_KEYS = (
    *("customers", "event", "sends", "rewards", "costs", "refunds", "bonuses", "endings"),
    *("schedule", "attribution_window", "order", "event_id", "ignore_customers"),
    *("campaign", "campaigns"),
)

Propensity = Annotated[
    Annotated[dict[Name, Annotated[float, Field(gt=0, le=1)]], Tag("<mapping>")]
    | Annotated[Name, Tag("<plain>")],
    Discriminator(shape),
]
Currencies = Annotated[
    Annotated[dict[Name, Annotated[float, Field(gt=0, le=1e15)]], Tag("<mapping>")]
    | Annotated[Literal["converted"], Tag("<plain>")],
    Discriminator(shape),
]


class Data(Timing):
    decisions: Name | None = None
    database: Name | None = None
    world: Name | None = None
    explore_customers: int = Field(default=10_000, ge=1, le=10_000_000)
    customer: Name | None = None
    time: Name | None = None
    action: Name | None = None
    reward: Name | None = None
    propensity: Propensity | None = None
    randomised: bool = False
    ended: Name | None = None
    allowed: Name | None = None
    last_rows: Literal["ended", "cut_off"] | None = None
    blank_rewards: Literal["zero", "unknown"] | None = None
    currencies: Currencies | None = None
    outcome_window: Duration | None = None
    metrics: dict[Name, Metric] = Field(default={}, max_length=MAX_METRICS)

    events: EventSources = ()
    customers: Customers | None = None
    campaign: Name | None = None
    campaigns: CampaignTable | None = None
    event: Name | None = None
    sends: Names = ()
    rewards: Moneys = {}
    costs: Moneys = {}
    refunds: Moneys = {}
    bonuses: tuple[Bonus, ...] = ()
    endings: Names = ()
    schedule: Schedule | None = None
    attribution_window: Duration | None = None
    order: Name | None = None
    event_id: Name | None = None
    ignore_customers: Names = ()

    @property
    def roles(self) -> dict[str, str]:
        """The decision table's column for each role."""
        named = {
            key: name for key in PREPARED_COLUMNS if isinstance(name := getattr(self, key), str)
        }
        if not self.events:
            return named
        prepared = ["customer", "time", "action", "reward", "ended"]
        return {key: key for key in prepared + ["propensity"] * ("propensity" in named)}

    @property
    def metric_columns(self) -> dict[str, str]:
        """The decision table's column for each metric."""
        return {name: name if self.events else str(each) for name, each in self.metrics.items()}

    @property
    def metric_events(self) -> dict[str, Mapping[str, Money]]:
        """For each metric of an event log, what each kind of event adds to it."""
        metrics = self.metrics.items() if self.events else ()
        return {name: counted_events(name, each) for name, each in metrics}

    def role_of_metric(self, name: str) -> str | None:
        """`reward` or `ended`, if the metric is that very column."""
        roles = (key for key in ("ended", "reward") if not self.events)
        return next((key for key in roles if self.metrics[name] in (key, getattr(self, key))), None)

    @property
    def action_column(self) -> str | None:
        """Of the events, unless a file has its own. The table of campaigns may fill it in."""
        return self.action or (self.campaigns.action if self.campaigns else None)

    def is_action(self, column: str | None) -> bool:
        """Whether a history feature's column stands for the events' action."""
        return column is not None and column in ("action", self.action_column)

    @property
    def is_programme(self) -> bool:
        """It has no log: all that it learns comes from the ledger."""
        return not (self.decisions or self.events or self.world)

    @property
    def has_log(self) -> bool:
        """Someone else made its decisions, unlike those in a world or a programme."""
        return not (self.world or self.is_programme)

    @property
    def is_randomised(self) -> bool:
        """Whether someone vouches that actions were drawn at random."""
        return bool(self.randomised or self.propensity or not self.has_log)

    @property
    def names_decisions(self) -> bool:
        return {"customer", "time"} <= self.roles.keys()

    @field_validator("database")
    @classmethod
    def _without_secrets(cls, url: str) -> str:
        """Models, ledgers and logs store the config. A `Locator` reads the whole URL itself."""
        return str(DatabaseUrl.parse(url))

    @model_validator(mode="before")
    @classmethod
    def _one_decision_a_window(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and keys.get("events") and keys.get("outcome_window"):
            return keys | {"schedule": keys.get("schedule") or {"every": keys["outcome_window"]}}
        return keys

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.is_programme and not (self.outcome_window and self.customer):
            raise ValueError(
                "add `decisions`, `events` or `world`: the data to learn from. For `journeys "
                "start`, give `customer` and `outcome_window`"
            )
        for key in _TABLE_KEYS if self.events else _EVENT_KEYS:
            if getattr(self, key):
                raise ValueError(
                    f"`{key}` {'does not go' if self.events else 'only goes'} with `events`: "
                    "remove it"
                )
        self._check_metrics()
        if self.events:
            self._check_events()
        elif not self.is_programme:
            self._check_table()
        return self

    def _check_metrics(self) -> None:
        for name, metric in self.metrics.items():
            if name == "profit" or (self.events and name in PREPARED_COLUMNS):
                raise ValueError(f"`metrics`: the name {quoted(name)} is taken. Choose another")
            if not (self.events or isinstance(metric, str)):
                raise ValueError(f"`metrics.{name}`: without `events`, give a column's name")

    def _check_table(self) -> None:
        for key in ("action", "reward"):
            if not self.world and key not in self.roles:
                raise ValueError(f"add `{key}`: the name of the column that holds it")
        if self.ended and self.last_rows:
            raise ValueError("the `ended` column says how journeys stop: remove `last_rows`")
        if self.last_rows == "cut_off" and not self.customer and not self.world:
            raise ValueError("`last_rows: cut_off` needs journeys: add `customer` and `time`")
        keys_by_column: dict[str, str] = {}
        for key, column in self.roles.items():
            other = keys_by_column.setdefault(column, key)
            # A conversion flag may be both the reward and the end.
            if other != key and (other, key) != ("reward", "ended"):
                raise ValueError(f"`{other}` and `{key}` both name {quoted(column)}: change one")

    def _check_events(self) -> None:
        if not self.schedule:
            raise ValueError(
                "add `schedule`, such as `{every: 7d, from: DATE, until: DATE}`. `journeys start` "
                "needs no dates"
            )
        if not self.sends:
            raise ValueError("add `sends`: the kinds of event that are your own actions")
        if not (self.rewards or self.costs or self.bonuses):
            raise ValueError("add `rewards`, such as `{purchase: amount}`")
        if self.blank_rewards == "unknown":
            raise ValueError("with `events`, `blank_rewards` can only be `zero`")
        for source in self.events:
            for key in ("customer", "time") if source.kind else ("customer", "time", "event"):
                if not (getattr(source, key) or getattr(self, key)):
                    raise ValueError(f"add `{key}`: the name of its column in {source.file}")
        if self.customers and not (self.customers.customer or self.customer):
            raise ValueError(f"add `customer`: the name of its column in {self.customers.file}")
        if bool(self.campaign) != bool(self.campaigns):
            raise ValueError(
                "`campaign`, the sends' column of ids, and `campaigns`, the table to look them up "
                "in, go together: give both or neither"
            )
        if both := self.refunds.keys() & {*self.rewards, *self.costs}:
            raise ValueError(f"{quoted(min(both))} is under `refunds`, so list it nowhere else")
