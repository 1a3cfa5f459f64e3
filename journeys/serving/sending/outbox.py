"""Reads a plan, and holds every row against the ledger before any is sent."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic_core import to_jsonable_python

from journeys.config import Reading
from journeys.config.actions import clock_time
from journeys.config.source import ConfigSource
from journeys.errors import InputError
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import Table, read_batches
from journeys.io.moments import as_text
from journeys.io.names import id_form, loose_form, text_form
from journeys.io.output import without_formulas
from journeys.io.raw_table import RawTable
from journeys.io.spill import load, save
from journeys.serving.ledger import Ledger
from journeys.serving.ledger.deliveries import ACCEPTED, UNKNOWN
from journeys.serving.ledger.handovers import Logged
from journeys.serving.sending.destination import Message
from journeys.serving.sending.last_checks import LastChecks

ROWS_AT_ONCE = 20_000  # are looked up in one turn at the ledger
_REQUIRED = ColumnSpec(
    dict.fromkeys(["decision_id", "action"], "journeys send"),
    ["propensity"],
    cures=dict.fromkeys(["decision_id", "action"], "Give the table that `journeys plan` wrote."),
)
_PLAN_AGAIN = "Nothing was sent. Run `journeys plan` again, and send its table as it is."


class Pending(NamedTuple):
    message: Message
    serial: int
    handover_time: int | None  # as it was when the plan was read
    is_wanted: bool  # else the plan has the default action in its place
    has_consent: bool
    zones: Sequence[str]


def settled_as(logged: Logged) -> str | None:
    """What a run counts it as, if nothing is left to do for it."""
    if logged.delivered == 0 and logged.handover != ACCEPTED:
        return "withheld"
    is_open = logged.delivered is None and logged.handover in (None, UNKNOWN)
    return None if is_open else "earlier"


class Outbox:
    """The sends that are still to be settled. They wait in `folder`, so a plan may be any size."""

    def __init__(
        self, ledger: Ledger, policy: ConfigSource | None, folder: Path, database: str | None = None
    ) -> None:
        self._ledger, self._policy, self._folder = ledger, policy, folder
        self._configs, self._files, self._serials = ledger.configs(), list[Path](), set[int]()
        self._database = database
        self._id_column: str | None = None
        self.checks: dict[str, LastChecks] = {}  # by setting
        # The time, setting, hand-over and destination of those to be sent.
        self.states: set[tuple[int, str, str | None, str | None]] = set()
        self.source, self.columns, self.actions = "", set[str](), set[str]()
        self.sends, self.repeated_rows, self.settled = 0, 0, Counter[str]()

    def fill(self, plan: Table, reading: Reading) -> None:
        for raw in read_batches(plan, ColumnSpec({}, everything=True), reading):
            raw, piece = _with_own_names(raw), np.arange(raw.rows) // ROWS_AT_ONCE
            if self.columns and self.columns != raw.columns.keys():
                raise InputError(f"{raw.source} has other columns than {self.source}. Mend one.")
            self.source, self.columns = raw.source, set(raw.columns)
            for number in np.unique(piece):
                if pending := list(self._pending(*self._matched(raw.take(piece == number)))):
                    self._files.append(save(self._folder / f"sends-{len(self._files)}", pending))

    def __iter__(self) -> Iterator[list[Pending]]:
        return map(load, self._files)

    def _matched(self, raw: RawTable) -> tuple[RawTable, list[Logged]]:
        """The rows that the ledger has, each with its decision. Only the erased may be absent."""
        ids = _texts(raw, "decision_id")
        with self._ledger.writing() as transaction:
            found = transaction.handovers.find([each for each in ids if each.isprintable()])
            erased = transaction.erasures.found(set(ids) - found.keys())
        raw.refuse(
            np.array([each not in found and each not in erased for each in ids]),
            "decision_id",
            f"is not in {self._ledger.name}, as after a dry run, `cancel` or `prune`. "
            "Nothing was sent. Correct --ledger, or plan again.",
        )
        defaults = {_form(config.default_action) for config in self._configs.values()}
        gone = compress(_texts(raw, "action"), (each not in found for each in ids))
        withheld = sum(_form(action) not in defaults for action in gone)
        self.settled["withheld"] += withheld
        self.sends += withheld
        logged = [found[each] for each in ids if each in found]
        return raw.take(np.array([each in found for each in ids])), logged

    def _pending(self, raw: RawTable, logged: list[Logged]) -> Iterator[Pending]:
        if not logged:
            return
        column, wanted = self._check_customers(raw, logged), self._check_actions(raw, logged)
        by_setting = defaultdict[str, list[int]](list)
        for row, each in enumerate(logged):
            if each.action == self._configs[each.setting_id].default_action:
                continue
            if each.serial in self._serials:
                self.repeated_rows += 1
                continue
            self._serials.add(each.serial)
            self.sends += 1
            if state := settled_as(each):
                self.settled[state] += 1
                continue
            by_setting[each.setting_id].append(row)
            if wanted[row]:
                self.actions.add(each.action)
                self.states.add((each.time, each.setting_id, each.handover, each.destination))
        for setting, rows in by_setting.items():
            if setting not in self.checks:
                config = self._configs[setting]
                self.checks[setting] = LastChecks(
                    config, self._policy, column, self._ledger, self._database
                )
            some, theirs = raw.take(np.isin(np.arange(raw.rows), rows)), [logged[r] for r in rows]
            consent, zones = self.checks[setting].read(some, theirs)
            yield from map(
                Pending,
                _messages(some, theirs, column),
                [each.serial for each in theirs],
                [each.handover_time for each in theirs],
                wanted[rows].tolist(),
                consent.tolist(),
                zones.tolist(),
            )

    def _check_customers(self, raw: RawTable, logged: list[Logged]) -> str:
        """Returns the column of ids. A plan has it first, and a query may have moved it."""
        owners = np.array([id_form(each.customer) for each in logged], object)

        def differs(name: str) -> np.ndarray:
            return np.asarray(raw.ids(name), object) != owners

        if not self._id_column:
            fitting = next((name for name in raw.columns if not differs(name).any()), None)
            self._id_column = fitting or min(raw.columns, key=lambda name: differs(name).sum())
        raw.refuse(
            differs(self._id_column),
            self._id_column,
            f"is not the customer whom the ledger has for this decision. {_PLAN_AGAIN}",
        )
        return self._id_column

    def _check_actions(self, raw: RawTable, logged: list[Logged]) -> np.ndarray:
        """Whether each row asks for the ledger's action. Any other must be the default."""
        written = _texts(raw, "action")
        decided = [each.action for each in logged]
        defaults = [self._configs[each.setting_id].default_action for each in logged]
        forms = {name: _form(name) for name in {*written, *decided, *defaults}}
        given, own, default = (
            np.array([forms[name] for name in names], object)
            for names in (written, decided, defaults)
        )
        problem = f"is not what the ledger has for this decision. {_PLAN_AGAIN}"
        raw.refuse((given != own) & (given != default), "action", problem)
        _check_parts(raw, [each.values for each in logged], given == own, problem)
        return given == own


def _check_parts(
    raw: RawTable, values: list[dict[str, str]], is_wanted: np.ndarray, problem: str
) -> None:
    for part in {part for each in values for part in each} & raw.columns.keys():
        pairs = list(zip(_texts(raw, part), (each.get(part) for each in values), strict=True))
        differs = {
            (given, own): own is not None and _value_form(given) != _value_form(own)
            for given, own in set(pairs)
        }
        raw.refuse(is_wanted & np.array([differs[pair] for pair in pairs]), part, problem)


def _value_form(value: str) -> str:
    return clock_time(value) or _form(value)


def _with_own_names(raw: RawTable) -> RawTable:
    """Also without the apostrophes that keep a spreadsheet from running our CSV."""
    titles = list(raw.columns)
    names = {titles[at]: name for name, at in _REQUIRED.positions(titles, raw.source).items()}
    columns = {
        names.get(title, title): _unescaped(column) if raw.is_delimited else column
        for title, column in raw.columns.items()
    }
    return replace(raw, columns=columns)


def _unescaped(column: pd.Series) -> pd.Series:
    marked = column[column.str.startswith("'")]
    bare = marked.str[1:]
    escaped = bare[without_formulas(bare.to_frame("text"))["text"] == marked]
    return column.mask(column.index.isin(escaped.index), escaped)


def _texts(raw: RawTable, name: str) -> list[str]:
    return [
        text_form(cell) if type(cell) is not str else cell.strip()
        for cell in raw.columns[name].tolist()
    ]


def _form(action: str) -> str:
    return loose_form(text_form(action))


def _messages(raw: RawTable, logged: list[Logged], id_column: str) -> Iterator[Message]:
    columns = {name: _cells(column, raw.is_delimited) for name, column in raw.columns.items()}
    columns[id_column] = _texts(raw, id_column)  # JSON's numbers lose a long id's last digits
    for each, cells in zip(logged, zip(*columns.values(), strict=True), strict=True):
        row = dict(zip(columns, cells, strict=True))
        row |= {"decision_id": each.decision_id, "action": each.action, **each.values}
        if each.send_at is not None:
            row["send_at"] = as_text(each.send_at)
        if "propensity" in row:
            row["propensity"] = each.propensity
        yield Message(each.decision_id, row[id_column], each.action, row)


def _cells(column: pd.Series, is_text: bool) -> list[Any]:
    cells = column.astype(object).where(column != "" if is_text else column.notna(), None)
    return to_jsonable_python(cells.tolist(), fallback=_plain)


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else text_form(value)
