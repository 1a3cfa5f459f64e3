"""`journeys prune`: how far back the ledger is still needed."""

import math

from journeys.config import Config, microseconds
from journeys.config.contact_policy import contact_policy_of
from journeys.errors import InputError
from journeys.io.moments import now
from journeys.monitoring.matured import outcome_window
from journeys.programme.ledger_table import FORGOTTEN
from journeys.serving.ledger import Ledger


def needed_from(ledger: Ledger, keep: int | None) -> int | None:
    """Counted back from the newest decision that has matured. None if nothing is older."""
    config, lessons = ledger.last_config(), ledger.lessons()
    cure = "Run `journeys learn` first, with `outcome_window` under `data`."
    window = lessons[-1]["window"] if lessons else outcome_window(config, cure)
    for_rules = _rules_reach(config)
    if keep is None:
        keep = max(round(-math.log2(FORGOTTEN) * microseconds(config.half_life)), for_rules)
    elif keep < for_rules:
        days = math.ceil(for_rules / microseconds("1d"))
        raise InputError(f"--keep: the rules look back {days} days. Give at least {days}d.")
    with ledger.writing() as transaction:
        newest = transaction.plans.latest_decision(now() - window)
        if newest is None or transaction.plans.latest_decision(newest - keep - 1) is None:
            return transaction.pruned_before()  # so that a run that was stopped is finished
    return newest - keep


def _rules_reach(config: Config) -> int:
    policy, schedule = config.policy, config.data.schedule
    delay = microseconds(schedule.send_within) if schedule else 0
    reach = max(config.reach, shared.reach if (shared := contact_policy_of(config)) else 0)
    return max([reach + delay, *(microseconds(each.per) for each in policy.budgets)])
