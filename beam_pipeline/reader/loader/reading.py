"""From some records to their targets and their images."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from beam_pipeline.errors import DatasetError
from beam_pipeline.format import records, upgrade
from beam_pipeline.format.example import Example
from beam_pipeline.format.manifest import Overview
from beam_pipeline.imaging.decoding import stored
from beam_pipeline.imaging.decoding.formats import BadImage
from beam_pipeline.imaging.decoding.stored import Pixels
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader.keys import SOURCE_SIZE, WINDOW, BatchKeys
from beam_pipeline.reader.loader import spatial
from beam_pipeline.reader.moving import SpatialTargets
from beam_pipeline.reader.storage.files import UNDECODABLE
from beam_pipeline.reader.storage.payloads import BatchRecords, PayloadReader
from beam_pipeline.targets.batch_keys import Fixed, MultiHot, Scalar, Vector
from beam_pipeline.text import quoted

Batch = dict[str, Any]


class EncodedImage(NamedTuple):
    """A record's image."""

    data: bytes
    format: str
    size: Shape
    path: str
    shard: str
    targets: SpatialTargets


@dataclass(frozen=True)
class RecordReader:
    payloads: PayloadReader
    dataset: Overview
    keys: BatchKeys

    def read(self, batch: BatchRecords) -> tuple[Batch, list[EncodedImage]]:
        """The keys of a batch that do not depend on its pixels, and its images. `size` is the stored one."""
        examples, columns = map(Example, self.payloads.read(batch)), self._columns(len(batch.places))
        return columns, [self._row(it, row, batch.places[row][0], columns) for row, it in enumerate(examples)]

    def decoded(self, image: EncodedImage) -> Pixels:
        try:
            return stored.decode(image.data, image.format, image.size, self.dataset.mean, self.dataset.std)
        except BadImage as error:
            shard = f"{self.payloads.root}/{image.shard}"
            raise DatasetError(f"The image {quoted(image.path)} in the shard {quoted(shard)} {UNDECODABLE}") from error

    def _columns(self, rows: int) -> Batch:
        """As for images without any target."""
        targets = {key.name: _empty_column(key, rows) for key in self.keys.fixed}
        sizes = {name: np.empty((rows, 2), np.int32) for name in ("size", SOURCE_SIZE)}
        return {**targets, **sizes, "path": [""] * rows}

    def _row(self, example: Example, row: int, shard: str, columns: Batch) -> EncodedImage:
        """Fills in that row of the columns, and returns its image."""
        columns["path"][row] = path = example.value(records.FILENAME).decode()
        for key in self.keys.fixed:
            if values := example.values(key.feature):
                _fill(key, columns[key.name], row, values)
        columns["size"][row] = size = example.value(records.HEIGHT), example.value(records.WIDTH)
        columns[SOURCE_SIZE][row] = example.value(records.SOURCE_HEIGHT), example.value(records.SOURCE_WIDTH)
        if not (window := example.values(WINDOW.feature)):
            source, own = (columns[key][row].astype(np.float32) for key in (SOURCE_SIZE, "size"))
            window = upgrade.source_window(np, source, own, self.dataset.settings)
        targets = spatial.read(self.keys, example, size) | {WINDOW.name: np.array(window, np.float32)}
        data, format_name = example.value(records.ENCODED), example.value(records.FORMAT).decode()
        return EncodedImage(data, format_name, size, path, shard, targets)


def _empty_column(key: Fixed, rows: int) -> Any:
    if isinstance(key, Scalar):
        return [key.missing] * rows if key.feature.kind == "string" else np.full(rows, key.missing, key.feature.kind)
    return np.full((rows, key.length), 0 if isinstance(key, MultiHot) else np.nan, np.float32)


def _fill(key: Fixed, column: Any, row: int, values: Any) -> None:
    match key:
        case Scalar():
            column[row] = values[0].decode() if key.feature.kind == "string" else values[0]
        case Vector():
            column[row] = values
        case MultiHot():
            column[row, list(values)] = 1
