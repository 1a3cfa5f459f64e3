"""The `journeys` command: parse, call one function, print."""

import io
import sys
from collections.abc import Sequence

from journeys.cli.commands import app
from journeys.errors import InputError


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a narrow terminal encoding must not fail a run
    try:
        app(arguments, prog_name="journeys")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        print(
            f"Error: this command needs {error.name}, which an install for serving lacks. Run "
            "`pip install .` in a clone.",
            file=sys.stderr,
        )
        sys.exit(2)
