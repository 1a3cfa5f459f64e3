"""Runs exported graphs, and builds models without training them."""

from itertools import pairwise

import numpy as np
import onnx
import onnxruntime
import pandas as pd

import journeys
from journeys import Scorer
from journeys.config import validated
from journeys.decisions.encoder import Encoder
from journeys.decisions.parts import Catalogue
from journeys.io.column_spec import ColumnSpec
from journeys.io.raw_table import RawTable
from journeys.model.folder import save_model
from journeys.model.network import Network
from journeys.model.q_table import States, Table
from journeys.model.trained import Model

DATA = {"decisions": "log.csv", "action": "action", "reward": "reward"}


class Session:
    def __init__(self, path):
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options)
        self.inputs = {each.name: each for each in self._session.get_inputs()}

    def run(self, feed):
        names = [each.name for each in self._session.get_outputs()]
        return dict(zip(names, self._session.run(None, feed), strict=True))

    def score(self, frame, **more):
        feed = {
            name: as_texts(frame[name])
            if each.type == "tensor(string)"
            else frame[name].to_numpy(np.float32, na_value=np.nan)
            for name, each in self.inputs.items()
        }
        return self.run(feed | more)


def as_texts(column):
    return np.array(["" if pd.isna(value) else str(value) for value in column], object)


def exported(folder):
    return Session(journeys.export(folder, folder.with_suffix(".onnx")).path)


def assert_agrees(folder, frame, found=None):
    """Returns `Scorer`'s scores."""
    scorer, found = Scorer.load(folder), found or exported(folder).score(frame)
    scores = scorer.score(frame)
    assert list(found) == ["q", "action", *scorer.catalogue.part_names]
    for name in found.keys() - {"q"}:
        assert found[name].tolist() == scores[name].fillna("").tolist()
    q = scores[[f"q_{name}" for name in scorer.actions]]
    np.testing.assert_allclose(found["q"], q, rtol=1e-5, atol=1e-5)
    return scores


def random_network(inputs, width, seed=0):
    rng, sizes = np.random.default_rng(seed), [inputs, 16, 16, 2 * width]
    weights = [rng.normal(size=each) / each[0] ** 0.5 for each in pairwise(sizes)]
    weights = tuple(3 * each.astype(np.float32) for each in weights)
    biases = tuple(rng.normal(size=size).astype(np.float32) / 9 for size in sizes[1:])
    return Network(weights, biases, np.ones(width, bool))


def untrained(frame, actions, data=DATA, default=None, **features):
    """A random network, over an encoder that is fitted to the frame."""
    keys = {"data": data, "features": features, "actions": actions}
    config = validated(keys | {"default_action": default or next(iter(actions))}, "the test")
    spec = ColumnSpec(dict.fromkeys(frame, "the test"))
    encoder = Encoder.fit(config.features, RawTable.of(frame, spec, "the frame"))
    zeros = np.zeros((1, len(actions)))
    table = Table(States(np.zeros(0, int), np.zeros((1, 0))), zeros, zeros, zeros)
    network = random_network(max(len(encoder.owners), 1), Catalogue(config).width)
    return Model(config, encoder, table, network, "", 0, {})


def saved(model, tmp_path):
    save_model(model, tmp_path / "model")
    return tmp_path / "model"
