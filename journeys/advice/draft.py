"""`journeys init`: a commented config, drafted from a decision table or from exports of events."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from journeys.advice import guess, vocabulary
from journeys.advice.draft_events import draft_events
from journeys.advice.draft_features import features, follows_the_decision
from journeys.advice.draft_file import File, joined_by_ids
from journeys.advice.draft_parts import part_columns, parts_by_action
from journeys.advice.draft_source import kind_of_file
from journeys.advice.draft_times import read_with_keys
from journeys.advice.yaml_text import MEANINGS, TODO, catalogue, currency_rates, keyed, text
from journeys.config import Reading
from journeys.config.data import PREPARED_COLUMNS
from journeys.config.schema import DEFAULT_DISCOUNT
from journeys.config.urls import HIDDEN
from journeys.errors import InputError
from journeys.io.currencies import currencies_of, currency_column, currency_titles
from journeys.io.files import Table, copies_among
from journeys.io.raw_table import RawTable
from journeys.io.sql.query import Query
from journeys.learners.propensity import too_common, too_high


def draft_config(tables: Sequence[tuple[Path, Table]], folder: Path, reading: Reading) -> str:
    """Each table comes with its path, or with a name. `folder` is where the config will lie."""
    files = [File.read(path, table, reading) for path, table in tables]
    if len(files) == 1 and not {"event", "time"} <= files[0].roles.keys():
        body = _decisions(files[0], folder)
    else:
        _refuse_misfits(files, reading)
        body = draft_events(joined_by_ids(files), folder)
    lines = [
        "# Drafted from column names and values. These are guesses: read every line.",
        "data:",
        *([f"  encoding: {reading.codec}"] if reading.codec != "utf-8" else []),
        *_database(files, folder),
        *body,
        f"discount: {DEFAULT_DISCOUNT}  # a decision; 0 looks at the next step alone",
    ]
    return "\n".join(lines) + "\n"


def _database(files: list[File], folder: Path) -> list[str]:
    urls = (file.table.database for file in files if isinstance(file.table, Query))
    if not (url := next(urls, None)):
        return []
    shown = f"{url.system}:///{os.path.relpath(url.file, folder)}" if url.file else str(url)
    cure = "  # give the whole URL in JOURNEYS_DATABASE" * (HIDDEN in shown)
    return [f"  database: {text(shown)}{cure}"]


def _refuse_misfits(files: list[File], reading: Reading) -> None:
    paths = [file.table for file in files if isinstance(file.table, Path)]
    for copy in copies_among([path for path in paths if path.is_file()], reading):
        raise InputError(f"{copy} has the same rows as another of the files. Leave it out.")
    for file in files:
        roles = file.roles
        is_table = {"action", "reward"} <= roles.keys() and "event" not in roles
        if (
            is_table
            and kind_of_file(file) not in ("purchase", "sent")
            and _default(file, file.sample)
        ):
            raise InputError(
                f"{file.path} looks like a decision table, which goes with no other file. Give it "
                "alone; if it is in parts, give their folder or a quoted glob."
            )


def _decisions(file: File, folder: Path) -> Iterator[str]:
    sample, roles = file.sample, {k: name for k, name in file.roles.items() if k != "event"}
    reward = roles.get("reward")
    currency = reward and currency_column(sample, currency_titles(reward))
    raw = file.whole(*map(roles.get, ("action", "time", "reward", "propensity")), currency)
    yield f"  decisions: {text(file.seen_from(folder))}"
    for key in PREPARED_COLUMNS:
        if key == "propensity" and _belie_the_actions(raw, roles):
            yield f"  # propensity: {text(roles[key])}  # seems not to be each row's own chance"
        elif key in roles or key in ("action", "reward"):
            yield from keyed({key: roles.get(key, TODO)}, sample.columns)
        else:
            yield f"  # {key}: COLUMN  # {MEANINGS[key]}"
    if "time" in roles and guess.as_numbers(sample, roles["time"]) is None:
        yield from keyed(read_with_keys(raw, roles["time"])[0], ())
    if "customer" in roles and "ended" not in roles:
        yield "  # last_rows: cut_off  # or ended, if last rows finish their journeys"
    if reward and not guess.is_filled(raw, reward).all():
        yield "  blank_rewards: zero  # some are blank; `unknown` would leave those rows out"
    if reward and currency:
        yield from currency_rates(set(currencies_of(raw, reward, currency)) - {""})

    actions, default = pd.Series([], dtype=str), _default(file, raw)
    if "action" in roles:
        actions = pd.Series(guess.as_names(raw, roles["action"]))
    untreated = actions.reindex(range(sample.rows)).isin([default, ""]).to_numpy()
    earned = guess.as_numbers(sample, reward) if reward else None
    parts = _parts(file, actions, default)
    taken = {*roles.values(), *(name for each in parts.values() for name in each)}
    others = (name for name in sample.columns if name not in taken)
    yield from features(sample, others, partial(follows_the_decision, sample, earned, untreated))
    if (actions == "").any():
        yield f"# {TODO}: where the action is blank, write {default or 'none'!r} in the log."
    elif not default:
        yield "# No logged action seems to send nothing. If one does, make it the default."
    yield from catalogue(actions, default, parts)


def _parts(file: File, actions: pd.Series, default: str | None) -> dict[str, dict[str, list[str]]]:
    """A column that varies where nothing was sent describes the customer, whatever its name."""
    if not default or (actions == default).all():
        return {}
    columns, unsent = part_columns(file, file.roles.values(), len(actions)), actions == default
    columns = columns.loc[~unsent, columns[unsent].nunique() == 1]
    return parts_by_action(actions[~unsent], columns)


def _default(file: File, raw: RawTable) -> str | None:
    """The logged action that sends nothing."""
    if not (title := file.roles.get("action")):
        return None
    names = list(guess.as_names(raw, title).categories)
    is_dose = not re.search(vocabulary.NUMBERED_ACTIONS, vocabulary.words(title))
    zero = ["0"] if is_dose or set(names) == {"0", "1"} else []
    return vocabulary.pick([*vocabulary.NOTHING, *vocabulary.UNTREATED, *zero], names)


def _belie_the_actions(raw: RawTable, roles: dict[str, str]) -> bool:
    if not {"action", "propensity"} <= roles.keys():
        return False
    action, propensity = raw.texts(roles["action"]).codes, raw.numbers(roles["propensity"])
    action, propensity = action[propensity > 0], propensity[propensity > 0]
    return too_common(action, propensity) is not None or too_high(action, propensity)
