"""From some records to a batch of numpy arrays."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.decoding import stored
from beam_pipeline.imaging.decoding.stored import Pixels
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader import darkening
from beam_pipeline.reader.augment_rules import AugmentCall
from beam_pipeline.reader.loader import padding, spatial
from beam_pipeline.reader.loader.augmenting import Augmenter
from beam_pipeline.reader.loader.reading import Batch, EncodedImage, RecordReader
from beam_pipeline.reader.moving import SpatialTargets
from beam_pipeline.reader.request import BatchRequest
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.reader.storage.payloads import BatchRecords, PayloadReader
from beam_pipeline.text import stable_hash


class BatchTask(NamedTuple):
    """One batch to make."""

    shape: Shape | None  # None for a ragged one
    records: BatchRecords
    repeats: list[int]  # for each row, as `FoundStep` has them
    real: int  # the rows after these are filler
    key: str  # what the images' seeds follow from, besides their paths
    is_watched: bool  # whether the batch is to have the points of darkening.py

    def seed(self, row: int, path: str) -> int:
        return stable_hash(f"{self.key}/{self.repeats[row]}/{path}") >> 1


class Undecoded(NamedTuple):
    """A batch's `image`, where a device is to decode the JPEGs."""

    task: BatchTask
    images: Sequence[tuple[EncodedImage, Pixels | None]]  # with the pixels of those that are not JPEGs


@dataclass(frozen=True)
class Assembler:
    reader: RecordReader
    output_size: Shape | None
    augmenter: Augmenter | None
    normalize: bool
    max_boxes: int | None
    channels_first: bool = False
    leaves_jpegs: bool = False

    @classmethod
    def of(cls, files: Files, request: BatchRequest, kind: type[Augmenter]) -> "Assembler":
        dataset, size, is_ragged = request.manifest.overview(), request.output_size, request.groups.shapes is None
        augmenter = None
        if request.augment is not None:
            augmenter = kind(AugmentCall(request.augment, request.keys), len(dataset.mean), size, is_ragged)
        reader = RecordReader(PayloadReader.of(files), dataset, request.keys)
        return cls(reader, size, augmenter, request.normalize, request.max_boxes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.normalize else np.uint8)

    def image_shape(self, rows: int, shape: Shape) -> tuple[int, ...]:
        channels = len(self.reader.dataset.mean)
        return (rows, channels, *shape) if self.channels_first else (rows, *shape, channels)

    def batch(
        self,
        task: BatchTask,
        allocate: Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]] = np.empty,
        working_on: Callable[[str], None] = lambda path: None,
    ) -> Batch:
        """`allocate` gives the array for a dense `image`. `working_on` is told each path, in case of a crash."""
        rows, decoded = len(task.repeats), self.reader.decoded
        batch, images = self.reader.read(task.records)  # all before any is decoded, while that code is in the cache
        batch["weight"] = (np.arange(rows) < task.real).astype(np.float32)
        if self.leaves_jpegs:
            pairs = [(it, None) if it.format == "jpeg" else (it._replace(data=b""), decoded(it)) for it in images]
            return {"image": Undecoded(task._replace(records=BatchRecords(task.records.places)), pairs), **batch}
        if task.is_watched:
            batch[darkening.POINTS] = [0] * rows
        dense = allocate(self.image_shape(rows, task.shape), self.dtype) if task.shape else None
        normalizing, ragged, targets = self.reader.dataset if self.normalize else None, [], []
        with self.augmenter.random_states_kept() if self.augmenter else contextlib.nullcontext():
            for row, image in enumerate(images):
                working_on(image.path)
                pixels, own_targets = decoded(image), image.targets
                if self.augmenter:
                    pixels, own_targets = self.augmenter(pixels, own_targets, image.path, task.seed(row, image.path))
                    if task.is_watched and pixels.max() <= 1:  # decoded again, as augment may work in place
                        batch[darkening.POINTS][row] = int(darkening.points(decoded(image), pixels, np))
                pixels, own_targets = self._fitted(pixels, own_targets)
                targets.append(own_targets)
                batch["size"][row] = size = pixels.shape[:2]
                if dense is None:
                    ragged.append(np.empty(self.image_shape(1, size)[1:], self.dtype))
                padding.fill(ragged[row] if dense is None else dense[row], pixels, self.channels_first, normalizing)
        return {
            "image": ragged if dense is None else dense,
            **batch,
            **spatial.batched(self.reader.keys, targets, task.shape, self.max_boxes),
        }

    def _fitted(self, pixels: Pixels, targets: SpatialTargets) -> tuple[Pixels, SpatialTargets]:
        if self.output_size:
            targets = spatial.centred(self.reader.keys, targets, pixels.shape[:2], self.output_size)
            pixels = stored.centre(pixels, self.output_size)
        return pixels if self.normalize or pixels.dtype == np.uint8 else np.clip(np.rint(pixels), 0, 255), targets
