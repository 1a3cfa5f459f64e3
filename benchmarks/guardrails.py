"""Whether a guarded policy keeps its bound, and its share of the constrained optimum's gain."""

import argparse
import sys
import tempfile
import warnings
from itertools import product

import numpy as np
import pandas as pd
from arena import timed
from guarded_worlds import Exact, Grocer, Newsletter, Outfitter

import journeys
from journeys.worlds.simulate import as_frame

WORLDS = {"newsletter": Newsletter, "grocer": Grocer, "outfitter": Outfitter}


def run(name, learner, guarded, customers, seed):
    world = WORLDS[name]()
    log, exact, [metric] = (
        journeys.simulate(world, customers=customers, seed=seed),
        Exact(world),
        world.metrics,
    )
    config = log.config | {"learner": learner, "keep_aside": 0}
    config |= {"guardrails": world.guardrails} if guarded else {}
    with tempfile.TemporaryDirectory() as folder:
        trained, seconds = timed(
            lambda: journeys.train(config, f"{folder}/model", seed, decisions=log.to_frame())
        )
    action = trained.scorer.score(as_frame(world, exact.states)).action.to_numpy()
    policy = 1.0 * (action[:, None] == np.array(list(world.actions)))
    return {
        "world": name,
        "learner": learner,
        "guarded": guarded,
        "seed": seed,
        "ratio": exact.ratio(policy, metric, discounted=False),
        "discounted ratio": exact.ratio(policy, metric, discounted=True),
        "share of the gain": exact.gain(policy) / exact.gain(exact.best(world.guardrails)),
        "seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", nargs="+", default=list(WORLDS))
    parser.add_argument("--learners", nargs="+", default=["dqn", "table"])
    parser.add_argument("--customers", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    warnings.simplefilter("ignore", journeys.JourneysWarning)
    rows = []
    for name, learner in product(options.worlds, options.learners):
        for guarded, seed in [(False, options.seeds[0]), *product([True], options.seeds)]:
            rows.append(run(name, learner, guarded, options.customers, seed))
            print(*rows[-1].values(), file=sys.stderr)
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
