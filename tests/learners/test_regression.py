import numpy as np
import pytest
from scipy.special import expit

from journeys.learners.dqn.regression.basis import Basis
from journeys.learners.dqn.regression.glm import fit_regression
from journeys.learners.dqn.regression.rows import AMOUNT, NUMBER, PROBABILITY, Layout, Rows
from journeys.learners.dqn.regression.shrinkage import kept_shares, prior_counts
from journeys.learners.dqn.regression.terms import Hessian, Traits

WIDTH = 20


def fitted(family, y_of, rows=20_000, dates=1, searches=True):
    """Mail, which is action 1, goes out on the later dates."""
    rng = np.random.default_rng(1)
    x, date = rng.normal(size=(WIDTH, rows)).astype(np.float32), rng.integers(dates, size=rows)
    mail = 1 * (rng.random(rows) < (0.1 + 0.2 * date if dates > 1 else 0.5))
    x, date, mail = (each[..., np.argsort(mail)] for each in (x, date, mail))
    layout = Layout(np.arange(WIDTH), np.ones(WIDTH, bool), np.zeros(WIDTH, bool))
    data = Rows(
        x, layout, mail, np.arange(rows), date, np.ones(rows, np.float32), np.empty((rows, 0))
    )
    traits = Traits.of(np.empty((2, 0)), 0, np.bincount(mail))
    y = y_of(x, mail, date, rng) * 1.0
    return fit_regression(family, data, y, traits, rng, searches=searches)


def at(*customers):
    return np.array([np.pad(each, (0, WIDTH - len(each))) for each in customers], np.float32).T


def test_it_keeps_the_true_slopes_and_gives_busy_dates_no_credit():
    def y(x, mail, date, rng):
        return 0.8 * x[0] + 0.5 * mail * x[1] + 0.5 * (date - 2) + rng.normal(size=len(mail))

    regression = fitted(NUMBER, y, dates=5)
    none, mail = regression.forecast(at([0], [1], [0, 1]), draws=True).swapaxes(0, 1)
    assert none[:, 0] == pytest.approx([0, 0.8, 0], abs=0.04)
    assert (mail - none)[:, 0] == pytest.approx([0, 0, 0.5], abs=0.04)
    assert (mail - none)[0].std() == pytest.approx(1 / np.sqrt(20_000 * 0.17), rel=0.5)
    assert np.flatnonzero(regression.evidence > 0.5).tolist() == [0, 1]
    assert regression.trees is None


def test_a_rare_outcome_converges():
    def y(x, mail, date, rng):
        return rng.random(len(mail)) < expit(0.8 * x[0] + 0.5 * (date - 2) - 4)

    expected = expit(np.array([[-4], [-2.4]]) + 0.5 * (np.arange(5) - 2)).mean(1)
    found = fitted(PROBABILITY, y, dates=5).forecast(at([0], [2]))[:, 0, 0]
    assert found == pytest.approx(expected, rel=0.2)


def test_an_amount_is_a_mean_and_not_a_median():
    regression = fitted(AMOUNT, lambda x, mail, _, rng: rng.lognormal(0.3 * mail, 1))
    assert regression.forecast(at([0]))[0, :, 0] == pytest.approx(np.exp([0.5, 0.8]), rel=0.05)


@pytest.mark.parametrize(("searches", "expected"), [(True, 0.3), (False, 0)])
def test_two_columns_that_matter_only_together_need_the_search(searches, expected):
    def y(x, mail, _, rng):
        return 0.3 * mail * x[0] * x[1] + rng.normal(size=len(mail))

    none, mail = fitted(NUMBER, y, searches=searches).forecast(at([1, 1], [1, -1]))[..., 0].T
    assert mail - none == pytest.approx([expected, -expected], abs=0.08)


def test_many_weak_effects_are_kept_though_none_is_clear():
    """Each slope is two standard errors, so a test of each would drop half or more."""
    slopes = np.resize([0.03, -0.03], WIDTH)
    regression = fitted(
        NUMBER, lambda x, mail, _, rng: mail * (slopes @ x) + rng.normal(0, 1.1, len(mail))
    )
    x = np.random.default_rng(0).normal(size=(WIDTH, 1000)).astype(np.float32)
    none, mail = regression.forecast(x)[..., 0].T
    assert np.corrcoef(mail - none, slopes @ x)[0, 1] > 0.75


def test_trees_take_up_a_box_that_products_cannot_make():
    def box(x):
        return (np.abs(x[:4]) < 1.2).all(0)

    regression = fitted(NUMBER, lambda x, mail, _, rng: 2 * box(x) + rng.normal(size=len(mail)))
    x = np.random.default_rng(0).normal(size=(WIDTH, 1000)).astype(np.float32)
    with_trees, without = (regression.forecast(x, draws=each)[:, 0, 0] for each in (False, True))
    assert np.std(with_trees - 2 * box(x)) < 0.8 * np.std(without - 2 * box(x))


def test_the_share_kept_under_one_known_variance_is_the_ridges():
    counts = np.eye(1, len(prior_counts(0)), 12)  # only the largest variance, 64
    shares = kept_shares(
        np.ones(2), np.array([1 / 64, 3 / 64]), np.arange(2), np.zeros(2, int), counts
    )
    assert shares == pytest.approx([0.5, 0.75])


def test_one_estimate_is_noise_among_nulls_and_real_among_its_like():
    def share(others):
        estimates, each = np.append(0.2, others), np.arange(201)
        return kept_shares(estimates, np.full(201, 100), each, 0 * each, prior_counts(4)[None])[0]

    noise = np.random.default_rng(0).normal(size=200)
    assert share(0.1 * noise) < 0.1
    assert share(np.sqrt(0.01 + 0.064) * noise) == pytest.approx(6.4 / 7.4, abs=0.08)


def test_the_hessian_is_that_of_the_terms_written_out():
    rng, action = np.random.default_rng(0), np.arange(60) % 4
    traits = Traits.of(np.array([[0], [1], [1], [0.5]]), 0, np.bincount(action))
    x, date = np.column_stack([np.ones(60), rng.normal(size=(60, 2))]), np.eye(3)[np.arange(60) % 3]
    slopes = (x[:, :, None] * traits.table[action][:, None]).reshape(60, -1)
    design = np.hstack([np.eye(4)[action], slopes])
    gram = np.array([x[action == each].T @ x[action == each] for each in range(4)])
    hessian = Hessian(traits, gram, crossed := design.T @ date, date.sum(0) + 1)
    expected, terms = design.T @ design - crossed @ crossed.T / 21, np.array([1, 3, 4, 9, 14])
    assert hessian.columns(terms) == pytest.approx(expected[:, terms], abs=1e-6)
    assert hessian.diagonal() == pytest.approx(expected.diagonal(), abs=1e-6)


def test_a_wide_gap_in_a_number_gets_a_step():
    column = np.append(np.linspace(0, 1, 290), np.linspace(3, 4, 710)).astype(np.float32)
    basis = Basis.fit(column[None], np.ones(1, bool))
    assert [*zip(basis.low[basis.is_jump], basis.high[basis.is_jump], strict=True)] == [(1, 3)]
