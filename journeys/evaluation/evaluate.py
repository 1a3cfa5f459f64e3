"""`journeys evaluate` and `journeys curve`: a model's policy against another, on a log."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from journeys.config import Config
from journeys.config.file import read_text, with_policy
from journeys.config.source import ConfigSource
from journeys.decisions.parts import Catalogue
from journeys.errors import InputError, quoted, suggestion
from journeys.evaluation import policies
from journeys.evaluation.budget_curve import Curve, Unit, budget_curve, usual_unit
from journeys.evaluation.fallbacks import judge
from journeys.evaluation.logs import Candidate, LogSource, Read, fair_sample
from journeys.evaluation.metric_lifts import with_metrics, with_prices
from journeys.evaluation.policies import RANDOM, TargetPolicy
from journeys.evaluation.sample import Sample
from journeys.evaluation.segment_lifts import lifts_by
from journeys.evaluation.under_rules import RulesInLog
from journeys.evaluation.verdict import Verdict
from journeys.io.names import Lookup, text_form
from journeys.model.estimate import Estimate

_APPLIED = ("caps", "cooldowns", "budgets")


class Question(NamedTuple):
    """`policy` and `against` are each an action or "random"; `against` may also be a model."""

    against: str | Path | None = None
    policy: str | None = None
    horizon: int | None = None
    by: str | None = None  # a feature
    rules: ConfigSource | bool = False  # a config whose `policy` holds; or True for the model's


def evaluate(folder: Path, log: LogSource, question: Question) -> Verdict:
    (against, policy, horizon, by, rules), ours = question, Candidate.load(folder)
    model, actions = ours.model, list(ours.model.config.actions)
    if policy is not None and not _is_fixed(policy, actions):
        raise InputError(f"--policy: {quoted(policy)} is no action. {suggestion(policy, actions)}")
    if by is not None and by not in (names := model.config.features.names):
        cure = suggestion(by, names) if names else ""
        raise InputError(f"--by: {quoted(by)} is not a feature of {folder}. {cure}".strip())
    rival = None if against is None or _is_fixed(against, actions) else _rival(against, actions)
    ruled = _with_rules(ours, rival, rules) if rules else None

    with threadpool_limits(1):  # so that sums round the same everywhere
        read = ours.read(log, timed=bool(ruled))
        unfair, is_copy = read.unfair & (policy is None), read.is_copy and policy is None
        if rival:
            theirs = rival.read(log, beside=read.config)
            unfair |= np.isin(read.decisions.source_row, theirs.decisions.source_row[theirs.unfair])
            is_copy |= theirs.is_copy
        fair = read._replace(unfair=unfair, is_copy=is_copy)
        fair, remarks = _under(ruled, fair) if ruled else (fair, [])
        sample, notes = fair_sample(fair, model.encoder, horizon)
        guide = None if policy else model.estimator
        sides = [policy or _Side(ours, read, "the model")]
        if rival:
            sides.append(_Side(rival, theirs, f"the model in {rival.folder}"))
        elif against:
            sides.append(str(against))
        if ruled:
            limits = RulesInLog(sample, read.decisions, read.time, read.rows_of(sample))
            found = [_ruled(side, limits, sample) for side in sides]
            sample = limits.with_state(found, guide)
        else:
            found = [_unruled(side, sample) for side in sides]
        judged, other, *_ = *found, policies.the_logs(sample)
        verdict = with_metrics(judge(judged, other, sample, guide), judged, other, sample, guide)
        verdict = with_prices(verdict, None if policy else model.guard)
        if by is not None:
            verdict = replace(
                verdict, by=by, segments=lifts_by(by, judged, other, sample, guide, verdict)
            )
    return replace(verdict, notes=[*remarks, *notes, *verdict.notes])


def curve(
    folder: Path,
    log: LogSource,
    of: Unit | None = None,
    actions: Sequence[str] = (),
    against: str | None = None,
    horizon: int | None = None,
) -> Curve:
    """`actions` are those that draw on the budget, and `against` is an action or "random"."""
    ours = Candidate.load(folder)
    config, names = ours.model.config, list(ours.model.config.actions)
    if against is not None and not _is_fixed(against, names):
        cure = suggestion(against, [*names, RANDOM])
        raise InputError(f"--against: {quoted(against)} is no action. {cure}")
    others = [name for name in names if name != config.default_action]
    for name in actions:
        if name not in others:
            raise InputError(
                f"--action: no budget can limit {quoted(name)}. {suggestion(name, others)}"
            )
    if of == "spend" and usual_unit(config, actions) != "spend":
        raise InputError("--of spend: these actions have no `cost`. Use `--of contacts`.")
    with threadpool_limits(1):
        read = ours.read(log)
        sample, notes = fair_sample(read, ours.model.encoder, horizon)
        other = _unruled(against, sample) if against else policies.the_logs(sample)
        values, of = ours.values(read, sample), of or usual_unit(config, actions)
        found = budget_curve(values, other, sample, ours.model.estimator, of, actions)
    return replace(found, notes=notes + found.notes)


class _Side(NamedTuple):
    candidate: Candidate
    read: Read
    name: str


def _is_fixed(name: str | Path, actions: list[str]) -> bool:
    return isinstance(name, str) and (name == RANDOM or Lookup(actions).find(text_form(name)) >= 0)


def _unruled(side: _Side | str, sample: Sample) -> TargetPolicy:
    if isinstance(side, _Side):
        return side.candidate.policy(side.read, sample, side.name)
    position = Lookup(list(sample.config.actions)).find(text_form(side))
    return policies.at_random(sample) if position < 0 else policies.always(position, sample)


def _ruled(side: _Side | str, limits: RulesInLog, sample: Sample) -> TargetPolicy:
    if isinstance(side, _Side):
        values = side.candidate.values(side.read, sample)
        return values.policies(lambda each: [limits.policy(each, side.name)], sample)[0]
    position = Lookup(list(sample.config.actions)).find(text_form(side))
    if position < 0 or position in sample.catalogue.part_owner:
        raise InputError(
            f"Rules cannot be applied to {quoted(side)}, which is no single choice. Give a model, "
            "or an action without parts."
        )
    q = np.where(np.arange(sample.catalogue.width) == position, 1.0, np.nan)
    q[sample.catalogue.default] = 0
    alike = np.broadcast_to(q, (len(sample), len(q)))
    name = policies.always(position, sample).name
    return limits.policy(lambda rows: Estimate(alike[rows], np.zeros_like(alike[rows])), name)


def _rival(name: str | Path, actions: list[str]) -> Candidate:
    if not Path(name).is_dir():
        raise InputError(
            f"--against: {quoted(name, 200)} is neither an action nor a model folder. "
            + suggestion(str(name), [*actions, RANDOM])
        )
    return Candidate.load(Path(name))


def _with_rules(ours: Candidate, rival: Candidate | None, rules: ConfigSource | bool) -> Config:
    config = ours.model.config
    if not isinstance(rules, bool):
        config = with_policy(config, rules, read_text(rules))
    if not any(getattr(config.policy, key) for key in _APPLIED):
        raise InputError(
            f"{ours.folder if rules is True else rules} has no caps, cooldowns or budgets under "
            "`policy`. Give a --config that has some."
        )
    if rival and Catalogue(rival.model.config).keys != Catalogue(config).keys:
        raise InputError(
            f"--against: {rival.folder} has other actions, so one set of rules cannot hold for "
            "both. Evaluate each model against the log's policy."
        )
    return config


def _under(ruled: Config, read: Read) -> tuple[Read, list[str]]:
    """With those rules, and notes on what is applied."""
    policy, given = ruled.policy, [key for key, rules in ruled.policy.rules.items() if rules]
    applied, others = (
        [key for key in given if (key in _APPLIED) == side] for side in (True, False)
    )
    notes = [
        f"Applied from `policy`: {', '.join(applied)}. Not applied: "
        f"{', '.join([*others, 'exploration'])} and the holdout."
    ]
    if policy.budgets:
        notes.append("The budgets are shared among this log's customers, however many those are.")
    looks_back = policy.caps or policy.cooldowns
    if looks_back and not read.config.data.names_decisions:
        raise InputError(
            f"Caps look back in a customer's time, so {read.source} needs `data.customer` and "
            "`data.time`. Name them, or give a --config without caps and cooldowns."
        )
    config = read.config.model_copy(update={"policy": policy})
    if looks_back and not config.discount and (read.decisions.next_row >= 0).any():
        config = config.model_copy(update={"discount": 1.0})
        notes.append("Caps tie a customer's decisions together, so profit is summed over them all.")
    return read._replace(config=config), notes
