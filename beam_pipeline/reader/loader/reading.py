"""From the places of some records to their targets and their images, checked."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from beam_pipeline.errors import DatasetError
from beam_pipeline.format import records
from beam_pipeline.format.example import Example
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.targets import SOURCE_ID, Label, Tags, Text, Values
from beam_pipeline.imaging import stored
from beam_pipeline.imaging.formats import BadImage
from beam_pipeline.imaging.stored import Pixels
from beam_pipeline.reader.annotated import IMAGE_ID, Marks
from beam_pipeline.reader.files import DAMAGED, UNDECODABLE, missing, read_parts
from beam_pipeline.reader.loader import marks as marking
from beam_pipeline.reader.loader.index import Place
from beam_pipeline.settings import Shape
from beam_pipeline.text import quoted

Batch = dict[str, Any]


class Encoded(NamedTuple):
    """A record's image."""

    data: bytes
    format: str
    size: Shape
    path: str
    shard: str
    marks: Marks


@dataclass(frozen=True)
class RecordReader:
    root: str
    damage_advice: str
    dataset: Overview

    def read(self, places: Sequence[Place]) -> tuple[Batch, list[Encoded]]:
        """The keys of a batch that do not depend on its pixels, and its images. `size` is the stored one."""
        framed, columns = self._records(places), self._columns(len(places))
        examples = (self._example(framed[place], place) for place in places)
        return columns, [self._row(example, row, places[row][0], columns) for row, example in enumerate(examples)]

    def decoded(self, image: Encoded) -> Pixels:
        try:
            return stored.decode(image.data, image.format, image.size, self.dataset.mean, self.dataset.std)
        except BadImage as error:
            shard = f"{self.root}/{image.shard}"
            raise DatasetError(f"The image {quoted(image.path)} in the shard {quoted(shard)} {UNDECODABLE}") from error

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

    def _row(self, example: Example, row: int, shard: str, columns: Batch) -> Encoded:
        """Fills in that row of the columns, and returns its image."""
        columns["path"][row] = path = example.value(records.FILENAME).decode()
        columns[Label.name][row] = example.value(Label.ID)
        if Tags.name in columns:
            columns[Tags.name][row, list(example.values(Tags.IDS))] = 1
        if Values.name in columns and (numbers := example.values(Values.NUMBERS)):
            columns[Values.name][row] = numbers
        if Text.name in columns:
            columns[Text.name][row] = b"".join(example.values(Text.TEXT)).decode()
        if IMAGE_ID in columns:
            columns[IMAGE_ID][row] = b"".join(example.values(SOURCE_ID)).decode()
        columns["size"][row] = size = example.value(records.HEIGHT), example.value(records.WIDTH)
        data, format_name = example.value(records.ENCODED), example.value(records.FORMAT).decode()
        return Encoded(data, format_name, size, path, shard, marking.read(example, size, self.dataset))

    def _records(self, places: Sequence[Place]) -> dict[Place, bytes]:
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
