"""All the commands. Each one's function loads when it is called, so `score` never loads torch."""

from typing import Annotated

import typer
from typer import Option

from journeys.cli import data_commands, live_commands, model_commands, programme_commands
from journeys.version import VERSION

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for group in (data_commands, model_commands, live_commands, programme_commands):
    app.add_typer(group.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"journeys {VERSION}")
        raise typer.Exit


@app.callback()
def journeys(
    _: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn from customer logs which marketing action to take next."""
