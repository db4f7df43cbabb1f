"""`data.examples` in a plain DataLoader. The loader, which is held to tf.data elsewhere, says what is right."""

import pickle
import random
import shutil

import numpy as np
import pytest
import torch
from running import ROOT, example
from torch.utils.data import DataLoader, default_collate
from torchvision.transforms import v2

from beam_pipeline import DatasetError, UsageError
from beam_pipeline.reader import open_dataset

PAGE = "docs/examples.md"
AS_FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


def assert_the_loaders_batches(data, split, wrapping=None, **keywords):
    examples = data.examples(split)
    sampler = examples.batch_sampler(**keywords)
    batches = DataLoader(examples, batch_sampler=sampler, collate_fn=examples.collate, **wrapping or {})
    loader = data.loader(split, framework="torch", **keywords)
    assert len(batches) == len(loader)
    for _ in range(2):
        for batch, expected in zip(batches, loader, strict=True):
            assert batch.keys() == expected.keys()
            for key, value in expected.items():
                if isinstance(value, list):
                    assert batch[key] == value
                else:
                    torch.testing.assert_close(batch[key], value, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_make_the_loaders_batches_in_each_epoch(data, context):
    wrapping = {"num_workers": 2, "multiprocessing_context": context, "persistent_workers": True}
    assert_the_loaders_batches(data, "train", wrapping, batch_size=20)


@pytest.mark.parametrize(
    ("split", "keywords"),
    [
        ("train", {"batch_pixels": 200_000, "epoch": 2, "seed": 7, "start_step": 3}),
        ("train", {"balance": True, "remainder": "pad"}),
        ("train", {"num_workers": 5, "worker_index": 0}),
        ("val", {"num_workers": 5, "worker_index": 4}),
    ],
)
def test_the_sampler_takes_the_loaders_keywords(data, split, keywords):
    assert_the_loaders_batches(data, split, **keywords)


def test_every_kind_of_dataset_gives_the_loaders_batches(grey):
    for folder in (grey, *(ROOT / f"tests/fixtures/{name}/dataset" for name in ("format1", "format2_labels"))):
        assert_the_loaders_batches(open_dataset(folder), "train", batch_size=8)


def test_it_is_a_sequence_of_unpadded_images_that_finds_a_path(data, grey):
    examples = data.examples("val")
    stored = {batch["path"][0]: batch for batch in data.loader("val", 1, ragged=True, normalize=False)}
    assert len(examples) == len(stored) == len(list(examples))
    for position, item in enumerate(pickle.loads(pickle.dumps(examples))):
        expected = stored[item["path"]]
        np.testing.assert_array_equal(item["image"], expected["image"][0])
        assert item.keys() == expected.keys() and examples.index(item["path"]) == position
        assert type(item["label"]) is int and item["label"] == expected["label"][0]
    assert examples[-1]["path"] == examples[np.int64(len(stored) - 1)]["path"] and len(random.sample(examples, 2)) == 2
    assert (examples[0]["image"].mode, open_dataset(grey).examples()[0]["image"].mode) == ("RGB", "L")
    with pytest.raises(IndexError):
        examples[len(stored)]
    with pytest.raises(UsageError, match=r"'val' has no image 'nowhere\.jpg'"):
        examples.index("nowhere.jpg")
    odd = open_dataset(ROOT / "tests/fixtures/format1/names").examples()
    assert all(odd[odd.index(item["path"])]["path"] == item["path"] for item in odd)


def test_collate_pads_any_mix_to_the_sides_of_its_buckets(data):
    examples = data.examples("val", v2.RandomHorizontalFlip(0))
    alone = {batch["path"][0]: batch["image"][0] for batch in data.loader("val", 1, framework="torch")}
    for batch in DataLoader(examples, 7, True, collate_fn=examples.collate):
        own = [alone[path] for path in batch["path"]]
        assert list(batch["image"].shape[1:]) == np.max([image.shape for image in own], 0).tolist()
        for image, expected in zip(batch["image"], own, strict=True):
            assert torch.equal(image[:, : expected.shape[1], : expected.shape[2]], expected)
            assert image.count_nonzero() == expected.count_nonzero()


@pytest.mark.parametrize("form", [lambda image: image, np.array, v2.PILToTensor()])
def test_bytes_are_normalized_once_and_floats_are_left_alone(data, form):
    crop, normalize = v2.CenterCrop(30), v2.Normalize(np.divide(data.mean, 255), np.divide(data.std, 255))
    finished = data.examples("val", v2.Compose([crop, *AS_FLOATS, normalize]))[:]
    examples = data.examples("val", lambda image: form(crop(image)))
    expected = default_collate(finished)
    assert torch.equal(examples.collate(finished)["image"], expected["image"]) and (expected["size"] == 30).all()
    torch.testing.assert_close(examples.collate(examples[:])["image"], expected["image"], rtol=0, atol=1e-4)


def test_floats_of_one_size_are_not_padded_though_it_is_the_stored_one(data):
    position, item = next(pair for pair in enumerate(data.examples()) if tuple(pair[1]["size"]) not in data.buckets)
    examples = data.examples("train", v2.Compose([v2.Resize(item["size"].tolist()), *AS_FLOATS]))
    assert list(examples.collate([examples[position]])["image"].shape[2:]) == item["size"].tolist()


def test_a_transform_that_asks_for_a_seed_gets_a_new_one_in_each_worker_and_epoch(data):
    batches = DataLoader(data.examples("val", lambda image, seed: seed), 9, num_workers=2)
    seeds = [tuple(seed) for _ in range(2) for batch in batches for seed in batch["image"].tolist()]
    assert len(set(seeds)) == 2 * data.count("val")


@pytest.mark.parametrize("workers", [0, 4])
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_one_ranks_look_leaves_the_ranks_agreed_though_its_workers_read_the_whole_epoch(data, workers):
    samplers = [data.examples().batch_sampler(64, num_workers=2, worker_index=rank) for rank in (0, 1)]
    ranks = [DataLoader(range(data.count("train")), batch_sampler=each, num_workers=workers) for each in samplers]
    epochs = []
    for _ in range(2):
        next(iter(ranks[0]))
        epochs.append(torch.cat([batch for rank in ranks for batch in rank]).tolist())
        assert len(set(epochs[-1])) == data.count("train")
    assert epochs[0] != epochs[1]


def test_a_new_sampler_has_a_new_order_until_an_epoch_is_set(data):
    examples = data.examples()
    first, second = (list(examples.batch_sampler()) for _ in range(2))
    (sampler := examples.batch_sampler()).set_epoch(1)
    assert first != second == list(sampler) == list(sampler)
    examples.set_epoch(0)
    assert list(sampler) == first


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        ([v2.CenterCrop(8)], "transform must be one function"),
        (lambda image: {}["colour"], r"transform failed on the image '\w+/.+'. KeyError"),
        (lambda image: [image, image], "found list"),
        (lambda image: image.convert("HSV"), "found HSV with 3"),
        (v2.Grayscale(), "the dataset's 3 channels"),
    ],
)
def test_mistakes_name_their_cause(data, transform, words):
    with pytest.raises(UsageError, match=words):
        data.examples().collate(data.examples("val", transform)[:2])


def test_damage_reaches_the_caller_from_a_worker_by_name(demo, tmp_path):
    examples = open_dataset(shutil.copytree(demo, tmp_path / "out")).examples("val")
    shard = min((tmp_path / "out/shards").glob("val-*.tfrecord"))
    shard.write_bytes(shard.read_bytes()[:-2] + b"??")
    with pytest.raises(DatasetError, match=f"{shard.name}' is damaged.*the record of"):
        list(DataLoader(examples, 8, collate_fn=examples.collate, num_workers=1))


def test_the_first_example_and_timms_run(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo, "out")
    exec(example(PAGE, "open_dataset"), names := {})
    assert tuple(names["images"].shape[2:]) in names["data"].buckets
    exec(example(PAGE, "timm"), names)
    assert (names["batch"]["image"].shape, names["batch"]["label"].dtype) == ((32, 3, 224, 224), torch.int64)
