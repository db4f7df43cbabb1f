"""The processes of one local run: how many the job repays, and which of them gets what.

Clerks list, read headers and keep the books; they load no TensorFlow, and Beam only for an object store. Writers load
TensorFlow and write shards. The main process runs the Beam graph, and hands each step's work to one or the other.
"""

import contextlib
import contextvars
import math
import operator
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from beam_pipeline import machine, progress
from beam_pipeline.filesystems.objects import ObjectFolder
from beam_pipeline.pipeline import workers
from beam_pipeline.pipeline.pools import Pool
from beam_pipeline.pipeline.request import Request
from beam_pipeline.progress import Progress, Work

T = TypeVar("T")
# The memory of each kind of process, without the images in it.
_MAIN_BYTES, _CLERK_BYTES, _WRITER_BYTES = 500 << 20, 200 << 20, 700 << 20
_STORE_BYTES = 200 << 20  # that a clerk needs beyond that for an object store's libraries
_CLERKS_SHARE = 1 / 3  # of the memory that is left for processes
# Writing an image: the part that holds the interpreter, and the part that threads can share.
_PYTHON_SECONDS, _PIXEL_SECONDS, _PIXEL_SECONDS_A_BYTE = 0.2e-3, 0.15e-3, 30e-9
_INTERPRETER_LOAD = 0.5  # threads start to queue for it past this
_MOST_CORES_A_WRITER = 8
_SHARDS_AT_A_TIME = 2  # a second keeps a writer's threads busy while the first is closed
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "TF_NUM_INTRAOP_THREADS": "1"}  # work is spread by images, not within one
_WRITER_VARIABLES = {
    "CUDA_VISIBLE_DEVICES": "-1",  # a training job may be using the GPU
    "TF_CPP_MIN_LOG_LEVEL": "2",
    # glibc would return each image's buffers to the system, and fault them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}

_current: contextvars.ContextVar["Crew | None"] = contextvars.ContextVar("crew", default=None)


class Size(NamedTuple):
    clerks: int
    writers: int


def size_for(work: Work, request: Request, memory: int, least: Size) -> Size:
    """One process of a kind would do no more than the main one can, so there is none unless `least` asks for it."""
    cores, sizes = request.cores, request.sizes
    python = work.images * _PYTHON_SECONDS
    seconds = python + work.images * _PIXEL_SECONDS + work.bytes * _PIXEL_SECONDS_A_BYTE
    to_fill_cores = math.ceil(cores * max(python / (seconds or 1) / _INTERPRETER_LOAD, 1 / _MOST_CORES_A_WRITER))
    writers = min(to_fill_cores, int(seconds / sizes.seconds_a_process) + 1)
    clerks = work.files // sizes.files_a_process + 1
    clerk_bytes = _CLERK_BYTES + _STORE_BYTES * bool(_store_modules(request))
    room = max(0, memory * (1 - workers.MEMORY_SHARE) - _MAIN_BYTES) if cores > 1 else 0

    def allowed(wanted: int, least: int, most: float) -> int:
        count = min(wanted, cores, int(most))
        return count if count > 1 else min(count, least)

    return Size(
        allowed(clerks, least.clerks, room * _CLERKS_SHARE / clerk_bytes),
        allowed(writers, least.writers, room * (1 - _CLERKS_SHARE) / _WRITER_BYTES),
    )


def _store_modules(request: Request) -> list[str]:
    """Those of the object stores in use, and of their clients. They load the store's SDK, and Beam for its options."""
    stores = [
        folder for folder in (request.input, request.output, *request.label_stores) if isinstance(folder, ObjectFolder)
    ]
    return [type(part).__module__ for store in stores for part in (store, store.clients)]


class Crew(Progress):
    """Passes progress on to the listener, and grows as the stages find work."""

    def __init__(self, request: Request, listener: Progress, temp_dir: str) -> None:
        self.request, self._listener, self._memory = request, listener, machine.memory()
        self._work, self._counting = Work(), threading.Lock()
        # A library that is still to be loaded takes seconds, in which another process can work.
        self._least = Size(int("apache_beam" not in sys.modules), int("tensorflow" not in sys.modules))
        requests = max(request.input.parallel_requests, request.output.parallel_requests)
        variables = _ONE_THREAD | {"TMPDIR": temp_dir}  # so that a killed process leaves no file behind
        shards = min(_SHARDS_AT_A_TIME, request.threads or 1)
        # These are loaded before any job, since threads that import parts of one library at the same time can fail.
        clerk, writer = ([f"{__package__}.{name}", *_store_modules(request)] for name in ("head_start", "writer"))
        self.clerks = Pool(request.launch, clerk, requests, requests, variables)
        self.writers = Pool(request.launch, writer, shards, shards, variables | _WRITER_VARIABLES)
        self.analysis: Future[None] | None = None  # if side_analysis.py has begun one
        # The results of a step for an element, if head_start.py has them already.
        self.done_ahead: Callable[[Any], list[Any] | None] = lambda element: None

    def advance(self, stage: str, done: int = 0, total: int | None = None) -> None:
        self._listener.advance(stage, done, total)

    def foresee(self, work: Work) -> None:
        with self._counting:
            self._work = Work(*map(operator.add, self._work, work))
            size = size_for(self._work, self.request, self._memory, self._least)
        self.writers.grow(size.writers)
        self.clerks.grow(size.clerks)

    def submit(self, on_writers: bool, function: Callable[..., T], *arguments: Any) -> Future[T]:
        if on_writers:
            return self.writers.submit(workers.as_one_of, len(self.writers) or 1, function, *arguments)
        return self.clerks.submit(function, *arguments)


@contextlib.contextmanager
def working(request: Request, listener: Progress, temp_dir: str) -> Iterator[Crew]:
    """No process outlives the block."""
    crew = Crew(request, listener, temp_dir)
    with contextlib.ExitStack() as stack:
        stack.callback(_current.reset, _current.set(crew))
        stack.callback(crew.clerks.close)
        stack.callback(crew.writers.close)
        stack.enter_context(progress.listening(request.launch, crew))
        crew.foresee(Work())
        yield crew


def current() -> Crew | None:
    """The crew, in the thread that puts a local run's graph together and runs it. None on any other runner."""
    return _current.get()


def with_tensorflow(function: Callable[..., T], *arguments: Any) -> T:
    """Calls a function in a process that has TensorFlow loaded, if this one need not."""
    crew = current()
    return crew.submit(True, function, *arguments).result() if crew else function(*arguments)
