import re

import pytest

from journeys import InputError
from journeys.config import load_config, save_config

CONFIG = """\
data:
  decisions: log.csv
  action: sent
  reward: revenue
features:
  numbers: [age]
actions:
  no:
  010: {cost: 1e-2, eligible: {age: {min: 18}, zip: [02134], consent: yes}}
  null: {}
default_action: no
discount: 0.5
"""


def test_names_are_text_and_numbers_are_numbers(jobs):
    config = load_config(jobs.config(CONFIG))
    assert list(config.actions) == ["no", "010", "null"]
    assert config.costs == [0, 0.01, 0]
    assert config.actions["010"].eligible["zip"] == ("02134",)
    assert config.actions["010"].eligible["consent"] == ("yes",)


def test_a_saved_config_reads_back_the_same(jobs):
    config = load_config(jobs.config("\ufeff" + CONFIG.replace("\n", "\r\n")))
    save_config(config, jobs.folder / "again.yaml")
    assert load_config(jobs.folder / "again.yaml") == config


def test_anchors_and_merges_work(jobs):
    text = CONFIG.replace("  null: {}", "  a: &paid {cost: 2}\n  b: {<<: *paid}")
    assert load_config(jobs.config(text)).costs[-2:] == [2, 2]


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("discount:", "discont:", "unknown key `discont`. Did you mean 'discount'?"),
        ("reward:", "rewrd:", "unknown key `data.rewrd`. Did you mean 'reward'?"),
        ("cost:", "cots:", "unknown key `actions.010.cots`. Did you mean 'cost'?"),
        ("min:", "mn:", "unknown key `actions.010.eligible.age.mn`. Did you mean 'min'?"),
        ("discount: 0.5", "last_rows: ended", "It belongs under `data`"),
        ("0.5", "1", "discount: must be at least 0 and below 1"),
        ("0.5", "0,5", "discount: Input should be a valid number"),
        ("0.5", "nan", "discount: Input should be a finite number"),
        ("1e-2", "-1", "actions.010.cost"),
        ("null: {}", "no: {}", "line 10: 'no' appears twice"),
        ("action: no", "action: non", "default_action: 'non' is not under `actions`"),
        ("action: no", "action: 010", "the default action is always allowed"),
        ("default_action: no", "", "add `default_action`"),
        ("[age]", "[age, revenue]", "'revenue' is `data.reward`"),
        ("[age]", "[age, age]", "'age' is listed twice"),
        ("[age]", "[age", "line 7"),
        ("  reward: revenue", "", "add `reward`"),
        ("reward: revenue", "reward: sent", "`action` and `reward` both name 'sent'"),
        ("revenue", "revenue\n  propensity: {no: 0}", "data.propensity.no"),
        ("revenue", "revenue\n  propensity: {no: 0.9, 010: 0.9}", "add up to 1.8"),
        ("revenue", "revenue\n  encoding: klingon", "'klingon' is not an encoding"),
        ("discount: 0.5", "learner: dqm", "learner: Input should be 'dqn'"),
        (CONFIG, "", "holds no keys"),
    ],
)
def test_a_mistake_is_named(jobs, before, after, message):
    with pytest.raises(InputError, match="job.yaml.*" + re.escape(message)):
        load_config(jobs.config(CONFIG.replace(before, after)))
