"""A dataset of format 2: drawn 12-bit images with --value-range 0:4095, and a folder with a decomposed accent."""

import shutil

import kit
import numpy as np
from PIL import Image

from beam_pipeline import build

FIXTURE = kit.Built(None, kit.ROOT / "tests/format2")
PATHS = ["cafe\u0301/0.png", "cafe\u0301/1.png", "tea/0.png", "tea/1.png"]


def scan(seed):
    return np.asarray(kit.picture(12, 16, seed).convert("L"), np.uint16) * 16


def assert_holds(built, paths):
    images = built.images(normalize=False)
    assert (built.manifest["format"], built.open().classes, sorted(images)) == (2, ["caf\u00e9", "tea"], sorted(paths))
    for seed, path in enumerate(paths):
        assert np.abs(images[path] - scan(seed)[..., None] / 4095 * 255).max() <= 1


def test_it_opens_whole(capsys):
    assert_holds(FIXTURE, PATHS)
    assert kit.cli(capsys, "verify", FIXTURE.output)[0] == 0


def test_it_can_be_updated(tmp_path):
    built = kit.Built(tmp_path / "images", shutil.copytree(FIXTURE.output, tmp_path / "dataset"))
    paths = [*PATHS, "caf\u00e9/new.png"]
    for seed, path in enumerate(paths):
        kit.put(built.input, path, kit.encoded(Image.fromarray(scan(seed)), "PNG"))
    assert build(built.input, built.output).version == 2
    assert_holds(built, paths)
