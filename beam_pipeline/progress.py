"""How a build tells its caller of its progress, and how the stages of a local run learn that it has given up."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple


class Cancelled(Exception):
    """The build that this work belongs to has ended."""


class Work(NamedTuple):
    """Work that a stage has just found for later ones."""

    files: int = 0  # to keep track of
    images: int = 0  # to write or copy
    bytes: int = 0  # of image files to decode


class Progress:
    """Shows nothing. Subclasses are called from several threads."""

    def advance(self, stage: str, done: int = 0, total: int | None = None) -> None:
        """`done` adds to the stage's count."""

    def expect_work(self, work: Work) -> None:
        """Adds to the work that is known to lie ahead."""

    def submitted(self, job_id: str, console_url: str) -> None:
        """A service has accepted the job."""


_listeners: dict[str, Progress | None] = {}


@contextlib.contextmanager
def listening(launch: str, listener: Progress) -> Iterator[None]:
    _listeners[launch] = listener
    try:
        yield
    finally:
        _listeners[launch] = None  # threads that outlive an error or Ctrl-C must stop: the lock is about to go


def listener(launch: str) -> Progress:
    """On a remote worker, where nobody listens, one that does nothing."""
    if (found := _listeners.get(launch, Progress())) is None:
        raise Cancelled
    return found
