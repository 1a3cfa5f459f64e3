"""A model's folder: JSON and safetensors, whole or not at all."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import safetensors.numpy

from journeys.config import Config, validated
from journeys.decisions.encoder import Encoder
from journeys.errors import InputError, listed
from journeys.model.calibration import Calibration
from journeys.model.exchange import exchange
from journeys.model.guard import Guard
from journeys.model.network import Network
from journeys.model.one_step_models import one_step_from
from journeys.model.q_table import Table
from journeys.model.trained import Model, PriorModel, RunnerUp, flattened, nested
from journeys.version import VERSION

if TYPE_CHECKING:
    from journeys.decisions.fingerprints import TrainingIndex

FORMAT_VERSION = 2
MANIFEST, WEIGHTS, LOGS = "model.json", "weights.safetensors", "tensorboard"
TRAINING_INDEX, REPORT, PROMOTIONS = "seen.safetensors", "report.html", "promotions.json"
_OURS = (MANIFEST, WEIGHTS, LOGS, TRAINING_INDEX, REPORT, PROMOTIONS)
_PARTS = ("table", "network", "one_step", "bandit", "calibration")
_PROGRAMME = ("from_ledger", "held_states", "held_beyond", "ledger", "no_effect")
SCORER = "Scorer"  # the class that loads a folder, unless its manifest names another
_USES = {SCORER: "`journeys score` or `Scorer`", "Ranker": "`journeys rank` or `Ranker`"}
_RESTORE = "Restore the folder from a copy, or train the model again."
_INNER = {"prior": PriorModel, "runner_up": RunnerUp}  # whole models within a programme's


def save_model(model: Model, folder: Path, training_index: "TrainingIndex | None" = None) -> None:
    """Writes into a draft folder, which `publish` then puts in place."""
    from journeys.decisions.fingerprints import (
        TrainingIndex,  # loads pandas, which serving can do without
    )

    manifest, tensors = _as_saved(model)
    rows = safetensors.numpy.save((training_index or TrainingIndex.nothing()).tensors())
    write_folder(folder, manifest | {"seen_checksum": hashlib.sha256(rows).hexdigest()}, tensors)
    _write(folder / TRAINING_INDEX, rows)


def _as_saved(model: Model) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
    parts = {name: getattr(model, name) for name in _PARTS}
    manifest = {
        "config": model.config.model_dump(mode="json", exclude_none=True),
        "seed": model.seed,
        "data_fingerprint": model.fingerprint,
        "metrics": model.metrics,
        "bounds": model.bounds,
        "verdict": model.verdict,
        "notes": model.notes,
        "programme": {key: getattr(model, key) for key in _PROGRAMME},
        "guard": model.guard and model.guard.record(),
        "encoder": model.encoder.model_dump(mode="json"),
    }
    tensors = {name: part.tensors() for name, part in parts.items() if part}
    for key in _INNER:
        if inner := getattr(model, key):
            record, its_parts = _as_saved(inner.model)
            manifest[key] = inner._asdict() | {"model": record}
            tensors |= {f"{key}/{name}": each for name, each in its_parts.items()}
    return manifest, tensors | (model.guard.parts() if model.guard else {})


def write_folder(
    folder: Path, manifest: dict[str, Any], parts: Mapping[str, Mapping[str, np.ndarray]]
) -> None:
    weights = safetensors.numpy.save(flattened(parts))
    stamp = {"format_version": FORMAT_VERSION, "written_by": f"journeys {VERSION}"}
    manifest = stamp | manifest
    manifest["checksum"] = _checksum(manifest, weights)
    text = json.dumps(manifest, indent=2, allow_nan=False) + "\n"
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in ((WEIGHTS, weights), (MANIFEST, text.encode())):
        _write(folder / name, content)


class OtherKind(InputError):
    """The folder is whole, but another class loads it."""


class Saved(NamedTuple):
    manifest: dict[str, Any]
    parts: dict[str, dict[str, np.ndarray]]  # each one's tensors
    version: str


def read_folder(folder: Path, kind: str) -> Saved:
    """`kind` is the class that asks."""
    if not folder.exists() and _set_aside(folder.resolve()).is_dir():
        folder = _set_aside(folder.resolve())  # between two renames, where there is no exchange
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a model folder. Give the folder that `journeys train` wrote."
        )
    manifest = _read_manifest(folder)
    weights = _read(folder / WEIGHTS)
    checksum = manifest.pop("checksum", None)
    if checksum != _checksum(manifest, weights):
        raise InputError(
            f"{folder} is damaged: {WEIGHTS} or {MANIFEST} has changed since training. {_RESTORE}"
        )
    if (found := manifest.get("loaded_by", SCORER)) != kind:
        raise OtherKind(f"{folder} holds another kind of model, for {_USES.get(found, found)}.")
    return Saved(manifest, nested(safetensors.numpy.load(weights)), checksum[:12])


def load_model(folder: Path) -> Model:
    manifest, parts, version = read_folder(folder, SCORER)
    return replace(_from_saved(manifest, parts, str(folder / MANIFEST)), version=version)


def _from_saved(
    manifest: dict[str, Any], parts: dict[str, dict[str, np.ndarray]], source: str
) -> Model:
    config, inner = validated(manifest["config"], source), dict[str, Any]()
    for key in _INNER.keys() & manifest.keys():
        own = {n.removeprefix(f"{key}/"): t for n, t in parts.items() if n.startswith(f"{key}/")}
        model = _from_saved(manifest[key]["model"], own, source)
        inner[key] = _INNER[key](**manifest[key] | {"model": model})
    return Model(
        config,
        Encoder.model_validate(manifest["encoder"]),
        Table.from_tensors(parts["table"]),
        Network.from_tensors(parts["network"]) if "network" in parts else None,
        manifest["data_fingerprint"],
        manifest["seed"],
        manifest["metrics"],
        (Network if "network" in parts else Table).from_tensors(parts["one_step"])
        if "one_step" in parts
        else None,
        tuple(manifest["bounds"]) if manifest.get("bounds") else None,
        _verdict_in(manifest, config),
        tuple(manifest["notes"]),
        **manifest["programme"],
        bandit=one_step_from(parts["bandit"]) if "bandit" in parts else None,
        calibration=Calibration(**parts["calibration"]) if "calibration" in parts else None,
        guard=Guard.from_saved(manifest["guard"], parts) if manifest.get("guard") else None,
        **inner,
    )


def _verdict_in(manifest: dict[str, Any], config: Config) -> dict[str, Any] | None:
    """Format 1 took a log that nobody randomised as proof."""
    verdict = manifest["verdict"]
    if not verdict or manifest.get("format_version") != 1:
        return verdict
    verdict = verdict | {"randomised": config.data.is_randomised}
    if verdict["randomised"] or verdict["verdict"] not in ("better", "worse"):
        return verdict
    opening = "Verdict: inconclusive. Nobody randomised this log, so it proves nothing."
    words = "\n".join([opening, *verdict["in_words"].splitlines()[1:]])
    return verdict | {"verdict": "inconclusive", "in_words": words}


def load_training_index(folder: Path) -> "TrainingIndex":
    """Apart from the model, since it grows with the log and serving does not need it."""
    from journeys.decisions.fingerprints import TrainingIndex

    rows = _read(folder / TRAINING_INDEX)
    if hashlib.sha256(rows).hexdigest() != _read_manifest(folder)["seen_checksum"]:
        raise InputError(
            f"{folder} is damaged: {TRAINING_INDEX} has changed since training. {_RESTORE}"
        )
    return TrainingIndex.from_tensors(safetensors.numpy.load(rows))


def copy_model(folder: Path, to: Path) -> Path:
    """Without its TensorBoard logs, and without the user's own files."""
    to.mkdir()
    for name in (MANIFEST, WEIGHTS, TRAINING_INDEX, REPORT):
        if name != REPORT or (folder / name).exists():
            _write(to / name, _read(folder / name))
    return to


def check_replaceable(folder: Path) -> None:
    """Only an earlier model or an empty folder may make way."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, and a model is a folder. Choose another path.")
    names = sorted(entry.name for entry in folder.iterdir())
    if names and not _is_ours(folder):
        raise InputError(
            f"{folder} holds {listed(names, 3)} and no model. Choose a new or empty folder, so "
            "that nothing is lost."
        )
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} would be replaced while in use. Run from outside it.")


def publish(draft: Path, folder: Path) -> None:
    """Swaps the draft in. Files that the user keeps in the earlier model's folder stay."""
    check_replaceable(folder)
    earlier = _set_aside(folder)
    try:
        if folder.exists():
            # The draft waits where `finish_swap` clears up, whichever of the two is then there.
            if exchange(draft.rename(earlier), folder):
                return
            earlier.rename(draft)
            folder.rename(earlier)
        draft.rename(folder)
    finally:
        finish_swap(folder)


def finish_swap(folder: Path) -> None:
    """Completes a swap or undoes it, also after a kill."""
    earlier = _set_aside(folder)
    if not earlier.exists():
        return
    if not folder.exists():
        earlier.rename(folder)
        return
    for entry in earlier.iterdir():
        if entry.name not in _OURS:
            entry.rename(folder / entry.name)
    shutil.rmtree(earlier)


def _set_aside(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.earlier")


def _is_ours(folder: Path) -> bool:
    """Either file can tell, so a damaged model may still be trained again."""
    marks = {MANIFEST: b'"written_by": "journeys ', WEIGHTS: b'"table.visits"'}
    for name, mark in marks.items():
        with suppress(OSError), (folder / name).open("rb") as file:
            if mark in file.read(16_384):
                return True
    return False


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}, so this is no whole model. {_RESTORE}"
        ) from None


def _read_manifest(folder: Path) -> dict[str, Any]:
    content = _read(folder / MANIFEST)
    try:
        manifest = json.loads(content)
        is_newer = manifest["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{folder / MANIFEST} is damaged. {_RESTORE}") from None
    if is_newer:
        raise InputError(
            f"{folder} has format version {manifest['format_version']}, and this release reads "
            f"up to {FORMAT_VERSION}. Upgrade journeys."
        )
    return manifest


def _checksum(manifest: dict[str, Any], weights: bytes) -> str:
    """Of the content and not its layout, so a checkout that changes line ends does no harm."""
    return hashlib.sha256(json.dumps(manifest).encode() + weights).hexdigest()
