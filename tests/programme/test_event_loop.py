"""The weekly loop with one config, fed nothing but a growing export of events."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import journeys
from journeys import InputError, Scorer
from journeys.io.raw_table import RawTable
from journeys.learners.dqn.dynamics.fading import Memory
from journeys.model.folder import load_model
from journeys.serving.ledger import Ledger

COSTS = {"none": 0, "mail": 0.5, "call": 1}
DATA = {"events": "events.csv", "customer": "id", "time": "time", "event": "event"}
DATA |= {"sends": ["sent"], "action": "offer", "rewards": {"order": "amount"}, "endings": ["left"]}
PEOPLE = pd.DataFrame({"id": [f"c{n}" for n in range(240)], "age": 20 + np.arange(240) % 50})
NAMED = {
    "last_offer": {"last": "offer", "of": "sent"},
    "sends": {"count": "sent", "half_life": "14d"},
}


def monday(week):
    return pd.Timestamp("2026-01-05") + pd.Timedelta(weeks=week)


def configured(history=None, data=None, **keys):
    return {
        "data": DATA | ({"schedule": {"every": "7d"}} if data is None else data),
        "features": {"numbers": ["age"], "history": history} if history else {"numbers": ["age"]},
        "actions": {name: {"cost": cost} for name, cost in COSTS.items()},
        "default_action": "none",
        "discount": 0,
        "learner": "table",
        "policy": {"holdout": 0.2},
    } | keys


def week_of(week, action, gone=()):
    """Mail is clicked, and sells."""
    rng, rows = np.random.default_rng(week + 100), PEOPLE[["id"]].assign(offer=action)
    rows = rows[~rows.id.isin(gone)]

    def some(event, hours, chance, **columns):
        time = monday(week) + pd.Timedelta(hours=hours)
        return rows[rng.random(len(rows)) < chance].assign(time=time, event=event, **columns)

    return pd.concat(
        [
            some("sent", 9, rows.offer != "none"),
            some("click", 11, 0.5 * (rows.offer == "mail")),
            some("browse", 30, 0.4, offer=None),
            some("order", 60, 0.2 + 0.6 * (rows.offer == "mail"), offer=None, amount=10.25 - week),
            some("left", 160, 0.02, offer=None),
        ]
    )


def past(sends):
    actions = np.resize(list(COSTS), len(PEOPLE)) if sends else "none"
    return pd.concat(week_of(week, actions) for week in (-3, -2, -1)).query("event != 'left'")


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    """Three weeks, from an export that had no send and no click."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("loop"))
        patch.setattr("journeys.learners.tensorboard.TensorBoardLogger.heat_map", lambda *_: None)
        patch.setattr("journeys.programme.update.render", lambda *_: "")  # both are slow
        Path("job.yaml").write_text(yaml.safe_dump(configured(), sort_keys=False))
        (events := past(sends=False)).to_csv("events.csv", index=False)
        notes, states = [], [journeys.start("job.yaml", PEOPLE, "model").states]
        for week in range(3):
            plan = journeys.plan("model", PEOPLE, "ledger.db", monday(week), events="events.csv")
            action, gone = plan.to_frame().action.to_numpy(), events.id[events.event == "left"]
            (events := pd.concat([events, week_of(week, action, gone)])).to_csv("events.csv")
            journeys.record("events.csv", "ledger.db", config="job.yaml")
            update = journeys.learn(
                "model", "ledger.db", "model", monday(week + 1), config="job.yaml"
            )
            notes += [*plan.notes, *update.status.notes]
            states.append(len(load_model(Path("model")).table.states))
    return folder, events, notes, states


def decided(folder):
    """The ledger's decisions, with their features as columns."""
    with Ledger(folder / "ledger.db") as ledger:
        rows = pd.concat(ledger.decisions(), ignore_index=True)
    rows["time"] = rows.time.dt.tz_localize(None)
    return rows.join(pd.DataFrame(rows.features.tolist())).set_index(["customer", "time"])


def test_the_ledger_holds_what_prepare_makes_of_the_same_export(loop):
    folder, events, *_ = loop
    config = load_model(folder / "model").config
    keys = config.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    keys["data"]["schedule"] |= {"from": "2026-01-05", "until": "2026-01-26"}
    table = journeys.prepare(keys, events=events, customers=PEOPLE).set_index(["customer", "time"])
    every, numbers = decided(folder), list(config.features.all_numbers)
    rows = every.loc[table.index]
    np.testing.assert_allclose(rows[numbers].astype(float), table[numbers])
    for name in ("action", "last_action"):
        assert rows[name].fillna("").tolist() == table[name].fillna("").tolist()
    after_leaving = every.drop(table.index)
    assert len(after_leaving) > 5
    assert set(after_leaving.action) == {"none"}

    profit = (table.reward - table.action.map(COSTS)).reindex(every.index, fill_value=0)
    status = journeys.status(folder / "ledger.db", monday(3))
    for group in ("model", "holdout"):
        by_week = profit[every.pathway == group].groupby("time").mean()
        assert status.profit_by_group[group] == pytest.approx(by_week.tolist())


def test_responses_that_the_first_export_lacked_are_counted_and_scaled(loop):
    folder, events, *_ = loop
    scorer, rows = Scorer.load(folder / "model"), decided(folder)
    last, clicks = rows.xs(monday(2), level="time"), events[events.event == "click"]
    clicked = last.index.isin(clicks.id[clicks.time < monday(2)])
    assert ((last.other_kinds_after_mail_overall > 0) == clicked).all()
    assert not last.other_kinds_after_call_overall.any()
    raw = RawTable.of(rows[rows.pathway == "model"], scorer.column_spec(None, None), "the ledger")
    encoder = scorer.model.encoder
    inputs = encoder.encode(encoder.read(raw))
    names = np.array(scorer.model.config.features.names)[encoder.owners]
    assert inputs[:, names == "contacts_latest"].std() == pytest.approx(1, abs=0.15)
    assert np.abs(inputs[:, names == "days_since_contact"]).max() < 2


def test_the_loop_learns_what_sells_and_takes_its_own_effects_for_no_fault(loop):
    folder, events, notes, states = loop
    scores = Scorer.load(folder / "model").score(PEOPLE, events, monday(3))
    assert (scores.action == "mail").mean() > 0.7
    assert states[0] == states[1]  # the first plan's customers are those that it started with
    assert not [note for note in notes if re.search("contact|decision's window|lack", note)]
    drifts = journeys.status(folder / "ledger.db", monday(3)).feature_drift
    assert {each[0].split("_")[0] for each in drifts} == {"order"}  # sales did change


def test_an_export_that_stops_having_the_programmes_sends_is_noted(loop):
    folder, events, *_ = loop
    events = events[(events.event != "sent") | (events.time < monday(2))]
    given = folder / "model", PEOPLE, folder / "ledger.db", monday(3)
    notes = journeys.plan(*given, events=events, dry_run=True).notes
    assert any("lack the ledger's latest sends" in note for note in notes)


def test_forgotten_options_are_named(loop):
    folder, *_ = loop
    with pytest.raises(InputError, match=r"features\.history.*It comes from events: give"):
        journeys.plan(folder / "model", PEOPLE, folder / "ledger.db", monday(3))
    with pytest.raises(InputError, match="For an export of events, give"):
        journeys.record(folder / "events.csv", folder / "ledger.db")


def test_an_action_that_features_count_can_be_retired(loop, tmp_path, monkeypatch):
    monkeypatch.setattr("journeys.learners.tensorboard.TensorBoardLogger.heat_map", lambda *_: None)
    folder, events, *_ = loop
    config, ledger = configured(actions={"none": {}, "call": {"cost": 1}}), folder / "ledger.db"
    journeys.learn(folder / "model", ledger, tmp_path / "new", monday(4), config=config)
    plan = journeys.plan(
        tmp_path / "new", PEOPLE, ledger, monday(3), config=config, events=events, dry_run=True
    )
    assert set(plan.to_frame().action) == {"none", "call"}
    assert "Nobody randomised" not in (tmp_path / "new" / "report.html").read_text("utf-8")


def test_a_named_last_action_is_one_feature_in_the_file_and_in_the_ledger(tmp_path, monkeypatch):
    class Reached(Exception):
        pass

    def decisions(ledger_log, encoder):
        raise Reached(Memory.of(ledger_log.config, encoder).superseded.tolist())

    monkeypatch.setattr("journeys.programme.ledger_table.LedgerLog.decisions", decisions)
    config, model, ledger = configured(NAMED), tmp_path / "model", tmp_path / "ledger.db"
    journeys.start(config, PEOPLE, model, events=(events := past(sends=True)))
    journeys.plan(model, PEOPLE, ledger, monday(0), events=events)
    with pytest.raises(Reached, match=r"False, False, True"):
        journeys.learn(model, ledger, model, monday(1), config=config)


@pytest.mark.parametrize(
    "data",
    [
        {"schedule": {"every": "7d", "from": "2025-12-15", "until": "2025-12-22"}},
        {"schedule": {"every": "7d", "from": "2031-01-06", "until": "2032-01-05"}},
        {"schedule": {"every": "7d", "from": "2026-01-05"}, "customers": "people.csv"},
        {"outcome_window": "7d"},
    ],
)
def test_start_reads_the_whole_export_whatever_the_schedules_dates(data, tmp_path):
    started = journeys.start(configured(NAMED, data), PEOPLE, tmp_path, events=past(sends=True))
    assert "480 sends" in started.notes[0]
    assert "journeys train" in started.notes[0]
    # The last event is on a Wednesday, so the last send is 2 days and 15 hours old.
    most = sum(0.5 ** (days / 14) for days in (2.625, 9.625, 16.625))
    assert load_model(tmp_path).encoder.numbers[1].high == pytest.approx(most)


def test_start_forecasts_one_outcome_for_each_decision_however_short_its_window(tmp_path):
    config = configured(NAMED, {"schedule": {"every": "7d"}, "attribution_window": "2d"})
    assert journeys.start(config, PEOPLE, tmp_path, events=past(False)).forecast.period_days == 7


def test_start_takes_an_export_with_no_events_yet(tmp_path):
    started = journeys.start(configured(), PEOPLE, tmp_path, events=past(sends=False)[:0])
    assert "No event is of the kind 'sent' yet" in started.notes[0]


@pytest.mark.parametrize(("schedule", "key"), [({}, "from"), ({"from": "2025-12-15"}, "until")])
def test_a_log_to_learn_from_needs_its_dates(schedule, key):
    config = configured(data={"schedule": {"every": "7d"} | schedule})
    with pytest.raises(InputError, match=f"add `{key}`.*journeys start"):
        journeys.prepare(config, events=past(sends=True), customers=PEOPLE)


def test_sends_are_recorded_with_the_times_and_fees_of_their_campaigns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("campaigns.csv").write_text("code,offer,from,fee\nA,mail,2026-01-05 09:00,0.25\n")
    data = {"events": [{"file": "sends.csv", "kind": "sent"}, "events.csv"], "campaign": "code"}
    data |= {"campaigns": {"file": "campaigns.csv", "start": "from"}, "costs": {"sent": "fee"}}
    order = {"id": ["c1"], "time": "2026-01-06 10:00", "event": "order", "amount": 8}
    exports = [pd.DataFrame({"id": ["c1"], "code": "A"}), pd.DataFrame(order)]
    with Ledger("ledger.db") as ledger:
        journeys.record(exports, "ledger.db", config=configured(data=data))
        outcomes = pd.concat(ledger.outcomes()).sort_values("time")
    assert outcomes.reward.tolist() == [-0.25, 8]
    assert outcomes.time.dt.hour.tolist() == [9, 10]


def test_an_ending_among_the_events_lapses_with_restart_after(tmp_path):
    left = pd.DataFrame({"id": PEOPLE.id[:100], "time": monday(-1), "event": "left"})
    left.loc[:39, "time"] = monday(-5)
    events, policy = pd.concat([past(sends=False), left]), {"restart_after": "30d"}
    journeys.start(configured(NAMED, policy=policy), PEOPLE, tmp_path / "model", events=events)
    plan = journeys.plan(tmp_path / "model", PEOPLE, tmp_path / "l.db", monday(0), events=events)
    action = plan.to_frame().action
    assert set(action[:40]) == set(COSTS)
    assert set(action[40:100]) == {"none"}
