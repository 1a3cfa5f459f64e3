import gc
import weakref

import numpy as np

from journeys.learners.replay_buffer import fill_buffer
from journeys.learners.table.clustering import fit_states
from journeys.learners.table.fit_table import table_model
from journeys.learners.workspace import Workspace
from journeys.pipeline.phases import with_learner
from journeys.progress import silent
from tests.jobs import steady_log


def buffer_of(jobs, log, **keys):
    decisions, config, encoder = jobs.read(log, **keys)
    return fill_buffer(decisions, config, encoder, np.random.default_rng(0))


def test_each_row_carries_its_profit_discount_and_propensity(jobs):
    log = steady_log(1, 3, reward=[1, 2, 4], ended=[0, 0, 1], propensity=[0.5, 0.25, 1])
    buffer = buffer_of(jobs, log, actions={"go": {"cost": 0.5}})
    assert buffer.profit.tolist() == [0.5, 1.5, 3.5]
    assert buffer.discount.tolist() == [0.9, 0.9, 0]
    assert buffer.next_state[:2].tolist() == [1, 2]
    assert buffer.decisions.propensity.tolist() == [0.5, 0.25, 1]
    assert buffer.returns(0.5).tolist() == [0.5 + 0.75 + 0.875]


def test_a_cut_off_row_borrows_a_move_and_keeps_its_own_attributes_and_limits(jobs):
    log = steady_log(2, 2, age=[40, 40, 15, 15]).head(3)  # the child has only a first step
    actions = {"go": {}, "wine": {"eligible": {"age": {"min": 18}, "step": {"min": 1}}}}
    buffer = buffer_of(jobs, log, numbers=["step", "age"], actions=actions)
    future = buffer.next_state[2]
    assert buffer.inputs.values[future].tolist() == [1, 15]
    assert buffer.allowed[future].tolist() == [True, False]


def test_equal_cut_off_rows_share_out_the_futures_of_their_like(jobs):
    log = steady_log(3000, 2, stage=lambda log: log.step * (1 + log.customer % 2))
    log = log[(log.step == 0) | (log.customer < 1000)].assign(ended=lambda log: log.step == 1)
    buffer = buffer_of(jobs, log, numbers=["stage"])
    futures = buffer.inputs.values[buffer.next_state[buffer.decisions.cut_off], 0]
    _, counts = np.unique(futures, return_counts=True)
    assert len(counts) == 2
    assert abs(counts[0] / counts.sum() - 0.5) < 0.08


def test_training_lets_go_of_the_buffer_at_once(jobs):
    """A reference cycle would keep a large log in memory beside its halves."""
    decisions, config, encoder = jobs.read(steady_log(20, 3), dqn={"steps": 25})
    rng = np.random.default_rng(0)
    buffer = fill_buffer(decisions, config, encoder, rng)
    table = table_model(buffer, fit_states(decisions, config, encoder, rng), config, 0)
    held = weakref.ref(buffer)
    gc.disable()
    try:
        with_learner(table, buffer, Workspace(jobs.folder), silent)
        del buffer
        assert held() is None
    finally:
        gc.enable()
