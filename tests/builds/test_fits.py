"""Each fit, colour, normalization and encoding, against the exported graph and against Pillow."""

import kit
import numpy as np
import oddities
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from in_memory import build
from PIL import Image, ImageOps

import beam_pipeline

SIZES = [(30, 44), (64, 64), (200, 130), (97, 301), (640, 800), (20, 21), (50, 900)]
CASES = {
    "pad png": {"fit": "pad", "encoding": "png", "resolution": 64},
    "crop raw": {"fit": "crop", "encoding": "raw", "resolution": 64, "normalize": "imagenet"},
    "stretch gray": {"fit": "stretch", "encoding": "png", "shapes": "224x224", "color": "gray", "normalize": "unit"},
    "letterbox png": {"fit": "letterbox", "encoding": "png", "resolution": 64, "normalize": "symmetric"},
    "pad float16": {"fit": "pad", "encoding": "float16", "shapes": "64x64,48x96"},
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = tmp_path_factory.mktemp("fits")
    for number, size in enumerate(SIZES):
        kit.put(root, f"a/{number}.jpg", size=size)
        kit.put(root, f"b/{number}.png", size=size[::-1])
    kit.put(root, "a/turned.jpg", kit.encoded(kit.picture(400, 600), "JPEG", exif=oddities.exif(6)))
    return root


@pytest.fixture(scope="module", params=CASES)
def case(request, source, tmp_path_factory):
    built = kit.Built(source, tmp_path_factory.mktemp("fit") / "out")
    options = CASES[request.param]
    beam_pipeline.build(built.input, built.output, **options, **({} if "shapes" in options else {"buckets": 8}))
    return built, built.manifest["settings"]


def test_the_reader_equals_the_exported_graph_and_preprocess(case):
    built, settings = case
    data, images, records = built.open(), built.images_of_both_readers(), built.records
    graph = tft.TFTransformOutput(str(built.output / built.manifest["transform"])).transform_features_layer()
    sources = {path: (built.input / path).read_bytes() for path in images}
    outputs = graph({"image/encoded": tf.constant(list(sources.values()))})
    tolerance = 2e-3 if settings["encoding"] == "float16" else 1e-4
    assert len(images) == 15
    for number, (path, image) in enumerate(images.items()):
        exported = tf.reshape(outputs["image"][number], outputs["shape"][number])
        np.testing.assert_allclose(image, exported, atol=tolerance, rtol=0)
        np.testing.assert_allclose(image, data.preprocess(sources[path]), atol=tolerance, rtol=0)
        if settings["encoding"] == "float16":
            assert records[path]["image/encoded"] == exported.numpy().astype("<f2").tobytes()
        bucket = records[path]["shard"]["shape"]
        assert (
            list(data.buckets[outputs["bucket"][number]])
            == bucket
            == data.preprocess(sources[path], pad=True).shape[:2]
        )


def test_pixels_and_constants_agree_with_pillow_and_numpy(case):
    built, settings = case
    images, channels = built.images(normalize=False), 1 if settings["color"] == "gray" else 3
    for path, image in images.items():
        source = ImageOps.exif_transpose(Image.open(built.input / path)).convert("L" if channels == 1 else "RGB")
        size = image.shape[1::-1]
        expected = ImageOps.fit(source, size) if settings["fit"] == "crop" else source.resize(size)
        assert kit.psnr(image, np.reshape(expected, image.shape)) > 29, path  # a crop falls on whole source pixels
    pixels = np.concatenate([image.reshape(-1, channels) for image in images.values()])
    constants = {
        "standard": (pixels.mean(0), pixels.std(0)),
        "unit": (0, 255),
        "symmetric": (127.5, 127.5),
        "imagenet": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
    }[settings["normalize"]]
    for key, constant, measured in zip(("mean", "std"), constants, (pixels.mean(0), pixels.std(0)), strict=True):
        np.testing.assert_allclose(built.manifest[key], constant, atol=1e-3)
        np.testing.assert_allclose(built.manifest["measured"][key], measured, atol=1e-6)


def test_shapes_follow_the_settings(case):
    built, settings = case
    shape = built.open().batches("train").element_spec["image"].shape.as_list()
    if settings["shapes"] == [[224, 224]]:
        assert shape == [None, 224, 224, 1]
    else:
        assert shape == [None, None, None, 1 if settings["color"] == "gray" else 3]
    assert (built.manifest["shrunk_to_fit"] > 0) == (settings["fit"] == "pad" and bool(settings["shapes"]))


def test_large_fixed_shapes_as_jpeg(source, tmp_path):
    built = kit.Built(source, tmp_path / "out")
    build(built.input, built.output, shapes="1024x1024", fit="stretch", encoding="jpeg", jpeg_quality=50)
    assert {batch["image"].shape for batch in built.open().batches("train", 3)} == {tf.TensorShape([3, 1024, 1024, 3])}
    assert {record["image/format"] for record in built.records.values()} == {b"jpeg"}
    assert any("enlarged" in warning for warning in built.manifest["warnings"])


def test_float16_adds_images_with_the_stored_constants_and_a_flat_channel_stays_finite(tmp_path):
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    kit.put(built.input, "val/a/1.png", kit.encoded(Image.new("RGB", (8, 8), (10, 20, 30)), "PNG"))
    build(built.input, built.output, encoding="float16")
    assert (built.manifest["mean"], built.manifest["std"]) == ([10, 20, 30], [1, 1, 1])
    kit.put(built.input, "val/a/2.png", kit.encoded(Image.new("RGB", (8, 8), (12, 20, 25)), "PNG"))
    kit.put(built.input, "val/a/3.jpg", oddities.bad()["half.JPEG"][0])
    build(built.input, built.output, max_rejected=0.5)
    assert built.images()["val/a/2.png"][0, 0].tolist() == [2, 0, -5]
    assert built.rows["val/a/3.jpg"]["reason"] == "truncated"
