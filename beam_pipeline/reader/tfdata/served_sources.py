"""A served model's boxes and masks, from the pixels of its input back to those of each upright file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import tensorflow as tf

from beam_pipeline.errors import UsageError
from beam_pipeline.format.decisions import IGNORE
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.imaging import geometry
from beam_pipeline.imaging.graph import pixels
from beam_pipeline.options.limits import Shape
from beam_pipeline.targets.batch_keys import NO_OBJECT
from beam_pipeline.text import some

ToSource = bool | Sequence[str]


def checked_to_source(value: object) -> ToSource:
    if not isinstance(value, bool) and not (
        isinstance(value, list | tuple) and all(isinstance(it, str) for it in value)
    ):
        raise UsageError(f"to_source takes True, False, or a list of the names of outputs; found {value!r}.")
    return value


def shown_window(repaired: tf.Tensor, manifest: Manifest, output_size: Shape | None) -> tf.Tensor:
    """The part of the upright file that the model is given: float64 [[y0, x0], [y1, x1]]."""
    file = pixels.read_header(repaired)
    planned, _ = pixels.choose_geometry(file, pixels.Inlets.of(manifest.buckets), manifest.settings)
    sides, stored = tf.cast(file.upright_size, tf.float32), tf.cast(planned.size, tf.float32)
    halvings = tf.where(tf.equal(file.first_byte, 0xFF), geometry.jpeg_halvings(tf, sides, stored), 0)
    ratio = tf.gather(tf.constant(geometry.JPEG_RATIOS, tf.float32), halvings)
    is_reversed = tf.gather(geometry.REVERSED_AXES, file.orientation)
    first, length = (
        tf.cast(it, tf.float64) for it in geometry.source_window(tf, sides, ratio, planned.crop, is_reversed)
    )
    if output_size:
        stored = tf.cast(stored, tf.float64)
        begin, kept = geometry.central_window(tf, stored, tf.constant(output_size, tf.float64))
        first, length = first + begin * length / stored, kept * length / stored
    return tf.stack([first, first + length])


@dataclass(frozen=True)
class SourceOutputs:
    """The outputs of a model that go back to the source's pixels."""

    boxes: tuple[str, ...]
    masks: Mapping[str, int]  # each with the axis of its rows, in one image's answer

    @classmethod
    def of(cls, outputs: Mapping[str, tf.Tensor], sides: Sequence[int | None], wanted: ToSource) -> "SourceOutputs":
        """`sides` are those of the model's input."""
        axes = {name: _row_axis(output.shape[1:], sides) for name, output in outputs.items()}
        masks = {name: axis for name, axis in axes.items() if axis is not None}
        boxes = [
            name
            for name, it in outputs.items()
            if name not in masks and it.shape[1:].rank in (1, 2) and it.shape[-1] == 4
        ]
        coarse = {
            name: axis
            for name in outputs
            if name not in masks and (axis := _coarse_row_axis(outputs[name].shape[1:], sides)) is not None
        }
        if wanted is True and coarse:
            raise UsageError(
                f"{some(list(coarse))} could be masks that are coarser than the input. "
                "Name the outputs that are boxes or masks, as in to_source=['boxes', 'masks']."
            )
        masks |= coarse
        shapes = ", ".join(f"{name} {output.shape}" for name, output in outputs.items())
        if wanted is True and len(boxes) > 1:
            raise UsageError(
                f"Several outputs could be boxes: {some(boxes)}. Name those that are, as in to_source=['boxes']."
            )
        names = [*boxes, *masks] if wanted is True else wanted or []
        if wanted and not (names and set(names) <= {*boxes, *masks}):
            raise UsageError(
                f"to_source={wanted!r} needs outputs that are boxes as [B, N, 4], or masks of the input's height and "
                f"width. The model has {shapes}."
            )
        return cls(tuple(it for it in boxes if it in names), {it: masks[it] for it in masks if it in names})

    def __bool__(self) -> bool:
        return bool(self.boxes or self.masks)

    def shape(self, name: str, output: tf.Tensor, largest: Sequence[tf.Tensor | None]) -> list[tf.Tensor | int | None]:
        """Of one image's answer. Masks are padded to the `largest` source of their request."""
        shape: list[tf.Tensor | int | None] = list(output.shape[1:])
        if name in self.masks:
            shape[self.masks[name] : self.masks[name] + 2] = largest
        return shape

    def dtype(self, name: str, output: tf.Tensor) -> tf.DType:
        return tf.float32 if name in self.boxes else output.dtype

    def moved(
        self, answers: Mapping[str, tf.Tensor], window: tf.Tensor, sizes: tf.Tensor, largest: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """For one image. `sizes` has its own in the model's input, that input's with padding, and its source's."""
        (own, padded, source), answers = tf.unstack(tf.cast(sizes, tf.float64), 3), dict(answers)
        for name in self.boxes:
            boxes = tf.cast(answers[name], tf.float64)
            scale, first = (tf.gather(it, [1, 0, 1, 0]) for it in ((window[1] - window[0]) / own, window[0]))
            is_padding = tf.reduce_all(tf.equal(boxes, NO_OBJECT), -1, keepdims=True)
            answers[name] = tf.cast(tf.where(is_padding, boxes, boxes * scale + first), tf.float32)
        for name, row_axis in self.masks.items():
            mask = answers[name]
            filler = tf.cast(IGNORE * (mask.shape.rank == 2 and mask.dtype.is_integer), mask.dtype)
            for side, axis in enumerate((row_axis, row_axis + 1)):
                # A model may answer more coarsely than it was asked.
                count = own[side] * tf.cast(tf.shape(mask)[axis], tf.float64) / padded[side]
                steps = tf.cast(tf.range(largest[side]), tf.float64)
                positions, is_shown = geometry.shown_positions(tf, steps, window[0, side], window[1, side], count)
                is_shown = tf.reshape(is_shown & (steps < source[side]), [-1, *[1] * (mask.shape.rank - axis - 1)])
                mask = tf.where(is_shown, tf.gather(mask, tf.cast(positions, tf.int32), axis=axis), filler)
            answers[name] = mask
        return answers


def _row_axis(shape: tf.TensorShape, sides: Sequence[int | None]) -> int | None:
    """In [H, W], [H, W, C] or [N, H, W]."""
    known = shape.as_list() if shape.rank in (2, 3) else []
    return next((axis for axis in range(len(known) - 1) if known[axis : axis + 2] == list(sides)), None)


def _coarse_row_axis(shape: tf.TensorShape, sides: Sequence[int | None]) -> int | None:
    """For an input of a fixed size. [N, 4] is always boxes."""
    strides = (2, 4, 8, 16, 32) if shape.rank == 3 or shape[-1:] != [4] else ()
    axes = (_row_axis(shape, [-(-side // stride) if side else -1 for side in sides]) for stride in strides)
    return next((axis for axis in axes if axis is not None), None)
