"""The file of a table."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, TextIO

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.folder import Folder, Missing, Stamp
from beam_pipeline.filesystems.objects import Clients
from beam_pipeline.format.samples import Source, listing_hash
from beam_pipeline.sources.locations import is_outside
from beam_pipeline.text import quoted

_BUFFER = 4 << 20


class TableFile(NamedTuple):
    """Reading fails if the file changes after `find` has seen it."""

    name: str  # as the settings have it
    folder: Folder
    file: str
    stamp: Stamp

    @property
    def url(self) -> str:
        return self.folder.url(self.file)

    @property
    def listing_hash(self) -> int:
        return listing_hash(Source(self.name, *self.stamp))

    def open(self) -> BinaryIO:
        return self.folder.open(self.file, self.stamp.size, _BUFFER, self.stamp)

    @contextlib.contextmanager
    def text(self) -> Iterator[TextIO]:
        try:
            with io.TextIOWrapper(self.open(), "utf-8-sig") as stream:
                yield stream
        except UnicodeDecodeError as error:
            near = error.object[max(0, error.start - 20) : error.end + 20]
            raise self.refusal(f"is not UTF-8, at {near!r}. Save it as UTF-8; Excel calls that CSV UTF-8.") from None

    def refusal(self, predicate: str) -> BuildError:
        return BuildError(f"The table {quoted(self.url)} {predicate}")


def find(name: str, input: Folder, clients: Clients | None) -> TableFile:
    parent, _, file = name.rpartition("/")
    folder, file = (open_folder(parent or "/", clients), file) if is_outside(name) else (input, name)
    if os.path.isdir(folder.url(file)):
        raise BuildError(f"The table {quoted(folder.url(file))} is a folder. Give each file in a --table of its own.")
    try:
        return TableFile(name, folder, file, folder.stamp(file))
    except Missing:
        inside = f"There is {quoted(input.url(file))}. " if folder != input and input.holds(file) else ""
        raise BuildError(
            f"The table {quoted(folder.url(file))} does not exist, so nothing was published. {inside}"
            "Put it back, or give its path in --table."
        ) from None
