"""Whether what-if estimates can be trusted: the budget curve, and lifts under caps and budgets.

The truth comes from simulating each policy in the world that wrote the log.
"""

import argparse
import tempfile
from datetime import datetime, timedelta

import numpy as np
from arena import write_job

import journeys
from journeys.config import load_config, save_config
from journeys.worlds import BUILT_IN
from journeys.worlds.simulate import as_frame, play, simulate, trial, usual_policy

SIMULATED = 40_000  # customers, for each price


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def at_price(world, scorer, price):
    """What a customer costs and earns if every unit of cost must bring `price` more."""

    def policy(view):
        values, allowed = scorer.read(view.raw)
        q, penalty = scorer.model.estimator.estimate(scorer.model.encoder.encode(values))
        gains = np.where(allowed, np.nan_to_num(q - penalty, nan=-np.inf), -np.inf)
        return np.eye(len(world.costs))[(gains - price * world.costs).argmax(1)]

    profit, sent = trial(world, policy, SIMULATED, 999, world.discount)
    return sent @ world.costs / SIMULATED, profit.mean()


def curve_coverage(world, model, job, logs, usual):
    own, scorer = journeys.curve(model, job), journeys.Scorer.load(model)
    curves = {"its training log": [own], "fresh logs": [journeys.curve(model, log) for log in logs]}
    prices = np.array([point.min_gain for point in own.points[1:]])
    prices = {1e9, *prices, *(prices[1:] + prices[:-1]) / 2, 1.5 * prices[0]}
    spend, profit = np.array(sorted(at_price(world, scorer, each) for each in prices)).T
    lift = profit - usual
    print(f"  the true curve: {lift[0]:+.2f} with no budget, {lift[-1]:+.2f} at {spend[-1]:.2f}")
    for title, found in curves.items():
        points = [point for curve in found for point in curve.points]
        known = [point for point in points if point.lift]
        covered = sum(holds(p.lift, np.interp(p.budget.estimate, spend, lift)) for p in known)
        margin = np.median([point.lift.high - point.lift.low for point in known]) / 2
        off = [curve.points[-1].budget.estimate / spend[-1] - 1 for curve in found]
        print(
            f"  {title}: covered at {covered} of {len(known)} points ({len(points) - len(known)} "
            f"withheld), median margin {margin:.2f}, top spend off by {np.abs(off).mean():.1%}",
            flush=True,
        )


def as_planned(world, model, rules, customers):
    """What a customer earns where `plan` itself makes each day's decisions."""
    profit, names, day, who = np.zeros(customers), list(world.actions), 0, np.arange(customers)
    config = {"policy": {"holdout": 0, "explore": {"epsilon": 0}, **rules}}
    with (
        tempfile.TemporaryDirectory() as folder,
        journeys.Decider(model, f"{folder}/ledger.db", config) as decider,
    ):

        def policy(view):
            frame = as_frame(world, view.customers).assign(customer=who)
            plan = decider.plan(frame, datetime(2026, 1, 1) + timedelta(day)).decisions
            return np.eye(len(names))[[names.index(each) for each in plan.action]]

        for step in play(world, policy, customers, np.random.default_rng(999)):
            profit[step.who] += world.discount**day * (step.reward - world.costs[step.action])
            day, who = day + 1, step.who[~step.ended]
    return profit.mean()


def rules_coverage(world, model, logs, usual):
    customers, times = logs[0].customer.nunique(), 3

    def cases(count):
        return {
            "at most 1 send in 3 decisions": {"caps": {"at_most": 1, "per": "3d"}},
            "sends to a fifth of customers": {"budgets": {"sends": count // 5, "per": "1d"}},
        }

    unruled = [journeys.evaluate(model, log).lift for log in logs[:1]]
    for title, rules in cases(customers).items():
        truth = as_planned(world, model, cases(times * customers)[title], times * customers) - usual
        found = [journeys.evaluate(model, log, config={"policy": rules}).lift for log in logs]
        known = list(filter(None, found))
        print(
            f"  {title}: true lift {truth:+.2f}, mean estimate "
            f"{np.mean([each.estimate for each in known]):+.2f}, covered "
            f"{sum(holds(each, truth) for each in known)} of {len(known)} "
            f"({len(found) - len(known)} withheld), median margin "
            f"{np.median([each.high - each.low for each in known]) / 2:.2f}; without the rule "
            f"{unruled[0].estimate:+.2f}",
            flush=True,
        )


def measure(name, options):
    world = BUILT_IN[name]()
    with tempfile.TemporaryDirectory() as folder:
        job = write_job(name, options.customers, 0, folder, learner=options.learner)
        config = load_config(job)
        data = config.data.model_copy(update={"time_unit": "1d"})
        save_config(config.model_copy(update={"data": data}), job)
        journeys.train(job, model := f"{folder}/model")
        logs = [simulate(world, options.customers, seed + 1) for seed in range(options.logs)]
        usual = trial(world, usual_policy(world), 10 * SIMULATED, 999, world.discount).profit.mean()
        print(f"{name}, {world.steps} decisions")
        if "curve" in options.only:
            curve_coverage(world, model, job, logs, usual)
        if "rules" in options.only and world.steps > 1:
            rules_coverage(world, model, logs, usual)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", nargs="*", default=["one_step", "retail_offers", "onboarding"])
    parser.add_argument("--only", nargs="*", default=["curve", "rules"])
    parser.add_argument("--learner", default="dqn")
    parser.add_argument("--customers", type=int, default=5_000)
    parser.add_argument("--logs", type=int, default=10)
    options = parser.parse_args()
    BUILT_IN["one_step"] = type("OneStep", (BUILT_IN["retail_offers"],), {"steps": 1})
    for name in options.worlds:
        measure(name, options)


if __name__ == "__main__":
    main()
