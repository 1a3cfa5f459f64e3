"""The first model of every run: the Q-table, filled from the replay buffer."""

from dataclasses import replace
from functools import partial

import numpy as np

from journeys.config import Config
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.learners.table.q_learning import replay
from journeys.learners.tensorboard import TensorBoardLogger
from journeys.maths.samples import some_rows
from journeys.model.q_table import States
from journeys.model.trained import Model


def table_model(
    buffer: ReplayBuffer,
    states: States,
    config: Config,
    seed: int,
    tb_logger: TensorBoardLogger | None = None,
) -> Model:
    bounds = None if config.table.reward == "uplift" else buffer.value_bounds(config.costs)
    state = states.of(buffer.inputs)
    buffer, settled = buffer.without_date_effects(state), partial(replay, state=state)
    table = (
        settled(buffer, states, config, tb_logger.sweep)
        if tb_logger
        else settled(buffer, states, config)
    )
    one_step = None
    if config.discount > 0:
        one_step = settled(replace(buffer, discount=np.zeros(len(buffer))), states, config)
    if tb_logger:
        rows = some_rows(len(buffer), min(20_000, 2_000_000 // len(config.actions)))
        tb_logger.choices("table", buffer.some_states(rows, config).choice(table), 0)
        tb_logger.heat_map(table)
    fingerprint = buffer.decisions.fingerprint()
    return Model(
        config, buffer.inputs.encoder, table, None, fingerprint, seed, {}, one_step, bounds
    )
