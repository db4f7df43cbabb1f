"""A published version, and its batches."""

import functools
import os
import secrets
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.format import names, versions
from beam_pipeline.format.manifest import Manifest, Shard
from beam_pipeline.imaging import pixels
from beam_pipeline.reader import distributing, serving
from beam_pipeline.reader.augmenting import Augment, Augmenter, centre
from beam_pipeline.reader.decoding import Change, Decoder, real_pixels
from beam_pipeline.reader.schedule import MOST_EPOCHS, Schedule, Seeds, batch_sizes, checked_size, whole_number
from beam_pipeline.reader.streams import Streams, check_present, open_file_limit
from beam_pipeline.reader.supervision import supervised_key
from beam_pipeline.reader.weights import ClassWeight, weights_by_label
from beam_pipeline.settings import Shape
from beam_pipeline.text import quoted, some


def open_dataset(path: str | os.PathLike[str], version: int | None = None) -> "ImageDataset":
    """Opens the current version of a local or gs:// dataset, or a given one. Later builds do not affect it."""
    root = os.fspath(path)
    if root.startswith("s3://"):
        raise UsageError(
            f"TensorFlow cannot read {quoted(root)}. Mount the bucket (`mount-s3 BUCKET FOLDER`) or copy the dataset "
            "(`aws s3 sync s3://BUCKET/PREFIX FOLDER`), and open that folder."
        )
    root = root.rstrip("/") if "://" in root else os.path.abspath(os.path.expanduser(root))
    name = names.MANIFEST if version is None else names.version(whole_number("version", version, 1))
    try:
        with tf.io.gfile.GFile(f"{root}/{name}", "rb") as stream:
            return ImageDataset(root, Manifest.parse(stream.read(), f"{root}/{name}"))
    except (tf.errors.NotFoundError, tf.errors.FailedPreconditionError):
        folder = f"{root}/{names.VERSIONS}"
        found = tf.io.gfile.listdir(folder) if tf.io.gfile.isdir(folder) else []
        raise versions.absent(root, version, sorted(filter(None, map(names.version_number, found)))) from None


class _Groups(NamedTuple):
    """The images that may share a batch: those of one bucket, or all where buckets are mixed."""

    shards: list[list[Shard]]
    shapes: list[Shape] | None  # of each group's batches; None for ragged ones

    def schedule(self, batch_size: int | None, batch_pixels: int | None, num_workers: int, remainder: str) -> Schedule:
        counts = tuple(sum(shard.count for shard in shards) for shards in self.shards)
        return Schedule(counts, batch_sizes(self.shapes, batch_size, batch_pixels), num_workers, remainder)


class ImageDataset:
    """Made by `open_dataset`. docs/training.md describes every member."""

    def __init__(self, root: str, manifest: Manifest) -> None:
        self._root, self._manifest = root, manifest
        self.version: int = manifest.version
        self.splits: list[str] = manifest.splits
        self.classes: list[str] = list(manifest.classes)
        self.tags: list[str] = list(manifest.tags)
        self.values: list[str] = list(manifest.values)
        self.buckets: list[tuple[int, int]] = list(manifest.buckets)
        self.mean: list[float] = list(manifest.mean)
        self.std: list[float] = list(manifest.std)

    def __repr__(self) -> str:
        counts = ", ".join(f"{split}: {self.count(split):,}" for split in self.splits)
        return f"<ImageDataset {self._root!r} version {self.version}, {len(self.classes)} classes, {counts}>"

    def count(self, split: str, bucket: int | None = None) -> int:
        return sum(shard.count for shard in self._shards(split, bucket))

    def class_counts(self, split: str = "train") -> list[int]:
        """The images of each class, in the order of `classes`."""
        self._shards(split, None)
        return list(self._manifest.class_counts[split])

    def steps(
        self,
        split: str,
        batch_size: int | None = None,
        *,
        batch_pixels: int | None = None,
        remainder: str = "short",
        num_workers: int = 1,
        bucket: int | None = None,
        ragged: bool = False,
        output_size: Shape | None = None,
    ) -> int:
        """The number of batches in one epoch, which is the same for every worker."""
        groups = self._groups(split, bucket, ragged, checked_size(output_size))
        return sum(groups.schedule(batch_size, batch_pixels, num_workers, remainder).steps)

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
        num_workers: int = 1,
        worker_index: int = 0,
        bucket: int | None = None,
        normalize: bool = True,
        ragged: bool = False,
        output_size: Shape | None = None,
        augment: Augment | None = None,
        mask: bool = False,
        as_supervised: bool = False,
        target: str | None = None,
        class_weight: ClassWeight | None = None,
        device: str | None = None,
        shuffle_bytes: int = 64 << 20,
    ) -> tf.data.Dataset:
        """Every image of the split exactly once an epoch; by default in batches of 32, each of one bucket."""
        output_size = checked_size(output_size)
        groups = self._groups(split, bucket, ragged, output_size)
        schedule = groups.schedule(batch_size, batch_pixels, num_workers, remainder)
        steps, shuffle = sum(schedule.steps), split == "train" if shuffle is None else shuffle
        worker_index = whole_number("worker_index", worker_index, 0, num_workers - 1)
        start_step, epochs = whole_number("start_step", start_step, 0, steps), whole_number("epochs", epochs, 1)
        if shuffle and epoch is None and (num_workers > 1 or start_step):
            raise UsageError("Several workers, and start_step, need one agreed order when shuffling. Give epoch=.")
        if ragged and mask:
            raise UsageError("Ragged batches have no padding to mask. Give ragged=True or mask=True, not both.")
        target = supervised_key(self._manifest, split, as_supervised, target)
        check_present(self._root, [shard for shards in groups.shards for shard in shards])

        buffers = whole_number("shuffle_bytes", shuffle_bytes, 1) if shuffle else 0
        streams = Streams(self._root, groups.shards, schedule, worker_index, buffers, open_file_limit(self._root))
        seed = whole_number("seed", seed, -(2**64), 2**64) if shuffle or augment else 0
        decoder = Decoder(
            self._manifest,
            shapes=groups.shapes,
            batch_sizes=schedule.sizes if schedule.fills or remainder == "drop" else None,
            normalize=normalize,
            change=self._augmenter(augment, groups, output_size),
            seed=seed,
            mask=mask,
        )

        @tf.autograph.experimental.do_not_convert
        def numbered_steps(number: tf.Tensor) -> tf.data.Dataset:
            seeds = Seeds(f"{self.version}/{seed}", number) if shuffle else Seeds("", tf.zeros_like(number))
            return tf.data.Dataset.zip(streams.epoch(seeds), tf.data.Dataset.from_tensors(number).repeat())

        dataset = _epoch_numbers(shuffle, epoch, epochs).flat_map(numbered_steps)
        dataset = dataset.skip(start_step)  # before decoding, so that skipped images are only read
        dataset = decoder.decoded(dataset, self._finisher(split, schedule, target, class_weight))
        length = steps * epochs - start_step
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(length)).with_options(_options())
        if device is None:
            return dataset.prefetch(2)
        dataset = dataset.apply(tf.data.experimental.prefetch_to_device(device, 2))
        dataset.cardinality = lambda: tf.constant(length, tf.int64)  # the copy forgets it, and no op may follow
        return dataset

    def distribute(
        self, strategy: tf.distribute.Strategy, split: str, global_batch_size: int | None = None, **options: Any
    ) -> Any:
        """Batches for all replicas: one shape at each step, no empty batch. Takes `batches`' keywords."""
        return distributing.distribute(functools.partial(self.batches, split), strategy, global_batch_size, options)

    def normalize(self, image: Any, size: Any = None, dtype: Any = tf.float32) -> Any:
        """The floats of a `normalize=False` batch, computed on the current device. Padding outside `size` is 0."""
        mean, std = pixels.constants(self.mean, self.std)
        if isinstance(image, tf.RaggedTensor):
            return image.with_flat_values(tf.cast(pixels.normalize_rows(image.flat_values, mean, std), dtype))
        image = tf.convert_to_tensor(image)
        shape, channels = tf.shape(image), len(self.mean)
        rows = pixels.normalize_rows(tf.reshape(image, [-1, shape[-3], shape[-2] * channels]), mean, std)
        if size is not None:
            row_size = tf.reshape(tf.cast(size, tf.int32), [-1, 2]) * [1, channels]
            rows = tf.where(real_pixels(row_size, shape[-3], shape[-2] * channels), rows, 0.0)
        elif self._manifest.settings.pads:
            raise UsageError("These images are padded, so normalize() needs batch['size'] to keep the padding at 0.")
        return tf.ensure_shape(tf.reshape(tf.cast(rows, dtype), shape), image.shape)

    @tf.autograph.experimental.do_not_convert
    def preprocess(
        self, encoded: bytes | tf.Tensor, pad: bool = False, *, output_size: Shape | None = None
    ) -> tf.Tensor:
        """One new image file as training saw it: float32 [h, w, C]. Any format eagerly; JPEG and PNG in a graph."""
        inputs = serving.Inputs(self._manifest, pad, True, checked_size(output_size))
        is_tensor = isinstance(encoded, tf.Tensor) and encoded.dtype == tf.string and not encoded.shape.rank
        if not (is_tensor or isinstance(encoded, bytes | bytearray | memoryview)):
            found = (
                repr(tf.TensorSpec.from_tensor(encoded)) if isinstance(encoded, tf.Tensor) else type(encoded).__name__
            )
            raise UsageError(f"preprocess() takes the bytes of one image file; found {found}.")
        data: Any = encoded if is_tensor else bytes(encoded)
        if not tf.executing_eagerly():
            return inputs.of_file(tf.ensure_shape(data, []))
        from beam_pipeline.imaging.single import fit_one  # it needs Pillow

        return inputs.of_stored(*fit_one(data.numpy() if is_tensor else data, self.buckets, self._manifest.settings))[0]

    def export(
        self,
        model: Any,
        path: str | os.PathLike[str],
        *,
        normalize: bool = True,
        mask: bool = False,
        output_size: Shape | Literal["auto"] | None = "auto",
    ) -> None:
        """Writes a SavedModel from JPEG and PNG bytes to the model's output. The keywords are those of training."""
        is_auto = isinstance(output_size, str) and output_size == "auto"
        size = serving.output_size_of(model, self._manifest) if is_auto else checked_size(output_size)
        serving.export(model, path, serving.Inputs(self._manifest, True, normalize, size), mask)

    def _shards(self, split: str, bucket: int | None) -> list[Shard]:
        if split not in self.splits:
            raise UsageError(f"The dataset has no split {split!r}. It has {some(self.splits, 10)}.")
        shape = None if bucket is None else self.buckets[whole_number("bucket", bucket, 0, len(self.buckets) - 1)]
        return [shard for shard in self._manifest.shards if shard.split == split and shape in (None, shard.shape)]

    def _groups(self, split: str, bucket: int | None, ragged: bool, output_size: Shape | None) -> _Groups:
        if not (shards := self._shards(split, bucket)):
            raise UsageError(
                f"Bucket {bucket} has no image in the split {split!r}. count(split, bucket) tells which do."
            )
        if ragged and output_size:
            raise UsageError("Ragged batches keep each image's size. Give ragged=True or output_size=, not both.")
        if ragged or output_size:
            return _Groups([shards], [output_size] if output_size else None)
        shapes = [shape for shape in self.buckets if any(shard.shape == shape for shard in shards)]
        return _Groups([[shard for shard in shards if shard.shape == shape] for shape in shapes], shapes)

    def _augmenter(self, augment: Augment | None, groups: _Groups, output_size: Shape | None) -> Change | None:
        if augment is None:
            return (lambda image, _: centre(image, output_size)) if output_size else None
        buckets = {shard.shape for shards in groups.shards for shard in shards}
        own_size, *others = {self._manifest.only_size(bucket) for bucket in buckets}
        return Augmenter(augment, len(self.mean), None if others else own_size, output_size, groups.shapes is None)

    def _finisher(
        self, split: str, schedule: Schedule, target: str | None, class_weight: ClassWeight | None
    ) -> Callable[[dict[str, Any]], Any]:
        by_label = None if class_weight is None else weights_by_label(class_weight, self.class_counts(split))

        def finish(batch: dict[str, Any]) -> Any:
            if by_label:
                batch["weight"] *= tf.gather(by_label, batch["label"] + 1)
            if target is None:
                return batch
            inputs = (batch["image"], batch["mask"]) if "mask" in batch else batch["image"]
            if schedule.fills or by_label:
                return inputs, batch[target], batch["weight"] * schedule.weight_scale
            return inputs, batch[target]

        return finish


def _epoch_numbers(shuffle: bool, epoch: int | None, epochs: int) -> tf.data.Dataset:
    first = 0 if epoch is None else whole_number("epoch", epoch, 0, MOST_EPOCHS - epochs)
    if shuffle and epoch is None:
        numbers = tf.data.Dataset.random(secrets.randbits(30), rerandomize_each_iteration=True)
        return numbers.take(epochs).map(lambda number: number % MOST_EPOCHS)
    return tf.data.Dataset.range(first, first + epochs)


def _options() -> tf.data.Options:
    options = tf.data.Options()
    options.deterministic = True
    options.autotune.enabled = False
    options.threading.max_intra_op_parallelism = 1  # whole batches run side by side
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF  # already divided
    return options
