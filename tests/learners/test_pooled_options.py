"""A programme's effects of options, from decisions that drew each part by what it had learned."""

import numpy as np
import pandas as pd
import pytest

from journeys.evaluation.sample import Sample
from journeys.learners.replay_buffer import fill_buffer
from journeys.learners.table.option_effects import fit_option_effects
from journeys.learners.table.pooled_options import pooled_option_effects, raked
from tests.evaluation.test_combinations import always
from tests.messages import KEYS, PARTS, message, messages, profit, with_rewards

CHANNEL = slice(0, 3)


def sampled(rows, seed, lean=0.7):
    """Messages with 5% even draws. The rest lean, part by part, to what suits the customer."""
    rng, log = np.random.default_rng(seed), messages(rows, seed).assign(action="message")
    even, modelled = rng.random(rows) < 0.05, np.ones(rows)
    liked = {"channel": np.where(log.young, 1, 2), "offer": 1, "subject": 2}
    for part, values in PARTS.items():
        drawn = rng.integers(len(values), size=rows)
        drawn = np.where(even | (rng.random(rows) > lean), drawn, liked[part])
        modelled *= lean * (drawn == liked[part]) + (1 - lean) / len(values)
        log[part] = np.array(list(values))[drawn]
    return with_rewards(log.assign(propensity=0.05 / 60 + 0.95 * modelled), rng)


def effects(jobs, log, state, fit=pooled_option_effects, states=2):
    buffer = fill_buffer(*jobs.read(log, actions=message(), **KEYS), np.random.default_rng(0))
    state = np.asarray(state)[buffer.decisions.source_row]
    errors = buffer.profit - pd.Series(buffer.profit).groupby(state).transform("mean").to_numpy()
    return fit(buffer, state, states, errors)


def test_raking_leaves_only_what_tells_an_occasions_customers_apart():
    weight, occasion = np.array([1.0, 3, 10, 10, 7, 7]), np.array([0, 0, 0, 0, 1, 1])
    options = np.array([[0, 0, 1, 1, 0, 1]])
    assert raked(weight, occasion, options) == pytest.approx([0.5, 1.5, 1, 1, 1, 1])


def test_each_state_gets_its_own_effects_beside_its_own_mix(jobs):
    log = sampled(3000, 0)
    _, gain, error = effects(jobs, log, log.young, states=3)
    assert gain[:2, 1] - gain[:2, 2] == pytest.approx([-1.5, 1.5], abs=0.2)
    assert gain[:, 4] - gain[:, 3] == pytest.approx(1, abs=0.2)  # the third state had no rows
    # The best combination, over what the state's rows earned.
    best = np.array([2, 3.5]) - pd.Series(profit(log)).groupby(log.young).mean()
    assert gain[[0, 1], [2, 1]] + gain[:2, 4] + gain[:2, 9] == pytest.approx(best, abs=0.08)
    assert (error[:2, 4] < error[:2, 3]).all()  # it is surest of what it sent most


def test_an_option_gets_no_credit_for_who_in_a_state_got_it(jobs):
    log = sampled(3000, 1)
    gain = effects(jobs, log, 0 * log.young, states=1).gain[0]
    assert gain[1] - gain[2] == pytest.approx(0, abs=0.6)
    plain = log.groupby("channel").reward.mean()  # the control: texts went to those who pay more
    assert plain["sms"] - plain["push"] > 3


def test_an_effect_that_has_not_shown_stays_uncertain(jobs):
    log = messages(600, 2).query("action == 'message'").assign(propensity=1 / 60)
    log["reward"] = (-1.0) ** log.groupby(["young", "channel"]).cumcount()
    error = effects(jobs, log, log.young).penalty[:, CHANNEL]
    assert ((error > 0.03) & (error < 0.15)).all()  # each channel's mean has 0.1
    assert not effects(jobs, log, log.young, fit_option_effects).penalty[:, CHANNEL].any()


def test_a_policy_is_valued_rightly_on_such_a_log(jobs):
    log = sampled(6000, 3, lean=0.5)
    sample = Sample.of(*jobs.read(log, actions=message(), **KEYS))
    policy = always(sample, channel="email", offer="0.1", subject="c")
    terms = policy.ratio * profit(log)[sample.decisions.source_row]
    assert abs(terms.mean() - 1.9) < 3 * terms.std() / np.sqrt(len(log)) < 0.7


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("rows", "noise"), [(1, 1), (3, 1), (12, 1), (3, 0), (200, 0)])
def test_few_rows_or_no_noise_give_a_value_to_just_what_was_tried(jobs, rows, noise):
    log = sampled(rows, 4)
    log["reward"] = noise * log.reward + (log.offer == "0.1")
    _, gain, error = effects(jobs, log, log.young)
    tried = [value in set(log[part]) for part, values in PARTS.items() for value in values]
    assert (np.isfinite(gain) == tried).all()
    assert np.isfinite(error).all()
