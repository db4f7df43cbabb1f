"""Each command of docs/labels.md, from drawn images to batches."""

import json
import re
import shlex

import keras
import kit
import labelled
import numpy as np
import pytest

from beam_pipeline import UsageError

PAGE = (kit.ROOT / "docs/labels.md").read_text()
COMMANDS = dict(re.findall(r"^# (.*)\nbeam-pipeline (build .*)", PAGE, re.MULTILINE))
MAKERS = {
    "Kaggle": labelled.kaggle,
    "Multi-label, a 0/1": labelled.tag_columns,
    "Multi-label, one cell": labelled.tag_cells,
    "Regression": labelled.regression,
    "Hugging Face": labelled.hugging_face,
    "Tiny ImageNet": labelled.tiny_imagenet,
    "Oxford Pets": labelled.pets,
    "kohya": labelled.kohya,
    "Caltech-101": labelled.caltech,
    "Medical": labelled.medical,
}


@pytest.fixture(scope="module")
def builds():
    return {}


@pytest.fixture
def recipe(builds, tmp_path_factory, capsys, monkeypatch):
    """Runs a recipe's command once. Gives the dataset, the targets that it must have, and the command's words."""

    def run(name):
        if name not in builds:
            (command,) = (command for title, command in COMMANDS.items() if title.startswith(name))
            folder, words = tmp_path_factory.mktemp("recipe"), shlex.split(command)
            expected = MAKERS[name](folder / "data")
            monkeypatch.chdir(folder)
            status, _, error = kit.cli(capsys, *words)
            assert status == 0, error
            builds[name] = kit.Built(folder / "data", folder / "out"), expected, words
        monkeypatch.chdir(builds[name][0].input.parent)
        return builds[name]

    return run


def test_every_command_has_a_dataset():
    assert len(COMMANDS) == len(MAKERS)


@pytest.mark.parametrize("name", MAKERS)
def test_each_image_gets_its_targets_and_plan_agrees(name, recipe, capsys, monkeypatch):
    built, expected, words = recipe(name)
    found = labelled.read_back(built)
    if name == "Medical":
        splits = {(path.partition("-")[0], targets.pop("split", "train")) for path, targets in found.items()}
        assert len(splits) == 10 and built.manifest["class_counts"] == {"train": [12, 12], "val": [3, 3]}
    assert found == expected
    assert built.open().classes == sorted({targets["label"] for targets in expected.values() if "label" in targets})

    plan = json.loads(kit.cli(capsys, "plan", "data", *words[3:], "--json")[1])
    shared = (plan.keys() & built.manifest.keys()) - {"warnings"}
    assert {key: plan[key] for key in shared} == {key: built.manifest[key] for key in shared} and "tags" in shared
    assert "is up to date" in kit.cli(capsys, *words)[1]
    monkeypatch.chdir("/")
    assert "is up to date" in kit.cli(capsys, "build", built.input, built.output)[1]


def test_the_python_example_gives_the_commands_dataset(recipe):
    recipe("Regression")
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names := {})
    assert (names["result"].version, names["result"].published) == (1, False)


def test_info_shows_tags_values_captions_and_what_is_unmatched(recipe, capsys):
    def info(name, *flags):
        return re.sub(" +", " ", kit.cli(capsys, "info", recipe(name)[0].output, *flags)[1])

    assert "Id train Tag\n 0 1 indoor\n 1 2 night\n 2 0 people\n" in info("Multi-label, a 0/1")
    assert "Images Least Greatest Value\n 3 3 22 age\n 2 -0.25 70.5 weight\n" in info("Regression")
    assert "test/0001.png: 猫\\nand a dog\n" in info("Hugging Face")
    assert "No caption was found for 1 of 4 images" in info("kohya")
    assert "train.csv, matched by its column 'id'" in info("Kaggle") and "No row names 4 images" in info("Kaggle")
    assert info("Kaggle", "--unmatched").split() == [
        word for number in (2, 5, 6, 8) for word in (f"images/{number:04d}.jpg", "unlisted")
    ]
    assert info("Tiny ImageNet", "--unmatched").count("train/n0") == 2


@pytest.mark.parametrize(
    ("name", "key", "loss"), [("Multi-label, one cell", "tags", "binary_crossentropy"), ("Regression", "values", None)]
)
@pytest.mark.usefixtures("repeatable_training")
def test_the_only_target_is_the_supervised_one(name, key, loss, recipe):
    data = recipe(name)[0].open()
    options = {"remainder": "pad", "output_size": (8, 8), "shuffle": False}
    pairs = data.batches("train", 4, as_supervised=True, **options)
    ((_, target, weight),), (batch,) = pairs, data.batches("train", 4, **options)
    assert (pairs.element_spec[1].shape, target.dtype) == ([4, 2], "float32") and weight[3] == 0
    np.testing.assert_array_equal(target, batch[key])
    if loss:
        model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(2, activation="sigmoid")])
        model.compile("adam", loss)
        losses = model.fit(pairs, epochs=5, shuffle=False, verbose=0).history["loss"]
        assert losses[-1] < losses[0]


def test_several_targets_need_a_choice(recipe):
    data = recipe("kohya")[0].open()
    for options, words in (
        ({"as_supervised": True}, "several targets: 'label', 'text'"),
        ({"as_supervised": True, "target": "tags"}, "no target 'tags'"),
        ({"target": "text"}, "Give both"),
    ):
        with pytest.raises(UsageError, match=words):
            data.batches("train", **options)
    ((_, texts),) = data.batches("train", 8, ragged=True, as_supervised=True, target="text")
    assert sorted(texts.numpy()) == [b"", b"name, smiling", b"other", b"two\nlines"]
