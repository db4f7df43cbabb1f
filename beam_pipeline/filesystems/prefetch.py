"""Fetching what is about to be read from an object store: many requests at once, and neighbouring ranges in one."""

import bisect
import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from beam_pipeline.filesystems.folder import READS_IN_FLIGHT, Folder, Missing, Stamp

_GAP = 256 << 10  # bytes between two ranges that cost less to fetch than a request does
_JOINED = 2 << 20  # ranges are joined up to this length, so that they still come side by side


class Span(NamedTuple):
    """Some bytes of a stored file."""

    folder: Folder
    name: str
    stamp: Stamp | None  # that the file must have
    start: int
    end: int

    def read(self) -> bytes:
        is_whole = not self.start and self.stamp and self.end == self.stamp.size
        return self.folder.read(self.name, self.start, None if is_whole else self.end - self.start, self.stamp)


class Fetched:
    """The bytes of some spans. The caller bounds their sum. Joining may add 256 kB to each."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self._files: dict[tuple[str, Stamp | None], list[tuple[int, bytes]]] = defaultdict(list)
        wanted = joined(span for span in spans if span.folder.parallel_requests > 1 and span.start < span.end)
        for span, data in zip(wanted, _pool().map(_fetch, wanted), strict=True):
            self._files[span.folder.url(span.name), span.stamp].append((span.start, data))

    def read(self, span: Span) -> bytes:
        """From the storage, unless it has been fetched."""
        folder, name, stamp, start, end = span
        pieces = self._files.get((folder.url(name), stamp), ()) if self._files else ()
        if after := bisect.bisect_right(pieces, start, key=lambda piece: piece[0]):
            first, data = pieces[after - 1]
            if end <= first + len(data):
                return data[start - first : end - first]
        return span.read() if start < end else b""


def joined(spans: Iterable[Span]) -> list[Span]:
    """In order, for each file."""
    result: list[Span] = []
    for span in sorted(spans, key=lambda it: (it.folder.url(it.name), it.start)):
        last = result[-1] if result and result[-1][:3] == span[:3] else None
        if last and span.start - last.end <= _GAP and span.end - last.start <= _JOINED:
            result[-1] = last._replace(end=max(last.end, span.end))
        else:
            result.append(span)
    return result


def _fetch(span: Span) -> bytes:
    with contextlib.suppress(Missing):  # as whoever reads it will find
        return span.read()
    return b""


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(READS_IN_FLIGHT, thread_name_prefix="fetch")
