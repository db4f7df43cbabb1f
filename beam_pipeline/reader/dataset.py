"""A published version, and its batches. A member loads TensorFlow or PyTorch only as it is called."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader.arguments import checked_size, positive_number, switch, whole_number
from beam_pipeline.reader.augment_rules import Augment
from beam_pipeline.reader.epochs.balance import counts_of, read_quotas
from beam_pipeline.reader.request import BatchRequest, Keywords, shards_of
from beam_pipeline.reader.storage.cache import CachedFiles
from beam_pipeline.reader.storage.fetched import cache_folder
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.reader.storage.range_cache import RangeCache
from beam_pipeline.reader.storage.streamed import StreamedFiles
from beam_pipeline.reader.supervision import Target
from beam_pipeline.reader.to_source import to_source
from beam_pipeline.reader.weights import ClassWeight

if TYPE_CHECKING:
    import pyarrow
    import pyarrow.compute
    import tensorflow as tf

    from beam_pipeline.reader.examples.sequence import Examples
    from beam_pipeline.reader.loader.loader import Latest, Loader
    from beam_pipeline.reader.selection.folds import Foldable
    from beam_pipeline.reader.selection.rows import TableRows


def open_dataset(
    path: str | os.PathLike[str],
    version: int | None = None,
    *,
    cache: str | os.PathLike[str] | None = None,
    cache_mb: float | None = None,
) -> ImageDataset:
    """Opens the current version of a dataset, or a given one. Later builds do not affect it.

    An object store is streamed. `cache` is a local folder for a whole copy, or with `cache_mb` for as much as fits.
    """
    files = _files_at(_location("path", path), None if cache is None else _location("cache", cache), cache_mb)
    return ImageDataset(files, files.manifest(None if version is None else whole_number("version", version, 1)), {})


def _location(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"{name} must name a folder; found {value!r}.")
    return os.fsdecode(value)


def _files_at(root: str, cache: str | None, cache_mb: float | None) -> Files:
    if cache is None:
        if cache_mb is not None:
            raise UsageError("cache_mb bounds the folder that cache= names. Give both, or neither to keep nothing.")
        return StreamedFiles(root, None) if "://" in root else Files(os.path.abspath(os.path.expanduser(root)))
    if cache_mb is None:
        return CachedFiles(root, cache_folder(cache))
    return StreamedFiles(root, RangeCache(cache_folder(cache), round(positive_number("cache_mb", cache_mb) * 1e6)))


class ImageDataset:
    """Made by `open_dataset`, `select` and `folds`. docs/training.md describes every member."""

    def __init__(self, files: Files, manifest: Manifest, latest: Latest) -> None:
        """A selection shares `latest` with its dataset, so that one which is made anew for each pass is reshuffled."""
        self._files, self._manifest, self._latest = files, manifest, latest
        self._foldable: dict[str, Foldable] = {}  # by split
        self.version: int = manifest.version
        self.splits: list[str] = manifest.splits
        self.classes: list[str] = list(manifest.classes)
        self.tags: list[str] = list(manifest.tags)
        self.values: list[str] = list(manifest.values)
        self.object_classes: list[str] = list(manifest.object_classes)
        self.max_boxes: int = max(manifest.most_boxes.values(), default=0)
        self.mask_classes: list[str] = list(manifest.mask_classes)
        self.mask_values: list[int] = list(manifest.mask_values)
        self.buckets: list[tuple[int, int]] = list(manifest.buckets)
        self.mean: list[float] = list(manifest.mean)
        self.std: list[float] = list(manifest.std)

    def __repr__(self) -> str:
        counts = ", ".join(f"{split}: {self.count(split):,}" for split in self.splits)
        return f"<ImageDataset {self._files.location!r} version {self.version}, {len(self.classes)} classes, {counts}>"

    def count(self, split: str, bucket: int | None = None) -> int:
        return sum(shard.count for shard in shards_of(self._manifest, split, bucket))

    def class_counts(self, split: str = "train") -> list[int]:
        """The images of each class, in the order of `classes`."""
        shards_of(self._manifest, split)
        return list(self._manifest.class_counts[split])

    def category_ids(self, split: str = "train") -> list[int | None]:
        """The id that the split's COCO or YOLO file has for each of `object_classes`, or None."""
        shards_of(self._manifest, split)
        return list(self._manifest.category_ids.get(split, ()))

    def table(self, split: str | None = None, *, columns: Sequence[str] | None = None) -> pyarrow.Table:
        """The files table's row for each image. docs/format.md has the columns."""
        shards = self._manifest.shards if split is None else shards_of(self._manifest, split)
        return self._rows().table(shards, columns)

    def select(self, rows: pyarrow.compute.Expression | Iterable[str | bytes | os.PathLike[str]]) -> ImageDataset:
        """A dataset of the rows of `table()` that fit an expression, or of these paths, as often as each is listed."""
        from beam_pipeline.reader.selection.choosing import select

        return ImageDataset(self._files, select(self._rows(), rows), self._latest)

    def folds(self, k: int, split: str = "train", seed: int = 0) -> list[ImageDataset]:
        """`k` datasets, each with another part of the split as `val` and the rest as `train`."""
        from beam_pipeline.reader.selection.folds import foldable, folds

        k, seed = whole_number("k", k, 2), whole_number("seed", seed, -(2**64), 2**64)
        if split not in self._foldable:
            self._foldable[split] = foldable(self._rows(), split)
        manifests = folds(self._rows(), self._foldable[split], k, seed)
        return [ImageDataset(self._files, manifest, self._latest) for manifest in manifests]

    def steps(
        self,
        split: str,
        batch_size: int | None = None,
        *,
        batch_pixels: int | None = None,
        shuffle: bool | None = None,
        remainder: str = "short",
        num_workers: int = 1,
        bucket: int | None = None,
        ragged: bool = False,
        output_size: Shape | None = None,
        balance: bool = False,
    ) -> int:
        """The number of batches in one epoch, which is the same for every worker."""
        given = Keywords.among(locals())
        groups = given.groups(self._manifest)
        quotas = read_quotas(self._files, self._manifest, groups) if switch("balance", balance) else None
        return given.schedule(groups, counts_of(groups, quotas)).epoch_steps

    def batches(
        self,
        split: str = "train",
        batch_size: int | None = None,
        *,
        batch_pixels: int | None = None,
        shuffle: bool | None = None,
        epoch: int | None = None,
        seed: int = 0,
        epochs: int = 1,
        start_step: int = 0,
        remainder: str = "short",
        num_workers: int | None = None,
        worker_index: int | None = None,
        bucket: int | None = None,
        normalize: bool = True,
        ragged: bool = False,
        output_size: Shape | None = None,
        augment: Augment | None = None,
        mask: bool = False,
        as_supervised: bool = False,
        target: Target | None = None,
        class_weight: ClassWeight | None = None,
        max_boxes: int | None = None,
        device: str | None = None,
        shuffle_bytes: int = 64 << 20,
    ) -> tf.data.Dataset:
        """Every image of the split exactly once an epoch; by default in batches of 32, each of one bucket."""
        return self._batches(Keywords.among(locals()), device=device)

    def loader(
        self,
        split: str = "train",
        batch_size: int | None = None,
        *,
        batch_pixels: int | None = None,
        shuffle: bool | None = None,
        epoch: int | None = None,
        seed: int = 0,
        epochs: int = 1,
        start_step: int = 0,
        remainder: str = "short",
        num_workers: int | None = None,
        worker_index: int | None = None,
        bucket: int | None = None,
        normalize: bool = True,
        ragged: bool = False,
        output_size: Shape | None = None,
        augment: Augment | None = None,
        mask: bool = False,
        as_supervised: bool = False,
        target: Target | None = None,
        class_weight: ClassWeight | None = None,
        max_boxes: int | None = None,
        device: Any = None,
        shuffle_bytes: int = 64 << 20,
        framework: Literal["numpy", "torch"] = "numpy",
        balance: bool = False,
        processes: int | None = None,
        decode_on_device: bool = False,
    ) -> Loader:
        """As `batches`, but numpy arrays or PyTorch tensors, and without TensorFlow. docs/loader.md has the rest."""
        from beam_pipeline.reader.loader.loader import Loader, Options

        given = Keywords.among(locals())
        options = Options(switch("balance", balance), processes, device, switch("decode_on_device", decode_on_device))
        if framework == "numpy":
            return Loader(self._files, self._manifest, given, options, self._latest)
        if framework != "torch":
            raise UsageError(f"framework must be 'numpy', which JAX takes too, or 'torch'; found {framework!r}.")
        from beam_pipeline.reader.loader.pytorch import TorchLoader

        return TorchLoader(self._files, self._manifest, given, options, self._latest)

    def examples(self, split: str = "train", transform: Augment | None = None) -> Examples:
        """The split's images one by one, for any DataLoader, sampler or trainer. docs/examples.md has the rest."""
        from beam_pipeline.reader.examples.sequence import Examples

        if "torch" in sys.modules:  # it is not loaded for this alone, since TensorFlow may be in the process
            from beam_pipeline.reader.examples.pytorch import TorchExamples

            return TorchExamples(self._files, self._manifest, split, transform)
        return Examples(self._files, self._manifest, split, transform)

    def distribute(
        self, strategy: tf.distribute.Strategy, split: str, global_batch_size: int | None = None, **options: Any
    ) -> Any:
        """Batches for all replicas: one shape at each step, no empty batch. Takes `batches`' keywords."""
        from beam_pipeline.reader.tfdata.distributing import distribute

        return distribute(self._batches, strategy, global_batch_size, options | {"split": split})

    def normalize(self, image: Any, size: Any = None, dtype: Any = "float32") -> Any:
        """The floats of a `normalize=False` batch, computed on the current device. Padding outside `size` is 0."""
        from beam_pipeline.reader.tfdata.normalizing import normalize

        return normalize(self._manifest, image, size, dtype)

    def to_source(self, boxes: Any, batch: Mapping[str, Any]) -> Any:
        """From boxes or masks in a batch's pixels to the upright source's, in numpy. Masks come back as a list."""
        return to_source(boxes, batch)

    def preprocess(
        self, encoded: bytes | tf.Tensor, pad: bool = False, *, output_size: Shape | None = None
    ) -> tf.Tensor:
        """One new image file as training saw it: float32 [h, w, C]. Any format eagerly; JPEG and PNG in a graph."""
        from beam_pipeline.reader.tfdata.serving import preprocess

        return preprocess(self._manifest, encoded, switch("pad", pad), output_size)

    def export(
        self,
        model: Any,
        path: str | os.PathLike[str],
        *,
        normalize: bool = True,
        mask: bool = False,
        output_size: Shape | Literal["auto"] | None = "auto",
        to_source: bool | Sequence[str] = False,
    ) -> None:
        """Writes a SavedModel from JPEG and PNG bytes to the model's output. The keywords are those of training."""
        from beam_pipeline.reader.tfdata import serving

        normalize, mask = switch("normalize", normalize), switch("mask", mask)
        is_auto = isinstance(output_size, str) and output_size == "auto"
        size = serving.output_size_of(model, self._manifest) if is_auto else checked_size(output_size)
        serving.export(model, path, serving.Inputs(self._manifest, True, normalize, size), mask, to_source)

    def _batches(self, given: Keywords, replicas: int | None = None, device: str | None = None) -> tf.data.Dataset:
        from beam_pipeline.reader.tfdata.batches import batches

        groups = given.groups(self._manifest)
        return batches(self._files, BatchRequest(self._manifest, given, groups, groups.counts, replicas), device)

    def _rows(self) -> TableRows:
        from beam_pipeline.reader.selection.rows import TableRows  # it needs pyarrow

        return TableRows(self._files, self._manifest)
