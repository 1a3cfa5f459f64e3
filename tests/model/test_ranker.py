import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from journeys import InputError, Ranker, Scorer
from journeys.model.ranker.logistic import sigmoid
from tests.promotions import (
    CONFIG,
    ITEMS,
    STAR,
    impressions,
    offers,
    train_on,
    trained_folder,
    with_clicks,
)


@pytest.fixture
def ranker():
    return Ranker.load(trained_folder(), seed=0)


def firsts(ranker, candidates, times=100):
    chosen = pd.Series([ranker.rank(candidates, 1).item_id.item() for _ in range(times)])
    return chosen.value_counts(normalize=True).reindex(candidates.item_id, fill_value=0)


def test_the_top_k_agree_with_their_scores():
    candidates = offers(ITEMS, note="kept").set_axis(range(100, 120))
    whole, top = (Ranker.load(trained_folder(), seed=1).rank(candidates, k) for k in (99, 3))
    assert whole.drawn_rate.is_monotonic_decreasing
    pd.testing.assert_frame_equal(top, whole.head(3))
    pd.testing.assert_frame_equal(whole.drop(columns="drawn_rate").sort_index(), candidates)
    assert (whole.item_id.iloc[0], whole.item_id.iloc[-1]) == (STAR, "dud")
    assert whole.drawn_rate.iloc[0] == pytest.approx(sigmoid(np.array(-0.7)), abs=0.1)


def test_features_rank_new_items_and_an_item_appears_once(ranker):
    assert firsts(ranker, offers(["x", "y"], [0.0, 0.5])).y > 0.9
    assert ranker.rank(offers(["p1"] * 2, [0.0, 0.5])).discount.tolist() == [0.5]
    assert ranker.rank(offers(ITEMS).head(0)).empty


def test_equal_new_items_are_tried_at_once_and_equally(ranker):
    shares = firsts(
        ranker, offers(["p3", "new 1", "new 2", "new 3", "new \U0001f469\u200d\U0001f527"]), 400
    )
    assert shares.iloc[1:].to_numpy() == pytest.approx(shares.iloc[1:].mean(), abs=0.08)
    assert shares.iloc[1:].min() > 0.12
    assert len(ranker.items()) == len(ITEMS)


@pytest.mark.parametrize("learns", [True, False])
def test_hidden_appeal_is_found_only_with_updates(ranker, learns):
    candidates, rng = offers(["gem", "a", "b", "c", "d"]), np.random.default_rng(0)
    for _ in range(15):
        shown = pd.concat([ranker.rank(candidates, 2)] * 15)
        if learns:
            ranker.update(with_clicks(shown, rng, {"gem": 2}))
    assert (firsts(ranker, candidates, 50).gem > 0.9) == learns


@pytest.mark.parametrize("setting", ["", "ranker: {item_spread: 0.75}"])
def test_the_spread_follows_the_clicks_unless_it_is_given(tmp_path, setting):
    rng, is_learned = np.random.default_rng(0), not setting
    train_on(with_clicks(impressions(), rng, {}), tmp_path, CONFIG + setting)
    ranker = Ranker.load(tmp_path / "model")
    assert (ranker.item_spread < 0.2) == is_learned
    # Where items have no appeal of their own, a new one with worse features is not worth a try.
    assert (firsts(ranker, offers(["p1", "new"], [0.35, 0.2]), 60).new < 0.05) == is_learned

    hidden = {f"new {number}": (-1) ** number for number in range(30)}
    ranker.update(with_clicks(offers([*hidden] * 100), rng, hidden))
    assert ranker.item_spread == pytest.approx(0.75, abs=0.15 if is_learned else 0)


def test_a_batch_equals_one_at_a_time_and_a_blank_is_not_a_no(ranker):
    shown = offers(
        ["p1", "new", "new", "p2", "once"], [0.1, 0.2, 0.3, 0.4, 0], clicked=[1, 0, 1, 0, 1]
    )
    single = Ranker.load(trained_folder())
    ranker.update(pd.concat([shown, offers(["p1", "later"], clicked=np.nan)]))
    for row in range(len(shown)):
        single.update(shown.iloc[[row]])
        assert single.items().notna().all(axis=None)
    pd.testing.assert_frame_equal(ranker.items(), single.items(), atol=1e-8)


def test_saving_and_going_on_equals_never_stopping(ranker, tmp_path):
    folder, shown = (
        shutil.copytree(trained_folder(), tmp_path / "model"),
        offers(["new"], clicked=1),
    )
    ranker.rank(offers(ITEMS))
    ranker.update(shown)
    ranker.retire(["dud"])
    ranker.save(folder)
    again = Ranker.load(folder)
    for each in (ranker, again):
        each.update(shown)
    ours, theirs = (each.rank(offers(["new", *ITEMS]), 9) for each in (ranker, again))
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    assert (folder / "report.html").exists()


def test_retired_items_free_their_memory_and_move_no_other(ranker):
    before = ranker.items()
    ranker.retire([*ITEMS[:15], "unknown"])
    pd.testing.assert_frame_equal(ranker.items(), before.drop(ITEMS[:15]), atol=1e-7)
    assert len(ranker.contents()[1]["items"]["shows"]) == 5


def test_past_the_limit_the_longest_unshown_go(tmp_path):
    ranker = train_on(impressions(300), tmp_path, CONFIG + "ranker: {max_items: 3}").ranker
    ranker.update(offers(["a", "b", "c", "a", "d"], clicked=0))
    assert sorted(ranker.items().index) == ["a", "c", "d"]


def test_a_price_that_gives_the_item_away_does_not_pass_its_appeal_on(tmp_path):
    log = impressions()
    log["price"] = log.item_id.map({name: 10 + at for at, name in enumerate(np.roll(ITEMS, 7))})
    ranker = train_on(log, tmp_path).ranker
    assert ranker.items()["mean"][STAR] == pytest.approx(1.5, abs=0.4)


def test_whom_an_item_suits_is_learned(tmp_path):
    rng = np.random.default_rng(0)
    log = offers(rng.choice(["a", "b"], 3_000), weekday=rng.choice(["mon", "sun"], 3_000), time=0)
    suits = (log.item_id == "a") == (log.weekday == "mon")
    ranker = train_on(
        log.assign(clicked=1 * (rng.random(3_000) < 0.1 + 0.2 * suits)), tmp_path
    ).ranker
    assert firsts(ranker, offers(["a", "b"]), 20).a == 1
    assert firsts(ranker, offers(["a", "b"], weekday="sun"), 20).b == 1


def test_the_pictures(ranker):
    page = (trained_folder() / "report.html").read_text()
    assert page.count("<svg") == 2
    assert STAR not in page
    assert "&lt;b&gt;star" in page
    tb_logger = EventAccumulator(str(trained_folder() / "tensorboard/ranker")).Reload()
    name = next(tag for tag in tb_logger.Tags()["scalars"] if "item_mean/p" in tag).split("/")[1]
    for figure in ("mean", "variance"):
        last = tb_logger.Scalars(f"item_{figure}/{name}")[-1].value
        assert last == pytest.approx(ranker.items()[figure][name], abs=1e-6)


def test_ranking_imports_no_training_library():
    script = (
        "import sys, pandas, journeys; ranker = journeys.Ranker.load(sys.argv[1]); "
        "rows = pandas.DataFrame([dict(item_id=1, price=1, discount=0, weekday='', clicked=1)]); "
        "ranker.update(ranker.rank(rows)); import journeys.serving.http.server; "
        "print({'torch', 'lightning', 'lightgbm', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, trained_folder()]).strip()
        == b"set()"
    )


def test_bad_rows_are_refused_and_change_nothing(ranker):
    before = ranker.items()
    for shown, message in [
        (offers(["a", "b"], clicked=[1, 9.5]), "row 2, column 'clicked': '9.5' is neither"),
        (offers(["a", None], clicked=1), "row 2, column 'item_id': a blank is no item"),
        (offers(["a"]), "no column 'clicked'"),
    ]:
        with pytest.raises(InputError, match=message):
            ranker.update(shown)
    pd.testing.assert_frame_equal(ranker.items(), before)
    with pytest.raises(InputError, match="for `journeys rank`"):
        Scorer.load(trained_folder())


@pytest.mark.parametrize(
    ("change", "more", "message"),
    [
        ({"clicked": 0}, "", "needs both 1s and 0s"),
        ({"clicked": [1, 0, None]}, "", "blank_rewards"),
        ({}, "actions: {a: {}}", "remove `actions`"),
        ({}, "policy: {budgets: {sends: 1, per: 1d}}", "policy.budgets"),
        ({}, "policy: {caps: {at_most: 1, per: 1d}}", "exactly one item"),
    ],
)
def test_what_a_ranker_cannot_learn_or_keep_is_refused(tmp_path, change, more, message):
    with pytest.raises(InputError, match=message):
        train_on(impressions(3).assign(**change), tmp_path, CONFIG + more)
