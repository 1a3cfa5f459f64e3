"""`journeys evaluate`: a model's policy against another, on a log."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from journeys.data.encoder import LazyInputs
from journeys.data.names import Lookup, text_form
from journeys.errors import InputError, quoted, suggestion
from journeys.judge import policies
from journeys.judge.logs import Candidate, LogSource, Read, fair_sample
from journeys.judge.policies import RANDOM, Policy
from journeys.judge.sample import Sample
from journeys.judge.valuation import value_policies
from journeys.judge.verdict import Verdict, compare


def evaluate(
    folder: Path,
    log: LogSource,
    against: str | Path | None = None,
    policy: str | None = None,
    horizon: int | None = None,
) -> Verdict:
    """`against` and `policy` are each an action or "random"; `against` may also be a model."""
    ours = Candidate.load(folder)
    model, actions = ours.model, list(ours.model.config.actions)
    if policy is not None and not _is_fixed(policy, actions):
        raise InputError(f"--policy: {quoted(policy)} is no action. {suggestion(policy, actions)}")
    rival = None if against is None or _is_fixed(against, actions) else _rival(against, actions)

    with threadpool_limits(1):  # so that sums round the same everywhere
        read = ours.read(log)
        learned = read.learned & (policy is None)
        if rival:
            theirs = rival.read(log, beside=read.config)
            source_rows = theirs.decisions.source_row[theirs.learned]
            learned |= np.isin(read.decisions.source_row, source_rows)
        sample, notes = require(fair_sample(read._replace(learned=learned), model, horizon), log)

        judged = _fixed(policy, sample) if policy else policies.of_model(model.estimator, sample)
        if rival:
            other = _rivals_policy(rival, theirs, sample)
        else:
            other = _fixed(str(against), sample) if against else policies.the_logs(sample)
        guide = None if policy else model.estimator
        first, second = value_policies([judged, other], sample, guide)
        verdict = compare(first, second, sample)
    return replace(verdict, notes=notes + verdict.notes)


def require(found: tuple[Sample, list[str]] | None, log: LogSource) -> tuple[Sample, list[str]]:
    if found is None:
        raise InputError(
            f"Every decision in {log if isinstance(log, Path) else 'the DataFrame'} was learned "
            "from, so none can count toward a verdict. Give later decisions or other customers."
        )
    return found


def _is_fixed(name: str | Path, actions: list[str]) -> bool:
    return isinstance(name, str) and (name == RANDOM or Lookup(actions).find(text_form(name)) >= 0)


def _fixed(name: str, sample: Sample) -> Policy:
    position = Lookup(list(sample.config.actions)).find(text_form(name))
    return policies.at_random(sample) if position < 0 else policies.always(position, sample)


def _rival(name: str | Path, actions: list[str]) -> Candidate:
    if not Path(name).is_dir():
        raise InputError(
            f"--against: {quoted(name, 200)} is neither an action nor a model folder. "
            + suggestion(str(name), [*actions, RANDOM])
        )
    return Candidate.load(Path(name))


def _rivals_policy(rival: Candidate, read: Read, sample: Sample) -> Policy:
    """It may choose only what today's catalogue and rules leave open."""
    model, ours = rival.model, list(sample.config.actions)
    names = list(model.config.actions)
    order = np.argsort(read.decisions.source_row)
    rows = order[np.searchsorted(read.decisions.source_row[order], sample.decisions.source_row)]
    position = np.array([ours.index(name) if name in ours else -1 for name in names])
    allowed = read.decisions.allowed(len(read.config.actions))[rows, : len(names)]
    allowed &= sample.allowed[:, position] & (position >= 0)
    inputs = LazyInputs(model.encoder, read.decisions.values[rows])
    action = position[policies.choices(model.estimator, inputs, allowed, model.config)]
    action[action < 0] = sample.config.default_index
    return policies.taking(f"the model in {rival.folder}", action, sample)
