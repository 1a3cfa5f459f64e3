"""`journeys train` for a ranker: impressions in, a model folder out."""

from dataclasses import dataclass
from pathlib import Path

from journeys.config import Config
from journeys.config.source import ConfigSource
from journeys.events.log import load_log
from journeys.learners.tensorboard import TensorBoardLogger
from journeys.learners.workspace import workspace_for
from journeys.model.folder import REPORT, publish, write_folder
from journeys.model.ranker.ranker import RANKER, Ranker
from journeys.pipeline.phases import reproducibly
from journeys.pipeline.ranker.click_model import fit_ranker
from journeys.pipeline.ranker.ranker_page import findings, render_catalogue
from journeys.progress import Progress


@dataclass(frozen=True)
class RankerSummary:
    ranker: Ranker
    folder: Path
    findings: list[str]


def train_ranker(
    config: Config, path: ConfigSource, folder: Path, seed: int, progress: Progress
) -> RankerSummary:
    """`path` is the config's."""
    with workspace_for(folder.resolve()) as workspace, reproducibly(seed):
        progress("Fitting the ranker", 0, 1)
        raw = load_log(config, path).raw
        fitted = fit_ranker(raw, config, seed)
        progress("Fitting the ranker", 1, 1)
        with TensorBoardLogger(workspace.logs("ranker"), []) as tb_logger:
            tb_logger.all_series(fitted.all_series)
            tb_logger.settings(config, seed, {"item_spread": fitted.item_spread} | fitted.gains)
        manifest, parts = fitted.ranker.contents()
        write_folder(workspace.draft, {"loaded_by": RANKER, **manifest}, parts)
        page = render_catalogue(fitted, folder.resolve().name)
        (workspace.draft / REPORT).write_text(page, "utf-8")
        publish(workspace.draft, folder.resolve())
    return RankerSummary(fitted.ranker, folder, findings(fitted))
