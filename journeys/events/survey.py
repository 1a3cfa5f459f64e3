"""What the exports hold before a programme starts, and the history features that it is to have."""

from typing import NamedTuple

import numpy as np

from journeys.config import DAY, Config
from journeys.config.features import OTHER_KINDS
from journeys.config.source import ConfigSource
from journeys.errors import counted, errors_in, listed
from journeys.events.clock import NEVER
from journeys.events.defaults import for_reading, wants_memory, with_history
from journeys.events.load import EventCounter
from journeys.events.prepare import exports_of
from journeys.events.properties import find_properties
from journeys.io.files import Table
from journeys.io.locator import Locator
from journeys.io.moments import as_datetime, now
from journeys.io.times import Moment

_MANY_SENDS = 200  # enough to have shown how customers respond


class Survey(NamedTuple):
    config: Config  # with its history spelt out
    tables: list[Table]
    at: Moment  # when the exports end
    notes: list[str]


def survey(config: Config, path: ConfigSource) -> Survey:
    """The schedule's `from` and `until` play no part. `path` is the config's."""
    data, source, tables = config.data, str(path), exports_of(config, path, Locator.of(path))
    properties = find_properties(config, tables) if wants_memory(config) else []
    with errors_in(source):
        reader = EventCounter(for_reading(config, properties), scoring_at=NEVER)
    reader.load_events(tables)
    kinds, clock = reader.kinds, reader.clock
    with errors_in(source):
        kinds.refuse_slips([data.rewards])
    sends = sum(kinds.counts[code] for code in set(kinds.codes(data.sends).tolist()))
    has_history = sends >= _MANY_SENDS
    # Responses, such as clicks, come only with the programme's own sends, under unknown names.
    others = [OTHER_KINDS] * (not has_history) + kinds.others(or_measured=True)

    # A few events may be dated in the future by mistake. In a rehearsal, all are.
    is_rehearsal = clock.unit or reader.earliest > now()
    last = reader.latest if is_rehearsal else min(reader.latest, now())
    last = last if reader.tally["events"] else now()
    end = int(clock.shifted(clock.midnights(np.array([last])), DAY)[0])
    notes = []
    if has_history:
        notes.append(
            f"The export has {counted(sends, 'send')}, from which this model has learned nothing. "
            "To begin with what they teach, use `journeys train` in place of `start`, with `from` "
            "and `until` around them in `data.schedule`."
        )
    elif not sends:
        notes.append(
            f"No event is of the kind {listed(data.sends)} yet. Add the programme's sends to the "
            "export as they go out, or the model will not know who was sent what."
        )
    at = clock.text(end) if clock.unit else as_datetime(end)
    return Survey(with_history(config, others, properties, source), tables, at, notes)
