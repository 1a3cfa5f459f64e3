"""The `journeys` command: parse, call one function, print."""

import errno
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from journeys.cli.commands import run
from journeys.errors import InputError, PartialFailure
from journeys.os_errors import explain_os_error


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a narrow terminal encoding must not fail a run
    # As after Ctrl-C, the ledger is then closed and working files are removed.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            run(sys.argv[1:] if arguments is None else arguments)
        finally:
            _flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if not (message := _explain(error)):
            raise
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, PartialFailure) else 2)
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _flush() -> None:
    try:
        print(end="", flush=True)
    except OSError as error:
        with suppress(OSError):  # or Python would try again as it exits, and print the exception
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno != errno.EPIPE:
            raise OSError(error.errno, error.strerror, "the standard output") from None


def _explain(error: Exception) -> str | None:
    """None for a fault of our own, which keeps its traceback."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return (
            f"this command needs {error.name}, which an install for serving lacks. Run "
            "`pip install .` in a clone."
        )
    return explain_os_error(error)
