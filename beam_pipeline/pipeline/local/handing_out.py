"""Running a step in the worker processes."""

import functools
import pickle
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from beam_pipeline.pipeline.flow.blocks import packed
from beam_pipeline.pipeline.flow.steps import Step
from beam_pipeline.pipeline.local.workers import current

_JOBS_PER_CORE = 4  # handed out and not yet taken back; enough that no process waits for the main one


class BoundStep:
    """A step with its side inputs. It is pickled once, however many bundles it runs."""

    def __init__(self, step: Step, sides: tuple[Any, ...], is_copy: bool = False) -> None:
        self._step, self._sides, self._is_copy = step, sides, is_copy

    def run(self, bundle: list[Any]) -> list[Any]:
        """From another process, the results come back packed."""
        results = self._step.run(bundle, self._sides)
        return list(map(packed, results) if self._is_copy else results)

    @functools.cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps((self._step, self._sides))

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy, (self._pickled,)


@functools.lru_cache(maxsize=8)  # the steps of one fused stage take turns
def _copy(pickled: bytes) -> BoundStep:
    step, sides = pickle.loads(pickled)
    return BoundStep(step, sides, is_copy=True)


class HandedOut(Step):
    """Cuts the runner's one bundle into many for the workers, and yields their results as they come."""

    def __init__(self, step: Step) -> None:
        self._step, self.takes, self.gives = step, step.takes, step.gives

    def start_bundle(self) -> None:
        self._workers = current()
        self._bound: BoundStep | None = None
        self._running: set[Future[list[Any]]] = set()
        self._waiting: list[Any] = []
        self._waiting_items = self._all_items = 0

    def process(self, element: Any, *sides: Any) -> Iterator[Any]:
        self._bound = self._bound or BoundStep(self._step, sides)
        self._waiting.append(element)
        if self._step.gathers:
            self._waiting_items += len(element)
            self._all_items += len(element)
        if not self._step.gathers or self._waiting_items >= self._bundle_items():
            self._hand_out()
        request = self._workers.request
        yield from self._results(_JOBS_PER_CORE * request.cores * request.input.parallel_requests)

    def finish_bundle(self) -> Iterable[Any]:
        self._hand_out()
        return self._results(0)

    def _bundle_items(self) -> int:
        """Bundles lengthen as a collection turns out to be large, but each core still gets several."""
        sizes, share = self._workers.request.sizes, self._all_items // (2 * self._workers.request.cores)
        return min(max(sizes.samples, share), max(sizes.buffered, sizes.buffered_per_key * sizes.most_keys))

    def _hand_out(self) -> None:
        if self._bound and self._waiting:
            self._running.add(self._workers.submit(self._step.needs_tensorflow, self._bound.run, self._waiting))
        self._waiting, self._waiting_items = [], 0

    def _results(self, most_running: int) -> Iterator[Any]:
        while len(self._running) > most_running:
            done, self._running = wait(self._running, return_when=FIRST_COMPLETED)
            for future in done:
                yield from future.result()
