import numpy as np
import pytest

from journeys.learners.table import pooling
from journeys.learners.table.pooling import noise_by_state, pooled_values


def test_worked_values(monkeypatch):
    # Within states the values vary by 2 on average, so `between` is 1, as is each cell's noise.
    monkeypatch.setattr(pooling, "_BETWEEN", [0.5])
    monkeypatch.setattr(pooling, "_VAGUE", 1e9)
    q = np.array([[10, 14, np.nan], [0, 0, np.nan], [np.nan] * 3])
    values, variance = pooled_values(q, np.ones(q.shape))
    # The second action gains 2 in all, and each state keeps half of its own departure from that.
    assert values[:2, :2] == pytest.approx(np.array([[10.5, 13.5], [-0.5, 0.5]]))
    assert variance[:2, :2] == pytest.approx(0.5 + 0.25 * 0.5)
    assert np.isnan(values).tolist() == np.isnan(q).tolist()


def test_a_cell_that_was_never_visited_gets_the_actions_effect_elsewhere():
    q = np.array([[1, 3], [5, 7], [2, 4], [20, np.nan]])
    values, variance = pooled_values(q, np.full(q.shape, 1e-6))
    assert values[3] == pytest.approx([20, 22], abs=1e-3)
    assert variance[3, 1] > variance[2, 1]


@pytest.mark.parametrize(("differ", "least"), [(0, 0.97), (10, 0.9)])
def test_it_drops_noise_and_keeps_what_really_differs_by_state(differ, least):
    rng = np.random.default_rng(0)
    truth = np.array([0, 0, 1, 0]) + differ * rng.normal(size=(60, 4))
    q = truth + rng.normal(size=truth.shape) + 50 * rng.normal(size=(60, 1))
    values = pooled_values(q, np.ones(q.shape))[0]
    assert np.mean(values.argmax(1) == truth.argmax(1)) >= least
    assert differ or np.mean(q.argmax(1) == truth.argmax(1)) < 0.7  # the control


def test_a_state_whose_few_customers_bought_nothing_is_not_taken_to_be_sure():
    state, errors = np.repeat([0, 1], 51), np.append(np.zeros(51), [*[2, -2] * 25, 0])
    assert noise_by_state(state, errors, np.array([[51], [51]])) == pytest.approx([1, 3])
