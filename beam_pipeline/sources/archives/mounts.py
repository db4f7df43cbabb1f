"""Where an archive's members lie among the other files, and finding one of them by its name."""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems.folder import Entry, Folder, Stamp
from beam_pipeline.format.samples import Source
from beam_pipeline.sources.archives.index import read_members
from beam_pipeline.sources.archives.members import Member
from beam_pipeline.sources.inputs.file_names import is_outside
from beam_pipeline.text import quoted


class Mount(NamedTuple):
    name: str  # the archive's path, as options have it
    shown: str  # and as messages do
    at: str  # the folder that it is as good as unpacked in: empty, or a stored name with "/" at its end
    wrapper: str  # the folders inside it that are dropped, likewise
    archive: Source  # the stored file: itself, or the one around it
    index_name: str
    parts: tuple[tuple[int, int], ...]
    is_narrowed: bool = False  # the input is that folder, so nothing outside it counts

    def takes(self, member: Member) -> bool:
        """A folder without images beside the wrapper, such as docs/, is no class."""
        is_dropped = self.is_narrowed or member.kind in ("empty_folder", "folder_of_other_files")
        return member.name.startswith(self.wrapper) or not is_dropped

    def path_of(self, member: str) -> str:
        return self.at + member.removeprefix(self.wrapper)

    def members(self, store: Folder) -> Iterator[Member]:
        return filter(self.takes, read_members(store, self.index_name, list(self.parts)))

    def cause(self, member: Member) -> str:
        """Of one that is unreadable."""
        return f"{quoted(posixpath.basename(member.name))} in {quoted(self.shown)} {member.note}."

    def url(self, root: str) -> str:
        return self.at if is_outside(self.at) else f"{root}/{self.at}"


def entries_of(folder: str, mounts: Iterable[Mount], root: str, store: Folder) -> dict[str, Entry]:
    """What archives add to a folder, whose URL ends in "/". `root` is the input's."""
    found: dict[str, Entry] = {}
    for mount in mounts:
        if folder.startswith(url := mount.url(root)):
            for name, member in _tree(mount, store).get(folder[len(url) :].rstrip("/"), {}).items():
                found.setdefault(name, _entry(name, member, mount))
        elif url.startswith(folder):
            found[name] = Entry(name := url[len(folder) :].partition("/")[0], "folder")
    return found


def stamp_of(file: str, mounts: Iterable[Mount], root: str, store: Folder) -> Stamp | None:
    """Of the member with this URL."""
    found = []
    for mount in mounts:
        if file.startswith(url := mount.url(root)):
            folder, name = posixpath.split(file[len(url) :])
            member = _tree(mount, store).get(folder, {}).get(name)
            if member and (entry := _entry(name, member, mount)).kind == "file":
                found.append((mount, member, entry.stamp))
    for mount, member, _ in found:
        first, same, _ = found[0]
        if member.kind == "unreadable":
            raise BuildError(f"{mount.cause(member)} Unpack the archive, or pack it again.")
        if (member.size, member.extent.crc) != (same.size, same.extent.crc):
            raise BuildError(
                f"{quoted(first.shown)} and {quoted(mount.shown)} each have their own {quoted(member.name)}. "
                "Put each archive in a folder of its own, and name the file in each."
            )
    return found[0][2] if found else None


def _entry(name: str, member: Member | None, mount: Mount) -> Entry:
    if not member:
        return Entry(name, "folder")
    if member.kind in ("broken_link", "link_loop", "special"):
        return Entry(name, "broken_link" if member.kind == "broken_link" else "special")
    return Entry(name, "file", member.source(name, mount.archive).stamp)


@functools.lru_cache(maxsize=256)
def _tree(mount: Mount, store: Folder) -> dict[str, dict[str, Member | None]]:
    """The children of each folder below the mount. None is a folder. Of two members with one name, the later counts."""
    tree: dict[str, dict[str, Member | None]] = defaultdict(dict)
    for member in mount.members(store):
        folder, name = posixpath.split(member.name.removeprefix(mount.wrapper))
        if name and ((earlier := tree[folder].get(name)) is None or earlier.extent <= member.extent):
            tree[folder][name] = member
        while folder and (above := posixpath.split(folder))[1] not in tree[above[0]]:
            folder, name = above
            tree[folder][name] = None
    return dict(tree)
