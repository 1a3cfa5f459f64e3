"""Raw records in, action values out.

Loading a model and `best` need no pandas, so what does is imported where it is used.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from journeys.decisions.eligibility import allowed_actions
from journeys.decisions.encoder import LazyInputs
from journeys.decisions.parts import Catalogue
from journeys.errors import InputError, naming_arguments
from journeys.model.estimate import Choice, choose_with_parts, with_best_parts
from journeys.model.folder import load_model
from journeys.model.network import Network
from journeys.model.single_record import UNSURE, Shortcut
from journeys.model.trained import Model

if TYPE_CHECKING:
    import pandas as pd

    from journeys.io.column_spec import ColumnSpec
    from journeys.io.files import Events
    from journeys.io.raw_table import RawTable
    from journeys.io.times import Moment

_MANY_UNSEEN = 0.05  # of rows


class Scorer:
    """A trained model, ready to serve. Threads may share one."""

    def __init__(self, model: Model, ids: Sequence[str] = ()) -> None:
        """`ids` are the names that the customer column may have; by default, the model's."""
        self.model = model
        self.actions = list(model.config.actions)
        self.catalogue, data = Catalogue(model.config), model.config.data
        sources = [data.customers, data, *data.events] if data.events else [data]
        own = [source.customer for source in sources if source] + [data.roles.get("customer")]
        self.ids = list(ids or dict.fromkeys(filter(None, own)))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Loads a trained model, with neither torch nor pandas.

        Args:
            folder: The model folder.
        """
        return cls(load_model(Path(folder)))

    @naming_arguments
    def score(
        self, frame: pd.DataFrame, events: Events | None = None, at: Moment | None = None
    ) -> pd.DataFrame:
        """Gives `q_<action>`, `action`, any parts and `cautious` for each row, on the same index.

        Args:
            frame: Customers, with the model's features as raw columns.
            events: For a model from an event log: a table, or a list of them, to compute history
                from.
            at: The time that history is computed as of.
        """
        from journeys.io.raw_table import RawTable

        raw = RawTable.of(frame, self.column_spec(events, at), "the DataFrame")
        raw, ended = self.with_history(raw, events, at)
        network = self.model.estimator
        inputs = network.read_inputs if isinstance(network, Network) else None
        values, allowed = self.read(raw, inputs)
        return self._as_frame(raw, values, allowed, ended, frame.index)

    def best(self, record: Mapping[str, object]) -> str:
        """Gives the name of the best action for one customer.

        Args:
            record: The model's features by name, as raw values.
        """
        try:
            return self.actions[self._shortcut.best(record)]
        except UNSURE:
            return self.actions[self.choose(self.as_raw_table(record)).action[0]]

    def best_with_parts(self, record: Mapping[str, object]) -> dict[str, str | None]:
        """Gives `action`, and the value of each part; None where that action has no such part.

        Args:
            record: The model's features by name, as raw values.
        """
        try:
            choice, options = self._shortcut.in_full(record)
        except UNSURE:
            choice, options = self.choose_with_parts(*self.read(self.as_raw_table(record)))
        values = self.catalogue.values_of(options)
        return {"action": self.actions[choice.action[0]]} | {k: v[0] for k, v in values.items()}

    @cached_property
    def _shortcut(self) -> Shortcut:
        return Shortcut(self.model)

    def __reduce__(self) -> tuple[Any, ...]:
        """Sent to a worker, it leaves its caches behind."""
        return type(self), (self.model, self.ids)

    def as_raw_table(
        self, record: Mapping[str, object], events: Events | None = None, at: Moment | None = None
    ) -> RawTable:
        import pandas as pd

        from journeys.io.raw_table import RawTable

        frame = pd.DataFrame([dict(record)], dtype=object)
        return RawTable.of(frame, self.column_spec(events, at), "the record")

    def choose(self, raw: RawTable) -> Choice:
        return self.choose_with_parts(*self.read(raw))[0]

    def column_spec(self, events: Events | None, at: Moment | None) -> ColumnSpec:
        from journeys.io.column_spec import ColumnSpec

        config = self.model.config
        if (events is None) != (at is None):
            raise InputError("History needs both the events and a time. Give --events and --at.")
        if events is not None and not config.data.events:
            raise InputError("This model learned from a decision table. Leave --events out.")
        required, derived = config.state_columns, config.features.derived
        if events is not None:
            required = {
                name: key
                for name, key in required.items()
                if name not in (*derived, *config.features.running)
            }
        cure = "It comes from events: give --events and --at."
        return ColumnSpec(
            required,
            optional=[*self.ids, *config.features.running, *filter(None, [config.data.allowed])],
            numbers=config.features.numbers,
            cures=dict.fromkeys(derived, cure),
        )

    def read(
        self, raw: RawTable, inputs: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features, and which of the catalogue's actions and options are allowed."""
        config = self.model.config
        raw = replace(raw, usual_decimal=config.data.decimal)
        allowed = allowed_actions(raw, config, self.catalogue.width)
        return self.model.encoder.read(raw, inputs), allowed

    def choose_with_parts(
        self, values: np.ndarray, allowed: np.ndarray
    ) -> tuple[Choice, np.ndarray]:
        model, inputs = self.model, LazyInputs(self.model.encoder, values)
        estimate = model.estimator.estimate(inputs)
        choice, options = choose_with_parts(estimate, allowed, self.catalogue)
        if model.in_profit is not model:
            best = with_best_parts(estimate, allowed, self.catalogue)[1]
            profit = self.catalogue.total(model.in_profit.estimator.estimate(inputs).q, best)
            choice = choice.showing(profit)
        return choice._replace(q=model.bounded(choice.q)), options

    def with_history(
        self, raw: RawTable, events: Events | None, at: Moment | None
    ) -> tuple[RawTable, np.ndarray]:
        """The raw table with features from any events, and who has ended."""
        from journeys.model.event_features import with_histories

        [found] = with_histories(self.model.config, self.ids, [raw], events, at, notes=[])
        return found

    def score_raw_table(
        self, raw: RawTable, ended: np.ndarray
    ) -> tuple[pd.DataFrame, dict[str, float]]:
        """The scores, and what the encoder counts as unseen in these rows."""
        import pandas as pd

        values, allowed = self.read(raw)
        scores = self._as_frame(raw, values, allowed, ended, pd.RangeIndex(raw.rows))
        return scores, self.model.encoder.unseen(values)

    def _as_frame(
        self,
        raw: RawTable,
        values: np.ndarray,
        allowed: np.ndarray,
        ended: np.ndarray,
        index: pd.Index,
    ) -> pd.DataFrame:
        import pandas as pd

        from journeys.io.ids import id_column
        from journeys.model.scores import scores_table

        allowed[ended] = False
        choice, options = self.choose_with_parts(values, allowed)
        choice.cautious[ended] = False
        scores = scores_table(choice, self.actions, raw, id_column(raw, self.ids), index)
        for name, chosen in self.catalogue.values_of(options).items():
            scores.insert(scores.shape[1] - 1, name, pd.array(chosen, "str"))
        return scores

    def notes_on(self, unseen: Mapping[str, float], rows: int) -> list[str]:
        """`unseen` is what the encoder counted in so many rows."""
        faults = {
            code.name: f"outside {code.low:g} to {code.high:g}, and was clipped to that range"
            for code in self.model.encoder.numbers
        }
        return [
            f"In {count / rows:.0%} of rows, {name!r} is "
            f"{faults.get(name, 'blank or a category that the model does not know')}."
            for name, count in unseen.items()
            if count > _MANY_UNSEEN * rows
        ]
