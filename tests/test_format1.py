"""A dataset that the first release wrote. Every later release must open and update it."""

import kit
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from PIL import Image

from beam_pipeline import build

FIXTURE = kit.Built(kit.ROOT / "tests/format1/images", kit.ROOT / "tests/format1/dataset")


def test_it_opens_whole(capsys):
    data, images = FIXTURE.open(), FIXTURE.images(normalize=False)
    assert (data.version, data.classes, data.splits) == (2, ["cat", "dog", "ant"], ["train", "val"])
    assert images.keys() == {str(path.relative_to(FIXTURE.input)) for path in FIXTURE.input.glob("*/0*")}
    for path, image in images.items():
        np.testing.assert_array_equal(image, Image.open(FIXTURE.input / path))
    for batch in data.batches("train").as_numpy_iterator():
        assert [data.classes[label] for label in batch["label"]] == [path.decode()[:3] for path in batch["path"]]
    assert FIXTURE.open(version=1).classes == ["cat", "dog"]
    assert [kit.cli(capsys, "verify", FIXTURE.output, f"--version={number}")[0] for number in (1, 2)] == [0, 0]
    assert kit.cli(capsys, "info", FIXTURE.output, "--rejected")[1].startswith("cat/empty.jpg\tempty")

    graph = tft.TFTransformOutput(str(FIXTURE.output / FIXTURE.manifest["transform"])).transform_features_layer()
    exported = graph({"image/encoded": tf.constant([(FIXTURE.input / "cat/000.png").read_bytes()])})["image"][0]
    assert exported.numpy() == pytest.approx(FIXTURE.images()["cat/000.png"].ravel(), abs=1e-4)


def test_it_can_be_updated(tmp_path):
    built = FIXTURE.copied_to(tmp_path)
    kit.put(built.input, "dog/new.jpg")
    assert build(built.input, built.output).version == 3
    assert all(built.manifest[key] == FIXTURE.manifest[key] for key in ("classes", "buckets", "mean", "std"))
    assert all(built.rows[path]["split"] == row["split"] for path, row in FIXTURE.rows.items())
    assert built.images().keys() == {*FIXTURE.images(), "dog/new.jpg"}
