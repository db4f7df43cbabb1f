"""The manual's examples run."""

import re
import runpy
import shutil
import sys

import annotated
import keras
import kit
import numpy as np
import pytest
import tensorflow as tf
from in_memory import build
from kit import page

RECIPES = re.compile(r"\n## Recipes\n.*?(?=\n## )", re.DOTALL)


def examples_in(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("name", ["README.md", "docs/training.md", "docs/serving.md", "docs/building.md"])
def test_python_examples_run(name, small_on_beam, tmp_path, monkeypatch):
    small = small_on_beam
    monkeypatch.chdir(tmp_path)
    if name != "docs/building.md":  # which builds it
        shutil.copytree(small.output, "out")
    names = {
        "data": small.open(),
        "tf": tf,
        "device": "/cpu:0",
        "encoded_bytes": (small.input / "cat/001.jpg").read_bytes(),
    }
    examples = [text for text in examples_in(re.sub(RECIPES, "", page(name))) if "torch" not in text]  # see frameworks/
    for example in examples:
        exec(example, names)
    assert examples and {"batch", "image", "result"} & names.keys()


def test_the_tf_transform_example_gives_the_padded_image_of_training(small_on_beam, tmp_path, monkeypatch):
    small = small_on_beam
    monkeypatch.chdir(tmp_path)
    shutil.copytree(small.output, "out")
    names = {"encoded_bytes": kit.encoded(kit.picture(20, 30), "JPEG")}
    exec(examples_in(page("docs/serving.md"))[-1], names)
    assert tuple(names["image"].shape[:2]) in small.open().buckets
    np.testing.assert_allclose(names["image"], small.open().preprocess(names["encoded_bytes"], pad=True), atol=1e-5)


@pytest.mark.usefixtures("repeatable_training")
def test_the_training_script_learns_the_demo_and_the_recipes_go_on_from_its_trunk(demo, tmp_path, monkeypatch):
    """One test, since the script's model stands in for a pretrained one, which would be a download."""
    monkeypatch.setattr(sys, "argv", ["train.py", str(demo.output)])
    model = runpy.run_path(str(kit.ROOT / "docs/train.py"))["model"]
    assert model.history.history["val_accuracy"][-1] > 0.8

    monkeypatch.chdir(tmp_path)
    data, backbone = demo.open(), keras.Model(model.inputs[0], model.layers[-2].output)
    names, before = {"data": data, "backbone": backbone}, backbone.get_weights()[0]
    fine_tuning, predicting, serving, by_pixels = examples_in(RECIPES.search(page("docs/training.md"))[0])
    exec(fine_tuning, names)
    assert names["model"].history.history["val_accuracy"][-1] > 0.8 and (backbone.get_weights()[0] != before).any()

    exec(predicting, names)
    predictions = names["predictions"]
    assert predictions.keys() == {path for path, row in demo.rows.items() if row["split"] == "val"}
    assert np.mean([path.startswith(name) for path, name in predictions.items()]) > 0.8

    names["encoded_bytes"] = (demo.input / min(predictions)).read_bytes()
    exec(serving, names)
    assert data.classes[np.argmax(names["scores"])] == predictions[min(predictions)]
    served = names["served"].serve([(demo.input / path).read_bytes() for path in predictions])["output"]
    assert [data.classes[label] for label in np.argmax(served, 1)] == list(predictions.values())

    exec(by_pixels, names)
    assert_every_image_weighs_the_same(names["model"], data, names["pixels"], names["mean_batch"])


def assert_every_image_weighs_the_same(model, data, pixels, mean_batch):
    sizes = set()
    for image, label in data.batches("train", batch_pixels=pixels, as_supervised=True):
        scores = model(image)
        each = keras.losses.sparse_categorical_crossentropy(label, scores)
        assert float(model.compute_loss(image, label, scores)) == pytest.approx(np.sum(each) / mean_batch, rel=1e-4)
        sizes.add(len(label))
    assert len(sizes) > 1


@pytest.mark.usefixtures("repeatable_training")
def test_the_recipe_for_masks_learns_the_membranes(tmp_path, monkeypatch):
    """Their masks have 0 and 255. By the seed, the recipe scores 0.47 to 0.56 on membranes and about 0.8 on cells.

    On membranes, masks that are 8 pixels off score 0.2, and mirrored ones 0.
    """
    monkeypatch.chdir(tmp_path)
    source = kit.public("annotations/membrane")
    build(source, "out", masks=source / "label")
    exec(annotated.example("model.fit"), names := {})
    scores = [keras.metrics.IoU(2, [number], ignore_class=255) for number in (0, 1)]
    for batch in names["data"].batches("train", 2):
        for score in scores:
            score.update_state(batch["segmentation"], np.argmax(names["model"](batch["image"]), -1))
    assert scores[0].result() > 0.4 and scores[1].result() > 0.7
