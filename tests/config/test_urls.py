import pickle

import pytest

from journeys import InputError
from journeys.config.urls import DatabaseUrl
from journeys.io.locator import Locator
from tests.live import MONDAY, people


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgres://ann:s3%40cret@db:5/shop", "postgresql://ann:***@db:5/shop"),
        ("postgresql+psycopg2://ann:s3:c#ret@[::1]/shop", "postgresql://ann:***@[::1]/shop"),
        ("postgresql://db:5/x?password=s3cret&user=a", "postgresql://db:5/x?password=***&user=a"),
        ("other://a:s3cret@h?role=r&key=s3cret&s3cret", "other://a:***@h?role=r&key=***&***"),
        ("postgresql://ann@db:5432/shop", "postgresql://ann@db:5432/shop"),
        ("sqlite:////data/a:b@c?.db", "sqlite:////data/a:b@c?.db"),
    ],
)
def test_a_url_prints_without_its_secrets(url, shown):
    parsed = DatabaseUrl.parse(url)
    assert (str(parsed), repr(parsed), parsed.lacks_secrets) == (shown, shown, False)
    assert pickle.loads(pickle.dumps(parsed)).whole == shown
    stored = DatabaseUrl.parse(shown)
    assert (str(stored), stored.lacks_secrets) == (shown, "***" in shown)


def test_a_drivers_message_loses_the_password_however_it_is_spelt():
    url = DatabaseUrl.parse("postgresql://ann:a%40b@db/shop")
    assert url.hidden_in('"a%40b" or a@b') == '"***" or ***'


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:x@s3cret@db/shop",
        "postgresql://ann:s3cret/x@db/shop",
        "postgresql://ann:s3cret?x@db/shop",
        "host=db password=s3cret",
        "jdbc:postgresql://db/shop?password=s3cret",
        "sqlite://s3cret.db",
        "duckdb:///md:shop?token=s3cret",
        "sqlite:///:memory:",
        "",
    ],
)
def test_a_url_in_doubt_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match=r"^--database: ") as refusal:
        Locator(url).database()
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    "place", ["postgresql://ann:s3cret@db/shop", "s3://key:s3cret@bucket/a.csv", "s3://"]
)
def test_a_table_is_no_url_with_a_password(place):
    with pytest.raises(InputError, match=r"is no table|Keys") as refusal:
        Locator().table(place)
    assert "s3cret" not in str(refusal.value)


def test_a_url_in_the_wrong_place_is_repeated_without_its_password(live, command, monkeypatch):
    monkeypatch.chdir(live.folder)
    url = f"postgresql://ann:s3cret{'x' * 60}@db/shop"
    people(1).to_csv("people.csv", index=False)
    (live.folder / "slip.yaml").write_text(f"data: {{database:{url}}}")
    plan = "plan", live.model, "people.csv", "--ledger", live.ledger, "--at", MONDAY
    for slip in (
        ("effects", "slip.yaml"),
        (*plan, "--out", "plan.csv", url),
        (*plan, "--out", "plan.csv", "--keep", url),
        (*plan, "--out", "plan.csv", "--config", url),
        (*plan, "--database", "sqlite:///shop.db", "--out-table", url),
    ):
        ran = command(*slip)
        assert (ran.code, "s3cret" in ran.out + ran.err) == (2, False), slip


def test_which_database_counts(tmp_path, monkeypatch):
    (config := tmp_path / "job.yaml").write_text("data: {database: 'sqlite:///config.db'}")
    stored = "sqlite:////model.db"
    assert Locator().database() is None
    assert Locator(None, None, stored).database().file.name == "model.db"
    assert Locator(None, config, stored).database().file == tmp_path / "config.db"
    monkeypatch.setenv("JOURNEYS_DATABASE", "sqlite:///environment.db")
    assert Locator(None, config, stored).database().file.name == "environment.db"
    assert Locator("sqlite:///given.db", config, stored).database().file.name == "given.db"
