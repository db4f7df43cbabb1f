"""Listing and reading headers while Beam loads and the graph is put together.

These are the graph's own listing steps, run early on the metadata workers. When the graph comes to a folder, it takes
what has been done for it. Whatever is not finished by then, or has failed, the graph does itself.
"""

import dataclasses
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any

from beam_pipeline.pipeline.elements import Listed
from beam_pipeline.pipeline.flow.steps import Mapper
from beam_pipeline.pipeline.local.handing_out import BoundStep
from beam_pipeline.pipeline.local.workers import Workers
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.stages.list_files import LEVELS
from beam_pipeline.pipeline.stages.read_headers import with_headers
from beam_pipeline.sources.inputs import listing
from beam_pipeline.sources.inputs.listing import Visit


class HeadStart:
    def __init__(self, workers: Workers, is_first: bool) -> None:
        """Only a first build reads headers early. An update does not know yet which files are new."""
        run = Run(dataclasses.replace(workers.request, dry_run=True), "head start")
        self._pool = workers.metadata
        self._levels = [BoundStep(Mapper(level, Visit, (), True, False), (run,)) for level in LEVELS]
        self._headers = BoundStep(Mapper(_read_headers, Listed, (), False, False), (run,)) if is_first else None
        self._found: dict[Visit, list[Any]] = {}
        self._pending: dict[Future[list[Any]], Callable[[list[Any]], None]] = {}
        self._ended: SimpleQueue[Future[list[Any]] | None] = SimpleQueue()
        self._is_stopping = False
        self._list(listing.start(workers.request.input, run.settings), 0)
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def take(self, element: Any) -> list[Any] | None:
        """What the graph's step would give for this element, if that is known. The first call ends the head start."""
        if self._thread.is_alive():
            self._ended.put(None)
            self._thread.join()
        return self._found.pop(element, None) if isinstance(element, Visit) else None

    def _follow(self) -> None:
        while self._pending:
            if (future := self._ended.get()) is None:
                self._is_stopping = True
                for waiting in self._pending:
                    waiting.cancel()
                continue
            then = self._pending.pop(future)
            if not future.cancelled() and not future.exception():
                then(future.result())

    def _submit(self, bundles: BoundStep, element: Any, then: Callable[[list[Any]], None]) -> None:
        if not self._is_stopping:
            self._pending[future := self._pool.submit(bundles.run, [element])] = then
            future.add_done_callback(self._ended.put)

    def _list(self, visit: Visit, level: int) -> None:
        def listed(results: list[Any]) -> None:
            self._found[visit] = results
            for found in results:
                if isinstance(found, Visit):
                    self._list(found, level + 1)
            for position, found in enumerate(results):
                if self._headers and not isinstance(found, Visit):
                    self._submit(self._headers, found, partial(results.__setitem__, slice(position, position + 1)))

        self._submit(self._levels[level], visit, listed)


def _read_headers(samples: Listed, run: Run) -> Listed:
    return Listed(with_headers(samples, run))
