"""The config's top level, and the checks that span its sections."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from journeys.config.actions import MAX_ACTIONS, Action, Running, check_selection, running_features
from journeys.config.bandits import ContextualSettings, RankerSettings, check_for_ranker
from journeys.config.data import PREPARED_COLUMNS, Data
from journeys.config.features import OTHER_KINDS, Features
from journeys.config.guardrails import Guardrail, check_guardrails
from journeys.config.policy import Cooldown, Policy
from journeys.config.scope import part_names_in
from journeys.config.section import (
    Chance,
    Duration,
    Name,
    Names,
    Range,
    Rule,
    Section,
    as_list,
    microseconds,
)
from journeys.errors import quoted, suggestion

DEFAULT_DISCOUNT = 0.9
_OUTPUT_COLUMNS = ("action", "cautious", "propensity", "pathway", "decision_id", "send_at")


class TableSettings(Section):
    update: Literal["q_learning", "sarsa"] = "q_learning"
    reward: Literal["profit", "uplift"] = "profit"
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
        BeforeValidator(as_list),
    ] = (64, 64, 64)
    steps: int | None = Field(default=None, ge=1, le=100_000_000)
    batch_size: int | None = Field(default=None, ge=1, le=1_000_000)
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    buffer_gb: float | None = Field(default=None, ge=0)
    device: Literal["auto", "cpu", "gpu"] = "auto"


class Config(Section):
    data: Data
    features: Features = Features()
    actions: dict[Name, Action] = Field(default={}, max_length=MAX_ACTIONS)
    default_action: str = ""
    discount: float = DEFAULT_DISCOUNT
    discount_per: Duration | None = None
    learner: Literal["dqn", "double_dqn", "table", "bandit", "contextual", "ranker"] = "dqn"
    keep_aside: float | None = Field(default=None, ge=0, le=0.9)
    half_life: Duration = "90d"
    table: TableSettings = TableSettings()
    dqn: DqnSettings = DqnSettings()
    contextual: ContextualSettings = ContextualSettings()
    ranker: RankerSettings = RankerSettings()
    policy: Policy = Policy()
    guardrails: dict[Name, Guardrail] = {}

    @property
    def default_index(self) -> int:
        return list(self.actions).index(self.default_action)

    @property
    def guarded_metrics(self) -> list[int]:
        """Each guardrail's place among `data.metrics`."""
        return [list(self.data.metrics).index(name) for name in self.guardrails]

    @property
    def costs(self) -> list[float]:
        return [action.cost for action in self.actions.values()]

    @property
    def blocked(self) -> dict[str, tuple[str, ...]]:
        """For each action with a `duration`, the actions that are closed while it runs."""
        others = tuple(name for name in self.actions if name != self.default_action)
        lasting = ((name, each) for name, each in self.actions.items() if each.duration)
        return {name: others if each.blocks is None else each.blocks for name, each in lasting}

    @property
    def running(self) -> dict[str, Running]:
        """What each of `features.running` means."""
        return running_features(self.actions, self.blocked)

    @property
    def running_cooldowns(self) -> tuple[Cooldown, ...]:
        """What running actions mean for plans, beside `policy.cooldowns`."""
        return tuple(
            Cooldown(after=(name,), actions=closed, wait=str(self.actions[name].duration))
            for name, closed in self.blocked.items()
            if closed
        )

    @property
    def cooldowns(self) -> tuple[Cooldown, ...]:
        """All that hold for plans."""
        return (*self.policy.cooldowns, *self.running_cooldowns)

    @property
    def reach(self) -> int:
        """How far back caps, cool-downs and running actions look, in microseconds."""
        spans = [cap.per for cap in self.policy.caps] + [rule.wait for rule in self.cooldowns]
        return max(map(microseconds, spans), default=0)

    @property
    def conditions(self) -> dict[str, dict[str, Rule]]:
        """Who is eligible for each action and for each value of a part, by the key that says so."""
        return {
            key: rules
            for name, action in self.actions.items()
            for key, rules in action.conditions(f"actions.{name}").items()
        }

    @property
    def part_columns(self) -> dict[str, str]:
        """The log's column for each part, with the key that asks for it."""
        actions = self.actions.items()
        return {part: f"actions.{name}.parts" for name, each in actions for part in each.parts}

    @property
    def state_columns(self) -> dict[str, str]:
        """The columns that scoring needs, each with the key that asks for it."""
        rules = {column: key for key, each in self.conditions.items() for column in each}
        columns = (
            rules
            | dict.fromkeys(self.features.all_numbers, "features.numbers")
            | dict.fromkeys(self.features.all_categories, "features.categories")
            | dict.fromkeys(self.features.history or (), "features.history")
        )
        for name in set(self.features.running) - rules.keys():
            del columns[name]
        return columns

    @property
    def number_columns(self) -> set[str]:
        """The customers' columns that the model or a rule reads as numbers."""
        conditions = [*self.policy.eligible.values(), *self.conditions.values()]
        ranged = {name for c in conditions for name, rule in c.items() if isinstance(rule, Range)}
        return {*self.features.all_numbers, *ranged}

    @property
    def derives_history(self) -> bool:
        return bool(self.data.events) and self.features.history is None

    @property
    def drifting_features(self) -> set[str]:
        """The history features that time, or a programme's own sends, are bound to shift."""
        history = (self.features.history or {}).items()
        return {name for name, each in history if each.grows_with_time} | self.features_of_sends

    @property
    def features_of_sends(self) -> set[str]:
        """The history features that count sends, or the responses to them."""
        caused = {*self.data.sends, OTHER_KINDS}
        return {
            name
            for name, each in (self.features.history or {}).items()
            if caused & set(each.kinds)
            or each.action
            or each.after
            or self.data.is_action(each.last)
        }

    @property
    def attribute_columns(self) -> dict[str, str]:
        """The state's columns that come from the customers' file and not from events."""
        context = self.data.schedule.context if self.data.schedule else ()
        from_events = {*self.features.derived, *self.features.running, *context}
        return {name: key for name, key in self.state_columns.items() if name not in from_events}

    @field_validator("discount")
    @classmethod
    def _converges(cls, discount: float) -> float:
        if not 0 <= discount < 1:
            raise ValueError(
                "must be at least 0 and below 1, or a journey that goes on has no finite value: "
                "use 0 for the next step alone, and 0.99 for a long view"
            )
        return discount

    @model_validator(mode="before")
    @classmethod
    def _rules_may_name_parts(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or not isinstance(keys.get("policy"), dict):
            return keys
        data = keys.get("data")
        awaits_world = isinstance(data, dict) and data.get("world") and not keys.get("actions")
        parts = None if awaits_world else part_names_in(keys)
        return keys | {"policy": Policy.with_parts_gathered(keys["policy"], parts)}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.actions or not self.data.world:  # which may bring metrics
            check_guardrails(self.guardrails, self.data.metrics)
        if self.guardrails and self.learner == "double_dqn":
            raise ValueError("`learner: double_dqn` cannot keep `guardrails`: use the default, dqn")
        if self.learner == "ranker":
            check_for_ranker(self.data, self.policy, bool(self.actions or self.default_action))
            self._check_features()
            return self
        if self.data.world and not self.actions:
            return self  # checked again once the world has brought its actions
        self._check_catalogue()
        self._check_parts()
        self._add_durations()
        self._read_actions_as_text()
        self._check_features()
        self.policy.check_actions(self.actions, self.default_action)
        if self.data.events:
            self._check_event_features()
        elif self.features.derived:
            raise ValueError("features: `history` and `calendar` need `data.events`")
        if self.table.reward == "uplift" and (self.learner != "table" or self.data.world):
            raise ValueError("table.reward: uplift needs a log and `learner: table`")
        has_times = "time" in self.data.roles or self.data.is_programme
        if self.discount_per and (self.data.world or not has_times):
            raise ValueError("`discount_per` needs a log's times: name them in `data.time`")
        if isinstance(self.data.propensity, dict):
            self._check_fixed_propensities(self.data.propensity)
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

    def _add_durations(self) -> None:
        """Checks them, and gives `features` their days left."""
        for name, closed in self.blocked.items():
            if self.default_action in (name, *closed):
                key = "duration" if name == self.default_action else "blocks"
                raise ValueError(
                    f"actions.{name}.{key}: the default action {quoted(self.default_action)} is "
                    "open at every decision, and lasts for one. Remove it"
                )
            for other in set(closed) - self.actions.keys():
                raise ValueError(
                    f"actions.{name}.blocks: {quoted(other)} is not under `actions`. "
                    + suggestion(other, self.actions)
                )
        features, running = self.features.with_running(()), tuple(self.running)
        for name in set(running) & set(features.names):
            raise ValueError(f"features: {quoted(name)} comes with a `duration`. Remove it here")
        vars(self)["features"] = features.with_running(running)  # the config is frozen

    def _read_actions_as_text(self) -> None:
        """So that a config as it was written has the same features as its model's."""
        if history := self.features.history:
            as_text = {
                name: each.model_copy(update={"read_as": "category"})
                for name, each in history.items()
                if self.data.is_action(each.last)
            }
            vars(self)["features"] = self.features.model_copy(update={"history": history | as_text})

    def _check_parts(self) -> None:
        if self.actions[self.default_action].parts:
            raise ValueError(
                f"actions.{self.default_action}.parts: the default action has no parts. Remove "
                "them, or add an action such as `none: {}` and make that the default"
            )
        options = sum(len(part) for each in self.actions.values() for part in each.parts.values())
        if options > MAX_ACTIONS:
            raise ValueError(
                f"actions: the parts have {options:,} values in all, and the limit is "
                f"{MAX_ACTIONS:,}. Remove some"
            )
        taken = (*self.state_columns, *self.data.roles.values(), *_OUTPUT_COLUMNS)
        taken += (*self.data.metric_columns.values(), *PREPARED_COLUMNS * bool(self.data.events))
        for part, key in self.part_columns.items():
            if part.casefold() in map(str.casefold, taken):
                raise ValueError(
                    f"{key}: a part has a column of its own name, and {quoted(part)} is already "
                    "a feature's, a rule's or the output's. Rename the part"
                )

    def _check_features(self) -> None:
        taken = {name.casefold(): name for name in self.features.names}
        unknown = ("reward",) if self.learner == "ranker" else ("action", "reward", "ended")
        for key in () if self.data.events else unknown:
            if name := taken.get(self.data.roles.get(key, "").casefold()):
                raise ValueError(
                    f"features: {quoted(name)} is `data.{key}`, which is not known before the "
                    "decision. Remove it from the features"
                )
        for metric, column in self.data.metric_columns.items():
            if name := taken.get(column.casefold()):
                cure = "Rename the metric" if self.data.events else "Remove it from the features"
                raise ValueError(
                    f"features: {quoted(name)} is `data.metrics.{metric}`, which is not known "
                    f"before the decision. {cure}"
                )
        for name in self.table.features or ():
            if name not in self.features.names and not self.derives_history:
                raise ValueError(
                    f"table.features: {quoted(name)} is not under `features`. "
                    + suggestion(name, self.features.names)
                )

    def _check_event_features(self) -> None:
        for name in self.state_columns.keys() & set(PREPARED_COLUMNS):
            raise ValueError(f"features: the decision table has its own {name!r}. Rename this one")
        if not (self.data.action_column or any(source.action for source in self.data.events)):
            for kind in set(self.data.sends) - self.actions.keys():
                raise ValueError(
                    f"data.sends: {quoted(kind)} is not under `actions`. Add it there, or name "
                    "the column that says which action was sent in `data.action`"
                )
        context = self.data.schedule.context if self.data.schedule else ()
        for name in set(context) - self.state_columns.keys():
            raise ValueError(f"data.schedule.context: list {quoted(name)} under `features` too")
        history = self.features.history or {}
        for name, feature in history.items():
            for selection in (feature.action, feature.after or ()):
                check_selection(selection, self.actions, f"features.history.{name}")
        if self.derives_history:
            return  # checked again once the history is there
        for name in {name for bonus in self.data.bonuses for name in bonus.when} - history.keys():
            raise ValueError(
                f"data.bonuses: {quoted(name)} is not under `features.history`. Add it there"
            )

    def _check_fixed_propensities(self, propensities: dict[str, float]) -> None:
        for name in propensities:
            if name not in self.actions:
                raise ValueError(
                    f"data.propensity: {quoted(name)} is not under `actions`. "
                    + suggestion(name, self.actions)
                )
        # Below 1 is fine: the log may leave out an arm of the experiment.
        if (total := sum(propensities.values())) > 1.02:
            raise ValueError(f"data.propensity: the chances add up to {total:g}: make that 1")
