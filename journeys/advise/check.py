"""`journeys check`: can this data support learning?"""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from journeys.advise.chances import too_common, too_high
from journeys.advise.leaks import suspects
from journeys.config import Config, load_config
from journeys.data.decisions import Decisions, read_decisions
from journeys.data.encoder import Encoder, LazyInputs
from journeys.data.events.account import is_catch_all
from journeys.data.log import load_log
from journeys.errors import InputError, counted, listed, quoted
from journeys.learn.propensity import estimate_policy

_FEW_CUSTOMERS = 1_000
_FEW_DECISIONS = 100  # for one action
_FEW_REWARDS = 100
_REAL_CHANCE = 0.01
_CURE = "Check that each is the chance of the action that its row took."


class Finding(NamedTuple):
    level: Literal["ok", "note", "warning", "problem"]
    topic: str
    text: str


@dataclass(frozen=True)
class Report:
    findings: list[Finding]

    @property
    def can_learn(self) -> bool:
        return all(finding.level != "problem" for finding in self.findings)

    def as_json(self) -> str:
        findings = [finding._asdict() for finding in self.findings]
        return json.dumps({"can_learn": self.can_learn, "findings": findings}, indent=2)

    def as_text(self) -> str:
        lines = [
            textwrap.fill(
                text, 100, initial_indent=f"{level:9}{topic:12}", subsequent_indent=" " * 21
            )
            for level, topic, text in self.findings
        ]
        warnings = sum(finding.level == "warning" for finding in self.findings)
        verdict = (
            "This data can support learning"
            if self.can_learn
            else "This data cannot support learning"
        )
        return "\n".join([*lines, "", f"{verdict} ({counted(warnings, 'warning')})."])


def check_config(path: Path) -> Report:
    config = load_config(path)
    if config.data.world:
        raise InputError(f"{path} names a world, which has no log. Check a log's config.")
    if config.learner == "ranker":
        raise InputError(f"{path} is a ranker's. Run `journeys train`, which checks its log.")
    config, sheet, account = load_log(config, path)
    encoder = Encoder.fit(config.features, sheet)
    decisions = read_decisions(sheet, config, encoder)
    findings = []
    if account:
        findings.append(Finding("ok", "events", account.headline()))
        findings += [Finding("note", "events", text) for text in account.remarks()]
        findings += [Finding("warning", "events", text) for text in account.warnings()]
    else:
        findings += _about_ids(decisions, sheet.columns.get(config.data.customer or ""))
    findings += [
        *_about_journeys(decisions, config),
        *_about_rewards(decisions),
        *_about_policy(decisions, config, encoder),
    ]
    leaks = [
        Finding(
            "warning",
            "features",
            f"{name!r} looks like an outcome: {reason}. If it was not known before the "
            "decision, remove it.",
        )
        for name, reason in suspects(decisions, encoder)
    ]
    clean = f"None of the {counted(len(encoder.codes), 'feature')} looks like an outcome."
    return Report(findings + (leaks or [Finding("ok", "features", clean)]))


def _about_ids(decisions: Decisions, ids: pd.Series | None) -> Iterator[Finding]:
    rows = np.bincount(decisions.customer)
    if ids is not None and is_catch_all(rows.max(), rows.sum(), (rows > 0).sum()):
        name = ids.iloc[decisions.source_row[decisions.customer == rows.argmax()][0]]
        yield Finding(
            "warning",
            "customers",
            f"The id {quoted(name)} has {rows.max() / rows.sum():.0%} of the decisions. If it "
            "stands for many people, remove its rows.",
        )


def _about_journeys(decisions: Decisions, config: Config) -> Iterator[Finding]:
    lengths = np.diff(np.flatnonzero(decisions.first), append=len(decisions))
    yield Finding(
        "ok",
        "journeys",
        f"{counted(len(lengths), 'journey')} of {lengths.min():,} to {lengths.max():,} decisions "
        f"(median {np.median(lengths):g}); {decisions.ended.sum():,} ended and "
        f"{decisions.cut_off.sum():,} were cut off.",
    )
    if len(lengths) < _FEW_CUSTOMERS:
        text = "With so few journeys only large differences between actions will show."
        yield Finding("warning", "journeys", text)
    horizon = 1 / (1 - config.discount)
    if (
        decisions.cut_off.mean() * lengths.mean() > 0.5
        and horizon > 2 * lengths.max()
        and not config.discount_per
    ):
        yield Finding(
            "warning",
            "journeys",
            f"The discount looks about {horizon:.0f} decisions ahead, far past the longest "
            "journey, so most of each value assumes that things go on as they were.",
        )


def _about_rewards(decisions: Decisions) -> Iterator[Finding]:
    reward = decisions.reward
    paid = np.count_nonzero(reward)
    text = (
        f"{paid:,} of {len(reward):,} decisions earned something; the mean is {reward.mean():.4g}."
    )
    if not paid:
        yield Finding("problem", "rewards", "Every reward is 0. Check the config's rewards.")
    elif paid < _FEW_REWARDS:
        yield Finding("warning", "rewards", f"{text} That is few to compare actions on.")
    else:
        yield Finding("ok", "rewards", text)


def _about_policy(decisions: Decisions, config: Config, encoder: Encoder) -> Iterator[Finding]:
    names, rows = list(config.actions), np.arange(len(decisions))
    with threadpool_limits(1):  # threads only slow such small fits, badly so on a busy machine
        chances = estimate_policy(decisions, LazyInputs(encoder, decisions.values), len(names))
    counts, allowed = (
        np.bincount(decisions.action, minlength=len(names)),
        decisions.allowed(len(names)),
    )
    for position, (name, count) in enumerate(zip(names, counts, strict=True)):
        open_to = allowed[:, position]
        reach = (
            (chances[open_to, position] >= min(_REAL_CHANCE, 0.1 / len(names))).mean()
            if open_to.any()
            else 0
        )
        text = (
            f"{name!r}: {counted(count, 'decision')} ({count / len(rows):.1%}), with an estimated "
            f"real chance in {reach:.0%} of the states that allow it."
        )
        is_thin = count < _FEW_DECISIONS or reach < 0.5
        yield Finding(
            "warning" if is_thin else "ok",
            "support",
            text if count else f"{name!r} was never logged.",
        )

    if (counts > 0).sum() < 2:
        only = listed(np.array(names, object)[counts > 0])
        yield Finding(
            "problem", "randomness", f"Only {only} was ever taken, so there is nothing to compare."
        )
        return
    unlogged = np.isnan(decisions.propensity)
    propensity = np.where(unlogged, chances[rows, decisions.action], decisions.propensity)
    source = "estimated propensities" if unlogged.any() else "logged propensities"
    # The chance that a second draw would differ: 0 for a fixed rule.
    randomness = 1 - propensity.mean()
    text = (
        f"By the {source}, the past policy would have chosen otherwise {randomness:.0%} of the "
        f"time on a second draw; a uniform one would {(1 - 1 / allowed.sum(1)).mean():.0%}."
    )
    if randomness < 0.02:
        cure = "It was all but a fixed rule. Give a tenth of customers a random action for a while."
        yield Finding("problem", "randomness", f"{text} {cure}")
    else:
        yield Finding("warning" if randomness < 0.1 else "ok", "randomness", text)
    if unlogged.any():
        yield Finding(
            "note",
            "randomness",
            "Estimated propensities see only the features. A rule that used anything else looks "
            "random here, and is not.",
        )
    elif (distant := too_common(decisions.action, propensity)) is not None:
        yield Finding(
            "warning",
            "randomness",
            f"{names[distant]!r} was taken more often than its logged propensities allow. {_CURE}",
        )
    elif too_high(decisions.action, propensity):
        text = f"The logged propensities are too high for a choice among actions. {_CURE}"
        yield Finding("warning", "randomness", text)
