"""The gate to the live model, and the way back.

The live model is a copy in `live/`. Its record lies inside that folder, so one swap changes both.
"""

import getpass
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import pandas as pd

from journeys.config.source import InMemoryConfig
from journeys.errors import InputError
from journeys.evaluation.evaluate import Question, evaluate
from journeys.evaluation.logs import LogSource
from journeys.evaluation.metric_lifts import broken
from journeys.evaluation.verdict_text import as_record
from journeys.model.folder import PROMOTIONS, copy_model, finish_swap, load_model, publish

LIVE, ARCHIVE = "live", "promoted"
Entry = dict[str, Any]


class Attempt(NamedTuple):
    promoted: bool
    entry: Entry


def promote(
    folder: Path,
    log: LogSource | None = None,
    models: Path = Path("models"),
    force: bool = False,
    reason: str = "",
) -> Attempt:
    """Makes a model live if its lift's lower bound, over the live one, is above 0.

    It must not surely break a guardrail either.
    """
    load_model(folder)
    with _locked(models) as work:
        record = history(models)
        # Judged from a copy, so that a training run cannot swap another model in meanwhile.
        candidate = copy_model(folder, work / "candidate")
        model, live = load_model(candidate), record[-1]["version"] if record else None
        if model.version == live:
            raise InputError(f"{folder} is the live model already. Give another.")
        # A programme's gate sets a model against the one before it, and not against the log.
        verdict = None if live or model.from_ledger else model.verdict
        if log is not None:
            verdict = as_record(evaluate(candidate, log, Question(models / LIVE if live else None)))
        elif live and not force:
            raise InputError(
                f"To compare {folder} with the live model, give a LOG with decisions that neither "
                "learned from."
            )
        passed = bool(
            verdict and verdict["verdict"] == "better" and not broken(verdict.get("guardrails"))
        )
        entry = _entry("promoted" if passed else "forced", model.version, live, reason)
        entry |= {"source": str(folder), "log": _name_of(log)}
        entry |= {"verdict": verdict}
        if passed or force:
            if not (kept := models / ARCHIVE / model.version).exists():
                kept.parent.mkdir(exist_ok=True)
                copy_model(candidate, work / "kept").rename(kept)
            _go_live(candidate, models, [*record, entry])
    return Attempt(passed or force, entry)


def _name_of(log: LogSource | None) -> str | None:
    has_none = log is None or isinstance(log, pd.DataFrame) or str(log) == InMemoryConfig.name
    return None if has_none else str(log)


def roll_back(models: Path = Path("models"), reason: str = "") -> Entry:
    """Goes back one promotion; again, and it goes back another."""
    with _locked(models) as work:
        record = history(models)
        stack: list[str] = []
        for entry in record:
            stack = stack[:-1] if entry["event"] == "rolled_back" else [*stack, entry["version"]]
        if len(stack) < 2:
            raise InputError(
                f"{models / LIVE} has no earlier model to go back to. Promote another."
            )
        load_model(models / ARCHIVE / stack[-2])
        entry = _entry("rolled_back", stack[-2], stack[-1], reason)
        _go_live(
            copy_model(models / ARCHIVE / stack[-2], work / "earlier"), models, [*record, entry]
        )
    return entry


def history(models: Path) -> list[Entry]:
    live = models / LIVE
    if not live.exists():
        return []
    try:
        record = json.loads((live / PROMOTIONS).read_bytes())
        if all(entry["event"] and entry["version"] for entry in record):
            return list(record)
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise InputError(
        f"{live} has no readable {PROMOTIONS}, so it is not what `promote` wrote. Restore that "
        "file, or move the folder away."
    )


def _entry(event: str, version: str, replaced: str | None, reason: str) -> Entry:
    user = None
    with suppress(OSError, KeyError):  # a container's user may have no name
        user = getpass.getuser()
    at = datetime.now(UTC).isoformat(timespec="seconds")
    return {
        "event": event,
        "at": at,
        "by": user,
        "version": version,
        "replaced": replaced,
        "reason": reason,
    }


def _go_live(draft: Path, models: Path, record: list[Entry]) -> None:
    (draft / PROMOTIONS).write_text(json.dumps(record, indent=2) + "\n", "utf-8")
    publish(draft, (models / LIVE).resolve())


@contextmanager
def _locked(models: Path) -> Iterator[Path]:
    """One change at a time, with a scratch folder from which a rename is enough."""
    try:
        models.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(models / ".promoting.lock", timeout=0):
            finish_swap((models / LIVE).resolve())
            for stale in models.glob(".promoting-*"):
                shutil.rmtree(stale)
            with tempfile.TemporaryDirectory(prefix=".promoting-", dir=models) as work:
                yield Path(work)
    except filelock.Timeout:
        raise InputError(f"Another promotion is under way in {models}. Wait for it.") from None
    except OSError as error:
        raise InputError(f"{models}: {error.strerror}. Mend that, or give --models.") from None
