"""Segments in words, and rounded figures."""

import numpy as np
import pytest

from journeys.config import validated
from journeys.decisions.encoder import NumberCode
from journeys.maths.intervals import Interval
from journeys.reporting.conditions import NumberFeature
from journeys.reporting.figures import figure, rounded

HISTORY = {
    "idle": {"days_since": "purchase"},
    "known": {"days_since_first": "purchase"},
    "orders": {"count": "purchase", "over": "30d"},
    "views": {"count": "offer_viewed", "over": "14d"},
    "vouchers": {"count": "sent", "action": "v5", "over": "7d"},
    "basket": {"mean": "amount", "of": "purchase", "over": "365d"},
    "habit": {"count": "purchase", "after": "v5", "half_life": "14d"},
}
DATA = {"events": "e.csv", "customers": "c.csv", "customer": "c", "time": "t", "event": "e"}
DATA |= {"sends": "sent", "action": "a", "rewards": {"purchase": "amount"}}
DATA |= {"schedule": {"every": "7d", "from": "2026-01-05", "until": "2026-03-30"}}
ACTIONS = {"actions": {"none": {}, "v5": {"label": "£5 off"}}, "default_action": "none"}
FEATURES = {"numbers": ["birth_year"], "history": HISTORY}
CONFIG = validated({"data": DATA, "features": FEATURES, **ACTIONS}, "the test")


def feature(name, values):
    values = np.array(values, float)
    return NumberFeature(CONFIG, NumberCode.fit(name, values), values)


@pytest.mark.parametrize(
    ("name", "values", "below", "above"),
    [
        ("idle", [13.2, 40], "bought in the last two weeks", "did not buy in the last two weeks"),
        ("idle", [3, np.nan], "bought at some time", "did not buy at all"),
        ("known", [88, 92], "known for up to three months", "known for over three months"),
        ("orders", [0, 2], "did not buy in the last month", "bought in the last month"),
        (
            "views",
            [1, 2],
            "had “offer viewed” at most once in the last two weeks",
            "had “offer viewed” at least 2 times in the last two weeks",
        ),
        (
            "vouchers",
            [0, 1],
            "were not sent £5 off in the last week",
            "were sent £5 off in the last week",
        ),
        (
            "basket",
            np.linspace(0.26, 10.36, 100),
            "average purchase value in the last year: up to 5.3",
            "average purchase value in the last year: over 5.3",
        ),
        (
            "habit",
            [0.136, 0.9],
            "bought after £5 off least in recent weeks (bottom 50%)",
            "bought after £5 off most in recent weeks (top 50%)",
        ),
        ("birth_year", [np.nan, 1987], "birth year is unknown", "birth year is known"),
        ("birth_year", [1961, 1987], "birth year: 1961", "birth year: 1987"),
    ],
)
def test_a_split_in_words(name, values, below, above):
    described = feature(name, np.resize(values, 100))
    split = next(test for test in described.tests() if test.sum() == 50)
    assert (described.words(~split), described.words(split)) == (below, above)


@pytest.mark.parametrize("name", [*HISTORY, "birth_year"])
def test_every_band_of_any_column_has_words(name):
    rng = np.random.default_rng(0)
    for _ in range(12):
        values = (rng.lognormal(size=60) * 10.0 ** rng.integers(-3, 6)).round(rng.integers(3))
        values[rng.random(60) < rng.choice([0, 0.5, 1])] = np.nan
        described = feature(name, values)
        tests = list(described.tests())
        for members in [*described.bands(), *tests, *(tests[0] & ~each for each in tests)]:
            if members.any() and not members.all():
                words = described.words(members)
                assert len(words) < 90
                assert not {"nan", "None", "inf"} & set(words.split())


def test_figures_keep_only_the_digits_that_are_known():
    assert rounded(Interval(11.953, 10.27, 13.63)) == ("+12", "+10 to +14")
    assert rounded(Interval(11.953, 11.81, 12.1)) == ("+11.95", "+11.81 to +12.10")
    assert rounded(Interval(0.0333, 0.029, 0.0421), times=10_000) == ("+330", "+290 to +420")
    assert rounded(Interval(2.2, 0.021, 4.4)).range == "+0.02 to +4.4"  # a gain never shows as 0
    assert [figure(each) for each in (0, 0.0996, 35.84, 123_456)] == ["0", "0.10", "36", "120,000"]
