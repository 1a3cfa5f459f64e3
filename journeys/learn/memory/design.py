"""The columns in which responses are regressed: of the customer, of the action, and their pairs."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from journeys.data.encoder import Encoder, blocks

_KNOTS = (0.25, 0.6, 0.9)  # quantiles, at which a feature's effect may bend
_MOST_COLUMNS = 250
_MOST_PAIRS = 2_000  # the fit takes their cube
_MOST_OWN_SLOPES = 24  # actions
_MOST_MULTIPLIED, _MOST_PRODUCTS = 100, 12
_CLEAR = 4.5  # standard errors: of a thousand pairs, none should pass by luck


@dataclass(frozen=True)
class CustomerColumns:
    """A 1, and then some of the encoder's inputs and their hinges, scaled; and a few products."""

    encoder: Encoder
    inputs: np.ndarray  # [I] among the encoder's
    source: np.ndarray  # [D - 1] each column's place among `inputs`
    floor: np.ndarray  # [D - 1] -inf, or a hinge's knot
    centre: np.ndarray
    scale: np.ndarray
    products: np.ndarray  # [Q, 2] pairs of those columns, whose products come last

    @classmethod
    def fit(cls, encoder: Encoder, values: np.ndarray, read: np.ndarray, bent: np.ndarray) -> Self:
        """`read` and `bent` mark features. With too many columns, rare categories go first."""
        inputs = np.flatnonzero(read[encoder.owners])
        encoded, owners = encoder.by_input(values, inputs).T, encoder.owners[inputs]
        is_number, spread = owners < len(encoder.numbers), encoded.std(0)
        pairs = [(at, -np.inf) for at in np.flatnonzero(is_number & (spread > 1e-6))]
        for at in np.flatnonzero(bent[owners]):
            knots = np.unique(np.quantile(encoded[:, at], _KNOTS, method="lower"))
            inner = (knots > encoded[:, at].min() + 0.05 * spread[at]) & (
                knots < encoded[:, at].max()
            )
            pairs += [(at, knot) for knot in knots[inner]]
        levels = np.flatnonzero(~is_number & (spread > 1e-6))
        pairs += [(at, -np.inf) for at in levels[np.argsort(-spread[levels], kind="stable")]]
        source = np.array([at for at, _ in pairs[:_MOST_COLUMNS]], int)
        floor = np.array([knot for _, knot in pairs[:_MOST_COLUMNS]], np.float32)
        centre = np.maximum(encoded[:, source], floor).mean(0)
        scale = np.where(is_number, spread, 1)[source]
        return cls(encoder, inputs, source, floor, centre, scale, np.empty((0, 2), int))

    def with_products(
        self, values: np.ndarray, among: np.ndarray, action: np.ndarray, reward: np.ndarray
    ) -> Self:
        """Of the marked features, the pairs that clearly matter together under some action."""
        owners = self.features[:, 0]
        is_plain = np.append(False, np.isinf(self.floor)) & among[owners]
        plain = np.flatnonzero(is_plain)[:_MOST_MULTIPLIED]
        columns, z = self.of(values)[:, np.append(0, plain)], np.zeros((len(plain), len(plain)))
        for each in np.unique(action):
            x, y = columns[action == each].astype(float), reward[action == each]
            error = y - x @ np.linalg.lstsq(x, y)[0]
            weighted = x[:, 1:] * error[:, None]
            variance = (weighted**2).T @ x[:, 1:] ** 2 + (1e-6 * np.abs(reward).max()) ** 2 + 1e-300
            z = np.maximum(z, np.abs(weighted.T @ x[:, 1:]) / np.sqrt(variance))
        first, second = np.nonzero((z > _CLEAR) & (owners[plain, None] < owners[plain]))
        best = np.argsort(-z[first, second], kind="stable")[:_MOST_PRODUCTS]
        return replace(self, products=plain[np.column_stack([first, second])[best]])

    @property
    def features(self) -> np.ndarray:
        """Each column's two features, which differ only in a product; -1 for the first. [D, 2]"""
        owners = np.append(-1, self.encoder.owners[self.inputs[self.source]])
        return np.vstack([np.column_stack([owners, owners]), owners[self.products]])

    def of(self, values: np.ndarray) -> np.ndarray:
        """[N, features] -> [N, D]"""
        columns = np.ones((len(values), 1 + len(self.source)), np.float32)
        for rows in blocks(len(values)):
            encoded = self.encoder.by_input(values[rows], self.inputs)[self.source].T
            columns[rows, 1:] = (np.maximum(encoded, self.floor) - self.centre) / self.scale
        return np.hstack([columns, columns[:, self.products].prod(2)])


class Terms(NamedTuple):
    """P coefficients, each of a customer's column times a trait of the action."""

    column: np.ndarray  # [P]
    trait: np.ndarray  # [A, P] its value for each action
    is_own: np.ndarray  # [P] one action's own intercept

    def take(self, kept: np.ndarray) -> "Terms":
        return Terms(self.column[kept], self.trait[:, kept], self.is_own[kept])


def terms_of(attributes: np.ndarray, default: int, columns: int, shared: int) -> Terms:
    """The traits are 1, being a contact, each attribute, and being an action that no attribute
    tells apart. After the first `columns` come `shared` more, which only the first two multiply.
    """
    actions = len(attributes)
    own, is_contact = np.eye(actions), np.arange(actions) != default
    described = np.column_stack([is_contact, attributes])
    _, kind, alike = np.unique(described, axis=0, return_inverse=True, return_counts=True)
    unlike = own[:, alike[kind] > 1]
    traits = np.column_stack([np.ones(actions), described, unlike[:, :_MOST_OWN_SLOPES]])
    slopes = min(columns, 1 + _MOST_PAIRS // traits.shape[1])
    pairs = [
        (column, trait)
        for trait in range(traits.shape[1])
        for column in range(columns + shared if trait < 2 else slopes)
        if column or trait <= described.shape[1]
    ]
    column, trait = np.array(pairs).T
    return Terms(
        np.append(column, np.zeros(actions, int)),
        np.hstack([traits[:, trait], own]),
        np.arange(len(column) + actions) >= len(column),
    )
