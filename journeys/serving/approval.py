"""Refuses rules and suppression lists that have lost something, until an operator approves.

A file that was cut off or emptied is still valid, so only what came before can show it. The ledger
keeps the policy last in force, and a sample of each list.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from hashlib import blake2b
from itertools import accumulate, product
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import yaml

from journeys.config import Config
from journeys.config.policy import Suppression
from journeys.config.scope import ActionRule
from journeys.config.source import ConfigSource
from journeys.errors import InputError, counted
from journeys.serving.ledger import Transaction
from journeys.serving.suppression import SuppressionList, short_hash

_SAMPLE = 1_000  # entries of a list
_COME_BACK = 0.1  # of a list: more than this do not opt in again between two readings
_OPT_OUTS = ("suppress", "consent")
APPROVE = (
    "If that is meant, run `journeys approve` once, with the same MODEL, --ledger and --config"
)

RulesByKey = Mapping[str, list[Any]]


class _Loss(NamedTuple):
    what: str
    cure: str
    recurs: object  # names it, if it will come again in ordinary use. Its approval then lasts

    @property
    def approval(self) -> str:
        return f"approved {blake2b(json.dumps(self.recurs).encode(), digest_size=16).hexdigest()}"


@dataclass(frozen=True)
class Proposal:
    """The rules that are about to come into force."""

    config: Config
    models_own: RulesByKey
    lists: Mapping[Suppression, SuppressionList]
    file: ConfigSource | None  # that the policy is from
    text: str  # of that file

    def check(self, ledger: Transaction) -> None:
        _refuse(self._losses(ledger), ledger)
        self._remember(ledger)

    def check_for_sending(self, ledger: Transaction) -> None:
        """A plan's own rules passed when it was made, and do not come into force again."""
        _refuse(self._losses(ledger) if self.file else self._shrunken_lists(ledger), ledger)

    def approve(self, ledger: Transaction) -> list[str]:
        """Returns what would have been refused."""
        losses = list(self._losses(ledger))
        for loss in losses:
            if loss.recurs:
                ledger.set_fact(loss.approval, "yes")
        self._remember(ledger)
        return [loss.what for loss in losses]

    @property
    def _source(self) -> str | None:
        return str(self.file.absolute()) if isinstance(self.file, Path) else None

    @property
    def _groups(self) -> dict[str, Any]:
        return self.config.policy.model_dump(
            include={"holdout", "random", "usual", "pilot", "salt"}
        )

    def _remember(self, ledger: Transaction) -> None:
        rules, beginnings = self.config.policy.rules, _beginnings(self.text)[:-1]
        policy: dict[str, Any] = {"rules": rules, "beginnings": beginnings, "file": self._source}
        policy["groups"] = self._groups
        ledger.set_fact("policy", json.dumps(policy))
        samples: dict[str, list[dict[str, Any]]] = {rule.file: [] for rule in self.lists}
        for rule, entries in self.lists.items():
            if entries.tail and not rule.temporary:
                samples[rule.file].append(
                    {
                        "actions": rule.actions,
                        "parts": rule.parts,
                        "size": len(entries.forms),
                        "hashes": entries.hashes[:_SAMPLE].tolist(),
                        "tail": list(map(short_hash, entries.tail)),
                    }
                )
        for file, each in samples.items():
            ledger.set_fact(f"list {file}", json.dumps(each))

    def _losses(self, ledger: Transaction) -> Iterator[_Loss]:
        decided = {key: each for key, each in ledger.last_policy().items() if key in _OPT_OUTS}
        last = json.loads(ledger.fact("policy") or "null") or {"rules": decided, "beginnings": []}
        # Two policies that share a ledger lose the same things at every turn.
        takes_turns = self._source not in (None, last.get("file"))
        yield from self._lost_rules(last["rules"], last["beginnings"], takes_turns)
        if self.file and self._is_cut_off(last["beginnings"]) and last["groups"] != self._groups:
            what = f"{self.file} seems to be cut off, and its groups differ from those in force."
            yield _Loss(
                what, f"Restore the file. {APPROVE}.", takes_turns and ["groups", self._groups]
            )
        files = {rule.file for rule in self.lists}
        replaced = {rule["file"] for rule in last["rules"].get("suppress", ())} - files
        yield from self._shrunken_lists(ledger, replaced, takes_turns)

    def _shrunken_lists(
        self, ledger: Transaction, replaced: Set[str] = frozenset(), takes_turns: bool = False
    ) -> Iterator[_Loss]:
        files = {rule.file for rule in self.lists}
        for file in sorted(replaced | {rule.file for rule in self.lists if not rule.temporary}):
            for sample in json.loads(ledger.fact(f"list {file}") or "[]"):
                if loss := self._shrinkage(file, sample):
                    yield _Loss(
                        f"{file}: {loss}, so the list seems to be emptied or half written.",
                        f"Export it again. {APPROVE}; for a list that people often leave, set "
                        "`temporary: true`.",
                        takes_turns and file in replaced and [file, sorted(files)],
                    )

    def _lost_rules(
        self, last: RulesByKey, beginnings: list[int], takes_turns: bool
    ) -> Iterator[_Loss]:
        rules, cure = self.config.policy.rules, f"Restore the rule. {APPROVE}."
        place = self.file or "The model's own policy"
        others = (("the ledger's last", last, takes_turns), ("the model's", self.models_own, True))
        for key in _OPT_OUTS:
            for whose, earlier, recurs in others:
                before = earlier.get(key, [])
                if self._covers_less(rules[key], before) and not self._clears(key):
                    yield _Loss(
                        f"{place} lacks a rule under `{key}` that {whose} policy has, so customers "
                        "who opted out would be contacted.",
                        cure,
                        recurs and [whose, key, _scopes(before), _scopes(rules[key])],
                    )
        if self._is_cut_off(beginnings):
            cause = "seems to be cut off" if self.file else "applies when no --config is given"
            for key, in_force in last.items():
                if lost := [rule for rule in in_force if rule not in rules[key]]:
                    yield _Loss(
                        f"{place} {cause}, and lacks a rule under `{key}` that was in force.",
                        cure,
                        takes_turns and [key, _scopes(lost)],
                    )

    def _is_cut_off(self, beginnings: list[int]) -> bool:
        whole_lines = self.text[: self.text.rfind("\n") + 1]
        return _beginnings(whole_lines)[-1] in beginnings and bool(whole_lines or not self.text)

    def _clears(self, key: str) -> bool:
        """The file itself must say so: one with no `policy` gets every key from the model."""
        content = yaml.load(self.text, yaml.BaseLoader) or {}
        return content.get("policy", {}).get(key) == []

    def _actions(self, scopes: Iterable[Iterable[str]]) -> set[str]:
        """A ranker has no catalogue, and "" stands for the items that no rule names."""
        named = {name for scope in scopes for name in scope}
        return self.config.actions.keys() - {self.config.default_action} or named | {""}

    def _covers_less(self, rules: list[Any], earlier: list[Any]) -> bool:
        now, before = ([*map(_scope, some)] for some in (rules, earlier))
        return any(
            sum(rule.covers(*send) for rule in now) < sum(rule.covers(*send) for rule in before)
            for scope in before
            for send in self._sends(scope, [*now, *before])
        )

    def _sends(self, scope: ActionRule, rules: list[ActionRule]) -> Iterator[tuple[str, Any]]:
        """Each action of the catalogue that it covers, with each choice of the values it names."""
        for action in self._actions(rule.actions for rule in rules):
            own = self.config.actions[action].parts if action in self.config.actions else {}
            kept = ([v for v in some if v in own.get(p, ())] for p, some in scope.parts.items())
            if action in scope.actions or not scope.actions:
                yield from (
                    (action, dict(zip(scope.parts, v, strict=True))) for v in product(*kept)
                )

    def _shrinkage(self, file: str, earlier: dict[str, Any]) -> str | None:
        """An entry is not lost while lasting lists close the same actions to it."""
        sample = np.array([*earlier["hashes"], *earlier["tail"]], np.uint32)
        held = {
            rule: np.isin(sample, each.hashes) & (not rule.temporary)
            for rule, each in self.lists.items()
        }
        found, scope = np.ones(len(sample), bool), _scope(earlier)
        # Lists that name values are held to the values that they name.
        for send in (send for by in (scope, *held) for send in self._sends(by, [scope, *held])):
            if scope.covers(*send) and (
                some := [held[rule] for rule in held if rule.covers(*send)]
            ):
                found &= np.any(some, 0)
        body, tail = np.split(found, [len(earlier["hashes"])])
        size, lost = earlier["size"], 1 - body.mean()
        if round(lost * size) > max(_COME_BACK * size, 1):
            return f"{lost:.0%} of the {counted(size, 'id')} that it held are gone"
        sizes = [len(each.forms) for rule, each in self.lists.items() if rule.file == file]
        # New entries at the top can make up for those that were cut from the end.
        if not tail[-1] and ((~tail).sum() > 1 or max(sizes, default=0) <= size):
            return f"it has lost the last of its {counted(size, 'id')}"
        return None


def _refuse(losses: Iterable[_Loss], ledger: Transaction) -> None:
    for loss in losses:
        if not (loss.recurs and ledger.fact(loss.approval)):
            raise InputError(f"{loss.what} {loss.cure}")


def _scope(rule: Mapping[str, Any]) -> ActionRule:
    return ActionRule(actions=rule.get("actions", ()), parts=rule.get("parts", {}))


def _scopes(rules: Iterable[Mapping[str, Any]]) -> list[Any]:
    """What each rule covers. Its other keys may change from run to run, as a dated file does."""
    return [_scope(rule).model_dump() for rule in rules]


def _beginnings(text: str) -> list[int]:
    """Checksums of its first 0, 1, 2... lines. The text itself may hold secrets."""
    # A weak password could be found from its line's checksum.
    lines = re.sub(r"(?<=database:).*", "", text).encode().splitlines(keepends=True)
    return list(accumulate(lines, lambda so_far, line: crc32(line, so_far), initial=0))
