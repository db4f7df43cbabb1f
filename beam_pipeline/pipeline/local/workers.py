"""The processes of one local run: how many are worth starting, and which of them gets what.

Metadata workers list files, read headers and count; they load no TensorFlow, and Beam only for an object store. Shard
writers load TensorFlow. The main process runs the Beam graph, and hands each step's work to one kind or the other.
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
from beam_pipeline.pipeline import threads
from beam_pipeline.pipeline.local.libraries import unused_libraries
from beam_pipeline.pipeline.local.pools import Pool
from beam_pipeline.pipeline.request import Request
from beam_pipeline.progress import Progress, Work

T = TypeVar("T")
_STAGES, _SHARD_WRITER = "beam_pipeline.pipeline.graph", "beam_pipeline.pipeline.writing.shard_writer"
# The memory of each kind of process, without the images in it.
_MAIN_BYTES, _METADATA_BYTES, _WRITER_BYTES = 500 << 20, 200 << 20, 700 << 20
_STORE_BYTES = 200 << 20  # that a metadata worker needs beyond that for an object store's libraries
_METADATA_SHARE = 1 / 3  # of the memory that is left for processes
# Writing an image: the part that holds the interpreter, and the part that threads can share.
_PYTHON_SECONDS, _PIXEL_SECONDS, _PIXEL_SECONDS_PER_BYTE = 0.2e-3, 0.15e-3, 30e-9
_INTERPRETER_LOAD = 0.5  # threads start to queue for it past this
_MOST_CORES_PER_WRITER = 8
_SHARDS_AT_A_TIME = 2  # a second keeps a writer's threads busy while the first is closed
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "TF_NUM_INTRAOP_THREADS": "1"}  # work is spread by images, not within one
# glibc would return each image's buffers to the system, and fault them in again for the next.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}
_WRITER_VARIABLES = {
    "CUDA_VISIBLE_DEVICES": "-1",  # a training job may be using the GPU
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TF_USE_LEGACY_KERAS": "1",  # TF Transform needs Keras 2, so Keras 3 need not load too
}

_current: contextvars.ContextVar["Workers"] = contextvars.ContextVar("workers")


class PoolSizes(NamedTuple):
    metadata: int
    writers: int


def pool_sizes(work: Work, request: Request, memory: int, wants_a_writer: bool) -> PoolSizes:
    """One process of a kind would do no more than the main one can, so it takes `wants_a_writer` to get one."""
    cores, sizes = request.cores, request.sizes
    python = work.images * _PYTHON_SECONDS
    seconds = python + work.images * _PIXEL_SECONDS + work.bytes * _PIXEL_SECONDS_PER_BYTE
    to_fill_cores = math.ceil(cores * max(python / (seconds or 1) / _INTERPRETER_LOAD, 1 / _MOST_CORES_PER_WRITER))
    writers = min(to_fill_cores, int(seconds / sizes.seconds_per_process) + 1)
    metadata = work.files // sizes.files_per_process + 1
    metadata_bytes = _METADATA_BYTES + _STORE_BYTES * bool(request.object_stores)
    room = max(0, memory * (1 - threads.MEMORY_SHARE) - _MAIN_BYTES) if cores > 1 else 0

    def allowed(wanted: int, least: int, most: float) -> int:
        count = min(wanted, cores, int(most))
        return count if count > 1 else min(count, least)

    return PoolSizes(
        allowed(metadata, 0, room * _METADATA_SHARE / metadata_bytes),
        allowed(writers, int(wants_a_writer), room * (1 - _METADATA_SHARE) / _WRITER_BYTES),
    )


class Workers(Progress):
    """Passes progress on to the listener, and grows as the stages find work."""

    def __init__(self, request: Request, listener: Progress, temp_dir: str, is_first: bool) -> None:
        self.request, self._listener, self._memory = request, listener, machine.memory()
        self._work, self._counting = Work(), threading.Lock()
        self._wants_a_writer = "tensorflow" not in sys.modules  # it takes seconds to load, while the graph can run here
        requests = max(request.input.parallel_requests, request.output.parallel_requests)
        variables = _ONE_THREAD | _KEEP_MEMORY | {"TMPDIR": temp_dir}  # so that a killed process leaves no file behind
        shards = min(_SHARDS_AT_A_TIME, request.threads or 1)
        # These are loaded before any job, since threads that import parts of one library at the same time can fail.
        stores = [type(part).__module__ for store in request.object_stores for part in (store, store.clients)]
        self.metadata = Pool(request.launch, [_STAGES, *stores], unused_libraries(request), requests, variables)
        self.writers = Pool(
            request.launch,
            [_SHARD_WRITER, *stores],
            unused_libraries(request, is_first),
            shards,
            variables | _WRITER_VARIABLES,
        )

    def advance(self, stage: str, done: int = 0, total: int | None = None) -> None:
        self._listener.advance(stage, done, total)

    def expect_work(self, work: Work) -> None:
        with self._counting:
            self._work = Work(*map(operator.add, self._work, work))
            size = pool_sizes(self._work, self.request, self._memory, self._wants_a_writer)
        self.writers.grow(size.writers)
        self.metadata.grow(size.metadata)

    def submit(self, needs_tensorflow: bool, function: Callable[..., T], *arguments: Any) -> Future[T]:
        if needs_tensorflow:
            return self.writers.submit(threads.as_one_of, len(self.writers) or 1, function, *arguments)
        return self.metadata.submit(function, *arguments)


@contextlib.contextmanager
def working(request: Request, listener: Progress, temp_dir: str, is_first: bool) -> Iterator[Workers]:
    """No process outlives the block."""
    workers = Workers(request, listener, temp_dir, is_first)
    with contextlib.ExitStack() as stack:
        stack.callback(_current.reset, _current.set(workers))
        stack.callback(workers.metadata.close)
        stack.callback(workers.writers.close)
        stack.enter_context(progress.listening(request.launch, workers))
        workers.expect_work(Work())
        yield workers


def current() -> Workers:
    """Those of the run in this thread. The runner pickles its steps, so a step cannot hold them."""
    return _current.get()
