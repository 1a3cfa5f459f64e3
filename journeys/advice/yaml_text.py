"""The words of a draft."""

import re
from collections.abc import Iterable, Iterator, Mapping

import pandas as pd
import yaml

from journeys.errors import listed

TODO = "TODO"
MEANINGS = {
    "customer": "the id that joins rows into journeys",
    "time": "a date, a time or a number",
    "event": "the kind of event",
    "kind": "of all its events",
    "action": "what was sent",
    "reward": "what followed until the next decision, before the action's cost",
    "propensity": "the chance that the action had",
    "ended": "true where the journey really finished",
    "allowed": "the actions that the rules left open, as a|b",
    "since": "when each began to exist",
    "date_order": "day_first or month_first: the dates do not say",
    "time_format": "`excel` for its day numbers, or a pattern such as '%d/%m/%Y %H:%M'",
    "time_unit": "how long 1 is in the time column",
    "columns": "the config's name for a column, and this file's",
}


def text(name: str) -> str:
    """Quoted unless it is plainly a name, so that a user's text never becomes YAML."""
    if re.fullmatch(r"[\w./][\w./ -]*(?<! )", name) and name != "null":
        return name
    return yaml.safe_dump(name, default_style='"', allow_unicode=True, width=10**9).strip()


def sequence(names: Iterable[str]) -> str:
    return f"[{', '.join(map(text, names))}]"


def mapping(pairs: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{text(key)}: {text(value)}" for key, value in pairs.items()) + "}"


def keyed(keys: Mapping[str, str], columns: Iterable[str], indent: int = 2) -> Iterator[str]:
    """A line for each key. One that is left to the user lists the `columns` to choose from."""
    for key, value in keys.items():
        is_open = value == TODO and key in ("customer", "time", "action", "reward")
        choices = f"; one of {listed(columns, 30)}" if is_open else ""
        yield f"{' ' * indent}{key}: {text(value)}  # {MEANINGS[key]}{choices}"


def currency_rates(codes: set[str]) -> Iterator[str]:
    if len(codes) > 1:
        rates = mapping(dict.fromkeys(sorted(codes), TODO))
        yield f"  currencies: {rates}  # what 1 of each is worth; or `converted`, if amounts are"


def catalogue(
    logged: pd.Series, default: str | None, parts: Mapping[str, Mapping[str, list[str]]]
) -> Iterator[str]:
    """With no `default` among the logged actions, one is added: holdouts must get nothing."""
    counts = logged.astype(str).value_counts().drop("", errors="ignore")
    counts = counts.sort_index().sort_values(ascending=False, kind="stable")
    yield "actions:  # add costs and rules, as in {cost: 0.05, eligible: {age: {min: 18}}}"
    if not default:
        yield f"  {(default := 'none')}: {{}}  # sends nothing"
    for name, count in counts.items():
        own = {} if name == default else parts.get(name, {})
        yield f"  {text(name)}:{'' if own else ' {}'}  # {count:,} logged"
        if own:
            yield "    parts:  # each is chosen with the action; remove any that you do not choose"
            yield from (f"      {text(part)}: {sequence(values)}" for part, values in own.items())
    yield f"default_action: {text(default)}  # always allowed, and what holdouts get"
