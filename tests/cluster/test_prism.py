"""Prism, which a pipeline gets when it names no runner."""

import json
import sys
from subprocess import PIPE

import kit
import labelled
import servers
from in_memory import build


def run_to_the_end(*words):
    """Returns what was printed, and fails if a process stays behind."""
    with servers.no_outside_requests() as env, servers.running(*words, env=env, stdout=PIPE, stderr=PIPE) as process:
        printed, errors = process.communicate(timeout=300)
        assert process.returncode == 0, errors
        servers.wait_for(lambda: not servers.processes_of_session(process.pid), 2)
    return printed


def assert_own_pipeline_gives(local, output, keywords):
    own = kit.Built(local.input, output)
    words = [
        kit.ROOT / "tests/support/programs/own_pipeline.py",
        own.input,
        own.output,
        json.dumps(keywords, default=str),
    ]
    printed = run_to_the_end(sys.executable, *words, f"--prism_location={kit.tool('prism')}").splitlines()
    assert printed == [f"version {local.manifest['version']}", "apache_beam.runners.portability.portable_runner"]
    assert own.shard_bytes == local.shard_bytes and own.manifest["mean"] == local.manifest["mean"]
    assert not (own.output / "lease.json").exists()


def test_a_users_own_pipeline_builds_and_updates(small, tmp_path):
    assert_own_pipeline_gives(small, tmp_path / "own", kit.SMALL_OPTIONS)
    kit.make_classes(small.input, {"eel": 5})
    build(small.input, small.output)
    assert_own_pipeline_gives(small, tmp_path / "own", kit.SMALL_OPTIONS)


def test_a_users_own_pipeline_follows_a_table_captions_boxes_and_masks(tmp_path):
    local = kit.Built(tmp_path / "in", tmp_path / "local")
    build(local.input, local.output, **(options := labelled.everything_annotated(local.input)))
    assert_own_pipeline_gives(local, tmp_path / "own", options)
    labelled.everything_annotated(local.input, patients=8)
    build(local.input, local.output)
    assert_own_pipeline_gives(local, tmp_path / "own", {})


def test_the_command_waits_for_prism_and_stops_it(small, tmp_path):
    flags = ["--runner=PrismRunner", f"--prism_location={kit.tool('prism')}", "--no-wait", *kit.SMALL_FLAGS]
    built = kit.Built(small.input, tmp_path / "out")
    assert "Published" in run_to_the_end(
        sys.executable, "-m", "beam_pipeline", "build", built.input, built.output, *flags
    )
    assert built.shard_bytes == small.shard_bytes
