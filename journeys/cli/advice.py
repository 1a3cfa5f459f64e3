"""The commands that look at data before any training."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from journeys.cli.options import AsJson, ConfigFile, Encoding, reading
from journeys.config.file import write_text
from journeys.errors import InputError

app = typer.Typer()


@app.command()
def init(
    files: Annotated[
        list[Path], Argument(help="A decision table, or exports of events and of customers.")
    ],
    out: Annotated[Path | None, Option(help="A new file; by default the draft is printed.")] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Draft a commented config from one file or several."""
    from journeys.advise.draft import draft_config

    if out and out.exists():
        raise InputError(f"{out} would be overwritten. Remove it, or choose another --out.")
    text = draft_config(files, out.parent if out else Path(), reading(encoding, None))
    if out:
        write_text(out, text)
    print(f"Drafted {out}. Read its comments, then run `journeys check` on it." if out else text)


@app.command()
def check(
    config: ConfigFile,
    as_json: AsJson = False,
) -> None:
    """Say whether the data can support learning. Exits with 1 where it cannot."""
    from journeys.advise.check import check_config

    report = check_config(config)
    print(report.as_json() if as_json else report.as_text())
    raise typer.Exit(0 if report.can_learn else 1)
