"""Where a table lies. One inside the input is known by its path below it, so that the input can move."""

import contextlib
import io
import os
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple, TextIO

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.folder import Folder, Missing, Stamp
from beam_pipeline.filesystems.objects import Clients
from beam_pipeline.format.samples import Source, listing_hash
from beam_pipeline.settings import check_options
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


def with_stored_tables(options: Mapping[str, Any], input: Folder) -> dict[str, Any]:
    """From the paths that a user gave, which may be relative to the working directory, to those that are stored."""
    tables = check_options(options).get("table")
    return {**options, "table": [_stored_name(table, input) for table in tables]} if tables else dict(options)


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


def is_outside(name: str) -> bool:
    return "://" in name or posixpath.isabs(name)


def _stored_name(table: str, input: Folder) -> str:
    path = open_folder(table).root
    if "://" in path or "://" in input.root or path.startswith(input.url("")):
        return path.removeprefix(input.url(""))
    # One of the two may have been reached through a link.
    real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    root = os.path.join(os.path.realpath(input.root), "")
    return real.removeprefix(root) if real.startswith(root) else path
