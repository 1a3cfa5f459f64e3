import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from journeys import Outcome
from journeys.serving.decider import Request
from journeys.serving.http.handler import Handler
from journeys.serving.http.metrics import Metrics
from tests.live import Live, people, write_model
from tests.serving.http.servers import serving

ODD = 'a "b"\\\n{c}'
GOOD = {"segment": "keen", "age": 40}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    live = Live(folder, str(folder / "ledger.db"))
    write_model(live.model, actions={"none": {}, "mail": {}, ODD: {}})
    return live.policy(eligible={ODD: {"age": {"min": 18}}})


@pytest.fixture(scope="module")
def server(shop):
    with serving(shop, options=["-X", "importtime"]) as [server]:
        yield server


def ask(customer="c", **features):
    return {"customer": customer, "features": GOOD | features}


def test_a_decision_its_retry_and_its_outcomes(server, shop):
    first = server.call("/decisions", ask("ann"), Idempotency_Key="k").json
    decision = first["decision_id"]
    assert first == {"decision_id": decision, "action": ODD, "propensity": 1, "pathway": "model"}
    assert server.call("/decisions", ask("ann", age=3), Idempotency_Key="k").json == first
    assert server.call("/decisions", ask("ann")).json["decision_id"] != decision
    outcomes = [
        {"outcome_id": "o1", "decision_id": decision, "reward": 5},
        {"outcome_id": "o1", "decision_id": decision, "reward": 50},
        {"outcome_id": 2, "customer": "ann", "reward": 2.5, "time": "2026-03-02", "ended": True},
    ]
    assert [server.call("/outcomes", each).json["new"] for each in outcomes] == [True, False, True]
    assert shop.outcomes().query("customer == 'ann'").reward.tolist() == [5, 2.5]
    assert (shop.logged().customer == "ann").sum() == 2


def test_only_a_report_of_delivery_needs_no_reward(server, shop):
    outcome = {
        "outcome_id": "b",
        "decision_id": server.call("/decisions", ask("jo")).json["decision_id"],
    }
    assert server.call("/outcomes", outcome).json["detail"] == "reward: this is absent. Add it."
    assert server.call("/outcomes", outcome | {"delivered": False}).json["new"]
    assert shop.logged().query("customer == 'jo'").delivered.tolist() == [False]


def test_an_outcome_may_add_to_the_configs_metrics(live):
    data = {"customer": "id", "outcome_window": "7d", "metrics": {"opens": "opened"}}
    write_model(live.model, data=data)
    outcomes = [Outcome(name, 0, customer="ann", metrics={name: 1}) for name in ("opens", "open")]
    with live.decider() as decider:
        known, unknown = Handler(decider, Metrics()).record(outcomes)
    assert known is True
    assert "'open' is not under `data.metrics`. Did you mean 'opens'?" in str(unknown)
    assert live.outcomes().metrics.tolist() == [{"opens": 1}]


def test_a_batch_is_answered_in_order_or_not_at_all(server, shop):
    batch = [ask("b1"), ask("b2", age=12), ask("b3", segment="cold")]
    first, again = (
        server.call("/decisions/batch", {"decisions": batch}, Idempotency_Key="k") for _ in range(2)
    )
    assert [each["action"] for each in first.json["decisions"]] == [ODD, "mail", "none"]
    assert again == first
    refused = server.call("/decisions/batch", {"decisions": [ask("b4"), ask("b5", age="old")]})
    assert refused.json["detail"].startswith("decisions.1.features.age: 'old'")
    assert shop.logged().customer.str.startswith("b").sum() == 3
    assert server.call("/decisions/batch", {"decisions": []}).json == {"decisions": []}


@pytest.mark.parametrize(
    ("path", "body", "status", "named"),
    [
        ("/decisions", "{", 422, "body"),
        ("/decisions", "[" * 5_000, 422, "body"),
        ("/decisions", b"\xff\xfe", 422, "body"),
        ("/decisions", {"features": GOOD}, 422, "customer"),
        ("/decisions", ask(" "), 422, "customer"),
        ("/decisions", ask("a\0b"), 422, "customer"),
        ("/decisions", ask("x" * 257), 422, "customer"),
        ("/decisions", ask(True), 422, "customer"),
        ("/decisions", ask() | {"featurs": {}}, 422, "'featurs'"),
        ("/decisions", {"customer": "c", "features": {"age": 1}}, 422, "features.segment"),
        ("/decisions", ask(age="1,234"), 422, "features.age"),
        ("/decisions", ask(age=10**400), 422, "features.age"),
        ("/decisions", ask(age=float("inf")), 422, "features.age"),
        ("/decisions", ask(segment=["keen"]), 422, "features.segment"),
        ("/decisions", ask(segment="x" * 1_001), 422, "features.segment"),
        ("/decisions/batch", {"decisions": [ask()] * 1_001}, 422, "decisions"),
        ("/outcomes", {"outcome_id": "x", "decision_id": "y", "reward": 1}, 404, "decision_id"),
        ("/outcomes", {"outcome_id": "x", "reward": 1}, 422, "decision_id"),
        ("/outcomes", {"outcome_id": "x", "customer": "c", "reward": "NaN"}, 422, "reward"),
        ("/outcomes", {"outcome_id": "x", "customer": "c", "reward": 1, "time": "1"}, 422, "time"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_refused_by_field(server, path, body, status, named):
    answer = server.call(path, body)
    assert (answer.status, answer.json["detail"][: len(named)]) == (status, named)


def test_a_large_body_is_refused_before_it_has_all_come(server):
    assert server.call("/decisions", b"", Content_Length=str(10**10)).status == 413
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        head = b"POST /decisions HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
        connection.sendall(head + b"f4241\r\n" + b" " * 1_000_001 + b"\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_one_bad_record_spoils_no_other(server, shop):
    ages = [40, "old", 12, "17,5", 10**400, None] * 10
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda age: server.call("/decisions", ask(age=age)), ages))
    expected = [ODD, None, "mail", "mail", None, "mail"] * 10
    assert [answer.json.get("action") for answer in answers] == expected
    with shop.decider() as decider:
        requests = [Request("c", GOOD | {"age": age}) for age in ages]
        results = Handler(decider, Metrics()).decide_each(requests)
    assert [getattr(result, "action", None) for result in results] == expected


def test_metrics_count_new_decisions_under_any_name(server):
    def count():
        families = text_string_to_metric_families(server.call("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == "journeys_decisions_total" and sample.labels["action"] == ODD
        )

    before = count()
    for _ in range(3):
        server.call("/decisions", ask("counted"), Idempotency_Key="same")
    assert count() == before + 1


def test_the_docs_describe_the_routes_and_load_nothing_from_elsewhere(server):
    spec, page = server.call("/openapi.json").json, server.call("/docs").text
    body = spec["paths"]["/decisions"]["post"]["requestBody"]["content"]["application/json"]
    assert list(body["schema"]["properties"]) == ["customer", "features", "events"]
    for reference in re.findall(r'"\$ref": "([^"]*)"', json.dumps(spec)):
        assert reference.removeprefix("#/components/schemas/") in spec["components"]["schemas"]
    assert "://" not in page
    assert '"validatorUrl": null' in page
    assert {server.call(path).status for path in re.findall(r'(?:src|href)="(.*?)"', page)} == {200}


def test_it_imports_no_training_library(server):
    assert server.call("/decisions", ask()).status == 200
    imported = set(re.findall(r"\| +(\w+)", server.log.read_text()))
    assert "fastapi" in imported
    assert not imported & {"torch", "lightning", "sklearn", "scipy"}


def test_with_no_token_a_web_page_cannot_call_it(server):
    assert server.call("/decisions", ask(), Origin="http://shop.example").status == 403
    assert server.call("/decisions", ask(), Host="shop.example").status == 403
    assert server.call("/decisions", ask(), Origin=f"http://127.0.0.1:{server.port}").status == 200


def test_a_token_guards_all_but_health(live):
    token = "0123456789abcdef"
    with serving(live, JOURNEYS_TOKEN=token) as [server]:
        for path in ("/decisions", "/decisions/batch", "/outcomes"):
            assert server.call(path, {}).status == 401
        assert server.call("/metrics").status == 401
        assert server.decide("c", Authorization="Bearer é").status == 401
        assert server.decide("c", Authorization=f"Bearer {token}").status == 200
        assert server.call("/health").status == 200
    assert len(live.logged()) == 1


def test_it_refuses_to_start_unsafely(live, server, command, monkeypatch):
    def refusal(*options):
        ran = command("serve", live.model, "--ledger", live.ledger, *options)
        assert ran.code == 2
        return ran.err

    assert "Choose another --port" in refusal("--port", server.port)
    monkeypatch.delattr("journeys.serving.http.server.listen")  # so a broken guard opens nothing
    assert "Set JOURNEYS_TOKEN" in refusal("--host", "0.0.0.0")
    monkeypatch.setenv("JOURNEYS_TOKEN", "")
    assert "at least 16" in refusal()


def test_an_outcomes_time_is_read_as_in_a_file(live):
    data = {"customer": "id", "outcome_window": "7d", "time_zone": "America/Chicago"}
    write_model(live.model, data=data)
    live.plan(people(2), "2026-01-05T09:00")
    times = ["2026-01-05T11:00", "2026-01-05", "2026-01-06", "soon"]
    outcomes = [Outcome(time, 1, customer="c0", time=time) for time in times]
    with live.decider() as decider:
        results = Handler(decider, Metrics()).record(
            [*outcomes, Outcome(times[0], 1, customer="c1")]
        )
    assert (results[0], results[2]) == (True, True)
    for at, words in ((1, "no time of day"), (3, "is not a time"), (4, "another customer's")):
        assert words in str(results[at])
    assert live.outcomes().time.dt.hour.tolist() == [17, 6]
    live.plan(people(1), "2026-01-06T09:00")
    with live.decider() as decider:
        others = Outcome("theirs", 1, customer="c1", time="2026-01-06")
        assert Handler(decider, Metrics()).record([outcomes[2], others]) == [False, True]
