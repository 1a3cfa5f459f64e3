"""`journeys init`: a commented config, drafted from a file."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from journeys.advise import guess
from journeys.advise.leaks import gives_reward_away
from journeys.config import DAY, Reading, Timing
from journeys.config.schema import DEFAULT_DISCOUNT
from journeys.data.files import read_batches, read_sheet
from journeys.data.names import Lookup
from journeys.data.sheet import Doubtful, Sheet, Wanted
from journeys.data.times import local, read_moments, read_times
from journeys.errors import InputError, listed
from journeys.learn.propensity import too_common, too_high

_TODO = "TODO"
_MEANINGS = {
    "customer": "the id that joins rows into journeys",
    "time": "a date, a time or a number",
    "event": "the kind of event",
    "action": "what was sent",
    "reward": "what followed until the next decision, before the action's cost",
    "propensity": "the chance that the action had",
    "ended": "true where the journey really finished",
    "allowed": "the actions that the rules left open, as a|b",
}


def draft_config(file: Path, folder: Path, reading: Reading) -> str:
    """`folder` is where the config will lie. Types are guessed from the file's first batch."""
    sample = next(read_batches(file, Wanted({}, everything=True), reading))
    sample = replace(sample, number_columns=list(sample.columns))
    if not sample.rows:
        raise InputError(f"{file} has a header and no rows. Export it again with its rows.")
    roles = guess.role_columns(sample)
    is_events = guess.is_event_log(sample, roles)
    roles = roles if is_events else {key: name for key, name in roles.items() if key != "event"}
    if is_events:
        # Several columns may name a campaign; the action is the one that sends fill in.
        sends = guess.kinds_by_key(guess.as_names(sample, roles["event"]).categories)["sends"]
        roles.pop("action", None)
        if action := guess.pick(guess.ROLES["action"], _filled(sample, roles, sends)):
            roles["action"] = action
    whole = [roles[key] for key in ("action", "event", "time", "propensity") if key in roles]
    sheet = read_sheet(file, Wanted(dict.fromkeys(whole, "the draft")), reading)
    lines = [
        "# Drafted from the file's column names and values. These are guesses: read every line.",
        "data:",
        f"  {'events' if is_events else 'decisions'}: {_text(os.path.relpath(file, folder))}",
        *([f"  encoding: {reading.codec}"] if reading.codec != "utf-8" else []),
        *(_events if is_events else _decisions)(sample, sheet, roles),
        f"discount: {DEFAULT_DISCOUNT}  # a decision; 0 looks at the next step alone",
    ]
    return "\n".join(lines) + "\n"


def _decisions(sample: Sheet, sheet: Sheet, roles: dict[str, str]) -> Iterator[str]:
    for key in ("customer", "time", "action", "reward", "propensity", "ended", "allowed"):
        if key == "propensity" and _belie_the_actions(sheet, roles):
            yield f"  # propensity: {_text(roles[key])}  # seems not to be each row's own chance"
        else:
            yield from _role(key, roles, sample, required=key in ("action", "reward"))
    if "customer" in roles and "ended" not in roles:
        yield "  # last_rows: cut_off  # or ended, if last rows finish their journeys"
    reward = guess.as_numbers(sample, roles["reward"]) if "reward" in roles else None
    found: dict[str, list[str]] = {"numbers": [], "categories": []}
    notes = []
    for name in (name for name in sample.columns if name not in roles.values()):
        kind, reason = _feature_kind(sample, name, reward)
        if reason:
            notes.append(f"  # Left out, as it looks like {reason}: {_text(name)}")
        else:
            found[kind].append(name)
    yield "features:  # only what was known before the decision"
    yield from (f"  {kind}: {_list(names)}" for kind, names in found.items())
    yield from notes
    actions = guess.as_names(sheet, roles["action"]) if "action" in roles else pd.Categorical([])
    yield from _catalogue(actions, needs_nothing=False)


def _belie_the_actions(sheet: Sheet, roles: dict[str, str]) -> bool:
    if not {"action", "propensity"} <= roles.keys():
        return False
    action, chance = sheet.texts(roles["action"]).codes, sheet.numbers(roles["propensity"])
    action, chance = action[chance > 0], chance[chance > 0]
    return too_common(action, chance) is not None or too_high(action, chance)


def _feature_kind(sample: Sheet, name: str, reward: np.ndarray | None) -> tuple[str, str | None]:
    numbers, texts, title = guess.as_numbers(sample, name), sample.texts(name), guess.words(name)
    is_code = re.search(r"\b(id|zip|code|postcode|type|region|segment)\b", title)
    kind = "categories" if numbers is None or is_code else "numbers"
    values = texts.codes.astype(float) if numbers is None else numbers
    if len(texts.categories) < 2:
        return kind, "a constant"
    if numbers is None and guess.holds_dates(sample, name):
        return kind, "a date"
    if kind == "categories" and len(texts.categories) > max(sample.rows / 2, 20):
        return kind, "an id or free text"
    named_so = re.search(guess.OUTCOME, title) and not re.search(
        r"last|past|prev|before|\d+ ?d\b", title
    )
    if named_so or (
        reward is not None and gives_reward_away(values, np.nan_to_num(reward), numbers is None)
    ):
        return kind, "an outcome"
    return kind, None


def _events(sample: Sheet, sheet: Sheet, roles: dict[str, str]) -> Iterator[str]:
    kinds = guess.as_names(sheet, roles["event"])
    by_key = guess.kinds_by_key(kinds.categories)
    sent = np.asarray(kinds.isin(by_key["sends"]))
    for key in ("customer", "time", "event", "action"):
        yield from _role(key, roles, sample, required=False)
    counts = kinds.value_counts().sort_values(ascending=False)
    yield f"  # The kinds of event: {listed(counts.index, 30)}"
    yield f"  sends: {_list(by_key['sends'] or [_TODO])}  # the kinds that are your own actions"
    for key, meaning in (
        ("rewards", "a column or a fixed amount, by kind"),
        ("refunds", "taken off"),
    ):
        amounts = [f"{_text(kind)}: {_amount(sample, roles, kind)}" for kind in by_key[key]]
        if amounts or key == "rewards":
            yield f"  {key}: {{{', '.join(amounts) or _TODO + ': 1'}}}  # {meaning}"
    yield "  # costs: {redeemed: discount, unsubscribed: 20}  # likewise, taken off the reward"
    yield f"  endings: {_list(by_key['endings'])}  # the kinds after which a customer gets nothing"
    yield "  # customers: customers.csv  # who exists, with their attributes"
    yield "  # time_zone: Europe/Paris  # of the schedule and of times with no offset; else UTC"
    yield from _schedule(sheet, roles["time"], sent)
    yield "# With no `features.history`, recency, frequency, money and contacts are derived."
    yield from _catalogue(
        guess.as_names(sheet, roles.get("action", roles["event"]))[sent], needs_nothing=True
    )


def _filled(sample: Sheet, roles: dict[str, str], kinds: list[str]) -> list[str]:
    """The columns that events of these kinds fill in; all, if the sample has no such event."""
    theirs = Lookup(kinds).find_all(sample.texts(roles["event"])) >= 0
    others = [
        name
        for name in sample.columns
        if name not in (roles["event"], roles["customer"], roles["time"])
    ]
    return [name for name in others if not theirs.any() or (sample.texts(name)[theirs] != "").any()]


def _amount(sample: Sheet, roles: dict[str, str], kind: str) -> str:
    return _text(guess.pick(guess.ROLES["reward"], _filled(sample, roles, [kind])) or "1")


def _schedule(sheet: Sheet, name: str, sent: np.ndarray) -> Iterator[str]:
    """On the days that most sends go out: their own rhythm if they have one."""
    numbered = False
    try:
        moments = read_moments(sheet, name, Timing(time_zone="UTC"))
    except Doubtful:
        yield "  date_order: TODO  # day_first or month_first: the dates do not say"
        yield "  schedule: {every: 7d, from: TODO, until: TODO}"
        return
    except InputError:
        moments, numbered = read_times(sheet, name, Timing(time_zone="UTC")).values * DAY, True
        yield "  time_unit: 1d  # how long 1 is in the time column"

    def shown(day: int) -> str:
        return str(day) if numbered else str(local(np.array([day * DAY]), None)[0].date())

    day = (moments // DAY).astype(np.int64)
    days, sends = np.unique(day[sent] if sent.any() else day, return_counts=True)
    days = days[sends >= sends.max() / 20]
    step = int(np.gcd.reduce(np.diff(days))) if len(days) > 1 else 7
    until = max(int(day.max()), int(days[-1]) + 1)
    yield "  schedule:"
    if len(days) == 1 or (len(days) <= 60 and np.diff(days).max() > step):
        yield f"    at: [{', '.join(map(shown, days))}]"
    else:
        yield from (f"    every: {step}d", f"    from: {shown(days[0])}")
    yield f"    until: {shown(until)}  # you vouch that the log is complete up to here"


def _catalogue(actions: pd.Categorical, needs_nothing: bool) -> Iterator[str]:
    counts = pd.Series(actions).astype(str).value_counts().drop("", errors="ignore")
    counts = counts.sort_index().sort_values(ascending=False, kind="stable")
    default = guess.pick([guess.NOTHING], counts.index)
    yield "actions:  # add costs and rules, as in {cost: 0.05, eligible: {age: {min: 18}}}"
    if not default and (needs_nothing or counts.empty):
        yield f"  {(default := 'none')}: {{}}"
    yield from (f"  {_text(name)}: {{}}  # {count:,} in the file" for name, count in counts.items())
    yield f"default_action: {_text(default or counts.index[0])}  # always allowed"


def _role(key: str, roles: dict[str, str], sample: Sheet, required: bool) -> Iterator[str]:
    comment = f"  # {_MEANINGS[key]}"
    if key in roles:
        yield f"  {key}: {_text(roles[key])}{comment}"
    elif required:
        yield f"  {key}: {_TODO}{comment}; one of {listed(sample.columns, 30)}"
    else:
        yield f"  # {key}: COLUMN{comment}"


def _text(name: str) -> str:
    """Quoted unless it is plainly a name, so that a user's text never becomes YAML."""
    plain = re.fullmatch(r"[\w./][\w./ -]*(?<! )", name) and name != "null"
    return (
        name
        if plain
        else yaml.safe_dump(name, default_style='"', allow_unicode=True, width=10**9).strip()
    )


def _list(names: Iterable[str]) -> str:
    return f"[{', '.join(map(_text, names))}]"
