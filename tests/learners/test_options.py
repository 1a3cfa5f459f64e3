import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import journeys
from journeys.learners.dqn.dynamics.responses import _open_rises
from journeys.learners.dqn.dynamics.training_rows import TrainingRows
from journeys.learners.replay_buffer import fill_buffer
from journeys.worlds.simulate import simulate
from journeys.worlds.weekly_message import WeeklyMessage
from tests.messages import KEYS, PARTS, message, messages, served

PEOPLE = pd.DataFrame({"young": [0, 1]})


@pytest.mark.parametrize("learner", ["dqn", "table", "double_dqn", "contextual", "bandit"])
def test_every_learner_finds_each_customers_best_parts(jobs, learner):
    keys = KEYS | {"learner": learner, "dqn": {"steps": 200}}
    scorer = jobs.train(messages(6000, 0), actions=message(), **keys)
    scores = scorer.score(PEOPLE)
    assert list(scores) == ["q_none", "q_message", "action", *PARTS, "cautious"]
    assert served(scorer) > 2.69  # the best is 2.75, and e-mail for the old would give 2.7
    if learner not in ("bandit", "dqn"):  # one has no features; the other's effects multiply
        assert (scores.q_message - scores.q_none).tolist() == pytest.approx([2, 3.5], abs=0.35)
    best = {"action": "message", "channel": "sms", "offer": "0.1", "subject": "c"}
    assert scorer.best_with_parts({"young": 1}) == scorer.best_with_parts({"young": "1"}) == best


def test_scores_keep_to_eligibility_and_forbidden_combinations(jobs, command):
    log = messages(6000, 0).assign(opted_in=1)
    log = log[(log.channel != "sms") | (log.offer != "0.1")].drop(columns="propensity")
    channels = PARTS["channel"] | {"sms": {"cost": 0.5, "eligible": {"opted_in": [1]}}}
    actions = message(
        PARTS | {"channel": channels},
        forbidden=[{"channel": "sms", "offer": "0.1"}],
        eligible={"young": [1]},
    )
    scorer = jobs.train(log, actions=actions, **KEYS)
    people = pd.DataFrame({"young": [1, 1, 0], "opted_in": [1, 0, 1]})
    people.to_csv(path := jobs.folder / "people.csv", index=False)
    for _ in range(2):  # the second replaces the first
        assert command("score", jobs.model, path, "--out", jobs.folder / "scores.csv").code == 0
    texted, untexted, nothing = pd.read_csv(jobs.folder / "scores.csv").itertuples()
    assert (texted.channel, untexted.offer, nothing.action) == ("sms", 0.1, "none")
    assert texted.offer != 0.1
    assert untexted.channel != "sms"
    assert pd.isna([nothing.channel, nothing.offer, nothing.subject]).all()
    assert scorer.best_with_parts({"young": 1, "opted_in": 0})["channel"] == untexted.channel
    assert scorer.best_with_parts({"young": 0, "opted_in": 1})["channel"] is None


def test_a_hundred_thousand_combinations_are_learned_from_far_fewer_rows(jobs):
    rng, count, values = np.random.default_rng(0), 12_000, [f"v{at}" for at in range(10)]
    log = pd.DataFrame({part: rng.choice(values, count) for part in "abcde"})
    log["young"], log["action"] = (
        rng.integers(2, size=count),
        rng.choice(["none", "message"], count),
    )
    fits = (log[list("abcd")] == "v3").sum(axis=1) + (log.e == np.where(log.young, "v1", "v8"))
    odds = np.exp(-2 + (log.action == "message") * (fits - 1))
    log["reward"] = 10.0 * (rng.random(count) < odds / (1 + odds))
    keys = KEYS | {"learner": "dqn", "dqn": {"steps": 200}}
    scorer = jobs.train(log, actions=message(dict.fromkeys("abcde", values)), **keys)
    scores = scorer.score(PEOPLE)
    assert scores[list("abcde")].to_numpy().tolist() == [["v3"] * 4 + [e] for e in ("v8", "v1")]
    # The average message loses to none. The best sells to 88%, which no sum of effects would say.
    assert scores.q_message.tolist() == pytest.approx([8.8, 8.8], abs=1)
    assert len(scorer.model.network.supported) == 2 + 50


@pytest.mark.parametrize(("discount", "offer"), [(0.9, "small"), (0, "deep")])
def test_the_dqn_weighs_what_a_part_does_to_later_decisions(jobs, discount, offer):
    """A deep offer pays 1 more now, and 2 less next time. Repeating the last subject costs 1."""
    rng, people, steps = np.random.default_rng(0), 1500, 6
    log = pd.DataFrame({"customer": np.arange(people).repeat(steps)})
    log = log.assign(time=log.index % steps, action="message", ended=False)
    log["offer"] = rng.choice(["small", "deep"], len(log))
    log["subject"] = rng.choice(["a", "b", "c"], len(log))
    before = log.groupby("customer").shift()
    log["spoilt"], log["last"] = (before.offer == "deep") * 1, before.subject
    log["reward"] = (log.offer == "deep") - 2 * log.spoilt - 1.0 * (log.subject == log["last"])
    log["reward"] += 5 + 0.3 * (log.subject == "a") + rng.normal(0, 0.5, len(log))
    scorer = jobs.train(
        log,
        actions=message({"offer": ["small", "deep"], "subject": list("abc")}),
        numbers=["spoilt"],
        categories=["last"],
        discount=discount,
        dqn={"steps": 300},
    )
    scores = scorer.score(pd.DataFrame({"spoilt": 0, "last": ["a", "b"]}))
    assert scores.offer.tolist() == [offer] * 2
    assert scores.subject[0] != scores.subject[1] == "a"
    if discount:  # then subject a comes every other time
        assert scores.q_message[1] == pytest.approx(5 / 0.1 + 0.3 / (1 - 0.81), rel=0.02)


def test_the_docs_describe_720_combinations_in_under_40_lines(tmp_path):
    page = (Path(__file__).parents[2] / "docs/parts.md").read_text(encoding="utf-8")
    text = re.findall("```yaml\n(.*?)```", page, re.DOTALL)[0]
    assert len(text.splitlines()) < 40
    simulate(WeeklyMessage(), 300, 0).to_csv(tmp_path / "decisions.csv", index=False)
    (tmp_path / "shop.yaml").write_text(text + "learner: table\n")
    run = journeys.train(tmp_path / "shop.yaml", out=tmp_path / "model")
    assert run.scorer.catalogue.keys == WeeklyMessage().catalogue.keys
    assert np.prod([*map(len, yaml.safe_load(text)["actions"]["message"]["parts"].values())]) == 720


def test_a_count_that_a_part_and_paying_raise_is_no_event_of_its_own(jobs):
    """As an event, it would be expected apart from paying, and the offer's harm would blur."""
    log = simulate(WeeklyMessage(), 1000, 0)
    actions = {
        "none": {},
        "message": WeeklyMessage.actions["message"].model_dump(mode="json", exclude_unset=True),
    }
    for catalogue, events in ((actions, []), ({"none": {}, "message": {}}, [0])):
        decisions, config, encoder = jobs.read(
            log.assign(propensity=0.5), actions=catalogue, numbers=["habit"]
        )
        buffer = fill_buffer(decisions, config, encoder, np.random.default_rng(0))
        training = TrainingRows.of(buffer, config, 1.0)
        assert list(_open_rises(training, training.reward > 0, [])) == events


def test_the_random_slice_holds_the_sends_whose_propensity_is_their_combinations(jobs):
    keys = KEYS | {"learner": "contextual", "contextual": {"learns_from": "random"}}
    scorer = jobs.train(messages(3000, 0), actions=message(), **keys)
    assert served(scorer) == pytest.approx(2.75)


@pytest.mark.parametrize("learner", ["table", "dqn"])
def test_a_value_gets_no_credit_for_what_rules_tie_it_to(jobs, learner):
    """Only good customers may be texted, and the deep offer goes only by post, which sells."""
    rng, rows = np.random.default_rng(0), 6000
    log = pd.DataFrame({"young": rng.integers(2, size=rows), "good": rng.integers(2, size=rows)})
    log["action"] = rng.choice(["none", "message"], rows)
    log["channel"] = np.where(log.good & rng.integers(2, size=rows), "sms", "email")
    log["paper"] = rng.choice(["no", "yes"], rows)
    log["offer"] = np.where((log.paper == "yes") & (rng.random(rows) < 0.5), "deep", "small")
    adds = 2 * (log.paper == "yes") - 0.5 * (log.offer == "deep") - 0.5 * (log.channel == "sms")
    log["reward"] = 3 * log.good + adds * (log.action == "message") + rng.normal(0, 0.5, rows)
    parts = {
        "channel": {"email": {}, "sms": {"eligible": {"good": [1]}}},
        "paper": ["no", "yes"],
        "offer": ["small", "deep"],
    }
    actions = message(parts, forbidden=[{"paper": "no", "offer": "deep"}])
    scorer = jobs.train(log, actions=actions, **KEYS | {"learner": learner, "dqn": {"steps": 100}})
    scores = scorer.score(pd.DataFrame({"young": [0, 1], "good": 1}))
    assert scores[list(parts)].to_numpy().tolist() == [["email", "yes", "small"]] * 2
    assert (scores.q_message - scores.q_none).tolist() == pytest.approx([2, 2], abs=0.3)
    sent = log.query("action == 'message'").reward  # the control: plain means favour both
    assert min(sent[log.channel == "sms"].mean(), sent[log.offer == "deep"].mean()) > sent.mean()
