import numpy as np
import pytest

from journeys.maths.thompson import thompson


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
