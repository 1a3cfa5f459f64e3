"""`journeys start`: a model that knows the customers, and nothing of the actions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from journeys.config import Config, Timing, load_config
from journeys.config.source import ConfigSource
from journeys.decisions.encoder import Encoder, LazyInputs
from journeys.decisions.parts import Catalogue
from journeys.errors import InputError
from journeys.events.survey import survey
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import Table as Source, read_raw_table
from journeys.io.ids import check_ids
from journeys.io.raw_table import RawTable
from journeys.learners.table.clustering import find_states
from journeys.learners.workspace import workspace_for
from journeys.model.event_features import with_histories
from journeys.model.folder import MANIFEST, load_model, publish, save_model
from journeys.model.origin import refuse_learned
from journeys.model.q_table import Table
from journeys.model.trained import Model
from journeys.monitoring.matured import outcome_window


def start(
    path: ConfigSource,
    customers: Source,
    out: Path,
    seed: int,
    timing: Timing,
    past_profit: Sequence[str],
) -> tuple[Model, list[str], np.ndarray]:
    """Also gives notes on any events, and the columns of `past_profit`. [customers, columns]"""
    written = config = load_config(path)
    if config.data.decisions or config.data.world:
        raise InputError(
            f"{path}: for a cold start, `data` holds only `customer` and `outcome_window`, or "
            "describes `events`. With a log to learn from, use `journeys train`."
        )
    outcome_window(config, f"In {path}, add `outcome_window` under `data`.")
    refuse_learned(out)
    if (out / MANIFEST).exists() and load_model(out).table.visits.any():
        raise InputError(
            f"{out} holds a model that has learned, and would be lost. Choose another --out."
        )
    exports = survey(config, path) if config.data.events else None
    config, data = exports.config if exports else config, config.data
    sources = filter(None, [data.customers, data, *data.events])
    ids = next(each.customer for each in sources if each.customer)
    required = config.state_columns | config.policy.columns | {ids: "data.customer"}
    required = dict.fromkeys(past_profit, "--past-profit") | required
    required = {name: key for name, key in required.items() if name not in config.features.derived}
    reading = timing.within(data.customers.within(data) if data.customers else data)
    spec = ColumnSpec(required, numbers=[*config.features.numbers, *past_profit])
    raw = read_raw_table(customers, spec, reading)
    if not raw.rows:
        raise InputError(f"{raw.source} has a header and no customers. Export it again.")
    check_ids(raw, ids)
    if exports:
        [(raw, ended)] = with_histories(config, [ids], [raw], exports.tables, exports.at, [])
        raw = raw if ended.all() else raw.take(~ended)
    past = np.reshape([raw.numbers(name) for name in past_profit], (len(past_profit), raw.rows)).T

    clustered = config.table.features or _to_cluster(config, written)
    encoder = _first_encoder(config, raw, clustered)
    inputs = LazyInputs(encoder, encoder.read(raw))
    features = np.isin(config.features.names, clustered)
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
    return model, exports.notes if exports else [], past


def _to_cluster(config: Config, written: Config) -> list[str]:
    """Nothing has yet shown which features marketing can change, so it is all but the memory.

    That grows with every send, and would carry all customers away from the first week's states.
    """
    history = (config.features.history or {}).items() if written.derives_history else ()
    memory = {name for name, each in history if each.half_life or each.days_since_first}
    return [name for name in config.features.names if name not in memory]


def _first_encoder(config: Config, raw: RawTable, clustered: Sequence[str]) -> Encoder:
    """One day says little of the values to come: a number may still be 0, or blank, for all."""
    encoder, numbers = Encoder.fit(config.features, raw), []
    free = (config.features.history or {}).keys() - set(clustered)
    for code in encoder.numbers:
        has_blanks = bool(np.isnan(code.read(raw)).any())
        changes = {"provisional": code.name in free, "flags_missing": has_blanks}
        numbers.append(code.model_copy(update=changes))
    return Encoder(numbers=tuple(numbers), categories=encoder.categories)
