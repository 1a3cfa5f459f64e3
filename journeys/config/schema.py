"""Every key of the config, with its default and its limits."""

import codecs
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PositiveFloat,
    PositiveInt,
    Tag,
    field_validator,
    model_validator,
)

from journeys.errors import quoted, suggestion

MAX_ACTIONS = 1_000
MAX_FEATURES = 1_000
DEFAULT_DISCOUNT = 0.9


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _shape(value: Any) -> str:
    """Picks a union's branch by shape, so that a mistake gets one message and not one a branch."""
    return "<mapping>" if isinstance(value, dict | BaseModel) else "<plain>"


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_as_list)]
Chance = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_keys(cls, value: Any) -> Any:
        """`none:` means `none: {}`, and an optional key left blank takes its default."""
        blanks = ("", "~", "null", None)
        if value in blanks:
            return {}
        if not isinstance(value, dict):
            return value
        return {
            key: item
            for key, item in value.items()
            if item not in blanks
            or key not in cls.model_fields
            or (key, item) == ("default_action", "null")
        }


class Range(Section):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _holds_something(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a range needs `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so nobody would be eligible: swap them")
        return self


Rule = Annotated[
    Annotated[Range, Tag("<mapping>")] | Annotated[Names, Field(min_length=1), Tag("<plain>")],
    Discriminator(_shape),
]
Propensity = Annotated[
    Annotated[dict[Name, Annotated[float, Field(gt=0, le=1)]], Tag("<mapping>")]
    | Annotated[Name, Tag("<plain>")],
    Discriminator(_shape),
]


class Action(Section):
    cost: float = Field(default=0.0, ge=0, le=1e15)
    eligible: dict[Name, Rule] = {}


class Features(Section):
    numbers: Names = ()
    categories: Names = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.numbers + self.categories

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        if len(self.names) > MAX_FEATURES:
            raise ValueError(f"there are more than {MAX_FEATURES:,} features: list fewer")
        for name, count in Counter(self.names).items():
            if count > 1:
                raise ValueError(f"{quoted(name)} is listed twice: list each feature once")
        return self


class Reading(Section):
    """What settles a file that could be read in two ways."""

    encoding: Name = "utf-8"
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day_first", "month_first"] | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(
                f"{quoted(name)} is not an encoding: use a name such as cp1252 or utf-16"
            ) from None


class Data(Reading):
    decisions: Name | None = None
    world: Name | None = None
    explore_customers: int = Field(default=10_000, ge=1, le=10_000_000)
    customer: Name | None = None
    time: Name | None = None
    action: Name | None = None
    reward: Name | None = None
    propensity: Propensity | None = None
    ended: Name | None = None
    allowed: Name | None = None
    last_rows: Literal["ended", "cut_off"] | None = None
    blank_rewards: Literal["zero", "unknown"] | None = None

    @property
    def roles(self) -> dict[str, str]:
        """The column that each key names."""
        keys = ("customer", "time", "action", "reward", "propensity", "ended", "allowed")
        return {key: name for key in keys if isinstance(name := getattr(self, key), str)}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.decisions and not self.world:
            raise ValueError("add `decisions` (a file) or `world` (a simulation) to learn from")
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
        return self


class TableSettings(Section):
    update: Literal["q_learning", "sarsa"] = "q_learning"
    exploration: Literal["epsilon_greedy", "ucb", "softmax"] = "epsilon_greedy"
    epsilon_start: Chance = 1.0
    epsilon_end: Chance = 0.1
    temperature: PositiveFloat = 0.3
    ucb_bonus: PositiveFloat = 1.0
    features: Names | None = None
    max_states: int = Field(default=256, ge=1, le=4_096)
    min_cluster_size: PositiveInt | None = None


class DqnSettings(Section):
    hidden: Annotated[
        tuple[Annotated[int, Field(ge=1, le=4_096)], ...],
        Field(min_length=1, max_length=8),
        BeforeValidator(_as_list),
    ] = (64, 64)
    steps: int | None = Field(default=None, ge=1, le=100_000_000)
    batch_size: int = Field(default=256, ge=1, le=1_000_000)
    learning_rate: float = Field(default=3e-3, gt=0, le=1)
    device: Literal["auto", "cpu", "gpu"] = "auto"


class Config(Section):
    data: Data
    features: Features = Features()
    actions: dict[Name, Action] = Field(default={}, max_length=MAX_ACTIONS)
    default_action: str = ""
    discount: float = DEFAULT_DISCOUNT
    learner: Literal["dqn", "table"] = "dqn"
    table: TableSettings = TableSettings()
    dqn: DqnSettings = DqnSettings()

    @property
    def default_index(self) -> int:
        return list(self.actions).index(self.default_action)

    @property
    def costs(self) -> list[float]:
        return [action.cost for action in self.actions.values()]

    @property
    def state_columns(self) -> dict[str, str]:
        """The columns that scoring needs, each with the key that asks for it."""
        rules = {
            column: f"actions.{name}.eligible"
            for name, action in self.actions.items()
            for column in action.eligible
        }
        return (
            rules
            | dict.fromkeys(self.features.numbers, "features.numbers")
            | dict.fromkeys(self.features.categories, "features.categories")
        )

    @field_validator("discount")
    @classmethod
    def _converges(cls, discount: float) -> float:
        if not 0 <= discount < 1:
            raise ValueError(
                "must be at least 0 and below 1, or a journey that goes on has no finite value: "
                "use 0 for the next step alone, and 0.99 for a long view"
            )
        return discount

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.data.world and not self.actions:
            return self  # checked again once the world has brought its actions
        self._check_catalogue()
        self._check_features()
        if isinstance(self.data.propensity, dict):
            self._check_fixed_chances(self.data.propensity)
        return self

    def _check_catalogue(self) -> None:
        if not self.actions:
            raise ValueError("add `actions`: the catalogue is never guessed from the log")
        if not self.default_action:
            raise ValueError("add `default_action`: the action that is always allowed")
        if self.default_action not in self.actions:
            raise ValueError(
                f"default_action: {quoted(self.default_action)} is not under `actions`. "
                + suggestion(self.default_action, self.actions)
            )
        if self.actions[self.default_action].eligible:
            raise ValueError(
                f"actions.{self.default_action}.eligible: the default action is always allowed. "
                "Remove the rule, or choose another `default_action`"
            )

    def _check_features(self) -> None:
        taken = {name.casefold(): name for name in self.features.names}
        for key in ("action", "reward", "ended"):
            if name := taken.get(self.data.roles.get(key, "").casefold()):
                raise ValueError(
                    f"features: {quoted(name)} is `data.{key}`, which is not known before the "
                    "decision. Remove it from the features"
                )
        for name in self.table.features or ():
            if name not in self.features.names:
                raise ValueError(
                    f"table.features: {quoted(name)} is not under `features`. "
                    + suggestion(name, self.features.names)
                )

    def _check_fixed_chances(self, chances: dict[str, float]) -> None:
        for name in chances:
            if name not in self.actions:
                raise ValueError(
                    f"data.propensity: {quoted(name)} is not under `actions`. "
                    + suggestion(name, self.actions)
                )
        # Below 1 is fine: the log may leave out an arm of the experiment.
        if (total := sum(chances.values())) > 1.02:
            raise ValueError(f"data.propensity: the chances add up to {total:g}: make that 1")
