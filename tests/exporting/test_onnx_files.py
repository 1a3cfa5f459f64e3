"""The command, what it may replace, and the example in the docs."""

import json
import re
from pathlib import Path

import onnx
import pandas as pd
import pytest

import journeys
from journeys import InputError
from tests.exporting.runtime import saved, untrained
from tests.jobs import MIXED, mixed_log

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests" / "released" / "0.1.0"
EVENTS = {"events": "e.csv", "customer": "id", "time": "time", "event": "event", "sends": ["mail"]}
EVENTS |= {
    "rewards": {"order": 1},
    "schedule": {"every": "7d", "from": "2026-01-05", "until": "2026-03-02"},
}
ACTIONS = {"none": {}, "mail": {}}


def with_memory(folder):
    history = {"clicks": {"count": "click", "half_life": "7d"}}
    return saved(
        untrained(pd.DataFrame({"clicks": [0, 1]}), ACTIONS, EVENTS, history=history), folder
    )


def test_the_command(command, tmp_path):
    out = tmp_path / "new" / "model.onnx"
    assert (
        "takes 1 input, and gives 'q', 'action'"
        in command("export", RELEASED / "dqn", "--out", out).out
    )
    shown = json.loads(command("export", RELEASED / "programme", "--out", out, "--json").out)
    assert (shown["inputs"], shown["step"]) == ({"kind": "string"}, None)
    model = onnx.load(out)
    assert (model.ir_version, [each.version for each in model.opset_import]) == (8, [17, 3])
    assert {each.key: each.value for each in model.metadata_props}["actions"] == '["none", "mail"]'
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("name", ["ranker", "bandit"])
def test_another_kind_of_model_is_refused(command, tmp_path, name):
    ran = command("export", RELEASED / name, "--out", tmp_path / "model.onnx")
    assert (ran.code, list(tmp_path.iterdir())) == (2, [])
    assert "Rankers and saved bandits cannot be exported" in ran.err


@pytest.mark.parametrize("name", ["model.onnx", "model.step.onnx"])
@pytest.mark.parametrize(
    "content", [b"notes", onnx.ModelProto(producer_name="x").SerializeToString()]
)
def test_only_an_earlier_export_is_replaced(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is not an earlier output"):
        journeys.export(with_memory(tmp_path), tmp_path / "model.onnx")
    assert [each.read_bytes() for each in tmp_path.glob("*.onnx")] == [content]


def test_a_failed_write_leaves_the_earlier_files_and_a_new_model_no_stale_step(
    tmp_path, monkeypatch
):
    def full(_):
        raise OSError(28, "No space left on device")

    result = journeys.export(with_memory(tmp_path), tmp_path / "model.onnx")
    earlier = result.path.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):  # noqa: PT012
        patch.setattr("os.fsync", full)
        journeys.export(RELEASED / "dqn", result.path)
    assert (result.path.read_bytes(), len(list(tmp_path.iterdir()))) == (earlier, 3)
    journeys.export(RELEASED / "dqn", result.path)
    assert not result.step.exists()


def test_slips(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"ends in \.onnx"):
        journeys.export(RELEASED / "dqn", tmp_path / "model.json")
    monkeypatch.setattr("journeys.api.onnx_export.find_spec", lambda _: None)
    with pytest.raises(InputError, match="Install the `onnx` extra"):
        journeys.export(RELEASED / "dqn", tmp_path / "model.onnx")


def test_the_examples_in_the_docs(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / "export.md").read_text(encoding="utf-8")
    [line] = re.findall(r"(?m)^journeys (export .*)", text)
    scoring, step = re.findall(r"(?s)```python\n(.*?)```", text)
    saved(
        untrained(mixed_log(), ACTIONS, numbers=["age"], categories=MIXED["categories"][:1]),
        tmp_path,
    )
    assert command(*line.split()).code == 0
    exec(scoring, names := {})
    frame = pd.DataFrame({"age": [41, None], "device": ["iOS", None]})
    assert names["action"].tolist() == journeys.Scorer.load("model").score(frame).action.tolist()
    journeys.export(with_memory(tmp_path), "model.onnx")
    exec(step, names)
    assert names["found"]["clicks"].tolist() == [0.75]
    assert names["action"].tolist() == [journeys.Scorer.load("model").best({"clicks": 0.75})]
