"""`output_size`, the shapes that `augment` sees and may return, and its seeds."""

import functools
import json

import keras
import kit
import numpy as np
import pytest
import tensorflow as tf
from in_memory import build
from PIL import Image

from beam_pipeline import UsageError
from beam_pipeline.reader import darkening

layers = keras.layers
SIZE = (48, 56)


@pytest.fixture(scope="module")
def data(demo):
    return demo.open()


@pytest.fixture(scope="module")
def centred(data):
    return by_path(data.batches("val", 16, output_size=SIZE, normalize=False))


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """One size, which is not the bucket's."""
    folder = tmp_path_factory.mktemp("digits")
    for number in range(6):
        kit.put(folder, f"in/{number % 2}/{number}.png", size=(28, 28))
    build(folder / "in", folder / "out")
    return kit.Built(folder / "in", folder / "out")


def by_path(dataset):
    return {row["path"].decode(): row["image"] for row in dataset.unbatch().as_numpy_iterator()}


def share_that_differs(first, second):
    assert first.keys() == second.keys()
    return np.mean([not np.array_equal(first[path], second[path]) for path in first])


def test_output_size_mixes_buckets_in_a_static_shape_and_crops_the_centre(demo, data, centred):
    dataset = data.batches("train", 32, output_size=SIZE, remainder="pad", mask=True)
    assert dataset.element_spec["image"].shape == (32, *SIZE, 3)
    assert all(spec.shape.is_fully_defined() for spec in dataset.element_spec.values())
    assert len(dataset) == data.steps("train", 32, output_size=SIZE) == 9
    batch, rows = next(dataset.as_numpy_iterator()), demo.rows
    assert len({rows[path.decode()]["bucket"] for path in batch["path"]}) == 4
    assert batch["mask"].all() and (batch["size"] == SIZE).all()

    stored = demo.images(normalize=False)
    assert len(centred) == data.count("val")
    for path, image in centred.items():
        own = np.array(stored[path].shape[:2])
        height, width = window = np.rint((own / SIZE).min() * np.array(SIZE)).astype(int)
        top, left = (own - window) // 2
        expected = Image.fromarray(stored[path][top : top + height, left : left + width]).resize(
            SIZE[::-1], Image.BILINEAR
        )
        assert np.abs(image.astype(int) - expected).max() <= 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.RandomErasing((1, 1), scale=(0.2, 0.3), seed=0),
        lambda: layers.RandomCrop(*SIZE, seed=0),
        lambda: layers.RandomRotation(0.2, seed=0),
        lambda: layers.RandomColorJitter(brightness_factor=0.3, contrast_factor=0.3, hue_factor=0.2, seed=0),
        lambda: keras.Sequential([layers.RandomCrop(*SIZE), layers.RandomFlip(), layers.RandomErasing((1, 1))]),
    ],
    ids=["erasing", "crop", "rotation", "jitter", "sequential"],
)
def test_keras_layers_augment_single_images(data, centred, make):
    dataset = data.batches("val", 16, output_size=SIZE, normalize=False, augment=make())
    assert dataset.element_spec["image"].shape[1:] == (*SIZE, 3)
    assert share_that_differs(by_path(dataset), centred) > 0.8


def test_an_augment_that_keeps_the_size_leaves_the_rest_of_the_centre_crop_alone(data, centred):
    erasing = layers.RandomErasing((1, 1), fill_value=0, scale=(0.1, 0.2))
    for augment in (erasing, tf.identity):
        for path, image in by_path(data.batches("val", output_size=SIZE, normalize=False, augment=augment)).items():
            assert (same := image == centred[path]).mean() > 0.7 and not image[~same].any()
            assert same.all() == (augment is tf.identity)


def test_keras_layers_augment_whole_batches(data):
    keras.utils.set_random_seed(0)
    dataset = data.batches("val", 24, output_size=SIZE).map(
        lambda batch: {"images": batch["image"], "labels": tf.one_hot(batch["label"], 3)}
    )
    plain = next(iter(dataset))
    for mixer in (layers.CutMix(), layers.MixUp(alpha=1.0)):
        mixed = next(iter(dataset.map(mixer)))
        assert mixed["images"].shape == plain["images"].shape and np.any(mixed["images"] != plain["images"])
        np.testing.assert_allclose(np.sum(mixed["labels"], 1), 1, atol=1e-5)
        assert np.any(np.max(mixed["labels"], 1) < 0.95)
    each = layers.Pipeline([layers.RandomCrop(32, 32), layers.RandomErasing(), layers.RandomRotation(0.1)])
    assert next(iter(dataset.map(lambda batch: each(batch["images"])))).shape == (24, 32, 32, 3)


def shape_seen(data, split="train", **options):
    seen = set()
    data.batches(split, augment=lambda image: seen.add(tuple(image.shape)) or image, **options)
    (shape,) = seen
    return shape


def test_augment_sees_a_static_shape_where_all_images_have_one(data, digits):
    assert digits.open().buckets == [(32, 32)]
    assert shape_seen(digits.open()) == shape_seen(digits.open(), output_size=SIZE) == (28, 28, 3)
    assert shape_seen(data) == (None, None, 3)
    erased = digits.images("batches", normalize=False, augment=layers.RandomErasing((1, 1), scale=(0.2, 0.3)))
    assert share_that_differs(erased, digits.images(normalize=False)) > 0.8


def test_it_does_for_one_bucket_of_a_crop_and_with_the_first_releases_manifest(small):
    build(small.input, small.output, fit="crop", rebuild=True)
    for manifest in (small.manifest, {key: value for key, value in small.manifest.items() if key != "image_sizes"}):
        (small.output / "manifest.json").write_text(json.dumps(manifest))
        assert shape_seen(small.open(), bucket=1) == (*manifest["buckets"][1], 3)
        assert shape_seen(small.open()) == (None, None, 3)


def test_an_image_of_another_size_ends_the_static_shape(digits, tmp_path):
    built = digits.copied_to(tmp_path)
    kit.put(built.input, "0/narrow.png", size=(28, 20))
    build(built.input, built.output)
    assert shape_seen(built.open()) == (None, None, 3) and len(built.images("batches", augment=tf.identity)) == 7


def test_with_ragged_batches_augment_may_change_the_size(demo, data):
    stored = demo.images(normalize=False)
    batch = next(iter(data.batches("val", 8, ragged=True, normalize=False, augment=lambda image: image[::2, 3:])))
    for image, size, path in zip(batch["image"], batch["size"], batch["path"].numpy(), strict=True):
        np.testing.assert_array_equal(image.to_tensor(), stored[path.decode()][::2, 3:])
        assert tuple(size) == image.to_tensor().shape[:2]


def test_wrong_shapes_name_the_remedy(data):
    with pytest.raises(UsageError, match=r"not known until they are read.*output_size"):
        data.batches("val", augment=layers.RandomErasing())
    with pytest.raises(UsageError, match=r"output_size, \(48, 56\).*into \(32, 32, 3\)"):
        data.batches("val", output_size=SIZE, augment=layers.Resizing(32, 32))
    with pytest.raises(UsageError, match="with 3 channels"):
        data.batches("val", ragged=True, augment=tf.image.rgb_to_grayscale)
    with pytest.raises(tf.errors.InvalidArgumentError, match="an image of output_size"):
        list(data.batches("val", output_size=SIZE, augment=lambda image: image[1:]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="not empty"):
        list(data.batches("val", ragged=True, augment=lambda image: image[999:]))
    with pytest.raises(ValueError, match="max_delta must be non-negative"):
        data.batches("val", output_size=SIZE, augment=lambda image: tf.image.random_brightness(image, -1))


def test_a_decorated_augment_is_called_by_its_own_signature_and_keeps_its_fractions(data, centred):
    def scaled(image, factor):
        return image * factor

    faint = functools.wraps(scaled)(lambda image: scaled(image, 1 / 50))
    for path, image in by_path(data.batches("val", output_size=SIZE, augment=faint)).items():
        np.testing.assert_allclose((image * data.std + data.mean) * 50, centred[path], atol=0.52)


def clipped_at_times(image, seed):
    """As Albumentations treats floats, with p=0.2."""
    if seed[0] % 5 == 0:
        image = tf.clip_by_value(image * 1.1, 0, 1)
    return image


@pytest.mark.parametrize("reader", ["batches", "loader"])
@pytest.mark.parametrize("augment", [clipped_at_times, lambda image: image / 255, lambda image: image * 0])
def test_an_augment_that_takes_one_for_white_is_refused(data, reader, augment):
    with pytest.raises((UsageError, tf.errors.InvalidArgumentError), match=r"within 0 to 1.*astype\(.{1,2}uint8"):
        list(getattr(data, reader)("train", epoch=0, augment=augment))


@pytest.mark.parametrize("reader", ["batches", "loader"])
def test_a_black_result_here_and_there_ends_no_run(data, reader):
    def black_at_times(image, seed):
        return image * tf.cast(seed[0] % 50 > 0, tf.float32)

    batches = getattr(data, reader)("train", epoch=0, epochs=3, augment=black_at_times, normalize=False)
    assert sum(not np.any(image) for batch in batches for image in batch["image"]) > darkening.LIMIT


@pytest.mark.parametrize("numpy", [np, tf.experimental.numpy])
def test_black_parts_of_an_image_and_dark_images_count_for_nothing(numpy):
    scan = np.zeros((20, 20, 1), np.float32)
    scan[5:15, 5:15], scan[0, 0] = 200, 1
    cases = [(scan, scan[:5, :9], 0), (scan / 50, scan / 255, 0), (scan, scan.clip(0, 1), 3), (scan + 9, scan * 0, 1)]
    assert [darkening.points(image, result, numpy) for image, result, _ in cases] == [case[2] for case in cases]


def noisy(image, seed):
    if seed[0] % 2 == 0:  # a Python `if`, as `Dataset.map` allows
        image = image[::-1]
    return image + tf.random.stateless_uniform(tf.shape(image), seed, 0, 20)


def test_an_images_seed_follows_from_seed_and_epoch_and_nothing_else(data):
    def pixels(batch_size=8, **options):
        return by_path(data.batches("val", batch_size, augment=noisy, **{"epoch": 4, "shuffle": True} | options))

    whole = pixels()
    tf.random.set_seed(7)
    for part in (pixels(start_step=5), pixels(5, num_workers=2, worker_index=1), pixels(shuffle=False)):
        assert part and share_that_differs(part, {path: whole[path] for path in part}) == 0
    assert share_that_differs(pixels(epoch=3, epochs=2, shuffle=False), whole) == 0  # the later epoch's are kept
    assert share_that_differs(pixels(epoch=5), whole) == share_that_differs(pixels(seed=1), whole) == 1
    free = data.batches("val", 8, augment=noisy, shuffle=True)
    assert share_that_differs(by_path(free), by_path(free)) == 1


def test_each_image_has_a_seed_of_its_own_and_only_a_needed_argument_gets_it(data, centred):
    def stamped(image, seed):
        return tf.fill([1, 1, 3], tf.cast(seed[0] % 2**20, tf.float32))

    stamps = by_path(data.batches("val", output_size=(1, 1), augment=stamped))
    assert len({stamp.tobytes() for stamp in stamps.values()}) == len(centred)
    brighter = functools.partial(tf.image.stateless_random_brightness, max_delta=50)
    for augment in (tf.image.stateless_random_flip_left_right, brighter, tf.image.random_flip_left_right):
        changed = by_path(data.batches("val", output_size=SIZE, normalize=False, augment=augment))
        assert share_that_differs(changed, centred) > 0.25
