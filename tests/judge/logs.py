"""Logs whose lifts are known."""

import numpy as np
import pandas as pd

MAIL = {"none": {}, "mail": {"cost": 0.5}}


def campaign(customers, seed, effect=2.0, chance=0.5, steps=1, first_id=None):
    """Mail adds `effect` to the noisy reward of the young, and takes it from the old's."""
    rng, rows = np.random.default_rng(seed), customers * steps
    young = np.repeat(rng.random(customers) < 0.5, steps)
    mailed = rng.random(rows) < chance
    first_id = seed * 1_000_000 if first_id is None else first_id
    return pd.DataFrame(
        {
            "customer": np.repeat(first_id + np.arange(customers), steps),
            "time": np.tile(np.arange(steps), customers),
            "young": young.astype(int),
            "action": np.where(mailed, "mail", "none"),
            "propensity": np.where(mailed, chance, 1 - chance),
            "reward": (5 + effect * mailed * np.where(young, 1, -1) + rng.normal(size=rows)).round(
                3
            ),
            "ended": False,
        }
    )


def table_on(jobs, log, **keys):
    keys = {"numbers": ["young"], "actions": MAIL, "learner": "table", "discount": 0} | keys
    jobs.train(log, **keys)
    return jobs.model
