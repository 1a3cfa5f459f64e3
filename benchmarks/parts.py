"""720 combinations as parts, beside a flat catalogue with attributes and beside eight actions."""

import argparse
import tempfile
import warnings
from functools import partial
from itertools import product

import numpy as np
from arena import timed

import journeys
from journeys.worlds.catalogue import log_config
from journeys.worlds.simulate import as_frame, simulate
from journeys.worlds.weekly_message import WeeklyMessage

WORLD = WeeklyMessage()
CONFIG = log_config(WORLD).model_dump(mode="json", exclude_unset=True, exclude_none=True)
PARTS = WORLD.actions["message"].parts
PEOPLE, DRAWS = 1_500, 200


def as_parts(log):
    return CONFIG, log


def as_eight(log):
    """The subject line alone is the action, with the last four lines as one."""
    subject = log.subject.map({name: min(at, 6) for at, name in enumerate(PARTS["subject"])})
    sent = log.action == "message"
    log = log.assign(
        action=("subject " + subject.astype(str)).where(sent, "none"),
        propensity=np.where(sent, np.where(subject == 6, 0.2, 0.05), 0.5),
    )
    return CONFIG | {"actions": {name: {} for name in log.action.unique()}}, log


def as_flat(log):
    actions = {"none": {}}
    for values in product(*PARTS.values()):
        chosen = dict(zip(PARTS, values, strict=True))
        channel = PARTS["channel"][chosen["channel"]]
        actions["/".join(values)] = channel.model_dump(exclude_unset=True) | {"attributes": chosen}
    names = log.channel.str.cat([log[part] for part in list(PARTS)[1:]], sep="/").fillna("none")
    return CONFIG | {"actions": actions}, log.assign(action=names)


def earned(scorer):
    """Profit a customer. Each person is scored once in each of their 16 states, and then simulated
    many times, on random numbers that every model shares."""
    rng = np.random.default_rng(7)
    people = WORLD.start(PEOPLE, rng)
    states = {name: column.repeat(16) for name, column in people.items()}
    states["habit"], states["loyalty"] = np.divmod(np.tile(np.arange(16), PEOPLE), 4)
    scores = scorer.score(as_frame(WORLD, states))
    if "channel" not in scores:
        scores[list(PARTS)] = scores.action.str.split("/", expand=True).reindex(columns=range(4))
    sent = (scores.action != "none").to_numpy(int)
    chosen = {
        part: scores[part].map({v: at for at, v in enumerate(values)}).fillna(-1).to_numpy(int)
        for part, values in PARTS.items()
    }
    costs = np.array([*(each.cost for each in PARTS["channel"].values()), 0])[chosen["channel"]]
    person = np.arange(PEOPLE).repeat(DRAWS)
    customers, worth = {name: column[person] for name, column in people.items()}, 1.0
    total = 0.0
    for _ in range(WORLD.steps):
        state = 16 * person + 4 * customers["habit"] + customers["loyalty"]
        customers |= {part: values[state] for part, values in chosen.items()}
        customers, reward, ended = WORLD.respond(customers, sent[state], rng)
        total += np.mean(worth * (reward - costs[state]))
        worth = worth * ~ended * WORLD.discount
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--forms", nargs="+", default=["parts", "eight", "flat"])
    parser.add_argument("--no-verdict", action="store_true", help="The policy is the same.")
    options = parser.parse_args()
    for seed, form in product(options.seeds, options.forms):
        config, log = globals()[f"as_{form}"](simulate(WORLD, options.customers, seed))
        config = config | ({"keep_aside": 0} if options.no_verdict else {})
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            train = partial(journeys.train, decisions=log, out=f"{folder}/model", seed=seed)
            run, seconds = timed(train, config)
        profit = "" if form == "eight" else f", earns {earned(run.scorer):.2f}"
        print(f"seed {seed}, {form}: {seconds:.0f} CPU seconds{profit}", flush=True)


if __name__ == "__main__":
    main()
