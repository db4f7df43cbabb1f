"""Getting the index of one stored archive, and telling whether it has been unpacked beside itself."""

import os
import posixpath
import zlib
from collections.abc import Callable
from typing import NamedTuple

from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format.samples import Source
from beam_pipeline.sources.archives import index
from beam_pipeline.sources.archives.contents import ArchiveContents
from beam_pipeline.sources.archives.index import ArchiveIndex
from beam_pipeline.sources.archives.indexing import has_its_copies, make_index
from beam_pipeline.sources.archives.unpacked import Unpacked
from beam_pipeline.sources.inputs.file_names import THE_INPUT, archive_stem, is_outside, is_parquet

_LONGEST_PART = 255  # bytes of a name that a disk takes
_TRIED = 20  # images, of which one must be in a place for the others to be looked for
_NEARLY_ALL, _SOME = 0.9, 0.1  # people delete bad images after unpacking, and an archive may repeat a few old ones


class UnpackedCopy(NamedTuple):
    at: str  # as a `Mount` has them
    wrapper: str
    share: float  # of the sampled images that are there

    @property
    def is_whole(self) -> bool:
        return self.share >= _NEARLY_ALL


class OpenedArchive(NamedTuple):
    source: Source
    index_name: str
    contents: list[ArchiveContents]
    is_new: bool  # or changed, since the last build
    copy: UnpackedCopy | None = None


def open_archive(
    archive: Source,
    files: Unpacked,
    has_loose_images: bool,
    reads_new: bool,
    reads_old: bool,
    on_read: Callable[[], None],
) -> OpenedArchive:
    """`reads_new` if its members will be read in case it is new, and `reads_old` if they will be anyway."""
    name, (folder, file) = index.name_of(archive, files.options), files.stored_file(archive.path)
    is_inside = archive.path != THE_INPUT and not is_outside(archive.path)
    may_be_unpacked = is_inside and not is_parquet(archive.path)

    def made(keeps_copies: bool) -> ArchiveIndex:
        return make_index(folder, file, archive, files.store, files.options, keeps_copies, on_read)

    known = index.load(files.store, name)
    found = known or made(keeps_copies=reads_new and not (may_be_unpacked and has_loose_images))
    top, copy = found.contents[0], None
    has_own_labels = top.schema and "label" in top.schema.roles  # which its unpacked files would not have
    if may_be_unpacked and (has_loose_images or top.inner_images) and not has_own_labels:
        copy = _unpacked_copy(files.input, archive.path, found)
    will_be_read = (reads_old if known else reads_new) and top.may_have_images and not (copy and copy.is_whole)
    if will_be_read and found.has_copies and not has_its_copies(files.store, archive):
        made(keeps_copies=True)
    return OpenedArchive(archive, name, found.contents, not known, copy)


def _unpacked_copy(root: Folder, path: str, found: ArchiveIndex) -> UnpackedCopy | None:
    """Programs unpack beside the archive or into a folder of its name, and people then move things up."""
    beside, wrappers = posixpath.join(posixpath.dirname(path), ""), found.contents[0].wrappers
    places = [
        UnpackedCopy(at, "".join(f"{it}/" for it in wrappers[:depth]), 0)
        for depth in range(min(len(wrappers), 2) + 1)
        for at in (beside, f"{beside}{archive_stem(path)}/")
    ]
    copies = [place._replace(share=_share_at(root, place, found)) for place in places] if found.sampled else []
    return max((copy for copy in copies if copy.share > _SOME), key=lambda copy: copy.share, default=None)


def _share_at(root: Folder, place: UnpackedCopy, found: ArchiveIndex) -> float:
    def path_of(name: str) -> str:
        return place.at + name.removeprefix(place.wrapper)

    def is_there(name: str, size: int) -> bool:
        is_possible = all(len(os.fsencode(part)) <= _LONGEST_PART for part in name.split("/"))
        return is_possible and root.size(path_of(name)) == size

    if not any(is_there(name, size) for name, size in found.sampled[:_TRIED]):
        return 0
    try:  # bitmaps of one size may share their names and lengths, and nothing else
        same = [zlib.crc32(root.read(path_of(name))) == crc for name, size, crc in found.first if is_there(name, size)]
    except Missing:
        same = []
    return 0 if same and not any(same) else sum(is_there(*it) for it in found.sampled) / len(found.sampled)
