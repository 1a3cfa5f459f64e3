"""How often the log tried each action and each value of a part, in a few lines however many."""

from collections.abc import Iterator

import numpy as np

from journeys.config import Config
from journeys.decisions.parts import Catalogue
from journeys.decisions.table import Decisions
from journeys.errors import counted, joined, quoted
from journeys.learners.behaviour import BehaviourPolicy

FEW_DECISIONS = 100  # for one action, or one value
_LITTLE_REACH = 0.5  # of the decisions that allow it
_MOST_LINES = 24  # more actions than this share one
_MOST_COUNTS = 12  # in a line

Line = tuple[bool, str, str]  # whether it warns, its topic, and its text


def coverage(decisions: Decisions, config: Config, behaviour: BehaviourPolicy) -> Iterator[Line]:
    catalogue = Catalogue(config)
    counts = catalogue.counts(decisions.action, decisions.options)
    allowed, titles = decisions.allowed(catalogue.width), np.array(catalogue.titles, object)
    reach = _reach(behaviour.possible, allowed[:, : catalogue.actions])
    if catalogue.actions > _MOST_LINES:
        some = slice(catalogue.actions)
        yield _choice("support", "The actions", titles[some], counts[some], reach)
    for at in range(catalogue.actions) if catalogue.actions <= _MOST_LINES else ():
        text = (
            f"{titles[at]}: {counted(counts[at], 'decision')} ({counts[at] / len(decisions):.1%}). "
            f"The past policy could have chosen it in about {reach[at]:.0%} of the decisions that "
            "allow it."
        )
        is_thin = counts[at] < FEW_DECISIONS or reach[at] < _LITTLE_REACH
        yield is_thin, "support", text if counts[at] else f"{titles[at]} was never logged."
    for part in catalogue.parts:
        if len(rows := np.flatnonzero(decisions.action == part.action)):
            possible = np.asarray(behaviour.possible_options)[rows, part.columns]
            reach = _reach(possible, allowed[rows, part.columns])
            name = f"{titles[part.action]}, by {quoted(part.name)}"
            yield _choice("parts", name, titles[part.columns], counts[part.columns], reach)
    if running := config.features.running:
        columns = [config.features.names.index(name) for name in running]
        inside = (decisions.values[:, columns] > 0).any(1)
        forced = inside & (allowed[:, : catalogue.actions].sum(1) == 1)
        text = (
            f"{inside.sum():,} of {len(decisions):,} decisions came while an action was still "
            f"running. In {forced.sum():,} of those nothing else was open, so they are no choice."
        )
        yield False, "durations", text if inside.any() else "No action ran on to the next decision."


def _reach(possible: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Of the rows that allow each column, the share in which it had support."""
    return np.asarray((possible & allowed).sum(0) / allowed.sum(0).clip(min=1))


def _choice(
    topic: str, name: str, titles: np.ndarray, counts: np.ndarray, reach: np.ndarray
) -> Line:
    if len(counts) <= _MOST_COUNTS:
        each = ", ".join(f"{title} {count:,}" for title, count in zip(titles, counts, strict=True))
    else:
        each = f"{len(counts):,}, with {counts.min():,} to {counts.max():,} decisions each"
    faults = {
        "Never logged": counts == 0,
        f"Logged fewer than {FEW_DECISIONS} times": (counts > 0) & (counts < FEW_DECISIONS),
        "Tried in under half of the decisions that allow them": (counts >= FEW_DECISIONS)
        & (reach < _LITTLE_REACH),
    }
    found = [
        f" {fault}: {joined(titles[which])}." for fault, which in faults.items() if which.any()
    ]
    return bool(found), topic, f"{name}: {each}.{''.join(found)}"
