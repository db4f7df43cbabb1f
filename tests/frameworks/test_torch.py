"""Tensors, transforms and devices. The numpy batches that they are compared with are held to tf.data's elsewhere."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision import transforms
from torchvision.transforms import v2

from beam_pipeline import BeamPipelineError, UsageError
from beam_pipeline.reader import open_dataset

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU with CUDA")
ROUTES = [
    pytest.param({}, id="cpu"),
    pytest.param({"processes": 2}, id="forks"),
    pytest.param({"decode_on_device": True, "processes": 1}, id="torchvision on the cpu"),
    pytest.param({"device": "cuda"}, id="cuda", marks=needs_gpu),
    pytest.param({"device": "cuda", "decode_on_device": True, "processes": 2}, id="nvjpeg", marks=needs_gpu),
]
KEYWORDS = [
    {"mask": True, "remainder": "pad"},
    {"normalize": False, "class_weight": "balanced"},
    {"output_size": (40, 50)},
    {"ragged": True},
]


def by_path(batches):
    rows = (row for batch in batches for row in zip(batch["path"], batch["image"], batch["size"], strict=True))
    return {path: image[:, :height, :width].cpu() for path, image, (height, width) in rows}


def assert_same_batches(data, split, route, keywords):
    level = 1 / min(data.std) if keywords.get("normalize", True) else 1
    tensors = data.loader(split, 16, epoch=0, framework="torch", **route, **keywords)
    for batch, expected in zip(tensors, data.loader(split, 16, epoch=0, **keywords), strict=True):
        assert batch.keys() == expected.keys() and batch["path"] == expected["path"]
        for key in batch.keys() - {"image", "path"}:
            assert batch[key].device.type == route.get("device", "cpu")
            np.testing.assert_array_equal(batch[key].cpu().numpy(), expected[key], strict=True)
        for image, pixels, (height, width) in zip(batch["image"], expected["image"], expected["size"], strict=True):
            assert image.is_contiguous() and not image[:, height:].any() and not image[:, :, width:].any()
            found = image.permute(1, 2, 0).cpu().numpy()
            assert (found.dtype, found.shape) == (pixels.dtype, pixels.shape)
            error = np.abs(found.astype(np.float32) - pixels) / level
            if not route.get("decode_on_device"):
                assert error.max() < 1e-3
            elif "device" in route:  # nvJPEG scales colours up in its own way, which shows at sharp edges
                assert error.mean() < 3
            else:
                assert error.max() < (1.001 if "output_size" in keywords else 1e-3)


@pytest.mark.parametrize("keywords", KEYWORDS, ids=str)
@pytest.mark.parametrize("route", ROUTES)
def test_tensors_equal_the_numpy_batches(data, grey, route, keywords):
    assert_same_batches(data, "val", route, keywords)
    assert_same_batches(open_dataset(grey), "train", route, keywords)


def test_every_target_is_a_tensor_or_a_list_of_text():
    data = open_dataset(Path(__file__).parents[1] / "fixtures/format2_labels/dataset")
    for batch, expected in zip(data.loader("val", framework="torch"), data.loader("val"), strict=True):
        assert batch["text"] == expected["text"]
        for key in ("label", "tags", "values"):
            np.testing.assert_array_equal(batch[key].numpy(), expected[key], strict=True)
    image, tags = next(iter(data.loader("val", framework="torch", as_supervised=True, target="tags")))
    assert (image.shape[1], tags.shape) == (3, (len(image), len(data.tags)))


def test_another_device_is_sent_uint8_and_makes_the_floats_itself(data):
    """PyTorch's meta device has shapes and types, and no values."""
    sent = []

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.Tensor.to and args[0].is_cpu and args[0].ndim == 4:
                sent.append(args[0].dtype)
            return function(*args, **kwargs or {})

    with Watching():
        batches = list(data.loader("val", framework="torch", device="meta", mask=True))
    assert sent == [torch.uint8] * len(batches)
    for batch, expected in zip(batches, data.loader("val", framework="torch", mask=True), strict=True):
        for key in batch.keys() - {"path"}:
            assert batch[key].is_meta and batch[key].is_contiguous()
            assert (batch[key].shape, batch[key].dtype) == (expected[key].shape, expected[key].dtype)


@pytest.mark.parametrize("route", ROUTES)
def test_a_transform_gives_what_it_would_on_the_decoded_image(data, route):
    options = {"framework": "torch", "normalize": False, **route}
    plain = by_path(data.loader("val", **options))
    through_pillow = transforms.Compose([transforms.ToPILImage(), transforms.RandomVerticalFlip(1)])
    for flip, side in ((v2.RandomHorizontalFlip(1), 2), (through_pillow, 1), (torch.fliplr, 1)):
        found = by_path(data.loader("val", augment=flip, **options))
        assert all(torch.equal(found[path], image.flip(side)) for path, image in plain.items())
    crop = v2.Compose([v2.ToImage(), v2.CenterCrop((30, 20))])
    found = by_path(data.loader("val", augment=crop, output_size=(30, 20), **options))
    assert all(torch.equal(found[path], crop(image)) for path, image in plain.items())


def test_random_transforms_repeat_whatever_the_processes_and_leave_the_callers_generator_alone(data):
    augment = v2.Compose([v2.RandomResizedCrop(24), v2.ColorJitter(0.5, 0.5), v2.RandomErasing()])

    def images(batch_size=8, epoch=1, **options):
        common = {"framework": "torch", "augment": augment, "output_size": (24, 24), "epoch": epoch}
        return by_path(data.loader("val", batch_size, **common, **options))

    state, first = torch.get_rng_state(), images(processes=0)
    assert torch.equal(torch.get_rng_state(), state)
    for other in (images(5, processes=2, shuffle=True), images(processes=1, start_step=3)):
        assert other and all(torch.equal(first[path], image) for path, image in other.items())
    assert not any(torch.equal(first[path], image) for path, image in images(epoch=2, processes=2).items())


def test_a_batch_that_torchvision_refuses_is_decoded_on_the_cpu(data, monkeypatch):
    def refuse(*_):
        raise RuntimeError("Unknown chroma subsampling")  # as nvJPEG's wrapper does; the CPU's decoder takes any

    monkeypatch.setattr("torchvision.io.decode_jpeg", refuse)
    with pytest.warns(UserWarning, match="Unknown chroma subsampling"):
        assert_same_batches(data, "val", {"decode_on_device": True}, {})


def children():
    return [child for path in Path("/proc/self/task").glob("*/children") for child in path.read_text().split()]


def test_forks_end_with_their_loop_also_inside_another(data):
    train, val = (data.loader(split, 8, framework="torch", processes=2) for split in ("train", "val"))
    before, count = (children(), threading.active_count()), 0
    for step, batch in enumerate(train):
        count += len(batch["path"])
        if step == 1:
            assert next(len(children()) for _ in val) == len(before[0]) + 4
            assert len(by_path(val)) == data.count("val")
    assert count == data.count("train")
    for _ in train:
        break
    assert (children(), threading.active_count()) == before


@pytest.mark.parametrize(
    ("augment", "words"),
    [
        (
            v2.CenterCrop(10),
            r"ragged=True. It turned \(3, \d+, \d+\) into \(3, 10, 10\), for the image",
        ),
        (v2.ToDtype(torch.float32, scale=True), r"image '.+'. It must return a uint8 .* leave out ToTensor"),
        (transforms.ToTensor(), r"augment failed on the image '.+\.(jpg|png)'. TypeError"),
        (lambda image: os._exit(3), r"exited with 3 at the image '.+\.(jpg|png)'"),
    ],
)
def test_a_transforms_fault_names_the_image(data, augment, words):
    with pytest.raises(BeamPipelineError, match=words):
        list(data.loader(framework="torch", augment=augment, processes=2))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_workers": 8}, "For what DataLoader calls num_workers, give processes="),
        ({"device": "/gpu:0"}, "such as 'cuda'"),
        ({"device": "meta", "decode_on_device": True}, "only on CUDA"),
        *([] if torch.cuda.is_available() else [({"device": "cuda"}, "PyTorch finds none")]),
    ],
)
def test_mistakes_name_their_cause(data, options, words):
    with pytest.raises(UsageError, match=words):
        data.loader(framework="torch", **options)
