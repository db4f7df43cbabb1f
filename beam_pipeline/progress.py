"""How stages that run in the caller's process tell it of their progress, and learn that it has given up."""

import contextlib
from collections.abc import Iterator


class Cancelled(Exception):
    """The build that this work belongs to has ended."""


class Progress:
    """Shows nothing. Subclasses are called from several threads."""

    def advance(self, stage: str, done: int = 0, total: int | None = None) -> None:
        """`done` adds to the stage's count."""


_listeners: dict[str, Progress | None] = {}


@contextlib.contextmanager
def listening(launch: str, listener: Progress) -> Iterator[None]:
    _listeners[launch] = listener
    try:
        yield
    finally:
        _listeners[launch] = None  # threads that outlive an error or Ctrl-C must stop: the lock is about to go


def advance(launch: str, stage: str, done: int = 0, total: int | None = None) -> None:
    """Does nothing on a remote worker, where nobody listens."""
    if launch in _listeners:
        if (listener := _listeners[launch]) is None:
            raise Cancelled
        listener.advance(stage, done, total)
