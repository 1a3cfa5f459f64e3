"""A stored memory, stepped period by period, gives the features that `Scorer` computes."""

import numpy as np
import pandas as pd
import pytest

import journeys
from journeys import Scorer
from journeys.config import DAY, validated
from journeys.events.defaults import with_history
from journeys.events.properties import Property
from journeys.io.raw_table import RawTable
from tests.events.logs import DATA
from tests.exporting.runtime import Session, as_texts, saved, untrained

PARTS = {"channel": ["email", "sms"], "hour": ["08:00", "20:00"]}
ACTIONS = {"none": {}, "mail": {"parts": PARTS}, "call": {}}
EVENT_DATA = DATA | {"endings": ["left"], "schedule": {"every": "7d", "from": "7", "until": "28"}}
OWN = {
    "paid": {"sum": "amount", "of": "purchase", "half_life": "10d"},
    "ever": {"count": ["click", "purchase"]},
    "spent": {"sum": "amount", "of": "purchase"},
    "basket": {"mean": "amount", "of": "purchase", "after": {"channel": "sms", "hour": "08:00"}},
    "at": {"last": "amount"},
    "since_call": {"days_since": "sent", "action": "call"},
    "unnamed": {"count": "other_kinds", "half_life": "10d"},
}
PEOPLE = pd.DataFrame({"id": [f"c{who}" for who in range(31)]})  # the last has no event


def random_events(rows=900):
    """Half days apart, so that many are at one instant, or just at a step."""
    rng = np.random.default_rng(0)
    kinds = ["sent", "Sent", "click", "purchase", "other", "left"]
    events = pd.DataFrame(
        {
            "id": rng.choice(PEOPLE.id[:-1], rows),
            "day": rng.integers(-20, 100, rows) / 2,
            "event": rng.choice(kinds, rows, p=[0.2, 0.05, 0.3, 0.3, 0.14, 0.01]),
            "offer": rng.choice(["mail", "MAIL", "call", "fax"], rows),
            "channel": rng.choice(["email", "SMS"], rows),
            "hour": rng.choice(["8:00", "20:00:00"], rows),
            "amount": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(-5, 90, rows)),
            "shelf": rng.choice(["Tea", "tea", "Jam"], rows),
        }
    )
    events.loc[events.event.str.lower() != "sent", ["offer", "channel", "hour"]] = ""
    events.loc[events.event != "purchase", "amount"] = np.nan
    return events


def event_model(history=None):
    """With the default history, and more."""
    keys = {"data": EVENT_DATA, "actions": ACTIONS, "default_action": "none"}
    tea = [Property("click", "shelf", "Tea")]
    usual = with_history(validated(keys, "the test"), ["click"], tea, "the test").features.history
    usual = {name: each.model_dump(exclude_defaults=True) for name, each in usual.items()}
    history = history or usual | OWN
    frame = pd.DataFrame(dict.fromkeys(history, (0.0, 1, 40)) | {"last_action": [*ACTIONS]})
    return untrained(frame, ACTIONS, EVENT_DATA, history=history)


def stepped(step, memory, events, day):
    slot = events.groupby("id").cumcount().to_numpy()
    row, shape = pd.Index(PEOPLE.id).get_indexer(events.id), (len(PEOPLE), slot.max(initial=-1) + 1)
    cells = {"event.time": (events.day * DAY).to_numpy(np.int64), "number.amount": events.amount}
    texts = {"event.kind": "event", "event.action": "offer", "text.shelf": "shelf"}
    texts |= {f"part.{part}": part for part in PARTS}
    cells |= {name: as_texts(events[column]) for name, column in texts.items()}
    [at] = {"at", "at_"} & step.inputs.keys()
    feed = {"memory": memory, at: np.full(len(PEOPLE), int(day * DAY))}
    for name in cells.keys() & step.inputs.keys():
        feed[name] = np.full(shape, "" if name in texts else 0, cells[name].dtype)
        feed[name][row, slot] = cells[name]
    return step.run(feed)


def no_memory(step):
    return np.zeros((len(PEOPLE), step.inputs["memory"].shape[1]))


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Of the windows, its network reads one."""
    model, folder = event_model(), tmp_path_factory.mktemp("step")
    windows = {name for name, each in model.config.features.history.items() if each.over}
    names = np.array([code.name for code in model.encoder.codes])[model.encoder.owners]
    model.network.weights[0][np.isin(names, [*windows - {"purchase_mean_365d"}])] = 0
    return journeys.export(saved(model, folder), folder / "model.onnx")


def test_over_several_periods(export):
    scorer, events = Scorer.load(export.path.with_name("model")), random_events()
    step, scoring = Session(export.step), Session(export.path)
    history = scorer.model.config.features.history
    memory, before = no_memory(step), -np.inf
    for day in (0, 7, 14, 14.25, 14.375, 28, 60):
        # The batches overlap, and hold events that have not happened yet.
        margin = 0 if day == 14.375 else 2
        found = stepped(
            step, memory, events[events.day.between(before - margin, day + margin)], day
        )
        memory, before = found["new_memory"], day
        assert np.isfinite(memory).all()
        raw = RawTable.of(PEOPLE, scorer.column_spec(events, day), "the test")
        raw, ended = scorer.with_history(raw, events, day)
        assert found["ended"].tolist() == ended.tolist()
        for name in (name for name, each in history.items() if not each.over):
            if name == "last_action":
                assert found[name].tolist() == raw.columns[name].fillna("").tolist()
            else:
                np.testing.assert_allclose(found[name], raw.columns[name], 1e-6, 1e-6, err_msg=name)
    assert ended.any()
    assert all(np.nan_to_num(found[name]).any() for name in scorer.model.config.features.fading)
    frame = pd.DataFrame({name: found.get(name, raw.columns[name]) for name in scoring.inputs})
    actions = scorer.score(PEOPLE, events, day).action[~ended]
    assert scoring.score(frame)["action"][~ended].tolist() == actions.tolist()


def test_it_says_which_features_that_are_read_it_cannot_give(export):
    assert export.unstepped == ["purchase_mean_365d"]
    assert "The step cannot give 'purchase_mean_365d'" in export.notes[-1]


def test_a_memory_of_other_features_is_refused(tmp_path):
    def step_of(half_life):
        model = event_model({"clicks": {"count": "click", "half_life": half_life}})
        return Session(journeys.export(saved(model, tmp_path), tmp_path / "model.onnx").step)

    events = random_events()[:1].assign(id="c0", day=0, event="click")
    found = stepped(step := step_of("7d"), no_memory(step), events, 7)
    assert found["clicks"][0] == 0.5
    assert stepped(step_of("7d"), found["new_memory"], events, 14)["clicks"][0] == 0.25
    assert stepped(step, found["new_memory"], events, 3)["clicks"][0] == 0.5  # time never goes back
    with pytest.raises(Exception, match="memory is of other history features"):
        stepped(step_of("8d"), found["new_memory"], events, 14)
