from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env

from journeys import InputError
from journeys.worlds import BUILT_IN, Action
from journeys.worlds.catalogue import find_world
from journeys.worlds.simulate import simulate, trial, usual_policy
from journeys.worlds.solvable import Possibility, Solution, SolvableWorld

every_world = pytest.mark.parametrize("world", [kind() for kind in BUILT_IN.values()], ids=BUILT_IN)


@every_world
def test_gymnasium_accepts_it(world):
    check_env(world, skip_render_check=True)
    world.reset(seed=0)
    for _ in range(world.steps):
        observation, _, ended, cut_off, _ = world.step(0 * world.action_space.sample())
        assert observation in world.observation_space
        if ended:
            break
    assert ended != cut_off


@every_world
def test_its_log_is_seeded_in_range_and_true_to_its_propensities(world):
    log = simulate(world, 3000, seed=1)
    pd.testing.assert_frame_equal(log, simulate(world, 3000, seed=1))
    for name, (low, high) in world.numbers.items():
        assert log[name].between(low, high).all()
    assert not log.ended[log.duplicated("customer", keep="last")].any()
    # The inverse propensities of an action that is always allowed add up to the number of rows.
    default = log.action == next(iter(world.actions))
    assert (default / log.propensity).mean() == pytest.approx(1, abs=0.15)


def test_a_log_keeps_the_eligibility_rules():
    log = simulate(BUILT_IN["retail_offers"](), 3000, seed=0)
    assert log.age.min() < 18
    assert log.age[log.action == "wine_tasting"].min() == 18


class Coin(SolvableWorld):
    """Waiting warms a customer half of the time; selling pays 1 when cold and 10 when warm."""

    numbers: ClassVar = {"warm": (0, 1)}
    actions: ClassVar = {"wait": Action(), "sell": Action(cost=0.5)}
    steps = 200

    def start(self, count, rng):
        return {"warm": np.zeros(count, int)}

    def outcomes(self, customers, action):
        return [
            Possibility(1.0 * action, 1 + 9 * customers["warm"], None),
            Possibility(0.5 * (1 - action), 0.0, {"warm": np.ones(len(action), int)}),
            Possibility(0.5 * (1 - action), 0.0, {}),
        ]


def test_the_solver_gives_hand_worked_values():
    waiting_cold = 0.45 * 9.5 / (1 - 0.45)
    assert Solution(Coin()).q() == pytest.approx(np.array([[waiting_cold, 0.5], [8.55, 9.5]]))


def test_the_solver_agrees_with_the_simulation():
    world = BUILT_IN["creatives"]()
    world.steps = 200
    exact = Solution(world)
    usual = world.usual(exact.states)
    starts = exact.index(world.start(100_000, np.random.default_rng(0)))
    simulated = trial(world, usual_policy(world), 100_000, 1, world.discount).profit.mean()
    assert (exact.q(usual) * usual).sum(1)[starts].mean() == pytest.approx(simulated, abs=0.15)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("creative", "Did you mean 'creatives'"),
        ("no_such_module:Shop", "cannot be imported"),
        ("pathlib:Path", "is not a world"),
    ],
)
def test_a_wrong_name_is_explained(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        find_world(name, tmp_path)


def test_a_world_that_forgets_a_feature_is_told_so():
    class Forgetful(Coin):
        def start(self, count, rng):
            return {"hot": np.zeros(count)}

    with pytest.raises(InputError, match=r"Forgetful\.start gave no 'warm'"):
        simulate(Forgetful(), 5, 0)


def test_a_usual_policy_given_as_weights_logs_true_chances():
    class Weighted(Coin):
        def usual(self, customers):
            return np.tile([1, 3], (len(customers["warm"]), 1))

    assert set(simulate(Weighted(), 50, 0).propensity) == {0.25, 0.75}
