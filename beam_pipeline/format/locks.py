"""One writer at a time: an operating-system lock where there is one, an expiring lease elsewhere."""

import contextlib
import json
import os
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from beam_pipeline.errors import BuildError, StorageError
from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.format import names
from beam_pipeline.text import quoted

LEASE_SECONDS = 2 * 3600  # longer than the gaps between renewals: starting workers, a shuffle, one shard
_MARK = b"This folder is a dataset of beam-pipeline. Builds lock this file, and never read the folder as input.\n"


def mark(output: Folder) -> None:
    """Makes the folder known as ours, before anything else is put into it."""
    if output.size(names.MARKER) is None:
        output.write(names.MARKER, _MARK, replace=False)


@contextlib.contextmanager
def os_lock(output: LocalFolder, break_lease: bool = False) -> Iterator[None]:
    """Holds the output for this process. If nothing is written meanwhile, no trace of it stays."""
    marker = Path(output.url(names.MARKER))
    created = [folder for folder in marker.parents if not folder.exists()]
    try:
        marker.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(marker, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise StorageError(
            f"Could not write in {quoted(output.root)}: {error.strerror}. Choose an output folder that you can write."
        ) from error
    try:
        _lock(output, descriptor)
        is_new = os.fstat(descriptor).st_size == 0
        try:
            if is_new:
                with contextlib.suppress(OSError):  # the text is a courtesy; a full disk is reported later
                    os.write(descriptor, _MARK)
            Lease(output, "").make_way(break_lease)
            yield
        finally:
            with contextlib.suppress(OSError):
                os.rmdir(output.url(names.WORK))
            if is_new and not any(entry.kind == "folder" for entry in output.entries()):
                marker.unlink()
                with contextlib.suppress(OSError):
                    for folder in created:
                        folder.rmdir()
    finally:
        os.close(descriptor)


def _lock(output: Folder, descriptor: int) -> None:
    import fcntl  # not at the top: the package must load on Windows, for the reader

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        held_by_other = os.fstat(descriptor).st_nlink == 0  # its holder removed it after we opened it
    except BlockingIOError:
        held_by_other = True
    if held_by_other:
        raise BuildError(f"Another run is writing to {quoted(output.root)}. Wait for it to end, then run again.")


@dataclass(frozen=True)
class Lease:
    output: Folder
    holder: str

    def acquire(self, break_lease: bool = False) -> None:
        """May be called again by the same holder."""
        mark(self.output)
        self.make_way(break_lease)
        if not self.output.write(names.LEASE, self._until(time.time() + LEASE_SECONDS), replace=False):
            self.renew()
        if isinstance(self.output, LocalFolder):  # after our lease is visible, so that one of two runs sees the other
            with open(self.output.url(names.MARKER), "r+b") as marker, self.released_on(BuildError):
                _lock(self.output, marker.fileno())

    def make_way(self, break_lease: bool) -> None:
        holder, expires = self._current()
        if holder in (None, self.holder):
            return
        if expires > time.time() and not break_lease:
            until = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(expires))
            raise BuildError(
                f"Another run holds the lease on {quoted(self.output.root)} until {until}. "
                "Wait for it to end or, if you are sure that it is dead, add --break-lease."
            )
        self.output.delete(names.LEASE)

    def renew(self) -> None:
        holder, expires = self._current()
        if holder != self.holder:
            raise BuildError(
                f"Another run has taken the lease on {quoted(self.output.root)}. This run published nothing."
            )
        if expires - time.time() < LEASE_SECONDS * 0.75:
            self.output.write(names.LEASE, self._until(time.time() + LEASE_SECONDS))

    def is_held(self) -> bool:
        return self._current()[0] == self.holder

    def expire(self) -> None:
        """Lets any other run take the output. Until one does, this holder may still renew."""
        if self.is_held():
            self.output.write(names.LEASE, self._until(0))

    def release(self) -> None:
        """Also releases the lease of a run that this holder launched, whose name starts with its own."""
        holder, _ = self._current()
        if holder and holder.startswith(self.holder):
            self.output.delete(names.LEASE)

    @contextlib.contextmanager
    def released_on(self, *errors: type[BaseException]) -> Iterator[None]:
        try:
            yield
        except errors:
            with contextlib.suppress(StorageError):
                self.release()
            raise

    def _until(self, expires: float) -> bytes:
        return json.dumps({"holder": self.holder, "expires": expires}).encode()

    def _current(self) -> tuple[str | None, float]:
        try:
            lease = json.loads(self.output.read(names.LEASE))
        except Missing:
            return None, 0
        return lease["holder"], lease["expires"]


@contextlib.contextmanager
def exclusive(output: Folder, break_lease: bool = False) -> Iterator[None]:
    """Holds the output for a short piece of work in this process."""
    if isinstance(output, LocalFolder):
        with os_lock(output, break_lease):
            yield
        return
    lease = Lease(output, uuid.uuid4().hex)
    lease.acquire(break_lease)
    try:
        yield
    finally:
        lease.release()
