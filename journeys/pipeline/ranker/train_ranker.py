"""`journeys train` for a ranker: impressions in, a model folder and its report out."""

from dataclasses import dataclass
from pathlib import Path

from journeys.config import Config
from journeys.config.source import ConfigSource
from journeys.errors import counted
from journeys.events.log import load_log
from journeys.learners.tensorboard import TensorBoardLogger
from journeys.learners.workspace import workspace_for
from journeys.model.folder import REPORT, publish, write_folder
from journeys.model.ranker.ranker import RANKER, Ranker
from journeys.pipeline.phases import reproducibly
from journeys.pipeline.ranker.click_model import FittedRanker, fit_ranker
from journeys.progress import Progress
from journeys.reporting.charts import chart
from journeys.reporting.page import environment

_LISTED_ITEMS = 30
_FEW_CLICKS = 200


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
            figures = {"item_spread": fitted.ranker.item_spread} | fitted.gains
            tb_logger.settings(config, seed, figures)
        manifest, parts = fitted.ranker.contents()
        write_folder(workspace.draft, {"loaded_by": RANKER, **manifest}, parts)
        page = render_catalogue(fitted, folder.resolve().name)
        (workspace.draft / REPORT).write_text(page, "utf-8")
        publish(workspace.draft, folder.resolve())
    return RankerSummary(fitted.ranker, folder, findings(fitted))


def findings(fitted: FittedRanker) -> list[str]:
    items, spread, gains = fitted.ranker.items(), fitted.ranker.item_spread, fitted.gains
    clicks = int(items.clicks.sum())
    found = [
        f"It learned from {counted(int(items.shows.sum()), 'impression')} of "
        f"{counted(len(items), 'item')}, with {counted(clicks, 'click')}.",
        f"A new item's own appeal is taken to be within ±{2 * spread:.2g} in log-odds.",
    ]
    if gains:
        found.append(
            "In the later half of the log, predicting clicks that they had not learned from, the "
            f"trees cut the log loss of one overall rate by {gains['trees']:z.1%}, and the whole "
            f"ranker by {gains['ranker']:z.1%}."
        )
    if clicks < _FEW_CLICKS:
        found.append("So few clicks tell little apart, and its rankings will mostly explore.")
    found.append("No lift is claimed: a log of impressions does not say what else was on offer.")
    return found


def render_catalogue(fitted: FittedRanker, name: str) -> str:
    items = fitted.ranker.items()
    template = environment().get_template("catalogue.html")
    return template.render(
        name=name,
        findings=findings(fitted),
        charts=[chart(each.title, each.labels, each.series) for each in fitted.all_series],
        items=items.nlargest(_LISTED_ITEMS, "mean").itertuples(),
    )
