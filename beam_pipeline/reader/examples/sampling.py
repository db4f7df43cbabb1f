"""The loader's epochs as lists of positions, for a DataLoader."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.reader.epochs.balance import ClassQuotas, counts_of
from beam_pipeline.reader.epochs.planner import PassPlanner, Position
from beam_pipeline.reader.examples.items import Repeat
from beam_pipeline.reader.loader import trainers
from beam_pipeline.reader.loader.pytorch import distributed_rank
from beam_pipeline.reader.request import BatchRequest, Keywords


class _Pass(Iterator[list[int]]):
    """Calls `count` once the pass is in use. One rank's look at a batch must not set it an epoch ahead of the others.

    A DataLoader draws once for each batch that it gives out, also when its workers have drawn all that there is.
    """

    def __init__(self, batches: Iterator[list[int]], count: Callable[[], None], ignores_first_peek: bool) -> None:
        self._batches, self._count, self._uses_until_counted = batches, count, 1 + ignores_first_peek

    def __next__(self) -> list[int]:
        try:
            return next(self._batches)
        finally:
            if self._uses_until_counted and not trainers.is_reading_ahead():
                self._uses_until_counted -= 1
                if not self._uses_until_counted:
                    self._count()


class BatchSampler:
    """It finds its rank at each use, so it may be made before the process group or the Accelerator.

    It must have no attribute `batch_size`: Accelerate would then drop every step that has a short batch.
    """

    def __init__(
        self, manifest: Manifest, given: Keywords, quotas: Sequence[ClassQuotas] | None, passes: Counter[Any]
    ) -> None:
        """`passes` counts those of each rank that had no epoch set."""
        self._manifest, self._given, self._quotas, self._passes = manifest, given, quotas, passes
        self._groups = given.groups(manifest)
        request, _ = self._plan()
        if request.start_step:
            request.check_epoch_is_known()
        self._epoch, self._is_users_epoch = request.epoch, request.epoch is not None

    @property
    def sampler(self) -> "BatchSampler":
        """Trainers look here for `set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Every pass from now on has that epoch's order."""
        # As a pass begins, Accelerate gives its own count of passes, which is 0 again in a resumed run.
        if not (self._is_users_epoch and trainers.is_called_by_accelerate("__iter__")):
            self._epoch = self._plan()[0].checked_epoch(epoch)
            self._is_users_epoch = not trainers.is_called_by_accelerate()

    def __len__(self) -> int:
        request, workers = self._plan()
        return (request.steps - self._start(request).step) * len(workers)

    def __iter__(self) -> Iterator[list[int]]:
        request, workers = self._plan()

        def count() -> None:
            if request.reshuffles_each_pass and self._epoch is None:
                self._passes[request.schedule.num_workers, request.worker] += 1

        return _Pass(self._batches(request, workers), count, ignores_first_peek=request.schedule.num_workers > 1)

    def _batches(self, request: BatchRequest, workers: Sequence[int]) -> Iterator[list[int]]:
        trainer = request.reshuffles_each_pass and trainers.calling_lightning()
        start = trainers.lightning_position(trainer, self, request.steps, 1) if trainer else self._start(request)
        epoch = PassPlanner(request, self._quotas, is_streamed=False).epoch(start.key(request.seed))
        counts = self._groups.counts
        firsts = np.cumsum([0, *counts])
        for number in range(start.step, request.steps):
            for worker in workers:
                group, draws, real = epoch.step(number, worker)
                positions = (firsts[group] + draws % counts[group]).tolist()
                yield [*positions[:real], *map(Repeat, positions[real:])]

    def _start(self, request: BatchRequest) -> Position:
        """`start_step` holds for the epoch that it was given with."""
        epoch = self._epoch
        if epoch is None:
            epoch = self._passes[request.schedule.num_workers, request.worker] if request.reshuffles_each_pass else 0
        return Position(epoch, request.start_step if epoch == (request.epoch or 0) else 0, 0)

    def _plan(self) -> tuple[BatchRequest, Sequence[int]]:
        """Also gives the ranks whose batches it yields. Accelerate wants those of all in turn, and deals them out."""
        given, processes = self._given, trainers.accelerate_processes()
        if not given.has_rank:
            count, index = (processes, 0) if processes else distributed_rank()
            given = given._replace(num_workers=count, worker_index=index)
        request = BatchRequest(self._manifest, given, self._groups, counts_of(self._groups, self._quotas))
        if not self._given.has_rank:
            return request, range(processes) if processes else [request.worker]
        if min(request.schedule.num_workers, processes or 1) > 1 and trainers.is_called_by_accelerate():
            raise UsageError(
                "Accelerate divides a sampler's batches among the ranks, and num_workers has divided them already, "
                "so most images would be lost. Leave num_workers and worker_index out of batch_sampler()."
            )
        return request, [request.worker]
