"""What a run found: the log and the learners side by side."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from journeys.decisions.eligibility import combined
from journeys.decisions.encoder import blocks
from journeys.decisions.parts import Catalogue
from journeys.decisions.table import Decisions
from journeys.maths.samples import some_rows
from journeys.model.estimate import choose_with_parts
from journeys.model.scorer import Scorer
from journeys.model.trained import Model
from journeys.pipeline import findings
from journeys.pipeline.experience import Experience
from journeys.worlds.simulate import Policy, View, trial, usual_policy
from journeys.worlds.world import World

TRIAL_CUSTOMERS = 20_000  # simulated for each policy, in a world
_COMPARED_ROWS = 50_000


@dataclass(frozen=True)
class Standing:
    """One policy's column in the summary."""

    counts: np.ndarray  # how often it takes each action, and then each option
    coverage: float | None = None  # of allowed actions in logged states, the share with a value
    # With its 95% margin: in a world the simulated profit a customer, else the lift over the log.
    profit: tuple[float, float] | None = None
    # In a world: each metric's simulated total a customer, with its standard error.
    metrics: dict[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Summary:
    model: Model
    folder: Path
    source: str
    logged: Decisions
    learned: int  # how many of those; the rest were kept aside
    left_out: list[str]
    cautions: list[str]
    standings: dict[
        str, Standing
    ]  # of "log", "table" and, if there is one, the model's own learner
    resumed_at: int
    verdict_text: str = ""  # the figures are in `model.verdict`


def summarise(
    model: Model, experience: Experience, world: World | None, folder: Path, resumed_at: int
) -> Summary:
    buffer = experience.buffer
    learners = {"table": replace(model, network=None, bandit=None), model.learner: model}
    if world:
        standings = {"log": _trial(world, usual_policy(world), model)} | {
            name: replace(
                _trial(world, model_policy(learner), model),
                coverage=_standing(learner, experience).coverage,
            )
            for name, learner in learners.items()
        }
    else:
        counts = Catalogue(model.config).counts(buffer.action, buffer.decisions.options)
        standings = {"log": Standing(counts)}
        standings |= {name: _standing(learner, experience) for name, learner in learners.items()}
    metrics = {"decisions": float(len(buffer)), "table_states": float(len(model.table.states))}
    metrics["share_of_propensities_estimated"] = float(buffer.decisions.unlogged.mean())
    for name, standing in standings.items():
        figures = {
            "coverage": standing.coverage,
            "simulated_profit": standing.profit[0] if standing.profit else None,
        }
        metrics |= {f"{name}_{key}": value for key, value in figures.items() if value is not None}
    cautions = list(findings.cautions(model, experience))
    return Summary(
        replace(model, metrics=metrics, notes=tuple(cautions)),
        folder,
        experience.raw.source,
        experience.logged,
        len(buffer),
        left_out=list(findings.left_out(experience)),
        cautions=cautions,
        standings=standings,
        resumed_at=resumed_at,
    )


def as_table(summary: Summary, table: Model, experience: Experience) -> Summary:
    """The same run's summary, had it ended with the table."""
    standings = {name: summary.standings[name] for name in ("log", "table")}
    metrics = summary.model.metrics.items()
    kept = {name: value for name, value in metrics if not name.startswith("dqn_")}
    cautions = list(findings.cautions(table, experience))
    model = replace(table, metrics=kept, notes=tuple(cautions))
    return replace(summary, model=model, cautions=cautions, standings=standings)


def model_policy(model: Model) -> Policy:
    scorer = Scorer(model)

    def chances(view: View) -> np.ndarray:
        choice, options = scorer.choose_with_parts(*scorer.read(view.raw))
        return scorer.catalogue.marked(choice.action, options) * 1.0

    return chances


def _standing(model: Model, experience: Experience) -> Standing:
    buffer = experience.buffer
    rows = some_rows(len(buffer), _COMPARED_ROWS)
    catalogue = Catalogue(model.config)
    counts, valued = np.zeros(catalogue.width, int), 0
    allowed = combined([each[rows] for each in buffer.decisions.limits], len(rows), len(counts))
    for block in blocks(len(rows), len(counts)):
        estimate = model.estimator.estimate(buffer.inputs[rows[block]])
        choice, options = choose_with_parts(estimate, allowed[block], catalogue)
        counts += catalogue.counts(choice.action, options)
        valued += np.isfinite(choice.q).sum()
    return Standing(counts, coverage=float(valued / buffer.allowed[rows].sum()))


def _trial(world: World, policy: Policy, model: Model) -> Standing:
    earned, sent, totals = trial(
        world, policy, TRIAL_CUSTOMERS, model.seed + 1, model.config.discount
    )
    margin = 1.96 * earned.std() / np.sqrt(len(earned))
    metrics = {
        name: (float(totals[column].mean()), float(totals[column].std() / np.sqrt(len(earned))))
        for name, column in model.config.data.metric_columns.items()
    }
    return Standing(sent, None, (float(earned.mean()), float(margin)), metrics)
