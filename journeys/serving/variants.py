"""The catalogue as a policy sees it, so that work grows with the sum of the parts' values.

A *variant* is a set of an action's combinations that budgets, and rules on several parts, treat
alike. Groups, exploration and budgets choose a variant, and its values are chosen afterwards. A
variant has a *menu* of values for each part, and variants share menus where they can.

Rules close *slots*: the V variants, and then the values on every menu. An action with no parts is
one variant, so without parts there is one slot for each action.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from journeys.config import Config
from journeys.config.scope import ActionRule
from journeys.decisions.parts import Catalogue, Part
from journeys.model.estimate import Estimate

_NO_VALUE = -1e30  # ranks below any value, and above a closed slot


class Variants:
    def __init__(self, config: Config) -> None:
        self.catalogue = catalogue = Catalogue(config)
        self._policy, self.has_parts = config.policy, bool(catalogue.parts)
        self.send_times = {name: each.send_time for name, each in config.actions.items()}
        self._masks = catalogue.split_by(self._traits() if self.has_parts else [])
        self.action, self.count = self._masks.argmax(1), len(self._masks)
        self.default = int(np.flatnonzero(self.action == catalogue.default)[0])
        # One combination of each variant, which stands for it wherever its others are alike.
        self.examples: list[tuple[str, dict[str, str]]] = []
        self._menus: list[slice] = []
        source, places, chosen = self.action.tolist(), dict[object, int](), list[list[int]]()
        for mask, action in zip(self._masks, source[:], strict=True):
            name, parts = catalogue.keys[action][0], self._parts_of(action)
            menus = [part.columns.start + np.flatnonzero(mask[part.columns]) for part in parts]
            self.examples.append((name, self.named([columns[0] for columns in menus])))
            chosen.append([])
            for part, columns in zip(parts, menus, strict=True):
                timed = self._timed if part.name == self.send_times[name] else ()
                key = columns.tobytes(), *(rule.covers(*self.examples[-1]) for rule in timed)
                if places.setdefault(key, len(places)) == len(self._menus):
                    self._menus.append(slice(len(source), len(source) + len(columns)))
                    source += columns.tolist()
                chosen[-1].append(places[key])
        self.source, self.width = np.array(source), len(source)  # each slot's catalogue column
        self._keys = [catalogue.keys[column] for column in source]
        self.most_parts = max(map(len, chosen))  # of one action
        # -1 stands for a menu of one value that adds nothing.
        self._menus_of = np.full((self.count, self.most_parts), -1)
        self._uses = np.eye(self.count, self.width, dtype=bool)
        for variant, own in enumerate(chosen):
            self._menus_of[variant, : len(own)] = own
            for menu in own:
                self._uses[variant, self._menus[menu]] = True
        # The time of day that each slot stands for, or "".
        self.clocks = np.array(
            [key[2] if key[1:2] == (self.send_times[key[0]],) else "" for key in self._keys]
        )

    @property
    def _timed(self) -> tuple[ActionRule, ...]:
        return (*self._policy.quiet_hours, *self._policy.dates)

    def _parts_of(self, action: int) -> list[Part]:
        return [part for part in self.catalogue.parts if part.action == action]

    def _traits(self) -> Iterator[np.ndarray]:
        """A rule on one part alone can close its values, and needs no variants of its own."""
        policy, catalogue = self._policy, self.catalogue
        spends = [rule for rule in policy.budgets if rule.spend is not None]
        closing = (*policy.consent, *policy.suppress, *policy.caps, *policy.cooldowns, *self._timed)
        closing += tuple(rule.trigger for rule in policy.cooldowns)
        joint = [rule for rule in closing if len(rule.parts) > 1]
        for rule in (*policy.budgets, *(policy.redemptions if spends else ()), *joint):
            yield _options_named(rule, catalogue.keys)
        has_time = np.array([bool(self.send_times[key[0]]) for key in catalogue.keys])
        for rule in self._timed:
            yield _options_named(rule, catalogue.keys) & has_time
        for rule in spends:
            if rule.only != "redemptions":
                yield catalogue.costs * [key[0] in (rule.actions or key) for key in catalogue.keys]

    def inside(self, rule: ActionRule) -> np.ndarray:
        """The variants that it covers, for a rule that tells variants apart. [V]"""
        inside = np.array([rule.covers(*each) for each in self.examples])
        return inside & (np.arange(self.count) != self.default)

    def covered(self, rule: ActionRule) -> np.ndarray:
        """The slots that a rule closes. [S]"""
        if len(rule.parts) == 1:
            return _options_named(rule, self._keys)
        return np.pad(self.inside(rule), (0, self.width - self.count))

    def covered_in_doubt(self, rule: ActionRule) -> np.ndarray:
        """For a rule that may be newer than the variants: at least all that it covers."""
        if len(rule.parts) < 2 or rule in self._policy.suppress:
            return self.covered(rule)
        return self.covered(ActionRule(actions=rule.actions, parts=dict([*rule.parts.items()][:1])))

    def covered_in_time(self, rule: ActionRule) -> np.ndarray:
        """Where an action has a send time, a rule of the clock closes that part's values. [S]"""
        has_time = np.array([bool(self.send_times[key[0]]) for key in self._keys])
        times = self._uses[self.inside(rule)].any(0) & (self.clocks != "")
        return np.where(has_time, times, self.covered(rule))

    def needed_by(self, action: str, parts: Mapping[str, str | None]) -> np.ndarray:
        """The slots that must be open for a send. What the catalogue lacks may be anything. [S]"""
        catalogue = self.catalogue
        wanted = np.array([key[0] == action for key in catalogue.keys])
        if not wanted.any():
            return np.ones(self.width, bool)
        own = self._masks[:, wanted.argmax()]
        for part in self._parts_of(int(wanted.argmax())):
            if parts.get(part.name) in part.values:
                wanted[part.columns] = [value == parts[part.name] for value in part.values]
        fitting = catalogue.open_variants(wanted[None], self._masks)[0]
        return self._uses[fitting if fitting.any() else own].any(0) & wanted[self.source]

    def named(self, options: Sequence[int]) -> dict[str, str]:
        """Catalogue columns as each part's value."""
        keys = self.catalogue.keys
        return {keys[column][1]: keys[column][2] for column in options if column >= 0}

    def sizes(self, allowed: np.ndarray) -> np.ndarray:
        """How many allowed combinations each variant has. [n, S] -> [n, V]"""
        counts = np.column_stack(
            [*(allowed[:, menu].sum(1) for menu in self._menus), np.ones(len(allowed), int)]
        )
        sizes = allowed[:, : self.count].astype(int)
        for menus in self._menus_of.T:
            sizes *= counts[:, menus]
        return sizes

    def evenly(self, sizes: np.ndarray) -> np.ndarray:
        """Each variant's share of its action's combinations. [n, V] -> [n, V]"""
        return np.asarray(sizes / self.by_action(sizes).clip(1)[:, self.action])

    def by_action(self, values: np.ndarray) -> np.ndarray:
        """Summed. [n, V] -> [n, A]"""
        return np.add.reduceat(values, np.unique(self.action, return_index=True)[1], axis=1)

    def open_options(self, allowed: np.ndarray, is_open: np.ndarray) -> np.ndarray:
        """The catalogue's options that are in an allowed combination. [n, S], [n, V] -> [n, O]"""
        catalogue = self.catalogue
        slots = allowed & (is_open.astype(np.float32) @ self._uses.astype(np.float32) > 0)
        found = np.zeros((len(allowed), catalogue.width), bool)
        for menu in self._menus:
            found[:, self.source[menu]] |= slots[:, menu]
        return found[:, catalogue.actions :]

    def best(self, scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Each menu's best open option, and then -1. [n, K], [n, S] -> [n, menus + 1]"""
        best = np.full((len(scores), len(self._menus) + 1), -1)
        for number, menu in enumerate(self._menus):
            columns = self.source[menu]
            best[:, number] = columns[among_open(scores[:, columns], allowed[:, menu]).argmax(1)]
        return best

    def valued(self, estimate: Estimate, best: np.ndarray) -> Estimate:
        """Each variant's estimate with those options. [n, K] -> [n, V]"""
        rows, owner, totals = np.arange(len(best))[:, None], self.catalogue.owner[best], []
        for values in estimate:
            adds = np.where(best < 0, 0, values[rows, best] - values[rows, owner])
            totals.append(values[:, self.action] + sum(adds[:, each] for each in self._menus_of.T))
        return Estimate(totals[0], np.fmax(totals[1], 0))

    def menus_in_turn(self, variant: np.ndarray) -> Iterator[tuple[int, np.ndarray, slice]]:
        """Part by part: its place in its action, some rows, and the slots of their menu for it."""
        for turn, menus in enumerate(self._menus_of[variant].T):
            for number in set(menus.tolist()) - {-1}:
                yield turn, np.flatnonzero(menus == number), self._menus[number]


def among_open(scores: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """A menu's scores, with no NaN, and -inf where a value is closed."""
    return np.where(is_open, np.fmax(scores, _NO_VALUE), -np.inf)


def _options_named(rule: ActionRule, keys: Sequence[tuple[str, ...]]) -> np.ndarray:
    return np.array(
        [
            len(key) > 1
            and key[2] in rule.parts.get(key[1], ())
            and key[0] in (rule.actions or key)
            for key in keys
        ]
    )
