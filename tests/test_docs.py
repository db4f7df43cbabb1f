"""The manual's examples run, and its lists are complete."""

import inspect
import re
import runpy
import shutil
import sys

import keras
import kit
import pytest
import tensorflow as tf

from beam_pipeline.cli import arguments
from beam_pipeline.format.reasons import REASONS, REPAIRS
from beam_pipeline.reader import ImageDataset


def page(name):
    return (kit.ROOT / name).read_text()


@pytest.mark.parametrize("name", ["README.md", "docs/training.md", "docs/format.md", "docs/building.md"])
def test_python_examples_run(name, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name != "docs/building.md":  # which builds it
        shutil.copytree(small.output, "out")
    names = {
        "data": small.open(),
        "tf": tf,
        "device": "/cpu:0",
        "encoded_bytes": (small.input / "cat/001.jpg").read_bytes(),
    }
    examples = re.findall(r"```python\n(.*?)```", page(name), re.DOTALL)
    for example in examples:
        exec(example, names)
    assert examples and {"batch", "image", "result"} & names.keys()


def test_the_training_script_learns_the_demo(demo, monkeypatch):
    keras.utils.set_random_seed(0)
    monkeypatch.setattr(sys, "argv", ["train.py", str(demo.output)])
    model = runpy.run_path(str(kit.ROOT / "docs/train.py"))["model"]
    assert model.history.history["val_accuracy"][-1] > 0.8


def test_every_public_name_is_documented(small):
    flags = {flag for parser in arguments._parsers()[1].values() for flag in parser.flags()}
    flags -= {"-h", "--help", "--no-drop-duplicates", "--no-convert-icc"}
    expected = {
        "docs/building.md": flags,
        "docs/inputs.md": {*REASONS, *REPAIRS},
        "docs/training.md": set(inspect.signature(ImageDataset.batches).parameters) - {"self"},
        "docs/format.md": {*small.manifest, *small.rows["cat/001.jpg"], *small.records["cat/001.jpg"]},
    }
    for name, words in expected.items():
        assert words <= set(re.findall(r"[-\w/]+", page(name))), name
