"""Object stores without credentials, against a stand-in on loopback that has a public and a private bucket."""

import os
import time
import traceback

import pytest
import servers
from apache_beam.internal.gcp import auth
from apache_beam.options.pipeline_options import PipelineOptions
from google.auth.credentials import AnonymousCredentials

from beam_pipeline import StorageError, UsageError
from beam_pipeline.filesystems import folder, open_folder
from beam_pipeline.filesystems.objects import Clients
from beam_pipeline.pipeline.beam_options import BeamClients
from beam_pipeline.reader import open_dataset


@pytest.fixture(params=[Clients, lambda: BeamClients.of(PipelineOptions([]))], ids=["the SDK's", "Beam's"])
def clients(request):
    return request.param()


@pytest.fixture(scope="module")
def store():
    """Yields the variables that lead to it, and the Authorization header of each request."""
    signatures = []

    def respond(method, path, headers, body):
        signatures.append(headers.get("Authorization"))
        if "/public/" in path:
            return 200, {}, b"pixels"
        return 401 if "denied-401" in path else 400 if "faulty" in path else 403, {}, b""

    with servers.serving(respond) as port, servers.no_outside_requests() as env:
        proxies = {name: value for name, value in env.items() if name.lower().endswith("_proxy")}
        # Not STORAGE_EMULATOR_HOST, with which nobody looks for credentials.
        endpoints = dict.fromkeys(("AWS_ENDPOINT_URL", "API_ENDPOINT_OVERRIDE"), f"http://127.0.0.1:{port}")
        yield proxies | endpoints, signatures


@pytest.fixture(autouse=True)
def signatures(store, monkeypatch, tmp_path):
    """Also hides any credentials that this machine has."""
    variables, signatures = store
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "STORAGE_EMULATOR"))]:
        if name != "AWS_EC2_METADATA_DISABLED":
            monkeypatch.delenv(name)
    files = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG")
    for name, value in (variables | dict.fromkeys(files, str(tmp_path / "absent"))).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(auth._Credentials, "_credentials_init", False)  # Beam looks only once in a process
    monkeypatch.setattr(auth._Credentials, "_credentials", None)
    monkeypatch.setattr(folder, "RETRY_WAITS", ())
    signatures.clear()
    return signatures


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_public_bucket_is_read_at_once_and_unsigned(scheme, clients, signatures):
    began = time.monotonic()
    assert open_folder(f"{scheme}://public", clients).read("cat.jpg") == b"pixels"
    assert set(signatures) == {None} and time.monotonic() - began < 10  # Beam's retries sleep for 15 s at least


@pytest.mark.parametrize("bucket", ["s3://denied", "gs://denied", "gs://denied-401"])
def test_a_private_bucket_says_that_no_credentials_were_found(bucket, clients):
    private = open_folder(bucket, clients)
    for action in (lambda: private.read("a"), lambda: list(private.entries()), lambda: private.write("a", b"a")):
        with pytest.raises(StorageError, match=r"no credentials were found.* give the machine a"):
            action()


@pytest.mark.parametrize("bucket", ["s3://denied", "gs://denied", "gs://denied-401"])
def test_the_reader_says_so_too_and_does_not_wait_for_the_store(bucket, signatures):
    with pytest.raises(StorageError, match=r"manifest\.json.*no credentials were found"):
        open_dataset(f"{bucket}/dataset")
    assert len(signatures) <= 3


def test_another_fault_is_not_blamed_on_credentials(clients):
    with pytest.raises(StorageError, match=r"\(400\)"):
        open_folder("s3://faulty", clients).read("a")


def test_keys_that_are_found_are_used_and_their_denial_is_reported_as_it_is(clients, signatures, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    with pytest.raises(StorageError, match=r"\(403\)"):
        open_folder("s3://denied", clients).read("a")
    assert any("Credential=test/" in (header or "") for header in signatures)


def test_with_googles_credentials_the_client_obeys_beams_options(monkeypatch):
    monkeypatch.setattr("google.auth.default", lambda **_: (AnonymousCredentials(), None))
    assert BeamClients.of(PipelineOptions(["--project=my-project"])).gcs().project == "my-project"


def test_an_endpoints_password_is_in_no_message(clients, monkeypatch):
    (closed,) = servers.free_ports(1)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://me:hunter2@")
    with pytest.raises(UsageError, match="Invalid endpoint") as caught:
        open_folder("s3://public", clients).read("a")
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://me:hunter2@127.0.0.1:{closed}")
    monkeypatch.setenv("no_proxy", "*")  # with a login in front of it, boto3 does not see that the host is loopback
    with pytest.raises(StorageError, match=rf"http://\*\*\*@127.0.0.1:{closed}"):
        open_folder("s3://public", clients).read("a")
