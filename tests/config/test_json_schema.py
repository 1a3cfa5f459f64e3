import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

import journeys

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def faults():
    Draft202012Validator.check_schema(schema := journeys.schema().to_dict())

    def find(text):
        keys = json.loads(json.dumps(yaml.safe_load(text), default=str))  # an editor has no dates
        return [error.message for error in Draft202012Validator(schema).iter_errors(keys)]

    return find


def test_it_accepts_the_examples_and_the_docs_configs(faults):
    configs = [path.read_text("utf-8") for path in ROOT.glob("configs/*.yaml")]
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        blocks = re.findall(r"```yaml\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
        configs += [each for each in blocks if each.startswith(("data:", "policy:"))]
    assert len(configs) > 6
    assert [fault for each in configs for fault in faults(each)] == []


@pytest.mark.parametrize(
    "text",
    [
        "features: {numbers: age}",
        "actions: {none: , sms: {eligible: {ok: true, zip: [10, a], age: {min: 18}}}}",
        "data: {events: a.csv, customers: b.csv, rewards: {order: amount, visit: 0.1}}",
        "data: {events: [a.csv, {file: b.csv, kind: order}], propensity: {none: 0.5}}",
        "policy: {caps: {at_most: 1, per: 7d}, dates: [{from: 2026-03-02}]}",
        "dqn: {hidden: 64}",
    ],
)
def test_it_accepts_short_forms(faults, text):
    assert faults(text) == []


@pytest.mark.parametrize(
    "text",
    ["lerner: dqn", "learner: tree", "actions: {sms: {cost: -1}}", "policy: {caps: {per: 7d}}"],
)
def test_it_refuses_mistakes(faults, text):
    assert len(faults(text)) == 1


def test_the_command_replaces_only_an_earlier_schema(command, tmp_path):
    out = tmp_path / "schema.json"
    assert [command("schema", "--out", out).code for _ in range(2)] == [0, 0]
    assert json.loads(out.read_text()) == json.loads(command("schema").out)
    out.write_text("{}")
    assert (command("schema", "--out", out).code, out.read_text()) == (2, "{}")


def test_every_key_has_the_docs_words_as_its_description():
    schema = journeys.schema().to_dict()
    sections = schema["$defs"] | {"Config": schema}
    keys = {
        (name, k): each for name in sections for k, each in sections[name]["properties"].items()
    }
    bare = [key for key, each in keys.items() if not each.get("description")]
    assert bare == [], "add each to a table of keys in docs/, and run `python docs/generate.py`"
    assert keys["TableSettings", "max_states"]["description"].endswith("4,096. Default: 256.")
    assert keys["Config", "half_life"]["description"] != keys["History", "half_life"]["description"]
