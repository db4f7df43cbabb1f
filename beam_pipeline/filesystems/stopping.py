"""Threads that stop retrying once nobody waits for them. Python would otherwise not exit until they gave up."""

import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

_POLL_SECONDS = 0.5
_own = threading.local()


class StoppablePool(ThreadPoolExecutor):
    def __init__(self, threads: int) -> None:
        super().__init__(threads, "fetch", setattr, (_own, "pool", weakref.ref(self)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        super().shutdown(wait, cancel_futures=cancel_futures)


def waited(seconds: float) -> bool:
    """Sleeps that long, unless this thread is a StoppablePool's, and that pool or the whole program is ending."""
    end = time.monotonic() + seconds
    while not _is_abandoned():
        if (left := end - time.monotonic()) <= 0:
            return True
        time.sleep(min(left, _POLL_SECONDS))
    return False


def _is_abandoned() -> bool:
    if not hasattr(_own, "pool"):
        return False
    if (pool := _own.pool()) is None:
        return True
    try:
        pool.submit(int)  # that a pool refuses work is the only sign that the program is waiting to exit
    except RuntimeError:
        pool.shutdown(wait=False)
        return True
    return False
