"""Each stage alone, on small lists."""

import os
from collections import Counter

import kit
import numpy as np
import oddities
import pytest
import tensorflow as tf
from in_memory import build
from PIL import Image, ImageOps
from stages import Bench, by_path, items

from beam_pipeline import BuildError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.format import table, versions
from beam_pipeline.format.buckets import Buckets
from beam_pipeline.format.manifest import Shard, ShardEntry
from beam_pipeline.format.samples import Change, Digests, LeftOut, Sample, Source, Stored
from beam_pipeline.imaging.decoding import inspection
from beam_pipeline.imaging.graph import encoder
from beam_pipeline.pipeline.elements import (
    Finished,
    Inspected,
    Labelled,
    Listed,
    OldShards,
    Placed,
    ShardEntries,
    ShardTask,
)
from beam_pipeline.pipeline.sizes import BlockSizes, Partitions
from beam_pipeline.pipeline.stages.assign_labels import AssignLabels
from beam_pipeline.pipeline.stages.assign_shards import AssignShards
from beam_pipeline.pipeline.stages.assign_splits import AssignSplits
from beam_pipeline.pipeline.stages.find_duplicates import FindDuplicates
from beam_pipeline.pipeline.stages.keep_new_images import KeepNewImages
from beam_pipeline.pipeline.stages.keep_the_rest import KeepTheRest
from beam_pipeline.pipeline.stages.list_files import ListFiles
from beam_pipeline.pipeline.stages.measure_pixels import MeasurePixels
from beam_pipeline.pipeline.stages.plan_buckets import PlanBuckets
from beam_pipeline.pipeline.stages.publish import Publish
from beam_pipeline.pipeline.stages.read_headers import ReadHeaders
from beam_pipeline.pipeline.stages.read_previous import ReadPreviousVersion
from beam_pipeline.pipeline.stages.summarize import Summarize
from beam_pipeline.pipeline.stages.write_shards import WriteShards
from beam_pipeline.planning.changes import PREVIOUS
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.shards import OldShard, ShardPlan
from beam_pipeline.planning.statistics import ExportedGraph, Moments
from beam_pipeline.planning.summary import Summary
from beam_pipeline.sources.archives.findings import ArchiveFindings
from beam_pipeline.sources.inputs import listing
from beam_pipeline.sources.labels.folders import Layout, Reading
from beam_pipeline.sources.labels.split_folders import SplitFolders
from beam_pipeline.targets import Targets

THREE_KEYS = Partitions(BlockSizes(samples=2), 5)
ONE_BUCKET = DatasetPlan(["cat", "dog"], Buckets(((48, 48),)))
NO_PLAN = ShardPlan({}, {}, {}, 0)


@pytest.fixture
def folder(tmp_path):
    return kit.make_classes(tmp_path / "in", {"cat": 3, "dog": 2})


def bench_for(folder, **options):
    return Bench(folder, folder.with_name("out"), options)


def listed(root):
    return sorted(listing.walk(open_folder(root), listing.start(open_folder(root))), key=lambda sample: sample.path)


def inspected(bench):
    samples = inspection.read_headers(bench.request.files, listed(bench.request.input.root), bench.request.settings)
    return [sample._replace(targets=Targets(sample.path[:3]), change=Change("added")) for sample in samples]


def placed(bench):
    """In ONE_BUCKET, which contains them all."""
    parts = ((s, kit.sample("", s.size, split="train", bucket=0).placement) for s in inspected(bench))
    return Placed(sample._replace(placement=placement) for sample, placement in parts)


def stored(path, shard, **parts):
    defaults = {"label": "cat", "split": "train", "bucket": 0, "change": None}
    return kit.sample(path, stored=Stored((1,) * 6, shard=shard), **defaults | parts)


def test_open_output(small):
    bench = Bench(small.input, small.output)
    ((run,),) = bench.results(bench.run)
    assert (run.version, run.previous.classes, run.settings.resolution) == (2, ["cat", "dog"], 64)
    assert run.latest_graph.constants == (small.manifest["mean"], small.manifest["std"])


def test_list_files(folder):
    kit.put(folder, "a/b/c/d/e/deep.jpg")
    kit.put(folder, "cat/.hidden.jpg")
    (folder / "empty").mkdir()
    bench = bench_for(folder)
    found = by_path(*bench.results(bench.run | ListFiles()))
    assert found.keys() == {"empty/", *(str(path.relative_to(folder)) for path in folder.rglob("*.*"))}
    status = os.stat(folder / "a/b/c/d/e/deep.jpg")
    assert found["a/b/c/d/e/deep.jpg"] == Sample(
        Source("a/b/c/d/e/deep.jpg", status.st_size, status.st_mtime_ns, "", status.st_ctime_ns)
    )
    assert (found["cat/.hidden.jpg"].reason, found["empty/"].source.kind) == ("hidden", "empty_folder")


def test_read_previous_version(small):
    (small.output / (lost := small.manifest["shards"][0]["path"])).unlink()
    bench = Bench(small.input, small.output)
    samples, shards = bench.results(*(bench.run | ReadPreviousVersion()))
    assert {path: (s.stored.shard, s.change) for path, s in by_path(samples).items()} == {
        path: (row["shard"], PREVIOUS) for path, row in small.rows.items()
    }
    assert [(old.entry.shard.path, old.is_damaged) for old in items(shards)] == [
        (shard["path"], shard["path"] == lost) for shard in small.manifest["shards"]
    ]
    bench = Bench(small.input, small.output, rebuild=True)
    assert bench.results(*(bench.run | ReadPreviousVersion())) == [[], []]


def test_read_headers(folder):
    kit.put(folder, "dog/broken.jpg", b"")
    bench, files = bench_for(folder), listed(folder)
    same = stored("", "first", size=(7, 7), source=files[0].source)
    previous = [same, stored("cat/001.jpg", "second", split="val"), stored("gone.jpg", "third")]
    inputs = (
        bench.given(Listed(files[:2]), Listed(files[2:])),
        bench.given(),
        bench.given(Listed(s._replace(change=PREVIOUS) for s in previous)),
    )
    found = by_path(*bench.results(inputs | ReadHeaders(bench.run, THREE_KEYS)))
    assert found["cat/000.png"] == same  # not opened, or it would have its true size
    assert (found["cat/001.jpg"].change, found["cat/001.jpg"].split) == (Change("changed", "second"), "val")
    assert found["gone.jpg"].change == Change("removed", "third") and not found["gone.jpg"].is_image
    assert found["dog/000.png"].size == Image.open(folder / "dog/000.png").size[::-1]
    assert (found["dog/000.png"].change, found["dog/broken.jpg"].left_out) == (
        Change("added"),
        LeftOut("rejected", "empty"),
    )


def test_assign_labels(folder):
    bench, old = bench_for(folder, loose_images="ignore"), stored("train/cat/old.jpg", "first")
    samples = Inspected(
        [kit.sample("train/cat/1.jpg"), kit.sample("valid/dog/1.jpg"), old, stored("loose.jpg", "first")]
    )
    labelled, layout = bench.given(samples) | AssignLabels(bench.run, bench.given(ArchiveFindings()))
    new, rest, (layout,) = bench.results(labelled | KeepNewImages(), labelled | KeepTheRest(), layout)
    assert [(sample.split, sample.label) for sample in items(new)] == [("train", "cat"), ("val", "dog")]
    kept, loose = items(rest)
    assert layout.reading.folders.kind == "splits"
    assert (kept, loose.reason, loose.change) == (old, "loose_image", Change("changed", "first"))


def test_find_duplicates(folder):
    for name, twin in (("cat/copy.jpg", "cat/001.jpg"), ("dog/copy.png", "dog/000.png")):
        kit.put(folder, name, (folder / twin).read_bytes())
    bench = bench_for(folder, drop_duplicates=True)
    samples = by_path([inspected(bench)])
    (old,) = inspection.read_whole(bench.request.input, [samples.pop("dog/000.png")])
    old = old.with_split("val")._replace(stored=Stored((), shard="first"), change=None)
    inputs = bench.given(*Labelled.of([*samples.values(), old], 2))
    found = by_path(*bench.results(inputs | FindDuplicates(bench.run, THREE_KEYS, BlockSizes())))
    assert found.keys() == samples.keys()
    assert {path for path, sample in found.items() if sample.reason == "duplicate"} == {"cat/copy.jpg", "dog/copy.png"}
    assert {path for path, sample in found.items() if sample.sha256} == {"cat/001.jpg", "cat/copy.jpg", "dog/copy.png"}


def test_assign_splits(folder):
    bench = bench_for(folder)
    new = [kit.sample(f"cat/{number}", label="cat") for number in range(7)] + [
        kit.sample("given", label="cat", split="val")
    ]
    inputs = bench.given(*Labelled.of(new, 3)), bench.given(Labelled([stored("1", ""), stored("2", "")]))
    found = by_path(*bench.results(inputs | AssignSplits(bench.run, THREE_KEYS, (("train", 0.5), ("val", 0.5)))))
    assert Counter(sample.split for sample in found.values()) == {"train": 3, "val": 5} and found["given"] == new[-1]


def test_plan_buckets(folder):
    bench = bench_for(folder, fit="crop", shapes="20x20,10x40")
    new = Labelled([kit.sample("a", (100, 50), "dog", "train"), kit.sample("b", (30, 120), "dog", "train")])
    rest = Labelled([Sample(Source("ant/", kind="empty_folder"), targets=Targets("ant"))])
    layout = bench.given(Layout(Reading(SplitFolders("splits")), frozenset(), bench.request.settings, {}))
    stage = PlanBuckets(bench.run, layout, bench.request.settings)
    samples, (dataset,) = bench.results(*((bench.given(new), bench.given(rest)) | stage))
    assert dataset == DatasetPlan(["ant", "dog"], Buckets(((20, 20), (10, 40))), Reading(SplitFolders("splits")))
    assert [sample.placement for sample in items(samples)] == [
        ("train", 0, (1, (0.5, 1.0), (20, 20))),
        ("train", 1, (1, (1.0, 1.0), (10, 40))),
    ]


def test_the_geometry_in_the_table_leads_from_the_source_to_the_stored_pixels(tmp_path):
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    for turn in range(1, 9):
        kit.put(
            built.input,
            f"{turn}.jpg",
            kit.encoded(kit.picture(300, 500 + turn, turn), "JPEG", exif=oddities.exif(turn)),
        )
    build(built.input, built.output, fit="crop", shapes="40x48", encoding="raw")
    for path, image in built.images(normalize=False).items():
        row, upright = built.rows[path], ImageOps.exif_transpose(Image.open(built.input / path))
        size = np.array(upright.size)
        margin = size * (1 - np.array(row["crop"][::-1])) / 2
        expected = upright.resize((row["stored_width"], row["stored_height"]), box=(*margin, *size - margin))
        assert row["orientation"] == int(path[0]) and min(row["crop"]) < 0.8 and kit.psnr(image, expected) > 35


def test_assign_shards(folder):
    def old(path, count, is_damaged=False):
        return OldShard(ShardEntry(Shard(path, "train", (48, 48), count, 10**8, "", ""), ""), is_damaged)

    bench = bench_for(folder)
    shards = OldShards([old("kept", 2), old("shrunk", 2), old("emptied", 1), old("damaged", 2, True)])
    new = Placed([stored("replaced", "shrunk").without_record(), kit.sample("val", split="val")])
    new = Placed(sample._replace(placement=kit.sample("", split=sample.split, bucket=0).placement) for sample in new)
    rest = Labelled([stored("same", "kept"), stored("hidden", "emptied").leave_out("ignored", "loose_image")])
    inputs = bench.given(new), bench.given(new, rest), bench.given(shards)
    tasks, kept, (plan,) = bench.results(*(inputs | AssignShards(bench.run, bench.given(ONE_BUCKET), bench.request)))
    assert [entry.shard.path for entry in items(kept)] == ["kept"] and plan.images == 2 + 1 + 2
    assert {task.old.entry.shard.path: task.old.staying for task in tasks if task.old} == {"shrunk": 1, "damaged": 2}
    assert sorted([sample.path for sample in task.samples] for task in tasks if not task.old) == [["replaced"], ["val"]]


def test_write_shards(folder):
    kit.put(
        folder, "cat/cut.jpg", (whole := kit.encoded(kit.picture(40, 40), "JPEG", quality=100))[: len(whole) * 3 // 4]
    )
    bench = bench_for(folder)
    stage = WriteShards(bench.run, bench.given(ONE_BUCKET), bench.given(NO_PLAN))
    samples, entries = bench.results(*(bench.given(ShardTask(placed(bench))) | stage))
    ((shard, _),), found = items(entries), by_path(samples)
    assert (shard.count, shard.shape, shard.since, found.pop("cat/cut.jpg").reason) == (5, (48, 48), 1, "truncated")
    data = bench.request.output.read(shard.path)
    for path, sample in found.items():
        assert (folder / path).read_bytes() in data[sample.stored.offset :][: sample.stored.length]
    assert by_path([table.read_part(bench.request.output, shard.table)]) == {
        path: sample._replace(change=None) for path, sample in found.items()
    }


def test_an_edited_label_reaches_its_shard_and_no_image_is_decoded(small, monkeypatch):
    """The edit is made where AssignLabels would make it."""
    output, before = open_folder(small.output), small.records
    samples = items(table.read_part(output, part) for part in small.manifest["files"])
    rest = Labelled(s.with_targets(Targets("dog")) if s.path == "cat/001.jpg" else s for s in samples)
    monkeypatch.setattr(encoder, "encode", lambda *_: pytest.fail("an image was decoded"))

    bench = Bench(small.input, small.output)
    dataset = bench.given(DatasetPlan(["cat", "dog"], versions.load(output).buckets))
    inputs = bench.given(), bench.given(rest), (bench.run | ReadPreviousVersion())[1]
    tasks, kept, plan = inputs | AssignShards(bench.run, dataset, bench.request)
    written, entries, kept = bench.results(*(tasks | WriteShards(bench.run, dataset, plan)), kept)

    ((shard, _),) = items(entries)
    assert (
        len(items(kept)) == len(small.manifest["shards"]) - 1 and shard.count == before["cat/001.jpg"]["shard"]["count"]
    )
    assert [(s.path, s.change.kind) for s in items(written) if s.change] == [("cat/001.jpg", "changed")]
    for record in tf.data.TFRecordDataset(output.url(shard.path)).as_numpy_iterator():
        values = kit.features_of(record)
        path = values["image/filename"].decode()
        edit = {"image/class/label": 1, "image/class/text": b"dog"} if path == "cat/001.jpg" else {}
        assert values | {"shard": None} == before[path] | edit | {"shard": None}


def test_measure_pixels(folder):
    bench = bench_for(folder, encoding="float16")
    measure = MeasurePixels(bench.run, bench.given(DatasetPlan([], Buckets(()))), bench.given(NO_PLAN))
    found = by_path(*bench.results(bench.given(ShardTask(placed(bench))) | measure))
    assert len(found) == 5 and not list(bench.request.output.walk(""))
    for path, sample in found.items():
        pixels = np.asarray(Image.open(folder / path), np.int64)
        assert sample.stored.sums == (*pixels.sum((0, 1)), *(pixels**2).sum((0, 1)))


def test_summarize(small):
    manifest, bench = versions.load(open_folder(small.output)), Bench(small.input, small.output)
    kept = ShardEntries(ShardEntry(shard, "") for shard in manifest.shards)
    twin = stored(
        "twin.jpg", "new", digests=Digests(sha256=small.rows["dog/001.jpg"]["sha256"]), change=Change("added")
    )
    written = Finished([twin, kit.sample("bad.jpg").leave_out("rejected", "corrupt")])
    new = Placed([twin._replace(stored=None), kit.sample("copy.jpg").leave_out("ignored", "duplicate")])
    rest = Labelled([stored("dog/001.jpg", "old"), Sample(Source("gone.jpg"), change=Change("removed", "old"))])
    inputs = tuple(map(bench.given, (written, kept, new, rest)))
    (summary,), (part,) = bench.results(*(inputs | Summarize(bench.run, THREE_KEYS)))
    assert summary.files.by_status() == {"written": 25, "rejected": 1, "ignored": 1}
    assert (summary.changes, summary.duplicates["across_classes"]) == ({"added": 1, "removed": 1}, 1)
    assert [sample.path for sample in table.read_part(bench.request.output, part.path)] == ["bad.jpg", "copy.jpg"]


@pytest.mark.parametrize("rejected", [0, 1])
def test_publish(folder, rejected):
    bench, summary = bench_for(folder), Summary()
    summary.add([stored("a.jpg", "shards/a"), *[kit.sample("b.jpg").leave_out("rejected", "corrupt")] * rejected])
    entry = ShardEntry(Shard("shards/a", "train", (48, 48), 1, 10, "", "files/a"), "digest of a")
    graph, part = ExportedGraph("t", Moments([1] * 3, [2] * 3), {}), table.Part("files/b", "of b")
    sides = map(bench.given, (ONE_BUCKET, graph, ShardEntries(), ShardEntries([entry]), part))
    publish = Publish(bench.run, *sides)
    if rejected:
        with pytest.raises(BuildError, match="1 of 2 images"):
            _ = bench.given(summary) | publish
        assert not list(bench.request.output.walk(""))
        return
    assert bench.results(bench.given(summary) | publish) == [[1]]
    manifest = versions.load(bench.request.output)
    assert (manifest.shards, manifest.files, manifest.std) == ([entry.shard], ["files/a", "files/b"], [2] * 3)
    assert manifest.digests.keys() == {*manifest.files, manifest.report} and manifest.class_counts == {"train": [1, 0]}
