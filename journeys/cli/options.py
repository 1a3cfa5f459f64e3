"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from pydantic import ValidationError
from typer import Argument, Option

from journeys.config.timing import Timing
from journeys.errors import InputError


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


class DateOrder(StrEnum):
    day_first = "day_first"
    month_first = "month_first"


Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
ConfigFile = Annotated[Path, Argument(help="The YAML config.")]
ModelFolder = Annotated[Path, Argument(help="The model folder.")]
CustomersFile = Annotated[Path, Argument(help="A table with the model's features.")]
OutTable = Annotated[Path, Option(help="The file to write: .csv, .csv.gz or .parquet.")]
EventFiles = Annotated[
    list[Path] | None,
    Option(help="Events to compute history from: once for each of the config's files."),
]
AsOf = Annotated[str | None, Option(help="The time that history is computed as of.")]
Encoding = Annotated[str, Option(help="The encoding of the table that is read.")]
Decimal = Annotated[
    DecimalMark | None, Option(help="The decimal mark, where the table leaves it in doubt.")
]
Cluster = Annotated[
    str | None, Option(help="A Dask scheduler's address, or `local` for this machine's cores.")
]
IdColumn = Annotated[str | None, Option(help="The column of ids, where it is not the model's.")]
LedgerPlace = Annotated[
    str,
    Option(envvar="JOURNEYS_LEDGER", help="The ledger: a file's path, or a postgresql:// URL."),
]
PolicyFile = Annotated[
    Path | None, Option(help="A YAML file whose `policy` replaces the model's own.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def reading(
    encoding: str | None,
    decimal: DecimalMark | None,
    date_order: DateOrder | None = None,
    time_format: str | None = None,
) -> Timing:
    keys = {"encoding": encoding, "decimal": decimal, "date_order": date_order}
    try:
        return Timing.model_validate(keys | ({"time_format": time_format} if time_format else {}))
    except ValidationError as error:
        first = error.errors()[0]
        option = str(first["loc"][0]).replace("_", "-")
        raise InputError(f"--{option}: {first['ctx']['error']}.") from None
