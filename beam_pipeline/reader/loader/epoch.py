"""An epoch as a value: which images each worker takes at each step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.reader.loader.balance import ClassQuotas
from beam_pipeline.reader.request import BatchRequest
from beam_pipeline.reader.schedule import Schedule
from beam_pipeline.text import stable_hash


class EpochStep(NamedTuple):
    group: int
    # For each row, the image's position in the group. Each further draw of one image adds the group's count.
    draws: NDArray[np.int64]
    real: int  # the rows after these are filler


class Epoch:
    """All workers line each group's images up in the same order, and each takes its stretch of that line."""

    def __init__(self, schedule: Schedule, key: str | None, quotas: Sequence[ClassQuotas] | None) -> None:
        """The order follows from `key`. With None, a group's images come as they are stored."""
        self._schedule, self._lines = schedule, []
        for group, count in enumerate(schedule.counts):
            random = _random(f"{key}/{group}")
            line = quotas[group].draws(random) if quotas else random.permutation(count) if key else np.arange(count)
            self._lines.append(line)
        self._groups, self._turns = _mixed(np.array(schedule.steps), _random(f"{key}/steps"))

    @classmethod
    def of(cls, request: BatchRequest, quotas: Sequence[ClassQuotas] | None, key: str) -> "Epoch":
        """`key` is what `epoch_key` gives."""
        return cls(request.schedule, f"{request.manifest.version}/{key}" if request.shuffle else None, quotas)

    def step(self, number: int, worker: int) -> EpochStep:
        schedule = self._schedule
        if number >= len(self._groups):
            group, position, is_real = schedule.leftovers(worker)[number - len(self._groups)]
            return EpochStep(group, self._lines[group][[position]], int(is_real))
        group = int(self._groups[number])
        (start, stop), size = schedule.share(group, worker), schedule.sizes[group]
        line = self._lines[group][start : max(stop, start + 1)]  # with no image, it still needs a filler
        done = int(self._turns[number]) * size
        real = min(size, stop - start - done)
        draws = line[done : done + real] if real else line[-size:]
        # Filler rows repeat real ones, so that batch normalization sees nothing unnatural.
        return EpochStep(group, np.resize(draws, min(size, schedule.rows[group] - done)), real)


def epoch_key(seed: int, series: int, epoch: int) -> str:
    """All that an epoch's order and its images' seeds follow from, besides the dataset."""
    return f"{seed}/{series}/{epoch}"


def _random(key: str) -> np.random.RandomState:
    """Unlike a Generator's, its numbers are the same in every release of numpy, which a resumed run relies on."""
    return np.random.RandomState(divmod(stable_hash(key), 2**32))


def _mixed(steps: NDArray[np.int64], random: np.random.RandomState) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each step's group, and its number in that group. A group's steps are spread evenly from first to last."""
    groups = np.repeat(np.arange(len(steps)), steps)
    turns = np.arange(len(groups)) - (np.cumsum(steps) - steps)[groups]
    order = np.argsort((turns + random.random_sample(len(groups))) / steps[groups], kind="stable")
    return groups[order], turns[order]
