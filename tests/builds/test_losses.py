"""Updates that have lost targets, and files that leave the input and come back."""

import dataclasses
import shutil

import annotated
import kit
import pytest
from in_memory import build
from labelled import draw, scans, write, write_scans

from beam_pipeline import BuildError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.format import versions
from beam_pipeline.pipeline import in_memory
from beam_pipeline.pipeline.request import Request
from beam_pipeline.pipeline.run import Run

COLUMNS = {"label": "kind", "tags": "tags", "values": ["age", "size"], "group": "who", "split": "set"}
CELLS = {"kind": "cat", "tags": "a|b", "age": "1", "size": "2", "who": "p", "set": "val"}


def plan_update(built, rebuild=False, **options):
    """The build's own stages up to the placing, which write nothing."""
    request = Request.of(built.input, built.output, options, None, rebuild=rebuild, dry_run=True)
    return in_memory.plan(Run(request, "plan", versions.load(request.output)))[1]


def write_table(root, rows=8, emptied=None, count=0):
    lines = [
        ",".join([str(at), *("" if name == emptied and at < count else cell for name, cell in CELLS.items())])
        for at in range(rows)
    ]
    return write(root, "labels.csv", ",".join(["id", *CELLS]), *lines)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")
    built = kit.Built(folder / "images", folder / "dataset")
    for at in range(8):
        annotated.put_image(built.input, f"all/{at}.jpg", scene := annotated.scene(at, count=1))
        annotated.put_mask(built.input, f"masks/{at}.png", scene)
        annotated.put_text(built.input, f"xml/{at}.xml", annotated.voc_xml(scene))
        write(built.input, f"all/{at}.txt", "A cat")
    marks = {"annotations": built.input / "xml", "masks": built.input / "masks", "captions": True}
    build(built.input, built.output, table=write_table(built.input), column=COLUMNS, unlisted="unlabelled", **marks)
    return built


@pytest.fixture
def built(original, tmp_path):
    return original.copied_to(tmp_path)


@pytest.mark.parametrize(
    ("column", "noun"),
    [("kind", "a class"), ("tags", "tags"), ("size", "a value in 'size'"), ("who", "a group"), ("set", "a split")],
)
def test_most_of_a_column_cannot_be_emptied(built, column, noun):
    write_table(built.input, emptied=column, count=4)
    plan_update(built)
    write_table(built.input, emptied=column, count=5)
    for rebuild in (False, True) if column in ("kind", "tags", "size") else (False,):
        with pytest.raises(BuildError, match=f"5 of the 8 images that had {noun}.*--allow-removals"):
            plan_update(built, rebuild)


@pytest.mark.parametrize("unlisted", ["ignore", "unlabelled", "folder"])
@pytest.mark.parametrize(("files", "noun"), [("all/*.txt", "a caption"), ("xml/*", "boxes"), ("masks/*", "a mask")])
def test_most_files_of_one_kind_cannot_vanish(built, files, noun, unlisted):
    for path in sorted(built.input.glob(files))[1:]:
        path.unlink()
    with pytest.raises(BuildError, match=f"7 of the 8 images that had {noun} no longer do, such as 'all/1.jpg'"):
        plan_update(built, unlisted=unlisted)


def test_lost_rows_count_where_folders_would_stand_in_and_a_cleared_option_is_no_loss(built):
    options = {"annotations": "", "masks": "", "captions": False, "exclude": "masks", "unlisted": "folder"}
    plan_update(built, **options)
    write_table(built.input, rows=3)
    for rebuild in (False, True):
        with pytest.raises(BuildError, match="5 of the 8 images that had a row or an annotation"):
            plan_update(built, rebuild, **options)


def test_lost_images_and_lost_targets_add_up(built):
    write_table(built.input, emptied="kind", count=2)
    for at in (5, 6, 7):
        (built.input / f"all/{at}.jpg").unlink()
    with pytest.raises(BuildError, match="5 of the 8 images that had a class"):
        plan_update(built)


def test_images_that_turn_out_to_be_masks_count_as_lost_and_so_do_split_cells_under_a_train_folder(tmp_path):
    names = [f"train_images/mask_{at}.png" for at in range(4)]
    built = kit.Built(draw(tmp_path / "in", names), tmp_path / "out")
    table = write(built.input, "a.csv", "file,set", *(f"{name},val" for name in names))
    build(built.input, built.output, table=table, column="split=set", label="none")
    write(built.input, "a.csv", "file,set", *(f"{name}," for name in names))
    with pytest.raises(BuildError, match="4 of the 4 images that had a split"):
        plan_update(built)
    draw(built.input, [name.replace("mask_", "") for name in names])
    with pytest.raises(BuildError, match=r"4 of the dataset's 4 images .* now count as masks"):
        plan_update(built, table="")


def test_lost_yolo_labels_need_confirming(tmp_path):
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    build(built.input, built.output, **annotated.yolo(built.input, annotated.scenes(8)))
    for path in sorted(built.input.glob("*/labels/*"))[1:]:
        path.unlink()
    with pytest.raises(BuildError, match=r"that had boxes no longer do.*--allow-removals"):
        build(built.input, built.output)
    assert build(built.input, built.output, allow_removals=True).version == 2


def splits(built):
    return {path: row["split"] for path, row in built.rows.items() if row["status"] == "written"}


def test_a_file_that_was_away_comes_back_to_its_split(small, tmp_path, capsys):
    before, away = splits(small), tmp_path / "away"
    renamed, copied, edited, *_ = gone = [path for path, split in sorted(before.items()) if split == "val"]
    for path in gone:
        kit.put(away, path, (small.input / path).read_bytes())
        (small.input / path).unlink()
    for night in range(2):  # arrivals fill val up, so that a new file would go to train
        kit.make_classes(small.input, {"cat": 2, "dog": 2}, first=20 + 2 * night)
        build(small.input, small.output)
    assert not small.rows.keys() & gone and small.manifest["changes"] == {"added": 4, "changed": 0, "removed": 0}
    assert [kit.cli(capsys, *words, small.output)[0] for words in (["prune", "--keep=1"], ["verify"])] == [0, 0]

    shutil.copytree(away, small.input, dirs_exist_ok=True)
    (small.input / renamed).rename(small.input / "cat/renamed.jpg")
    shutil.copy(small.input / copied, small.input / "cat/copy.jpg")
    kit.put(small.input, edited, size=(20, 20))
    build(small.input, small.output)
    del before[renamed]
    assert splits(small).items() >= (before | {"cat/renamed.jpg": "val", "cat/copy.jpg": "val"}).items()


def test_a_group_that_was_away_comes_back_to_its_split(tmp_path):
    built, rows = kit.Built(tmp_path / "in", tmp_path / "out"), scans(range(0, 16, 2), each=2)
    options = {"column": ["label=finding", "group=patient"], "split": "train=0.75,val=0.25"}
    build(built.input, built.output, table=write_scans(built.input, rows), **options)
    gone = sorted({row["group"] for row in built.rows.values() if row["split"] == "val"})
    for group in gone:
        for path in built.input.glob(f"scans/scan{group[1:]}-*"):
            path.unlink()
    write_scans(built.input, rows := [row for row in rows if row[2] not in gone] + scans([20, 22], each=2))
    build(built.input, built.output)
    write_scans(built.input, rows + scans([int(group[1:]) for group in gone], each=1, first=7))
    build(built.input, built.output)
    assert [row["split"] for row in built.rows.values() if row["group"] in gone] == ["val", "val"]


def test_the_summary_names_the_patterns_that_went_and_the_images_that_came_back(small, capsys):
    build(small.input, small.output, exclude=["cat/000.png", "dog/00[12].*"])
    printed = kit.cli(capsys, "build", small.input, small.output, "--exclude=cat/000.png", "--exclude=cat/001.jpg")[1]
    assert "--exclude replaces the stored patterns, so these no longer apply: 'dog/00[12].*'." in printed
    assert "2 images that the earlier patterns left out: 'dog/001.jpg', 'dog/002.png'." in printed
    warnings = plan_update(small, rebuild=True, exclude="dog/001.jpg").reading.warnings
    assert "'cat/000.png', 'cat/001.jpg'" in warnings[0] and "'cat/000.png', 'cat/001.jpg'" in warnings[1]


def test_a_dataset_whose_classes_and_tags_are_spelled_as_floats_keeps_them(built):
    manifest = dataclasses.replace(
        versions.load(open_folder(built.output)), classes=["cat", "2.0"], tags=["a", "b", "3.0"]
    )
    kit.store_manifest(built, manifest.to_bytes().decode())
    text = (built.input / "labels.csv").read_text().replace("0,cat", "0,2.0").replace("1,cat,a|b", "1,2,3")
    write(built.input, "labels.csv", text)
    dataset = plan_update(built)
    assert (dataset.classes, dataset.tags) == (["cat", "2.0"], ["a", "b", "3.0"])
