"""Finds a world by name, and describes it as a config."""

import importlib
import inspect
import sys
from pathlib import Path

from journeys.config import Action, Config, validated
from journeys.errors import InputError, quoted, suggestion
from journeys.worlds.campaign_library import CampaignLibrary
from journeys.worlds.creatives import Creatives
from journeys.worlds.email_timing import EmailTiming
from journeys.worlds.onboarding import Onboarding
from journeys.worlds.placebo import Placebo
from journeys.worlds.repeat_purchases import RepeatPurchases
from journeys.worlds.retail_offers import RetailOffers
from journeys.worlds.weekly_message import WeeklyMessage
from journeys.worlds.world import World

BUILT_IN: dict[str, type[World]] = {
    "campaign_library": CampaignLibrary,
    "creatives": Creatives,
    "email_timing": EmailTiming,
    "onboarding": Onboarding,
    "placebo": Placebo,
    "repeat_purchases": RepeatPurchases,
    "retail_offers": RetailOffers,
    "weekly_message": WeeklyMessage,
}
ROLES = {key: key for key in ("customer", "time", "action", "reward", "propensity", "ended")}


def find_world(name: str, folder: Path) -> World:
    """A built-in name, or `module:Class` with the module in `folder`, here, or installed."""
    if name in BUILT_IN:
        return BUILT_IN[name]()
    module_name, _, class_name = name.partition(":")
    if not class_name or not all(part.isidentifier() for part in module_name.split(".")):
        raise InputError(
            f"There is no world {quoted(name)}. {suggestion(name, BUILT_IN)} "
            "For a world of your own, write module:Class."
        )
    search_path = sys.path[:]
    sys.path[:0] = [str(folder.resolve()), str(Path.cwd())]
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise InputError(
            f"The world {quoted(name)} cannot be imported: {error}. Put its module beside the "
            "config, or install it."
        ) from None
    finally:
        sys.path[:] = search_path
    found = getattr(module, class_name, None)
    if not (inspect.isclass(found) and issubclass(found, World)) or inspect.isabstract(found):
        raise InputError(
            f"{quoted(name)} is not a world. Name a subclass of journeys.worlds.World that has "
            "`actions`, `start` and `respond`."
        )
    actions = getattr(found, "actions", {})
    if not actions or not all(isinstance(action, Action) for action in actions.values()):
        raise InputError(f"{quoted(name)} needs `actions`, such as {{'none': Action(cost=0)}}.")
    if clashes := ROLES.keys() & {*found.numbers, *found.categories, *found.metrics}:
        raise InputError(f"{quoted(name)}: a column cannot be called {min(clashes)!r}. Rename it.")
    return found()


def describe(world: World) -> dict[str, object]:
    """The keys of a config that a world brings with it."""
    return {
        "features": world.features,
        "actions": dict(world.actions),
        "default_action": next(iter(world.actions)),
        "discount": world.discount,
    }


def log_config(world: World, decisions: str = "decisions.csv") -> Config:
    """The config for a decision table that the world wrote."""
    data = {"decisions": decisions, **ROLES, **_own_metrics(world)}
    return validated({"data": data, **describe(world)}, "the world")


def _own_metrics(world: World) -> dict[str, dict[str, str]]:
    return {"metrics": {name: name for name in world.metrics}} if world.metrics else {}


def with_world(config: Config, world: World, source: str) -> Config:
    given = config.model_dump(exclude_unset=True)
    brought = describe(world)
    if clashes := given.keys() & brought.keys() - {"discount"}:
        raise InputError(f"{source}: a world brings its own `{min(clashes)}`. Remove that key.")
    if renamed := [key for key, name in config.data.roles.items() if name != ROLES.get(key)]:
        raise InputError(
            f"{source}: with a world, columns have the names that `journeys simulate` writes. "
            f"Remove `data.{renamed[0]}`."
        )
    columns = (*world.metrics, "reward", "ended")
    for name, column in config.data.metric_columns.items():
        if column not in columns:
            raise InputError(
                f"{source}: data.metrics.{name}: the world has no {quoted(column)}. "
                + suggestion(column, columns)
            )
    return validated(
        brought | given | {"data": _own_metrics(world) | given["data"] | ROLES}, source
    )
