"""Objects in S3 are deliveries just as files in a folder are."""

import gzip
import io
import os
import socket
import tempfile
from uuid import uuid4

import boto3
import pyarrow
import pyarrow.parquet
import pytest
from test_reading_saved import workbook

import loadstone
from loadstone.intake.patterns import list_files
from loadstone.intake.storage import Storage, s3
from loadstone.model.errors import ProjectError

pytestmark = pytest.mark.only("duckdb")
SECRET = "not-a-real-secret"


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


class Bucket:
    def __init__(self, caplog):
        self.client, self.name, self._caplog = boto3.Session().client("s3"), uuid4().hex, caplog
        self.url = f"s3://{self.name}"
        self.client.create_bucket(Bucket=self.name)

    def put(self, objects):
        for key, content in objects.items():
            self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def downloads(self):
        """The keys that the server has been asked for since the last call."""
        asked = [line.split(f"GET /{self.name}/")[1].split()[0] for line in self._caplog.messages if self._is_get(line)]
        self._caplog.clear()
        return sorted(asked)

    def _is_get(self, line):
        return f"GET /{self.name}/" in line


@pytest.fixture
def bucket(s3_server, monkeypatch, tmp_path_factory, caplog):
    """A new bucket. No test may leave a copy of an object behind."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": s3_server, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": SECRET, "MAX_ATTEMPTS": "1"}
    settings |= {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    temporary = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    caplog.set_level("INFO", "werkzeug")
    yield Bucket(caplog)
    assert list(temporary.glob("loadstone-*")) == []


def declare(project, pattern, keys="kind: upsert\nkey: id\n"):
    project.write({"tables/ods/t.yml": f"from: {pattern}\n{keys}"})


def test_dumps_come_late_again_and_corrected(project, bucket):
    declare(project, f"{bucket.url}/in/{{date}}/*.csv", "delivers: snapshots\nkind: history\nkey: id\n")
    versions = "select id, v, valid_from from ods.t"
    assert project.run().loads[0].status == "waiting"
    bucket.put({"in/2026-01-01/a.csv": "id,v\n1,a\n", "in/2026-01-01/b.csv": "id,v\n2,a\n", "in/2026-01-01/": ""})
    bucket.put({"in/2026-01-03/a.csv": "id,v\n1,c\n2,a\n", "in/2999-01-01/a.csv": "x", "in/old/a.csv": "x"})
    assert "in/old/a.csv" in project.run().loads[-1].warnings[0]
    assert bucket.downloads() == ["in/2026-01-01/a.csv", "in/2026-01-01/b.csv", "in/2026-01-03/a.csv"]

    assert (project.run().loads[0].status, project.warehouse.plan()[0].action) == ("unchanged", "nothing")
    assert project.warehouse.status()[0].newest_delivery == f"{bucket.url}/in/2026-01-03/a.csv"
    assert bucket.downloads() == []

    bucket.put({"in/2026-01-02/a.csv": "id,v\n1,x\n2,a\n"})
    assert project.warehouse.plan(sql=True)[0].deliveries == [f"{bucket.url}/in/2026-01-02/a.csv"]
    project.run()
    # The same size, and most likely the same second.
    bucket.put({"in/2026-01-02/a.csv": "id,v\n1,b\n2,a\n"})
    project.run()
    assert project.rows(versions) == [
        (1, "a", "2026-01-01"),
        (1, "b", "2026-01-02"),
        (1, "c", "2026-01-03"),
        (2, "a", "2026-01-01"),
    ]


def test_files_that_move_to_s3_or_are_uploaded_again_are_not_loaded_twice(project, bucket):
    declare(project, "in/*.csv", "kind: append\n")
    project.run({"in/a.csv": "id\n1\n"})
    declare(project, f"{bucket.url}/in/*.csv", "kind: append\n")
    bucket.put({"in/a.csv": "id\n1\n", "in/b.csv": "id\n2\n"})
    project.run()
    # An upload in parts gives the same content another ETag.
    where = {"Bucket": bucket.name, "Key": "in/b.csv"}
    where["UploadId"] = bucket.client.create_multipart_upload(**where)["UploadId"]
    part = {"PartNumber": 1, "ETag": bucket.client.upload_part(**where, PartNumber=1, Body="id\n2\n")["ETag"]}
    bucket.client.complete_multipart_upload(**where, MultipartUpload={"Parts": [part]})
    bucket.downloads()
    project.run()
    project.run()
    assert (project.rows("select id from ods.t"), bucket.downloads()) == ([(1,), (2,)], ["in/b.csv"])


@pytest.mark.parametrize("pattern", ["in/*.csv", "in/**/*.csv", "in/?.csv", "*/*/*", "in/[a] é+%20.csv", "in/.*.csv"])
def test_a_pattern_names_the_same_in_a_bucket_as_in_a_folder(bucket, tmp_path, pattern):
    keys = ["in/a.csv", "in/.b.csv", "in/x/c.csv", "in/.x/d.csv", "in/x/y/e.csv", "in/x/_SUCCESS", "in/[a] é+%20.csv"]
    for key in [*keys, "inner/f.csv"]:
        bucket.put({key: ""})
        (tmp_path / key).parent.mkdir(exist_ok=True)
        (tmp_path / key).touch()
    storage = Storage(tmp_path)
    local, remote = (list_files(each, storage, None).matches for each in (pattern, f"{bucket.url}/{pattern}"))
    storage.close()
    assert [match.name for match in remote] == [f"{bucket.url}/{match.name}" for match in local] != []


def test_formats_mix_and_a_reject_names_its_object(project, bucket, monkeypatch):
    monkeypatch.setattr(s3, "KEPT_BYTES", 1)
    pyarrow.parquet.write_table(pyarrow.table({"id": [3]}), parquet := io.BytesIO())
    bucket.put({"a.csv.gz": gzip.compress(b"id\n1\n\nx\n"), "c.parquet": parquet.getvalue()})
    bucket.put({"b.jsonl.zst": pyarrow.compress(b'{"id": 2}', "zstd", asbytes=True)})
    bucket.put(workbook(s=[["id"], [4]]))
    declare(project, f"{bucket.url}/*", "kind: append\ncolumns: {id: int}\nmax_rejects: 1\n")
    project.run()
    assert project.rows("select id from ods.t") == [(1,), (2,), (3,), (4,)]
    assert project.rows("select delivery, line from _loadstone.rejects") == [(f"{bucket.url}/a.csv.gz", 4)]
    bucket.put({"d.parquet": "this is no Parquet file"})
    assert tempfile.gettempdir() not in project.run(exit_code=1).loads[-1].message


@pytest.mark.parametrize("moment", ["digest", "as_they_are"])
def test_an_object_that_changes_while_it_is_read_is_taken_by_the_next_run(project, bucket, monkeypatch, moment):
    declare(project, f"{bucket.url}/a.csv")
    bucket.put({"a.csv": "id\n1\n"})
    with monkeypatch.context() as patch:
        step = getattr(s3.Buckets, moment)
        patch.setattr(s3.Buckets, moment, lambda *arguments: bucket.put({"a.csv": "id\n2\n"}) or step(*arguments))
        assert "a.csv changed while it was being read" in project.run(exit_code=3).loads[0].message
    project.run()
    assert project.rows("select id from ods.t") == [(2,)]


def test_an_object_is_loaded_or_drafted_with_no_project(project, bucket):
    bucket.put({"in/shops-2026-01-01.csv": "id,v\n1,007\n"})
    url = f"{bucket.url}/in/shops-2026-01-01.csv"
    loadstone.load(url, "ods.given", key="id", at="2026-01-01")
    loadstone.init(project.root, source=url)
    project.run()
    assert project.rows("select id, v from ods.given union all select id, v from ods.shops") == [(1, "007")] * 2


def test_failures_are_plain_and_show_no_secret(project, bucket, monkeypatch):
    def failure(pattern):
        declare(project, pattern)
        result = project.command("run")
        assert (result.exit_code, SECRET in result.output) == (3, False)
        return " ".join(result.output.split())

    assert "no such bucket" in failure("s3://absent/*.csv")
    assert f"there is no file {bucket.url}/a.csv" in failure(f"{bucket.url}/a.csv")
    bucket.put({"a.csv": "id\n1\n"})
    denial = (
        f'{{"Effect": "Deny", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::{bucket.name}/*"}}'
    )
    bucket.client.put_bucket_policy(Bucket=bucket.name, Policy=f'{{"Version": "2012-10-17", "Statement": [{denial}]}}')
    assert "access is denied" in failure(f"{bucket.url}/a.csv")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://me:{SECRET}@127.0.0.1:{deaf.getsockname()[1]}")
        assert "cannot be reached" in failure(f"{bucket.url}/a.csv")
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert "no such profile" in failure(f"{bucket.url}/a.csv")


@pytest.mark.parametrize("url", [f"s3://me:{SECRET}@b/a.csv", f"s3://b/a.csv?key={SECRET}", "s3://b*/a", "gs://b/a"])
def test_a_url_that_is_not_a_buckets_is_refused_unrepeated(project, url):
    declare(project, url)
    with pytest.raises(ProjectError, match=r"like s3://bucket") as refusal:
        project.warehouse.plan(offline=True)
    assert SECRET not in str(refusal.value)
