"""`train`."""

from typing import TYPE_CHECKING

from journeys.api.arguments import PathLike, TableLike, TablesLike, as_config, as_path, as_seed
from journeys.api.result import command
from journeys.config import load_config
from journeys.config.source import ConfigLike
from journeys.progress import Progress, silent

if TYPE_CHECKING:
    from journeys.api.run import RankerRun, Run


@command
def train(
    config: ConfigLike,
    out: PathLike | None = None,
    seed: int = 0,
    events: TablesLike | None = None,
    customers: TableLike | None = None,
    *,
    decisions: TableLike | None = None,
    progress: Progress = silent,
    database: str | None = None,
) -> "Run | RankerRun":
    """Train the config's learner, judge it, and write a model folder. An interrupted run resumes.

    Args:
        config: The YAML config. In Python, a path or a dict with the same keys.
        out: The model folder. By default `models/` and the config's name. In Python, a dict's is
            `models/model`.
        seed: The same data, config and seed give the same model.
        events: In Python, a table in place of `data.events`, or a list with one for each entry.
        customers: In Python, a table in place of `data.customers`.
        decisions: In Python, a table in place of `data.decisions`.
        progress: In Python, it is called with a stage's name, the steps done and the steps in all.
        database: The URL of the database that .sql files query.

    Returns:
        A `Run`, or for `learner: ranker` a `RankerRun`.
    """
    source, seed = as_config(config, decisions, events, customers, database), as_seed(seed)
    folder = None if out is None else as_path(out, "out")
    load_config(source)  # a mistake in it should not wait for torch to load

    from journeys.api.run import as_run
    from journeys.pipeline import train as training

    return as_run(training.train(source, folder, seed, progress))
