"""Writes the API reference and the config's JSON Schema. Run it as `python docs/generate.py`.

The schema's descriptions come from the docs' tables whose first title is "top-level key", or as in
"key under `data`".
"""

import inspect
import json
import pkgutil
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

import journeys
import journeys.api
from journeys.api.result import Result
from journeys.config import Config
from journeys.config.json_schema import MEANINGS
from journeys.config.section import Section
from journeys.learners.bandits.pulls import Pull, Pulls
from journeys.worlds import Response, World

ROOT = Path(__file__).parents[1]
FUNCTIONS = [
    "init",
    "check",
    "effects",
    "prepare",
    "simulate",
    "train",
    "evaluate",
    "curve",
    "promote",
    "report",
    "explain",
    "score",
    "rank",
    "export",
    "plan",
    "send",
    "cancel",
    "approve",
    "erase",
    "prune",
    "start",
    "record",
    "learn",
    "status",
    "examples",
    "schema",
]
METHODS = {
    "Scorer": "load score best best_with_parts",
    "Decider": "__init__ decide plan refresh",
    "Ledger": "__init__ add_outcomes decisions outcomes settings",
    "Ranker": "load rank update retire items save",
    "Bandit": "__init__ choose choose_many update arms record mature add remove save load",
    "ContextualBandit": "__init__ choose choose_many update",
    "World": "start respond usual",
}
CLASSES = {name: getattr(journeys, name) for name in journeys.__all__ if name[0].isupper()}
CLASSES |= {kind.__name__: kind for kind in (Pull, Pulls, World, Response)}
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
    yield from ("## Classes", "`World` and `Response` are in `journeys.worlds`.")
    for name, kind in CLASSES.items():
        yield from (f"### {name}", *docstring(kind))
        for method in METHODS.get(name, "").split():
            yield signature(f"{name}.{method}".removesuffix(".__init__"), getattr(kind, method))
            yield from docstring(getattr(kind, method))


def documented_keys() -> dict[str, dict[str, str]]:
    """What the docs say of each key, by the key above it. Those at the top level are under ""."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    pages = "\n".join(page.read_text("utf-8") for page in sorted(ROOT.glob("docs/*.md")))
    for table in re.findall(r"(?m)^\| (?:top-level key|key under) .*\n(?:\|.*\n)+", pages):
        unlinked = re.sub(r"\[([^][]+)\]\([^)]+\)", r"\1", table)
        titles, _, *rows = (
            [cell.strip() for cell in re.split(r"(?<!\S)\|(?!\S)", line)[1:-1]]
            for line in unlinked.splitlines()
        )
        for keys, *cells in rows:
            said = {title: cell for title, cell in zip(titles[1:], cells, strict=True) if cell}
            parts = [said.pop("meaning", ""), *(f"{title}: {cell}" for title, cell in said.items())]
            text = " ".join(re.sub("^[a-z]", lambda c: c[0].upper(), f"{p}.") for p in parts if p)
            for above in re.findall(r"`(\w+)`", titles[0]) or [""]:
                found[above] = dict.fromkeys(re.findall(r"`(\w+)`", keys), text) | found[above]
    return found


def sections_in(annotation: Any, above: str = "") -> Iterator[tuple[type[Section], str]]:
    """Each section within, with the key that it is under."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation, above
        for name, field in annotation.model_fields.items():
            yield from sections_in(field.annotation, field.alias or name)
    for part in get_args(annotation):
        yield from sections_in(part, above)


def meanings() -> dict[str, dict[str, str | None]]:
    """By section and key. A key that no table explains has None."""
    documented, found = documented_keys(), {}
    for section, above in sections_in(Config):
        known = found.setdefault(section.__name__, dict.fromkeys(section.known_keys()))
        known |= {key: text for key, text in documented[above].items() if key in known}
    return found


def generated() -> Iterator[tuple[Path, str]]:
    """In order, since the schema reads the meanings."""
    yield ROOT / "docs/api.md", "\n\n".join(reference()) + "\n"
    yield MEANINGS, json.dumps(meanings(), indent=2, ensure_ascii=False) + "\n"
    yield ROOT / "configs/schema.json", f"{journeys.schema()}\n"


if __name__ == "__main__":
    for path, text in generated():
        path.write_text(text, "utf-8")
    for section, keys in meanings().items():
        if unexplained := [key for key, text in keys.items() if not text]:
            print(f"{section}: add {unexplained} to a table of keys in docs/.", file=sys.stderr)
