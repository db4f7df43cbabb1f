"""WebDataset shards and Parquet, as the `webdataset` and `datasets` libraries write them."""

import json

import kit
import labelled
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from in_memory import build
from labelled import planned
from packing import as_stored, contents, hub_parquet, image, pack, packed, webdataset

from beam_pipeline import BuildError, UsageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.plan import preview


@pytest.fixture
def built(tmp_path):
    return kit.Built(tmp_path / "in", tmp_path / "out")


def pictures(count, name="{}.jpg"):
    return [(name and name.format(number), image(f"{number}.jpg")) for number in range(count)]


def targets(root, *kinds, **options):
    images = (it for it in planned(root, **options).values() if it.is_image)
    return {
        it.path: tuple(it.split if kind == "split" else getattr(it.targets, kind) for kind in kinds) for it in images
    }


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "parquet"])
def test_pixels_labels_and_buckets_are_those_of_the_files(built, tmp_path, kind):
    plain = kit.Built(kit.make_classes(tmp_path / "files", {"0": 14, "1": 14}), tmp_path / "plain")
    files = list(contents(plain.input).items())
    if kind == "parquet":
        for part, own in enumerate((files[::2], files[1::2])):
            path, ids = built.input / f"data/train-0000{part}-of-00002.parquet", [int(name[0]) for name, _ in own]
            hub_parquet(path, [(name[2:], data) for name, data in own], {"label": ["0", "1"]}, label=ids)
    else:
        samples = (
            {"__key__": f"{at % 10}", name[-3:]: data, "cls": int(name[0])} for at, (name, data) in enumerate(files)
        )
        webdataset(built.input / f"data/%05d.{kind}", samples, per_shard=10)
    labelled.write(built.input, "scripts/make.py", "pass")
    for each in (plain, built):
        build(each.input, each.output, resolution=32)
    assert as_stored(built) == as_stored(plain) and len(built.records) == 28
    assert built.manifest["classes"] == ["0", "1"] and built.manifest["warnings"] == plain.manifest["warnings"]
    with kit.recording_reads(built.input) as read:
        labelled.write(built.input, "README.md", "New")
        build(built.input, built.output)
    assert read == {"README.md"} and as_stored(built) == as_stored(plain)


def download(root, count=4, caption="Picture {}"):
    """As img2dataset leaves it."""
    about = [
        {"url": f"private-{it}", "size": {"width": it}, "tags": ["a", f"t{it}"], "Kind": "xy"[it % 2]}
        for it in range(count)
    ]
    samples = (
        {"__key__": f"{it:09d}", "jpg": image(f"{it}.jpg"), "txt": caption.format(it), "json": about[it]}
        for it in range(count)
    )
    webdataset(root / "%05d.tar", samples, per_shard=2)
    pq.write_table(pa.table({"key": ["000000000"], "sha": [b"\1" * 32], "score": [0.5]}), root / "00000.parquet")
    labelled.write(root, "00000_stats.json", "{}")


def test_a_download_of_img2dataset_has_its_texts_and_every_member_a_row(built):
    download(built.input)
    build(built.input, built.output)
    assert labelled.read_back(built)["00001.tar/000000003.jpg"] == {"text": "Picture 3"}
    assert built.manifest["classes"] == [] and built.manifest["reasons"] == {
        "field": 8,
        "opened_archive": 2,
        "sidecar": 2,
    }
    assert not build(built.input, built.output).published

    download(built.input, caption="Photo {}")
    with kit.recording_decodes() as decoded:
        build(built.input, built.output)
    assert not decoded and labelled.read_back(built)["00001.tar/000000003.jpg"] == {"text": "Photo 3"}


def test_column_takes_the_fields_of_json_and_no_other_is_kept(built):
    download(built.input)
    build(built.input, built.output, column=["label=kind", "values=size.width", "tags=tags"])
    row = built.rows["00001.tar/000000003.jpg"]
    assert (row["label"], row["values"], row["tags"], row["text"]) == ("y", [3.0], ["a", "t3"], "Picture 3")
    indexes = b"".join(path.read_bytes()[:-8] for path in (built.output / ".archives").iterdir())
    kept = zstandard.ZstdDecompressor().stream_reader(indexes, read_across_frames=True).read()
    assert b"Picture 3" in kept and b"private" not in kept

    download(built.input, 6)
    build(built.input, built.output)
    assert built.manifest["class_counts"] == {"train": [3, 3]}
    with pytest.raises(BuildError, match=r"has a field 'species'.* 'url', 'size'"):
        planned(built.input, column="label=species")


def test_a_table_adds_to_what_the_keys_have(built):
    download(built.input)
    found = targets(built.input, "text", "values", table=built.input / "00000.parquet", column="values=score")
    assert found == {"00000.tar/000000000.jpg": ("Picture 0", (0.5,))}


def test_column_without_anything_that_has_columns_is_refused(built):
    with pytest.raises(UsageError, match="Add --table"):
        planned(labelled.draw(built.input, "cat/1.jpg"), column="label=x")


def test_splits_and_classes_of_shards_come_from_their_names_and_folders(tmp_path):
    for name in ("a/pets-train-00.tar", "a/pets-val-00.tar", "b/test/00.tar", "c/cat/00.tar", "c/dog.tar"):
        pack(tmp_path / name, {"1.jpg": image(name), "1.json": b"{}"} | ({} if name[0] == "c" else {"1.cls": b"7\n"}))
    assert list(targets(tmp_path / "a", "split", "label").values()) == [("train", "7"), ("val", "7")]
    assert targets(tmp_path / "b", "split", "label") == {"test/00.tar/1.jpg": ("test", "7")}
    assert targets(tmp_path / "c", "label") == {"cat/00.tar/1.jpg": ("cat",), "dog.tar/1.jpg": ("dog",)}
    assert targets(tmp_path / "a/pets-val-00.tar", "split", "label") == {"1.jpg": ("val", "7")}


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("x-dev-00.tar x-test-00.tar x-train-00.tar", "dev test train"),
        ("beans-dev.parquet beans-train.parquet more.parquet", "dev train train"),
        ("default/extra/0000.parquet default/train/0000.parquet", "extra train"),
        ("dev-00000-of-00001.parquet train_clean-00000-of-00001.parquet", "dev train_clean"),
        ("test/train-00000-of-00001.parquet train/train-00000-of-00001.parquet", "test train"),
        ("bus_stop.tar test_tube.tar train_station.tar", "train train train"),
        ("pets.tar pets_test.tar", "train test"),
        ("eval-00.tar pets-00.tar test-00.tar", "eval train test"),
        ("data-00000-of-00002.parquet data-00001-of-00002.parquet", "train train"),
    ],
)
def test_no_held_out_shard_is_trained_on(tmp_path, names, splits):
    for name in names.split():
        if name.endswith(".tar"):
            pack(tmp_path / name, "1.jpg 1.cls")
        else:
            hub_parquet(tmp_path / name, [("1.jpg", image(name))], label=["a"])
    assert [split for _, (split,) in sorted(targets(tmp_path, "split").items())] == splits.split()


def test_keys_may_have_dots_where_each_image_has_its_own_sidecar(tmp_path):
    stems = "a", "a.v2", "b_jpg.rf.11", "b_jpg.rf.22"
    members = {f"{it}.jpg": image(it) for it in stems} | {f"{it}.txt": it.encode() for it in stems}
    assert targets(pack(tmp_path / "x.tar", members), "text") == {f"{it}.jpg": (it,) for it in stems}


def test_images_beside_shards_are_a_question_that_is_asked_once(built):
    hub_parquet(built.input / "data/train-00000-of-00002.parquet", pictures(2), label=["a", "b"])
    kit.put(built.input, "assets/teaser.png")
    with pytest.raises(BuildError, match=r"such as 'assets/teaser\.png'.*--exclude.*--label top"):
        build(built.input, built.output)
    build(built.input, built.output, label="top")
    assert any("is one of 2 files, and the input has 1" in warning for warning in built.manifest["warnings"])
    kit.put(built.input, "assets/other.png")
    build(built.input, built.output)
    assert built.manifest["class_counts"] == {"train": [1, 2, 1]}


def test_a_shard_beside_its_copies_counts_once_and_keeps_its_labels(tmp_path):
    members = {"1.jpg": image("1"), "1.cls": b"7"}
    for name in ("s-000.tar", "s-000.tar.gz"):
        pack(tmp_path / name, members)
    for name, data in members.items():
        kit.put(tmp_path, f"s-000/{name}", data)
    with pytest.raises(BuildError, match="were unpacked from it"):
        planned(tmp_path)
    assert targets(tmp_path, "label", exclude="s-000/") == {"s-000.tar/1.jpg": ("7",)}


def test_lists_of_images_are_named(tmp_path):
    pq.write_table(pa.table({"pages": [[{"bytes": image("1"), "path": "1.jpg"}]]}), tmp_path / "x.parquet")
    with pytest.raises(BuildError, match="has lists of images in its column 'pages'"):
        planned(tmp_path)


def test_a_shard_that_tar_wrote_in_no_order(tmp_path):
    for number in range(6):
        kit.put(tmp_path, f"all/{number}.jpg")
        kit.put(tmp_path, f"all/{number}.cls", b"\xef\xbb\xbf%d\r\n" % (number % 2))
    names = [f"all/{number}.{kind}" for kind in ("cls", "jpg") for number in range(6)]
    found = targets(packed(tmp_path / "x.tar", tmp_path, *names), "label")
    assert found == {f"all/{number}.jpg": (str(number % 2),) for number in range(6)}


def test_a_key_is_one_sample_however_many_images_it_has(tmp_path):
    shard = pack(tmp_path / "0.tar", "1.jpg 1.seg.png 1.cls")
    assert targets(shard).keys() == {"1.jpg"}
    assert "such as '1.seg.png'" in preview(open_folder(shard), {})["warnings"][0]
    pack(shard, "1.jpg 1.png 1.cls")
    with pytest.raises(BuildError, match=r"several images for the key '1'.*--column path=jpg"):
        planned(shard)
    assert targets(shard, column="path=png").keys() == {"1.png"}


def test_a_packed_folder_with_captions_is_no_webdataset(tmp_path):
    archive = pack(tmp_path / "x.tar", "cat/1.jpg cat/1.txt dog/1.jpg dog/1.txt")
    assert targets(archive, "label", "text") == {"cat/1.jpg": ("cat", None), "dog/1.jpg": ("dog", None)}
    assert targets(archive, "text", captions=True) == {"cat/1.jpg": ("text",), "dog/1.jpg": ("text",)}


@pytest.mark.parametrize(
    ("sidecar", "column", "cause"),
    [
        ({"1.txt": b"caf\xe9"}, None, r"'1\.txt' is not UTF-8.*--text-encoding"),
        ({"1.json": b"{'a': 1}"}, "label=a", r"'1\.json' is not JSON"),
        ({"1.json": b'{"a": "old"}'}, "values=a", "'old'"),
    ],
)
def test_a_field_that_cannot_be_read_is_named(tmp_path, sidecar, column, cause):
    shard = pack(tmp_path / "0.tar", {"1.jpg": image("1"), "2.jpg": image("2"), "2.txt": b"good", **sidecar})
    with pytest.raises(BuildError, match=rf"'1\.jpg' in '.*0\.tar'.*{cause}"):
        planned(shard, column=column)


def test_an_update_that_has_lost_its_labels_is_refused(built):
    pack(built.input / "00.tar", "1.jpg 1.cls 1.json")
    build(built.input, built.output)
    pack(built.input / "00.tar", "1.jpg 1.json")
    with pytest.raises(BuildError, match="that had a class no longer do"):
        build(built.input, built.output)


def test_a_repository_of_the_hub_keeps_its_splits_and_the_ids_of_its_classes(built):
    classes = {"label": ["tench", "crane", "goldfish", "CRANE"]}
    for split, ids in {"train": [2, 0, 1, 3], "validation": [0], "test": [-1], "extra_hard": [2]}.items():
        images = [("same.jpg", image(f"{split}{at}")) for at in range(len(ids))]
        file = hub_parquet(built.input / f"data/{split}-00000-of-00001.parquet", images, classes, label=ids)
        about = (rows := pq.read_table(file)).schema.metadata[b"huggingface"]  # older releases let a name repeat
        pq.write_table(rows.replace_schema_metadata({"huggingface": about.replace(b"CRANE", b"crane")}), file)
    build(built.input, built.output)
    assert built.manifest["classes"] == ["tench", "crane (1)", "goldfish", "crane (3)"]
    found = sorted((it["shard"]["split"], it["image/class/label"]) for it in built.records.values())
    assert found == [("extra_hard", 2), ("test", -1), *(("train", it) for it in range(4)), ("val", 0)]
    assert {"data/train-00000-of-00001.parquet/same.jpg", "data/train-00000-of-00001.parquet/3/same.jpg"} < {
        *built.rows
    }


def test_other_columns_of_parquet_come_from_column(tmp_path):
    columns = {"fine": [1, 0], "coarse": [0, 0], "seen": [[0, 1], []], "age": [2.5, None], "caption": ["One", "Two"]}
    classes = {"fine": ["a", "b"], "coarse": ["c"], "seen": ["x", "y"]}
    file = hub_parquet(tmp_path / "x.parquet", pictures(2, None), classes, **columns, part=["test", "train"])
    with pytest.raises(
        BuildError, match=r"several fields of classes: 'fine', 'coarse'\. Choose one with --column label"
    ):
        planned(file)
    column = ["label=fine", "tags=seen", "values=age", "text=Caption", "split=part"]
    assert targets(file, "label", "tags", "values", "text", "split", column=column) == {
        "0.jpg": ("b", ("x", "y"), (2.5,), "One", "test"),
        "1.jpg": ("a", (), (None,), "Two", "train"),
    }


def test_a_plain_column_of_bytes_with_bad_rows(tmp_path):
    cells = [image("1.png"), None, b"<html>", image("2.jpg")]
    pq.write_table(pa.table({"id": [b"ab"] * 4, "content": cells, "note": ["a"] * 4}), file := tmp_path / "x.parquet")
    found = {path: sample.reason for path, sample in planned(file).items()}
    assert found == {".": "opened_archive", "0.png": None, "1.jpg": "empty", "2.jpg": "not_an_image", "3.jpg": None}
    assert any("No field of" in it and "'note'" in it for it in preview(open_folder(file), {})["warnings"])


def test_of_two_columns_of_images_one_is_chosen(tmp_path):
    pq.write_table(pa.table({"left": [image("1.jpg")], "right": [image("2.png")]}), file := tmp_path / "x.parquet")
    with pytest.raises(BuildError, match=r"images in the columns 'left', 'right'\. Choose one with --column path"):
        planned(file)
    assert targets(file, column="path=right").keys() == {"0.png"}


def test_an_inserted_row_has_only_its_own_image_encoded(built):
    hub_parquet(built.input / "x.parquet", pictures(4)[1:], label=["a"] * 3)
    build(built.input, built.output)
    hub_parquet(built.input / "x.parquet", pictures(4), label=["a", "b", "a", "a"])
    with kit.recording_decodes() as decoded:
        build(built.input, built.output)
    assert decoded == ["x.parquet/0.jpg"] and built.rows["x.parquet/1.jpg"]["label"] == "b"


def test_parquet_in_a_zip_and_parquet_that_is_cut_off(tmp_path):
    data = hub_parquet(tmp_path / "x.parquet", pictures(2), label=["a", "b"]).read_bytes()
    archive = pack(tmp_path / "x.zip", {"w/test.parquet": data, "w/meta.json": json.dumps({}).encode()})
    assert targets(archive, "split", "label") == {
        "test.parquet/0.jpg": ("test", "a"),
        "test.parquet/1.jpg": ("test", "b"),
    }
    with pytest.raises(BuildError, match=r"x\.parquet' is cut off"):
        planned(kit.put(tmp_path, "x.parquet", data[:-100]))
