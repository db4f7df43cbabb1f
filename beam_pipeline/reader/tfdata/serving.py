"""From the bytes of new image files to what a trained model takes, and to its answers, in TensorFlow ops alone."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.imaging.graph import graph_repair, pixels
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader.arguments import checked_size
from beam_pipeline.reader.keys import SOURCE_SIZE
from beam_pipeline.reader.tfdata.augmenting import centre
from beam_pipeline.reader.tfdata.decoding import real_pixels
from beam_pipeline.reader.tfdata.served_sources import SourceOutputs, ToSource, checked_to_source, shown_window
from beam_pipeline.text import counted


@dataclass(frozen=True)
class Inputs:
    """Single images as `batches` would give them with the same keywords."""

    manifest: Manifest
    pad: bool
    normalize: bool
    output_size: Shape | None

    @property
    def sides(self) -> tuple[int | None, int | None]:
        """As far as they are the same for any image."""
        fills_bucket = self.pad or not self.manifest.settings.pads
        only = self.manifest.buckets[0] if fills_bucket and len(self.manifest.buckets) == 1 else (None, None)
        return self.output_size or only

    def of_file(self, data: tf.Tensor) -> tf.Tensor:
        """Before any lossy encoding."""
        repaired = graph_repair.repair(data, self.manifest.settings, self.manifest.decided.white)
        return self.of_stored(*self._rendered(repaired.data))[0]

    def through_shard(self, repaired: graph_repair.RepairedBytes) -> tuple[tf.Tensor, tf.Tensor]:
        """After the JPEG encoding that a build would store it in, if any. Also gives the unpadded size."""
        settings, (image, bucket) = self.manifest.settings, self._rendered(repaired.data)

        def as_read() -> tf.Tensor:
            stored = tf.io.encode_jpeg(image, quality=settings.jpeg_quality)
            return tf.io.decode_jpeg(stored, settings.channels, dct_method=pixels.DCT_METHOD)

        if settings.encoding != "auto":
            return self.of_stored(as_read() if settings.encoding == "jpeg" else image, bucket)
        file = pixels.read_header(repaired.data)  # the rule is that of encodings.encoding_of
        is_kept = (
            repaired.is_plain & tf.reduce_all(file.upright_size == tf.shape(image)[:2]) & (settings.color == "rgb")
        )
        return self.of_stored(tf.cond(tf.equal(file.first_byte, 0xFF) & ~is_kept, as_read, lambda: image), bucket)

    def _rendered(self, repaired: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return pixels.place_and_render(repaired, pixels.Inlets.of(self.manifest.buckets), self.manifest.settings)

    def of_stored(self, image: tf.Tensor, bucket: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Takes the pixels that a shard would hold, and the position of their bucket. Also gives the unpadded size."""
        manifest = self.manifest
        if self.output_size:
            image = tf.cast(centre(image, self.output_size), tf.uint8)
        shape = tf.shape(image)
        if self.normalize:
            rows = pixels.normalize_rows(pixels.as_rows(image), *pixels.constants(manifest.mean, manifest.std))
            image = tf.reshape(rows, shape)
        if self.pad and not self.output_size:
            below, right = tf.unstack(tf.gather(manifest.buckets.shapes, bucket) - shape[:2], 2)
            image = tf.pad(image, [[0, below], [0, right], [0, 0]])
        return tf.ensure_shape(image, [*self.sides, manifest.settings.channels]), shape[:2]


@tf.autograph.experimental.do_not_convert
def preprocess(manifest: Manifest, encoded: bytes | tf.Tensor, pad: bool, output_size: Shape | None) -> tf.Tensor:
    inputs = Inputs(manifest, pad, True, checked_size(output_size))
    is_tensor = isinstance(encoded, tf.Tensor) and encoded.dtype == tf.string and not encoded.shape.rank
    if not (is_tensor or isinstance(encoded, bytes | bytearray | memoryview)):
        found = repr(tf.TensorSpec.from_tensor(encoded)) if isinstance(encoded, tf.Tensor) else type(encoded).__name__
        raise UsageError(f"preprocess() takes the bytes of one image file; found {found}.")
    data: Any = encoded if is_tensor else bytes(encoded)
    if not tf.executing_eagerly():
        return inputs.of_file(tf.ensure_shape(data, []))
    from beam_pipeline.imaging.graph.single import fit_one  # it needs Pillow

    file = data.numpy() if is_tensor else data
    return inputs.of_stored(*fit_one(file, manifest.buckets, manifest.settings, manifest.decided))[0]


def output_size_of(model: Any, manifest: Manifest) -> Shape | None:
    """The `output_size` that the model was trained with, where its input leaves no doubt."""
    if not (declared := getattr(model, "inputs", None)):
        return None
    batch, size = declared[0].shape[0], (declared[0].shape[1], declared[0].shape[2])
    if None in size or (size,) == manifest.buckets.shapes:
        return None
    if batch is not None and size in manifest.buckets:
        return None  # it had no Input, and Keras noted the shape of its first batch
    try:
        other = [tf.zeros([1, size[0] + 32, size[1] + 32, *each.shape[3:]], each.dtype) for each in declared]
        model(other if len(other) > 1 else other[0], training=False)
    except (ValueError, tf.errors.InvalidArgumentError):
        return size
    raise UsageError(
        f"The model declares images of {size[0]} x {size[1]} but takes other sizes too, so export() cannot tell how it "
        f"was trained. Give output_size={size} if batches() had that, or output_size=None if it was trained on buckets."
    )


def export(model: Any, path: str | os.PathLike[str], inputs: Inputs, mask: bool, to_source: ToSource) -> None:
    import keras

    to_source = checked_to_source(to_source)
    if not isinstance(model, tf.__internal__.tracking.Trackable) or not callable(model):
        raise UsageError(f"export() takes a Keras model on the TensorFlow backend; found {type(model).__name__}.")
    if (count := len(getattr(model, "inputs", None) or ())) not in (0, 1 + mask):
        given = "an image and its mask" if mask else "only an image"
        raise UsageError(f"The model has {counted(count, 'input')}, but would get {given}. Give mask= as in training.")
    archive = keras.export.ExportArchive()
    traced = _traced_model(model, inputs, mask)
    in_source = SourceOutputs.of(traced.structured_outputs, inputs.sides, to_source)
    _check_shapes(traced.structured_outputs, in_source)
    serve = _serving_function(traced, inputs, in_source)
    archive.track(model)
    archive.add_endpoint(
        "serve", tf.autograph.experimental.do_not_convert(serve), [tf.TensorSpec([None], tf.string, name="image")]
    )
    archive.write_out(os.path.expanduser(path), verbose=False)


def _traced_model(model: Any, inputs: Inputs, mask: bool) -> Any:
    """From a batch of one bucket, with each image's own size, to the outputs by name."""

    def answer(image: tf.Tensor, size: tf.Tensor) -> dict[str, tf.Tensor]:
        real = tf.ensure_shape(real_pixels(size, tf.shape(image)[1], tf.shape(image)[2]), image.shape[:3])
        outputs = model((image, real) if mask else image, training=False)
        if isinstance(outputs, dict):
            return dict(outputs)
        each = tf.nest.flatten(outputs)
        return {"output": each[0]} if len(each) == 1 else {f"output_{n}": output for n, output in enumerate(each)}

    shape = [None, *inputs.sides, inputs.manifest.settings.channels]
    image = tf.TensorSpec(shape, tf.float32 if inputs.normalize else tf.uint8)
    return tf.function(answer).get_concrete_function(image, tf.TensorSpec([None, 2], tf.int32))


def _check_shapes(outputs: dict[str, tf.Tensor], in_source: SourceOutputs) -> None:
    for name, output in outputs.items():
        if output.shape.rank is None or None in in_source.shape(name, output, (1, 1)):
            raise UsageError(
                f"The model's {name} has the shape {output.shape}, so answers for images of mixed sizes would not "
                "fit one batch. Pool it, or train and export with output_size=. For masks, give to_source=True."
            )


def _serving_function(
    model: Any, inputs: Inputs, in_source: SourceOutputs
) -> Callable[[tf.Tensor], dict[str, tf.Tensor]]:
    settings, buckets, outputs = inputs.manifest.settings, inputs.manifest.buckets, model.structured_outputs
    types = {name: in_source.dtype(name, output) for name, output in outputs.items()}

    def source_size(data: tf.Tensor) -> tf.Tensor:
        return pixels.read_header(data).upright_size

    def answered(files: graph_repair.RepairedBytes, largest: tf.Tensor) -> dict[str, tf.Tensor]:
        """For files of one bucket."""
        images, sizes = tf.map_fn(inputs.through_shard, files, fn_output_signature=(model.inputs[0].dtype, tf.int32))

        def moved(item: tuple[dict[str, tf.Tensor], tf.Tensor, tf.Tensor]) -> dict[str, tf.Tensor]:
            answers, data, size = item
            window = shown_window(data, inputs.manifest, inputs.output_size)
            return in_source.moved(answers, window, tf.stack([size, tf.shape(images)[1:3], source_size(data)]), largest)

        found = model(images, sizes)
        return dict(tf.map_fn(moved, (found, files.data, sizes), fn_output_signature=types) if in_source else found)

    def repaired(item: tuple[tf.Tensor, tf.Tensor]) -> tuple[graph_repair.RepairedBytes, tf.Tensor]:
        file = graph_repair.repair(
            item[0], settings, inputs.manifest.decided.white, "The image at position " + tf.as_string(item[1])
        )
        if None not in inputs.sides:
            return file, tf.constant(0, tf.int64)
        return file, pixels.choose_geometry(pixels.read_header(file.data), pixels.Inlets.of(buckets), settings)[1]

    def serve(image: tf.Tensor) -> dict[str, tf.Tensor]:
        """The model runs once for each bucket among the images, so no answer depends on the others in its request."""
        count = tf.size(image)
        signature = graph_repair.RepairedBytes(tf.string, tf.bool), tf.int64
        files, groups = tf.map_fn(repaired, (image, tf.range(count)), fn_output_signature=signature)
        present = tf.unique(groups).y
        extra = {SOURCE_SIZE: tf.map_fn(source_size, files.data, fn_output_signature=tf.int32)} if in_source else {}
        largest = (
            tf.maximum(tf.reduce_max(tf.reshape(extra[SOURCE_SIZE], [-1, 2]), 0), 0) if extra else tf.constant([0, 0])
        )

        def add_group(turn: tf.Tensor, answers: dict[str, tf.Tensor]) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
            rows = tf.where(tf.equal(groups, present[turn]))
            own = graph_repair.RepairedBytes(*(tf.gather_nd(column, rows) for column in files))
            found = answered(own, largest)
            return turn + 1, {name: tf.tensor_scatter_nd_update(answers[name], rows, found[name]) for name in answers}

        blank = {
            name: tf.zeros([count, *in_source.shape(name, like, tf.unstack(largest, 2))], types[name])
            for name, like in outputs.items()
        }
        _, answers = tf.while_loop(
            lambda turn, _: turn < tf.size(present), add_group, (0, blank), parallel_iterations=1
        )
        return {**extra, **answers}

    return serve
