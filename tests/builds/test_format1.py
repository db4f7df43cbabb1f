"""A dataset that the first release wrote. Every later release must open and update it."""

import os
import shutil

import kit
import numpy as np
import oddities
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from in_memory import build
from PIL import Image

FIXTURE = kit.Built(kit.ROOT / "tests/fixtures/format1/images", kit.ROOT / "tests/fixtures/format1/dataset")


def test_it_opens_whole(capsys):
    data, images = FIXTURE.open(), FIXTURE.images_of_both_readers(normalize=False)
    assert (data.version, data.classes, data.splits) == (2, ["cat", "dog", "ant"], ["train", "val"])
    assert images.keys() == {str(path.relative_to(FIXTURE.input)) for path in FIXTURE.input.glob("*/0*")}
    for path, image in images.items():
        np.testing.assert_array_equal(image, Image.open(FIXTURE.input / path))
    for batch in data.batches("train").as_numpy_iterator():
        assert [data.classes[label] for label in batch["label"]] == [path.decode()[:3] for path in batch["path"]]
    assert FIXTURE.open(version=1).classes == ["cat", "dog"]
    assert [kit.cli(capsys, "verify", FIXTURE.output, f"--version={number}")[0] for number in (1, 2)] == [0, 0]
    assert kit.cli(capsys, "info", FIXTURE.output, "--rejected")[1].startswith("cat/empty.jpg\tempty")

    graph = tft.TFTransformOutput(str(FIXTURE.output / FIXTURE.manifest["transform"])).transform_features_layer()
    exported = graph({"image/encoded": tf.constant([(FIXTURE.input / "cat/000.png").read_bytes()])})["image"][0]
    assert exported.numpy() == pytest.approx(FIXTURE.images_of_both_readers()["cat/000.png"].ravel(), abs=1e-4)


def test_it_can_be_updated(tmp_path):
    built = FIXTURE.copied_to(tmp_path)
    kit.put(built.input, "dog/new.jpg")
    assert build(built.input, built.output).version == 3
    assert all(built.manifest[key] == FIXTURE.manifest[key] for key in ("classes", "buckets", "mean", "std"))
    assert all(built.rows[path]["split"] == row["split"] for path, row in FIXTURE.rows.items())
    assert built.images_of_both_readers().keys() == {*FIXTURE.images_of_both_readers(), "dog/new.jpg"}


def test_an_update_warns_of_the_old_graph_once_there_is_a_file_that_it_would_misread(tmp_path):
    built, warned = FIXTURE.copied_to(tmp_path), []
    for name, rebuild in (("plain.jpg", False), ("turned6.JPEG", False), ("alpha.png", True)):
        kit.put(built.input, f"dog/{name}", oddities.good()[name][0])
        build(built.input, built.output, rebuild=rebuild)
        warned.append(any("earlier release" in warning for warning in built.manifest["warnings"]))
    assert warned == [False, True, False]


def as_it_was_built(folder):
    """A copy with the times that the first release saw. A checkout gives every file a new one."""
    built = FIXTURE.copied_to(folder)
    for path, row in FIXTURE.rows.items():
        os.utime(built.input / path, ns=(row["mtime_ns"],) * 2)
    return built


def test_an_untouched_input_is_up_to_date(tmp_path):
    built = as_it_was_built(tmp_path)
    assert not build(built.input, built.output).published


def test_an_update_reuses_its_records(tmp_path):
    built = as_it_was_built(tmp_path)
    crowded = max(FIXTURE.manifest["shards"], key=lambda shard: shard["count"])
    removed, *neighbours = (path for path, row in FIXTURE.rows.items() if row["shard"] == crowded["path"])
    (built.input / removed).unlink()
    kit.put(built.input, "dog/new.jpg")
    with kit.recording_decodes() as decoded:
        assert build(built.input, built.output).version == 3
    assert decoded == ["dog/new.jpg"] and built.manifest["changes"] == {"added": 1, "changed": 0, "removed": 1}
    assert FIXTURE.shard_bytes.keys() - built.shard_bytes.keys() == {crowded["path"]}
    assert neighbours and built.records.keys() == {*FIXTURE.records, "dog/new.jpg"} - {removed}
    for path in neighbours:
        assert built.records[path] | {"shard": crowded} == FIXTURE.records[path]


def test_classes_keep_their_spelling_and_paths_that_were_shared_come_apart(tmp_path):
    """This dataset has a class in both spellings of an accent, and two files stored under one path."""
    built = kit.Built(
        tmp_path / "images", shutil.copytree(kit.ROOT / "tests/fixtures/format1/names", tmp_path / "dataset")
    )
    classes = ["cafe\u0301", "caf\u00e9", "the\u0301"]
    assert (built.open().classes, sum(len(batch["path"]) for batch in built.open().batches("train"))) == (classes, 5)
    for row in pq.read_table(built.output / built.manifest["files"][0]).to_pylist():
        file = kit.put(built.input, os.fsdecode(row["raw_path"] or row["path"]), size=(12, 16))
        os.utime(file, ns=(row["mtime_ns"],) * 2)
    kit.put(built.input, "cafe\u0301/new.png")
    build(built.input, built.output)
    assert (built.manifest["format"], built.manifest["classes"], len(built.images_of_both_readers())) == (3, classes, 6)
    assert r"'cafe\u0301' and 'caf\xe9'" in built.manifest["warnings"][0]

    kit.put(built.input, "th\u00e9/new.png")
    build(built.input, built.output)
    assert (built.manifest["classes"], built.manifest["class_counts"]) == (classes, {"train": [2, 1, 4]})
    build(built.input, built.output, rebuild=True)
    assert built.manifest["classes"] == ["caf\u00e9", "th\u00e9"]
