"""CSV and its relatives, read as text. The wanted names find the header and the separator."""

import csv
import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from journeys.config import Reading
from journeys.data.sheet import Batch, Sheet, Wanted
from journeys.errors import InputError

HEADER_WITHIN = 50  # lines
MAX_ROW_BYTES = 4_000_000
_SEPARATORS = ",;\t|"


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    """Unpacks by the file's extension."""
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    return io.TextIOWrapper(pa.input_stream(path), codec, newline="")


@dataclass(frozen=True)
class _Layout:
    path: Path
    encoding: str
    separator: str
    header_line: int
    header: list[str]

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header with its line number. Slow and strict: it explains faults."""
        with open_text(self.path, self.encoding) as text:
            lines = itertools.islice(text, self.header_line, None)
            reader = csv.reader(lines, delimiter=self.separator, strict=True)
            line = self.header_line + 1
            try:
                for fields in reader:
                    yield line, fields
                    line = self.header_line + reader.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f"{self.path}, line {line}: a quote is not closed, or a value is too long "
                    f"({error}). Close the quote, and double any quote inside a value."
                ) from None

    def check_rows(self) -> None:
        for line, fields in self.records():
            if len(fields) != len(self.header) and not self.is_blank(self.separator.join(fields)):
                raise InputError(
                    f"{self.path}, line {line} has {len(fields)} values where the header has "
                    f"{len(self.header)}. Mend or remove the line, and quote any value that holds "
                    f"{self.separator!r}."
                )

    def is_blank(self, line: str) -> bool:
        return not line.replace(self.separator, "").strip()

    def line_of(self, row: int) -> int:
        width = len(self.header)
        lines = (line for line, fields in self.records() if max(len(fields), 1) == width)
        return next(itertools.islice(lines, row, None))


def read_delimited(path: Path, wanted: Wanted, reading: Reading) -> Iterator[Batch]:
    layout = _find_layout(path, wanted, reading.codec)
    positions = wanted.positions(layout.header, str(path))
    names = [str(position) for position in range(len(layout.header))]
    unused = [
        title for at, title in enumerate(layout.header) if title and at not in positions.values()
    ]

    def as_batch(texts: pa.RecordBatch, start: int) -> Batch:
        sheet = Sheet(
            {name: texts.column(position).to_pandas() for name, position in positions.items()},
            len(texts),
            str(path),
            lambda row: f"line {layout.line_of(start + row)}",
            decimal_commas_likely=layout.separator != ",",
            unused_columns=unused,
        )
        blank = [pc.equal(pc.utf8_trim_whitespace(column), "") for column in texts.columns]
        return Batch(sheet, np.logical_and.reduce([np.asarray(flags) for flags in blank]))

    start, checked = 0, False
    try:
        for texts in _batches(layout, names):
            # An unclosed quote swallows the rows below it without an error.
            if not checked and any(map(_has_line_break, texts.columns)):
                layout.check_rows()
                checked = True
            yield as_batch(texts, start)
            start += len(texts)
    except pa.ArrowInvalid as error:
        layout.check_rows()
        if any(layout.records()):
            raise InputError(f"{path} cannot be read ({error}). Export it again.") from None
    if not start:
        yield as_batch(pa.record_batch([pa.array([], pa.string())] * len(names), names), 0)


def _has_line_break(column: pa.Array) -> bool:
    return any(pc.any(pc.match_substring(column, end)).as_py() for end in "\n\r")


def _batches(layout: _Layout, names: list[str]) -> Iterator[pa.RecordBatch]:
    with pa.input_stream(layout.path) as stream:
        yield from pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=layout.header_line,
                encoding=layout.encoding,
                block_size=MAX_ROW_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=len(names) > 1,  # in a lone column, that is a missing value
                invalid_row_handler=lambda row: "skip" if layout.is_blank(row.text) else "error",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )


def _find_layout(path: Path, wanted: Wanted, encoding: str) -> _Layout:
    with open_text(path, encoding) as text:
        lines = [text.readline(MAX_ROW_BYTES) for _ in range(HEADER_WITHIN)]
    if any("\0" in line for line in lines):
        raise UnicodeError
    try:
        layouts = [
            _Layout(path, encoding, mark, number, next(csv.reader([line], delimiter=mark)))
            for number, line in enumerate(lines, 1)
            if line.strip()
            for mark in _SEPARATORS
        ]
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Export it as CSV.") from None
    if not layouts:
        raise InputError(f"{path} is empty. Export it again, with a header and its rows.")

    def fit(layout: _Layout) -> tuple[int, int, int]:
        return wanted.matches(layout.header), -layout.header_line, len(layout.header)

    return max(layouts, key=fit)
