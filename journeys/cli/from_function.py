"""Makes a command of a function: options from its signature, and help from its docstring.

Under `Args`, the help is what comes before "In Python". With nothing there, there is no option.
"""

import inspect
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import Parameter
from typing import Any

import rich.progress
import typer
from rich.console import Console

from journeys.errors import InputError, PartialFailure
from journeys.progress import Progress

LEDGER_VARIABLE = "JOURNEYS_LEDGER"
_ENTRY = re.compile(r"(?m)^    (\w+): (.*(?:\n {8}.*)*)")  # under `Args`
_OTHER_NAMES = {"k": ["-k"], "out_config": ["--config"]}


def as_command(function: Callable[..., Any], usage: str) -> Callable[..., None]:
    """`usage` is as in `MODEL LOG --out=page.html`, where the command has a default of its own."""
    function = inspect.unwrap(function)  # a command prints its notes, and its errors name flags
    shows_progress = "progress" in inspect.signature(function).parameters

    def command(as_json: bool, **arguments: Any) -> None:
        def show(result: Any) -> None:
            print(json.dumps(result.to_dict(), indent=2) if as_json else result)

        if "out_table" in arguments and arguments["out"] is arguments["out_table"] is None:
            raise InputError("Say where the table goes: give --out, or --out-table.")
        try:
            result = (
                _with_progress(function, arguments) if shows_progress else function(**arguments)
            )
        except PartialFailure as failure:
            show(failure.result)
            raise
        show(result)
        raise typer.Exit(1 if result._is_negative() else 0)

    as_json = typer.Option(False, "--json", help="Print the result as JSON.")
    last = Parameter("as_json", Parameter.KEYWORD_ONLY, default=as_json, annotation=bool)
    vars(command)["__signature__"] = inspect.Signature([*_parameters(function, usage), last])
    command.__annotations__ = {}
    return command


def _parameters(function: Callable[..., Any], usage: str) -> Iterator[Parameter]:
    parameters = inspect.signature(function).parameters
    flags = {name: "--" + name.replace("_", "-") for name in parameters}
    shown = dict(zip(parameters, re.findall(r"\b[A-Z]+\b", usage), strict=False))
    defaults = dict(re.findall(r"(--[\w-]+)=(\S*)", usage))
    for name, text in _ENTRY.findall(inspect.getdoc(function) or ""):
        if not (text := " ".join(text.split()).partition("In Python")[0].strip()):
            continue
        text = re.sub(r"`(\w+)`", lambda word: (flags | shown).get(word[1], word[0]), text)
        parameter = parameters[name]
        default = ... if parameter.default is Parameter.empty else parameter.default
        if name in shown:
            entry = typer.Argument(default, metavar=shown[name], help=text)
        else:
            # For `rank`, a ledger changes what is done, so it must be asked for.
            variable = LEDGER_VARIABLE if name == "ledger" and function.__name__ != "rank" else None
            flag, others = flags[name], _OTHER_NAMES.get(name, [])
            entry = typer.Option(
                defaults.get(flag, default), flag, *others, help=text, envvar=variable
            )
        yield Parameter(name, Parameter.KEYWORD_ONLY, default=entry, annotation=_type_of(parameter))


def _type_of(parameter: Parameter) -> Any:
    """The function checks its own arguments, so all but flags, numbers and lists stay text."""
    for kind in (bool, int, float):
        if parameter.annotation in (kind, kind | None):
            return kind
    return list[str] if re.search(r"(Sequence|Iterable|list)\[", str(parameter.annotation)) else str


def _with_progress(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    try:
        with progress_bars() as progress:
            return function(**arguments, progress=progress)
    except KeyboardInterrupt:
        typer.echo("Stopped. Run the same command again to resume.", err=True)
        raise


@contextmanager
def progress_bars() -> Iterator[Progress]:
    tasks: dict[str, rich.progress.TaskID] = {}
    console = Console(stderr=True)
    with rich.progress.Progress(console=console, refresh_per_second=4) as bars:

        def advance(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        try:
            yield advance
        except Exception:
            for task in tasks.values():  # bad input gets one message, with no bars above it
                bars.remove_task(task)
            raise
