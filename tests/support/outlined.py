"""A COCO file with every form of `segmentation`, and the masks that pycocotools makes of it."""

import contextlib
import io
import warnings

import annotated
import kit
import numpy as np
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

SIZES = [(48, 64), (60, 40), (45, 70), (48, 64), (30, 30)]


def coco(root):
    """Each image but the last has one object of each class, and a crowd."""
    file = annotated.coco_json({f"{number}.jpg": annotated.Scene(size, []) for number, size in enumerate(SIZES)})
    for image in file["images"]:
        kit.put(root, image["file_name"], size=(size := (image["height"], image["width"])))
        for at, outline in enumerate(_outlines(*size) if image is not file["images"][-1] else ()):
            runs = outline if "counts" in outline and at != 1 else coco_masks.frPyObjects(outline, *size)
            box = coco_masks.toBbox(coco_masks.merge(runs) if isinstance(runs, list) else runs).tolist()
            kind = {"category_id": annotated.CATEGORY_IDS[(0, 1, 1, 2)[at]], "iscrowd": int(at == 1)}
            ids = {"id": len(file["annotations"]), "image_id": image["id"]}
            file["annotations"].append({**ids, **kind, "bbox": box, "segmentation": outline})
    return {"annotations": annotated.put_json(root, "objects.json", file)}


def _outlines(height, width):
    rows, columns = np.indices((height, width))
    disc = np.asfortranarray(np.hypot(rows - 20, columns - 22) < 11, np.uint8)
    return [
        [[1.5, 2.25, 9.75, 4, 7.1, 19.6], [2, 25, 8, 24.5, 9, 33.3, 1, 30]],
        {"size": [height, width], "counts": [5 * height + 3, 10 * height, (width - 15) * height - 3]},
        [[width - 25.4, 9, width, 3.5, width - 2.2, height - 4]],
        {"size": [height, width], "counts": coco_masks.encode(disc)["counts"].decode()},
    ]


def expected_masks(path):
    """By file name: each object's class, whether it is a crowd, and its pixels."""
    with (
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(category=DeprecationWarning, action="ignore"),
    ):
        file = COCO(path)
        ids = sorted(file.cats)
        return {
            image["file_name"]: [
                (ids.index(it["category_id"]), it["iscrowd"], file.annToMask(it) > 0) for it in file.imgToAnns[number]
            ]
            for number, image in file.imgs.items()
        }
