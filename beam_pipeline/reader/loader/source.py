"""The numpy batches of one worker, from any position on."""

import contextlib
import itertools
import os
import sys
from collections.abc import Callable, Generator

import numpy as np

from beam_pipeline import machine
from beam_pipeline.errors import UsageError
from beam_pipeline.reader import darkening
from beam_pipeline.reader.arguments import whole_number
from beam_pipeline.reader.epochs.planner import Handover, PassPlanner, Position
from beam_pipeline.reader.epochs.records import FoundStep, RecordFinder
from beam_pipeline.reader.loader.assembling import Assembler, BatchTask
from beam_pipeline.reader.loader.processes import SLOTS, in_processes
from beam_pipeline.reader.loader.reading import Batch
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.text import some

_MOST_BY_DEFAULT = 32
_PIXELS_WORTH_A_PROCESS = 16_000_000  # about 0.1 s of decoding
_RECORD_AS_PIXELS = 10_000  # reading and parsing one takes as long as decoding these


class BatchSource:
    def __init__(self, files: Files, planner: PassPlanner, assembler: Assembler, processes: int | None) -> None:
        self._files, self._planner, self._request, self._assembler = files, planner, planner.request, assembler
        self._unwatched = darkening.WATCHED_IMAGES if assembler.augmenter else 0  # images that are still to be judged
        self._darkened: dict[str, int] = {}  # points by path
        self._finder = RecordFinder(files, planner.request.groups)
        self._processes = (
            self._default_processes() if processes is None else whole_number("processes", processes, 0, 256)
        )
        if self._processes and sys.platform != "linux":
            raise UsageError("The loader's processes need Linux. Leave processes= out.")

    def batches(
        self,
        start: Position,
        handover: Handover | None,
        stride: int = 1,
        here: bool = False,
        after_fork: Callable[[], None] | None = None,
    ) -> Generator[Batch, None, None]:
        """Every `stride`th step from `start` to the end of the pass. With `here`, no process is started."""
        found = self._finder.found(self._planner.steps(start, handover, stride))
        tasks = map(self._task, found)
        count = 0 if here else min(self._processes, max(0, self._planner.pass_steps(handover) - start.step))
        batches = (
            in_processes(self._assembler, tasks, count, self._batch_bytes, after_fork)
            if count
            else (self._assembler.batch(task) for task in tasks)
        )
        version = self._request.manifest.version
        with contextlib.closing(found), contextlib.closing(batches), self._files.noticing_pruning(version):
            yield from map(self._watched, batches)

    def stop_watching(self) -> None:
        """For an `augment` that darkens images."""
        self._unwatched = 0

    def _watched(self, batch: Batch) -> Batch:
        rows = zip(batch["path"], batch.pop(darkening.POINTS, ()), strict=False)
        self._darkened |= {path: points for path, points in itertools.islice(rows, self._unwatched) if points}
        self._unwatched = max(0, self._unwatched - len(batch["path"]))
        if sum(self._darkened.values()) >= darkening.LIMIT:
            raise UsageError(f"{darkening.MESSAGE} It did that to {some(list(self._darkened))}.")
        return batch

    def _task(self, found: FoundStep) -> BatchTask:
        shapes, step = self._request.groups.shapes, found.planned.step
        shape = shapes[step.group] if shapes else None
        return BatchTask(shape, found.records, found.repeats, step.real, found.planned.key, self._unwatched > 0)

    @property
    def _batch_bytes(self) -> int:
        """Of the largest `image`. A ragged one is reckoned by the largest bucket."""
        request, assembler = self._request, self._assembler
        shapes = request.groups.shapes or [max(request.manifest.buckets, key=lambda shape: shape[0] * shape[1])]
        rows = [max(1, min(pair)) for pair in zip(request.schedule.sizes, request.schedule.rows, strict=True)]
        values = max(int(np.prod(assembler.image_shape(*pair))) for pair in zip(rows, shapes, strict=True))
        return values * assembler.dtype.itemsize

    def _default_processes(self) -> int:
        """One for each of this rank's cores, if there is work for them and they fit in a quarter of its memory."""
        if sys.platform != "linux":
            return 0
        request, ranks = self._request, int(os.environ.get("LOCAL_WORLD_SIZE") or 1)  # torchrun sets it
        shards = request.groups.all_shards
        pixels = sum(shard.count * (shard.shape[0] * shard.shape[1] + _RECORD_AS_PIXELS) for shard in shards)
        worthwhile = pixels * request.epochs // request.schedule.num_workers // _PIXELS_WORTH_A_PROCESS
        fitting = machine.memory() // 4 // ranks // (SLOTS * self._batch_bytes)
        return min(max(machine.cores() // ranks, 1), worthwhile, fitting, _MOST_BY_DEFAULT)
