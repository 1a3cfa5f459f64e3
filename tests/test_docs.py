"""The examples in the docs run as they are written."""

import re
from pathlib import Path

import pandas as pd
import pytest

from journeys import Scorer
from journeys.config import schema

ROOT = Path(__file__).parents[1]


def block(page, language, number=0):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)[number]


def test_the_readmes_own_data(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("decisions.csv").write_text(block("README.md", "csv"))
    Path("customers.csv").write_text(block("README.md", "csv"))
    Path("shop.yaml").write_text(block("README.md", "yaml"))
    for line in block("README.md", "sh", 1).splitlines():
        assert command(*line.split()[2:]).code == 0
    exec(block("README.md", "python"))
    assert pd.read_csv("scores.csv").customer_id.tolist() == ["c17", "c17"]


def test_a_world_of_ones_own(command, jobs):
    (jobs.folder / "shop_world.py").write_text(block("docs/worlds.md", "python"))
    config = jobs.config({"data": {"world": "shop_world:Reminders", "explore_customers": 4000}})
    assert command("train", config, "--out", jobs.model).code == 0
    scorer = Scorer.load(jobs.model)
    assert scorer.best({"tiredness": 0, "plan": "paid"}) == "remind"
    assert scorer.best({"tiredness": 3, "plan": "free"}) == "none"


@pytest.mark.parametrize(
    "section", [schema.Config, schema.Data, schema.Action, schema.TableSettings, schema.DqnSettings]
)
def test_every_key_is_documented(section):
    text = (ROOT / "docs/config.md").read_text(encoding="utf-8")
    assert [key for key in section.model_fields if f"`{key}`" not in text] == []
