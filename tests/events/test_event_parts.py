"""Sends carry their parts, in their own columns or by a campaign's id."""

import numpy as np
import pandas as pd
import pytest

import journeys
from journeys import InputError
from tests.events.logs import log_of, prepared, write

PARTS = {"channel": ["email", "sms"], "discount": [0, 0.1], "hour": ["08:00", "20:00"]}
ACTIONS = {"none": {}, "mail": {"parts": PARTS}, "voucher": {"parts": {"channel": ["post", "sms"]}}}
EVENTS = log_of(
    ("ann", 0, "signup"),
    ("ann", 7, "sent", "mail"),
    ("ann", 8, "purchase", 10),
    ("ann", 14, "sent", "voucher"),
    ("ann", 15, "click"),
    ("ann", 16, "purchase", 30),
).assign(
    channel=["", "Email", "shop", "sms", "sms", "web"],
    discount=["", "0.10", "", "0.5", "", "7"],
    hour=["", "8:00 PM", "", "", "", ""],
)
SENT = [["mail", "email", "0.1", "20:00"], ["voucher", "sms", "", ""], ["none", "", "", ""]]

BY_ID = EVENTS.drop(columns=["offer", *PARTS]).assign(campaign=["", "007", "", "B-2", "B-2", "x"])
CAMPAIGNS = "code,type,channel,discount,hour,theme,fee\n007,mail,email,0.1,20:00,garden,1.5\n"
CAMPAIGNS += "B-2,voucher,sms,,,home,2\nold,fax,,,,,\n"


def sent(table):
    return table[["action", *PARTS]].fillna("").to_numpy().tolist()


def looked_up(jobs, events=BY_ID, campaigns=CAMPAIGNS, entry=None, data=None, **keys):
    (jobs.folder / "campaigns.csv").write_text(campaigns)
    entry = {"file": "campaigns.csv", "id": "code", "action": "type"} | (entry or {})
    data = {"campaign": "campaign", "campaigns": entry, "action": None} | (data or {})
    return prepared(jobs, events, data=data, **{"actions": ACTIONS} | keys)


def test_each_part_is_read_from_the_sends_that_have_it(jobs):
    assert sent(prepared(jobs, EVENTS, actions=ACTIONS)) == SENT


def test_a_file_may_call_a_part_something_else(jobs):
    data = {"events": {"file": "events.csv", "columns": {"channel": "medium"}}}
    events = EVENTS.rename(columns={"channel": "medium"})
    assert sent(prepared(jobs, events, data=data, actions=ACTIONS)) == SENT


@pytest.mark.parametrize(
    ("events", "forbidden", "message"),
    [
        (EVENTS.drop(columns="hour"), [], "no column 'hour', which `actions.mail.parts`"),
        (EVENTS.replace("Email", "post"), [], "line 3, column 'channel': 'post' is not under"),
        (EVENTS.replace("0.10", ""), [], "line 3, column 'discount': a blank"),
        (EVENTS, [{"channel": "email", "hour": "20:00"}], "line 3: 'mail' with channel 'email'"),
    ],
)
def test_a_send_outside_the_catalogue_is_refused(jobs, events, forbidden, message):
    actions = ACTIONS | {"mail": {"parts": PARTS, "forbidden": forbidden}}
    with pytest.raises(InputError, match=message):
        prepared(jobs, events, actions=actions)


def test_a_retired_value_before_the_schedule_is_only_history(jobs):
    events = pd.concat([EVENTS, log_of(("ann", 1, "sent", "mail")).assign(channel="fax")])
    features = {"history": {"sends": {"count": "sent"}}}
    table = prepared(jobs, events, actions=ACTIONS, features=features)
    assert (sent(table), table.sends.tolist()) == (SENT, [1, 2, 3])


def test_history_can_name_a_value(jobs):
    history = {
        "texts": {"count": "sent", "action": {"channel": "sms"}},
        "both": {"count": "sent", "action": {"channel": ["email", "sms"], "discount": 0.1}},
        "after_email": {"sum": "amount", "of": "purchase", "after": {"channel": "email"}},
        "after_text": {"sum": "amount", "of": "purchase", "after": {"channel": "sms"}},
        "text_clicks": {"count": "click", "action": {"channel": "sms"}},
    }
    table = prepared(jobs, EVENTS, actions=ACTIONS, features={"history": history})
    expected = [[0, 0, 1], [0, 1, 1], [0, 10, 10], [0, 0, 30], [0, 0, 1]]
    assert table[list(history)].T.to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"chanel": "sms"}, "not a part. Did you mean 'channel'"),
        ({"channel": "smss"}, "mean 'sms'"),
    ],
)
def test_history_that_names_no_value_is_refused(jobs, named, message):
    features = {"history": {"it": {"count": "sent", "after": named}}}
    with pytest.raises(InputError, match=message):
        prepared(jobs, EVENTS, actions=ACTIONS, features=features)


def test_default_features_follow_the_small_parts_and_not_their_combinations(jobs):
    parts = PARTS | {"subject": [f"s{number}" for number in range(300)]}
    actions, events = ACTIONS | {"mail": {"parts": parts}}, EVENTS.assign(subject="s1")
    table = prepared(jobs, events, actions=actions, features={})
    assert table.purchase_after_channel_sms_overall.round(1).tolist() == [0, 0, 1]
    assert table.click_after_channel_email_overall.tolist() == [0, 0, 0]
    assert not table.columns.str.contains("subject_").any()
    schedule = {"every": None, "from": None, "at": [7, 14, 21]}
    listed = prepared(jobs, events, actions=actions, features={}, schedule=schedule)
    assert listed["purchase_after_hour_20:00_365d"].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("in_events", "in_table"), [("007", "007"), ("7", "007"), ("007", "7.0"), (" a1", "A1")]
)
def test_a_campaign_gives_its_sends_their_action_and_parts(jobs, in_events, in_table):
    events, campaigns = BY_ID.replace("007", in_events), CAMPAIGNS.replace("007", in_table)
    assert sent(looked_up(jobs, events, campaigns)) == SENT


def test_what_a_send_says_itself_comes_first(jobs):
    events = BY_ID.assign(channel=["", "sms", "", "NULL", "", ""])
    assert looked_up(jobs, events).channel.tolist()[:2] == ["sms", "sms"]
    events = EVENTS.assign(campaign=["", "unlisted", "", "", "", ""])
    assert sent(looked_up(jobs, events, data={"action": "offer"})) == SENT


def test_other_columns_serve_features_and_costs_of_sends_alone(jobs):
    history = {
        "theme": {"last": "theme", "of": "sent", "as": "category"},
        "fees": {"sum": "price"},
        "voucher_clicks": {"count": "click", "action": "voucher"},
    }
    entry, data = {"columns": {"price": "fee"}}, {"costs": {"sent": "price"}}
    table = looked_up(jobs, entry=entry, data=data, features={"history": history})
    assert table.theme.fillna("").tolist() == ["", "garden", "home"]
    assert table[["fees", "voucher_clicks", "reward"]].T.to_numpy().tolist() == [
        [0, 1.5, 3.5],
        [0, 0, 1],
        [8.5, 28, 0],
    ]


def test_a_list_of_recipients_takes_its_times_from_the_campaigns(jobs):
    BY_ID[BY_ID.event == "sent"][["id", "campaign"]].to_csv(jobs.folder / "to.csv", index=False)
    data = {"events": ["events.csv", {"file": "to.csv", "kind": "sent"}]}
    campaigns = CAMPAIGNS.replace("fee", "from").replace("1.5", "7").replace("home,2", "home,14")
    others = BY_ID[BY_ID.event != "sent"]
    assert sent(looked_up(jobs, others, campaigns, {"start": "from"}, data)) == SENT
    with pytest.raises(InputError, match="csv has no column 'day'"):
        looked_up(jobs, others.drop(columns="day"), campaigns, {"start": "from"}, data)


def test_a_campaign_may_be_listed_again_if_nothing_that_is_read_differs(jobs):
    assert sent(looked_up(jobs, campaigns=CAMPAIGNS + "007,mail,email,0.1,20:00,food,9\n")) == SENT


@pytest.mark.parametrize(
    ("events", "campaigns", "message"),
    [
        (BY_ID.replace("B-2", "B-3"), CAMPAIGNS, "line 5, .*'B-3' is no campaign in .*mean 'B-2'"),
        (BY_ID.replace("007", ""), CAMPAIGNS, "line 3, column 'campaign': a blank is no campaign"),
        (BY_ID.replace("007", "7"), CAMPAIGNS + "07,mail,sms,0,8:00,,\n", "'7' is no campaign"),
        (BY_ID.replace("007", "1.2E+17"), CAMPAIGNS, "rounded as a number"),
        (BY_ID.drop(columns="campaign"), CAMPAIGNS, "no column 'campaign', which `data.campaign`"),
        (BY_ID, CAMPAIGNS + "007,mail,sms,0.1,20:00,,\n", "line 2 and line 5: .*in 'channel'"),
        (BY_ID, CAMPAIGNS + ",mail,sms,0.1,20:00,,\n", "line 5, column 'code': a blank"),
        (BY_ID, CAMPAIGNS.replace("code", "key"), "no column 'code', which `data.campaigns.id`"),
        (BY_ID, CAMPAIGNS.split("\n")[0], "has 0 rows"),
        (BY_ID.replace("007", "old"), CAMPAIGNS, "line 3 .campaign 'old' of .*'fax' is not in"),
    ],
)
def test_a_lookup_that_fails_names_its_place(jobs, events, campaigns, message):
    with pytest.raises(InputError, match=message):
        looked_up(jobs, events, campaigns)


def test_a_model_learns_parts_by_campaign_and_scores_with_a_newer_table(jobs):
    rng, rows = np.random.default_rng(0), []
    for who in range(400):
        rows.append((who, 0, "signup", "", None))
        for day in (7, 14, 21):
            campaign = rng.choice(["", "a", "b"])
            rows += [(who, day, "sent", campaign, None)] * bool(campaign)
            rows += [(who, day + 1, "purchase", "", 10)] * (
                rng.random() < 0.2 + 0.5 * (campaign == "b")
            )
    events = pd.DataFrame(rows, columns=["id", "day", "event", "campaign", "amount"])
    campaigns = pd.DataFrame({"campaign": ["a", "b"], "offer": "mail", "channel": ["email", "sms"]})
    campaigns.to_csv(jobs.folder / "campaigns.csv", index=False)
    config = write(
        jobs,
        events,
        data={"campaign": "campaign", "campaigns": "campaigns.csv", "randomised": True},
        features={"history": {"texts": {"count": "sent", "action": {"channel": "sms"}}}},
        actions={"none": {}, "mail": {"parts": {"channel": ["email", "sms"]}}},
        learner="table",
        keep_aside=0,
    )
    [sms] = journeys.effects(config).parts
    assert 0 < sms.low < 5 < sms.high
    run = journeys.train(config, jobs.folder / "model")
    customers, later = pd.DataFrame({"id": [0]}), events.replace("b", "c")
    assert run.scorer.score(customers, events, 28).channel.tolist() == ["sms"]
    with pytest.raises(InputError, match="'c' is no campaign"):
        run.scorer.score(customers, later, 28)
    newer = run.scorer.score(customers, [later, campaigns.replace("b", "c")], 28)
    assert newer.equals(run.scorer.score(customers, events, 28))
