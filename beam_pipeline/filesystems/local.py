"""A folder on a local or mounted disk."""

import contextlib
import errno
import os
import stat
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from beam_pipeline.filesystems.folder import Entry, Folder, Missing, Share, Stamp

DRAFTS = "work/"  # inside the folder, so that publishing is a rename on one file system


class LocalFolder(Folder):
    def divided(
        self, prefix: str, share: Share | None, may_divide: Callable[[], bool], size: int = 2000
    ) -> Iterator[Entry | Share]:
        """Only one worker can read a folder's names. Looking each up takes far longer, and is what shares divide."""
        if share:
            yield from filter(None, (self._entry(prefix, name) for name in share.names))
            return
        names: list[str] = []
        try:
            with self._retrying("list", prefix, lambda: os.scandir(self.url(prefix))) as children:
                for count, child in enumerate(children):
                    if count >= size and may_divide() and not child.is_dir(follow_symlinks=False):
                        names.append(child.name)
                    elif entry := self._entry(prefix, child.name):
                        yield entry
                    if len(names) == size:
                        yield Share(tuple(names))
                        names.clear()
        except Missing:
            return
        except OSError as error:
            raise self._fault("list", prefix, error) from error
        if names:
            yield Share(tuple(names))

    def _entry(self, prefix: str, name: str) -> Entry | None:
        path, is_link = self.url(prefix + name), False
        try:
            status = self._retrying("look up", prefix + name, lambda: os.lstat(path))
            if is_link := stat.S_ISLNK(status.st_mode):
                status = self._retrying("look up", prefix + name, lambda: os.stat(path))
        except Missing:
            return Entry(name, "broken_link", is_link=True) if is_link else None
        if stat.S_ISREG(status.st_mode):
            return Entry(name, "file", _stamp_of(status), is_link)
        if stat.S_ISDIR(status.st_mode):
            return Entry(name, "folder", is_link=is_link, identity=(status.st_dev, status.st_ino))
        return Entry(name, "special", is_link=is_link)

    def remove_empty_folders(self, prefix: str) -> None:
        for folder, _, _ in os.walk(self.url(prefix), topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)

    def ancestry(self) -> frozenset[tuple[int, int]]:
        root = Path(self.root).resolve()
        found = [folder.stat() for folder in (root, *root.parents) if folder.exists()]
        return frozenset((status.st_dev, status.st_ino) for status in found)

    def _read(self, name: str, start: int, length: int | None, expect: Stamp | None) -> bytes:
        # Without O_NONBLOCK, a file that has become a pipe since the listing would hang the run.
        descriptor = os.open(self.url(name), os.O_RDONLY | os.O_NONBLOCK)
        try:
            if length is None:
                length = (expect.size if expect else os.fstat(descriptor).st_size) - start
            data = os.pread(descriptor, length, start)
            while len(data) < length and (more := os.pread(descriptor, length - len(data), start + len(data))):
                data += more
            if expect:
                status = os.fstat(descriptor)  # after the read, to catch a write during it
                if (status.st_size, status.st_mtime_ns) != expect[:2]:
                    raise self._missing(name)
            return data
        finally:
            os.close(descriptor)

    def _stamp(self, name: str) -> Stamp:
        return _stamp_of(os.stat(self.url(name)))

    @contextlib.contextmanager
    def _draft(self) -> Iterator[BinaryIO]:
        path = Path(self.url(f"{DRAFTS}{uuid.uuid4().hex}.tmp"))

        def create() -> BinaryIO:
            os.makedirs(path.parent, exist_ok=True)
            return path.open("xb")

        try:
            draft = create()
        except FileNotFoundError:  # the run before has just removed its empty folder
            draft = create()
        try:
            with draft:
                yield draft
        finally:
            path.unlink(missing_ok=True)

    def _publish(self, draft: BinaryIO, name: str, replace: bool) -> bool:
        target = self.url(name)
        os.fsync(draft.fileno())
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if replace:
            os.replace(draft.name, target)
        elif not _link_new(draft.name, target):
            return False
        parent = os.open(os.path.dirname(target), os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # some network file systems cannot sync a folder
                os.fsync(parent)
        finally:
            os.close(parent)
        return True

    def _delete(self, name: str) -> None:
        os.unlink(self.url(name))
        for parent in Path(name).parents[:-2]:  # top-level folders stay: a writer may be about to use one
            with contextlib.suppress(OSError):
                os.rmdir(self.url(str(parent)))

    def _faults(self) -> tuple[type[Exception], ...]:
        return (OSError,)

    def _means_missing(self, error: Exception) -> bool:
        replaced = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ESPIPE)
        return isinstance(error, OSError) and error.errno in replaced


def _stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, status.st_mtime_ns, ctime_ns=status.st_ctime_ns)


def _link_new(source: str, target: str) -> bool:
    try:
        os.link(source, target)
    except FileExistsError:
        return False
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        # exFAT and some mounts have no hard links. There the build's lock alone keeps writers apart.
        if os.path.exists(target):
            return False
        os.replace(source, target)
    return True
