"""What `train` returns."""

import shlex
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from journeys.api.display import Grid, Part
from journeys.api.evaluation import Evaluation
from journeys.api.result import Result
from journeys.errors import amount, counted
from journeys.evaluation.verdict_text import unjudged_record
from journeys.model.folder import LOGS, REPORT
from journeys.model.scorer import Scorer
from journeys.pipeline.ranker.train_ranker import RankerSummary
from journeys.pipeline.summary import TRIAL_CUSTOMERS, Summary

_SHOWN_ACTIONS, _SHOWN_PARTS, _SHOWN_VALUES = 10, 12, 6


class Run(Result, Summary):
    """A trained model and its verdict. It can be passed wherever a model folder can.

    `to_frame()` has a row for the log's policy and for each learner: its `profit` with a 95%
    `margin`, its `coverage` (the share of choices with data), and its share of each action. A
    part's values have their shares of that action, as in `share_message_channel_sms`. The profit is
    the lift over the log, or in a world the simulated profit a customer.

    Attributes:
        folder: The model folder.
        scorer: The model as a `Scorer`.
        verdict: An `Evaluation` against the log's policy. Its `lift` is None if it was withheld,
            or if no customer could be kept aside.
        notes: What may be wrong with the data or the model.
    """

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model)

    @property
    def verdict(self) -> Evaluation:
        return Evaluation.of(self.model.verdict or unjudged_record(self.verdict_text))

    @property
    def notes(self) -> list[str]:
        return self.cautions

    def __fspath__(self) -> str:
        return str(self.folder)

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": str(self.folder),
            "learner": self.model.learner,
            "verdict": self.verdict.to_dict(),
            "metrics": self.model.metrics,
            "left_out": self.left_out,
            "notes": self.notes,
        }

    def to_frame(self) -> pd.DataFrame:
        catalogue = self.scorer.catalogue
        shares = ["_".join(["share", *key]) for key in catalogue.keys]
        rows = [
            [*(each.profit or (None, None)), each.coverage, *catalogue.mix(each.counts)]
            for each in self.standings.values()
        ]
        policies = pd.Index(self.standings, name="policy")
        return pd.DataFrame(rows, policies, ["profit", "margin", "coverage", *shares], float)

    def _notes(self) -> list[str]:
        on_the_log = [] if self.model.config.data.world else self.verdict.notes
        return list(dict.fromkeys([*self.notes, *on_the_log]))

    def _parts(self) -> Iterator[Part]:
        model, config, logged = self.model, self.model.config, self.logged
        yield (
            f"\nRead {counted(len(logged), 'decision')} in "
            f"{counted(logged.first.sum(), 'journey')} from {self.source}: "
            f"{logged.ended.sum():,} ended and {logged.cut_off.sum():,} were cut off."
        )
        yield f"Left out: {'; '.join(self.left_out) or 'nothing'}."
        if aside := len(logged) - self.learned:
            yield f"Kept aside for the verdict: {counted(aside, 'decision')}."
        if self.resumed_at:
            yield f"Resumed an interrupted run at step {self.resumed_at:,}."
        titles = {
            "log": "Usual policy" if config.data.world else "The log",
            "table": f"Table ({counted(len(model.table.states), 'state')})",
            "dqn": "DQN",
            "bandit": "Bandit",
            "contextual": "Contextual bandit",
        }
        yield Grid(["", *(titles[name] for name in self.standings)], list(self._comparison()))
        if config.data.world:
            yield (
                f"Profit is discounted by {config.discount:g} a decision, and simulated on "
                f"{TRIAL_CUSTOMERS:,} new customers, with a 95% margin."
            )
        yield from (f"Note: {note}" for note in self.notes)  # the verdict says its own
        kind = "DQN" if model.network else "bandit" if model.bandit else "table"
        history = " --events EVENTS --at TIME" * bool(config.features.derived)
        yield _next_steps(kind, self.folder, "score", f"CUSTOMERS{history} --out scores.csv")
        yield f"\n{self.verdict_text}"
        yield self.verdict._chart()

    def _comparison(self) -> Iterator[list[str]]:
        catalogue, standings = self.scorer.catalogue, self.standings.values()
        labels = catalogue.labels
        if any(each.profit for each in standings):
            data = self.model.config.data
            lift = "Lift over the log" if data.is_randomised else "Apparent lift (not randomised)"
            label = "Profit a customer" if data.world else lift
            yield [label, *(" ± ".join(map(amount, each.profit or ())) for each in standings)]
        shares = ("" if each.coverage is None else f"{each.coverage:.1%}" for each in standings)
        yield ["Choices backed by data", *shares]
        mixes = np.array([catalogue.mix(each.counts) for each in standings])
        some = slice(catalogue.actions)
        yield from _shares("Chooses", labels[some], mixes[:, some], _SHOWN_ACTIONS, "action")
        by_use = sorted(catalogue.parts, key=lambda part: -mixes[:, part.action].max())
        for part in by_use[:_SHOWN_PARTS]:
            yield [f"Of {labels[part.action]}, by {part.name}", *[""] * len(mixes)]
            some = part.columns
            yield from _shares("-", labels[some], mixes[:, some], _SHOWN_VALUES, "value")


def _shares(
    opening: str, labels: list[str], mixes: np.ndarray, most: int, noun: str
) -> Iterator[list[str]]:
    """A row for each of the commonest, and one for the rest. [policies, choices]"""
    shown = np.sort(np.argsort(-np.nan_to_num(mixes).max(0), kind="stable")[:most])
    rows = [(labels[at], mixes[:, at]) for at in shown]
    rows += [(f"another {noun}", np.abs(1 - mixes[:, shown].sum(1)))] * (len(shown) < len(labels))
    for label, shares in rows:
        yield [f"{opening} {label}", *("" if np.isnan(each) else f"{each:.0%}" for each in shares)]


class RankerRun(Result, RankerSummary):
    """A trained ranker. It can be passed wherever a model folder can. `to_frame()` lists its items.

    Attributes:
        folder: The model folder.
        ranker: The model as a `Ranker`.
        findings: What training found, in words.
    """

    def __fspath__(self) -> str:
        return str(self.folder)

    def to_dict(self) -> dict[str, Any]:
        return {"model": str(self.folder), "verdict": None, "notes": list(self.findings)}

    def to_frame(self) -> pd.DataFrame:
        return self.ranker.items()

    def _parts(self) -> Iterator[Part]:
        yield from ("", *self.findings)
        yield self.to_frame()
        yield _next_steps("ranker", self.folder, "rank", "CANDIDATES --out rankings.csv")


def as_run(summary: Summary | RankerSummary) -> Run | RankerRun:
    return (Run if isinstance(summary, Summary) else RankerRun)(**vars(summary))


def _next_steps(kind: str, folder: Path, command: str, arguments: str) -> str:
    return (
        f"\nThe {kind} is in {folder}\n"
        f"  report: {folder / REPORT}\n"
        f"  {command + ':':8}journeys {command} {shlex.quote(str(folder))} {arguments}\n"
        f"  charts: tensorboard --logdir {shlex.quote(str(folder / LOGS))}"
    )
