"""The files in launch/, as far as they can be checked without a cluster."""

import json
import os
import re
import runpy
import shlex
import subprocess

import kit
import kubernetes_validate
import pytest
import yaml
from apache_beam.options.pipeline_options import PipelineOptions

from beam_pipeline.cli import arguments

LAUNCH = kit.ROOT / "launch"


def assert_accepted(words):
    parsed = arguments.parse(words)
    given = {word.lstrip("-").partition("=")[0] for word in parsed.beam_args} - {""}
    assert given <= PipelineOptions([word for word in parsed.beam_args if word != "--"]).get_all_options().keys()


def test_shellcheck():
    scripts = [*LAUNCH.glob("*.sh"), *kit.ROOT.glob("tests/**/*.sh"), *kit.ROOT.glob(".ci/*")]
    result = subprocess.run([kit.tool("shellcheck"), *scripts], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("name", ["flink-session.yaml", "cronjob.yaml"])
def test_kubernetes_files_match_their_schemas(name):
    documents = list(yaml.safe_load_all((LAUNCH / "kubernetes" / name).read_text()))
    assert documents
    for document in documents:
        kubernetes_validate.validate(document, "1.34", strict=True)


def test_the_cron_jobs_options_are_accepted():
    job = yaml.safe_load((LAUNCH / "kubernetes/cronjob.yaml").read_text())
    assert_accepted(job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["args"])
    commands = re.findall(r"bin/beam-pipeline ([^&)]+)", (LAUNCH / "crontab").read_text())
    assert len(commands) == 2
    for command in commands:
        assert_accepted(shlex.split(command))


def test_flink_sh_submits_accepted_options_to_a_given_cluster(tmp_path):
    """In a copy of the script, whose command only prints its arguments."""
    for name, text in (
        ("launch/flink.sh", (LAUNCH / "flink.sh").read_text()),
        ("launch/setup.sh", "#!/bin/sh"),
        (".venv/bin/beam-pipeline", '#!/bin/sh\nprintf "%s\\n" "$@"'),
    ):
        kit.put(tmp_path, name, text.encode()).chmod(0o755)
    env = os.environ | {"FLINK_MASTER": "cluster:8081", "FLINK_JOB_SERVER_JAR": "job.jar"}
    words = subprocess.check_output(
        [tmp_path / "launch/flink.sh", "my images", "out", "--fit=crop"], env=env, text=True
    ).splitlines()
    assert {"my images", "--flink_master=cluster:8081", "--runner=FlinkRunner", "--fit=crop"} <= set(words)
    assert_accepted(words)


def test_cloud_scheduler_posts_what_the_template_takes(tmp_path):
    kit.put(tmp_path, "gcloud", b'#!/bin/sh\nprintf "%s\\0" "$@"').chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    words = subprocess.check_output([LAUNCH / "cloud_scheduler.sh"], env=env, text=True).split("\0")
    (body,) = [json.loads(word.partition("=")[2]) for word in words if word.startswith("--message-body=")]
    assert body["launchParameter"]["containerSpecGcsPath"] in words
    parameters = body["launchParameter"]["parameters"]
    for declared in json.loads((LAUNCH / "flex_template.json").read_text())["parameters"]:
        assert all(re.fullmatch(pattern, parameters[declared["name"]]) for pattern in declared.get("regexes", [".+"]))
    build_command = runpy.run_path(str(LAUNCH / "flex_template.py"))["build_command"]
    assert_accepted(build_command([f"--{name}={value}" for name, value in parameters.items()]))


def test_the_image_has_the_pinned_beam_and_copies_files_that_exist():
    text = (LAUNCH / "Dockerfile").read_text()
    (version,) = re.findall(r"beam_python3.11_sdk:(\S+)", text)
    assert f"apache-beam=={version}" in (kit.ROOT / "requirements.txt").read_text().split()
    sources = [name for line in re.findall(r"^COPY ([^-].*) \S+$", text, re.MULTILINE) for name in line.split()]
    assert sources and all((kit.ROOT / name).exists() for name in sources)
