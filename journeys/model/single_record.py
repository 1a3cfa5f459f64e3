"""The action for one plain record, in a few microseconds.

It answers only where it is sure to agree with `Scorer.score`, and leaves the rest to that.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from math import asinh, hypot, inf
from operator import itemgetter
from struct import Struct
from typing import Any

import numpy as np
from numpy import add, minimum, multiply, tanh

from journeys.config import Range
from journeys.decisions.eligibility import acceptance
from journeys.decisions.encoder import CategoryCode
from journeys.decisions.parts import Catalogue
from journeys.io.names import LARGEST_NUMBER, text_form
from journeys.model.estimate import Choice, choose_with_parts
from journeys.model.network import Network
from journeys.model.trained import Model

_NUMBERS = frozenset({float, int, bool, np.float64, np.int64})
_NEAR_TIE = 2e-5  # of a value; the same sums in another order differ by far less
_REMEMBERED = 4_096  # values of each category, and of each rule's column


class NeedsFullPath(Exception):
    pass


UNSURE = (NeedsFullPath, KeyError, TypeError, OverflowError)


class Shortcut:
    def __init__(self, model: Model) -> None:
        config, encoder, self._catalogue = model.config, model.encoder, Catalogue(model.config)
        network = model.network if model.network is model.estimator else None
        self._config, self._estimator = config, model.estimator
        self._network = None if self._catalogue.parts else network  # one maximum picks no parts
        owners = np.append(encoder.owners, -1)  # with no feature, the one input has no owner
        self._inputs = network.read_inputs if network else np.arange(len(encoder.owners))
        read = set(owners[self._inputs].tolist())
        self._is_whole = np.isin(encoder.owners, list(read)).sum() == len(self._inputs)
        self._width, self._columns = max(len(encoder.owners), 1), frozenset(config.state_columns)
        self._numbers = [
            (code.name, code.low, code.high, code.centre, 0.5 / code.spread, code.flags_missing)
            for feature, code in enumerate(encoder.numbers)
            if feature in read
        ]
        names = config.features.all_numbers
        self._all_numbers = itemgetter(*names, names[0]) if names else lambda _: ()
        self._unread = [
            c.name for at, c in enumerate(encoder.categories, len(names)) if at not in read
        ]
        self._categories = [
            (code.name, _remembering(partial(_encoded, code)))
            for feature, code in enumerate(encoder.categories, len(encoder.numbers))
            if feature in read
        ]
        self._ranges, self._lists = [], []
        for position, action in enumerate(self._catalogue.settings):
            for column, rule in action.eligible.items():
                if isinstance(rule, Range):
                    self._ranges.append((position, column, *rule.bounds))
                else:
                    accepts = acceptance(column, rule, config)
                    self._lists.append(
                        (position, column, _remembering(lambda v, f=accepts: f(_text(v))))
                    )
        self._none_running = dict.fromkeys(config.features.running, 0.0)
        self._may_list_actions = bool(config.data.allowed)
        self._is_whole &= config.data.allowed not in self._columns  # or no extra key would show it
        self._unvalued = np.flatnonzero(~network.supported).tolist() if network else []
        self._rounding = rounding(network) if network else 0.0
        self._idle: list[OneRow] = []  # a thread takes one out while it uses it

    def best(self, record: Mapping[str, Any]) -> int:
        """Raises one of UNSURE where the record needs the full reader."""
        inputs, closed = self._read(record)
        if self._network:
            try:
                forward = self._idle.pop()
            except IndexError:
                forward = OneRow(self._network)
            assured = forward.assured(inputs)
            self._idle.append(forward)
            for action in closed:
                assured[action] = -inf
            action = assured.index(first := max(assured))
            assured[action] = -inf
            if first - max(assured) > _NEAR_TIE * abs(first) + self._rounding:
                return action
        return int(self._as_in_a_batch(inputs, closed)[0].action[0])

    def in_full(self, record: Mapping[str, Any]) -> tuple[Choice, np.ndarray]:
        """The choice with its options. It raises as `best` does."""
        return self._as_in_a_batch(*self._read(record))

    def _read(self, record: Mapping[str, Any]) -> tuple[list[float], list[int]]:
        """The read inputs, and the columns that are closed."""
        if not self._is_whole or (self._may_list_actions and len(record) > len(self._columns)):
            raise NeedsFullPath
        if self._none_running:
            if any(record.get(name, 0) != 0 for name in self._none_running):
                raise NeedsFullPath
            record = {**record, **self._none_running}
        for name in self._unread:
            if name not in record:
                raise NeedsFullPath
        try:  # one call checks that all are numbers, in range, and there
            is_plain = hypot(*self._all_numbers(record)) <= LARGEST_NUMBER
        except TypeError:
            is_plain = False
        if not is_plain:
            for name in self._config.features.all_numbers:
                _is_known(record[name])
        inputs = []
        for name, low, high, centre, scale, flags_missing in self._numbers:
            if is_plain or _is_known(record[name]):
                value = float(record[name])
                value = low if value < low else high if value > high else value
                inputs.append(2 * asinh((value - centre) * scale))
                if flags_missing:
                    inputs.append(0.0)
            else:
                inputs += (0.0, 1.0) if flags_missing else (0.0,)
        for name, encoded in self._categories:
            inputs += encoded(record[name])
        return inputs, self._closed(record) if self._ranges or self._lists else self._unvalued

    def _as_in_a_batch(self, read: list[float], closed: list[int]) -> tuple[Choice, np.ndarray]:
        inputs = np.zeros((1, self._width), np.float32)
        inputs[0, self._inputs] = read
        allowed = np.ones((1, self._catalogue.width), bool)
        allowed[0, closed] = False
        return choose_with_parts(self._estimator.estimate(inputs), allowed, self._catalogue)

    def _closed(self, record: Mapping[str, Any]) -> list[int]:
        closed = self._unvalued.copy()
        for action, column, accepts in self._lists:
            if not accepts(record[column]):
                closed.append(action)
        for action, column, low, high in self._ranges:
            if not (_is_known(value := record[column]) and low <= value <= high):
                closed.append(action)
        return closed


def _encoded(code: CategoryCode, value: object) -> list[float]:
    position = code.lookup.find(_text(value))
    if position < 0 and code.has_padded_levels:
        raise NeedsFullPath
    return code.by_level[:, position].tolist()


def _text(value: object) -> str:
    if isinstance(value, bytes):
        raise NeedsFullPath
    return text_form(value)


def _is_known(value: Any) -> bool:
    """True for a plain number, and False for a plainly missing one."""
    if type(value) in _NUMBERS and -LARGEST_NUMBER <= value <= LARGEST_NUMBER:
        return True
    if value is None or (type(value) in _NUMBERS and value != value):
        return False
    raise NeedsFullPath


def _remembering(read: Callable[..., Any]) -> Callable[[Any], Any]:
    return lru_cache(_REMEMBERED, typed=True)(read)


class OneRow:
    """The DQN's forward pass for one record, where each call to NumPy costs more than its sums.

    It is all in float32, and in arrays that it reuses: so for one thread at a time.
    """

    def __init__(self, network: Network) -> None:
        *hidden, last = network.folded
        q, penalty = np.split(last, 2)
        self._inputs = np.ones(len(network.read_inputs) + 1, np.float32)
        self._pack = Struct(f"{len(network.read_inputs)}f").pack_into
        self._bytes = self._inputs.data
        # NumPy is slower where an output is also an input, so each step has an array of its own.
        self._hidden = [(layer.dot, [*np.empty((4, len(layer)), np.float32)]) for layer in hidden]
        self._last, self._outputs = np.vstack([q, q - penalty]).dot, np.empty(len(last), np.float32)
        self._q, self._penalised = np.split(self._outputs, 2)

    def assured(self, inputs: list[float]) -> list[float]:
        """The read inputs -> each action's q, less its penalty where that is above 0."""
        self._pack(self._bytes, 0, *inputs)
        state = self._inputs
        for dot, (half, bent, product, silu) in self._hidden:
            dot(state, half)
            state = add(multiply(tanh(half, bent), half, product), half, silu)
        self._last(state, self._outputs)
        return minimum(self._q, self._penalised).tolist()


def rounding(network: Network) -> float:
    """A generous bound on what float32 loses where the last layer's terms cancel."""
    return 2e-6 * float(np.abs(network.weights[-1]).sum(0).max())
