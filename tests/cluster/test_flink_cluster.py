"""The job on a real Flink session cluster."""

import os
import shutil
import signal

import flink_cluster
import graph_shapes
import kit
import labelled
import packing
import pytest
import servers
from in_memory import build

import beam_pipeline
from beam_pipeline import BuildResult, release

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with flink_cluster.session_cluster(tmp_path_factory.mktemp("flink")) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster.cancel_jobs()


def rows_of(built):
    """Without change times, since `small` was built before its input was copied."""
    return {path: row | {"ctime_ns": 0} for path, row in built.rows.items()}


def assert_same(remote, local):
    assert remote.shard_bytes == local.shard_bytes and rows_of(remote) == rows_of(local)
    assert all(remote.manifest[key] == local.manifest[key] for key in ("version", "mean", "std", "changes"))
    assert {*os.listdir(remote.output)} == {*os.listdir(local.output), "transforms"}  # `local` was built in memory
    assert kit.command("verify", remote.output).returncode == 0


def cron_job(cluster):
    """The CronJob's words, with this cluster's addresses, and the jar that Beam would download."""
    pod = flink_cluster.shipped("CronJob", "beam-pipeline")["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    here = [f"--flink_master={cluster.master}", f"--environment_config=localhost:{cluster.pool_port}"]
    return [*pod["containers"][0]["args"][3:], *here, f"--flink_job_server_jar={cluster.jar}"]


def test_a_first_build_and_the_cron_jobs_update_give_the_local_bytes(cluster, small, tmp_path):
    remote = kit.Built(small.input, tmp_path / "remote")
    result = cluster.build(remote, *kit.SMALL_FLAGS)
    assert result.returncode == 0 and "Published version 1" in result.stdout, result.stderr
    assert_same(remote, small)

    kit.make_classes(small.input, {"eel": 5})
    (small.input / "cat/001.jpg").unlink()
    build(small.input, small.output)
    result = kit.command("build", remote.input, remote.output, *cron_job(cluster))
    assert result.returncode == 0 and "Published version 2" in result.stdout, result.stderr
    assert_same(remote, small)
    assert not [failure for job in cluster.jobs()[-2:] for failure in cluster.failures(job)]
    servers.wait_for(lambda: not cluster.workers())


def test_float16_gives_the_local_bytes_also_when_nobody_waits(cluster, small, tmp_path):
    local, remote = (kit.Built(small.input, tmp_path / name) for name in ("local", "remote"))
    build(local.input, local.output, encoding="float16", **kit.SMALL_OPTIONS)
    result = cluster.build(remote, "--encoding=float16", "--no-wait", *kit.SMALL_FLAGS)
    assert result.returncode == 0 and result.stdout.startswith("Submitted"), result.stderr
    assert cluster.get("jars")["files"] == []
    servers.wait_for(lambda: cluster.jobs()[-1]["end-time"] > 0, 300)
    assert cluster.jobs()[-1]["state"] == "FINISHED"
    assert_same(remote, local)


def test_a_table_captions_boxes_and_masks_give_the_local_bytes(cluster, tmp_path):
    local, remote = (kit.Built(tmp_path / "in", tmp_path / name) for name in ("local", "remote"))
    build(local.input, local.output, **(options := labelled.everything_annotated(local.input)))
    result = cluster.build(remote, *labelled.flags(options))
    assert result.returncode == 0, result.stderr
    assert_same(remote, local)
    for key in ("tag_counts", "value_ranges", "sample_texts", "object_counts", "mask_counts"):
        assert remote.manifest[key] == local.manifest[key] and local.manifest[key]
    assert remote.rows["scans/scan1-2.png"]["look_group"] == "scans/scan0-0.png"


def test_archives_and_parquet_give_the_local_bytes(cluster, small, tmp_path):
    for name, archive in {"cat": "cat.zip", "dog": "dog.tar.gz"}.items():
        packing.moved_into(small.input / archive, small.input, name)
    packing.hub_parquet(small.input / "more.parquet", [("1.jpg", packing.image("1.jpg"))], label=["eel"])
    local, remote = (kit.Built(small.input, tmp_path / name) for name in ("local", "remote"))
    build(local.input, local.output, resolution=64)
    result = cluster.build(remote, "--resolution=64")
    assert result.returncode == 0, result.stderr
    assert_same(remote, local)
    assert remote.manifest["class_counts"] == {"train": [12, 12, 1]}


def test_the_flowers_read_back_whole(cluster, tmp_path):
    local, remote = (kit.Built(kit.public("flowers"), tmp_path / name) for name in ("local", "remote"))
    result = cluster.build(remote)
    assert result.returncode == 0, result.stderr
    build(local.input, local.output)
    assert_same(remote, local)
    assert remote.images().keys() == {str(path.relative_to(local.input)) for path in local.input.glob("*/*.jpg")}


@pytest.mark.parametrize("shape", [name for name in graph_shapes.NAMES if name not in ("folders", "everything")])
def test_javas_fuser_takes_every_other_shape_of_the_graph(cluster, tmp_path, shape):
    """The tests above run those two to their end."""
    assert_submitted(cluster, tmp_path / "in", tmp_path / "out", **graph_shapes.make(shape, tmp_path / "in"))


def assert_submitted(cluster, source, output, **options):
    """The job manager fuses and translates a graph before it answers the submission."""
    before = len(cluster.jobs())
    result = beam_pipeline.build(source, output, **options, beam_args=cron_job(cluster), wait=False)
    assert result == BuildResult(None, False) and len(cluster.jobs()) == before + 1
    servers.wait_for(lambda: cluster.jobs()[-1]["state"] == "RUNNING")


@pytest.fixture(scope="module")
def many_shards(tmp_path_factory):
    """Large enough that writing takes seconds."""
    folder = tmp_path_factory.mktemp("many")
    for number in range(200):
        kit.put(folder / "images", f"class{number % 4}/{number}.png", size=(700 + number, 900))
    build(folder / "images", folder / "dataset", shard_mb=1)
    return kit.Built(folder / "images", folder / "dataset")


@pytest.mark.parametrize("victim", ["task manager", "worker"])
def test_a_kill_in_mid_write_costs_only_unfinished_shards(cluster, many_shards, tmp_path, victim):
    remote, jobs_before = kit.Built(many_shards.input, tmp_path / "remote"), len(cluster.jobs())
    with cluster.building(remote, "--shard-mb=1") as process:
        servers.wait_for(lambda: len(list(remote.output.glob("work/*.done"))) >= 8, 300)
        finished = kit.finished_shards(remote.output)
        if victim == "worker":
            os.kill(servers.wait_for(lambda: cluster.writing_worker(remote.output)), signal.SIGKILL)
        else:
            cluster.replace_task_manager()
        assert 0 < len(list(remote.output.glob("shards/*.tfrecord"))) < len(many_shards.shard_bytes)
        printed, _ = process.communicate(timeout=400)
    assert process.returncode == 0, printed
    assert_same(remote, many_shards)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    (job,) = cluster.jobs()[jobs_before:]
    assert job["state"] == "FINISHED" and cluster.failures(job)


def test_a_refusal_comes_back_as_itself_without_waiting_for_restarts(cluster, tmp_path):
    source = kit.make_classes(tmp_path / "in", {"train": 1, "büs": 1})
    result = cluster.build(kit.Built(source, tmp_path / "out"))
    local = kit.command("build", source, tmp_path / "local")
    assert cluster.jobs()[-1]["state"] == "CANCELED"
    assert result.returncode == 1 and result.stderr.splitlines()[1:] == local.stderr.splitlines()[-1:]
    assert not (tmp_path / "out/lease.json").exists()


def test_workers_of_another_release_refuse_the_job_before_it_writes(cluster, small, tmp_path):
    edited = shutil.copytree(kit.ROOT / "beam_pipeline", tmp_path / "edited/beam_pipeline")
    (edited / "errors.py").write_text((edited / "errors.py").read_text() + "\n")
    before = kit.snapshot(small.output)
    result = cluster.build(small, "--rebuild", PYTHONPATH=str(edited.parent))
    assert result.returncode == 1 and f"a worker has {release.identity()}. Install the same" in result.stderr
    assert kit.snapshot(small.output) | {"work": False} == before | {"work": False}


def test_ctrl_c_leaves_a_job_on_the_cluster_its_lease(cluster, small):
    kit.make_classes(small.input, {"eel": 5})
    with cluster.building(small) as process:
        servers.wait_for((small.output / "lease.json").exists, 300)
        process.send_signal(signal.SIGINT)
        printed, _ = process.communicate(timeout=60)
    assert process.returncode == 1 and "may still be running" in printed
    second = kit.command("build", small.input, small.output)
    assert second.returncode == 1 and "holds the lease" in second.stderr
    servers.wait_for(lambda: cluster.jobs()[-1]["state"] == "FINISHED", 300)
    assert small.manifest["version"] == 2 and not (small.output / "lease.json").exists()


def test_a_cluster_that_takes_no_jars_gets_the_job_from_a_job_server(small, tmp_path_factory, tmp_path):
    remote = kit.Built(small.input, tmp_path / "remote")
    with flink_cluster.session_cluster(tmp_path_factory.mktemp("flink"), {"web.submit.enable": False}) as cluster:
        unasked = cluster.build(remote)
        assert unasked.returncode == 2 and "takes no jars" in unasked.stderr and "OPEN_PORTS=1" in unasked.stderr
        refused = cluster.build(remote, "--no-wait", OPEN_PORTS="1")
        assert refused.returncode == 2 and "web.submit.enable" in refused.stderr and not remote.output.exists()
        result = cluster.build(remote, *kit.SMALL_FLAGS, OPEN_PORTS="1")
    assert result.returncode == 0, result.stderr
    assert_same(remote, small)


def test_a_failure_is_two_lines_and_whole_with_verbose(small, tmp_path_factory):
    flinks_defaults = {"restart-strategy.type": "none", "taskmanager.network.sort-shuffle.min-buffers": 512}
    flinks_defaults |= dict.fromkeys(("taskmanager.memory.network.min", "taskmanager.memory.network.max"), "128m")
    # Up to 30 tasks may wait for buffers, one after another and for 30 s each, before Flink lets the job end.
    settings = flinks_defaults | {"taskmanager.network.memory.buffers-request-timeout": "2 s"}
    with flink_cluster.session_cluster(tmp_path_factory.mktemp("flink"), settings) as cluster:
        result, verbose = cluster.build(small), cluster.build(small, "--verbose")
    _, cause, advice = result.stderr.splitlines()
    assert cause.startswith("beam-pipeline: The job ended as FAILED: IOException: ") and "network buffers" in cause
    assert result.returncode == 1 and len(cause) < 400 and "memory settings" in advice
    assert "\n\tat org.apache.flink.runtime" in verbose.stderr and not (small.output / "lease.json").exists()
