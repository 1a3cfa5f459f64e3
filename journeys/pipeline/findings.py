"""What a user should know about the data before trusting the model, in plain sentences."""

from collections.abc import Iterator

import numpy as np

from journeys.decisions.encoder import CategoryCode
from journeys.decisions.parts import Catalogue
from journeys.decisions.table import Decisions
from journeys.errors import counted, joined, listed, quoted
from journeys.model.trained import Model
from journeys.pipeline.experience import Experience
from journeys.pipeline.guarding.unmet import guard_notes
from journeys.pipeline.tied_parts import tied_parts

_OUTLIER_RATIO = 50  # times the reward that nine in ten of the non-zero ones stay below
_THIN = 30  # decisions an action


def left_out(experience: Experience) -> Iterator[str]:
    raw = experience.raw
    if raw.empty_rows:
        yield counted(raw.empty_rows, "empty row")
    if unknown := raw.rows - len(experience.logged):
        yield f"{counted(unknown, 'row')} with no reward"
    if unused := raw.unused_columns:
        yield f"{counted(len(unused), 'column')} not in the config ({listed(unused, 6)})"


def cautions(model: Model, experience: Experience) -> Iterator[str]:
    if account := experience.account:
        yield from (*account.remarks(), *account.warnings())
    yield from experience.notes
    yield from guard_notes(model)
    yield from _about_rewards(experience)
    yield from _about_actions(model, experience)
    yield from _about_parts(experience.buffer.decisions)
    yield from _about_journeys(model, experience)
    yield from _about_features(experience)


def _about_rewards(experience: Experience) -> Iterator[str]:
    decisions = experience.logged
    sizes = np.abs(decisions.reward)
    if not sizes.any():
        yield "Every reward is 0, so only costs tell the actions apart. Check `data.reward`."
        return
    largest = sizes.argmax()
    others = np.delete(sizes, largest)
    ordinary = np.quantile(others[others > 0], 0.9, method="lower") if others.any() else np.inf
    if (outliers := sizes > _OUTLIER_RATIO * ordinary).any():
        place = experience.raw.place(int(decisions.source_row[largest]))
        share = sizes[outliers].sum() / sizes.sum()
        yield (
            f"A reward of {decisions.reward[largest]:,.10g} ({place}) is an outlier. Rewards so "
            f"large ({outliers.sum():,} in all) make {share:.0%} of the total. They are kept, "
            "since values are means; if they are mistakes, correct them and train again."
        )


def _about_actions(model: Model, experience: Experience) -> Iterator[str]:
    counts = experience.buffer.action_counts
    names = np.array(Catalogue(model.config).titles[: len(counts)], object)
    valued = model.network.supported[: len(counts)] if model.network else counts > 0
    if not valued.all():
        yield f"Never logged, so given no value: {joined(names[~valued])}."
    if (new := valued & (counts == 0)).any():
        yield f"Never logged, so valued by their attributes alone: {joined(names[new])}."
    if (thin := (counts > 0) & (counts < _THIN)).any():
        yield f"Logged fewer than {_THIN} times, so their values are rough: {joined(names[thin])}."
    decisions = experience.buffer.decisions
    against = ~experience.buffer.allowed[np.arange(len(decisions)), decisions.action]
    if against.any():
        rules = "`eligible` rules" + " or came while they were blocked" * any(
            model.config.blocked.values()
        )
        yield (
            f"{counted(against.sum(), 'logged decision')} broke today's {rules} "
            f"({joined(names[np.unique(decisions.action[against])])}). They are learned from; "
            "check that the rules say what you mean."
        )
    if model.config.data.world:
        return
    if (unlogged := decisions.unlogged).any():
        yield (
            f"The propensities of {unlogged.mean():.0%} of decisions were not logged, and are "
            "estimates from the date and the features. If past actions were chosen on something "
            "else, the values mistake that choice for the actions' effect."
        )
    if (experience.buffer.propensity * experience.buffer.part_propensity > 0.98).mean() > 0.95:
        yield "The log hardly ever explored, so it says little about any other choice."


def _about_parts(decisions: Decisions) -> Iterator[str]:
    if not (logged := decisions.parts):
        return
    catalogue = logged.catalogue
    counts, titles = catalogue.counts(decisions.action, logged.options), np.array(catalogue.titles)
    against = catalogue.marked(decisions.action, logged.options)
    against &= ~decisions.allowed(catalogue.width)
    for part in (each for each in catalogue.parts if counts[each.action]):
        own, name = counts[part.columns], f"{titles[part.action]}, by {quoted(part.name)}"
        if (broken := against[:, part.columns].sum(0)).any():
            yield (
                f"{name}: {counted(broken.sum(), 'logged decision')} broke today's `eligible` "
                f"rules ({joined(titles[part.columns][broken > 0])}). Check that the rules say "
                "what you mean."
            )
        if not own.all():
            absent = joined(titles[part.columns][own == 0])
            yield f"{name}: never logged, so never chosen: {absent}."
        if (thin := (own > 0) & (own < _THIN)).any():
            rough = joined(titles[part.columns][thin])
            yield f"{name}: logged fewer than {_THIN} times, so their values are rough: {rough}."
    yield from about_ties(decisions)


def about_ties(decisions: Decisions) -> Iterator[str]:
    if logged := decisions.parts:
        for action, names in tied_parts(logged):
            yield (
                f"{logged.catalogue.titles[action]}: the log ties values of {listed(names)} to one "
                "another, so their effects cannot be told apart. Draw each part on its own for a "
                "while, or make them one part."
            )


def _about_journeys(model: Model, experience: Experience) -> Iterator[str]:
    decisions = experience.buffer.decisions
    if model.config.discount == 0:
        return
    if decisions.cut_off.any() and (decisions.next_row < 0).all():
        yield "No journey has a second decision, so cut-off customers are taken not to change."
    again = decisions.ended[:-1] & (decisions.customer[1:] == decisions.customer[:-1])
    if again.any():
        yield f"Rows after a customer's end start a new journey ({counted(again.sum(), 'time')})."


def _about_features(experience: Experience) -> Iterator[str]:
    values = experience.buffer.decisions.values
    for code, column in zip(experience.encoder.codes, values.T, strict=True):
        if isinstance(code, CategoryCode) and (column < 0).any():
            yield (
                f"{code.name!r} has more than {code.width} categories; the rarer ones "
                f"({(column < 0).mean():.0%} of rows) are treated as one."
            )
        elif np.isnan(column).all():
            yield f"{code.name!r} is blank in every row, so it is not used."
