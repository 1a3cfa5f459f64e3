"""A model's values, in a catalogue that has gained or lost actions."""

from dataclasses import replace
from typing import Any

from journeys.config import Config
from journeys.decisions.parts import Catalogue
from journeys.model.network import Network
from journeys.model.q_table import Table
from journeys.model.trained import Model


def with_catalogue(model: Model, config: Config) -> Model:
    """The same values, by the actions' names. An action that is new to the model has none.

    Nor has a new value of a part. A whole new part adds nothing, so that its action is still sent.
    """
    if other := model.runner_up:
        model = replace(model, runner_up=other._replace(model=with_catalogue(other.model, config)))
    old, new = Catalogue(model.config), Catalogue(config)
    if old.keys == new.keys:
        return replace(model, config=config)
    positions = new.moved_from(old)
    for part in new.parts:
        if (positions[part.columns] < 0).all():
            positions[part.columns] = positions[part.action]
    actions, owner = positions[: new.actions], new.owner[new.actions :]

    def moved(learner: Any) -> Any:
        if isinstance(learner, Table):
            return learner.for_actions(positions, owner)
        has_options = isinstance(learner, Network) and (
            len(learner.supported) > old.actions or learner is model.one_step
        )
        return learner and learner.for_actions(positions if has_options else actions)

    learners = ("table", "network", "bandit", "one_step")
    if guard := model.guard:
        in_profit = {key: moved(each) for key, each in guard.in_profit.items()}
        model = replace(model, guard=replace(guard, in_profit=in_profit))
    return replace(model, config=config, **{key: moved(getattr(model, key)) for key in learners})
