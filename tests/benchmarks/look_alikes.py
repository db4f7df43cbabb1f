"""Which copies `plan` finds, and which different pictures it joins. Arguments: the flowers, and a new folder."""

import shutil
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

import alike
from PIL import Image

from beam_pipeline.filesystems import open_folder
from beam_pipeline.plan import prepare_in_memory

DRAWN = 500  # of each family


def measure(name, files, copies, folder):
    """One search for each kind of copy, so that no copy is found by way of another."""
    print(f"\n{len(files)} {name}: copies found, and groups that join different pictures")
    for kind, copy in copies.items():
        shutil.rmtree(folder / "copies", ignore_errors=True)
        (folder / "copies").mkdir()
        for file in files:
            (folder / "copies" / file.name).write_bytes(copy(Image.open(file).convert("RGB")))
        samples, *_ = prepare_in_memory(open_folder(folder), {"look_alikes": "group"})
        names, groups = {sample.path: sample.look_group for sample in samples}, defaultdict(set)
        for path, group in names.items():
            groups[group or path].add(Path(path).name)
        found = sum(bool(own := names[f"copies/{it.name}"]) and own == names[f"originals/{it.name}"] for it in files)
        joined = [sorted(members) for members in groups.values() if len(members) > 1]
        print(f"  {kind:<40}{found / len(files):7.1%}{len(joined):4}", *joined[:2], flush=True)
    shutil.rmtree(folder)


def _on_white(photos, diameter, number):
    return alike.on_white(photos[number], diameter)


def main(flowers, folder):
    (originals := folder / "originals").mkdir(parents=True)
    files = [Path(shutil.copy(file, originals)) for file in sorted(flowers.glob("*/*.jpg"))]
    measure("flowers", files, alike.COPIES | alike.EDITS, folder)
    photos = [Image.open(file).convert("RGB") for file in sorted(flowers.glob("*/*.jpg"))]
    discs = {f"flowers on white, {it:.0%} wide": partial(_on_white, photos, it) for it in (0.5, 0.25, 0.18)}
    for name, draw in (alike.FAMILIES | discs).items():
        originals.mkdir(parents=True)
        for seed, file in enumerate(files := [originals / f"{seed}.png" for seed in range(DRAWN)]):
            draw(seed).save(file, compress_level=1)
        measure(name, files, {kind: alike.COPIES[kind] for kind in ("half size", "quality 60", "mirrored")}, folder)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
