"""Tables in S3, on the server that .ci/with-s3 starts."""

import gzip
import os
import uuid
from urllib.parse import urlsplit

import pandas as pd
import pytest

import journeys
from journeys import InputError
from journeys.config import Reading
from journeys.io import buckets
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import read_raw_table
from journeys.io.locator import Locator
from tests.jobs import mixed_log
from tests.live import MONDAY, people


class Bucket:
    """A test's own folder. All share a bucket, since the server has room for few."""

    def __init__(self, store):
        self.store, self.name = store, f"tests/{uuid.uuid4().hex[:8]}"
        self.url = f"s3://{self.name}"
        store.create_dir("tests")

    def put(self, key, content):
        with self.store.open_output_stream(f"{self.name}/{key}", compression=None) as file:
            file.write(content.encode() if isinstance(content, str) else content)
        return f"{self.url}/{key}"

    def get(self, key):
        with self.store.open_input_stream(f"{self.name}/{key}", compression=None) as file:
            return file.read()

    def read(self, path):
        table = Locator().table(f"{self.url}/{path}")
        return read_raw_table(table, ColumnSpec({"id": "key"}, ["day"]), Reading())


@pytest.fixture
def bucket(monkeypatch):
    if not (server := urlsplit(os.environ.get("JOURNEYS_TEST_S3", ""))).port:
        pytest.skip("run under .ci/with-s3")
    for name in [each for each in os.environ if each.startswith("AWS_")]:
        monkeypatch.delenv(name)
    endpoint = f"http://127.0.0.1:{server.port}"
    settings = {"ACCESS_KEY_ID": server.username, "SECRET_ACCESS_KEY": server.password}
    settings |= {"ENDPOINT_URL": endpoint, "REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
    settings |= dict.fromkeys(["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], os.devnull)
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    from pyarrow.fs import S3FileSystem

    keys = {"access_key": server.username, "secret_key": server.password, "region": "us-east-1"}
    store = S3FileSystem(**keys, endpoint_override=endpoint, allow_bucket_creation=True)
    return Bucket(store)


def test_files_folders_and_globs_read_as_on_a_disk(bucket, monkeypatch):
    bucket.put("log/day=1/a b+é%20.csv.gz", gzip.compress(b"id\n007\n"))
    bucket.put("log/day=2/part-0", pd.DataFrame({"id": ["b"]}).to_parquet())
    bucket.put("log/day=2/more.jsonl", '{"id": "c"}')
    for ignored in ("log/_SUCCESS", "log/_temporary/x.csv", "log/film.mp4", "log2/other.csv"):
        bucket.put(ignored, "id\nx\n")
    copied, copy = [], buckets.copy_files
    monkeypatch.setattr(buckets, "copy_files", lambda *a, **k: copied.append(a) or copy(*a, **k))

    whole = bucket.read("log/")
    assert (list(whole.ids("id")), list(whole.texts("day"))) == (["007", "c", "b"], list("122"))
    assert len(copied) == 3
    assert list(bucket.read("log/day=1/a b+é%20.csv.gz").ids("id")) == ["007"]
    assert list(bucket.read("lo?/*/*.jsonl").ids("id")) == ["c"]
    assert list(bucket.read("**/*.gz").ids("id")) == ["007"]


def test_messages_name_the_bucket(bucket, monkeypatch):
    url = bucket.put("a.csv", "id,day\n1,soon\n")
    with pytest.raises(InputError, match=f"^{url}, line 2, column 'day'"):
        bucket.read("a.csv").numbers("day")
    url = bucket.put("b.csv", "who\n1\n")
    with pytest.raises(InputError, match=f"^{url} has no column 'id'"):
        bucket.read("b.csv")
    for absent in ("c.csv", "*.parquet", "a.csv/*"):
        with pytest.raises(InputError, match=f"^{bucket.url}/.* is not a file"):
            bucket.read(absent)
    bucket.put("lake/_delta_log/0.json", "{}")
    bucket.put("lake/day=1/a.parquet", pd.DataFrame({"id": ["b"]}).to_parquet())
    for path in ("lake", "lake/day=1", "lake/*/*.parquet", "lak?/*/*.parquet"):
        with pytest.raises(InputError, match=f"^{bucket.url}/lake is a Delta Lake"):
            bucket.read(path)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s3cret")
    with pytest.raises(InputError, match=r"ACCESS_DENIED.*credentials") as refusal:
        bucket.read("a.csv")
    assert "s3cret" not in str(refusal.value)


def test_a_plan_from_a_bucket_into_it(bucket, live, command, monkeypatch):
    monkeypatch.chdir(live.folder)
    customers = bucket.put("people/all.parquet", people(3).to_parquet())
    live.policy(suppress=[{"file": bucket.put("gone.csv", "id\nc1\n")}])
    job = live.model, f"{bucket.url}/people", live.ledger, MONDAY
    for name in ("plan.csv.gz", "plan.parquet") * 2:
        made = journeys.plan(*job, out := f"{bucket.url}/out/{name}", config=live.config)
        assert (made.path, list(made.to_frame().action)) == (out, ["voucher", "none", "voucher"])
    assert gzip.decompress(bucket.get("out/plan.csv.gz")).startswith(b"id,action,")

    for out, refusal in {
        customers: "is also the input",
        f"{bucket.url}/gone.csv": "would be lost",
        f"{bucket.url}/out/plan.parquet": "not an earlier output",
        "s3://absent/plan.csv": "no such bucket",
        f"{bucket.url}/plan.txt": "ends in .csv",
    }.items():
        assert refusal in command("score", live.model, customers, "--out", out).err
    with pytest.raises(InputError, match="would be read as part of"):
        journeys.plan(*job, f"{bucket.url}/people/plan.csv", config=live.config)
    assert bucket.get("gone.csv") == b"id\nc1\n"
    assert "give a local path" in command("report", live.model, "--out", f"{bucket.url}/a.html").err
    assert not list(live.folder.glob("s3*"))


def test_a_config_names_a_log_in_a_bucket(bucket, tmp_path):
    url = bucket.put("log.csv", mixed_log().to_csv(index=False))
    draft = journeys.init(url, tmp_path / "job.yaml")
    assert draft.config["data"]["decisions"] == url
    assert journeys.check(draft.path).can_learn
