"""Walking the input, one folder at a time, so that the walk can be spread over workers."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from beam_pipeline.errors import StorageError
from beam_pipeline.filesystems.folder import Entry, Folder
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.format import names
from beam_pipeline.format.rows import FOLDER, IGNORED, REJECTED, Row
from beam_pipeline.text import quoted

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .gif .bmp .webp .tif .tiff .avif .avifs .heic .heif .hif".split()
    + ".pbm .pgm .ppm .pnm .pam".split()
)
_SYSTEM_NAMES = frozenset(
    {"__macosx", "@eadir", "#recycle", "@recycle", "$recycle.bin", "system volume information", "lost+found"}
    | {"__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"}
)


class Visit(NamedTuple):
    """A folder still to be listed."""

    prefix: str
    ancestors: frozenset[tuple[int, int]]
    ignored: str | None = None  # the reason, if nothing in it is input


def suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def start(root: Folder) -> Visit:
    return Visit("", root.ancestry())


def scan(root: Folder, visit: Visit) -> Iterator[Row | Visit]:
    """Yields a row for each file in one folder, and a visit for each subfolder."""
    try:
        if not root.holds(names.MARKER, visit.prefix):  # else a dataset, perhaps the one being written
            yield from _scan(root, visit)
    except StorageError:
        if not visit.ignored:
            raise
        yield Row(visit.prefix, status=IGNORED, reason=visit.ignored, detail="The folder cannot be listed")


def walk(root: Folder, visit: Visit) -> Iterator[Row]:
    waiting = [visit]
    while waiting:
        for found in scan(root, waiting.pop()):
            if isinstance(found, Visit):
                waiting.append(found)
            else:
                yield found


def _scan(root: Folder, visit: Visit) -> Iterator[Row | Visit]:
    is_bare, has_files = True, False
    for entry in root.entries(visit.prefix):
        ignored = visit.ignored or _ignored_name(entry.name)
        found = _found(visit, entry, ignored)
        if not ignored:
            has_files = True
            is_bare = is_bare and not isinstance(found, Visit) and suffix(entry.name) not in IMAGE_SUFFIXES
        yield found
    if isinstance(root, LocalFolder) and not visit.ignored and not root.holds(".", visit.prefix):
        raise StorageError(  # how many images it held is not known
            f"The folder {quoted(root.url(visit.prefix))} vanished while the input was being listed, so nothing was "
            "published. Check that the input is in place and that its disk is mounted, and run again."
        )
    if is_bare and visit.prefix and not visit.ignored:
        yield Row(visit.prefix, bytes=int(has_files), status=FOLDER)


def _found(visit: Visit, entry: Entry, ignored: str | None) -> Row | Visit:
    path = visit.prefix + entry.name
    if entry.kind == "folder" and not (ignored and entry.is_link):
        if entry.identity in visit.ancestors:
            return Row(path, status=IGNORED, reason="link_loop")
        return Visit(path + "/", visit.ancestors | {entry.identity} if entry.identity else visit.ancestors, ignored)
    if ignored:
        # Without size and time: a .DS_Store that is rewritten daily is no change to the dataset.
        return Row(path, status=IGNORED, reason=ignored)
    if entry.kind == "file":
        return Row(path, *entry.stamp)
    if entry.kind == "special":
        return Row(path, status=IGNORED, reason="special_file")
    if suffix(path) in IMAGE_SUFFIXES:
        return Row(path, status=REJECTED, reason="broken_link")
    return Row(path, status=IGNORED, reason="sidecar", detail="A link that leads nowhere")


def _ignored_name(name: str) -> str | None:
    if name.startswith("."):
        return "hidden"
    return "system" if name.lower() in _SYSTEM_NAMES else None
