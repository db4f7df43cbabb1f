"""What the reader takes from the operating system, on a dataset with many buckets and shards."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import kit
import pytest
import tensorflow as tf
from in_memory import build

from beam_pipeline.format.manifest import Shard
from beam_pipeline.reader.schedule import Schedule
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.reader.tfdata import streams
from beam_pipeline.reader.tfdata.order import Seeds
from beam_pipeline.reader.tfdata.shards import ShardReader

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
SHAPES = [(height, 600 // height) for height in range(8, 40)]


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    built = kit.Built(tmp_path_factory.mktemp("in"), tmp_path_factory.mktemp("many") / "out")
    for number in range(40 * len(SHAPES)):
        kit.put(built.input, f"{number % 3}/{number}.png", size=SHAPES[number % len(SHAPES)])
    build(built.input, built.output, shapes=SHAPES, encoding="raw", shard_mb=0.011)
    assert len(built.manifest["shards"]) >= 256
    return built


def open_shards():
    count = 0
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # closed since it was listed
            count += os.readlink(link).endswith(".tfrecord")
    return count


def bytes_read():
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


def test_at_most_128_files_are_open_and_none_after_the_epoch(many):
    before, peak, paths = open_shards(), 0, []
    for batch in many.open().batches("train", 8, shuffle_bytes=1).as_numpy_iterator():
        peak = max(peak, open_shards() - before)
        paths += [path.decode() for path in batch["path"]]
    assert 64 < peak <= 128 and open_shards() <= before
    assert sorted(paths) == sorted(many.rows)


def test_with_fewer_files_than_buckets_each_byte_is_read_once(many, monkeypatch):
    monkeypatch.setattr(streams, "_OPEN_FILES", 16)
    shards = list(map(Shard.from_json, many.manifest["shards"]))
    groups = [[shard for shard in shards if shard.shape == shape] for shape in SHAPES]
    schedule = Schedule((40,) * len(SHAPES), 7, 1, "pad")
    reader = ShardReader(Files(str(many.output)), 1)
    steps = streams.Streams(reader, groups, schedule, 0, 1).epoch(Seeds("", tf.constant(0, tf.int64)))
    before = open_shards()
    assert max(open_shards() for _ in steps) - before in range(8, 17)
    reading, start = iter(steps), bytes_read()
    records = [record for step in reading for record in step.records.numpy()]
    assert bytes_read() - start == pytest.approx(sum(shard.bytes for shard in shards), rel=0.02)
    assert len(set(records)) == len(records) == len(many.rows)


def test_a_low_limit_on_open_files_is_enough_or_is_named(many):
    program = f"""
import resource
import tensorflow as tf
from beam_pipeline.reader import open_dataset

batches = open_dataset({str(many.output)!r}).batches("train", 8, shuffle_bytes=1)
for limit in (256, 40):
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    try:
        print(sum(len(batch["path"]) for batch in batches))
    except tf.errors.ResourceExhaustedError as error:
        print(error.message)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert re.match(rf"(?s){len(many.rows)}\n.*\.tfrecord; Too many open files", result.stdout), result.stderr
