"""The kinds of event: those that the config names, and the others that the log holds."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from journeys.config import Config
from journeys.config.features import OTHER_KINDS
from journeys.errors import InputError, listed, quoted
from journeys.io.names import loose_form, text_form

MAX_KINDS = 2_000
_SURE_OF_ABSENCE = 100  # events


def kind_form(name: str) -> str:
    """What all spellings of a kind share."""
    return loose_form(text_form(name))


def _bare(name: str) -> str:
    return re.sub(r"[\W_]+(?!\d)", "", kind_form(name))


def _is_slip(typed: str, logged: str) -> bool:
    """A letter or two off. A prefix, as in `unsubscribed`, is no slip: it changes the sense."""
    if typed[:1] != logged[:1] or abs(len(typed) - len(logged)) > 3:
        return False
    return sum(line[0] != " " for line in difflib.ndiff(typed, logged)) <= min(3, len(typed) / 2)


def named_kinds(config: Config) -> dict[str, str]:
    """Each kind that the config gives a role, with a key that names it."""
    data = config.data
    by_key: dict[str, Iterable[str]] = {
        f"features.history.{name}": feature.kinds
        for name, feature in (config.features.history or {}).items()
    }
    by_key["data.schedule.triggers"] = data.schedule.triggers if data.schedule else ()
    for key in ("endings", "refunds", "costs", "rewards", "sends"):
        by_key[f"data.{key}"] = getattr(data, key)
    return {kind: key for key, kinds in by_key.items() for kind in kinds}


class Kinds:
    """Numbers each kind, in any letter case, and counts its events."""

    def __init__(self, config: Config) -> None:
        metrics, self._roles = config.data.metric_events, named_kinds(config)
        measured = {kind: f"data.metrics.{name}" for name in metrics for kind in metrics[name]}
        self._named = self._roles | measured | self._roles
        self._codes: dict[str, int] = {}
        self.names: list[str] = []
        self.counts: Counter[int] = Counter()
        self.codes(self._named)
        data = config.data
        for kinds in ([*data.rewards, *data.refunds], [*data.costs, *data.refunds]):
            for code, count in Counter(self.codes(kinds).tolist()).items():
                if count > 1:
                    same = [kind for kind in kinds if self._code(kind) == code]
                    raise InputError(
                        f"{self._named[same[0]]}: {listed(same)} are one kind of event, whose "
                        "amounts would count twice. Keep one spelling."
                    )

    def codes(self, names: Iterable[str]) -> np.ndarray:
        return np.array([self._code(name) for name in names], np.int32)

    def _code(self, name: str) -> int:
        code = self._codes.setdefault(form := kind_form(name), len(self.names))
        if code == len(self.names):
            self.names.append(name if name in self._roles else form)
        if code >= MAX_KINDS:
            raise InputError(
                f"The log has over {MAX_KINDS:,} kinds of event, such as {quoted(name)}. Check "
                "that `data.event` names the right column."
            )
        return code

    def absent(self) -> list[str]:
        named = (kind for kind in self._named if kind != OTHER_KINDS)
        return [kind for kind in named if not self.counts[self._code(kind)]]

    def others(self, or_measured: bool = False) -> list[str]:
        """The log's kinds that the config does not name, or only in metrics; most common first."""
        named = set(self.codes(self._roles if or_measured else self._named))
        codes = [code for code, count in self.counts.items() if count and code not in named]
        codes.sort(key=lambda code: (-self.counts[code], self.names[code]))
        return [self.names[code] for code in codes]

    def refuse_slips(self, essential: Iterable[Iterable[str]] = ()) -> None:
        """A misspelt kind would quietly count as never happening. A rare one may just be absent."""
        absent, others = self.absent(), self.others()
        for kind in absent:
            for near in (other for other in others if _is_slip(kind_form(kind), other)):
                raise InputError(
                    f"{self._named[kind]}: no event is of the kind {quoted(kind)}. Did you mean "
                    f"{quoted(near)}? If not, remove it from the config."
                )
        respelt = {_bare(other): other for other in others}
        for kind, key in self._named.items():
            if key.startswith("data.") and (other := respelt.get(_bare(kind))):
                raise InputError(
                    f"{key}: the log has both {quoted(kind)} and {quoted(other)}, and only the "
                    "first would count. Name the second too, or correct the log."
                )
        for kinds in map(list, essential):
            if (
                kinds
                and others
                and set(kinds) <= set(absent)
                and self.counts.total() >= _SURE_OF_ABSENCE
            ):
                raise InputError(
                    f"{self._named[kinds[0]]}: no event is of the kind {listed(kinds)}. The log's "
                    f"other kinds are {listed(others)}: name the right one."
                )
