"""Dataflow's submission path, offline: up to the request that a stand-in receives. Dataflow itself is not run."""

import contextlib
import json
import subprocess
import sys
import zipfile
from io import BytesIO, StringIO
from types import SimpleNamespace

import apache_beam as beam
import kit
import pytest
import servers
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner

from beam_pipeline import BuildDataset, UsageError, release
from beam_pipeline.cli.meters import meter
from beam_pipeline.pipeline.remote.dataflow import check_image_python, console_url

SCRIPT = kit.ROOT / "launch/dataflow.sh"
ACCOUNT = {"PROJECT": "my-project", "REGION": "europe-west4", "BUCKET": "gs://bucket/jobs"}
FAILURE = {"time": "2026-01-01T00:00:00Z", "messageText": "Out of quota", "messageImportance": "JOB_MESSAGE_ERROR"}
JOB_LINE = "Job job-1: https://console.cloud.google.com/dataflow/jobs/europe-west4/job-1?project=my-project\n"
OWN_PYTHON = f"3.{sys.version_info.minor}"
IMAGE = f"example.test/image:python{OWN_PYTHON}"
FOLDERS = ["gs://bucket/images", "gs://bucket/dataset"]


@pytest.fixture
def cloud(tmp_path):
    jobs = []
    docker = kit.put(tmp_path, "bin/docker", b"#!/bin/sh\nexit 1").parent  # a stand-in, which has no image
    (docker / "docker").chmod(0o755)

    def dataflow(method, path, headers, body):
        if method == "POST":
            jobs.append((path, json.loads(body)))
        state = "JOB_STATE_FAILED" if method == "GET" else "JOB_STATE_PENDING"
        return (
            200,
            {},
            json.dumps(
                {"jobMessages": [FAILURE]} if "messages" in path else {"id": "job-1", "currentState": state}
            ).encode(),
        )

    with servers.gcs_emulator() as gcs, servers.serving(dataflow) as port, servers.no_outside_requests() as env:
        yield SimpleNamespace(
            jobs=jobs,
            env=env | ACCOUNT | {"STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{gcs}", "PATH": f"{docker}:{env['PATH']}"},
            flags=[f"--dataflow_endpoint=http://localhost:{port}", "--no_auth"],
            temp=f"--transform-temp={tmp_path}",  # TensorFlow has no emulator setting, so it must not see gs://
            get=lambda name: servers.forward(gcs, "GET", f"/download/storage/v1/b/bucket/o/{name}?alt=media")[2],
            names=lambda: [
                item["name"] for item in json.loads(servers.forward(gcs, "GET", "/storage/v1/b/bucket/o")[2])["items"]
            ],
        )


def run(*words, env):
    return subprocess.run(list(map(str, words)), env=env, capture_output=True, text=True, timeout=300)


def test_the_script_ships_the_package_and_submits(cloud, tmp_path):
    result = run(SCRIPT, *FOLDERS, "--no-wait", "--split=train=0.9,val=0.1", cloud.temp, *cloud.flags, env=cloud.env)
    assert result.returncode == 0 and result.stdout.startswith(f"{JOB_LINE}Submitted"), result.stderr
    ((path, job),) = cloud.jobs
    assert path.startswith("/v1b3/projects/my-project/locations/europe-west4/jobs") and job["name"].startswith(
        "beam-pipeline-"
    )
    staged = {name.rpartition("/")[2]: cloud.get(name) for name in cloud.names()}
    assert all(name.startswith("jobs/") for name in cloud.names())  # the output is untouched until the job runs
    assert staged["requirements.txt"] == (kit.ROOT / "requirements.txt").read_bytes()
    (wheel,) = [data for name, data in staged.items() if name.endswith(".whl")]
    zipfile.ZipFile(BytesIO(wheel)).extractall(tmp_path / "worker")
    assert (tmp_path / "worker/beam_pipeline/report/report.html").exists()
    assert release.identity().endswith(release.source_digest(tmp_path / "worker/beam_pipeline"))
    assert all(stage in staged["pipeline.pb"] for stage in (b"ListFiles", b"AnalyzeDataset", b"Publish"))
    assert len(staged["pipeline.pb"]) + len(json.dumps(job)) < 1e6  # a tenth of Dataflow's limit


def test_waiting_reports_a_failed_job(cloud):
    result = run(SCRIPT, *FOLDERS, cloud.temp, *cloud.flags, env=cloud.env | {"IMAGE": IMAGE})
    assert result.returncode == 1 and "Out of quota" in result.stderr and "Traceback" not in result.stderr, (
        result.stderr
    )
    assert IMAGE in json.dumps(cloud.jobs[0][1]["environment"]["workerPools"]) and result.stdout == JOB_LINE


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [("PROJECT", "", 2), ("REGION", "europe-west4-a", 2), ("BUCKET", "bucket", 2), ("BUCKET", "gs://absent", 1)],
)
def test_the_script_checks_its_settings(cloud, name, value, status):
    result = run(SCRIPT, *FOLDERS, cloud.temp, *cloud.flags, env=cloud.env | {name: value})
    assert result.returncode == status and f"{name} must" in result.stderr and not cloud.jobs


def test_the_script_refuses_a_secret_or_another_python_before_it_touches_the_bucket(cloud):
    env = cloud.env | {"BUCKET": "gs://absent"}
    secret = run(SCRIPT, *FOLDERS, cloud.temp, *cloud.flags, "--aws_session_token=hunter2", env=env)
    assert secret.returncode == 2 and "may hold no secret" in secret.stderr and "hunter2" not in secret.stderr
    image = run(SCRIPT, *FOLDERS, cloud.temp, *cloud.flags, env=env | {"IMAGE": "example.test/beam_python3.10_sdk"})
    assert image.returncode == 2 and "has 3.10. Submit from Python 3.10" in image.stderr


@pytest.mark.parametrize(
    ("image", "in_docker", "dockerfile", "refusal"),
    [
        ("apache/beam_python3.10_sdk:2.78.0", "", "", "its name"),
        ("example.test/image:py310", "", f"FROM python:{OWN_PYTHON}-slim", "its name"),
        (IMAGE, "PYTHON_VERSION=3.10.4", "", "Docker's copy"),
        ("example.test/image:1", "", "# An image\nFROM python:3.10-slim", "launch/Dockerfile"),
        ("example.test/image:1", f"PYTHON_VERSION={OWN_PYTHON}.1", "FROM python:3.10-slim", None),
        (IMAGE, "", "FROM python:3.10-slim", None),
        ("example.test/happy310/image:3.10", None, "", None),
    ],
)
def test_an_images_python_is_taken_from_the_best_clue(image, in_docker, dockerfile, refusal, tmp_path, monkeypatch):
    if in_docker is not None:
        kit.put(tmp_path, "docker", f"#!/bin/sh\necho LANG=C; echo {in_docker}".encode()).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match=f"{refusal}.* has 3.10") if refusal else contextlib.nullcontext():
        check_image_python(image, dockerfile)


def test_a_users_own_pipeline_has_its_image_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))  # no Docker
    pipeline = beam.Pipeline(options=PipelineOptions(["--sdk_container_image=apache/beam_python3.10_sdk:2.78.0"]))
    pipeline.runner = DataflowRunner()  # given to the constructor, it would look for a project's buckets
    with pytest.raises(UsageError, match=r"has 3\.10"):
        _ = pipeline | BuildDataset(tmp_path / "in", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_the_jobs_address_reaches_standard_output_whole_beside_a_progress_bar(capsys, monkeypatch):
    monkeypatch.setattr(terminal := StringIO(), "isatty", lambda: True)
    with meter(terminal) as listener:
        listener.submitted("job-1", console_url("my-project", "europe-west4", "job-1"))
        assert capsys.readouterr().out == JOB_LINE


def test_the_flex_launcher_stages_a_template_and_exits(cloud):
    launchers = ["--runner=DataflowRunner", "--project=my-project", "--region=europe-west4", "--job_name=nightly"]
    launchers += ["--temp_location=gs://bucket/temp", "--template_location=gs://bucket/job", '--labels={"a":"b"}']
    launchers += ["--sdk_container_image=example.test/image:1", "--sdk_location=container"]
    ours = [f"--input={FOLDERS[0]}", f"--output={FOLDERS[1]}", f"--build_options=--resolution 256 {cloud.temp}"]
    result = run(sys.executable, kit.ROOT / "launch/flex_template.py", *ours, *launchers, *cloud.flags, env=cloud.env)
    assert result.returncode == 0 and "console" not in result.stdout, result.stderr
    assert json.loads(cloud.get("job"))["name"] == "nightly" and not cloud.jobs
