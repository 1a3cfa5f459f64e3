import numpy as np
import pandas as pd
import pytest

from journeys import Bandit, InputError

METHODS = {
    "thompson": {},
    "thompson_money": {"reward": "money"},
    "epsilon_greedy": {"method": "epsilon_greedy", "halves_after": 500},
    "ucb": {"method": "ucb", "bonus": 0.3},
    "softmax": {"method": "softmax", "temperature": 0.05},
}
each_method = pytest.mark.parametrize("settings", METHODS.values(), ids=METHODS)


def play(bandit, rates, rounds, seed=0):
    rng, chosen = np.random.default_rng(seed), []
    for _ in range(rounds):
        pulls = bandit.choose_many(20)
        bandit.update(pulls.action, rng.random(20) < [rates[name] for name in pulls.action])
        chosen += pulls.action.tolist()
    return pd.Series(chosen)


@each_method
def test_no_data_or_one_outcome_gives_no_nan(settings):
    bandit = Bandit(["a", "b", "c"], seed=0, **settings)
    for action, reward in (("a", 1), ("b", 0), ("c", 0), ("c", 0)):
        pull = bandit.choose()
        assert sum(pull.chances.values()) == pytest.approx(1)
        assert np.isfinite([*pull.scores.values(), *bandit.arms().to_numpy().ravel()]).all()
        bandit.update(action, reward)


@each_method
def test_equal_arms_are_chosen_equally_often(settings):
    bandit = Bandit(["a", "b", "c"], seed=0, **settings)
    bandit.update(["a", "b", "c"] * 4, [1] * 3 + [0] * 9)
    pulls = bandit.choose_many(30_000)
    assert pulls.propensity == pytest.approx(1 / 3)
    assert pd.Series(pulls.action).value_counts().to_numpy() == pytest.approx(10_000, abs=300)


@each_method
def test_it_finds_the_best_arm(settings):
    chosen = play(Bandit(["a", "b", "c"], seed=0, **settings), {"a": 0.1, "b": 0.4, "c": 0.15}, 60)
    assert (chosen.tail(400) == "b").mean() > 0.9


def test_ucb1_by_hand():
    bandit = Bandit(["a", "b"], method="ucb")
    bandit.update(["a"] * 8 + ["b"] * 2, [1] * 6 + [0] * 3 + [1])
    pull = bandit.choose()
    bounds = {"a": 0.75 + (2 * np.log(10) / 8) ** 0.5, "b": 0.5 + (2 * np.log(10) / 2) ** 0.5}
    assert pull.scores == pytest.approx(bounds)
    assert (pull.action, pull.propensity) == ("b", 1)


def test_epsilon_decays_and_the_rest_goes_to_the_best_score():
    bandit = Bandit(["a", "b"], seed=0, method="epsilon_greedy", epsilon=0.4, halves_after=2)
    bandit.update(["a", "b"], [0, 1])
    pulls = bandit.choose_many(200)
    assert pulls[0].chances == pytest.approx({"a": 0.1, "b": 0.9})
    assert pulls[0].scores == {"a": 0, "b": 1}
    assert set(pulls.action[pulls.pathway == "model"]) == {"b"}


def test_thompsons_propensities_are_its_real_chances():
    bandit = Bandit(["a", "b"], seed=0, sharpness=1, control="b", control_share=0.1)
    bandit.update(["a", "b"], [1, 0])  # Beta(2, 1) beats Beta(1, 2) five times in six
    pulls = bandit.choose_many(40_000)
    took_a = pulls.action == "a"
    assert pulls.propensity[took_a] == pytest.approx(0.9 * 5 / 6, abs=0.002)
    assert took_a.mean() == pytest.approx(0.75, abs=0.007)
    assert set(pulls.action[pulls.pathway == "control"]) == {"b"}


@pytest.mark.parametrize(("forgetting", "recovers"), [(None, True), (0.995, True), (1, False)])
def test_only_forgetting_follows_a_change(forgetting, recovers):
    bandit = Bandit(["a", "b"], seed=0, forgetting=forgetting)
    bandit.update(["a", "b"] * 3_000, [1, 0] * 3_000)
    chosen = play(bandit, {"a": 0.1, "b": 0.5}, 80)
    assert ((chosen.tail(400) == "b").mean() > 0.8) == recovers


def fed(bandit, rates, size, rng, amounts=lambda count: 1):
    """For each row of rates, a choice and then `size` outcomes of each arm."""
    for row in rates:
        bandit.choose()
        hits = rng.random(size * len(row)) < np.repeat(row, size)
        bandit.update(np.repeat(bandit.actions, size), hits * amounts(len(hits)))
    bandit.choose()
    return bandit.arms()


@pytest.mark.parametrize("reward", ["yes_no", "money"])
def test_a_late_change_is_dated_and_a_steady_world_is_not_forgotten(reward):
    rng, bandit = np.random.default_rng(0), Bandit(["a", "b"], reward=reward)
    amounts = (lambda count: rng.lognormal(3, 1, count)) if reward == "money" else np.ones
    assert fed(bandit, [[0.2, 0.1]] * 100, 200, rng, amounts).outcomes.tolist() == [20_000] * 2
    # 4,000 since the change, and 12 hits' worth at a rate of 0.15 from before it
    after = fed(bandit, [[0.1, 0.2]] * 20, 200, rng, amounts)
    assert after.outcomes.to_numpy() == pytest.approx(4_080, abs=210)
    assert bandit.choose().chances["b"] > 0.99


def test_rates_that_vary_from_day_to_day_are_no_change():
    rng = np.random.default_rng(0)
    rates = np.outer(np.resize([1, 1.3, 0.8, 1.1, 0.7], 40), [0.1, 0.12])
    assert fed(Bandit(["a", "b"]), rates, 5_000, rng).outcomes.min() > 180_000


def test_the_order_of_outcomes_between_two_choices_is_no_change():
    bandit = Bandit(["a"])
    for reward in (1, 0, 0, 0):
        bandit.update(["a"] * 500, [reward] * 500)
    assert bandit.choose().scores == {"a": 0.25}


def test_a_change_survives_saving_and_new_actions(tmp_path):
    kept = Bandit(["gone", "a", "b"], seed=0)
    before = fed(kept, [[0.3, 0.5, 0.1]] * 20 + [[0.3, 0.1, 0.5]] * 5, 50, np.random.default_rng(0))
    kept.remove("gone")
    kept.add("c")
    assert kept.arms().outcomes.tolist() == pytest.approx([before.outcomes.a] * 2 + [0], abs=5)
    assert before.outcomes.a < 400
    kept.update("c", 1)
    kept.save(tmp_path / "bandit")
    loaded, rates = Bandit.load(tmp_path / "bandit"), {"a": 0.6, "b": 0.1, "c": 0.2}
    assert play(loaded, rates, 30).tolist() == play(kept, rates, 30).tolist()
    pd.testing.assert_frame_equal(loaded.arms(), kept.arms(), check_exact=True)


def test_among_many_arms_the_learned_prior_earns_more_than_a_vague_one():
    rates = {str(at): rate for at, rate in enumerate(np.linspace(0.05, 0.35, 40))}
    learned, vague = (
        np.mean(
            [play(Bandit([*rates], seed, **settings), rates, 50).map(rates) for seed in range(3)]
        )
        for settings in ({}, {"sharpness": 8})
    )
    assert learned > vague + 0.01


@pytest.mark.parametrize(("reward", "amount"), [("yes_no", 0), ("yes_no", 1), ("money", 0.1)])
def test_rewards_that_never_differ_keep_the_arms_equal(reward, amount):
    bandit = Bandit(["a", "b"], reward=reward)
    arms = fed(bandit, [[1, 1]] * 20, 50, np.random.default_rng(0), lambda count: amount)
    assert arms.outcomes.tolist() == [1_000, 1_000]
    assert bandit.choose().chances == pytest.approx({"a": 0.5, "b": 0.5})


@pytest.mark.parametrize("reward", ["yes_no", "money"])
def test_an_arm_that_began_unluckily_is_tried_again(reward):
    bandit = Bandit(["unlucky", "usual"], reward=reward)
    bandit.update(["unlucky"] * 60, [1] * 5 + [0] * 55)  # one and a half standard errors behind
    bandit.update(["usual"] * 3_000, [1] * 450 + [0] * 2_550)
    early = bandit.choose().chances["unlucky"]
    bandit.update(["usual"] * 30_000, [1] * 4_500 + [0] * 25_500)
    assert bandit.choose().chances["unlucky"] > early > 0.001


def test_arms_come_and_go():
    bandit = Bandit(["a", "b"], seed=0)
    bandit.update(["a", "b"] * 50, [1, 0] * 50)
    bandit.add("c")
    bandit.remove("b")
    bandit.update("b", 1)
    assert bandit.choose().chances == pytest.approx({"a": 0.5, "c": 0.5})
    assert bandit.arms().outcomes.to_dict() == {"a": 50, "c": 0}


def test_not_yet_is_not_no():
    bandit = Bandit(["a"], window="7d")
    pulls = bandit.choose_many(4, at="2026-03-02")
    assert bandit.record(pulls.id[0], 1)
    assert bandit.record(pulls.id[0], 1)
    bandit.choose(at="2026-03-08")
    assert (bandit.outcomes, bandit.waiting) == (0, 5)
    bandit.mature("2026-03-09")
    assert bandit.arms().loc["a", ["outcomes", "mean"]].tolist() == [4, 0.25]
    assert not bandit.record(pulls.id[1], 1)

    direct = Bandit(["a"])
    direct.update(["a"] * 3, [1, None, np.nan])
    assert direct.arms().loc["a", ["outcomes", "mean"]].tolist() == [1, 1]


def test_a_batch_equals_one_at_a_time():
    rng = np.random.default_rng(0)
    actions, rewards = rng.choice(["a", "b"], 60), rng.exponential(size=60)
    batch, single = (Bandit(["a", "b"], reward="money", forgetting=0.97) for _ in range(2))
    batch.update(actions, rewards)
    for action, reward in zip(actions, rewards, strict=True):
        single.update(action, reward)
    pd.testing.assert_frame_equal(batch.arms(), single.arms(), rtol=1e-12)


@each_method
def test_saving_and_going_on_equals_never_stopping(settings, tmp_path):
    def run(stop):
        bandit, chosen = Bandit(["a", "b"], seed=3, window="2d", forgetting=0.99, **settings), []
        for day in range(1, 9):
            pulls = bandit.choose_many(30, at=f"2026-03-0{day}")
            for id_ in pulls.id[pulls.id % (2 + (pulls.action == "a")) == 0]:
                bandit.record(id_, 1)
            chosen += zip(pulls.id, pulls.action, pulls.propensity, strict=True)
            if stop:
                bandit.save(tmp_path / "bandit")
                bandit = Bandit.load(tmp_path / "bandit")
        return chosen

    assert run(stop=True) == run(stop=False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Bandit([]), "keep 1 to 1,000"),
        (lambda: Bandit(["a", "a"]), "each named once"),
        (lambda: Bandit(["a"], forgeting=0.9), "forgeting: there is no such setting"),
        (lambda: Bandit(["a", "b"], control="a").remove("a"), "must be one of the actions"),
        (lambda: Bandit(["mail"]).update("mial", 1), "Did you mean 'mail'"),
        (lambda: Bandit(["a"]).update("a", 12.5), 'reward="money"'),
        (lambda: Bandit(["a"]).update(["a", "a"], [1]), "one number for each"),
        (lambda: Bandit(["a"], reward="money").update("a", np.inf), "within"),
        (lambda: Bandit(["a"], window="1d").update("a", 1), "Use `record`"),
        (lambda: Bandit(["a"], window="1d").record(0, 1), "not the id of a decision"),
    ],
)
def test_bad_input_names_the_cure(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_saving_never_replaces_something_else(live, tmp_path):
    with pytest.raises(InputError, match="another kind of model"):
        Bandit(["a"]).save(live.model)
    with pytest.raises(InputError, match="nothing is lost"):
        Bandit(["a"]).save(tmp_path)
    with pytest.raises(InputError, match="for `journeys score`"):
        Bandit.load(live.model)


def test_a_save_that_was_killed_between_its_renames_still_loads(tmp_path):
    Bandit(["a", "b"]).save(tmp_path / "bandit")
    (tmp_path / "bandit").rename(tmp_path / ".bandit.earlier")
    assert Bandit.load(tmp_path / "bandit").actions == ("a", "b")
