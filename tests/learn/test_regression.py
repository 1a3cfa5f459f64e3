import numpy as np
import pytest
from scipy.special import expit

from journeys.learn.regression.fit import Evidence, fit_regression
from journeys.learn.regression.search import choose
from journeys.learn.regression.shapes import Input

ROWS = 8000


@pytest.fixture
def evidence():
    rng, ones = np.random.default_rng(0), np.ones(ROWS)
    columns = {Input("now", feature): rng.normal(size=ROWS) for feature in range(12)}
    action = rng.integers(0, 3, ROWS)
    return Evidence(columns, {}, action, np.arange(ROWS), ones, ones, np.empty((3, 0)))


def test_it_finds_an_interaction_and_leaves_the_noise_out(evidence):
    rng, (x, z, *_) = np.random.default_rng(1), evidence.columns.values()
    truth = expit(-1 + 0.8 * x + (evidence.action == 2) * (z > 0.5))
    fitted = fit_regression("chance", evidence, 1.0 * (rng.random(ROWS) < truth), rng)
    assert {name.feature for name in fitted.shapes} == {0, 1}
    assert np.abs(fitted.forecast(evidence.columns, evidence.action)[:, 0] - truth).mean() < 0.02


def test_the_draws_spread_as_the_standard_error_of_a_mean(evidence):
    rng = np.random.default_rng(1)
    outcome = rng.normal(5.0 * evidence.action, 2)
    forecast = fit_regression("number", evidence, outcome, rng).forecast({}, np.arange(3))
    means = [outcome[evidence.action == action].mean() for action in range(3)]
    assert forecast[:, 0] == pytest.approx(means, abs=0.01)
    assert forecast[:, 1:].std(1).mean() == pytest.approx(2 / np.sqrt(ROWS / 3), rel=0.25)


def test_an_amount_is_a_mean_and_not_a_median(evidence):
    rng = np.random.default_rng(1)
    amounts = rng.lognormal(0, 1.5, ROWS)
    fitted = fit_regression("amount", evidence, amounts, rng)
    forecast = fitted.forecast(evidence.columns, evidence.action)[:, 0]
    assert forecast.mean() == pytest.approx(amounts.mean(), rel=0.02)


def test_a_term_enters_only_if_it_brings_its_price():
    # Apart from the level, they bring 3² = 9 and 2² = 4.
    chosen = choose(np.eye(3), np.array([0.0, 3, 2]), np.full(3, 5.0), 1, np.arange(3) == 0)
    assert chosen == [0, 1]


def test_of_two_terms_that_say_the_same_only_the_cheaper_stays():
    curvature = np.array([[1, 0, 0], [0, 1, 0.99], [0, 0.99, 1]])
    chosen = choose(curvature, np.array([0.0, 5, 5]), np.array([0.0, 9, 5]), 2, np.arange(3) == 0)
    assert chosen == [0, 2]
