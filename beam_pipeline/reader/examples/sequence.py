"""What `ImageDataset.examples` returns."""

from __future__ import annotations

import operator
import os
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np
from PIL import Image

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.reader.arguments import switch
from beam_pipeline.reader.augment_rules import AugmentCall
from beam_pipeline.reader.epochs.balance import read_quotas
from beam_pipeline.reader.examples.items import Item, Repeat, size_of
from beam_pipeline.reader.keys import BatchKeys
from beam_pipeline.reader.loader import spatial
from beam_pipeline.reader.loader.augmenting import naming_the_image, seed_pair
from beam_pipeline.reader.loader.reading import Batch, EncodedImage, RecordReader
from beam_pipeline.reader.moving import SpatialTargets
from beam_pipeline.reader.request import Keywords
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.reader.storage.index import Index
from beam_pipeline.reader.storage.payloads import PayloadReader
from beam_pipeline.reader.storage.read_ahead import Order, records_of
from beam_pipeline.targets.label import Label
from beam_pipeline.text import quoted

if TYPE_CHECKING:
    from beam_pipeline.reader.examples.sampling import BatchSampler


class Examples(Sequence[Any]):
    """The images of one bucket lie together, so that slices in order need little padding. See docs/examples.md."""

    def __init__(self, files: Files, manifest: Manifest, split: str, transform: Callable[..., Any] | None) -> None:
        self._files, self._manifest, self._split = files, manifest, split
        self._groups = Keywords(split).groups(manifest)
        self._keys = BatchKeys.of(manifest)
        self.transform = transform
        with files.noticing_pruning(manifest.version):
            files.provide_shards(self._groups.all_shards)
        self._index = Index(files, self._groups.all_shards)
        self._reader = RecordReader(PayloadReader.of(files), manifest.overview(), self._keys)
        self._buckets = {shard.path: shard.shape for shard in self._groups.all_shards}
        self._positions: dict[str, int] = {}
        self._samplers: WeakSet[BatchSampler] = WeakSet()
        self._passes = Counter[Any]()  # of all its samplers

    @property
    def transform(self) -> Callable[..., Any] | None:
        """It may be replaced, as on torchvision's datasets."""
        return self._transform

    @transform.setter
    def transform(self, transform: Callable[..., Any] | None) -> None:
        self._call = None if transform is None else AugmentCall(transform, self._keys, "transform")
        self._transform = transform

    def __len__(self) -> int:
        return self._index.count

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return self.__getitems__(range(len(self))[position])
        return self.__getitems__([position])[0]

    def __getitems__(self, positions: Sequence[int]) -> list[Item]:
        """A DataLoader asks for a whole batch in this way, which opens each shard once."""
        numbers = np.array([self._checked(position) for position in positions], np.int64)
        with self._files.noticing_pruning(self._manifest.version):
            (records,) = records_of(self._files, [Order(self._index, self._index.addresses(numbers))])
            columns, images = self._reader.read(records)
        columns["weight"] = np.array([not isinstance(position, Repeat) for position in positions], np.float32)
        columns[Label.name] = columns[Label.name].tolist()  # Hugging Face's collators take only `int` for a class
        return [self._item(image, columns, row) for row, image in enumerate(images)]

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker needs no sampler."""
        return {name: value for name, value in vars(self).items() if name != "_samplers"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _samplers=WeakSet())

    def index(self, path: str | os.PathLike[str]) -> int:  # type: ignore[override]
        """The position of the first item with that `path`."""
        if not self._positions:
            from beam_pipeline.reader.selection.rows import TableRows  # it needs pyarrow

            found = TableRows(self._files, self._manifest).table(self._groups.all_shards, ["path"])["path"].to_pylist()
            for position, name in enumerate(found):
                self._positions.setdefault(name, position)
        if (name := str(path)) not in self._positions:
            raise UsageError(
                f"The split {self._split!r} has no image {quoted(name)}. "
                f"Paths begin below the input folder, as {quoted(next(iter(self._positions)))} does."
            )
        return self._positions[name]

    def batch_sampler(
        self,
        batch_size: int | None = None,
        *,
        batch_pixels: int | None = None,
        shuffle: bool | None = None,
        epoch: int | None = None,
        seed: int = 0,
        start_step: int = 0,
        remainder: str = "short",
        num_workers: int | None = None,
        worker_index: int | None = None,
        balance: bool = False,
    ) -> BatchSampler:
        """For a DataLoader: the batches that `loader` makes with these keywords, as lists of positions."""
        from beam_pipeline.reader.examples.sampling import BatchSampler

        given = Keywords.among(locals() | {"split": self._split})
        quotas = read_quotas(self._files, self._manifest, self._groups) if switch("balance", balance) else None
        self._samplers.add(sampler := BatchSampler(self._manifest, given, quotas, self._passes))
        return sampler

    def set_epoch(self, epoch: int) -> None:
        """Tells its samplers. Accelerate calls this where it has wrapped one too deeply to reach it, as in resuming."""
        for sampler in self._samplers:
            sampler.set_epoch(epoch)

    def collate(self, items: Sequence[Mapping[str, Any]]) -> Batch:
        """A batch of tensors from any items of the dataset, padded and normalized as the loader's are."""
        from beam_pipeline.reader.examples.collating import collate

        return collate(items, self._reader.dataset, self._keys)

    def _checked(self, position: int) -> int:
        if not -len(self) <= (number := operator.index(position)) < len(self):
            raise IndexError(f"The split {self._split!r} has {len(self):,} images, and so none at {number:,}.")
        return number % len(self)

    def _item(self, encoded: EncodedImage, columns: Batch, row: int) -> Item:
        pixels = self._reader.decoded(encoded)
        image, targets = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), encoded.targets
        if self._call:
            with naming_the_image("transform", encoded.path):
                image, targets = _transformed(self._call, image, targets)
        item = Item(image=image, **{key: column[row] for key, column in columns.items()}, **targets)
        item["size"][:] = size_of(image) or encoded.size
        item.stored_size, item.bucket = encoded.size, self._buckets[encoded.shard]
        return item


def _transformed(call: AugmentCall, image: Image.Image, targets: SpatialTargets) -> tuple[Any, SpatialTargets]:
    """A DataLoader seeds `random` anew in each worker and epoch."""
    result, moved = call(image, seed_pair(random.getrandbits(62)) if call.takes_seed else None, targets)
    call.check(moved)
    if not (size := size_of(result)) and moved:
        raise UsageError(f"It must return one image with its targets; found {type(result).__name__}.")
    return result, spatial.augmented(call.keys, moved, size or (0, 0))
