"""Drawn datasets with their labels as people have them. Each maker returns the targets that its images must get."""

import json

import annotated
import kit
import numpy as np
from PIL import Image

from beam_pipeline.filesystems import open_folder
from beam_pipeline.plan import prepare_in_memory


def write(root, name, *lines, end="\n"):
    return kit.put(root, name, "".join(line + end for line in lines).encode())


def draw(root, paths):
    for path in paths.split() if isinstance(paths, str) else paths:
        kit.put(root, path)
    return root


def planned(root, **options):
    """Every sample by its path, after the build's own stages up to the placing."""
    return {sample.path: sample for sample in prepare_in_memory(open_folder(root), options)[0]}


def given(root, kind="label", **options):
    return {path: getattr(sample.targets, kind) for path, sample in planned(root, **options).items() if sample.is_image}


def read_back(built, reader="loader", **options):
    """The targets of each image by name, with the split if it is not train."""
    data, found = built.open(), {}
    for split in data.splits:
        batches = getattr(data, reader)(split, 4, **options)
        for batch in batches if reader == "loader" else batches.as_numpy_iterator():
            for row, path in enumerate(batch["path"]):
                targets = found[kit.as_text(path)] = {} if split == "train" else {"split": split}
                if batch["label"][row] >= 0:
                    targets["label"] = data.classes[batch["label"][row]]
                if "tags" in batch:
                    targets["tags"] = {tag for tag, mark in zip(data.tags, batch["tags"][row], strict=True) if mark}
                if "values" in batch:
                    targets["values"] = [None if np.isnan(value) else float(value) for value in batch["values"][row]]
                if "text" in batch:
                    targets["text"] = kit.as_text(batch["text"][row])
    return found


def kaggle(root):
    draw(root, [f"images/{number:04d}.jpg" for number in range(1, 9)])
    species = {"0001": "Acer", "0003": "None", "0004": "Acer", "0007": "NA"}
    write(root, "train.csv", "id,species,margin1", *(f"{id},{name},0.25" for id, name in species.items()))
    write(root, "test.csv", "id,margin1", "0002,0.5")
    return {f"images/{id}.jpg": {"label": name} for id, name in species.items()}


def tag_columns(root):
    draw(root, "images/a.jpg images/b.jpg images/c.jpg")
    write(root, "labels.csv", "file,night,indoor,people", "a.jpg,1,1,0", "b.jpg,0,0,0", "c.jpg,1,0,0")
    tags = {"a": {"night", "indoor"}, "b": set(), "c": {"night"}}
    return {f"images/{name}.jpg": {"tags": found} for name, found in tags.items()}


def tag_cells(root):
    draw(root, "images/a.jpg images/b.jpg images/c.jpg")
    write(root, "labels.csv", "image,tags", "a,golden retriever", "b,", 'c,"sofa, golden retriever"')
    tags = {"a": {"golden retriever"}, "b": set(), "c": {"sofa", "golden retriever"}}
    return {f"images/{name}.jpg": {"tags": found} for name, found in tags.items()}


def regression(root):
    draw(root, "images/22.05.png images/22.png images/3.png")
    write(root, "labels.csv", "id,weight,age", "22.05,70.5,22", "22,,3", "3,-0.25,3")
    values = {"22.05": [22, 70.5], "22": [3, None], "3": [3, -0.25]}
    return {f"images/{name}.png": {"values": found} for name, found in values.items()}


def hugging_face(root):
    draw(root, "train/0001.png train/sub/0001.png test/0001.png")
    write(root, "train/metadata.csv", "file_name,text", '0001.png,"A cat, asleep"', "sub/0001.png,Un café")
    write(root, "test/metadata.jsonl", json.dumps({"file_name": "0001.png", "text": "猫\nand a dog"}))
    return {
        "train/0001.png": {"text": "A cat, asleep"},
        "train/sub/0001.png": {"text": "Un café"},
        "test/0001.png": {"text": "猫\nand a dog", "split": "test"},
    }


def tiny_imagenet(root):
    expected = {f"train/{name}/images/{name}_0.JPEG": {"label": name} for name in ("n01", "n02")}
    expected |= {f"val/images/val_{at}.JPEG": {"label": name, "split": "val"} for at, name in enumerate(("n02", "n01"))}
    draw(root, [*expected, "test/images/test_0.JPEG"])
    write(root, "val/val_annotations.txt", "val_0.JPEG\tn02\t0\t32\t44\t62", "val_1.JPEG\tn01\t52\t55\t57\t59")
    write(root, "train/n01/n01_boxes.txt", "n01_0.JPEG\t0\t10\t63\t58")
    write(root, "wnids.txt", "n01", "n02")
    return expected


def pets(root):
    labels = {"great_pyrenees_12.jpg": "great_pyrenees", "Bengal_1.jpg": "Bengal", "Bengal_100.jpg": "Bengal"}
    write(draw(root, labels), "Bengal_100.mat", "MATLAB")
    return {path: {"label": label} for path, label in labels.items()}


def kohya(root):
    draw(root, "10_name/1.png 10_name/2.jpg 10_name/3.png 5_other/1.png")
    write(root, "10_name/1.txt", "\ufeffname, smiling", end="\r\n")
    write(root, "10_name/2.caption", "two", "lines", end="\r\n")
    write(root, "5_other/1.txt", "other")
    texts = {
        "10_name/1.png": "name, smiling",
        "10_name/2.jpg": "two\nlines",
        "10_name/3.png": "",
        "5_other/1.png": "other",
    }
    return {path: {"label": path.partition("/")[0], "text": text} for path, text in texts.items()}


def caltech(root):
    draw(root, "BACKGROUND_Google/image_0001.jpg Faces/image_0001.jpg ant/image_0001.jpg")
    write(root, "BACKGROUND_Google/tmp", "notes")
    return {f"{name}/image_0001.jpg": {"label": name} for name in ("Faces", "ant")}


def scans(patients, each=3, first=0):
    """Rows of file, finding and patient."""
    numbers = range(first, first + each)
    return [(f"scan{who}-{at}.png", ("clear", "spot")[who % 2], f"p{who}") for who in patients for at in numbers]


def write_scans(root, rows):
    draw(root, [f"scans/{file}" for file, *_ in rows if not (root / "scans" / file).exists()])
    return write(root, "scans.csv", "file,finding,patient", *map(",".join, rows))


def everything(root, patients=6):
    """All roles in one table, captions beside the images, and a leftover on each side. Returns the build's options."""
    rows = [
        f"{file};{finding};{who};{('left|deep', 'right', '')[at % 3]};{at},5"
        for at, (file, finding, who) in enumerate(scans(range(patients)))
    ]
    draw(root, ["scans/unlisted.png", "drafts/scan0-0.png", *(f"scans/{row.partition(';')[0]}" for row in rows)])
    Image.open(root / "scans/scan0-0.png").resize((44, 66)).save(root / "scans/scan1-2.png")  # another patient's twin
    write(root, "scans/scan0-0.txt", f"One of {patients} patients")
    table = write(root, "scans.csv", "\ufeffFile;Finding;Patient;Side;Age", *rows, "gone.png;spot;p0;;", end="\r\n")
    column = ["label=finding", "group=patient", "tags=side", "values=age"]
    return {"table": table, "column": column, "captions": True, "exclude": "drafts"} | kit.SMALL_OPTIONS


def everything_annotated(root, patients=6):
    """With boxes from COCO and from VOC, and masks."""
    options, in_coco = everything(root, patients), {}
    for at, (file, *_) in enumerate(scans(range(patients))):
        scene, stem = annotated.scene((file, patients), Image.open(root / "scans" / file).size[::-1]), file[:-4]
        annotated.put_mask(root, f"masks/{stem}.png", scene)
        if at % 2:
            annotated.put_text(root, f"xml/{stem}.xml", annotated.voc_xml(scene))
        else:
            in_coco[file] = scene
    boxes = annotated.put_json(root, "boxes.json", annotated.coco_json(in_coco))
    return options | {"annotations": [boxes, root / "xml"], "masks": root / "masks"}


def flags(options):
    pairs = [
        (name, item) for name, value in options.items() for item in (value if isinstance(value, list) else [value])
    ]
    return [f"--{name}" if item is True else f"--{name}={item}" for name, item in pairs]


def medical(root):
    write_scans(root, rows := scans(range(10)))
    return {f"scans/{file}": {"label": finding} for file, finding, _ in rows}
