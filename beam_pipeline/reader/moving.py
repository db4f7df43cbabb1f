"""How boxes, points and masks move with an image's pixels. It is written once, for numpy and for TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from beam_pipeline.reader.keys import WINDOW, BatchKeys
from beam_pipeline.targets.batch_keys import PerObject
from beam_pipeline.targets.boxes import LEAST_SIDE

# One image's boxes, their labels, its masks and its window, by their keys in a batch and without padding.
SpatialTargets = dict[str, Any]


@dataclass(frozen=True)
class Arrays:
    """The operations whose names differ between the two libraries."""

    floats: Callable[[Any], Any]  # to float32
    range: Callable[[Any], Any]
    take: Callable[..., Any]  # values, positions, axis=
    where_true: Callable[[Any, Any], Any]  # rows, and a flag for each
    clip: Callable[[Any, Any, Any], Any]


@dataclass(frozen=True)
class Mover:
    """A size, or a place in an image, is a height and a width."""

    keys: BatchKeys
    arrays: Arrays

    def from_record(self, key: PerObject, rows: Any, left_out: Any, size: Any) -> Any:
        rows = self.arrays.where_true(rows, ~left_out)
        return rows * self._as_xy(size, key) if key.moves_as else rows - key.first_id

    def cropped(self, targets: SpatialTargets, old_size: Any, begin: Any, window: Any, size: Any) -> SpatialTargets:
        """For an image of size `old_size`, of which a window is scaled to `size`. `begin` and `window` are arrays."""
        targets, take = dict(targets), self.arrays.take
        first, last = (take(targets[WINDOW.name], corner, axis=0) for corner in ([0, 1, 0, 1], [2, 3, 2, 3]))
        corners = self._as_xy(begin) + self._as_xy(window) * self.arrays.floats([0, 0, 1, 1])
        targets[WINDOW.name] = first + corners / self._as_xy(old_size) * (last - first)
        for key in self.keys.per_object:
            if key.moves_as:
                scale = self._as_xy(size, key) / self._as_xy(window, key)
                targets[key.name] = (targets[key.name] - self._as_xy(begin, key)) * scale
        for name in self.keys.names_of_masks:
            for axis in (0, 1):
                nearest = begin[axis] + (2 * self.arrays.range(size[axis]) + 1) * window[axis] // (2 * size[axis])
                targets[name] = take(targets[name], nearest, axis=axis - 2)
        return self.within(targets, size)

    def within(self, targets: SpatialTargets, size: Any) -> SpatialTargets:
        """Clips boxes to an image, and drops the objects that it leaves nothing of."""
        for key in self.keys.per_object:
            if key.moves_as == "boxes":
                boxes = self.arrays.clip(targets[key.name], 0.0, self._as_xy(size))
                has_extent = boxes[:, 2:] - boxes[:, :2] >= LEAST_SIDE / 2
                is_kept, targets = has_extent[:, 0] & has_extent[:, 1], targets | {key.name: boxes}
                targets |= {name: self.arrays.where_true(targets[name], is_kept) for name in self.keys.names_of_rows}
        return targets

    def _as_xy(self, size: Any, key: PerObject | None = None) -> Any:
        """x, y, x, y and so on: for a row of that key, or else for a box."""
        return self.arrays.floats(self.arrays.take(size, [1, 0] * (len(key.features) // 2 if key else 2), axis=0))
