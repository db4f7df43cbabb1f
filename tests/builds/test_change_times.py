"""Edits that keep a file's size and time, and new times on a file that is the same."""

import os
import shutil

import annotated
import kit
import numpy as np
import pytest
from in_memory import build
from labelled import read_back, write
from PIL import Image


def bitmap(seed):
    return kit.encoded(kit.picture(16, 24, seed), "BMP")


def mask(value):
    return kit.encoded(Image.new("L", (24, 16), value), "BMP")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("times")
    built = kit.Built(folder / "images", folder / "dataset")
    for number in range(4):
        kit.put(built.input, f"all/{number}.bmp", bitmap(number))
        kit.put(built.input, f"masks/{number}.bmp", mask(1))
        annotated.put_text(built.input, f"all/{number}.txt", "old")
    kit.put(built.input, "all/4.bmp", bytes(len(bitmap(4))))
    table = write(built.input, "labels.csv", "file,kind,who", *(f"all/{number}.bmp,cat,p1" for number in range(5)))
    options = {"table": table, "column": ["label=kind", "group=who"], "captions": True, "masks": built.input / "masks"}
    build(built.input, built.output, max_rejected=0.5, **options)
    return built


@pytest.fixture
def built(original, tmp_path):
    """On another disk, as it were: every change time is new."""
    return original.copied_to(tmp_path)


def edit_unseen(path, data):
    before = path.stat()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def update(built, **options):
    """Whether it published, the files that it read, and the images that it decoded."""
    with kit.recording_reads(built.input) as read, kit.recording_decodes() as decoded:
        return build(built.input, built.output, **options).published, read, sorted(decoded)


def test_a_move_or_a_chmod_publishes_nothing_and_each_file_is_read_once(built):
    published, read, decoded = update(built)
    assert (published, decoded) == (False, []) and {"all/0.bmp", "all/4.bmp", "all/0.txt", "masks/0.bmp"} < read
    assert update(built) == (False, set(), [])

    (built.input / "all/1.bmp").chmod(0o600)
    assert update(built) == (False, {"all/1.bmp", "labels.csv"}, [])
    kit.put(built.input, "notes.md", b"new")
    assert update(built) == (True, {"notes.md", "labels.csv"}, [])
    kit.put(built.input, "more.md", b"new")
    assert update(built) == (True, {"more.md", "labels.csv"}, [])

    for part in built.output.glob(".rechecked/*.parquet"):
        part.unlink()
    (built.input / "more.md").chmod(0o600)
    assert update(built)[::2] == (False, [])


def test_an_edit_that_keeps_size_and_time_is_seen(built):
    edit_unseen(built.input / "all/0.bmp", bitmap(10))
    edit_unseen(built.input / "all/4.bmp", bitmap(14))
    edit_unseen(built.input / "all/1.txt", b"new")
    edit_unseen(built.input / "masks/2.bmp", mask(2))
    assert update(built)[::2] == (True, ["all/0.bmp", "all/4.bmp"])
    assert built.manifest["changes"] == {"added": 1, "changed": 3, "removed": 0}
    np.testing.assert_array_equal(built.images(normalize=False)["all/0.bmp"], kit.picture(16, 24, 10))
    assert (built.rows["all/1.bmp"]["text"], built.rows["all/2.bmp"]["mask_values"]) == ("new", [2])

    table = built.input / "labels.csv"
    for old, new in ((b"3.bmp,cat", b"3.bmp,dog"), (b"dog,p1", b"dog,p2")):  # a group is in no shard
        edit_unseen(table, table.read_bytes().replace(old, new))
        assert update(built)[::2] == (True, [])
    assert (read_back(built)["all/3.bmp"]["label"], built.rows["all/3.bmp"]["group"]) == ("dog", "p2")


def test_a_copy_with_new_times_keeps_its_shards_and_can_restore_them(built, original, tmp_path):
    built.input = shutil.copytree(original.input, tmp_path / "copy", copy_function=shutil.copy)
    assert update(built)[::2] == (True, []) and built.shard_bytes == original.shard_bytes
    (built.output / built.manifest["shards"][0]["path"]).unlink()
    assert len(update(built)[2]) == 4 and built.shard_bytes == original.shard_bytes
