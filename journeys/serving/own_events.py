"""A request's history, from the events that come with it, by the code that training used."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from journeys.config import Config
from journeys.config.events import EventSource
from journeys.errors import InputError
from journeys.io.files import Table
from journeys.io.times import Moment

if TYPE_CHECKING:
    from journeys.events.as_of import AsOf

Records = Sequence[Mapping[str, Any]]
OwnEvents = Records | Sequence[Records]  # the latter with a list for each of the config's files


def history_of(
    customer: str, events: OwnEvents, at: Moment, config: Config, campaigns: Sequence[Table] = ()
) -> "AsOf":
    from journeys.events.as_of import history_as_of  # slow to load

    if not (sources := config.data.events):
        raise InputError("this model learned from a decision table. Leave the events out.")
    files: Any = events or [[]] * len(sources)
    files = [files] if isinstance(files[0], Mapping) else files
    if len(files) != len(sources):
        names = ", ".join(source.file for source in sources)
        raise InputError(f"give a list of events for each of the model's files, in order: {names}.")
    tables = [_as_table(customer, *each, config) for each in zip(files, sources, strict=True)]
    return history_as_of(config, customer, [*tables, *campaigns], at, config.reach)


def _as_table(customer: str, records: Records, source: EventSource, config: Config) -> pd.DataFrame:
    """A key that a record lacks is blank."""
    from journeys.events.columns import all_columns

    table, data = pd.DataFrame(list(records), dtype=object), config.data
    if not records:
        roles = (getattr(source, key) or getattr(data, key) for key in ("time", "event", "action"))
        others = (source.columns.get(each.name, each.name) for each, _ in all_columns(config, True))
        table = table.reindex(columns=list(dict.fromkeys(filter(None, [*roles, *others]))))
    return table.assign(**{source.customer or str(data.customer): customer})
