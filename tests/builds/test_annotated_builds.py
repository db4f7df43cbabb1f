"""The records of boxes and masks, and their updates."""

import json
import shutil

import annotated
import kit
import numpy as np
import tensorflow as tf
from annotated import Scene, put_mask, put_text
from in_memory import build

FIXTURE = kit.Built(
    kit.ROOT / "tests/fixtures/format2_annotations/images", kit.ROOT / "tests/fixtures/format2_annotations/dataset"
)


def as_the_object_detection_api_parses(built):
    corners = {f"image/object/bbox/{side}": tf.float32 for side in ("xmin", "ymin", "xmax", "ymax")}
    lists = corners | dict.fromkeys(["image/object/class/text", "image/caption"], tf.string)
    lists |= dict.fromkeys(["image/object/class/label", "image/object/is_crowd", "image/object/difficult"], tf.int64)
    features = {name: tf.io.RaggedFeature(kind) for name, kind in lists.items()}
    features |= {f"image/{name}": tf.io.FixedLenFeature((), tf.string) for name in ("encoded", "source_id", "filename")}
    records = tf.data.TFRecordDataset([str(built.output / shard["path"]) for shard in built.manifest["shards"]])
    parsed = records.map(lambda record: tf.io.parse_single_example(record, features)).as_numpy_iterator()
    return {
        it["image/filename"].decode(): {key.rpartition("/")[2]: np.array(it[key]).tolist() for key in it}
        for it in parsed
    }


def test_records_have_the_usual_names_and_flag_what_batches_leave_out(tmp_path):
    built, scene = (
        kit.Built(tmp_path / "in", tmp_path / "out"),
        Scene((32, 40), [(2, 10, 8, 20, 16), (1, 0, 0, 40, 24)]),
    )
    file = annotated.coco_json({"a.jpg": scene})
    file["annotations"][0]["iscrowd"] = 1
    captions = file | {"annotations": [{"image_id": 100, "caption": text} for text in (" A dog.\n", "Eels")]}
    sources = [annotated.put_json(built.input, *pair) for pair in (("boxes.json", file), ("captions.json", captions))]
    put_text(built.input, "xml/b.xml", annotated.voc_xml(scene).replace("<difficult>0", "<difficult>1", 1))
    for name in "abc":
        annotated.put_image(built.input, f"{name}.jpg", scene)
    build(built.input, built.output, annotations=[*sources, built.input / "xml"], unlisted="unlabelled")

    records, both = as_the_object_detection_api_parses(built), {"label": [3, 2], "text": [b"eel", b"dog"]}
    both |= {"xmin": [0.25, 0], "ymin": [0.25, 0], "xmax": [0.5, 1], "ymax": [0.5, 0.75]}
    of_coco = {"source_id": b"100", "is_crowd": [1, 0], "difficult": [0, 0], "caption": [b"A dog.", b"Eels"]}
    assert records["a.jpg"] | both | of_coco == records["a.jpg"]
    assert (
        records["b.jpg"] | both | {"source_id": b"b.jpg", "is_crowd": [0, 0], "difficult": [1, 0]} == records["b.jpg"]
    )
    found = {
        path: (it["box_labels"].tolist(), it["text"], it["image_id"]) for path, it in annotated.read_back(built).items()
    }
    assert found == {"a.jpg": ([1], "A dog.", "100"), "b.jpg": ([2, 1], "", "b.jpg"), "c.jpg": ([], "", "c.jpg")}
    assert (built.manifest["box_counts"]["crowd"], built.manifest["object_counts"]) == (1, {"train": [0, 2, 1]})
    assert annotated.read_back(built)["c.jpg"]["source_window"].tolist() == [0, 0, 40, 32]


def test_edits_republish_without_decoding_and_give_the_bytes_of_a_fresh_build(tmp_path):
    """The annotations and masks lie outside the input, so only their own listing can show a change."""
    root, drawn = tmp_path / "voc", annotated.scenes(8)
    built, options = kit.Built(root / "JPEGImages", tmp_path / "out"), annotated.voc_with_masks(root, drawn)
    build(built.input, built.output, **options, shapes="48x48")
    assert not build(built.input, built.output).published

    drawn["000"] = drawn["000"]._replace(boxes=[])
    drawn["002"] = drawn["002"]._replace(boxes=[(1, 2, 3, 9, 11)])
    for stem in ("000", "002"):
        put_text(root, f"Annotations/{stem}.xml", annotated.voc_xml(drawn[stem]))
        put_mask(root, f"SegmentationClass/{stem}.png", drawn[stem])
    put_text(root, "ImageSets/Main/train.txt", "000\n001\n002\n")
    put_text(root, "ImageSets/Main/val.txt", "003\n004\n007\n")
    with kit.recording_decodes() as decoded:
        assert build(built.input, built.output).version == 2
    assert not decoded and built.manifest["changes"] == {"added": 0, "changed": 3, "removed": 0}
    annotated.assert_as_drawn(built, drawn)
    fresh = kit.Built(built.input, tmp_path / "fresh")
    build(fresh.input, fresh.output, **options, shapes="48x48")
    assert {path: it | {"shard": 0} for path, it in built.records.items()} == {
        path: it | {"shard": 0} for path, it in fresh.records.items()
    }
    assert all(built.manifest[key] == fresh.manifest[key] for key in ("object_counts", "mask_counts"))


def test_a_rejected_image_comes_back_once_its_mask_or_annotation_is_mended(marked, tmp_path, capsys):
    built, drawn = marked.copied_to(tmp_path), annotated.scenes(annotated.MARKED_IMAGES)
    mask, boxes = built.input / "masks/001.png", built.input / "annotations/instances_val2017.json"
    whole, good = mask.read_bytes(), boxes.read_text()
    mask.write_bytes(whole[:-30])  # its header is whole, so only the writer can tell
    (file := json.loads(good))["images"][0]["width"] += 1
    file["categories"].append({"id": 2, "name": "ant"})
    boxes.write_text(json.dumps(file))
    with kit.recording_decodes() as decoded:
        build(built.input, built.output, max_rejected=0.1)
    listed = [line.split("\t") for line in kit.cli(capsys, "info", built.output, "--rejected")[1].splitlines()]
    assert [row[:2] for row in listed] == [["train2017/001.jpg", "bad_mask"], ["val2017/003.jpg", "bad_annotation"]]
    assert f"'{mask}' cannot be read (truncated" in listed[0][2] and built.manifest["changes"]["removed"] == 2
    assert (
        not decoded and built.open().object_classes[3:] == ["ant"] and built.open().category_ids("val") == [1, 7, 90, 2]
    )

    mask.write_bytes(whole), boxes.write_text(good)
    with kit.recording_decodes() as decoded:
        build(built.input, built.output)
    assert sorted(decoded) == ["train2017/001.jpg", "val2017/003.jpg"]
    annotated.assert_as_drawn(built, drawn)

    build(built.input, built.output, masks="", exclude="masks")
    annotated.assert_as_drawn(built, drawn, ["boxes"])
    assert not [key for record in built.records.values() for key in record if "segmentation" in key]


def test_masks_can_be_added_to_a_dataset_whose_table_lacks_the_crop(tmp_path):
    """As the first release wrote it."""
    built, scene = kit.Built(tmp_path / "in", tmp_path / "out"), Scene((20, 60), [(1, 25, 5, 35, 15)])
    options = annotated.masks(built.input, {"a": scene})
    build(built.input, built.output, fit="crop", shapes="20x20", label="none", exclude="masks")
    kit.drop_columns(built, ["orientation", "crop"])
    build(built.input, built.output, **options)
    (row,) = annotated.read_back(built).values()
    np.testing.assert_array_equal(row["segmentation"], annotated.indices(scene)[:, 20:40])


def test_a_stored_dataset_opens_whole_and_can_be_updated(tmp_path, capsys):
    annotated.assert_as_drawn(FIXTURE, annotated.scenes(4))
    assert kit.cli(capsys, "verify", FIXTURE.output)[0] == 0
    built = FIXTURE.copied_to(tmp_path)
    shutil.rmtree(built.input)
    annotated.voc_with_masks(built.input, annotated.scenes(6))
    assert build(built.input, built.output).version == 2
    annotated.assert_as_drawn(built, annotated.scenes(6))
