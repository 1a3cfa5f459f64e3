"""`score` and `rank`, which apply a model to a table."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from journeys.api.arguments import (
    PathLike,
    TableLike,
    TablesLike,
    as_destination,
    as_events,
    as_ledger,
    as_locator,
    as_path,
    as_reading,
    as_seed,
    as_table,
    whole_number,
)
from journeys.api.result import command
from journeys.api.table_result import Output, into, written_or_kept
from journeys.config.source import ConfigLike
from journeys.decisions.parts import Catalogue
from journeys.errors import InputError, counted, joined, quoted
from journeys.io.locator import Locator, file_at
from journeys.io.output import check_destination, write_table
from journeys.io.times import Moment
from journeys.model.batch import score_into
from journeys.model.folder import load_model
from journeys.model.ranker.ranker import SCORE, Ranker
from journeys.model.scorer import Scorer
from journeys.model.scores import is_scores
from journeys.serving.ledger.ledger import file_of
from journeys.serving.ranking_table import plan_rankings, rank_table
from journeys.serving.rankings import Rankings


@command
def score(
    model: PathLike,
    customers: TableLike,
    out: PathLike | None = None,
    *,
    events: TablesLike | None = None,
    at: Moment | None = None,
    customer: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    cluster: str | None = None,
    out_table: str | None = None,
    database: str | None = None,
) -> Output:
    """Give each customer's action values and best action. No live rule applies: see `plan`.

    Args:
        model: The model folder.
        customers: A table with the model's features.
        out: A .csv, .csv.gz or .parquet file. The scores are then streamed, at any size.
        events: Events to compute history from: a table for each of the config's files of events.
        at: The time that history is computed as of.
        customer: The column of ids, where it is not the model's.
        encoding: The encoding of a file of customers.
        decimal: "point" or "comma", where that file leaves it in doubt.
        cluster: A Dask scheduler's address, or "local" for this machine's cores.
        out_table: In place of `out`: the name of a table in `database`.
        database: The URL of the database for .sql files and `out_table`.
    """
    scorer = Scorer(load_model(as_path(model, "model")), [customer] if customer else ())
    locator = Locator(database, stored=scorer.model.config.data.database)
    table = as_table(customers, "customers", locator)
    history = as_events(events, scorer.model.config, locator)
    if path := as_destination(out, out_table, locator):
        inputs = [table, *(history or ()), *map(file_at, scorer.model.config.policy.files)]
        check_destination(path, is_scores, inputs)
    reading = as_reading(encoding=encoding, decimal=decimal)
    chosen = Counter[tuple[str, ...]]() if scorer.catalogue.parts else None
    (rows, notes), frame = written_or_kept(
        path,
        lambda to: score_into(to, scorer, table, reading, history, at, cluster, customer, chosen),
        table,
    )
    headline = f"Scored {counted(rows, 'row')}{into(path)}"
    headline = "\n".join([headline, *(_by_part(scorer.catalogue, chosen) if chosen else ())])
    return Output(path, rows, notes, headline, frame, _texts=scorer.catalogue.part_names)


def _by_part(catalogue: Catalogue, chosen: Counter[tuple[str, ...]]) -> Iterator[str]:
    mix = catalogue.mix(np.array([chosen[key] for key in catalogue.keys]))

    def commonest(columns: slice) -> str:
        order = sorted(range(catalogue.width)[columns], key=lambda at: -mix[at])
        return joined((f"{catalogue.titles[at]} {mix[at]:.0%}" for at in order if mix[at]), 6)

    yield f"Actions: {commonest(slice(catalogue.actions))}."
    for part in catalogue.parts:
        if mix[part.action]:
            name = f"{catalogue.titles[part.action]}, by {quoted(part.name)}"
            yield f"{name}: {commonest(part.columns)}."


@command
def rank(
    model: PathLike,
    candidates: TableLike,
    out: PathLike | None = None,
    *,
    k: int = 5,
    ledger: PathLike | None = None,
    at: Moment | None = None,
    config: ConfigLike | None = None,
    customer: str | None = None,
    seed: int = 0,
    encoding: str = "utf-8",
    decimal: str | None = None,
    out_table: str | None = None,
    database: str | None = None,
) -> Output:
    """Give each customer's best k candidates, best first.

    Args:
        model: A ranker's folder.
        candidates: A table with a row for each customer and item.
        out: A .csv, .csv.gz or .parquet file for the rankings.
        k: How many items a customer gets.
        ledger: A ledger's path or URL. The rules and groups then apply, and rankings are recorded.
        at: With `ledger`: when the rankings are shown.
        config: With `ledger`: a config whose `policy` replaces the model's. It may hold that alone.
        customer: The column of ids, where it is not the model's.
        seed: Without `ledger`: the same seed gives the same rankings.
        encoding: The encoding of a file of candidates.
        decimal: "point" or "comma", where that file leaves it in doubt.
        out_table: In place of `out`: the name of a table in `database`.
        database: The URL of the database for .sql files and `out_table`.
    """
    locator = as_locator(database, config, folder := as_path(model, "model"))
    table = as_table(candidates, "candidates", locator)
    k, reading = whole_number(k, "k"), as_reading(encoding=encoding, decimal=decimal)
    if path := as_destination(out, out_table, locator):
        check_destination(path, _is_ranking, [table, ledger and file_of(as_ledger(ledger))])
    if ledger and at:
        with Rankings(folder, as_ledger(ledger), config, database=database) as rankings:
            if path:
                lists = rankings.watch.programme.config.policy.files
                check_destination(path, _is_ranking, map(file_at, lists))
            ranked = plan_rankings(rankings, table, k, at, customer, reading)
    elif ledger or at or config:
        raise InputError("Live rankings need both --ledger and --at. Give both.")
    else:
        ranked = rank_table(Ranker.load(folder), table, k, as_seed(seed), customer, reading)
    if path:
        write_table([ranked], path)
    rankings_made = counted((ranked.position == 1).sum(), "ranking")
    headline = f"{'Wrote' if path else 'Made'} {rankings_made}{into(path)}"
    return Output(path, len(ranked), [], headline, ranked)


def _is_ranking(header: list[str]) -> bool:
    return "position" in header[:2] and header[-1] in (SCORE, "decision_id")
