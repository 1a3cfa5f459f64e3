"""Actions with parts, laid out so that work grows with the sum of their options.

An *option* is one value of a part. Arrays have K *columns*: the A actions, and then every option.
A combination is an action and `options`, [rows, P]: a column for each of the catalogue's P parts,
or -1. An option's value is that of its action with that option, and the differences that options
make add up (Tang et al., arXiv 2305.01738). With no parts K is A, and P is 0.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from journeys.config import Config
from journeys.config.actions import MAX_ACTIONS, Action, Option
from journeys.errors import InputError, quoted
from journeys.maths.exploration import pick

NO_OPTION = -1


class Part(NamedTuple):
    action: int
    name: str
    values: list[str]
    columns: slice


class Catalogue:
    def __init__(self, source: Config | Mapping[str, Action]) -> None:
        """Of a config; or of actions alone, the first being the default."""
        actions = source.actions if isinstance(source, Config) else source
        self._actions, self.actions = list(actions.values()), len(actions)
        self.default = source.default_index if isinstance(source, Config) else 0
        self.parts: list[Part] = []
        # Each column's action, and an option's part and value too.
        self.keys: list[tuple[str, ...]] = [(name,) for name in actions]
        self.settings: list[Action | Option] = [*self._actions]
        owner = list(range(self.actions))
        for position, (name, action) in enumerate(actions.items()):
            for part, options in action.parts.items():
                columns = slice(len(owner), len(owner) + len(options))
                self.parts.append(Part(position, part, list(options), columns))
                self.keys += [(name, part, value) for value in options]
                self.settings += options.values()
                owner += [position] * len(options)
        self.width, self.owner = len(owner), np.array(owner)
        self.part_owner = np.array([part.action for part in self.parts], int)
        self.part_names = list(dict.fromkeys(part.name for part in self.parts))

    @cached_property
    def costs(self) -> np.ndarray:
        """Each column's own. [K]"""
        return np.array([each.cost for each in self.settings])

    @cached_property
    def names(self) -> list[str]:
        """As messages and logs show the columns. [K]"""
        return [key[0] if len(key) == 1 else "{}: {} {}".format(*key) for key in self.keys]

    @cached_property
    def labels(self) -> list[str]:
        """Each column's label, or else its action's or value's own name. [K]"""
        return [each.label or key[-1] for key, each in zip(self.keys, self.settings, strict=True)]

    @cached_property
    def titles(self) -> list[str]:
        """For messages: the name that the config uses, and any label. [K]"""
        return [
            quoted(key[-1]) + (f" ({quoted(each.label)[1:-1]})" if each.label else "")
            for key, each in zip(self.keys, self.settings, strict=True)
        ]

    def counts(self, action: np.ndarray, options: np.ndarray) -> np.ndarray:
        """How many of these combinations hold each column. [n], [n, P] -> [K]"""
        return np.bincount(np.append(action, options[options >= 0]), minlength=self.width)

    def mix(self, counts: np.ndarray) -> np.ndarray:
        """Each action's share of all, and each option's of its action's; or NaN. [K] -> [K]"""
        among = np.where(
            self.owner == range(self.width), counts[: self.actions].sum(), counts[self.owner]
        )
        return np.asarray(counts / np.where(among > 0, among, np.nan))

    @cached_property
    def variants(self) -> np.ndarray:
        """The catalogue as sets in which any option of one part goes with any of another. [V, K]"""
        return self.split_by([])

    def split_by(self, traits: Iterable[np.ndarray]) -> np.ndarray:
        """Variants within which a part's options agree in each of the traits. [K] each -> [V, K]

        An action with no parts is one variant, and forbidden combinations are in none.
        """
        traits, found = list(traits), list[np.ndarray]()
        for position, action in enumerate(self._actions):
            parts = [part for part in self.parts if part.action == position]
            rules = [self._named_by(rule, parts) for rule in action.forbidden]
            table = np.column_stack([np.zeros(self.width), *traits, *rules])
            start, name = len(found), self.keys[position][0]
            for classes in product(*(_classes(table, part) for part in parts)):
                columns = np.concatenate([[position], *classes])
                if not any(rule[columns[1:]].all() for rule in rules):
                    found.append(np.bincount(columns, minlength=self.width) > 0)
                if len(found) - start > MAX_ACTIONS:
                    raise InputError(
                        f"actions.{name}: rules tell over {MAX_ACTIONS:,} kinds of its "
                        "combinations apart. Name fewer values in them, or several in one rule."
                    )
            if len(found) == start:
                raise InputError(f"actions.{name}.forbidden leaves no combination. Remove a rule.")
        return np.array(found)

    def _named_by(self, rule: dict[str, tuple[str, ...]], parts: list[Part]) -> np.ndarray:
        """The options that a forbidden combination may be made of. [K]"""
        named = np.zeros(self.width, bool)
        for part in parts:
            named[part.columns] = np.isin(part.values, rule.get(part.name, part.values))
        return named

    def open_variants(self, allowed: np.ndarray, variants: np.ndarray) -> np.ndarray:
        """Those that hold an allowed combination. [n, K], [V, K] -> [n, V]"""
        action = variants.argmax(1)
        is_open = allowed[:, action]
        for part in self.parts:
            mine = action == part.action
            is_open[:, mine] &= _meets(allowed[:, part.columns], variants[mine, part.columns].T)
        return is_open

    def open_actions(self, allowed: np.ndarray) -> np.ndarray:
        """Those that have an allowed combination. [n, K] -> [n, A]"""
        is_open = self.open_variants(allowed, self.variants)
        return _meets(is_open, self.variants[:, : self.actions])

    def open_columns(self, allowed: np.ndarray) -> np.ndarray:
        """Those that are in an allowed combination. [n, K] -> [n, K]"""
        return allowed & _meets(self.open_variants(allowed, self.variants), self.variants)

    def variant_of(self, action: np.ndarray, options: np.ndarray) -> np.ndarray:
        """Each combination's place among `variants`; -1 if it is forbidden. [n], [n, P] -> [n]"""
        found = np.full(len(action), -1)
        for number, variant in enumerate(self.variants):
            rows = np.flatnonzero(variant[action])
            found[rows[np.append(variant, True)[options[rows]].all(1)]] = number
        return found

    def best(
        self, values: np.ndarray, allowed: np.ndarray, variants: np.ndarray | None = None
    ) -> np.ndarray:
        """Every action's best allowed combination; none where no option has a value.

        [n, K] twice, and the variants to choose within -> [n, P]
        """
        options = np.full((len(values), len(self.parts)), NO_OPTION, np.int16)
        if not self.parts:
            return options
        scores = np.where(allowed & ~np.isnan(values), values, -np.inf)
        rows, top = np.arange(len(values)), dict[int, np.ndarray]()
        for variant in self.variants if variants is None else variants:
            if not len(mine := np.flatnonzero(variant[self.part_owner])):
                continue
            within = (np.flatnonzero(variant[self.parts[p].columns]) for p in mine)
            columns = [
                each + self.parts[p].columns.start for p, each in zip(mine, within, strict=True)
            ]
            chosen = np.column_stack([each[scores[:, each].argmax(1)] for each in columns])
            total, action = scores[rows[:, None], chosen].sum(1), int(variant.argmax())
            better = total > top.setdefault(action, np.full(len(values), -np.inf))
            options[np.ix_(better, mine)], top[action][better] = chosen[better], total[better]
        return options

    def total(self, values: np.ndarray, options: np.ndarray) -> np.ndarray:
        """Each action's value with those options; NaN if it lacks one. [n, K], [n, P] -> [n, A]"""
        total = values[:, : self.actions].copy() if self.parts else values
        for part, option in zip(self.parts, options.T, strict=True):
            own = np.where(option >= 0, values[np.arange(len(values)), option], np.nan)
            total[:, part.action] += own - values[:, part.action]
        return total

    def only(self, action: np.ndarray, options: np.ndarray) -> np.ndarray:
        """Without the options of other actions. [n], [n, P] -> [n, P]"""
        return np.where(action[:, None] == self.part_owner, options, NO_OPTION).astype(np.int16)

    def by_part(self, columns: np.ndarray) -> np.ndarray:
        """Each row's options, given in any order, under their parts. [n, any] -> [n, P]"""
        options = np.full((len(columns), len(self.parts)), NO_OPTION, np.int16)
        for number, (*_, own) in enumerate(self.parts):
            is_its = (columns >= own.start) & (columns < own.stop)
            options[:, number] = columns.max(1, initial=NO_OPTION, where=is_its)
        return options

    def marked(self, action: np.ndarray, options: np.ndarray) -> np.ndarray:
        """True in the columns that each combination is made of. [n], [n, P] -> [n, K]"""
        marks = np.zeros((len(action), self.width + 1), bool)
        np.put_along_axis(marks, np.column_stack([action, options]), True, 1)
        return marks[:, :-1]

    def as_weights(self, action: np.ndarray, options: np.ndarray) -> np.ndarray:
        """Those by which the columns' values sum to each combination's. [n], [n, P] -> [n, K]"""
        weights = self.marked(action, self.only(action, options)).astype(np.float32)
        weights[np.arange(len(action)), action] = 2 - weights.sum(1)
        return weights

    def within_choices(
        self, function: Callable[..., np.ndarray], *arrays: np.ndarray
    ) -> np.ndarray:
        """Applies a function that compares columns: among actions, and among each part's options.

        An option's result is added to its action's, as its value is. [n, K] each -> [n, K]
        """
        found = function(*(each[:, : self.actions] for each in arrays))
        more = [function(*(each[:, part.columns] for each in arrays)) for part in self.parts]
        return np.hstack(
            [found, *(found[:, [a]] + each for a, each in zip(self.part_owner, more, strict=True))]
        )

    def cost_of(self, action: np.ndarray, options: np.ndarray) -> np.ndarray:
        """[n], [n, P] -> [n]"""
        return np.asarray(self.costs[action] + np.append(self.costs, 0)[options].sum(-1))

    def in_turn(
        self, action: np.ndarray, options: np.ndarray, allowed: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each part: its number, its action's rows, and the options that are still open there.

        Those are the ones that the earlier parts' `options` can be completed with. A caller that
        draws them fills each part in before it asks for the next.
        """
        for position in np.unique(self.part_owner):
            rows = np.flatnonzero(action == position)
            variants = self.variants[self.variants[:, position]]
            is_open = self.open_variants(allowed[rows], variants)
            for number in np.flatnonzero(self.part_owner == position).tolist():
                columns = self.parts[number].columns
                yield number, rows, allowed[rows, columns] & _meets(is_open, variants[:, columns])
                is_open &= variants.T[options[rows, number]]

    def draw(
        self, action: np.ndarray, weights: np.ndarray, uniform: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Options for those actions, part by part, in proportion to the weights of open ones.

        [n], [n, K], [n, P] -> the options [n, P], and the probability that they had [n]
        """
        options = np.full((len(action), len(self.parts)), NO_OPTION, np.int16)
        probability = np.ones(len(action))
        for number, rows, is_open in self.in_turn(action, options, weights > 0):
            columns = self.parts[number].columns
            shares = is_open * weights[rows, columns]
            picked = pick(shares, uniform[rows, number])
            probability[rows] *= shares[np.arange(len(rows)), picked] / shares.sum(1)
            options[rows, number] = columns.start + picked
        return options, probability

    def values_of(self, options: np.ndarray) -> dict[str, np.ndarray]:
        """Each part's values by its name, with None where the action has none. [n, P]"""
        return self._by_name(options, lambda part: np.array([*part.values, None], object))

    def positions_of(self, options: np.ndarray) -> dict[str, np.ndarray]:
        """As `values_of`, by their places among the part's values; -1 where there is none."""
        return self._by_name(options, lambda part: np.append(np.arange(len(part.values)), -1))

    def _by_name(
        self, options: np.ndarray, shown: Callable[[Part], np.ndarray]
    ) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for part, option in zip(self.parts, options.T, strict=True):
            own = shown(part)[np.where(option < 0, -1, option - part.columns.start)]
            found[part.name] = np.where(option < 0, found.get(part.name, own), own)
        return found

    def moved_from(self, other: "Catalogue") -> np.ndarray:
        """Where each of its columns is in another catalogue, by name; or -1. [K]"""
        places = {key: position for position, key in enumerate(other.keys)}
        return np.array([places.get(key, -1) for key in self.keys])

    def described(self, action: int, options: np.ndarray) -> str:
        """One combination, for a message."""
        chosen = [f"{self.keys[at][1]} {quoted(self.keys[at][2])}" for at in options if at >= 0]
        return quoted(self.keys[action][0]) + f" with {', '.join(chosen)}" * bool(chosen)


def _classes(table: np.ndarray, part: Part) -> list[np.ndarray]:
    """The part's columns, grouped by their rows of the table. Groups keep the catalogue's order."""
    groups: dict[bytes, list[int]] = {}
    for column in range(part.columns.start, part.columns.stop):
        groups.setdefault(table[column].tobytes(), []).append(column)
    return [np.array(each) for each in groups.values()]


def _meets(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The product of two boolean matrices, which NumPy does far quicker in floats."""
    return np.asarray(left.astype(np.float32) @ right.astype(np.float32) > 0)
