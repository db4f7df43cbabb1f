"""Folder layouts, through `plan`, which shares the build's code for them and needs no TensorFlow."""

import os
import subprocess
import sys

import kit
import pytest

from beam_pipeline import BuildError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.plan import preview


@pytest.fixture
def plan(tmp_path):
    root = tmp_path / "deep/train/root [1]"

    def run(*paths, **options):
        for path in paths:
            if path.endswith("/"):
                (root / path).mkdir(parents=True)
            else:
                kit.put(root, path, None if path.endswith(".jpg") else b"text")
        return preview(open_folder(root), options)

    run.root = root
    return run


@pytest.mark.parametrize(
    ("label", "classes"),
    [
        ("top", ["cat", "dog"]),
        ("parent", ["big", "dog", "tabby"]),
        ("path", ["cat/tabby", "dog", "dog/x/big"]),
        ("none", []),
    ],
)
def test_label_modes(plan, label, classes):
    found = plan("cat/tabby/1.jpg", "dog/2.jpg", "dog/x/big/3.jpg", "cat/notes/1.xml", label=label)
    assert (found["classes"], found["split_counts"]) == (classes, {"train": 3})


@pytest.mark.parametrize(
    "names", [("train", "val", "test"), ("Training", "VALID", "Testing"), ("TRAIN", "validation", "Test")]
)
def test_split_folders_share_class_ids(plan, names):
    found = plan(
        f"{names[0]}/b/1.jpg", f"{names[0]}/a/1.jpg", f"{names[1]}/b/1.jpg", f"{names[2]}/c/1.jpg", "meta/x.csv"
    )
    assert found["classes"] == ["a", "b", "c"]
    assert found["class_counts"] == {"train": [1, 1, 0], "val": [0, 1, 0], "test": [0, 0, 1]}


def test_a_flat_folder_is_unlabelled(plan):
    found = plan("1.jpg", "2.jpg", "labels/1.txt", "empty/")
    assert (found["classes"], found["split_counts"]) == ([], {"train": 2})


def test_a_flat_test_folder_may_stand_beside_a_labelled_train_folder(plan):
    found = plan("train/a/1.jpg", "test/1.jpg")
    assert (found["class_counts"], found["split_counts"]) == ({"train": [1], "test": [0]}, {"train": 1, "test": 1})


@pytest.mark.parametrize("order", [["2", "10", "100"], ["10", "2", "Zebra", "ant", "\u732b"]])
def test_classes_sort_by_value_or_as_keras_does(plan, order):
    assert plan(*(f"{name}/1.jpg" for name in order))["classes"] == order


def test_an_empty_class_folder_shifts_no_id(plan):
    assert plan("a/1.jpg", "b/", "c/.gitkeep", "d/1.jpg", ".ipynb_checkpoints/")["classes"] == ["a", "b", "c", "d"]


def test_clutter_is_ignored_with_a_reason(plan):
    kit.put(plan.root, "a/1.THM", kit.encoded(kit.picture(), "JPEG"))
    os.mkfifo(plan.root / "a/pipe.jpg")
    found = plan(
        "a/1.jpg", "a/._1.jpg", ".git/x/1.jpg", "__MACOSX/a/1.jpg", "a/@eaDir/1.jpg", "a/Thumbs.db", "a/1.xmp", "README"
    )
    assert found["classes"] == ["a"]
    assert found["reasons"] == {"hidden": 2, "system": 3, "sidecar": 3, "special_file": 1}
    assert found["counts"] == {"written": 1, "rejected": 0, "ignored": 9}


def test_links_are_followed_without_looping(plan, tmp_path):
    kit.put(tmp_path, "elsewhere/1.jpg")
    kit.put(plan.root, "a/1.jpg")
    links = {"b": tmp_path / "elsewhere", "a/2.jpg": tmp_path / "elsewhere/1.jpg", "a/up": "..", "a/far": tmp_path}
    for name, target in (links | {"a/self.jpg": "self.jpg", "a/gone.jpg": "nowhere"}).items():
        (plan.root / name).symlink_to(target)
    found = plan()
    assert (found["class_counts"], found["reasons"]) == ({"train": [2, 1]}, {"link_loop": 2, "broken_link": 2})


def test_images_beside_class_folders_need_a_decision(plan):
    with pytest.raises(BuildError, match=r"1 image beside the class folders, such as 'stray\.jpg'.*--loose-images"):
        plan("a/1.jpg", "stray.jpg")
    assert plan(loose_images="ignore")["reasons"] == {"loose_image": 1}
    assert plan(loose_images="unlabelled")["split_counts"] == plan(label="none")["split_counts"] == {"train": 2}


def test_split_folders_beside_others_need_a_decision(plan):
    with pytest.raises(BuildError, match=r"split folders \('train'\) beside other .*'bus'.*--layout"):
        plan("train/1.jpg", "bus/1.jpg")
    assert plan(layout="classes")["classes"] == ["bus", "train"]
    assert plan(layout="splits")["reasons"] == {"outside_splits": 1}


def test_split_divides_only_the_train_folder(plan):
    found = plan(*(f"train/a/{n}.jpg" for n in range(10)), "test/a/1.jpg", split="train=0.8,val=0.2")
    assert found["split_counts"] == {"train": 8, "val": 2, "test": 1}
    with pytest.raises(BuildError, match="already has as a folder: 'test'"):
        plan(split="train=0.5,test=0.5")


def test_dropping_duplicates_keeps_the_test_split_whole(plan):
    for name in ("train/a/1.jpg", "val/a/1.jpg", "train/a/2.jpg"):
        kit.put(plan.root, name, kit.encoded(kit.picture(), "JPEG"))
    found = plan(drop_duplicates=True)
    assert (found["split_counts"], found["reasons"]) == ({"val": 1}, {"duplicate": 2})


def test_plan_gives_the_warnings_that_headers_can_tell(plan, capsys):
    kit.put(plan.root, "b/copy.jpg", kit.put(plan.root, "a/1.jpg").read_bytes())
    found = plan("a/2.jpg", "b/2.jpg", "c/", split="train=0.99,val=0.01")
    for words in ("more than one class", "No image is in 1 class: 'c'", "--split gave no image to 'val'"):
        assert sum(words in warning for warning in found["warnings"]) == 1
    printed = kit.cli(capsys, "plan", plan.root, "--split=train=0.99,val=0.01")[1]
    assert all(f"Warning   {warning}" in printed for warning in found["warnings"])


def test_a_folder_that_may_not_be_read_is_named(plan):
    plan("a/1.jpg", "b/1.jpg")
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    for mode in (0o000, 0o400, 0o100):
        (plan.root / "b").chmod(mode)
        words = [*as_a_user, sys.executable, "-m", "beam_pipeline", "plan", plan.root]
        result = subprocess.run(words, capture_output=True, text=True)
        (plan.root / "b").chmod(0o700)
        assert result.returncode == 1 and "Permission denied" in result.stderr
        assert f"{plan.root}/b" in result.stderr and ".beam-pipeline" not in result.stderr


def test_a_bucket_of_fewer_than_twelve_images_gets_a_warning(plan):
    def warns(**options):
        found = plan(**options)
        assert len(found["buckets"]) == 2
        return any("Fewer than 12 images are in 1 of 2 buckets" in warning for warning in found["warnings"])

    for number in range(200):
        kit.put(plan.root, f"a/{number}.jpg", size=(16, 16))
    for number in range(11):
        kit.put(plan.root, f"b/{number}.jpg", size=(64, 64))
    assert warns() and warns(buckets=2) and warns(shapes="16x16,64x64")
    kit.put(plan.root, "b/twelfth.jpg", size=(64, 64))
    assert not warns() and not warns(buckets=2) and not warns(split="train=0.5,val=0.5")
