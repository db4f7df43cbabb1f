"""The steps of a pass, also of one that other workers began."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.reader.epochs import ranges
from beam_pipeline.reader.epochs.balance import ClassQuotas
from beam_pipeline.reader.epochs.epoch import Epoch, EpochStep
from beam_pipeline.reader.epochs.randomness import random_of
from beam_pipeline.reader.request import BatchRequest
from beam_pipeline.reader.schedule import Schedule


class Position(NamedTuple):
    epoch: int  # the first of the pass
    step: int
    series: int  # sets apart the orders of loaders that were made one after another, with no epoch given

    def key(self, seed: int, lap: int = 0) -> str:
        """All that an epoch's order and its images' seeds follow from, besides the dataset. `lap` counts the epochs."""
        return f"{seed}/{self.series}/{self.epoch + lap}"


class Dealing(NamedTuple):
    """What may differ when a run is resumed."""

    workers: int
    sizes: tuple[int, ...]  # of each worker's batches, by group
    shuffle_bytes: int | None  # of a stream


Leg = tuple[Dealing, int]  # with the number of steps that were dealt so


class Handover(NamedTuple):
    """Where a pass was resumed with another dealing. The images that its epoch had left were then dealt anew."""

    position: Position
    lap: int  # which of the pass's epochs that is
    legs: tuple[Leg, ...]  # that the epoch had been through
    steps: int  # that were then left of it

    def to_json(self) -> list[Any]:
        legs = [[[it.workers, list(it.sizes), it.shuffle_bytes], steps] for it, steps in self.legs]
        return [list(self.position), self.lap, legs, self.steps]

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Handover":
        position, lap, legs, steps = stored
        legs = tuple((Dealing(workers, tuple(sizes), window), done) for (workers, sizes, window), done in legs)
        return cls(Position(*position), lap, legs, steps)

    def holds_at(self, position: Position) -> bool:
        return position._replace(step=self.position.step) == self.position and position.step >= self.position.step


class PlannedStep(NamedTuple):
    step: EpochStep
    lap: int  # which of the pass's epochs it is in
    key: str  # of that epoch
    window: int  # in that epoch. A stream fetches the records of a window together


class PassPlanner:
    def __init__(self, request: BatchRequest, quotas: Sequence[ClassQuotas] | None, is_streamed: bool) -> None:
        self.request, self._quotas, schedule = request, quotas, request.schedule
        self.dealing = Dealing(schedule.num_workers, schedule.sizes, request.shuffle_bytes if is_streamed else None)

    def steps(self, start: Position, handover: Handover | None = None, stride: int = 1) -> Iterator[PlannedStep]:
        """This worker's, from `start` to the end of the pass."""
        request, planned = self.request, None
        for number in range(start.step, self.pass_steps(handover), stride):
            lap, legs, step = _located(number, handover, request.steps)
            if (key := start.key(request.seed, lap)) != planned:
                epoch, planned = self.epoch(key, legs), key
            yield PlannedStep(epoch.step(step, request.worker), lap, key, step // (epoch.window or 1))

    def pass_steps(self, handover: Handover | None, dealing: Dealing | None = None) -> int:
        each, epochs = self._schedule(dealing or self.dealing).epoch_steps, self.request.epochs
        if not handover:
            return each * epochs
        return handover.position.step + handover.steps + each * max(0, epochs - handover.lap - 1)

    def epoch(self, key: str, legs: Sequence[Leg] = ()) -> Epoch:
        """What is left of an epoch after those legs."""
        left = None
        for number, (dealing, steps) in enumerate(legs):
            left = self._dealt(key + "/rest" * number, dealing, left).unseen(steps)
        return self._dealt(key + "/rest" * len(legs), self.dealing, left)

    def taken_over(self, position: Position, dealing: Dealing, handover: Handover | None) -> Handover | None:
        """For going on from where a pass with that dealing, and perhaps that earlier handover, has stopped."""
        if not position.step or self._has_same_steps(dealing):
            return handover
        lap, legs, step = _located(position.step, handover, self._schedule(dealing).epoch_steps)
        legs += ((dealing, step),) * bool(step)
        is_over = lap >= self.request.epochs
        steps = 0 if is_over else self.epoch(position.key(self.request.seed, lap), legs).schedule.epoch_steps
        return Handover(position, lap, legs, steps)

    def _has_same_steps(self, other: Dealing) -> bool:
        if not self.request.shuffle or other.shuffle_bytes or self.dealing.shuffle_bytes:
            return other == self.dealing
        return [size * other.workers for size in other.sizes] == [
            it * self.dealing.workers for it in self.dealing.sizes
        ]

    def _schedule(self, dealing: Dealing, left: Sequence[NDArray[np.int64]] | None = None) -> Schedule:
        whole = dataclasses.replace(self.request.schedule, batch_size=dealing.sizes, num_workers=dealing.workers)
        return whole if left is None else dataclasses.replace(whole, counts=tuple(map(len, left)), is_rest=True)

    def _dealt(self, key: str, dealing: Dealing, left: Sequence[NDArray[np.int64]] | None) -> Epoch:
        """`left` has each group's draws, if the epoch has begun."""
        request, schedule, lines = self.request, self._schedule(dealing, left), []
        order = f"{request.manifest.version}/{key}" if request.shuffle else None
        window = dealing.shuffle_bytes and ranges.window_steps(request.groups.shards, schedule, dealing.shuffle_bytes)
        for group, (shards, count) in enumerate(zip(request.groups.shards, schedule.counts, strict=True)):
            random, draws = random_of(f"{order}/{group}"), None if left is None else left[group]  # None: each once
            if self._quotas and draws is None:
                draws = self._quotas[group].draws(random)
            if not request.shuffle and not self._quotas:
                lines.append(np.arange(count) if draws is None else draws)
            elif window:
                lines.append(
                    ranges.lined_up(draws, shards, ranges.range_length(shards, schedule, group, window), random)
                )
            else:
                lines.append(random.permutation(count if draws is None else draws))
        return Epoch(schedule, lines, order, window or 0)


def _located(number: int, handover: Handover | None, epoch_steps: int) -> tuple[int, tuple[Leg, ...], int]:
    """For a step of a pass: which of its epochs that is in, the legs before it, and its number after those."""
    if not handover:
        return number // epoch_steps, (), number % epoch_steps
    if (number := number - handover.position.step) < handover.steps:
        return handover.lap, handover.legs, number
    laps, step = divmod(number - handover.steps, epoch_steps)
    return handover.lap + 1 + laps, (), step
