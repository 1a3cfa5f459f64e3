"""What released versions stored must open whole. These files are theirs: never write them anew."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from journeys import Bandit, ContextualBandit, Decider, InputError, Ledger, Outcome, Ranker, Scorer
from journeys.serving.ledger.ledger import _connect
from journeys.serving.ledger.migrations import STEPS
from tests.promotions import ITEMS, STAR, offers

STORED = Path(__file__).with_name("0.1.0")
HASHES = {
    "bandit": "1289970ff086192f23a332e04f2d9979",
    "contextual": "f98a49229e963757eede115be4854cd2",
    "dqn": "7694ca477c6f3fcc3830b9347fd28989",
    "ledger.db": "0ec0bbbc90f627d3e055e694bf6bcf9e",
    "programme": "e4ef4769420de91a560bf8d122b39f01",
    "ranker": "eac9ed6e9cdbb49e18191363f9fee934",
}
# Every other address has capitals. In the second of two weeks, the last was in capitals alone.
CUSTOMERS = pd.DataFrame(
    {
        "email": [f"User{n}@Example.com" if n % 2 else f"user{n}@example.com" for n in range(24)],
        "kind": np.resize(["a", "a", "b", "b"], 24),
    }
)


def stored_rows(table):
    with closing(sqlite3.connect(f"{(STORED / 'ledger.db').as_uri()}?immutable=1", uri=True)) as db:
        return pd.read_sql(f"SELECT * FROM {table}", db)


@pytest.fixture
def live(on_each_ledger, monkeypatch):
    """The stored programme, with its ledger in each kind of database."""
    live = on_each_ledger
    monkeypatch.chdir(live.folder)
    live.model = shutil.copytree(STORED / "programme", live.folder / "programme")
    if not live.ledger.startswith("postgres"):
        shutil.copy(STORED / "ledger.db", live.ledger)
        return live
    with closing(_connect(live.ledger, True, 10)) as database, database.writing():
        for statement in STEPS[0]:
            database.run(statement.format(serial=database.serial, key=database.key))
        database.run("UPDATE journeys_schema SET version = 1")
        for name in ("settings", "decisions", "outcomes", "lessons", "costs", "sends"):
            rows = stored_rows(f"journeys_{name}").drop(columns="serial", errors="ignore")
            rows = rows.convert_dtypes().astype(object).where(rows.notna(), None)
            database.insert(f"journeys_{name}", list(rows), rows.itertuples(index=False))
    return live


def test_the_files_are_those_that_were_released():
    found = {}
    for each in STORED.iterdir():
        files = sorted(each.iterdir()) if each.is_dir() else [each]
        found[each.name] = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:32]
    assert found == HASHES


def test_a_programmes_model_scores_as_it_did():
    scores = Scorer.load(STORED / "programme").score(pd.DataFrame({"kind": ["a", "b"]}))
    assert scores.q_none.tolist() == pytest.approx([51.7083566, 31.8379071])
    assert scores.q_mail.tolist() == pytest.approx([56.3426185, 29.1541163])


def test_saved_bandits_and_a_ranker_go_on_as_they_did():
    pulls = Bandit.load(STORED / "bandit").choose_many(6)
    assert list(pulls.action) == ["funny"] * 5 + ["plain"]
    assert pulls.propensity[0] == pytest.approx(0.98935687)
    pull = ContextualBandit.load(STORED / "contextual").choose({"age": 25})
    assert pull.scores == pytest.approx({"none": -0.03822848, "mail": -1.11335481})
    ranked = Ranker.load(STORED / "ranker").rank(offers(ITEMS), 3)
    assert ranked.item_id.tolist() == [STAR, "p3", "p15"]
    assert ranked.drawn_rate.tolist() == pytest.approx([0.1847645, 0.1739901, 0.1221907])


def test_the_ledger_opens_whole(live, command):
    columns = ["decision_id", "customer", "action", "propensity", "pathway", "cost"]
    stored = stored_rows("journeys_decisions")[columns]
    pd.testing.assert_frame_equal(live.logged()[columns], stored)
    assert (len(live.outcomes()), live.outcomes().reward.sum()) == (50, 170)
    status = json.loads(command("status", "--ledger", live.ledger, "--json").out)
    assert (status["decisions"], status["serving"]) == (48, "the table")


@pytest.mark.parametrize("spelling", [str, str.lower, str.upper])
def test_its_customers_keep_their_groups_caps_and_decisions_in_any_letter_case(live, spelling):
    first, second = (week.reset_index() for _, week in live.logged().groupby("time"))
    frame = CUSTOMERS.assign(email=CUSTOMERS.email.map(spelling))
    live.policy(holdout=0.3, caps=[{"at_most": 1, "per": "30d"}])
    assert live.plan(frame, "2026-01-05").decision_id.tolist() == first.decision_id.tolist()
    with pytest.raises(InputError, match="looks like a retry"):
        live.plan(frame, "2026-01-12T00:05")
    planned = live.plan(frame, "2026-01-19")
    assert planned.pathway.tolist() == first.pathway.tolist()
    assert set(planned.action[(first.action == "mail") | (second.action == "mail")]) == {"none"}
    with live.decider() as decider:
        assert decider.decide(frame.email[23], {"kind": "a"}).pathway == "holdout"


def test_an_ending_under_another_spelling_still_counts(live):
    with closing(_connect(live.ledger, False, 10)) as database, database.writing():
        columns = ["outcome_id", "customer", "received", "reward", "ended"]
        database.insert("journeys_outcomes", columns, [("left", "user1@example.com", 0, 0, 1)])
    live.policy(usual=1, usual_action="mail")
    assert live.actions(CUSTOMERS.head(2), "2026-01-19") == ["mail", "none"]


def test_its_outcomes_are_not_counted_again(live, command):
    Path("events.yaml").write_text(
        "data: {events: e.csv, customer: email, time: time, event: event, "
        "rewards: {purchase: amount}}"
    )
    Path("e.csv").write_text(
        "email,time,event,amount\nUser1@Example.com,2026-01-13T10:00,purchase,20\n"
        "user2@example.com,2026-01-13T11:00,purchase,30\n"
    )
    ran = command("record", "e.csv", "--ledger", live.ledger, "--config", "events.yaml")
    assert "Recorded 0 new" in ran.out
    live.outcomes().head(48)[["outcome_id", "decision_id", "reward"]].to_csv("o.csv", index=False)
    assert "Recorded 0 new" in command("record", "o.csv", "--ledger", live.ledger).out
    with Ledger(live.ledger) as ledger:
        ledger.add_outcomes([Outcome("late", 5, customer="user3@example.com")])
        assert ledger.erase("user23@example.com") == (2, 2)
    assert live.outcomes().customer.iloc[-1] == "User3@Example.com"


def test_its_model_goes_on_with_its_own_ledger_and_no_other(live, command):
    with Ledger("other.db"), pytest.raises(InputError, match="learned from another ledger"):
        Decider(live.model, "other.db")
    assert "Cancelled 24" in command("cancel", "--ledger", live.ledger, "--at", "2026-01-12").out
    ran = command("learn", live.model, "--ledger", live.ledger, "--out", live.model)
    assert "Learned from" in ran.out
