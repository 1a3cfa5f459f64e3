"""The examples in the docs run as they are written."""

import json
import re
import shlex
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import typer

from journeys import Scorer
from journeys.cli.commands import command_line
from journeys.config.section import Section
from tests.serving.http.servers import serving

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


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


def test_the_docs_show_every_command_and_option_and_no_other():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", "")
    commands = typer.main.get_command(command_line()).commands
    options = {name: {o for p in each.params for o in p.opts} for name, each in commands.items()}
    shown = re.findall(
        r"(?m)(?:^|`|\./run )journeys (\w+)(?= [A-Z-]| \S*[./]| \w+ --|`)([^`\n]*)", text
    )
    assert {name for name, _ in shown} == set(commands)
    for name, rest in shown:
        assert set(re.findall(r"--[\w-]+", rest)) <= options[name]
    flags = [{o for o in p.opts if o[0] == "-"} for c in commands.values() for p in c.params]
    assert [each for each in flags if each and not any(o in text for o in each)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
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


def test_a_programme_on_event_exports(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("journeys.learners.tensorboard.TensorBoardLogger.heat_map", lambda *_: None)
    Path("shop.yaml").write_text(block("docs/programme.md", "yaml", 1))
    Path("events.csv").write_text(block("docs/events.md", "csv"))
    Path("customers.csv").write_text("customer_id,age\nann,41\nbob,35\n")
    for line in block("docs/programme.md", "sh", 1).splitlines():
        assert (ran := command(*line.split("#")[0].split()[1:])).code == 0
    assert "2 decisions of 2 customers have matured" in ran.out


def test_from_a_simulated_log_to_a_live_model_and_back(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {
        "FILE": "log.csv",
        "FILE...": "log.csv",
        "CONFIG": "log.yaml",
        "MODEL": "models/log",
        "LOG": "log.csv",
    }
    names |= {"CUSTOMERS": "one.csv", "ID": "c1", "5000": "1000"}

    def run(page, number=0, line=0):
        """Less what is optional, and with files for the placeholders."""
        text = re.sub(r"\[.*?\]|#.*", "", block(f"docs/{page}.md", "sh", number).splitlines()[line])
        ran = command(*(names.get(word, word) for word in text.split()[1:]))
        assert ran.code == 0, ran.err
        return ran.out

    run("worlds")
    Path("log.yaml").write_text(Path("log.yaml").read_text() + "learner: table\n")
    pd.read_csv("log.csv", nrows=1).assign(customer="c1").to_csv("one.csv", index=False)
    assert "decisions: log.csv" in run("checking")
    run("checking", 1)
    run("models")
    run("models", 1)
    assert repr(pd.read_csv("scores.csv").action[0]) in run("verdicts", 2)
    assert "Verdict" in run("verdicts")
    run("report")
    assert "min_gain" in run("what-if")
    assert Path("report.html").read_bytes() == Path("models/log/report.html").read_bytes()
    command("train", "log.yaml", "--out", "models/next", "--seed", 1)
    for model in ("models/log", "models/next"):
        assert command("promote", model, "--force").code == 0
    assert Scorer.load("models/log").model.version in run("verdicts", 1, line=1)


def test_the_services_first_request(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("decisions.csv").write_text(block("README.md", "csv"))
    Path("shop.yaml").write_text(block("README.md", "yaml") + "learner: table\n")
    command("train", "shop.yaml")
    words = shlex.split(block("docs/serving.md", "sh"), comments=True)
    body, key = json.loads(words[-1]), words[words.index("-H") + 1].split()[1]
    shop = SimpleNamespace(model=words[2], ledger=words[4], config="shop.yaml", folder=tmp_path)
    with serving(shop) as [server]:
        first, again = (server.call("/decisions", body, Idempotency_Key=key) for _ in range(2))
    assert (first.status, first) == (200, again)
