"""How often weekly looks at a programme claim a lift in `placebo`, where there is none."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from journeys import Decider, Outcome, start
from journeys.config import DAY
from journeys.monitoring.groups import lifts
from journeys.monitoring.matured import read_matured
from journeys.worlds.placebo import Placebo
from journeys.worlds.simulate import as_frame


def looks(seed, customers, weeks, folder):
    """The lift that `status` gives in each week. No action works, so nothing is learned."""
    world, rng = Placebo(), np.random.default_rng(seed)
    config = {
        "data": {"customer": "id", "outcome_window": "7d"},
        "actions": {name: {} for name in world.actions},
        "default_action": "none",
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(config))
    people, here = world.start(customers, rng), np.ones(customers, bool)
    listed = as_frame(world, people).assign(id=seed * customers + np.arange(customers))
    start(folder / "job.yaml", listed, folder / "model")
    with Decider(folder / "model", folder / "ledger.db") as decider:
        for monday in pd.date_range("2026-01-05", periods=weeks, freq="7D"):
            plan = decider.plan(listed[here], monday).decisions
            action = np.zeros(customers, int)
            action[here] = pd.Index(world.actions).get_indexer(plan.action)
            people, reward, left = world.respond(people, action, rng)
            rows = zip(plan.decision_id, reward[here], left[here], strict=True)
            decider.ledger.add_outcomes(
                Outcome(id_, paid, id_, ended=ended) for id_, paid, ended in rows if paid or ended
            )
            here &= ~left
        matured = read_matured(decider.ledger, 2**61 // 1000, 7 * DAY)
        policies = {key: each.policy for key, each in decider.ledger.configs().items()}
    return [
        lifts(replace(matured, rows=matured.rows[matured.period <= week]), policies)["holdout"]
        for week in range(weeks)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--customers", type=int, default=1_000)
    parser.add_argument("--weeks", type=int, default=26)
    options = parser.parse_args()
    gains = losses = 0
    for seed in range(options.runs):
        with tempfile.TemporaryDirectory() as folder:
            seen = looks(seed, options.customers, options.weeks, Path(folder))
        gains += any(lift.low > 0 for lift in seen)
        losses += any(lift.high < 0 for lift in seen)
    print(f"Of {options.runs} runs, {gains} ever claimed a lift and {losses} a loss.")


if __name__ == "__main__":
    main()
