"""Inputs and options that, between them, give the graph every edge that it can have. See builds/test_parity.py."""

import annotated
import kit
import labelled

WITHOUT_TABLE = {"table": None, "column": None}
CHANGES = {  # to the options of `labelled.everything_annotated`, which also has masks
    "everything": {},
    "table": {"captions": None, "split": None, "annotations": None, "masks": None, "encoding": "float16"},
    "table, split": {"column": "label=finding", "annotations": None, "masks": None},
    "captions, duplicates": WITHOUT_TABLE
    | {"annotations": None, "masks": None, "split": None, "drop_duplicates": True},
    "captions, annotations": WITHOUT_TABLE | {"split": None},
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
