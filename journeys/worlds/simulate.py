"""Steps many customers through a world at once, and keeps the decision table."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.decisions.eligibility import allowed_actions
from journeys.decisions.parts import Catalogue
from journeys.errors import InputError
from journeys.io.column_spec import ColumnSpec
from journeys.io.raw_table import RawTable
from journeys.maths.exploration import draw
from journeys.worlds.catalogue import log_config
from journeys.worlds.world import Customers, World


class View(NamedTuple):
    """Customers as a policy meets them."""

    customers: Customers  # with the hidden columns, which only the world's own rule may read
    raw: RawTable
    allowed: np.ndarray  # [customers, actions]
    open_columns: np.ndarray  # with the options after the actions


class Step(NamedTuple):
    number: int
    who: np.ndarray
    before: View
    action: np.ndarray
    propensity: np.ndarray
    reward: np.ndarray
    ended: np.ndarray
    after: View  # of those who have not ended
    metrics: Mapping[str, np.ndarray]
    options: np.ndarray  # [customers, parts]
    profit: np.ndarray  # the reward less the cost


class Trial(NamedTuple):
    profit: np.ndarray  # discounted, for each customer
    sent: np.ndarray  # for each action, and then each option
    totals: dict[str, np.ndarray]  # of each column that a metric may name, for each customer


Policy = Callable[[View], np.ndarray]
"""Gives each customer's chances of each action. [customers, actions]

Further columns weigh the options of each part, which are otherwise drawn evenly.
"""


def usual_policy(world: World) -> Policy:
    def chances(view: View) -> np.ndarray:
        usual, options = np.hsplit(world.usual(view.customers), [len(world.actions)])
        usual = usual / usual.sum(1, keepdims=True)
        within_rules = usual * view.allowed
        within_rules[:, 0] += (usual * ~view.allowed).sum(1)
        return np.hstack([within_rules, options])

    return chances


def as_frame(world: World, customers: Customers) -> pd.DataFrame:
    """The features, as a log would hold them."""
    labelled = {
        name: pd.Categorical.from_codes(customers[name].astype(int), values)
        for name, values in world.categories.items()
    }
    index = pd.RangeIndex(len(next(iter(customers.values()))))
    return pd.DataFrame({name: customers[name] for name in world.numbers} | labelled, index)


def play(world: World, policy: Policy, count: int, rng: np.random.Generator) -> Iterator[Step]:
    """Yields each step before taking the next, so a policy may learn as it goes."""
    config, catalogue = log_config(world), world.catalogue
    spec, source = ColumnSpec(config.state_columns), f"the world {type(world).__name__}"

    def view_of(customers: Customers) -> View:
        raw = RawTable.of(as_frame(world, customers), spec, source)
        allowed = allowed_actions(raw, config, catalogue.width)
        return View(customers, raw, allowed[:, : catalogue.actions], allowed)

    who = np.arange(count)
    view = view_of(_checked(world, "start", world.start(count, rng), count))
    for number in range(world.steps):
        chances = policy(view)
        action, weights = draw(chances[:, : catalogue.actions], rng), view.open_columns * 1.0
        weights[:, catalogue.actions : chances.shape[1]] *= chances[:, catalogue.actions :]
        weights[:, : catalogue.actions] = 1
        uniform = rng.random((len(who), len(catalogue.parts)))
        options, of_parts = catalogue.draw(action, weights, uniform)
        # Copies, so that a world that updates its arrays in place cannot rewrite the past.
        own = {name: column.copy() for name, column in view.customers.items()}
        customers, reward, ended = world.respond(own | catalogue.positions_of(options), action, rng)
        metrics = {name: np.atleast_1d(customers.get(name, [])) for name in world.metrics}
        _checked(
            world, "respond", customers | metrics | {"reward": reward, "ended": ended}, len(who)
        )
        ended = ended.astype(bool)
        after = view_of({name: column[~ended] for name, column in customers.items()})
        propensity = np.minimum(chances[np.arange(len(who)), action], 1) * of_parts
        profit = reward - catalogue.cost_of(action, options)
        yield Step(
            number, who, view, action, propensity, reward, ended, after, metrics, options, profit
        )
        who, view = who[~ended], after
        if not len(who):
            return


def as_rows(world: World, step: Step) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "customer": step.who,
            "time": step.number,
            **{name: step.before.raw.columns[name] for name in world.features.names},
            "action": pd.Categorical.from_codes(step.action, list(world.actions)),
            **world.catalogue.values_of(step.options),
            "propensity": step.propensity,
            "reward": step.reward,
            "ended": step.ended,
            **step.metrics,
        }
    )


def simulate(world: World, count: int, seed: int, policy: Policy | None = None) -> pd.DataFrame:
    """The decision table that a policy leaves behind: by default, the world's usual one."""
    steps = play(world, policy or usual_policy(world), count, np.random.default_rng(seed))
    table = pd.concat([as_rows(world, step) for step in steps])
    table["customer"] += seed % 2**20 * 10**7  # another seed's customers are other people
    return table.sort_values(["customer", "time"], ignore_index=True)


def trial(world: World, policy: Policy, count: int, seed: int, discount: float) -> Trial:
    """What a policy earns over the world's `steps` decisions."""
    catalogue = Catalogue(world.actions)
    profit, sent = np.zeros(count), np.zeros(catalogue.width, int)
    totals = {name: np.zeros(count) for name in ("reward", "ended", *world.metrics)}
    for step in play(world, policy, count, np.random.default_rng(seed)):
        for name, added in {"reward": step.reward, "ended": step.ended, **step.metrics}.items():
            totals[name][step.who] += added * (discount > 0 or step.number == 0)
        profit[step.who] += discount**step.number * step.profit
        sent += catalogue.counts(step.action, step.options)
    return Trial(profit, sent, totals)


def _checked(world: World, method: str, columns: Customers, count: int) -> Customers:
    for name in (*world.features.names, *columns):
        if not isinstance(columns.get(name), np.ndarray) or len(columns[name]) != count:
            raise InputError(
                f"{type(world).__name__}.{method} gave no {name!r} for its {count} customers. "
                "Return a NumPy array with one entry a customer."
            )
    for name, values in world.categories.items():
        if not np.isin(columns[name], range(len(values))).all():
            raise InputError(
                f"{type(world).__name__}.{method} gave a {name!r} that is not a position in its "
                f"values. Use 0 to {len(values) - 1}."
            )
    return columns
