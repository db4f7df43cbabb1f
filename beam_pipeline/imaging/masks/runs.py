"""A mask as runs of equal pixels. There are few, so work on them is much faster than on the pixels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Runs(NamedTuple):
    keys: NDArray[Any]  # those that the mask has, in order
    which: NDArray[np.intp]  # for each run, a position among the keys
    starts: NDArray[np.intp]
    lengths: NDArray[np.intp]

    @classmethod
    def of(cls, pixels: NDArray[Any]) -> "Runs":
        """Row by row."""
        line = pixels.ravel()
        starts = np.concatenate([[0], np.flatnonzero(line[1:] != line[:-1]) + 1])
        keys, which = np.unique(line[starts], return_inverse=True)
        return cls(keys, which, starts, np.diff(starts, append=line.size))

    def pixel_counts(self) -> NDArray[np.int64]:
        """For each key."""
        return np.bincount(self.which, self.lengths).astype(np.int64)
