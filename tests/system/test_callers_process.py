"""A call leaves the caller's process as it found it. Each test has a process of its own, with nothing loaded."""

import os
import subprocess
import sys

import kit

STATE = """
import gc, logging, os, sys
from PIL import Image, ImageFile, PngImagePlugin

def state():
    root = logging.getLogger()
    pillow = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, PngImagePlugin.MAX_TEXT_CHUNK
    return dict(os.environ), list(root.handlers), root.level, root.manager.disable, pillow, gc.get_threshold()
"""


def run(code, *arguments):
    kept = ("PATH", "HOME", "TMPDIR", "PYTHONPATH", "NO_GCE_CHECK", "AWS_EC2_METADATA_DISABLED")
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    words = [sys.executable, "-c", STATE + code, *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, text=True, env=environment, cwd=kit.ROOT, timeout=240)
    assert result.returncode == 0, result.stderr
    return result


def test_build(tmp_path):
    built = kit.Built(kit.make_classes(tmp_path / "images", {"a": 2, "b": 2}), tmp_path / "out")
    whole = kit.encoded(kit.picture(200, 200), "JPEG")
    kit.put(built.input, "a/half.jpg", whole[: len(whole) // 2])
    code = """
Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = 100, True
before = state()
from beam_pipeline import build
build(sys.argv[1], sys.argv[2], max_rejected=0.5)
assert state() == before, (state(), before)
assert not [name for name in logging.root.manager.loggerDict if logging.getLogger(name).filters]

import keras, tensorflow as tf
keras.Sequential([keras.Input([2]), keras.layers.Dense(3)]).save(sys.argv[3])
assert tf.keras.models.load_model(sys.argv[3]).output_shape == (None, 3)
"""
    result = run(code, built.input, built.output, tmp_path / "model.keras")
    assert "WARNING:" not in result.stderr.replace("WARNING: All log messages", "")
    assert (len(built.records), built.rows["a/half.jpg"]["status"]) == (4, "rejected")


def test_build_in_a_jupyter_kernel(tmp_path):
    jupyter = kit.ROOT / ".tools/jupyter"
    kit.installed(jupyter.exists(), "Jupyter")
    built = kit.Built(kit.make_classes(tmp_path / "images", {"a": 2, "b": 2}), tmp_path / "out")
    code = """
os.environ.update(PYTHONPATH=sys.argv[1], JUPYTER_PATH=sys.argv[1] + "/share/jupyter", HOME=sys.argv[2])
sys.path.insert(0, sys.argv[1])
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook
cell = new_code_cell(f"import beam_pipeline; beam_pipeline.build({sys.argv[3]!r}, {sys.argv[4]!r})")
NotebookClient(new_notebook(cells=[cell])).execute()
print(cell.outputs[-1]["data"]["text/plain"])
"""
    assert run(code, jupyter, tmp_path, built.input, built.output).stdout == "BuildResult(version=1, published=True)\n"
    assert len(built.records) == 4


def test_the_transform_in_a_global_pipeline_keeps_keras_and_lets_the_interpreter_exit(tmp_path):
    code = """
import apache_beam as beam, tensorflow as tf
from beam_pipeline import BuildDataset

with beam.Pipeline("FnApiRunner") as pipeline:
    before = state()
    version = pipeline | BuildDataset(sys.argv[1], sys.argv[2])
    assert "tensorflow_transform" in sys.modules and state() == before, (state(), before)
assert tf.keras.version().startswith("3.")
"""
    run(code, kit.make_classes(tmp_path / "images", {"a": 1}), tmp_path / "out")
    assert (tmp_path / "out/manifest.json").exists()
