"""Inputs and options that, between them, give the graph every edge that it can have. See builds/test_parity.py."""

import annotated
import kit
import labelled

WITHOUT_TABLE = {"table": None, "column": None}
WITHOUT_MASKS = {"annotations": None, "masks": None}
CHANGES = {  # to the options of `labelled.everything_annotated`, which also has masks
    "everything": {},
    "table": WITHOUT_MASKS | {"captions": None, "split": None, "encoding": "float16", "look_alikes": "ignore"},
    "table, split": WITHOUT_MASKS | {"column": "label=finding", "look_alikes": "ignore"},
    "table, groups": WITHOUT_MASKS | {"look_alikes": "ignore"},
    "captions, duplicates": WITHOUT_TABLE | WITHOUT_MASKS | {"split": None, "drop_duplicates": True},
    "captions, annotations": WITHOUT_TABLE,
}
NAMES = ["folders", "annotations", *CHANGES]


def make(name, root, size=6):
    """Draws the input, or adds to it for a larger `size`. Returns the build's options."""
    if name == "folders":
        kit.make_classes(root, {"cat": size, "dog": size})
        return {"resolution": 64}
    if name == "annotations":
        options = annotated.yolo(root, annotated.scenes(size))
        annotated.put_text(root, "train/labels/000.txt", "1 0.1 0.1 0.9 0.2 0.4 0.8")
        return options | {"segment": "instances"}
    options = labelled.everything_annotated(root, size) | CHANGES[name]
    return options if options["masks"] else options | {"exclude": ["drafts", "masks", "xml", "*.json"], "label": "top"}
