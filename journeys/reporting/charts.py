"""Lines over time and the budget curve, laid out for the page's inline SVG."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from journeys.evaluation.budget_curve import Curve
from journeys.reporting.figures import brief

# Okabe and Ito's, which stay apart for colour-blind readers; rarer series are grey.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8a900", "#5b3f8c")
GREY, PALE = "#9aa3ad", "#d5dae0"
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 860, 10, 190  # in a view of 900 by 215
_LABELS = 6


class Line(NamedTuple):
    name: str
    colour: str
    points: str


class Chart(NamedTuple):
    title: str
    lines: list[Line]
    levels: list[tuple[float, str]]
    labels: list[tuple[float, str]]


def chart(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float | None]]) -> Chart:
    """Each series has a value for each label, or NaN. The first ones get the colours."""
    values = np.array(list(series.values()), float).reshape(len(series), len(labels))
    known = np.append(values[np.isfinite(values)], 0)
    levels = np.asarray(MaxNLocator(4).tick_values(known.min(), known.max() + (not known.any())))
    across = np.linspace(_LEFT, _RIGHT, len(labels)).round(1)

    def down(heights: np.ndarray) -> list[float]:
        return list(np.interp(heights, levels[[0, -1]], [_BOTTOM, _TOP]).round(1))

    lines = []
    for position, (name, row) in enumerate(zip(series, values, strict=True)):
        points = [f"{x},{y}" for x, y in zip(across, down(row), strict=True) if np.isfinite(y)]
        colour = COLOURS[position] if position < len(COLOURS) else GREY
        lines.append(Line(name, colour, " ".join(points[:1] + points)))  # a lone point is a dot
    shown = np.unique(np.linspace(0, len(labels) - 1, min(_LABELS, len(labels))).round()).astype(
        int
    )
    return Chart(
        title,
        lines,
        [(float(y), f"{level:z,.4g}") for y, level in zip(down(levels), levels, strict=True)],
        [(across.item(position), labels[position]) for position in shown],
    )


class Plot(NamedTuple):
    """Places are percentages from the top left, so that it fits any width."""

    band: str
    line: str
    dots: list[list[float]]
    today: list[float]
    levels: list[tuple[float, str]]
    ticks: list[tuple[float, str]]


def budget_plot(curve: Curve, times: float) -> Plot | None:
    """Of the points that are not withheld, with all amounts multiplied so many `times`."""
    known = [
        (each.budget.estimate, *each.lift) for each in curve.points if each.budget and each.lift
    ]
    if len(known) < 2:
        return None
    budget, lift, low, high = times * np.array(sorted(known)).T
    today = times * curve.logged_budget
    ticks, levels = (
        np.asarray(
            MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(
                min(each), max(each) + (not np.ptp(each))
            )
        )
        for each in ([0, today, *budget], [0, *low, *high])
    )

    def places(across: np.ndarray, up: np.ndarray) -> np.ndarray:
        x, y = np.interp(across, ticks[[0, -1]], [0, 100]), np.interp(up, levels[[0, -1]], [100, 0])
        return np.column_stack([x, y]).round(2)

    def path(points: np.ndarray) -> str:
        return " ".join(f"{x},{y}" for x, y in points)

    return Plot(
        path(np.vstack([places(budget, low), places(budget, high)[::-1]])),
        path(dots := places(budget, lift)),
        dots.tolist(),
        places(np.array([today]), np.zeros(1))[0].tolist(),
        [
            (y, brief(at, "+"))
            for (_, y), at in zip(places(levels, levels).tolist(), levels, strict=True)
        ],
        [(x, brief(at)) for (x, _), at in zip(places(ticks, ticks).tolist(), ticks, strict=True)],
    )
