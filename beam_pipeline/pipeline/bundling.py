"""The DoFn that runs a step: in its own thread on a cluster, and on the crew in a local run."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.pipeline import crew
from beam_pipeline.pipeline.elements import kind_of
from beam_pipeline.pipeline.steps import Bundles, Step

_JOBS_A_CORE = 4  # handed out and not yet taken back; enough that no process waits for the main one


class RunStep(beam.DoFn):
    """A result whose class is named in `tags` goes to the output of that name."""

    def __init__(self, make_step: Callable[[], Step], tags: tuple[str, ...] = (), on_writers: bool = False) -> None:
        super().__init__()
        self._make_step, self._tags, self._on_writers = make_step, tags, on_writers

    def start_bundle(self) -> None:
        local = crew.current()
        self._step = _HandedOut(self._make_step, local, self._on_writers) if local else self._make_step()
        self._step.start_bundle()

    def process(self, element: Any, *sides: Any) -> Any:
        for result in self._step.process(element, *sides):
            yield self._tagged(result, result)

    def finish_bundle(self) -> Any:
        for result in self._step.finish_bundle():
            yield self._tagged(result, GlobalWindows.windowed_value(result))
        del self._step  # a runner keeps the DoFn of a stage that has ended

    def _tagged(self, result: Any, output: Any) -> Any:
        return TaggedOutput(tag, output) if (tag := kind_of(result).__name__) in self._tags else output


class _HandedOut(Step):
    """Cuts the runner's one bundle into many for the crew, and yields their results as they come."""

    def __init__(self, make_step: Callable[[], Step], local: crew.Crew, on_writers: bool) -> None:
        self._make_step, self._crew, self._on_writers = make_step, local, on_writers
        self._gathers = make_step().gathers
        self._bundles: Bundles | None = None
        self._running: set[Future[list[Any]]] = set()
        self._waiting: list[Any] = []
        self._waiting_items = self._all_items = 0

    def process(self, element: Any, *sides: Any) -> Iterator[Any]:
        if (results := self._crew.done_ahead(element)) is not None:
            yield from results
            return
        self._bundles = self._bundles or Bundles(self._make_step, sides)
        self._waiting.append(element)
        if self._gathers:
            self._waiting_items += len(element)
            self._all_items += len(element)
        if not self._gathers or self._waiting_items >= self._enough():
            self._hand_out()
        request = self._crew.request
        yield from self._results(_JOBS_A_CORE * request.cores * request.input.parallel_requests)

    def finish_bundle(self) -> Iterable[Any]:
        if not self._bundles:  # an empty bundle still counts nothing
            return Bundles(self._make_step, ()).run([])
        self._hand_out()
        return self._results(0)

    def _enough(self) -> int:
        """Bundles lengthen as a collection turns out to be large, but each core still gets several."""
        sizes, share = self._crew.request.sizes, self._all_items // (2 * self._crew.request.cores)
        return min(max(sizes.samples, share), max(sizes.buffered, sizes.buffered_a_key * sizes.most_keys))

    def _hand_out(self) -> None:
        if self._bundles and self._waiting:
            self._running.add(self._crew.submit(self._on_writers, self._bundles.run, self._waiting))
        self._waiting, self._waiting_items = [], 0

    def _results(self, most_running: int) -> Iterator[Any]:
        while len(self._running) > most_running:
            done, self._running = wait(self._running, return_when=FIRST_COMPLETED)
            for future in done:
                yield from future.result()
