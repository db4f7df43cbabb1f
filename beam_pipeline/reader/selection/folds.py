"""Dividing a split for cross-validation."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.imaging.looks.graphs import roots
from beam_pipeline.reader.epochs.randomness import random_of
from beam_pipeline.reader.request import shards_of
from beam_pipeline.reader.selection.choosing import SelectionBuilder
from beam_pipeline.reader.selection.rows import TableRows
from beam_pipeline.text import counted, quoted

_TIES = ("path", "group", "sha256", "look_group")  # images with one value in any of these columns stay together
_WHAT_STAYS_TOGETHER = "A group, copies and look-alikes stay in one fold"


class Foldable(NamedTuple):
    """Each array has an entry for each of a split's rows."""

    split: str
    units: NDArray[np.intp]  # the first of all the rows that must be in its fold
    labels: NDArray[np.int32]


def foldable(source: TableRows, split: str) -> Foldable:
    """Reads the table once, since a stream downloads its parts whole for any column."""
    shards = shards_of(source.manifest, split)
    rows = source.table(shards, [*_TIES, "label", "repairs"])
    pairs = [_equal_rows(rows[name]) for name in _TIES]
    if source.manifest.look_alikes is None:
        from beam_pipeline.reader.selection.look_alikes import twin_rows  # it needs Pillow

        pairs.append(twin_rows(source, shards, rows["repairs"]))
    return Foldable(split, roots(len(rows), *np.concatenate(pairs, 1)), source.labels_in(rows))


def _equal_rows(column: Any) -> NDArray[np.intp]:
    """[2, pairs]: each row whose value an earlier row has too, and the first of those."""
    values = np.asarray(pc.index_in(column, pc.unique(column).drop_null()).fill_null(-1))
    rows = np.flatnonzero(values >= 0)
    firsts = rows[np.unique(values[rows], return_index=True)[1]][values[rows]]
    return np.stack([rows, firsts])[:, rows != firsts]


def folds(source: TableRows, rows: Foldable, k: int, seed: int) -> list[Manifest]:
    split, units, labels = rows
    shards = shards_of(source.manifest, split)
    if (count := np.count_nonzero(sizes := np.bincount(units))) < k:
        raise UsageError(
            f"{k} folds need as many separate images, and {split!r} has {count:,}. {_WHAT_STAYS_TOGETHER}, and "
            "count as one. Give a lower k."
        )
    dealt = deal(units, labels + 1, k, random_of(f"{source.manifest.version}/{seed}/folds"))
    totals = np.bincount(dealt, minlength=k)
    if totals.max() > 1.5 * totals.min() + 1:
        largest = source.table(shards, ["path"])["path"][int(sizes.argmax())].as_py()
        warnings.warn(
            f"The folds have from {totals.min():,} to {totals.max():,} images in val. {_WHAT_STAYS_TOGETHER}, and that "
            f"ties {counted(int(sizes.max()), 'image')} to {quoted(largest)}.",
            stacklevel=3,
        )
    manifests = []
    for fold in range(k):
        selection = SelectionBuilder(source)
        selection.add(shards, dealt != fold, labels, "train")
        selection.add(shards, dealt == fold, labels, "val")
        manifests.append(selection.manifest())
    return manifests


def deal(units: NDArray[Any], classes: NDArray[Any], k: int, random: np.random.RandomState) -> NDArray[np.int64]:
    """The fold of each row. Classes count from 0. With `k` units or more, no fold is empty.

    Units of several rows go first, the largest first, each to the fold that most lacks its classes. The single rows of
    each class then fill the folds up to one level.
    """
    loads = np.zeros((int(classes.max()) + 1, k), np.int64)  # rows by class and fold
    totals, dealt = np.zeros(k, np.int64), np.empty(len(units), np.int64)
    class_sizes, is_single = np.bincount(classes), np.bincount(units)[units] == 1
    several = _grouped(np.flatnonzero(~is_single), units)
    for at in sorted(random.permutation(len(several)).tolist(), key=lambda at: -len(several[at])):
        own = classes[several[at]]
        fullness = (loads[own] / class_sizes[own, None]).sum(0).round(9)
        dealt[several[at]] = fold = np.lexsort((totals, fullness))[0]
        np.add.at(loads[:, fold], own, 1)
        totals[fold] += len(own)
    for rows in _grouped(random.permutation(np.flatnonzero(is_single)), classes):
        counts = _levelled(loads[classes[rows[0]]], totals, len(rows))
        dealt[rows] = np.repeat(np.arange(k), counts)
        totals += counts
    return dealt


def _grouped(rows: NDArray[Any], keys: NDArray[Any]) -> list[NDArray[Any]]:
    rows = rows[np.argsort(keys[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1) if len(rows) else []


def _levelled(loads: NDArray[np.int64], totals: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """How many of `count` each fold takes, the emptiest first. What does not divide goes to those with least in all."""
    level = ((np.cumsum(np.sort(loads)) + count) // np.arange(1, len(loads) + 1)).min()
    counts: NDArray[np.int64] = np.maximum(level - loads, 0)
    counts[np.lexsort((totals + counts, loads + counts))[: count - counts.sum()]] += 1
    return counts
