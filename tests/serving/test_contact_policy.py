"""Several programmes, each with its own ledger, under one contact policy."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
import yaml

import journeys
from journeys import InputError, Ledger, Outcome
from journeys.serving.shard_commits import ShardCommits
from tests.live import MONDAY, Live, day, new_ledger, people, surprise, write_model
from tests.receivers import Receiver
from tests.serving.test_live_parts import with_parts

ONE_A_WEEK = {"at_most": 1, "per": "7d"}


class Company:
    def __init__(self, folder, ledgers):
        self.file, self.ledgers = folder / "contacts.yaml", ledgers
        self.programmes = [Live(folder / str(n), each) for n, each in enumerate(ledgers)]
        for each in self.programmes:
            each.policy(shared="../contacts.yaml")
            Ledger(each.ledger).close()

    def share(self, **keys):
        self.file.write_text(yaml.safe_dump({"ledgers": self.ledgers} | keys))
        return self.programmes


@pytest.fixture
def company(tmp_path, request):
    with ExitStack() as stack:
        kinds = getattr(request, "param", ["sqlite"] * 2)
        made = [new_ledger(kind, tmp_path / str(n)) for n, kind in enumerate(kinds)]
        yield Company(tmp_path, list(map(stack.enter_context, made)))


def test_the_docs_example(company, tmp_path):
    page = (Path(__file__).parents[2] / "docs/contact-policy.md").read_text("utf-8")
    shared, own = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    company.file.write_text(shared)
    (tmp_path / "unsubscribed.csv").write_text("id\nc1\n")
    a, b = (Live(tmp_path, str(tmp_path / name)) for name in ("welcome.db", "winback.db"))
    a.config.write_text(own + "  holdout: 0\n  explore: {epsilon: 0}\n")
    with pytest.raises(InputError, match=r"no ledger at .*winback.db.*journeys approve"):
        a.plan(people(2))
    journeys.approve(a.model, a.ledger, config=a.config)
    turns = [(a, 0), (b, 0.5), (b, 2), (a, 4), (a, 7)]
    got = [each.actions(people(2), day(number)) for each, number in turns]
    assert [first for first, _ in got] == ["voucher", "none", "voucher", "none", "voucher"]
    assert {second for _, second in got} == {"none"}


@pytest.mark.parametrize(
    "company", [["sqlite"] * 3, ["postgres", "sqlite", "postgres"]], indirect=True
)
def test_programmes_that_plan_at_once_keep_to_one_cap(company, small_batches):
    programmes = company.share(caps=[{"at_most": 2, "per": "7d"}])
    with ThreadPoolExecutor(3) as pool:
        plans = pd.concat(pool.map(lambda each: each.plan(people(200)), programmes))
    assert plans.query("action != 'none'").groupby("id").size().tolist() == [2] * 200


def test_a_plan_that_another_programme_overtakes_is_drawn_again(company, monkeypatch):
    a, b = company.share(caps=[ONE_A_WEEK])
    written = ShardCommits.written

    def overtaken(self):
        monkeypatch.setattr(ShardCommits, "written", written)
        b.plan(people(150))
        return written(self)

    monkeypatch.setattr(ShardCommits, "written", overtaken)
    plan = a.policy(0.6, shared="../contacts.yaml").plan(people(300))
    assert set(zip(plan.action[:150], plan.propensity, strict=False)) == {("none", 1)}
    assert (plan.action[150:].nunique(), surprise(a.logged()) < 4) == (3, True)


def test_what_another_programme_did_not_deliver_or_cancelled_is_free(company):
    a, b = company.share(caps=[ONE_A_WEEK])
    first = a.plan(people(2))
    with Ledger(a.ledger) as ledger:
        ledger.add_outcomes([Outcome("bounce", decision_id=first.decision_id[0], delivered=False)])

    def preview():
        made = journeys.plan(b.model, people(2), b.ledger, day(1), config=b.config, dry_run=True)
        return made.to_frame().action.tolist()

    assert preview() == ["voucher", "none"]
    journeys.cancel(a.ledger, MONDAY)
    assert preview() == ["voucher", "voucher"]


def test_rules_name_the_actions_of_any_programme(company):
    a, b = company.share(
        caps=[{"actions": ["voucher", "push"], **ONE_A_WEEK}],
        cooldowns=[{"actions": ["mail"], "after": ["push"], "wait": "2d"}],
        consent=[{"actions": ["push"], "column": "push_ok"}],
    )
    write_model(b.model, actions={"none": {}, "banner": {}, "push": {}})
    assert b.actions(people(2, push_ok=[1, 0])) == ["push", "banner"]
    assert a.actions(people(2), day(1)) == ["none", "voucher"]
    assert a.actions(people(2), day(2)) == ["mail", "mail"]
    company.share(caps=[{"actions": ["vocher"], **ONE_A_WEEK}])
    with pytest.raises(InputError, match=r"no programme has 'vocher'. Did you mean 'voucher'"):
        a.plan(people(1), day(3))


def test_rules_name_the_values_of_parts(company):
    consent = {"channel": "sms", "column": "ok"}
    a, b = company.share(caps={"channel": "sms", **ONE_A_WEEK}, consent=consent)
    for each in (a, b):
        with_parts(each)
    assert a.plan(people(2, ok=[1, 0])).channel.tolist() == ["sms", "email"]
    assert b.plan(people(2, ok=1), day(1)).channel.tolist() == ["email", "sms"]


def test_a_running_decider_takes_up_the_file_and_sees_the_others(company):
    a, b = company.share()
    with a.decider() as first, b.decider() as second:
        assert first.decide("c0", {"segment": "keen"}).action == "voucher"
        company.share(caps=[ONE_A_WEEK])
        assert second.refresh() is None
        company.file.write_text("")
        assert "holds no keys" in second.refresh()
        got = [second.decide(each, {"segment": "keen"}).action for each in ("c0", "c1", "c1")]
    assert got == ["none", "voucher", "none"]


def test_send_and_prune_heed_it(company, tmp_path):
    a, _ = company.share(caps=[{"at_most": 1, "per": "30d"}])
    write_model(a.model, data={"customer": "id", "outcome_window": "1d"})
    plan = a.plan(people(2))
    (tmp_path / "stop.csv").write_text("id\nc0\n")
    company.share(caps=[{"at_most": 1, "per": "30d"}], suppress={"file": "stop.csv"})
    with Receiver() as receiver:
        journeys.send(plan, a.ledger, receiver.url)
    assert receiver.customers() == ["c1"]
    with pytest.raises(InputError, match="Give at least 30d"):
        journeys.prune(a.ledger, keep="7d")


@pytest.mark.parametrize("lost", ["a rule", "a ledger", "the file"])
def test_a_loss_needs_approval(company, lost):
    a, b = company.share(caps=[ONE_A_WEEK])
    b.plan(people(1))
    assert a.actions(people(1)) == ["none"]
    if lost == "the file":
        a.policy()
    else:
        company.share(**{} if lost == "a rule" else {"ledgers": [a.ledger], "caps": [ONE_A_WEEK]})
    with pytest.raises(InputError, match="shared contact policy lacks"):
        a.plan(people(1), day(1))
    assert journeys.approve(a.model, a.ledger, config=a.config).approved
    assert a.actions(people(1), day(1)) == ["voucher"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"ledgers": ["1/ledger.db"]}, "`ledgers` lacks"),
        ({"ledgers": ["0/ledger.db", "1/ledger.db", "1/../1/ledger.db"]}, "listed twice"),
        ({"ledgers": []}, "add `ledgers`"),
        ({"budgets": []}, "'budgets' cannot be shared"),
        ({"caps": [{"per": "7d"}]}, "contacts.yaml: caps: 0: at_most"),
    ],
)
def test_slips_in_the_file(company, keys, message):
    with pytest.raises(InputError, match=message):
        company.share(**keys)[0].plan(people(1))
