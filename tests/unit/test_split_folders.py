"""Split folders as people spell them, and classes that only resemble them."""

import kit
import pytest
from in_memory import build
from labelled import draw, planned, write

from beam_pipeline import BuildError


def read(root, folders, **options):
    """Each folder gets an image, and gives its split and class."""
    found = planned(draw(root, [f"{folder}/1.jpg" for folder in folders]), **options)
    return [(sample := found[f"{folder}/1.jpg"]).reason or (sample.split, sample.label) for folder in folders]


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("training_set", "test_set", "test"),
        ("Train Data", "Validation Data", "val"),
        ("trainset", "TESTSET", "test"),
        ("TrainingImages", "valid-2", "val"),
        ("train ", " test", "test"),
        ("1_train", "2_test", "test"),
        ("train2017", "val", "val"),
        ("chest_train", "chest_test", "test"),
        ("my training photos", "held back for testing", "test"),
        ("train/train", "test/test", "test"),
        ("training_set/training_set", "test_set", "test"),
        ("seg_train/seg_train", "seg_test/seg_test", "test"),
    ],
)
def test_splits_by_any_name(tmp_path, train, other, split):
    found = read(tmp_path, [f"{train}/cat", f"{train}/dog/2019", f"{other}/cat", f"{other}/dog"])
    assert found == [("train", "cat"), ("train", "dog"), (split, "cat"), (split, "dog")]


@pytest.mark.parametrize(
    "folders",
    [
        "train_station test_tube",
        "train_station test_tube bus_stop",
        "train_images bus_images",
        "train_station/north test_tube/glass",
        "train_station/day test_tube/day bus_stop/day",
        "train_station/day bus_station/day",
        "positive_test/2019 negative_test/2019",
        "vehicles/train vehicles/bus toys/train",
        "contest/a latest/a strain/a",
        "test1 test2",
        "200.train/a 251.airplanes",
        "tube test_tube/glass",
    ],
)
def test_classes_stay_classes(tmp_path, folders):
    assert read(tmp_path, folders.split()) == [("train", folder.partition("/")[0]) for folder in folders.split()]


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("training_set/cat training_set/dog", "train:cat train:dog"),
        ("train/train train/bus test/train", "train:train train:bus test:train"),
        ("train/cat train/train/cat", "train:cat train:cat"),
        ("train/valid train/invalid test/valid", "train:valid train:invalid test:valid"),
        ("train/train_station test/test_tube", "train:train_station test:test_tube"),
        ("asl_train/asl_train/a asl_test/asl_test", "train:a test:"),
        ("train test1", "train: test:"),
        ("cat/train cat/test dog/train/2019 dog/Validation", "train:cat test:cat train:dog val:dog"),
        ("cat/cat_train cat/cat_test dog/dog_train", "train:cat test:cat train:dog"),
        ("train/train train/test bus/train bus/test", "train:train test:train train:bus test:bus"),
    ],
)
def test_other_layouts(tmp_path, folders, expected):
    assert [f"{split}:{label or ''}" for split, label in read(tmp_path, folders.split())] == expected.split()


@pytest.mark.parametrize(
    ("folders", "words"),
    [
        ("seg_train/a seg_test/a seg_pred", r"split folders \('seg_test', 'seg_train'\) beside .*'seg_pred'"),
        ("chest_train/a chest_eval/a", "beside other folders of images \\('chest_eval'"),
        ("train_images/a train_masks/a test_images/a", "beside other folders of images \\('train_masks'"),
        ("cat_train cat_test dog_train dog_test", "'cat_test', 'cat_train' seem to be one class in two splits"),
        ("archive/train/cat archive/test/cat", "Give 'archive' as INPUT"),
        ("archive/train/cat archive/test", "Give 'archive' as INPUT"),
        ("rps/rock rps/paper rps-test-set/rock rps-test-set/paper", "'rps', 'rps-test-set' seem to be two splits"),
        ("a/b/train/cat a/b/test/cat", "Give 'a/b' as INPUT"),
        ("cat/train cat/test dog", "'dog' has images in no such folder"),
        ("cat cat/test dog dog/test", "'cat' has images in no such folder"),
        ("train/train/cat train/val/cat test/test/cat", "split folders inside split folders"),
    ],
)
def test_doubtful_layouts_are_a_question_that_has_an_answer(tmp_path, folders, words):
    with pytest.raises(BuildError, match=words):
        read(tmp_path, folders.split())
    assert {split for split, _ in read(tmp_path, folders.split(), layout="classes", label="top")} == {"train"}


def test_folders_that_give_no_class_are_splits_if_they_come_in_pairs(tmp_path):
    found = read(tmp_path, ["trainA", "trainB", "testA", "testB"], label="none")
    assert [split for split, _ in found] == ["train", "train", "test", "test"]


def test_layout_splits_leaves_the_others_out(tmp_path):
    assert read(tmp_path / "a", ["x_train/a", "x_test/a", "x_pred"], layout="splits")[1:] == [
        ("test", "a"),
        "outside_splits",
    ]
    assert read(tmp_path / "b", ["a/train", "a/test", "b"], layout="splits")[1:] == [("test", "a"), "outside_splits"]


def test_images_beside_the_classes_of_a_doubled_split_need_a_decision(tmp_path):
    with pytest.raises(BuildError, match=r"beside the class folders, such as 'test_set/test_set/1\.jpg'"):
        read(tmp_path, ["test_set/test_set/a", "test_set/test_set"])


def test_inner_splits_count_where_a_table_gives_the_classes(tmp_path):
    table = write(tmp_path, "labels.csv", "file,kind", "images/train/1.jpg,a", "images/val/1.jpg,b")
    found = read(tmp_path, ["images/train", "images/val"], table=table, column="label=kind")
    assert found == [("train", "a"), ("val", "b")]


def test_split_divides_only_the_train_folders_of_the_classes(tmp_path):
    draw(tmp_path, [*(f"a/train/{number}.jpg" for number in range(4)), "a/test/1.jpg"])
    found = planned(tmp_path, split="train=0.5,val=0.5")
    assert sorted(sample.split for sample in found.values()) == ["test", "train", "train", "val", "val"]
    with pytest.raises(BuildError, match="already has as a folder: 'a/test'"):
        planned(tmp_path, split="train=0.5,test=0.5")


def test_an_update_keeps_a_split_whose_evidence_has_gone(tmp_path):
    paths = ["x_train/x_train/cat/1.jpg", "x_train/x_train/dog/1.jpg", "x_test/cat/1.jpg"]
    built = kit.Built(draw(tmp_path / "in", paths), tmp_path / "out")
    build(built.input, built.output)
    (built.input / paths[2]).unlink()
    draw(built.input, "x_train/emu/1.jpg")
    build(built.input, built.output)
    assert (built.manifest["classes"], built.manifest["class_counts"]) == (["cat", "dog", "emu"], {"train": [1, 1, 1]})


def test_the_public_sample():
    found = planned(kit.public("faults/split-folders")).values()
    assert {(it.split, it.label) for it in found} == {(s, c) for s in ("train", "test") for c in ("cats", "dogs")}
