import http.client
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from tests.live import surprise, write_model
from tests.serving.http.servers import eventually, serving


@contextmanager
def steady_load(call, callers=4):
    """Calls until the block is left, and yields the growing list of results."""
    results, stop = [], threading.Event()

    def keep_calling(caller):
        for turn in range(20_000):
            if stop.wait(0.005):
                return
            results.append(call(f"{caller}-{turn}"))

    with ThreadPoolExecutor(callers) as pool:
        running = [pool.submit(keep_calling, caller) for caller in range(callers)]
        try:
            yield results
        finally:
            stop.set()
        for each in running:
            each.result()


def test_several_servers_keep_caps_and_budgets_exactly(on_each_ledger):
    live = on_each_ledger.policy(
        0.3,
        caps=[{"actions": ["mail"], "at_most": 2, "per": "7d"}],
        budgets=[{"actions": ["voucher"], "spend": 7.5, "per": "7d"}],
    )
    # Each request goes twice, to different servers. A customer's requests race one another.
    asks = [(f"c{customer}", f"k{turn}") for customer in range(30) for turn in range(20)]
    random.Random(0).shuffle(asks)
    asks = sorted(asks[:300]) + sorted(asks[300:])
    with serving(live, 3) as servers, ThreadPoolExecutor(24) as pool:

        def ask(number):
            customer, key = asks[number // 2]
            return servers[number % 3].decide(customer, Idempotency_Key=key)

        answers = list(pool.map(ask, range(2 * len(asks))))
    logged = live.logged()
    assert {answer.status for answer in answers} == {200}
    assert answers[::2] == answers[1::2]
    answered = {answer.json["decision_id"]: answer.json["action"] for answer in answers}
    assert sorted(answered.items()) == sorted(zip(logged.decision_id, logged.action, strict=True))
    assert (logged.action == "voucher").sum() == 150
    assert logged[logged.action == "mail"].customer.value_counts().tolist() == [2] * 30
    assert surprise(logged) < 5


def test_an_answered_decision_survives_a_kill(on_each_ledger):
    live = on_each_ledger.policy(0.5)
    with serving(live) as [server]:

        def ask(key):
            with suppress(OSError, http.client.HTTPException):
                return key, server.decide("c", Idempotency_Key=key).json
            return None

        with steady_load(ask) as results:
            eventually(lambda: len(results) > 100)
            server.process.kill()
    answered = dict(filter(None, results))
    assert len(answered) > 100
    assert {each["decision_id"] for each in answered.values()} <= set(live.logged().decision_id)
    with live.decider() as decider:
        again = {key: decider.decide("c", {"segment": "cold"}, key).flat() for key in answered}
    assert again == answered


def test_a_new_model_and_a_new_opt_out_are_taken_up_with_no_request_dropped(live):
    gone = live.folder / "gone.csv"
    gone.write_text("id\n")
    live.policy(suppress=[{"file": "gone.csv"}])
    with serving(live) as [server], steady_load(server.decide, callers=2) as answers:
        first = server.call("/health").json["model_version"]
        live.model.rename(live.folder / "earlier")
        eventually(lambda: server.call("/health").json["status"] == "stale")
        assert server.decide("ann").json["action"] == "voucher"

        damaged = write_model(live.folder / "damaged")
        (damaged / "weights.safetensors").write_bytes(b"")
        damaged.rename(live.model)
        gone.write_text("id\nann\n")
        eventually(lambda: server.decide("ann").json["action"] == "none")
        eventually(lambda: "is damaged" in server.log.read_text())

        live.model.rename(damaged)
        write_model(live.folder / "next", {"keen": [0, 9, 1]}).rename(live.model)
        eventually(lambda: server.decide("bob").json["action"] == "mail")
        eventually(lambda: server.call("/health").json["status"] == "ok")
        second = server.call("/health").json["model_version"]
    assert {answer.status for answer in answers} == {200}
    others = live.logged().query("customer != 'ann'")
    pairs = set(zip(others.model_version, others.action, strict=True))
    assert pairs == {(first, "voucher"), (second, "mail")}
