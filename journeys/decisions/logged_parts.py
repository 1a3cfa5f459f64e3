"""The parts that each logged decision was sent with, and their propensity."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from journeys.config.actions import clock_time
from journeys.decisions.parts import NO_OPTION, Catalogue
from journeys.errors import InputError, quoted, suggestion
from journeys.io.names import Lookup
from journeys.io.raw_table import RawTable


@dataclass(frozen=True)
class LoggedParts:
    catalogue: Catalogue
    options: np.ndarray  # [rows, P]
    joint: np.ndarray  # [rows] the logged propensity of an action with its parts; else NaN

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.catalogue, self.options[rows], self.joint[rows])

    def shares(self, weights: np.ndarray, within: np.ndarray) -> np.ndarray:
        """Each logged option's share of the weights of its part's open ones; 1 with no such part.

        [K], [rows, K] -> [rows, P]
        """
        shares = np.ones(self.options.shape)
        for number, part in enumerate(self.catalogue.parts):
            rows = np.flatnonzero(self.options[:, number] >= 0)
            option = self.options[rows, number]
            total = within[rows, part.columns] @ weights[part.columns]
            shares[rows, number] = within[rows, option] * weights[option] / total.clip(min=1e-300)
        return shares


def read_options(raw: RawTable, catalogue: Catalogue, action: np.ndarray) -> np.ndarray:
    """A part's column is read only where the action has that part. [rows, P]"""
    options = np.full((raw.rows, len(catalogue.parts)), NO_OPTION, np.int16)
    for number, part in enumerate(catalogue.parts):
        mine, texts = action == part.action, raw.coded(part.name)
        found = np.array(positions_in(part.values, texts.categories), int)[texts.codes]
        if (unknown := mine & (found < 0)).any():
            code, key = texts.codes[unknown.argmax()], catalogue.keys[part.action][0]
            text = texts.categories[code]
            cure = f"Add it there, or correct the log. {suggestion(text, part.values)}"
            raw.refuse(
                unknown & (texts.codes == code),
                part.name,
                f"is not under `actions.{key}.parts.{part.name}`. "
                + (cure if text else f"Every {quoted(key)} needs one of its values."),
            )
        options[mine, number] = part.columns.start + found[mine]
    if catalogue.parts and (forbidden := catalogue.variant_of(action, options) < 0).any():
        row = int(forbidden.argmax())
        raise InputError(
            f"{raw.place(row)}: {catalogue.described(action[row], options[row])} is outside the "
            "catalogue, since `forbidden` rules it out. Remove that rule or those rows."
        )
    return options


def positions_in(values: Sequence[str], texts: Sequence[str]) -> list[int]:
    """Each text's place among a part's values, or -1. 8:00 and 08:00:00 are 08:00."""
    lookup = Lookup([clock_time(value) or value for value in values])
    return [lookup.find(clock_time(text) or text) for text in texts]
