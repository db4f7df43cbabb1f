"""Running an exported TF Transform graph."""

import functools
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format import records
from beam_pipeline.format.rows import Row
from beam_pipeline.imaging import pixels
from beam_pipeline.imaging.encoder import Renderer
from beam_pipeline.pipeline.run import Transform
from beam_pipeline.settings import Settings

_loading = threading.Lock()


def load_graph(folder: str) -> Any:
    """A function from a list of encoded images to the graph's outputs."""
    from beam_pipeline.pipeline.tf_transform import tft

    layer = tft.TFTransformOutput(folder).transform_features_layer()
    return lambda inputs: layer({records.ENCODED: tf.constant(inputs)})


def float16_renderer(output: Folder, transform: Transform, settings: Settings) -> Renderer:
    with _loading:
        graph = _fetched(output, transform.path, tuple(transform.digests))
    mean, std = (tf.constant(values, tf.float32) for values in transform.constants)

    def render(inputs: list[bytes], rows: list[Row]) -> tuple[list[bytes], list[list[int]]]:
        stored, sums = [], []
        for flat, row in zip(graph(inputs)["image"], rows, strict=True):
            stored.append(flat.numpy().astype(np.dtype("<f2")).tobytes())
            restored = pixels.restore_rows(tf.reshape(flat, [row.stored_height, -1]), mean, std)
            sums.append(
                pixels.channel_sums(tf.reshape(restored, [*row.stored_size, settings.channels])).numpy().tolist()
            )
        return stored, sums

    return render


@functools.lru_cache(maxsize=2)
def _fetched(output: Folder, path: str, files: tuple[str, ...]) -> Any:
    """Through a local copy, because TensorFlow cannot open every kind of output folder."""
    with tempfile.TemporaryDirectory() as local:
        for name in files:
            copy = Path(local, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(output.read(name))
        return load_graph(f"{local}/{path}")
