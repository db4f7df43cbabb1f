"""From the places of some records to a batch of numpy arrays."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from beam_pipeline.errors import DatasetError
from beam_pipeline.format import records
from beam_pipeline.format.example import Example
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.samples import stable_hash
from beam_pipeline.format.targets import SOURCE_ID, Label, Tags, Text, Values
from beam_pipeline.imaging import stored
from beam_pipeline.imaging.formats import BadImage
from beam_pipeline.imaging.stored import Pixels
from beam_pipeline.reader.annotated import IMAGE_ID, Marks, marked_keys
from beam_pipeline.reader.augment_rules import AugmentCall
from beam_pipeline.reader.files import DAMAGED, UNDECODABLE, Files, missing, read_parts
from beam_pipeline.reader.loader import marks as marking
from beam_pipeline.reader.loader.augmenting import Augmenter
from beam_pipeline.reader.loader.index import Place
from beam_pipeline.reader.request import Request
from beam_pipeline.settings import Shape
from beam_pipeline.text import quoted

Batch = dict[str, Any]


class Task(NamedTuple):
    """One batch to make."""

    shape: Shape | None  # None for a ragged one
    places: list[Place]
    repeats: list[int]  # for each row, how often its image has been drawn before in a balanced epoch
    real: int  # the rows after these are filler
    key: str  # what the images' seeds follow from, besides their paths


class Encoded(NamedTuple):
    """A record's image."""

    data: bytes
    format: str
    size: Shape
    path: str
    shard: str
    seed: int
    marks: Marks


class Undecoded(NamedTuple):
    """A batch's `image`, where a device is to decode the JPEGs."""

    shape: Shape | None
    images: Sequence[tuple[Encoded, Pixels | None]]  # with the pixels of those that are not JPEGs


@dataclass(frozen=True)
class Assembler:
    root: str
    damage_advice: str
    dataset: Overview
    output_size: Shape | None
    augmenter: Augmenter | None
    normalize: bool
    max_boxes: int | None
    channels_first: bool = False
    leaves_jpegs: bool = False

    @classmethod
    def of(cls, files: Files, request: Request, kind: type[Augmenter]) -> "Assembler":
        dataset, size, is_ragged = request.manifest.overview(), request.output_size, request.groups.shapes is None
        augmenter = None
        if request.augment is not None:
            augmenter = kind(AugmentCall(request.augment, marked_keys(dataset)), len(dataset.mean), size, is_ragged)
        return cls(files.root, files.damage_advice, dataset, size, augmenter, request.normalize, request.max_boxes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.normalize else np.uint8)

    def image_shape(self, rows: int, shape: Shape) -> tuple[int, ...]:
        channels = len(self.dataset.mean)
        return (rows, channels, *shape) if self.channels_first else (rows, *shape, channels)

    def batch(
        self,
        task: Task,
        allocate: Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]] = np.empty,
        working_on: Callable[[str], None] = lambda path: None,
    ) -> Batch:
        """`allocate` gives the array for a dense `image`. `working_on` is told each path, in case of a crash."""
        rows = len(task.places)
        batch = self._columns(rows) | {"weight": (np.arange(rows) < task.real).astype(np.float32)}
        images = list(self._images(task, batch))  # all before any is decoded, while that code is in the CPU's cache
        if self.leaves_jpegs:
            pairs = [(it, None) if it.format == "jpeg" else (it._replace(data=b""), self.decoded(it)) for it in images]
            return {"image": Undecoded(task.shape, pairs), **batch}
        dense = allocate(self.image_shape(rows, task.shape), self.dtype) if task.shape else None
        ragged, marks = [], []
        with self.augmenter.random_states_kept() if self.augmenter else contextlib.nullcontext():
            for row, image in enumerate(images):
                working_on(image.path)
                pixels, own_marks = self._changed(self.decoded(image), image)
                marks.append(own_marks)
                batch["size"][row] = size = pixels.shape[:2]
                if dense is None:
                    ragged.append(np.empty(self.image_shape(1, size)[1:], self.dtype))
                self._fill(ragged[row] if dense is None else dense[row], pixels)
        return {
            "image": ragged if dense is None else dense,
            **batch,
            **marking.batched(marks, task.shape, self.max_boxes),
        }

    def decoded(self, image: Encoded) -> Pixels:
        try:
            return stored.decode(image.data, image.format, image.size, self.dataset.mean, self.dataset.std)
        except BadImage as error:
            shard = f"{self.root}/{image.shard}"
            raise DatasetError(f"The image {quoted(image.path)} in the shard {quoted(shard)} {UNDECODABLE}") from error

    def constants(self, width: int | None = None) -> list[NDArray[Any]]:
        """The mean and the scale: for rows of that many pixels or, with None, for a plane of each channel."""
        return _constants(tuple(self.dataset.mean), tuple(self.dataset.std), width)

    def _columns(self, rows: int) -> Batch:
        """As for images without any target."""
        dataset = self.dataset
        optional = {
            Tags.name: np.zeros((rows, len(dataset.tags)), np.float32),
            Values.name: np.full((rows, len(dataset.values)), np.nan, np.float32),
            Text.name: [""] * rows,
        }
        return {
            Label.name: np.empty(rows, np.int64),
            **{kind: optional[kind] for kind in dataset.target_counts if kind in optional},
            **({IMAGE_ID: [""] * rows} if dataset.settings.is_annotated else {}),
            "size": np.empty((rows, 2), np.int32),
            "path": [""] * rows,
        }

    def _images(self, task: Task, batch: Batch) -> Iterator[Encoded]:
        """Fills in each row of the batch's columns as it yields that row's image."""
        framed = self._records(task.places)
        for row, (place, repeat) in enumerate(zip(task.places, task.repeats, strict=True)):
            example = self._example(framed[place], place)
            batch["path"][row] = path = example.value(records.FILENAME).decode()
            batch[Label.name][row] = example.value(Label.ID)
            if Tags.name in batch:
                batch[Tags.name][row, list(example.values(Tags.IDS))] = 1
            if Values.name in batch and (numbers := example.values(Values.NUMBERS)):
                batch[Values.name][row] = numbers
            if Text.name in batch:
                batch[Text.name][row] = b"".join(example.values(Text.TEXT)).decode()
            if IMAGE_ID in batch:
                batch[IMAGE_ID][row] = b"".join(example.values(SOURCE_ID)).decode()
            size = example.value(records.HEIGHT), example.value(records.WIDTH)
            seed = stable_hash(f"{task.key}/{repeat}/{path}") >> 1 if self.augmenter else 0
            data, format_name = example.value(records.ENCODED), example.value(records.FORMAT).decode()
            yield Encoded(data, format_name, size, path, place[0], seed, marking.read(example, size, self.dataset))

    def _records(self, places: list[Place]) -> dict[Place, bytes]:
        """Opens each shard once, and reads it forwards."""
        found: dict[Place, bytes] = {}
        for shard, group in itertools.groupby(sorted(set(places)), lambda place: place[0]):
            path, own = f"{self.root}/{shard}", list(group)
            if (parts := read_parts(path, [place[1:] for place in own])) is None:
                raise missing(path)
            found.update(zip(own, parts, strict=True))
        return found

    def _example(self, record: bytes, place: Place) -> Example:
        if payload := records.intact_payload(record):
            return Example(payload)
        path, where = f"{self.root}/{place[0]}", f"at byte {place[1]:,}"
        with contextlib.suppress(DecodeError, IndexError, UnicodeDecodeError):  # the damage may have hit the name
            where += f", the record of {quoted(Example(records.payload(record)).value(records.FILENAME).decode())}"
        raise DatasetError(f"The shard {quoted(path)} {DAMAGED}{self.damage_advice} A checksum fails {where}.")

    def _changed(self, pixels: Pixels, image: Encoded) -> tuple[Pixels, Marks]:
        marks = image.marks
        if self.augmenter:
            pixels, marks = self.augmenter(pixels, marks, image.path, image.seed)
        if self.output_size:
            marks = marking.centred(marks, pixels.shape[:2], self.output_size)
            pixels = stored.centre(pixels, self.output_size)
        return pixels if self.normalize or pixels.dtype == np.uint8 else np.clip(np.rint(pixels), 0, 255), marks

    def _fill(self, target: NDArray[Any], pixels: Pixels) -> None:
        """Puts the pixels at the top left of one image of the batch, and 0 beside them."""
        height, width = pixels.shape[:2]
        planes = target if self.channels_first else target[None]
        planes[:, :height, :width] = pixels.transpose(2, 0, 1) if self.channels_first else pixels
        planes[:, height:] = planes[:, :height, width:] = 0
        if self.normalize:
            # On whole rows, since numpy is several times slower on short or broken ones.
            rows = target[:, :height] if self.channels_first else target[:height].reshape(height, -1)
            mean, scale = self.constants(None if self.channels_first else target.shape[1])
            rows -= mean
            rows *= scale
            planes[:, :height, width:] = 0


@functools.lru_cache(maxsize=256)
def _constants(mean: tuple[float, ...], std: tuple[float, ...], width: int | None) -> list[NDArray[Any]]:
    pair = np.array(mean, np.float32), 1 / np.array(std, np.float32)
    return [np.tile(each, width) if width else each.reshape(-1, 1, 1) for each in pair]
