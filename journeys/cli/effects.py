"""`journeys effects`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from journeys.cli.options import AsJson, ConfigFile
from journeys.cli.terminal import say, say_notes, say_table
from journeys.errors import amount, over

if TYPE_CHECKING:
    from journeys.judge.effects import Effect, Effects

app = typer.Typer()


@app.command()
def effects(
    config: ConfigFile,
    by: Annotated[str | None, Option(help="Also by this feature's values or bands.")] = None,
    horizon: Annotated[int, Option(min=1, help="The decisions to sum the profit over.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Estimate what each action adds over the default action. It needs no model."""
    from journeys.judge.effects import effects

    found = effects(config, by, horizon)
    if as_json:
        print(json.dumps(found.as_dict(), indent=2))
    else:
        _say_effects(found)


def _say_effects(found: "Effects") -> None:
    if found.randomised:
        say(f"The profit that each action adds over {found.default_action!r},")
    else:
        say(
            "Nobody randomised this log, so these differences may come of whom each action went "
            "to, and prove no effect.",
            f"How much more profit followed each action than {found.default_action!r},",
        )
    say(f"after costs and {over(found.horizon)}, with 95% intervals:")
    say_table(
        ["Action", "Adds", "Low", "High", "Decisions", "Covers"],
        (_row(each, found.by) for each in found.effects),
    )
    if any(each.estimate is None or each.share < 0.995 for each in found.effects):
        say(
            "A figure covers the decisions in which both actions had a real chance, for like "
            "customers on the same date. It is blank where those are too few."
        )
    say_notes(found.notes)


def _row(effect: "Effect", by: str | None) -> list[str]:
    label = effect.action + ("" if effect.segment is None else f", {by} {effect.segment}")
    figures = (amount(each, "+") for each in (effect.estimate, effect.low, effect.high))
    return [label, *figures, f"{effect.decisions:,}", f"{effect.share:.0%}"]
