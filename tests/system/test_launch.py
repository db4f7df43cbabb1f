"""The files in launch/, as far as they can be checked without a cluster."""

import errno
import importlib.metadata
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess

import kit
import kubernetes_validate
import pytest
import servers
import yaml
from apache_beam.options.pipeline_options import PipelineOptions

from beam_pipeline.cli import arguments

LAUNCH = kit.ROOT / "launch"


def assert_accepted(words):
    parsed = arguments.parse(words)
    given = {word.lstrip("-").partition("=")[0] for word in parsed.beam_args} - {""}
    assert given <= PipelineOptions([word for word in parsed.beam_args if word != "--"]).get_all_options().keys()


def test_shellcheck():
    scripts = [*LAUNCH.rglob("*.sh"), *kit.ROOT.glob("tests/**/*.sh"), *kit.ROOT.glob(".ci/*")]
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


def test_flink_sh_refuses_what_cannot_work_before_it_starts_anything(tmp_path):
    (port,) = servers.free_ports(1)
    for settings, flags, status, words in (
        ({}, ["--no-wait"], 2, "--no-wait needs a cluster"),
        ({"PARALLELISM": "two"}, [], 2, "PARALLELISM must"),
        ({"OPEN_PORTS": "yes"}, [], 2, "OPEN_PORTS must"),
        ({}, ["--masks=s3://bucket/masks"], 2, "must reach 's3://bucket/masks'. Beam's servers would take jobs"),
        ({"FLINK_MASTER": f"127.0.0.1:{port}"}, [], 1, f"No Flink answers at '127.0.0.1:{port}'"),
    ):
        env = os.environ | {"FLINK_MASTER": "", "TMPDIR": str(tmp_path)} | settings
        command = [LAUNCH / "flink.sh", "in", "out", *flags]
        result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status and words in result.stderr and len(result.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "need"),
    [
        ("in out --table=labels.csv --include=s3://* --s3_endpoint_url=http://127.0.0.1:1", ""),
        ("in out --help", ""),
        ("in out --resolutoin=3", ""),
        ("s3://bucket/in out", "'s3://bucket/in'"),
        ("in gs://bucket/out", "'gs://bucket/out'"),
        ("in out --table gs://bucket/labels.csv", "'gs://bucket/labels.csv'"),
        ("in out --annotations=s3://bucket/coco.json", "'s3://bucket/coco.json'"),
        ("in out --transform-temp=gs://bucket/temp", "'gs://bucket/temp'"),
        ("in out -- --temp_location gs://bucket/temp", "'gs://bucket/temp'"),
        ("in out --flink_master=127.0.0.1:1", "the server in --flink_master"),
    ],
)
def test_what_a_run_needs_the_network_for(words, need, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(LAUNCH / "flink/needs_network.py"))["main"](words.split())
    assert capsys.readouterr().out == f"{need}\n" and not list(tmp_path.iterdir())


def test_a_table_that_only_the_stored_settings_name_needs_the_network(tmp_path):
    output = shutil.copytree(kit.ROOT / "tests/fixtures/format2_labels/dataset", tmp_path / "out")
    for path in (output / "manifest.json", *output.glob("versions/*.json")):
        manifest = json.loads(path.read_text())
        manifest["settings"]["table"] = ["s3://bucket/labels.csv"]
        path.write_text(json.dumps(manifest))
    network_need = runpy.run_path(str(LAUNCH / "flink/needs_network.py"))["network_need"]
    assert network_need([str(tmp_path / "in"), str(output)]) == "'s3://bucket/labels.csv'"


def test_without_namespaces_the_command_is_refused_and_not_run(capsys, monkeypatch):
    def forbidden(kinds):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    main = runpy.run_path(str(LAUNCH / "flink/confine.py"))["main"]
    monkeypatch.setitem(main.__globals__, "_unshare", forbidden)
    with pytest.raises(SystemExit, match="2"):
        main("no-such-command")
    assert re.search("not permitted.*OPEN_PORTS=1", capsys.readouterr().err)


def test_the_kubernetes_files_say_what_their_network_policy_needs_and_give_workers_keys():
    for path in (LAUNCH / "kubernetes").iterdir():
        text = path.read_text()
        assert re.search("NetworkPolicy.*network plugin enforces", text.partition("apiVersion")[0], re.DOTALL)
        assert "secretRef: {name: beam-pipeline-storage, optional: true}" in text


@pytest.mark.parametrize("status", [0, 1])
def test_setup_uses_uv_from_the_path_and_shows_progress(tmp_path, status):
    """uv is a stand-in, since a real installation takes minutes. Its first call is slow, or fails."""
    shutil.copytree(LAUNCH, tmp_path / "launch")
    for name in ("requirements.txt", "setup.py"):
        shutil.copy(kit.ROOT / name, tmp_path)
    kit.put(tmp_path, ".venv/bin/python", b"#!/bin/sh\n").chmod(0o755)
    uv = f'#!/bin/sh\n[ -e calls ] || sleep {0 if status else 12}\necho "$*" | tee -a calls\nexit {status}'
    kit.put(tmp_path, "bin/uv", uv.encode()).chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    first, second = (
        subprocess.run([tmp_path / "launch/setup.sh"], env=env, capture_output=True, text=True) for _ in range(2)
    )
    calls = (tmp_path / "calls").read_text().splitlines()
    assert (first.returncode, second.returncode, first.stdout, len(calls)) == (status, status, "", 2)
    assert calls[0] == "pip install --python .venv/bin/python --compile-bytecode --no-deps -r requirements.txt"
    assert calls[1] == calls[0] if status else "packages are in .venv" in first.stderr and not second.stderr


def test_the_published_job_server_is_preferred_and_fetched_once(tmp_path):
    """Maven is a stand-in that has the jar. The cluster tests use the real one."""
    shutil.copytree(LAUNCH, tmp_path / "launch")
    shutil.copy(kit.ROOT / "requirements.txt", tmp_path)
    name, version = "beam-runners-flink-2.1-job-server", importlib.metadata.version("apache-beam")
    maven = (
        f'#!/bin/sh\ncase "$*" in *=org.apache.beam:{name}:{version}*) echo jar >{name}-{version}.jar; rm "$0";; esac'
    )
    kit.put(tmp_path, "bin/mvn", maven.encode()).chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    for _ in range(2):
        printed = subprocess.check_output([tmp_path / "launch/flink/job_server.sh", "2.1"], env=env, text=True)
        (jar,) = (tmp_path / ".tools").iterdir()
        assert printed == f"{jar}\n" and jar.read_text() == "jar\n"


def test_cloud_scheduler_posts_what_the_template_takes_and_names_the_accounts_roles(tmp_path):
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

    account = body["launchParameter"]["environment"]["serviceAccountEmail"]
    granted = re.findall(
        rf"^  gcloud .* --member=serviceAccount:{account} --role=roles/(\S+)$", words[-1], re.MULTILINE
    )
    assert {"dataflow.developer", "dataflow.worker", "iam.serviceAccountUser", "storage.objectAdmin"} <= set(granted)
    assert "artifactregistry.reader" in granted and "add-iam-policy-binding" not in words  # shown, not run


def test_the_image_has_the_pinned_beam_and_copies_files_that_exist():
    text = (LAUNCH / "Dockerfile").read_text()
    (version,) = re.findall(r"beam_python3.11_sdk:(\S+)", text)
    assert f"apache-beam=={version}" in (kit.ROOT / "requirements.txt").read_text().split()
    sources = [name for line in re.findall(r"^COPY ([^-].*) \S+$", text, re.MULTILINE) for name in line.split()]
    assert sources and all((kit.ROOT / name).exists() for name in sources)
