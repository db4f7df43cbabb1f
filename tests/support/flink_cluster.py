"""A Flink session cluster on loopback: Flink's own distribution and start scripts, set up as launch/kubernetes is."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import kit
import servers
import yaml

HOME = kit.ROOT / ".tools/flink/pyflink"
SCRIPT = kit.ROOT / "launch/flink.sh"
# Each job loads Beam's classes anew and is soon over, so optimizing them would be much of Java's work.
SHORT_LIVED_JAVA = "-XX:TieredStopAtLevel=1"


def shipped(kind, name):
    files = (kit.ROOT / "launch/kubernetes").glob("*.yaml")
    documents = [document for file in files for document in yaml.safe_load_all(file.read_text())]
    return next(item for item in documents if (item["kind"], item["metadata"]["name"]) == (kind, name))


def job_server_jar():
    kit.tool("java")
    kit.installed(next(kit.ROOT.glob(".tools/*1.20-job-server*.jar"), None), "Beam's job server")
    return subprocess.check_output([kit.ROOT / "launch/flink/job_server.sh", "1.20"], text=True).strip()


class Cluster:
    def __init__(self, folder, stack, settings):
        kit.installed(HOME.exists(), "Flink")
        self.jar, self.folder, self._stack = job_server_jar(), folder, stack
        self.port, rpc, blob, self.pool_port = servers.free_ports(4)
        self.master, self.task_managers = f"127.0.0.1:{self.port}", []

        config = yaml.safe_load(shipped("ConfigMap", "flink-properties")["data"]["FLINK_PROPERTIES"])
        flinks_own = yaml.safe_load((HOME / "conf/config.yaml").read_text())["env"]["java"]["opts"]["all"]
        config["env.java.opts.all"] = f"{flinks_own} {SHORT_LIVED_JAVA}"
        hosts = "jobmanager.rpc.address jobmanager.bind-host taskmanager.host taskmanager.bind-host rest.address"
        config |= dict.fromkeys([*hosts.split(), "rest.bind-address"], "127.0.0.1")
        config |= {"rest.port": self.port, "jobmanager.rpc.port": rpc, "blob.server.port": blob}
        config |= dict.fromkeys(("io.tmp.dirs", "web.tmpdir"), str(folder)) | settings
        (folder / "config.yaml").write_text(yaml.safe_dump(config, width=float("inf")))
        shutil.copy(HOME / "conf/log4j-console.properties", folder)

        pod = shipped("Deployment", "flink-taskmanager")["spec"]
        _, program, *flags = pod["template"]["spec"]["containers"][1]["command"]
        self.pool = self._run(sys.executable, kit.ROOT / "launch" / program, *flags, f"--port={self.pool_port}")
        self._run("bash", HOME / "bin/jobmanager.sh", "start-foreground")
        for _ in range(pod["replicas"]):
            self.start_task_manager()
        self.slots = pod["replicas"] * config["taskmanager.numberOfTaskSlots"]
        servers.wait_for(lambda: self.get("overview").get("slots-total") == self.slots)

    def _run(self, *words):
        env = os.environ | dict.fromkeys(("FLINK_CONF_DIR", "FLINK_LOG_DIR", "FLINK_PID_DIR"), str(self.folder))
        with (self.folder / "output.log").open("a") as log:
            return self._stack.enter_context(servers.running(*words, env=env, stdout=log, stderr=log))

    def start_task_manager(self):
        self.task_managers.append(self._run("bash", HOME / "bin/taskmanager.sh", "start-foreground"))

    def replace_task_manager(self):
        """Kills one without warning, and starts another, as Kubernetes would."""
        os.killpg(self.task_managers.pop(0).pid, signal.SIGKILL)
        self.start_task_manager()

    def workers(self):
        (forker,) = servers.children(self.pool.pid)
        return servers.children(forker)

    def writing_worker(self, output):
        """One with a file open in `output`. Any other may be idle, left over from a job that was restarted."""
        links = ((pid, link) for pid in self.workers() for link in Path(f"/proc/{pid}/fd").iterdir())
        return next((pid for pid, link in links if link.readlink().is_relative_to(output)), None)

    def get(self, path):
        return json.loads(servers.forward(self.port, "GET", f"/v1/{path}")[2])

    def jobs(self):
        return sorted(self.get("jobs/overview")["jobs"], key=lambda job: job["start-time"])

    def failures(self, job):
        return self.get(f"jobs/{job['jid']}/exceptions")["exceptionHistory"]["entries"]

    def cancel_jobs(self):
        for job in self.jobs():
            servers.forward(self.port, "PATCH", f"/v1/jobs/{job['jid']}?mode=cancel")
        servers.wait_for(lambda: all(job["end-time"] > 0 for job in self.jobs()))

    def script(self, built, *options):
        """The words and the environment of launch/flink.sh. Only the pool's port differs from a user's."""
        words = [SCRIPT, built.input, built.output, f"--environment_config=localhost:{self.pool_port}", *options]
        return words, os.environ | {"FLINK_MASTER": self.master, "PARALLELISM": str(self.slots)}

    def build(self, built, *options, **variables):
        words, env = self.script(built, *options)
        return subprocess.run(words, env=env | variables, capture_output=True, text=True, timeout=400)

    @contextlib.contextmanager
    def building(self, built, *options):
        words, env = self.script(built, *options)
        with servers.running(*words, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            yield process


@contextlib.contextmanager
def session_cluster(folder, settings=()):
    with contextlib.ExitStack() as stack:
        yield Cluster(folder, stack, dict(settings))
