"""What the dynamics model makes of a ledger's old decisions, whose weight has faded."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from journeys.config import validated
from journeys.decisions.encoder import Encoder
from journeys.decisions.table import read_decisions, spec_for_training
from journeys.io.raw_table import RawTable
from journeys.learners.dqn.dynamics.targets import expected_targets
from journeys.learners.dqn.dynamics.training_rows import TrainingRows
from journeys.learners.replay_buffer import fill_buffer
from journeys.progress import silent


@pytest.mark.parametrize(("weight", "is_thin", "step"), [(0.004, True, -1), (1, False, 0.2)])
def test_faded_rows_give_no_support_and_do_not_say_where_customers_go(weight, is_thin, step):
    """For 3,000 old customers `x` rose by 1, and some got `b`. For 1,000 new ones it falls by 1."""
    rng, customer = np.random.default_rng(0), np.arange(8000) // 2
    is_old, time = customer < 3000, np.arange(8000) % 2
    log = pd.DataFrame({"customer": customer, "time": time, "reward": 1.0, "ended": time == 1})
    log["x"] = rng.integers(2, 8, 4000)[customer] + time * np.where(is_old, 1, -1)
    log["action"] = np.where(is_old & (rng.random(8000) < 0.5), "b", "a")
    data = {name: name for name in ("customer", "time", "action", "reward", "ended")}
    keys = {"features": {"numbers": ["x"]}, "actions": {"a": {}, "b": {}}, "default_action": "a"}
    config = validated({"data": {"decisions": "log.csv", **data}, **keys}, "")
    raw = RawTable.of(log, spec_for_training(config), "log")
    encoder = Encoder.fit(config.features, raw)
    decisions = read_decisions(raw, config, encoder)
    weights = np.where(is_old[decisions.source_row], weight, 1.0)
    buffer = fill_buffer(replace(decisions, weight=weights), config, encoder, rng)

    model = expected_targets(TrainingRows.of(buffer, config, 1), encoder, config, 0, silent)
    now, after = (
        encoder.codes[0].decode(states.inputs.T) for states in (model.states, model.next_states)
    )
    inside = (now > 2.5) & (now < 6.5)
    assert model.thin[inside, 1].all() == is_thin
    steps = model.carry[:, :, 0] * (after[model.target[:, :, 0]] - now)
    found = steps[:, inside].sum() / model.carry[:, inside, 0].sum()
    assert found == pytest.approx(step, abs=0.15)
