"""From the places of some records to their serialized Examples, checked."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from google.protobuf.message import DecodeError

from beam_pipeline.errors import DatasetError
from beam_pipeline.format import records
from beam_pipeline.format.example import Example
from beam_pipeline.reader.storage.files import DAMAGED, Files, missing, read_parts
from beam_pipeline.reader.storage.index import Place
from beam_pipeline.text import quoted


class BatchRecords(NamedTuple):
    places: list[Place]
    payloads: list[bytes] | None = None  # a stream's have been fetched. Whoever decodes the others reads them


class PayloadReader(NamedTuple):
    """It has only what a decoding process needs of `Files`."""

    root: str
    damage_advice: str

    @classmethod
    def of(cls, files: Files) -> "PayloadReader":
        return cls(files.root, files.damage_advice)

    def read(self, batch: BatchRecords) -> list[bytes]:
        """Opens each shard once, and reads it forwards."""
        if batch.payloads is not None:
            return batch.payloads
        found: dict[Place, bytes] = {}
        for shard, group in itertools.groupby(sorted(set(batch.places)), lambda place: place[0]):
            path, own = f"{self.root}/{shard}", list(group)
            if (parts := read_parts(path, [place[1:] for place in own])) is None:
                raise missing(path)
            found.update(zip(own, map(self._checked, parts, own), strict=True))
        return [found[place] for place in batch.places]

    def split(self, places: Sequence[Place], data: bytes) -> list[bytes]:
        """Of records that lie end to end. `data` starts with the first, and is empty if their shard is missing."""
        if not data:
            raise missing(f"{self.root}/{places[0][0]}")
        view, first = memoryview(data), places[0][1]
        return [self._checked(view[it[1] - first : it[1] - first + it[2]], it) for it in places]

    def _checked(self, record: bytes | memoryview, place: Place) -> bytes:
        if payload := records.intact_payload(record):
            return payload
        path, where = f"{self.root}/{place[0]}", f"at byte {place[1]:,}"
        with contextlib.suppress(DecodeError, IndexError, UnicodeDecodeError):  # the damage may have hit the name
            where += f", the record of {quoted(Example(records.payload(record)).value(records.FILENAME).decode())}"
        raise DatasetError(f"The shard {quoted(path)} {DAMAGED}{self.damage_advice} A checksum fails {where}.")
