"""Models with known values, and ledgers, for tests of live decisions."""

import os
import uuid
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import binom, norm

from journeys import Decider, Ledger
from journeys.config import validated
from journeys.decisions.encoder import CategoryCode, Encoder
from journeys.decisions.parts import Catalogue
from journeys.model.folder import save_model
from journeys.model.q_table import OptionEffects, States, Table
from journeys.model.trained import Model

MONDAY = pd.Timestamp("2026-03-02T12:00")
ACTIONS = {"none": {}, "mail": {"cost": 0.02}, "voucher": {"cost": 0.05}}
VALUES = {"keen": [0, 1, 5], "mild": [0, 1, 2], "cold": [0, -1, -2]}


def write_model(folder, values=VALUES, penalty=0.0, actions=ACTIONS, **keys):
    """A table with a state for each `segment`, and these values for its actions.

    After those come what each value of a part adds.
    """
    content = {
        "data": {"decisions": "log.csv", "customer": "id", "action": "sent", "reward": "paid"},
        "features": {"categories": ["segment"]},
        "actions": actions,
        "default_action": "none",
        "learner": "table",
    }
    count = len(values)
    code = CategoryCode(name="segment", levels=tuple(values), shares=(1 / count,) * count)
    encoder = Encoder(numbers=(), categories=(code,))
    states = States(np.arange(count), encoder.encode(np.arange(count)[:, None]).astype(float))
    q = np.array(list(values.values()), float)
    config, options = validated(content | keys, "the test"), None
    if config.part_columns:
        q, gain = np.hsplit(q, [len(actions)])
        options = OptionEffects(Catalogue(config).owner[len(actions) :], gain, np.zeros(gain.shape))
    table = Table(states, q, np.zeros(q.shape) + penalty, np.ones(q.shape), options)
    save_model(Model(config, encoder, table, None, "", 0, {}), folder)
    return folder


def people(count, segments=("keen",), **columns):
    ids = [f"c{number}" for number in range(count)]
    return pd.DataFrame({"id": ids, "segment": np.resize(segments, count)}).assign(**columns)


def day(number):
    return MONDAY + pd.Timedelta(days=number)


@contextmanager
def new_ledger(kind, folder):
    if kind == "sqlite":
        yield str(folder / "ledger.db")
        return
    if not (url := os.environ.get("JOURNEYS_TEST_POSTGRES")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run under .ci/with-postgres")
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        yield f"{url}?options=-csearch_path%3D{schema}&application_name={schema}"
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


class Live:
    """A model, a policy file and a ledger. Unless a test asks, nobody is explored or held out."""

    def __init__(self, folder, ledger):
        self.folder, self.ledger = folder, ledger
        self.model, self.config = write_model(folder / "model"), folder / "policy.yaml"
        self.policy()

    def policy(self, epsilon=0.0, **keys):
        policy = {"explore": {"epsilon": epsilon}, "holdout": 0} | keys
        self.config.write_text(yaml.safe_dump({"policy": policy}))
        return self

    def decider(self):
        return Decider(self.model, self.ledger, self.config)

    def plan(self, frame, at=MONDAY):
        with self.decider() as decider:
            return decider.plan(frame, at).decisions

    def actions(self, frame, at=MONDAY):
        return self.plan(frame, at).action.tolist()

    def logged(self):
        with Ledger(self.ledger) as ledger:
            return pd.concat(ledger.decisions(), ignore_index=True)

    def outcomes(self):
        with Ledger(self.ledger) as ledger:
            return pd.concat(ledger.outcomes(), ignore_index=True)


def probabilities_of(logged):
    return pd.DataFrame(logged.chances.tolist()).fillna(0)


def surprise(logged):
    """The largest gap between a stated chance and how often it came true, in standard errors.

    Decisions are compared in up to ten bands of each action's chance, by binomial tails, which
    hold for rare actions too. What is stated to be certain or impossible must be so.
    """
    worst = 0.0
    for action, stated in probabilities_of(logged).items():
        taken = (logged.action == action).to_numpy()
        for _, band in stated.groupby(np.ceil(stated * 10) + (stated == 1)):
            count, size, mean = taken[band.index].sum(), len(band), band.mean()
            tail = min(binom.cdf(count, size, mean), binom.sf(count - 1, size, mean))
            worst = max(worst, norm.isf(tail))
    return worst
