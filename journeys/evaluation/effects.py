"""`journeys effects`: what each action adds over the default one. It needs no model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from journeys.config import load_config
from journeys.config.source import ConfigSource
from journeys.decisions.encoder import CategoryCode, Encoder
from journeys.decisions.table import read_decisions
from journeys.errors import InputError, quoted, suggestion
from journeys.evaluation.excursions import Arm, Outcomes, outcomes_of
from journeys.evaluation.logs import as_drawn
from journeys.evaluation.metric_sample import for_metric
from journeys.evaluation.part_effects import option_arms
from journeys.evaluation.run_effects import outcomes_by_action
from journeys.evaluation.sample import Sample
from journeys.evaluation.state_basis import StateBasis
from journeys.events.log import load_log
from journeys.learners.propensity import checked

_FEW_VALUES, _BANDS = 10, 4  # a number with more values is split into bands

_Figures = tuple[float | None, float | None, float | None, int, float]


@dataclass(frozen=True)
class Effect:
    """It has no estimate where the log has too few comparable decisions of the two actions."""

    action: str
    metric: str
    segment: str | None  # None for everyone
    estimate: float | None
    low: float | None
    high: float | None
    decisions: int  # that took the action
    share: float  # of the segment's decisions: those in which both actions had support


@dataclass(frozen=True)
class PartEffect(Effect):
    """Of one value of a part, over that part's first value."""

    part: str
    value: str
    over: str


@dataclass(frozen=True)
class Effects:
    effects: list[Effect]
    default_action: str
    horizon: int
    by: str | None
    randomised: bool  # else these are differences between customers, and prove no effect
    notes: list[str] = field(default_factory=list)
    parts: list[PartEffect] = field(default_factory=list)
    runs: dict[str, int] = field(default_factory=dict)  # the horizons of actions that run on


def effects(path: ConfigSource, by: str | None = None, horizon: int = 1) -> Effects:
    """`path` is a config's. `by` names a feature, and `horizon` the decisions to sum over."""
    config = load_config(path)
    if config.data.world:
        raise InputError(f"{path} names a world. Give a log, as `journeys simulate` writes.")
    if config.learner == "ranker":
        raise InputError(f"{path} is a ranker's, which has no default action. Give another config.")
    config, raw, account = load_log(config, path)
    if by is not None and by not in (names := config.features.names):
        cure = suggestion(by, names) if names else ""
        raise InputError(f"--by: {quoted(by)} is not under `features` in {path}. {cure}".strip())
    encoder = Encoder.fit(config.features, raw)
    with threadpool_limits(1):  # so that sums round the same everywhere
        decisions = read_decisions(raw, config, encoder)
        decisions, behaviour, notes = checked(decisions, config, encoder, raw.source)
        sample = as_drawn(Sample(config, encoder, decisions, behaviour), notes)
        if not 1 <= horizon <= sample.horizon:
            raise InputError(
                f"--horizon is {horizon}, but the longest journey has {sample.horizon} decisions. "
                "Give at least 1, and at most that."
            )
        outcomes = outcomes_of(sample, StateBasis(sample, None), horizon)
        if not outcomes.whole.any():
            raise InputError(
                f"--horizon is {horizon}, and the log follows too few customers so far. Give less."
            )
        found = effects_in(outcomes, range(len(config.actions)), by)
        for name in config.data.metrics:
            measured = for_metric(sample, name)
            if not measured.decisions.reward.any():
                notes.append(f"{quoted(name)} is 0 in every row, so no effect is given for it.")
                continue
            outcomes = outcomes_of(measured, StateBasis(measured, None), horizon)
            more = effects_in(outcomes, range(len(config.actions)), by)
            found.effects.extend(replace(each, metric=name) for each in more.effects)
            found.parts.extend(replace(each, metric=name) for each in more.parts)
    return replace(found, notes=[*found.notes, *notes, *(account.warnings() if account else ())])


def effects_in(
    outcomes: Outcomes,
    actions: Sequence[int],
    by: str | None = None,
    segments: Iterable[tuple[str, np.ndarray]] | None = None,
) -> Effects:
    """The `segments`, each a name and a mask of rows, are by default those of the feature `by`."""
    sample = outcomes.sample
    segments = segments_of(sample, by) if by and segments is None else segments or ()
    config, possible, found = sample.config, sample.possible, []
    names, default = list(config.actions), config.default_index
    of_parts, (own, notes) = [], outcomes_by_action(outcomes, range(len(names)))

    def figures(
        ours: Arm, theirs: Arm, among: np.ndarray, members: np.ndarray, of: int
    ) -> _Figures:
        whole = own[of].whole
        ours, theirs = (Arm(*(each[whole[arm.rows]] for each in arm)) for arm in (ours, theirs))
        contrast, among, members = own[of].contrast(ours, theirs), among * whole, members & whole
        estimate, low, high = contrast.interval if contrast else (None, None, None)
        return estimate, low, high, len(ours.rows), float(among.sum() / max(members.sum(), 1))

    for segment, members in [(None, outcomes.whole), *segments]:
        members = members & outcomes.whole
        for action in (each for each in actions if each != default):
            among = members & possible[:, action] & possible[:, default]
            ours, theirs = outcomes.arm(action, among), outcomes.arm(default, among)
            measured = figures(ours, theirs, among, members, action)
            found.append(Effect(names[action], "profit", segment, *measured))
        for option, ours, theirs, among in option_arms(sample, members):
            name, part, value = sample.catalogue.keys[option]
            first = next(iter(config.actions[name].parts[part]))
            measured = figures(ours, theirs, among, members, names.index(name))
            of_parts.append(PartEffect(name, "profit", segment, *measured, part, value, first))
    notes += [sample.why_unproven] * (not sample.is_randomised)
    runs = {names[at]: each.horizon for at, each in own.items() if each is not outcomes}
    about = config.default_action, outcomes.horizon, by, sample.is_randomised
    return Effects(found, *about, notes, of_parts, runs)


def segments_of(sample: Sample, feature: str) -> Iterator[tuple[str, np.ndarray]]:
    """A category's levels, a number's values if they are few, or else its quartiles."""
    position = [code.name for code in sample.encoder.codes].index(feature)
    code, column = sample.encoder.codes[position], sample.decisions.values[:, position]
    if isinstance(code, CategoryCode):
        for level in sorted(np.unique(column).astype(int), key=lambda level: (level < 0, level)):
            yield "other" if level < 0 else code.levels[level] or "blank", column == level
        return
    known = column[~np.isnan(column)]
    if len(tops := np.unique(known)) > _FEW_VALUES:
        tops = np.unique(np.quantile(known, np.arange(1, _BANDS + 1) / _BANDS, method="lower"))
    for below, top in pairwise([-np.inf, *tops]):
        band = (column > below) & (column <= top)
        yield " to ".join(dict.fromkeys(f"{end:.10g}" for end in (column[band].min(), top))), band
    if len(known) < len(column):
        yield "blank", np.isnan(column)
