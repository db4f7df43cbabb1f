"""`table`, `select` and `folds`."""

import pickle
import shutil
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import kit
import numpy as np
import pyarrow.compute as pc
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from in_memory import build
from PIL import Image, ImageOps

from beam_pipeline import DatasetError, UsageError
from beam_pipeline.reader import open_dataset
from beam_pipeline.reader.selection.folds import deal

READERS = ["loader", "batches"]


def batches_of(data, reader, split="train", size=4, **options):
    if reader == "loader":
        return list(data.loader(split, size, **options))
    return list(data.batches(split, size, **options).as_numpy_iterator())


def drawn(batches):
    return Counter(kit.as_text(path) for it in batches for path in np.array(it["path"])[it["weight"] > 0].tolist())


def paths_of(data, split=None):
    return data.table(split)["path"].to_pylist()


def test_the_table_has_the_written_rows(small):
    kit.put(small.input, "cat/broken.jpg", b"no image")
    build(small.input, small.output, max_rejected=1)
    data, rows = small.open(), small.rows
    assert rows.pop("cat/broken.jpg")["status"] == "rejected"
    assert {row["path"]: row for row in data.table().to_pylist()} == rows
    assert set(paths_of(data, "val")) == {path for path, row in rows.items() if row["split"] == "val"}
    assert data.table(columns=["label", "path"]).equals(data.table().select(["label", "path"]))
    with pytest.raises(UsageError, match="no column 'lable'"):
        data.table(columns=["lable"])


def test_an_older_table_gets_the_columns_that_it_lacks(small):
    expected = small.open().table()
    kit.drop_columns(small, ["group", "tags", "look_hash", "look_group", "boxes"])
    data = small.open()
    assert data.table().schema == expected.schema and data.table()["group"].null_count == 24
    assert data.select(pc.field("group").is_null()).count("train") == 18 and len(data.folds(2)) == 2


@pytest.mark.parametrize(
    "manifest", sorted(kit.ROOT.glob("tests/fixtures/**/manifest.json")), ids=lambda it: it.parts[-3]
)
def test_the_datasets_of_earlier_releases_can_be_selected_from_folded_and_streamed(manifest, tmp_path):
    data = open_dataset(manifest.parent, cache=tmp_path, cache_mb=10)
    split, local = data.splits[0], open_dataset(manifest.parent)
    assert data.table().equals(local.table()) and drawn(data.loader(split)) == Counter(paths := paths_of(local, split))
    assert local.select(paths).class_counts(split) == local.class_counts(split)
    assert drawn(local.select(paths[::2]).loader(split)) == Counter(paths[::2])
    with warnings.catch_warnings(action="ignore"):  # they are tiny, and may not divide evenly
        assert sorted(path for fold in local.folds(2, split) for path in paths_of(fold, "val")) == sorted(paths)


def test_damage_anywhere_in_a_table_is_refused_or_changes_nothing(small):
    data = small.open()
    part, expected = small.output / small.manifest["shards"][0]["table"], data.table(columns=["path", "label"])
    intact, refused = part.read_bytes(), 0
    for at in range(0, len(intact), 23):
        part.write_bytes(intact[:at] + bytes([intact[at] ^ 4]) + intact[at + 1 :])
        try:
            assert data.table(columns=["path", "label"]).equals(expected)
        except DatasetError:
            refused += 1
    assert refused > 10


@pytest.mark.parametrize("reader", READERS)
def test_a_selection_has_the_same_pixels_ids_and_constants_and_writes_nothing(demo, reader):
    before, data = kit.snapshot(demo.output), demo.open()
    last = data.classes[-1]
    part = data.select((pc.field("label") == last) & (pc.field("width") > pc.field("height")))
    wanted = {path: row for path, row in demo.rows.items() if row["label"] == last and row["width"] > row["height"]}
    assert (part.classes, part.mean, part.std, part.buckets) == (data.classes, data.mean, data.std, data.buckets)
    whole = demo.images()
    for split in part.splits:
        batches, own = batches_of(part, reader, split), [path for path, row in wanted.items() if row["split"] == split]
        assert drawn(batches) == Counter(own) and len(batches) == part.steps(split, 4)
        assert part.class_counts(split) == [0] * (len(data.classes) - 1) + [part.count(split)]
        assert sum(part.count(split, bucket) for bucket in range(len(data.buckets))) == len(own)
        for batch in batches:
            assert set(batch["label"]) == {len(data.classes) - 1}
            for path, image, (height, width) in zip(batch["path"], batch["image"], batch["size"], strict=True):
                np.testing.assert_allclose(image[:height, :width], whole[kit.as_text(path)], atol=0.01)
    assert sorted(paths_of(part)) == sorted(wanted) and kit.snapshot(demo.output) == before


@pytest.mark.parametrize("reader", READERS)
def test_only_the_chosen_records_are_read(small, reader):
    chosen = sorted(path for path, row in small.rows.items() if row["split"] == "train")[:2]
    part, needed = small.open().select(chosen), {small.rows[path]["shard"] for path in chosen}
    for row in (row for path, row in small.rows.items() if path not in chosen and row["shard"] in needed):
        with (small.output / row["shard"]).open("r+b") as shard:
            shard.seek(row["offset"])
            shard.write(bytes(row["length"]))
    for shard in small.shard_bytes.keys() - needed:
        (small.output / shard).unlink()
    assert drawn(batches_of(part, reader)) == Counter(chosen) and part.splits == ["train"]


@pytest.mark.parametrize("reader", READERS)
def test_a_repeated_path_is_drawn_that_often_on_any_ranks_each_time_with_a_seed_of_its_own(small, reader):
    data = small.open()
    wanted = Counter({path: number % 4 for number, path in enumerate(paths_of(data, "train")) if number % 4})
    part = data.select(wanted.elements())
    assert part.count("train") == wanted.total() == sum(part.class_counts()) and Counter(paths_of(part)) == wanted
    ranks = [batches_of(part, reader, epoch=1, num_workers=3, worker_index=rank) for rank in range(3)]
    assert drawn(batch for rank in ranks for batch in rank) == wanted
    assert set(map(len, ranks)) == {part.steps("train", 4, num_workers=3)}
    resumed = batches_of(part, reader, epoch=1, num_workers=3, worker_index=2, start_step=2)
    np.testing.assert_equal(resumed, ranks[2][2:])

    def augment(image, seed):
        cast = np.float32 if reader == "loader" else lambda value: tf.cast(value, tf.float32)
        return image * 0 + 100 + cast(seed[0] % 10_000) / 100

    levels = [
        float(image[0, 0, 0]) for it in batches_of(part, reader, epoch=0, augment=augment) for image in it["image"]
    ]
    assert len(set(levels)) == wanted.total()


def test_a_selection_can_be_selected_from_again(small):
    data = small.open()
    cat, other, dog = "cat/000.png", "cat/001.jpg", "dog/000.png"
    part = data.select([cat, cat, other, dog, dog, dog])
    assert Counter(paths_of(part.select(pc.field("label") == "cat"))) == {cat: 2, other: 1}
    assert Counter(paths_of(part.select([dog, other, other]))) == {dog: 1, other: 2}
    assert part.select(part.table()).table().equals(part.table())
    with pytest.raises(UsageError, match=r"lacks 1 path of the selection: 'dog/001\.jpg'"):
        part.select([cat, "dog/001.jpg"])


def test_paths_may_come_as_any_reader_or_table_gives_them(small):
    data, paths = small.open(), ["cat/000.png", "dog/001.jpg"]
    table = data.table().filter(pc.field("path").isin(paths))
    forms = (set(paths), np.array(paths), list(map(Path, paths)), np.array(list(map(str.encode, paths)), object))
    for rows in (
        *forms,
        tf.constant(paths),
        table,
        table["path"],
        list(table["path"]),
        table.to_pandas()["path"],
        table.to_pandas(),
    ):
        assert sorted(paths_of(data.select(rows))) == paths


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (["cat/000.png", "images/cat/001.jpg", "x"], r"lacks 2 paths.*'images/cat/001\.jpg'.*below the input folder"),
        ("cat/000.png", "a list of paths"),
        ([True, False], "For a mask"),
        ([], "no image"),
        (pc.field("label") == "cow", "no image"),
        (pc.field("class") == "cat", r"FieldRef\.Name\(class\)\. table"),
        (pc.field("label") == 1, "does not fit the table"),
        (pc.field("width"), "does not fit the table"),
    ],
)
def test_a_wrong_selection_says_why(small, rows, words):
    with pytest.raises(UsageError, match=words):
        small.open().select(rows)


def test_weights_balancing_and_examples_go_by_the_selection(small):
    data = small.open()
    train = sorted(paths_of(data, "train"))
    part = data.select([*train[:6], *train[-2:]])
    assert part.class_counts() == [6, 2]
    for reader in READERS:
        batches = batches_of(part, reader, class_weight="balanced")
        weights = {pair for it in batches for pair in zip(it["label"].tolist(), it["weight"].tolist(), strict=True)}
        assert dict(weights) == pytest.approx({0: 8 / 12, 1: 2})
    balanced = list(part.loader("train", 4, balance=True))
    assert Counter(label for it in balanced for label in it["label"].tolist()) == {0: 4, 1: 4}
    assert drawn(balanced).keys() <= set(paths_of(part)) and len(balanced) == part.steps("train", 4, balance=True)
    examples = pickle.loads(pickle.dumps(part.examples()))
    assert sorted(item["path"] for item in examples) == sorted(paths_of(part))
    assert all(examples[examples.index(path)]["path"] == path for path in paths_of(part))


def test_a_selection_without_the_target_is_not_supervised(tmp_path):
    built = kit.Built(kit.make_classes(tmp_path / "in", {"cat": 4}), tmp_path / "out")
    (built.input / "cat/000.txt").write_text("a cat")
    build(built.input, built.output, captions=True, label="none")
    assert len(list(built.open().select(["cat/000.png"]).loader(as_supervised=True))) == 1
    with pytest.raises(UsageError, match="has no text"):
        built.open().select(["cat/001.jpg"]).loader(as_supervised=True)


def test_a_fold_of_an_annotated_dataset_has_its_boxes(marked):
    data = marked.open()
    whole = {it["path"][0]: it["boxes"] for it in data.loader("train", 1, max_boxes=data.max_boxes)}
    fold = data.folds(2)[0]
    found = {
        it["path"][0].decode(): it["boxes"] for it in batches_of(fold, "batches", "val", 1, max_boxes=fold.max_boxes)
    }
    assert len(found) == fold.count("val") and fold.category_ids("val") == data.category_ids("train")
    assert all(np.allclose(boxes, whole[path], atol=1e-3) for path, boxes in found.items())


def test_folds_divide_the_split_evenly_by_class_and_follow_from_the_seed(demo):
    data = demo.open()
    folds, train = data.folds(5), sorted(paths_of(data, "train"))
    assert sorted(path for fold in folds for path in paths_of(fold, "val")) == train
    assert all(sorted(paths_of(fold)) == train and fold.splits == ["train", "val"] for fold in folds)
    assert np.ptp([fold.class_counts("val") for fold in folds], axis=0).max() <= 1
    assert np.ptp([fold.count("val") for fold in folds]) <= 1
    assert set(folds[0].table("val")["split"].to_pylist()) == {"val"}
    assert paths_of(folds[0].select(pc.field("split") == "val")) == paths_of(folds[0], "val")
    assert drawn(folds[3].loader("val")) == Counter(paths_of(folds[3], "val"))
    again, other = (paths_of(demo.open().folds(5, seed=seed)[0], "val") for seed in (0, 1))
    assert again == paths_of(folds[0], "val") != other
    assert sorted(paths_of(folds[0].folds(2, "val")[0])) == sorted(paths_of(folds[0], "val"))


@pytest.mark.parametrize("options", [{}, {"encoding": "float16", "color": "gray"}, {"split": "train=0.99,val=0.01"}])
def test_groups_copies_and_look_alikes_stay_in_one_fold(tmp_path, options):
    """With one split the build does not look for look-alikes, and with two it does."""
    built, rows = kit.Built(tmp_path / "in", tmp_path / "out"), ["file,kind,patient"]
    for number, source in enumerate(sorted(kit.public("flowers").glob("*/*.jpg"))[::20]):
        (folder := built.input / str(number // 2)).mkdir(parents=True, exist_ok=True)  # the same patient's
        shutil.copy(source, folder / f"{number}.jpg")
        shutil.copy(source, folder / f"{number}-copy.jpg")
        with Image.open(source) as image:
            ImageOps.mirror(image.reduce(2)).save(folder / f"{number}-small.jpg", quality=70)
        rows += [
            f"{folder.name}/{number}{end}.jpg,k{number % 3},{'' if end else folder.name}"
            for end in ("", "-copy", "-small")
        ]
    (tmp_path / "rows.csv").write_text("\n".join(rows))
    columns = {"table": tmp_path / "rows.csv", "column": ["label=kind", "group=patient"]}
    build(built.input, built.output, resolution=128, **columns, **options)
    assert (built.manifest["look_alikes"] is None) == ("split" not in options)
    homes = defaultdict(set)
    for number, fold in enumerate(built.open().folds(4)):
        assert fold.count("val") >= 12
        for path in paths_of(fold, "val"):
            homes[path.partition("/")[0]].add(number)
    assert len(homes) >= 12 and all(len(folds) == 1 for folds in homes.values())


def test_folds_that_cannot_be_even_say_so(small):
    data = small.open()
    first, *others = paths_of(data, "train")
    with pytest.raises(UsageError, match=r"3 folds need as many separate images, and 'train' has 2"):
        data.select([first] * 5 + others[:1]).folds(3)
    with pytest.warns(UserWarning, match=f"from 2 to 9 images.*9 images to '{first}'"):
        data.select([first] * 9 + others[:4]).folds(3)
    with pytest.raises(UsageError, match="k must be a whole number"):
        data.folds(1)


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 3)), min_size=1, max_size=120), st.integers(2, 6))
@settings(max_examples=200)
def test_dealing_keeps_units_whole_and_levels_each_class(rows, k):
    units, classes = np.array(rows).T
    units = units * 4 + classes  # each of one class
    dealt = deal(units, classes, k, np.random.RandomState(0))
    assert all(len(set(dealt[units == unit])) == 1 for unit in units)
    assert len(set(dealt)) == min(k, len(set(units)))
    for each in set(classes):
        assert np.ptp(np.bincount(dealt[classes == each], minlength=k)) <= np.bincount(units[classes == each]).max()
