"""The keywords that `batches` and `loader` share, checked against a dataset, and what follows from them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest, Shard
from beam_pipeline.reader.annotated import SEGMENTATION, checked_max_boxes
from beam_pipeline.reader.augment_rules import Augment
from beam_pipeline.reader.schedule import MOST_EPOCHS, Schedule, batch_sizes, checked_size, whole_number
from beam_pipeline.reader.supervision import Target, supervised_keys
from beam_pipeline.reader.weights import ClassWeight, weights_by_label
from beam_pipeline.settings import Shape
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
        if ragged and size:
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
    batch_size: int | None
    batch_pixels: int | None
    shuffle: bool | None
    epoch: int | None
    seed: int
    epochs: int
    start_step: int
    remainder: str
    num_workers: int
    worker_index: int
    bucket: int | None
    normalize: bool
    ragged: bool
    output_size: Shape | None
    augment: Augment | None
    mask: bool
    as_supervised: bool
    target: Target | None
    class_weight: ClassWeight | None
    max_boxes: int | None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Keywords":
        return cls(*(arguments[name] for name in cls._fields))

    def groups(self, manifest: Manifest) -> Groups:
        return Groups.of(manifest, self.split, self.bucket, self.ragged, checked_size(self.output_size))


class Request:
    def __init__(self, manifest: Manifest, given: Keywords, groups: Groups, counts: tuple[int, ...]) -> None:
        """`counts` has the images that an epoch takes from each group."""
        self.manifest, self.groups, self.split = manifest, groups, given.split
        self.normalize, self.augment, self.mask = given.normalize, given.augment, given.mask
        self.output_size = checked_size(given.output_size)
        sizes = batch_sizes(groups.shapes, given.batch_size, given.batch_pixels)
        self.schedule = Schedule(counts, sizes, given.num_workers, given.remainder)
        self.steps = sum(self.schedule.steps)
        self.shuffle = given.split == "train" if given.shuffle is None else bool(given.shuffle)
        self.worker = whole_number("worker_index", given.worker_index, 0, given.num_workers - 1)
        self.start_step = whole_number("start_step", given.start_step, 0, self.steps)
        self.epochs = whole_number("epochs", given.epochs, 1)
        self.pass_steps = self.steps * self.epochs
        self.epoch = None if given.epoch is None else self.checked_epoch(given.epoch)
        self.seed = (
            whole_number("seed", given.seed, -(2**64), 2**64) if self.shuffle or given.augment is not None else 0
        )
        if given.augment is not None and not callable(given.augment):
            raise UsageError(f"augment must be one function of an image; found {type(given.augment).__name__}.")
        if given.ragged and given.mask:
            raise UsageError("Ragged batches have no padding to mask. Give ragged=True or mask=True, not both.")
        self.target = supervised_keys(manifest, given.split, given.as_supervised, given.target)
        self.max_boxes = checked_max_boxes(manifest, given.split, given.max_boxes)
        weights, by_class = given.class_weight, manifest.class_counts[given.split]
        self.weights_by_label = None if weights is None else weights_by_label(weights, by_class)

    def checked_epoch(self, epoch: int) -> int:
        return whole_number("epoch", epoch, 0, MOST_EPOCHS - self.epochs)

    @property
    def is_free(self) -> bool:
        """Whether each pass is to have a new order."""
        return self.shuffle and self.epoch is None

    def check_epoch_is_known(self) -> None:
        if self.is_free:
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
        return inputs, target, weight[:, None, None] if self.target == SEGMENTATION else weight  # as its loss is shaped
