"""Files among the images that are no images of their own: backups and masks."""

import re

import kit
import pytest
from in_memory import build
from labelled import draw, planned, write

from beam_pipeline import BuildError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.plan import preview
from beam_pipeline.sources.inputs.companions import family, original_of


def reasons(root, **options):
    return {path: sample.reason for path, sample in planned(root, **options).items() if not sample.is_folder}


def images(root, **options):
    return sorted(path for path, reason in reasons(root, **options).items() if not reason)


@pytest.mark.parametrize("ending", ["~", ".orig", ".BAK", "_original", ".~1~", ".part", " copy"])
def test_a_backup_is_ignored(tmp_path, ending):
    draw(tmp_path, ["a/22.05.JPG", f"a/22.05.JPG{ending}", "a/2.jpg"])
    kit.put(tmp_path, f"a/2.jpg{ending}", (tmp_path / "a/2.jpg").read_bytes()[:30])
    assert [path for path, reason in sorted(reasons(tmp_path).items()) if reason != "backup"] == [
        "a/2.jpg",
        "a/22.05.JPG",
    ]
    assert images(tmp_path, exclude="*.JPG") == ["a/2.jpg"]
    assert f"a/22.05.JPG{ending}" in images(tmp_path, exclude="!22*")


@pytest.mark.parametrize("name", ["a/22.05.png", "a/scan.v2", "scan", "1_mask.png"])
@pytest.mark.parametrize("ending", ["~", ".bak"])
def test_a_backup_meets_its_original_in_the_shuffle(name, ending):
    assert original_of(name + ending) == name and family(name + ending) == family(name)


def test_photos_with_like_names_are_no_backups(tmp_path):
    names = [
        "cat.jpg",
        "cat (2).jpg",
        "cat.jpg.png",
        "cat.jpg.1",
        "cat.jpg?id=2",
        "lone.jpg~",
        "b/cat.jpg~",
        "s",
        "s.left",
    ]
    assert images(draw(tmp_path, [*names, "s~"]), label="none") == sorted(names)


MASKS = "{}_mask.png {}-masklabel.png {}.mask.png {}Mask.png {}_Segmentation.png {}_gt.png {}_label.png {}_mask_1.png"
MASKS += " {}.jpg_seg.png {}_gtFine_labelIds.png mask_{}.png"


@pytest.mark.parametrize("mask", MASKS.split())
@pytest.mark.parametrize("folder", ["", "cat/", "train/"])
def test_masks_beside_their_images_are_never_images(tmp_path, folder, mask):
    photos = [f"{folder}{number}.jpg" for number in range(1, 4)]
    masks = [folder + mask.format(number) for number in range(1, 5)]  # the last has lost its image
    with pytest.raises(BuildError, match=f"masks beside them, such as '{masks[0]}'") as refusal:
        planned(draw(tmp_path, photos + masks))
    assert images(tmp_path, exclude=(advice := re.search("--exclude '(.*)'", str(refusal.value))[1])) == photos
    assert images(tmp_path, exclude=f"!{advice}") == sorted(photos + masks)
    assert images(tmp_path, label="none") == photos


def test_masks_are_left_out_whatever_gives_the_labels(tmp_path):
    draw(tmp_path, "a/x_1_image.png a/x_1_mask.png a/x_2.jpg a/x_2_mask.png")
    write(tmp_path, "a/x_2.txt", "A cat")
    table = write(tmp_path, "t.csv", "file,x", "x_1_image.png,1", "x_2.jpg,1")
    for options in ({"captions": True}, {"table": table, "column": "label=x"}):
        assert images(tmp_path, **options) == ["a/x_1_image.png", "a/x_2.jpg"]
        assert (
            "Left out as the masks of other images: 2 files" in preview(open_folder(tmp_path), options)["warnings"][0]
        )


def test_a_row_or_a_pattern_that_would_label_a_mask_is_a_question(tmp_path):
    table = write(draw(tmp_path, "x1.png x1_mask.png"), "t.csv", "file,x", "x1.png,bare", "x1_mask.png,masked")
    for options in ({"table": table, "column": "label=x"}, {"label_pattern": "(x)"}):
        with pytest.raises(BuildError, match=r"'x1_mask.png'.* --exclude '\*_mask\*\.png'"):
            planned(tmp_path, **options)
        assert [len(images(tmp_path, exclude=pattern, **options)) for pattern in ("*_mask*", "!*_mask*")] == [1, 2]


@pytest.mark.parametrize(
    ("paths", "advice"),
    [
        ("a/1.jpg a/1_mask.jpg", "*_mask*.jpg"),
        ("1_photo.png 1_gt.png", "*_gt*.png"),
        ("images/1.jpg masks/2.png", "masks/"),
        ("cat/1.jpg cat/masks/2.png", "masks/"),
        ("cat/1.jpg cat_masks/2_mask.png", "*_mask*.png"),
        ("leftImg8bit/a_leftImg8bit.png gtFine/a_gtFine_labelIds.png", "*_gtFine_labelIds*.png"),
        ("train/images/1.jpg train/ground_truth/1x.png", "ground_truth/"),
    ],
)
def test_what_only_seems_to_be_a_mask_is_a_question_with_a_table_too(tmp_path, paths, advice):
    photo, mask = paths.split()
    options = {"table": write(draw(tmp_path, paths), "t.csv", "file,x", f"{photo},1"), "column": "values=x"}
    assert images(tmp_path, **options) == [photo]
    with pytest.raises(BuildError, match=f"such as '{mask}' seem to be masks.* --exclude '!{re.escape(advice)}'"):
        planned(tmp_path, unlisted="unlabelled", label="none", **options)
    assert len(images(tmp_path, unlisted="unlabelled", exclude=f"!{advice}", **options)) == 2


@pytest.mark.parametrize(
    "paths",
    [
        "a/1_mask.png a/2_mask.png",
        "wine/1.jpg wine/1_label.jpg",
        "cars/mustang.jpg cars/mustang_gt.jpg cars/1.jpg cars/2.jpg cars/3.jpg",
        "train/mask/1.png train/no_mask/1.png train/mask/2_mask.png",
        "a/damask.png a/da.png",
        "with_mask_1.jpg without_mask_100.jpg",
        "a/song_seg1.png a/song.png",
    ],
)
def test_photos_with_such_words_are_images(tmp_path, paths):
    assert images(draw(tmp_path, paths)) == sorted(paths.split())


def test_an_update_takes_no_backup_or_mask_either(small):
    before = small.records.keys()
    draw(small.input, "cat/000.png~ cat/001_mask.png")
    build(small.input, small.output)
    assert small.records.keys() == before and small.manifest["reasons"] == {"backup": 1, "mask": 1}
    for name in ("cat/000.png", "cat/001.jpg"):
        (small.input / name).unlink()
    (small.input / "cat/000.png~").chmod(0o600)
    build(small.input, small.output)
    assert small.records.keys() == before - {"cat/000.png", "cat/001.jpg"}


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("editor-backups", {}, 6),
        ("masks-among-images", {"captions": True}, 4),
        ("caption-keeps-extension", {"captions": True}, 4),
    ],
)
def test_public_samples(name, options, count):
    found = [sample for sample in planned(kit.public(f"faults/{name}"), **options).values() if sample.is_image]
    assert len(found) == count and all(bool(sample.targets.text) == bool(options) for sample in found)
    with pytest.raises(BuildError, match=r"t0_mask\.png"):
        planned(kit.public("faults/mask-suffix"))
