"""Boxes and masks stay on their pixels: in every fit and orientation, through scaled decoding, and on the way back."""

import itertools
import json
import random

import annotated
import kit
import numpy as np
import pytest
from annotated import Scene
from in_memory import build
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

SHAPES = "40x56,56x40"
SCALES = (0.3, 1.4, 4.3, 8.4, 17)  # enlarged, shrunk, and then a JPEG is decoded at a half, a quarter and an eighth


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    root, rng, scenes = tmp_path_factory.mktemp("rectangles"), random.Random(18), {}
    for orientation, scale, ending in itertools.product(range(1, 9), SCALES, ("jpg", "png")):
        height, width = (round(scale * side * rng.uniform(1, 1.6)) for side in rng.sample((40, 56), 2))
        (x0, x1), (y0, y1) = (
            (round(side * rng.uniform(0, 0.42)), round(side * rng.uniform(0.6, 1))) for side in (width, height)
        )
        name = f"{orientation}-{scale}-{ending}"
        scenes[f"{name}.{ending}"] = scene = Scene((height, width), [(1, x0, y0, x1, y1)])
        annotated.put_image(root, f"{name}.{ending}", scene, orientation)
        annotated.put_mask(root, f"masks/{name}.png", scene)
    annotated.put_json(root, "boxes.json", annotated.coco_json(scenes))
    return root, scenes


def extent(cover):
    """x0, y0, x1 and y1 of a rectangle, to a fraction of a pixel, from how much of each pixel it covers."""
    rows, columns = np.nonzero(cover > 0.5)
    y, x = int(np.median(rows)), int(np.median(columns))
    return np.array([x - cover[y, :x].sum(), y - cover[:y, x].sum(), x + cover[y, x:].sum(), y + cover[y:, x].sum()])


@pytest.mark.parametrize(
    ("fit", "sizing"),
    [("pad", {"resolution": 48}), *((fit, {"shapes": SHAPES}) for fit in ("pad", "crop", "stretch", "letterbox"))],
    ids=str,
)
def test_a_rectangles_box_and_mask_lie_on_it(drawn, fit, sizing, tmp_path):
    (root, scenes), built = drawn, kit.Built(drawn[0], tmp_path)
    build(root, tmp_path, annotations=root / "boxes.json", masks=root / "masks", fit=fit, encoding="png", **sizing)
    data, cut = built.open(), 0
    for options in ({"output_size": (30, 36)}, {}):
        found = annotated.read_back(built, **options)
        assert found.keys() == scenes.keys()
        for path, row in found.items():
            in_pixels = extent(row["image"][..., 1] / 255)
            assert np.abs(row["boxes"][0] - in_pixels).max() < 0.5, path
            assert np.abs(extent(row["segmentation"] == 2) - in_pixels).max() <= 1, path
            assert set(np.unique(row["segmentation"])) <= {0, 2} and row["box_labels"].tolist() == [1]

            (back,) = data.to_source([row["boxes"]], {key: [row[key]] for key in ("size", "source_window")})
            whole, window = scenes[path].boxes[0][1:], row["source_window"]
            np.testing.assert_allclose(
                back[0], np.clip(whole, np.tile(window[:2], 2), np.tile(window[2:], 2)), atol=0.01
            )
            cut += not options and not np.allclose(back[0], whole, atol=0.01)
    assert built.manifest["box_counts"]["cut"] == cut and bool(cut) == (fit == "crop")


def test_a_crop_clips_some_boxes_and_counts_those_that_it_removes(tmp_path):
    built, scene = (
        kit.Built(tmp_path / "in", tmp_path / "out"),
        Scene((20, 60), [(0, 0, 0, 20, 9), (1, 15, 10, 30, 20)]),
    )
    build(built.input, built.output, fit="crop", shapes="20x20", **annotated.voc(built.input, {"000": scene}))
    (row,) = annotated.read_back(built).values()
    assert (row["boxes"].tolist(), row["box_labels"].tolist()) == ([[0, 10, 10, 20]], [1])
    assert kit.nonzero(built.manifest["box_counts"]) == {"cut": 1, "cropped_away": 1}
    assert built.manifest["object_counts"] == {"train": [0, 1]}
    assert any("The crop removed 1 box, such as in 'JPEGImages/000.jpg'" in text for text in built.manifest["warnings"])


def test_the_coco_samples_truth_scores_one_when_it_is_mapped_back(tmp_path):
    root = kit.public("annotations/coco")
    instances, captions = (root / f"annotations/{kind}_val2017.json" for kind in ("instances", "captions"))
    build(root, tmp_path, annotations=[instances, captions], fit="letterbox", resolution=200, multiple=8)
    data, results, texts = kit.Built(root, tmp_path).open(), [], {}
    for batch in data.loader("val", 4):
        texts |= zip(map(int, batch["image_id"]), batch["text"], strict=True)
        each = zip(batch["image_id"], data.to_source(batch["boxes"], batch), batch["box_labels"], strict=True)
        for image_id, boxes, labels in each:
            for (x0, y0, x1, y1), label in zip(boxes[labels >= 0], labels, strict=False):
                ids = {"image_id": int(image_id), "category_id": data.category_ids("val")[label]}
                results.append({**ids, "bbox": [x0, y0, x1 - x0, y1 - y0], "score": 1})
    truth = COCO(instances)
    scoring = COCOeval(truth, truth.loadRes(results), "bbox")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1, abs=1e-9) and len(results) == 78
    assert texts == {
        it["image_id"]: it["caption"].strip() for it in json.loads(captions.read_text())["annotations"][::-1]
    }
    assert (len(texts), len(data.object_classes), data.category_ids("val")[-1]) == (15, 80, 90)
