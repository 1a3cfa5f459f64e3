"""What each ingredient of the default learner is worth: the gain with that one taken out."""

import argparse
import contextlib
import tempfile
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from arena import gain, trained, write_job

DQN = "journeys.learners.dqn"
WITHOUT = {
    "nothing": {},
    "expected targets": {},
    "bends and interactions": {f"{DQN}.regression.glm._SEARCHES": 0},
    "trees": {f"{DQN}.regression.glm.fit_trees": lambda fit: None},
    "attributes": {
        f"{DQN}.dynamics.training_rows.attribute_table": lambda _, logged: (
            np.empty((len(logged), 0)),
            logged,
        )
    },
    "imagined states": {
        f"{DQN}.dynamics.next_states.NextStateModel._rolled_out": lambda _, now, *rest: now
    },
    "the correction": {f"{DQN}.dynamics.targets.ExpectedTargets.correction": lambda *_: None},
    "caution": {"journeys.learners.penalties._CAUTION": (0, 0)},
}


def run(world, customers, seed, ingredient):
    keys = {"learner": "double_dqn"} if ingredient == "expected targets" else {}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as patches:
        for target, value in WITHOUT[ingredient].items():
            patches.enter_context(patch(target, value))
        policy = trained(write_job(world, customers, seed, folder, keep_aside=0, **keys), seed)
    return {"world": world, "without": ingredient, "gain": gain(world, policy)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    hard = ["repeat_purchases", "campaign_library", "onboarding"]
    parser.add_argument("--worlds", nargs="+", default=hard)
    parser.add_argument("--customers", type=int, default=2_000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    results = pd.DataFrame(
        run(world, options.customers, seed, ingredient)
        for world, seed, ingredient in product(options.worlds, range(options.seeds), WITHOUT)
        if ingredient != "attributes" or world == "campaign_library"
    )
    table = results.pivot_table("gain", "without", "world", ["mean", "min"], sort=False)
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
