"""Drawing every class equally often.

How many draws a class has in each group is fixed, so every epoch has the same steps. Only the images change.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.reader.epochs.randomness import turns
from beam_pipeline.reader.request import Groups
from beam_pipeline.reader.storage.files import Files


@dataclass(frozen=True)
class ClassQuotas:
    """Of one group. Classes count from 1 here, and 0 stands for unlabelled."""

    classes: NDArray[np.int32]  # of each image
    by_class: NDArray[np.int64]  # draws in an epoch

    def draws(self, random: np.random.RandomState) -> NDArray[np.int64]:
        """As `EpochStep.draws`, class by class. No image is drawn again before all others of its class have been."""
        count = len(self.classes)
        keys = self.classes.astype(np.int64) * count + random.permutation(count)
        by_class = np.argsort(keys)
        sizes = np.bincount(self.classes, minlength=len(self.by_class))
        classes, numbers = turns(self.by_class)
        repeats, places = np.divmod(numbers, sizes[classes])
        return np.asarray(by_class[(np.cumsum(sizes) - sizes)[classes] + places] + repeats * count)


def quotas_of(classes: Sequence[NDArray[np.int32]]) -> list[ClassQuotas]:
    """Takes each group's `ClassQuotas.classes`. Unlabelled images are drawn once, and an epoch keeps its length.

    A class's draws are divided among the groups as its images are, but with one at least wherever it has any:
    those images would otherwise be left out of every epoch.
    """
    width = max(int(group.max()) for group in classes) + 1
    images = np.stack([np.bincount(group, minlength=width) for group in classes])  # [group, class]
    labelled, present = images[:, 1:], images[:, 1:].any(0)
    least = np.minimum(labelled, 1)
    each = max(round(labelled.sum() / present.sum()), least.sum(0).max())
    spare = (each - least.sum(0)) * present
    wishes = np.cumsum(np.maximum(each * labelled / np.maximum(labelled.sum(0), 1) - 1, 0), 0)
    running = np.rint(wishes / np.maximum(wishes[-1], 1e-9) * spare).astype(np.int64)  # its last row is `spare`
    quotas = np.column_stack([images[:, 0], least + np.diff(running, axis=0, prepend=0)])
    return list(map(ClassQuotas, classes, quotas))


def read_quotas(files: Files, manifest: Manifest, groups: Groups) -> list[ClassQuotas]:
    from beam_pipeline.reader.selection.rows import TableRows  # it needs pyarrow

    ids = TableRows(files, manifest).labels(shards := groups.all_shards)
    if ids.max() < 0:
        raise UsageError(f"balance=True draws classes equally often, but the split {shards[0].split!r} has no labels.")
    return quotas_of(np.split(ids + 1, np.cumsum(groups.counts)[:-1]))


def counts_of(groups: Groups, quotas: Sequence[ClassQuotas] | None) -> tuple[int, ...]:
    """The images that an epoch takes from each group."""
    return tuple(int(group.by_class.sum()) for group in quotas) if quotas else groups.counts
