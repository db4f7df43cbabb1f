"""Reading listed objects with obstore, which takes a seventh of the processor time of the clouds' own clients.

The cloud's client stays in charge. It gives the endpoint and the credentials, and a request that fails here is not
repeated here but by that client, with its retries, its waits when it is throttled, and its messages.
"""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any

from beam_pipeline.filesystems.folder import Stamp

_LARGEST = 64 << 20  # bytes. A longer read spends its time on the transfer, with any client
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0  # seconds


class QuickReads:
    """Those of one bucket, in one process. After a failure they pause, for longer each time that the next fails too."""

    def __init__(self) -> None:
        self._paused_until, self._pause = 0.0, _FIRST_PAUSE
        self._opening = threading.Lock()  # or each of the first requests would make a client, which takes long

    def get(
        self, store: Callable[[], Any], key: str, start: int, length: int | None, expect: Stamp, **condition: str
    ) -> bytes | None:
        """None if the cloud's client must be asked. `store` gives a result of `open_store`, or None."""
        end = min(expect.size, start + length if length else expect.size)
        if not 0 < end - start <= _LARGEST or time.monotonic() < self._paused_until:
            return None
        from obstore.exceptions import BaseError

        span = {"range": (start, end)} if end - start < expect.size else {}
        try:
            with self._opening:
                opened = store()
            if opened is None:
                return None
            response = opened.get(key, options=condition | span)
            is_plain = response.meta["size"] == expect.size and "Content-Encoding" not in response.attributes
            data = bytes(response.bytes()) if is_plain else b""
        except (BaseError, OSError, ValueError):
            data = b""
        if len(data) == end - start:
            self._pause = _FIRST_PAUSE
            return data
        if time.monotonic() >= self._paused_until:  # requests that were under way together count as one
            self._paused_until, self._pause = time.monotonic() + self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        return None


@functools.lru_cache(maxsize=16)
def open_store(kind: str, bucket: str, **config: Any) -> Any:
    """`kind` is a class of obstore's. `config` must give credentials or skip signing, or obstore would seek its own."""
    from obstore import store

    options = {"allow_http": True, "timeout": "60s"}
    return getattr(store, kind)(bucket, config=config, client_options=options, retry_config={"max_retries": 0})
