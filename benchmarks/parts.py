"""720 combinations as parts, beside a flat catalogue with attributes and beside eight actions.

python benchmarks/parts.py [customers] [seeds] [parts eight flat]
"""

import sys
import tempfile
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from arena import timed

import journeys
from journeys.pipeline.summary import model_policy
from journeys.worlds.catalogue import log_config
from journeys.worlds.simulate import simulate, trial, usual_policy
from journeys.worlds.weekly_message import WeeklyMessage

WORLD = WeeklyMessage()
CONFIG = log_config(WORLD).model_dump(mode="json", exclude_unset=True, exclude_none=True)
PARTS = WORLD.actions["message"].parts
TRIED = 200_000


def as_parts(log):
    return CONFIG, log, model_policy


def as_eight(log):
    """The subject line alone is the action, with the last four lines as one."""
    subject = log.subject.map({name: min(at, 6) for at, name in enumerate(PARTS["subject"])})
    sent = log.action == "message"
    log = log.assign(
        action=("subject " + subject.astype(str)).where(sent, "none"),
        propensity=np.where(sent, np.where(subject == 6, 0.2, 0.05), 0.5),
    )
    return CONFIG | {"actions": {name: {} for name in log.action.unique()}}, log, None


def as_flat(log):
    actions, columns = {"none": {}}, [[0] * (1 + len(PARTS))]
    for values in product(*PARTS.values()):
        chosen = dict(zip(PARTS, values, strict=True))
        channel = PARTS["channel"][chosen["channel"]]
        actions["/".join(values)] = channel.model_dump(exclude_unset=True) | {"attributes": chosen}
        columns.append([1, *(WORLD.catalogue.keys.index(("message", *c)) for c in chosen.items())])
    names = log.channel.str.cat([log[part] for part in list(PARTS)[1:]], sep="/").fillna("none")

    def policy(model):
        scorer, marks = journeys.Scorer(model), np.eye(WORLD.catalogue.width)[columns].max(1)
        return lambda view: marks[scorer.choose(view.raw).action]

    # Only its policy is compared, so it fits no fold models.
    return CONFIG | {"actions": actions, "keep_aside": 0}, log.assign(action=names), policy


def earned(policy):
    return trial(WORLD, policy, TRIED, 99, WORLD.discount).profit.mean()


def main(customers=20_000, seeds="012", *forms):
    usual, rows = earned(usual_policy(WORLD)), []
    for seed, form in product(map(int, seeds), forms or ("parts", "eight", "flat")):
        config, log, policy = globals()[f"as_{form}"](simulate(WORLD, int(customers), seed))
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            train = partial(journeys.train, decisions=log, out=f"{folder}/model", seed=seed)
            run, seconds = timed(train, config)
        true = policy and earned(policy(run.scorer.model)) - usual
        rows.append(
            [seed, form, seconds, true, *((run.verdict and run.verdict.lift) or [None] * 3)]
        )
        print(*rows[-1], flush=True)
    titles = ["seed", "catalogue", "CPU seconds", "true lift", "estimate", "low", "high"]
    print(f"The log's policy earns {usual:.2f} a customer.")
    print(pd.DataFrame(rows, columns=titles).round(2).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
