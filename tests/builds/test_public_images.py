"""Real photographs and the format suites, against Pillow, libpng and numpy."""

import io

import kit
import numpy as np
import oddities  # noqa: F401 - registers HEIC with Pillow
import pytest
import tensorflow as tf
from in_memory import build
from PIL import Image, ImageOps


def built_from(name, tmp_path, **options):
    built = kit.Built(kit.public(name), tmp_path / "out")
    build(built.input, built.output, **options)
    return built


def test_the_flowers_come_back_once_with_their_labels_pixels_and_statistics(tmp_path):
    built = built_from("flowers", tmp_path, encoding="png", split="train=0.8,val=0.2")
    data, images, records = built.open(), built.images(normalize=False), built.records
    assert images.keys() == {str(path.relative_to(built.input)) for path in built.input.glob("*/*.jpg")}
    assert built.manifest["class_counts"] == {"train": [80] * 5, "val": [20] * 5}
    for batch in data.batches("train").as_numpy_iterator():
        assert [data.classes[label] for label in batch["label"]] == [
            path.decode().split("/")[0] for path in batch["path"]
        ]
    count, sums, squares = 0, 0, 0
    for path, image in images.items():
        expected = np.asarray(ImageOps.exif_transpose(Image.open(built.input / path)).convert("RGB"))
        np.testing.assert_array_equal(image, expected)
        if records[path]["shard"]["split"] == "train":
            pixels = expected.reshape(-1, 3).astype(np.float64)
            count, sums, squares = count + len(pixels), sums + pixels.sum(0), squares + (pixels**2).sum(0)
    np.testing.assert_allclose(data.mean, sums / count, atol=1e-3)
    np.testing.assert_allclose(data.std, np.sqrt(squares / count - (sums / count) ** 2), atol=1e-3)


@pytest.mark.parametrize("name", ["flowers", "camera"])
def test_shrunk_images_agree_with_lanczos(tmp_path, name):
    built, scores = built_from(name, tmp_path, resolution=256, encoding="raw"), []
    for path, image in built.images(normalize=False).items():
        source = ImageOps.exif_transpose(Image.open(built.input / path)).convert("RGB")
        if source.size != image.shape[1::-1]:
            scores.append(kit.psnr(image, source.resize(image.shape[1::-1], Image.LANCZOS)))
    assert len(scores) >= 6 and np.mean(scores) >= 36


def as_a_viewer_shows(path):
    if path.name == "rgb32bf.bmp":  # Pillow cannot read it; the suite has the same picture plainly
        path = path.with_name("rgb24.bmp")
    data = path.read_bytes()
    if path.suffix == ".png" and (b"tRNS" in data or data[24] == 16):  # libpng knows these better than Pillow
        rgba = tf.io.decode_png(data, channels=4).numpy()
    elif (image := ImageOps.exif_transpose(Image.open(io.BytesIO(data)))).mode.startswith("I;16"):
        return np.repeat(np.asarray(image)[..., None] / 257, 3, 2)
    else:
        rgba = np.asarray((image.convert("RGB") if image.mode == "LAB" else image).convert("RGBA"))
    return rgba[..., :3] * (rgba[..., 3:] / 255) + 255 - rgba[..., 3:]


def test_all_format_suites_are_read_as_a_viewer_shows_them(tmp_path):
    built = built_from("formats", tmp_path, resolution=1024, buckets=32, encoding="raw")
    images = built.images(normalize=False)
    assert len(images) == 250 and built.manifest["counts"]["rejected"] == 0
    for path, image in images.items():
        expected = as_a_viewer_shows(built.input / path)
        if expected.shape == image.shape:
            assert np.abs(expected - image).max() <= 1.5, path
        else:
            assert expected[..., 0].size > 1024**2, path
            shrunk = Image.fromarray(np.rint(expected).astype(np.uint8)).resize(image.shape[1::-1], Image.LANCZOS)
            assert kit.psnr(image, shrunk) > 30, path
    portraits = [image for path, image in images.items() if "Portrait" in path]
    assert len(portraits) == 9 and all(kit.psnr(image, portraits[0]) > 22 for image in portraits)
