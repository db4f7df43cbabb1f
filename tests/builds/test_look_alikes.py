"""Look-alikes in builds and updates, and --min-side."""

import functools
import itertools
import json
import shutil
from collections import Counter

import alike
import annotated
import kit
import labelled
import pytest
from in_memory import build
from PIL import Image

from beam_pipeline import BuildError
from beam_pipeline.format import names

SPLIT = {"split": "train=0.8,val=0.2", "resolution": 64}
HALF, MIRRORED = alike.COPIES["half size"], alike.COPIES["mirrored"]


@pytest.fixture
def built(tmp_path):
    return kit.Built(tmp_path / "in", tmp_path / "out")


def put(built, path, seed, copy=alike.saved):
    return kit.put(built.input, path, copy(alike.photo(seed)))


def put_photos(built, folder, seeds):
    for seed in seeds:
        put(built, f"{folder}/{seed}.jpg", seed)


def splits(built):
    return {path: row["split"] for path, row in built.rows.items() if row["status"] == "written"}


def test_copies_share_a_split_by_default_and_each_class_keeps_its_share(built):
    put_photos(built, "cat", range(40))
    put_photos(built, "dog", range(40, 80))
    for seed, copy in zip(range(0, 80, 2), list(alike.COPIES.values()) * 5, strict=False):
        put(built, f"{'cat' if seed < 40 else 'dog'}/{seed} copy.jpg", seed, copy)

    def leaks():
        found = splits(built)
        return sum(split != found[path.replace(" copy", "")] for path, split in found.items())

    build(built.input, built.output, **SPLIT)
    assert leaks() == 0 and built.manifest["class_counts"] == {"train": [48, 48], "val": [12, 12]}
    counts = {"groups": 40, "images": 80, "across_splits": 0, "across_labels": 0, "twin_in_train": {"val": 0}}
    assert built.manifest["look_alikes"] == counts and not any("alike" in it for it in built.manifest["warnings"])
    rows = built.rows
    assert (rows["cat/0.jpg"]["look_group"], rows["cat/1.jpg"]["look_group"]) == ("cat/0 copy.jpg", None)
    build(built.input, built.output, rebuild=True, look_alikes="ignore")
    assert leaks() > 5 and built.manifest["look_alikes"] is None
    assert {path: row["fingerprint"] for path, row in built.rows.items()} == {
        p: r["fingerprint"] for p, r in rows.items()
    }


def test_an_update_decodes_only_new_files_and_a_new_twin_takes_its_groups_split(built):
    put_photos(built, "cat", range(20))
    build(built.input, built.output, **SPLIT)
    before, shards = splits(built), built.shard_bytes
    copies = {path: put(built, path.replace(".", " copy."), int(path[4:-4]), HALF) for path in before}
    with kit.recording_hashes() as hashed, kit.recording_reads(built.input) as read:
        build(built.input, built.output)
    assert set(hashed) == read == {f"cat/{file.name}" for file in copies.values()} and len(hashed) == 20
    assert splits(built) == before | {f"cat/{file.name}": before[path] for path, file in copies.items()}
    assert shards.items() <= built.shard_bytes.items() and all(row["look_group"] for row in built.rows.values())
    assert built.manifest["changes"] == {"added": 20, "changed": 0, "removed": 0}
    assert len(built.images_of_both_readers()) == 40 and not build(built.input, built.output).published

    for file in copies.values():
        file.unlink()
    build(built.input, built.output)
    assert not any(row["look_group"] for row in built.rows.values()) and built.manifest["look_alikes"]["groups"] == 0


def test_a_picture_that_is_removed_and_comes_back_converted_returns_to_its_split(built):
    put_photos(built, "cat", range(30))
    build(built.input, built.output, **SPLIT)
    gone = dict(sorted(splits(built).items(), key=lambda item: item[1])[-12:])
    for path in gone:
        (built.input / path).unlink()
    build(built.input, built.output)
    for number, path in enumerate(gone):
        put(built, f"cat/back{number}.png", int(path[4:-4]), lambda image: alike.saved(image, "PNG"))
    build(built.input, built.output)
    assert [splits(built)[f"cat/back{number}.png"] for number in range(12)] == list(gone.values())


@pytest.mark.parametrize("copy", [alike.saved, HALF])
def test_pictures_keep_their_splits_when_the_files_are_renumbered(built, copy):
    put_photos(built, "cat", range(30))
    build(built.input, built.output, **SPLIT)
    before = splits(built)
    (built.input / "cat/29.jpg").unlink()
    for number in range(29):
        put(built, f"cat/{number}.jpg", number + 1, copy)
    build(built.input, built.output)
    expected = {f"cat/{number}.jpg": before[f"cat/{number + 1}.jpg"] for number in range(29)}
    assert splits(built) == expected and built.manifest["changes"] == {"added": 0, "changed": 29, "removed": 1}
    assert {it["path"] for it in built.open().examples("val")} == {it for it in expected if expected[it] == "val"}
    assert not build(built.input, built.output).published


def test_an_overwritten_file_keeps_its_split_unless_its_new_picture_has_another(built):
    put_photos(built, "cat", range(30))
    build(built.input, built.output, **SPLIT)
    before = splits(built)
    val, train = ([int(path[4:-4]) for path in before if before[path] == split] for split in ("val", "train"))
    put(built, f"cat/{val[0]}.jpg", val[0], MIRRORED)
    put(built, f"cat/{val[1]}.jpg", 100)
    put(built, "cat/what it held.jpg", val[1], HALF)
    put(built, f"cat/{train[0]}.jpg", val[2], HALF)
    put(built, f"cat/{train[1]}.jpg", 101)
    put(built, f"cat/{val[3]}.jpg", 101, HALF)
    build(built.input, built.output)
    moved = {"cat/what it held.jpg": "val", f"cat/{train[0]}.jpg": "val", f"cat/{val[3]}.jpg": "train"}
    assert splits(built) == before | moved and built.manifest["look_alikes"]["across_splits"] == 0
    assert not list((built.output / names.ABSENT).glob("*"))


@pytest.fixture
def leaky(built):
    put_photos(built, "train/cat", range(10))
    put_photos(built, "val/cat", range(10, 16))
    put_photos(built, "test/cat", range(16, 20))
    put(built, "val/cat/small.jpg", 0, HALF)
    put(built, "val/cat/mirror.jpg", 1, MIRRORED)
    put(built, "train/dog/mislabelled.jpg", 2, HALF)
    put(built, "train/cat/a small.jpg", 3, HALF)
    return built


def test_given_splits_are_never_overruled_and_their_leaks_are_told(leaky, capsys):
    planned = kit.cli(capsys, "plan", leaky.input)[1]
    printed = kit.cli(capsys, "build", leaky.input, leaky.output)[1]
    assert len(splits(leaky)) == 24 and all(path.startswith(split) for path, split in splits(leaky).items())
    for text in (planned, printed):
        assert "8 look-alikes in 4 groups: 2 across splits, 1 with different labels" in text
        assert "with a twin in train: 25.0% of val (2), 0.0% of test (0)" in text
        assert "such as 'train/cat/0.jpg' and 'val/cat/small.jpg'" in text
        assert "different labels (1 group, such as 'train/cat/2.jpg' and 'train/dog/mislabelled.jpg')" in text
    assert "decoding every image" in planned.splitlines()[0]
    assert json.loads(kit.cli(capsys, "plan", leaky.input, "--json")[1])["look_alikes"] == leaky.manifest["look_alikes"]

    listed = json.loads(kit.cli(capsys, "info", leaky.output, "--look-alikes", "--json")[1])
    assert [(row["group"], row["path"].rpartition("/")[2][:-4]) for row in listed] == [
        *[(1, "0"), (1, "small"), (2, "1"), (2, "mirror")],
        *[(3, "2"), (3, "mislabelled"), (4, "3"), (4, "a small")],
    ]
    _, text, total = kit.cli(capsys, "info", leaky.output, "--look-alikes")
    assert text.splitlines()[1] == "1\tval/cat/small.jpg\tval\tcat\t60\t80\twritten"
    assert total == "8 look-alikes in 4 groups.\n"


def test_a_twin_of_a_given_test_image_is_dealt_like_any_other(leaky):
    shutil.rmtree(leaky.input / "val")
    put(leaky, "train/cat/of test.jpg", 16, HALF)
    build(leaky.input, leaky.output, **SPLIT)
    found = splits(leaky)
    assert found["test/cat/16.jpg"] == "test" != found["train/cat/of test.jpg"]
    assert leaky.manifest["look_alikes"]["across_splits"] == 1


@pytest.mark.parametrize("is_update", [False, True])
def test_drop_keeps_a_copy_outside_train_else_the_largest(leaky, is_update, capsys):
    if is_update:
        build(leaky.input, leaky.output)
    build(leaky.input, leaky.output, look_alikes="drop")
    dropped = {path: row["detail"] for path, row in leaky.rows.items() if row["reason"] == "look_alike"}
    assert dropped == {
        "train/cat/0.jpg": "Looks like 'val/cat/small.jpg'",
        "train/cat/1.jpg": "Looks like 'val/cat/mirror.jpg'",
        "train/dog/mislabelled.jpg": "Looks like 'train/cat/2.jpg', but with other labels",
        "train/cat/a small.jpg": "Looks like 'train/cat/3.jpg'",
    }
    assert any("labels differ" in it and "'train/dog/mislabelled.jpg'" in it for it in leaky.manifest["warnings"])
    assert leaky.images().keys() == leaky.rows.keys() - dropped.keys() and leaky.open().classes == ["cat", "dog"]
    assert kit.cli(capsys, "info", leaky.output, "--look-alikes")[1].count("\tignored\n") == 4

    (leaky.input / "val/cat/small.jpg").unlink()
    with kit.recording_hashes() as hashed:
        build(leaky.input, leaky.output)
    assert not hashed and splits(leaky)["train/cat/0.jpg"] == "train" and leaky.manifest["reasons"] == {"look_alike": 3}
    build(leaky.input, leaky.output, look_alikes="group")
    assert len(splits(leaky)) == 23


def test_drop_keeps_the_copy_that_has_the_objects(built):
    scenes = {"small.jpg": annotated.Scene((60, 80), [(0, 5, 5, 30, 30)]), "large.jpg": annotated.Scene((120, 160), [])}
    put(built, "small.jpg", 0, HALF)
    put(built, "large.jpg", 0)
    boxes = annotated.put_json(built.input, "boxes.json", annotated.coco_json(scenes))
    build(built.input, built.output, annotations=boxes, look_alikes="drop")
    assert list(splits(built)) == ["small.jpg"]


@pytest.mark.parametrize("target", ["mask", "caption", "value"])
def test_drop_keeps_the_copy_that_has_a_target_and_warns_if_it_cannot(built, target):
    for seed, split in enumerate(("train", "val")):
        put(built, f"images/train/small{seed}.jpg", seed, HALF)
        put(built, f"images/{split}/large{seed}.jpg", seed)
        if target == "mask":
            kit.put(built.input, f"masks/train/small{seed}.png", alike.saved(Image.new("L", (80, 60), 1), "PNG"))
        elif target == "caption":
            kit.put(built.input, f"images/train/small{seed}.txt", b"a cat")
    options = {"captions": True}
    if target == "mask":
        options = {"masks": built.input / "masks", "unlisted": "unlabelled"}
    elif target == "value":
        rows = "small0.jpg,0", "small1.jpg,0", "large0.jpg,", "large1.jpg,"
        options = {"table": labelled.write(built.input, "rows.csv", "file,age", *rows), "column": "values=age"}
    build(built.input / "images", built.output, look_alikes="drop", **options)
    assert splits(built).keys() == {"train/small0.jpg", "val/large1.jpg"}
    assert any("labels differ" in it and "'train/small1.jpg'" in it for it in built.manifest["warnings"])


def test_of_one_size_drop_keeps_the_copy_in_colour(built):
    put(built, "cat/a grey.png", 0, lambda image: alike.saved(image.convert("L"), "PNG"))
    build(built.input, built.output, look_alikes="drop")
    put(built, "cat/colour.jpg", 0)
    build(built.input, built.output)
    assert list(splits(built)) == ["cat/colour.jpg"]


def test_drop_does_not_keep_a_copy_that_cannot_be_decoded(built):
    put_photos(built, "cat", range(3))
    kit.put(built.input, "cat/large.jpg", alike.saved(alike.photo(0).resize((640, 480)))[:-300])
    build(built.input, built.output, look_alikes="drop", max_rejected=0.5)
    assert built.manifest["reasons"] == {"truncated": 1} and len(splits(built)) == 3


def test_one_split_is_not_searched_until_it_gets_another(built, capsys):
    put_photos(built, "train/cat", range(6))
    with kit.recording_hashes() as hashed:
        build(built.input, built.output, layout="splits")
    assert not hashed and built.manifest["look_alikes"] is None
    status, _, error = kit.cli(capsys, "info", built.output, "--look-alikes")
    assert status == 1 and "--look-alikes group" in error
    put(built, "val/cat/copy.jpg", 0, HALF)
    with kit.recording_hashes() as hashed, kit.recording_decodes() as encoded:
        build(built.input, built.output)
    assert (len(hashed), encoded) == (7, ["val/cat/copy.jpg"])
    assert built.manifest["look_alikes"]["twin_in_train"] == {"val": 1}


@pytest.mark.parametrize(("second", "is_searched"), [("val", False), ("", True), ("test", True)])
def test_splits_from_a_table_count_too(built, second, is_searched):
    put(built, "images/a.jpg", 0)
    put(built, "images/b.jpg", 0, HALF)
    table = labelled.write(built.input, "rows.csv", "file,kind,part", "a.jpg,x,val", f"b.jpg,x,{second}")
    build(built.input, built.output, table=table, column=["label=kind", "split=part"])
    assert (built.manifest["look_alikes"] or {}).get("across_splits") == (1 if is_searched else None)


def test_a_dataset_of_a_release_keeps_every_split_and_is_hashed_once(built):
    fixture = kit.ROOT / "tests/fixtures/format2_labels"
    built = kit.Built(fixture / "images", fixture / "dataset").copied_to(built.input)
    before, table = splits(built), built.input / "scans.csv"
    with kit.recording_hashes() as hashed:
        build(built.input, built.output)
    assert not hashed
    in_val = min(path for path in before if before[path] == "val")
    for number in range(2):
        kit.put(
            built.input, f"scans/copy{number}.jpg", alike.saved(Image.open(built.input / in_val), quality=95 - number)
        )
        table.write_bytes(table.read_bytes() + b"copy%d.jpg;clear;new%d;;\r\n" % (number, number))
        with kit.recording_hashes() as hashed:
            build(built.input, built.output)
        assert len(hashed) == (1 if number else len(before) + 1)
    assert splits(built) == before | {"scans/copy0.jpg": "val", "scans/copy1.jpg": "val"}


def test_twins_tie_their_groups_together(built):
    rows = labelled.scans(range(40), each=2)
    for at, (file, *_) in enumerate(rows):  # the first scans of each two patients are one picture
        put(built, f"scans/{file}", at if at % 2 else at // 4 * 4, alike.saved if at % 4 else HALF)
    table = labelled.write_scans(built.input, rows)
    build(built.input, built.output, table=table, column=["label=finding", "group=patient"], **SPLIT)
    found = [splits(built)[f"scans/{file}"] for file, *_ in rows]
    assert all(len(set(found[at : at + 4])) == 1 for at in range(0, 80, 4)) and found.count("val") == 16

    put(built, "scans/scan99-0.png", 4 * (found.index("val") // 4), MIRRORED)
    labelled.write_scans(built.input, rows + labelled.scans([99]))
    build(built.input, built.output)
    assert [splits(built)[f"scans/scan99-{at}.png"] for at in range(3)] == ["val"] * 3


def put_video(built, folder, count):
    for number, frame in enumerate(alike.frames(folder, count)):
        kit.put(built.input, f"{folder}/{number:03d}.jpg", alike.saved(frame))


def test_a_chain_is_cut_once_if_it_would_swallow_its_class_and_else_stays_whole(built):
    put_video(built, "all", 100)
    put_video(built, "half", 40)
    put_photos(built, "half", range(1000, 1040))
    build(built.input, built.output, **SPLIT)
    found = splits(built)
    assert built.manifest["class_counts"] == {"train": [80, 64], "val": [20, 16]}
    assert {found[f"half/{number:03d}.jpg"] for number in range(40)} == {"train"}
    frames = [found[f"all/{number:03d}.jpg"] for number in range(100)]
    assert sum(one != other for one, other in itertools.pairwise(frames)) == 1
    assert 0 < built.manifest["look_alikes"]["twin_in_train"]["val"] < 10
    assert any("Look-alikes are in more than one split" in it for it in built.manifest["warnings"])

    build(built.input, built.output, look_alikes="drop")
    kept = Counter(split for path, split in splits(built).items() if path.startswith("all/"))
    assert kept["train"] >= 5 and kept["val"] >= 2 and built.manifest["look_alikes"]["groups"] == 0


def test_the_frames_of_a_cut_chain_keep_their_splits_under_other_numbers(built):
    put_video(built, "all", 50)
    build(built.input, built.output, **SPLIT)
    before, files = {row["sha256"]: row["split"] for row in built.rows.values()}, sorted(built.input.glob("all/*"))
    for file, data in zip(files, [file.read_bytes() for file in files[::-1]], strict=True):
        file.write_bytes(data)
    build(built.input, built.output)
    assert set(before.values()) == {"train", "val"} and built.manifest["changes"]["changed"] == 50
    assert {row["sha256"]: row["split"] for row in built.rows.values()} == before


def test_groups_that_keep_a_split_far_from_its_share_stop_a_first_build_and_warn_in_an_update(built):
    put_photos(built, "cat", range(1, 4))
    for quality in range(50, 97):
        put(built, f"cat/q{quality}.jpg", 0, functools.partial(alike.saved, quality=quality))
    with pytest.raises(
        BuildError, match=r"val 3 of 50 images \(6%\).* 20%.*holds 47 .*'cat/q50.jpg'.*--look-alikes drop"
    ):
        build(built.input, built.output, **SPLIT)
    assert not (built.output / "manifest.json").exists()
    build(built.input, built.output, look_alikes="drop", **SPLIT)
    assert len(before := splits(built)) == 4
    build(built.input, built.output, look_alikes="group")
    assert before.items() <= splits(built).items() and any(
        "--split asks for" in it for it in built.manifest["warnings"]
    )


def test_a_group_that_swallows_its_class_stops_the_build(built):
    put_photos(built, "cat", range(1, 100))
    for quality in range(60, 90):
        put(built, f"dog/q{quality}.jpg", 0, functools.partial(alike.saved, quality=quality))
    with pytest.raises(BuildError, match="val 0 of 30 images of the class 'dog'"):
        build(built.input, built.output, **SPLIT)


def test_tiny_classes_and_blank_images_are_no_reason_to_stop(built):
    for seed in range(20):
        put(built, f"class{seed}/only.jpg", seed)
    put(built, "class0/copy.jpg", 0, HALF)
    build(built.input, built.output, **SPLIT)
    assert set(splits(built).values()) == {"train"}
    shutil.rmtree(built.input)
    for seed in range(40):
        kit.put(built.input, f"blank/{seed}.png", alike.saved(alike.near_blank(seed), "PNG"))
    build(built.input, built.output, rebuild=True)
    assert Counter(splits(built).values()) == {"train": 32, "val": 8}


def test_a_twin_is_not_blamed_for_the_shares_that_a_tables_groups_miss(built):
    rows = [(f"{at}.png", "spot", "one patient" if at < 38 else f"p{at}") for at in range(40)]
    put(built, "scans/38.png", 0)
    put(built, "scans/39.png", 0, HALF)
    table = labelled.write_scans(built.input, rows)
    build(built.input, built.output, table=table, column=["label=finding", "group=patient"], **SPLIT)
    assert Counter(splits(built).values()) == {"train": 38, "val": 2}


@pytest.mark.parametrize("classes", [5, 20])
def test_twins_are_not_blamed_for_the_share_that_tiny_classes_miss(built, classes):
    for seed in range(classes):
        put(built, f"class{seed}/only.jpg", seed)
        put(built, f"class{seed}/copy.jpg", seed, HALF)
    build(built.input, built.output, **SPLIT)
    assert Counter(splits(built).values()) == {"train": 2 * classes}
    assert built.manifest["look_alikes"]["groups"] == classes
    assert not any("look-alikes" in it for it in built.manifest["warnings"])


def test_min_side_leaves_out_small_images_and_can_be_changed(built):
    kit.make_classes(built.input, {"cat": 8})
    kit.put(built.input, "ant/thin.png", size=(19, 200))
    kit.put(built.input, "cat/edge.png", size=(20, 20))
    build(built.input, built.output, min_side=20)
    assert (built.rows["ant/thin.png"]["detail"], built.manifest["reasons"]) == ("19 x 200", {"too_small": 1})
    assert built.open().classes == ["ant", "cat"] and len(built.images()) == 9
    build(built.input, built.output, min_side=21)
    assert built.manifest["changes"]["removed"] == 1 and "cat/edge.png" not in built.images()
    with pytest.raises(BuildError, match="below --min-side"):
        build(built.input, built.output, min_side=100)
    build(built.input, built.output, min_side=1)
    assert len(built.images()) == 10


def test_the_annotations_of_a_small_image_are_no_strays(built):
    options = annotated.yolo(built.input, scenes := annotated.scenes(8))
    least = 1 + min(min(scene.size) for scene in scenes.values())
    build(built.input, built.output, min_side=least, **options)
    small = sum(min(scene.size) < least for scene in scenes.values())
    assert small and built.manifest["reasons"]["too_small"] == small and "no_file" not in built.manifest["reasons"]
