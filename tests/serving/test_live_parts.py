"""Actions with parts in plans: rules on their values, propensities, budgets and send times."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare

import journeys
from journeys import InputError, Ledger, Outcome, Scorer
from journeys.config import validated
from journeys.decisions.encoder import Encoder, NumberCode
from journeys.io.moments import as_text, moment_of
from journeys.model.folder import load_model, save_model
from journeys.model.q_table import States, Table
from journeys.serving.decider import Request
from journeys.serving.timetable import next_time
from journeys.serving.variants import Variants
from tests.events.logs import DATA, log_of
from tests.live import MONDAY, day, people, write_model
from tests.serving.http.servers import serving

pytestmark = pytest.mark.filterwarnings("ignore::journeys.JourneysWarning")
PARTS = {
    "channel": {"email": {"cost": 0.1}, "sms": {"cost": 0.2}},
    "offer": ["0", "10", "20"],
    "hour": ["08:00", "20:00"],
}
# none, message and call; then what each value adds. The best is an SMS with 20 off, at 20:00.
KEEN, MILD = [0, 3, 1, 0, 2, 0, 0.5, 1, 0, 0.3], [0, 3, 1, 0, 1, 0, 0.5, 1, 0, 0.3]
WEEKLY = {"at_most": 1, "per": "7d"}


def with_parts(live, parts=PARTS, values=None, **message):
    actions = {"none": {}, "message": {"parts": parts, **message}, "call": {"cost": 1}}
    write_model(live.model, values or {"keen": KEEN, "mild": MILD}, actions=actions)
    return live


def sent(live, customers, at=MONDAY):
    plan = live.plan(customers, at)
    columns = plan[["action", *(name for name in PARTS if name in plan)]]
    return [" ".join(row.dropna()).removeprefix("message ") for _, row in columns.iterrows()]


def test_a_plan_gives_each_part_and_the_ledger_keeps_it(on_each_ledger):
    live = with_parts(on_each_ledger).policy(consent={"column": "ok"})
    customers = people(2, ok=["yes", "no"])
    plan = live.plan(customers)
    assert list(plan)[1:] == ["action", *PARTS, "send_at", "propensity", "pathway", "decision_id"]
    assert plan.iloc[0, 1:7].tolist() == [
        "message",
        "sms",
        "20",
        "20:00",
        "2026-03-02T20:00:00Z",
        1,
    ]
    assert plan.iloc[1, 2:6].isna().all()
    scores = Scorer.load(live.model).score(customers)
    assert scores.loc[0, list(PARTS)].tolist() == plan.loc[0, list(PARTS)].tolist()
    pd.testing.assert_frame_equal(live.plan(customers), plan)
    first, second = live.logged().sort_values("customer").itertuples()
    assert (first.cost, first.send_at) == (0.2, pd.Timestamp("2026-03-02T20:00Z"))
    assert first.parts == {"channel": "sms", "offer": "20", "hour": "20:00"}
    assert (len(first.allowed_values), second.parts, second.allowed_values) == (7, None, ())
    with live.decider() as decider:
        asked = ("ann", {"segment": "keen", "ok": False}, "key")
        blank = dict.fromkeys([*PARTS, "send_at"])
        assert decider.decide(*asked, at=day(1)).flat().items() >= blank.items()
        assert decider.decide(*asked, at=day(1)).parts == dict.fromkeys(PARTS)


@pytest.mark.parametrize(
    "scope",
    [
        {"channel": "sms"},
        {"channel": ["sms"], "actions": "message"},
        {"parts": {"channel": "sms"}},
        {"actions": {"channel": "sms"}},
        {"actions": {"message": {"channel": "sms"}}},
    ],
)
def test_a_cap_on_a_value_leaves_the_others_open(live, scope):
    with_parts(live).policy(caps=scope | WEEKLY)
    got = [sent(live, people(1), day(number))[0] for number in (0, 1, 7)]
    assert got == ["sms 20 20:00", "email 20 20:00", "sms 20 20:00"]


def test_a_rule_on_two_parts_closes_only_their_meeting(live):
    with_parts(live).policy(caps={"channel": "sms", "offer": [10, 20], **WEEKLY})
    live.plan(people(2, ["keen", "mild"]))
    values = {"keen": KEEN, "mild": [*MILD[:4], 0.4, *MILD[5:]]}
    with_parts(live, values=values)
    assert sent(live, people(2, ["keen", "mild"]), day(1)) == ["sms 0 20:00", "email 20 20:00"]


def test_a_cool_down_may_start_from_one_value_and_close_another(live):
    with_parts(live).policy(cooldowns={"offer": 20, "after": {"channel": "sms"}, "wait": "3d"})
    got = [sent(live, people(1), day(number))[0] for number in (0, 1, 4)]
    assert got == ["sms 20 20:00", "sms 10 20:00", "sms 20 20:00"]


def test_an_opt_out_of_one_channel_withdraws_only_that_channel(live):
    (live.folder / "stop.csv").write_text("id\nc1\n")
    consent = {"channel": "sms", "column": "ok"}
    with_parts(live).policy(consent=consent, suppress={"channel": "sms", "file": "stop.csv"})
    first = ["email 20 20:00", "email 20 20:00", "sms 20 20:00"]
    assert sent(live, people(3, ok=["no", "yes", "yes"])) == first
    assert sent(live, people(3, ok="no")) == [*first[:2], "none"]


def test_narrowing_an_opt_out_to_a_value_needs_approval(live):
    both = [{"channel": each, "column": "ok"} for each in ("sms", "email")]
    with_parts(live).policy(consent=both[::-1]).plan(people(1, ok="no"))
    with pytest.raises(InputError, match="lacks a rule under `consent`"):
        live.policy(consent=[both[0], both[0]]).decider()
    assert sent(live.policy(consent={"column": "ok"}), people(1, ok="no"), day(1)) == ["none"]
    with pytest.raises(InputError, match="lacks a rule under `consent`"):
        live.policy(consent=both[0]).decider()


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"caps": {"chanel": "sms", **WEEKLY}}, "caps.0.chanel`. Did you mean 'channel'"),
        ({"caps": {"channel": "sms", "at_mots": 1, "per": "7d"}}, "Did you mean 'at_most'"),
        ({"caps": {"channel": "smss", **WEEKLY}}, "not a value of 'channel'. Did you mean 'sms'"),
        ({"caps": {"parts": {"chanel": "sms"}, **WEEKLY}}, "not a part of any.*mean 'channel'"),
        ({"caps": {"actions": "call", "channel": "sms", **WEEKLY}}, "not a part of 'call'"),
        ({"caps": {"channel": [], **WEEKLY}}, "caps.0.parts.channel"),
        ({"cooldowns": {"after": {"offer": 5}, "wait": "1d"}}, "after: '5' is not a value"),
        ({"budgets": {"channel": "sms", "offer": 0, "sends": 1, "per": "1d"}}, "of one part"),
        ({"budgets": {"spend": 1, "only": "redemptions", "per": "1d"}}, "no `redemptions`"),
        ({"usual_action": "message", "usual_parts": {"channel": "sms"}}, "has the part 'offer'"),
        ({"usual_action": "call", "usual_parts": {"channel": "sms"}}, "not a part of 'call'"),
    ],
)
def test_a_mistake_in_a_rule_is_named(live, policy, message):
    with pytest.raises(InputError, match=message):
        with_parts(live).policy(**policy).decider()


def test_a_worlds_parts_can_be_named_before_it_has_brought_them():
    def config(**cap):
        keys = {"data": {"world": "weekly_message"}, "policy": {"caps": cap | {"per": "7d"}}}
        return validated(keys, "the test")

    assert config(channel="sms", at_most=1).policy.caps[0].parts == {"channel": ("sms",)}
    with pytest.raises(InputError, match="Did you mean 'at_most'"):
        config(channel="sms", at_mots=1)


def test_propensities_are_those_of_whole_combinations(live):
    """With no 20 off by SMS, 10 combinations are left, in two variants of unequal size."""
    with_parts(live, forbidden=[{"channel": "sms", "offer": "20"}]).policy(epsilon=0.6)
    plan, logged = live.plan(people(3000)), live.logged()
    expected = {
        each: 0.02 for each in itertools.product(*PARTS.values()) if each[:2] != ("sms", "20")
    }
    expected = {" ".join(each): p for each, p in expected.items()}
    expected |= {"sms 10 20:00": 0.42, "none": 0.2, "call": 0.2}
    names = (plan.channel + " " + plan.offer + " " + plan.hour).fillna(plan.action)
    assert plan.propensity.to_numpy() == pytest.approx(names.map(expected).to_numpy())
    counts = Counter(names)
    assert chisquare([counts[k] for k in expected], [3000 * p for p in expected.values()])[1] > 1e-3
    assert logged.chances[0] == {"none": 0.2, "message": 0.6, "call": 0.2}


def test_propensities_stay_true_under_a_short_budget(live, small_batches):
    """If they are true, inverse propensities count each allowed combination once a customer."""
    budget = {"channel": "sms", "spend": 80, "per": "7d"}
    with_parts(live).policy(epsilon=0.6, budgets=budget)
    plan = live.plan(people(2000, ["keen", "mild"]))
    assert (plan.channel == "sms").sum() == 400
    # Exploration takes 200 texts, and the keen half share the other 200.
    best = plan[(plan.channel == "sms") & (plan.offer == "20") & (plan.hour == "20:00")]
    by_segment = best.propensity.groupby(best.index % 2).mean().tolist()
    assert by_segment == pytest.approx([0.2 + 0.2 / 12, 0.2 / 12], rel=1e-3)
    totals = (1 / plan.propensity).groupby([plan.channel, plan.offer, plan.hour]).sum() / 2000
    assert len(totals) == 12
    assert np.abs(totals - 1).max() < 3.5 * np.sqrt(60 / 2000)
    assert totals.mean() == pytest.approx(1, abs=0.15)


def test_a_budget_counts_across_changes_of_policy_and_catalogue(on_each_ledger):
    def texts(count, at):
        return (live.plan(people(count), at).channel == "sms").sum()

    live = with_parts(on_each_ledger)
    first = live.plan(people(3))  # with no budget yet
    dearer = {"channel": {"email": {}, "sms": {"cost": 0.3}}, "subject": ["a"]}
    with_parts(live, dearer, {"keen": [0, 3, 1, 0, 2, 0]})
    live.policy(budgets={"channel": "sms", "spend": 1.2, "per": "30d"})
    assert texts(9, day(1)) == 2
    with Ledger(live.ledger) as ledger:
        failed = [Outcome(each, decision_id=each, delivered=False) for each in first.decision_id]
        ledger.add_outcomes(failed[:2])
    assert texts(9, day(2)) == 1  # 0.4 came back
    journeys.cancel(live.ledger, day(1))
    assert texts(9, day(3)) == 2
    live.policy(budgets={"channel": "email", "sends": 20, "per": "30d"})
    with live.decider() as decider:
        assert decider.plan(people(1), day(4)).budgets[0].left == 20 - 8 - 7
    assert list(live.plan(people(3)))[1:6] == ["action", "channel", "subject", "offer", "hour"]


def test_a_cap_counts_a_send_whose_other_values_are_retired_or_unknown(live):
    write_model(live.model, {"keen": [0, 1]}, actions={"none": {}, "message": {}})
    live.plan(people(1))
    with_parts(live).plan(people(2).tail(1))
    with_parts(live, {"channel": PARTS["channel"]}, {"keen": [0, 3, 1, 0, 2]})
    live.policy(caps={"channel": "sms", **WEEKLY})
    assert sent(live, people(3), day(1)) == ["email", "email", "sms"]


def test_a_cap_reads_the_parts_of_sends_among_the_events(live):
    data = DATA | {"schedule": {"every": "7d", "from": "7", "until": "28"}, "customers": "c.csv"}
    actions = {"none": {}, "message": {"parts": {"channel": PARTS["channel"]}}}
    features = {"categories": ["segment"], "history": {}}
    write_model(live.model, {"keen": [0, 3, 0, 2]}, actions=actions, data=data, features=features)
    events = log_of(*[(f"c{number}", 18, "sent", "message") for number in range(3)])
    with live.policy(caps={"channel": "sms", **WEEKLY}).decider() as decider:
        plan = decider.plan(people(3), 20, events.assign(channel=["email", "sms", ""])).decisions
    assert plan.channel.tolist() == ["sms", "email", "email"]


def test_the_service_gives_each_part_under_its_own_name(live):
    with serving(with_parts(live).policy(consent={"column": "ok"})) as [server]:
        asked = [{"customer": ok, "features": {"segment": "keen", "ok": ok}} for ok in ("1", "0")]
        yes, no = server.call("/decisions/batch", {"decisions": asked}).json["decisions"]
        first, again = (server.call("/decisions", asked[0], Idempotency_Key="k") for _ in "12")
    assert [yes[name] for name in ("action", *PARTS)] == ["message", "sms", "20", "20:00"]
    assert yes["send_at"].endswith("T20:00:00Z")
    assert [no[name] for name in ("action", *PARTS, "send_at")] == ["none", *[None] * 4]
    assert first.json == again.json


def test_business_as_usual_has_its_own_parts(live):
    parts = {"channel": {"column": "by"}, "offer": 0, "hour": "08:00"}
    with_parts(live).policy(
        usual=1,
        usual_action="message",
        usual_parts=parts,
        consent={"channel": "sms", "column": "ok"},
    )
    customers = people(3, by=["email", "SMS", "sms"], ok=["no", "yes", "no"])
    assert sent(live, customers) == ["email 0 08:00", "sms 0 08:00", "none"]
    assert live.logged().propensity.tolist() == [1] * 3
    with pytest.raises(InputError, match=r"'fax'.*is not under `actions.message.parts.channel`"):
        live.plan(customers.assign(by="fax"), day(1))


@pytest.mark.parametrize(
    ("at", "clock", "zone", "expected"),
    [
        ("2026-03-28T07:00Z", "08:00", "Europe/Paris", "2026-03-28T07:00:00Z"),
        ("2026-03-28T07:01Z", "08:00", "Europe/Paris", "2026-03-29T06:00:00Z"),
        ("2026-03-28T12:00Z", "02:30", "Europe/Paris", "2026-03-29T01:30:00Z"),  # skipped
        ("2026-10-24T12:00Z", "02:30", "Europe/Paris", "2026-10-25T00:30:00Z"),  # comes twice
        ("2026-10-25T01:15Z", "02:30", "Europe/Paris", "2026-10-26T01:30:00Z"),
        ("2026-03-02T12:00Z", "8:00 am", "Pacific/Auckland", "2026-03-02T19:00:00Z"),
        ("2026-03-02T02:00Z", "20:00", "America/Los_Angeles", "2026-03-02T04:00:00Z"),
    ],
)
def test_a_send_time_is_the_next_on_the_customers_clocks(at, clock, zone, expected):
    assert as_text(next_time(moment_of(at, None, ""), clock, zone)) == expected


def test_quiet_hours_and_dates_judge_the_send_time(live):
    quiet = {"from": "19:00", "until": "07:00", "time_zone": {"column": "zone"}}
    customers = people(3, zone=["Europe/Paris", "Asia/Tokyo", ""])
    plan = with_parts(live).policy(quiet_hours=quiet).plan(customers, "2026-03-02T02:00Z")
    assert plan.send_at.tolist()[:2] == ["2026-03-02T07:00:00Z", "2026-03-02T23:00:00Z"]
    assert plan.action[2] == "none"
    # Only texts are quiet in the evening, and only where the evening is worth more is that felt.
    with_parts(live, values={"keen": KEEN, "mild": [*MILD[:-1], 1.5]})
    live.policy(quiet_hours=quiet | {"channel": "sms"})
    both = people(2, ["keen", "mild"], zone="UTC")
    assert sent(live, both, day(1)) == ["sms 20 08:00", "email 20 20:00"]
    live.policy(time_zone={"column": "zone"}, dates={"offer": 20, "until": "2026-03-05"})
    both = people(2, zone=["Europe/Paris", "America/Chicago"])
    assert sent(live, both, day(2)) == ["sms 20 20:00", "sms 20 08:00"]


def test_slots_grow_with_the_sum_of_the_values(live):
    parts = {f"p{n}": [f"v{each}" for each in range(10)] for n in range(5)}
    with_parts(live, parts, {"keen": [0, 3, 1, *np.tile(np.arange(10.0), 5)]})
    caps = [{part: value, **WEEKLY} for part in parts for value in parts[part]]
    live.policy(epsilon=0.3, caps=caps, budgets={"p0": "v9", "sends": 1000, "per": "7d"})
    with live.decider() as decider:
        variants = Variants(decider.watch.programme.config)
        plan = decider.plan(people(200), MONDAY).decisions
    assert (variants.count, variants.width) == (4, 4 + 50)
    assert sorted(set(plan.propensity.round(9))) == [0.000001, 0.1, 0.700001]


def test_a_budget_counts_expected_redemptions_and_profit_does_not(on_each_ledger):
    def planned(number, **budget):
        live.policy(redemptions=expected, budgets={"spend": 5, "per": "30d"} | budget)
        return Counter(live.plan(people(9), day(number)).offer.dropna())

    live, expected = with_parts(on_each_ledger), {"offer": 20, "cost": 20, "rate": 0.1}
    assert planned(0, only="redemptions") == {"20": 2, "10": 7}
    logged = live.logged()
    assert (logged.cost.sum(), logged.redemption.sum()) == pytest.approx((1.8, 4))
    assert planned(1, only="costs", channel="sms") == {"20": 9}
    journeys.cancel(live.ledger, day(1))
    # The two that are out still count at their own rate, and 6.2 less 5.8 pays for two texts.
    expected |= {"rate": 0.5}
    assert planned(2, spend=6.2, channel="sms") == {"10": 2, "20": 7}
    assert (live.logged().cost == 0.2).sum() == 9 + 2


def test_redemptions_need_no_parts(live):
    redemptions = {"actions": "voucher", "cost": 10, "rate": 0.095}
    live.policy(redemptions=redemptions, budgets={"actions": "voucher", "spend": 3, "per": "7d"})
    assert live.actions(people(9)).count("voucher") == 3
    assert live.actions(people(9), day(1)).count("voucher") == 0


def test_a_running_offer_blocks_until_it_ends(live):
    def with_voucher(**keys):
        actions = {"none": {}, "mail": {}, "voucher": {"duration": "14d", **keys}}
        write_model(live.model, actions=actions)

    with_voucher()
    got = [live.actions(people(1), day(number))[0] for number in (0, 7, 14)]
    assert got == ["voucher", "none", "voucher"]
    with_voucher(blocks="voucher")
    with live.decider() as decider:
        assert decider.decide("c0", {"segment": "keen"}, at=day(27)).action == "mail"


def test_the_model_sees_the_days_left_of_an_offer_in_the_ledger(live):
    """Mail earns only while a voucher has more than a week to run."""
    actions = {"none": {}, "mail": {}, "voucher": {"duration": "14d", "blocks": "voucher"}}
    model = load_model(write_model(live.model, {"keen": [0, -1, 5]}, actions=actions))
    days = NumberCode.fit("voucher_days_left", np.array([0.0, 14.0]))
    encoder = Encoder(numbers=(days.model_copy(update={"optional": True}),), categories=())
    centres = encoder.encode(np.array([[0.0], [14.0]])).astype(float)
    q = np.array([[0.0, -1, 5], [0, 1, 5]])
    table = Table(States(np.arange(centres.shape[1]), centres), q, 0 * q, 1 + 0 * q)
    config = model.config.model_dump(exclude_unset=True) | {"features": {}}
    model = replace(model, config=validated(config, "the test"), encoder=encoder, table=table)
    save_model(model, live.model)
    assert live.actions(people(1)) == ["voucher"]
    assert live.actions(people(2), day(2)) == ["mail", "voucher"]
    with live.decider() as decider:
        made = decider.decide_all([Request(each, {}) for each in ("c1", "c0", "c2")], day(8))
    assert [each.action for each in made.decisions] == ["mail", "none", "voucher"]
