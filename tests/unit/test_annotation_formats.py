"""CVAT, LabelMe, tables of boxes and exported folders; the names of masks; and boxes that mean something else."""

import base64
import json

import annotated
import kit
import masking
import numpy as np
import pytest
from annotated import put_image, put_json, put_mask, put_text
from planned import DOG, DRAWN, ONE, assert_as_drawn, found_in, masks_of, planned, rejection, warnings_of

from beam_pipeline import BuildError
from beam_pipeline.imaging.masks.outlines import drawn

# Masks' names and places


@pytest.mark.parametrize(
    ("image", "mask", "given"),
    [
        ("images/{}.jpg", "masks/{}_mask.png", "masks"),
        ("images/{}.jpg", "masks/{}-Segmentation.PNG", "masks"),
        ("images/{}.jpg", "masks/{}.jpg_seg.png", "masks"),
        ("images/{}_a.jpg", "masks/{}_a.png", "masks"),
        ("images/{}_a.jpg", "masks/{}_a_mask.png", "masks"),
        ("images/img_{}.jpg", "masks/mask_{}.png", "masks"),
        ("images/{}_training.png", "1st_manual/{}_manual1.png", "1st_manual"),
        ("leftImg8bit/val/ulm/{}_leftImg8bit.png", "gtFine/val/ulm/{}_gtFine_labelIds.png", "gtFine"),
        ("{}.jpg", "{}.png", "*.png"),
        ("{}_sat.png", "{}_mask.png", "*_mask.png"),
        ("[a]/b/{}.png", "[a]/b/{}m.png", "[a]/**/*m.png"),
        ("day{0}/rgb/0.jpg", "day{0}/drawn/0.png", "*/drawn"),
    ],
)
def test_masks_find_their_images(image, mask, given, tmp_path):
    ids = ["1", "12", "city_000_7"] if not mask.endswith("m.png") else ["1", "12"]
    for it in ids:
        put_image(tmp_path, image.format(it), ONE)
        put_mask(tmp_path, mask.format(it), ONE)
    assert masks_of(tmp_path, masks=tmp_path / given, unlisted="unlabelled") == {
        image.format(it): mask.format(it) for it in ids
    }


def test_each_split_may_name_its_images_in_its_own_way(tmp_path):
    expected = {}
    for split, number in (("training", 21), ("training", 22), ("test", 1)):
        expected[image := f"{split}/images/{number}_{split}.png"] = f"{split}/1st_manual/{number}_manual1.png"
        put_image(tmp_path, image, ONE), put_mask(tmp_path, expected[image], ONE)
    assert masks_of(tmp_path, masks=tmp_path / "*/1st_manual/*.png") == expected


def test_an_id_is_never_cut_to_find_an_image(tmp_path):
    put_image(tmp_path, "images/scene_2.jpg", ONE)
    put_mask(tmp_path, "masks/scene_1_mask.png", ONE)
    with pytest.raises(BuildError, match="names none of the images"):
        planned(tmp_path, masks=tmp_path / "masks")


def test_several_masks_or_images_for_each_id_are_a_question(tmp_path):
    for at in range(3):
        put_image(tmp_path, f"leftImg8bit/ulm/{at}_leftImg8bit.png", ONE)
        put_image(tmp_path, f"rightImg8bit/ulm/{at}_rightImg8bit.png", ONE)
        for kind in ("color", "labelIds", "instanceIds"):
            put_mask(tmp_path, f"gtFine/ulm/{at}_gtFine_{kind}.png", ONE)
    with pytest.raises(BuildError, match=r"several masks: '\*_gtFine_color'.*a glob.*_labelIds.png"):
        planned(tmp_path, masks=tmp_path / "gtFine")
    found = masks_of(tmp_path, masks=tmp_path / "gtFine/**/*_labelIds.png")
    assert found == {f"leftImg8bit/ulm/{at}_leftImg8bit.png": f"gtFine/ulm/{at}_gtFine_labelIds.png" for at in range(3)}
    for name in ("day/1_day.jpg", "day/1_night.jpg", "day/masks/1_mask.png"):
        put_image(tmp_path, name, ONE)
    with pytest.raises(BuildError, match="fit several images each"):
        planned(tmp_path / "day", masks=tmp_path / "day/masks")


@pytest.mark.parametrize(
    "given", ["link", "link/*.png", "in/inner", "in/outer", "outside", "outside/*.png", "*/real/*.png"]
)
def test_masks_behind_a_link_or_a_glob_from_above_are_no_images(given, tmp_path):
    put_image(tmp_path, "in/photos/a.jpg", ONE)
    if "out" in given:
        (tmp_path / "in/outer").symlink_to(put_mask(tmp_path, "outside/a.png", ONE).parent)
    else:
        real = put_mask(tmp_path, "in/real/a.png", ONE).parent
        (tmp_path / "link").symlink_to(real), (tmp_path / "in/inner").symlink_to(real)
    found = masks_of(tmp_path / "in", masks=tmp_path / given, unlisted="unlabelled")
    assert list(found) == ["photos/a.jpg"] and found["photos/a.jpg"]


# What a file's numbers mean


def coco_with(root, numbers, area=True, polygons=False):
    """`numbers` makes a bbox of corners and the image's width and height."""
    scenes = {
        f"{at}.jpg": annotated.Scene((100, 200), [(1, 20 + at, 10, 50 + 25 * at, 40 + 10 * at)]) for at in range(6)
    }
    file = annotated.coco_json(scenes)
    for (name, scene), entry in zip(scenes.items(), file["annotations"], strict=True):
        put_image(root, name, scene)
        _, x0, y0, x1, y1 = scene.boxes[0]
        entry |= {"bbox": numbers(x0, y0, x1, y1), "area": entry["area"] if area else None}
        entry["segmentation"] = [[x0, y0, x1, y0, x1, y1]] if polygons else []
    return {"annotations": put_json(root, "boxes.json", file)}, scenes


@pytest.mark.parametrize("witness", [{}, {"area": False}, {"polygons": True}])
@pytest.mark.parametrize(
    "numbers",
    [
        lambda x0, y0, x1, y1: [x0, y0, x1 - x0, y1 - y0],
        lambda x0, y0, x1, y1: [x0 / 200, y0 / 100, (x1 - x0) / 200, (y1 - y0) / 100],
        lambda x0, y0, x1, y1: [x1, y0, x0 - x1, y1 - y0],
    ],
    ids=["pixels", "shares", "drawn backwards"],
)
def test_coco_boxes_that_have_one_meaning(numbers, witness, tmp_path):
    options, scenes = coco_with(tmp_path, numbers, **witness)
    assert found_in(tmp_path, **options) == {
        name: ("train", [("dog", *it.boxes[0][1:])]) for name, it in scenes.items()
    }


@pytest.mark.parametrize(
    ("numbers", "witness", "words"),
    [
        (lambda *corners: corners, {}, "two corners"),
        (lambda *corners: corners, {"area": False, "polygons": True}, "two corners"),
        (lambda x0, y0, x1, y1: [x0 / 200, y0 / 100, x1 / 200, y1 / 100], {}, "two corners"),
        (lambda x0, y0, x1, y1: [x0 if x0 > 20 else -9, y0, x1, y1], {}, "two corners"),
        (lambda x0, y0, x1, y1: [x0 + 60, y0, 190, y1], {"area": False}, "two corners"),
        (lambda x0, y0, x1, y1: [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0], {"polygons": True}, "a centre"),
    ],
)
def test_coco_boxes_of_another_convention_are_refused(numbers, witness, words, tmp_path):
    with pytest.raises(BuildError, match=f"boxes.json' has {words}"):
        planned(tmp_path, **coco_with(tmp_path, numbers, **witness)[0])


def test_large_boxes_that_stick_out_a_little_and_a_sliver_are_only_clipped(tmp_path):
    options, _ = coco_with(tmp_path, lambda *_: [12, 14, 192, 80], area=False)
    file = json.loads(options["annotations"].read_text())
    file["annotations"].append(file["annotations"][0] | {"bbox": [0, 0, 0.6, 0.8]})
    found = found_in(tmp_path, annotations=put_json(tmp_path, "boxes.json", file))
    assert found["0.jpg"][1] == [("dog", 12, 14, 200, 94), ("dog", 0, 0, 0.6, 0.8)]


def test_shares_among_pixels_reject_their_image(tmp_path):
    options, _ = coco_with(tmp_path, lambda x0, y0, x1, y1: [0.1, 0.1, 0.2, 0.3] if x0 == 20 else [x0, y0, 5, 5])
    assert "seem to be shares" in rejection(tmp_path, "0.jpg", **options)


def test_nan_counts_only_where_it_is_used(tmp_path):
    file = annotated.coco_json({"NaN, a.jpg": ONE, "b.jpg": ONE}) | {"info": {"note": 'a "NaN"', "x": -np.inf}}
    file["annotations"][0] |= {"area": np.nan, "score": np.inf}
    file["annotations"][1]["bbox"][2] = np.nan
    for image in file["images"]:
        put_image(tmp_path, image["file_name"], ONE)
    options = {"annotations": put_json(tmp_path, "a.json", file), "max_rejected": 1}
    assert found_in(tmp_path, **options) == {"NaN, a.jpg": ("train", DOG)}
    assert "not all numbers" in rejection(tmp_path, "b.jpg", **options)


def test_cvats_exports_are_known_by_their_attributes(tmp_path):
    put_image(tmp_path, "a.jpg", ONE)
    file, runs = (
        annotated.coco_json({"a.jpg": ONE}),
        {"iscrowd": 1, "segmentation": {"size": [30, 40], "counts": [1200]}},
    )
    for attributes, crowd in (({"occluded": False, "rotation": 30}, ()), ({"note": 1}, (0,))):
        file["annotations"][0] |= runs | {"attributes": attributes}
        assert planned(tmp_path, annotations=put_json(tmp_path, "a.json", file))["a.jpg"].targets.boxes.crowd == crowd
    added = "<attributes><attribute><name>rotation</name><value>0.0</value></attribute></attributes></object>"
    put_text(tmp_path, "xml/a.xml", annotated.voc_xml(ONE).replace("</object>", added))
    assert found_in(tmp_path, annotations=tmp_path / "xml")["a.jpg"][1] == [("dog", 5, 7, 20, 24)]


def test_swapped_corners_are_put_right(tmp_path):
    put_image(tmp_path, "a.jpg", ONE)
    text = annotated.voc_xml(ONE).replace("min>", "was>").replace("max>", "min>").replace("was>", "max>")
    options = {"annotations": put_text(tmp_path, "xml/a.xml", text).parent}
    assert found_in(tmp_path, **options)["a.jpg"][1] == DOG and "Put right" in warnings_of(tmp_path, **options)


@pytest.mark.parametrize(("image", "label"), [("é 1", "%C3%A9%201"), ("%C3%A9", "é"), ("5%25", "5%25")])
def test_yolo_with_repeats_a_confidence_and_the_names_of_urls(image, label, tmp_path):
    put_image(tmp_path, f"images/{image}.jpg", ONE)
    put_text(tmp_path, f"labels/{label}.txt", "1 0.3 0.5 0.4 0.6\n1 0.30 0.5 0.4 0.6 0.87\n")
    put_text(tmp_path, "data.yaml", "train: images\nnames: [cat, dog]")
    assert found_in(tmp_path, annotations=tmp_path) == {f"images/{image}.jpg": ("train", DOG)}


# Tables of boxes


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,40,30,dog,4,6,20,24\nb.jpg,40,30,,,,,\n",
        "Filename;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;Label\r\na.jpg;4,0;6;20;24;dog\r\nb.jpg;;;;;\r\n",
        "image\tx0\ty0\tx1\ty1\tname\npics\\a.jpg\t4\t6\t20\t24\tdog\nb\tnan\tnan\tnan\tnan\t\n",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "dog,4,6,16,18,a.jpg,40,30\n,,,,,b.jpg,40,30",
        "file,category,x,y,width,height\na.jpg,dog,4,6,16,18\nb.jpg,,,,,",
        "file,class,x_center,y_center,width,height\na.jpg,dog,0.3,0.5,0.4,0.6\nb.jpg,,,,,",
        "ImageID,LabelName,XMin,XMax,YMin,YMax\na,dog,0.1,0.5,0.2,0.8\nb,,,,,",
        "image_names,cell_type,xmin,ymin,xmax,ymax,width,height\na.jpg,dog,4,6,20,24,16,18\nb.jpg,,,,,,,",
        "\npics/a.jpg,4,6,20,24,dog\npics/b.jpg,,,,,\n",
    ],
    ids=["tensorflow", "gtsrb", "x0", "makesense", "sizes", "centres", "open images", "own sizes", "retinanet"],
)
def test_tables_of_boxes(text, tmp_path):
    for name in "ab":
        put_image(tmp_path, f"pics/{name}.jpg", ONE)
    found = found_in(tmp_path, annotations=put_text(tmp_path, "boxes.csv", text))
    assert found == {"pics/a.jpg": ("train", DOG), "pics/b.jpg": ("train", [])}


def test_a_table_may_have_a_box_in_one_cell_no_class_and_splits(tmp_path):
    for name in "ab":
        put_image(tmp_path, f"{name}.jpg", ONE)
    text = 'image_id,width,height,bbox,split\na,40,30,"[24.0, 6.0, 5.0, 8.0]",train\nb,40,30,[],valid\n'
    found = found_in(tmp_path, annotations=put_text(tmp_path, "boxes.csv", text))
    assert found == {"a.jpg": ("train", [("object", 24, 6, 29, 14)]), "b.jpg": ("val", [])}
    other = put_text(tmp_path, "boxes.csv", "file,animal,x1,y1,x2,y2\na.jpg,dog,4,6,20,24")
    assert "name it class: 'animal'" in warnings_of(tmp_path, annotations=other)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,class\na.jpg,dog", "It needs filename, class, and"),
        ("file,class,x1,y1,x2,y2\na.jpg,dog,4,6,20,", "at line 2: its box has 3 numbers"),
        ("file,class,x1,y1,x2,y2\na.jpg,,4,6,20,24", "at line 2: its box has no class"),
        ("file,class,x1,y1,x2,y2\na.jpg,dog,4,6,wide,24", "at line 2: 'wide' in the column 'x2' is not a number"),
        ("file,x1,y1,x2,y2\n" + "a.jpg,20,16,5,5\n" * 3, "seem to hold x, y, width and height"),
        ("file,x,y,w,h,width,height\n" + "a.jpg,20,16,35,25,40,30\n" * 3, "seem to be two corners"),
        ('file,bbox\na.jpg,"4 6 20 24"', "may be two corners, or"),
        ("file,x,y,w,h\na.jpg,0.5,0.5,0.3,0.3", "may be a box's centre"),
    ],
    ids=range(8),
)
def test_a_faulty_table_of_boxes_is_named(text, message, tmp_path):
    put_image(tmp_path, "a.jpg", ONE)
    with pytest.raises(BuildError, match=f"boxes.csv' .*{message}"):
        planned(tmp_path, annotations=put_text(tmp_path, "boxes.csv", text))


# Exported folders


@pytest.mark.parametrize("form", ["coco", "csv", "voc", "yolo", "coco's own"])
def test_an_export_is_taken_by_its_folder(form, tmp_path):
    put_text(tmp_path, "README.roboflow.txt", "Exported"), put_json(tmp_path, "notes.json", {"version": 3})
    if form in ("yolo", "coco's own"):
        (annotated.yolo if form == "yolo" else annotated.coco)(tmp_path, DRAWN)
        put_json(tmp_path, "annotations/person_keypoints_val2017.json", annotated.coco_json({"003.jpg": ONE}))
    put_text(tmp_path, "train/000.jpg.aux.xml", "<PAMDataset/>")
    put_text(tmp_path, "test/_annotations.csv", "filename,class,xmin,ymin,xmax,ymax\n")
    for folder in ("train", "valid") if form in ("coco", "csv", "voc") else ():
        own = {f"{stem}.jpg": it for stem, it in DRAWN.items() if folder.startswith(annotated.split_of(stem))}
        rows = ["filename,class,xmin,ymin,xmax,ymax"]
        for name, scene in own.items():
            put_image(tmp_path, f"{folder}/{name}", scene)
            rows += [",".join(map(str, (name, annotated.CLASSES[at], *box))) for at, *box in scene.boxes] or [name]
            if form == "voc":
                put_text(tmp_path, f"{folder}/{name[:-4]}.xml", annotated.voc_xml(scene))
        if form == "coco":
            put_json(tmp_path, f"{folder}/_annotations.coco.json", annotated.coco_json(own))
        elif form == "csv":
            put_text(tmp_path, f"{folder}/_annotations.csv", "\n".join(rows))
    assert_as_drawn(tmp_path, annotations=tmp_path)


# CVAT and LabelMe

ROWS, COLUMNS = np.indices((30, 40)) + 0.5
PAINTED = np.array([[0, 1, 1], [1, 0, 0]], bool)
BRUSH = np.pad(PAINTED, [(3, 25), (5, 32)])
EXPECTED = {  # by class: its box and its pixels
    "box": ((4, 6, 20, 24), None),
    "disc": ((12, 7, 28, 23), np.hypot(COLUMNS - 20, ROWS - 15) < 8),
    "turned": ((18, 5, 22, 25), (abs(COLUMNS - 20) < 2) & (abs(ROWS - 15) < 10)),
    "pair": ((0, 0, 40, 30), (COLUMNS + ROWS < 10) | (COLUMNS + ROWS > 60)),
    "brush": ((5, 3, 8, 5), BRUSH),
}
CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version><meta><task><subset>Test</subset></task></meta>
<image id="0" name="a.jpg" width="40" height="30">
  <mask label="brush" rle="1, 3, 2" left="5" top="3" width="3" height="2" z_order="1"/>
  <box label="box" xtl="4.00" ytl="6" xbr="20" ybr="24"><attribute name="mood">calm</attribute></box>
  <ellipse label="disc" cx="20" cy="15" rx="8" ry="8"/>
  <box label="turned" xtl="10" ytl="13" xbr="30" ybr="17" rotation="90.00"/>
  <polygon label="pair" points="0,0;10,0;0,10" group_id="1"/>
  <polygon label="pair" points="40,30;30,30;40,20" group_id="1"/>
  <polyline label="crack" points="1,1;9,9"/><points label="nose" points="3,3"/>
</image></annotations>"""


def labelme():
    png = base64.b64encode(masking.grey(PAINTED)).decode()
    shapes = [
        ("box", "rectangle", [[20, 24], [4, 6]], {}),
        ("disc", "circle", [[20, 15], [20, 23]], {}),
        ("turned", None, [[18, 5], [22, 5], [22, 25], [18, 25]], {}),
        ("pair", "polygon", [[0, 0], [10, 0], [0, 10]], {"group_id": 0}),
        ("pair", "polygon", [[40, 30], [30, 30], [40, 20]], {"group_id": 0}),
        ("brush", "mask", [[5, 3], [7, 4]], {"mask": png}),
        ("crack", "linestrip", [[1, 1], [9, 9]], {}),
        ("nose", "point", [[3, 3]], {}),
    ]
    listed = [{"label": name, "shape_type": kind, "points": points, **more} for name, kind, points, more in shapes]
    return json.dumps({"shapes": listed, "imagePath": "..\\old.jpg", "imageHeight": 30, "imageWidth": 40})


@pytest.mark.parametrize(("name", "text"), [("annotations.xml", CVAT), ("a.json", labelme())], ids=["cvat", "labelme"])
def test_every_shape_of_a_labelling_tool_is_read_or_named(name, text, tmp_path):
    put_image(tmp_path, "images/a.jpg", ONE)
    options = {"annotations": put_text(tmp_path, f"drawn/{name}", text).parent}
    assert found_in(tmp_path, **options)["images/a.jpg"] == ("train", [(it, *box) for it, (box, _) in EXPECTED.items()])
    boxes = planned(tmp_path, **options, segment="instances")["images/a.jpg"].targets.boxes
    for (label, (_, pixels)), outline in zip(EXPECTED.items(), boxes.outlines, strict=True):
        assert (
            not outline
            if pixels is None
            else (drawn(outline, (30, 40), np.arange(30), np.arange(40)) != pixels).sum() <= pixels.sum() // 8
        ), label
    assert "Left out 2 shapes without an area" in (said := warnings_of(tmp_path, **options)) and " crack'" in said


def test_cvats_subsets_and_faults(tmp_path):
    for name in "ab":
        put_image(tmp_path, f"{name}.jpg", ONE)
    files = [
        put_text(tmp_path, "1.xml", CVAT),
        put_text(tmp_path, "2.xml", CVAT.replace('"a.jpg"', '"b.jpg" subset="Validation"')),
    ]
    assert [split for _, (split, _) in sorted(found_in(tmp_path, annotations=files).items())] == ["test", "val"]
    for old, new, message in (
        ('xtl="4.00"', "", "has no xtl in the <box> at line 5"),
        ("<image ", "<track/><image ", 'Export it as "CVAT for images"'),
        ("<annotations>", '<!DOCTYPE a [<!ENTITY b "c">]><annotations>', "an XML entity"),
    ):
        with pytest.raises(BuildError, match=message):
            planned(tmp_path, annotations=put_text(tmp_path, "1.xml", CVAT.replace(old, new)))


def test_a_cvat_projects_subsets_may_repeat_a_name(tmp_path):
    images = [
        f'<image name="a.jpg" subset="{it}"><box label="{it}" xtl="4" ytl="6" xbr="20" ybr="24"/></image>'
        for it in ("day", "Test")
    ]
    for subset in ("day", "Test"):
        put_image(tmp_path, f"images/{subset}/a.jpg", ONE)
    found = found_in(tmp_path, annotations=put_text(tmp_path, "a.xml", f"<annotations>{''.join(images)}</annotations>"))
    assert {path: (split, boxes[0][0]) for path, (split, boxes) in found.items()} == {
        "images/day/a.jpg": ("train", "day"),
        "images/Test/a.jpg": ("test", "Test"),
    }


def test_a_faulty_labelme_file_rejects_its_image(tmp_path):
    put_image(tmp_path, "a.jpg", ONE)
    for text, message in (
        (labelme()[:-9], "not valid JSON"),
        ('{"shapes": [{"label": "a"}]}', "not in LabelMe's layout"),
    ):
        put_text(tmp_path, "a.json", text)
        assert message in rejection(tmp_path, "a.jpg", annotations=tmp_path)


def test_the_same_pictures_from_both_tools():
    cvat, labelme = (
        found_in(it, annotations=it) for it in map(kit.public, ("annotations/cvat", "annotations/labelme"))
    )
    assert {path: len(boxes) for path, (_, boxes) in labelme.items()} == {
        "birds.jpg": 2,
        "crack.jpeg": 0,
        "shapes.jpg": 4,
        "strawberry.jpg": 17,
    }
    assert all(len(cvat[f"images/{path}"][1]) == len(boxes) for path, (_, boxes) in labelme.items())
    assert ("rectangle", 45.8, 45.8, 230.61, 186.32) in cvat["images/shapes.jpg"][1]
