"""Writes the API reference and the config's JSON Schema. Run it as `python docs/generate.py`."""

import inspect
import pkgutil
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import journeys
import journeys.api
from journeys.api.result import Result

ROOT = Path(__file__).parents[1]
FUNCTIONS = [
    "init",
    "check",
    "effects",
    "prepare",
    "simulate",
    "train",
    "evaluate",
    "promote",
    "report",
    "explain",
    "score",
    "rank",
    "plan",
    "cancel",
    "approve",
    "erase",
    "start",
    "record",
    "learn",
    "status",
    "examples",
    "schema",
]
METHODS = {
    "Scorer": "load score best",
    "Decider": "__init__ decide plan refresh",
    "Ledger": "__init__ add_outcomes decisions outcomes settings",
    "Ranker": "load rank update retire items save",
}
OPENING = """# API reference

Generated from the docstrings by `python docs/generate.py`. [Python](python.md) is the guide.

A table is a pandas DataFrame, or the path of a file, a folder or a glob. A config is a YAML file's
path, or a dict. A time is a `datetime`, or text such as `"2026-03-30T09:00"`.
"""


def api_members() -> dict[str, Any]:
    """What the modules of `journeys.api` define, by name."""
    found = pkgutil.iter_modules(journeys.api.__path__, "journeys.api.")
    return {
        name: member
        for module in (import_module(each.name) for each in found)
        for name, member in vars(module).items()
        if getattr(member, "__module__", None) == module.__name__ and not name.startswith("_")
    }


def signature(name: str, function: Any) -> str:
    """With defaults and no types, which the docstring says in words."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    text = re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(parameters)))
    return f"`{name}{text}`"


def docstring(member: Any) -> Iterator[str]:
    """Paragraphs of Markdown, with a table for an `Args` or an `Attributes` section."""
    for paragraph in inspect.cleandoc(member.__doc__ or "").split("\n\n"):
        title, _, body = paragraph.partition(":\n")
        if title in ("Args", "Attributes"):
            entries = re.findall(r"(?m)^    (\w+): (.*(?:\n {8}.*)*)", body)
            rows = (f"| `{name}` | {' '.join(text.split())} |" for name, text in entries)
            column = "argument" if title == "Args" else "attribute"
            yield "\n".join([f"| {column} | meaning |", "| --- | --- |", *rows])
        elif title == "Returns":
            yield f"Returns: {' '.join(body.split())}"
        elif paragraph:
            yield paragraph


def reference() -> Iterator[str]:
    members = api_members()
    yield from (OPENING.strip(), "## Functions")
    for name in FUNCTIONS:
        function = members[name]
        yield from (f"### {name}", signature(f"journeys.{name}", function), *docstring(function))
        if isinstance(returned := function.__annotations__["return"], type):
            yield f"Returns: [`{returned.__name__}`](#{returned.__name__.lower()})."
    yield from ("## Results", *docstring(Result))
    for method in (Result.to_frame, Result.to_dict):
        yield f"`{method.__name__}()`: {method.__doc__}"
    for name, member in sorted(members.items()):
        if isinstance(member, type) and issubclass(member, Result) and member is not Result:
            yield from (f"### {name}", *docstring(member))
    yield "## Classes"
    for name in (*METHODS, "Outcome", "InputError", "JourneysWarning"):
        yield from (f"### {name}", *docstring(kind := getattr(journeys, name)))
        for method in METHODS.get(name, "").split():
            yield signature(f"{name}.{method}".removesuffix(".__init__"), getattr(kind, method))
            yield from docstring(getattr(kind, method))


def generated() -> dict[Path, str]:
    return {
        ROOT / "docs/api.md": "\n\n".join(reference()) + "\n",
        ROOT / "configs/schema.json": f"{journeys.schema()}\n",
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
