"""From the variant that each customer drew to the values of its parts, with their propensity.

Within a variant, exploration's part of the probability is spread evenly over the allowed
combinations. The rest is the model's: it takes each part's best value or, with posterior sampling,
draws each part's on its own.
"""

from collections.abc import Sequence

import numpy as np
from pydantic_core import to_json

from journeys.config import Config
from journeys.config.policy import Column
from journeys.decisions.logged_parts import positions_in
from journeys.decisions.parts import NO_OPTION, Catalogue
from journeys.errors import InputError, quoted
from journeys.io.raw_table import RawTable
from journeys.maths.exploration import pick
from journeys.maths.thompson import gumbel_thompson
from journeys.serving.budgets import amounts_of
from journeys.serving.ledger.entries import Sent
from journeys.serving.timetable import next_time
from journeys.serving.variants import Variants, among_open

_BELOW_ONE = np.nextafter(1.0, 0)


def draw_options(
    variants: Variants,
    variant: np.ndarray,
    allowed: np.ndarray,
    scores: np.ndarray,
    spreads: np.ndarray | None,
    shares: tuple[np.ndarray, np.ndarray],
    uniform: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The options, [n, the most parts], and the probability of each whole combination.

    The model goes by the `scores` of the catalogue's columns, and is greedy without `spreads`.
    `shares` are the probability that each row's variant had, and exploration's claim to it.
    """
    whole, even = shares[0], np.minimum(*shares)
    size = variants.sizes(allowed)[np.arange(len(variant)), variant]
    # One number settles all: whether to explore, and then each part by what is left of it.
    explores = (at := uniform * whole) < even
    place = np.minimum((at * size / np.where(explores, even, 1)).astype(int), size - 1)
    left = (at - even) / np.where(whole > even, whole - even, 1)
    options, modelled = np.full((len(variant), variants.most_parts), -1), np.ones(len(variant))
    for turn, rows, menu in variants.menus_in_turn(variant):
        columns, is_open = variants.source[menu], allowed[rows, menu]
        cells, each = (rows[:, None], columns), np.arange(len(rows))
        ranked = among_open(scores[cells], is_open)
        if spreads is None:
            chances = 1.0 * (np.arange(len(columns)) == ranked.argmax(1, keepdims=True))
        else:
            chances = gumbel_thompson(ranked, spreads[cells])[0]
        so_far, lot = is_open.cumsum(1), left[rows].clip(0, _BELOW_ONE)
        place[rows], digit = np.divmod(place[rows], so_far[:, -1])
        picked = np.where(explores[rows], (so_far > digit[:, None]).argmax(1), pick(chances, lot))
        own = chances[each, picked]
        left[rows] = (lot - chances.cumsum(1)[each, picked] + own) / own.clip(min=1e-300)
        options[rows, turn], modelled[rows] = columns[picked], modelled[rows] * own
    with_model = whole * modelled - even * (modelled - 1 / size)
    return options, np.where(modelled > 0, with_model, even / size)


def as_sent(action: str, parts: dict[str, str], config: Config) -> Sent:
    cost, redemption = amounts_of(action, parts, config)
    return Sent(action, cost, to_json(parts).decode() if parts else None, redemption or None)


def send_times(clocks: Sequence[str | None], zones: Sequence[str], at: int) -> list[int | None]:
    pairs = list(zip(clocks, zones, strict=True))
    moments = {(clock, zone): next_time(at, clock, zone) for clock, zone in set(pairs) if clock}
    return [moments.get(pair) for pair in pairs]  # type: ignore[arg-type]


def usual_options(
    raw: RawTable, config: Config, catalogue: Catalogue, action: np.ndarray
) -> np.ndarray:
    """The values that business as usual gives each row's usual action. [rows, P]"""
    options = np.full((raw.rows, len(catalogue.parts)), NO_OPTION, np.int16)
    for number, part in enumerate(catalogue.parts):
        if not (mine := action == part.action).any():
            continue
        source, name = config.policy.usual_parts.get(part.name), catalogue.keys[part.action][0]
        if isinstance(source, Column):
            texts = raw.coded(source.column)
            found = np.array(positions_in(part.values, texts.categories), int)[texts.codes]
            problem = f"is not under `actions.{name}.parts.{part.name}`. Correct it."
            raw.refuse(mine & (found < 0), source.column, problem)
            options[mine, number] = part.columns.start + found[mine]
        elif source in part.values:
            options[mine, number] = part.columns.start + part.values.index(source)
        else:
            raise InputError(
                f"{raw.place(int(mine.argmax()))}: the usual action {quoted(name)} has the part "
                f"{quoted(part.name)}. Give one of its values under `policy.usual_parts`."
            )
    if (options >= 0).any() and (barred := catalogue.variant_of(action, options) < 0).any():
        row = int(barred.argmax())
        raise InputError(
            f"{raw.place(row)}: `forbidden` rules out the usual action, "
            f"{catalogue.described(action[row], options[row])}. Correct `policy.usual_parts`, or "
            "its columns."
        )
    return options
