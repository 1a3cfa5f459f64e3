"""What the default learner must get right, beyond the values that all learners share."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

from journeys.config import validated
from journeys.learners.dqn.dynamics.attributes import attribute_table
from journeys.learners.dqn.dynamics.targets import ExpectedTargets
from journeys.learners.dqn.lstd import LastLayer
from journeys.learners.penalties import tie_break
from tests.jobs import q_of, steady_log


def random_log(rng, customers, steps, start, respond, actions=("a", "b")):
    """`respond(state, action)` gives the reward and the features that change."""
    state, frames = pd.DataFrame(start, index=range(customers)), []
    for step in range(steps):
        action = rng.choice(actions, customers)
        reward, changes = respond(state, action)
        frames.append(state.assign(customer=state.index, time=step, action=action, reward=reward))
        state = state.assign(**changes)
    return pd.concat(frames, ignore_index=True).assign(ended=False)


def test_any_table_of_payoffs_is_learned(jobs):
    rng = np.random.default_rng(0)
    payoffs, names = rng.integers(0, 10, (8, 5)), np.array(list("abcde"))
    kind, action = rng.integers(0, 8, 3000), rng.integers(0, 5, 3000)
    log = {"kind": kind, "action": names[action], "reward": payoffs[kind, action]}
    scores = jobs.train(log, categories=["kind"]).score(pd.DataFrame({"kind": range(8)}))
    assert scores.filter(like="q_").to_numpy() == pytest.approx(payoffs, abs=0.2)


def test_a_continuous_stock_has_its_exact_value(jobs):
    """A stock pays itself and halves, and `b` adds 1: V = stock / 0.6 + 20 / 3."""
    rng = np.random.default_rng(0)

    def respond(state, action):
        return state.stock, {"stock": state.stock / 2 + (action == "b") + rng.normal(0, 0.05, 1000)}

    log = random_log(rng, 1000, 5, {"stock": rng.uniform(0, 3, 1000)}, respond)
    scorer = jobs.train(log, numbers=["stock"], discount=0.8)
    for stock in (0.6, 1.3, 2.2):
        best = stock / 0.6 + 20 / 3
        found = [q_of(scorer, action, stock=stock) for action in "ab"]
        assert found == pytest.approx([best - 0.8 / 0.6, best], abs=0.15)


def test_a_feature_that_only_opens_an_action_still_shapes_the_future(jobs):
    rng = np.random.default_rng(0)
    log = random_log(rng, 1000, 3, {"age": rng.integers(10, 40, 1000)}, lambda *_: (0.0, {}))
    log.loc[log.age < 18, "action"] = "a"
    log["reward"] = 100.0 * (log.action == "b")
    actions = {"a": {}, "b": {"eligible": {"age": {"min": 18}}}}
    scorer = jobs.train(log, numbers=["age"], actions=actions, discount=0.5)
    assert [q_of(scorer, "a", age=age) for age in (12, 30)] == pytest.approx([0, 100], abs=3)


def test_an_action_that_is_open_half_the_time_adds_half(jobs):
    rng = np.random.default_rng(0)
    log = random_log(rng, 3000, 4, {}, lambda *_: (0.0, {}))
    log["allowed"] = rng.choice(["a", "a|b"], len(log))
    log.loc[log.allowed == "a", "action"] = "a"
    log["reward"] = 100.0 * (log.action == "b")
    assert q_of(jobs.train(log, discount=0.5), "a") == pytest.approx(50, abs=3)


def targeted_log():
    """The rule mails the best customers, and mail does nothing. Its effect is known to ±0.006."""
    rng = np.random.default_rng(0)
    worth = rng.normal(size=30_000)
    chance = np.where(worth > 0.4, 0.9, 0.1)
    mailed = rng.random(len(worth)) < chance
    return pd.DataFrame(
        {
            "worth": worth,
            "action": np.where(mailed, "mail", "none"),
            "propensity": np.where(mailed, chance, 1 - chance),
            "reward": 1 * (rng.random(len(worth)) < 0.03 + 0.3 * expit(3 * worth - 2)),
        }
    )


@pytest.mark.parametrize(
    ("numbers", "dropped", "least", "most"),
    [
        (["worth"], ["propensity"], -0.02, 0.02),
        ([], [], -0.02, 0.02),
        ([], ["propensity"], 0.1, 1),
    ],
    ids=["by the feature", "by the propensity", "by neither, it cannot"],
)
def test_it_tells_whom_the_rule_picked_from_what_mail_did(jobs, numbers, dropped, least, most):
    log = targeted_log()
    scores = jobs.train(log.drop(columns=dropped), numbers=numbers).score(log)
    assert least < (scores.q_mail - scores.q_none).mean() < most


@pytest.mark.parametrize("learner", ["table", "dqn"])
@pytest.mark.parametrize(
    ("copies", "action", "cautious"), [(1, "usual", True), (60, "rare", False)]
)
def test_weak_evidence_keeps_what_the_log_did(jobs, learner, copies, action, cautious):
    rewards = {"usual": [0, 0, 0, 0, 10] * 30, "rare": [0, 0, 0, 10] * 3}
    rows = [(name, reward) for name in rewards for reward in rewards[name]] * copies
    scorer = jobs.train(pd.DataFrame(rows, columns=["action", "reward"]), learner=learner)
    score = scorer.score(pd.DataFrame(index=[0])).iloc[0]
    assert score.q_rare > score.q_usual
    assert (score.action, score.cautious) == (action, cautious)


def test_a_new_creative_is_scored_by_its_attributes(jobs):
    rng = np.random.default_rng(0)
    actions = {
        f"{channel}_{off}": {"attributes": {"channel": channel, "off": off}}
        for channel in ("mail", "push")
        for off in range(4)
    }
    action = rng.choice([name for name in actions if name != "push_2"], 20_000)
    lift = {name: int(name[-1]) / 3 + name.startswith("push") for name in actions}
    log = pd.DataFrame({"action": action})
    log["reward"] = 1 * (rng.random(len(log)) < expit(log.action.map(lift) - 2))
    actions["post_2"] = {"attributes": {"channel": "post", "off": 2}}
    scorer = jobs.train(log, actions=actions)
    assert q_of(scorer, "push_2") == pytest.approx(expit(lift["push_2"] - 2), abs=0.03)
    assert np.isnan(q_of(scorer, "post_2"))
    assert "Never logged, so valued by their attributes alone: 'push_2'." in jobs.summary.cautions


def test_attributes_need_a_precedent():
    offs = {"ten": 10, "twenty": 20, "thirty": 30, "ninety": 90}
    actions = {"none": {}, "bare": {}} | {
        n: {"attributes": {"off": str(v)}} for n, v in offs.items()
    }
    data = {"decisions": "log.csv", "action": "action", "reward": "reward"}
    config = validated({"data": data, "actions": actions, "default_action": "none"}, "")
    table, valued = attribute_table(
        [each.attributes for each in config.actions.values()], np.array([1, 0, 1, 1, 0, 0], bool)
    )
    assert table[:, 0].tolist() == [0, 0, 0.5, 1, 1.5, 4.5]
    assert valued.tolist() == [True, False, True, True, True, False]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("customers", "steps"), [(1, 1), (1, 5), (5, 3), (150, 4)])
def test_tiny_and_ragged_logs_give_finite_values(jobs, customers, steps):
    rng = np.random.default_rng(0)

    def respond(state, action):
        x = np.where(rng.random(customers) < 0.2, np.nan, rng.normal(size=customers))
        return state.x.fillna(-2), {"x": x, "town": rng.integers(0, 200, customers)}

    log = random_log(rng, customers, steps, {"x": 1.0, "town": 0, "flat": 3}, respond)
    scorer = jobs.train(log, numbers=["x", "flat"], categories=["town"], dqn={"steps": 100})
    assert np.isfinite(scorer.score(log).filter(like="q_").to_numpy()).all()


def test_a_log_with_no_reward_leaves_only_the_costs(jobs):
    log = steady_log(100, 4, reward=0.0, action=["none", "mail"] * 200)
    scorer = jobs.train(log, actions={"mail": {"cost": 1}, "none": {}})
    assert [q_of(scorer, "mail"), q_of(scorer, "none")] == pytest.approx([-1, 0], abs=0.01)


def coin_log(customers, steps):
    rng = np.random.default_rng(0)
    log = steady_log(customers, steps, action=rng.choice(["none", "mail"], customers * steps))
    return log, rng


def test_ragged_gaps_are_averaged_even_in_a_single_state(jobs):
    log, rng = coin_log(800, 6)
    mailed = log.action == "mail"
    gap = pd.Series(rng.exponential(np.where(mailed, 1, 5)) + 0.01)
    days = pd.to_timedelta(gap.groupby(log.customer).cumsum() - gap, unit="D").dt.round("s")
    scorer = jobs.train(log.assign(time=pd.Timestamp("2025-01-01") + days), discount_per="1d")
    assert q_of(scorer, "mail") == pytest.approx(1 / (1 - (0.9 ** gap[mailed]).mean()), rel=0.04)


def test_an_action_steers_a_category_of_many_levels(jobs):
    """Mail leads to one of the 50 pages that pay 2, and nothing to one of the 50 that pay 0."""
    log, rng = coin_log(600, 6)
    led = (log.action == "mail").shift(fill_value=False)
    log = log.assign(page=2 * rng.integers(0, 50, len(log)) + led, reward=2.0 * led)
    actions = {"none": {}, "mail": {"cost": 0.5}}
    scores = jobs.train(log, categories=["page"], actions=actions).score(log)
    assert (scores.q_mail - scores.q_none).mean() == pytest.approx(1.3, abs=0.2)


@pytest.mark.parametrize("propensity", [{"propensity": 1.0}, {}])
def test_a_rule_that_never_explores_is_left_as_it_was(jobs, propensity):
    """It mails those who buy anyway, and mail explains that more simply than the features do."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["x", "y"]).assign(**propensity)
    best = (log.x > 0) & (log.y > -0.5)
    log["action"] = np.where(best, "mail", "none")
    log["reward"] = 20 * (rng.random(len(log)) < 0.03 + 0.3 * best)
    actions = {"none": {}, "mail": {"cost": 0.5}}
    scores = jobs.train(log, numbers=["x", "y"], actions=actions).score(log)
    assert (scores.action == log.action).mean() > 0.93


def test_two_lucky_sends_do_not_win_every_customer(jobs):
    log, rng = coin_log(3000, 1)
    log["reward"] = (rng.random(3000) < 0.05) * rng.lognormal(3, 0.4, 3000)
    log.loc[[5, 9], ["action", "reward"]] = ["rare", 300]
    scores = jobs.train(log, discount=0).score(log.head(1))
    assert (scores.action.item() != "rare", scores.cautious.item()) == (True, True)


def test_one_refund_leaves_the_amounts_as_they_were(jobs):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": rng.normal(size=5000), "action": rng.choice(["a", "b"], 5000)})
    log["reward"] = np.exp(3 + 0.8 * log.x + 0.2 * (log.action == "b")) * rng.gamma(9, 1 / 9, 5000)
    log.loc[7, "reward"] = -30
    scorer = jobs.train(log, numbers=["x"], discount=0)
    found = [q_of(scorer, action, x=x) for x in (-1.5, 1.5) for action in "ab"]
    assert found == pytest.approx(np.exp([1.8, 2.0, 4.2, 4.4]), rel=0.1)


@pytest.mark.parametrize(("corrects", "expected"), [(True, 1), (False, 0)])
def test_logged_transitions_correct_what_an_average_next_state_misses(
    jobs, monkeypatch, corrects, expected
):
    """`b` throws the stock to 1 or -1, and `a` keeps it about 0. It pays twice its square."""
    if not corrects:
        monkeypatch.setattr(ExpectedTargets, "correction", lambda *_: None)
    rng = np.random.default_rng(0)

    def respond(state, action):
        thrown = np.where(action == "b", rng.choice([-1, 1], 2000) + 0.05, 0)
        return 2 * state.stock**2, {"stock": thrown + rng.normal(0, 0.1, 2000)}

    log = random_log(rng, 2000, 4, {"stock": rng.uniform(-1, 1, 2000)}, respond)
    scorer = jobs.train(log, numbers=["stock"], discount=0.5, dqn={"steps": 400})
    gain = q_of(scorer, "b", stock=0) - q_of(scorer, "a", stock=0)
    assert gain == pytest.approx(expected, abs=0.15)


def test_a_tie_goes_to_the_safest_action_and_costs_at_most_the_networks_error():
    behaviour_q, allowed = np.array([[9.0, 10, 0, 99]]), np.array([[True, True, True, False]])
    assert tie_break(behaviour_q, allowed, error=1).tolist() == [[0.4, 0, 1, 0]]


def test_least_squares_td_adds_all_backups_at_once():
    """One state pays 1 and leads to the other, which pays nothing and leads back."""
    hidden = np.array([[100.0, 1], [-100, 1]])
    carry = sparse.csr_array([[0, 0.9], [0.9, 0]])
    values = hidden @ LastLayer(hidden).lstd(carry, hidden, np.array([1.0, 0]))
    assert values == pytest.approx([1 / 0.19, 0.9 / 0.19], rel=1e-3)


def test_a_large_fixed_fee_hides_no_effect(jobs):
    log, rng = coin_log(6000, 1)
    log["reward"] = 1000.0 + (rng.random(6000) < np.where(log.action == "mail", 0.4, 0.2))
    scorer = jobs.train(log, discount=0)
    assert q_of(scorer, "mail") - q_of(scorer, "none") == pytest.approx(0.2, abs=0.03)


def test_a_new_voucher_does_not_open_the_way_to_those_who_never_got_one(jobs):
    rng, offs = np.random.default_rng(0), (5, 10, 15, 20)
    log = pd.DataFrame({"x": rng.normal(size=8000)})
    got = (log.x > 0) & (rng.random(8000) < 0.6)
    log["action"] = np.where(got, rng.choice(["v5", "v10", "v20"], 8000), "none")
    log["reward"] = 10.0 * (rng.random(8000) < 0.1 + 0.2 * got)
    actions = {"none": {}} | {f"v{off}": {"attributes": {"off": off}} for off in offs}
    chosen = jobs.train(log, numbers=["x"], actions=actions, discount=0).score(log).action
    assert (chosen[log.x < -0.2] == "none").mean() > 0.98
    assert (chosen[log.x > 0.2] != "none").mean() > 0.98


def test_an_event_is_not_expected_where_it_cannot_happen(jobs):
    """`b` books a visit half the time, unless one is booked. The visit pays 10 two steps later."""
    rng = np.random.default_rng(0)

    def respond(state, action):
        books = (action == "b") & (state.wait == 0) & (rng.random(2000) < 0.5)
        return 10.0 * (state.wait == 1), {
            "wait": np.where(books, 2, (state.wait - 1).clip(lower=0))
        }

    scorer = jobs.train(random_log(rng, 2000, 5, {"wait": 0}, respond), numbers=["wait"])
    gains = [q_of(scorer, "b", wait=wait) - q_of(scorer, "a", wait=wait) for wait in (0, 1, 2)]
    assert gains[0] > 1
    assert gains[1:] == pytest.approx([0, 0], abs=0.1)
