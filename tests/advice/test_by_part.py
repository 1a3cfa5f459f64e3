"""`check`, `train`, `score` and `init` speak of parts, and never of each combination."""

import re

import numpy as np
import pandas as pd
import pytest

import journeys

pytestmark = pytest.mark.filterwarnings("ignore::journeys.JourneysWarning")

PARTS = {
    "channel": {"email": {}, "push": {}, "sms": {"label": "Text"}},
    "discount": ["0", "0.05", "0.1", "0.15", "0.2", "0.25"],
    "hour": ["08:00", "12:00", "17:00", "20:00"],
    "subject": [f"s{number}" for number in range(10)],
}
CONFIG = {
    "data": {"action": "action", "reward": "spend", "randomised": True},
    "actions": {"none": {}, "message": {"label": "Weekly message", "parts": PARTS}},
    "default_action": "none",
    "discount": 0,
    "learner": "table",
    "keep_aside": 0,
}


def mailing(rows=3_000):
    """Every third row has no send. Texts sell, `s8` is rare and `s9` never goes out."""
    rng, sent = np.random.default_rng(0), np.arange(rows) % 3 > 0
    log = pd.DataFrame({part: rng.choice(list(values)[:8], rows) for part, values in PARTS.items()})
    log.loc[:14, "subject"] = "s8"
    log[~sent] = ""
    spend = rng.normal(size=rows) + 2 * (log.channel == "sms")
    return log.assign(action=np.where(sent, "message", "none"), spend=spend)


def findings(log, topic, config=CONFIG):
    found = journeys.check(config, decisions=log).findings
    return [(each.level, each.text) for each in found if each.topic == topic]


def test_check_has_a_line_for_each_part():
    log = mailing()
    lines, counts = findings(log, "parts"), log.channel.value_counts()
    assert [level for level, _ in lines] == ["ok", "ok", "ok", "warning"]
    assert lines[0][1] == (
        f"'message' (Weekly message), by 'channel': 'email' {counts['email']}, "
        f"'push' {counts['push']}, 'sms' (Text) {counts['sms']}."
    )
    assert lines[3][1].endswith("Never logged: 's9'. Logged fewer than 100 times: 's8'.")


@pytest.mark.parametrize(
    ("hour", "named"),
    [
        (lambda log: log.channel == "sms", "'channel', 'hour' to"),
        # Other channels use that hour too.
        (lambda log: log.hour.where(log.channel != "sms", "20:00") == "20:00", None),
    ],
)
def test_check_names_the_parts_that_the_log_ties(hour, named):
    log = mailing()
    log["hour"] = np.where(hour(log), "20:00", log.hour.replace("20:00", "08:00"))
    ties = [text for _, text in findings(log, "parts") if "told apart" in text]
    assert [named in text for text in ties] == [True] * bool(named)


def test_few_campaigns_tie_many_parts():
    log, rng = mailing(), np.random.default_rng(1)
    campaigns = log[log.action == "message"].iloc[20:27][list(PARTS)].to_numpy()
    log[list(PARTS)] = campaigns[rng.integers(7, size=len(log))]
    assert "'channel', 'discount', 'hour', 'subject' to" in findings(log, "parts")[-1][1]


def test_check_gives_many_actions_one_line():
    log = mailing().assign(action=lambda log: [f"a{row % 50}" for row in log.index])
    config = CONFIG | {"actions": {"none": {}} | {f"a{number}": {} for number in range(60)}}
    [(level, text)] = findings(log, "support", config)
    assert level == "warning"
    assert "61, with 0 to 60 decisions each. Never logged: 'none', 'a50'" in text


def test_parts_alone_are_something_to_compare():
    log = mailing()
    assert journeys.check(CONFIG, decisions=log[log.action == "message"]).can_learn


def test_train_and_score_give_each_parts_mix(tmp_path):
    log = mailing()
    run = journeys.train(CONFIG, tmp_path / "model", decisions=log)
    mix = run.to_frame()[["share_message", "share_message_channel_sms"]]
    expected = [[2 / 3, (log.channel == "sms").sum() / 2_000], [1, 1]]
    assert mix.to_numpy() == pytest.approx(np.array(expected))
    assert re.search(
        r"Of Weekly message, by channel\s+- email .*- Text +\d+% +100%", str(run), re.S
    )
    opening = "'message' (Weekly message), by 'subject': "
    assert f"{opening}never logged, so never chosen: 's9'." in run.notes
    assert f"{opening}logged fewer than 30 times, so their values are rough: 's8'." in run.notes
    scored = journeys.score(run, pd.DataFrame({"id": [1, 2]}), tmp_path / "scores.csv")
    assert "'message' (Weekly message), by 'channel': 'sms' (Text) 100%." in str(scored)
    assert set(scored.to_frame().discount) <= set(PARTS["discount"])


DRAFTED = {part: sorted(values)[:9] for part, values in PARTS.items()}


def test_init_drafts_a_tables_parts_and_not_its_customers_columns():
    log = mailing(600).assign(theme=lambda log: log.index % 2, opened=lambda log: log.hour > "1")
    config = journeys.init(log).config
    assert config["actions"] == {"none": {}, "message": {"parts": DRAFTED}}
    assert config["features"]["numbers"] == ["theme"]
    assert journeys.check(config | {"discount": 0}, decisions=log).can_learn


def test_init_drafts_the_parts_of_sends():
    log = mailing(600).assign(user_id=lambda log: log.index, time="2026-01-05 09:00")
    sends = log[log.action == "message"].drop(columns="spend").assign(event="sent", theme="one")
    sales = log[["user_id"]].assign(
        event="purchase", time="2026-01-13 10:00", amount=5, channel="web"
    )
    config = journeys.init(pd.concat([sends, sales])).config
    assert config["actions"]["message"] == {"parts": DRAFTED}
