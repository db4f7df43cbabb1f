"""Boxes and masks in both readers, and the examples of docs/annotations.md that need no PyTorch."""

import json
import re
import shutil
import textwrap

import annotated
import keras
import kit
import numpy as np
import pytest
import tensorflow as tf
from annotated import example, read_with_both, rows_of
from in_memory import build

from beam_pipeline import UsageError
from beam_pipeline.reader import open_dataset

DRAWN = annotated.scenes(annotated.MARKED_IMAGES)
PAGE = (kit.ROOT / "docs/annotations.md").read_text()
READERS = ["batches", "loader"]


def arrays(data, reader, *arguments, **options):
    if reader == "loader":
        return list(data.loader(*arguments, processes=0, **options))
    return list(data.batches(*arguments, **options).as_numpy_iterator())


def assert_on_the_rectangles(row):
    """The image's own colours say where they are."""
    seen = np.where(row["image"].max(2) > 127, row["image"].argmax(2) + 1, 0)
    assert np.mean(seen == row["segmentation"]) > 0.9
    inside = np.zeros_like(seen)
    for (x0, y0, x1, y1), label in zip(np.rint(row["boxes"]).astype(int), row["box_labels"], strict=True):
        inside[y0:y1, x0:x1] = label + 1
    assert np.mean(seen == inside) > 0.9


def test_both_readers_give_what_was_drawn(marked):
    annotated.assert_as_drawn(marked, DRAWN, read=read_with_both)
    data = marked.open()
    assert (data.classes, data.max_boxes, data.mask_values) == ([], 3, [0, 1, 2, 3])
    assert marked.rows["masks/000.png"]["reason"] == "mask"
    in_processes = rows_of(data.loader("val", 4, processes=1))
    assert all(
        (row["segmentation"] == annotated.indices(DRAWN[path[-7:-4]])).all() for path, row in in_processes.items()
    )


def test_ragged_masks_have_their_images_sizes(marked):
    data = marked.open()
    for batch in (next(iter(data.batches("val", 6, ragged=True))), next(iter(data.loader("val", 6, ragged=True)))):
        for path, mask in zip(np.array(batch["path"], bytes), batch["segmentation"], strict=True):
            mask = mask.to_tensor() if isinstance(mask, tf.RaggedTensor) else mask
            np.testing.assert_array_equal(mask, annotated.indices(DRAWN[path.decode()[-7:-4]]))


def test_n_is_the_batchs_most_or_is_fixed_for_xla(marked, small):
    data = marked.open()
    for reader in READERS:
        counts = [(it["boxes"].shape[1], (it["box_labels"] >= 0).sum()) for it in arrays(data, reader, "train", 1)]
        assert {*counts} == {(1, 0), (1, 1), (2, 2), (3, 3)}
    options = {"max_boxes": 5, "remainder": "pad", "output_size": (24, 32)}
    batches = data.batches("train", 8, **options, as_supervised=True, target=("boxes", "box_labels", "segmentation"))
    shapes = {"boxes": [8, 5, 4], "box_labels": [8, 5], "segmentation": [8, 24, 32]}
    assert {key: spec.shape for key, spec in batches.element_spec[1].items()} == shapes
    assert {
        key: list(value.shape) for key, value in next(iter(data.loader("train", 8, **options))).items() if key in shapes
    } == shapes
    count = tf.function(lambda targets: tf.reduce_sum(tf.cast(targets["box_labels"] >= 0, tf.int32)), jit_compile=True)
    assert all(count(targets) for _, targets, _ in batches) and count.experimental_get_tracing_count() == 1
    with pytest.raises(UsageError, match="max_boxes=2 would lose boxes: an image of 'train' has 3"):
        data.batches("train", max_boxes=2)
    with pytest.raises(UsageError, match="the dataset has none"):
        small.open().loader("train", max_boxes=2)


@pytest.mark.parametrize("layout", [annotated.voc, annotated.masks])
def test_the_recipes_work_with_boxes_alone_and_with_masks_alone(layout, tmp_path):
    drawn = annotated.scenes(8)
    build(tmp_path / "in", tmp_path / "out", color="gray", **layout(tmp_path / "in", drawn))
    names = {"data": (data := open_dataset(tmp_path / "out"))}
    exec(example("def flip") + example("def brighten"), names)
    plain, flipped = (
        rows_of(data.batches("train", 8, augment=names[name], normalize=False, epoch=0).as_numpy_iterator())
        for name in ("brighten", "flip")
    )
    key = "boxes" if layout is annotated.voc else "segmentation"
    is_flipped = {path: ((row["image"] > 0) != (plain[path]["image"] > 0)).any() for path, row in flipped.items()}
    assert 0 < sum(is_flipped.values()) < len(plain)
    for path, row in flipped.items():
        expected = plain[path][key]
        if is_flipped[path] and key == "boxes":
            expected = expected[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [row["size"][1], 0] * 2
        elif is_flipped[path]:
            expected = expected[:, ::-1]
        np.testing.assert_allclose(row[key], expected, atol=1e-3)
    if key == "boxes":
        exec(example("in_source"), names)
        expected = [
            (f"JPEGImages/{at}.jpg", annotated.CLASSES[box[0]]) for at in ("003", "007") for box in drawn[at].boxes
        ]
        assert sorted((it["image_id"], it["category_id"]) for it in names["results"]) == sorted(expected)


@pytest.mark.parametrize("member", [*READERS, "examples"])
def test_a_function_without_targets_is_refused_at_once_and_shown_the_form_for_colours(marked, member):
    keyword = "transform" if member == "examples" else "augment"
    with pytest.raises(UsageError, match="a flip or a crop would leave behind") as raised:
        getattr(marked.open(), member)("val", **{keyword: np.fliplr})
    exec(textwrap.dedent(str(raised.value).split("\n\n")[1]), names := {"change_colours": lambda image: image})
    assert "boxes" in next(iter(getattr(marked.open(), member)("val", **{keyword: names[keyword]})))


def test_the_documented_flip_moves_all_three(marked):
    names = {"data": marked.open()}
    exec(example("def flip"), names)
    found = rows_of(
        names["data"].batches("train", 8, augment=names["flip"], normalize=False, epoch=0).as_numpy_iterator()
    )
    for row in found.values():
        assert_on_the_rectangles(row)
    is_flipped = [(row["segmentation"] != annotated.indices(DRAWN[path[-7:-4]])).any() for path, row in found.items()]
    assert 3 < sum(is_flipped) < len(found) - 3


def left_part(image, targets):
    return image[:, :10], targets | {"segmentation": targets["segmentation"][:, :10]}


def test_boxes_are_clipped_to_what_augment_returns(marked):
    def top_left(image, seed, targets):
        return image[:24, :10], targets | {"segmentation": targets["segmentation"][:24, :10]}

    found = read_with_both(marked, augment=top_left, output_size=(24, 10))
    for path, row in found.items():
        kept = [[x0, y0, min(x1, 10), min(y1, 24)] for _, x0, y0, x1, y1 in DRAWN[path[-7:-4]].boxes if x0 < 10]
        np.testing.assert_allclose(row["boxes"], np.reshape(kept, (-1, 4)), atol=1e-3)
    batch = next(iter(marked.open().loader("val", 2, augment=left_part, ragged=True)))
    with pytest.raises(UsageError, match="augment has moved"):
        marked.open().to_source(batch["boxes"], batch)


@pytest.mark.parametrize("augment", [None, lambda image, targets: (image * 0.9, targets)])
def test_output_size_crops_all_three(marked, augment):
    for row in read_with_both(marked, output_size=(60, 72), augment=augment).values():
        assert_on_the_rectangles(row)


def test_a_layer_that_needs_a_known_size_gets_the_centre_of_all_three(marked):
    layer = keras.layers.RandomErasing(factor=0.0)

    def erasing(image, targets):
        return layer(image), targets

    batches = marked.open().batches("train", 8, output_size=(60, 72), augment=erasing, normalize=False)
    for row in rows_of(batches.as_numpy_iterator()).values():
        assert_on_the_rectangles(row)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("augment", "options", "message"),
    [
        (lambda image, targets: image, {}, r"must return \(image, targets\)"),
        (lambda image, targets: (image[:, :10], targets), {"ragged": True}, "segmentation as .h, w. and"),
        (lambda image, targets: (image, targets | {"boxes": targets["boxes"][:0]}), {}, r"boxes as \[n, 4\]"),
        (
            lambda image, targets: (image, targets | {"boxes": [[0.0, 0, 5, 5]] * 4, "box_labels": [0] * 4}),
            {"max_boxes": 3},
            "more boxes than",
        ),
    ],
)
def test_an_augment_that_leaves_them_behind_is_refused(marked, reader, augment, options, message):
    with pytest.raises((UsageError, tf.errors.InvalidArgumentError), match=message):
        arrays(marked.open(), reader, "val", 4, augment=augment, **options)


@pytest.mark.usefixtures("repeatable_training")
def test_the_documented_network_learns_the_masks(marked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(marked.output, "out")
    exec(example("model.fit"), names := {})
    model, data, overlap = names["model"], names["data"], keras.metrics.MeanIoU(4, ignore_class=255)
    for batch in data.batches("val", 8):
        overlap.update_state(batch["segmentation"], np.argmax(model(batch["image"]), -1))
    assert overlap.result() > 0.9
    options = {"as_supervised": True, "target": "segmentation", "bucket": 0}
    plain, filled = (
        model.evaluate(data.batches("val", 16, remainder=it, **options), verbose=0) for it in ("short", "pad")
    )
    assert filled == pytest.approx(plain, rel=0.2)  # filler rows weigh nothing


def test_the_documented_results_are_the_files_own_entries(marked):
    exec(example("in_source"), names := {"data": marked.open()})
    truth = json.loads((marked.input / "annotations/instances_val2017.json").read_text())["annotations"]
    found, expected = (
        [(it["image_id"], it["category_id"], *np.round(it["bbox"], 2)) for it in each]
        for each in (names["results"], truth)
    )
    assert sorted(found) == sorted(expected)
    data, batch = marked.open(), next(iter(marked.open().batches("train", 24, output_size=(16, 16))))
    assert ((data.to_source(batch["boxes"], batch) == -1).all(2) == (batch["box_labels"] == -1)).numpy().all()
    with pytest.raises(UsageError, match=r"takes for each of the batch's 18 images either \[N, 4\] boxes"):
        data.to_source(batch["boxes"][:2], batch)


def test_the_documented_commands_find_their_annotations(tmp_path, monkeypatch, capsys):
    commands = re.findall(r"^beam-pipeline build data out (.*)", PAGE, re.MULTILINE)
    for words, layout in zip(commands, (annotated.coco, annotated.voc, annotated.yolo, annotated.masks), strict=True):
        layout(tmp_path / layout.__name__ / "data", annotated.scenes(8))
        monkeypatch.chdir(tmp_path / layout.__name__)
        status, printed, _ = kit.cli(capsys, "plan", "data", *words.split())
        assert status == 0 and re.search(r"Images    8 with (\d+ boxes of 3 classes|masks).*: 6 train, 2 val", printed)
