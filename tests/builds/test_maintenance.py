"""verify, restoring, and prune."""

import json

import kit
import pytest
import tensorflow as tf
from in_memory import build

from beam_pipeline import DatasetError


def test_verify_names_each_bad_shard_and_build_restores_it(small, capsys):
    assert kit.cli(capsys, "verify", small.output)[0] == 0
    before = kit.snapshot(small.output / "shards")
    missing, short, flipped, indexed = (shard["path"] for shard in small.manifest["shards"])
    (small.output / missing).unlink()
    (small.output / short).write_bytes(b"short")
    kit.flip_a_bit(small.output / flipped)
    kit.flip_a_bit(small.output / f"{indexed}.idx")

    status, printed, _ = kit.cli(capsys, "verify", small.output)
    assert status == 1 and [line.split()[0] for line in printed.splitlines()] == [
        missing,
        short,
        flipped,
        f"{indexed}.idx",
    ]
    assert "Restored 4 shards" in kit.cli(capsys, "build", small.input, small.output)[1]
    assert kit.snapshot(small.output / "shards") == before and small.manifest["version"] == 1
    assert kit.cli(capsys, "verify", small.output)[0] == 0


def test_unnoticed_damage_is_never_copied_into_a_new_shard(small):
    shard = max(small.manifest["shards"], key=lambda shard: shard["count"])
    kit.flip_a_bit(small.output / shard["path"])
    (
        small.input
        / next(path for path, row in small.rows.items() if row["shard"] == shard["path"] and not row["offset"])
    ).unlink()
    build(small.input, small.output)
    assert len(small.records) == 23
    assert all(record["image/encoded"] == (small.input / path).read_bytes() for path, record in small.records.items())


def test_other_damage_is_named_too(small_on_beam, capsys):
    small = small_on_beam
    manifest = small.manifest
    bad = [manifest["files"][0], manifest["transform"] + "/transform_fn/saved_model.pb", manifest["report"]]
    for path in bad:
        kit.flip_a_bit(small.output / path)
    manifest["shards"][0]["count"] += 1
    (small.output / "manifest.json").write_text(json.dumps(manifest))
    status, printed, _ = kit.cli(capsys, "verify", small.output)
    assert status == 1 and "records, not" in printed
    assert {line.split()[0] for line in printed.splitlines()} == {
        *bad,
        manifest["shards"][0]["path"],
        "versions/1.json",
    }
    kit.put(small.input, "cat/new.jpg")
    with pytest.raises(DatasetError, match=r"files table, is missing or damaged.*--rebuild"):
        build(small.input, small.output)


def test_prune_keeps_what_kept_versions_use(small, capsys, tmp_path):
    for name in ("cat/001.jpg", "dog/001.jpg"):
        (small.input / name).unlink()
        build(small.input, small.output)
    outside = kit.put(tmp_path, "outside/precious.txt", b"mine")
    (small.output / "shards/link").symlink_to(outside.parent)
    kit.put(small.output, "notes.txt", b"mine")
    before = kit.snapshot(small.output)

    _, listed, _ = kit.cli(capsys, "prune", small.output, "--keep=2", "--dry-run")
    assert kit.snapshot(small.output) == before
    assert kit.cli(capsys, "prune", small.output, "--keep=2")[0] == 0
    assert before.keys() - kit.snapshot(small.output).keys() == set(listed.splitlines()[:-1]) > {"versions/1.json"}
    assert [kit.cli(capsys, "verify", small.output, f"--version={number}")[0] for number in (1, 2, 3)] == [1, 0, 0]
    assert outside.exists() and (small.output / "notes.txt").exists()
    assert kit.cli(capsys, "prune", small.output, "--keep=0")[0] == 2

    old = json.loads((small.output / "versions/2.json").read_text())
    old["shards"][0]["path"] = "../outside/precious.txt"
    (small.output / "versions/2.json").write_text(json.dumps(old))
    assert "leads outside the dataset" in kit.cli(capsys, "verify", small.output, "--version=2")[2]
    assert kit.cli(capsys, "prune", small.output, "--keep=1")[0] == 0 and outside.exists()
    assert {
        str(path.relative_to(small.output)) for path in small.output.glob("shards/*.tfrecord")
    } == small.shard_bytes.keys()


def test_a_version_that_is_pruned_under_its_readers_is_called_so(small, capsys, tmp_path):
    data, cached = small.open(), small.open(cache=tmp_path / "cache")
    batches, examples, unread = data.batches("train"), data.examples(), data.loader()
    (begun := data.loader(processes=1)).set_epoch(0)
    list(begun), examples[:]  # these have the indexes in memory
    build(small.input, small.output, resolution=32, rebuild=True)
    assert kit.cli(capsys, "prune", small.output, "--keep", 1)[0] == 0
    words = "Version 1 of '.*dataset' was pruned"
    for action in (
        *(data.batches, data.loader, data.examples, cached.loader, lambda: data.steps("train", balance=True)),
        *(lambda: list(begun), lambda: list(unread), lambda: examples[0], lambda: examples.index("cat/000.png")),
    ):
        with pytest.raises(DatasetError, match=words):
            action()
    with pytest.raises(tf.errors.InvalidArgumentError, match=words.replace("'", ".*")):
        list(batches)
