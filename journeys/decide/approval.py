"""Refuses rules and suppression lists that have lost something, until an operator approves.

A file that was cut off or emptied is still valid, so only what came before can show it. The ledger
keeps the policy last in force, and a sample of each list.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from itertools import accumulate
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from journeys.config import Config
from journeys.config.policy import Suppression
from journeys.decide.ledger import Transaction
from journeys.decide.suppression import SuppressionList, short_hash
from journeys.errors import InputError, counted

_SAMPLE = 1_000  # entries of a list
_COME_BACK = 0.1  # of a list: more than this do not opt in again between two readings
_OPT_OUTS = ("suppress", "consent")
_APPROVE = (
    "If that is meant, run `journeys approve` once, with the same MODEL, --ledger and --config"
)

RulesByKey = Mapping[str, list[Any]]


@dataclass(frozen=True)
class Proposal:
    """The rules that are about to come into force."""

    config: Config
    models_own: RulesByKey
    lists: Mapping[Suppression, SuppressionList]
    file: Path | None  # that the policy is from
    text: str  # of that file

    def check(self, ledger: Transaction) -> None:
        decided = {key: each for key, each in ledger.last_policy().items() if key in _OPT_OUTS}
        last = json.loads(ledger.fact("policy") or "null") or {"rules": decided, "beginnings": []}
        files = {rule.file for rule in self.lists}
        if not ledger.fact(self._approval):
            for lack in self._losses(last["rules"], last["beginnings"]):
                raise InputError(f"{lack} Restore the rule. {_APPROVE}.")
            files |= {rule["file"] for rule in last["rules"].get("suppress", ()) if self.lists}
        for file in sorted(files - {rule.file for rule in self.lists if rule.temporary}):
            if loss := self._shrinkage(file, json.loads(ledger.fact(f"list {file}") or "null")):
                raise InputError(
                    f"{file}: {loss}, so the list seems to be emptied or half written. Export it "
                    f"again. {_APPROVE}; for a list that people often leave, set `temporary: true`."
                )
        self._remember(ledger)

    def approve(self, ledger: Transaction) -> None:
        ledger.set_fact(self._approval, "yes")
        self._remember(ledger)

    def _remember(self, ledger: Transaction) -> None:
        policy = {"rules": self.config.policy.rules, "beginnings": _beginnings(self.text)[:-1]}
        ledger.set_fact("policy", json.dumps(policy))
        for rule, entries in self.lists.items():
            kept = entries.last is not None and not rule.temporary
            sample = kept and {
                "size": len(entries.forms),
                "hashes": entries.hashes[:_SAMPLE].tolist(),
                "last": short_hash(entries.last or ""),
            }
            ledger.set_fact(f"list {rule.file}", json.dumps(sample))

    @property
    def _approval(self) -> str:
        """It lasts while the rules do, so that two policies may share a ledger."""
        rules = self.config.policy.rules
        rules["suppress"] = [rule["actions"] for rule in rules["suppress"]]  # files may be dated
        return f"approved {blake2b(json.dumps(rules).encode(), digest_size=16).hexdigest()}"

    def _losses(self, last: RulesByKey, beginnings: list[int]) -> Iterator[str]:
        policy, rules = self.config.policy, self.config.policy.rules
        place = self.file or "The model's own policy"
        for key in _OPT_OUTS:
            is_cleared = self.file and key in policy.model_fields_set and not rules[key]
            for whose, earlier in (("the ledger's last", last), ("the model's", self.models_own)):
                if not is_cleared and self._covers_less(rules[key], earlier.get(key, [])):
                    yield (
                        f"{place} lacks a rule under `{key}` that {whose} policy has, so customers "
                        "who opted out would be contacted."
                    )
        whole_lines = self.text[: self.text.rfind("\n") + 1]
        if _beginnings(whole_lines)[-1] in beginnings and (whole_lines or not self.text):
            for key, in_force in last.items():
                if any(rule not in rules[key] for rule in in_force):
                    cause = "seems to be cut off" if self.file else "holds without --config"
                    yield f"{place} {cause}, and lacks a rule under `{key}` that was in force."

    def _covers_less(self, rules: list[Any], earlier: list[Any]) -> bool:
        config = self.config
        named = {name for rule in (*rules, *earlier) for name in rule["actions"]}
        # A ranker has no catalogue, and "" stands for the items that no rule names.
        actions = config.actions.keys() - {config.default_action} or named | {""}

        def count(some: list[Any], action: str) -> int:
            return sum(not rule["actions"] or action in rule["actions"] for rule in some)

        return any(count(rules, action) < count(earlier, action) for action in actions)

    def _shrinkage(self, file: str, earlier: dict[str, Any] | None) -> str | None:
        """An entry that has moved to another list is not lost."""
        if not earlier:
            return None
        sample = np.array([*earlier["hashes"], earlier["last"]], np.uint32)
        found = np.any([np.isin(sample, each.hashes) for each in self.lists.values()], 0)
        size, lost = earlier["size"], 1 - found[:-1].mean()
        if round(lost * size) > max(_COME_BACK * size, 1):
            return f"{lost:.0%} of the {counted(size, 'id')} that it held are gone"
        sizes = [len(each.forms) for rule, each in self.lists.items() if rule.file == file]
        if not found[-1] and max(sizes, default=0) <= size:
            return f"it has lost the last of its {counted(size, 'id')}"
        return None


def _beginnings(text: str) -> list[int]:
    """Checksums of its first 0, 1, 2... lines. The text itself may hold secrets."""
    lines = text.encode().splitlines(keepends=True)
    return list(accumulate(lines, lambda so_far, line: crc32(line, so_far), initial=0))
