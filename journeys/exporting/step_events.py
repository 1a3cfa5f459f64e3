"""The step's inputs: each customer's events in a row, selected as `events.history` does."""

from functools import reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from journeys.config import Config, History
from journeys.config.actions import Selection, clock_time, part_values
from journeys.config.features import OTHER_KINDS
from journeys.decisions.logged_parts import positions_in
from journeys.decisions.parts import Catalogue
from journeys.events.cast import NO_ACTION, OTHER_ACTION
from journeys.events.kinds import kind_form, named_kinds
from journeys.exporting.graph import Graph, Tensor, joined
from journeys.exporting.text_matching import matched
from journeys.io.names import Lookup, text_form

_SHAPE = ["N", "E"]


class Named(NamedTuple):
    """What events name, as positions: the action, and a value of each part."""

    action: Tensor
    parts: dict[str, Tensor]


class StepEvents:
    """All arrays are [N, 1 + E]. The first slot holds no event, so that no row is empty."""

    def __init__(self, graph: Graph, config: Config, since: Tensor, until: Tensor) -> None:
        """Only events in [since, until) count. Both are [N, 1]."""
        self._graph, self._config = graph, config
        self._slot = since.shape()
        kinds = self._input("event.kind", object, "")
        self.time = self._input("event.time", np.int64, 0).cast(float)
        forms = dict.fromkeys(map(kind_form, named_kinds(config)))
        self._codes = {form: code for code, form in enumerate(forms)}
        self._kind = matched(kinds, named_kinds(config), self._code)
        self.is_new = ~_is(kinds, "") & (self.time >= since) & (self.time < until)
        self.is_send = self.of(config.data.sends)
        self.named = self._named(kinds)

    def _input(self, name: str, dtype: type, blank: object) -> Tensor:
        first = self._graph.constant(blank, dtype).op("Expand", self._slot)
        return joined([first, self._graph.input(name, dtype, _SHAPE)])

    def _code(self, kind: str) -> int:
        return self._codes.get(kind_form(kind), -1)

    def _named(self, kinds: Tensor) -> Named:
        config, actions = self._config, list(self._config.actions)
        texts, find = self._input("event.action", object, ""), Lookup(actions).find
        # Where there is no column of actions, the kind of a send is its action.
        own = matched(kinds, actions, find).where(self.is_send, NO_ACTION)
        listed = matched(texts, actions, find)
        action = own.where(_is(texts, ""), listed.where(listed > -1, OTHER_ACTION))
        parts, catalogue = {}, Catalogue(config)
        for name, values in part_values(config.actions).items():
            owners = [part.action for part in catalogue.parts if part.name == name]
            place = _place_among(self._input(f"part.{name}", object, ""), values)
            parts[name] = place.where(action.is_in(owners) | (action < 0), -1)
        return Named(action, parts)

    def of(self, kinds: tuple[str, ...]) -> Tensor:
        unnamed = [-1] * (OTHER_KINDS in kinds)
        return self.is_new & self._kind.is_in([*map(self._code, kinds), *unnamed])

    def numbers(self, column: str) -> Tensor:
        return self._input(f"number.{column}", float, np.nan)

    def counted_by(self, feature: History) -> Tensor:
        """Less its `after`, which needs the memory."""
        tests = [self.of(feature.kinds) if feature.kinds else self.is_new]
        tests += [self.selected(self.named, feature.action)] if feature.action else []
        for column, value in (feature.where or {}).items():
            tests.append(_is(self._input(f"text.{column}", object, ""), value))
        return reduce(and_, tests)

    def selected(self, named: Named, selection: Selection) -> Tensor:
        actions = self._config.actions
        if not isinstance(selection, dict):
            return named.action.is_in(map(list(actions).index, selection))
        values = part_values(actions)
        tests = (named.parts[p].is_in(positions_in(values[p], selection[p])) for p in selection)
        return reduce(and_, tests)

    def latest_sends(self) -> tuple[Tensor, Tensor]:
        """The slot of the latest send at or before each event, and of the last of all; or 0."""
        rank = self._kind * (len(self._config.actions) + 2) + self.named.action
        rank = rank.cast(float)
        for name, values in part_values(self._config.actions).items():
            rank = rank * (len(values) + 1) + self.named.parts[name].cast(float)
        # At one instant, sends come first, in the order in which the store keeps them.
        order = _order(rank.where(self.is_send, np.inf))
        order = order.along_rows(_order(self.time.along_rows(order)))
        is_send = self.is_send.cast(np.int64).along_rows(order)
        so_far = is_send.op("CumSum", 1)
        sends = order.along_rows(_order((is_send * -1).cast(float)))
        latest = sends.along_rows(so_far - 1).where(so_far > 0, 0)
        return latest.op("ScatterElements", order, latest, axis=1), latest.columns([-1])


def _order(keys: Tensor) -> Tensor:
    """A stable argsort of each row."""
    inputs = [keys, keys.shape(start=1)]
    return keys.graph.node("TopK", inputs, [keys.dtype, np.int64], axis=1, largest=0)[1]


def _is(texts: Tensor, value: str) -> Tensor:
    return matched(texts, [value], lambda text: (text == text_form(value)) - 1) > -1


def _place_among(texts: Tensor, values: list[str]) -> Tensor:
    times = [time for value in values if (time := clock_time(value))]
    names = [*values, *times, *(f"{t}:00" for t in times), *(t.removeprefix("0") for t in times)]
    lookup = Lookup([clock_time(value) or value for value in values])
    return matched(texts, names, lambda text: lookup.find(clock_time(text) or text))
