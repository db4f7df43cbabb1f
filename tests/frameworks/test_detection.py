"""Boxes and masks as tensors, and the PyTorch examples of docs/annotations.md."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import COMMAND
from PIL import Image
from running import ROOT, example

from beam_pipeline.reader import open_dataset

PAGE = "docs/annotations.md"
BOXES, MASKS = "--annotations=in/data.yaml", "--masks=in/masks"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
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
    kinds = {"both": [BOXES, MASKS], "boxes": [BOXES, "--exclude=masks/"], "segmentation": [MASKS]}
    builds = [subprocess.Popen([COMMAND, "build", "in", name, *flags], cwd=root) for name, flags in kinds.items()]
    assert [build.wait() for build in builds] == [0, 0, 0]
    return root


@pytest.fixture
def data(root):
    return open_dataset(root / "both")


def assert_on_the_rectangles(batch):
    for image, mask, boxes in zip(batch["image"], batch["segmentation"], batch["boxes"], strict=True):
        assert ((image[0] > 127) == (mask == 1)).float().mean() > 0.93
        if (mask == 1).sum() > 50:
            rows, columns = torch.nonzero(mask == 1).T
            around = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert (boxes[0] - torch.tensor(around)).abs().max() < 2


def test_torchvisions_detectors_take_the_documented_targets_and_their_boxes_map_back(data):
    torch.manual_seed(0)
    exec(example(PAGE, "fasterrcnn"), names := {"data": data})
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
    exec(example(PAGE, "tv_tensors"), names := {"data": data})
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


@pytest.mark.parametrize("key", ["boxes", "segmentation"])
def test_the_documented_transform_takes_boxes_alone_and_masks_alone(root, key):
    exec(example(PAGE, "tv_tensors"), names := {"data": open_dataset(root / key)})
    for batch in (next(iter(names["augmented"])), names["examples"].collate(names["examples"][:])):
        assert batch.keys() & {"boxes", "segmentation"} == {key} and batch["image"].shape[2:] == (64, 64)


def test_examples_have_the_loaders_boxes_and_masks_and_a_transform_moves_them(data):
    examples = data.examples()
    for positions, expected in zip(examples.batch_sampler(3), data.loader("train", 3, framework="torch"), strict=True):
        batch = examples.collate([examples[position] for position in positions])
        assert all(torch.equal(batch[key], expected[key]) for key in ("boxes", "box_labels", "segmentation"))
        np.testing.assert_array_equal(*(data.to_source(each["boxes"], each) for each in (batch, expected)))
    torch.manual_seed(0)
    exec(example(PAGE, "tv_tensors"), names := {"data": data})
    mean, std = (torch.tensor(each)[:, None, None] for each in (data.mean, data.std))
    for mixed in (examples.collate(examples[:]), examples.collate(names["examples"][:])):
        assert_on_the_rectangles(mixed | {"image": mixed["image"] * std + mean})


def test_they_reach_a_device(data):
    batch = next(iter(data.loader("train", 4, framework="torch", device="meta", ragged=True)))
    assert {value.device.type for value in (batch["boxes"], batch["box_labels"], *batch["segmentation"])} == {"meta"}


def test_a_mask_r_cnn_takes_a_step_on_the_coco_sample_and_a_transform_moves_its_masks(tmp_path):
    source = Path(os.environ.get("BEAM_PIPELINE_TEST_DATA", ROOT.parent / "shared/data"), "annotations/coco")
    if not source.exists():
        pytest.skip(f"the public test images are absent: no {source}")
    flags = [f"--annotations={source}/annotations/instances_val2017.json", "--segment=instances", "--resolution=256"]
    subprocess.run([COMMAND, "build", source, tmp_path / "out", *flags], check=True)
    torch.manual_seed(0)
    exec(example(PAGE, "maskrcnn"), names := {"data": (data := open_dataset(tmp_path / "out"))})
    model, batch, weight = (
        names["model"],
        names["batch"],
        names["model"].roi_heads.mask_predictor.mask_fcn_logits.weight,
    )
    before = weight.detach().clone()
    torch.optim.SGD(model.parameters(), 1e-4).step()
    assert all(map(torch.isfinite, names["losses"].values())) and not torch.equal(before, weight)
    scores = [masks[:, None].bfloat16() for masks in batch["box_masks"]]  # as the model's own are shaped
    assert [list(it.shape[2:]) for it in data.to_source(scores, batch)] == batch["source_size"].tolist()

    exec(example(PAGE, "tv_tensors").replace('"train"', '"val"'), names)
    for batch in (next(iter(names["augmented"])), names["examples"].collate(names["examples"][:8])):
        assert batch["box_masks"].dtype == torch.bool and batch["box_masks"].sum() > 1000
        for (x0, y0, x1, y1), mask in zip(
            batch["boxes"].flatten(0, 1).int(), batch["box_masks"].flatten(0, 1), strict=True
        ):
            assert mask[max(y0 - 2, 0) : y1 + 3, max(x0 - 2, 0) : x1 + 3].sum() == mask.sum()
