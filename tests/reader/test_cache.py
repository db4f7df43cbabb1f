"""Reading through a local copy. test_object_stores.py does so from S3 and GCS, with several processes."""

import os
import subprocess
import sys
import time

import kit
import numpy as np
import pytest

from beam_pipeline import DatasetError, StorageError, UsageError


def shard_of(built, split):
    return next(shard["path"] for shard in built.manifest["shards"] if shard["split"] == split)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_only_what_is_read_is_fetched_and_the_source_is_then_not_needed(small, tmp_path):
    data = small.open(cache=tmp_path / "cache")
    assert data.count("val") == 6 and str(small.output) in repr(data) and not (tmp_path / "cache").exists()
    expected = list(small.open().loader("val"))
    np.testing.assert_equal(list(data.loader("val")), expected)
    val = [shard["path"] for shard in small.manifest["shards"] if shard["split"] == "val"]
    assert files_in(tmp_path / "cache") == {path + end for path in val for end in ("", ".idx")}
    for path in val:
        assert (tmp_path / f"cache/{path}.idx").read_bytes() == (small.output / f"{path}.idx").read_bytes()
        (small.output / path).unlink()
    np.testing.assert_equal(list(small.open(cache=tmp_path / "cache").loader("val")), expected)


def test_a_damaged_source_is_named_and_never_kept(small, tmp_path):
    data, name = small.open(cache=tmp_path / "cache"), shard_of(small, "val")
    kit.flip_a_bit(small.output / name)
    with pytest.raises(DatasetError, match=f"dataset/{name}' does not match its SHA-256"):
        data.loader("val")
    assert not (tmp_path / "cache" / name).exists() and not list(tmp_path.glob("cache/shards/*.drafts"))
    (small.output / name).unlink()
    with pytest.raises(DatasetError, match=f"dataset/{name}' is missing"):
        data.batches("val")


@pytest.mark.parametrize("damage", [kit.flip_a_bit, lambda path: os.truncate(path, 100), os.unlink])
def test_a_damaged_copy_is_fetched_again(small, tmp_path, damage):
    expected = list(small.open(cache=tmp_path / "cache").loader(balance=True))
    shard = next(shard for shard in small.manifest["shards"] if shard["split"] == "train")
    time.sleep(0.02)  # longer than a tick of the file system's clock
    for name in (shard["path"], shard["table"]):
        damage(tmp_path / "cache" / name)
    np.testing.assert_equal(list(small.open(cache=tmp_path / "cache").loader(balance=True)), expected)


def test_a_copy_that_rots_unseen_is_caught_by_its_checksums(small, tmp_path):
    loader, copy = small.open(cache=tmp_path / "cache").loader("val"), tmp_path / "cache" / shard_of(small, "val")
    kit.flip_a_bit(copy)
    with pytest.raises(DatasetError, match=f"cache/shards/{copy.name}' is damaged.*delete it"):
        list(loader)


def test_a_fetch_that_is_killed_holds_up_no_other_and_leaves_nothing_for_long(small, tmp_path):
    program = f"""
import os, signal
from beam_pipeline.reader import open_dataset

os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)  # once a draft is whole
open_dataset({str(small.output)!r}, cache={str(tmp_path / "cache")!r}).loader()
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    assert any(".drafts/" in name for name in files_in(tmp_path / "cache"))
    assert len(list(small.open(cache=tmp_path / "cache").loader("train", 1))) == 18
    assert {name.rpartition(".")[2] for name in files_in(tmp_path / "cache")} == {"tfrecord", "idx"}


def test_a_cache_that_cannot_be_used_says_why(small):
    with pytest.raises(UsageError, match="local folder"):
        small.open(cache="s3://bucket/cache")
    with pytest.raises(StorageError, match=r"cache .*000\.png.*Not a directory"):
        small.open(cache=small.input / "cat/000.png").loader()
