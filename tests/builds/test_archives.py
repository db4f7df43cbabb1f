"""Builds and updates from zips and tars."""

import os
import shutil

import annotated
import kit
import labelled
import numpy as np
import pytest
from in_memory import build, build_in_tiny_blocks
from packing import contents, image, moved_into, pack, packed

from beam_pipeline import BuildError, StorageError

KINDS = ["x.zip", "x.tar", "x.tar.gz"]


def archived(value, root, archive):
    """An option's value, for the same file in an archive of `root`."""
    if isinstance(value, list):
        return [archived(item, root, archive) for item in value]
    return archive / value.relative_to(root.parent) if isinstance(value, os.PathLike) else value


@pytest.fixture(params=KINDS)
def zipped(request, small, tmp_path):
    """A dataset from one archive of `small`'s images, which is alone in its folder."""
    packed(tmp_path / "in" / request.param, small.input.parent, small.input.name)
    build(tmp_path / "in", tmp_path / "zipped", **kit.SMALL_OPTIONS)
    return kit.Built(tmp_path / "in", tmp_path / "zipped")


def pack_again(zipped, small):
    (archive,) = zipped.input.iterdir()
    return packed(archive, small.input.parent, small.input.name)


def test_the_shards_are_those_of_the_unpacked_files_and_no_copy_is_left(zipped, small):
    assert zipped.shard_bytes == small.shard_bytes
    (name,) = os.listdir(zipped.input)
    assert zipped.rows.keys() == {*small.rows, name} and zipped.rows[name]["reason"] == "opened_archive"
    assert zipped.rows["cat/001.jpg"]["locator"].startswith(f"{name} ") and not (zipped.output / "work").exists()


def test_the_public_flowers_from_one_zip(tmp_path):
    plain, zipped = kit.Built(kit.public("flowers"), tmp_path / "a"), kit.Built(tmp_path / "x.zip", tmp_path / "b")
    packed(zipped.input, plain.input.parent, "flowers")
    for built in (plain, zipped):
        build(built.input, built.output, resolution=64)
    assert zipped.shard_bytes == plain.shard_bytes


def test_an_unchanged_archive_is_not_opened_and_a_new_one_is_taken_like_new_files(zipped, small):
    with kit.recording_reads(zipped.input) as read:
        assert not build(zipped.input, zipped.output).published
        pack(zipped.input / "june.zip", "cat/new.jpg emu/1.jpg")
        kit.put(zipped.input, "dog/loose.jpg")
        with kit.recording_decodes() as decoded:
            assert build(zipped.input, zipped.output).version == 2
    assert read == {"june.zip", "dog/loose.jpg"} and sorted(decoded) == ["cat/new.jpg", "dog/loose.jpg", "emu/1.jpg"]
    assert zipped.manifest["classes"] == ["cat", "dog", "emu"]
    assert zipped.manifest["changes"] == {"added": 3, "changed": 0, "removed": 0}

    (zipped.input / "june.zip").unlink()
    build(zipped.input, zipped.output)
    assert zipped.records.keys() == {*small.records, "dog/loose.jpg"}
    assert len(os.listdir(zipped.output / ".archives")) == 1


def test_a_changed_archive_has_only_its_changed_members_encoded_again(zipped, small):
    kit.put(small.input, "cat/001.jpg", image("other"))
    kit.put(small.input, "cat/00.jpg")
    (small.input / "dog/002.png").unlink()
    pack_again(zipped, small)
    with kit.recording_decodes() as decoded:
        build(zipped.input, zipped.output)
    build(small.input, small.output)
    assert sorted(decoded) == ["cat/00.jpg", "cat/001.jpg"] and zipped.shard_bytes == small.shard_bytes
    assert zipped.manifest["changes"] == {"added": 1, "changed": 1, "removed": 1}
    assert not build(zipped.input, zipped.output).published


def test_an_edit_that_keeps_the_archives_size_and_time_is_seen_and_a_chmod_publishes_nothing(tmp_path):
    built, pictures = kit.Built(tmp_path / "x.tar", tmp_path / "out"), list(map(kit.bordered_bmp, range(3)))
    stamp = pack(built.input, {"cat/1.bmp": pictures[0], "dog/1.bmp": pictures[1]}).stat()
    build(built.input, built.output)
    built.input.chmod(0o600)
    assert not build(built.input, built.output).published
    pack(built.input, {"dog/1.bmp": pictures[1], "cat/1.bmp": pictures[2]})
    os.utime(built.input, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    with kit.recording_decodes() as decoded:
        build(built.input, built.output)
    assert decoded == ["cat/1.bmp"]


def test_a_damaged_shard_is_restored_from_an_archive_whose_copy_has_gone(zipped, small, capsys):
    before = zipped.shard_bytes
    (zipped.output / zipped.manifest["shards"][0]["path"]).unlink()
    build(zipped.input, zipped.output)
    assert zipped.shard_bytes == before and kit.cli(capsys, "verify", zipped.output)[0] == 0
    assert not (zipped.output / "work").exists()


def test_a_lost_or_damaged_index_costs_only_time(zipped):
    (index,) = (zipped.output / ".archives").iterdir()
    whole = index.read_bytes()
    for number, content in enumerate((whole[:-20], b"", None)):
        index.unlink() if content is None else index.write_bytes(content)
        kit.put(zipped.input, f"cat/new{number}.jpg")
        with kit.recording_decodes() as decoded:
            build(zipped.input, zipped.output)
        assert decoded == [f"cat/new{number}.jpg"] and index.read_bytes() == whole
    kit.put(zipped.input, "cat/last.jpg")
    index.write_bytes(whole[:30] + bytes(9) + whole[39:])
    with pytest.raises(StorageError, match="was damaged, and has been deleted"):
        build(zipped.input, zipped.output)
    assert build(zipped.input, zipped.output).published and len(zipped.records) == 28


def test_folders_that_are_packed_after_a_build_keep_their_records(small):
    before = small.shard_bytes
    moved_into(small.input / "cat.tar.gz", small.input, "cat")
    with kit.recording_decodes() as decoded:
        build(small.input, small.output)
    assert not decoded and small.shard_bytes == before


def test_a_later_part_may_have_a_wrapper_that_the_first_lacked(tmp_path):
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    for name, members in {"part_1.zip": "cat/1.jpg dog/1.jpg", "part_2.zip": "pets/cat/2.jpg pets/emu/1.jpg"}.items():
        pack(built.input / name, members)
        build(built.input, built.output)
    assert built.records.keys() == {"cat/1.jpg", "cat/2.jpg", "dog/1.jpg", "emu/1.jpg"}


def test_a_first_builds_choice_stays(tmp_path):
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    for digit in "01":
        pack(built.input / f"{digit}.zip", "a.jpg")
    pack(built.input / "x.zip", "cat/1.jpg dog/1.jpg")
    with pytest.raises(BuildError, match="Add --label top"):
        build(built.input, built.output)
    build(built.input, built.output, label="top")
    pack(built.input / "2.zip", "a.jpg")
    pack(built.input / "x.zip", "cat/1.jpg")
    build(built.input, built.output)
    assert built.records.keys() == {"0/a.jpg", "1/a.jpg", "2/a.jpg", "x/cat/1.jpg"}


@pytest.mark.parametrize("options", [{}, {"split": "train=0.5,val=0.5"}, {"drop_duplicates": True}])
def test_a_member_that_fails_its_checksum_is_rejected_in_the_archives_name(tmp_path, options):
    files = {f"{name}/{number}.bmp": kit.bordered_bmp(f"{name}{number}") for name in ("a", "b") for number in range(12)}
    files["a/0.bmp"] = kit.encoded(kit.picture(200, 200), "BMP")  # whose header is read without its end
    built = kit.Built(pack(tmp_path / "x.zip", files), tmp_path / "out")
    data = bytearray(built.input.read_bytes())
    data[60_000] ^= 1
    built.input.write_bytes(data)
    build(built.input, built.output, **options)
    row = built.rows["a/0.bmp"]
    assert (row["reason"], row["detail"]) == ("bad_archive", f"'0.bmp' in '{built.input}' fails its checksum.")
    assert len(built.records) == 23


def test_a_table_or_caption_that_fails_its_checksum_stops_the_build(tmp_path):
    files = {"1.jpg": image("1.jpg"), "1.txt": b"a cat", "t.csv": b"file,kind\n1.jpg,cat\n"}
    archive = kit.put(tmp_path, "x.zip", pack(tmp_path / "x.zip", files).read_bytes().replace(b"cat", b"cot"))
    with pytest.raises(StorageError, match=r"'t\.csv' in .*x\.zip' fails its checksum"):
        build(archive, tmp_path / "out", table=archive / "t.csv", column="label=kind")
    with pytest.raises(BuildError, match=r"'1\.txt' in .*x\.zip' fails its checksum"):
        build(archive, tmp_path / "out", captions=True)


def test_a_cut_off_part_counts_for_its_images_even_with_a_table(tmp_path):
    names = [[f"{part}-{number}.jpg" for number in range(12)] for part in range(3)]
    for part, own in enumerate(names):
        last = pack(tmp_path / f"in/images_{part}.zip", " ".join(own))
    last.write_bytes(last.read_bytes()[:-30])
    table = labelled.write(tmp_path, "t.csv", "file,kind", *(f"{name},a" for own in names for name in own))
    with pytest.raises(BuildError, match=r"(?s)12 of 36 images .*12 bad_archive .*'images_2\.zip'.*is cut off"):
        build(tmp_path / "in", tmp_path / "out", table=table, column="label=kind")


def test_an_archive_that_changes_during_the_build_publishes_nothing(tmp_path, monkeypatch):
    from beam_pipeline.pipeline.writing.shard_writer import ShardWriter

    archive, complete = pack(tmp_path / "x.zip", "cat/1.jpg dog/1.jpg"), ShardWriter.complete
    monkeypatch.setattr(ShardWriter, "complete", lambda self: pack(archive, "cat/2.jpg") and complete(self))
    with pytest.raises(BuildError, match="vanished or changed during the run"):
        build(archive, tmp_path / "out")


@pytest.mark.parametrize("name", KINDS)
def test_a_table_captions_boxes_and_masks_inside_give_the_unpacked_bytes(tmp_path, name):
    plain, zipped = kit.Built(tmp_path / "w", tmp_path / "a"), kit.Built(tmp_path / name, tmp_path / "b")
    build(plain.input, plain.output, **(options := labelled.everything_annotated(plain.input)))
    packed(zipped.input, tmp_path, "w")
    build_in_tiny_blocks(zipped, **{key: archived(value, plain.input, zipped.input) for key, value in options.items()})
    assert zipped.shard_bytes == plain.shard_bytes and zipped.rows.keys() == {*plain.rows, "."}
    with kit.recording_reads(tmp_path) as read:
        assert not build(zipped.input, zipped.output).published
    assert name not in read

    row = plain.rows["scans/scan0-1.png"]
    annotated.put_mask(plain.input, "masks/scan0-1.png", annotated.scene(7, (row["height"], row["width"])))
    packed(zipped.input, tmp_path, "w")
    build(plain.input, plain.output)
    with kit.recording_decodes() as decoded:
        build(zipped.input, zipped.output)
    assert zipped.shard_bytes == plain.shard_bytes and not decoded and zipped.manifest["changes"]["changed"] == 1


@pytest.mark.parametrize("layout", [annotated.coco, annotated.voc_with_masks, annotated.yolo, annotated.masks])
@pytest.mark.parametrize("packing", ["as the input", "in a folder", "each top folder"])
def test_each_format_of_annotations(tmp_path, layout, packing):
    root, drawn = tmp_path / "w", annotated.scenes(4)
    build(root, tmp_path / "a", **(options := layout(root, drawn)))
    input = root
    if packing == "each top folder":
        for folder in [path.name for path in root.iterdir() if path.is_dir()]:
            moved_into(root / f"{folder}.zip", root, folder)
    else:
        archive = packed(tmp_path / "in/x.zip", tmp_path, "w")
        input = archive if packing == "as the input" else archive.parent
        options = {key: archived(value, root, archive) for key, value in options.items()}
    build(input, tmp_path / "b", **options)
    plain, zipped = (kit.Built(None, tmp_path / name) for name in "ab")
    np.testing.assert_equal(annotated.read_back(zipped), annotated.read_back(plain))
    assert zipped.manifest["target_counts"] == plain.manifest["target_counts"]
    assert not build(input, tmp_path / "b").published


def test_archives_of_annotations_and_masks_outside_the_input(tmp_path):
    root, drawn = tmp_path / "w", annotated.scenes(3)
    annotated.masks(root, drawn)
    annotated.put_json(root, "boxes/all.json", annotated.coco_json({f"w/images/{it}.jpg": drawn[it] for it in drawn}))
    built = kit.Built(packed(tmp_path / "images.zip", tmp_path, "w/images"), tmp_path / "out")
    masks, boxes = (packed(tmp_path / f"{name}.tar.gz", root, name) for name in ("masks", "boxes"))
    build(built.input, built.output, masks=masks, annotations=boxes / "boxes/all.json")
    annotated.assert_as_drawn(built, drawn)
    assert not build(built.input, built.output).published

    stem = next(iter(drawn))
    annotated.put_mask(root, f"masks/{stem}.png", drawn[stem]._replace(boxes=[]))
    packed(masks, root, "masks")
    assert build(built.input, built.output).published
    assert not annotated.read_back(built)[f"images/{stem}.jpg"]["segmentation"].any()


def test_an_unpacked_tar_gz_is_not_copied(small, monkeypatch):
    from beam_pipeline.filesystems.local import LocalFolder

    written, publish = [], LocalFolder._publish
    monkeypatch.setattr(LocalFolder, "_publish", lambda *it: written.append(it[2]) or publish(*it))
    pack(small.input / "all.tar.gz", contents(small.input))
    build(small.input, small.output)
    assert written and not [name for name in written if name.startswith("work/unpacked")]
    for folder in ("cat", "dog"):
        shutil.rmtree(small.input / folder)
    with kit.recording_decodes() as decoded:
        build(small.input, small.output)
    assert not decoded and len(small.records) == 24
