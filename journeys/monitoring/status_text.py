"""A status in plain words, for the terminal and the report alike."""

from collections.abc import Iterator

from journeys.errors import amount, between, counted, quoted
from journeys.monitoring.forecast import QUARTER, LiftForecast
from journeys.monitoring.status import Status, shown

_SHOWN_STATES = 8
_SHOWN_VALUES = 4


def opening(status: Status) -> str:
    if not status.lift:
        return "No lift has been measured yet."
    return {
        "better": "The programme earns more than the holdout.",
        "worse": "The programme earns less than the holdout.",
        "inconclusive": "So far the programme cannot be told from the holdout.",
    }[status.verdict]


def details(status: Status) -> Iterator[str]:
    for name, lift in (("the holdout", status.lift), ("business as usual", status.lift_over_usual)):
        if lift:
            yield (
                f"Over {name}: {amount(lift.estimate, '+')} profit a customer so far (95% interval "
                f"{amount(lift.low, '+')} to {amount(lift.high, '+')}, valid over all looks)."
            )
    by_group = {"the holdout": status.metrics, "business as usual": status.metrics_over_usual}
    for name, metrics in by_group.items():
        for metric, lift in metrics.items():
            if lift:
                yield (
                    f"Over {name}, in {quoted(metric)}: {amount(lift.estimate, '+')} a customer so "
                    f"far ({between(lift.low, lift.high)})."
                )
    if effect := status.send_effect:
        yield (
            f"Where chance decided, a send earned {amount(effect.estimate, '+')} over the default "
            f"action ({between(effect.low, effect.high)}), within its own window. That leaves out "
            "what it does to later ones."
        )
    if status.forecast and status.verdict == "inconclusive":
        yield from outlook(status.forecast, "more week")
    yield (
        f"As of {status.at}, {counted(status.decisions, 'decision')} of "
        f"{counted(status.customers, 'customer')} have matured, and {status.waiting:,} are waiting."
        + (f" The choices now come from {status.serving}." if status.serving else "")
    )
    if status.since:
        yield f"The ledger was pruned, so these figures start at {status.since}."
    if (sends := status.delivery) and any(sends[1:]):
        yield (
            f"Of {counted(sends.decided, 'send')} decided, {sends.handed_over:,} were handed over "
            f"and {sends.withheld:,} withheld. Reported as delivered: {sends.delivered:,}; as not "
            f"delivered: {sends.undelivered:,}."
        )
    for part, shares in status.share_by_part.items():
        latest = sorted(
            ((each[-1], value) for value, each in shares.items() if each[-1]), reverse=True
        )
        if most := [f"{quoted(value)} {share:.0%}" for share, value in latest[:_SHOWN_VALUES]]:
            yield f"Most sent in the last period, by {part}: {', '.join(most)}."
    if status.ready:
        yield "Ready to roll out: the Q values and the lift have both levelled off."
    else:
        yield f"Not ready to roll out. {' '.join(status.not_ready_because)}"


def outlook(forecast: LiftForecast, week: str = "week") -> Iterator[str]:
    def size(profit: float | None, share: float | None) -> str:
        money = f"{amount(profit)} a customer every {forecast.period_days:g} days"
        if share is None:
            return money
        part = f"{percent(share)} of profit"
        return part if profit is None else f"{part} ({money})"

    def wait(weeks: int | None) -> str:
        if weeks is None:
            return "take over a year to show"
        return f"show in {counted(weeks, week)}" if weeks else "have shown by now"

    yield (
        f"With a holdout of {percent(forecast.holdout)}, a lift of "
        f"{size(forecast.lift, forecast.share)} would probably {wait(forecast.weeks)}. This "
        f"assumes that {forecast.assumes}."
    )
    for holdout, weeks, *smallest in forecast.holdouts:
        if holdout == forecast.advised_holdout != forecast.holdout:
            yield (
                f"To know sooner, set `policy.holdout` to {holdout:g}, and forgo the lift on those "
                f"customers. It would then {wait(weeks)}."
            )
        if holdout in (forecast.holdout, forecast.advised_holdout) and any(smallest):
            yield (
                f"At {percent(holdout)}, the smallest lift that would show in "
                f"{counted(QUARTER, week)} is {size(*smallest)}."
            )


def percent(share: float) -> str:
    return f"{share:,.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def warnings(status: Status) -> Iterator[str]:
    for moment, action, outcome, change in status.response_drift:
        what = "reward" if outcome == "reward" else "chance of ending"
        yield (
            f"Drift in response: from {shown(moment)[:10]}, similar customers' {what} after "
            f"{quoted(action)} changed by {amount(change, '+')}."
        )
    for feature, index in status.feature_drift:
        yield f"Drift in features: {quoted(feature)} has shifted (stability index {index:.2f})."
    for size in status.groups:
        if size.is_off:
            yield (
                f"The {size.pathway} group is {size.share:.1%} of customers, and {size.asked:.1%} "
                "was asked. Check that the customer list is not filtered by group or by outcome."
            )
    for state in status.held_states[:_SHOWN_STATES]:
        yield f"Held back as {state['why']}: {state['name']} ({state['share']:.1%} of decisions)."
    if (more := len(status.held_states) - _SHOWN_STATES) > 0:
        yield f"Held back too: {counted(more, 'more state')}."
    if status.delivery and (unknown := status.delivery.unknown):
        yield f"It is unknown whether the destination took {counted(unknown, 'send')}."
    yield from status.notes
