from itertools import product

import numpy as np
import pandas as pd
import pytest

from journeys import InputError
from journeys.config import Action
from journeys.config.actions import clock_time
from journeys.decisions.parts import Catalogue
from journeys.learners.propensity import checked
from tests.messages import KEYS, PARTS, message, messages

SMALL = {"channel": {"email": {"cost": 1}, "sms": {"cost": 2}}, "hour": ["08:00", "20:00"]}


def catalogue_of(actions):
    return Catalogue({name: Action.model_validate(keys) for name, keys in actions.items()})


def test_a_combination_is_worth_its_action_and_the_difference_that_each_option_makes():
    catalogue = catalogue_of(message(SMALL, cost=10))
    values, allowed = np.array([[9.0, 5, 4, 7, 8, 5]]), np.ones((1, 6), bool)
    options = catalogue.best(values, allowed)
    assert catalogue.values_of(options) == {"channel": "sms", "hour": "08:00"}
    assert catalogue.total(values, options).tolist() == [[9, 5 + 2 + 3]]
    assert catalogue.as_weights(np.array([1]), options).tolist() == [[0, -1, 0, 1, 1, 0]]
    assert catalogue.cost_of(np.array([1]), options) == 12
    no_early_texts = catalogue_of(message(SMALL, forbidden=[{"channel": "sms", "hour": "08:00"}]))
    best = no_early_texts.best(values, allowed)
    assert no_early_texts.values_of(best) == {"channel": "email", "hour": "08:00"}


@pytest.mark.parametrize("seed", range(8))
def test_choices_and_draws_agree_with_listing_every_combination(seed):
    rng, parts = np.random.default_rng(seed), {"a": list("123"), "b": list("12"), "c": list("1234")}
    forbidden = [
        {part: [str(rng.choice(parts[part]))] for part in rng.choice(list(parts), 2, replace=False)}
        for _ in range(3)
    ]
    catalogue = catalogue_of(message(parts, forbidden=forbidden))
    listed = np.array([
        [catalogue.keys.index(("message", *pair)) for pair in zip(parts, values, strict=True)]
        for values in product(*parts.values())
        if not any(all(values["abc".index(p)] in v for p, v in rule.items()) for rule in forbidden)
    ])  # fmt: skip
    values, allowed = rng.normal(size=(300, 11)), rng.random((300, 11)) < 0.7
    allowed[:, :2] = True
    totals = np.where(allowed[:, listed].all(2), values[:, listed].sum(2), -np.inf)
    is_open = np.isfinite(totals).any(1)
    assert (catalogue.open_actions(allowed)[:, 1] == is_open).all()
    expected = np.where(is_open[:, None], listed[totals.argmax(1)], -1)
    assert (catalogue.best(values, allowed) == expected).all()

    row, count = np.isfinite(totals).sum(1).argmax(), 20_000
    weights = np.tile(allowed[row] * 1.0, (count, 1))
    drawn, probability = catalogue.draw(np.ones(count, int), weights, rng.random((count, 3)))
    seen, first, times = np.unique(drawn, axis=0, return_index=True, return_counts=True)
    assert seen.tolist() == listed[np.isfinite(totals[row])].tolist()
    assert probability[first].sum() == pytest.approx(1)
    assert times / count == pytest.approx(probability[first], abs=0.015)


def test_two_actions_may_share_a_parts_column():
    actions = message(SMALL) | {"survey": {"parts": {"channel": ["post", "email"]}}}
    options = np.array([[4, 5, -1], [-1, -1, 7], [-1, -1, -1]])
    found = catalogue_of(actions).values_of(options)
    assert found["channel"].tolist() == ["sms", "post", None]
    assert found["hour"].tolist() == ["08:00", None, None]


@pytest.mark.parametrize(
    ("actions", "words"),
    [
        (message(SMALL, forbidden=[{"chanel": "sms"}]), "'chanel' is not one .* mean 'channel'"),
        (message(SMALL, forbidden=[{"channel": "fax"}]), "'fax' is not a value of 'channel'"),
        (message(SMALL, forbidden=[{"channel": ["sms", "email"]}]), "leaves no combination"),
        (message({"hour": ["8", "8"]}), "'8' appears twice"),
        (message({"hour": []}), "actions.message.parts.hour"),
        (message({"young": ["a"]}), "'young' is already a feature's"),
        (message({"action": ["a"]}), "Rename the part"),
        (message({"hour": {"8": {"cots": 1}}}), "unknown key .* mean 'cost'"),
        (message({name: list("abcdefghij") for name in "uvwxyz"}), "1,000,000 combinations"),
        ({"none": {"parts": SMALL}, "message": {}}, "the default action has no parts"),
        (message({"colour": ["red"]}), "'colour'.*actions.message.parts"),
    ],
)
def test_a_bad_catalogue_is_refused(jobs, actions, words):
    with pytest.raises(InputError, match=words):
        jobs.read(messages(50, 0).assign(channel="sms", hour="08:00"), actions=actions, **KEYS)


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("smss", "line 3, column 'channel': 'smss' is not under .* mean 'sms'"),
        (None, "line 3, column 'channel': a blank .* Every 'message' needs one"),
        ("sms", "line 3: 'message' with channel 'sms', hour '08:00' is outside the catalogue"),
    ],
)
def test_a_combination_outside_the_catalogue_is_refused(jobs, cell, words):
    log = {"action": ["none", "message"], "channel": ["fax", cell], "hour": "08:00", "reward": 1}
    actions = message(SMALL, forbidden=[{"channel": "sms", "hour": "08:00"}])
    with pytest.raises(InputError, match=words):
        jobs.read(log, actions=actions, discount=0)


def test_values_are_found_as_spreadsheets_save_them(jobs):
    parts = {"hour": ["08:00", "20:00"], "offer": [0, 0.1], "channel": ["email", "sms"]}
    log = pd.DataFrame({
        "hour": ["8:00", "20:00:00", "8:00 PM"],
        "offer": ["0.0", "0.10", "0,1"],
        "channel": ["SMS", " email", "Email"],
    })  # fmt: skip
    log = log.assign(action="message", reward=0, customer=range(3), time=0)
    decisions, *_ = jobs.read(log, actions=message(parts), discount=0)
    assert decisions.parts.options.tolist() == [[2, 4, 7], [3, 5, 6], [3, 5, 6]]
    assert [clock_time(text) for text in ("12:00 am", "12:30 pm", "24:00", "8")] == [
        "00:00", "12:30", "", ""
    ]  # fmt: skip


def test_someone_who_is_eligible_for_no_value_of_a_part_cannot_get_the_action(jobs):
    channels = {name: {"eligible": {"young": [1]}} for name in PARTS["channel"]}
    log = messages(40, 0)
    decisions, *_ = jobs.read(log, actions=message(PARTS | {"channel": channels}), **KEYS)
    assert (decisions.allowed(2)[:, 1] == (log.young[decisions.source_row] == 1)).all()


@pytest.mark.parametrize("of_combinations", [True, False])
def test_the_log_shows_whether_propensities_are_the_actions_or_the_combinations(
    jobs, of_combinations
):
    """Few get the message, and it has two combinations: the inverse propensities average 0.6."""
    rng, count = np.random.default_rng(0), 3000
    young = rng.random(count) < 0.3
    sent = young & (rng.random(count) < 0.5)
    log = {
        "young": young * 1,
        "action": np.where(sent, "message", "none"),
        "subject": rng.choice(["a", "b"], count),
        "propensity": np.where(sent, 0.25 if of_combinations else 0.5, np.where(young, 0.5, 1)),
        "reward": rng.random(count),
    }
    decisions, config, encoder = jobs.read(log, actions=message({"subject": ["a", "b"]}), **KEYS)
    decisions, *_ = checked(decisions, config, encoder, "the log")
    assert (decisions.parts.joint == 0.25).sum() == sent.sum() * of_combinations
    assert not decisions.unlogged.any()
