"""The keywords that `batches` and `loader` share, checked against a dataset, and what follows from them."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest, Shard
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader.arguments import checked_size, switch, whole_number
from beam_pipeline.reader.augment_rules import Augment
from beam_pipeline.reader.keys import BatchKeys
from beam_pipeline.reader.max_boxes import checked_max_boxes
from beam_pipeline.reader.schedule import MOST_EPOCHS, Schedule, batch_sizes
from beam_pipeline.reader.supervision import Target, supervised_keys
from beam_pipeline.reader.weights import ClassWeight, weights_by_label
from beam_pipeline.text import some


def shards_of(manifest: Manifest, split: str, bucket: int | None = None) -> list[Shard]:
    if split not in (splits := manifest.splits):
        raise UsageError(f"The dataset has no split {split!r}. It has {some(splits, 10)}.")
    shape = None if bucket is None else manifest.buckets[whole_number("bucket", bucket, 0, len(manifest.buckets) - 1)]
    return [shard for shard in manifest.shards if shard.split == split and shape in (None, shard.shape)]


class Groups(NamedTuple):
    """The images that may share a batch: those of one bucket, or all where buckets are mixed."""

    shards: list[list[Shard]]
    shapes: list[Shape] | None  # of each group's batches; None for ragged ones

    @classmethod
    def of(cls, manifest: Manifest, split: str, bucket: int | None, ragged: bool, size: Shape | None) -> "Groups":
        if not (shards := shards_of(manifest, split, bucket)):
            raise UsageError(
                f"Bucket {bucket} has no image in the split {split!r}. count(split, bucket) tells which do."
            )
        if switch("ragged", ragged) and size:
            raise UsageError("Ragged batches keep each image's size. Give ragged=True or output_size=, not both.")
        if ragged or size:
            return cls([shards], [size] if size else None)
        shapes = [shape for shape in manifest.buckets if any(shard.shape == shape for shard in shards)]
        return cls([[shard for shard in shards if shard.shape == shape] for shape in shapes], shapes)

    @property
    def all_shards(self) -> list[Shard]:
        return [shard for shards in self.shards for shard in shards]

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(sum(shard.count for shard in shards) for shards in self.shards)


class Keywords(NamedTuple):
    """As the user gave them. docs/training.md says what each means."""

    split: str
    batch_size: int | None = None
    batch_pixels: int | None = None
    shuffle: bool | None = None
    epoch: int | None = None
    seed: int = 0
    epochs: int = 1
    start_step: int = 0
    remainder: str = "short"
    num_workers: int | None = None
    worker_index: int | None = None
    bucket: int | None = None
    normalize: bool = True
    ragged: bool = False
    output_size: Shape | None = None
    augment: Augment | None = None
    mask: bool = False
    as_supervised: bool = False
    target: Target | None = None
    class_weight: ClassWeight | None = None
    max_boxes: int | None = None
    shuffle_bytes: int = 64 << 20

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Keywords":
        return cls(**{name: arguments[name] for name in cls._fields if name in arguments})

    @property
    def has_rank(self) -> bool:
        return self.num_workers is not None or self.worker_index is not None

    @property
    def is_shuffled(self) -> bool:
        return self.split == "train" if self.shuffle is None else switch("shuffle", self.shuffle)

    def groups(self, manifest: Manifest) -> Groups:
        return Groups.of(manifest, self.split, self.bucket, self.ragged, checked_size(self.output_size))

    def schedule(self, groups: Groups, counts: tuple[int, ...], replicas: int | None = None) -> Schedule:
        """`counts` has the images that an epoch takes from each group.

        `replicas` is given under tf.distribute, where that many divide each batch, and all need one shape at a step.
        """
        sizes = batch_sizes(groups.shapes, self.batch_size, self.batch_pixels, replicas or 1)
        workers, may_pool = 1 if self.num_workers is None else self.num_workers, not (self.is_shuffled or replicas)
        return Schedule(counts, sizes, workers, self.remainder, may_pool, replicas or 1)


class BatchRequest:
    def __init__(
        self, manifest: Manifest, given: Keywords, groups: Groups, counts: tuple[int, ...], replicas: int | None = None
    ) -> None:
        """`counts` and `replicas` are those of `Keywords.schedule`."""
        self.manifest, self.groups, self.split, self.augment = manifest, groups, given.split, given.augment
        self.keys = BatchKeys.of(manifest)
        self.normalize, self.mask = switch("normalize", given.normalize), switch("mask", given.mask)
        self.output_size = checked_size(given.output_size)
        self.schedule = given.schedule(groups, counts, replicas)
        if unread := self.schedule.never_read:
            warnings.warn(
                f"remainder='drop' never reads {sum(unread):,} of the {sum(counts):,} images of {given.split!r}, which "
                "are in buckets too small for one step. Use remainder='pad' for full batches, or 'short'.",
                stacklevel=1,
            )
        self.steps, self.shuffle = self.schedule.epoch_steps, given.is_shuffled
        self.shuffle_bytes = whole_number("shuffle_bytes", given.shuffle_bytes, 1)
        self.worker = _checked_worker(given.worker_index, self.schedule.num_workers)
        self.start_step = whole_number("start_step", given.start_step, 0, self.steps)
        self.epochs = whole_number("epochs", given.epochs, 1)
        self.pass_steps = self.steps * self.epochs
        self.epoch = None if given.epoch is None else self.checked_epoch(given.epoch)
        seed = whole_number("seed", given.seed, -(2**64), 2**64)
        self.seed = seed if self.shuffle or given.augment is not None else 0
        if given.ragged and given.mask:
            raise UsageError("Ragged batches have no padding to mask. Give ragged=True or mask=True, not both.")
        self.target = supervised_keys(manifest, given.split, switch("as_supervised", given.as_supervised), given.target)
        self.max_boxes = checked_max_boxes(manifest, given.split, given.max_boxes)
        weights, by_class = given.class_weight, manifest.class_counts[given.split]
        self.weights_by_label = None if weights is None else weights_by_label(weights, by_class)

    def checked_epoch(self, epoch: int) -> int:
        return whole_number("epoch", epoch, 0, MOST_EPOCHS - self.epochs)

    @property
    def reshuffles_each_pass(self) -> bool:
        """Whether each pass is to have a new order."""
        return self.shuffle and self.epoch is None

    def check_epoch_is_known(self) -> None:
        if self.reshuffles_each_pass:
            raise UsageError("Several workers, and start_step, need one agreed order when shuffling. Give epoch=.")

    def arranged(self, batch: dict[str, Any]) -> Any:
        """The batch itself, or the tuple of `as_supervised`."""
        if self.target is None:
            return batch
        inputs = (batch["image"], batch["mask"]) if self.mask else batch["image"]
        target = batch[self.target] if isinstance(self.target, str) else {key: batch[key] for key in self.target}
        if not (self.schedule.fills or self.weights_by_label):
            return inputs, target
        weight = batch["weight"] * self.schedule.weight_scale
        is_per_pixel = any(self.target == key.name for key in self.keys.rasters)
        return inputs, target, weight[:, None, None] if is_per_pixel else weight  # as its loss is shaped


def _checked_worker(index: int | None, count: int) -> int:
    if index is None and count > 1:
        raise UsageError(
            f"num_workers={count} would divide the images among that many training processes, and needs worker_index. "
            "For what DataLoader calls num_workers, give processes= to loader(), or nothing: all cores are used."
        )
    return whole_number("worker_index", 0 if index is None else index, 0, count - 1)
