"""A worker process of pools.py. Its arguments: the launch, modules to load and to hide, and a pipe for each job."""

import gc
import importlib
import os
import pickle
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import NoReturn

from beam_pipeline import progress
from beam_pipeline.process import GC_THRESHOLDS, hide

_SWITCH_SECONDS = 0.0005  # a thread that returns from TensorFlow waits this long for the interpreter, not 5 ms
_job = threading.local()


class _Forwarder(progress.Progress):
    def advance(self, stage: str, done: int = 0, total: int | None = None) -> None:
        self._send("advance", stage, done, total)

    def expect_work(self, work: progress.Work) -> None:
        self._send("expect_work", work)

    def _send(self, method: str, *arguments: object) -> None:
        if pipe := getattr(_job, "pipe", None):  # else a thread that outlives its job
            pipe.send((method, arguments))


def main() -> NoReturn:
    launch, modules, hidden, *descriptors = sys.argv[1:]
    threading.excepthook = _fail
    watcher = threading.Thread(target=_end_with_parent, daemon=True)
    watcher.start()
    gc.disable()
    hide(hidden.split(","))
    for module in modules.split(","):
        importlib.import_module(module)
    gc.freeze()  # what has been loaded stays, and need not be looked through again
    gc.set_threshold(*GC_THRESHOLDS)
    gc.enable()
    sys.setswitchinterval(_SWITCH_SECONDS)
    with progress.listening(launch, _Forwarder()):
        for descriptor in descriptors:
            threading.Thread(target=_serve, args=(Connection(int(descriptor)),), daemon=True).start()
        watcher.join()
    os._exit(0)


def _end_with_parent() -> NoReturn:
    os.read(sys.stdin.fileno(), 1)  # nothing is ever written to it
    os._exit(0)


def _fail(failure: threading.ExceptHookArgs) -> NoReturn:
    """The parent may be waiting for that thread."""
    if not issubclass(failure.exc_type, EOFError | ConnectionError):  # else the parent has gone
        traceback.print_exception(failure.exc_value)
    os._exit(1)


def _serve(pipe: Connection) -> NoReturn:
    _job.pipe = pipe
    pipe.send_bytes(b"ready")
    while True:
        pipe.send_bytes(_reply(pipe.recv_bytes()))


def _reply(request: bytes) -> bytes:
    try:
        function, arguments = pickle.loads(request)
        return pickle.dumps(("result", function(*arguments)), pickle.HIGHEST_PROTOCOL)
    except Exception as error:  # noqa: BLE001  # the parent raises it
        trace = f"In a worker process:\n{traceback.format_exc()}"
        # Another library's error might not unpickle, or might load that library to do so.
        is_plain = type(error).__module__.partition(".")[0] in ("builtins", "beam_pipeline")
        sent = error if is_plain else RuntimeError(f"{type(error).__name__}: {error}")
        sent.add_note(trace)
        return pickle.dumps(("error", sent))
