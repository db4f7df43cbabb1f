"""--segment: masks from polygons and run lengths, and objects from masks. pycocotools says what is right."""

import json

import annotated
import kit
import masking
import numpy as np
import pytest
from annotated import put_json
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers
from in_memory import build
from masking import BLACK, GREEN, RED, VOID, coloured, grey, indexed, shapes
from outlined import SIZES, coco, expected_masks
from pycocotools import mask as coco_masks

from beam_pipeline import BuildError
from beam_pipeline.imaging.masks.outlines import drawn


@pytest.fixture
def built(tmp_path):
    return kit.Built(tmp_path / "in", tmp_path / "out")


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=60), elements=integers(0, 1)))
def test_packed_run_lengths_are_read_as_pycocotools_writes_them(pixels):
    runs = coco_masks.encode(np.asfortranarray(pixels))
    outline = json.dumps(runs | {"counts": runs["counts"].decode()}).encode()
    np.testing.assert_array_equal(drawn(outline, pixels.shape, *map(np.arange, pixels.shape)), pixels)


def test_classes_and_instances_equal_pycocotools_and_one_turns_into_the_other_without_decoding(built, capsys):
    options = coco(built.input)
    expected, flags = expected_masks(options["annotations"]), ["--annotations", options["annotations"]]
    for command in (["plan", built.input], ["build", built.input, built.output]):
        assert "Polygons  for 16 objects, unused. --segment" in kit.cli(capsys, *command, *flags)[1]
    with kit.recording_decodes() as decoded:
        assert "Polygons" not in kit.cli(capsys, "build", built.input, built.output, "--segment=instances")[1]
        for path, row in annotated.read_back(built).items():
            objects = [mask for _, is_crowd, mask in expected[path] if not is_crowd]
            np.testing.assert_array_equal(row["box_masks"], np.reshape(objects, (-1, *row["size"])))
        assert len(built.records["0.jpg"]["image/object/mask"]) > 0

        build(built.input, built.output, segment="classes")
        assert built.open().mask_classes == ["background", *annotated.CLASSES]
        for path, row in annotated.read_back(built).items():
            classes = np.zeros(row["size"], np.uint8)
            for number, _, mask in sorted(expected[path], key=lambda it: not it[1]):
                classes[mask] = number + 1
            np.testing.assert_array_equal(row["segmentation"], classes)
            assert "box_masks" not in row

        build(built.input, built.output, segment="none")
    assert not decoded and not [key for it in built.records.values() for key in it if "mask" in key or "segm" in key]


@pytest.mark.parametrize("fit", ["pad", "crop", "stretch", "letterbox"])
def test_masks_follow_every_fit(fit, built):
    build(built.input, built.output, **coco(built.input), segment="instances", fit=fit, shapes="40x32")
    expected = expected_masks(built.input / "objects.json")
    for path, row in annotated.read_back(built).items():
        left, top, right, bottom = row["source_window"]
        rows, columns = (
            (start + (np.arange(count) + 0.5) * (end - start) / count).astype(int)
            for start, end, count in ((top, bottom, row["size"][0]), (left, right, row["size"][1]))
        )
        own = {number: mask[rows][:, columns] for number, is_crowd, mask in expected[path] if not is_crowd}
        assert {number for number, mask in own.items() if mask.any()} <= {*row["box_labels"]}
        for number, mask in zip(row["box_labels"], row["box_masks"], strict=True):
            np.testing.assert_array_equal(mask, own[number])


@pytest.mark.parametrize(
    ("outline", "message"),
    [
        ({"size": SIZES[0], "counts": [5, 5]}, "add up to 10 pixels"),
        ({"size": SIZES[0], "counts": "~~~~~~~~~~~~~~~~"}, "run lengths"),
        ({"size": [3, 4], "counts": [12]}, "for the height and width [3, 4]"),
        ([[0, 0, 1e9, 0, 5, 5]], "pixels long"),
        ([[0, 0, None, 0, 5, 5]], "not all numbers"),
        ([[0, 0, 9, 0, 5]], "neither polygons nor run lengths"),
        ("round", "neither polygons nor run lengths"),
    ],
)
def test_a_faulty_outline_rejects_its_image_only_when_it_is_drawn(outline, message, built):
    file = json.loads(coco(built.input)["annotations"].read_text())
    file["annotations"][0]["segmentation"] = outline
    build(built.input, built.output, annotations=put_json(built.input, "objects.json", file), max_rejected=0.5)
    assert not built.manifest["counts"]["rejected"]
    build(built.input, built.output, segment="instances")
    assert built.rows["0.jpg"]["reason"] == "bad_annotation" and message in built.rows["0.jpg"]["detail"]


def test_boxes_alone_are_refused_and_a_few_are_filled_with_a_warning(built):
    scenes = annotated.scenes(2)
    options = annotated.yolo(built.input, scenes)
    with pytest.raises(BuildError, match="have only boxes"):
        build(built.input, built.output, **options, segment="classes")
    annotated.put_text(built.input, "train/labels/001.txt", "2 0 0 1 0 0 1")
    build(built.input, built.output, **options, segment="classes")
    first, second = (annotated.read_back(built)[f"train/images/00{n}.jpg"]["segmentation"] for n in (0, 1))
    np.testing.assert_array_equal(first, annotated.indices(scenes["000"]))
    assert (second[0, 0], second[-1, -1]) == (3, 0) and np.mean(second == 3) == pytest.approx(0.5, abs=0.02)
    assert "a plain rectangle for" in "".join(built.manifest["warnings"])


def test_labelmes_rectangles_in_a_group_its_holes_and_what_it_ignores(built):
    expected, shapes = np.zeros((30, 40), np.uint8), []
    for label, value, x0, x1 in (
        ("cat", 1, 2, 12),
        ("cat", 1, 20, 30),
        ("_background_", 0, 4, 6),
        ("__ignore__", 255, 28, 40),
    ):
        shapes.append({"label": label, "shape_type": "rectangle", "points": [[x0, 5], [x1, 25]], "group_id": 1})
        expected[5:25, x0:x1] = value
    kit.put(built.input, "a.jpg", size=(30, 40)), put_json(built.input, "a.json", {"shapes": shapes})
    build(built.input, built.output, annotations=built.input, segment="classes")
    (row,) = annotated.read_back(built).values()
    np.testing.assert_array_equal(row["segmentation"], expected)
    assert (built.open().object_classes, row["boxes"].round().tolist()) == (["cat"], [[2, 5, 30, 25]])


TWO = shapes(1, 2)
HALVES = np.repeat([[1] * 32 + [2] * 32], 48, 0)


@pytest.mark.parametrize(
    ("file", "objects"),
    [
        (grey(TWO), TWO),
        (grey(HALVES), HALVES),
        (grey(shapes(300, 26001), dtype=np.uint16), TWO),
        (grey(shapes(128, 255)), TWO),
        (grey(shapes(1, 2, 255)), shapes(1, 2, 0)),
        (indexed(shapes(1, 2, 255), {1: RED, 2: GREEN, 255: VOID}), shapes(1, 2, 0)),
        (indexed(shapes(0, 1, background=2), [RED, GREEN, BLACK]), TWO),
        (coloured(TWO, [BLACK, GREEN, RED]), TWO),
        (grey(shapes()), shapes()),
    ],
    ids=["grey", "no background", "deep", "spread", "borders", "voc", "own palette", "rgb", "blank"],
)
def test_each_value_of_a_mask_is_an_object_with_its_box(file, objects, built):
    build(built.input, built.output, **masking.put(built.input, [file, grey(TWO)]), segment="instances")
    row, masks = annotated.read_back(built)["images/0.jpg"], [objects == n for n in range(1, objects.max() + 1)]
    np.testing.assert_array_equal(row["box_masks"], np.reshape(masks, (-1, 48, 64)))
    around = [(x.min(), y.min(), x.max() + 1, y.max() + 1) for y, x in map(np.nonzero, masks)]
    np.testing.assert_allclose(row["boxes"], np.reshape(around, (-1, 4)), atol=1e-3)
    assert built.open().object_classes == ["object"] and "segmentation" not in row


def test_the_values_of_a_soft_edge_are_no_objects(built):
    options = masking.put(built.input, [masking.blurred(grey(255 * shapes(1)))])
    with pytest.raises(BuildError, match="whose values would become objects"):
        build(built.input, built.output, **options, segment="instances")


def test_rare_classes_reach_every_split_and_copies_that_differ_are_named(built):
    """Each class but the first is in three images, and in no image of the others."""
    for number in range(40):
        masking.put(built.input, [grey(shapes(1, 2 + number // 3 if number < 12 else 1))], first=number)
    kit.put(built.input, "images/39.jpg", (built.input / "images/38.jpg").read_bytes())
    kit.put(built.input, "masks/39.png", grey(shapes(1)))
    options = {"masks": built.input / "masks", "split": "train=0.8,val=0.1,test=0.1"}
    build(built.input, built.output, **options)
    assert all(all(counts) for counts in built.manifest["mask_counts"].values())
    assert [built.open().count(split) for split in ("train", "val", "test")] == [32, 4, 4]
    for more in ({}, {"drop_duplicates": True}):
        build(built.input, built.output, **options, **more, rebuild=True)
        (warning,) = (it for it in built.manifest["warnings"] if "different boxes or masks (1 case)" in it)
        assert "images/39.jpg" in warning
