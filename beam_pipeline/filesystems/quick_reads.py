"""Reading objects with obstore, which takes a seventh of the processor time of the clouds' own clients.

The cloud's client stays in charge. It gives the endpoint and the credentials, and a request that fails here is not
repeated here but by that client, with its retries, its waits when it is throttled, and its messages.
"""

import functools
import importlib.util
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_LARGEST = 64 << 20  # bytes. A longer read spends its time on the transfer, with any client
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0  # seconds
_LONG_OPENING = 5.0  # seconds. Making a client takes less


class QuickReads:
    """Those of one bucket, in one process. After a failure they pause, for longer each time that the next fails too."""

    def __init__(self) -> None:
        self._paused_until, self._pause = 0.0, _FIRST_PAUSE
        self._opening = threading.Lock()  # or each of the first requests would make a client, which takes long

    def get(
        self, store: Callable[[], Any], key: str, start: int, length: int | None, size: int | None, **condition: str
    ) -> bytes | None:
        """None if the cloud's client must be asked. `store` gives a result of `open_store`, or None.

        `size` is the object's. Without it, the whole object is read.
        """
        end = None if size is None else min(size, start + length if length else size)
        if end is not None and not 0 < end - start <= _LARGEST:
            return None
        with self._opening:
            if (asked := time.monotonic()) < self._paused_until:
                return None
            if (opened := store()) is None:
                if time.monotonic() - asked > _LONG_OPENING:
                    self._begin_pause()  # or each thread in turn would wait here for a store that is away
                return None
        from obstore.exceptions import BaseError

        span = {"range": (start, end)} if start or end != size else {}
        try:
            response = opened.get(key, options=condition | span)
            found = response.meta["size"]
            is_plain = size in (None, found) and "Content-Encoding" not in response.attributes
            if is_plain and len(data := bytes(response.bytes())) == (found if end is None else end) - start:
                self._pause = _FIRST_PAUSE
                return data
        except (BaseError, OSError, ValueError):
            pass
        self._begin_pause()
        return None

    def _begin_pause(self) -> None:
        if time.monotonic() >= self._paused_until:  # requests that were under way together count as one
            self._paused_until, self._pause = time.monotonic() + self._pause, min(2 * self._pause, _LONGEST_PAUSE)


@functools.lru_cache(maxsize=16)
def open_store(kind: str, bucket: str, stall_seconds: float | None, **config: Any) -> Any:
    """`kind` is a class of obstore's. `config` must give credentials or skip signing, or obstore would seek its own.

    None where obstore cannot be used. A machine that only trains need not have it.
    """
    if _is_inherited or not importlib.util.find_spec("obstore"):
        return None
    from obstore import exceptions, store

    options = {"allow_http": True, "timeout": "60s"}
    if stall_seconds:
        options |= dict.fromkeys(("connect_timeout", "read_timeout"), f"{round(stall_seconds * 1000)}ms")
    try:
        return getattr(store, kind)(bucket, config=config, client_options=options, retry_config={"max_retries": 0})
    except (exceptions.BaseError, OSError, ValueError):
        return None


def _after_fork() -> None:
    """obstore's threads are not in a fork, where a request would wait for them for ever."""
    global _is_inherited
    _is_inherited = "obstore" in sys.modules
    open_store.cache_clear()


_is_inherited = False
os.register_at_fork(after_in_child=_after_fork)
