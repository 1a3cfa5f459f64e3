"""Raw records in, action values out."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from journeys.config import Reading
from journeys.data.eligibility import combined, read_limits
from journeys.data.files import read_sheet
from journeys.data.sheet import Sheet, Wanted
from journeys.model.estimate import Choice, choose
from journeys.model.folder import Model, load_model

_ROWS_AT_ONCE = 50_000


class Scorer:
    """A trained model, ready to serve. It holds no state, so threads may share one."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.actions = list(model.config.actions)
        data = model.config.data
        self._wanted = Wanted(
            model.config.state_columns,
            optional=[name for name in (data.customer, data.allowed) if name],
            numbers=model.config.features.numbers,
        )

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        return cls(load_model(Path(folder)))

    def score(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A row for each of the frame's, on its index: `q_<action>`, `action` and `cautious`."""
        return self._scores(Sheet.of(frame, self._wanted, "the DataFrame")).set_axis(frame.index)

    def score_file(self, path: Path, reading: Reading | None = None) -> pd.DataFrame:
        return self._scores(read_sheet(path, self._wanted, reading or Reading(), keep_empty=True))

    def best(self, record: Mapping[str, object]) -> str:
        """The name of the action for one raw record."""
        frame = pd.DataFrame([dict(record)], dtype=object)
        choice = self.choose(Sheet.of(frame, self._wanted, "the record"))
        return self.actions[choice.action[0]]

    def choose(self, sheet: Sheet) -> Choice:
        config, encoder = self.model.config, self.model.encoder
        values = encoder.read(sheet)
        allowed = combined(read_limits(sheet, config), sheet.rows, len(self.actions))
        parts = []
        for start in range(0, max(sheet.rows, 1), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            estimate = self.model.estimator.estimate(encoder.encode(values[rows]))
            parts.append(choose(estimate, allowed[rows], config.default_index))
        return Choice(*map(np.concatenate, zip(*parts, strict=True)))

    def _scores(self, sheet: Sheet) -> pd.DataFrame:
        choice = self.choose(sheet)
        scores = pd.DataFrame(choice.q, columns=[f"q_{name}" for name in self.actions])
        scores["action"] = np.array(self.actions, object)[choice.action]
        scores["cautious"] = choice.cautious
        if (customer := self.model.config.data.customer) and customer in sheet.columns:
            scores.insert(0, customer, sheet.columns[customer].array)
        return scores
