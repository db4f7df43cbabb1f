"""Large inputs, made by copying the public images with distinct trailing bytes."""

import csv
import io
import itertools
import json
import os
import random
import subprocess
from concurrent.futures import ProcessPoolExecutor

from PIL import Image, ImageChops, ImageFilter, JpegImagePlugin

from beam_pipeline.filesystems import open_folder
from beam_pipeline.format.table import read_part, write_part


def copies(sources, folder, count, first=0, classes=None):
    """`sources` is a list of (class, JPEG bytes)."""
    for number, (name, data) in zip(range(first, first + count), itertools.cycle(sources)):
        path = folder / (name if classes is None else f"class{number % classes}") / f"{number:07d}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data + b"%d" % number)


def originals(folder):
    return [(path.parent.name, path.read_bytes()) for path in sorted(folder.glob("*/*.jpg"))]


def small(sources, one_size=False):
    result = []
    for name, data in sources:
        image, buffer = Image.open(io.BytesIO(data)), io.BytesIO()
        image.resize((64, 64) if one_size else (image.width // 6, image.height // 6)).save(buffer, "JPEG")
        result.append((name, buffer.getvalue()))
    return result


def distinct(sources, folder, count):
    """Each photo is rolled around by up to 70 different offsets, and saved at its own size and quality."""
    for number, (name, data) in zip(range(count), itertools.cycle(sources)):
        image, (down, across) = Image.open(io.BytesIO(data)), divmod(number // len(sources), 9)
        rolled = ImageChops.offset(image, across * image.width // 9, down * image.height // 8)
        (folder / name).mkdir(parents=True, exist_ok=True)
        saving = {"qtables": image.quantization, "subsampling": JpegImagePlugin.get_sampling(image)}
        rolled.save(folder / name / f"{number:07d}.jpg", **saving)


def noise(folder, count):
    """Small and all different."""
    rng = random.Random(0)
    for number in range(count):
        (folder / f"class{number % 5}").mkdir(parents=True, exist_ok=True)
        image = Image.frombytes("RGB", (12, 12), rng.randbytes(12 * 12 * 3)).resize((64, 64), Image.BILINEAR)
        image.save(folder / f"class{number % 5}/{number:07d}.jpg")


def in_shapes(sources, shapes):
    """Each shape gets as many of the images as any other."""
    result, whole_rounds = [], sources[: len(sources) // len(shapes) * len(shapes)]
    for (name, data), (height, width) in zip(whole_rounds, itertools.cycle(shapes)):
        Image.open(io.BytesIO(data)).resize((width, height)).save(buffer := io.BytesIO(), "JPEG")
        result.append((name, buffer.getvalue()))
    return result


def with_masks(sources, folder, count):
    """Each mask has four classes, by its photo's blurred brightness."""
    masks = []
    for _, data in sources:
        levels = Image.open(io.BytesIO(data)).convert("L").filter(ImageFilter.GaussianBlur(6))
        (mask := levels.point(lambda level: level // 64)).putpalette(range(0, 240, 5))
        mask.save(buffer := io.BytesIO(), "PNG")
        masks.append(buffer.getvalue())
    copies([("images", data) for _, data in sources], folder, count)
    (folder / "masks").mkdir()
    for number, mask in zip(range(count), itertools.cycle(masks)):
        (folder / f"masks/{number:07d}.png").write_bytes(mask)


def table(folder, path):
    """A row for each image, in no order: its id without folder or extension, a class, tags, numbers and a caption."""
    rng, images = random.Random(0), sorted(folder.glob("*/*.jpg"))
    rng.shuffle(images)
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["id", "species", "tags", "age", "weight", "caption"])
        for image in images:
            tags = ",".join(f"tag {number}" for number in rng.sample(range(100), 3))
            caption = " ".join(f"word{rng.randrange(5000)}" for _ in range(10))
            writer.writerow([image.stem, image.parent.name, tags, rng.randrange(90), f"{rng.random():.4f}", caption])
    return path


def coco(folder, path, size, points):
    """A file of `size` bytes, with entries for the images in no order. Each has a polygon of that many points."""
    rng, images = random.Random(0), []
    for number, file in enumerate(sorted(folder.glob("*/*.jpg"))):
        with Image.open(file) as image:
            images.append({"id": number, "file_name": file.name, "height": image.height, "width": image.width})
    categories = [{"id": number, "name": f"class {number}"} for number in range(1, 81)]
    with path.open("w") as stream:
        written = stream.write(json.dumps({"images": images, "categories": categories})[:-1] + ', "annotations": [')
        for number in itertools.count():
            if written >= size:
                break
            image = rng.choice(images)
            box = [round(rng.uniform(1, image[side] / 2), 2) for side in ("width", "height") * 2]
            entry = {"id": number, "image_id": image["id"], "category_id": rng.randint(1, 80), "bbox": box}
            entry |= {"area": round(box[2] * box[3], 2), "iscrowd": 0}
            if points:
                entry["segmentation"] = [[round(rng.uniform(0, 640), 2) for _ in range(2 * points)]]
            written += stream.write(", " * bool(number) + json.dumps(entry))
        stream.write("]}")
    print(f"{path.name} has {number:,} boxes", flush=True)


def packed(sources, folder, count):
    """The same images as files, and packed in each way."""
    copies(sources, files := folder / "files", count)
    subprocess.run(["zip", "-qr", folder / "one.zip", "files"], cwd=folder, check=True)
    for name in ("one.tar", "one.tar.gz"):
        subprocess.run(["tar", "-caf", folder / name, "files"], cwd=folder, check=True)
    paths = sorted(files.glob("*/*.jpg"), key=lambda it: it.name)
    (folder / "shards").mkdir()
    for part in range(10):
        names = "\n".join(str(path.relative_to(files)) for path in paths[part::10])
        subprocess.run(
            ["tar", "-cf", folder / f"shards/part{part}.tar", "-T-"], cwd=files, input=names.encode(), check=True
        )
    with ProcessPoolExecutor(1) as apart:  # or every later build would inherit its peak of memory
        apart.submit(_write_parquet, paths, folder / "one.parquet").result()


def _write_parquet(paths, target):
    os.environ["HF_HUB_OFFLINE"] = "1"
    import datasets

    datasets.disable_progress_bars()
    classes = sorted({path.parent.name for path in paths})
    rows = {"image": [{"path": it.name, "bytes": it.read_bytes()} for it in paths]}
    rows["label"] = [classes.index(path.parent.name) for path in paths]
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=classes)})
    datasets.Dataset.from_dict(rows, features).to_parquet(target)


def zipped(source, path):
    subprocess.run(["zip", "-qr", path, source.name], cwd=source.parent, check=True)


def made(folder, make):
    """Makes an input once for all runs."""
    done = folder.with_suffix(".done")
    if not done.exists():
        make(folder)
        done.touch()
    return folder


def repeated(dataset, folder, count):
    """A dataset that has each shard again and again, under new names and with new paths in its table.

    The shards are links, so their records keep the old paths. The file `paths` has a random tenth of the new ones.
    """
    manifest, rng = json.loads((dataset / "manifest.json").read_text()), random.Random(0)
    shards, paths, laps = [], [], -(-count // manifest["counts"]["written"])
    for name in ("shards", "files"):
        (folder / name).mkdir(parents=True)
    for shard in manifest["shards"]:
        samples = read_part(open_folder(dataset), shard["table"])
        for lap in range(laps):
            renamed = [it._replace(source=it.source._replace(path=f"{lap:04d}/{it.path}")) for it in samples]
            path = shard["path"].replace(".", f"-{lap}.")
            for end in ("", ".idx"):
                os.link(dataset / (shard["path"] + end), folder / (path + end))
            shards.append(shard | {"path": path, "table": write_part(open_folder(folder), renamed).path})
            paths += [it.path for it in renamed if rng.random() < 0.1]
    rng.shuffle(paths)
    (folder / "paths").write_text("\n".join(paths))
    (folder / "manifest.json").write_text(json.dumps(manifest | {"shards": shards}, indent=1))
