"""The bandits' and the ranker's beliefs, against hand-worked values and brute force."""

import numpy as np
import pytest
from scipy import stats

from journeys.learners.bandits.arms import (
    beta_posterior,
    effective_weights,
    group_offsets,
    learned_prior,
    normal_posterior,
    optimism,
    tally,
)
from journeys.maths.thompson import beta_thompson
from journeys.model.bayesian_linear import linear_posterior, moments, with_constant
from journeys.model.ranker import appeal, logistic


def tallied(*rewards):
    arm = np.repeat(np.arange(len(rewards)), list(map(len, rewards)))
    return tally(arm, np.concatenate(rewards), np.ones(len(arm)), len(rewards))


def test_the_beta_prior_has_the_pooled_rate():
    yes, no = beta_posterior(tallied([1, 0, 0, 0], [0, 0], []))  # pooled odds are 2 to 6
    assert (yes.tolist(), no.tolist()) == ([2, 1, 1], [6, 5, 3])


def test_a_thin_arm_leans_on_the_pooled_variance():
    # The pool has mean 4 and variance 8/3, and is worth 4 rewards. The first arm's own squares: 2.
    mean, error = normal_posterior(tallied([2.0, 4.0], [6.0], []))
    assert mean == pytest.approx([3, 6, 4])
    assert error**2 == pytest.approx([(2 + 32 / 3) / 5 / 2, 8 / 3, 8 / 3])


def test_the_learned_prior_is_that_of_a_joint_normal():
    tallies = tallied([1] * 2 + [0] * 38, [1] * 12 + [0] * 48, [1] * 5 + [0] * 95, [])
    means, sizes, noise = np.array([0.05, 0.2, 0.05]), np.array([40, 60, 100]), 0.095 * 0.905
    logs = np.linspace(-2, 6, 17)
    strengths = 201 / 20 * np.exp(logs)
    belief = stats.norm(0.5, 1.25).pdf(logs) * [
        stats.multivariate_normal(cov=np.diag(noise / sizes + noise / each) + 1e3).pdf(means)
        for each in strengths
    ]
    centre, strength = learned_prior(tallies)
    assert 1 / strength == pytest.approx(np.average(1 / strengths, weights=belief), rel=1e-4)
    assert 0.095 < centre < 0.102  # between the rows' mean and about the arms'


def test_alike_arms_make_a_strong_prior_and_unlike_ones_a_weak_one():
    alike, unlike = (
        learned_prior(tallied(*([1] * hits + [0] * (1_000 - hits) for hits in each)))
        for each in ([100] * 8, [20, 180] * 4)
    )
    assert (alike[0], unlike[0]) == pytest.approx((0.1, 0.1))
    assert alike[1] > 10 * unlike[1]
    assert unlike[1] == pytest.approx(0.09 / 0.08**2, rel=0.35)


def test_optimism_grows_with_the_distance_from_an_equal_share():
    assert optimism(np.array([10, 50])) == pytest.approx(0.75 * np.sqrt(np.log([4, 1.6])))


def test_uneven_and_faded_rows_count_for_less():
    arm, importance = np.array([0, 0, 1, 1]), np.array([1.0, 3.0, 7.0, 7.0])
    weights = effective_weights(arm, importance, np.array([1, 1, 1, 0.5]), 2)
    assert weights == pytest.approx([0.4, 1.2, 1, 0.5])  # 4² / 10 is 1.6


def test_group_offsets_leave_the_arms_difference():
    arm, group = np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])
    offsets = group_offsets(arm, group, np.array([1.0, 1.0, 11.0, 9.0]), np.ones(4))
    assert offsets == pytest.approx([-5, -5, 5, 5])


@pytest.mark.parametrize(
    ("yes", "no"),
    [([2, 1], [1, 1]), ([1, 30, 3000], [40, 1000, 99_000]), ([900, 2, 50], [10, 1, 1])],
)
def test_beta_chances_match_quadrature(yes, no):
    arms = [stats.beta(a, b) for a, b in zip(yes, no, strict=True)]
    share = (np.arange(4_000) + 0.5) / 4_000
    exact = [np.prod([b.cdf(a.ppf(share)) for b in arms if b is not a], 0).mean() for a in arms]
    assert beta_thompson(np.array(yes), np.array(no)) == pytest.approx(exact, abs=0.003)


def test_many_equal_arms_have_equal_chances():
    assert beta_thompson(np.full(300, 4.0), np.full(300, 90.0)) == pytest.approx(1 / 300)


def test_the_linear_posterior_is_that_of_one_large_regression():
    rng = np.random.default_rng(0)
    inputs, action, reward = rng.normal(size=(40, 2)), rng.integers(0, 2, 40), rng.normal(size=40)
    x = with_constant(inputs)
    design = np.hstack([x, x * (action == 0)[:, None], x * (action == 1)[:, None]])
    precision = design.T @ design + np.diag([1, 1, 1] + [1, 10, 10] * 2)
    shared, *own = np.linalg.solve(precision, design.T @ (reward - reward.mean())).reshape(3, 3)
    found = linear_posterior(moments(inputs, action, reward, np.ones(40), 2), pulls=(10.0,))
    assert found.mean == pytest.approx(shared + np.array(own) + [reward.mean(), 0, 0])


SHOWS, CLICKS = np.array([[60.0, 40.0], [25.0, 0.0]]), np.array([[12.0, 18.0], [9.0, 0.0]])
PRIOR = logistic.Prior(np.linalg.inv([[2.0, 1.0], [1.0, 2.0]]), np.zeros(2), 0.7)


def solved(shows, clicks, prior=PRIOR):
    return logistic.posterior(shows, clicks, prior, np.zeros(2), np.zeros(len(shows)))


def test_the_logistic_posterior_is_close_to_numerical_integration():
    axis = np.linspace(-3.2, 2.8, 31)
    points = np.stack(np.meshgrid(*[axis] * 4), -1).reshape(-1, 4)
    buckets, items = points[:, :2], points[:, 2:]
    height = -((buckets @ PRIOR.precision * buckets).sum(1) + (items**2).sum(1) / 0.7**2) / 2
    for item, bucket in np.argwhere(SHOWS):
        rate = 1 / (1 + np.exp(-items[:, item] - buckets[:, bucket]))
        hits = CLICKS[item, bucket]
        height += hits * np.log(rate) + (SHOWS[item, bucket] - hits) * np.log1p(-rate)
    weight = np.exp(height - height.max())
    exact = np.cov(points.T, aweights=weight, ddof=0)

    found = solved(SHOWS, CLICKS)
    mean = np.average(points, 0, weight)
    assert np.append(found.buckets, found.items) == pytest.approx(mean, abs=0.03)
    assert found.root @ found.root.T == pytest.approx(exact[:2, :2], abs=0.005)
    assert found.item_variances == pytest.approx(np.diag(exact)[2:], abs=0.005)
    assert -found.lean @ found.root @ found.root.T == pytest.approx(exact[2:, :2], abs=0.005)


def learned_spread(shows, clicks, start=appeal.USUAL_SPREAD):
    """Of items in one bucket, whose log-odds are known to be -2."""
    prior = logistic.Prior(np.array([[1e9]]), np.array([-2e9]), start)
    counts = np.full((len(clicks), 1), float(shows)), np.reshape(clicks, (-1, 1))
    begin = np.array([-2.0]), np.zeros(len(clicks))
    return appeal.with_learned_spread(*counts, prior, *begin, np.zeros(2))[0].item_spread


@pytest.mark.parametrize("truth", [0, 0.3, 1.2])
def test_the_learned_spread_is_close_to_the_mode_by_numerical_integration(truth):
    rng = np.random.default_rng(0)
    clicks = rng.binomial(200, logistic.sigmoid(-2 + truth * rng.normal(size=60)))
    effects, spreads = np.linspace(-6, 6, 2_401), np.geomspace(0.02, 2, 300)
    likelihood = stats.binom.pmf(clicks[:, None], 200, logistic.sigmoid(effects - 2))
    support = np.log(likelihood @ stats.norm.pdf(effects[:, None], 0, spreads)).sum(0)
    exact = spreads[np.argmax(support + stats.rayleigh(scale=0.75).logpdf(spreads))]
    found = [learned_spread(200, clicks, start) for start in (0.01, 0.75, 5)]
    assert found[0] == pytest.approx(exact, rel=0.04)
    assert found == pytest.approx([found[0]] * 3)


def test_with_no_impressions_the_spread_is_the_usual_one():
    assert learned_spread(0, [0, 0], start=0.1) == pytest.approx(0.75)


def test_absorbing_an_item_leaves_the_others_posterior():
    both = solved(SHOWS, CLICKS)
    prior = logistic.absorbed(SHOWS[:1], CLICKS[:1], PRIOR, both.buckets, both.items[:1])
    rest = solved(SHOWS[1:], CLICKS[1:], prior)
    assert rest.buckets == pytest.approx(both.buckets)
    assert rest.items == pytest.approx(both.items[1:])
    assert rest.item_variances == pytest.approx(both.item_variances[1:])


def test_extreme_counts_settle():
    found = solved(np.array([[1e9, 0], [0, 1e9]]), np.array([[0, 0], [0, 1e9]]))
    assert found.buckets[0] + found.items[0] < -15 < 15 < found.buckets[1] + found.items[1]
