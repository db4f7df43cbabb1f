"""What `ImageDataset.loader` returns: passes over a split, which can be resumed."""

import contextlib
from collections.abc import Generator, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.reader.epochs.balance import counts_of, read_quotas
from beam_pipeline.reader.epochs.planner import Handover, PassPlanner, Position
from beam_pipeline.reader.loader.assembling import Assembler
from beam_pipeline.reader.loader.augmenting import Augmenter
from beam_pipeline.reader.loader.passes import CELLS, Passes
from beam_pipeline.reader.loader.reading import Batch
from beam_pipeline.reader.loader.source import BatchSource
from beam_pipeline.reader.loader.states import States
from beam_pipeline.reader.request import BatchRequest, Keywords
from beam_pipeline.reader.storage.files import Files

# Of a dataset's shuffled loaders with no epoch given, the latest for each split, number of workers and worker.
Latest = dict[tuple[str, int, int], Passes]


class Options(NamedTuple):
    """The keywords that `batches` lacks, or takes in another sense."""

    balance: bool
    processes: int | None
    device: Any
    decode_on_device: bool


class Loader:
    """docs/loader.md describes every member."""

    def __init__(self, files: Files, manifest: Manifest, given: Keywords, options: Options, latest: Latest) -> None:
        groups = given.groups(manifest)
        if options.balance and given.class_weight == "balanced":
            raise UsageError("balance=True and class_weight='balanced' each even the classes out. Give only one.")
        quotas = read_quotas(files, manifest, groups) if options.balance else None
        self._request = request = BatchRequest(manifest, given, groups, counts_of(groups, quotas))
        if request.start_step:
            request.check_epoch_is_known()
        self._planner = planner = PassPlanner(request, quotas, files.is_streamed)
        self._states = States(planner, options.balance, given.batch_pixels)
        self._source = BatchSource(files, planner, self._assembler(files, options), options.processes)
        with files.noticing_pruning(manifest.version):
            files.provide_shards(groups.all_shards)

        key, is_fixed = (request.split, request.schedule.num_workers, request.worker), not request.reshuffles_each_pass
        series = 0
        if request.reshuffles_each_pass and key in latest:
            # Among several workers, one may have made a loader just to look at it.
            series = latest[key].series + max(latest[key].count, request.schedule.num_workers == 1)
        self._passes = Passes(self._cells(), Position(request.epoch or 0, 0, series), is_fixed, request.epochs)
        if request.reshuffles_each_pass:
            latest[key] = self._passes
        self._reached: tuple[Position, Handover | None] | None = None  # by the latest pass

    def __len__(self) -> int:
        return self._request.pass_steps - self._start(self._passes.upcoming._replace(step=0)).step

    def __iter__(self) -> Iterator[Any]:
        """A pass begins as its first batch is asked for, so a `set_epoch` may come after `iter`."""
        self._follow_trainer()
        self._reached = start, handover = self._begun(self._passes.upcoming)
        request, end = self._request, self._planner.pass_steps(handover)
        # A look at the first batch must not use up a resumed position, nor set one worker an epoch ahead of the rest.
        if is_counted := not start.step and request.schedule.num_workers == 1:
            self._passes.count_one()
        with contextlib.closing(self._batches(start, handover)) as batches:
            for done, batch in enumerate(map(self._finished, batches), 1):
                if not is_counted and (done > 1 or start.step + done == end):
                    self._passes.count_one()
                    is_counted = True
                self._reached = start._replace(step=start.step + done), handover
                yield batch
        if not is_counted:  # it was resumed at its very end
            self._passes.count_one()
        self._reached = self._passes.upcoming._replace(epoch=start.epoch + request.epochs, step=0), None

    def set_epoch(self, epoch: int) -> None:
        """Every pass from now on reads that epoch. One that `load_state_dict` has put within it goes on from there."""
        self._passes.fix(self._request.checked_epoch(epoch))
        self._reached = None

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was given out, in plain values. It is the same on every worker."""
        return self._states.saved(*(self._reached or self._begun(self._passes.upcoming)))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass starts at that position, and has the images that no rank has had."""
        position, handover = self._states.loaded(state)
        self._passes.hand_over(handover)
        self._passes.go_to(position)
        self._reached = None

    def _begun(self, position: Position) -> tuple[Position, Handover | None]:
        """Of a pass from that position. A handover holds for the resumed pass alone."""
        return self._start(position), self._passes.handover_at(position)

    def _start(self, position: Position) -> Position:
        """`start_step` holds for the epoch that it was given with."""
        if position.step or position.epoch != (self._request.epoch or 0):
            return position
        return position._replace(step=self._request.start_step)

    def _finished(self, batch: Batch) -> Any:
        if by_label := self._request.weights_by_label:
            batch["weight"] *= np.array([by_label[label + 1] for label in batch["label"].tolist()], np.float32)
        return self._request.arranged(self._converted(batch))

    # A framework replaces these.

    def _assembler(self, files: Files, options: Options) -> Assembler:
        if options.device is not None or options.decode_on_device:
            raise UsageError(
                "device= and decode_on_device= need framework='torch'. For JAX, use jax.device_put(batch)."
            )
        return Assembler.of(files, self._request, Augmenter)

    def _follow_trainer(self) -> None:
        pass

    def _cells(self) -> Any:
        return np.zeros(CELLS, np.int64)

    def _batches(self, start: Position, handover: Handover | None) -> Generator[Batch, None, None]:
        return self._source.batches(start, handover)

    def _converted(self, batch: Batch) -> Batch:
        if self._request.mask:
            batch["mask"] = mask = np.zeros(batch["image"].shape[:3], bool)
            for plane, (height, width) in zip(mask, batch["size"].tolist(), strict=True):
                plane[:height, :width] = True
        return batch
