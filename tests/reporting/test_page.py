"""The report, in a real browser. Without Chromium these skip; `.ci/run` installs it."""

import os
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from journeys import explain, report
from journeys.reporting.segments import state_names
from tests.evaluation.logs import campaign, table_on
from tests.jobs import mixed_log
from tests.learners.test_guardrails import DATA, GAIN, mailings
from tests.learners.test_right_values import funnel_log

CHROMIUM = os.environ.get("JOURNEYS_TEST_CHROMIUM") or shutil.which("chromium")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def show(browser):
    """Opens a page at a phone's width. It must ask for nothing, and raise no complaint."""
    page, events = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("request", lambda request: request.is_navigation_request() or events.append(request))
    page.on("console", lambda message: events.append(message.text))

    def opened(path):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert not page.locator("#drivers").is_visible()
        page.click("summary")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        return page

    yield opened
    page.close()
    assert events == []


def rows(page, section):
    return [
        " ".join(text.split()) for text in page.locator(f"#{section} tbody tr").all_inner_texts()
    ]


def test_it_tells_the_story_of_a_funnel(jobs, show):
    log = funnel_log()
    log["propensity"] = np.where(log.action == "nurture", 0.75, 0.25)
    actions = {"cash": {}, "nurture": {"cost": 0.1}}
    jobs.train(log, numbers=["stage"], actions=actions, learner="table", keep_aside=0.5)
    page = show(jobs.model / "report.html")
    assert page.locator("h1").inner_text() == "The model earns more than today's marketing."
    lifts = rows(page, "lift")
    assert lifts[1].startswith("looking one step ahead +5.1")
    assert lifts[2].startswith("always “cash” (doing nothing) +5.1")
    assert lifts[3].startswith("always “nurture” +0.00")
    assert "Roll it out" in page.locator("#verdict").inner_text()
    assert "not shown to beat the best plan" in page.locator("#verdict").inner_text()
    assert rows(page, "investments")[0].split()[:2] == ["nurture", "cash"]
    assert rows(page, "investments")[0].split()[3] == "-1.10"
    assert rows(page, "table")[0] == "stage 4 1.00 9.90"


def test_segments_and_drivers_name_the_feature_that_matters(jobs, show, command, tmp_path):
    def with_noise(log):
        return log.assign(noise=log.customer % 2)

    model = table_on(jobs, with_noise(campaign(2000, 0)), numbers=["young", "noise"])
    assert "has not been judged" in show(model / "report.html").locator("h1").inner_text()
    with_noise(campaign(2000, 1)).to_csv(tmp_path / "fresh.csv", index=False)
    out = tmp_path / "pages/new.html"
    assert command("report", model, tmp_path / "fresh.csv", "--out", out).code == 0
    page = show(out)
    assert page.locator(".badge").inner_text() == "better"
    found = {(*text.split()[:2], *text.split()[-2:]) for text in rows(page, "segments")[2:]}
    assert found == {("Young:", "yes", "mail", "100%"), ("Young:", "no", "none", "100%")}
    assert [text.split()[0] for text in rows(page, "drivers")] == ["young"]
    assert command("report", model, "--out", tmp_path / "fresh.csv").code == 2


def test_users_text_stays_text(jobs, show):
    tag, quote = "<img src=x onerror=alert(1)>", '"><b id=bold>{{ 7 * 7 }}</b>'
    log = campaign(1500, 0, steps=2).rename(columns={"young": tag})
    log = log.assign(
        action=log.action.replace("mail", quote), **{tag: log[tag].map({0: "x" * 300, 1: tag})}
    )
    actions, metrics = {"none": {"label": tag}, quote: {}}, {"metrics": {tag: "count"}}
    keys = {"categories": [tag], "actions": actions, "data": metrics, "learner": "table"}
    jobs.train(log.assign(count=log.customer % 2), keep_aside=0.2, **keys)
    page = show(jobs.model / "report.html")
    assert page.locator("img, script, #bold").count() == 0
    assert tag in page.locator("#drivers").inner_text()
    assert quote in page.locator("#segments").inner_text()
    assert tag in page.locator("#segments .legend").inner_text()
    assert tag in page.locator("#metrics").inner_text()


def test_a_states_name_gives_back_the_raw_values(jobs):
    _, _, encoder = jobs.read(log := mixed_log(), numbers=["age", "spend"], categories=["device"])
    values = np.array([[41, 250, encoder.categories[0].levels.index("ios")], [np.nan, 20, 0]])
    names = state_names(encoder, np.arange(len(encoder.owners)), encoder.encode(values))
    assert names == [
        "age 41, spend 250, device ios",
        f"age blank, spend 20, device {log.device.mode()[0]}",
    ]


def numbers(text):
    found = re.findall(r"[+-]?\d[\d,.]*", text.replace("\N{MINUS SIGN}", "-"))
    return [float(each.replace(",", "")) for each in found]


def test_it_gives_what_each_action_adds_and_what_a_budget_earns(jobs, show):
    table_on(jobs, campaign(2000, 0, steps=4), discount=0.9, keep_aside=None)
    page = show(jobs.model / "report.html")
    overall, by_segment = map(numbers, rows(page, "effects"))
    assert overall[::3] == pytest.approx([-0.5, -0.5], abs=0.2)
    assert by_segment[::3] == pytest.approx([-2.5, 1.5], abs=0.3)
    # For 10,000 customers, of whom the log mails half at random, and the model the young half.
    truths = [(0, 0.25 * 34_390), (10_000, 34_390)]
    for row, (true_spend, true_lift) in zip(rows(page, "budget"), truths, strict=True):
        spend, *_, low, high = numbers(row)
        assert spend == true_spend
        assert low <= true_lift <= high < low + 6_000
    assert page.locator(".plot .dot").count() == 3


def test_training_leaves_out_a_curve_that_its_sample_cannot_show(jobs, monkeypatch):
    monkeypatch.setattr("journeys.reporting.review._QUICK_CELLS", 41 * 20)
    model = table_on(jobs, log := campaign(2000, 0, effect=0.7), keep_aside=None)
    assert jobs.summary.model.verdict["verdict"] == "better"
    assert "What a smaller budget would earn" in report(model).html
    assert 'id="budget"' not in report(model).html
    assert 'id="budget"' in report(model, log).html


def test_it_speaks_by_part(jobs, show):
    log, rng = campaign(4000, 0, effect=0), np.random.default_rng(1)
    channel = np.where(log.action == "mail", rng.choice(["email", "sms"], len(log)), "")
    suits = channel == np.where(log.young, "sms", "email")
    log = log.assign(channel=channel, reward=log.reward + 3 * suits).drop(columns="propensity")
    channels = {"email": {"cost": 0.1}, "sms": {"cost": 1, "label": "Text message"}}
    actions = {"none": {}, "mail": {"label": "Weekly", "parts": {"channel": channels}}}
    table_on(jobs, log, actions=actions, keep_aside=None, data={"randomised": True})
    page = show(jobs.model / "report.html")
    assert page.locator("#segments h3").inner_text() == "Weekly: which channel"
    assert any(
        re.fullmatch("Young: yes .* Text message 100%", row) for row in rows(page, "segments")
    )
    [text_message] = (row for row in rows(page, "effects") if row.startswith("Text message"))
    assert numbers(text_message)[0] == pytest.approx(-0.9, abs=0.3)
    spends = [numbers(row)[0] for row in rows(page, "budget")]
    assert spends == pytest.approx([0, 500, 5_500], rel=0.05)
    said = explain(jobs.model, {"young": 1})
    assert "'mail', with channel 'sms'" in str(said)
    assert [(each.value, each.chosen) for each in said.parts] == [("email", False), ("sms", True)]
    assert said.parts[0].margin == pytest.approx(-2.1, abs=0.3)


def test_it_gives_each_metrics_lift_and_the_guardrails_price(jobs, show):
    keys = {"numbers": ["keen"], "actions": {"none": {}, "mail": {}}, "keep_aside": None}
    guardrails = {"complaints": {"max_ratio": 1.17}}
    table_on(jobs, mailings(6_000), data=DATA, guardrails=guardrails, **keys)
    page = show(jobs.model / "report.html")
    # The five keenest are mailed, and not half of everyone; only the least keen ever order.
    complaints, orders = (numbers(row)[:2] for row in rows(page, "metrics"))
    assert [*complaints, *orders] == pytest.approx([1_500, 0, 500, -500], abs=150)
    said = page.locator("#metrics").inner_text()
    assert "The guardrail on complaints, at most 117% of today's, is kept." in said
    cost = numbers(said.partition("Keeping it costs about")[2])[0]
    assert cost == pytest.approx(GAIN[:5].sum() / 10, abs=0.05)


def test_a_withheld_lift_shows_no_figure(jobs, show, tmp_path):
    model, log = table_on(jobs, campaign(1000, 0)), campaign(2000, 1)
    log.loc[log.young == 1, ["action", "propensity"]] = "none", 1.0
    page = show(report(model, log, tmp_path / "page.html").path)
    assert page.locator("h1").inner_text() == "This log cannot say what the model is worth."
    assert page.locator(".tiles b, .plot").count() == 0
    assert "withheld, since the log seldom" in rows(page, "budget")[-1]
