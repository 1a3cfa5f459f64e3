"""The webhook's signature, Klaviyo's and Braze's protocols, and the secrets of all three."""

import base64
import hmac
import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from journeys import InputError, Ledger, Outcome
from journeys.config.destinations import read_destination
from journeys.serving.sending.webhook import signature, signing_key
from tests.live import Live, people, write_model
from tests.receivers import Answer, BrazeService, KlaviyoService


@pytest.fixture
def klaviyo(monkeypatch):
    monkeypatch.setenv("JOURNEYS_KLAVIYO_KEY", "pk_secret")
    with KlaviyoService() as service:
        service.to = {
            "klaviyo": {"url": service.url, "profile": {"email": "mail", "external_id": "id"}}
        }
        yield service


@pytest.fixture
def braze(monkeypatch):
    monkeypatch.setenv("JOURNEYS_BRAZE_KEY", "braze-secret")
    with BrazeService() as service:
        routes = {"campaigns": {"voucher": "v-1"}, "canvases": {"mail": "m-1"}}
        service.to = {"braze": {"url": service.url, **routes}}
        yield service


def with_mail(plan):
    return plan.assign(mail=plan.id + "@example.com")


def test_the_signature_is_that_of_the_standards_own_example():
    key, body = signing_key("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"), b'{"test": 2432232314}'
    signed = signature(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", body)
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_request_is_signed_with_each_secret_that_is_set(live, receiver, send, monkeypatch):
    plan = live.plan(people(2))
    send(live, plan[:1])
    monkeypatch.setenv(
        "JOURNEYS_WEBHOOK_SECRET", f"whsec_{base64.b64encode(b'new').decode()} old\n"
    )
    monkeypatch.setenv("JOURNEYS_WEBHOOK_TOKEN", "token")
    send(live, plan)
    (_, unsigned, _), (_, headers, body) = receiver.calls
    assert not {"webhook-signature", "authorization"} & set(map(str.lower, unsigned))
    content = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digests = [base64.b64encode(hmac.digest(key, content, "sha256")) for key in (b"new", b"old")]
    assert headers["webhook-signature"].encode() == b"v1,%s v1,%s" % tuple(digests)
    assert abs(int(headers["webhook-timestamp"]) - time.time()) < 300
    assert headers["Authorization"] == "Bearer token"


@pytest.mark.parametrize("secret", ["", "two\nlines", "whsec_hush*hush"])
def test_a_damaged_secret_is_refused_and_not_shown(live, send, monkeypatch, secret):
    monkeypatch.setenv("JOURNEYS_WEBHOOK_SECRET", secret)
    with pytest.raises(InputError, match="JOURNEYS_WEBHOOK_SECRET") as error:
        send(live, live.plan(people(1)))
    assert not secret or secret[-5:] not in str(error.value)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("http://example.invalid/hush", "use https://"),
        ("https://ann:hush@example.invalid", "remove the name and password"),
        ("https://example.invalid:hush", "write it as"),
        ("https://example.invalid/hush now", "write it as"),
        ("htps://example.invalid/hush", "give a webhook's https:// URL"),
    ],
)
def test_a_bad_url_is_refused_and_not_shown(url, message):
    with pytest.raises(InputError, match=message) as error:
        read_destination(url)
    assert "hush" not in str(error.value)


def test_no_secret_reaches_a_message_or_the_ledger(live, receiver, command, monkeypatch):
    monkeypatch.setenv("JOURNEYS_WEBHOOK_TOKEN", "hush-1")
    receiver.script.extend([Answer(500, "/hush-2?key=hush-3 Bearer hush-1")])
    live.plan(people(1)).to_csv(plan := live.folder / "plan.csv", index=False)
    url = f"{receiver.url}/hush-2?key=hush-3"
    ran = command("send", plan, "--ledger", live.ledger, "--to", url, "--json")
    assert (ran.code, len(json.loads(ran.out)["unknown"])) == (3, 1)
    assert "/***?key=*** Bearer ***" in ran.err
    stored = b"".join(path.read_bytes() for path in live.folder.glob("ledger.db*"))
    assert b"hush" not in stored + (ran.out + ran.err).encode()


def test_loopback_goes_through_no_proxy(live, receiver, send, braze, monkeypatch):
    monkeypatch.setenv("http_proxy", braze.url)
    monkeypatch.setenv("no_proxy", "")
    assert (send(live, live.plan(people(1))).exit_code, braze.calls) == (0, [])


def test_klaviyo_gets_jobs_of_a_thousand(live, klaviyo, send, waits):
    klaviyo.script.append(Answer(429, headers={"Retry-After": 3}))
    plan = with_mail(live.plan(people(1_002)))
    assert (send(live, plan, klaviyo.to).exit_code, waits, len(klaviyo.calls)) == (0, [3], 3)
    assert klaviyo.customers() == sorted(plan.id)
    profile = {"email": "c0@example.com", "external_id": "c0"}
    assert klaviyo.rows[0] == dict(plan.iloc[0]) | {"profile": profile, "metric": "Journeys action"}


@pytest.mark.parametrize("acts", [True, False])
def test_klaviyo_gets_a_doubtful_job_again_as_single_events(live, klaviyo, send, acts):
    klaviyo.script.append(Answer(None, acts=acts))
    assert send(live, with_mail(live.plan(people(3))), klaviyo.to).exit_code == 0
    assert klaviyo.customers() == ["c0", "c1", "c2"]
    assert [call.path for call in klaviyo.calls[1:]] == ["/api/events"] * 3


def test_one_bad_address_costs_klaviyos_others_nothing(live, klaviyo, send):
    plan = with_mail(live.plan(people(9)))
    result = send(live, plan.assign(mail=plan.mail.mask(plan.id == "c4", "none")), klaviyo.to)
    assert (result.exit_code, result.handed_over, result.rejected) == (3, 8, [plan.decision_id[4]])
    assert (send(live, plan, klaviyo.to).handed_over, klaviyo.customers()) == (1, sorted(plan.id))


def test_a_column_of_bad_addresses_stops_the_run(live, klaviyo, send, monkeypatch):
    monkeypatch.setattr("journeys.serving.sending.sender._MANY_REJECTED", 3)
    result = send(live, live.plan(people(9)).assign(mail="none"), klaviyo.to)
    assert (result.exit_code, len(result.rejected), result.left) == (2, 3, 6)


def test_two_programmes_do_not_pass_for_repeats_at_klaviyo(live, klaviyo, send):
    for each in (live, Live(live.folder / "b", str(live.folder / "b.db"))):
        send(each, with_mail(each.plan(people(2))), klaviyo.to)
    assert klaviyo.customers() == ["c0", "c0", "c1", "c1"]


def test_braze_gets_fifty_a_call_for_each_actions_campaign(live, braze, send, waits):
    write_model(live.model, {"keen": [0, 1, 5], "mild": [0, 5, 1]})
    limit = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 100}
    braze.script.extend([Answer(429, headers=limit), Answer(500)])
    assert send(live, plan := live.plan(people(103, ["keen", "mild"])), braze.to).exit_code == 0
    assert (braze.customers("user"), len(braze.calls)) == (sorted(plan.id), 6)
    assert 50 < waits[0] <= 100
    routes = {(row["action"], row.get("campaign_id"), row.get("canvas_id")) for row in braze.rows}
    assert routes == {("voucher", "v-1", None), ("mail", None, "m-1")}


@pytest.mark.parametrize(
    ("answer", "unknown", "code"),
    [
        (Answer(202, {"message": "queued"}), [], 0),
        (Answer(201, {"message": "success", "errors": [{"type": "'c1' is invalid"}]}), [1], 3),
        (Answer(201, {"message": "success", "errors": ["something about c11"]}), [], 3),
        (Answer(200, "<html>"), [0, 1, 2], 3),
        (Answer(504), [0, 1, 2], 3),
    ],
)
def test_brazes_success_is_read_closely_and_never_repeated(
    live, braze, send, answer, unknown, code
):
    braze.script.append(answer)
    result = send(live, plan := live.plan(people(3)), braze.to)
    assert (result.exit_code, result.unknown) == (code, plan.decision_id[unknown].tolist())
    assert (send(live, plan, braze.to).unknown, len(braze.calls)) == (result.unknown, 1)
    with Ledger(live.ledger) as ledger:
        ledger.add_outcomes(Outcome(each, 0, each, delivered=True) for each in result.unknown)
    assert send(live, plan, braze.to).exit_code == 0


def test_slips_in_a_vendors_settings_send_nothing(live, braze, klaviyo, send, monkeypatch):
    plan = live.plan(people(2))
    with pytest.raises(InputError, match="the plan has no column 'mail'"):
        send(live, plan, klaviyo.to)
    with pytest.raises(InputError, match="'voucher', which has no id"):
        send(live, plan, {"braze": {"url": braze.url}})
    with pytest.raises(InputError, match="would go out now"):
        send(live, live.plan(people(2), datetime.now(UTC) + timedelta(days=2)), braze.to)
    monkeypatch.setenv("JOURNEYS_BRAZE_KEY", "hush")
    assert "Invalid API key: Bearer ***" in send(live, plan, braze.to).problems[0]
    monkeypatch.delenv("JOURNEYS_BRAZE_KEY")
    with pytest.raises(InputError, match="Set the environment variable JOURNEYS_BRAZE_KEY"):
        send(live, plan, braze.to)
    assert braze.rows == klaviyo.calls == []
