"""A published version, and its batches."""

import os
import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf

from beam_pipeline.errors import DatasetError, UsageError
from beam_pipeline.format import names, versions
from beam_pipeline.format.manifest import Manifest, Shard
from beam_pipeline.imaging import pixels
from beam_pipeline.reader.decoding import Decoder, real_pixels
from beam_pipeline.reader.schedule import MOST_EPOCHS, Schedule, Seeds, whole_number
from beam_pipeline.reader.streams import Step, Streams, open_file_limit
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


class ImageDataset:
    """Made by `open_dataset`. docs/training.md describes every member."""

    def __init__(self, root: str, manifest: Manifest) -> None:
        self._root, self._manifest = root, manifest
        self.version: int = manifest.version
        self.splits: list[str] = manifest.splits
        self.classes: list[str] = list(manifest.classes)
        self.buckets: list[tuple[int, int]] = list(manifest.buckets)
        self.mean: list[float] = list(manifest.mean)
        self.std: list[float] = list(manifest.std)

    def __repr__(self) -> str:
        counts = ", ".join(f"{split}: {self.count(split):,}" for split in self.splits)
        return f"<ImageDataset {self._root!r} version {self.version}, {len(self.classes)} classes, {counts}>"

    def count(self, split: str, bucket: int | None = None) -> int:
        return sum(shard.count for shard in self._shards(split, bucket))

    def steps(
        self,
        split: str,
        batch_size: int = 32,
        *,
        remainder: str = "short",
        num_workers: int = 1,
        bucket: int | None = None,
        ragged: bool = False,
    ) -> int:
        """The number of batches in one epoch, which is the same for every worker."""
        return sum(_schedule(self._groups(split, bucket, ragged), batch_size, num_workers, remainder).steps)

    def batches(
        self,
        split: str = "train",
        batch_size: int = 32,
        *,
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
        augment: Callable[[tf.Tensor], tf.Tensor] | None = None,
        mask: bool = False,
        as_supervised: bool = False,
        class_weight: Mapping[int, float] | None = None,
        device: str | None = None,
        shuffle_bytes: int = 64 << 20,
    ) -> tf.data.Dataset:
        """Every image of the split exactly once an epoch, in batches of one bucket each."""
        groups = self._groups(split, bucket, ragged)
        schedule = _schedule(groups, batch_size, num_workers, remainder)
        steps, shuffle = sum(schedule.steps), split == "train" if shuffle is None else shuffle
        worker_index = whole_number("worker_index", worker_index, 0, num_workers - 1)
        start_step, epochs = whole_number("start_step", start_step, 0, steps), whole_number("epochs", epochs, 1)
        if shuffle and epoch is None and (num_workers > 1 or start_step):
            raise UsageError("Several workers, and start_step, need one agreed order when shuffling. Give epoch=.")
        if ragged and mask:
            raise UsageError("Ragged batches have no padding to mask. Give ragged=True or mask=True, not both.")
        if as_supervised and not any(self._manifest.class_counts[split]):
            raise UsageError(
                f"The split {split!r} has no labels, so with as_supervised=True a model would learn nothing from it. "
                "To predict, leave that out and add .map(lambda batch: batch['image'])."
            )
        _check_present(self._root, [shard for shards in groups for shard in shards])

        buffers = whole_number("shuffle_bytes", shuffle_bytes, 1) if shuffle else 0
        streams = Streams(self._root, groups, schedule, worker_index, buffers, open_file_limit(self._root))
        key = f"{self.version}/{whole_number('seed', seed, -(2**64), 2**64)}" if shuffle else ""
        decoder = Decoder(
            self._manifest,
            shapes=None if ragged else [shards[0].shape for shards in groups],
            batch_size=schedule.batch_size if schedule.fills or remainder == "drop" else None,
            normalize=normalize,
            augment=augment,
            mask=mask,
        )
        finish = self._finisher(schedule, as_supervised, class_weight)
        unconverted = tf.autograph.experimental.do_not_convert

        dataset = _epoch_numbers(shuffle, epoch, epochs).flat_map(unconverted(lambda n: streams.epoch(Seeds(key, n))))
        dataset = dataset.skip(start_step)  # before decoding, so that skipped images are only read
        dataset = _decoded(dataset, decoder, finish)
        length = steps * epochs - start_step
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(length)).with_options(_options())
        if device is None:
            return dataset.prefetch(2)
        dataset = dataset.apply(tf.data.experimental.prefetch_to_device(device, 2))
        dataset.cardinality = lambda: tf.constant(length, tf.int64)  # the copy forgets it, and no op may follow
        return dataset

    def distribute(self, strategy: tf.distribute.Strategy, split: str, global_batch_size: int, **options: Any) -> Any:
        """Batches for all replicas: one shape at each step, no empty batch. Takes `batches`' keywords."""
        replicas = strategy.num_replicas_in_sync
        if whole_number("global_batch_size", global_batch_size, 1) % replicas:
            raise UsageError(
                f"global_batch_size must be a multiple of the {replicas} replicas; found {global_batch_size}."
            )
        if taken := options.keys() & {"batch_size", "num_workers", "worker_index", "device"}:
            raise UsageError(f"The strategy decides {some(sorted(taken))}. Leave that out of distribute().")
        if replicas > 1 and options.get("remainder", "short") == "short":
            options["remainder"] = "pad"
        if replicas == 1 or len(strategy.extended.worker_devices) == replicas:  # one process; Keras learns the length
            return strategy.experimental_distribute_dataset(self.batches(split, global_batch_size, **options))

        def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
            workers, index = context.num_input_pipelines, context.input_pipeline_id
            own = self.batches(split, global_batch_size // workers, num_workers=workers, worker_index=index, **options)
            return own if workers == replicas else own.rebatch(global_batch_size // replicas, drop_remainder=True)

        return strategy.distribute_datasets_from_function(for_worker)

    def normalize(self, image: Any, size: Any = None, dtype: Any = tf.float32) -> Any:
        """The floats of a `normalize=False` batch, computed on the current device. Padding outside `size` is 0."""
        mean, std = tf.constant(self.mean, tf.float32), tf.constant(self.std, tf.float32)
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

    def preprocess(self, encoded: bytes | tf.Tensor, pad: bool = False) -> tf.Tensor:
        """One new image file as training saw it: float32 [h, w, C]. Runs eagerly, and needs Pillow."""
        from beam_pipeline.imaging.single import fit_one

        data = encoded.numpy() if isinstance(encoded, tf.Tensor) else encoded
        if not isinstance(data, bytes | bytearray | memoryview):
            raise UsageError(f"preprocess() takes the bytes of an image file; found {type(data).__name__}.")
        image, (height, width) = fit_one(bytes(data), self._manifest.buckets, self._manifest.settings)
        image = self.normalize(image, image.shape[:2])
        return tf.image.pad_to_bounding_box(image, 0, 0, height, width) if pad else image

    def _shards(self, split: str, bucket: int | None) -> list[Shard]:
        if split not in self.splits:
            raise UsageError(f"The dataset has no split {split!r}. It has {some(self.splits, 10)}.")
        shape = None if bucket is None else self.buckets[whole_number("bucket", bucket, 0, len(self.buckets) - 1)]
        return [shard for shard in self._manifest.shards if shard.split == split and shape in (None, shard.shape)]

    def _groups(self, split: str, bucket: int | None, ragged: bool) -> list[list[Shard]]:
        if not (shards := self._shards(split, bucket)):
            raise UsageError(
                f"Bucket {bucket} has no image in the split {split!r}. count(split, bucket) tells which do."
            )
        by_shape = ([shard for shard in shards if shard.shape == shape] for shape in self.buckets)
        return [shards] if ragged else [group for group in by_shape if group]

    def _finisher(
        self, schedule: Schedule, as_supervised: bool, class_weight: Mapping[int, float] | None
    ) -> Callable[[dict[str, Any]], Any]:
        by_label = [1.0] * (len(self.classes) + 1)  # from -1, unlabelled
        for label, weight in (class_weight or {}).items():
            by_label[whole_number("A key of class_weight", label, 0, len(self.classes) - 1) + 1] = float(weight)

        def finish(batch: dict[str, Any]) -> Any:
            if class_weight is not None:
                batch["weight"] *= tf.gather(by_label, batch["label"] + 1)
            if not as_supervised:
                return batch
            inputs = (batch["image"], batch["mask"]) if "mask" in batch else batch["image"]
            if schedule.fills or class_weight is not None:
                return inputs, batch["label"], batch["weight"] * schedule.weight_scale
            return inputs, batch["label"]

        return finish


def _schedule(groups: list[list[Shard]], batch_size: int, num_workers: int, remainder: str) -> Schedule:
    return Schedule(
        tuple(sum(shard.count for shard in shards) for shards in groups), batch_size, num_workers, remainder
    )


def _epoch_numbers(shuffle: bool, epoch: int | None, epochs: int) -> tf.data.Dataset:
    first = 0 if epoch is None else whole_number("epoch", epoch, 0, MOST_EPOCHS - epochs)
    if not shuffle:
        return tf.data.Dataset.range(1).repeat(epochs)
    if epoch is None:
        numbers = tf.data.Dataset.random(secrets.randbits(30), rerandomize_each_iteration=True)
        return numbers.take(epochs).map(lambda number: number % MOST_EPOCHS)
    return tf.data.Dataset.range(first, first + epochs)


def _decoded(steps: tf.data.Dataset, decoder: Decoder, finish: Callable[[dict[str, Any]], Any]) -> tf.data.Dataset:
    """A graph cannot catch an error, but a dataset can drop one.

    So each step is a dataset of two attempts, of which the second runs only if the first has failed. It names an image
    that cannot be decoded, or else meets the same error again, such as one of `augment`, and lets it through.
    """
    decode = tf.function(lambda step: finish(decoder.batch(step)), autograph=False)

    @tf.autograph.experimental.do_not_convert
    def attempts(step: Step) -> tf.data.Dataset:
        first = tf.data.Dataset.from_tensors(step).map(decode).ignore_errors()
        return first.concatenate(decoder.failing_by_name(step).map(decode)).take(1)

    # Fixed, because autotuning would let decoded batches fill half the machine's memory.
    # `interleave` also works on twice as many steps ahead.
    parallel = min((os.cpu_count() or 1) // 3 + 1, 6)
    return steps.interleave(attempts, cycle_length=parallel, num_parallel_calls=parallel)


def _options() -> tf.data.Options:
    options = tf.data.Options()
    options.deterministic = True
    options.autotune.enabled = False
    options.threading.max_intra_op_parallelism = 1  # whole batches run side by side
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF  # already divided
    return options


def _check_present(root: str, shards: list[Shard]) -> None:
    """Fails now, and not an hour into the epoch."""

    def check(shard: Shard) -> None:
        path = f"{root}/{shard.path}"
        advice = "Run `beam-pipeline build` again to restore it, or open the current version if this one was pruned."
        try:
            size = tf.io.gfile.stat(path).length
        except tf.errors.NotFoundError:
            raise DatasetError(f"The shard {quoted(path)} is missing. {advice}") from None
        if size != shard.bytes:
            raise DatasetError(
                f"The shard {quoted(path)} is damaged: it has {size:,} bytes, not {shard.bytes:,}. {advice}"
            )

    with ThreadPoolExecutor(32 if "://" in root else 1) as pool:
        list(pool.map(check, shards))
