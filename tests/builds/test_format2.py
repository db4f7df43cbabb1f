"""Datasets of format 2. One has drawn 12-bit images with --value-range 0:4095, and a folder with a decomposed accent.

The other has labels, tags, values and groups from a table, and captions.
"""

import shutil

import kit
import labelled
import numpy as np
from in_memory import build
from PIL import Image

FIXTURE = kit.Built(None, kit.ROOT / "tests/fixtures/format2")
LABELLED = kit.Built(
    kit.ROOT / "tests/fixtures/format2_labels/images", kit.ROOT / "tests/fixtures/format2_labels/dataset"
)
PATHS = ["cafe\u0301/0.png", "cafe\u0301/1.png", "tea/0.png", "tea/1.png"]


def scan(seed):
    return np.asarray(kit.picture(12, 16, seed).convert("L"), np.uint16) * 16


def assert_holds(built, paths):
    images = built.images_of_both_readers(normalize=False)
    assert (built.open().classes, sorted(images)) == (["caf\u00e9", "tea"], sorted(paths))
    for seed, path in enumerate(paths):
        assert np.abs(images[path] - scan(seed)[..., None] / 4095 * 255).max() <= 1


def test_it_opens_whole(capsys):
    assert FIXTURE.manifest["format"] == 2
    assert_holds(FIXTURE, PATHS)
    assert kit.cli(capsys, "verify", FIXTURE.output)[0] == 0


def test_it_can_be_updated(tmp_path):
    built = kit.Built(tmp_path / "images", shutil.copytree(FIXTURE.output, tmp_path / "dataset"))
    paths = [*PATHS, "caf\u00e9/new.png"]
    for seed, path in enumerate(paths):
        kit.put(built.input, path, kit.encoded(Image.fromarray(scan(seed)), "PNG"))
    assert build(built.input, built.output).version == 2
    assert_holds(built, paths)


def test_the_labelled_one_opens_whole(capsys):
    data, found = LABELLED.open(), labelled.read_back(LABELLED, "batches")
    assert (data.classes, data.tags, data.values) == (["clear", "spot"], ["deep", "left", "right"], ["age"])
    in_val = [path for path, targets in found.items() if targets.pop("split", None)]
    assert {path.partition("-")[0] for path in in_val} == {"scans/scan0", "scans/scan5"}
    for at, (file, finding, _) in enumerate(labelled.scans(range(6))):
        tags, text = ({"left", "deep"}, {"right"}, set())[at % 3], "" if at else "One of 6 patients"
        assert found.pop(f"scans/{file}") == {"label": finding, "tags": tags, "values": [at + 0.5], "text": text}
    assert not found and kit.cli(capsys, "verify", LABELLED.output)[0] == 0
    assert kit.cli(capsys, "info", LABELLED.output, "--unmatched")[1].split() == [
        *("scans.csv:20", "no_file", "gone.png"),
        *("scans/unlisted.png", "unlisted"),
    ]


def test_the_labelled_one_can_be_updated(tmp_path):
    built, before = LABELLED.copied_to(tmp_path), labelled.read_back(LABELLED)
    with (built.input / "scans.csv").open("a") as table:
        table.write("unlisted.png;blur;p5;above;1\n")
    assert build(built.input, built.output).version == 2
    added = {"split": "val", "label": "blur", "tags": {"above"}, "values": [1], "text": ""}
    assert labelled.read_back(built) == before | {"scans/unlisted.png": added}
    assert (built.open().classes[-1], built.open().tags[-1]) == ("blur", "above")
