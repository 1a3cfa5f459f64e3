"""From the variant that each customer drew to the values of its parts, with their propensity.

Within a variant, exploration's part of the probability is spread evenly over the allowed
combinations, and the rest goes to the best one.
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
from journeys.serving.budgets import amounts_of
from journeys.serving.ledger.entries import Sent
from journeys.serving.timetable import next_time
from journeys.serving.variants import Variants


def draw_options(
    variants: Variants,
    variant: np.ndarray,
    allowed: np.ndarray,
    best: np.ndarray,
    shares: tuple[np.ndarray, np.ndarray],
    uniform: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The options, and the probability of each whole combination.

    `shares` are the probability that each row's variant had, and exploration's claim to it.
    """
    whole, even = shares[0], np.minimum(*shares)
    size = variants.sizes(allowed)[np.arange(len(variant)), variant]
    explores = np.flatnonzero(uniform * whole < even)
    place = (uniform * whole * size)[explores] / even[explores]
    place = np.minimum(place.astype(int), size[explores] - 1)
    greedy = variants.options_of(variant, best)
    options = greedy.copy()
    options[explores] = variants.drawn(variant[explores], allowed[explores], place)
    propensity = np.where((options == greedy).all(1), whole - even * (1 - 1 / size), even / size)
    return options, propensity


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
