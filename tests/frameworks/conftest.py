"""These tests run where there is neither TensorFlow nor Beam. The command in .venv builds their datasets."""

import os
import subprocess
from pathlib import Path

os.environ["NO_GCE_CHECK"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # it would look for a newer release as it is imported

import pytest

from beam_pipeline.reader import open_dataset

COMMAND = Path(__file__).resolve().parents[2] / ".venv/bin/beam-pipeline"


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo set's folder. Three quarters of its images are JPEGs, and the rest PNGs."""
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([COMMAND, "demo"], cwd=folder, check=True)
    return folder / "beam-pipeline-demo/dataset"


@pytest.fixture(scope="session")
def grey(demo):
    folder = demo.with_name("grey")
    subprocess.run([COMMAND, "build", demo.with_name("images"), folder, "--color=gray", "--fit=crop"], check=True)
    return folder


@pytest.fixture
def data(demo):
    return open_dataset(demo)
