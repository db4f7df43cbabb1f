"""The worker processes of a real local run, on a job that is large enough to get several."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import kit
import pytest
import servers
from in_memory import build

FILES = 4500
METADATA, WRITER = "pipeline.graph", "shard_writer"  # the module that each kind of worker is told to load
FLAGS = ["--workers=2", "--shapes=48x48", "--shard-mb=0.1"]


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    """Built in this process alone."""
    built = kit.Built(*(tmp_path_factory.mktemp(name) for name in ("in", "out")))
    pictures = [kit.encoded(kit.picture(*size), "JPEG") for size in kit.SIZES]
    for number in range(FILES):
        kit.put(built.input, f"{'ab'[number % 50 == 0]}/{number}.jpg", pictures[number % 4] + b"%d" % number)
    kit.put(built.input, "a/empty.jpg", b"")
    build(built.input, built.output, workers=1, shapes="48x48", shard_mb=0.1)
    return built


def building(built, **options):
    words = [sys.executable, "-m", "beam_pipeline", "build", built.input, built.output, *FLAGS]
    return servers.running(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def wait_for_a_shard(built):
    servers.wait_for(lambda: list(built.output.glob("shards/*.tfrecord")))


def test_they_give_the_same_dataset_open_no_port_and_leave_nothing(calm, tmp_path):
    built, temp = kit.Built(calm.input, tmp_path / "out"), tmp_path / "temp"
    temp.mkdir()
    with building(built, env=os.environ | {"TMPDIR": str(temp)}) as process:
        wait_for_a_shard(built)
        metadata, writers = servers.children(process.pid, METADATA), servers.children(process.pid, WRITER)
        assert (len(metadata), len(writers)) == (2, 1)
        assert not any(map(servers.sockets, [process.pid, *metadata, *writers]))
        loaded = {
            pid: "libtensorflow" in Path(f"/proc/{pid}/maps").read_text() for pid in [process.pid, *metadata, *writers]
        }
        assert [pid for pid in loaded if loaded[pid]] == writers
        _, stderr = process.communicate(timeout=200)
        assert process.returncode == 0 and f"Writing shards ({FILES:,})" in stderr, stderr
        assert not servers.processes_of_session(process.pid) and not list(temp.iterdir())
    assert built.shard_bytes == calm.shard_bytes and built.rows == calm.rows
    assert [built.manifest[key] for key in ("mean", "std")] == [calm.manifest[key] for key in ("mean", "std")]


@pytest.mark.parametrize(("module", "is_writing"), [(WRITER, True), (WRITER, False), (METADATA, False)])
def test_a_killed_worker_is_an_error(calm, tmp_path, module, is_writing):
    built = kit.Built(calm.input, tmp_path / "out")
    with building(built) as process:
        if is_writing:
            wait_for_a_shard(built)
        os.kill(servers.wait_for(lambda: servers.children(process.pid, module))[0], signal.SIGKILL)
        _, stderr = process.communicate(timeout=200)
        assert process.returncode == 1 and "Traceback" not in stderr, stderr
        assert "A worker process was killed, perhaps for lack of memory" in stderr and "--workers" in stderr
        assert not servers.processes_of_session(process.pid) and not (built.output / "manifest.json").exists()


@pytest.mark.parametrize("how", ["Ctrl-C at the start", "Ctrl-C", "kill -9"])
def test_no_worker_outlives_the_command(calm, tmp_path, how):
    built = kit.Built(calm.input, tmp_path / "out")
    with building(built) as process:
        servers.wait_for(lambda: len(servers.children(process.pid)) > 1)
        if how != "Ctrl-C at the start":
            wait_for_a_shard(built)
        if how == "kill -9":
            process.kill()
            servers.wait_for(lambda: not servers.processes_of_session(process.pid), 30)
        else:
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
            _, stderr = process.communicate(timeout=60)
            assert process.returncode == 1 and "Interrupted" in stderr and "Traceback" not in stderr, stderr
            assert not servers.processes_of_session(process.pid)
    assert not (built.output / "manifest.json").exists()


@pytest.mark.parametrize("library", ["numpy", "apache_beam"])
def test_ctrl_c_while_a_library_loads_is_not_lost(calm, tmp_path, library):
    script = f"""
import contextlib, signal, sys, beam_pipeline
def press(event, arguments):
    if event == "import" and arguments[0] == {library!r}:
        with contextlib.suppress(KeyboardInterrupt):  # as code that probes for an optional module may
            signal.raise_signal(signal.SIGINT)
sys.addaudithook(press)
beam_pipeline.build({str(calm.input)!r}, {str(tmp_path / "out")!r}, workers=2)
"""
    with servers.running(sys.executable, "-c", script, stderr=subprocess.PIPE) as process:
        assert process.communicate(timeout=200)[1].endswith("KeyboardInterrupt\n")
    assert not (tmp_path / "out/manifest.json").exists()


def test_a_script_without_a_guard_is_interrupted_and_builds_again(calm, tmp_path):
    """As in a notebook, the process lives on after the interrupt."""
    built = kit.Built(calm.input, tmp_path / "out")
    script = f"""
import sys, beam_pipeline
print("top", flush=True)
def build():
    return beam_pipeline.build({str(built.input)!r}, {str(built.output)!r}, workers=2, shapes="48x48", shard_mb=0.1)
try:
    build()
except KeyboardInterrupt:
    input("interrupted\\n")
print(build())
"""
    path = kit.put(tmp_path, "my folder/script.py", script.encode())
    with servers.running(sys.executable, path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        wait_for_a_shard(built)
        process.send_signal(signal.SIGINT)
        assert [process.stdout.readline(), process.stdout.readline()] == ["top\n", "interrupted\n"]
        assert not servers.children(process.pid)
        assert process.communicate("\n", timeout=200)[0] == "BuildResult(version=1, published=True)\n"
    assert process.returncode == 0 and built.shard_bytes == calm.shard_bytes


def test_an_error_in_a_worker_reads_as_it_does_in_one_process(calm, tmp_path):
    built = kit.Built(calm.input, tmp_path / "out")
    kit.put(built.output, ".beam-pipeline", b"")
    kit.put(built.output, "shards", b"a file where the folder belongs")
    result = kit.command("build", built.input, built.output, *FLAGS)
    assert result.returncode == 1 and "Traceback" not in result.stderr and "while running" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("beam-pipeline: Could not write")
