"""Gathers what the learners learn from: a log as it is, or a world that the table explores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.config import Config
from journeys.decisions.encoder import Encoder
from journeys.decisions.fingerprints import TrainingIndex, halves, lasting_draws
from journeys.decisions.table import Decisions, read_decisions, read_log, spec_for_training
from journeys.evaluation.metric_sample import decisions_a_journey
from journeys.evaluation.sample import Sample
from journeys.events.account import Account
from journeys.events.log import Log
from journeys.io.raw_table import RawTable
from journeys.learners.behaviour import BehaviourPolicy
from journeys.learners.propensity import checked
from journeys.learners.replay_buffer import ReplayBuffer, fill_buffer
from journeys.learners.table.clustering import fit_states
from journeys.learners.table.explore import EPISODES, Explorer
from journeys.learners.table.q_learning import replay
from journeys.learners.tensorboard import TensorBoardLogger
from journeys.model.q_table import States
from journeys.progress import Progress, silent, stepper
from journeys.worlds.simulate import simulate, trial, usual_policy
from journeys.worlds.world import World

LEAST_TO_SPLIT = 200  # customers
READING, READING_STEPS = "Reading the log", 3
_SURVEYED_CUSTOMERS = 10_000
_USUAL_CUSTOMERS = 100_000  # simulated for what guardrails refer to


@dataclass(frozen=True, kw_only=True)
class Observed:
    config: Config
    raw: RawTable  # of a log, it keeps only what is read again
    encoder: Encoder
    states: States
    logged: Decisions  # all that was read
    learned: np.ndarray  # which of those are learned from; the rest were kept aside
    account: Account | None = None  # of an event log
    behaviour: BehaviourPolicy | None = None  # in all that was read of a log
    half: np.ndarray | None = None  # each row's, 0 or 1, where the verdict is to be cross-fitted
    notes: Sequence[str] = ()  # on the propensities

    def training_index(
        self,
        fold_action: np.ndarray | None = None,
        instability: float = 0.0,
        fold_options: np.ndarray | None = None,
    ) -> TrainingIndex:
        return TrainingIndex.of(self.logged, self.learned, fold_action, instability, fold_options)


@dataclass(frozen=True, kw_only=True)
class Experience(Observed):
    buffer: ReplayBuffer

    def without_buffer(self) -> Observed:
        """All that fold models and the verdict need, so that they can have the buffer's memory."""
        return Observed(**{name: part for name, part in vars(self).items() if name != "buffer"})


def from_log(log: Log, rng: np.random.Generator, progress: Progress = silent) -> Experience:
    """It frees the log's text as soon as it can, if the caller keeps none."""
    config, raw, account = log
    del log
    progress(READING, 1, READING_STEPS)
    raw = _compacted(raw, config)
    pa.default_memory_pool().release_unused()  # or NumPy could not use what the text took
    encoder = Encoder.fit(config.features, raw)
    progress(READING, 2, READING_STEPS)
    decisions, behaviour, notes = read_decisions(raw, config, encoder), None, list[str]()
    decisions = decisions.with_inputs(decisions.inputs(encoder))
    raw = raw.only([config.data.roles["time"]] if _is_timed_bandit(config) else [])
    pa.default_memory_pool().release_unused()
    progress(READING, 3, READING_STEPS)
    learned, half = np.ones(len(decisions), bool), None
    if config.data.has_log:
        decisions, behaviour, notes = checked(decisions, config, encoder, raw.source, progress)
    if config.data.has_log and np.count_nonzero(np.bincount(decisions.customer)) >= LEAST_TO_SPLIT:
        # The same customers in every run, so that a model and its successor can be judged on them.
        has_customers = "customer" in config.data.roles
        if config.keep_aside is None:
            half = halves(decisions, has_customers)
        else:
            learned = ~_kept_aside(
                decisions, lasting_draws(decisions, has_customers) < config.keep_aside
            )
    step, training = stepper(progress, "Filling the buffer", 2), decisions.take(learned)
    states = fit_states(training, config, encoder, rng)
    step()
    buffer = fill_buffer(training, config, encoder, rng, behaviour and behaviour.take(learned))
    step()
    logged = buffer.decisions if learned.all() else decisions  # one copy of the features
    return Experience(
        config=config,
        raw=raw,
        encoder=encoder,
        states=states,
        logged=logged,
        learned=learned,
        account=account,
        behaviour=behaviour,
        half=half,
        notes=notes,
        buffer=buffer,
    )


def _compacted(raw: RawTable, config: Config) -> RawTable:
    """A number stays text if a rule or a role reads it too, perhaps in another way."""
    roles, features = config.data.roles, config.features
    shared = set(roles.values()).union(*config.conditions.values())
    numbers = [name for name in features.all_numbers if name in raw.columns.keys() - shared]
    others = [
        name for name in raw.columns if name not in (roles.get("customer"), roles.get("time"))
    ]
    return raw.compacted(numbers, others)


def _is_timed_bandit(config: Config) -> bool:
    """Its report follows the log through time."""
    return config.learner in ("bandit", "contextual") and "time" in config.data.roles


def _kept_aside(decisions: Decisions, aside: np.ndarray) -> np.ndarray:
    """An action that only they were sent would be left with no value."""
    only_theirs = ~np.isin(decisions.action, decisions.action[~aside])
    return aside & ~np.isin(decisions.customer, decisions.customer[only_theirs])


def from_world(
    world: World,
    config: Config,
    folder: Path,
    rng: np.random.Generator,
    tb_logger: TensorBoardLogger,
    progress: Progress,
) -> Experience:
    # A walk at random shows which states exist. Its rewards are not learned from.
    surveyed = min(config.data.explore_customers, _SURVEYED_CUSTOMERS)
    seed = int(rng.integers(2**31))
    walk = simulate(world, surveyed, seed, lambda view: view.allowed / view.allowed.sum(1)[:, None])
    survey = from_log(Log(config, _as_raw_table(walk, config), None), rng)
    encoder, states, frames = survey.encoder, survey.states, []

    explorer = Explorer(config, encoder, states)
    if config.data.decisions:
        log = read_log(folder / config.data.decisions, config)
        history, behaviour, _ = checked(
            read_decisions(log, config, encoder), config, encoder, log.source
        )
        table = replay(fill_buffer(history, config, encoder, rng, behaviour), states, config)
        explorer = Explorer(config, encoder, table)
        frames.append(_history_rows(log, history, config))

    for number, episode in enumerate(explorer.explore(world, rng)):
        frames.append(episode.rows)
        tb_logger.scalar("table/return_by_episode", episode.mean_return, number)
        tb_logger.scalar("table/exploration_rate", episode.exploration_rate, number)
        tb_logger.scalar("table/td_error", episode.td_error, number)
        progress("Exploring the world", number + 1, min(EPISODES, config.data.explore_customers))
    raw = _as_raw_table(pd.concat(frames, ignore_index=True), config)
    decisions = read_decisions(raw, config, encoder)
    buffer = fill_buffer(decisions, config, encoder, rng)
    learned = np.ones(len(decisions), bool)
    return Experience(
        config=config,
        raw=raw,
        encoder=encoder,
        states=states,
        logged=buffer.decisions,
        learned=learned,
        buffer=buffer,
    )


def fresh_log(world: World, config: Config, encoder: Encoder, seed: int) -> Decisions:
    """New customers under the behaviour policy, who stand in for those that a log keeps aside."""
    raw = _as_raw_table(simulate(world, _SURVEYED_CUSTOMERS, seed + 1), config)
    return read_decisions(raw, config, encoder)


def usual_rates(world: World | None, experience: Experience, seed: int) -> dict[str, float]:
    """A world's guardrails refer to its usual policy, and not to the one that explored it.

    Each metric's total is spread over as many decisions as an explored journey has.
    """
    config = experience.config
    if not (world and config.guardrails):
        return {}
    usual = trial(world, usual_policy(world), _USUAL_CUSTOMERS, seed + 2, config.discount)
    length = decisions_a_journey(Sample.of(experience.logged, config, experience.encoder))
    columns = config.data.metric_columns
    return {name: float(usual.totals[columns[name]].mean()) / length for name in config.guardrails}


def _as_raw_table(frame: pd.DataFrame, config: Config) -> RawTable:
    return RawTable.of(frame, spec_for_training(config), f"the world {config.data.world}")


def _history_rows(log: RawTable, history: Decisions, config: Config) -> pd.DataFrame:
    """The checked history in the world's own types, with journeys numbered below zero."""
    rows = history.source_row
    features = {name: log.numbers(name)[rows] for name in config.features.numbers}
    features |= {name: np.asarray(log.texts(name))[rows] for name in config.features.categories}
    features |= dict(zip(config.data.metric_columns.values(), history.metrics.T, strict=True))
    return pd.DataFrame(features).assign(
        customer=-np.cumsum(history.first),
        time=np.arange(len(rows)),
        action=np.array(list(config.actions))[history.action],
        **(history.parts.catalogue.values_of(history.parts.options) if history.parts else {}),
        propensity=np.fmin(history.propensity, history.parts.joint if history.parts else np.nan),
        reward=history.reward,
        ended=history.ended,
    )
