"""Drawn rectangles, with their boxes in each format that users have, and with their masks."""

import json
import random
import re
from typing import NamedTuple

import kit
import numpy as np
from PIL import Image

CLASSES = ("cat", "dog", "eel")
CATEGORY_IDS = (1, 7, 90)
COLOURS = ((255, 0, 0), (0, 255, 0), (0, 0, 255))
# What a camera does to the upright picture, for each EXIF orientation.
_STORED = (None, 0, 3, 1, 5, 2, 6, 4)


class Scene(NamedTuple):
    size: tuple
    boxes: list  # a class, and x0, y0, x1 and y1 on the edges of pixels


def scene(seed, size=None, count=None):
    """Up to three rectangles, each in its own third of the width."""
    rng = random.Random(repr(seed))
    (height, width), boxes = size or rng.choice(kit.SIZES), []
    for third in range(rng.randint(1, 3) if count is None else count):
        left, right = width * third // 3, width * (third + 1) // 3
        corners = left + rng.randint(0, 2), rng.randint(0, height // 3), right - rng.randint(1, 2)
        boxes.append((rng.randrange(3), *corners, rng.randint(2 * height // 3, height)))
    return Scene((height, width), boxes)


def scenes(count, first=0):
    """By stem. That of 2 has no object."""
    return {f"{at:03d}": scene(at, count=0 if at == 2 else None) for at in range(first, first + count)}


def indices(drawn):
    mask = np.zeros(drawn.size, np.uint8)
    for number, x0, y0, x1, y1 in drawn.boxes:
        mask[y0:y1, x0:x1] = number + 1
    return mask


def put_image(root, name, drawn, orientation=1):
    image, exif = Image.fromarray(np.array([(0, 0, 0), *COLOURS], np.uint8)[indices(drawn)]), Image.Exif()
    if orientation > 1:
        image, exif[0x0112] = image.transpose(_STORED[orientation - 1]), orientation
    options = {"format": "PNG"} if name.endswith(".png") else {"format": "JPEG", "quality": 98, "subsampling": 0}
    return kit.put(root, name, kit.encoded(image, **options, **({"exif": exif} if exif else {})))


def put_mask(root, name, drawn):
    """With a palette whose colours are nothing like its indices."""
    mask = Image.fromarray(indices(drawn))
    mask.putpalette([200, 200, 200, 128, 0, 0, 0, 128, 0, 128, 128, 0])
    return kit.put(root, name, kit.encoded(mask, "PNG"))


def coco_json(by_name, first_id=100):
    images, entries = [], []
    for number, (name, ((height, width), boxes)) in enumerate(by_name.items(), first_id):
        images.append({"id": number, "file_name": name, "height": height, "width": width})
        for at, x0, y0, x1, y1 in boxes:
            box = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0), "iscrowd": 0}
            entries.append({"id": len(entries) + 1, "image_id": number, "category_id": CATEGORY_IDS[at], **box})
    categories = [{"id": number, "name": name} for number, name in zip(CATEGORY_IDS, CLASSES, strict=True)]
    return {"images": images, "annotations": entries, "categories": categories}


def put_json(root, name, value):
    return kit.put(root, name, json.dumps(value, indent=1).encode())


def voc_xml(drawn):
    objects = "".join(
        f"<object><name>{CLASSES[at]}</name><difficult>0</difficult>\n"
        f"<bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>\n"
        for at, x0, y0, x1, y1 in drawn.boxes
    )
    size = f"<size><width>{drawn.size[1]}</width><height>{drawn.size[0]}</height></size>"
    return f"<annotation>\n{size}\n{objects}</annotation>\n"


def yolo_text(drawn):
    height, width = drawn.size
    return "".join(
        f"{at} {(x0 + x1) / 2 / width:.6f} {(y0 + y1) / 2 / height:.6f} "
        f"{(x1 - x0) / width:.6f} {(y1 - y0) / height:.6f}\n"
        for at, x0, y0, x1, y1 in drawn.boxes
    )


def put_text(root, name, text):
    return kit.put(root, name, text.encode())


def split_of(stem):
    return "val" if int(stem) % 4 == 3 else "train"


# Each lays out a dataset, and returns its options.


def coco(root, drawn):
    for first_id, split in ((100, "train"), (500, "val")):
        own = {f"{stem}.jpg": each for stem, each in drawn.items() if split_of(stem) == split}
        for name, each in own.items():
            put_image(root, f"{split}2017/{name}", each)
        put_json(root, f"annotations/instances_{split}2017.json", coco_json(own, first_id))
    return {"annotations": [root / f"annotations/instances_{split}2017.json" for split in ("train", "val")]}


def voc(root, drawn):
    for stem, each in drawn.items():
        put_image(root, f"JPEGImages/{stem}.jpg", each)
        put_text(root, f"Annotations/{stem}.xml", voc_xml(each))
        put_mask(root, f"SegmentationClass/{stem}.png", each)
    for split in ("train", "val", "trainval"):
        put_text(root, f"ImageSets/Main/{split}.txt", "".join(f"{stem}\n" for stem in drawn if split_of(stem) in split))
    return {"annotations": root}


def yolo(root, drawn):
    """As Roboflow exports it."""
    for stem, each in drawn.items():
        folder = split_of(stem).replace("val", "valid")
        put_image(root, f"{folder}/images/{stem}.jpg", each)
        if each.boxes:
            put_text(root, f"{folder}/labels/{stem}.txt", yolo_text(each))
    put_text(root, "data.yaml", f"train: ../train/images\nval: ../valid/images\n\nnc: 3\nnames: {list(CLASSES)}\n")
    return {"annotations": root / "data.yaml"}


def masks(root, drawn):
    for stem, each in drawn.items():
        put_image(root, f"images/{stem}.jpg", each)
        put_mask(root, f"masks/{stem}.png", each)
    return {"masks": root / "masks"}


def voc_with_masks(root, drawn):
    return voc(root, drawn) | {"masks": root / "SegmentationClass"}


def example(word):
    """The one in docs/annotations.md that has it."""
    examples = re.findall(r"```python\n(.*?)```", kit.page("docs/annotations.md"), re.DOTALL)
    (found,) = [text for text in examples if word in text]
    return found


def rows_of(batches):
    """Each image of some batches by path, without padding. Checks that the padding is as documented."""
    found = {}
    for batch in batches:
        for at, path in enumerate(batch["path"]):
            row = {key: value[at] for key, value in batch.items()}
            row = {key: value.decode() if isinstance(value, bytes) else value for key, value in row.items()}
            height, width = row["size"]
            row["image"] = row["image"][:height, :width]
            if "boxes" in row:
                count = (row["box_labels"] >= 0).sum()
                assert (row["boxes"].dtype, row["box_labels"].dtype) == (np.float32, np.int64)
                assert (row["boxes"][count:] == -1).all() and (row["box_labels"][count:] == -1).all()
                row["boxes"], row["box_labels"] = row["boxes"][:count], row["box_labels"][:count]
            if (masks := row.get("box_masks")) is not None:
                assert masks.dtype == bool and masks[:count, :height, :width].sum() == masks.sum()
                row["box_masks"] = masks[:count, :height, :width]
            if (mask := row.get("segmentation")) is not None:
                assert mask.dtype == np.uint8 and (mask[height:] == 255).all() and (mask[:, width:] == 255).all()
                row["segmentation"] = mask[:height, :width]
            found[path.decode() if isinstance(path, bytes) else path] = row
    return found


def read_back(built, reader="loader", **options):
    return rows_of(built.batches(reader, 8, **{"normalize": False, "shuffle": False} | options))


def read_with_both(built, **options):
    """Both readers must agree."""
    first, second = (read_back(built, reader, **options) for reader in ("batches", "loader"))
    assert first.keys() == second.keys()
    for path, row in first.items():
        assert row.keys() == second[path].keys()
        for key in row.keys() - {"image"}:
            if key in ("boxes", "source_window"):
                np.testing.assert_allclose(row[key], second[path][key], atol=1e-3, err_msg=path)
            else:
                np.testing.assert_array_equal(row[key], second[path][key], err_msg=path)
    return first


def assert_as_drawn(built, drawn, keys=("boxes", "segmentation"), read=read_back):
    """For images that are stored at their own size."""
    found, names = read(built), built.open().object_classes
    assert sorted(path.rpartition("/")[2][:-4] for path in found) == sorted(drawn)
    for path, row in found.items():
        each = drawn[path.rpartition("/")[2][:-4]]
        assert {"boxes", "segmentation"} & row.keys() == set(keys)
        if "boxes" in keys:
            labels = [names[label].replace(MARKUP, "eel") for label in row["box_labels"]]
            assert labels == [CLASSES[box[0]] for box in each.boxes], path
            np.testing.assert_allclose(row["boxes"], np.reshape(each.boxes, (-1, 5))[:, 1:], atol=1e-3, err_msg=path)
        if "segmentation" in keys:
            np.testing.assert_array_equal(row["segmentation"], indices(each), err_msg=path)


MARKED_IMAGES, MARKUP = 24, "<img src=x>"


def marked(root):
    """COCO's boxes with masks. The last class is named as a tag of HTML."""
    options = coco(root, drawn := scenes(MARKED_IMAGES))
    for stem, each in drawn.items():
        put_mask(root, f"masks/{stem}.png", each)
    for path in options["annotations"]:
        path.write_text(path.read_text().replace('"eel"', json.dumps(MARKUP)))
    return options | {"masks": root / "masks", "buckets": 2}
