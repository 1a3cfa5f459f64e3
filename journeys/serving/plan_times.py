"""Refuses a time for a plan that looks like a slip: a retry, or a mistyped year."""

from collections.abc import Sequence

from journeys.config import DAY, Config, microseconds
from journeys.errors import InputError, quoted
from journeys.io.moments import as_text, now
from journeys.serving.hashing import planned_id
from journeys.serving.ledger import Transaction

_FAR = 3 * 366 * DAY  # from any other decision, and from today
_LEEWAY = 0.9  # clocks change, and jobs start a little early


def refuse_stray_time(moment: int, ledger: Transaction) -> None:
    if (pruned := ledger.pruned_before()) and moment < pruned:
        raise InputError(
            f"--at: the ledger was pruned of all before {as_text(pruned)}, so it cannot tell what "
            f"was sent at {as_text(moment)}. Give a later time."
        )
    if abs(moment - now()) <= _FAR:
        return
    nearest = ledger.plans.nearest_decision(moment)
    if nearest is not None and abs(moment - nearest) > _FAR:
        raise InputError(
            f"--at: {as_text(moment)} is over three years from today, and from the ledger's "
            f"nearest decision, of {as_text(nearest)}. Correct it. If that one is the slip, take "
            "it back with `journeys cancel`."
        )


def refuse_retry(
    customers: Sequence[str], moment: int, config: Config, ledger: Transaction
) -> None:
    """Others may be planned at any time, as may those to whom the near plan sent nothing."""
    is_ranking = config.learner == "ranker"
    for other in ledger.plans.within(int(_LEEWAY * _least_gap(config)), moment):
        ids = {planned_id(each, other, is_ranking): each for each in customers if other != moment}
        sent = [*ledger.find_rankings([*ids])] + [
            each
            for each, made in ledger.find([*ids]).items()
            if made.action != config.default_action
        ]
        for found in sent:
            raise InputError(
                f"--at: {quoted(ids[found])} already has a plan for {as_text(other)}, so this "
                f"looks like a retry, which would send twice. To repeat or finish that plan, give "
                f"--at {as_text(other)}. If it was never sent, run `journeys cancel`. For plans so "
                "close together, set `policy.plans_apart`, such as 1h."
            )


def _least_gap(config: Config) -> float:
    if config.policy.plans_apart:
        return microseconds(config.policy.plans_apart)
    data = config.data
    paces = filter(None, [data.outcome_window, data.schedule.every if data.schedule else None])
    return min([DAY / 2, *map(microseconds, paces)])
