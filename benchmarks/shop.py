"""Made-up customers and a small DQN for them, for the benchmarks of live decisions."""

import numpy as np
import pandas as pd
import yaml

import journeys

COSTS = {"none": 0, "mail": 0.02, "push": 0.01, "sms": 0.08, "call": 1.5}
COSTS |= {"voucher_5": 0.5, "voucher_10": 1.0, "voucher_20": 2.0}


def customers(count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "customer": [f"c{number}" for number in range(count)],
            "age": rng.integers(18, 80, count),
            "spend": rng.uniform(0, 200, count).round(2),
            "visits": rng.integers(1, 20, count),
            "idle": rng.integers(1, 90, count),
            "device": rng.choice(["ios", "android", "desktop"], count),
            "region": rng.choice([f"r{number}" for number in range(10)], count),
        }
    )


def write_shop(folder):
    """Returns the model's folder."""
    rng, log = np.random.default_rng(1), customers(20_000)
    action = rng.integers(len(COSTS), size=len(log))
    response = np.sin(log.age / 10 + action) + log.spend / 100
    log["action"] = np.array(list(COSTS))[action]
    log["reward"] = (action > 0) * response * (1 + action / 4) + rng.normal(size=len(log))
    log.to_parquet(folder / "log.parquet")
    config = {
        "data": {"decisions": "log.parquet", "action": "action", "reward": "reward"},
        "features": {
            "numbers": ["age", "spend", "visits", "idle"],
            "categories": ["device", "region"],
        },
        "actions": {name: {"cost": cost} for name, cost in COSTS.items()},
        "default_action": "none",
        "dqn": {"steps": 500},
    }
    (folder / "shop.yaml").write_text(yaml.safe_dump(config))
    journeys.train(folder / "shop.yaml", folder / "model")
    return folder / "model"
