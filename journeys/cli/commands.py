"""The commands. Each is made from the function of its name, whose arguments are its options."""

import json
import os
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

import journeys
from journeys.cli.from_function import LEDGER_VARIABLE, as_command
from journeys.errors import listed
from journeys.version import VERSION

# The function's first arguments, the defaults that only the command has, and a summary.
COMMANDS = {
    "init": ("FILES", "Draft a commented config from one file or several."),
    "check": ("CONFIG", "Say whether the data can support learning. Exits with 1 if it cannot."),
    "effects": ("CONFIG", "Estimate what each action adds over the default. It needs no model."),
    "prepare": ("CONFIG", "Turn an event log into a decision table."),
    "simulate": ("WORLD", "Write the decision table that a world's usual policy leaves."),
    "train": ("CONFIG", "Train a model and judge it. An interrupted run resumes."),
    "evaluate": ("MODEL LOG", "Estimate the lift over another policy, on unseen decisions."),
    "curve": ("MODEL LOG", "Estimate the lift at each budget, on unseen decisions."),
    "promote": ("MODEL LOG", "Make a model live if it is surely better. Exits with 1 if not."),
    "report": ("MODEL LOG --out=report.html", "Write one HTML page on what a model does."),
    "explain": ("MODEL CUSTOMERS", "Say why one customer gets their action."),
    "score": ("MODEL CUSTOMERS", "Write each customer's action values and best action."),
    "rank": ("MODEL CANDIDATES", "Write each customer's best k candidates, best first."),
    "export": ("MODEL", "Write a model as ONNX, to score raw columns in Java, Go or SQL."),
    "plan": ("MODEL CUSTOMERS", "Decide for every customer, within the rules and budgets."),
    "send": ("PLAN", "Hand a plan to a webhook, Klaviyo or Braze. A rerun sends nobody twice."),
    "cancel": ("", "Take back a plan that was never sent."),
    "approve": ("MODEL", "Confirm a change that was refused as a likely mistake."),
    "erase": ("CUSTOMERS", "Delete customers from the ledger, and keep them out of it."),
    "prune": ("", "Delete what learning and the rules no longer need from the ledger."),
    "start": ("CONFIG CUSTOMERS", "Begin with no log: an empty table over clusters of customers."),
    "record": ("OUTCOMES", "Add outcomes to the ledger. One that is there changes nothing."),
    "learn": ("MODEL", "Learn from the ledger's decisions that have matured."),
    "status": ("", "Give the measured lift, what has changed, and whether to roll out."),
    "examples": ("FOLDER", "Copy the example configs, scripts and notebook into a folder."),
    "schema": ("", "Give the config's JSON Schema, with which an editor completes keys."),
}


class _Command(TyperCommand):
    allow_extra_args = True  # Typer's own refusal would print a URL's password

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if extra := super().parse_args(ctx, args):
            ctx.fail(f"Got unexpected extra arguments: {listed(extra)}.")
        return extra


def run(arguments: Sequence[str]) -> None:
    named = [each for each in arguments if not each.startswith("-")][:1]
    command_line(named)(arguments, prog_name="journeys")


def command_line(loaded: Container[str] = COMMANDS) -> typer.Typer:
    """The commands that are not `loaded` are only listed, so that `score` never waits for SciPy."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_before_any_command)
    for name, (usage, summary) in COMMANDS.items():
        command = as_command(getattr(journeys, name), usage) if name in loaded else lambda: None
        app.command(name, cls=_Command, help=summary)(command)
    app.command(cls=_Command)(serve)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"journeys {VERSION}")
        raise typer.Exit


def _before_any_command(
    _: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn from customer logs which marketing action to take next."""


def serve(
    model: Annotated[Path, Argument(help="The model folder.")],
    ledger: Annotated[
        str, Option(envvar=LEDGER_VARIABLE, help="A file's path, or a postgresql:// URL.")
    ],
    port: Annotated[int, Option(min=0, max=65_535, help="With 0, any free one.")] = 8000,
    host: Annotated[
        str, Option(help="Any address but loopback needs a token in JOURNEYS_TOKEN.")
    ] = "127.0.0.1",
    config: Annotated[
        Path | None, Option(help="A config whose `policy` replaces the model's.")
    ] = None,
    database: Annotated[
        str | None, Option(help="The URL of the database that .sql suppression lists query.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the address as JSON, once it listens.")
    ] = False,
) -> None:
    """Answer decisions and take outcomes over HTTP. A changed MODEL is taken up as it runs."""
    from journeys.serving.http.server import serve

    def announce(url: str, version: str) -> None:
        if as_json:
            print(json.dumps({"url": url, "version": version}), flush=True)

    serve(model, ledger, config, host, port, os.environ.get("JOURNEYS_TOKEN"), announce, database)
