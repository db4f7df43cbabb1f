"""Random orders that follow from a key, so that all workers, and a resumed run, have the same."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.text import stable_hash


def random_of(key: str) -> np.random.RandomState:
    """Unlike a Generator's, its numbers are the same in every release of numpy, which a resumed run relies on."""
    return np.random.RandomState(divmod(stable_hash(key), 2**32))


def turns(counts: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each position `i` as often as `counts[i]` says, and beside it the numbers from 0 to that count."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def spread(counts: NDArray[Any], random: np.random.RandomState) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """As `turns`, but each position's are spread evenly from first to last."""
    owners, numbers = turns(counts)
    order = np.argsort((numbers + random.random_sample(len(owners))) / counts[owners], kind="stable")
    return owners[order], numbers[order]
