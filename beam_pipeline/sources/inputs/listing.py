"""Walking the input, one folder at a time, so that the walk can be spread over workers."""

import dataclasses
import os
from collections.abc import Iterator
from typing import NamedTuple

from beam_pipeline.errors import BuildError, StorageError, UsageError
from beam_pipeline.filesystems.folder import Entry, Folder, Missing, Share, Stamp
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.format import names
from beam_pipeline.format.reasons import IGNORED, REJECTED
from beam_pipeline.format.samples import IMAGE_SUFFIXES, LeftOut, Sample, Source, suffix
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.inputs.file_names import THE_INPUT, archive_around, ignored_name, is_archive
from beam_pipeline.sources.inputs.mask_places import MaskPlaces
from beam_pipeline.sources.inputs.selection import Selection
from beam_pipeline.text import quoted


class Visit(NamedTuple):
    """A folder still to be listed, or a share of a large one."""

    prefix: str
    ancestors: frozenset[tuple[int, int]]
    ignored: str | None = None  # the reason, if nothing in it is input
    share: Share | None = None
    selection: Selection = Selection()
    masks: MaskPlaces = MaskPlaces()
    archive: Stamp | None = None  # if the input is not a folder, but one archive


def stamp_if_archive(root: Folder) -> Stamp | None:
    """Where the path of a folder is that of an archive, or leads into one."""
    archive, _ = archive_around(root.root)
    folder, _, name = archive.rpartition("/")
    if not archive or os.path.isdir(archive) or folder.endswith(":/"):  # the last for a bucket with such a name
        return None
    try:
        return dataclasses.replace(root, root=folder).stamp(name)
    except Missing:
        return None


def check_input(root: Folder) -> None:
    if stamp_if_archive(root):
        return
    if isinstance(root, LocalFolder) and not os.path.isdir(root.root):
        what = "is a file" if os.path.exists(root.root) else "does not exist"
        raise BuildError(
            f"The input {quoted(root.root)} {what}. Give the folder that holds the class folders, or a .zip, .tar, "
            ".tar.gz or .parquet file."
        )
    if next(root.entries(), None) is None:
        raise BuildError(
            f"The input {quoted(root.root)} is empty. "
            "Give the folder that holds the class folders, and check that its disk is mounted."
        )
    if root.holds(names.MARKER):
        raise UsageError(f"The input {quoted(root.root)} is a built dataset. The order is INPUT, then OUTPUT.")


def start(root: Folder, settings: Settings | None = None) -> Visit:
    """With `settings` for the input itself."""
    if not settings:
        return Visit("", root.ancestry())
    if stamp := stamp_if_archive(root):
        return Visit("", frozenset(), archive=stamp)
    return Visit("", root.ancestry(), selection=Selection.of(settings), masks=MaskPlaces.of(root, settings))


def scan(root: Folder, visit: Visit, share_size: int | None = None) -> Iterator[Sample | Visit]:
    """Yields a sample for each file in one folder, and a visit for each subfolder.

    With a `share_size`, it also yields visits that stand for the files of a large folder.
    """
    if visit.archive:
        yield Sample(Source(THE_INPUT, *visit.archive))
        return
    try:
        if visit.share or not root.holds(names.MARKER, visit.prefix):  # else a dataset, perhaps the one being written
            yield from _scan(root, visit, share_size)
    except StorageError:
        if not visit.ignored:
            raise
        yield _left_out(visit.prefix, IGNORED, visit.ignored, "The folder cannot be listed")


def descend(root: Folder, visit: Visit, share_size: int | None) -> Iterator[Sample | Visit]:
    """Like `scan`, but goes into the subfolders itself, so that the only visits it yields are shares."""
    waiting = [visit]
    while waiting:
        for found in scan(root, waiting.pop(), share_size):
            if isinstance(found, Visit) and not found.share:
                waiting.append(found)
            else:
                yield found


def walk(root: Folder, visit: Visit) -> Iterator[Sample]:
    return (found for found in descend(root, visit, None) if isinstance(found, Sample))


def _scan(root: Folder, visit: Visit, share_size: int | None) -> Iterator[Sample | Visit]:
    is_bare, has_files, is_mask = not visit.share, False, visit.masks.by_name_in(root, visit.prefix)

    def may_divide() -> bool:
        """Not before an image or a subfolder has been seen, since no share could tell that the folder has none."""
        return bool(share_size) and not is_bare

    for entry in root.divided(visit.prefix, visit.share, may_divide, share_size or 1):
        if isinstance(entry, Share):
            yield visit._replace(share=entry)
            continue
        ignored = visit.ignored or ignored_name(entry.name)
        if not ignored and entry.kind == "folder" and visit.masks.holds_only_masks(root, visit.prefix + entry.name):
            ignored = "mask"
        if not ignored and is_mask and entry.kind != "folder" and is_mask(entry.name):
            ignored, is_bare = "mask", False  # a folder of masks is no class
        if not ignored and visit.selection.patterns and _is_excluded(visit, entry):
            ignored, is_bare = "excluded", False  # a class without images would still get an id
        found = _found(visit, entry, ignored)
        if not ignored:
            has_files = True
            may_be_images = suffix(entry.name) in IMAGE_SUFFIXES or is_archive(entry.name)
            is_bare = is_bare and not isinstance(found, Visit) and not may_be_images
        yield found
    if isinstance(root, LocalFolder) and not visit.ignored and not root.holds(".", visit.prefix):
        raise StorageError(  # how many images it held is not known
            f"The folder {quoted(root.url(visit.prefix))} vanished while the input was being listed, so nothing was "
            "published. Check that the input is in place and that its disk is mounted, and run again."
        )
    if is_bare and visit.prefix and not visit.ignored and visit.selection.takes(visit.prefix):
        yield Sample(Source(visit.prefix, kind="folder_of_other_files" if has_files else "empty_folder"))


def _is_excluded(visit: Visit, entry: Entry) -> bool:
    path = visit.prefix + entry.name
    return visit.selection.takes_nothing_in(path + "/") if entry.kind == "folder" else not visit.selection.takes(path)


def _found(visit: Visit, entry: Entry, ignored: str | None) -> Sample | Visit:
    path = visit.prefix + entry.name
    if entry.kind == "folder" and not (ignored and entry.is_link):
        if entry.identity in visit.ancestors:
            return _left_out(path, IGNORED, "link_loop")
        ancestors = visit.ancestors | {entry.identity} if entry.identity else visit.ancestors
        return Visit(path + "/", ancestors, ignored, selection=visit.selection, masks=visit.masks)
    if ignored:
        # Without size and time: a .DS_Store that is rewritten daily is no change to the dataset.
        return _left_out(path, IGNORED, ignored)
    if entry.kind == "file":
        return Sample(Source(path, *entry.stamp))
    if entry.kind == "special":
        return _left_out(path, IGNORED, "special_file")
    if suffix(path) in IMAGE_SUFFIXES:
        return _left_out(path, REJECTED, "broken_link")
    return _left_out(path, IGNORED, "sidecar", "A link that leads nowhere")


def _left_out(path: str, status: str, reason: str, detail: str | None = None) -> Sample:
    return Sample(Source(path), left_out=LeftOut(status, reason, detail))
