"""The folder of a learner that goes on learning in Python, and is saved again and again."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from journeys.errors import InputError
from journeys.model import folder as files

Folder = str | os.PathLike[str]
Parts = Mapping[str, Mapping[str, np.ndarray]]


def kind_of(folder: Path) -> str | None:
    """The class that loads it; None where there is no readable manifest."""
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        return json.loads((folder / files.MANIFEST).read_bytes()).get("loaded_by", files.SCORER)
    return None


def database_of(folder: Path) -> str | None:
    """Its config's `data.database`, if it is a model that has one."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        return json.loads((folder / files.MANIFEST).read_bytes())["config"]["data"]["database"]
    return None


def save_learner(folder: Folder, kind: str, manifest: dict[str, Any], parts: Parts) -> None:
    """Whole or not at all. Training's report and charts stay beside a model that went on."""
    path = Path(folder).resolve()
    files.check_replaceable(path)
    if kind_of(path) not in (None, kind):
        raise InputError(
            f"{folder} holds another kind of model, which would be lost. Choose another."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _lock(path), tempfile.TemporaryDirectory(prefix=".saving-", dir=path.parent) as beside:
            files.finish_swap(path)
            draft = Path(beside, "model")
            files.write_folder(draft, {"loaded_by": kind, **manifest}, parts)
            if _same_training(path, manifest):
                for name, copy in ((files.REPORT, shutil.copy), (files.LOGS, shutil.copytree)):
                    with suppress(FileNotFoundError):
                        copy(path / name, draft / name)
            files.publish(draft, path)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Choose another folder.") from None


def load_learner(folder: Folder, kind: str) -> files.Saved:
    path = Path(folder)
    with suppress(InputError):
        return files.read_folder(path, kind)
    # A save may be under way, or have been killed between its two renames.
    if _lock_file(path.resolve()).exists():
        with suppress(OSError), _lock(path.resolve()):
            files.finish_swap(path.resolve())
            return files.read_folder(path, kind)
    return files.read_folder(path, kind)


def generator_from(state: dict[str, Any], seed: int | None) -> np.random.Generator:
    """With no `seed`, the draws go on from `state`."""
    rng = np.random.default_rng(seed)
    if seed is None:
        rng.bit_generator.state = state
    return rng


def _same_training(folder: Path, manifest: dict[str, Any]) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        earlier = json.loads((folder / files.MANIFEST).read_bytes())
        return earlier["data_fingerprint"] == manifest["data_fingerprint"]
    return False


def _lock_file(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.saving")


def _lock(folder: Path) -> FileLock:
    return FileLock(_lock_file(folder))
