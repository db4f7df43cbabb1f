"""The order of a stream, where a request is worth making only for many records that lie together.

Each bucket's shards are cut into ranges, and the ranges are lined up at random. A worker takes its stretch of that
line, and shuffles all that it reads for some steps in a row. Those steps are a window, of about `shuffle_bytes`.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.format.manifest import Shard
from beam_pipeline.reader.epochs.randomness import spread, turns
from beam_pipeline.reader.schedule import Schedule
from beam_pipeline.reader.selection.chosen import record_bytes, turn_starts
from beam_pipeline.reader.storage.read_ahead import RANGE_BYTES

_LEAST_RANGES = 8  # of each bucket in a window. More would mix separate builds better, and cost requests


def window_steps(groups: Sequence[Sequence[Shard]], schedule: Schedule, shuffle_bytes: int) -> int:
    epoch_bytes = sum(_mean_bytes(shards) * count for shards, count in zip(groups, schedule.counts, strict=True))
    return max(1, int(shuffle_bytes * schedule.num_workers * schedule.epoch_steps / max(1, epoch_bytes)))


def range_length(shards: Sequence[Shard], schedule: Schedule, group: int, window: int) -> int:
    """In records."""
    steps = max(1, schedule.steps[group] * min(1, window / max(1, schedule.epoch_steps)))
    in_window = min(steps * schedule.sizes[group], schedule.counts[group] / schedule.num_workers)
    return max(1, int(min(RANGE_BYTES / _mean_bytes(shards), in_window / _LEAST_RANGES)))


def lined_up(
    draws: NDArray[np.int64] | None, shards: Sequence[Shard], length: int, random: np.random.RandomState
) -> NDArray[np.int64]:
    """Takes `EpochStep.draws` of these shards' group, or None for each image once. Gives them range by range.

    The ranges of each build are spread evenly, so that a class which came later lasts through the whole epoch. So are
    an image's repeats, which are in ranges of their own.
    """
    firsts = np.cumsum([0, *(shard.count for shard in shards)])
    cuts = np.concatenate([first + turn_starts(shard) for first, shard in zip(firsts, shards, strict=False)])
    if draws is None:
        bounds = np.append(cuts, total := firsts[-1])
    else:  # the same cuts, in each lap that the draws make through the group
        laps, positions = np.divmod(draws := np.sort(draws), firsts[-1])
        starts = np.flatnonzero(np.diff(laps * len(cuts) + np.searchsorted(cuts, positions, "right"), prepend=0))
        bounds, cuts = np.append(starts, total := len(draws)), positions[starts]

    part, number = turns(-(-np.diff(bounds) // length))
    starts = bounds[part] + number * length
    lengths = np.minimum(bounds[part + 1] - starts, length)
    since = np.array([shard.since for shard in shards])[np.searchsorted(firsts, cuts, "right") - 1]
    order = _spread_by(since[part], random)
    starts, lengths = starts[order], lengths[order]

    line = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    line += np.arange(total)
    return line if draws is None else draws[line]


def _spread_by(builds: NDArray[np.int64], random: np.random.RandomState) -> NDArray[np.int64]:
    shuffled = random.permutation(len(builds))
    by_build, counts = shuffled[np.argsort(builds[shuffled], kind="stable")], np.bincount(builds)
    owners, numbers = spread(counts, random)
    return np.asarray(by_build[(np.cumsum(counts) - counts)[owners] + numbers])


def _mean_bytes(shards: Sequence[Shard]) -> float:
    return sum(record_bytes(shard) * shard.count for shard in shards) / sum(shard.count for shard in shards)
