"""The guide and the notebook run, and the generated files are current."""

import ast
import inspect
import json
import re
import runpy
import warnings
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

import journeys
from journeys.cli.commands import command_line

ROOT = Path(__file__).parents[2]
COMMANDS = typer.main.get_command(command_line()).commands


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(ROOT / "docs/generate.py"))


def test_the_generated_files_are_current(generator):
    for path, text in generator["generated"]():
        assert path.read_text("utf-8") == text, "run `python docs/generate.py`"


def test_every_command_has_json():
    assert [n for n, c in COMMANDS.items() if not any("--json" in p.opts for p in c.params)] == []


def test_every_command_but_serve_is_a_function_that_documents_its_arguments(generator):
    assert set(generator["FUNCTIONS"]) == COMMANDS.keys() - {"serve"}
    for name in generator["FUNCTIONS"]:
        function = generator["api_members"]()[name]
        # A package would shadow the function of its name.
        assert (name in journeys.__all__) == (find_spec(f"journeys.{name}") is None)
        assert name not in journeys.__all__ or getattr(journeys, name) is function
        arguments = list(inspect.signature(function).parameters)
        assert re.findall(r"(?m)^    (\w+): ", inspect.getdoc(function)) == arguments
        options = [p for p in COMMANDS[name].params if p.opts[0][0] == "-" and not p.hidden]
        assert {p.name.rstrip("_") for p in options} - {"as_json"} <= set(arguments)


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/python.md").read_text("utf-8")
    code = "".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    quicker = '"learner": "table", "keep_aside": 0.5, "default_action"'
    with warnings.catch_warnings():
        exec(code.replace('"default_action"', quicker), names := {})
    run = names["run"]
    assert run.verdict.lift.low < run.verdict.lift.estimate < run.verdict.lift.high
    assert names["scores"].equals(journeys.Scorer.load("models/shop").score(names["frame"]))
    assert 0 < names["plan"].budgets[0].planned <= 50
    assert f"Verdict: {run.verdict.verdict}" in run._repr_html_()


def test_the_notebook(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    cells = json.loads((ROOT / "examples/tour.ipynb").read_text("utf-8"))["cells"]
    names, pictures = {}, []
    for source in ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"):
        *statements, last = ast.parse(source).body
        exec(ast.unparse(statements if isinstance(last, ast.Expr) else [*statements, last]), names)
        if isinstance(last, ast.Expr):
            shown = eval(ast.unparse(last), names)
            pictures.append(getattr(shown, "_repr_html_", shown.__repr__)())
    assert sum("<svg" in each for each in pictures) == 6
    assert names["run"].model.learner == "dqn"
    assert len(names["send_list"]) > 0
