"""A graph that takes a customer's memory and new events, and gives the new memory and features."""

import hashlib
import json
import math
from typing import NamedTuple

import numpy as np

from journeys.config import DAY, Config, History, microseconds
from journeys.config.actions import part_values
from journeys.events.cast import NO_ACTION, OTHER_ACTION
from journeys.events.columns import is_last_action
from journeys.events.history import ANOTHER, FADED_DECIMALS, answer_window
from journeys.exporting.graph import Graph, Tensor, free_name, joined
from journeys.exporting.input_columns import input_names
from journeys.exporting.step_events import Named, StepEvents
from journeys.model.network import Network
from journeys.model.one_step_models import Arms
from journeys.model.pooled import Pooled
from journeys.model.q_table import Table, WithTableOptions
from journeys.model.trained import Model

STEP = "step"
_NEVER = -1e18  # a time before all others. It is finite, so that JSON can hold a memory
_FOREIGN = "This memory is of other history features. Begin again from zeros and all events"


class StepGraph(NamedTuple):
    graph: Graph
    unstepped: list[str]  # the features from events that are read, and that it does not give


def can_step(config: Config, feature: History) -> bool:
    """A window does not say which event leaves it next, and a memory holds no text."""
    return not feature.over and (feature.read_as == "number" or is_last_action(config, feature))


def step_graph(model: Model) -> StepGraph | None:
    config, names = model.config, input_names(model.config)
    stepped = {n: f for n, f in (config.features.history or {}).items() if can_step(config, f)}
    if not stepped:
        return None
    step, read = _Step(config, stepped, {*names.values()}), _columns_read(model)
    graph, unstepped = step.graph, list[str]()
    features = {name: step.measure(name, feature) for name, feature in stepped.items()}
    for name, read_as in config.features.derived.items():
        if name not in stepped and name not in read:
            blank = graph.constant(np.nan) if read_as == "number" else graph.constant("", object)
            features[name] = blank.op("Expand", step.now.shape())
    step.finish()
    for name in (*config.features.derived, *config.features.running):
        if name in features:
            value = features[name].reshaped(-1)
            value = value if value.dtype == object else value.cast(np.float32)
            graph.output(names[name], value, ["N"])
        else:
            unstepped.append(name)
    return StepGraph(graph, unstepped)


def _columns_read(model: Model) -> set[str]:
    encoder = model.encoder

    def inputs_of(estimator: object) -> np.ndarray:
        match estimator:
            case Network():
                return estimator.read_inputs
            case Table():
                return estimator.states.inputs
            case WithTableOptions(learner, states):
                return np.append(inputs_of(learner), states.inputs)
            case Pooled(own, prior, narrowing):
                theirs, places = inputs_of(prior), narrowing.positions
                return np.append(inputs_of(own), places[theirs[theirs < len(places)]])
        return np.arange(0 if isinstance(estimator, Arms) else len(encoder.owners))

    inputs = np.append(inputs_of(model.estimator), inputs_of(model.in_profit.estimator))
    ruled = (column for rules in model.config.conditions.values() for column in rules)
    return {*ruled, *(encoder.codes[each].name for each in encoder.features_of(inputs))}


class _Step:
    """A memory's first number says which features it is of, or is 0 for a new customer."""

    def __init__(self, config: Config, stepped: dict[str, History], taken: set[str]) -> None:
        self.graph, self._config, self._taken = Graph(STEP), config, taken
        self._memory = self.graph.input(free_name("memory", taken), float, ["N", "M"])
        at = self.graph.input(free_name("at", taken), np.int64, ["N"]).cast(float).unsqueezed(1)
        layout = self._memory.columns([0])
        self._is_new, signature = layout.equals(0), _signature(config, stepped)
        # A graph cannot raise an error, but a runtime names the node whose index is out of range.
        is_foreign = ~(self._is_new | layout.equals(signature))
        layout = self.graph.constant([signature]).op(
            "Gather", is_foreign.cast(np.int64), name=_FOREIGN
        )
        self._slots = {("layout", ""): layout}
        self._before = self._stored("time", "", _NEVER)
        self.now = self._slots["time", ""] = at.where(at > self._before, self._before)
        self._events = StepEvents(self.graph, config, self._before, self.now)
        self._ended = self._total("ended", "", self._events.of(config.data.endings).cast(float)) > 0
        if any(feature.after for feature in stepped.values()):
            self._answered, self._is_answer = self._answers()

    def _stored(self, role: str, feature: str, initial: float) -> Tensor:
        """The next slot's value. Its new one must be put in `_slots`. [N, 1]"""
        value = self._memory.columns([len(self._slots)]).where(~self._is_new, initial)
        self._slots[role, feature] = value
        return value

    def _total(self, role: str, name: str, values: Tensor, kept: Tensor | float = 1) -> Tensor:
        self._slots[role, name] = self._stored(role, name, 0) * kept + values.sum(1, keep=True)
        return self._slots[role, name]

    def _latest(self, role: str, name: str, times: Tensor, counted: Tensor) -> Tensor:
        times = joined([self._stored(role, name, _NEVER), times.where(counted, _NEVER)])
        self._slots[role, name] = times.reduced("Max", 1, keep=True)
        return self._slots[role, name]

    def _answers(self) -> tuple[Named, Tensor]:
        """What the latest send before each event named, and whether it was recent enough."""
        events = self._events
        latest, last = events.latest_sends()

        def carried(role: str, name: str, values: Tensor, initial: float) -> Tensor:
            earlier, values = self._stored(role, name, initial), values.cast(float)
            self._slots[role, name] = values.along_rows(last).where(last > 0, earlier)
            return values.along_rows(latest).where(latest > 0, earlier)

        action, parts = events.named
        sent_at = carried("sent at", "", events.time, _NEVER)
        named = Named(
            carried("sent", "", action, NO_ACTION).cast(np.int64),
            {name: carried("part", name, each, -1).cast(np.int64) for name, each in parts.items()},
        )
        return named, events.time - sent_at < answer_window(self._config)

    def measure(self, name: str, feature: History) -> Tensor:
        """As `Histories.measure`. [N, 1]"""
        events, config = self._events, self._config
        counted = events.counted_by(feature)
        if feature.after:
            counted &= self._is_answer & events.selected(self._answered, feature.after)
        if is_last_action(config, feature):
            return self._last_action(name, counted)
        values = counted.cast(float)
        if feature.column:
            values = events.numbers(feature.column)
            counted &= ~values.is_nan()
        if feature.half_life:
            rate = math.log(2) / microseconds(feature.half_life)
            faded = values * ((events.time - self.now) * rate).op("Exp")
            kept = ((self._before - self.now) * rate).op("Exp")
            total = self._total("sum", name, faded.where(counted, 0), kept)
            return (total * 10**FADED_DECIMALS).op("Round") / 10**FADED_DECIMALS
        if feature.days_since or feature.days_since_first:
            sign = 1 if feature.days_since else -1
            time = self._latest("time", name, events.time * sign, counted)
            return ((self.now - time * sign) / DAY).where(time > _NEVER, np.nan)
        if feature.last:
            return self._last(name, values, counted, np.nan)
        total = self._total("sum", name, values.where(counted, 0))
        return total / self._total("count", name, counted.cast(float)) if feature.mean else total

    def _last(self, name: str, values: Tensor, counted: Tensor, missing: float) -> Tensor:
        """Among events at one instant the largest wins."""
        time = self._latest("time", name, self._events.time, counted)
        is_last = counted & self._events.time.equals(time)
        largest = values.where(is_last, -np.finfo(float).max).reduced("Max", 1, keep=True)
        earlier = self._stored("last", name, 0)
        last = largest.where((time >= self._before) & (time > _NEVER), earlier)
        self._slots["last", name] = last
        return last.where(time > _NEVER, missing)

    def _last_action(self, name: str, counted: Tensor) -> Tensor:
        action, labels = self._events.named.action, [*self._config.actions, ANOTHER]
        names, ranks = np.unique(labels, return_inverse=True)
        rank = self.graph.constant(ranks).take(action.where(~action.equals(OTHER_ACTION), -1))
        last = self._last(name, rank, counted & ~action.equals(NO_ACTION), -1)
        return self.graph.constant([*names.tolist(), ""], object).take(last.cast(np.int64))

    def finish(self) -> None:
        graph, shape = self.graph, ("N", len(self._slots))
        graph.input(self._memory.name, float, shape)  # only now is its width known
        graph.output(free_name("new_memory", self._taken), joined([*self._slots.values()]), shape)
        graph.output(free_name("ended", self._taken), self._ended.reshaped(-1), ["N"])


def _signature(config: Config, stepped: dict[str, History]) -> int:
    """Of all that gives a memory's numbers their meaning. A float32 holds it exactly."""
    features = {name: each.model_dump(exclude_defaults=True) for name, each in stepped.items()}
    data, actions = config.data, [[*config.actions], part_values(config.actions)]
    text = json.dumps([features, actions, data.sends, data.endings, answer_window(config)])
    return 1 + int.from_bytes(hashlib.sha256(text.encode()).digest()[:3])
