"""`export` and `preprocess`, against the batches that a model was trained on."""

import json
import subprocess
import sys

import keras
import kit
import numpy as np
import oddities
import pytest
import tensorflow as tf
from in_memory import build

from beam_pipeline import UsageError

OLD = kit.Built(kit.ROOT / "tests/fixtures/format1/images", kit.ROOT / "tests/fixtures/format1/dataset")
layers = keras.layers


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Stored without loss, so that training saw the very pixels of the path."""
    folder, good = tmp_path_factory.mktemp("serving"), oddities.good()
    for number, size in enumerate([(30, 44), (64, 64), (200, 130), (97, 301), (20, 21), (33, 40)]):
        kit.put(folder, f"in/{'ab'[number % 2]}/{number}.{'jpg' if number % 3 else 'png'}", size=size)
    for name in ("turned6.JPEG", "turned7.PNG", "alpha.png", "grey16.png", "grey.jpg", "pair.mpo"):
        kit.put(folder, f"in/a/{name}", good[name][0])
    build(folder / "in", folder / "out", resolution=64, buckets=4, encoding="png")
    return kit.Built(folder / "in", folder / "out")


def lossy(built, folder, **options):
    other = kit.Built(built.input, folder)
    build(other.input, other.output, resolution=64, buckets=4, **options)
    return other


def averaging_model(sides=(None, None), channels=3):
    """Its answer moves with the padding and the orientation. Dropout shows whether it is called for training."""
    body = [layers.Conv2D(8, 3, activation="relu"), layers.BatchNormalization(), layers.Dropout(0.5)]
    return keras.Sequential([keras.Input((*sides, channels)), *body, layers.GlobalAvgPool2D(), layers.Dense(2)])


def fixed_model():
    return keras.Model(image := keras.Input((24, 32, 3)), averaging_model()(image))


def fitted_without_input(data):
    model = keras.Sequential([layers.Conv2D(8, 3, activation="relu"), layers.GlobalAvgPool2D(), layers.Dense(3)])
    model.compile("sgd", "sparse_categorical_crossentropy")
    model.fit(data.batches("train", 2, as_supervised=True, epoch=0), verbose=0, shuffle=False)
    return model


def masked_model():
    image, mask = keras.Input((None, None, 3)), keras.Input((None, None), dtype="bool")
    both = layers.Concatenate()([image / 255, keras.ops.expand_dims(keras.ops.cast(mask, "float32"), -1)])
    return keras.Model((image, mask), layers.Dense(2)(layers.GlobalAvgPool2D()(both)))


def trained_answers(built, model, **options):
    data, found = built.open(), {}
    for split in data.splits:
        for batch in data.batches(split, 4, **options):
            answers = model((batch["image"], batch["mask"]) if "mask" in batch else batch["image"])
            found |= zip(
                (str(built.input / path.decode()) for path in batch["path"].numpy()), answers.numpy(), strict=True
            )
    return dict(sorted(found.items()))


def test_exported_models_answer_as_in_training_in_a_process_with_only_tensorflow(built, tmp_path):
    keras.utils.set_random_seed(0)  # with some weights, one rounding of a large answer exceeds the tolerance
    cases = [  # the keywords of training, and of export
        (lossy(built, tmp_path / "auto"), averaging_model(), {}, {}),
        (lossy(built, tmp_path / "grey", color="gray", fit="letterbox"), averaging_model(channels=1), {}, {}),
        (OLD, fitted_without_input(OLD.open()), {}, {}),
        (
            lossy(built, tmp_path / "jpeg", encoding="jpeg", jpeg_quality=50),
            fixed_model(),
            {"output_size": (24, 32)},
            {},
        ),
        (built, masked_model(), *[{"mask": True, "normalize": False}] * 2),
    ]
    gif, expected, requests = str(kit.put(tmp_path, "a.gif", oddities.good()["keyed.gif"][0])), [], {}
    for number, (source, model, trained, exported) in enumerate(cases):
        source.open().export(model, tmp_path / str(number), **exported)
        expected.append(trained_answers(source, model, **trained))
        paths = list(expected[-1])
        requests[str(tmp_path / str(number))] = [paths, paths[2:3], [], [paths[0], gif]]
    program = [sys.executable, kit.ROOT / "tests/support/programs/serve.py"]
    done = subprocess.run(program, input=json.dumps(requests), capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert len(built.open().buckets) == 4 and built.manifest["waste"] > 0.05
    for wanted, (mixed, alone, empty, refused) in zip(expected, json.loads(done.stdout), strict=True):
        np.testing.assert_allclose(mixed, list(wanted.values()), atol=1e-5)
        np.testing.assert_allclose(alone, mixed[2:3], atol=1e-5)
        assert empty == [] and "The image at position 1 is a GIF" in refused


def test_named_outputs_and_a_table_of_class_names_are_served(built, tmp_path):
    data, trunk = built.open(), averaging_model()
    names = layers.StringLookup(vocabulary=data.classes, invert=True, num_oov_indices=0)
    model = keras.Model(
        trunk.inputs[0], {"scores": trunk.outputs[0], "name": names(keras.ops.argmax(trunk.outputs[0], 1))}
    )
    data.export(model, tmp_path)
    served = tf.saved_model.load(tmp_path)
    found = served.serve([path.read_bytes() for path in built.input.glob("*/*")])
    assert [name.decode() for name in found["name"].numpy()] == [data.classes[n] for n in np.argmax(found["scores"], 1)]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda: "model.keras", "takes a Keras model"),
        (lambda: averaging_model((24, 32)), r"Give output_size=\(24, 32\) if .* or output_size=None"),
        (masked_model, "2 inputs.*mask="),
        (lambda: keras.Sequential([keras.Input((None, None, 3)), layers.Conv2D(1, 1)]), "would not fit one batch"),
    ],
)
def test_a_model_that_cannot_be_served_says_why(built, tmp_path, model, words):
    with pytest.raises(UsageError, match=words):
        built.open().export(model(), tmp_path / "served")
    assert not (tmp_path / "served").exists()


def test_preprocess_works_in_a_function_and_in_a_dataset(built):
    data, images, records = built.open(), built.images("batches"), built.records
    files = tf.data.Dataset.from_tensor_slices([str(built.input / path) for path in images]).map(tf.io.read_file)
    padded = tf.function(lambda encoded: data.preprocess(encoded, pad=True))
    mapped = files.map(data.preprocess)
    assert mapped.element_spec.shape.as_list() == [None, None, 3]
    for (path, image), encoded, found in zip(images.items(), files, mapped, strict=True):
        np.testing.assert_allclose(found, image, atol=1e-5)
        assert list(padded(encoded).shape[:2]) == records[path]["shard"]["shape"]
        np.testing.assert_array_equal(padded(encoded), data.preprocess(encoded, pad=True))

    cropped = built.images("batches", output_size=(20, 24))
    (batch,) = files.map(lambda encoded: data.preprocess(encoded, output_size=(20, 24))).batch(99)
    np.testing.assert_allclose(batch, [cropped[path] for path in images], atol=1e-5)
    np.testing.assert_array_equal(data.preprocess(encoded.numpy(), output_size=(20, 24)), batch[-1])


def test_preprocess_names_what_it_cannot_take(built):
    data, bmp = built.open(), oddities.good()["plain.bmp"][0]
    assert data.preprocess(bmp).shape == (40, 56, 3)
    with pytest.raises(tf.errors.InvalidArgumentError, match="is a BMP"):
        tf.function(data.preprocess)(bmp)
    for wrong in ("a/1.jpg", tf.constant([bmp]), tf.zeros([])):
        with pytest.raises(UsageError, match="bytes of one image file"):
            data.preprocess(wrong)
