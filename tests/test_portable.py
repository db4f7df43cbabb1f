"""The job on worker processes, through Beam's portable job service and a worker pool. This is not Flink.

The submissions go through launch/flink.sh, with its runner replaced.
"""

import os
import signal
import sys
from pathlib import Path

import kit
import pytest
import servers

from beam_pipeline import build

OPTIONS = [f"--{name}={value}" for name, value in kit.SMALL_OPTIONS.items()]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def submit(tmp_path):
    port_file = tmp_path / "port"
    with servers.running(sys.executable, kit.ROOT / "tests/programs/job_service.py", port_file):
        endpoint = f"--job_endpoint=localhost:{servers.wait_for(port_file.read_text)}"

        def start(built, *options):
            words = [kit.ROOT / "launch/flink.sh", built.input, built.output, "--runner=PortableRunner", endpoint]
            env = os.environ | {"FLINK_JOB_SERVER_JAR": "unused.jar"}
            env.pop("FLINK_MASTER", None)
            return servers.running(*words, "--direct_num_workers=2", *options, env=env, stdout=log, stderr=log)

        with (tmp_path / "log").open("w") as log:
            start.log = tmp_path / "log"
            yield start


def descendants(pid):
    children = [
        int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
    ]
    return children + [further for child in children for further in descendants(child)]


def test_shards_equal_the_local_runs_also_after_a_killed_worker_and_on_an_update(small, tmp_path, submit):
    remote = kit.Built(small.input, tmp_path / "remote")
    with submit(remote, *OPTIONS) as process:
        servers.wait_for(lambda: list(remote.output.glob("shards/*")), 200)
        family = {pid: Path(f"/proc/{pid}/cmdline").read_text() for pid in descendants(process.pid)}
        os.kill(next(pid for pid, words in family.items() if "sdk_worker" in words), signal.SIGKILL)
        # Flink would retry. This service does not, so the job is ended and submitted again.
        os.kill(next(pid for pid, words in family.items() if "worker_pool.py" in words), signal.SIGTERM)
    assert not (remote.output / "manifest.json").exists()

    with submit(remote, *OPTIONS, "--break-lease") as process:
        assert process.wait(300) == 0, submit.log.read_text()
    assert remote.shard_bytes == small.shard_bytes and remote.manifest["mean"] == small.manifest["mean"]

    kit.make_classes(small.input, {"eel": 5})
    (small.input / "cat/001.jpg").unlink()
    build(small.input, small.output)
    with submit(remote) as process:
        assert process.wait(300) == 0, submit.log.read_text()
    assert remote.manifest["version"] == 2 and remote.shard_bytes == small.shard_bytes
    assert not (remote.output / "lease.json").exists()


def test_a_refusal_on_a_worker_comes_back_as_one_message(tmp_path, submit):
    built = kit.Built(kit.make_classes(tmp_path / "in", {"train": 1, "bus": 1}), tmp_path / "out")
    with submit(built, "--direct_num_workers=1") as process:
        assert process.wait(300) == 1
    (message,) = [line for line in submit.log.read_text().splitlines() if line.startswith("beam-pipeline: ")]
    assert message.endswith("if all of them are classes.") and not (built.output / "lease.json").exists()
