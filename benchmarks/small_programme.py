"""A programme from a cold start, week by week, beside the same customers with no sends."""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import journeys
from journeys.worlds import BUILT_IN
from journeys.worlds.simulate import as_frame, trial, usual_policy

MONDAYS = pd.date_range("2026-01-05", periods=200, freq="7D")
POLICIES = {"default": {}, "epsilon": {"explore": {"epsilon": 0.1}}}
TRIED = 50_000  # simulated customers, for a policy's value


def config_for(world, policy):
    return {
        "data": {"customer": "id", "outcome_window": "7d"},
        "features": {"numbers": list(world.numbers), "categories": list(world.categories)},
        "actions": {
            name: action.model_dump(mode="json", exclude_defaults=True)
            for name, action in world.actions.items()
        },
        "default_action": next(iter(world.actions)),
        "discount": world.discount,
        "policy": POLICIES[policy],
    }


class Customers:
    def __init__(self, world, count, seed):
        self.world, self.state = world, world.start(count, np.random.default_rng(seed))
        self.here, self.profit, self.seed = np.ones(count, bool), np.zeros(count), seed

    def listed(self):
        return as_frame(self.world, self.state)[self.here].rename_axis("id").reset_index()

    def respond(self, action, week):
        rng = np.random.default_rng([self.seed, week])  # the same luck with and without sends
        self.state, reward, ended = self.world.respond(self.state, action, rng)
        self.profit += (reward - self.world.costs[action]) * self.here
        self.here = self.here & ~ended
        return reward, ended


def value(world, policy):
    return trial(world, policy, TRIED, 999, world.discount).profit.mean()


def run(name, policy, options, seed, folder):
    world, model, ledger = BUILT_IN[name](), folder / "model", folder / "ledger.db"
    names, one_hot = pd.Index(world.actions), np.eye(len(world.actions))
    real, unsent = (Customers(world, options.customers, seed) for _ in range(2))
    nothing = value(world, lambda view: one_hot[np.zeros(len(view.allowed), int)])
    found = {"usual rule": value(world, usual_policy(world)) / nothing - 1}
    journeys.start(config_for(world, policy), real.listed(), model, seed=seed)
    for week in range(1, options.weeks + 1):
        plan = journeys.plan(model, real.listed(), ledger, MONDAYS[week - 1]).to_frame()
        who, action = plan.id.to_numpy(int), np.zeros(options.customers, int)
        action[who] = names.get_indexer(plan.action)
        if week == 1:
            served = (plan.pathway == "model").to_numpy()
        reward, ended = real.respond(action, week)
        unsent.respond(0 * action, week)
        outcomes = plan[["decision_id"]].assign(reward=reward[who], ended=ended[who])
        journeys.record(outcomes.assign(outcome_id=plan.decision_id), ledger)
        journeys.learn(model, ledger, model, MONDAYS[week])
        if week in (options.weeks // 2, options.weeks):
            choose = journeys.Scorer.load(model).choose
            earned = value(world, lambda view, choose=choose: one_hot[choose(view.raw).action])
            found[f"model, week {week}"] = earned / nothing - 1
    found["earned"] = real.profit[served].sum() / unsent.profit[served].sum() - 1
    return found | {"sends": (action[who][served[who]] > 0).mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    worlds = ["retail_offers", "repeat_purchases", "placebo"]
    parser.add_argument("--worlds", nargs="+", choices=BUILT_IN, default=worlds)
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=["default"])
    parser.add_argument("--customers", type=int, default=5_000)
    parser.add_argument("--weeks", type=int, default=12)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", journeys.JourneysWarning)
    for name in options.worlds:
        for policy in options.policies:
            for seed in range(options.seeds):
                with tempfile.TemporaryDirectory() as folder:
                    found = run(name, policy, options, seed, Path(folder))
                figures = ", ".join(f"{key} {each:+.1%}" for key, each in found.items())
                print(f"{name}, {policy}, seed {seed}: {figures}", flush=True)


if __name__ == "__main__":
    main()
