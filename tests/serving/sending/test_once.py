"""Nobody is sent to twice, whatever the receiver or the operating system does."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

import journeys
from journeys import Ledger
from journeys.io.moments import now
from journeys.serving.ledger import LedgerUnavailable
from tests.live import MONDAY, people
from tests.receivers import Answer, Receiver
from tests.serving.http.servers import eventually

SIX = [f"c{number}" for number in range(6)]


def test_a_rerun_sends_nothing_and_status_counts_the_hand_over(on_each_ledger, receiver, command):
    live, out = on_each_ledger, on_each_ledger.folder / "plan.csv"
    plan = journeys.plan(
        live.model, people(5, ["keen", "cold"]), live.ledger, MONDAY, out, config=live.config
    )
    first, again = (
        command("send", out, "--ledger", live.ledger, "--to", receiver.url) for _ in "12"
    )
    assert (first.code, first.out) == (0, f"Handed 3 of 3 sends to {receiver.url}.\n")
    assert (again.code, again.out[-23:]) == (0, "3 handed over earlier.\n")
    sends = plan.to_frame().query("action == 'voucher'").to_dict("records")
    assert [json.loads(call.body) for call in receiver.calls] == [{"decisions": sends}]
    assert journeys.status(live.ledger, window="1d").delivery[:3] == (3, 3, 0)
    assert "may have reached" in command("cancel", "--ledger", live.ledger, "--at", MONDAY).err
    assert journeys.erase("c0", live.ledger).decisions == 1
    assert journeys.send(out, live.ledger, receiver.url).withheld == 1


def test_runs_at_once_share_the_rows(on_each_ledger, receiver, send):
    plan = on_each_ledger.plan(people(40))
    receiver.script.extend([lambda: time.sleep(0.02)] * 20)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: send(on_each_ledger, plan), range(3)))
    assert receiver.customers() == sorted(plan.id)
    assert sum(each.handed_over for each in results) == 40
    assert [(each.exit_code, each.handed_over + each.earlier) for each in results] == [(0, 40)] * 3


@pytest.mark.parametrize(
    ("answer", "least"),
    [
        (Answer(429, headers={"Retry-After": "7"}), 7),
        (Answer(429, headers={"Retry-After": "soon"}), 0.5),
        (Answer(429, headers={"Retry-After": "nan"}), 0.5),
        (Answer(503), 0.5),
        (Answer(408), 0.5),
    ],
)
def test_what_was_surely_not_taken_is_retried(live, receiver, send, waits, answer, least):
    receiver.script.extend([None, answer])
    assert send(live, live.plan(people(6))).exit_code == 0
    assert (receiver.customers(), len(waits)) == (SIX, 1)
    assert least <= waits[0] <= 1.2 * least
    assert len({call.headers["webhook-id"] for call in receiver.calls}) == 3


def test_retry_after_may_be_a_date_and_a_long_wait_is_left_to_the_scheduler(live, receiver, send):
    receiver.script.append(
        Answer(429, headers={"Retry-After": formatdate(time.time() + 3600, usegmt=True)})
    )
    result = send(live, plan := live.plan(people(6)))
    assert (result.exit_code, result.left, len(receiver.calls)) == (75, 6, 1)
    assert "Send again in 3," in result.problems[0]
    assert (send(live, plan).exit_code, receiver.customers()) == (0, SIX)


def test_a_receiver_that_is_down_costs_nothing(live, receiver, send, waits):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = send(
            live, plan := live.plan(people(6)), f"http://127.0.0.1:{closed.getsockname()[1]}"
        )
    assert (result.exit_code, result.left, result.unknown, len(waits)) == (75, 6, [], 5)
    assert (send(live, plan).exit_code, receiver.customers()) == (0, SIX)


@pytest.mark.parametrize("status", [301, 307, 400, 401, 404, 410])
def test_a_refusal_stops_the_run_and_a_redirect_is_not_followed(live, receiver, send, status):
    receiver.script.extend([None, Answer(status, headers={"Location": f"{receiver.url}/other"})])
    result = send(live, plan := live.plan(people(6)))
    assert (result.exit_code, result.handed_over, result.left, len(receiver.calls)) == (2, 2, 4, 2)
    assert (send(live, plan).exit_code, receiver.customers()) == (0, SIX)


@pytest.mark.parametrize("status", [None, 500, 502, 504, 303])
def test_what_may_have_been_taken_is_reported_and_not_retried(live, receiver, send, status):
    receiver.script.extend([None, Answer(status, acts=True)])
    plan = live.plan(people(6))
    first, again = send(live, plan), send(live, plan)
    assert first.unknown == again.unknown == plan.decision_id[2:4].tolist()
    assert (again.exit_code, receiver.customers()) == (3, SIX)
    assert journeys.status(live.ledger, window="1d").delivery.unknown == 2
    assert (send(live, plan, unknown="accept").exit_code, receiver.customers()) == (0, SIX)
    assert send(live, plan).earlier == 6


def test_a_timeout_is_unknown(live, receiver, send):
    receiver.script.append((done := threading.Event()).wait)
    result = send(
        live, live.plan(people(1)), {"webhook": {"url": receiver.url, "timeout": "100ms"}}
    )
    done.set()
    assert (result.exit_code, len(result.unknown)) == (3, 1)
    assert eventually(receiver.customers) == ["c0"]


def test_a_broken_receiver_leaves_few_in_doubt_and_an_operator_may_resend(live, receiver, send):
    receiver.script.extend([Answer(500)] * 3)
    result = send(live, plan := live.plan(people(6)))
    assert (result.exit_code, len(result.unknown), result.left) == (3, 4, 2)
    assert send(live, plan, unknown="resend").unknown == plan.decision_id[:2].tolist()
    assert (send(live, plan, unknown="resend").exit_code, receiver.customers()) == (0, SIX)


def test_a_refusal_does_not_clear_an_earlier_doubt(live, receiver, send):
    receiver.script.extend([Answer(None, acts=True), Answer(401)])
    plan = live.plan(people(2))
    assert send(live, plan, idempotent=True).exit_code == 2
    assert (len(send(live, plan).unknown), receiver.customers()) == (2, SIX[:2])


def test_only_the_receiver_that_deduplicates_gets_a_repeat(live, receiver, send):
    receiver.deduplicates, plan = True, live.plan(people(6))
    receiver.script.extend([Answer(None, acts=True), Answer(502)] * 3)
    assert send(live, plan, idempotent=True).exit_code == 75
    with Receiver() as other:
        result = send(live, plan[:2], {"webhook": {"url": other.url, "idempotent": True}})
    assert (len(result.unknown), other.calls) == (2, [])
    assert (send(live, plan, idempotent=True).exit_code, receiver.customers()) == (0, SIX)


def test_a_batch_that_is_too_large_is_halved(live, receiver, send):
    receiver.script.append(Answer(413))
    assert send(live, live.plan(people(6)), receiver.url).exit_code == 0
    assert [len(json.loads(call.body)["decisions"]) for call in receiver.calls] == [6, 3, 3]


def test_a_ledger_that_fails_after_a_request_leaves_it_unknown(live, receiver, send, monkeypatch):
    def fail(_):
        raise LedgerUnavailable("The disk is full.")

    to = {"webhook": {"url": receiver.url, "timeout": "2s", "rows_per_request": 2}}
    plan = live.plan(people(6))
    with monkeypatch.context() as patch:
        receiver.script.append(lambda: patch.setattr(Ledger, "writing", fail))
        assert send(live, plan, to).exit_code == 75
    assert (len(send(live, plan).unknown), receiver.customers()) == (2, SIX)


@pytest.mark.parametrize(("how", "unknown"), [(signal.SIGKILL, 2), (signal.SIGTERM, 0)])
def test_a_kill_between_the_request_and_its_record(live, receiver, send, how, unknown):
    live.plan(people(6)).to_csv(plan := live.folder / "plan.csv", index=False)
    to = live.folder / "to.yaml"
    to.write_text(f"webhook: {{url: '{receiver.url}', rows_per_request: 2, timeout: 2s}}")
    receiver.script.extend([None, lambda: (os.kill(process.pid, how), time.sleep(0.1))])
    arguments = ["send", plan, "--ledger", live.ledger, "--to", to]
    process = subprocess.Popen([sys.executable, "-m", "journeys", *arguments])
    assert (process.wait(), len(receiver.calls)) == (130 if how == signal.SIGTERM else -how, 2)
    assert (len(send(live, plan).unknown), receiver.customers()) == (unknown, SIX)


def test_a_run_says_that_it_waits_for_the_request_of_another(live, receiver, send):
    plan, stages = live.plan(people(2)), []

    def mark(state, seconds):
        with Ledger(live.ledger) as ledger, ledger.writing() as transaction:
            transaction.handovers.mark([plan.decision_id[0]], state, now() + seconds * 10**6, None)

    def progress(stage, done, total):
        stages.append((stage.split()[0], done, total))
        if stage.startswith("Waiting"):
            mark("accepted", 0)

    mark("unknown", 60)
    assert (send(live, plan, progress=progress).earlier, receiver.customers()) == (1, ["c1"])
    assert stages == [("Sending", 1, 2), ("Waiting", 0, 1), ("Waiting", 1, 1)]
