"""Training on a terminal: the progress bars and the closing summary."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import rich.progress
from rich import box
from rich.console import Console
from rich.table import Table

from journeys.errors import counted
from journeys.learn.progress import Progress
from journeys.learn.summary import TRIAL_CUSTOMERS, Standing, Summary
from journeys.model.folder import LOGS

_SHOWN_ACTIONS = 10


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


def print_summary(summary: Summary) -> None:
    # Users' names are shown as they are, never as Rich markup.
    console = Console(markup=False, emoji=False, highlight=False)

    def say(text: str) -> None:
        console.print(text, soft_wrap=True)

    config, decisions = summary.model.config, summary.buffer.decisions
    say(
        f"\nRead {counted(len(decisions), 'decision')} in "
        f"{counted(decisions.first.sum(), 'journey')} from {summary.source}: "
        f"{decisions.ended.sum():,} ended and {decisions.cut_off.sum():,} were cut off."
    )
    say(f"Left out: {'; '.join(summary.left_out) or 'nothing'}.")
    if summary.resumed_at:
        say(f"Resumed an interrupted run at step {summary.resumed_at:,}.")
    console.print(_comparison(summary))
    if config.data.world:
        say(
            f"Profit is discounted by {config.discount:g} a decision, and simulated on "
            f"{TRIAL_CUSTOMERS:,} new customers, with a 95% margin."
        )
    else:
        say(
            f"Profit is discounted by {config.discount:g} a decision. It is each model's own "
            "estimate, which tends to flatter, and not a measured lift: test against a holdout."
        )
    for caution in summary.cautions:
        say(f"Note: {caution}")
    served = "DQN" if summary.model.network else "table"
    say(f"\nThe {served} is in {summary.folder}")
    say(f"  score:  journeys score {shlex.quote(str(summary.folder))} CUSTOMERS --out scores.csv")
    say(f"  charts: tensorboard --logdir {shlex.quote(str(summary.folder / LOGS))}")


def _comparison(summary: Summary) -> Table:
    config, standings = summary.model.config, summary.standings
    titles = {
        "log": "Usual policy" if config.data.world else "The log",
        "table": f"Table ({counted(len(summary.model.table.states), 'state')})",
        "dqn": "DQN",
    }
    table = Table("", box=box.SIMPLE_HEAD)
    for name in standings:
        table.add_column(titles[name], justify="right")

    def add(label: str, cell: Callable[[Standing], str]) -> None:
        table.add_row(label, *map(cell, standings.values()))

    if config.data.world:
        add("Profit a customer", lambda s: " ± ".join(map(_amount, s.trial or ())))
    else:
        add("Profit a journey, own estimate", lambda s: _amount(s.own_estimate))
    add("Choices that it can value", lambda s: "" if s.coverage is None else f"{s.coverage:.1%}")
    mixes = np.array([standing.action_mix for standing in standings.values()])
    shown = np.sort(np.argsort(-mixes.max(0), kind="stable")[:_SHOWN_ACTIONS])
    for position in shown:
        name = "".join(filter(str.isprintable, list(config.actions)[position]))
        table.add_row(f"Chooses {name}", *(f"{share:.0%}" for share in mixes[:, position]))
    if len(shown) < len(config.actions):
        add("Chooses another action", lambda s: f"{abs(1 - s.action_mix[shown].sum()):.0%}")
    return table


def _amount(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.2f}" if abs(value) >= 0.1 else f"{value:.2g}"
