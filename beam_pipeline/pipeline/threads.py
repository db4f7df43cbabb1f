"""Spreading work on images over the threads of a process, in order and in bounded memory."""

import collections
import contextlib
import contextvars
import functools
import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from beam_pipeline import machine
from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging.geometry import is_decoded_scaled
from beam_pipeline.pipeline.request import Request

T = TypeVar("T")
_CHUNK_IMAGES = 64
_CHUNK_BYTES = 32 << 20
MEMORY_SHARE = 1 / 3  # of the machine's or the container's, for the images that are being worked on
_processes: contextvars.ContextVar[int | None] = contextvars.ContextVar("processes", default=None)


def as_one_of(processes: int, function: Callable[..., T], *arguments: Any) -> T:
    """Calls a function whose `in_order` is to share the machine with that many processes, its own included."""
    token = _processes.set(processes)
    try:
        return function(*arguments)
    finally:
        _processes.reset(token)


def in_order(work: Callable[[list[Sample]], list[T]], samples: list[Sample], request: Request) -> Iterator[list[T]]:
    threads, processes = request.threads or 1, _processes.get()
    if processes:  # twice its share, so that the last shards of a build still use the cores that others have left
        threads = min(threads, math.ceil(2 * threads / processes))
    # A cluster's worker cannot know how many others its machine has. Dataflow starts one for each core.
    limit = int(machine.memory() * MEMORY_SHARE / (processes or machine.cores()))
    if request.input.parallel_requests > 1:
        threads = max(2 * threads, 4)  # most of them wait for a download
    # With no number, the runner decides how many cores are used, by how many writers it runs: on Flink, one a slot.
    pool = _pool(threads) if request.threads else ThreadPoolExecutor(threads, thread_name_prefix="pixels")

    def within_budget(chunk: list[Sample]) -> list[T]:
        with _budget.holding(sum(map(_footprint, chunk)), limit):
            return work(chunk)

    running: collections.deque[Future[list[T]]] = collections.deque()
    try:
        for chunk in _chunks(samples):
            running.append(pool.submit(within_budget, chunk))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
        if not request.threads:
            pool.shutdown(wait=False)


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Shared by all writers of a process, so that every core has work until the last shard ends."""
    return ThreadPoolExecutor(threads, thread_name_prefix="pixels")


def _footprint(sample: Sample) -> int:
    """About the memory that an image takes on its way through."""
    header, own, geometry = sample.header, math.prod(sample.size), sample.placement.geometry
    stored = math.prod(geometry.size) if geometry else 0
    assert header
    mask = 8 * own if (sample.raw or sample).targets.segmentation else 0
    return 3 * sample.source.bytes + (1 if is_decoded_scaled(header) else 12) * own + 4 * stored + mask


def _chunks(samples: list[Sample]) -> Iterator[list[Sample]]:
    chunk: list[Sample] = []
    size = 0
    for sample in samples:
        size += (footprint := _footprint(sample))
        if chunk and (len(chunk) == _CHUNK_IMAGES or size > _CHUNK_BYTES):
            yield chunk
            chunk, size = [], footprint
        chunk.append(sample)
    if chunk:
        yield chunk


class _Budget:
    def __init__(self) -> None:
        self._held = 0
        self._freed = threading.Condition()

    @contextlib.contextmanager
    def holding(self, size: int, limit: int) -> Iterator[None]:
        """A chunk that needs more than the limit runs alone."""
        with self._freed:
            self._freed.wait_for(lambda: not self._held or self._held + size <= limit)
            self._held += size
        try:
            yield
        finally:
            with self._freed:
                self._held -= size
                self._freed.notify_all()


_budget = _Budget()
