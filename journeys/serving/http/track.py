"""Events in the form of Segment's HTTP Tracking API, as outcomes."""

import math
from collections.abc import Mapping
from typing import Any

from journeys.config import Data
from journeys.config.events import Money
from journeys.errors import InputError, quoted
from journeys.events.kinds import kind_form
from journeys.io.moments import as_datetime, now
from journeys.io.nested import flattened
from journeys.io.numbers import parse_number
from journeys.serving.ledger import Outcome, Transaction

# In Segment's e-commerce spec these carry `revenue` too, and are no sale.
_SIGNS = {"order refunded": -1, "order cancelled": 0, "order updated": 0, "checkout started": 0}
_DELIVERED = {"email delivered": True, "email bounced": False, "push notification bounced": False}
_TIMES = ("timestamp", "originalTimestamp", "receivedAt")


def outcome_of(message: Mapping[str, Any], data: Data, ledger: Transaction) -> Outcome | None:
    """None for a message that says nothing of a known customer's reward, ending or delivery."""
    properties = message.get("properties") or {}
    if message.get("type", "track") != "track":
        return None
    if not isinstance(message.get("event"), str) or not isinstance(properties, dict):
        raise InputError("event: give its name as text, and any `properties` as an object.")
    customer, decision = _id(message, "userId"), _id(properties, "decision_id")
    if not (customer or decision):
        return None
    event = _TrackedEvent(message, data, ledger)
    reward, metrics = event.reward(), event.metrics()
    ended = _flag(properties, "ended") or event.kind in map(kind_form, data.endings)
    delivered = _flag(properties, "delivered")
    if delivered is None and decision:  # else it may be of a message that we did not plan
        delivered = _DELIVERED.get(event.kind)
    if reward is None and delivered is None and not (ended or any(metrics.values())):
        return None
    if not (id_ := _id(message, "messageId")):
        raise InputError("messageId: this is absent. Add it, so that a repeat counts once.")
    time = next(filter(None, map(message.get, _TIMES)), None) or as_datetime(now())
    return Outcome(id_, reward or 0.0, decision, customer, time, ended, None, delivered, metrics)


class _TrackedEvent:
    def __init__(self, message: Mapping[str, Any], data: Data, ledger: Transaction) -> None:
        self._name, self.kind = message["event"], kind_form(message["event"])
        self._fields = {**flattened(message), **flattened(message.get("properties") or {})}
        self._data, self._ledger = data, ledger

    def reward(self) -> float | None:
        """A model from an event log knows what each kind is worth, in the units that it learned."""
        data = self._data
        if (given := self._number("reward")) is not None:
            return given
        earned, cost, refund = map(self._worth, (data.rewards, data.costs, data.refunds))
        if (earned, cost, refund) != (None, None, None):
            return (earned or 0) - (cost or 0) - abs(refund or 0)
        sign = _SIGNS.get(self.kind, 1)
        if not sign or (revenue := self._number("revenue")) is None:
            return None
        if data.events:
            raise InputError(
                f"event: {quoted(self._name)} has `revenue`, and the model's `data.rewards` does "
                "not name it. Rename the event, or give it a property `reward`."
            )
        return self._converted(-abs(revenue) if sign < 0 else revenue)

    def metrics(self) -> dict[str, float]:
        data = self._data
        given = {name: self._number(name) or 0.0 for name in data.metrics if name != "reward"}
        by_kind = {name: self._worth(each, False) for name, each in data.metric_events.items()}
        return given | {name: value for name, value in by_kind.items() if value}

    def _worth(self, kinds: Mapping[str, Money], is_money: bool = True) -> float | None:
        money = next((each for name, each in kinds.items() if kind_form(name) == self.kind), None)
        if money is None:
            return None
        if money.once:
            raise InputError(
                f"event: `once` cannot be applied to a lone {quoted(self._name)}. Post it to "
                "/outcomes, with the decision's id as its `outcome_id`."
            )
        if not isinstance(money.amount, str):
            return money.amount * money.times
        if (amount := self._number(money.amount)) is None and self._data.blank_rewards != "zero":
            raise InputError(f"properties: {quoted(money.amount)} is absent. Add the amount.")
        amount = (amount or 0.0) * money.times
        return self._converted(amount) if is_money else amount

    def _number(self, name: str) -> float | None:
        if (value := self._fields.get(name)) in (None, ""):
            return None
        number = math.inf if "," in (text := str(value)) else parse_number(text, "point")
        if not math.isfinite(number):
            raise InputError(f"properties: {quoted(name)} is {quoted(value)}. Send a plain number.")
        return number

    def _converted(self, amount: float) -> float:
        """With no rates, the ledger's first currency is the only one."""
        rates, code = self._data.currencies, str(self._fields.get("currency") or "").strip().upper()
        if not amount or not code or rates == "converted":
            return amount
        if not (len(code) == 3 and code.isascii() and code.isalpha()):
            raise InputError(f"properties: the currency {quoted(code)} is no code such as EUR.")
        if not isinstance(rates, dict):
            self._ledger.set_fact("currency", first := self._ledger.fact("currency") or code)
            rates = {first: 1.0}
        if not (rate := {name.upper(): each for name, each in rates.items()}.get(code)):
            raise InputError(
                f"properties: {quoted(code)} cannot be added to the ledger's other amounts. Give "
                "its rate in `data.currencies`, or send the converted amount as `reward`."
            )
        return amount * rate


def _id(fields: Mapping[str, Any], name: str) -> str | None:
    if (value := fields.get(name)) in (None, ""):
        return None
    if type(value) not in (str, int):
        raise InputError(f"{name}: give a text or a whole number.")
    return str(value)


def _flag(properties: Mapping[str, Any], name: str) -> bool | None:
    if (value := properties.get(name)) not in (None, True, False):
        raise InputError(f"properties: give {quoted(name)} as true or false.")
    return value
