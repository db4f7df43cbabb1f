"""launch/flink.sh with no cluster given: Flink and a worker pool run on this machine for as long as the build."""

import contextlib
import os
import signal
import socket
import subprocess
from pathlib import Path

import flink_cluster
import kit
import pytest
import servers

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def script(tmp_path):
    """Fails the test if the script leaves a process or a temporary file."""
    flink_cluster.job_server_jar()
    (temp := tmp_path / "temp files").mkdir()

    @contextlib.contextmanager
    def start(*words, output=subprocess.PIPE, **variables):
        with servers.no_outside_requests() as env:
            env |= {"FLINK_MASTER": "", "TMPDIR": str(temp)} | variables
            pipes = {"stdout": output, "stderr": subprocess.STDOUT}
            with servers.running(flink_cluster.SCRIPT, *words, env=env, cwd=temp, **pipes) as process:
                yield process
                assert process.poll() is not None
                servers.wait_for(lambda: not servers.processes_of_session(process.pid), 2)
        assert not list(temp.iterdir())

    return start


def assert_confined(session):
    """Java and the worker pool listen, and every process of the run is in one network, which has no route out."""
    processes = servers.processes_of_session(session)
    listening = [words for pid, words in processes.items() if "0A" in servers.sockets(pid).values()]
    assert all(any(name in words for words in listening) for name in ("java", "worker_pool.py"))
    assert set(map(servers.network, processes)) - {None} == {servers.network(session)} != {servers.network(os.getpid())}
    assert not Path(f"/proc/{session}/net/route").read_text().splitlines()[1:]


def test_a_run_is_confined_ctrl_c_frees_the_output_and_the_next_run_gives_the_local_bytes(script, small, tmp_path):
    remote = kit.Built(small.input, tmp_path / "my dataset")
    with script(remote.input, remote.output, *kit.SMALL_FLAGS) as process:
        servers.wait_for((remote.output / "lease.json").exists, 300)
        assert_confined(process.pid)
        os.killpg(process.pid, signal.SIGINT)
        printed, _ = process.communicate(timeout=60)
    assert process.returncode == 1 and "Interrupted. The last published version is whole" in printed

    with script(remote.input, remote.output, *kit.SMALL_FLAGS) as process:
        printed, _ = process.communicate(timeout=400)
    assert process.returncode == 0, printed
    assert remote.shard_bytes == small.shard_bytes and not (remote.output / "work").exists()
    assert {path.stat().st_uid for path in remote.output.rglob("*")} == {os.getuid()}


def test_workers_get_beams_storage_options_and_their_keys_from_the_environment(script, small, tmp_path):
    (tmp_path / "weed").mkdir()
    with servers.seaweed(tmp_path / "weed") as port:
        client = servers.s3_client(port)
        for file in small.input.glob("*/*"):
            client.upload_file(file, "bucket", f"in/{file.relative_to(small.input)}")
        flags = [f"--s3_endpoint_url=http://127.0.0.1:{port}", "--s3_region_name=us-east-1"]
        flags += [f"--transform-temp={tmp_path}/shared"]
        variables = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "OPEN_PORTS": "1"}
        with script("s3://bucket/in", "s3://bucket/out", *kit.SMALL_FLAGS, *flags, **variables) as process:
            printed, _ = process.communicate(timeout=400)
        assert process.returncode == 0, printed
        for name, data in small.shard_bytes.items():
            assert client.get_object(Bucket="bucket", Key=f"out/{name}")["Body"].read() == data
    assert not list(tmp_path.glob("shared/*"))


def test_a_refusal_comes_back_as_itself_through_flinks_restarts(script, tmp_path):
    source = kit.make_classes(tmp_path / "in", {"train": 1, "büs": 1})
    with script(source, tmp_path / "out") as process:
        printed, _ = process.communicate(timeout=400)
    local = kit.command("build", source, tmp_path / "local")
    assert process.returncode == 1 and printed.splitlines()[1:] == local.stderr.splitlines()[-1:]
    assert not (tmp_path / "out/lease.json").exists()


def test_verbose_can_print_to_a_socket_as_under_systemd(script, tmp_path):
    journal, output = socket.socketpair()
    with journal, script(tmp_path / "absent", tmp_path / "out", "--verbose", output=output) as process:
        output.close()
        printed = journal.makefile().read()
        process.wait(timeout=60)
    assert process.returncode == 1 and "absent' does not exist" in printed.splitlines()[-1]
