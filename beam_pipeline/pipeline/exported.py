"""Rendering float16 records, which hold the output of the exported TF Transform graph itself."""

import functools
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format.records import ENCODED
from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging import envelope, pixels
from beam_pipeline.imaging.encoder import Renderer
from beam_pipeline.planning.statistics import ExportedGraph
from beam_pipeline.settings import Settings

_loading = threading.Lock()


def float16_renderer(output: Folder, graph: ExportedGraph, settings: Settings) -> Renderer:
    with _loading:
        layer = _fetched(output, graph.path, tuple(graph.digests))
    mean, std = (tf.constant(values, tf.float32) for values in graph.constants)

    def render(inputs: list[bytes], samples: list[Sample]) -> tuple[list[bytes], list[list[int]]]:
        stored, sums = [], []
        images = layer({ENCODED.name: tf.constant(list(map(envelope.settled, inputs)))})["image"]
        for flat, sample in zip(images, samples, strict=True):
            size = sample.geometry.size
            stored.append(flat.numpy().astype(np.dtype("<f2")).tobytes())
            restored = pixels.restore_rows(tf.reshape(flat, [size[0], -1]), mean, std)
            sums.append(pixels.channel_sums(tf.reshape(restored, [*size, settings.channels])).numpy().tolist())
        return stored, sums

    return render


@functools.lru_cache(maxsize=2)
def _fetched(output: Folder, path: str, files: tuple[str, ...]) -> Any:
    """Through a local copy, because TensorFlow cannot open every kind of output folder."""
    from beam_pipeline.pipeline.tf_transform import tft  # it is slow to load

    with tempfile.TemporaryDirectory() as local:
        for name in files:
            copy = Path(local, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(output.read(name))
        return tft.TFTransformOutput(f"{local}/{path}").transform_features_layer()
