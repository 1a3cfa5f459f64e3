"""The job of docs/nightly.md, killed at random moments. JOURNEYS_TEST_NIGHTS makes it longer."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import journeys
from tests import forked_commands
from tests.receivers import Receiver
from tests.warehouses import new_warehouse

ROOT, NIGHTS = Path(__file__).parents[1], int(os.environ.get("JOURNEYS_TEST_NIGHTS", 3))
PAGE = (ROOT / "docs/nightly.md").read_text("utf-8")
SHOP, QUERIES, DESTINATION, SET_UP, JOB = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)
BATCH = 5


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.yaml").write_text(SHOP)
    for name, query in re.findall(r"-- (\S+)\n((?:.+\n)+)", QUERIES):
        Path(name).write_text(query)
    with new_warehouse("postgres", tmp_path) as shop:
        shop.run(
            "CREATE TABLE customers AS SELECT 'c' || n AS customer_id, n % 9 AS weeks_idle, "
            "n || '@example.com' AS email, n % 10 > 0 AS email_ok FROM generate_series(1, 200) n",
            "CREATE TABLE unsubscribes AS SELECT 'c1' AS customer_id",
            "CREATE TABLE orders "
            "(order_id serial, customer_id text, placed_at timestamptz, margin numeric)",
            "CREATE TABLE bounces (decision_id text)",
        )
        for name in ("JOURNEYS_DATABASE", "JOURNEYS_LEDGER"):
            monkeypatch.setenv(name, shop.url)
        yield shop


@pytest.fixture
def shell(shop, tmp_path):
    forked_commands.install(tmp_path)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = [sys.executable, "-m", "tests.forked_commands", tmp_path, str(NIGHTS)]
    with subprocess.Popen(command, env=environment, start_new_session=True) as server:

        def run(script, *arguments):
            command = ["sh", "-ec", script, "-", *arguments]
            return subprocess.run(command, env=environment, timeout=300).returncode

        yield run
        os.killpg(server.pid, signal.SIGKILL)


def settle(shop, receiver):
    """As an operator would, who can see what the receiver has."""
    sends = shop.run("SELECT customer_id, action, decision_id FROM plan")
    plan = pd.DataFrame(sends, columns=["customer_id", "action", "decision_id"])
    arrived = plan.decision_id.isin([row["decision_id"] for row in receiver.rows])
    for rows, word in ((plan[arrived], "accept"), (plan[~arrived], "resend")):
        journeys.send(rows, shop.url, receiver.url, unknown=word)


def test_every_send_is_handed_over_exactly_once(shop, shell):
    rng, codes, first = random.Random(NIGHTS), [], pd.Timestamp("2026-01-05")
    with Receiver(deduplicates=True) as careful, Receiver() as plain:
        assert shell(SET_UP) == 0
        for night in range(NIGHTS):
            receiver, day = (
                (careful, plain)[night % 2],
                f"{first + pd.Timedelta(days=4 * night):%F}",
            )
            receiver.script.extend([lambda: time.sleep(0.02)] * 100)
            keys = f"{str(receiver.deduplicates).lower()}, rows_per_request: {BATCH}, timeout: 3s"
            destination = DESTINATION.replace("https://crm.example.com", receiver.url)
            Path("destination.yaml").write_text(destination.replace("true", keys))
            earlier = len(receiver.rows)
            for doomed in (rng.choice(["record", "learn", "plan", "plan"]), "send") * bool(night):
                Path("kill").write_text(doomed)
                codes.append(shell(JOB, day))
            if (code := shell(JOB, day)) == 3 and receiver is plain:
                settle(shop, receiver)
                codes.append(code)
                code = journeys.send("plan.sql", shop.url, "destination.yaml").exit_code
            assert code == 0
            shop.run(
                "INSERT INTO orders (customer_id, placed_at, margin) SELECT customer_id, "
                f"'{day}T12:00Z', 1 + (action = 'mail')::int FROM plan",
                f"INSERT INTO bounces VALUES ('{receiver.rows[earlier]['decision_id']}')",
            )
    with journeys.Ledger(shop.url) as ledger:
        sends = pd.concat(ledger.decisions()).query("action == 'mail'")
    received = [*careful.rows, *plain.rows]
    assert sorted(row["decision_id"] for row in received) == sorted(sends.decision_id)
    assert (set(sends.handover), len(sends) > 20 * NIGHTS) == ({"accepted"}, True)
    assert not {"c1", "c10"} & {row["customer_id"] for row in received if row["email"]}
    assert journeys.status(shop.url).delivery.undelivered == NIGHTS - 1
    offered = sum(len(json.loads(call.body)["decisions"]) for call in careful.calls)
    print(f"{len(sends)} sends, {offered - len(careful.rows)} offered again, exit codes {codes}")
    assert offered - len(careful.rows) <= BATCH * len(codes)
    assert 137 in codes
    assert set(codes) <= {0, 3, 137}
