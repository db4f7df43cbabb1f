"""What belongs to the caller's whole process: changing it for no longer than a call needs, and handing it on."""

import contextlib
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_LIBRARY_PREFIXES = ("TF_", "TF2_", "TPU_ML_", "HDF5_", "ENABLE_RUNTIME_")
GC_THRESHOLDS = 200_000, 20, 100  # the stack and the samples are millions of objects with few cycles; saves seconds


def shared_by_threads(change: Callable[[], Iterator[None]]) -> Callable[[], AbstractContextManager[None]]:
    """Like `contextmanager`, but of overlapping uses only the first makes the change, and only the last undoes it."""
    lock, undo, users = threading.Lock(), contextlib.ExitStack(), 0

    @contextlib.contextmanager
    def use() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                undo.enter_context(contextlib.contextmanager(change)())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    undo.close()

    return use


@shared_by_threads
def left_as_found() -> Iterator[None]:
    """Collects garbage rarely. Then takes that back, with TensorFlow's variables and the log handler that Beam adds."""
    environment, root = _library_variables(), logging.getLogger()
    handlers, level, thresholds = list(root.handlers), root.level, gc.get_threshold()
    gc.set_threshold(*GC_THRESHOLDS)
    yield
    gc.set_threshold(*thresholds)
    for name in _library_variables().keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)
    for handler in set(root.handlers) - set(handlers):
        root.removeHandler(handler)
    root.setLevel(level)


@contextlib.contextmanager
def interrupt_deferred() -> Iterator[None]:
    """Ctrl-C takes effect as the block ends. A library interrupted as it loads may swallow it, or stay broken."""
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield
        return
    received: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            signal.raise_signal(signal.SIGINT)


def hide(libraries: Iterable[str]) -> None:
    """Makes them seem not to be installed. Only for a process of our own, since it is not undone."""
    prefixes = tuple(f"{library}." for library in libraries)

    class Finder(PathFinder):
        @classmethod
        def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
            return None if f"{fullname}.".startswith(prefixes) else super().find_spec(fullname, path, target)

    sys.meta_path[:] = [Finder if finder is PathFinder else finder for finder in sys.meta_path]


def interpreter_environment(variables: Mapping[str, str]) -> dict[str, str]:
    """For a new interpreter that is to find the same modules as this one, and give a file the same name."""
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    return {**os.environ, **variables, "PYTHONPATH": path, "PYTHONUTF8": str(sys.flags.utf8_mode)}


def _library_variables() -> dict[str, str]:
    """Not all variables, because another thread of the caller's may set its own during a long build."""
    return {name: value for name, value in os.environ.items() if name.startswith(_LIBRARY_PREFIXES)}
