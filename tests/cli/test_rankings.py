"""Rankings by command and over HTTP, into the ledger and back into the ranker."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import journeys
from journeys import InputError, Ledger, Outcome, Ranker
from tests.promotions import CONFIG, ITEMS, STAR, offers, trained_folder
from tests.serving.http.servers import serving


def candidates(customers, items=ITEMS[:6], **columns):
    ids = np.tile([f"c{number}" for number in range(customers)], len(items))
    return offers(np.repeat(items, customers), customer_id=ids, **columns)


@pytest.fixture
def rank(command, tmp_path):
    def run(frame, *options):
        frame.to_csv(tmp_path / "candidates.csv", index=False)
        files = (trained_folder(), tmp_path / "candidates.csv", "--out", tmp_path / "out.csv")
        ran = command("rank", *files, *options)
        return ran.err if ran.code else pd.read_csv(tmp_path / "out.csv")

    return run


def ruled(live, **policy):
    live.config.write_text(yaml.safe_dump({"policy": {"holdout": 0} | policy}))
    return live


def on(live, at="2026-03-02"):
    return "--ledger", live.ledger, "--at", at, "--config", live.config


def test_a_file_of_candidates(rank):
    ranked = rank(frame := candidates(3), "-k", 2)
    assert ranked.customer_id.tolist() == ["c0", "c0", "c1", "c1", "c2", "c2"]
    assert ranked.position.tolist() == [1, 2] * 3
    assert set(ranked.item_id[::2]) == {STAR}
    assert ranked.drawn_rate.is_unique
    assert sorted(rank(frame[::-1], "-k", 2).drawn_rate) == sorted(ranked.drawn_rate)
    assert rank(frame, "-k", 2, "--seed", 1).drawn_rate.tolist() != ranked.drawn_rate.tolist()
    assert len(rank(offers(ITEMS))) == 5
    assert rank(frame.head(0)).empty
    assert "Name it in --customer" in rank(frame.rename(columns={"customer_id": "user"}))
    assert "line 2, column 'price'" in rank(frame.assign(price="dear"))
    assert "both --ledger and --at" in rank(frame, "--at", "2026-03-02")


def test_rankings_go_in_the_ledger_with_their_positions(rank, on_each_ledger):
    live = ruled(on_each_ledger, holdout=0.3, random=0.3)
    ranked = rank(frame := candidates(40, ITEMS[5::-1]), "-k", 2, *on(live))
    pd.testing.assert_frame_equal(rank(frame.assign(discount=0), *on(live)), ranked)
    logged = live.logged()
    assert logged.action.tolist() == ranked.item_id.tolist()
    assert logged.position.tolist() == [1, 2] * 40
    assert logged.features[0] == {"price": 10, "discount": 0.2, "weekday": "mon"}
    by_group = dict(list(logged[logged.position == 1].groupby("pathway")))
    assert set(by_group["holdout"].action) == {ITEMS[5]}
    assert set(by_group["model"].action) == {STAR}
    assert by_group["model"].propensity.isna().all()
    assert set(by_group["random"].propensity) == {1 / 6}


def test_rules_hold(rank, live):
    ruled(
        live,
        consent={"column": "agreed"},
        eligible={"p0": {"price": {"min": 99}}},
        caps={"actions": [STAR], "at_most": 1, "per": "7d"},
    )
    frame = candidates(2, agreed=[True, False] * 6)
    first, second = (rank(frame, *on(live, day)) for day in ("2026-03-02", "2026-03-03"))
    assert set(first.customer_id) == {"c0"}
    assert set(first.item_id) == set(ITEMS[:6]) - {"p0"}
    assert set(second.item_id) == set(first.item_id) - {STAR}


def test_learning_at_a_mistyped_year_hides_no_later_ranking(rank, live, command, tmp_path):
    config, model = tmp_path / "window.yaml", tmp_path / "next"
    config.write_text(CONFIG.replace("time: time", "outcome_window: 1d"))
    for source, at in ((trained_folder(), "2026-03-02"), (model, "2026-03-09")):
        rank(candidates(4, ["new"]), *on(ruled(live), at))
        options = "--ledger", live.ledger, "--at", "2062-03-03", "--config", config
        assert "4 new impressions" in command("learn", source, *options, "--out", model).out


def test_rankings_that_are_close_in_time_can_each_be_repeated(rank, live):
    ruled(live, plans_apart="1h")
    first, _ = (rank(candidates(2), *on(live, f"2026-03-02T{hour}:00")) for hour in (10, 12))
    pd.testing.assert_frame_equal(rank(candidates(2), *on(ruled(live), "2026-03-02T10:00")), first)


def test_learning_counts_each_matured_impression_once(rank, live, command, tmp_path):
    ids = rank(candidates(4, ["new"]), *on(ruled(live))).decision_id
    config, model = tmp_path / "window.yaml", tmp_path / "next"
    config.write_text(CONFIG.replace("time: time", "outcome_window: 1d"))

    def click(name, row, position=1):
        with Ledger(live.ledger) as ledger:
            ledger.add_outcomes([Outcome(name, 1, ids[row], position=position)])

    def learn(source, at):
        assert (
            command("learn", source, *on(live, at)[:4], "--config", config, "--out", model).code
            == 0
        )
        return Ranker.load(model).items().reindex(["new"], fill_value=0).iloc[0, :2].tolist()

    assert learn(trained_folder(), "2026-03-02T12:00") == [0, 0]
    click("early", 0)
    assert learn(model, "2026-03-02T23:00") == [0, 0]
    assert learn(model, "2026-03-03") == learn(model, "2026-03-03") == [4, 1]
    click("twice", 0)
    (tmp_path / "late.csv").write_text(f"outcome_id,decision_id,position,reward\nz,{ids[1]},1,1\n")
    assert command("record", tmp_path / "late.csv", "--ledger", live.ledger).code == 0
    assert learn(model, "2026-03-04") == learn(model, "2026-03-05") == [4, 2]
    tb_logger = EventAccumulator(str(model / "tensorboard/live")).Reload()
    assert tb_logger.Scalars("item_mean/new")[-1].value == pytest.approx(
        Ranker.load(model).items()["mean"].new
    )
    for position in (None, 2):
        with pytest.raises(InputError, match="from 1 to 1"):
            click("lost", 0, position)


def test_the_route(live):
    ruled(live).model = trained_folder()
    rows = offers(ITEMS).drop(columns="weekday").to_dict("records")
    body = {"customer": "c1", "features": {"weekday": "mon"}, "candidates": rows, "k": 3}
    with serving(live) as [server]:
        answer = server.call("/rankings", body, Idempotency_Key="visit").json
        assert answer["items"][0] == {"position": 1, "item": STAR}
        assert server.call("/rankings", body, Idempotency_Key="visit").json == answer
        click = {"outcome_id": "o", "decision_id": answer["decision_id"], "reward": 1}
        assert server.call("/outcomes", click).status == 422
        assert server.call("/outcomes", click | {"position": 2}).json["new"]
        refusal = server.call("/rankings", body | {"features": {}})
        assert (refusal.status, refusal.json["detail"][:21]) == (422, "candidates.0.weekday:")
        assert server.call("/rankings", body | {"candidates": []}).json["items"] == []
        assert "POST /rankings" in server.decide("c1").text
        assert "journeys_rankings_total 1.0" in server.call("/metrics").text
    assert live.logged().action.tolist() == [each["item"] for each in answer["items"]]
    assert live.outcomes().position.tolist() == [2]


def test_status_measures_the_lift_of_whole_rankings(rank, live, command):
    ranked = rank(candidates(600, ITEMS[5::-1]), "-k", 2, *on(ruled(live, holdout=0.5)))
    luck = np.random.default_rng(0).random(len(ranked))
    clicked = ranked[luck < np.where(ranked.item_id == STAR, 0.6, 0.1)]
    with Ledger(live.ledger) as ledger:
        ledger.add_outcomes(
            Outcome(str(row.Index), 1, row.decision_id, position=row.position)
            for row in clicked.itertuples()
        )
    ran = command("status", *on(live, "2026-03-04")[:4], "--window", "1d", "--json")
    status = json.loads(ran.out)
    assert (status["decisions"], status["verdict"]) == (600, "better")
    assert status["lift"]["estimate"] == pytest.approx(0.5, abs=0.12)


def test_the_features_of_the_items_that_were_chosen_do_not_adjust_the_lift(rank, live):
    """The model puts the larger discount first, and the discount is all that is earned."""
    rng = np.random.default_rng(0)
    frame = candidates(100, ITEMS[2:4], discount=rng.uniform(0, 0.5, 200))
    ranked = rank(frame, "-k", 1, *on(ruled(live, holdout=0.3)))
    ranked["earned"] = ranked[["customer_id", "item_id"]].merge(frame).discount
    with Ledger(live.ledger) as ledger:
        ledger.add_outcomes(
            Outcome(row.decision_id, row.earned, row.decision_id, position=1)
            for row in ranked.itertuples()
        )
    means = ranked.groupby("pathway").earned.mean()
    lift = journeys.status(live.ledger, "2026-03-04", window="1d").lift
    assert lift.estimate == pytest.approx(means.model - means.holdout)
    assert lift.estimate > 0.04
