"""Datasets whose folders are not their classes, and class folders that only resemble them."""

import kit
import pytest
from in_memory import build

from beam_pipeline import BuildError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.plan import preview

# The files, and the evidence that the message must name.
NOT_CLASSES = {
    "voc": ("JPEGImages/1.jpg Annotations/1.xml ImageSets/Main/train.txt", "Annotations/1.xml"),
    "voc with masks": ("JPEGImages/1.jpg SegmentationClass/1.png", "SegmentationClass/1.png"),
    "vocdevkit": ("VOC2012/JPEGImages/1.jpg VOC2012/SegmentationClass/1.png", "SegmentationClass/1.png"),
    "vocdevkit without masks": ("VOC2007/JPEGImages/1.jpg VOC2007/Annotations/1.xml", "Annotations/1.xml"),
    "yolo": ("images/train/1.jpg images/val/2.jpg labels/train/1.txt labels/val/2.txt", "labels/train/1.txt"),
    "yolo by split": ("train/images/1.jpg train/labels/1.txt valid/images/2.jpg", "train/labels/1.txt"),
    "coco": ("train2017/1.jpg val2017/2.jpg annotations/instances_val2017.json", "instances_val2017.json"),
    "table": ("images/1.jpg train.csv", "train.csv"),
    "table of any name": ("images/1.jpg birds.csv", "birds.csv"),
    "kaggle": ("train_images/1.jpg test_images/2.jpg train.csv sample_submission.csv", "train.csv"),
    "tiny imagenet": (
        "train/n01/images/1.jpg train/n02/images/2.jpg val/images/3.jpg val/val_annotations.txt",
        "val/images",
    ),
    "images and masks": ("images/1.jpg masks/1.png", "masks/1.png"),
    "masks within classes": ("covid/images/1.jpg covid/masks/1.png normal/images/2.jpg", "covid/masks/1.png"),
    "masks within classes of a split": ("train_set/a/images/1.jpg train_set/a/masks/1.png", "train_set/a/masks/1.png"),
}
CLASSES = {
    "tiny imagenet's train": "n01/images/1.jpg n01/n01_boxes.txt n02/images/2.jpg n02/n02_boxes.txt",
    "gtsrb": "00000/1.jpg 00000/GT-00000.csv 00001/1.jpg 00001/GT-00001.csv",
    "images in their names": "cat_images/1.jpg dog_images/1.jpg notes.csv",
    "face masks": "mask/1_mask.jpg mask/2.jpg no_mask/1.jpg",
    "a table beside real classes": "cat/1.jpg dog/1.jpg labels.csv",
    "kinds of picture": "photo/1.jpg sketch/1.jpg cartoon/1.jpg labels.txt",
    "things": "label/1.jpg frames/1.jpg bottle/1.jpg",
}


def made(root, paths):
    for path in paths.split():
        kit.put(root, path, None if path.endswith((".jpg", ".png")) else b"text")
    return root


@pytest.mark.parametrize("name", NOT_CLASSES)
def test_they_are_refused_with_the_evidence_unless_the_label_is_given(name, tmp_path):
    paths, evidence = NOT_CLASSES[name]
    source = open_folder(made(tmp_path, paths))
    with pytest.raises(BuildError, match="do not look like classes") as caught:
        preview(source, {})
    assert evidence in str(caught.value) and "--label" in str(caught.value)
    assert preview(source, {"label": "top", "layout": "classes"})["classes"]
    assert not preview(source, {"label": "none"})["classes"]


@pytest.mark.parametrize("name", CLASSES)
def test_real_classes_are_taken(name, tmp_path):
    found = preview(open_folder(made(tmp_path, CLASSES[name])), {})
    assert found["classes"] == sorted(path.name for path in tmp_path.iterdir() if path.is_dir())
    assert not found["warnings"]


@pytest.mark.parametrize("name", ["voc", "coco"])
def test_public_samples(name, tmp_path, capsys):
    status, _, error = kit.cli(capsys, "build", kit.public(f"annotations/{name}"), tmp_path / "out")
    assert status == 1 and "do not look like classes" in error and "nnotations/" in error
    assert not (tmp_path / "out/manifest.json").exists()


def test_only_a_first_build_asks(tmp_path, capsys):
    built = kit.Built(made(tmp_path / "in", "images/1.jpg train.csv"), tmp_path / "out")
    assert kit.cli(capsys, "build", built.input, built.output)[0] == 1
    assert kit.cli(capsys, "build", built.input, built.output, "--label", "top")[0] == 0
    kit.put(built.input, "images/2.jpg")
    assert build(built.input, built.output).version == 2
    assert (built.manifest["classes"], len(built.records)) == (["images"], 2)


@pytest.mark.parametrize("name", ["good", "images"])
def test_one_true_class_gets_a_warning(name, tmp_path):
    found = preview(open_folder(made(tmp_path, f"{name}/1.jpg README.txt LICENSE.txt")), {})
    assert found["classes"] == [name] and f"only one class with images, '{name}'" in found["warnings"][0]
