"""Events as Segment sends them."""

import base64
from types import SimpleNamespace

import pytest

from journeys import InputError, Outcome
from journeys.config import Data
from journeys.serving.http.track import outcome_of
from tests.live import people
from tests.serving.http.servers import serving

TOKEN, NOON = "a-token-of-some-length", "2026-03-02T13:00:00.000Z"
PROGRAMME = {"customer": "id", "outcome_window": "7d", "metrics": {"opens": "opened"}}
EVENTS = {
    **{"events": "e.csv", "customer": "id", "time": "t", "event": "e", "sends": ["mail"]},
    "schedule": {"at": ["2026-01-01"], "until": "2026-02-01"},
    "rewards": {
        "purchase": {"amount": "cart.total", "times": 0.5},
        "signup": {"amount": 3, "once": True},
    },
    **{"costs": {"purchase": 1}, "refunds": {"refund": "amount"}, "endings": ["left"]},
    **{"metrics": {"opens": {"open": 1}}, "currencies": {"eur": 1, "USD": 0.5}},
}


def event(name="Order Completed", id_="m", **properties):
    fields = {"type": "track", "messageId": id_, "userId": "c0", "timestamp": NOON}
    return fields | {"event": name, "properties": properties, "context": {"ip": "::1"}}


def read(message, data):
    facts = {}
    ledger = SimpleNamespace(fact=facts.get, set_fact=facts.__setitem__)
    return outcome_of(message, Data.model_validate(data), ledger)


@pytest.mark.parametrize(
    ("message", "data", "says"),
    [
        (event(revenue="$14.50", total=20), PROGRAMME, {"reward": 14.5}),
        (event("order  refunded", revenue=4), PROGRAMME, {"reward": -4}),
        (event("Checkout Started", revenue=4), PROGRAMME, None),
        (event("Checkout Started", revenue=4, reward=1), PROGRAMME, {"reward": 1}),
        (event("Song Played"), PROGRAMME, None),
        (event(revenue=4) | {"userId": None, "anonymousId": "x"}, PROGRAMME, None),
        (event(revenue=4) | {"type": "identify"}, PROGRAMME, None),
        (event("Email Bounced"), PROGRAMME, None),
        (
            event("Email Bounced", decision_id="d"),
            PROGRAMME,
            {"decision_id": "d", "delivered": False},
        ),
        (event("Bye", ended=True), PROGRAMME, {"ended": True}),
        (event("Email Opened", opens=True), PROGRAMME, {"metrics": {"opens": 1}}),
        (event("Purchase", cart={"total": 40}, currency="usd"), EVENTS, {"reward": 9}),
        (event("refund", amount=-6), EVENTS, {"reward": -6}),
        (event("left"), EVENTS, {"ended": True}),
        (event("open"), EVENTS, {"metrics": {"opens": 1}}),
    ],
)
def test_what_an_event_says(message, data, says):
    plain = Outcome("m", customer="c0", time=NOON, metrics={"opens": 0})
    assert read(message, data) == (says and plain._replace(**says))


@pytest.mark.parametrize(
    ("message", "data", "problem"),
    [
        (event(revenue="1,234"), PROGRAMME, "Send a plain number"),
        (event(revenue=[1]), PROGRAMME, "Send a plain number"),
        (event(revenue=1, id_=None), PROGRAMME, "messageId: this is absent"),
        (event(None), PROGRAMME, "event: give its name"),
        (event(delivered="no"), PROGRAMME, "true or false"),
        (event(revenue=1), EVENTS, "does not name it"),
        (event("purchase"), EVENTS, "'cart.total' is absent"),
        (event("signup"), EVENTS, "`once` cannot be applied"),
        (event("refund", amount=1, currency="GBP"), EVENTS, "cannot be added"),
    ],
)
def test_an_event_that_would_give_a_wrong_number_is_rejected(message, data, problem):
    with pytest.raises(InputError, match=problem):
        read(message, data)


def test_events_and_batches_count_once(live):
    decision = live.plan(people(1)).decision_id[0]
    order = event(id_="a", revenue=5, currency="EUR")
    batch = [
        order,
        {"type": "identify", "userId": "c0"},
        event(id_="b", revenue=7, currency="JPY"),
        event("Email Bounced", "c", decision_id=decision),
        event(id_="d", revenue=2) | {"timestamp": None},
        event(id_="e", revenue=2) | {"timestamp": ["soon"]},
    ]
    basic = f"Basic {base64.b64encode(f'{TOKEN}:'.encode()).decode()}"
    with serving(live, JOURNEYS_TOKEN=TOKEN) as [server]:
        for body in (order, order | {"writeKey": "wrong"}):
            assert server.call("/v1/track", body).status == 401
        assert server.call("/v1/track", order, Authorization=basic).json["new"] == 1
        assert server.call("/v1/track", batch[2], Authorization=basic).status == 422
        first, again = (
            server.call("/v1/batch", {"batch": batch, "writeKey": TOKEN}).json for _ in "12"
        )
    assert [(each["new"], each["repeated"], each["ignored"]) for each in (first, again)] == [
        (2, 1, 1),
        (0, 3, 1),
    ]
    assert [each.split(":")[0] for each in first["rejected"]] == [
        "batch.2.properties",
        "batch.5.time",
    ]
    assert live.outcomes().set_index("outcome_id").reward.to_dict() == {"a": 5, "c": 0, "d": 2}
    assert live.logged().delivered.tolist() == [False]
