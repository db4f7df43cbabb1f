"""The output's contract, and the ways to start a build."""

import hashlib
import json
import struct

import apache_beam as beam
import kit
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from in_memory import build

from beam_pipeline import BuildDataset


def test_shards_are_plain_tfrecords_as_the_manifest_describes_them(demo):
    manifest, rows, records = demo.manifest, demo.rows, demo.records
    assert (manifest["format"], manifest["version"], manifest["classes"]) == (3, 1, ["circle", "square", "triangle"])
    assert manifest == json.loads((demo.output / "versions/1.json").read_text())
    assert len(records) == 360 and records.keys() == rows.keys()
    for path, record in records.items():
        source, row = (demo.input / path).read_bytes(), rows[path]
        assert record["image/encoded"] == source and row["sha256"] == hashlib.sha256(source).hexdigest()
        assert (
            manifest["classes"][record["image/class/label"]]
            == record["image/class/text"].decode()
            == path.split("/")[0]
        )
        assert [record[f"image/{key}"] for key in ("height", "width", "source_height", "source_width", "channels")] == [
            *[row["height"], row["width"]] * 2,
            3,
        ]
        assert (row["split"], row["shard"]) == (record["shard"]["split"], record["shard"]["path"])
    for shard, data in zip(manifest["shards"], demo.shard_bytes.values(), strict=True):
        assert (shard["bytes"], shard["sha256"]) == (len(data), hashlib.sha256(data).hexdigest())
        assert len(data) <= 50_000
        index = [
            tuple(map(int, line.split())) for line in (demo.output / f"{shard['path']}.idx").read_text().splitlines()
        ]
        assert len(index) == shard["count"] and sum(index[-1]) == len(data)
        assert all(struct.unpack_from("<Q", data, offset)[0] + 16 == length for offset, length in index)
    largest = max(manifest["shards"], key=lambda shard: shard["count"])
    labels = [record["image/class/label"] for record in records.values() if record["shard"] == largest]
    assert set(labels) == {0, 1, 2} and labels != sorted(labels)


def test_plan_agrees_with_the_build(demo, capsys):
    _, printed, _ = kit.cli(
        capsys, "plan", demo.input, "--resolution=128", "--split=train=0.8,val=0.2", "--shard-mb=.05", "--json"
    )
    plan, manifest = json.loads(printed), demo.manifest
    common = plan.keys() & manifest.keys()
    assert {"settings", "classes", "buckets", "waste", "shrunk_to_fit", "class_counts", "warnings"} <= common
    assert {key: plan[key] for key in common} == {key: manifest[key] for key in common}
    assert plan["estimated_bytes"] == pytest.approx(sum(shard["bytes"] for shard in manifest["shards"]), rel=0.1)
    assert [choice["most"] for choice in plan["alternatives"]["buckets"]] == [1, 2, 4, 8, 16, 32]


def test_the_transform_gives_the_same_bytes_when_every_bundle_runs_twice(small, tmp_path):
    kit.put(small.input, "cat/bad.jpg", b"")
    build(small.input, small.output, workers=1, rebuild=True)
    other = kit.Built(small.input, tmp_path / "other")
    pipeline = beam.Pipeline(FnApiRunner(bundle_repeat=1), PipelineOptions(direct_num_workers=3))
    assert_that(pipeline | BuildDataset(other.input, other.output, **kit.SMALL_OPTIONS), equal_to([1]))
    counters = {item.key.metric.name: item.result for item in pipeline.run().metrics().query()["counters"]}
    assert other.shard_bytes == small.shard_bytes and other.rows == small.rows
    assert not (other.output / "lease.json").exists()
    assert [counters[name] for name in ("list_files", "probe_rejects", "write_images")] == [25, 1, 24]
    assert counters["write_bytes"] == sum(map(len, other.shard_bytes.values()))


def test_an_output_inside_the_input_is_never_input(tmp_path):
    built = kit.Built(kit.make_classes(tmp_path, {"a": 3}), tmp_path / "derived/dataset")
    assert build(built.input, built.output).published and not build(built.input, built.output).published
    assert built.manifest["classes"] == ["a"] and len(built.rows) == 3
