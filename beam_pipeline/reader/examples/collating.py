"""From any items of a dataset to a batch of tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import default_collate, get_worker_info

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Overview
from beam_pipeline.imaging.decoding.stored import Pixels
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader.examples.items import Item, size_of
from beam_pipeline.reader.keys import BatchKeys
from beam_pipeline.reader.loader import padding, spatial
from beam_pipeline.reader.loader.reading import Batch


def collate(items: Sequence[Mapping[str, Any]], dataset: Overview, keys: BatchKeys) -> Batch:
    """A trainer may have taken keys out of the items, and a user may have added some."""
    if not items or not all(isinstance(item, Mapping) and "image" in item for item in items):
        raise UsageError(
            "collate takes a list of items that have 'image'. Hugging Face's Trainer removes the keys that its model "
            "does not name, so give TrainingArguments remove_unused_columns=False."
        )
    images = [_pixels(item["image"], len(dataset.mean)) for item in items]
    if len(channels := {pixels.shape[2] for pixels in images}) > 1:
        raise UsageError(f"transform must give every image the same number of channels; found {sorted(channels)}.")
    shape = _shape(items, images)
    dense = _empty(len(images), *channels, *shape)
    for row, pixels in zip(dense.numpy(), images, strict=True):
        padding.fill(row, pixels, True, dataset if pixels.dtype == np.uint8 else None)

    moving = [key for key in keys.moving_names if key in items[0]]
    targets = spatial.batched(keys, [{key: np.asarray(item[key]) for key in moving} for item in items], shape, None)
    others = {key: default_collate([item[key] for item in items]) for key in items[0] if key not in ("image", *moving)}
    return {"image": dense, **others, **{key: torch.from_numpy(column) for key, column in targets.items()}}


def _pixels(image: Any, channels: int) -> Pixels:
    """uint8 is still to be normalized, by constants for that many channels. Floats are as the transform wants them."""
    if not size_of(image):
        raise UsageError(
            "collate takes a PIL image, a tensor [C, h, w] or an array [h, w, C] as an item's image; found "
            f"{type(image).__name__} {tuple(getattr(image, 'shape', ())) or ''}. Change transform, or write a collate."
        )
    if isinstance(image, torch.Tensor):
        image = (image.float() if image.is_floating_point() else image).detach().permute(1, 2, 0).numpy()
    pixels = np.atleast_3d(np.asarray(image))
    is_plain = not isinstance(image, Image.Image) or image.mode in ("L", "RGB")
    if pixels.dtype.kind != "f" and not (pixels.dtype == np.uint8 and is_plain and channels in (1, pixels.shape[2])):
        raise UsageError(
            f"collate normalizes uint8 with the dataset's {channels} channels, and leaves floats as they are; "
            f"found {getattr(image, 'mode', pixels.dtype)} with {pixels.shape[2]}. Let transform normalize those."
        )
    return pixels


def _shape(items: Sequence[Mapping[str, Any]], images: Sequence[Pixels]) -> Shape:
    """Images that have kept their size get the sides of their buckets, so that a model meets few shapes."""
    sizes = [pixels.shape[:2] for pixels in images]
    is_finished = len(set(sizes)) == 1 and images[0].dtype != np.uint8  # as from a transform for one input size
    buckets = [
        item.bucket
        for item, size in zip(items, sizes, strict=True)
        if isinstance(item, Item) and item.stored_size == size
    ]
    height, width = np.max(buckets if len(buckets) == len(items) and not is_finished else sizes, 0).tolist()
    return height, width


def _empty(*shape: int) -> torch.Tensor:
    """In a DataLoader's worker it lies in shared memory, as PyTorch's own batches do, which saves a copy."""
    if not get_worker_info():
        return torch.empty(shape, dtype=torch.float32, device="cpu")
    storage = torch.UntypedStorage._new_shared(4 * int(np.prod(shape)), device="cpu")
    return torch.empty(0, dtype=torch.float32, device="cpu").set_(storage).view(shape)
