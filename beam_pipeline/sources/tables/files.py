"""The file of a table."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.folder import Folder, Missing, Stamp
from beam_pipeline.filesystems.objects import Clients
from beam_pipeline.format.samples import ListingHashes, Source
from beam_pipeline.sources.decoding import BadText, decoded, lines_in
from beam_pipeline.sources.inputs.file_names import is_outside
from beam_pipeline.text import quoted

_BUFFER = 4 << 20
_PIECE = 1 << 20


class TableFile(NamedTuple):
    """Reading fails if the file changes after `find` has seen it."""

    name: str  # as the settings have it
    folder: Folder
    file: str
    stamp: Stamp
    encoding: str  # if it is text, and has no byte order mark

    @property
    def url(self) -> str:
        return self.folder.url(self.file)

    @property
    def hashes(self) -> ListingHashes:
        return ListingHashes.of([Source(self.name, *self.stamp)])

    def open(self) -> BinaryIO:
        return self.folder.open(self.file, self.stamp.size, _BUFFER, self.stamp)

    def text(self) -> Iterator[str]:
        """In pieces of any length."""
        with self._naming_bad_text(), self.open() as stream:
            yield from decoded(iter(functools.partial(stream.read, _PIECE), b""), self.encoding)

    def lines(self) -> Iterator[str]:
        with self._naming_bad_text():
            yield from lines_in(self.text())

    @contextlib.contextmanager
    def _naming_bad_text(self) -> Iterator[None]:
        try:
            yield
        except BadText as bad:
            raise self.refusal(f"{bad.with_advice}.") from None

    def refusal(self, predicate: str) -> BuildError:
        return BuildError(f"The table {quoted(self.url)} {predicate}")


def find(name: str, input: Folder, clients: Clients | None, encoding: str) -> TableFile:
    parent, _, file = name.rpartition("/")
    folder, file = (input.elsewhere(open_folder(parent or "/", clients)), file) if is_outside(name) else (input, name)
    if os.path.isdir(folder.url(file)):
        raise BuildError(f"The table {quoted(folder.url(file))} is a folder. Give each file in a --table of its own.")
    try:
        return TableFile(name, folder, file, folder.stamp(file), encoding)
    except Missing:
        inside = f"There is {quoted(input.url(file))}. " if folder != input and input.holds(file) else ""
        raise BuildError(
            f"The table {quoted(folder.url(file))} does not exist, so nothing was published. {inside}"
            "Put it back, or give its path in --table."
        ) from None
