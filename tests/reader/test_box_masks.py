"""A mask for each box in both readers, and the way from masks and boxes back to the source."""

import annotated
import keras
import kit
import numpy as np
import outlined
import pytest
import tensorflow as tf
from annotated import read_with_both, rows_of
from in_memory import build

from beam_pipeline import UsageError


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    built = kit.Built(*(tmp_path_factory.mktemp(name) for name in ("in", "out")))
    build(built.input, built.output, **outlined.coco(built.input), segment="instances", buckets=2)
    return built


@pytest.fixture(scope="module")
def expected(built):
    masks = outlined.expected_masks(built.input / "objects.json")
    own = {path: [mask for _, is_crowd, mask in objects if not is_crowd] for path, objects in masks.items()}
    return {path: np.reshape(it, (-1, *outlined.SIZES[int(path[0])])) > 0 for path, it in own.items()}


def test_both_readers_give_them_padded_ragged_and_at_a_fixed_count(built, expected):
    for path, row in read_with_both(built).items():
        np.testing.assert_array_equal(row["box_masks"], expected[path])
    data = built.open()
    for batch in (next(iter(data.batches("train", 8, ragged=True))), next(iter(data.loader("train", 8, ragged=True)))):
        for path, masks in zip(np.array(batch["path"], bytes), batch["box_masks"], strict=True):
            masks, own = np.array(masks.to_tensor() if hasattr(masks, "to_tensor") else masks), expected[path.decode()]
            np.testing.assert_array_equal(masks, np.pad(own, [(0, 3 - len(own)), (0, 0), (0, 0)]))
    options = {"max_boxes": 4, "remainder": "pad", "output_size": (8, 12), "as_supervised": True, "target": "box_masks"}
    assert data.batches("train", 2, **options).element_spec[1] == tf.TensorSpec([2, 4, 8, 12], tf.bool)
    assert next(iter(data.loader("train", 2, processes=0, **options)))[1].shape == (2, 4, 8, 12)
    assert next(iter(data.loader("train", 1, processes=1)))["box_masks"].dtype == bool


def test_output_size_crops_them_with_their_boxes(built):
    rows = read_with_both(built, output_size=(40, 12))
    assert 0 < len(rows["2.jpg"]["boxes"]) < 3
    for row in rows.values():
        for box, mask in zip(row["boxes"], row["box_masks"], strict=True):
            x0, y0, x1, y1 = np.rint(box).astype(int)
            assert mask[max(y0 - 1, 0) : y1 + 1, max(x0 - 1, 0) : x1 + 1].sum() == mask.sum()
    assert rows["0.jpg"]["box_masks"].any()


@pytest.mark.parametrize("reader", ["batches", "loader"])
def test_augment_moves_them_and_a_box_that_leaves_takes_its_mask(built, expected, reader):
    def left_half(image, targets):
        return image[:, :14], targets | {"box_masks": targets["box_masks"][:, :, :14]}

    options = {"ragged": True, "shuffle": False, "augment": left_half}
    batch = next(iter(getattr(built.open(), reader)("train", 8, **options)))
    masks = batch["box_masks"][list(map(kit.as_text, np.array(batch["path"]))).index("0.jpg")]
    masks = masks.to_tensor() if reader == "batches" else masks
    np.testing.assert_array_equal(masks, expected["0.jpg"][[0, 2], :, :14])
    with pytest.raises((UsageError, tf.errors.InvalidArgumentError), match=r"box_masks as \[n, h, w\]"):
        list(
            getattr(built.open(), reader)(
                "train", 8, **options | {"augment": lambda image, targets: (image[:9], targets)}
            )
        )


def test_the_documented_flip_moves_them(built, expected):
    exec(annotated.example("def flip"), names := {"data": built.open()})
    rows = rows_of(names["data"].batches("train", 8, augment=names["flip"], epoch=0).as_numpy_iterator())
    is_flipped = {path: row["boxes"][0, 0] > 5 for path, row in rows.items() if len(row["boxes"])}
    assert any(is_flipped.values())
    for path, flipped in is_flipped.items():
        np.testing.assert_array_equal(rows[path]["box_masks"], expected[path][..., ::-1] if flipped else expected[path])


def test_to_source_takes_masks_in_every_layout(built, expected):
    data = built.open()
    for batch in (*data.loader("train", 8, processes=0), *data.loader("train", 8, ragged=True, processes=0)):
        stacks = batch["box_masks"]
        classes, scores = [it[0].astype(np.int64) for it in stacks], [np.moveaxis(it, 0, 2) / 2 for it in stacks]
        for path, *found in zip(
            batch["path"], *(data.to_source(it, batch) for it in (stacks, classes, scores)), strict=True
        ):
            own = np.pad(expected[path], [(0, len(found[0]) - len(expected[path])), (0, 0), (0, 0)])
            for mask, same in zip(found, (own, own[0], np.moveaxis(own, 0, 2) / 2), strict=True):
                np.testing.assert_array_equal(mask, same)
    with pytest.raises(UsageError, match="or masks of its height and width"):
        data.to_source(np.zeros((5, 7, 7)), batch)


SCENES = {"0": annotated.scene(0, (333, 501)), "1": annotated.scene(1, (260, 170)), "2": annotated.scene(3, (40, 50))}


def colour_reader(sides):
    """Its mask is the colour of each pixel, and its box the red rectangle's."""
    image, ops = keras.Input((*sides, 3)), keras.ops
    classes = ops.where(ops.max(image, 3) > 127, ops.argmax(image, 3) + 1, 0)

    def box(classes):
        rows, columns = (tf.cast(tf.reduce_any(classes > 0, axis), tf.int32) for axis in (2, 1))
        firsts, lasts = (
            [tf.argmax(it, 1) for it in (columns, rows)],
            [tf.argmax(tf.cumsum(it, 1), 1) + 1 for it in (columns, rows)],
        )
        return tf.pad(
            tf.cast(tf.stack(firsts + lasts, 1), tf.float32)[:, None], [[0, 0], [0, 1], [0, 0]], constant_values=-1
        )

    outputs = {
        "classes": classes,
        "scores": image / 255,
        "boxes": keras.layers.Lambda(box, output_shape=(2, 4))(classes),
    }
    return keras.Model(image, outputs)


def test_a_coarse_mask_is_served_once_it_is_named(built, tmp_path):
    image, data = keras.Input((24, 32, 3)), built.open()
    model, options = (
        keras.Model(image, {"half": image[:, ::2, ::2, 0] * 1}),
        {"normalize": False, "output_size": (24, 32)},
    )
    with pytest.raises(UsageError, match="'half' could be masks that are coarser"):
        data.export(model, tmp_path / "served", **options, to_source=True)
    data.export(model, tmp_path / "served", **options, to_source=["half"])
    served = tf.saved_model.load(tmp_path / "served").serve([(built.input / "0.jpg").read_bytes()])["half"][0]
    assert np.abs(served.numpy() - built.images(normalize=False)["0.jpg"][..., 0]).mean() < 8


@pytest.mark.parametrize(("fit", "size"), [("pad", None), ("crop", (24, 40))])
def test_a_served_model_answers_in_the_sources_pixels_as_to_source_does(fit, size, tmp_path):
    for (stem, scene), orientation in zip(SCENES.items(), (6, 3, 1), strict=True):
        annotated.put_image(tmp_path, f"in/images/{stem}.jpg", scene, orientation)
        annotated.put_mask(tmp_path, f"in/masks/{stem}.png", scene)
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    build(built.input, built.output, masks=built.input / "masks", fit=fit, resolution=64, buckets=2)
    data, model = built.open(), colour_reader(size or (None, None))
    data.export(model, tmp_path / "served", normalize=False, output_size=size, to_source=True)
    files = [(built.input / f"images/{stem}.jpg").read_bytes() for stem in SCENES]
    served = {key: it.numpy() for key, it in tf.saved_model.load(tmp_path / "served").serve(files).items()}
    assert served["classes"].shape == (3, 333, 501) and served["source_size"].tolist() == [
        [333, 501],
        [260, 170],
        [40, 50],
    ]
    for batch in data.batches("train", 1, normalize=False, output_size=size):
        scene = SCENES[stem := batch["path"][0].numpy().decode()[-5]]
        answer, (height, width) = model(batch["image"]), scene.size
        for key in answer:
            (mapped,), own = data.to_source(answer[key], batch), served[key][int(stem)]
            assert np.mean(np.abs(mapped - (own if key == "boxes" else own[:height, :width])) > 1e-3) < 0.01, key
        classes = served["classes"][int(stem)]
        assert (classes[height:] == 255).all() and (classes[:, width:] == 255).all()
        is_shown = (classes := classes[:height, :width]) != 255
        assert np.mean((classes == annotated.indices(scene))[is_shown]) > 0.9 and is_shown.all() == (fit == "pad")
    with pytest.raises(
        UsageError, match="For masks, give to_source=True" if fit == "pad" else "needs outputs that are"
    ):
        data.export(model, tmp_path / "other", normalize=False, output_size=size, to_source=fit == "crop" and ["none"])
