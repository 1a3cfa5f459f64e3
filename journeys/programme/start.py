"""`journeys start`: a model that knows the customers, and nothing of the actions."""

from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from journeys.config import Timing, load_config
from journeys.config.source import ConfigSource
from journeys.decisions.encoder import Encoder, LazyInputs
from journeys.decisions.parts import Catalogue
from journeys.errors import InputError
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import Table as Source, read_raw_table
from journeys.io.ids import check_ids
from journeys.learners.table.clustering import find_states
from journeys.learners.workspace import workspace_for
from journeys.model.folder import MANIFEST, Model, load_model, publish, save_model
from journeys.model.origin import refuse_learned
from journeys.model.q_table import Table


def start(path: ConfigSource, customers: Source, out: Path, seed: int, timing: Timing) -> Model:
    config = load_config(path)
    if not config.data.is_programme:
        raise InputError(
            f"{path}: for a cold start, `data` holds only `customer` and `outcome_window`. With a "
            "log to learn from, use `journeys train`."
        )
    refuse_learned(out)
    if (out / MANIFEST).exists() and load_model(out).table.visits.any():
        raise InputError(
            f"{out} holds a model that has learned, and would be lost. Choose another --out."
        )
    required = (
        config.state_columns | config.policy.columns | {str(config.data.customer): "data.customer"}
    )
    reading = timing.within(config.data)
    raw = read_raw_table(customers, ColumnSpec(required, numbers=config.features.numbers), reading)
    if not raw.rows:
        raise InputError(f"{raw.source} has a header and no customers. Export it again.")
    check_ids(raw, str(config.data.customer))

    encoder = Encoder.fit(config.features, raw)
    inputs = LazyInputs(encoder, encoder.read(raw))
    # Nothing has yet shown which features marketing can change.
    features = np.isin(config.features.names, config.table.features or config.features.names)
    with threadpool_limits(1):
        states = find_states(inputs, features, features, config, np.random.default_rng(seed))
    shape = len(states), len(config.actions)
    table = Table(states, np.full(shape, np.nan), np.zeros(shape), np.zeros(shape, np.int64))
    catalogue = Catalogue(config)
    table = table.for_actions(np.full(catalogue.width, -1), catalogue.owner[catalogue.actions :])
    model = Model(config, encoder, table, None, "", seed, {}, from_ledger=True)
    with workspace_for(out.resolve()) as workspace:
        save_model(model, workspace.draft)
        publish(workspace.draft, out.resolve())
    return model
