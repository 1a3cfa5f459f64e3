"""A policy's caps and budgets on the catalogue's columns, where a combination's add up."""

import numpy as np

from journeys.config.policy import Budget, Policy
from journeys.config.scope import ActionRule
from journeys.decisions.parts import Catalogue
from journeys.errors import InputError

_CURE = "Give a --config without it, and try it with `journeys plan --dry-run`."


def columns_of(rule: ActionRule, catalogue: Catalogue) -> np.ndarray:
    """The actions that it covers; or the options, if it names a part. [K]"""
    if len(rule.parts) > 1:
        raise InputError(f"policy: a rule that names two parts cannot be evaluated. {_CURE}")
    default = catalogue.keys[catalogue.default][0]
    return np.array(
        [
            bool(option) == bool(rule.parts)
            and rule.covers(action, {option[0]: option[1]} if option else {})
            and (action != default or action in rule.actions)
            for action, *option in catalogue.keys
        ]
    )


def uses_by_column(policy: Policy, catalogue: Catalogue) -> np.ndarray:
    """What each action and option takes from each budget. [K, budgets]"""
    uses = [_uses(budget, policy, catalogue) for budget in policy.budgets]
    return np.reshape(uses, (-1, catalogue.width)).T.astype(float)


def _uses(budget: Budget, policy: Policy, catalogue: Catalogue) -> np.ndarray:
    named, owner = columns_of(budget, catalogue), catalogue.owner
    if budget.spend is None:
        return named
    amounts = catalogue.costs * (budget.only != "redemptions")
    for each in policy.redemptions if budget.only != "costs" else ():
        amounts = amounts + each.cost * each.rate * columns_of(each, catalogue)
    if not budget.parts:
        return np.asarray(amounts * named[owner])
    of_others = [len(key) > 1 and key[1] not in budget.parts for key in catalogue.keys]
    if amounts[of_others & np.isin(owner, owner[named])].any():
        raise InputError(
            "policy.budgets: a `spend` on one part's values cannot be evaluated where other parts "
            f"cost something too. {_CURE}"
        )
    return np.asarray(named * (amounts + amounts[owner]))
