"""From a numpy batch to tensors. A device is sent uint8, or JPEG files, and does the rest itself."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from beam_pipeline.errors import UsageError
from beam_pipeline.imaging.decoding.stored import central_slices
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader.loader import padding, spatial
from beam_pipeline.reader.loader.assembling import Assembler, Undecoded
from beam_pipeline.reader.loader.reading import Batch, EncodedImage
from beam_pipeline.reader.moving import SpatialTargets


class DeviceCopier:
    def __init__(self, assembler: Assembler, device: Any, decodes: bool, mask: bool) -> None:
        """`assembler` says what the images are to become."""
        self._assembler, self._mask = assembler, mask
        try:
            self.device = torch.device("cpu" if device is None else device)
        except (RuntimeError, TypeError) as error:
            raise UsageError(
                f"device must be one of PyTorch's, such as 'cuda' or 'cuda:1'; found {device!r}."
            ) from error
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise UsageError(f"device={device!r} needs a GPU, and PyTorch finds none. Leave device= out for the CPU.")
        if decodes and self.device.type not in ("cuda", "cpu"):
            raise UsageError(f"torchvision decodes only on CUDA and on the CPU; found device={device!r}.")
        self.takes_stored_pixels = decodes or self.device.type != "cpu"  # else the image comes finished

    def sent(self, batch: Batch) -> Batch:
        with self._beside_training() as made:
            if isinstance(batch["image"], Undecoded):
                image, targets = self._assembled(batch["image"], batch["size"])
                batch = batch | targets
            else:
                image = _each(self._tensor, batch["image"])
                if self.takes_stored_pixels:
                    image = _each(lambda pixels: pixels.movedim(-1, -3), image)
            arrays = {key: value for key, value in batch.items() if key != "image" and _holds_arrays(value)}
            columns = {key: _each(self._tensor, value) for key, value in arrays.items()}
            if self.takes_stored_pixels:
                image = self._finished(image, arrays["size"], columns["size"])
            if self._mask:
                columns["mask"] = _real_pixels(columns["size"], *image.shape[2:])
            for value in (*columns.values(), image):
                _each(made.append, value)
        return batch | columns | {"image": image}

    @contextlib.contextmanager
    def _beside_training(self) -> Iterator[list[torch.Tensor]]:
        """On CUDA the block has its own stream, and so overlaps the step before. It lists the tensors that it makes."""
        made: list[torch.Tensor] = []
        if self.device.type != "cuda":
            yield made
            return
        training = torch.cuda.current_stream(self.device)
        with torch.cuda.stream(own := _stream_on(training.device)):
            yield made
        training.wait_stream(own)
        for tensor in made:
            tensor.record_stream(training)

    def _tensor(self, array: Any) -> torch.Tensor:
        tensor = torch.from_numpy(np.require(array, requirements="W"))
        if self.device.type == "cuda":
            pinned = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
            pinned.numpy()[...] = array  # PyTorch would copy on every core, and wait for those that are decoding
            return pinned.to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def _finished(self, image: Any, sizes: Any, sizes_on_device: torch.Tensor) -> Any:
        """Takes uint8, dense or ragged."""
        if not self._assembler.normalize:
            return _each(torch.Tensor.contiguous, image)
        mean, scale = map(self._tensor, padding.constants(self._assembler.reader.dataset))

        def normalized(pixels: torch.Tensor) -> torch.Tensor:
            return pixels.to(torch.float32, memory_format=torch.contiguous_format).sub_(mean).mul_(scale)

        image = _each(normalized, image)
        if not isinstance(image, list) and (sizes != image.shape[2:]).any():
            image.masked_fill_(~_real_pixels(sizes_on_device, *image.shape[2:])[:, None], 0)
        return image

    def _assembled(self, batch: Undecoded, sizes: Any) -> tuple[Any, SpatialTargets]:
        """uint8, dense or ragged; and the keys of boxes and masks. Writes each image's size into `sizes`."""
        assembler, augmenter, keys = self._assembler, self._assembler.augmenter, self._assembler.reader.keys
        jpegs = iter(self._decoded([encoded for encoded, pixels in batch.images if pixels is None]))
        images = [next(jpegs) if pixels is None else self._tensor(pixels).movedim(-1, 0) for _, pixels in batch.images]
        targets = [encoded.targets for encoded, _ in batch.images]
        if augmenter:
            with augmenter.random_states_kept():
                for row, (encoded, _) in enumerate(batch.images):
                    seed = batch.task.seed(row, encoded.path)
                    image, targets[row] = augmenter(images[row].movedim(0, -1), targets[row], encoded.path, seed)
                    images[row] = image.movedim(-1, 0)
        if size := assembler.output_size:
            targets = [
                spatial.centred(keys, own, tuple(it.shape[1:]), size) for own, it in zip(targets, images, strict=True)
            ]
            images = [_centre(image, size) for image in images]
        columns = spatial.batched(keys, targets, batch.task.shape, assembler.max_boxes)
        sizes[:] = [image.shape[1:] for image in images]
        if batch.task.shape is None:
            return images, columns
        dense = torch.zeros(len(images), len(images[0]), *batch.task.shape, dtype=torch.uint8, device=self.device)
        for row, image in enumerate(images):
            dense[row, :, : image.shape[1], : image.shape[2]] = image
        return dense, columns

    def _decoded(self, jpegs: list[EncodedImage]) -> list[torch.Tensor]:
        from torchvision.io import ImageReadMode, decode_jpeg

        mode = ImageReadMode.RGB if len(self._assembler.reader.dataset.mean) == 3 else ImageReadMode.GRAY
        files = [torch.frombuffer(bytearray(image.data), dtype=torch.uint8) for image in jpegs]
        if self.device.type == "cuda":
            # nvJPEG heeds no stream of ours, and may be given memory that work which is still queued reads.
            torch.cuda.current_stream(self.device).synchronize()
        try:
            return list(decode_jpeg(files, mode, self.device)) if files else []
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:  # one unusual file fails them all, and is not named
            warnings.warn(f"torchvision could not decode a batch, so the CPU does: {error}", stacklevel=1)
            return [self._tensor(self._assembler.reader.decoded(image)).movedim(-1, 0) for image in jpegs]


@functools.cache
def _stream_on(device: torch.device) -> Any:
    """One for all loaders, since PyTorch keeps each stream's freed memory apart."""
    return torch.cuda.Stream(device)


def _holds_arrays(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) else value, np.ndarray)


def _each(function: Any, image: Any) -> Any:
    """A ragged `image` or `segmentation` is a list."""
    return list(map(function, image)) if isinstance(image, list) else function(image)


def _real_pixels(size: torch.Tensor, height: int, width: int) -> torch.Tensor:
    rows, columns = torch.arange(height, device=size.device), torch.arange(width, device=size.device)
    return (rows < size[:, :1])[:, :, None] & (columns < size[:, 1:])[:, None, :]


def _centre(image: torch.Tensor, size: Shape) -> torch.Tensor:
    window = image[:, *central_slices(tuple(image.shape[1:]), size)]
    if window.shape[1:] == size:
        return window
    scaled = torch.nn.functional.interpolate(window[None].float(), size, mode="bilinear", antialias=True)
    return scaled[0].round_().to(torch.uint8)
