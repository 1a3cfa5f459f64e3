"""JSON Lines, with nested objects as dotted titles."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from journeys.config import Reading
from journeys.data.cells import Row, batches_of
from journeys.data.limits import MOST_COLUMNS, check_width
from journeys.data.nested import flattened
from journeys.data.sheet import Batch, Wanted
from journeys.data.text import BOM, check_unpacked_size, read_lines
from journeys.errors import InputError

_BLANK = (None, "")


def read_json_lines(path: Path, wanted: Wanted, reading: Reading) -> Iterator[Batch]:
    check_unpacked_size(path)
    header = _header(path, wanted, reading)
    found = wanted.positions(header, str(path))
    keys = [header[at] for at in found.values()]
    rows = (
        Row(line, [*map(record.get, keys)], all(cell in _BLANK for cell in record.values()))
        for line, record in _records(path, reading)
    )
    return batches_of(rows, path, header, found, "line")


def _header(path: Path, wanted: Wanted, reading: Reading) -> list[str]:
    """Records may leave keys out, so only a pass over all of them gives the header."""
    filled: dict[str, bool] = {}
    for _, record in _records(path, reading):
        for key, cell in record.items():
            # An object may have ids for keys. They do no harm as long as none is kept.
            if not filled.get(key) and (len(filled) <= MOST_COLUMNS or wanted.matches([key])):
                filled[key] = cell is not None
        if wanted.everything:
            check_width(len(filled), path)
    if not filled:
        raise InputError(f"{path} is empty. Export it again, with one JSON object a line.")
    # A null that stands for a whole object is no column.
    objects = {key[:at] for key in filled for at, letter in enumerate(key[:200]) if letter == "."}
    return [key for key, has_values in filled.items() if has_values or key not in objects]


def _records(path: Path, reading: Reading) -> Iterator[tuple[int, Mapping[str, Any]]]:
    for number, line in enumerate(read_lines(path, reading.codec), 1):
        if not (line := line.lstrip(BOM)).strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, line {number} is not a JSON object. Write one object a line."
            )
        yield number, flattened(record)
