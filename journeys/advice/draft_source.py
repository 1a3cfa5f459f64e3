"""What one file of events holds: its kinds, its sends and what its sales are worth."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from journeys.advice import guess, vocabulary
from journeys.advice.draft_file import File
from journeys.advice.draft_parts import part_columns
from journeys.advice.draft_times import read_with_keys
from journeys.advice.vocabulary import ROLES, kinds_by_key, pick, ranked, words
from journeys.advice.yaml_text import TODO
from journeys.io.currencies import currencies_of, currency_column, currency_titles
from journeys.io.raw_table import RawTable


@dataclass
class DraftSource:
    file: File
    keys: dict[str, str]  # as under `data.events`
    kinds: pd.Series
    by_key: dict[str, list[str]]  # its kinds under `sends`, `rewards` and so on
    actions: pd.Series  # of its sends
    parts: pd.DataFrame  # of its sends: the columns that may be
    moments: np.ndarray | None  # None until the user says how to read them
    amounts: dict[str, str] = field(default_factory=dict)  # kind -> column
    ids: dict[str, str] = field(default_factory=dict)  # the columns for `event_id` and `order`
    currencies: set[str] = field(default_factory=set)
    has_blank_amounts: bool = False


def kind_of_file(file: File) -> str | None:
    """By its name."""
    patterns = vocabulary.FILES.items()
    return next((kind for kind, pattern in patterns if re.search(pattern, file.name)), None)


def read_source(file: File) -> DraftSource:
    roles = file.roles
    keys = {key: roles.get(key, TODO) for key in ("customer", "time")}
    kind, event = None, roles.get("event")
    if not event:
        by_columns = "purchase" if "reward" in roles else "sent" if "action" in roles else None
        kind = kind_of_file(file) or by_columns or file.name or "event"
        event = _status_column(file) if kind == "purchase" else None
    raw = file.whole(event, roles.get("time"), file.customer)
    kinds = pd.Series(guess.as_names(raw, event) if event else pd.Categorical([kind] * raw.rows))
    names = [name for name in kinds.cat.categories if name]
    by_key = kinds_by_key(names)
    if kind and event:
        paid = [name for name in names if not re.search(vocabulary.UNPAID, words(name))]
        by_key = kinds_by_key([]) | {"rewards": paid}
    keys |= {"event": event} if event else {"kind": str(kind)}

    def columns_of(theirs: list[str]) -> list[str]:
        """Those that events of these kinds fill in; all, if the sample has no such event."""
        sample, rows = file.sample, kinds[: file.sample.rows].isin(theirs).to_numpy()
        free = (name for name in sample.columns if name not in keys.values())
        return [n for n in free if not rows.any() or guess.is_filled(sample, n)[rows].any()]

    sent = kinds.isin(by_key["sends"]).to_numpy()
    actions = kinds[sent]
    if (sent.any() or not (kind or by_key["rewards"])) and (
        action := guess.role_among(file.sample, "action", columns_of(by_key["sends"]))
    ):
        keys["action"], actions = (
            action,
            pd.Series(guess.as_names(file.whole(action), action))[sent],
        )
    elif kind == "sent":  # the kind is then the action, so each such file has its own
        keys["kind"] = name = (
            re.sub(r"\b(sent|sends?|export|log)\b", "", file.name).strip() or "sent"
        )
        kinds = actions = kinds.cat.rename_categories([name])
        by_key["sends"] = [name]
    time_keys, moments = read_with_keys(raw, roles["time"]) if "time" in roles else ({}, None)
    taken = keys.values() if sent.any() else file.sample.columns
    parts = part_columns(file, taken, len(sent)).loc[actions.index]
    source = DraftSource(file, keys | time_keys, kinds, by_key, actions, parts, moments)
    for name in (*by_key["rewards"], *by_key["refunds"]):
        numbers = (n for n in columns_of([name]) if _holds_amounts(file.sample, kinds, name, n))
        if amount := pick(ROLES["reward"], numbers):
            source.amounts[name] = amount
    _read_sales(source, columns_of(by_key["rewards"] + by_key["refunds"]), is_log=not kind)
    return source


def _holds_amounts(sample: RawTable, kinds: pd.Series, kind: str, name: str) -> bool:
    """Other kinds may use the column for text. A few bad cells are for `check` to name."""
    rows = (kinds[: sample.rows] == kind).to_numpy()
    texts = pd.Series(sample.texts(name)[rows & guess.is_filled(sample, name)]).astype(str)
    return not rows.any() or (texts.str.fullmatch(r"[\W\d]*\d[\W\d]*").mean() > 0.5)


def _status_column(file: File) -> str | None:
    """One that tells failed payments from the others."""
    for name in ranked(vocabulary.STATUS, file.sample.columns):
        texts = filter(None, file.whole(name).texts(name).categories)
        if len({bool(re.search(vocabulary.UNPAID, words(text))) for text in texts}) == 2:
            return name
    return None


def _read_sales(source: DraftSource, columns: list[str], is_log: bool) -> None:
    file, titles = source.file, set(source.amounts.values())
    if not titles:
        return
    if order := pick(vocabulary.ORDER_ID, columns):
        source.ids["order"] = order
    # A refund's order does not identify the refund.
    patterns = vocabulary.EVENT_ID if is_log or source.by_key["refunds"] else vocabulary.OWN_ID
    own_ids = ranked(patterns, columns)
    currencies = {title: currency_column(file.sample, currency_titles(title)) for title in titles}
    raw = file.whole(*titles, *own_ids, *currencies.values())
    for kind, title in source.amounts.items():
        sales = raw.take((source.kinds == kind).to_numpy())
        filled = guess.is_filled(sales, title)
        source.has_blank_amounts |= not filled.all()
        if currency := currencies[title]:
            source.currencies |= set(currencies_of(sales.take(filled), title, currency)) - {""}
        own_ids = [name for name in own_ids if _identifies(sales, name, title)]
    if own_ids:
        source.ids["event_id"] = own_ids[0]


def _identifies(sales: RawTable, name: str, amount: str) -> bool:
    """Whether each id has one amount. Lines that have their own must all count."""
    ids, worth = sales.texts(name), sales.texts(amount)
    if words(name) == "name" and not ids.categories.str.contains(r"\d").all():
        return False
    pairs = pd.DataFrame({"id": ids, "worth": worth})[guess.is_filled(sales, amount)]
    return bool(guess.is_filled(sales, name).all()) and pairs.drop_duplicates().id.is_unique
