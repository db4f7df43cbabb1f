"""tf.data and the loader give the same, so that other tests may read with either."""

import annotated
import kit
import labelled
import oddities
import pytest
from in_memory import build


@pytest.mark.parametrize(
    ("encoding", "color"), [("auto", "rgb"), ("auto", "gray"), ("raw", "gray"), ("float16", "rgb"), ("float16", "gray")]
)
def test_pixels(encoding, color, tmp_path):
    built = kit.Built(kit.make_classes(tmp_path / "in", {"a": 4}), tmp_path / "out")
    kit.put(built.input, "a/large.jpg", size=(200, 300))
    kit.put(built.input, "a/grey.jpg", oddities.good()["grey.jpg"][0])
    build(built.input, built.output, resolution=64, buckets=2, encoding=encoding, color=color)
    assert len(built.images_of_both_readers(normalize=color == "rgb")) == 6


@pytest.mark.parametrize("unlisted", ["ignore", "unlabelled"])
def test_every_kind_of_target_and_its_absence(unlisted, tmp_path):
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    build(built.input, built.output, **labelled.everything_annotated(built.input), unlisted=unlisted, fit="crop")
    rows = annotated.read_with_both(built, output_size=(20, 30) if unlisted == "ignore" else None)
    assert len(rows) == 18 + (unlisted == "unlabelled")
    targets = {"label", "tags", "values", "text", "image_id", "boxes", "box_labels", "segmentation", "source_window"}
    assert all(row.keys() == {"image", "size", "path", "weight", "source_size", *targets} for row in rows.values())
