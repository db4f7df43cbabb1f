import gc
import os
import random
import signal

# Before any import: cloud clients would otherwise probe metadata addresses.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# The tests run side by side, and their arrays are small, so threads within one operation would only spin.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import hypothesis
import pytest

pytest.register_assert_rewrite("kit", "annotated", "planned")

import annotated  # noqa: E402
import kit  # noqa: E402
from in_memory import build  # noqa: E402

import beam_pipeline  # noqa: E402
from beam_pipeline.cli.demo import draw_demo  # noqa: E402
from beam_pipeline.process import GC_THRESHOLDS  # noqa: E402

collect_ignore = ["frameworks"]  # they have an environment of their own: see frameworks/run.sh

# A shell starts a background command with Ctrl-C ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
hypothesis.settings.load_profile("seeded")
gc.set_threshold(*GC_THRESHOLDS)


def pytest_itemcollected(item):
    if (folder := item.path.parent.name) in ("system", "cluster"):
        item.add_marker(folder)


def pytest_collection_finish():
    gc.freeze()  # TensorFlow and Beam are loaded now, and their million objects need not be searched again


@pytest.fixture
def repeatable_training(monkeypatch):
    """For a test that judges what a Keras model learnt, so that every run trains the same model.

    Keras's seed fixes the first weights but not the order of the images: without `epoch=`, `data.batches` takes that
    from the system's randomness.
    """
    import keras

    keras.utils.set_random_seed(0)
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo set, built once. Tests that change it take a copy."""
    folder = tmp_path_factory.mktemp("demo")
    draw_demo(folder / "images")
    build(folder / "images", folder / "dataset", resolution=128, split="train=0.8,val=0.2", shard_mb=0.05)
    return kit.Built(folder / "images", folder / "dataset")


@pytest.fixture(scope="session")
def small_original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    kit.make_classes(folder / "images", {"cat": 12, "dog": 12})
    build(folder / "images", folder / "dataset", **kit.SMALL_OPTIONS)
    return folder


@pytest.fixture(scope="session")
def marked(tmp_path_factory):
    """Drawn rectangles with their boxes and masks, built once."""
    folder = tmp_path_factory.mktemp("marked")
    build(folder / "images", folder / "dataset", **annotated.marked(folder / "images"))
    return kit.Built(folder / "images", folder / "dataset")


@pytest.fixture
def small(small_original, tmp_path):
    """A private copy of a small built dataset and its input."""
    return kit.Built(small_original / "images", small_original / "dataset").copied_to(tmp_path)


@pytest.fixture(scope="session")
def small_original_on_beam(small_original, tmp_path_factory):
    built = kit.Built(small_original / "images", tmp_path_factory.mktemp("on-beam") / "dataset")
    beam_pipeline.build(built.input, built.output, **kit.SMALL_OPTIONS)
    return built


@pytest.fixture
def small_on_beam(small_original_on_beam, tmp_path):
    """As `small`, with an exported TF Transform graph."""
    return small_original_on_beam.copied_to(tmp_path)
