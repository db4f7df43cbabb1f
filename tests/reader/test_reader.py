import inspect
import itertools
import json
import re
from collections import Counter

import keras
import kit
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st
from in_memory import build

from beam_pipeline import DatasetError, UsageError
from beam_pipeline.format.manifest import Shard
from beam_pipeline.reader import open_dataset
from beam_pipeline.reader.schedule import Schedule
from beam_pipeline.reader.tfdata.order import lanes_of, mixed_order


@pytest.fixture(scope="module")
def data(demo):
    return demo.open()


@pytest.fixture(scope="module")
def plain(demo):
    return demo.images(normalize=False)


def real_paths(batch):
    return [path.decode() for path in batch["path"][batch["weight"] > 0]]


def order(dataset):
    return [real_paths(batch) for batch in dataset.as_numpy_iterator()]


def paths_of(demo, split):
    return sorted(path for path, row in demo.rows.items() if row["split"] == split)


def pooled_model(**options):
    layers = [keras.layers.Conv2D(8, 3, 2, activation="relu"), keras.layers.GlobalMaxPool2D(), keras.layers.Dense(3)]
    model = keras.Sequential([keras.Input((None, None, 3)), *layers])
    model.compile(keras.optimizers.Adam(0.02), keras.losses.SparseCategoricalCrossentropy(from_logits=True), **options)
    return model


@pytest.mark.parametrize("remainder", ["short", "pad", "drop"])
def test_an_epoch_has_its_stated_length_and_each_image_once(demo, data, remainder):
    dataset = data.batches("train", 20, remainder=remainder)
    batches = list(dataset.as_numpy_iterator())
    assert len(batches) == len(dataset) == data.steps("train", 20, remainder=remainder)
    seen = sorted(path for batch in batches for path in real_paths(batch))
    if remainder == "drop":
        assert len(set(seen)) == len(seen) == sum(data.count("train", bucket) // 20 * 20 for bucket in range(4))
    else:
        assert seen == paths_of(demo, "train")
    assert {batch["image"].shape[1:3] for batch in batches} == set(data.buckets)
    assert dataset.element_spec["image"].shape.as_list() == [None if remainder == "short" else 20, None, None, 3]
    assert all(set(batch["path"]) == set(batch["path"][batch["weight"] > 0]) for batch in batches)
    assert set(batches[0]["label"]) == {0, 1, 2}


@given(st.lists(st.integers(1, 500), min_size=1, max_size=5), st.integers(1, 40), st.integers(1, 70))
@settings(max_examples=300)
def test_every_workers_share_fits_the_common_steps(counts, batch_size, workers):
    schedule = Schedule(tuple(counts), batch_size, workers, "pad")
    for group, (count, steps) in enumerate(zip(counts, schedule.steps, strict=True)):
        shares = [range(*schedule.share(group, worker)) for worker in range(workers)]
        assert [position for share in shares for position in share] == list(range(count))
        assert all((steps - 1) * batch_size <= len(share) <= steps * batch_size for share in shares)
        assert max(map(len, shares)) > (steps - 1) * batch_size


@given(st.lists(st.integers(0, 9000), min_size=1, max_size=6), st.integers(0, 99))
@settings(max_examples=10)
def test_the_mix_is_exact_and_even(counts, seed):
    picks = mixed_order(tf.constant(counts, tf.int64), tf.constant([seed, 0], tf.int64)).batch(10**6)
    picks = np.concatenate([np.zeros(0, int), *picks.as_numpy_iterator()])
    assert np.bincount(picks, minlength=len(counts)).tolist() == counts
    for part in np.array_split(picks, 4):
        assert np.abs(np.bincount(part, minlength=len(counts)) - np.array(counts) / 4).max() <= 8


def test_a_late_arrival_has_a_lane_of_its_own_among_many_shards():
    def lanes(versions):
        return lanes_of([Shard("", "train", (1, 1), 1, 1, "", "", since) for since in versions], 16)

    found = lanes([1] * 1000 + [2])
    assert found.count(found[-1]) == 1 and set(found) == set(range(max(found) + 1)) and 8 < max(found) < 16
    assert set(lanes(range(100))) == set(range(16))


@given(st.integers(1, 30), st.integers(2, 4))
@example(7, 3)
@settings(max_examples=1)
def test_workers_stay_in_step_and_share_the_images(demo, data, batch_size, workers):
    options = {"epoch": 1, "num_workers": workers, "normalize": False}
    runs = [
        list(data.batches("train", batch_size, worker_index=n, **options).as_numpy_iterator()) for n in range(workers)
    ]
    assert len(runs[0]) == data.steps("train", batch_size, num_workers=workers)
    assert all([batch["image"].shape for batch in run] == [batch["image"].shape for batch in runs[0]] for run in runs)
    assert sorted(path for run in runs for batch in run for path in real_paths(batch)) == paths_of(demo, "train")


def test_a_worker_meets_new_images_in_each_epoch_where_a_bucket_is_one_shard(demo, tmp_path):
    built = kit.Built(demo.input, tmp_path / "out")
    build(built.input, built.output, resolution=128)
    data = built.open()
    assert len(built.manifest["shards"]) == len(data.buckets)
    for worker in (0, 5):
        batches = order(data.batches("train", 64, epoch=0, epochs=6, num_workers=8, worker_index=worker))
        epochs = [set().union(*part) for part in np.array_split(np.array(list(map(frozenset, batches))), 6)]
        overlaps = [len(first & second) / len(first) for first, second in itertools.combinations(epochs, 2)]
        assert 0.09 < np.mean(overlaps) < 0.16


def test_more_workers_than_images(small):
    data = small.open()
    runs = [order(data.batches("val", 2, num_workers=7, worker_index=index)) for index in range(7)]
    assert {len(run) for run in runs} == {1}
    assert sorted(path for run in runs for batch in run for path in batch) == paths_of(small, "val")


@pytest.mark.parametrize(
    ("reader", "split", "workers"),
    [
        ("batches", "train", 3),
        ("batches", "val", 5),
        ("loader", "train", 5),
        ("loader", "val", 5),
        ("loader", "val", 2),
    ],
)
def test_last_steps_are_short_so_that_few_rows_repeat(demo, data, reader, split, workers):
    def run(index, **more):
        made = getattr(data, reader)(split, 8, epoch=0, num_workers=workers, worker_index=index, **more)
        return list(made if reader == "loader" else made.as_numpy_iterator())

    runs = list(map(run, range(workers)))
    assert len({tuple(len(batch["path"]) for batch in run) for run in runs}) == 1
    assert len(runs[0]) == data.steps(split, 8, num_workers=workers)
    rows = [
        (path, weight, batch["image"].shape[1:3])
        for batch in itertools.chain(*runs)
        for path, weight in zip(np.array(batch["path"], bytes).astype(str), batch["weight"], strict=True)
    ]
    assert sorted(path for path, weight, _ in rows if weight) == paths_of(demo, split)
    table = demo.rows
    assert all(shape == data.buckets[table[path]["bucket"]] for path, _, shape in rows)
    repeats = Counter(shape for _, weight, shape in rows if not weight)
    assert max(repeats.values(), default=0) < workers
    assert split == "train" or len(rows) == -(-data.count(split) // workers) * workers
    np.testing.assert_equal(run(1, start_step=len(runs[1]) - 1), runs[1][-1:])


def test_only_what_a_worker_yields_is_decoded(data):
    decoded = []

    def counting(image):
        return tf.numpy_function(lambda pixels: decoded.append(1) or pixels, [image], tf.float32)

    options = {"epoch": 0, "num_workers": 2, "worker_index": 1, "start_step": 5, "augment": counting}
    assert sum(len(batch["path"]) for batch in data.batches("train", 8, **options)) == len(decoded) > 0


def test_orders_depend_on_seed_and_epoch_alone(data):
    first = order(dataset := data.batches("train", 16, epoch=3, seed=5))
    next(iter(dataset))
    assert order(dataset) == first
    tf.random.set_seed(99)
    chained = data.batches("train", 16, epoch=3, seed=5, epochs=2, start_step=7)
    following = order(data.batches("train", 16, epoch=4, seed=5))
    assert order(chained) == first[7:] + following and len(chained) == 2 * len(first) - 7
    assert following != first != order(data.batches("train", 16, epoch=3, seed=6))
    free, fixed = data.batches("train", 16), data.batches("val", 16)
    assert order(free) != order(free) and order(fixed) == order(fixed)


def test_decoding_keeps_to_the_cores_of_the_container(data, monkeypatch):
    def parallel_calls(cores):
        monkeypatch.setattr("beam_pipeline.machine.cores", lambda: cores)
        dataset = data.batches("val")
        while not hasattr(dataset, "_cycle_length"):
            (dataset,) = dataset._inputs()
        return int(dataset._cycle_length)

    monkeypatch.setattr("os.cpu_count", lambda: 96)
    assert (parallel_calls(2), parallel_calls(9)) == (1, 4)


@pytest.mark.usefixtures("repeatable_training")
def test_keras_learns_the_demo_on_several_shapes(data):
    model = pooled_model(metrics=["accuracy"])
    model.fit(data.batches("train", 16, epoch=0, as_supervised=True), epochs=4, verbose=0)
    assert model.evaluate(data.batches("val", 16, as_supervised=True), verbose=0)[1] > 0.8


def test_filler_rows_change_neither_loss_nor_metrics(data):
    model = pooled_model(weighted_metrics=["accuracy", keras.metrics.SparseCategoricalCrossentropy(from_logits=True)])
    real, padded = (data.batches("val", 16, remainder=remainder, as_supervised=True) for remainder in ("short", "pad"))
    assert (len(real.element_spec), len(padded.element_spec)) == (2, 3)
    np.testing.assert_allclose(model.evaluate(padded, verbose=0), model.evaluate(real, verbose=0), rtol=1e-4)


def test_class_weights_and_masks(data):
    dataset = data.batches("val", 16, as_supervised=True, mask=True, class_weight={1: 3.0})
    for (image, mask), label, weight in dataset.as_numpy_iterator():
        np.testing.assert_array_equal(weight, np.where(label == 1, 3, 1))
        np.testing.assert_array_equal(mask, image.any(-1))


def test_balanced_weights_give_each_class_that_has_images_the_same_total(tmp_path):
    built = kit.Built(kit.make_classes(tmp_path / "in", {"train/a": 6, "train/b": 2, "val/c": 1}), tmp_path / "out")
    kit.put(built.input, "train/loose.png")
    build(built.input, built.output, loose_images="unlabelled")
    data = built.open()
    assert (data.class_counts("train"), data.class_counts("val")) == ([6, 2, 0], [0, 0, 1])
    batches = data.batches("train", as_supervised=True, class_weight="balanced").unbatch().as_numpy_iterator()
    assert {label: weight for _, label, weight in batches} == pytest.approx({-1: 1, 0: 8 / (2 * 6), 1: 8 / (2 * 2)})
    with pytest.raises(UsageError, match="no split 'test'"):
        data.class_counts("test")


@pytest.mark.parametrize(("remainder", "workers"), [("short", 1), ("short", 3), ("drop", 1)])
def test_batches_of_a_number_of_pixels(demo, data, remainder, workers):
    options = {"batch_pixels": 100_000, "remainder": remainder, "num_workers": workers}
    datasets = [data.batches("train", epoch=2, worker_index=index, **options) for index in range(workers)]
    runs = [list(dataset.as_numpy_iterator()) for dataset in datasets]
    assert len(runs[0]) == len(datasets[0]) == data.steps("train", **options)
    shapes = [[batch["image"].shape[:3] for batch in run] for run in runs]
    assert shapes == shapes[:1] * workers
    full = {(100_000 // (height * width), height, width) for height, width in data.buckets}
    short = [shape for shape in shapes[0] if shape not in full]
    assert len({size for size, *_ in full}) > 2 and full <= set(shapes[0])
    assert len({shape[1:] for shape in short}) == len(short) and bool(short) == (remainder == "short")
    seen = sorted(path for run in runs for batch in run for path in real_paths(batch))
    assert len(set(seen)) == len(seen) and (seen == paths_of(demo, "train")) == (remainder != "drop")
    resumed = data.batches("train", epoch=2, start_step=5, worker_index=workers - 1, **options)
    assert order(resumed) == list(map(real_paths, runs[-1][5:]))


def test_a_batch_has_an_image_however_few_its_pixels(data):
    assert data.steps("val", batch_pixels=1) == data.count("val")
    batches = data.batches("val", batch_pixels=1000, output_size=(10, 20), remainder="pad")
    assert batches.element_spec["image"].shape == (5, 10, 20, 3)


def test_a_compiled_step_sees_one_shape_a_bucket(data):
    step = tf.function(lambda image, size: tf.reduce_sum(data.normalize(image, size)), jit_compile=True)
    for batch in data.batches("train", 50, remainder="pad", normalize=False):
        step(batch["image"], batch["size"])
    assert step.experimental_get_tracing_count() == len(data.buckets)
    spec = data.batches("train", 8, bucket=2, remainder="pad", mask=True).element_spec
    assert spec["image"].shape == (8, *data.buckets[2], 3) and all(
        item.shape.is_fully_defined() for item in spec.values()
    )


def test_augment_keeps_shapes_and_padding(demo, data, plain):
    def mirror(image):
        return tf.py_function(lambda pixels: pixels[:, ::-1] + 1, [image], tf.float32)

    assert data.batches("val", 4, bucket=0, augment=mirror).element_spec["image"].shape[1:] == (*data.buckets[0], 3)
    for path, image in demo.images("batches", augment=mirror).items():
        np.testing.assert_allclose(image, (plain[path][:, ::-1] + 1.0 - data.mean) / data.std, atol=1e-4)
    with pytest.raises(UsageError, match="augment must return an image of the shape"):
        data.batches("val", augment=tf.image.rgb_to_grayscale)
    with pytest.raises(tf.errors.InvalidArgumentError, match="augment must return an image of the shape"):
        list(data.batches("val", augment=tf.image.rot90))


def test_ragged_batches_hold_native_sizes(data, plain):
    dataset = data.batches("train", 32, ragged=True, normalize=False, remainder="pad")
    assert dataset.element_spec["image"].shape.as_list() == [32, None, None, 3]
    assert len(dataset) == data.steps("train", 32, ragged=True) == 9
    batch = next(iter(dataset))
    assert np.ptp(batch["size"][:, 0]) > 30
    for image, floats, path in zip(batch["image"], data.normalize(batch["image"]), batch["path"].numpy(), strict=True):
        np.testing.assert_array_equal(image.to_tensor(), plain[path.decode()])
        np.testing.assert_allclose(
            floats.to_tensor(), (plain[path.decode()] - np.array(data.mean)) / data.std, atol=1e-4
        )


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.bfloat16])
def test_normalizing_later_gives_the_same_floats(data, dtype):
    raw, floats = (next(iter(data.batches("val", normalize=flag))) for flag in (False, True))
    assert raw["image"].dtype == tf.uint8
    assert tf.reduce_all(data.normalize(raw["image"], raw["size"], dtype) == tf.cast(floats["image"], dtype))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"split": "dev"}, "no split 'dev'. It has 'train', 'val'"),
        ({"batch_size": 1000, "remainder": "drop"}, "would leave no batch"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"num_workers": 2, "worker_index": 0}, "Give epoch="),
        ({"num_workers": 4, "epoch": 0}, "For what DataLoader calls num_workers, give processes="),
        ({"num_workers": 4, "split": "val"}, "needs worker_index"),
        ({"normalize": "imagenet"}, "normalize must be True or False; found 'imagenet'.*--normalize imagenet"),
        ({"class_weight": [1, 2, 3]}, "must be 'balanced' or a dict"),
        ({"class_weight": {0: "2"}}, "must be a number"),
        ({"start_step": 1}, "Give epoch="),
        ({"epoch": 0, "start_step": 999}, "start_step must be"),
        ({"epoch": 0, "num_workers": 2, "worker_index": 2}, "worker_index must be"),
        ({"bucket": 9}, "bucket must be"),
        ({"class_weight": {7: 1}}, "class_weight"),
        ({"class_weight": "even"}, "must be 'balanced' or a dict"),
        ({"batch_size": 32, "batch_pixels": 10**6}, "one or the other"),
        ({"batch_pixels": 0}, "batch_pixels must be"),
        ({"batch_pixels": 10**6, "ragged": True}, "no shape to count"),
        ({"output_size": 224}, r"must be \(height, width\)"),
        ({"output_size": (224, 0)}, "output_size's width must be"),
        ({"output_size": (8, 8), "ragged": True}, "not both"),
        ({"augment": tf.image.stateless_random_brightness}, "needs 3 arguments"),
        ({"augment": [tf.image.rot90]}, "one function of an image; found list"),
    ],
)
def test_mistakes_name_their_cause(data, options, words):
    with pytest.raises(UsageError, match=words) as raised:
        data.batches(**options)
    if options != {"num_workers": 2, "worker_index": 0}:  # a loader needs no epoch
        with pytest.raises(UsageError, match=re.escape(str(raised.value))):
            data.loader(**options)


@pytest.mark.parametrize("member", ["batches", "loader", "steps", "distribute", "preprocess", "export"])
def test_no_keyword_takes_a_word_or_a_fraction_for_something_else(data, member, tmp_path):
    leading = {
        "distribute": (tf.distribute.get_strategy(), "val", 8),
        "preprocess": (b"",),
        "export": (None, tmp_path / "served"),
    }.get(member, ("val",))
    parameters = inspect.signature(getattr(data, "batches" if member == "distribute" else member)).parameters
    for name in list(parameters)[2 if member == "distribute" else len(leading) :]:
        for value in (0.5,) if name == "device" else ("False", 0.5):
            with pytest.raises(UsageError, match=name):
                getattr(data, member)(*leading, **{name: value})


def test_words_are_no_switches_of_a_build_and_switches_no_folders(small):
    for name in ("rebuild", "allow_removals", "break_lease", "wait"):
        with pytest.raises(UsageError, match=f"{name} must be True or False"):
            build(small.input, small.output, **{name: "False"})
    with pytest.raises(UsageError, match="cache must name a folder"):
        small.open(cache=True)


def test_a_split_without_labels_is_refused_for_supervised_training(tmp_path):
    built = kit.Built(kit.make_classes(tmp_path / "in", {"train/a": 2, "train/b": 2, "test": 3}), tmp_path / "out")
    build(built.input, built.output)
    data = built.open()
    with pytest.raises(UsageError, match="'test' has no labels"):
        data.batches("test", as_supervised=True)
    with pytest.raises(UsageError, match="'test' has no labels"):
        data.distribute(tf.distribute.get_strategy(), "test", 2, as_supervised=True)
    assert len(pooled_model().predict(data.batches("test").map(lambda batch: batch["image"]), verbose=0)) == 3
    assert {label for _, labels in data.batches("train", as_supervised=True) for label in labels.numpy()} == {0, 1}


def test_damage_names_the_shard(small):
    data = small.open()
    shard = next(small.output / shard["path"] for shard in small.manifest["shards"] if shard["split"] == "train")
    whole, dataset = shard.read_bytes(), data.batches("train")
    shard.write_bytes(whole[:-100] + bytes(100))
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{shard.name}.*damaged"):
        list(dataset)
    shard.write_bytes(whole[:-1])
    with pytest.raises(DatasetError, match=f"{shard.name}.*damaged"):
        data.batches("train")
    shard.unlink()
    with pytest.raises(DatasetError, match=f"{shard.name}.*missing"):
        data.batches("train")
    with pytest.raises(tf.errors.NotFoundError, match=shard.name):
        list(dataset)


def test_what_cannot_be_opened_says_why(small):
    manifest = small.manifest
    (small.output / "manifest.json").write_text(json.dumps(manifest | {"a_later_key": 1}))
    assert small.open().count("train") == 18
    (small.output / "manifest.json").write_text(json.dumps({"format": 4}))
    for path, version, words in (
        (small.output, None, "format 4.*Upgrade"),
        (small.output, 7, "no version 7"),
        (small.input, None, "no dataset"),
    ):
        with pytest.raises(DatasetError, match=words):
            open_dataset(path, version)
    with pytest.raises(UsageError, match="A folder is a path, gs://"):
        open_dataset(f"hdfs://{small.output}")


def test_a_class_that_arrives_later_is_spread_through_the_epoch(tmp_path):
    built = kit.Built(kit.make_classes(tmp_path / "in", {"old": 300}), tmp_path / "out")
    build(built.input, built.output, shapes="48x48", shard_mb=0.012)
    build(kit.make_classes(built.input, {"new": 40}), built.output)
    assert len(built.manifest["shards"]) > 40
    dataset = built.open().batches("train", 85, epoch=0, shuffle_bytes=1)
    assert all(7 <= Counter(batch["label"])[1] <= 13 for batch in dataset.as_numpy_iterator())
