"""`journeys train`: a config in; both phases and a verdict; a model folder out."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from journeys.config import Config, load_config
from journeys.data.events.prepare import Events
from journeys.data.files import Table
from journeys.data.identity import Seen
from journeys.data.log import load_log
from journeys.errors import InputError, errors_in
from journeys.judge.logs import Read, fair_sample
from journeys.judge.sample import Sample
from journeys.judge.wording import as_record, in_words
from journeys.learn.board import Board
from journeys.learn.buffer import ReplayBuffer
from journeys.learn.double_dqn import DoubleDqn
from journeys.learn.expected_dqn import ExpectedDqn, one_step_network
from journeys.learn.expected_replay import expected_replay
from journeys.learn.experience import LEAST_TO_SPLIT, Experience, fresh_log, from_log, from_world
from journeys.learn.fit import fit, pick_accelerator
from journeys.learn.progress import Progress, silent
from journeys.learn.response.past import Past
from journeys.learn.rounds import RoundTrained
from journeys.learn.summary import Summary, summarise
from journeys.learn.tabular import replay
from journeys.learn.workspace import Workspace, workspace_for
from journeys.model.estimate import choose
from journeys.model.folder import REPORT, Model, publish, save_model
from journeys.report.page import render
from journeys.report.review import review
from journeys.worlds.catalogue import find_world, with_world
from journeys.worlds.world import World


def train(
    config_path: str | Path,
    out: str | Path | None = None,
    seed: int = 0,
    progress: Progress = silent,
    events: Events | None = None,
    customers: Table | None = None,
) -> Summary:
    """Writes the model to `out`, by default under `models/`. An interrupted run resumes."""
    path = Path(config_path)
    config, world = _load(path)
    folder = Path(out) if out else _default_folder(path)
    rng = np.random.default_rng(seed)
    with workspace_for(folder.resolve()) as workspace, _reproducibly(seed):
        with Board(workspace.logs("table"), list(config.actions)) as board:
            if world:
                experience = from_world(world, config, path.parent, rng, board, progress)
            else:
                progress("Reading the log", 0, 1)
                log = load_log(config, path, events, customers)
                config, experience = log.config, from_log(log, rng)
                progress("Reading the log", 1, 1)
            buffer = experience.buffer
            progress("Filling the table", 0, 1)
            model = Model(
                config,
                experience.encoder,
                replay(buffer, experience.states, config, board.sweep),
                network=None,
                fingerprint=buffer.decisions.fingerprint(),
                seed=seed,
                metrics={},
            )
            progress("Filling the table", 1, 1)
            checkpoint = workspace.checkpoint(_run_name(model))
            _show_table(board, model, buffer, with_returns=world is None)
            resumed_at = 0
            if config.learner != "table":
                model, resumed_at = _with_dqn(model, buffer, checkpoint, workspace, progress)
            else:
                model = _with_one_step_table(model, buffer)
            progress("Judging the model", 0, 1)
            summary = summarise(model, experience, world, folder, resumed_at)
            summary, page = _judged(summary, experience, world)
            progress("Judging the model", 1, 1)
            board.settings(config, seed, summary.model.metrics)
        save_model(summary.model, workspace.draft, Seen.of(experience.logged, experience.learned))
        (workspace.draft / REPORT).write_text(page, "utf-8")
        publish(workspace.draft, folder.resolve())
    return summary


def _load(path: Path) -> tuple[Config, World | None]:
    config = load_config(path)
    with errors_in(path):
        pick_accelerator(config)
        world = find_world(config.data.world, path.parent) if config.data.world else None
    return (with_world(config, world, str(path)) if world else config), world


def _default_folder(config_path: Path) -> Path:
    """Many files are called config.yaml, so their folder gives the name."""
    generic = config_path.stem == "config"
    return Path("models", (generic and config_path.resolve().parent.name) or config_path.stem)


def _run_name(model: Model) -> str:
    """Differs whenever a checkpoint would not fit."""
    parts = [model.config.model_dump_json(), model.fingerprint, model.seed, version("journeys")]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _show_table(board: Board, model: Model, buffer: ReplayBuffer, with_returns: bool) -> None:
    rows = slice(0, len(buffer), max(len(buffer) // 20_000, 1))
    estimate = model.table.estimate(buffer.inputs[rows])
    board.choices("table", choose(estimate, buffer.allowed[rows], model.config.default_index), 0)
    board.heat_map(model.table)
    if with_returns:
        board.logged_returns(buffer.returns(model.config.discount))


def _with_dqn(
    model: Model, buffer: ReplayBuffer, checkpoint: Path, workspace: Workspace, progress: Progress
) -> tuple[Model, int]:
    config, seed, is_plain = model.config, model.seed, model.config.learner == "double_dqn"
    progress("Learning the response", 0, 1)
    past = Past.of(buffer, config)
    expected = expected_replay(replace(past, discount=0) if is_plain else past, model.encoder, seed)
    one_step = None
    if config.discount > 0:
        one_step = one_step_network(expected, config.dqn, seed)
    progress("Learning the response", 1, 1)
    module: RoundTrained = (
        DoubleDqn(buffer, model.table, config, seed)
        if is_plain
        else ExpectedDqn(expected, config.dqn, seed)
    )
    resumed_at = fit(module, buffer, config, checkpoint, workspace.logs("dqn"), progress)
    network = module.finished()
    if not all(np.isfinite(tensor).all() for tensor in network.tensors().values()):
        checkpoint.unlink(missing_ok=True)
        raise InputError("The DQN diverged, so no model was written. Lower `dqn.learning_rate`.")
    return replace(model, network=network, one_step=one_step), resumed_at


def _with_one_step_table(model: Model, buffer: ReplayBuffer) -> Model:
    if model.config.discount == 0:
        return model
    myopic = replace(buffer, discount=np.zeros(len(buffer)))
    return replace(model, one_step=replay(myopic, model.table.states, model.config))


def _judged(summary: Summary, experience: Experience, world: World | None) -> tuple[Summary, str]:
    """With the verdict on customers that the model did not learn from; and its report."""
    model, name = summary.model, summary.folder.resolve().name
    config, encoder = model.config, model.encoder
    if world:
        aside = fresh_log(world, config, encoder, model.seed)
    else:
        aside = experience.logged.take(~experience.learned)
    if not (found := fair_sample(Read(config, aside, np.zeros(len(aside), bool)), model)):
        why = (
            f"No customer was kept aside, which takes {LEAST_TO_SPLIT} or more and a `keep_aside` "
            "above 0. Run `journeys evaluate` on later decisions."
        )
        page = render(model, name, Sample.of(experience.logged, config, encoder), [], why)
        return replace(summary, verdict=f"Verdict: inconclusive. {why}"), page

    verdicts, tables = review(model, *found)
    standings, metrics = dict(summary.standings), dict(model.metrics)
    for learner, verdict in {"table": tables, "dqn": verdicts[0]}.items():
        if learner in standings and (lift := verdict.lift):
            metrics[f"{learner}_lift"] = lift.estimate
            profit = standings[learner].profit or (lift.estimate, (lift.high - lift.low) / 2)
            standings[learner] = replace(standings[learner], profit=profit)
    model = replace(model, metrics=metrics, verdict=as_record(verdicts[0]))
    summary = replace(summary, model=model, standings=standings, verdict=in_words(verdicts[0]))
    return summary, render(model, name, found[0], verdicts)


@contextmanager
def _reproducibly(seed: int) -> Iterator[None]:
    """Sums round differently on each count of threads, and arrays this small gain little."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
