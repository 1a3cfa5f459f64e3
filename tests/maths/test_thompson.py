import numpy as np
import pytest

from journeys.maths.thompson import gumbel_thompson, thompson


def chances(mean, spread, allowed=None):
    allowed = np.array([allowed or [True] * len(mean)])
    return thompson(np.array([mean], float), np.array([spread], float), allowed)[0][0]


def test_worked_values():
    # The difference of the draws is normal with mean 5 and deviation 5.
    assert chances([5, 0], [3, 4]) == pytest.approx([0.8413, 0.1587], abs=2e-3)
    assert chances([1, 0], [0, 1]) == pytest.approx([0.8413, 0.1587], abs=2e-3)
    assert chances([2, 2, 2], [1, 1, 1]) == pytest.approx([1 / 3] * 3)
    assert chances([0, 0, 0], [0, 0, 1]) == pytest.approx([0.25, 0.25, 0.5], abs=2e-3)
    assert chances([1, 3, 3], [0, 0, 0]).tolist() == [0, 0.5, 0.5]
    assert chances([0, 0, 9], [1, 1, 1], [True, True, False]).tolist() == [0.5, 0.5, 0]


def test_it_agrees_with_sampling_across_scales():
    rng = np.random.default_rng(0)
    mean, spread = rng.normal(100, 1, (12, 5)), 10 ** rng.uniform(-3, 1, (12, 5))
    found, highest = thompson(mean, spread, np.ones((12, 5), bool))
    draws = rng.normal(mean, spread, (100_000, 12, 5))
    assert found == pytest.approx((draws.argmax(2)[..., None] == np.arange(5)).mean(0), abs=0.007)
    assert highest == pytest.approx(draws.max(2).mean(0), abs=0.06)


def test_the_gumbel_form_by_hand():
    # The second and third are each one standard deviation behind the first.
    mean, spread = np.array([[5, 0, 2, -np.inf]]), np.array([[3.0, 4, 0, 9]])
    odds = np.array([1, *[np.exp(-2 * np.sqrt(np.log(2 + 2 * np.exp(-1.7))))] * 2, 0])
    assert gumbel_thompson(mean, spread)[0][0] == pytest.approx(odds / odds.sum())
    sure, worth = gumbel_thompson(np.array([[1.0, 1, 0]]), np.zeros((1, 3)))
    assert (sure.tolist(), worth.tolist()) == ([[0.5, 0.5, 0]], [1])


@pytest.mark.parametrize("actions", [2, 6, 40])
def test_the_gumbel_form_is_close_to_the_integral(actions):
    rng = np.random.default_rng(0)
    mean, spread = rng.normal(size=(50, actions)), rng.uniform(0.7, 1.3, (50, actions))
    exact = thompson(mean, spread, np.ones(mean.shape, bool))[0]
    distance = np.abs(gumbel_thompson(mean, spread)[0] - exact).sum(1) / 2
    assert distance.mean() < 0.15 < np.mean(1 - exact.max(1))  # the last is a greedy choice's
