"""A regression's terms: each action's own intercept, then C products times T traits of the action.

Rows of one action share their traits, so one Gram matrix for each action serves all P terms.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

EVERYONE, CONTACT, ATTRIBUTE, ACTION = range(4)
_MOST_OWN_SLOPES = 32  # actions, the commonest first
_FEW_VALUES = 8
_FIRMER = 1 + 1e-9  # on the diagonal, against rounding


class Traits(NamedTuple):
    """1, being a contact, each attribute, and being an action that no attribute tells apart."""

    table: np.ndarray  # [A, T]
    family: np.ndarray  # [T] which of those four
    block: np.ndarray  # [T] shared by the levels of one attribute
    parts: tuple[tuple[int, "Traits"], ...] = ()  # each one's first column, and its options' traits

    @classmethod
    def of(cls, attributes: np.ndarray, default: int, counts: np.ndarray) -> Self:
        """From the attributes' columns [A, K], and how often each action was logged [A]."""
        # A number with few values, such as a discount, may not act in a straight line.
        values = [(column[:, None], np.unique(column)) for column in attributes.T]
        levels = [column == each[1:] for column, each in values if 2 < len(each) <= _FEW_VALUES]
        actions = np.arange(len(attributes))
        described = np.column_stack([actions != default, attributes, *levels])
        _, kind, alike = np.unique(described, axis=0, return_inverse=True, return_counts=True)
        unlike = actions[alike[kind] > 1]
        unlike = unlike[np.argsort(-counts[unlike], kind="stable")[:_MOST_OWN_SLOPES]]
        table = np.column_stack([np.ones(len(actions)), described, actions[:, None] == unlike])
        sizes = [1, 1, described.shape[1] - 1, len(unlike)]
        block = np.zeros(table.shape[1], int)
        for trait in range(1, len(block)):  # levels follow each other, and no action has two
            earlier = table[:, :trait][:, block[:trait] == block[trait - 1]]
            block[trait] = block[trait - 1] + earlier[table[:, trait] != 0].any()
        return cls(table, np.repeat([EVERYONE, CONTACT, ATTRIBUTE, ACTION], sizes), block)

    def with_options(self, action: np.ndarray, options: np.ndarray) -> np.ndarray:
        """The action's traits, and then its options'. [n], [n, parts] -> [n, traits]"""
        traits = [self.table[action]]
        for (first, part), option in zip(self.parts, options.T, strict=True):
            traits.append(part.table[(option - first).clip(0), 1:] * (option[:, None] >= 0))
        return np.hstack(traits, dtype=np.float32)

    def slopes(self, by_term: np.ndarray) -> np.ndarray:
        """All but the own intercepts. [P, ...] -> [C, T, ...]"""
        return by_term[len(self.table) :].reshape(-1, len(self.family), *by_term.shape[1:])

    def by_action(self, coefficients: np.ndarray) -> np.ndarray:
        """[P, ...] -> [A, C, ...]"""
        table = np.tensordot(self.table, self.slopes(coefficients), (1, 1))
        table[:, 0] += coefficients[: len(table)]
        return table

    def by_term(self, sums: np.ndarray, power: int = 1) -> np.ndarray:
        """The transpose of `by_action`. [A, C, ...] -> [P, ...]"""
        slopes = np.tensordot(self.table**power, sums, (0, 0))
        return np.concatenate([sums[:, 0], *slopes.swapaxes(0, 1)])


@dataclass(frozen=True)
class Hessian:
    """Of the loss in the terms, with the dates' effects left free (a Schur complement)."""

    traits: Traits
    gram: np.ndarray  # [A, C, C]
    with_dates: np.ndarray  # [P, dates]
    of_dates: np.ndarray  # [dates], with their prior

    def diagonal(self) -> np.ndarray:
        whole = self.traits.by_term(self.gram.diagonal(0, 1, 2), 2)
        return np.asarray(_FIRMER * whole - self.with_dates**2 @ (1 / self.of_dates))

    def columns(self, terms: np.ndarray) -> np.ndarray:
        """For K terms in rising order. [K] -> [P, K]"""
        actions, table = len(self.gram), self.traits.table
        own = terms[terms < actions]
        product, trait = np.divmod(terms[len(own) :] - actions, table.shape[1])
        of_own = np.vstack([
            np.eye(actions)[:, own] * self.gram[own, 0, 0],
            *(self.gram[own, 0].T[:, None] * table[own].T),
        ])  # fmt: skip
        of_slopes = self.traits.by_term(self.gram[:, :, product] * table[:, None, trait])
        whole = np.hstack([of_own, of_slopes])
        whole[terms, np.arange(len(terms))] *= _FIRMER
        return np.asarray(whole - self.with_dates @ (self.with_dates[terms] / self.of_dates).T)
