"""Events and listed customers on disk, in shards by a hash of the customer's id."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from journeys.data.events.kinds import Kinds
from journeys.data.events.timelines import Census, Run, cut_into_runs
from journeys.data.ids import LEAST_RESPELT, RESPELT_CURE
from journeys.data.parts import Result, load
from journeys.data.shuffle import KEY, Pile, deal, shards_of
from journeys.data.workplace import Workplace
from journeys.errors import InputError, quoted

EVENTS, LISTED = "events", "listed"


def deal_by_customer(
    folder: Path, table: str, columns: Mapping[str, pa.Array | np.ndarray]
) -> Pile:
    ids = pa.array(columns["customer"]).dictionary_encode()
    unpadded = pc.utf8_ltrim(ids.dictionary, "0")  # so that a shard sees where zeros were lost
    hashes = pd.util.hash_array(unpadded.to_numpy(zero_copy_only=False), categorize=False)
    return deal(folder, table, pa.record_batch({**columns, KEY: hashes[ids.indices]}))


class Store:
    """Workers sort the shards. Each customer is expected to add `rows_each` rows to a result."""

    def __init__(
        self,
        piles: Sequence[Pile],
        place: Workplace,
        kinds: Kinds,
        rows_each: int,
        only_listed: bool,
    ) -> None:
        shards, self._workers = shards_of(piles, place.workers), place.workers
        cut = partial(cut_into_runs, place.folder, kinds, rows_each, only_listed)
        paths, counts = zip(*place.workers(cut, shards), strict=True)
        self._paths, self.census = list(chain(*paths)), Census.of_all(counts)
        for path in chain(place.folder.glob(f"{EVENTS}-*"), place.folder.glob(f"{LISTED}-*")):
            path.unlink()
        if self.census.respelt >= LEAST_RESPELT and (padded := self.census.first_respelt):
            raise InputError(
                f"The events and customers have both {quoted(padded)} and "
                f"{quoted(padded.lstrip('0'))}, and {self.census.respelt - 1:,} more such pairs. "
                + RESPELT_CURE
            )

    def each(self, function: Callable[[Run], Result]) -> Iterator[Result]:
        """At least one, in an order that depends on nothing but the rows."""
        return self._workers(lambda path: function(load(path)), self._paths)
