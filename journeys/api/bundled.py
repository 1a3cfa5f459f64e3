"""`examples` and `schema`, which hand out what comes with the package."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from journeys.api.arguments import PathLike, as_path
from journeys.api.display import Part
from journeys.api.result import Result, command
from journeys.config.file import write_text
from journeys.config.json_schema import json_schema
from journeys.errors import InputError
from journeys.io.scratch import folder_beside


@dataclass(frozen=True, repr=False)
class Examples(Result):
    """The examples that were copied.

    Attributes:
        folder: Where they are.
        files: Their names.
    """

    folder: Path
    files: list[str]

    def _parts(self) -> Iterator[Part]:
        first = self.folder / "quickstart.yaml"
        yield f"The examples are in {self.folder}. Try `journeys train {first}`."


@command
def examples(folder: PathLike) -> Examples:
    """Copy the example configs, scripts and notebook into a folder.

    Args:
        folder: A new folder.
    """
    if (path := as_path(folder, "folder")).exists():
        raise InputError(f"{path} exists. Give a new folder.")
    with folder_beside(path) as beside:
        (draft := beside / "examples").mkdir()
        for example in files("journeys_examples").iterdir():
            if example.is_file():
                (draft / example.name).write_bytes(example.read_bytes())
        draft.rename(path)
    return Examples(path, sorted(each.name for each in path.iterdir()))


@dataclass(frozen=True, repr=False)
class ConfigSchema(Result):
    """The config's JSON Schema, which `to_dict()` gives.

    Attributes:
        path: The file, or None where no `out` was given.
    """

    path: Path | None

    def to_dict(self) -> dict[str, Any]:
        return json_schema()

    def _parts(self) -> Iterator[Part]:
        if not self.path:
            yield json.dumps(self.to_dict(), indent=2)
            return
        yield f"The schema is in {self.path}. For your editor, start a config beside it with"
        yield f"# yaml-language-server: $schema={self.path.name}"


@command
def schema(out: PathLike | None = None) -> ConfigSchema:
    """Give the config's JSON Schema, with which an editor completes and checks keys.

    Args:
        out: A .json file to write. Only an earlier schema is replaced.
    """
    if out is None:
        return ConfigSchema(None)
    path, content = as_path(out, "out"), json_schema()
    title = f'"title": "{content["title"]}"'.encode()
    if path.suffix.lower() != ".json" or (path.is_file() and title not in path.read_bytes()):
        raise InputError(f"{path}: --out takes a new .json file, or an earlier schema.")
    write_text(path, json.dumps(content, indent=2) + "\n")
    return ConfigSchema(path)
