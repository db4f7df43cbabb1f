"""An epoch as a value: which images each worker takes at each step."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.reader.epochs.randomness import random_of, spread
from beam_pipeline.reader.schedule import Schedule


class EpochStep(NamedTuple):
    group: int
    # For each row, the image's position in the group. Each further draw of one image adds the group's count.
    draws: NDArray[np.int64]
    real: int  # the rows after these are filler


class Epoch:
    """All workers have each group's images lined up in the same order.

    Of a line that is fully shuffled, each step takes the next images and the workers divide those. So a step has the
    same images on any number of workers. Of any other line each worker takes a stretch, which lies together on disk.
    """

    def __init__(
        self, schedule: Schedule, lines: Sequence[NDArray[np.int64]], key: str | None, window: int = 0
    ) -> None:
        """With a `key` the epoch is shuffled: as its lines are, or else within each `window` of that many steps."""
        self.schedule, self.window, self._lines, self._key = schedule, window, lines, key
        self._groups, self._turns = spread(np.array(schedule.steps), random_of(f"{key}/steps"))
        self._window_key = -1, -1  # the first step and the worker of the window that was last asked for
        self._window_by_group: dict[int, tuple[int, NDArray[np.int64]]] = {}

    def step(self, number: int, worker: int) -> EpochStep:
        schedule, (group, places) = self.schedule, self._real_places(number, worker)
        line = self._lines[group]
        if number >= len(self._groups):
            return EpochStep(
                group, line[[schedule.leftovers(worker)[number - len(self._groups)].position]], len(places)
            )
        (start, stop), size = schedule.share(group, worker), schedule.sizes[group]
        draws = line[places] if len(places) else line[start : max(stop, start + 1)][-size:]
        # Filler rows repeat real ones, so that batch normalization sees nothing unnatural.
        return EpochStep(
            group, np.resize(draws, min(size, schedule.rows[group] - self._turns[number] * size)), len(places)
        )

    def unseen(self, steps: int) -> list[NDArray[np.int64]]:
        """The draws of each group that no worker has had after that many steps, sorted."""
        schedule, workers = self.schedule, range(self.schedule.num_workers)
        whole = min(steps - steps % (self.window or 1), len(self._groups))  # steps that have used up their windows
        is_seen = [np.zeros(len(line), bool) for line in self._lines]
        for group, turns in enumerate(np.bincount(self._groups[:whole]).tolist()):
            done = turns * schedule.sizes[group]
            if self._divides_each_step:
                is_seen[group][: done * len(workers)] = True
            else:
                for start, stop in (schedule.share(group, worker) for worker in workers):
                    is_seen[group][start : min(start + done, stop)] = True
        for worker, number in itertools.product(workers, range(whole, steps)):
            group, places = self._real_places(number, worker)
            is_seen[group][places] = True
        return [np.sort(line[~seen]) for line, seen in zip(self._lines, is_seen, strict=True)]

    @property
    def _divides_each_step(self) -> bool:
        return self._key is not None and not self.window

    def _real_places(self, number: int, worker: int) -> tuple[int, NDArray[np.int64]]:
        """The step's group, and where in its line the worker's rows are, other than filler."""
        schedule, workers = self.schedule, self.schedule.num_workers
        if number >= len(self._groups):
            group, position, is_real = schedule.leftovers(worker)[number - len(self._groups)]
            return group, np.arange(position, position + is_real)
        group = int(self._groups[number])
        size = schedule.sizes[group]
        done = int(self._turns[number]) * size
        if self._divides_each_step:
            count = min(size * workers, schedule.counts[group] - done * workers)
            return group, done * workers + np.arange(worker * count // workers, (worker + 1) * count // workers)
        start, stop = schedule.share(group, worker)
        if self._key is None:
            return group, np.arange(start + done, min(start + done + size, stop))
        before, places = self._window_places(number - number % self.window, worker, group)
        return group, places[done - before : done - before + size]

    def _window_places(self, first: int, worker: int, group: int) -> tuple[int, NDArray[np.int64]]:
        """Of the window that begins at step `first`: the worker's rows of the group before it, and those in it."""
        if self._window_key != (first, worker):
            self._window_key, self._window_by_group = (first, worker), {}
        if group not in self._window_by_group:
            (start, stop), size = self.schedule.share(group, worker), self.schedule.sizes[group]
            steps = slice(first, first + self.window)
            turns = self._turns[steps][self._groups[steps] == group]
            before = int(turns[0]) * size
            count = max(0, min(len(turns) * size, stop - start - before))
            order = random_of(f"{self._key}/{group}/{worker}/{first}").permutation(count)
            self._window_by_group[group] = before, start + before + order
        return self._window_by_group[group]
