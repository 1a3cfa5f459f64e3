"""Whether what-if estimates can be trusted: the budget curve, and lifts under caps and budgets.

The truth comes from simulating each policy in the world that wrote the log.
"""

import argparse
import tempfile
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from arena import write_job

import journeys
from journeys.config import load_config, save_config
from journeys.worlds import BUILT_IN
from journeys.worlds.simulate import as_frame, play, simulate, trial, usual_policy


def simulated(world):
    """Customers, for each price."""
    return 600_000 // world.steps


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def at_price(world, scorer, price):
    """What a customer costs and earns if every unit of cost must bring `price` more."""

    def policy(view):
        values, allowed = scorer.read(view.raw)
        q, penalty = scorer.model.estimator.estimate(scorer.model.encoder.encode(values))
        gains = np.where(allowed, np.nan_to_num(q - penalty, nan=-np.inf), -np.inf)
        return np.eye(len(world.costs))[(gains - price * world.costs).argmax(1)]

    profit, sent = trial(world, policy, simulated(world), 999, world.discount)[:2]
    return sent @ world.costs / len(profit), profit.mean()


def curve_points(world, model, job, logs, usual):
    """Each point of each curve, beside the true curve's height at the spend that it states."""
    own, scorer = journeys.curve(model, job), journeys.Scorer.load(model)
    prices = np.array([point.min_gain for point in own.points[1:]] or [0])
    prices = {1e9, *prices, *(prices[1:] + prices[:-1]) / 2}
    spend, profit = np.array(sorted(at_price(world, scorer, each) for each in prices)).T
    fresh = [("fresh logs", journeys.curve(model, log)) for log in logs]
    for title, curve in [("training logs", own), *fresh]:
        for point in curve.points:
            is_top = point is curve.points[-1] and point.budget
            truth = point.lift and np.interp(point.budget.estimate, spend, profit - usual)
            yield {
                "on": title,
                "covered": holds(point.lift, truth) if point.lift else np.nan,
                "withheld": not point.lift,
                "margin": (point.lift.high - point.lift.low) / 2 if point.lift else np.nan,
                "rise": np.ptp(profit),
                "spend_error": abs(point.budget.estimate / spend[-1] - 1) if is_top else np.nan,
            }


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
    world, points = BUILT_IN[name](), []
    usual = trial(world, usual_policy(world), 10 * simulated(world), 999, world.discount)[0].mean()
    print(f"{name}, {world.steps} decisions, {options.learner}")
    for seed in range(options.models):
        with tempfile.TemporaryDirectory() as folder:
            job = write_job(name, options.customers, 1000 * seed, folder, learner=options.learner)
            config = load_config(job)
            data = config.data.model_copy(update={"time_unit": "1d"})
            save_config(config.model_copy(update={"data": data}), job)
            journeys.train(job, model := f"{folder}/model", seed)
            seeds = 1000 * seed + np.arange(1, options.logs + 1)
            logs = [simulate(world, options.customers, int(each)) for each in seeds]
            points += curve_points(world, model, job, logs, usual)
            if options.rules:
                rules_coverage(world, model, logs, usual)
    for title, found in pd.DataFrame(points).groupby("on"):
        print(
            f"  curves on {title}: covered at {found.covered.sum():.0f} of "
            f"{found.covered.count()} points ({found.withheld.sum()} more withheld), median margin "
            f"{found.margin.median():.2f}, true rise {found.rise.mean():.2f}, spend with no limit "
            f"off by {found.spend_error.mean():.1%}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", nargs="*", default=["one_step", "retail_offers"])
    parser.add_argument("--rules", action="store_true")
    parser.add_argument("--learner", default="table")
    parser.add_argument("--models", type=int, default=5)
    parser.add_argument("--customers", type=int, default=5_000)
    parser.add_argument("--logs", type=int, default=1)
    options = parser.parse_args()
    BUILT_IN["one_step"] = type("OneStep", (BUILT_IN["retail_offers"],), {"steps": 1})
    for name in options.worlds:
        measure(name, options)


if __name__ == "__main__":
    main()
