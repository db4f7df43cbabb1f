"""Where tables, annotations and masks lie. A path inside the input is stored relative to it, so both can move."""

import dataclasses
import os
import posixpath
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.folder import Folder, Stamp
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.filesystems.objects import Clients
from beam_pipeline.options.resolving import check_options
from beam_pipeline.options.settings import FILE_OPTIONS
from beam_pipeline.sources.inputs.file_names import THE_INPUT, is_outside


def with_stored_paths(options: Mapping[str, Any], input: Folder) -> dict[str, Any]:
    """From the paths that a user gave, which may be relative to the working directory, to those that are stored."""
    given = {option: paths for option, paths in check_options(options).items() if option in FILE_OPTIONS and paths}
    return {**options, **{option: [_stored_name(path, input) for path in given[option]] for option in given}}


def _stored_name(given: str, input: Folder) -> str:
    path, root = open_folder(given).root, input.root
    if "://" in path or "://" in root or f"{path}/".startswith(input.url("")):
        return THE_INPUT if path == root else path.removeprefix(input.url(""))
    # One of the two may have been reached through a link.
    real, root = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path)), os.path.realpath(root)
    if os.path.realpath(path) == root:
        return THE_INPUT
    return real.removeprefix(f"{root}/") if real.startswith(f"{root}/") else path


class Address(NamedTuple):
    """A file or folder, anywhere on a disk or in a bucket."""

    store: Folder  # any folder there, for its kind and its clients
    url: str

    @classmethod
    def of(cls, name: str, input: Folder, clients: Clients | None) -> "Address":
        """`name` is as it is stored."""
        return (
            cls(input.elsewhere(open_folder(name, clients)), name)
            if is_outside(name)
            else cls(input, input.root) / name
        )

    def __truediv__(self, path: str) -> "Address":
        """An absolute path stays in the same bucket."""
        scheme, marker, rest = self.url.partition("://")
        bucket, _, key = rest.partition("/")
        top, own = (f"{scheme}://{bucket}", f"/{key}") if marker else ("", self.url)
        joined = posixpath.normpath(posixpath.join(own, path))
        return Address(self.store, (top + joined).rstrip("/") or "/")

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    @property
    def parent(self) -> "Address":
        return self / ".."

    @property
    def folder(self) -> Folder:
        return dataclasses.replace(self.store, root=self.url)

    def holds(self, other: "Address") -> bool:
        return f"{other.url}/".startswith(f"{self.url}/")

    def as_reached_from(self, other: "Address") -> "Address":
        """Spelled as a path below `other`, if links make it one."""
        if other.holds(self) or not (isinstance(self.store, LocalFolder) and isinstance(other.store, LocalFolder)):
            return self
        real, top = (Address(it.store, os.path.realpath(it.url)) for it in (self, other))
        return other / posixpath.relpath(real.url, top.url) if top.holds(real) else self

    def is_folder(self) -> bool:
        if isinstance(self.store, LocalFolder):
            return os.path.isdir(self.url)
        return next(self.folder.entries(), None) is not None

    def is_file(self) -> bool:
        return self.parent.folder.holds(self.name) and not self.is_folder()

    def stamp(self) -> Stamp:
        """Raises Missing."""
        return self.parent.folder.stamp(self.name)

    def read(self, stamp: Stamp) -> bytes:
        """Raises Missing if the file is no longer as its stamp says."""
        return self.parent.folder.read(self.name, expect=stamp) if stamp.size else b""

    def open(self, stamp: Stamp, buffer: int) -> BinaryIO:
        return self.parent.folder.open(self.name, stamp.size, buffer, stamp)
