"""A ranker with its rules: the one path from candidates to rankings in the ledger."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic_core import to_json

from journeys.config import Action, Config
from journeys.config.source import ConfigLike
from journeys.errors import InputError
from journeys.io.locator import Locator
from journeys.io.moments import now
from journeys.io.names import text_form
from journeys.io.raw_table import RawTable
from journeys.model.ranker.impressions import spec_for_ranking
from journeys.model.ranker.ranker import Offers, Ranker
from journeys.serving.assignment import MODEL, PATHWAYS, RANDOM, groups_of
from journeys.serving.hashing import checked_id, decision_id
from journeys.serving.ledger import Ledger, Placing, Setting, Transaction
from journeys.serving.ledger.ledger import PATIENCE, Location
from journeys.serving.records import Records
from journeys.serving.reload import Watch
from journeys.serving.rules import Rules

_NOTHING, _ANY_OTHER = "\0", "\1"  # no item has such a name


class RankRequest(NamedTuple):
    customer: object
    candidates: Sequence[Mapping[str, Any]]
    features: Mapping[str, Any] = {}  # what all the candidates share
    k: int = 5
    key: str | None = None  # with the same customer and key, a retry gets the same ranking


class Choices(NamedTuple):
    """All that can be known of some customers' candidates before the ledger is held."""

    customers: Sequence[str]  # distinct
    rows: Sequence[np.ndarray]  # each one's candidates, in the order given
    offers: Offers
    columns: dict[str, np.ndarray]  # the features, for the ledger
    action: np.ndarray  # each row's item, as the rules know it
    eligible: np.ndarray
    consented: np.ndarray
    zones: np.ndarray


def id_columns(config: Config) -> list[str]:
    return list(dict.fromkeys(filter(None, [config.data.customer, "customer_id", "customer"])))


class RankerProgramme:
    def __init__(self, model: Ranker, config: Config, locator: Locator | None = None) -> None:
        """`config` is the ranker's, perhaps with another policy."""
        self.model, self.config = model, config
        self.columns = config.policy.columns | dict(spec_for_ranking(config, False).required)
        self.setting = Setting(model.version, (), "", config.model_dump_json(exclude_none=True))
        for name in config.policy.named_actions:
            if name != text_form(name):
                raise InputError(
                    f"policy: the item {name!r} is read as {text_form(name)!r}. Write it so."
                )
        # The rules want a catalogue: the items that they name, and one for all the others.
        names = dict.fromkeys([_NOTHING, _ANY_OTHER, *config.policy.named_actions], Action())
        self._actions = {name: position for position, name in enumerate(names)}
        items_config = config.model_copy(update={"actions": names, "default_action": _NOTHING})
        self.rules = Rules(items_config, id_columns(config), locator)

    def read(self, raw: RawTable, customers: Sequence[str], rows: Sequence[np.ndarray]) -> Choices:
        """Raises InputError for a bad row. It touches no ledger."""
        offers, features = self.model.read(raw), self.config.features
        action = np.array([self._actions.get(name, 1) for name in offers.names], int)[offers.item]
        whose = np.empty(raw.rows, object)
        for customer, theirs in zip(customers, rows, strict=True):
            whose[theirs] = customer
        eligible, consented = (
            each[np.arange(raw.rows), action]
            for each in (
                self.rules.by_eligibility(raw),
                self.rules.by_consent(raw, whose.tolist()),
            )
        )
        columns = dict(zip(features.numbers, offers.values.T, strict=False))
        for name in features.categories:
            texts = raw.coded(name)
            columns[name] = np.array(texts.categories, object)[texts.codes]
        return Choices(
            customers,
            rows,
            offers,
            columns,
            action,
            eligible,
            consented,
            self.rules.timetable.zones(raw),
        )

    def rank(
        self, choices: Choices, occasion: str, k: int, at: int, ledger: Transaction
    ) -> tuple[list[list[Placing]], int]:
        """Each customer's ranking, and how many were not in the ledger already."""
        customers, offers, action = choices.customers, choices.offers, choices.action
        ids = [decision_id(customer, f"ranking {occasion}") for customer in customers]
        made, new = ledger.find_rankings(ids), []
        known = len(made)
        allowed = (
            choices.eligible
            & choices.consented
            & self.rules.timetable.allowed(choices.zones, at)[np.arange(len(action)), action]
        )
        uncapped = self.rules.by_history(customers, at, ledger)
        groups = groups_of(customers, self.config.policy)
        for who, (id_, rows) in enumerate(zip(ids, choices.rows, strict=True)):
            if id_ in made:  # it is repeated, but for what they have opted out of since
                closed = set(offers.names[offers.item[rows[~choices.consented[rows]]]])
                made[id_] = [each for each in made[id_] if each.item not in closed]
                continue
            rows = rows[allowed[rows] & uncapped[who, action[rows]]]
            best, propensity = self._best(offers, rows, k, groups[who], id_)
            for position, row in enumerate(best, 1):
                item = offers.names[offers.item[row]]
                placing = Placing(id_, position, item, propensity, PATHWAYS[groups[who]])
                record = {name: column.item(row) for name, column in choices.columns.items()}
                made.setdefault(id_, []).append(placing)
                new.append((placing, customers[who], to_json(record, inf_nan_mode="null").decode()))
        if new:
            ledger.add_placings(self.setting, at, new)
        return [made.get(id_, []) for id_ in ids], len(made) - known

    def _best(
        self, offers: Offers, rows: np.ndarray, k: int, group: int, id_: str
    ) -> tuple[np.ndarray, float | None]:
        """The rows to show, and each one's probability of its position, where known exactly."""
        rng = np.random.default_rng(int(id_, 16))
        if group == MODEL:
            return self.model.top(offers, rows, k, rng)[0], None
        once = rows[np.sort(np.unique(offers.item[rows], return_index=True)[1])]
        if group == RANDOM:
            return rng.permutation(once)[:k], 1 / max(len(once), 1)
        return once[:k], 1.0


class Rankings:
    """A ranker, its rules and a ledger. Threads may share one, and processes may share a ledger."""

    def __init__(
        self,
        model: Location,
        ledger: Location,
        config: ConfigLike | None = None,
        *,
        database: str | None = None,
        patience: float = PATIENCE,
    ) -> None:
        self.watch = Watch(model, config, Ranker.load, RankerProgramme, ledger, patience, database)
        self.ledger = self.watch.ledger

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.ledger.close()

    def rank_each(
        self, requests: Sequence[RankRequest]
    ) -> tuple[list[list[Placing] | InputError], int]:
        """Now, in one transaction, with how many are new. A bad one costs the others nothing."""
        programme = self.watch.programme
        read, results, new = [_read(programme, each, self.ledger) for each in requests], [], 0
        with self.ledger.writing() as transaction:
            for request, choices in zip(requests, read, strict=True):
                result: list[Placing] | InputError
                if isinstance(choices, InputError):
                    result = choices
                else:
                    occasion = f"key {request.key}" if request.key else f"once {uuid.uuid4()}"
                    [result], added = programme.rank(
                        choices, occasion, request.k, now(), transaction
                    )
                    new += added
                results.append(result)
        return results, new


def _read(programme: RankerProgramme, request: RankRequest, ledger: Ledger) -> Choices | InputError:
    shared = {
        name: request.features[name] for name in programme.columns if name in request.features
    }
    records = [{**shared, **each} for each in request.candidates]
    try:
        raw = Records.read(records, programme.columns, programme.config, "candidates.{}".format)
        return programme.read(
            raw, ledger.spelt([checked_id(request.customer)]), [np.arange(len(records))]
        )
    except InputError as error:
        return error
