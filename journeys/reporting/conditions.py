"""What a feature says of a customer, in words: "bought in the last two weeks"."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from journeys.config import DAY, Config, History, microseconds
from journeys.config.actions import Selection
from journeys.decisions.encoder import CategoryCode, NumberCode
from journeys.decisions.parts import Catalogue
from journeys.reporting.figures import number, percent, period, time_span

_FAR = 1e300  # where a blank is put, below or above every value
_DAYS = (1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 365, 730, 1_095, 1_825)
_LEVELS = 12  # of a category, that may name a segment
_BANDS = 4  # of a number, in a table
_FLAGS = {"0": "no", "1": "yes", "false": "no", "true": "yes"}
_BOUGHT = ("bought", "did not buy")
_VERBS = {
    **dict.fromkeys(("purchase", "order", "transaction", "sale", "bought"), _BOUGHT),
    **dict.fromkeys(("open", "opened"), ("opened", "did not open")),
    **dict.fromkeys(("click", "clicked"), ("clicked", "did not click")),
    **dict.fromkeys(("visit", "visited"), ("visited", "did not visit")),
}
_LATELY = {7: "in recent days", 30: "in recent weeks", 180: "in recent months"}  # by half-life


def plain_name(name: str) -> str:
    return name.replace("_", " ")


def label_of(config: Config, action: str) -> str:
    return (action in config.actions and config.actions[action].label) or action


def feature_title(config: Config, name: str) -> str:
    """What it measures."""
    if not (history := (config.features.history or {}).get(name)):
        return plain_name(name)
    did, when = _verbs(config, history)[0], _when(history)
    if history.count:
        return f"how often they {did}{when}"
    if history.column:
        return _amount(config, history) + when
    return f"how long ago they {'last' if history.days_since else 'first'} {did}"


class NumberFeature:
    """Blanks count as the lowest values; or as the highest, where they mean "never"."""

    def __init__(self, config: Config, code: NumberCode, column: np.ndarray) -> None:
        self._config, self._name = config, code.name
        self._history = history = (config.features.history or {}).get(code.name)
        self._is_recency, self._blank = bool(history and history.days_since), np.isnan(column)
        self._values = np.where(self._blank, 2 * _FAR if self._is_recency else -2 * _FAR, column)
        self._known = np.sort(column[~self._blank])
        self._is_whole = not (self._known % 1).any()

    def tests(self) -> Iterator[np.ndarray]:
        """Ways to split the rows in two."""
        cuts = self._cuts(np.arange(1, 20) / 20)
        return (self._values > cut for cut in [*cuts, _FAR if self._is_recency else -_FAR])

    def bands(self) -> list[np.ndarray]:
        cuts = self._cuts(np.arange(1, _BANDS) / _BANDS)
        ends = sorted([-np.inf, *cuts, _FAR if self._is_recency else -_FAR, np.inf])
        bands = ((self._values > low) & (self._values <= high) for low, high in pairwise(ends))
        return [each for each in bands if each.any()]

    def words(self, members: np.ndarray) -> str:
        """For rows that `tests` or `bands` picked out."""
        inside, history = self._values[members], self._history
        cuts = np.array([-_FAR, *self._cuts(np.arange(1, 20) / 20), _FAR])
        # Only a side that leaves someone out is worth saying.
        low = cuts[cuts < inside.min()].max() if inside.min() > self._values.min() else None
        high = cuts[cuts >= inside.max()].min() if inside.max() < self._values.max() else None
        if history and history.days_since:
            return self._recency(history, low, high)
        if history and history.half_life and history.count:
            return self._rank(history, members, low, high)
        if history and history.count and not self._blank.any():
            return self._frequency(history, low, high)
        if history and history.days_since_first and -_FAR not in (low, high):
            return (
                "known for "
                + _range(low, high, time_span)
                + ", or new" * bool(self._blank[members].any())
            )
        title, blank = feature_title(self._config, self._name), "none" if history else "unknown"
        if low == -_FAR and high is None:
            return f"{title} is known"
        if not len(known := inside[inside > -_FAR]):
            return f"{title} is {blank}"
        if known.min() == known.max() and self._is_whole:
            is_flag = set(self._known[[0, -1]]) == {0, 1}
            said = _FLAGS[str(int(known[0]))] if is_flag else number(known[0])
        else:
            low = None if low == -_FAR else low
            said = _whole_range(low, high) if self._is_whole else _range(low, high, number)
        return f"{title}: {said}" + f", or {blank}" * bool(self._blank[members].any())

    def _cuts(self, shares: np.ndarray) -> list[float]:
        """Round values near those quantiles."""
        known, history = self._known, self._history
        if not len(known):
            return []
        found = np.quantile(known, shares, method="lower")
        if history and (history.days_since or history.days_since_first) and found.max() >= 1:
            days = np.array(_DAYS, float)
            found = days[np.abs(np.log(days / found.clip(min=0.1)[:, None])).argmin(1)]
        elif spread := np.ptp(np.quantile(known, [0.05, 0.95], method="lower")):
            found = np.array([_round(each, spread) for each in found.tolist()])
        return [each for each in np.unique(found).tolist() if known[0] <= each < known[-1]]

    def _recency(self, history: History, low: float | None, high: float | None) -> str:
        (did, did_not), ever = _verbs(self._config, history), _when(history)
        if low == _FAR:
            return did_not + (ever or " at all")
        if high == _FAR:
            return (
                did + (ever or " at some time")
                if low is None
                else f"last {did} over {time_span(low)} ago"
            )
        if low is not None and high is not None:
            return f"last {did} between {time_span(low)} and {time_span(high)} ago"
        return f"{did if low is None else did_not} in the last {period(low or high or 0)}"

    def _frequency(self, history: History, low: float | None, high: float | None) -> str:
        (did, did_not), when = _verbs(self._config, history), _when(history)
        if high == 0:
            return did_not + when
        if low == 0 and high is None:
            return did + when
        times = _whole_range(low, high) + " times"
        return f"{did} {'once' if times == '1 times' else times.replace(' 1 times', ' once')}{when}"

    def _rank(
        self, history: History, members: np.ndarray, low: float | None, high: float | None
    ) -> str:
        """A fading count's own values mean nothing to a reader."""
        (did, did_not), when = _verbs(self._config, history), _when(history)
        if not self._values[members].any():
            return did_not + when
        side = "top" if high is None else "bottom" if low is None else "middle"
        often = {"top": "most", "bottom": "least", "middle": "now and then"}[side]
        return f"{did} {often}{when} ({side} {percent(members.mean())})"


class CategoryFeature:
    def __init__(self, config: Config, code: CategoryCode, column: np.ndarray) -> None:
        history = (config.features.history or {}).get(code.name)
        self._title, self._values = feature_title(config, code.name), column.astype(int)
        is_action = bool(history and history.last == "action")
        names = [label_of(config, each) if is_action else each for each in code.levels]
        if {each.lower() for each in names} - {""} in ({"0", "1"}, {"false", "true"}):
            names = [_FLAGS.get(each.lower(), each) for each in names]
        self._names = [*(each or ("none" if history else "unknown") for each in names), "another"]

    def tests(self) -> Iterator[np.ndarray]:
        return (self._values == level for level in range(min(len(self._names) - 1, _LEVELS)))

    def bands(self) -> list[np.ndarray]:
        bands = (self._values == level for level in range(min(len(self._names) - 1, _BANDS + 2)))
        return [each for each in bands if each.any()]

    def words(self, members: np.ndarray) -> str:
        inside, outside = (np.unique(self._values[each]) for each in (members, ~members))
        if len(inside) <= max(len(outside), 2):
            return f"{self._title}: {_either([self._names[each] for each in inside])}"
        return f"{self._title}: not {_either([self._names[each] for each in outside])}"


def _round(value: float, spread: float) -> float:
    """To two digits, or more where the values lie close together, as years do."""
    size = min(abs(value) or spread, 2 * spread)
    return round(value, 1 - math.floor(math.log10(size)))


def _range(low: float | None, high: float | None, text: Callable[[float], str]) -> str:
    if low is None or high is None:
        return f"up to {text(high or 0)}" if low is None else f"over {text(low)}"
    return f"{text(low)} to {text(high)}"


def _whole_range(low: float | None, high: float | None) -> str:
    """Above `low`, and up to `high`."""
    if low is None or high is None:
        return f"at most {number(high or 0)}" if low is None else f"at least {number(low + 1)}"
    return " to ".join(dict.fromkeys(map(number, (low + 1, high))))


def _either(names: Sequence[str]) -> str:
    return (
        " or ".join(names) if len(names) < 4 else f"{', '.join(names[:2])} or {len(names) - 2} more"
    )


def _named(config: Config, selection: Selection) -> list[str]:
    """The actions' labels; or one phrase for the values of parts."""
    if not isinstance(selection, dict):
        return [label_of(config, each) for each in selection]
    catalogue = Catalogue(config)
    labels = dict(zip((key[1:] for key in catalogue.keys), catalogue.labels, strict=True))
    parts = (
        f"{plain_name(part)} {_either([labels[part, value] for value in values])}"
        for part, values in selection.items()
    )
    return [f"something with {' and '.join(parts)}"]


def _verbs(config: Config, history: History) -> tuple[str, str]:
    """For having done what it counts, and for not having done so."""
    kinds, actions = history.kinds, _named(config, history.action)
    known = {_VERBS.get(kind.lower().removesuffix("s")) for kind in kinds}
    if kinds and set(kinds) <= set(config.data.sends):
        sent = f"sent {_either(actions)}" if actions else "contacted"
        verbs = f"were {sent}", f"were not {sent}"
    elif len(known) == 1 and (found := known.pop()):
        verbs = found
    elif 0 < len(kinds) < 4:
        events = _either([f"“{plain_name(each)}”" for each in kinds])
        verbs = f"had {events}", f"had no {events}"
    else:
        verbs = "were seen", "were not seen"
    detail = "".join(
        f" with {plain_name(key)} {each}" for key, each in (history.where or {}).items()
    )
    if history.after:
        detail += f" after {_either(_named(config, history.after))}"
    return verbs[0] + detail, verbs[1] + detail


def _when(history: History) -> str:
    if history.half_life:
        days = microseconds(history.half_life) / DAY
        return " " + next((words for most, words in _LATELY.items() if days < most), "overall")
    return f" in the last {period(microseconds(history.over) / DAY)}" if history.over else ""


def _amount(config: Config, history: History) -> str:
    """What a sum, a mean or a last value is of."""
    if history.last == "action":
        return "last contact"
    kind, column = " or ".join(map(plain_name, history.of)), plain_name(history.column or "")
    rewards = [config.data.rewards.get(each) for each in history.of]
    is_money = bool(rewards) and all(each and each.amount == history.column for each in rewards)
    measure = {"sum": "total", "mean": "average", "last": "last"}[history.measure]
    return f"{measure} {kind} {'value' if is_money else column}".replace("  ", " ")
