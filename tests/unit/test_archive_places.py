"""Which class and split the members of archives get, as `plan` finds them."""

import kit
import pytest
from labelled import draw, planned, write
from packing import contents, image, pack

from beam_pipeline import BuildError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.plan import preview


def laid_out(root, archives):
    """`archives` is such as "a.zip: cat/1.jpg dog/1.jpg; cat/2.jpg", which also has one file."""
    for name, _, members in (part.strip().partition(":") for part in archives.split(";")):
        pack(root / name, members) if members else draw(root, name)
    return root


def found(root, **options):
    images = (it for it in planned(root, **options).values() if it.is_image)
    return " ".join(sorted(f"{it.path}={it.label or ''}" + f"@{it.split}" * (it.split != "train") for it in images))


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ("cat/1.jpg dog/1.jpg", "cat/1.jpg=cat dog/1.jpg=dog"),
        ("pets/cat/1.jpg pets/dog/1.jpg README.md __MACOSX/pets/._cat", "cat/1.jpg=cat dog/1.jpg=dog"),
        ("a/b/cat/1.jpg a/b/dog/1.jpg a/LICENSE", "cat/1.jpg=cat dog/1.jpg=dog"),
        ("Pets/cat/1.jpg Pets/dog/1.jpg readme[1].txt docs/terms.pdf", "cat/1.jpg=cat dog/1.jpg=dog"),
        ("data/train/a/1.jpg data/test/a/1.jpg sample_submission.csv", "test/a/1.jpg=a@test train/a/1.jpg=a"),
        ("pets/cat/1.jpg", "cat/1.jpg=cat"),
        ("photos/1.jpg photos/2.jpg", "1.jpg= 2.jpg="),
        ("pets/test/cat/1.jpg pets/test/dog/1.jpg", "test/cat/1.jpg=cat@test test/dog/1.jpg=dog@test"),
        ("./cat/1.jpg /dog/1.jpg ../../emu/1.jpg", "cat/1.jpg=cat dog/1.jpg=dog emu/1.jpg=emu"),
    ],
)
@pytest.mark.parametrize("name", ["x.zip", "x.tar.gz"])
def test_an_archive_as_the_input(tmp_path, name, members, expected):
    assert found(pack(tmp_path / name, members)) == expected
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("archives", "options", "expected"),
    [
        ("archive.zip: w/cat/1.jpg w/dog/1.jpg", {}, "cat/1.jpg=cat dog/1.jpg=dog"),
        ("cat.zip: 1.jpg; dog.tar: dog/1.jpg", {}, "cat/1.jpg=cat dog/1.jpg=dog"),
        ("cat.zip: images/1.jpg; dog.zip: images/1.jpg", {}, "cat/images/1.jpg=cat dog/images/1.jpg=dog"),
        ("a.zip: cat/1.jpg; b.zip: dog/1.jpg", {}, "cat/1.jpg=cat dog/1.jpg=dog"),
        ("cat.zip: cat/in/1.jpg cat/out/1.jpg; dog/1.jpg", {}, "cat/in/1.jpg=cat cat/out/1.jpg=cat dog/1.jpg=dog"),
        ("n01440764.tar: 1.jpg; n01443537.tar: 1.jpg", {}, "n01440764/1.jpg=n01440764 n01443537/1.jpg=n01443537"),
        ("class_1.zip: 1.jpg; class_2.zip: 1.jpg", {}, "class_1/1.jpg=class_1 class_2/1.jpg=class_2"),
        ("train.zip: cat/1.jpg; test.zip: test/cat/1.jpg", {}, "test/cat/1.jpg=cat@test train/cat/1.jpg=cat"),
        ("train.zip: w/bus/1.jpg w/train/1.jpg", {}, "train/bus/1.jpg=bus train/train/1.jpg=train"),
        ("train.zip: w/train/cat/1.jpg; val.zip: w/val/cat/1.jpg", {}, "train/cat/1.jpg=cat val/cat/1.jpg=cat@val"),
        ("train/cat.zip: 1.jpg; val/cat.zip: 1.jpg", {}, "train/cat/1.jpg=cat val/cat/1.jpg=cat@val"),
        (
            "images_001.zip: cat/1.jpg; images_002.zip: cat/2.jpg dog/1.jpg",
            {},
            "cat/1.jpg=cat cat/2.jpg=cat dog/1.jpg=dog",
        ),
        ("x-1.zip: w/cat/1.jpg; x-2.zip: w/dog/1.jpg", {}, "cat/1.jpg=cat dog/1.jpg=dog"),
        ("p1.tar: p1/cat/1.jpg; p2.tar: p2/cat/2.jpg", {}, "cat/1.jpg=cat cat/2.jpg=cat"),
        ("images_001.zip: 1.jpg; images_002.zip: 2.jpg", {}, "1.jpg= 2.jpg="),
        (
            "train_1.zip: a/1.jpg; train_2.zip: b/1.jpg; val.zip: a/1.jpg",
            {},
            "train/a/1.jpg=a train/b/1.jpg=b val/a/1.jpg=a@val",
        ),
        ("cat/01.zip: 1.jpg; cat/02.zip: 1.jpg", {}, "cat/01/1.jpg=cat cat/02/1.jpg=cat"),
        ("0.zip: 1.jpg; 1.zip: 2.jpg", {"label": "top"}, "0/1.jpg=0 1/2.jpg=1"),
        ("0.zip: 1.jpg; 1.zip: 2.jpg", {"label": "none"}, "1.jpg= 2.jpg="),
        ("cat/1.jpg; june.zip: cat/2.jpg emu/1.jpg", {}, "cat/1.jpg=cat cat/2.jpg=cat emu/1.jpg=emu"),
        ("may.zip: a/1.jpg b/1.jpg; june.zip: a/1.jpg", {"label": "parent"}, "a/1.jpg=a may/a/1.jpg=a may/b/1.jpg=b"),
        (
            "cat.zip: cat/train/1.jpg; dog.zip: train/1.jpg test/1.jpg",
            {},
            "cat/train/1.jpg=cat dog/test/1.jpg=dog@test dog/train/1.jpg=dog",
        ),
        ("may.zip: train/a/1.jpg; june.zip: test/a/1.jpg", {}, "test/a/1.jpg=a@test train/a/1.jpg=a"),
        ("cat.zip: images/1.jpg; dog.zip: photos/1.jpg", {}, "cat/images/1.jpg=cat dog/photos/1.jpg=dog"),
        (
            "cat_part1.zip: 1.jpg; cat_part2.zip: 2.jpg; dog_part1.zip: 1.jpg",
            {},
            "cat/1.jpg=cat cat/2.jpg=cat dog/1.jpg=dog",
        ),
        (
            "cat-20240101T120000Z-001.zip: cat/day/1.jpg; cat-20240101T120000Z-002.zip: cat/night/1.jpg; "
            "dog-20240101T130000Z-001.zip: dog/day/1.jpg",
            {},
            "cat/day/1.jpg=cat cat/night/1.jpg=cat dog/day/1.jpg=dog",
        ),
        ("part_1.zip: batch1/cat/1.jpg; part_2.zip: batch2/dog/1.jpg", {}, "cat/1.jpg=cat dog/1.jpg=dog"),
        ("p01.zip: p01/0.jpg; p02.zip: p02/0.jpg", {"label": "none"}, "p01/0.jpg= p02/0.jpg="),
        (
            "train.tar: a/1.jpg a/1.txt b/1.jpg b/1.txt; val.tar: a/1.jpg a/1.txt",
            {},
            "train/a/1.jpg=a train/b/1.jpg=b val/a/1.jpg=a@val",
        ),
        ("cat/1.jpg; notes.zip: a.txt b/c.txt", {}, "cat/1.jpg=cat"),
        ("cat.zip: 1.jpg 2.png; dog.zip: 1.jpg", {"include": "*.jpg"}, "cat/1.jpg=cat dog/1.jpg=dog"),
        ("cat.zip: 1.jpg 2.png; dog.zip: 1.jpg", {"include": "cat.zip"}, "cat/1.jpg=cat cat/2.png=cat"),
        ("cat.zip: 1.jpg 2.png; dog.zip: 1.jpg", {"exclude": ["dog.zip", "*.png"]}, "cat/1.jpg=cat"),
    ],
)
def test_a_folder_of_archives(tmp_path, archives, options, expected):
    assert found(laid_out(tmp_path, archives), **options) == expected


@pytest.mark.parametrize(
    ("archives", "question"),
    [
        ("0.zip: 1.jpg; 1.zip: 2.jpg", "'0.zip', '1.zip' hold no class folders.*--label top.*--label none"),
        ("cat.zip: in/1.jpg out/1.jpg; dog.zip: in/1.jpg out/1.jpg", "'cat.zip' is a class, or.*--label parent"),
        ("part1.zip: cat/1.jpg; part2.zip: cat/1.jpg", "different images named 'cat/1.jpg', in .*part1.zip.*part2.zip"),
        ("cat/1.jpg; more.zip: cat/1.jpg", "different images named 'cat/1.jpg', in the input's own files and"),
    ],
)
def test_what_cannot_be_told_is_a_question(tmp_path, archives, question):
    with pytest.raises(BuildError, match=question):
        planned(laid_out(tmp_path, archives))


@pytest.mark.parametrize("outer", ["train.tar", "train.tar.gz", "train.zip"])
def test_a_tar_of_tars(tmp_path, outer):
    inner = {name: pack(tmp_path / name, "1.jpg 2.jpg").read_bytes() for name in ("n01440764.tar", "n01443537.tar")}
    paths = [f"{name[:-4]}/{number}.jpg={name[:-4]}" for name in inner for number in (1, 2)]
    assert found(pack(tmp_path / "in" / outer, inner)) == " ".join(paths)
    assert found(tmp_path / "in") == " ".join(f"train/{path}" for path in paths)
    assert {planned(tmp_path / "in")[name].reason for name in (outer, "train/n01440764.tar")} == {"opened_archive"}


@pytest.mark.parametrize("inner", ["food/images", "images"])
def test_the_input_can_be_a_folder_inside_an_archive(tmp_path, inner):
    archive = pack(
        tmp_path / "x.tar.gz", "food/images/pie/1.jpg food/images/soup/1.jpg food/meta/train.txt food/a/1.jpg"
    )
    assert planned(archive / inner).keys() == {".", "pie/1.jpg", "soup/1.jpg"}
    assert found(archive / inner) == "pie/1.jpg=pie soup/1.jpg=soup"
    with pytest.raises(BuildError, match="no images in"):
        planned(archive / "absent")


def test_folders_without_images_keep_their_class_as_on_a_disk(tmp_path):
    archive = pack(tmp_path / "x.zip", {"cat/1.jpg": image("1.jpg"), "bat/": b"", "dog/notes.txt": b"x", ".git/": b""})
    assert preview(open_folder(archive), {})["classes"] == ["bat", "cat", "dog"]


@pytest.mark.parametrize(
    ("name", "folder", "prefix"),
    [
        ("all.zip", "", ""),
        ("all.tar.gz", "", "./"),
        ("x.zip", "", "wrapper/"),
        ("caf\u00e9.zip", "caf\u00e9", ""),
        ("w.zip", "", "w\\"),
    ],
)
def test_the_archive_that_was_unpacked_is_a_sidecar(tmp_path, name, folder, prefix):
    kit.make_classes(tmp_path, {"caf\u00e9": 10})
    pack(tmp_path / name, contents(tmp_path / folder, prefix) | {"__MACOSX/._1.jpg": b"x"})
    (tmp_path / "caf\u00e9/000.png").unlink()
    assert len(found(tmp_path).split()) == 9 and planned(tmp_path)[name].reason == "sidecar"
    assert f"A few images of '{name}' are not beside it" in preview(open_folder(tmp_path), {})["warnings"][0]


@pytest.mark.parametrize("name", ["x.zip", "x.tar.gz"])
def test_one_that_was_half_unpacked_gives_each_image_once(tmp_path, name):
    whole = found(kit.make_classes(tmp_path, {"cat": 5, "dog": 5}))
    pack(tmp_path / name, contents(tmp_path, "wrapper/"))
    for path in (tmp_path / "dog").iterdir():
        path.unlink()
    assert found(tmp_path) == whole
    plan = preview(open_folder(tmp_path), {})
    assert plan["reasons"]["repeated"] == 5 and f"Only some images of '{name}' are beside it" in plan["warnings"][0]


def test_two_packings_of_one_set_and_a_tar_of_tars_beside_its_tars_count_once(tmp_path):
    whole = found(source := kit.make_classes(tmp_path / "source", {"cat": 3, "dog": 3}))
    for name in ("pets.zip", "pets.tar.gz"):
        pack(tmp_path / "twice" / name, contents(source))
    tars = {name: pack(tmp_path / "nested" / name, contents(source / name[:-4])) for name in ("cat.tar", "dog.tar")}
    pack(tmp_path / "nested/all.tar", {name: path.read_bytes() for name, path in tars.items()})
    assert found(tmp_path / "twice") == found(tmp_path / "nested") == whole


def test_bitmaps_with_the_same_names_and_lengths_are_not_taken_for_an_unpacked_copy(tmp_path):
    for number in range(4):
        kit.put(tmp_path, f"cat/{number}.bmp", kit.bordered_bmp(number))
    pack(tmp_path / "cat.zip", {f"{number}.bmp": kit.bordered_bmp(10 + number) for number in range(4)})
    with pytest.raises(BuildError, match="different images named"):
        planned(tmp_path)


def test_an_archive_without_images_is_a_sidecar(tmp_path):
    pack(draw(tmp_path, "cat/1.jpg") / "code/notes.zip", "labels.csv Makefile")
    pack(tmp_path / "report.zip", "media/1.png").rename(tmp_path / "report.docx")
    kit.put(tmp_path, "cat.7z", b"7z\xbc\xaf\x27\x1c")
    assert {sample.reason for sample in planned(tmp_path).values()} == {None, "sidecar"}
    plan = preview(open_folder(tmp_path), {})
    assert plan["classes"] == ["cat"] and "'cat.7z' cannot be read, and a folder of the same" in plan["warnings"][0]


def test_images_without_an_extension_are_found_as_on_a_disk(tmp_path):
    pack(tmp_path / "cat.tar", {"first": image("1.jpg"), "second": image("2.png")})
    assert found(tmp_path) == "cat/first=cat cat/second=cat"


@pytest.mark.parametrize("value", ["images/{}.jpg", "w/images/{}.jpg", "{}", "/home/me/x/w/images/{}.jpg"])
@pytest.mark.parametrize("table", ["labels.csv", "x.zip/w/labels.csv", "x.zip/labels.csv", "labels.csv.zip"])
def test_a_table_inside_or_beside_names_images_as_if_they_were_unpacked(tmp_path, table, value):
    text = write(tmp_path, "labels.csv", "file,kind", f"{value.format(1)},cat", f"{value.format(2)},dog").read_bytes()
    pack(tmp_path / "labels.csv.zip", {"labels.csv": text})
    pack(tmp_path / "x.zip", {"w/labels.csv": text} | {f"w/images/{it}.jpg": image(f"{it}.jpg") for it in (1, 2)})
    assert found(tmp_path / "x.zip", table=tmp_path / table, column="label=kind") == "images/1.jpg=cat images/2.jpg=dog"


def test_a_competitions_download(tmp_path):
    """A zip of zips, as Kaggle gives it."""
    parts = {
        "train.zip": pack(tmp_path / "train.zip", "train/a1.jpg train/a2.jpg"),
        "test.zip": pack(tmp_path / "test.zip", "test/b1.jpg"),
        "train.csv.zip": pack(tmp_path / "train.csv.zip", {"train.csv": b"id,breed\na1,pug\na2,collie\n"}),
    }
    whole = pack(tmp_path / "all/dogs.zip", {name: path.read_bytes() for name, path in parts.items()})
    expected = "train/a1.jpg=pug train/a2.jpg=collie"
    for input, table in ((whole, "train.csv.zip"), (whole, "train.csv"), (whole.parent, "dogs.zip/train.csv.zip")):
        assert found(input, table=input / table, column="label=breed") == expected
    with pytest.raises(BuildError, match=r"dogs\.zip/labels\.csv' does not exist"):
        planned(whole, table=whole / "labels.csv", column="label=breed")
    with pytest.raises(BuildError, match="seems to hold their labels"):
        planned(pack(tmp_path / "x.zip", "images/1.jpg train.csv"))


def test_parts_that_each_have_their_own_table_are_a_question(tmp_path):
    for number in (1, 2):
        pack(tmp_path / f"part{number}.zip", {f"{number}.jpg": image("1.jpg"), "t.csv": b"f,k\n%d.jpg,a\n" % number})
    with pytest.raises(BuildError, match=r"'part1\.zip' and 'part2\.zip' each have their own 't\.csv'"):
        planned(tmp_path, table=tmp_path / "t.csv", column="label=k")
