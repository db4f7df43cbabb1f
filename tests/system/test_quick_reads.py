"""Reads through obstore keep to what the clouds' own clients do, against stand-ins on loopback."""

import datetime
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import servers
from botocore.credentials import RefreshableCredentials
from botocore.stub import Stubber
from google.auth.credentials import Credentials
from google.cloud import storage

from beam_pipeline import StorageError
from beam_pipeline.filesystems import folder, open_folder, s3
from beam_pipeline.filesystems.folder import Missing, Stamp
from beam_pipeline.filesystems.objects import Clients

CONTENT = bytes(range(200))
STAMP = Stamp(len(CONTENT), etag="7")


@pytest.fixture
def store(monkeypatch, tmp_path):
    """Has one object under any name. `status(by_obstore)` may give a failure instead."""
    store, lock = SimpleNamespace(requests=[], status=lambda by_obstore: None, at_once=0, most=0), threading.Lock()

    def respond(method, path, headers, body):
        if path.partition("?")[0] == "/storage/v1/b/bucket":  # Google's client asks about it, for its traces
            return 404, {}, b""
        by_obstore = "object_store" in headers["User-Agent"] or "obstore" in headers["User-Agent"]
        store.requests.append((by_obstore, headers))
        if status := store.status(by_obstore):
            return status, {}, b""
        if "generation=8" in path or headers.get("If-Match") == "8":
            return 404 if "generation" in path else 412, {}, b""
        with lock:
            store.at_once += 1
            store.most = max(store.most, store.at_once)
        time.sleep(0.05)
        with lock:
            store.at_once -= 1
        about = {"ETag": "7", "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        if span := headers.get("Range", "").removeprefix("bytes="):
            first, last = map(int, span.split("-"))
            return 206, about | {"Content-Range": f"bytes {span}/{len(CONTENT)}"}, CONTENT[first : last + 1]
        return 200, about, CONTENT

    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "STORAGE_EMULATOR"))]:
        if name != "AWS_EC2_METADATA_DISABLED":
            monkeypatch.delenv(name)
    with servers.serving(respond) as port, servers.no_outside_requests() as env:
        variables = {name: value for name, value in env.items() if name.lower().endswith("_proxy")}
        variables |= dict.fromkeys(("AWS_ENDPOINT_URL", "API_ENDPOINT_OVERRIDE"), f"http://127.0.0.1:{port}")
        files = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG")
        for name, value in (variables | dict.fromkeys(files, str(tmp_path / "absent"))).items():
            monkeypatch.setenv(name, value)
        yield store


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_public_object_is_read_unsigned_and_only_as_it_was_listed(store, scheme):
    root = open_folder(f"{scheme}://bucket")
    assert (root.read("a b", expect=STAMP), root.read("a", 190, 99, STAMP)) == (CONTENT, CONTENT[190:])
    assert [(by_obstore, headers["Authorization"]) for by_obstore, headers in store.requests] == [(True, None)] * 2
    with pytest.raises(Missing):
        root.read("a", expect=STAMP._replace(etag="8"))


def test_a_profiles_keys_are_used(store, tmp_path, monkeypatch):
    (tmp_path / "absent").write_text("[work]\naws_access_key_id=mine\naws_secret_access_key=x\naws_session_token=t\n")
    monkeypatch.setenv("AWS_PROFILE", "work")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-north-1")
    assert open_folder("s3://bucket").read("a", expect=STAMP) == CONTENT
    ((by_obstore, headers),) = store.requests
    assert by_obstore and headers["x-amz-security-token"] == "t"
    assert "Credential=mine/" in headers["Authorization"] and "/eu-north-1/s3/" in headers["Authorization"]


def test_keys_that_expire_are_renewed(store, monkeypatch):
    def keys():
        soon = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=1)
        return {
            "access_key": f"key{len(store.requests)}",
            "secret_key": "x",
            "token": "t",
            "expiry_time": soon.isoformat(),
        }

    credentials = RefreshableCredentials.create_from_metadata(keys(), keys, "role")
    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda _: credentials)
    root = open_folder("s3://bucket")
    for number in range(2):
        root.read("a", expect=STAMP)
        by_obstore, headers = store.requests[-1]
        assert by_obstore and f"Credential=key{number}/" in headers["Authorization"]


def test_googles_client_renews_its_token_and_lends_it(store):
    class Renewing(Credentials):
        def refresh(self, request):
            self.token, self.expiry = f"token{len(store.requests)}", None

    credentials = Renewing()

    @dataclass(frozen=True)
    class SignedIn(Clients):
        def gcs(self):
            return storage.Client("project", credentials)

    root = open_folder("gs://bucket", SignedIn())
    for expires in (False, True, False, False):
        assert root.read("a", expect=STAMP) == CONTENT
        credentials.expiry = datetime.datetime(2000, 1, 1) if expires else None
    found = [(by_obstore, headers["Authorization"]) for by_obstore, headers in store.requests]
    assert found == [
        (False, "Bearer token0"),
        (True, "Bearer token0"),
        (False, "Bearer token2"),
        (True, "Bearer token2"),
    ]


def test_many_are_in_flight_until_the_store_throttles(store):
    root = open_folder("s3://bucket")

    def most_at_once():
        store.most = 0
        with ThreadPoolExecutor(40) as pool:
            assert set(pool.map(lambda name: root.read(str(name), expect=STAMP), range(200))) == {CONTENT}
        return store.most

    assert most_at_once() > 10
    store.status = lambda by_obstore: by_obstore and 503
    store.requests.clear()
    assert most_at_once() <= 10 and sum(by_obstore for by_obstore, _ in store.requests) < 150


def test_a_store_that_stays_away_is_a_storage_error(store, monkeypatch):
    monkeypatch.setattr(folder, "RETRY_WAITS", (0,))
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    store.status = lambda by_obstore: 503
    with pytest.raises(StorageError, match=r"Could not read 's3://bucket/a'.*503"):
        open_folder("s3://bucket").read("a", expect=STAMP)
    assert [by_obstore for by_obstore, _ in store.requests] == [True] + [False] * 4


def test_a_bucket_of_amazons_is_read_in_its_own_region(store, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    client, _ = Clients().s3()
    with Stubber(client) as stub:
        headers = {"HTTPHeaders": {"x-amz-bucket-region": "eu-west-3"}}
        stub.add_client_error("head_bucket", http_status_code=403, response_meta=headers)
        assert s3._place(client, "bucket") == {"endpoint": "https://s3.eu-west-3.amazonaws.com", "region": "eu-west-3"}
