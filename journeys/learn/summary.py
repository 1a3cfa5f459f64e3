"""What a run found: the log and the learners side by side."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from journeys.learn import findings
from journeys.learn.buffer import ReplayBuffer
from journeys.learn.experience import Experience
from journeys.model.estimate import choose
from journeys.model.folder import Model
from journeys.model.scorer import Scorer
from journeys.worlds.simulate import Policy, trial, usual_policy
from journeys.worlds.world import World

TRIAL_CUSTOMERS = 20_000
_COMPARED_ROWS = 50_000


@dataclass(frozen=True)
class Standing:
    """One policy's column in the summary."""

    action_mix: np.ndarray
    coverage: float | None = None  # of allowed actions in logged states, the share with a value
    own_estimate: float | None = None  # its value of a journey's first decision
    trial: tuple[float, float] | None = None  # simulated profit a customer, and its 95% margin


@dataclass(frozen=True)
class Summary:
    model: Model
    folder: Path
    source: str
    buffer: ReplayBuffer
    left_out: list[str]
    cautions: list[str]
    standings: dict[str, Standing]  # of "log", "table" and, if trained, "dqn"
    resumed_at: int


def summarise(
    model: Model, experience: Experience, world: World | None, folder: Path, resumed_at: int
) -> Summary:
    buffer = experience.buffer
    learners = {"table": replace(model, network=None)} | ({"dqn": model} if model.network else {})
    if world:
        standings = {"log": _trial(world, usual_policy(world), model)} | {
            name: replace(
                _trial(world, model_policy(learner), model),
                coverage=_standing(learner, experience).coverage,
            )
            for name, learner in learners.items()
        }
    else:
        standings = {"log": Standing(buffer.action_counts / len(buffer))}
        standings |= {name: _standing(learner, experience) for name, learner in learners.items()}
    metrics = {"decisions": float(len(buffer)), "table_states": float(len(model.table.states))}
    metrics["share_of_propensities_estimated"] = float(np.isnan(buffer.decisions.propensity).mean())
    for name, standing in standings.items():
        figures = {
            "coverage": standing.coverage,
            "own_estimate": standing.own_estimate,
            "simulated_profit": standing.trial[0] if standing.trial else None,
        }
        metrics |= {f"{name}_{key}": value for key, value in figures.items() if value is not None}
    return Summary(
        replace(model, metrics=metrics),
        folder,
        experience.sheet.source,
        buffer,
        left_out=list(findings.left_out(experience)),
        cautions=list(findings.cautions(model, experience)),
        standings=standings,
        resumed_at=resumed_at,
    )


def model_policy(model: Model) -> Policy:
    scorer = Scorer(model)
    return lambda view: np.eye(len(scorer.actions))[scorer.choose(view.sheet).action]


def _standing(model: Model, experience: Experience) -> Standing:
    buffer, rng = experience.buffer, np.random.default_rng(0)
    rows = rng.permutation(len(buffer))[:_COMPARED_ROWS]
    starts = rng.permutation(np.flatnonzero(buffer.decisions.first))[:_COMPARED_ROWS]
    anywhere, at_start = (
        choose(
            model.estimator.estimate(buffer.inputs[some]),
            buffer.allowed[some],
            model.config.default_index,
        )
        for some in (rows, starts)
    )
    chosen_q = at_start.q[np.arange(len(starts)), at_start.action]
    return Standing(
        action_mix=np.bincount(anywhere.action, minlength=anywhere.q.shape[1]) / len(rows),
        coverage=float(np.isfinite(anywhere.q).sum() / buffer.allowed[rows].sum()),
        own_estimate=None if np.isnan(chosen_q).all() else float(np.nanmean(chosen_q)),
    )


def _trial(world: World, policy: Policy, model: Model) -> Standing:
    earned, sent = trial(world, policy, TRIAL_CUSTOMERS, model.seed + 1, model.config.discount)
    margin = 1.96 * earned.std() / np.sqrt(len(earned))
    return Standing(sent / sent.sum(), trial=(float(earned.mean()), float(margin)))
