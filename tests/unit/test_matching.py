"""Which row and caption belong to which file, and which files are chosen."""

import re

import kit
import labelled
import pytest
from labelled import draw, given, planned, write

from beam_pipeline import BuildError, UsageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.options.resolving import resolve
from beam_pipeline.options.settings import Settings
from beam_pipeline.plan import preview

LABEL = {"column": {"label": "label"}}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def labels(root, *rows, header="id,label", name="labels.csv", **options):
    return given(root, table=write(root, name, header, *rows), **LABEL | options)


def warnings(root, **options):
    return "\n".join(preview(open_folder(root), options)["warnings"])


@pytest.mark.parametrize(
    ("value", "path"),
    [
        ("0007", "a/b/0007.jpg"),
        ("7", "7.JPEG"),
        ("22.05", "22.05.png"),
        ("22.05.png", "22.05.png"),
        ("22", "22.png"),
        ("b/0007", "a/b/0007.jpg"),
        (r".\a\b\0007.jpg", "a/b/0007.jpg"),
        ("data/a/b/0007.jpg", "a/b/0007.jpg"),
        (r"C:\work\data\a\b\0007.jpg", "a/b/0007.jpg"),
        ("{root}/a/b/0007.jpg", "a/b/0007.jpg"),
        ("../data/7.JPEG", "7.JPEG"),
        ("caf\u00e9", "cafe\u0301.png"),
        ("the\u0301.png", "th\u00e9.png"),
        ("same.png", "same.png"),
        ("same.png.png", "same.png.png"),
        ("a/same.png", "a/same.png"),
    ],
)
def test_a_value_finds_its_file_and_no_other(root, value, path):
    draw(root, "a/b/0007.jpg 7.JPEG 22.05.png 22.png cafe\u0301.png th\u00e9.png same.png same.png.png a/same.png")
    assert labels(root, f"{value.format(root=root)},cat") == {path: "cat"}


@pytest.mark.parametrize("value", ["../other/1.jpg", "{outside}/other/1.jpg", "../1.jpg", "x/../../1.jpg", "/1.jpg"])
def test_a_row_reaches_nothing_outside_the_input(root, value):
    draw(root.parent, "other/1.jpg 1.jpg data/1.jpg data/2.jpg")
    assert labels(root, f"{value.format(outside=root.parent)},outside", "2.jpg,inside") == {"2.jpg": "inside"}


def test_a_table_outside_the_input_may_point_into_it(root):
    table = write(root.parent, "notes/labels.csv", "id,label", "../data/1.jpg,cat", "2,dog")
    assert given(draw(root, "1.jpg 2.jpg"), table=table, **LABEL) == {"1.jpg": "cat", "2.jpg": "dog"}


def test_a_row_whose_file_is_gone_does_not_take_another_folders(root):
    draw(root, "train/1.png test/1.png test/2.png")
    tables = [
        write(root, f"{name}/metadata.csv", "file_name,label", f"1.png,{name}", "2.png,two")
        for name in ("train", "test")
    ]
    found = planned(root, table=tables, **LABEL)
    assert (found["train/metadata.csv:3"].reason, found["train/1.png"].label) == ("no_file", "train")
    assert given(root, table=tables, exclude="test", **LABEL) == {"train/1.png": "train"}


@pytest.mark.parametrize(("kept", "other"), [("train", "test"), ("day", "night")])
def test_the_table_of_an_excluded_or_empty_folder_labels_no_other(root, kept, other):
    draw(root, [f"{folder}/{number}.jpg" for folder in (kept, other) for number in (1, 2)])
    tables = [write(root, f"{folder}/l.csv", "id,label", row) for folder, row in ((kept, "1,cat"), (other, "2,dog"))]
    assert given(root, table=tables, exclude=f"/{other}", **LABEL) == {f"{kept}/1.jpg": "cat"}
    for path in root.glob("test/*.jpg"):
        path.unlink()
    if other == "test":
        with pytest.raises(BuildError, match=r"test/l.csv' names none of the images in its own folder, 'test/'"):
            given(root, table=tables, **LABEL)


@pytest.mark.parametrize(("name", "value"), [("scan", "{}.dcm"), ("number", "000{}"), ("image_id", "i{}")])
def test_row_numbers_do_not_stand_in_for_names_that_match_nothing(root, name, value):
    draw(root, "1.jpg 2.jpg")
    rows = f"1,{value.format(2)},b", f"2,{value.format(1)},a"
    with pytest.raises(BuildError, match=f"only by its column 'No', which counts the rows. Its column '{name}' has"):
        labels(root, *rows, header=f"No,{name},label")
    assert labels(root, "1,0.5,a", "2,0.7,b", header="id,margin,label") == {"1.jpg": "a", "2.jpg": "b"}


@pytest.mark.parametrize(
    ("heading", "mask"),
    [("mask", "{}_m.png"), ("Mask file", "m/{}x.png"), ("file", "masks/{}.png"), ("b", "{}_gt.png")],
)
def test_a_column_of_masks_does_not_outrank_the_ids(root, heading, mask):
    draw(root, [name.format(number) for name in ("{}.jpg", mask) for number in (1, 2)])
    rows = [f"{number},{mask.format(number)},x" for number in (1, 2)]
    assert labels(root, *rows, header=f"id,{heading},label") == {"1.jpg": "x", "2.jpg": "x"}


def test_numbers_that_name_other_files_than_a_column_of_names_are_a_question(root):
    with pytest.raises(BuildError, match="more than one column whose values fit"):
        labels(draw(root, "1.jpg 1_m.png"), "1,1_m.png,x", header="id,other,label")


@pytest.mark.parametrize(("own", "other"), [("train", "test"), ("train_images", "TestImages"), ("a/train", "a/test")])
@pytest.mark.parametrize("ending", ["", ".jpg"])
def test_a_row_of_train_csv_takes_no_image_of_another_split(root, own, other, ending):
    draw(root, f"{own}/1.jpg {own}/2.jpg {other}/1.jpg {other}/3.jpg")
    rows = [f"{number}{ending},cat" for number in (1, 2, 3)]
    assert labels(root, *rows, name="train.csv") == {f"{own}/1.jpg": "cat", f"{own}/2.jpg": "cat"}
    assert labels(root, f"{own}/1.jpg,cat", f"{other}/3.jpg,dog", name="train.csv")[f"{other}/3.jpg"] == "dog"


def test_a_row_that_fits_only_an_image_in_val_is_a_question_unless_that_has_a_row(root):
    draw(root, "train/1.jpg val/2.jpg")
    with pytest.raises(BuildError, match=r"line 3 of 'train.csv', '2' fits only 'val/2.jpg'"):
        labels(root, "1,cat", "2,cat", name="train.csv")
    tables = [root / "train.csv", write(root, "val.csv", "id,label", "2,dog")]
    assert given(root, table=tables, **LABEL) == {"train/1.jpg": "cat", "val/2.jpg": "dog"}


def test_val_csv_may_list_the_images_of_a_train_folder(root):
    draw(root, "train_images/1.jpg train_images/2.jpg test_images/3.jpg")
    tables = [write(root, f"{name}.csv", "id,label", f"{at},a") for at, name in enumerate(("train", "val", "test"), 1)]
    splits = {path: sample.split for path, sample in planned(root, table=tables, **LABEL).items() if sample.is_image}
    assert splits == {"train_images/1.jpg": "train", "train_images/2.jpg": "val", "test_images/3.jpg": "test"}


@pytest.mark.parametrize("paths", ["1.jpg 1.png", "1.jpg test/1.jpg", "test/1.jpg train/1.jpg"])
def test_an_id_that_fits_two_files_names_them(root, paths):
    first, second = paths.split()
    with pytest.raises(BuildError, match=f"line 2 of 'labels.csv', '1' fits more than one file: '{first}', '{second}'"):
        labels(draw(root, paths), "1,cat")
    assert labels(root, "1,cat", exclude=f"/{first}") == {second: "cat"}


def test_two_rows_that_disagree_are_named(root):
    with pytest.raises(BuildError, match=r"'1.jpg', and disagree on its label: line 2 .* 'cat', and line 4 .* 'dog'"):
        labels(draw(root, "1.jpg 2.jpg"), "1,cat", "2,cat", "1.jpg,dog")
    tables = [write(root, f"{name}.csv", "id,label", "1,cat") for name in ("train", "val")]
    with pytest.raises(BuildError, match=r"disagree on its split: .*train.csv.*val.csv"):
        given(root, table=tables, **LABEL)


@pytest.mark.parametrize("column", [{}, {"path": "id"}])
def test_a_table_that_matches_nothing_shows_a_value_beside_a_path(root, column):
    with pytest.raises(BuildError, match=r"column 'id' has '7', and a real path is 'images/0007.jpg'"):
        labels(draw(root, "images/0007.jpg"), "7,cat", column=LABEL["column"] | column)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (",name,label", ["0,2,b", "1,0,c", "2,1,a"]),
        ("row,name,label", ["0,2.jpg,b", "1,0.jpg,c", "2,1.jpg,a"]),
        ("age,name,label", ["1,2,b", "1,0,c", "2,1,a"]),
        ("id,label,name", ["2,b,images/2.jpg", "0,c,images/0.jpg", "1,a,images/1.jpg"]),
    ],
)
def test_the_path_column_is_found_among_others_that_fit(root, header, rows):
    draw(root, "images/0.jpg images/1.jpg images/2.jpg")
    assert labels(root, *rows, header=header) == {"images/2.jpg": "b", "images/0.jpg": "c", "images/1.jpg": "a"}


@pytest.mark.parametrize("rows", [["0,1,a", "1,0,b"], ["images/0.jpg,small/0.jpg,a", "images/1.jpg,small/1.jpg,b"]])
def test_two_columns_that_fit_alike_are_a_question(root, rows):
    draw(root, "images/0.jpg images/1.jpg")
    with pytest.raises(BuildError, match="more than one column whose values fit the images: 'x', 'y'"):
        labels(root, *rows, header="x,y,label")
    assert labels(root, *rows, header="x,y,label", column=["label=label", "path=x"])["images/0.jpg"] == "a"


def test_leftovers_on_both_sides(root):
    draw(root, "cat/1.jpg cat/2.jpg emu/4.jpg")
    kit.put(root, "cat/3.jpg", b"")
    rows = "1,dog", "9,dog"
    assert labels(root, *rows) == {"cat/1.jpg": "dog"}
    for choice, others in (("unlabelled", [None, None]), ("folder", ["cat", "emu"])):
        found = labels(root, *rows, unlisted=choice, max_rejected=1)
        assert [label for _, label in sorted(found.items())] == ["dog", *others]
    found = warnings(root, table=root / "labels.csv", **LABEL)
    assert "for 1 row, such as '9' at 'labels.csv:3'" in found and "No row names 3 images, such as 'cat/2.jpg'" in found


@pytest.mark.parametrize(("role", "kind"), [("label", "class"), ("tags", "tag")])
def test_an_empty_column_gets_a_warning(root, role, kind):
    table = write(draw(root, "1.jpg"), "labels.csv", "id,x", "1,")
    assert f"No image has a {kind}: the column 'x' is empty" in warnings(root, table=table, column={role: "x"})


def test_a_split_comes_from_the_cell_then_the_folder_then_the_tables_name(root):
    draw(root, "train/1.jpg train/2.jpg")
    table = write(root, "val.csv", "id,label,set", "1,a,Validation", "2,a,")
    found = planned(root, table=table, column=["label=label", "split=set"])
    assert (found["train/1.jpg"].split, found["train/2.jpg"].split) == ("val", "train")
    with pytest.raises(BuildError, match="a table already gives: 'val'"):
        planned(root, table=table, column=["label=label", "split=set"], split="train=0.5,val=0.5")
    with pytest.raises(BuildError, match=r"line 2 .* '../x' is no split's name"):
        labels(root, "1,a,../x", header="id,label,set", column=["split=set"])

    other = draw(root.with_name("other"), "images/1.jpg images/2.jpg")
    tables = [write(other, name, "id,label", f"{at},a") for at, name in enumerate(("train_v2.csv", "Val.csv"), 1)]
    assert [planned(other, table=tables, **LABEL)[f"images/{at}.jpg"].split for at in (1, 2)] == ["train", "val"]


def test_a_table_without_classes_takes_them_from_folders_only_if_asked(root):
    table = write(draw(root, "cat/1.jpg dog/2.jpg"), "labels.csv", "id,age", "1,3", "2,4")
    assert set(given(root, table=table, column="values=age").values()) == {None}
    for options in ({"column": "values=age", "label": "top"}, {"column": "group=age"}):
        assert given(root, table=table, **options) == {"cat/1.jpg": "cat", "dog/2.jpg": "dog"}


def test_a_table_without_a_label_column_does_not_make_images_a_class(root):
    table = write(draw(root, "images/1.jpg"), "labels.csv", "id,label,who", "1,cat,p1")
    with pytest.raises(BuildError, match=r"(?s)do not look like classes.*--column label=NAME"):
        planned(root, table=table, column="group=who")


def test_tiny_imagenets_test_folder_does_not_become_a_class(root):
    labelled.tiny_imagenet(root)
    with pytest.raises(BuildError, match=r"(?s)'test/images' would become a class.*--exclude"):
        planned(root, table=root / "val/val_annotations.txt", column="label=2", unlisted="folder")


def test_a_group_in_two_given_splits_gets_a_warning(root):
    table = write(draw(root, "train/a/1.jpg val/a/2.jpg val/b/3.jpg"), "labels.csv", "id,who", "1,p1", "2,p1", "3,p2")
    assert "more than one split (1 group, such as 'p1')" in warnings(root, table=table, column="group=who")


def test_a_missing_table_points_to_the_one_in_the_input(root, monkeypatch):
    write(draw(root, "1.jpg"), "labels.csv", "id,label")
    monkeypatch.chdir(root.parent)
    with pytest.raises(BuildError, match=r"does not exist.* There is '.*/data/labels.csv'"):
        planned(root, table="labels.csv", **LABEL)


def test_a_folder_is_no_table(root):
    with pytest.raises(BuildError, match=r"data/train' is a folder"):
        planned(draw(root, "train/1.jpg"), table=root / "train", **LABEL)


def test_a_table_reached_through_a_link_is_still_inside(root):
    write(draw(root, "1.jpg"), "labels.csv", "id,label", "1,a")
    root.with_name("link").symlink_to(root)
    found = preview(open_folder(root.with_name("link")), {"table": root / "labels.csv", **LABEL})
    assert found["settings"]["table"] == ["labels.csv"]


@pytest.mark.parametrize(
    ("options", "classes", "images"),
    [
        ({}, "cat dog empty e\u0301te\u0301", 5),
        ({"exclude": ["dog", "./empty/", "\u00e9t\u00e9"]}, "cat", 2),
        ({"exclude": "*.png"}, "cat empty e\u0301te\u0301", 3),
        ({"exclude": "/dog"}, "cat empty e\u0301te\u0301", 4),
        ({"exclude": ["cat/**", "!1.jpg"]}, "cat dog empty e\u0301te\u0301", 3),
        ({"include": ["/cat", "/empty"]}, "cat empty", 3),
        ({"include": "*.png", "exclude": "/cat"}, "dog", 1),
    ],
    ids=str,
)
def test_an_excluded_class_gets_no_id(root, options, classes, images):
    draw(root, "cat/1.jpg cat/2.png cat/dog/3.jpg dog/1.png e\u0301te\u0301/1.jpg")
    (root / "empty").mkdir()
    found = preview(open_folder(root), options)
    assert (found["classes"], found["counts"]["written"]) == (classes.replace("e\u0301", "\u00e9").split(), images)
    idle = re.findall(r"No file matches (.*) of --include", "\n".join(found["warnings"]))
    assert sum(found["counts"].values()) == 5 and idle == ["'./empty/'"] * ("./empty/" in options.get("exclude", ""))


def test_a_pattern_that_matches_nothing_is_named(root):
    draw(root, "cat/1.jpg dog/1.jpg")
    assert "No file matches 'data/dog' of" in warnings(root, exclude=["data/dog", "cat"])
    with pytest.raises(BuildError, match=r"no images in .* left out 2"):
        planned(root, include="*.gif")
    with pytest.raises(UsageError, match=r"gitignore's patterns.*\[z-a\]"):
        planned(root, include="[z-a]")


def test_classes_from_file_names(root):
    draw(root, "train/cat.1.jpg val/dog.2.jpg val/9.jpg")
    options = {"label_pattern": r"([a-z]+)\.\d+\.jpg"}
    with pytest.raises(BuildError, match=r"finds no class in the paths of 1 image, such as 'val/9.jpg'"):
        planned(root, **options)
    expected = {"train/cat.1.jpg": "cat", "val/dog.2.jpg": "dog"}
    assert given(root, loose_images="ignore", **options) == expected
    assert given(root, loose_images="unlabelled", **options) == expected | {"val/9.jpg": None}


def test_captions_pair_by_folder_and_stem(root):
    draw(root, "a/1.png a/1.jpg b/1.png b/22.05.png b/cafe\u0301.png")
    for name in ("a/1.txt", "b/22.05.TXT", "b/22.txt", "b/caf\u00e9.txt"):
        write(root, name, f" of {name} ")
    kit.put(root, "README.txt", "no image's: é".encode("cp1252"))
    expected = {"a/1.png": "of a/1.txt", "b/1.png": None, "b/22.05.png": "of b/22.05.TXT"}
    assert given(root, "text", captions=True, include="*.png") == expected | {"b/cafe\u0301.png": "of b/caf\u00e9.txt"}
    table = write(root, "labels.csv", "id,label", "a/1.jpg,cat")
    assert planned(root, captions=True, table=table, **LABEL)["a/1.jpg"].targets[:4] == ("cat", (), (), "of a/1.txt")
    assert planned(root, captions=True)["b/22.txt"].reason == "caption_without_image"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "No image in .* has a caption"),
        ({"1.txt": "a\né".encode("cp1252")}, "'1.txt' cannot be used. It is not UTF-8, at line 2.*--text-encoding"),
        ({"1.txt": b"A cat\0\0\0"}, "NUL byte at line 1"),
        ({"1.txt": b"a", "1.png.txt": b"b"}, "two captions that differ: '1.png.txt' and '1.txt'"),
        ({"1.txt": b"x" * 100_001}, "over 100,000 bytes"),
        ({"1.txt": b"a", "1.caption": b"b"}, "two captions that differ: '1.caption' and '1.txt'"),
    ],
)
def test_doubtful_captions_are_named(root, files, words):
    draw(root, "1.png")
    for name, data in files.items():
        kit.put(root, name, data)
    with pytest.raises(BuildError, match=words):
        planned(root, captions=True)


def test_a_caption_may_keep_its_images_extension_and_have_any_encoding(root):
    draw(root, "1.jpg 1.png 2.png 3.png")
    for name, encoding in (("1.jpg.txt", "utf-16"), ("2.png.caption", "utf-8-sig"), ("3.txt", "cp1251")):
        kit.put(root, name, "кот\r\n".encode(encoding))
    found = given(root, "text", captions=True, text_encoding="windows-1251")
    assert found == {"1.jpg": "кот", "1.png": None, "2.png": "кот", "3.png": "кот"}


def test_text_files_beside_most_images_point_to_captions(root):
    write(draw(root, "1.jpg 2.jpg 3.jpg"), "1.txt", "A cat")
    write(root, "README.txt", "Cats")
    assert "--captions" not in warnings(root)
    write(root, "2.jpg.txt", "A dog")
    assert "such as '1.txt'. If those are captions, add --captions" in warnings(root)
    assert "--captions" not in warnings(root, captions=True)


def test_a_pattern_that_takes_too_long_is_refused(root):
    draw(root, "a" * 200 + ".jpg")
    with pytest.raises(BuildError, match=r"takes over 1 s|finds no class"):
        planned(root, label_pattern=r"^((\w+_?)+)\.png$")
    with pytest.raises(BuildError, match="takes over 1 s, which is the limit, to search 'aaa"):
        planned(root, label_pattern=r"^(a|aa)+\.(?=p)")


def test_options_as_text_and_as_values_mean_the_same():
    typed = resolve({"table": ["a.csv"], "column": ["Tags=a, b", "label=x,y", "tags=c", "path=1"], "exclude": ["z"]})
    assert typed == resolve({"table": "a.csv", "column": {"path": 1, "label": "x,y", "tags": [*"abc"]}, "exclude": "z"})
    assert Settings.from_json(typed.to_json()) == typed


def test_which_options_change_without_a_rebuild():
    stored = resolve({"table": "a.csv", "column": "label=x", "exclude": "z"})
    later = resolve({"table": "b.csv", "column": ["text=t", "tags=a"], "exclude": ""}, stored)
    assert (later.exclude, later.roles) == (None, {"label": ("x",), "tags": ("a",), "text": ("t",)})
    assert resolve({"column": "text="}, later).roles.keys() == {"label", "tags"}
    for options in ({"column": "label=y"}, {"column": "tags=b"}, {"table": ""}):
        with pytest.raises(UsageError, match=r"--column \w+ is \w+, but was .*--rebuild"):
            resolve(options, later)
