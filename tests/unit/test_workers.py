"""How a local run fits itself to the job and the machine."""

import dataclasses
import threading
import time

import kit
import pytest

from beam_pipeline import machine
from beam_pipeline.build import make_request
from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.imaging.decoding.inspection import read_headers
from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline import threads
from beam_pipeline.pipeline.local.workers import pool_sizes
from beam_pipeline.progress import Work
from beam_pipeline.sources.inputs import listing

GB = 1 << 30
COMMAND, NOTEBOOK = True, False  # whether TensorFlow is still to be loaded


def images(count, kilobytes):
    return Work(count, count, count * kilobytes * 1000)


@pytest.mark.parametrize(
    ("work", "cores", "memory", "least", "size"),
    [
        (images(500, 60), 64, 256, NOTEBOOK, (0, 0)),
        (images(500, 60), 64, 256, COMMAND, (0, 1)),
        (images(35_000, 60), 1, 24, COMMAND, (0, 0)),
        (images(35_000, 60), 2, 24, COMMAND, (2, 1)),
        (images(35_000, 60), 2, 24, NOTEBOOK, (2, 0)),
        (images(350_000, 2), 2, 24, COMMAND, (2, 2)),
        (images(10**6, 60), 64, 256, COMMAND, (64, 12)),
        (images(10**6, 1500), 64, 256, COMMAND, (64, 8)),
        (images(10**6, 2), 64, 8, COMMAND, (8, 4)),
        (images(10**6, 2), 64, 1, COMMAND, (0, 0)),
    ],
)
def test_processes_are_started_where_they_are_worth_it_and_fit(tmp_path, work, cores, memory, least, size):
    request = make_request(tmp_path / "in", tmp_path / "out", {}, workers=cores)
    assert pool_sizes(work, request, memory * GB, least) == size


@pytest.mark.parametrize(
    "files",
    [
        {"self": "0::/", "memory.max": GB, "cpu.max": "50000 100000"},
        {"self": "0::/job/step", "job/memory.max": GB, "job/step/memory.max": "max", "job/cpu.max": "1000 1000"},
        {
            "self": "4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n0::/",
            "memory/memory.limit_in_bytes": GB,
            "cpu/cpu.cfs_quota_us": 100000,
            "cpu/cpu.cfs_period_us": 100000,
        },
    ],
    ids=["container", "limit on a parent", "version 1"],
)
def test_the_limits_of_a_control_group(tmp_path, files):
    whole = machine.cores(tmp_path), machine.memory(tmp_path)
    for name, text in files.items():
        kit.put(tmp_path, "proc/self/cgroup" if name == "self" else f"sys/fs/cgroup/{name}", f"{text}\n".encode())
    assert (machine.cores(tmp_path), machine.memory(tmp_path)) == (1, GB) and whole[1] > GB

    unlimited = {"memory.max": "max", "cpu.max": "max 100000", "memory.limit_in_bytes": 2**63, "cpu.cfs_quota_us": -1}
    for name, text in unlimited.items():
        for path in tmp_path.rglob(name):
            path.write_text(f"{text}\n")
    assert (machine.cores(tmp_path), machine.memory(tmp_path)) == whole


@pytest.mark.parametrize(("memory", "processes", "at_once"), [(1, 1, 2), (3, 1, 7), (3, 2, 3), (64, 1, 16)])
def test_the_memory_decides_how_many_photos_are_decoded_at_once(tmp_path, monkeypatch, memory, processes, at_once):
    monkeypatch.setattr(machine, "memory", lambda: memory * GB)
    photo = kit.sample("phone.heic", (3024, 4032), bucket=0)
    placement = photo.placement._replace(geometry=photo.geometry._replace(size=(192, 256)))
    photo = photo._replace(header=photo.header._replace(format="heic"), placement=placement)
    inside, counts, full = [], [], threading.Barrier(at_once, timeout=60)

    def decode(chunk):
        inside.append(None)
        counts.append(len(inside))
        full.wait()
        time.sleep(0.02)  # for one too many to come in
        inside.pop()
        return chunk

    request = make_request(tmp_path / "in", tmp_path / "out", {}, workers=16)
    threads.as_one_of(processes, list, threads.in_order(decode, [photo] * 4 * at_once, request))
    assert max(counts) == at_once


@pytest.mark.parametrize("is_slow", [False, True])
def test_a_slow_disk_is_read_by_many_threads_even_while_another_thread_is_busy(tmp_path, is_slow):
    readers, done = set(), threading.Event()

    @dataclasses.dataclass(frozen=True)
    class Mount(LocalFolder):
        def _read(self, *arguments):
            readers.add(threading.current_thread())
            time.sleep(0.02 * is_slow)
            return super()._read(*arguments)

    def spin():
        while is_slow and not done.is_set():
            sum(range(100))

    root = open_folder(kit.make_classes(tmp_path, {"cat": 40 if is_slow else 16}))
    listed = list(listing.walk(root, listing.start(root)))
    threading.Thread(target=spin).start()
    try:
        samples = read_headers(Mount(root.root), listed, Settings())
    finally:
        done.set()
    assert all(sample.is_image for sample in samples) and (len(readers) > 2) == is_slow
