"""The loader's batches. `Built.images` and `labelled.read_back` hold it to tf.data's in many other tests."""

import inspect
import random
from collections import Counter

import kit
import numpy as np
import oddities
import pytest
import tensorflow as tf
from in_memory import build
from PIL import Image

from beam_pipeline import DatasetError, UsageError
from beam_pipeline.format import records
from beam_pipeline.format.example import Example
from beam_pipeline.imaging.decoding import stored
from beam_pipeline.imaging.decoding.formats import BadImage
from beam_pipeline.reader import ImageDataset, open_dataset
from beam_pipeline.reader.request import Keywords

LABELLED = kit.ROOT / "tests/fixtures/format2_labels/dataset"


@pytest.fixture
def data(demo):
    return demo.open()


@pytest.fixture(scope="module")
def plain(demo):
    return demo.images(normalize=False)


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    counts = {"train/common": 60, "train/rare": 3, "train/usual": 12, "val/only_val": 1, "test": 2}
    built = kit.Built(
        kit.make_classes(tmp_path_factory.mktemp("in"), counts), tmp_path_factory.mktemp("skewed") / "out"
    )
    kit.put(built.input, "train/loose.png")
    build(built.input, built.output, resolution=64, buckets=2, loose_images="unlabelled", shard_mb=0.02, color="gray")
    return built


def real_paths(batches):
    return [path for batch in batches for path, weight in zip(batch["path"], batch["weight"], strict=True) if weight]


def by_path(batches):
    rows = (row for batch in batches for row in zip(batch["path"], batch["image"], batch["size"], strict=True))
    return {path: image[:height, :width] for path, image, (height, width) in rows}


def test_it_has_the_keywords_of_batches():
    ours, theirs = (inspect.signature(each).parameters for each in (ImageDataset.loader, ImageDataset.batches))
    assert list(ours)[: len(theirs)] == list(theirs)
    assert all(ours[name].default == theirs[name].default for name in theirs)
    assert all(theirs[name].default == default for name, default in Keywords._field_defaults.items())


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 20},
        {"batch_size": 20, "remainder": "pad", "mask": True},
        {"batch_size": 20, "remainder": "drop", "bucket": 1},
        {"batch_pixels": 100_000, "num_workers": 3, "worker_index": 2, "normalize": False},
        {"split": "val", "batch_size": 2, "num_workers": 8, "worker_index": 7},
        {"batch_size": 50, "output_size": (20, 30), "epochs": 2},
    ],
)
def test_an_epoch_has_the_shapes_types_and_weights_of_tf_datas(data, options):
    def described(batches):
        found = Counter()
        for batch in batches:
            arrays = {key: value for key, value in batch.items() if key != "path"}
            shapes = sorted((key, value.shape, value.dtype.name) for key, value in arrays.items())
            found[*shapes, len(batch["path"]), batch["weight"].sum()] += 1
        return found

    loader, dataset = data.loader(epoch=0, **options), data.batches(epoch=0, **options)
    assert described(loader) == described(dataset.as_numpy_iterator()) and len(loader) == len(dataset)


@pytest.mark.parametrize(("batch_size", "workers"), [(32, 1), (7, 3), (2, 100)])
def test_workers_stay_in_step_and_together_see_each_image_once(demo, data, batch_size, workers):
    options = {"num_workers": workers, "normalize": False}
    runs = [list(data.loader("train", batch_size, worker_index=index, **options)) for index in range(workers)]
    assert len({tuple(batch["image"].shape for batch in run) for run in runs}) == 1
    assert len(runs[0]) == data.steps("train", batch_size, num_workers=workers)
    expected = sorted(path for path, row in demo.rows.items() if row["split"] == "train")
    assert sorted(path for run in runs for path in real_paths(run)) == expected
    for batch in runs[-1]:
        assert [data.classes[label] for label in batch["label"]] == [path.split("/")[0] for path in batch["path"]]


def test_output_size_gives_tf_datas_pixels_to_one_level(demo, skewed):
    for built, size in ((demo, (24, 40)), (demo, (1, 1)), (skewed, (150, 70))):
        assert {
            image.shape[:2] for image in built.images_of_both_readers(output_size=size, normalize=False).values()
        } == {size}


def test_ragged_batches_are_lists_of_native_sizes(data, plain):
    batches = list(data.loader("val", 32, ragged=True))
    assert len(batches) == 3 and len({image.shape for image in batches[0]["image"]}) > 20
    for batch in batches:
        for path, image in zip(batch["path"], batch["image"], strict=True):
            np.testing.assert_allclose(image, (plain[path] - np.array(data.mean)) / data.std, atol=1e-4)


def test_supervised_batches_have_masks_and_weights(data):
    options = {"as_supervised": True, "mask": True, "class_weight": {1: 3.0}, "remainder": "pad"}
    batches, theirs = list(data.loader("val", 16, **options)), data.batches("val", 16, **options).as_numpy_iterator()
    for (image, mask), _, _ in batches:
        np.testing.assert_array_equal(mask, image.any(-1))
    weights = [np.sort(np.concatenate([batch[2] for batch in run])) for run in (batches, theirs)]
    np.testing.assert_allclose(*weights)
    assert len(next(iter(data.loader("val", as_supervised=True)))) == 2


def test_every_target_comes_through_the_processes_too():
    data = open_dataset(LABELLED)
    assert data.tags and data.values
    for key in ("label", "tags", "values", "text"):
        pairs = data.loader("val", as_supervised=True, target=key, processes=1)
        np.testing.assert_equal([target for _, target in pairs], [batch[key] for batch in data.loader("val")])


def test_records_are_parsed_as_tensorflow_parses_them():
    shard = LABELLED / kit.Built(None, LABELLED).manifest["shards"][0]["path"]
    kinds = {field: kind for kind, field in records.LISTS.items()}
    for payload in tf.data.TFRecordDataset(str(shard)).as_numpy_iterator():
        for name, feature in tf.train.Example.FromString(payload).features.feature.items():
            field = feature.WhichOneof("kind")
            found = Example(payload).values(records.Feature(name, kinds[field]))
            np.testing.assert_equal(list(found), list(getattr(feature, field).value))


def test_source_files_that_were_kept_give_tf_datas_pixels(tmp_path):
    built = kit.Built(kit.public("formats"), tmp_path / "out")
    build(built.input, built.output, shapes="2048x2048")
    data, kept = built.open(), 0
    expected = {}
    for path, record in built.records.items():
        if record["image/encoded"] == (built.input / path).read_bytes():
            expected[path] = tf.io.decode_jpeg(record["image/encoded"], 3, dct_method="INTEGER_ACCURATE").numpy()
    for batch in data.loader("train", 1, ragged=True, normalize=False, processes=0):
        if (path := batch["path"][0]) in expected:
            np.testing.assert_array_equal(batch["image"][0], expected[path], path)
            kept += 1
    assert kept == len(expected) > 60


@pytest.mark.parametrize("name", ["half.JPEG", "nearly_whole.jpg", "half.PNG", "scrambled.png"])
def test_missing_pixels_are_never_made_up(name, monkeypatch):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)  # as many training scripts do
    with pytest.raises(BadImage):
        stored.decode(oddities.bad()[name][0], "png" if "png" in name.lower() else "jpeg", (200, 300), [0] * 3, [1] * 3)


def test_augment_gets_floats_and_keeps_the_padding(data, plain):
    def mirror(image):
        assert image.dtype == np.float32
        return image[:, ::-1] + 0.75

    for batch in data.loader("val", augment=mirror, mask=True):
        assert not batch["image"][~batch["mask"]].any()
    for path, image in by_path(data.loader("val", augment=mirror)).items():
        np.testing.assert_allclose(image, (plain[path][:, ::-1] + 0.75 - data.mean) / data.std, atol=1e-4)
    for path, image in by_path(data.loader("val", augment=mirror, normalize=False)).items():
        np.testing.assert_array_equal(image, np.minimum(plain[path][:, ::-1], 254) + 1)


def test_augment_may_change_the_size_as_in_batches(data, plain):
    options = {"normalize": False, "output_size": (20, 30)}
    for path, image in by_path(data.loader("val", augment=lambda image: image[:20, :30], **options)).items():
        np.testing.assert_array_equal(image, plain[path][:20, :30])
    centres = by_path(data.loader("val", **options))
    for path, image in by_path(data.loader("val", augment=lambda image: 255 - image, **options)).items():
        assert np.abs(255 - image.astype(int) - centres[path]).max() <= 1
    for path, image in by_path(data.loader("val", augment=np.rot90, ragged=True, normalize=False)).items():
        np.testing.assert_array_equal(image, np.rot90(plain[path]))
    with pytest.raises(UsageError, match=r"must return an image of the shape .* for the image '\w+/\w+-\d+"):
        list(data.loader("val", augment=np.rot90))


def test_an_images_randomness_follows_from_seed_epoch_and_path_alone(data):
    def noise(image, seed):
        draws = np.random.default_rng(seed).random(), np.random.random(), random.random()
        return np.zeros_like(image) + 255 * np.float32(draws) + 2

    def drawn(batch_size=32, **options):
        loader = data.loader("val", batch_size, augment=noise, **{"epoch": 1, "processes": 0} | options)
        return {path: tuple(image[0, 0]) for path, image in by_path(loader).items()}

    np.random.seed(1), random.seed(1)
    first, after = drawn(), (np.random.random(), random.random())
    np.random.seed(1), random.seed(1)
    assert after == (np.random.random(), random.random())
    assert drawn(5, shuffle=True, processes=2) == first
    assert drawn(num_workers=2, worker_index=1).items() < first.items()
    every = np.array([*first.values(), *drawn(epoch=2).values(), *drawn(seed=1).values()])
    assert all(len(set(column)) > 0.95 * len(every) for column in every.T)


def test_balance_draws_classes_equally_often_and_in_time_every_image(skewed):
    data, seen = skewed.open(), set()
    options = {"balance": True, "num_workers": 2}
    loaders = [data.loader("train", 4, worker_index=index, **options) for index in range(2)]
    for _ in range(16):
        runs = [list(loader) for loader in loaders]
        assert len(runs[0]) == len(runs[1]) == len(loaders[0]) == data.steps("train", 4, **options)
        draws = Counter(real_paths(runs[0] + runs[1]))
        by_class = Counter(path.split("/")[1] for path in draws.elements())
        assert by_class == {"common": 25, "rare": 25, "usual": 25, "loose.png": 1}
        assert max(count for path, count in draws.items() if "common" in path) == 1
        seen |= draws.keys()
    assert len(seen) == data.count("train")


def test_each_draw_of_an_image_is_augmented_anew(skewed):
    loader = skewed.open().loader(balance=True, augment=lambda image: image + np.random.random())
    rows = [row for batch in loader for row in zip(batch["path"], batch["image"][:, 0, 0, 0], strict=True)]
    assert len(set(rows)) == len(rows) > len(dict(rows))


def test_a_dataset_of_the_first_release_can_be_balanced():
    data = open_dataset(kit.ROOT / "tests/fixtures/format1/dataset")
    counts = Counter(label for batch in data.loader(balance=True) for label in batch["label"])
    assert len(counts) == 3 and len(set(counts.values())) == 1 < len(set(data.class_counts()))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"framework": "jax"}, "'numpy', which JAX takes too"),
        ({"device": "cuda"}, "need framework='torch'"),
        ({"balance": "no"}, "balance must be True or False"),
        ({"framework": "torch", "decode_on_device": "no"}, "decode_on_device must be True or False"),
        ({"processes": -1}, "processes must be"),
        ({"balance": True, "class_weight": "balanced"}, "only one"),
        ({"balance": True, "split": "test"}, "'test' has no labels"),
    ],
)
def test_mistakes_name_their_cause(skewed, options, words):
    with pytest.raises(UsageError, match=words):
        skewed.open().loader(**options)


def test_damage_names_the_shard_and_the_image(small):
    data = small.open()
    path, row = min((path, row) for path, row in small.rows.items() if row["split"] == "train")
    shard, loader = small.output / row["shard"], data.loader()
    whole, middle = shard.read_bytes(), row["offset"] + row["length"] // 2
    for place, words in ((middle, f"the record of '{path}'"), (row["offset"] + 9, f"byte {row['offset']:,}")):
        shard.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        for processes in (0, 1):
            with pytest.raises(DatasetError, match=f"{shard.name}' is damaged.*{words}"):
                list(data.loader(processes=processes))
    shard.write_bytes(whole[:-1])
    with pytest.raises(DatasetError, match=f"{shard.name}.*damaged"):
        data.loader()
    shard.unlink()
    for action in (data.loader, lambda: list(loader)):
        with pytest.raises(DatasetError, match=f"{shard.name}.*missing"):
            action()


def test_a_record_that_cannot_be_decoded_is_named(small):
    path, row = min((path, row) for path, row in small.rows.items() if row["split"] == "train")
    whole = (small.output / row["shard"]).read_bytes()
    record = whole[row["offset"] :][: row["length"]]
    assert Image.open(small.input / path).format == "PNG"
    unreadable = records.frame(records.payload(record).replace(b"IDAT", b"IDA?"))
    (small.output / row["shard"]).write_bytes(whole.replace(record, unreadable))
    with pytest.raises(DatasetError, match=f"'{path}' in the shard .*{row['shard']}' cannot be decoded"):
        list(small.open().loader(processes=1))


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: lines[:-1],
        lambda lines: [lines[0], *lines[:-1]],
        lambda lines: [lines[1], lines[0], *lines[2:]],
        lambda lines: [b"\xff\0 x", *lines[1:]],
        lambda lines: [],
    ],
)
def test_a_damaged_index_loses_no_image_unseen(small, damage):
    index = small.output / f"{max(small.manifest['shards'], key=lambda shard: shard['count'])['path']}.idx"
    index.write_bytes(b"\n".join(damage(index.read_bytes().splitlines())))
    with pytest.raises(DatasetError, match=f"{index.name}.*damaged"):
        list(small.open().loader())
