"""Guesses at what a file's columns are, for a draft that its user will read."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from journeys.config import Timing
from journeys.data.names import plain_form
from journeys.data.sheet import Doubtful, Sheet
from journeys.data.times import read_times
from journeys.errors import InputError

# Patterns for a whole name, in order of preference, after `words` has tidied it.
ROLES = {
    "propensity": [
        r"propensity( score)?|p ?score",
        r".*\b(propensity|chance|probability|prob)\b.*",
    ],
    "customer": [
        r"(customer|user|client|account|member|person|visitor|contact|cust) ?(id|no|number)?",
        r"u?id",
    ],
    "event": [r"(event|activity)( (type|name|kind))?", r"kind|type"],
    "time": [
        r"time ?(stamp)?|ts|date ?(time)?",
        r".*\b(time|timestamp|date|at)\b.*",
        r"week|day|step|period|t",
    ],
    "action": [
        r"action|treatment|arm|variant",
        r".*\b(action|offer|campaign|creative|promotion|message|template)\b.*",
        r"sent|segment|group|item( id)?",
    ],
    "reward": [
        r"reward|profit|margin|revenue",
        r"amount|spend|sales|total|value|price",
        r"(converted|conversion|purchased|bought|click(ed)?)",
        r".*\b(revenue|amount|outcome)\b.*",
    ],
    "ended": [r"ended|done|terminal|churned|left|finished"],
    "allowed": [r"allowed( actions)?"],
}
_SALE = r"purchase|order|transaction|bought|payment|booking"
KINDS = {
    "endings": r"unsubscrib|opt(ed)? ?out|churn|closed|deleted|cancel+ed (account|subscription)",
    "refunds": r"refund|\breturn(s|ed)?\b",
    "sends": rf"^(?!.*({_SALE})).*\b(sent|sends?|received|delivered|impression|mailed|shown)\b",
    "rewards": rf"^(?!.*(ship|deliver|cancel|fail|\bsent)).*({_SALE}|conver|sale)",
}
NOTHING = r"none|no|nothing|control|hold ?out|wait|no .*|0"
OUTCOME = (
    r"\b(opened|clicked|click|converted|conversion|purchased|outcome|redeemed|revenue|visit)\b"
)


def words(name: str) -> str:
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().split())


def pick(patterns: Iterable[str], names: Iterable[str]) -> str | None:
    names = list(names)
    fits = (name for pattern in patterns for name in names if re.fullmatch(pattern, words(name)))
    return next(fits, None)


def as_names(sheet: Sheet, name: str) -> pd.Categorical:
    """Spellings that differ only in letter case and the like become the most common one."""
    texts = sheet.texts(name)
    usual: dict[str, str] = {}
    for text in texts.value_counts().sort_values(ascending=False, kind="stable").index:
        usual.setdefault(plain_form(text), text)
    names = pd.Categorical([usual[plain_form(text)] for text in texts.categories])
    return names[texts.codes]


def kinds_by_key(kinds: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {key: [] for key in KINDS}
    for kind in kinds:
        if key := next((key for key in KINDS if re.search(KINDS[key], words(kind))), None):
            found[key].append(kind)
    return found


def as_numbers(sheet: Sheet, name: str) -> np.ndarray | None:
    """None for text, and for codes such as 02134 and yes or no, which only look like numbers."""
    texts = pd.Series(sheet.texts(name).categories)
    if texts.str.fullmatch(r"(?i)0[0-9]+|true|false|yes|no|[ynft]").any():
        return None
    try:
        values = sheet.numbers(name)
    except Doubtful:
        return np.zeros(sheet.rows)  # `check` will ask which mark it is
    except InputError:
        return None
    return None if np.isnan(values).all() else values


def holds_dates(sheet: Sheet, name: str) -> bool:
    try:
        times = read_times(sheet, name, Timing(time_zone="UTC"), blanks=True)
    except InputError as error:
        return isinstance(error, Doubtful)
    return times.are_dates


def role_columns(sheet: Sheet) -> dict[str, str]:
    free = list(sheet.columns)
    roles: dict[str, str] = {}
    for role, patterns in ROLES.items():
        fitting = [name for name in free if _fits(sheet, role, name)]
        name = pick(patterns, fitting)
        if role == "time" and not name:
            name = next((name for name in fitting if holds_dates(sheet, name)), None)
        if role == "time" and not name and "customer" in roles:
            name = next(
                (name for name in fitting if _counts_steps(sheet, roles["customer"], name)), None
            )
        if name:
            roles[role] = name
            free.remove(name)
    return roles


def is_event_log(sheet: Sheet, roles: dict[str, str]) -> bool:
    if not {"event", "customer", "time"} <= roles.keys():
        return False
    kinds = kinds_by_key(sheet.texts(roles["event"]).categories)
    return "event" in words(roles["event"]) or bool(kinds["sends"] and kinds["rewards"])


def _counts_steps(sheet: Sheet, customer: str, name: str) -> bool:
    """Whether customers share the column's values, and none has one twice."""
    pairs = pd.DataFrame({"customer": sheet.texts(customer), "step": sheet.texts(name)})
    return (
        pairs.customer.duplicated().any()
        and pairs.step.nunique() < len(pairs) / 5
        and not pairs.duplicated().any()
    )


def _fits(sheet: Sheet, role: str, name: str) -> bool:
    if role in ("event", "action"):
        return 1 <= len(sheet.texts(name).categories) <= 1_000
    if role == "propensity":
        values = as_numbers(sheet, name)
        return values is not None and not ((values <= 0) | (values > 1)).any()
    if role == "time":
        return as_numbers(sheet, name) is not None or holds_dates(sheet, name)
    return True
