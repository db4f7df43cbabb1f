"""Threads that stop retrying once nobody waits for them. Python would otherwise not exit until they gave up."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

_POLL_SECONDS = 0.1
_own = threading.local()


class StoppablePool(ThreadPoolExecutor):
    def __init__(self, threads: int) -> None:
        self._stopped = threading.Event()
        super().__init__(threads, "fetch", setattr, (_own, "stopped", self._stopped))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        self._stopped.set()
        super().shutdown(wait, cancel_futures=cancel_futures)


def is_abandoned() -> bool:
    """Whether this thread is a StoppablePool's, and that pool or the whole program is ending."""
    stopped = getattr(_own, "stopped", None)
    return stopped is not None and (stopped.is_set() or not threading.main_thread().is_alive())


def waited(seconds: float) -> bool:
    """Sleeps that long, unless the thread is abandoned meanwhile."""
    end = time.monotonic() + seconds
    while not is_abandoned() and (left := end - time.monotonic()) > 0:
        time.sleep(min(left, _POLL_SECONDS))
    return not is_abandoned()
