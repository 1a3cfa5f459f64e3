"""The draft for an event log, in one file or several."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from journeys.advice import guess, vocabulary
from journeys.advice.draft_features import changes_with_the_journey, features
from journeys.advice.draft_file import File
from journeys.advice.draft_parts import parts_by_action
from journeys.advice.draft_source import DraftSource, kind_of_file, read_source
from journeys.advice.draft_times import read_with_keys, schedule
from journeys.advice.vocabulary import pick, ranked
from journeys.advice.yaml_text import (
    MEANINGS,
    TODO,
    catalogue,
    currency_rates,
    keyed,
    mapping,
    sequence,
    text,
)
from journeys.config.data import PREPARED_COLUMNS
from journeys.errors import InputError, listed


def draft_events(files: list[File], folder: Path) -> Iterator[str]:
    people = [file for file in files if len(files) > 1 and _lists_customers(file)]
    if len(people) > 1:
        raise InputError(
            f"{people[0].path} and {people[1].path} both look like lists of customers. Give one, "
            "and see that each file of events has a column of times."
        )
    sources = [read_source(file) for file in files if all(file is not each for each in people)]
    sources.sort(key=lambda source: not source.by_key["sends"])
    amounts = {kind: title for each in sources[::-1] for kind, title in each.amounts.items()}
    by_key = {
        key: list(dict.fromkeys(kind for source in sources for kind in source.by_key[key]))
        for key in vocabulary.KINDS
    }
    ids = {key: title for source in sources for key, title in source.ids.items()}
    if not by_key["refunds"] or any("order" not in each.ids for each in sources if each.amounts):
        ids.pop("order", None)
    if len(sources) > 1:  # another file may use the same title for something else
        ids = {key: key.removesuffix("_id") + "_id" for key in ids}
    yield from _files(sources, amounts, ids, folder)
    if people:
        yield from _customers(people[0], folder)
    else:
        yield "  # customers: customers.csv  # who exists, with their attributes"
    counts = pd.concat([source.kinds.astype(str) for source in sources]).value_counts()
    yield f"  # The kinds of event: {listed(filter(None, counts.index), 30)}"
    yield f"  sends: {sequence(by_key['sends'] or [TODO])}  # the kinds that are your own actions"
    yield from _money(sources, by_key, amounts, ids)
    yield f"  endings: {sequence(by_key['endings'])}  # after these, a customer gets nothing"
    yield "  # time_zone: Europe/Paris  # of the schedule and of times with no offset; else UTC"
    yield from _schedule(sources)
    yield "# With no `features.history`, recency, frequency, money and contacts are derived."
    actions = pd.concat([source.actions.astype(str) for source in sources])
    parts = parts_by_action(actions, pd.concat([source.parts for source in sources]))
    for file in people:
        taken = [file.customer, _since(file), *PREPARED_COLUMNS]
        taken += (name for each in parts.values() for name in each)
        names = (name for name in file.sample.columns if name not in taken)
        yield from features(file.sample, names, changes_with_the_journey)
    yield from catalogue(actions, pick(vocabulary.NOTHING, actions.unique()), parts)


def _lists_customers(file: File) -> bool:
    kind, is_named_so = kind_of_file(file), re.search(vocabulary.PEOPLE, file.name)
    if "event" in file.roles or kind:  # but `email_subscribers` holds no sends
        return bool(is_named_so and kind == "sent" and not {"event", "action"} & file.roles.keys())
    if is_named_so or "time" not in file.roles:
        return True
    once_each = file.customer and not file.sample.ids(file.customer).duplicated().any()
    return bool(once_each and _since(file) and not {"action", "reward"} & file.roles.keys())


def _since(file: File) -> str | None:
    names = ranked(vocabulary.SINCE, file.sample.columns)
    return next((name for name in names if guess.fits(file.sample, "time", name)), None)


def _files(
    sources: list[DraftSource], amounts: dict[str, str], ids: dict[str, str], folder: Path
) -> Iterator[str]:
    first = sources[0]
    if len(sources) == 1 and "kind" not in first.keys:
        yield f"  events: {text(first.file.seen_from(folder))}"
        yield from keyed(first.keys, first.file.sample.columns)
        return
    yield from keyed({"customer": first.keys["customer"]}, first.file.sample.columns)
    yield "  events:"
    for source in sources:
        yield f"    - file: {text(source.file.seen_from(folder))}"
        keys = dict(source.keys)
        if keys["customer"] == first.keys["customer"] != TODO:
            del keys["customer"]
        yield from keyed(keys, source.file.sample.columns, indent=6)
        columns = {amounts[kind]: title for kind, title in source.amounts.items()}
        columns |= {ids[key]: title for key, title in source.ids.items() if key in ids}
        if columns := {name: title for name, title in columns.items() if name != title}:
            yield f"      columns: {mapping(columns)}  # {MEANINGS['columns']}"


def _customers(file: File, folder: Path) -> Iterator[str]:
    keys = {"customer": file.customer or TODO}
    if since := _since(file):
        keys |= {"since": since} | read_with_keys(file.whole(since), since)[0]
    yield "  customers:  # who exists, with their attributes"
    yield f"    file: {text(file.seen_from(folder))}"
    yield from keyed(keys, file.sample.columns, indent=4)


def _money(
    sources: list[DraftSource],
    by_key: dict[str, list[str]],
    amounts: dict[str, str],
    ids: dict[str, str],
) -> Iterator[str]:
    rewards, refunds = (
        {k: amounts.get(k, "1") for k in by_key[key]} for key in ("rewards", "refunds")
    )
    yield f"  rewards: {mapping(rewards or {TODO: '1'})}  # a column or a fixed amount, by kind"
    if refunds:
        yield f"  refunds: {mapping(refunds)}  # taken off"
    yield "  # costs: {redeemed: discount, unsubscribed: 20}  # likewise, taken off the reward"
    if "order" in ids:
        yield f"  order: {text(ids['order'])}  # links a refund to its purchase"
    if "event_id" in ids:
        yield f"  event_id: {text(ids['event_id'])}  # an order's lines, and repeats, count once"
    if any(source.has_blank_amounts for source in sources):
        yield "  blank_rewards: zero  # some amounts are blank"
    yield from currency_rates({code for source in sources for code in source.currencies})


def _schedule(sources: list[DraftSource]) -> Iterator[str]:
    times = [source.moments for source in sources if source.moments is not None]
    if len(times) < len(sources):
        return schedule(None, 0, numbered=False)
    moments = np.concatenate(times)
    sent = np.concatenate([source.kinds.isin(source.by_key["sends"]) for source in sources])
    sends = moments[sent if sent.any() else slice(None)]
    numbered = all("time_unit" in source.keys for source in sources)
    return schedule(sends[~np.isnan(sends)], np.nanmax(moments, initial=-np.inf), numbered)
