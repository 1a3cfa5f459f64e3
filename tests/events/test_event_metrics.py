"""An event log's metrics are counted like its rewards."""

import pytest

from tests.events.logs import log_of, prepared

EVENTS = log_of(
    ("ann", 0, "signup"),
    ("ann", 7, "sent", "mail"),
    ("ann", 7.5, "click"),
    ("ann", 8, "purchase", 10),
    ("ann", 12, "purchase", 30),
    ("ann", 20, "unsubscribed"),
)


@pytest.mark.parametrize(
    ("metric", "values"),
    [
        ({"unsubscribed": 1}, [0, 1]),
        ("unsubscribed", [0, 1]),
        ({"purchase": 1, "click": 0.5}, [2.5, 0]),
        ({"purchase": {"amount": 1, "once": True}}, [1, 0]),
        ({"Purchase": {"amount": "amount", "times": 2}}, [80, 0]),
    ],
)
def test_a_metric_counts_every_event_of_its_period(jobs, metric, values):
    data = {"metrics": {"it": metric}, "endings": ["unsubscribed"], "attribution_window": "2d"}
    table = prepared(jobs, EVENTS, data=data)
    assert table.it.tolist() == values
    assert table.reward.tolist() == [10, 0]


def test_a_metric_changes_no_feature(jobs):
    plain = prepared(jobs, EVENTS, features={})
    measured = prepared(jobs, EVENTS, data={"metrics": {"click": 1}}, features={})
    assert measured.pop("click").tolist() == [1, 0, 0]
    assert "click_count_30d" in plain
    assert measured.equals(plain)


def test_a_repeated_event_adds_once(jobs):
    events = EVENTS.assign(key=list("abcdef")).iloc[[0, 1, 2, 2, 3]]
    data = {"metrics": {"clicks": "click"}, "event_id": "key"}
    assert prepared(jobs, events, data=data).clicks.tolist() == [1, 0, 0]
