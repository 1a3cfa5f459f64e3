"""The examples in the docs run as they are written."""

import re
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from journeys import Scorer
from journeys.config.section import Section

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


def sections(kind=Section):
    return [kind, *(each for child in kind.__subclasses__() for each in sections(child))]


def test_every_key_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    keys = {key for section in sections() for key in section.known_keys()}
    assert {key for key in keys if f"`{key}`" not in text} == set()


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings
            ]


def test_the_event_log_example(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("events.csv").write_text(block("docs/events.md", "csv"))
    Path("customers.csv").write_text("customer_id,age\nann,41\nbob,35\n")
    Path("shop.yaml").write_text(block("docs/events.md", "yaml"))
    for line in block("docs/events.md", "sh").splitlines():
        assert command(*line.split("#")[0].split()[1:]).code == 0
    assert Path("decisions.csv").read_text() == block("docs/events.md", "csv", 1)
    assert pd.read_csv("scores.csv").customer_id.tolist() == ["ann", "bob"]


def test_serving_requires_a_part_of_what_the_package_does():
    package = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    lines = (ROOT / "requirements-serve.txt").read_text("utf-8").splitlines()
    assert {line for line in lines if line[0] != "#"} < set(package)


def test_a_programmes_first_week(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("programme.yaml").write_text(block("docs/programme.md", "yaml"))
    Path("customers.csv").write_text(block("docs/live.md", "csv"))
    Path("outcomes.csv").write_text(block("docs/programme.md", "csv"))
    for line in block("docs/programme.md", "sh").splitlines():
        assert (ran := command(*line.split()[1:])).code == 0
    assert "3 decisions of 3 customers have matured" in ran.out
