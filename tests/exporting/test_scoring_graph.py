"""ONNX Runtime gives what `Scorer` gives, on raw rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import journeys
from journeys import Scorer
from journeys.learners.boosting import as_forest
from journeys.model.guard import Guard
from journeys.model.network import Network
from journeys.model.one_step_models import Arms, Boosted
from tests.exporting.runtime import (
    DATA,
    Session,
    assert_agrees,
    exported,
    random_network,
    saved,
    untrained,
)
from tests.jobs import MIXED, QUICK, mixed_log
from tests.messages import KEYS, PARTS, message, messages

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"
PLAIN = {"none": {}, "mail": {}, "call": {}}


def customers(rows=400):
    frame = mixed_log(rows, seed=1).drop(columns=["action", "reward"])
    frame.loc[::7, "device"], frame.loc[::11, "device"] = "watch", "IOS"
    frame.loc[::19, "spend"], frame.loc[::23, "spend"], frame.loc[::29, "age"] = 1e9, np.nan, -5
    return frame


@pytest.mark.parametrize(
    "keys",
    [
        {"learner": "table"},
        QUICK,
        QUICK | {"learner": "double_dqn"},
        {"learner": "bandit"},
        {"learner": "contextual", "contextual": {"model": "linear"}},
        {"learner": "contextual", "contextual": {"model": "trees"}},
    ],
    ids=["table", "dqn", "double_dqn", "bandit", "linear", "trees"],
)
def test_each_learner(jobs, keys):
    rules = {"spend": {"min": 20}, "device": ["ios", "android"]}
    actions = {"none": {}, "mail": {"eligible": rules}, "untried": {}}
    log = mixed_log().query("action == 'none' or (spend >= 20 and device in ['ios', 'android'])")
    jobs.train(
        log.assign(reward=log.reward + (log.action == "mail")),
        **MIXED,
        actions=actions,
        discount=0,
        **keys,
    )
    assert set(assert_agrees(jobs.model, customers()).action) == {"none", "mail"}
    if "trees" in str(keys):
        assert len(Scorer.load(jobs.model).model.bandit.forest.roots) > 1
    assert exported(jobs.model).score(customers()[:0])["q"].shape == (0, 3)


@pytest.mark.parametrize("name", ["dqn", "programme"])
def test_released_models(tmp_path, name):
    frame = pd.DataFrame({"young": [0, 1, np.nan, 7], "kind": ["a", "B", None, "c"]})
    session = Session(journeys.export(RELEASED / name, tmp_path / "model.onnx").path)
    assert_agrees(RELEASED / name, frame, session.score(frame))


def test_the_penalty_the_bounds_and_an_action_with_no_support(tmp_path):
    model = untrained(mixed_log(), PLAIN | {"new": {}}, **MIXED)
    network = replace(model.network, supported=np.array([True, True, True, False]))
    folder = saved(replace(model, network=network, bounds=(-0.5, 1.5)), tmp_path)
    scores = assert_agrees(folder, customers())
    assert set(scores.action) == set(PLAIN)
    assert scores.cautious.any()
    assert (scores.q_mail.min(), scores.q_mail.max()) == (-0.5, 1.5)


@pytest.mark.parametrize(
    ("q", "best"), [([1, 1, 1], "call"), ([2, 2, 1], "none"), ([np.nan] * 3, "call")]
)
def test_a_tie_goes_to_the_default_and_then_to_the_first(tmp_path, q, best):
    model = untrained(frame := pd.DataFrame({"x": [1.0, 2]}), PLAIN, default="call", numbers=["x"])
    biases = np.nan_to_num([*q, 0, 0, 0]).astype(np.float32)
    network = Network((np.zeros((1, 6), np.float32),), (biases,), ~np.isnan(q))
    scores = assert_agrees(saved(replace(model, network=network), tmp_path), frame)
    assert scores.action.tolist() == [best] * 2


def test_a_model_with_no_input_gives_one_row(tmp_path):
    folder = saved(untrained(frame := pd.DataFrame({"id": [1]}), PLAIN), tmp_path)
    assert_agrees(folder, frame)


def test_spellings_of_a_category(tmp_path):
    levels = ["iOS", "ab", "AB", "1", "2.5", "02134", "Köln", "ÉCO", "new york", "None", "", "0"]
    actions = PLAIN | {"mail": {"eligible": {"flag": ["true"], "kind": ["ios", "köln", "2.5"]}}}
    frame = pd.DataFrame({"kind": levels, "flag": [True, False] * 6})
    folder = saved(untrained(frame, actions, categories=["kind", "flag"]), tmp_path)
    spelt = [*levels, "IOS", "iOs", " ios ", "Ab", "1.0", "1,00", "TRUE", "2.50", "2,5", "2134"]
    spelt += ["KÖLN", "köln", "Ko\u0308ln", "éco", "New York", "none", "other", " ", "-0", "01"]
    flags = ["True", "true", "TRUE", "1", "1.0", "0", "False", "yes", ""]
    rows = pd.MultiIndex.from_product([spelt, flags], names=["kind", "flag"]).to_frame(index=False)
    scores = assert_agrees(folder, rows)
    assert scores.q_none.nunique() == (len(levels) + 1) * 3  # each level, and an unseen one


def test_a_missing_value_from_python_is_blank(tmp_path):
    frame = pd.DataFrame({"kind": np.array(["a", None, np.nan, "b"], object)}, dtype=object)
    folder = saved(untrained(frame, PLAIN, categories=["kind"]), tmp_path)
    assert_agrees(folder, frame, exported(folder).run({"kind": frame.kind.to_numpy()}))


def test_the_ends_of_ranges_and_columns_that_only_rules_read(tmp_path):
    rules = {
        "range": {"score": {"min": 0.7, "max": 1.1}},  # float32 rounds one down, and the other up
        "listed": {"x": ["0.1", "3", "2.50"]},
        "text": {"plan": ["Gold", "4.1"]},
        "tiers": {"tier": {"min": 2}},
        "late": {"day": {"min": 20260101}},
    }
    frame = pd.DataFrame(
        {
            "score": [0.7, 1.1, 0.699999, 1.100001, np.nan],
            "x": [0.1, 3, 2.5, 0.2, np.nan],
            "plan": ["gold", "4.1", "4.10", "silver", None],
            "tier": ["2", "3.0", "1", "N/A", None],
            "day": [20260101, 20260104, 20251231, 0, np.nan],
        }
    )
    actions = {"none": {}} | {name: {"eligible": each} for name, each in rules.items()}
    folder = saved(untrained(frame, actions, numbers=["x"], categories=["tier"]), tmp_path)
    assert assert_agrees(folder, frame).filter(like="q_").count().tolist() == [5, 2, 3, 2, 2, 2]
    result = journeys.export(folder, tmp_path / "model.onnx")
    assert [name for name, of in result.inputs.items() if of == "string"] == ["tier", "plan"]
    assert "'day' has a rule at 20260101" in result.notes[0]


def test_the_list_of_allowed_actions_is_an_optional_input(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3], "open": ["Call|mail", "call", ""]})
    folder = saved(untrained(frame, PLAIN, DATA | {"allowed": "open"}, numbers=["x"]), tmp_path)
    split = np.array([["Call", "mail"], ["call", ""], ["", ""]], object)
    scores = assert_agrees(folder, frame, exported(folder).score(frame, open=split))
    assert scores.filter(like="q_").count(axis=1).tolist() == [3, 2, 1]
    assert_agrees(folder, frame[["x"]])


def test_numbers_that_float32_blurs_are_noted_and_the_centre_stays_exact(tmp_path):
    frame = pd.DataFrame({"x": [0.05, 0.1, 0.2], "stamp": 1e12 + np.arange(3)})
    model = untrained(frame, {"none": {}, "mail": {}}, numbers=["x", "stamp"])
    split = {"split_feature": 1, "threshold": 1e-35, "decision_type": "<="}  # as LightGBM's at 0
    split |= {"left_child": {"leaf_value": 1.0}, "right_child": {"leaf_value": 2.0}}
    trees = Boosted(Arms(*np.zeros((2, 2))), as_forest([{"tree_structure": split}]), np.arange(2))
    folder = saved(replace(model, network=None, bandit=trees), tmp_path)
    assert assert_agrees(folder, frame).q_mail.tolist() == [1, 1, 2]
    [note] = journeys.export(folder, tmp_path / "model.onnx").notes
    assert note.startswith("'stamp' varies too little")


def test_a_running_action_blocks_others(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3], "call_days_left": [7, 0, np.nan]})
    actions = PLAIN | {"call": {"duration": "21d", "blocks": ["mail"]}}
    data = DATA | {"customer": "id", "time": "time"}
    scores = assert_agrees(saved(untrained(frame, actions, data, numbers=["x"]), tmp_path), frame)
    assert scores.q_mail.isna().tolist() == [True, False, False]


def test_a_feature_may_have_an_outputs_name(tmp_path):
    frame = pd.DataFrame({"q": [1.0, 2], "q_input": [5.0, 3], "action": ["a", "b"]})
    data = DATA | {"action": "sent"}
    model = untrained(frame, PLAIN, data, numbers=["q", "q_input"], categories=["action"])
    result = journeys.export(folder := saved(model, tmp_path), tmp_path / "model.onnx")
    assert list(result.inputs) == ["q_input_input", "q_input", "action_input"]
    assert "its input is 'action_input'" in result.notes[-1]
    assert_agrees(
        folder, frame, Session(result.path).score(frame.set_axis([*result.inputs], axis=1))
    )


def test_parts_with_forbidden_combinations_and_eligibility(tmp_path):
    channels = {
        "sms": {"eligible": {"member": ["true"]}},
        "push": {"eligible": {"device": ["ios"]}},
    }
    forbidden = [
        {"channel": "sms", "offer": ["0", "0.1"]},
        {"offer": "0.3", "subject": list("abc")},
    ]
    actions = message(PARTS | {"channel": channels}, forbidden=forbidden)
    actions |= {"letter": {"parts": {"offer": ["0.1", "0.5"]}, "eligible": {"age": {"min": 40}}}}
    scores = assert_agrees(saved(untrained(mixed_log(), actions, **MIXED), tmp_path), customers())
    assert set(scores.action) == set(actions)
    assert scores.q_message.isna().any()
    assert scores.groupby(["channel", "offer", "subject"]).ngroups > 5


@pytest.mark.parametrize("learner", ["table", "contextual"])
def test_parts_whose_effects_are_the_tables(jobs, learner):
    actions = message(PARTS | {"subject": list("abcdef")})  # the last was never tried
    jobs.train(messages(1_500, 0), actions=actions, **KEYS | {"learner": learner})
    scores = assert_agrees(jobs.model, pd.DataFrame({"young": [0, 1, np.nan]}))
    assert scores.channel[1] == "sms" != scores.channel[0]


@pytest.mark.parametrize("actions", [PLAIN, message()], ids=["plain", "parts"])
def test_a_guarded_model_chooses_after_the_price_and_shows_profit(tmp_path, actions):
    model = untrained(mixed_log(), actions, **MIXED)
    profit = random_network(len(model.encoder.owners), len(model.network.supported), seed=1)
    unguarded = assert_agrees(saved(model, tmp_path), customers())
    guard = Guard({"complaints": 1.0}, {"complaints": 0.1}, in_profit={"network": profit})
    scores = assert_agrees(saved(replace(model, guard=guard), tmp_path), customers())
    assert scores.action.equals(unguarded.action)
    assert (scores.q_none != unguarded.q_none).all()
