"""A secret reaches neither a remote job's options nor an error message."""

import traceback

import apache_beam as beam
import kit
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.interactive.interactive_runner import InteractiveRunner
from apache_beam.runners.portability.flink_runner import FlinkRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_pipeline import BuildDataset, UsageError, build
from beam_pipeline.pipeline import flags
from beam_pipeline.pipeline.remote.portable_job import check_runner

SECRET = "hunter2/K7+x"
KEY = f"--s3_secret_access_key={SECRET}"
MANAGER = "--aws_credentials_secret_manager=GoogleCloudSecretManager"
STORED = "projects/p/secrets/key/versions/1"
FLINK = ["--runner=FlinkRunner", "--flink_job_server_jar=absent.jar"]  # were it accepted, nothing would start
KEYS = [
    f"{service}_{key}" for service in ("s3", "aws") for key in ("access_key_id", "secret_access_key", "session_token")
]


def assert_refused(action):
    with pytest.raises(UsageError, match=r"may hold no secret; found one in --.* a role") as caught:
        action()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "words",
    [
        *([f"--{name}={SECRET}"] for name in KEYS),
        ["--aws_session_token", SECRET],
        [KEY, "--s3_secret_access_key="],
        ["--", KEY],
        ["--", f"--s3_sec={SECRET}"],
        ["--", "--aws-secret-key", SECRET],
        ["--", f'--awsCredentialsProvider={{"awsSecretKey": "{SECRET}"}}'],
        [f"--s3_endpoint_url=https://me:{SECRET}@store.test"],
        [MANAGER, "--aws_endpoint_url=https://me:hunter2@store.test:9000"],
        [f"--environment_options=process_variables=AWS_SECRET_ACCESS_KEY={SECRET}"],
        [MANAGER, KEY],
        [MANAGER, f"--s3_secret_access_key={STORED}", f"--s3_session_token={SECRET}"],
        ["--aws_credentials_secret_manager= ", f"--s3_secret_access_key={STORED}"],
    ],
    ids=" ".join,
)
def test_a_remote_build_refuses_a_secret_before_it_writes(words, tmp_path):
    assert_refused(lambda: build(tmp_path / "in", tmp_path / "out", beam_args=[*FLINK, *words]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "runner",
    [
        "--runner=DataflowRunner",
        "--runner=DataflowRunner --template_location=gs://bucket/template",
        "--runner=SparkRunner",
        "--runner=PortableRunner --job_endpoint=127.0.0.1:1",
        "--runner=PrismRunner --job_endpoint 127.0.0.1:1",
        "-- --runner=FlinkRunner",
    ],
)
def test_every_runner_that_shows_or_stores_options_counts(runner):
    assert_refused(lambda: flags.check([KEY, *runner.split()]))


@pytest.mark.parametrize(
    "words",
    [
        [KEY],
        [KEY, "--runner=PrismRunner"],
        [*FLINK, "--s3_endpoint_url=https://store.test:9000", "--s3_region_name=eu-north-1", "--s3_disable_ssl"],
        [*FLINK, MANAGER, f"--s3_access_key_id={STORED}", "--s3_secret_access_key", '{"name": "key", "project": "p"}'],
        [*FLINK, "--s3_session_token=", "--service_account_email=me@p.test", "--dataflow_kms_key=projects/p/keys/k"],
    ],
    ids=" ".join,
)
def test_local_runs_and_the_names_of_stored_secrets_are_allowed(words):
    flags.check(words)
    check_runner(beam.Pipeline(options=PipelineOptions(words)))


@pytest.mark.parametrize(
    ("runner", "options"),
    [
        (FlinkRunner(), PipelineOptions([], aws_secret_access_key=SECRET)),
        (None, PipelineOptions([*FLINK, KEY, "--output_executable_path=job.jar"])),
        (None, PipelineOptions([*FLINK, f"--s3_secret={SECRET}"])),
        (None, PipelineOptions([KEY, "--job_endpoint=127.0.0.1:1"])),
        (InteractiveRunner(FlinkRunner()), PipelineOptions([KEY])),
    ],
    ids=["keyword", "template", "unknown flag", "endpoint", "notebook"],
)
def test_a_users_own_pipeline_is_refused_too(runner, options, tmp_path):
    assert_refused(lambda: beam.Pipeline(runner, options) | BuildDataset(tmp_path / "in", tmp_path / "out"))
    assert not list(tmp_path.iterdir())


def test_a_users_own_local_pipeline_may_hold_keys():
    for runner in (FnApiRunner(), InteractiveRunner()):
        check_runner(beam.Pipeline(runner, PipelineOptions([KEY])))


@pytest.mark.parametrize(
    "words",
    [
        ["build", "in", "out", *FLINK, KEY],
        ["build", "in", "out", "--s3_secret_access_key=", SECRET],
        ["build", "in", "out", "--s3_access_key_id", "id", SECRET],
        ["build", "in", "out", "--s3_session_token=first", f"-{SECRET}=="],
        ["build", "in", "out", f"--s3_secret_access_key {SECRET}"],
        ["build", "in", "out", f"--s3_secret_access_key:{SECRET}"],
        ["build", "in", "out", *FLINK, "--", f"--s3_secret_access_key:{SECRET}"],
        ["build", "in", "out", f"AWS_SECRET_ACCESS_KEY={SECRET}"],
        ["build", "in", "out", "--s3_endpoint_url=", f"https://me:{SECRET}@store.test"],
        ["--s3_secret_access_key", SECRET, "build", "in", "out"],
        ["plan", "in", KEY],
        ["info", "out", KEY],
    ],
    ids=" ".join,
)
def test_no_message_repeats_a_secret(words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed, message = kit.cli(capsys, *words)
    assert status == 2 and message and "hunter2" not in printed + message and "K7" not in message


def test_a_stray_word_that_is_no_secret_is_still_named(capsys):
    assert "'photos'" in kit.cli(capsys, "build", "my", "out", "photos", KEY)[2]
