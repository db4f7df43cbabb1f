"""Real processes, struck at several stages, and runs that overlap."""

import json
import subprocess
import sys
import time

import kit
import pytest
from in_memory import build

from beam_pipeline import BuildError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.format import locks, versions
from beam_pipeline.format.prune import prune
from beam_pipeline.format.verify import verify
from beam_pipeline.imaging.graph import encoder


def change(built):
    kit.make_classes(built.input, {"cat": 6, "eel": 6}, first=100)
    (built.input / "dog/001.jpg").unlink()


def strike(built, fault, prefix, nth, *options):
    program = [sys.executable, kit.ROOT / "tests/support/programs/faulty_build.py", fault, prefix, str(nth)]
    words = [*program, "build", built.input, built.output, "--workers=1", *options]
    process = subprocess.run(words, capture_output=True, text=True, timeout=200)
    assert process.returncode == (-9 if fault == "SIGKILL" else 1) and "Traceback" not in process.stderr, process.stderr
    return process.stderr


@pytest.fixture(scope="module")
def undisturbed(small_original, tmp_path_factory):
    built = kit.Built(small_original / "images", small_original / "dataset").copied_to(tmp_path_factory.mktemp("calm"))
    change(built)
    build(built.input, built.output)
    return built


@pytest.mark.parametrize(
    ("fault", "prefix", "nth", "words"),
    [
        ("SIGKILL", "shards/", 4, ""),
        ("SIGKILL", "versions/", 1, ""),
        ("SIGKILL", "manifest.json", 1, ""),
        ("SIGINT", "shards/", 3, "Interrupted"),
        ("full", "files/", 2, "Could not write"),
    ],
)
def test_a_struck_run_leaves_the_last_version_whole_and_the_next_one_recovers(
    small, undisturbed, fault, prefix, nth, words
):
    change(small)
    assert words in strike(small, fault, prefix, nth)
    output = open_folder(small.output)
    assert small.manifest["version"] == 1 and not verify(output, versions.load(output))
    assert build(small.input, small.output).version == small.manifest["version"] == 2
    assert small.shard_bytes == undisturbed.shard_bytes and not verify(output, versions.load(output))
    assert not list(small.output.glob("work/*"))


def test_a_killed_first_build_is_resumed_without_decoding_again(small, tmp_path, monkeypatch):
    again = kit.Built(small.input, tmp_path / "again")
    strike(again, "SIGKILL", "transforms/", 2, *kit.SMALL_FLAGS)
    monkeypatch.setattr(encoder, "encode", lambda *_: pytest.fail("a finished shard was written again"))
    assert build(again.input, again.output, **kit.SMALL_OPTIONS).version == 1
    assert again.shard_bytes == small.shard_bytes
    assert (again.manifest["mean"], again.manifest["changes"]["added"]) == (small.manifest["mean"], 24)


def test_a_second_local_run_is_refused(small):
    output = open_folder(small.output)
    with locks.os_lock(output):
        second = kit.command("build", small.input, small.output)
        assert second.returncode == 1 and "Another run is writing" in second.stderr
        with pytest.raises(BuildError, match="Another run is writing"):
            prune(output, keep=1)
        with pytest.raises(BuildError, match="Another run is writing"):
            locks.Lease(output, "remote").acquire()
    assert not build(small.input, small.output).published


def test_a_lease_holds_until_it_expires_or_is_broken(small):
    output = open_folder(small.output)
    first, second = locks.Lease(output, "first"), locks.Lease(output, "second")
    first.acquire()
    first.acquire()
    for attempt in (second.acquire, lambda: build(small.input, small.output), lambda: prune(output, keep=1)):
        with pytest.raises(BuildError, match=r"holds the lease.*--break-lease"):
            attempt()
    (small.output / "lease.json").write_text(json.dumps({"holder": "first", "expires": time.time() - 1}))
    second.acquire()
    with pytest.raises(BuildError, match="has taken the lease"):
        first.renew()
    first.release()
    second.renew()
    assert build(small.input, small.output, break_lease=True).version == 1


def test_a_version_file_is_never_overwritten(small):
    output, state = open_folder(small.output), kit.snapshot(small.output / "versions")
    rival = versions.Manifest.parse(json.dumps(small.manifest | {"run": "rival"}).encode(), "")
    with pytest.raises(BuildError, match="Another run published version 1"):
        versions.publish(output, rival)
    assert kit.snapshot(small.output / "versions") == state
