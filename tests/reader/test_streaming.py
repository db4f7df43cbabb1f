"""Reading from a store, with no cache or a bounded one. test_object_stores.py does so from real servers."""

import contextlib
import errno
import fcntl
import functools
import itertools
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections import Counter

import keras
import kit
import numpy as np
import planned_epochs
import pytest
import read_only_store
import tensorflow as tf
from in_memory import build

from beam_pipeline import DatasetError, StorageError, UsageError
from beam_pipeline.reader import open_dataset
from beam_pipeline.reader.storage import fetched, read_ahead

WINDOW = {"shuffle_bytes": 400_000}
SCHEMES_AND_READERS = [("s3", "loader"), ("gs", "loader"), ("s3", "batches"), ("gs", "batches")]


class Unchanging(kit.Built):
    rows = functools.cached_property(kit.Built.rows.fget)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """600 images of 5 kB, of which one class arrived in a second build."""
    folder = tmp_path_factory.mktemp("streamed")
    built = Unchanging(kit.make_classes(folder / "in", {"cat": 200, "dog": 200}), folder / "out")
    build(built.input, built.output, shapes="32x48,48x32,40x40", encoding="raw", shard_mb=0.3)
    build(kit.make_classes(built.input, {"owl": 200}), built.output)
    return built


@pytest.fixture
def store(built, monkeypatch):
    with read_only_store.serving(built.output.parent, monkeypatch) as store:
        store.total = sum(shard["bytes"] for shard in built.manifest["shards"])
        yield store


def read(data, reader="loader", size=16, **options):
    options = WINDOW | options
    return (
        data.loader("train", size, **options)
        if reader == "loader"
        else data.batches("train", size, **options).as_numpy_iterator()
    )


def paths(batches):
    return [kit.as_text(path) for it in batches for path in np.array(it["path"])[it["weight"] > 0].tolist()]


def disk_use(folder):
    use = 0
    for root, _, files in os.walk(folder):
        for path in (root, *(f"{root}/{name}" for name in files)):
            use += os.stat(path).st_blocks * 512 if os.path.exists(path) else 0
    return use


@pytest.mark.parametrize(("scheme", "reader"), SCHEMES_AND_READERS)
def test_the_ranks_together_get_every_image_and_download_each_byte_once(built, store, scheme, reader):
    data, expected = open_dataset(f"{scheme}://bucket/out"), built.images(normalize=False)
    ranks = [list(read(data, reader, epoch=1, num_workers=3, worker_index=rank, normalize=False)) for rank in range(3)]
    batches = list(itertools.chain(*ranks))
    assert sorted(paths(batches)) == sorted(expected) and set(map(len, ranks)) == {
        data.steps("train", 16, num_workers=3)
    }
    for batch in batches:
        for path, image, (height, width) in zip(batch["path"], batch["image"], batch["size"], strict=True):
            np.testing.assert_array_equal(image[:height, :width], expected[kit.as_text(path)])
    assert store.total <= store.shard_bytes() < 1.01 * store.total


def test_a_large_window_takes_few_requests_and_processes_get_the_same_batches(store):
    data = open_dataset("s3://bucket/out")
    expected = list(data.loader("train", 4, epoch=0, processes=0))
    assert len(store.sent) < 50
    np.testing.assert_equal(list(data.loader("train", 4, epoch=0, processes=2)), expected)
    tiny = {"epoch": 0, "output_size": (2, 2), "normalize": False}  # the records do not fit where the pixels go
    np.testing.assert_equal(*(list(data.loader("train", 32, processes=count, **tiny)) for count in (0, 1)))


@pytest.mark.parametrize("processes", [0, 2])
def test_the_first_batch_waits_for_its_own_records_alone(built, store, processes):
    data = open_dataset("s3://bucket/out")
    first = next(iter(read(data, epoch=0, processes=0)))["path"]
    time.sleep(0.3)
    assert store.shard_bytes() < store.total / 4
    own, may_go_on = {built.rows[path]["shard"] for path in first}, threading.Event()
    store.fault = lambda key: not (key.removeprefix("out/").removesuffix(".idx") in own or may_go_on.wait(20)) and None
    started = time.monotonic()
    assert next(iter(read(data, epoch=0, processes=processes)))["path"] == first and time.monotonic() - started < 15
    may_go_on.set()


def test_every_member_works_on_a_stream(built, store):
    data, local = open_dataset("gs://bucket/out"), built.open()
    assert data.table().equals(local.table()) and data.folds(3)[1].table().equals(local.folds(3)[1].table())
    chosen = sorted(built.rows)[::3][:150]
    store.sent.clear()
    assert sorted(paths(read(part := data.select(chosen)))) == chosen
    assert store.shard_bytes() == sum(built.rows[path]["length"] for path in chosen)
    assert set(Counter(path[:3] for path in paths(read(part, balance=True))).values()) == {50}
    assert np.array_equal(data.examples()[7]["image"], local.examples()[7]["image"]) and data.examples()[:0] == []
    assert paths(read(data, shuffle=False)) == paths(read(local, shuffle=False))


def test_folds_download_the_table_once(built, store):
    data, parts = open_dataset("s3://bucket/out"), [f"out/{shard['table']}" for shard in built.manifest["shards"]]
    assert len(data.folds(3)) == 3 and len(data.folds(4, seed=1)) == 4
    assert sorted(key for key, *_ in store.sent if key.endswith(".parquet")) == sorted(parts)


def test_keras_fits_on_a_stream(store):
    layers = [keras.Input((None, None, 3)), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, "softmax")]
    (model := keras.Sequential(layers)).compile("sgd", "sparse_categorical_crossentropy")
    data = open_dataset("s3://bucket/out")
    model.fit(data.batches("train", 64, as_supervised=True), epochs=2, verbose=0, shuffle=False)
    assert int(model.optimizer.iterations) == 2 * data.steps("train", 64)
    replicated = data.distribute(strategy := tf.distribute.MirroredStrategy(["/cpu:0"]), "train", 64)
    assert sum(len(strategy.gather(batch["label"], 0)) for batch in replicated) == 600
    assert sum(len(batch["image"]) for batch in data.batches("train", 64, device="/cpu:0")) == 600


def test_classes_from_separate_builds_are_mixed_through_the_epoch_and_each_epoch_differs():
    shards = [planned_epochs.shard(4000, since) for since in (1, 1, 2, 2, 3, 3, 4, 4)]
    first, second = (planned_epochs.steps_of([shards], 64, is_streamed=True, epoch=epoch) for epoch in (0, 1))
    counts = np.array([np.bincount(step.draws // 8000, minlength=4) for step in first])
    assert counts.min() > 2 and counts.std() < 1.1 * np.sqrt(64 * 0.25 * 0.75)  # as in a true shuffle
    places = [np.argsort(np.concatenate([step.draws for step in steps])) for steps in (first, second)]
    assert abs(np.corrcoef(*places)[0, 1]) < 0.1


def test_the_repeats_of_an_image_are_spread_over_the_epoch(built, store):
    part = open_dataset("s3://bucket/out").select([*built.rows, *["cat/000.png"] * 40])
    order = np.array(paths(read(part, epoch=0)))
    assert np.histogram(np.flatnonzero(order == "cat/000.png"), 3, (0, len(order)))[0].min() > 4


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_resets_stalls_errors_and_flipped_bits_are_retried(built, store, scheme, monkeypatch):
    monkeypatch.setattr(fetched, "STALL_SECONDS", 0.5)
    cut_off = 206, {"Content-Length": 99_999, "Connection": "close"}, b"x"
    faults, flips = [None, cut_off, (503, {}, b""), "stall", "reset", (500, {}, b"")] * 3, [None] * 2

    def fault(key):
        if (kind := faults.pop() if faults else None) == "reset":
            raise ConnectionResetError
        return time.sleep(1) if kind == "stall" else kind

    store.fault = fault
    data = open_dataset(f"{scheme}://bucket/out")
    assert sorted(paths(read(data))) == sorted(built.rows) and not faults
    store.damage = lambda key, data: data[::-1] if flips and key.endswith(".tfrecord") and not flips.pop() else data
    assert sorted(paths(read(data))) == sorted(built.rows) and not flips


@pytest.mark.parametrize(("scheme", "reader"), SCHEMES_AND_READERS)
def test_a_store_that_stays_away_is_a_storage_error(store, scheme, reader, monkeypatch):
    for name in ("STALL_SECONDS", "PATIENCE_SECONDS", "OPENING_SECONDS"):
        monkeypatch.setattr(fetched, name, 0.4)
    batches = iter(read(open_dataset(f"{scheme}://bucket/out"), reader, shuffle_bytes=100_000))
    next(batches)
    store.fault = (lambda key: (503, {}, b"")) if reader == "batches" else (lambda key: time.sleep(2))
    with pytest.raises(StorageError, match=f"Could not read '{scheme}://bucket/out/shards/"):
        list(batches)
    with pytest.raises(StorageError, match=r"manifest\.json"):
        open_dataset(f"{scheme}://bucket/out")


@pytest.mark.parametrize("ending", ["del batches", "raise KeyboardInterrupt"])
def test_a_program_can_end_while_the_store_is_away(store, ending):
    program = f"""
import time
from beam_pipeline.reader import open_dataset

loader = open_dataset("s3://bucket/out").loader("train", 1)
next(batches := iter(loader))
time.sleep(0.5)
{ending}
"""
    store.fault = lambda key: (503, {}, b"") if store.shard_bytes() else None
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=40
    )  # it retries for 60
    assert done.stderr.splitlines()[-1:] == ["KeyboardInterrupt"] * ("raise" in ending) and store.shard_bytes() < 10_000


def test_a_request_that_never_ends_is_a_storage_error(store, monkeypatch):
    monkeypatch.setattr(read_ahead, "LONGEST_WAIT", 0.2)
    loader, store.fault = read(open_dataset("s3://bucket/out")), lambda key: time.sleep(1)
    with pytest.raises(StorageError, match="one request has taken over"):
        list(loader)


@pytest.mark.parametrize("reader", ["loader", "batches"])
def test_damage_in_the_store_is_named_and_never_kept(small, reader, monkeypatch):
    with read_only_store.serving(small.output.parent, monkeypatch):
        data = open_dataset("s3://bucket/dataset", cache=small.input.parent / "cache", cache_mb=10)
        shard = small.output / next(it["path"] for it in small.manifest["shards"] if it["split"] == "train")
        kit.flip_a_bit(shard)
        with pytest.raises(DatasetError, match=f"s3://bucket/dataset/shards/{shard.name}' is damaged.*the record of"):
            list(read(data, reader))
        shard.rename(aside := shard.with_name("aside"))
        with pytest.raises(DatasetError, match=f"{shard.name}' is missing"):
            list(read(data, reader))
        (small.output / "versions/1.json").unlink()
        with pytest.raises(DatasetError, match="was pruned"):
            list(read(data, reader))
        kit.flip_a_bit(aside.rename(shard))
        assert len(paths(read(data, reader))) == 18


def test_with_room_for_all_a_second_epoch_downloads_nothing_and_a_damaged_copy_is_replaced(built, store, tmp_path):
    def epoch(reader, ranks):
        data = open_dataset("s3://bucket/out", cache=tmp_path, cache_mb=8)
        store.sent.clear()
        own = ({"num_workers": ranks, "worker_index": rank, "epoch": ranks} for rank in range(ranks))
        assert sorted(path for keywords in own for path in paths(read(data, reader, **keywords))) == sorted(built.rows)

    epoch("loader", 2)
    assert store.shard_bytes() == store.total
    epoch("batches", 3)
    assert not store.sent
    first, second, *_ = sorted(tmp_path.glob("ranges/*/*"))
    for path in (first, next(tmp_path.glob("ranges/*.idx"))):
        kit.flip_a_bit(path)
    os.truncate(second, 10)
    epoch("loader", 1)
    assert 0 < store.shard_bytes() < store.total / 4


def test_ranks_that_share_a_small_cache_keep_to_its_bound_as_they_evict(built, demo, store, tmp_path):
    cache = tmp_path / "cache"
    list(demo.open(cache=cache, cache_mb=1).loader())
    others = set(cache.glob("ranges/*.tfrecord"))
    program = f"""
import sys
from beam_pipeline.reader import open_dataset

data = open_dataset("s3://bucket/out", cache={str(cache)!r}, cache_mb=1)
for batch in data.loader("train", 8, epoch=0, epochs=2, num_workers=3, worker_index=int(sys.argv[1]), processes=0):
    print(*(path for path, weight in zip(batch["path"], batch["weight"]) if weight))
"""
    ranks = [
        subprocess.Popen([sys.executable, "-c", program, str(rank)], stdout=subprocess.PIPE, text=True)
        for rank in range(3)
    ]
    peak = 0
    while any(rank.poll() is None for rank in ranks):
        with open(cache / "ranges/.used") as lock:  # or files would come and go while they are added up
            fcntl.flock(lock, fcntl.LOCK_EX)
            peak = max(peak, disk_use(cache))
        time.sleep(0.02)
    assert Counter(path for rank in ranks for path in rank.communicate()[0].split()) == dict.fromkeys(built.rows, 2)
    assert 700_000 < peak <= 1_000_000 and others and not any(path.exists() for path in others)
    store.sent.clear()
    list(read(open_dataset("s3://bucket/out", cache=cache, cache_mb=1)))
    assert store.shard_bytes() < store.total - 500_000
    list(read(open_dataset("s3://bucket/out", cache=cache, cache_mb=0.3)))
    assert 100_000 < disk_use(cache) <= 300_000


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.ENOENT, errno.EEXIST])
@pytest.mark.parametrize("call", ["mkdir", "write_bytes"])
def test_a_cache_that_is_full_or_being_deleted_does_not_stop_training(small, tmp_path, monkeypatch, call, number):
    def failing(*_, **__):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(f"pathlib.Path.{call}", failing)
    assert len(paths(read(small.open(cache=tmp_path / "cache", cache_mb=5)))) == 18


def test_a_cache_that_cannot_be_bounded_says_why(small, tmp_path):
    for options, words in (
        ({"cache_mb": 5}, "Give both"),
        ({"cache": tmp_path, "cache_mb": "5"}, "a number above 0"),
        ({"cache": small.output, "cache_mb": 5}, "has whole shards"),
    ):
        with pytest.raises(UsageError, match=words):
            small.open(**options)
    with pytest.raises(StorageError, match=r"cache .*000\.png.*Not a directory"):
        small.open(cache=small.input / "cat/000.png", cache_mb=5).loader()


def run_ranks(data, ranks, state, most, split="train", **options):
    """The paths of at most that many steps from a state on, and the state after them."""
    found, states, lengths = [], [], set()
    sizes = {"batch_pixels": options.pop("pixels") // ranks} if "pixels" in options else {"batch_size": 24 // ranks}
    for rank in range(ranks):
        loader = data().loader(split, num_workers=ranks, worker_index=rank, processes=0, **sizes, **WINDOW, **options)
        if state:
            loader.load_state_dict(state)
        batches = list(itertools.islice(loader, most))
        found += paths(batches)
        lengths.add(len(batches))
        states.append(json.loads(json.dumps(loader.state_dict())))
    assert len(lengths) == 1 and all(each == states[0] for each in states)
    return found, states[0]


@pytest.mark.parametrize("options", [{}, {"shuffle": False}, {"balance": True}, {"pixels": 50_000}, {"epochs": 2}])
@pytest.mark.parametrize("where", ["disk", "selection", "stream", "streamed selection", "stream, then disk"])
def test_a_state_goes_on_with_exactly_the_unseen_images_on_other_ranks(built, store, where, options):
    def opened(is_first=False):
        data = (
            open_dataset("s3://bucket/out") if "stream" in where and (is_first or "disk" not in where) else built.open()
        )
        return data.select([*sorted(built.rows)[:450], *["cat/000.png"] * 3]) if "selection" in where else data

    whole, _ = run_ranks(lambda: opened(True), 2, None, None, **options)
    seen, state = run_ranks(lambda: opened(True), 2, None, 5, **options)
    for ranks, most in ((4, 3), (4, 2), (1, 4), (3, None)):
        more, state = run_ranks(opened, ranks, state, most, **options)
        seen += more
    assert Counter(seen) == Counter(whole) and state["step"] == 0 and state["handover"] is None


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_resuming_downloads_nothing_that_was_used(built, store, ranks):
    seen, state = run_ranks(lambda: open_dataset("s3://bucket/out"), 2, None, 11)
    time.sleep(0.3)  # for what was being read ahead
    store.sent.clear()
    run_ranks(lambda: open_dataset("s3://bucket/out"), ranks, state, None)
    assert store.shard_bytes() == pytest.approx(
        store.total - sum(built.rows[path]["length"] for path in seen), rel=0.02
    )


@pytest.mark.parametrize("options", [{"shuffle": False}, {"epoch": 0}, {"epoch": 0, "start_step": 4}])
def test_a_pass_after_a_resumed_one_has_states_of_its_own(built, store, options):
    def made(ranks):
        return read(open_dataset("s3://bucket/out"), size=24 // ranks, num_workers=ranks, worker_index=0, **options)

    list(itertools.islice(first := made(2), 3))
    (second := made(1)).load_state_dict(first.state_dict())
    list(second)
    seen = paths(itertools.islice(second, 6))
    (third := made(1)).load_state_dict(second.state_dict())
    assert seen + paths(third) == paths(made(1))


def test_with_drop_the_rest_of_an_epoch_may_be_too_little_for_a_step(built, store):
    def opened():
        return open_dataset("s3://bucket/out").select(names)

    names = [path for path, row in built.rows.items() if row["bucket"] == 0][:21]
    area, options = np.prod(built.open().buckets[0]), {"remainder": "drop"}
    seen, state = run_ranks(opened, 4, None, 4, pixels=int(7 * area), **options)  # 4 images a step, and then 7
    rest, state = run_ranks(opened, 1, state, None, pixels=int(7 * area), **options)
    assert (len(seen), rest, state["epoch"]) == (16, [], 1)


def test_from_a_disk_a_step_has_the_same_images_on_any_ranks(built):
    """So `start_step`, and a trainer that counts steps, need no state."""
    rest = [sorted(run_ranks(built.open, ranks, None, 3, epoch=2, start_step=7)[0]) for ranks in (1, 2, 4)]
    assert rest[0] == rest[1] == rest[2]


def test_a_state_of_another_selection_or_of_an_earlier_releases_ranks_is_refused(built):
    data, names = built.open(), sorted(built.rows)
    with pytest.raises(UsageError, match="its selection is"):
        data.select(names[:9]).loader().load_state_dict(data.select(names[1:10]).loader().state_dict())
    for ranks in (1, 2):
        loader = data.loader(num_workers=ranks, worker_index=0)
        old = {key: value for key, value in loader.state_dict().items() if key != "handover"}
        old["order"] = {key: value for key, value in old["order"].items() if value is not None}
        loader.load_state_dict(old | {"step": 3 * (ranks == 1)})
    with pytest.raises(UsageError, match="earlier release"):
        loader.load_state_dict(old | {"step": 3})


def test_the_recipe_for_a_small_disk_survives_losing_a_rank(built, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (recipe,) = re.findall(r"```python\n(.*?)```", kit.page("docs/streaming.md"), re.DOTALL)
    for written, ours in {"/dataset": "/out", "/scratch/": "", "20_000": "1", "% 100": "% 4"}.items():
        recipe = recipe.replace(written, ours)
    seen = []

    def run(rank, ranks, most):
        def train_step(batch):
            if len(own) == most:
                raise KeyboardInterrupt
            own.append(batch)

        own = []
        with contextlib.suppress(KeyboardInterrupt):
            exec(recipe, {"rank": rank, "ranks": ranks, "train_step": train_step})
        seen.extend(paths(own))

    for rank in (1, 0):  # the one that saves goes last, as the ranks run in turn here
        run(rank, 2, built.open().steps("train", 64) + 4)
    run(0, 1, None)
    assert Counter(seen) == dict.fromkeys(built.rows, 3) and 0 < disk_use("cache") <= 1_000_000
