"""What a model has learned from a programme's ledger, so that no slip loses it."""

from pathlib import Path
from typing import NamedTuple

from journeys.errors import InputError
from journeys.model.folder import SCORER, load_model
from journeys.model.ranker.ranker import RANKER, Bookmark, Ranker
from journeys.model.saved import kind_of
from journeys.model.trained import Model


class Origin(NamedTuple):
    version: str
    ledger: str  # the id of the one that `learn` read. Format 1 names none
    fingerprint: str  # of the data
    has_learned: bool  # from a ledger


def origin_of(model: Model | Ranker) -> Origin:
    if isinstance(model, Ranker):
        has_learned = model.bookmark != Bookmark()
        return Origin(model.version, model.bookmark.ledger, "", has_learned)
    has_learned = bool(model.ledger or (model.from_ledger and model.table.visits.any()))
    return Origin(model.version, model.ledger, model.fingerprint, has_learned)


def origin_in(folder: Path) -> Origin | None:
    """None where there is no whole model to lose."""
    if (kind := kind_of(folder)) not in (None, SCORER, RANKER):
        raise InputError(
            f"{folder} holds a saved {kind}, which would be lost. Choose another --out."
        )
    try:
        return origin_of(Ranker.load(folder) if kind == RANKER else load_model(folder))
    except InputError:
        return None


def refuse_learned(out: Path) -> None:
    if (origin := origin_in(out)) and origin.has_learned:
        raise InputError(
            f"{out} holds a model that has learned from a ledger, and would be lost. Choose "
            "another --out, or remove it first."
        )
