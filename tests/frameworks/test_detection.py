"""Boxes and masks as tensors, and the PyTorch examples of docs/annotations.md."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import COMMAND
from PIL import Image

from beam_pipeline.reader import open_dataset

PAGE = (Path(__file__).resolve().parents[2] / "docs/annotations.md").read_text()


def example(word):
    (found,) = [text for text in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL) if word in text]
    return found


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """White rectangles on black, with YOLO's labels and masks. The first image has none."""
    root = tmp_path_factory.mktemp("rectangles")
    for folder in ("images", "labels", "masks"):
        (root / "in" / folder).mkdir(parents=True)
    for number in range(8):
        mask = np.zeros((height := 60 + 20 * (number % 2), width := 100 - 30 * (number % 2)), np.uint8)
        if number:
            mask[20:50, 20 + number : 50 + number] = 1
            shares = (35 + number) / width, 35 / height, 30 / width, 30 / height
            (root / f"in/labels/{number}.txt").write_text(" ".join(map(str, (number % 2, *shares))))
        Image.fromarray(mask * 255).convert("RGB").save(root / f"in/images/{number}.jpg", quality=95)
        Image.fromarray(mask).save(root / f"in/masks/{number}.png")
    (root / "in/data.yaml").write_text("train: images\nnames: [even, odd]\n")
    subprocess.run(
        [COMMAND, "build", "in", "out", "--annotations=in/data.yaml", "--masks=in/masks"], cwd=root, check=True
    )
    return open_dataset(root / "out")


def assert_on_the_rectangles(batch):
    for image, mask, boxes in zip(batch["image"], batch["segmentation"], batch["boxes"], strict=True):
        assert ((image[0] > 127) == (mask == 1)).float().mean() > 0.93
        if (mask == 1).sum() > 50:
            rows, columns = torch.nonzero(mask == 1).T
            around = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert (boxes[0] - torch.tensor(around)).abs().max() < 2


def test_torchvisions_detectors_take_the_documented_targets_and_their_boxes_map_back(data):
    torch.manual_seed(0)
    exec(example("fasterrcnn"), names := {"data": data})
    model, batch = names["model"], names["batch"]
    assert torch.isfinite(names["loss"]) and model.roi_heads.box_predictor.bbox_pred.weight.grad.any()
    other = names["torchvision"].models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=3)
    assert all(map(torch.isfinite, other(names["images"], names["targets"]).values()))

    predicted = [found["boxes"] for found in model.eval()(names["images"])]
    for boxes, back in zip(predicted, data.to_source(predicted, batch), strict=True):
        np.testing.assert_allclose(back, boxes.detach(), atol=1e-3)  # they are stored at their own size
    assert sum(map(len, predicted))


@pytest.mark.parametrize("decode_on_device", [False, True])
def test_the_documented_transform_moves_all_three(data, decode_on_device):
    exec(example("tv_tensors"), names := {"data": data})
    assert next(iter(names["augmented"]))["segmentation"].shape == (8, 64, 64)
    options = {"framework": "torch", "normalize": False, "decode_on_device": decode_on_device, "epoch": 0}
    for more in (
        {},
        {"ragged": True},
        {"output_size": (64, 64)},
        {"output_size": (64, 64), "augment": names["augment"]},
    ):
        for batch in data.loader("train", 8, **options, **more):
            assert (batch["boxes"].dtype, batch["box_labels"].dtype) == (torch.float32, torch.int64)
            assert_on_the_rectangles(batch)


def test_they_reach_a_device(data):
    batch = next(iter(data.loader("train", 4, framework="torch", device="meta", ragged=True)))
    assert {value.device.type for value in (batch["boxes"], batch["box_labels"], *batch["segmentation"])} == {"meta"}
