"""The settings of the one-step learners: `bandit`, `contextual` and `ranker`."""

from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, PositiveInt, ValidationError, model_validator

from journeys.config.data import Data
from journeys.config.policy import Explore, Policy
from journeys.config.section import Chance, Duration, Name, Section
from journeys.errors import InputError

_NOT_FOR_RANKINGS = (
    "explore",
    "budgets",
    "shared",
    "usual_action",
    "time_zone",
    "redemptions",
)  # of `policy`
USUAL_SHARPNESS = 8.0
Sharpness = Annotated[float, Field(ge=1, le=100)]
Forgetting = Annotated[float, Field(gt=0, le=1)]


class ContextualSettings(Section):
    model: Literal["auto", "linear", "trees"] = "auto"
    learns_from: Literal["everything", "random"] = "everything"


class RankerSettings(Section):
    item_spread: float | None = Field(default=None, ge=0.01, le=10)
    max_items: int = Field(default=100_000, ge=1, le=1_000_000)


class OnlineSettings(Explore):
    """What the Python bandits share, beyond how they explore."""

    method: Literal["epsilon_greedy", "softmax", "ucb", "thompson"] = "epsilon_greedy"
    sharpness: Sharpness | None = None
    forgetting: Forgetting | None = None
    control: Name | None = None
    control_share: Chance = 0.05
    window: Duration | None = None


class BanditSettings(OnlineSettings):
    """With no `sharpness` it learns its prior, and with no `forgetting` it looks for changes."""

    reward: Literal["yes_no", "money"] = "yes_no"


class ContextualBanditSettings(OnlineSettings):
    sharpness: Sharpness = USUAL_SHARPNESS
    forgetting: Forgetting = 1.0
    model: Literal["linear", "trees"] = "linear"
    learns_from: Literal["everything", "random"] = "everything"
    retrain_every: PositiveInt = 1
    memory: int = Field(default=200_000, ge=1, le=50_000_000)

    @model_validator(mode="after")
    def _can_explore(self) -> Self:
        if self.model == "trees" and self.method in ("thompson", "ucb"):
            raise ValueError("trees do not know how unsure they are: use epsilon_greedy or softmax")
        if self.learns_from == "random" and not self.epsilon:
            raise ValueError("with an `epsilon` of 0 there is no random slice: raise it")
        return self


Settings = TypeVar("Settings", bound=Section)


def checked(kind: type[Settings], given: dict[str, object]) -> Settings:
    """Settings from a Python call, whose mistakes are worded like a config's."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            problem = f"there is no such setting. There are {', '.join(kind.known_keys())}"
        raise InputError(": ".join([*map(str, first["loc"]), problem]) + ".") from None


def check_for_ranker(data: Data, policy: Policy, has_catalogue: bool) -> None:
    """Raises ValueError for a key that a ranker would have to ignore."""
    if not data.decisions or data.world:
        raise ValueError("a ranker learns from a table of impressions: name it in `data.decisions`")
    if has_catalogue:
        raise ValueError("a ranker's items come and go: remove `actions` and `default_action`")
    for key in ("allowed", "ended"):
        if key in data.roles:
            raise ValueError(f"data.{key}: a ranker's rows are single impressions. Remove this")
    if data.metrics:
        raise ValueError("data.metrics: a ranker learns and reports clicks alone. Remove this")
    for key in _NOT_FOR_RANKINGS:
        if getattr(policy, key) not in (getattr(Policy(), key), Explore(epsilon=0.1)):
            raise ValueError(f"policy.{key}: this does not apply to rankings. Remove it")
    for key in (key for key, rule in policy.scopes.items() if rule.parts):
        raise ValueError(f"policy.{key}: a ranker's items have no parts. List them in `actions`")
    for key in ("caps", "cooldowns"):
        if any(len(rule.actions) != 1 for rule in getattr(policy, key)):
            raise ValueError(
                f"policy.{key}: a ranking shows several items at once, so give each of these "
                "rules exactly one item in `actions`"
            )
