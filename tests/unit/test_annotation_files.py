"""COCO, Pascal VOC, YOLO and masks as users have them, and as they go wrong. `plan` runs the build's own stages."""

import json
import shutil

import annotated
import kit
import pytest
from annotated import Scene, put_image, put_json, put_mask, put_text
from PIL import Image
from planned import DOG, DRAWN, ONE, assert_as_drawn, found_in, masks_of, planned, rejection, warnings_of

from beam_pipeline import BuildError, UsageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.plan import preview


@pytest.mark.parametrize("layout", [annotated.coco, annotated.voc, annotated.yolo])
def test_each_format_gives_the_same_boxes_and_splits(layout, tmp_path):
    assert_as_drawn(tmp_path, **layout(tmp_path, DRAWN))


@pytest.mark.parametrize("layout", [annotated.coco, annotated.voc, annotated.yolo])
def test_files_from_windows_and_macos_give_the_same(layout, tmp_path):
    options = layout(tmp_path, DRAWN)
    for file in [it for it in tmp_path.rglob("*.*") if it.suffix in (".json", ".xml", ".txt", ".yaml")]:
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
        file.with_name(f"._{file.name}").write_bytes(b"\0\5\26\7")
    assert_as_drawn(tmp_path, **options)


def test_the_input_may_be_the_folder_of_images_alone(tmp_path):
    assert_as_drawn(tmp_path / "voc/JPEGImages", **annotated.voc(tmp_path / "voc", DRAWN))
    assert_as_drawn(tmp_path / "voc/JPEGImages", annotations=tmp_path / "voc/Annotations")
    options = annotated.yolo(tmp_path / "yolo", DRAWN)
    put_image(tmp_path, "yolo/train/images/003.jpg", ONE)  # has the name of val's image
    assert found_in(tmp_path / "yolo/train/images", **options)["003.jpg"] == ("train", [])


# COCO


def one_coco(root, change=lambda file: None, name="a.jpg"):
    put_image(root, name, ONE)
    change(file := annotated.coco_json({name: ONE}))
    return {"annotations": put_json(root, "boxes.json", file), "max_rejected": 1}


@pytest.mark.parametrize(
    "name", ["a.jpg", "pics/a.jpg", "./pics/a.JPG", "C:\\work\\pics\\a.jpg", "../pics/a.jpg", "a", "../../up/1/a.jpg"]
)
def test_coco_names_its_image_in_any_of_these_ways(name, tmp_path):
    options = one_coco(tmp_path, lambda file: file["images"][0].update(file_name=name), "pics/a.jpg")
    assert found_in(tmp_path, **options) == {"pics/a.jpg": ("train", DOG)}


def test_coco_may_have_numbers_as_text_and_no_sizes(tmp_path):
    def change(file):
        file["images"] = [{"id": "100", "coco_url": "https://example.test/pics/a.jpg", "width": "nan", "height": 3}]
        file["annotations"][0].update(image_id=100.0, category_id="7", bbox=["4", "6.0", 16, 18], iscrowd=False)

    assert found_in(tmp_path, **one_coco(tmp_path, change, "pics/a.jpg")) == {"pics/a.jpg": ("train", DOG)}


def test_coco_files_in_split_folders_find_their_own_images_and_share_one_map(tmp_path):
    for folder, shift in (("train", 0), ("valid", 1)):
        file = annotated.coco_json({"a.jpg": ONE})
        for item, key in [(it, "id") for it in file["categories"]] + [(file["annotations"][0], "category_id")]:
            item[key] += shift
        file["categories"].append({"id": 0, "name": "dog"})  # Roboflow's own, named after the project
        put_image(tmp_path, f"{folder}/a.jpg", ONE)
        put_json(tmp_path, f"{folder}/_annotations.coco.json", file)
    options = {"annotations": sorted(tmp_path.glob("*/*.json"))}
    assert found_in(tmp_path, **options) == {"train/a.jpg": ("train", DOG), "valid/a.jpg": ("val", DOG)}
    shown = preview(open_folder(tmp_path), options)
    assert shown["object_classes"] == ["dog (0)", "cat", "dog", "eel"]
    assert shown["category_ids"] == {"train": [0, 1, 7, 90], "val": [0, 2, 8, 91]}


def test_a_missing_images_boxes_do_not_go_to_its_namesake(tmp_path):
    put_image(tmp_path, "day2/a.jpg", ONE)
    file = put_json(tmp_path, "boxes.json", annotated.coco_json({"day1/a.jpg": Scene(ONE.size, []), "day2/a.jpg": ONE}))
    assert found_in(tmp_path, annotations=file) == {"day2/a.jpg": ("train", DOG)}
    assert found_in(tmp_path / "day2", annotations=file) == {"a.jpg": ("train", DOG)}
    assert "No file was found for 1 annotation, such as 'day1/a.jpg'" in warnings_of(tmp_path, annotations=file)


def test_a_name_that_fits_two_images_is_a_question(tmp_path):
    options = one_coco(tmp_path, lambda file: file["images"][0].update(file_name="a.jpg"), "pics/a.jpg")
    put_image(tmp_path, "previews/a.jpg", ONE)
    with pytest.raises(BuildError, match=r"fits more than one image: 'pics/a.jpg', 'previews/a.jpg'"):
        planned(tmp_path, **options)
    assert list(found_in(tmp_path, exclude="previews", **options)) == ["pics/a.jpg"]


def test_two_files_that_disagree_are_a_question(tmp_path):
    first, other = one_coco(tmp_path)["annotations"], annotated.coco_json({"a.jpg": Scene(ONE.size, [])})
    with pytest.raises(BuildError, match=r"disagree on its boxes: 'boxes.json:images\[0\]' and 'more.json"):
        planned(tmp_path, annotations=[first, put_json(tmp_path, "more.json", other)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.pop("images"), "not in COCO's layout.*`images`"),
        (lambda file: file["annotations"][0].pop("bbox"), r"no bbox in annotations\[0\]"),
        (lambda file: file["annotations"][0].update(bbox=[1, 2, 3]), r"the bbox \[1.0, 2.0, 3.0\] in annotations\[0\]"),
        (lambda file: file["annotations"][0].update(bbox=[1, 2, 3, "x"]), r"in annotations\[0\].*bbox\[3\]"),
        (lambda file: file["annotations"][0].update(category_id=3), "category_id 3 in .* no such category"),
        (lambda file: file["images"].append({"id": 100, "file_name": "b.jpg"}), "id 100 to 'a.jpg' and to 'b.jpg'"),
        (lambda file: file["categories"].append({"id": 7, "name": "fox"}), "id 7 to two categories"),
        (lambda file: file["images"][0].update(file_name="b.jpg"), "none of the images. It has 'b.jpg'.*is 'a.jpg'"),
    ],
)
def test_a_faulty_coco_file_is_named(change, message, tmp_path):
    with pytest.raises(BuildError, match=f"boxes.json' .*{message}"):
        planned(tmp_path, **one_coco(tmp_path, change))


@pytest.mark.parametrize(("old", "new"), [(b'"height": 30', b'"height" 30'), (b'"height": 30', b'"height": nan')])
def test_broken_json_is_named_with_its_line(old, new, tmp_path):
    file = one_coco(tmp_path)["annotations"]
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(BuildError, match=r"boxes.json' is not valid JSON in UTF-8, at line 6"):
        planned(tmp_path, annotations=file)


def test_boxes_slightly_outside_are_clipped_and_empty_ones_dropped(tmp_path):
    def change(file):
        boxes = [[-1.5, 6, 10, 25], [5, 5, 0, 9], [40, 3, 1, 5], [-1, -1, -1, -1], [0, 0, 40.9, 30], []]
        file["annotations"] += [file["annotations"][0] | {"bbox": box} for box in boxes]
        file["annotations"].append(file["annotations"][0] | {"image_id": 5})

    options = one_coco(tmp_path, change)
    assert found_in(tmp_path, **options)["a.jpg"][1] == [*DOG, ("dog", 0, 6, 8.5, 30), ("dog", 0, 0, 40, 30)]
    text = warnings_of(tmp_path, **options)
    assert "Clipped 1 box that" in text and "Dropped 4 boxes with" in text and "'image_id 5, which is not" in text


def test_a_box_far_outside_rejects_its_image(tmp_path):
    options = one_coco(tmp_path, lambda file: file["annotations"][0].update(bbox=[30, 20, 38, 28]))
    assert "a box of 'dog' from (30, 20) to (68, 48), mostly outside" in rejection(tmp_path, "a.jpg", **options)


@pytest.mark.parametrize("orientation", [1, 6])
def test_another_size_rejects_its_image_and_a_turn_that_explains_it_is_named(orientation, tmp_path):
    options = one_coco(tmp_path, lambda file: file["images"][0].update(height=40, width=30))
    put_image(tmp_path, "a.jpg", ONE, orientation)
    text = rejection(tmp_path, "a.jpg", **options)
    assert "boxes.json' states width 30 and height 40, and the image has width 40 and height 30" in text
    assert ("EXIF orientation 6" in text) == (orientation == 6) and text.startswith("bad_annotation")


def test_a_turn_that_no_size_shows_gets_a_warning(tmp_path):
    options = one_coco(tmp_path)
    assert "EXIF" not in warnings_of(tmp_path, **options)
    put_image(tmp_path, "a.jpg", ONE, 3)
    assert "EXIF turns or mirrors 1 image" in warnings_of(tmp_path, **options)


def test_a_missing_images_boxes_do_not_go_to_another_splits_namesake(tmp_path):
    file = put_json(tmp_path, "instances_val.json", annotated.coco_json({"a.jpg": ONE, "b.jpg": ONE}))
    for name in "ab":
        put_image(tmp_path, f"train2017/{name}.jpg", ONE)
    assert found_in(tmp_path, annotations=file) == {f"train2017/{name}.jpg": ("val", DOG) for name in "ab"}
    put_image(tmp_path, "val2017/b.jpg", ONE)
    assert found_in(tmp_path, annotations=file) == {"val2017/b.jpg": ("val", DOG)}
    (tmp_path / "train2017/b.jpg").unlink()
    both = found_in(tmp_path, annotations=file.rename(tmp_path / "instances_trainval.json"))
    assert both == {"train2017/a.jpg": ("train", DOG), "val2017/b.jpg": ("val", DOG)}


def test_a_turned_box_rejects_its_image(tmp_path):
    options = one_coco(tmp_path, lambda file: file["annotations"][0].update(attributes={"rotation": 0.0}))
    assert found_in(tmp_path, **options) == {"a.jpg": ("train", DOG)}
    options = one_coco(tmp_path, lambda file: file["annotations"][0].update(attributes={"rotation": 30.5}))
    assert "a box of 'dog' with a rotation" in rejection(tmp_path, "a.jpg", **options)
    turn = "<attributes><attribute><name>rotation</name><value>30.5</value></attribute></attributes></object>"
    assert "line 4 a box of 'dog' with a rotation" in rejection(
        tmp_path, "a.jpg", **one_voc(tmp_path, "</object>", turn)
    )


def test_files_of_one_split_that_number_a_class_differently_get_a_warning(tmp_path):
    other = annotated.coco_json({"b.jpg": ONE})
    other["categories"][0]["id"] = 2
    put_image(tmp_path, "b.jpg", ONE)
    files = [one_coco(tmp_path)["annotations"], put_json(tmp_path, "more.json", other)]
    assert "give different ids to one class, 'cat'" in warnings_of(tmp_path, annotations=files)


# Pascal VOC


@pytest.mark.parametrize(
    ("folder", "given"), [("annotations", "annotations"), ("outputs", ""), ("annotations/xmls", "annotations/xmls")]
)
def test_xml_files_in_any_folder_find_the_photo_and_not_its_trimap(folder, given, tmp_path):
    put_image(tmp_path, "images/a.jpg", ONE)
    put_mask(tmp_path, "annotations/trimaps/a.png", ONE)
    put_text(tmp_path, f"{folder}/a.xml", annotated.voc_xml(ONE))
    assert found_in(tmp_path, annotations=tmp_path / given) == {"images/a.jpg": ("train", DOG)}


def one_voc(root, old="", new=""):
    put_image(root, "a.jpg", ONE)
    put_text(root, "a.xml", annotated.voc_xml(ONE).replace(old, new))
    return {"annotations": root}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("<xmin>5<", "<xmin> 5.5\n<", [("dog", 4.5, 6, 20, 24)]),
        ("<xmin>5<", "<xmin>5,5<", [("dog", 4.5, 6, 20, 24)]),
        ("<xmin>5<", "<xmin>20<", [("dog", 19, 6, 20, 24)]),
        ("<xmin>5<", "<xmin>0<", [("dog", 0, 6, 20, 24)]),
        ("<width>40<", "<width>0<", DOG),
        (">dog<", "> cafe\u0301 &amp; bar\n<", [("caf\u00e9 & bar", 4, 6, 20, 24)]),
        ("<difficult>", "<part><name>head</name><bndbox><xmin>9</xmin></bndbox></part><difficult>", DOG),
        ("<size>", "<filename>renamed since.jpg</filename><size>", DOG),
    ],
)
def test_voc_as_tools_write_it(old, new, expected, tmp_path):
    assert found_in(tmp_path, **one_voc(tmp_path, old, new)) == {"a.jpg": ("train", expected)}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</bndbox>", "", "is not valid XML, at line 4: mismatched tag"),
        ("<ymax>24</ymax>", "", "has no <ymax> in the <bndbox> at line 4"),
        (">24<", ">nan<", "has at line 4 'nan' in place of a number"),
        (">dog<", "><", "has no <name> in the <object> at line 3"),
        ("<annotation>", '<!DOCTYPE a [<!ENTITY x "dog">]>\n<annotation>&x;', "has at line 1 an XML entity"),
        ("<annotation>", '<!DOCTYPE a [<!ENTITY x SYSTEM "a.xml">]>\n<annotation>&x;', "has at line 1 an XML entity"),
        ("<annotation>", '<!DOCTYPE a SYSTEM "a.dtd">\n<annotation>&x;', "has at line 2 an XML entity"),
        ("annotation>", "annotations>", "is not in Pascal VOC's layout"),
    ],
)
def test_a_faulty_xml_file_is_named_with_its_line(old, new, message, tmp_path):
    assert f"a.xml' {message}" in rejection(tmp_path, "a.jpg", **one_voc(tmp_path, old, new))


def test_each_year_of_voc_has_its_own_lists_and_masks_are_no_images(tmp_path):
    annotated.voc(tmp_path / "VOC2007", DRAWN)
    annotated.voc(tmp_path / "VOC2012", {"000": ONE, "001": ONE, "002": ONE})
    put_text(tmp_path, "VOC2012/ImageSets/Main/test.txt", "002\n000\n")
    put_text(tmp_path, "VOC2012/ImageSets/Main/train.txt", "000\n")
    put_text(tmp_path, "VOC2012/ImageSets/Main/trainval.txt", "000\n")
    put_text(tmp_path, "VOC2012/ImageSets/Main/dog_val.txt", "001  1\n")
    found = found_in(tmp_path, annotations=tmp_path)
    assert len(found) == 6 and found["VOC2007/JPEGImages/002.jpg"] == ("train", [])
    assert [found[f"VOC2012/JPEGImages/{stem}.jpg"] for stem in ("000", "002")] == [("train", DOG), ("test", DOG)]
    text = warnings_of(tmp_path, annotations=tmp_path)
    assert "1 image in train and test; only train" in text and "such as 'VOC2012/Annotations/001.xml'" in text
    kept = [path for path, it in planned(tmp_path, annotations=tmp_path, unlisted="unlabelled").items() if it.is_image]
    assert len(kept) == 7 and all("JPEGImages" in path for path in kept)


def test_with_masks_the_lists_for_segmentation_count(tmp_path):
    options = annotated.voc_with_masks(tmp_path, DRAWN)
    put_text(tmp_path, "ImageSets/Segmentation/val.txt", "\n".join(DRAWN))
    assert {split for split, _ in found_in(tmp_path, **options).values()} == {"val"}
    assert_as_drawn(tmp_path, annotations=tmp_path)

    (tmp_path / "Annotations/001.xml").unlink()
    assert "No boxes are annotated for 1 of 4 images" in warnings_of(tmp_path, **options)
    shutil.rmtree(tmp_path / "Annotations")
    assert preview(open_folder(tmp_path), options)["target_counts"] == {"segmentation": {"val": 4}}


def test_the_voc_sample():
    root = kit.public("annotations/voc")
    shown = preview(open_folder(root), {"annotations": root})
    assert (shown["split_counts"], shown["object_classes"]) == (
        {"train": 13, "val": 4, "test": 7},
        ["Platelets", "RBC", "WBC"],
    )
    assert sum(map(sum, shown["object_counts"].values())) == sum(
        it.read_text().count("<object>") for it in root.glob("*/*.xml")
    )
    assert found_in(root, annotations=root)["JPEGImages/BloodImage_00000.jpg"][1][0] == ("WBC", 259, 176, 491, 376)


# YOLO


@pytest.mark.parametrize(
    ("image", "label", "config"),
    [
        ("images/{}", "labels/{}", "path: ../datasets/pets\ntrain: images/train\nval: images/val\ntest:"),
        ("pets/images/{}", "pets/labels/{}", "path: pets\ntrain: [images/train]\nval: images/val/"),
        ("{}", "{}", "train: ./train\nval: val\ntest: null"),
        ("{}", "{}/labels", "train: train\nvalid: val"),
        ("{}/images", "{}/labels", "train: /content/pets/train/images\nval: D:\\pets\\val\\images"),
        ("{}/images/day 1", "{}/labels/day 1", "train: ../train/images\nval: ../val/images\ntest: ../test/images"),
        ("images/{}", "labels/{}", "train: train.txt\nval: val.txt"),
        ("images/{}", "labels/{}", "Train: train.txt\nValidation: val.txt"),
        ("{}/images", "{}/labels", "train: Pets-1/train/images\nval: Pets-1/val/images"),
        ("{}", "labels", "train: train\nval: val"),
    ],
)
def test_yolo_layouts(image, label, config, tmp_path):
    for stem, drawn in DRAWN.items():
        split = annotated.split_of(stem)
        put_image(tmp_path, f"{image.format(split)}/{stem}.jpg", drawn)
        put_text(tmp_path, f"{label.format(split)}/{stem}.txt", annotated.yolo_text(drawn))
        put_text(tmp_path, f"{label.format(split)}/classes.txt", "cat\ndog\neel\n")
        with (tmp_path / f"{split}.txt").open("a") as listed:
            listed.write(f"{'./' if split == 'val' else 'data/'}images/{split}/{stem}.jpg\n")
    file = put_text(tmp_path, "data.yaml", f"{config}\nnames:\n  0: cat\n  2: eel\n  1: dog\n")
    assert_as_drawn(tmp_path, annotations=file)
    text = warnings_of(tmp_path, annotations=file)
    assert "No file was found" not in text and ("'../test/images' for test, and there is no" in text) == (
        "../test" in config
    )


def one_yolo(root, text, config="names: [cat, dog]"):
    put_image(root, "images/a.jpg", ONE)
    put_text(root, "labels/a.txt", text)
    return {"annotations": put_text(root, "data.yaml", f"train: images\n{config}\n")}


@pytest.mark.parametrize(
    "text",
    [
        "1.0\t0.3 5e-1 0.4 .6",
        "1 0,3 0,5 0,4 0,6\n\n",
        "1 0.1 0.2 0.5 0.2 0.5 0.8 0.3 0.7",
        "# a note\n1, 0.3, 0.5, 0.4, 0.6",
    ],
)
def test_yolo_as_tools_write_it(text, tmp_path):
    assert found_in(tmp_path, **one_yolo(tmp_path, text)) == {"images/a.jpg": ("train", DOG)}


def test_yolo_is_of_the_upright_image_and_its_names_stay_text(tmp_path):
    options = one_yolo(tmp_path, "1 0.3 0.5 0.4 0.6 0.2 0.2 2", "names: [007, no]\nkpt_shape: [1, 3]\nval: images")
    put_image(tmp_path, "images/a.jpg", ONE, 6)
    put_image(tmp_path, "images/classes.jpg", ONE)
    put_text(tmp_path, "labels/classes.txt", "007\nno\n")
    put_text(tmp_path, "labels/gone.txt", "")
    expected = {"images/a.jpg": ("train", [("no", 4, 6, 20, 24)]), "images/classes.jpg": ("train", [])}
    assert found_in(tmp_path, **options) == expected
    shown = preview(open_folder(tmp_path), options)
    assert (shown["object_classes"], shown["reasons"]["no_file"]) == (["007", "no"], 1)
    assert "2 images in train and val; only train" in "".join(shown["warnings"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 0.3 0.5 0.4", "4 values"),
        ("1 0.3 0.5 0.4 0.6 7", "6 values"),
        ("1 0.9 0.3 0.5 0.4 0.6", "6 values"),
        ("2 0.3 0.5 0.4 0.6", "the class 2, which 'data.yaml' does not name"),
        ("dog 0.3 0.5 0.4 0.6", "'dog' in place of a number"),
        ("1 12 15 16 18", "the value 18, in place of a share"),
        ("1 1.3 0.5 0.4 0.6", "a box of 'dog' from (44, 6)"),
    ],
)
def test_a_faulty_label_is_named_with_its_line(line, message, tmp_path):
    options = one_yolo(tmp_path, f"0 0.5 0.5 1 1\n{line}\n")
    assert f"labels/a.txt' has at line 2 {message}" in rejection(tmp_path, "images/a.jpg", **options)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("names: !!python/object/apply:os.mkdir [made]", "has at line 2 a YAML tag"),
        ("names: [cat, dog\nnc: 2", "is not valid YAML, at line 3"),
        ("names: classes.txt", "needs names"),
        ("names: [cat]\nnc: 2", "has nc: 2, and 1 names"),
        ("names: [cat]\nnames: [dog]", "has the key 'names' at line 2 and at line 3"),
        ("names: [cat]\nTrain: elsewhere", "has the key 'Train' at line 1 and at line 3"),
        ("names: {0: cat, 00: dog}", "has the key '00' at line 2 and at line 2"),
        pytest.param("names: " + "[" * 10_000, "has at line 2 lists or maps over 20 deep", id="nested"),
    ],
)
def test_a_faulty_yaml_file_is_named(config, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BuildError, match=f"data.yaml' {message}"):
        planned(tmp_path, **one_yolo(tmp_path, "", config))
    assert not (tmp_path / "made").exists()


def test_a_yaml_file_that_leads_to_no_image_is_named(tmp_path):
    options = one_yolo(tmp_path, "")
    annotated.put_text(tmp_path, "data.yaml", "names: [cat]\ntrain: elsewhere")
    with pytest.raises(BuildError, match=r"data.yaml' leads to no image: it has 'elsewhere'"):
        planned(tmp_path, **options)


def test_yolos_files_may_be_utf16(tmp_path):
    options = one_yolo(tmp_path, "1 0.5 0.5 1 1\r\n")
    for file in (tmp_path / "data.yaml", tmp_path / "labels/a.txt"):
        file.write_bytes(file.read_text().encode("utf-16"))
    assert planned(tmp_path, **options)["images/a.jpg"].targets.boxes.names == ("dog",)


def test_an_image_may_have_a_hundred_thousand_crowds(tmp_path):
    kit.put(tmp_path, "a.jpg", size=(30, 40))
    crowds = [
        {"image_id": 1, "category_id": 1, "bbox": [1, 1, at % 9, 5 + at / 1e5], "iscrowd": 1} for at in range(100_000)
    ]
    coco = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": crowds, "categories": [{"id": 1, "name": "x"}]}
    boxes = planned(tmp_path, annotations=annotated.put_json(tmp_path, "a.json", coco))["a.jpg"].targets.boxes
    assert boxes.crowd == tuple(range(len(boxes.names))) and (len(boxes.names), boxes.empty) == (88_888, 11_112)


def test_yolo_without_any_label_file_is_not_taken_for_empty_scenes(tmp_path):
    options = one_yolo(tmp_path, "")
    (tmp_path / "labels").rename(tmp_path / "boxes")
    with pytest.raises(BuildError, match=r"leads to no label file.*labels', or beside it"):
        planned(tmp_path, **options)


def test_yolo_labels_that_cannot_be_used_do_not_pass_for_empty_scenes(tmp_path):
    options = one_yolo(tmp_path, "1 0.3 0.5 0.4 0.6")
    put_image(tmp_path, "images/b.jpg", ONE)
    (tmp_path / "labels/b.txt").symlink_to("not fetched")
    assert "b.txt' is a link that leads nowhere" in rejection(tmp_path, "images/b.jpg", **options)
    put_text(tmp_path, "labels/day/a.txt", "")
    assert "labels/day/a.txt' at" in warnings_of(tmp_path, **options)
    (tmp_path / "labels/a.txt").rename(tmp_path / "images/a.txt")
    with pytest.raises(BuildError, match="Those are no --captions"):
        planned(tmp_path, captions=True, **options)


def test_one_yolo_label_file_never_serves_two_folders(tmp_path):
    for name in ("train/a.jpg", "val/a.jpg"):
        put_image(tmp_path, name, ONE)
    put_text(tmp_path, "labels/a.txt", "")
    file = put_text(tmp_path, "data.yaml", "train: train\nval: val\nnames: [cat, dog]")
    with pytest.raises(BuildError, match=r"labels/a\.txt' could be the labels of"):
        planned(tmp_path, annotations=file)
    put_text(tmp_path, "val/a.txt", annotated.yolo_text(ONE))
    assert found_in(tmp_path, annotations=file) == {"train/a.jpg": ("train", []), "val/a.jpg": ("val", DOG)}


def test_yolo_names_only_its_own_images_also_through_a_link(tmp_path):
    options = one_yolo(tmp_path / "export", annotated.yolo_text(ONE))
    put_image(tmp_path, "others/a.jpg", ONE)
    with pytest.raises(BuildError, match="names none of the images"):
        planned(tmp_path / "others", **options)
    (tmp_path / "link").symlink_to("export/images")
    assert found_in(tmp_path / "link", **options) == {"a.jpg": ("train", DOG)}
    put_text(tmp_path, "export/data.yaml", "train: train.txt\nnames: [cat, dog]")
    put_text(tmp_path, "export/train.txt", "/content/set/images/a.jpg")
    assert found_in(tmp_path / "export", **options) == {"images/a.jpg": ("train", DOG)}


def test_a_yolo_path_that_passes_the_exports_own_images_by_gets_a_warning(tmp_path):
    annotated.yolo(tmp_path, DRAWN)
    options = annotated.yolo(tmp_path / "export", DRAWN)
    assert f"for train, not to '{tmp_path}/export/train/images'" in warnings_of(tmp_path, **options)
    assert "not to" not in warnings_of(tmp_path / "export", **options)


def test_of_identical_images_the_annotated_one_stays(tmp_path):
    options = one_yolo(tmp_path, annotated.yolo_text(ONE))
    put_image(tmp_path, "images/0.jpg", ONE)
    assert found_in(tmp_path, drop_duplicates=True, **options) == {"images/a.jpg": ("train", DOG)}


# Masks


def test_inner_folders_give_the_splits(tmp_path):
    """As ADE20K has them."""
    for name in ("training/a", "validation/b"):
        put_image(tmp_path, f"images/{name}.jpg", ONE)
        put_mask(tmp_path, f"annotations/{name}.png", ONE)
    put_image(tmp_path, "images/testing/c.jpg", ONE)
    options = {"masks": tmp_path / "annotations", "unlisted": "unlabelled"}
    assert preview(open_folder(tmp_path), options)["split_counts"] == {"train": 1, "val": 1, "test": 1}
    assert preview(open_folder(tmp_path), options | {"layout": "classes"})["split_counts"] == {"train": 3}
    (tmp_path / "images/validation/b.jpg").rename(tmp_path / "images/b.jpg")
    assert planned(tmp_path, **options)["images/b.jpg"].split == "val"


def test_vocs_masks_alone_get_a_warning_of_its_lists(tmp_path):
    options = annotated.voc_with_masks(tmp_path, DRAWN)
    assert "ImageSets" in warnings_of(tmp_path, masks=options["masks"]) and "ImageSets" not in warnings_of(
        tmp_path, **options
    )


def test_each_videos_masks_stay_with_it(tmp_path):
    options = [annotated.masks(tmp_path / video, {"1": ONE, "2": ONE})["masks"] for video in ("a", "b")]
    (tmp_path / "a/images/2.jpg").unlink()
    expected = {f"{video}/images/{at}.jpg": f"{video}/masks/{at}.png" for video, at in ("a1", "b1", "b2")}
    assert masks_of(tmp_path, masks=options) == expected
    assert masks_of(tmp_path, masks=options[0], exclude="b/masks") == {"a/images/1.jpg": "a/masks/1.png"}


@pytest.mark.parametrize(
    ("image", "mask", "folders"),
    [
        ("images/{}", "masks/{}", ["masks"]),
        ("{}/images", "{}/masks", ["train/masks", "val/masks"]),
        ("{}_images", "{}_masks", ["train_masks", "val_masks"]),
        ("images/{}er", "gt/{}er", ["gt"]),
    ],
)
def test_masks_find_their_own_images_among_namesakes(image, mask, folders, tmp_path):
    expected = {f"{image.format(split)}/1.jpg": f"{mask.format(split)}/1.png" for split in ("train", "val")}
    for image_path, mask_path in expected.items():
        put_image(tmp_path, image_path, ONE)
        put_mask(tmp_path, mask_path, ONE)
    put_image(tmp_path, f"{image.format('train')}/2.jpg", ONE)
    put_mask(tmp_path, f"{mask.format('val')}/2.png", ONE)  # its image is gone
    options = {"masks": [tmp_path / folder for folder in folders], "unlisted": "unlabelled"}
    assert masks_of(tmp_path, **options) == expected | {f"{image.format('train')}/2.jpg": None}
    assert "No mask was found for 1 of 3 images" in warnings_of(tmp_path, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (kit.encoded(kit.picture(30, 40).convert("CMYK"), "TIFF"), "has CMYK pixels"),
        (kit.encoded(Image.new("L", (20, 15)), "PNG"), "has width 20 and height 15, and the image has width 40 and"),
        (kit.encoded(Image.fromarray(5 * annotated.indices(ONE)), "JPEG"), "has class indices in a lossy format"),
        (b"<html>", "cannot be read (not_an_image"),
    ],
    ids=["colours", "size", "lossy", "text"],
)
def test_a_mask_that_is_none_is_named(data, message, tmp_path):
    options = annotated.masks(tmp_path, {"a": ONE})
    file = kit.put(tmp_path, "masks/a.png", data)
    assert f"bad_mask: The mask '{file}' {message}" in rejection(tmp_path, "images/a.jpg", **options)
    with pytest.raises(BuildError, match=r"1 of 1 image .* were rejected(?s:.*)masks/a.png"):
        planned(tmp_path, **options)


def test_wrong_paths_are_refused_at_once(tmp_path, capsys):
    annotated.masks(tmp_path / "in", DRAWN)
    with pytest.raises(UsageError, match="holds the images too"):
        planned(tmp_path / "in", masks=tmp_path / "in")
    with pytest.raises(BuildError, match="8 were taken for masks"):
        planned(tmp_path, masks=tmp_path / "in")
    with pytest.raises(BuildError, match="holds no XML file"):
        planned(tmp_path / "in", annotations=tmp_path / "in/masks")
    with pytest.raises(UsageError, match=r"takes a COCO \.json file"):
        planned(tmp_path / "in", annotations=put_text(tmp_path, "boxes.pkl", "a,1,2,3,4"))
    status, _, errors = kit.cli(capsys, "build", tmp_path / "in", tmp_path / "out", "--masks", "masks")
    assert status == 1 and f"does not exist, so nothing was published. There is '{tmp_path}/in/masks'" in errors
    status, _, errors = kit.cli(capsys, "plan", tmp_path / "in")
    assert status == 1 and "masks with --masks FOLDER" in errors


def test_a_table_and_annotations_add_up(tmp_path, capsys):
    options = annotated.voc(tmp_path, DRAWN)
    put_image(tmp_path, "JPEGImages/extra.jpg", ONE)
    put_image(tmp_path, "JPEGImages/other.jpg", ONE)
    table = put_text(tmp_path, "rows.csv", "file,place\n000.jpg,beach\nextra.jpg,town\n")
    found = planned(tmp_path, table=table, column="label=place", **options)
    given = {path[11:-4]: (it.label, bool(it.targets.boxes)) for path, it in found.items() if it.is_image}
    assert given == {"000": ("beach", True), "extra": ("town", False)} | dict.fromkeys(
        ["001", "002", "003"], (None, True)
    )
    assert found["JPEGImages/other.jpg"].reason == "unlisted"
    status, printed, _ = kit.cli(capsys, "plan", tmp_path, "--annotations", tmp_path, "--json")
    assert status == 0 and json.loads(printed)["annotations"] == [{"path": ".", "format": "voc"}]
