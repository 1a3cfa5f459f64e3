"""A whole programme, from a cold start to roll-out, on simulated customers.

One step of the world stands for a week. Each week it writes the customer list, plans, lets the
world respond, records the outcomes and learns, all through the product's commands. Half way,
customers change their tastes.
"""

import argparse
import contextlib
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from matplotlib.figure import Figure

from journeys import Scorer
from journeys.cli import main as command_line
from journeys.worlds import BUILT_IN
from journeys.worlds.simulate import as_frame

MONDAYS = pd.date_range("2026-01-05", periods=200, freq="7D").strftime("%Y-%m-%d")
# A real customer list has many columns that turn out not to matter.
SCORES = [f"score_{number}" for number in range(12)]
PILOT = {"holdout": 0.1, "pilot": 0.8}
ROLL_OUT = {"holdout": 0.1, "pilot": 1}


def journeys(*arguments):
    """As if typed, without loading the libraries anew each time. Returns what it printed."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            command_line([str(argument) for argument in arguments])
        except SystemExit as stop:
            if stop.code:
                raise SystemExit(errors.getvalue()) from None
    return printed.getvalue()


class Population:
    """The world's customers. `tastes` says which action's effect each action has."""

    def __init__(self, world, count, seed):
        self.world, self.names = world, list(world.actions)
        self.customers = world.start(count, np.random.default_rng(0))
        self.scores = np.random.default_rng(4).normal(size=(count, len(SCORES))).round(2)
        self.here, self.rng = np.ones(count, bool), np.random.default_rng(seed)

    def listed(self):
        frame = as_frame(self.world, self.customers).join(pd.DataFrame(self.scores, columns=SCORES))
        return frame[self.here].rename_axis("customer_id").reset_index()

    def respond(self, sent, tastes):
        """Each customer's reward, profit and ending; 0 for those who have gone."""
        action = np.zeros(len(self.here), int)
        action[self.here] = pd.Index(self.names).get_indexer(sent)
        self.customers, reward, left = self.world.respond(self.customers, tastes[action], self.rng)
        reward, profit = reward * self.here, (reward - self.world.costs[action]) * self.here
        left, self.here = left & self.here, self.here & ~left
        return reward, profit, left


def write_config(world, policy):
    config = {
        "data": {"customer": "customer_id", "outcome_window": "7d"},
        "features": {"numbers": [*world.numbers, *SCORES], "categories": list(world.categories)},
        "actions": {
            name: action.model_dump(mode="json", exclude_defaults=True)
            for name, action in world.actions.items()
        },
        "default_action": next(iter(world.actions)),
        "discount": world.discount,
        "policy": policy,
    }
    Path("programme.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def one_step_model(name):
    """For comparison: the best next decision, learned from a large log."""
    journeys(
        "simulate", name, "--customers", 10_000, "--out", "log.csv", "--out-config", "hasty.yaml"
    )
    config = yaml.safe_load(Path("hasty.yaml").read_text())
    Path("hasty.yaml").write_text(yaml.safe_dump(config | {"discount": 0}, sort_keys=False))
    journeys("train", "hasty.yaml", "--out", "hasty")
    return Scorer.load("hasty")


def run(options):
    world = BUILT_IN[options.world]()
    # Only the first meets the programme. The others are the same people in other lives.
    real, untouched, hurried = (Population(world, options.customers, seed) for seed in (1, 2, 3))
    hasty, tastes, rolled_out = one_step_model(options.world), np.arange(len(world.actions)), False
    write_config(world, PILOT)
    real.listed().to_csv("customers.csv", index=False)
    journeys("start", "programme.yaml", "customers.csv", "--out", "model")

    true_lift = 0.0
    for week in range(options.weeks):
        if week == options.change_at:
            tastes[[1, 2]] = tastes[[2, 1]]
        real.listed().to_csv("customers.csv", index=False)
        now, ledger = ["--at", MONDAYS[week]], ["--ledger", "ledger.db"]
        journeys(
            "plan",
            "model",
            "customers.csv",
            *ledger,
            *now,
            "--out",
            "plan.csv",
            "--config",
            "programme.yaml",
        )
        plan = pd.read_csv("plan.csv", index_col="customer_id", keep_default_na=False)
        if week == 0:
            first_pathway = plan.pathway.to_numpy()

        reward, profit, left = real.respond(plan.action, tastes)
        outcomes = plan.assign(reward=reward[plan.index], ended=left[plan.index])
        outcomes = outcomes.assign(outcome_id=outcomes.decision_id).query("reward != 0 or ended")
        outcomes[["outcome_id", "decision_id", "reward", "ended"]].to_csv(
            "outcomes.csv", index=False
        )
        journeys("record", "outcomes.csv", *ledger)

        then = ["--at", MONDAYS[week + 1]]
        said = journeys("learn", "model", *ledger, *then, "--out", "model")
        status = json.loads(journeys("status", *ledger, *then, "--json"))

        modelled = first_pathway != "holdout" if rolled_out else first_pathway == "model"
        without = untouched.respond([real.names[0]] * untouched.here.sum(), tastes)[1]
        true_lift += (profit - without)[modelled].mean()
        one_step = hurried.respond(hasty.score(hurried.listed()).action, tastes)[1]
        lift = "{estimate:.1f} ({low:.1f} to {high:.1f})".format(**status["lift"])
        changes = sorted({each["moment"][:10] for each in status["response_drift"]})
        print(
            f"week {week + 1}: lift {lift}, true {true_lift:.1f}; {status['serving']}; "
            f"ready: {status['ready']}; response changed: {changes}",
            flush=True,
        )
        if options.verbose:
            print(said)
        is_time = status["ready"] and "DQN" in status["serving"] and not rolled_out
        yield {
            "the programme": profit[modelled].mean(),
            "the holdout": profit[first_pathway == "holdout"].mean(),
            "looking one step ahead": one_step.mean(),
            "event": "roll-out" if is_time else None,
            "serving": status["serving"],
        }
        if is_time:
            write_config(world, ROLL_OUT)
            rolled_out = True


def plot(weeks, change_at, path):
    figure = Figure((7.5, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    weeks.select_dtypes("number").plot(ax=axes, xlabel="week", ylabel="profit a customer")
    events = weeks.event.dropna().to_dict()
    events |= dict.fromkeys(weeks.index[weeks.serving.str.contains("gate")][:1], "DQN promoted")
    events |= {change_at + 0.5: "tastes change"} if 0 <= change_at < len(weeks) else {}
    for week, name in events.items():
        axes.axvline(week, color="grey", linewidth=0.8)
        axes.annotate(
            name,
            (week, 0.98),
            xycoords=("data", "axes fraction"),
            rotation=90,
            ha="right",
            va="top",
        )
    axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
    axes.locator_params("x", integer=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder, for all that the run writes")
    parser.add_argument("--world", default="email_timing", choices=BUILT_IN)
    parser.add_argument("--customers", type=int, default=5_000)
    parser.add_argument("--weeks", type=int, default=20)
    parser.add_argument(
        "--change-at", type=int, default=10, help="the week after which tastes change"
    )
    parser.add_argument("--verbose", action="store_true", help="print what `learn` says")
    options = parser.parse_args()
    options.folder.mkdir(parents=True)
    with contextlib.chdir(options.folder):
        weeks = pd.DataFrame(run(options), index=range(1, options.weeks + 1))
        weeks.to_csv("weeks.csv")
        plot(weeks, options.change_at, "profit.png")


if __name__ == "__main__":
    main()
