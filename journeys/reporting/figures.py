"""Numbers for a reader who is no analyst: with no more digits than are known."""

import math
from typing import NamedTuple

from journeys.maths.intervals import Interval

_THOUSANDS = ((1e9, "bn"), (1e6, "m"), (1e3, "k"), (1, ""))
_SMALL = {"2": "two", "3": "three", "4": "four", "5": "five", "6": "six"}


class Rounded(NamedTuple):
    estimate: str
    range: str


def figure(value: float, sign: str = "", unit: float = 0.0) -> str:
    """To two significant digits, or to the power of ten in `unit`; but never to a false zero."""
    if abs(value) < 1e-7:
        return "0"
    if abs(value) >= 1e15:
        return f"{value:{sign}.2g}"
    size = math.floor(math.log10(abs(float(f"{value:.2g}"))))
    place = min(max(math.floor(math.log10(unit)), size - 3), size) if unit else size - 1
    return f"{round(value, -place):{sign},.{max(-place, 0)}f}".replace("-", "\N{MINUS SIGN}")


def rounded(interval: Interval, sign: str = "+", times: float = 1.0) -> Rounded:
    """All three to the same place, which the interval's width sets."""
    estimate, low, high = (times * each for each in interval)
    unit = min((high - low) / 3, max(abs(low), abs(high)) / 10)
    middle, *ends = (figure(each, sign, unit) for each in (estimate, low, high))
    return Rounded(middle, " to ".join(ends))


def percent(share: float) -> str:
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def brief(value: float, sign: str = "") -> str:
    """A round value on an axis."""
    size, suffix = next(each for each in _THOUSANDS if abs(value) >= each[0] or not each[1])
    words = f"{value / size:{sign}.4g}{suffix}" if abs(value) > 1e-12 else "0"
    return words.replace("-", "\N{MINUS SIGN}")


def number(value: float, digits: int = 4) -> str:
    """A feature's value."""
    return f"{value:z,.0f}" if abs(value) >= 10**digits else f"{value:z.{digits}g}"


def period(days: float) -> str:
    """As in "the last two weeks", where one of a unit needs no number."""
    units = {"year": 365, "month": 30, "week": 7, "day": 1, "hour": 1 / 24, "minute": 1 / 1440}
    whole = (
        each for each in units.items() if days >= each[1] and round(days / each[1], 6) % 1 == 0
    )
    unit, length = next(whole, ("day", 1))
    count = number(days / length)
    return unit if count == "1" else f"{_SMALL.get(count, count)} {unit}s"


def time_span(days: float) -> str:
    words = period(days)
    return words if " " in words else f"{'an' if words == 'hour' else 'a'} {words}"
