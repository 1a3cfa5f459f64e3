"""`journeys learn` for a ranker: the ledger's matured rankings, each counted once."""

from pathlib import Path

import numpy as np
import pandas as pd

from journeys.config import DAY
from journeys.config.file import changed_config
from journeys.config.source import ConfigSource
from journeys.io.moments import moment_of
from journeys.io.raw_table import RawTable
from journeys.io.times import Moment
from journeys.learners.tensorboard import TensorBoardLogger
from journeys.model.folder import LOGS
from journeys.model.origin import origin_of
from journeys.model.ranker.impressions import spec_for_ranking
from journeys.model.ranker.ranker import Bookmark, Offers, Ranker
from journeys.monitoring.matured import as_moments, outcome_window
from journeys.serving.ledger import Ledger
from journeys.serving.ownership import refuse_another_ledger, refuse_another_model

_PLACE = ["decision_id", "position"]
_PICTURED = 100  # items


def learn_from_clicks(
    folder: Path, ledger: Ledger, at: Moment, out: Path, config_path: ConfigSource | None = None
) -> tuple[int, int]:
    """Counts new impressions and clicks. One recorded late still counts. `out` may be `folder`."""
    ranker = Ranker.load(folder)
    refuse_another_ledger(origin_of(ranker), folder, ledger)
    refuse_another_model(out, ledger)
    config = changed_config(ranker.config, config_path) if config_path else ranker.config
    window = outcome_window(config, "Give --config, with `outcome_window` under `data`.")
    before = ranker.bookmark
    until = max(moment_of(at, config.data.time_zone, "--at") - window, before.ranked)
    arrivals = _first_clicks(ledger)
    impressions = clicks = 0
    ranked = before.ranked  # and not `until`, or a mistyped --at would hide all rankings before it
    for frame in ledger.decisions(until=pd.Timestamp(until + 1, unit="us")):
        frame = frame[frame.position > 0]
        arrived = arrivals.reindex(pd.MultiIndex.from_frame(frame[_PLACE])).to_numpy(float)
        new = as_moments(frame.time) > before.ranked
        late = ~new & (arrived > before.received)
        ranked = int(as_moments(frame.time).max(initial=ranked))
        clicked = ~np.isnan(arrived[new])
        ranker.learn(_offers(ranker, frame[new], ledger), clicked.astype(float))
        ranker.learn_late_clicks(_offers(ranker, frame[late], ledger))
        impressions, clicks = impressions + new.sum(), clicks + clicked.sum() + late.sum()
    received = int(arrivals.to_numpy().max(initial=before.received))
    ranker.bookmark = Bookmark(ranked, received, ledger.id)
    ranker.save(out)
    _chart(ranker, out, until + window)
    return int(impressions), int(clicks)


def _chart(ranker: Ranker, folder: Path, at: int) -> None:
    """A step is an hour since 1970, so that the runs of many days make one line."""
    with TensorBoardLogger(folder / LOGS / "live", []) as tb_logger:
        for item, _, _, mean, variance in ranker.items().nlargest(_PICTURED, "shows").itertuples():
            tb_logger.scalar(f"item_mean/{item}", mean, at * 24 // DAY)
            tb_logger.scalar(f"item_variance/{item}", variance, at * 24 // DAY)


def _first_clicks(ledger: Ledger) -> pd.Series:
    """When each place's first reward above 0 arrived."""
    clicks = pd.concat(
        each[each.position.notna() & (each.reward > 0)] for each in ledger.outcomes()
    )
    clicks = clicks.assign(
        received=as_moments(clicks.received), position=clicks.position.astype(int)
    )
    return clicks.groupby(_PLACE).received.min()


def _offers(ranker: Ranker, rows: pd.DataFrame, ledger: Ledger) -> Offers:
    spec = spec_for_ranking(ranker.config, shown=False)
    frame = pd.DataFrame(rows.features.tolist(), columns=None if len(rows) else [*spec.required])
    frame[ranker.config.data.action] = rows.action.to_numpy()
    return ranker.read(RawTable.of(frame, spec, ledger.name))
