"""The file that `policy.shared` names: several programmes' ledgers, and the rules of them all."""

from pathlib import Path
from typing import NamedTuple, TypeVar

from journeys.config.bandits import checked
from journeys.config.file import read_keys
from journeys.config.policy import Policy
from journeys.config.schema import Config
from journeys.config.scope import ActionRule
from journeys.config.section import as_list, microseconds
from journeys.errors import InputError, errors_in, quoted, suggestion

_OF_ONE_CUSTOMER = ("consent", "suppress", "quiet_hours")
RULE_KEYS = (*_OF_ONE_CUSTOMER, "caps", "cooldowns")
AnyRule = TypeVar("AnyRule", bound=ActionRule)


class ContactPolicy(NamedTuple):
    path: Path
    ledgers: list[str]  # as written. A URL may hold a password, so they are stored nowhere
    rules: Policy

    @property
    def reach(self) -> int:
        spans = [cap.per for cap in self.rules.caps] + [each.wait for each in self.rules.cooldowns]
        return max(map(microseconds, spans), default=0)

    def added_to(self, config: Config) -> Config:
        """With its opt-outs and quiet hours among the programme's own, as far as they apply."""
        added = {}
        for key in _OF_ONE_CUSTOMER:
            own = getattr(config.policy, key)
            narrowed = (_narrowed(rule, config) for rule in getattr(self.rules, key))
            added[key] = (*own, *(rule for rule in narrowed if rule and rule not in own))
        return config.model_copy(update={"policy": config.policy.model_copy(update=added)})


def contact_policy_of(config: Config) -> ContactPolicy | None:
    if not config.policy.shared:
        return None
    keys = read_keys(path := Path(config.policy.shared))
    with errors_in(path):
        ledgers = as_list(keys.pop("ledgers", None))
        if not isinstance(ledgers, list) or {type(each) for each in ledgers} != {str}:
            raise InputError("add `ledgers`, as a list with the ledger of every programme.")
        for key in keys.keys() - set(RULE_KEYS):
            raise InputError(f"{quoted(key)} cannot be shared. {suggestion(key, RULE_KEYS)}")
        rules = checked(Policy, Policy.with_parts_gathered(keys, None)).anchored(path.parent)
        for key, rule in rules.scopes.items():
            if len(rule.parts) > 1 and not key.startswith(_OF_ONE_CUSTOMER):
                raise InputError(f"{key}: a shared limit may name the values of only one part.")
    return ContactPolicy(path, ledgers, rules)


def _narrowed(rule: AnyRule, config: Config) -> AnyRule | None:
    """Without the actions and values that only other programmes have. None if that leaves none."""
    fitting = {
        name: action.parts
        for name, action in config.actions.items()
        if name != config.default_action
        and name in (rule.actions or config.actions)
        and all(action.parts.get(part, {}).keys() & set(v) for part, v in rule.parts.items())
    }
    parts = {
        part: tuple(v for v in values if any(v in each[part] for each in fitting.values()))
        for part, values in rule.parts.items()
    }
    actions = tuple(fitting) if rule.actions else ()
    return rule.model_copy(update={"actions": actions, "parts": parts}) if fitting else None
