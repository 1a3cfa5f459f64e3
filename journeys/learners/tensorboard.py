"""What TensorBoard shows of a run."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from journeys.config import Config
from journeys.io.nested import flattened
from journeys.model.estimate import Choice
from journeys.model.q_table import Table

if TYPE_CHECKING:
    from journeys.learners.time_series import TimeSeries

_HEAT_MAP_STATES = 60


class TensorBoardLogger:
    """Not torch's SummaryWriter, whose thread prints a traceback and may hang on a full disk."""

    def __init__(self, folder: Path, actions: Sequence[str], resume_at: int | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        # TensorBoard reads a folder's files in the order of their names.
        path = folder / f"events.out.tfevents.{time.time():.6f}"
        self._actions, self._records = actions, RecordWriter(path.open("ab"))
        self._write(file_version="brain.Event:2")
        if resume_at is not None:  # TensorBoard then drops what it has from that step on
            self._write(step=resume_at, session_log=SessionLog(status=SessionLog.START))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._records.close()

    def scalar(self, tag: str, value: float, step: int) -> None:
        self._write(step=int(step), summary=summary.scalar(tag, value))

    def sweep(self, number: int, change: float) -> None:
        if number < 1_000:
            self.scalar("table/largest_change_by_sweep", change, number)

    def logged_returns(self, returns: np.ndarray) -> None:
        """A log's episodes are its journeys, shown as the means of up to 50 equal groups."""
        for number, group in enumerate(np.array_split(returns, min(len(returns), 50))):
            self.scalar("table/return_by_episode", group.mean(), number)

    def choices(self, learner: str, choice: Choice, step: int) -> None:
        """Mean Q by action, and the mix of actions chosen."""
        for position, name in enumerate(self._actions):
            q = choice.q[:, position]
            if not np.isnan(q).all():
                self.scalar(f"{learner}_q_by_action/{name}", np.nanmean(q), step)
            self.scalar(f"{learner}_action_mix/{name}", (choice.action == position).mean(), step)

    def all_series(self, all_series: Sequence["TimeSeries"]) -> None:
        for series in all_series:
            for name, values in series.series.items():
                for step in np.flatnonzero(np.isfinite(values)):
                    self.scalar(f"{series.tag}/{name}", values[int(step)], int(step))

    def heat_map(self, table: Table) -> None:
        """The most visited states, from the most valuable down, with Q and visits side by side."""
        shown = np.argsort(-table.visits.sum(1), kind="stable")[:_HEAT_MAP_STATES]
        shown = shown[np.argsort(-np.nan_to_num(table.q[shown], nan=-np.inf).max(1))]
        panels = {"Q (blank: never tried)": table.q[shown], "Visits": table.visits[shown]}
        labels = [name[:24].encode("ascii", "replace").decode() for name in self._actions]
        with matplotlib.rc_context({"text.parse_math": False, "font.size": 8}):
            figure = Figure((10, 6.5), dpi=90, layout="constrained")
            for axes, (title, cells) in zip(figure.subplots(1, 2), panels.items(), strict=True):
                figure.colorbar(axes.imshow(cells, aspect="auto", interpolation="nearest"))
                axes.set(title=title, ylabel="states, most valuable first", yticks=[])
                if len(labels) <= 60:
                    axes.set_xticks(range(len(labels)), labels, rotation=90)
            canvas = FigureCanvasAgg(figure)
            canvas.draw()
        pixels = np.asarray(canvas.buffer_rgba())
        self._write(summary=summary.image("table/heat_map", pixels, dataformats="HWC"))

    def settings(self, config: Config, seed: int, metrics: Mapping[str, float]) -> None:
        keys = flattened(config.model_dump(mode="json", exclude_none=True) | {"seed": seed})
        flat = {k: ", ".join(map(str, v)) if isinstance(v, list) else v for k, v in keys.items()}
        finals = {f"final/{name}": value for name, value in metrics.items()}
        for part in summary.hparams(flat, finals):
            self._write(summary=part)
        for tag, value in finals.items():
            self.scalar(tag, value, 0)

    def _write(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._records.flush()  # so that a run can be watched
