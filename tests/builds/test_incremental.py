import hashlib
import os
import random
import shutil

import kit
import numpy as np
import pytest
from in_memory import build
from PIL import Image

from beam_pipeline import BuildError, UsageError
from beam_pipeline.pipeline.writing import shard_writer

FIXED = ("buckets", "mean", "std", "transform", "settings")


@pytest.fixture
def opened(small):
    assert not build(small.input, small.output).published  # the copy has new change times, so this reads every file
    with kit.recording_reads(small.input) as names:
        yield names


def assert_matches_folder(built):
    files = {str(path.relative_to(built.input)): path.read_bytes() for path in built.input.rglob("*") if path.is_file()}
    records, classes = built.records, built.manifest["classes"]
    assert {path: record["image/encoded"] for path, record in records.items()} == files
    assert all(classes[record["image/class/label"]] == path.split("/")[0] for path, record in records.items())
    assert {path: row["sha256"] for path, row in built.rows.items()} == {
        path: hashlib.sha256(data).hexdigest() for path, data in files.items()
    }


def test_a_run_does_only_the_new_work_and_keeps_what_a_model_relies_on(small, opened, capsys):
    before, rows, reader = small.manifest, small.rows, small.open()
    reading = iter(reader.batches("train", 2, epoch=0))
    first_batch = next(reading)
    kit.put(small.input, "ant/new.jpg", size=(32, 48))
    kit.put(small.input, "cat/001.jpg", size=(31, 47))
    (small.input / "dog/001.jpg").unlink()

    _, printed, _ = kit.cli(capsys, "build", small.input, small.output)
    after = small.manifest
    assert "Published version 2" in printed and "1 added, 1 changed, 1 removed" in printed
    assert opened == {"ant/new.jpg", "cat/001.jpg"}
    assert after["classes"] == ["cat", "dog", "ant"] and all(after[key] == before[key] for key in FIXED)
    assert after["measured"] != before["measured"]
    assert all(row["split"] == rows[path]["split"] for path, row in small.rows.items() if path in rows)
    touched = {rows[path]["shard"] for path in ("cat/001.jpg", "dog/001.jpg")}
    assert {shard["path"] for shard in before["shards"]} - touched <= {shard["path"] for shard in after["shards"]}
    assert_matches_folder(small)

    old_paths = {path.decode() for batch in (first_batch, *reading) for path in batch["path"].numpy()}
    assert old_paths == {path for path, row in rows.items() if row["split"] == "train"}
    assert small.open(version=1).classes == ["cat", "dog"]

    state = kit.snapshot(small.output)
    status, printed, _ = kit.cli(capsys, "build", small.input, small.output)
    assert (status, kit.snapshot(small.output)) == (0, state) and "Nothing has changed" in printed


def test_random_changes_always_leave_the_folders_exact_contents(small, opened):
    rng, splits = random.Random(7), {}
    for step in range(9):
        files, touched = sorted(small.input.rglob("*.*")), set()
        for path in rng.sample(files, rng.choice([0, 1, 3])):
            path.unlink()
            splits.pop(str(path.relative_to(small.input)), None)
        for path in rng.sample(files, rng.choice([0, 2])):
            if path.exists():
                touched.add(str(path.relative_to(small.input)))
                path.write_bytes(kit.encoded(kit.picture(*rng.choice(kit.SIZES), seed=rng.random()), "JPEG"))
        for number in range(rng.randrange(2, 6)):
            touched.add(name := f"{rng.choice(['cat', 'dog', 'eel', 'ant'])}/{step}-{number}.jpg")
            kit.put(small.input, name)
        opened.clear()
        classes = small.manifest["classes"]
        assert build(small.input, small.output).version == step + 2
        assert opened == touched and small.manifest["classes"][: len(classes)] == classes
        assert_matches_folder(small)
        assert all(splits.setdefault(path, row["split"]) == row["split"] for path, row in small.rows.items())
    groups = [(shard["split"], shard["shape"]) for shard in small.manifest["shards"]]
    assert max(map(groups.count, groups)) <= 4


def test_copies_and_renamed_files_take_their_twins_split(small):
    rows = small.rows
    first, second, *_ = sorted(path for path, row in rows.items() if row["split"] == "val" and path.startswith("cat"))
    for name in ("cat/copy1.jpg", "cat/copy2.jpg", "dog/copy3.jpg"):
        shutil.copy(small.input / first, small.input / name)
    os.makedirs(small.input / "new")
    os.rename(small.input / second, small.input / "new/renamed.jpg")
    build(small.input, small.output)
    assert [row["split"] for path, row in small.rows.items() if path not in rows] == ["val"] * 4
    assert kit.nonzero(small.manifest["duplicates"]) == {"groups": 1, "extra_copies": 3, "across_classes": 1}

    build(small.input, small.output, rebuild=True, drop_duplicates=True)
    assert small.manifest["reasons"] == {"duplicate": 3} and small.rows[first]["status"] == "written"
    split = small.rows[first]["split"]
    (small.input / first).unlink()
    build(small.input, small.output)
    assert (small.rows["cat/copy1.jpg"]["status"], small.rows["cat/copy1.jpg"]["split"]) == ("written", split)
    assert small.manifest["reasons"] == {"duplicate": 2}


def test_drift_is_reported_and_a_rebuild_starts_afresh(small):
    before = small.manifest
    for number in range(20):
        kit.put(small.input, f"ant/{number}.png", kit.encoded(Image.new("RGB", (120, 20), (250, 250, number)), "PNG"))
    with pytest.raises(UsageError, match="--resolution is 128, but was 64"):
        build(small.input, small.output, resolution=128)
    build(small.input, small.output)
    assert sum("drifted" in warning for warning in small.manifest["warnings"]) == 3
    assert small.manifest["shrunk_to_fit"] == 20

    assert build(small.input, small.output, rebuild=True).version == 3
    after = small.manifest
    assert after["classes"] == ["ant", "cat", "dog"] and after["settings"] == before["settings"]
    assert not any("drifted" in warning for warning in after["warnings"]) and after["buckets"] != before["buckets"]
    np.testing.assert_allclose(after["mean"], after["measured"]["mean"], atol=1e-4)


def test_losing_most_of_the_input_needs_confirming_and_a_vanished_class_keeps_its_id(small):
    shutil.rmtree(small.input / "cat")
    (small.input / "dog/000.png").unlink()
    for options in ({}, {"rebuild": True}):
        with pytest.raises(BuildError, match=r"13 of the dataset's 24 images.*--allow-removals"):
            build(small.input, small.output, **options)
    assert build(small.input, small.output, allow_removals=True).version == 2
    assert small.manifest["classes"] == ["cat", "dog"]
    assert_matches_folder(small)


def test_files_that_move_during_a_run_wait_for_the_next(small, monkeypatch):
    changing, vanishing, _ = (kit.put(small.input, f"cat/{name}.jpg") for name in ("changing", "vanishing", "still"))
    start = shard_writer.ShardWriter.__init__

    def meddling(*arguments):
        kit.put(small.input, "cat/changing.jpg", size=(20, 20))
        vanishing.unlink(missing_ok=True)
        start(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(shard_writer.ShardWriter, "__init__", meddling)
        build(small.input, small.output, max_rejected=0.1)
    assert small.manifest["reasons"] == {"changed_during_run": 2} and len(small.records) == 25
    build(small.input, small.output)
    assert small.records["cat/changing.jpg"]["image/encoded"] == changing.read_bytes()
    assert_matches_folder(small)


def test_a_changed_option_is_remembered_though_no_image_has_changed(small):
    assert build(small.input, small.output, shard_mb=64).published
    assert not build(small.input, small.output).published
    kit.put(small.input, "cat/new.jpg")
    build(small.input, small.output)
    assert (small.manifest["version"], small.manifest["settings"]["shard_mb"]) == (3, 64)
