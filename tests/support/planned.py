"""What `plan`, which runs the build's own stages, makes of annotations."""

import annotated
import numpy as np
from annotated import Scene, put_image

from beam_pipeline.filesystems import open_folder
from beam_pipeline.plan import prepare_in_memory, preview

DRAWN = annotated.scenes(4)
ONE = Scene((30, 40), [(1, 4, 6, 20, 24)])
DOG = [("dog", 4, 6, 20, 24)]


def planned(root, **options):
    samples, *_ = prepare_in_memory(open_folder(root), options)
    return {sample.path: sample for sample in samples}


def boxes_of(sample):
    boxes = sample.targets.boxes
    return [(name, *np.round(boxes.corners[4 * at : 4 * at + 4], 3).tolist()) for at, name in enumerate(boxes.names)]


def found_in(root, **options):
    """Each image's split and boxes."""
    return {path: (it.split, boxes_of(it)) for path, it in planned(root, **options).items() if it.is_image}


def assert_as_drawn(root, **options):
    found = {path.rpartition("/")[2][:-4]: value for path, value in found_in(root, **options).items()}
    named = {stem: [(annotated.CLASSES[at], *corners) for at, *corners in it.boxes] for stem, it in DRAWN.items()}
    assert found == {stem: (annotated.split_of(stem), named[stem]) for stem in DRAWN}


def warnings_of(root, **options):
    return "\n".join(preview(open_folder(root), options)["warnings"])


def rejection(root, path, **options):
    """With a good image beside it, since `plan` needs one."""
    put_image(root, "good.jpg", ONE)
    sample = planned(root, **options | {"unlisted": "unlabelled", "max_rejected": 1})[path]
    assert sample.status == "rejected"
    return f"{sample.reason}: {sample.detail}"


def masks_of(root, **options):
    samples = planned(root, **options).values()
    return {it.path: it.targets.segmentation and it.targets.segmentation.path.decode() for it in samples if it.is_image}
