"""`journeys check`: can this data support learning?"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from journeys.advice.coverage import coverage
from journeys.advice.leaks import suspects
from journeys.config import Config, load_config
from journeys.config.source import ConfigSource
from journeys.decisions.encoder import Encoder
from journeys.decisions.table import Decisions, read_decisions
from journeys.errors import InputError, amount, counted, listed, quoted
from journeys.evaluation import policies
from journeys.evaluation.logs import as_drawn
from journeys.evaluation.sample import Sample
from journeys.evaluation.valuation import value_policies
from journeys.evaluation.verdict import compare
from journeys.events.account import is_catch_all
from journeys.events.log import load_log
from journeys.learners.behaviour import fit_behaviour
from journeys.learners.propensity import borne_out
from journeys.pipeline.experience import LEAST_TO_SPLIT
from journeys.pipeline.findings import about_ties

_FEW_CUSTOMERS = 1_000  # with fewer, `check` warns
_FEW_REWARDS = 100  # with fewer rewarded decisions, `check` warns

Level = Literal["ok", "note", "warning", "problem"]
_FORECAST_ROWS = 200_000  # the size of the sample that forecasts the verdict's margin


class Finding(NamedTuple):
    level: Level
    topic: str
    text: str


def check_config(path: ConfigSource) -> list[Finding]:
    config = load_config(path)
    if config.data.world:
        raise InputError(f"{path} names a world, which has no log. Check a log's config.")
    if config.learner == "ranker":
        raise InputError(f"{path} is a ranker's. Run `journeys train`, which checks its log.")
    config, raw, account = load_log(config, path)
    encoder = Encoder.fit(config.features, raw)
    decisions = read_decisions(raw, config, encoder)
    findings = []
    if account:
        findings.append(Finding("ok", "events", account.headline()))
        findings += [Finding("note", "events", text) for text in account.remarks()]
        findings += [Finding("warning", "events", text) for text in account.warnings()]
    else:
        findings += _about_ids(decisions, raw.columns.get(config.data.customer or ""))
    findings += [*_about_journeys(decisions, config), *_about_rewards(decisions)]
    with threadpool_limits(1):  # threads only slow such small fits, badly so on a busy machine
        findings += _about_policy(decisions, config, encoder)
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
    return findings + (leaks or [Finding("ok", "features", clean)])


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
    names = list(config.actions)
    behaviour = fit_behaviour(decisions, encoder, len(names))
    counts = np.bincount(decisions.action, minlength=len(names))
    for warns, topic, text in coverage(decisions, config, behaviour):
        yield Finding("warning" if warns else "ok", topic, text)
    yield from (Finding("warning", "parts", text) for text in about_ties(decisions))

    if (counts > 0).sum() < 2 and not np.ptp(decisions.options, 0).any():
        only = listed(np.array(names, object)[counts > 0])
        yield Finding(
            "problem", "randomness", f"Only {only} was ever taken, so there is nothing to compare."
        )
        return
    try:
        decisions, notes = borne_out(decisions, behaviour, config, "The log")
    except InputError as error:
        yield Finding("problem", "randomness", str(error))
        return
    yield from (Finding("warning", "randomness", note) for note in notes)
    sample = as_drawn(Sample.of(decisions, config, encoder, behaviour=behaviour), [])
    yield from _about_randomness(sample)
    yield _about_precision(sample)


def _about_randomness(sample: Sample) -> Iterator[Finding]:
    source = "estimated propensities" if sample.estimated.any() else "logged propensities"
    # The probability that a second draw would differ: 0 for a fixed rule.
    choices = sample.allowed.sum(1)
    drawn = sample.paths.first | (not sample.split_once)
    drawn &= choices >= min(choices[drawn].max(), 2)
    randomness = 1 - (sample.propensity * sample.part_propensity)[drawn].mean()
    is_open = sample.open_columns[drawn]
    even = np.ones((len(is_open), len(sample.config.actions)))  # each action's chance of a repeat
    for part in sample.catalogue.parts:
        even[:, part.action] /= is_open[:, part.columns].sum(1).clip(min=1)
    uniform = 1 - ((even * sample.allowed[drawn]).sum(1) / choices[drawn] ** 2).mean()
    text = (
        f"By the {source}, the past policy would have chosen otherwise {randomness:.0%} of the "
        f"time on a second draw; a uniform one would {uniform:.0%}."
    )
    if randomness < 0.02:
        cure = "It was all but a fixed rule. Give a tenth of customers a random action for a while."
        yield Finding("problem", "randomness", f"{text} {cure}")
    else:
        yield Finding("warning" if randomness < 0.1 else "ok", "randomness", text)
    if not sample.is_randomised:
        yield Finding(
            "note",
            "randomness",
            "This log is not known to be randomised, so no verdict will be better or worse: a rule "
            "that used anything but the date and the features looks random here, and is not. "
            + sample.why_unproven,
        )
    if sample.behaviour.follows_dates:
        yield Finding(
            "warning" if sample.estimated.all() else "note",
            "dates",
            "The split between actions changes over time, so actions are compared only within a "
            "date. A date on which everyone got the same action says nothing about it.",
        )


def _about_precision(sample: Sample) -> Finding:
    if sample.config.keep_aside == 0 or sample.customers < LEAST_TO_SPLIT:
        why = f"That takes {LEAST_TO_SPLIT} customers, and a `keep_aside` other than 0."
        return Finding("note", "precision", f"Training will give no verdict. {why}")
    if not (found := forecast_margin(sample)):
        text = "This log is unlikely to give a lift for whole journeys. Try `journeys effects`."
        return Finding("note", "precision", text)
    margin, earned = found
    span = f"a customer over {sample.horizon} decisions" if sample.horizon > 1 else "a decision"
    return Finding(
        "note",
        "precision",
        f"Expect the lift's 95% interval to be about ±{amount(margin)} {span}, where the log earns "
        f"{amount(earned)}. A smaller lift is unlikely to show. It is narrower for a model that "
        "stays near the log, and four times the customers would halve it.",
    )


def forecast_margin(whole: Sample) -> tuple[float, float] | None:
    """The 95% margin of the lift, and what the log's policy earns; None where it cannot be told.

    It judges a few policies that each take one action and one value of each part, wherever those
    had support. They leave the log about as far as a model might, and the middle margin is given.
    """
    sample = whole.some_customers(_FORECAST_ROWS)
    counts, is_open = (
        np.bincount(sample.decisions.action),
        sample.possible & sample.allowed,
    )
    by_use = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    choices = np.repeat(by_use, np.bincount(sample.catalogue.owner)[by_use])
    trials, rng = [], np.random.default_rng(0)
    for action in choices[np.unique(np.linspace(0, len(choices) - 1, 3).round().astype(int))]:
        taken = np.where(is_open[:, action], action, by_use[is_open[:, by_use].argmax(1)])
        trials.append(policies.taking("a trial", taken, sample, _some_options(taken, sample, rng)))
    logs, *valued = value_policies([policies.the_logs(sample), *trials], sample, None)
    verdicts = [compare(each, logs, sample) for each in valued]
    if not (margins := [(v.lift.high - v.lift.low) / 2 for v in verdicts if v.lift]):
        return None
    judging = whole.customers * (whole.config.keep_aside or 1)
    return float(np.median(margins) * np.sqrt(sample.customers / judging)), verdicts[
        0
    ].against.value or 0


def _some_options(
    action: np.ndarray, sample: Sample, rng: np.random.Generator
) -> np.ndarray | None:
    """By one random order of preference, which puts those with no support last."""
    if not (catalogue := sample.catalogue).parts:
        return None
    liking = rng.random(catalogue.width, np.float32) + np.asarray(sample.behaviour.possible_options)
    return catalogue.only(action, catalogue.best(liking, sample.open_columns))
