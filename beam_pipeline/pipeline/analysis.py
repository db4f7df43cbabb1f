"""The TF Transform analysis, and the export of its graph."""

import hashlib
import posixpath
import tempfile
from pathlib import Path
from typing import Any

import apache_beam as beam
import tensorflow as tf
from apache_beam.pvalue import AsSingleton

from beam_pipeline.format import names
from beam_pipeline.imaging import envelope
from beam_pipeline.pipeline import preprocessing
from beam_pipeline.pipeline.blocks import Block
from beam_pipeline.pipeline.exported import load_graph
from beam_pipeline.pipeline.run import Run, Transform
from beam_pipeline.pipeline.stage import Stage
from beam_pipeline.pipeline.tf_transform import metadata_io, tft, tft_beam
from beam_pipeline.planning.census import Frame
from beam_pipeline.planning.statistics import Moments
from beam_pipeline.planning.summary import PixelSums
from beam_pipeline.process import without_log
from beam_pipeline.settings import Settings


class AnalyzePixels(Stage):
    """Blocks of rows with channel sums in; one Transform out."""

    def __init__(self, run: beam.PCollection, frame: beam.PCollection, settings: Settings, temp_dir: str) -> None:
        super().__init__()
        self._run, self._frame, self._settings, self._temp_dir = run, frame, settings, temp_dir

    def expand(self, blocks: beam.PCollection) -> beam.PCollection:
        settings = self._settings
        sums = blocks | "Sums" >> beam.Map(_sums, AsSingleton(self._run))
        buckets = self._frame | "Buckets" >> beam.Map(_buckets, settings)
        dataset = ((sums, buckets) | beam.Flatten(), preprocessing.metadata(settings))
        # TF Transform's advice on speed does not apply, since only a few rows reach the analyzers.
        with tft_beam.Context(temp_dir=self._temp_dir), without_log("absl", "passing instance dicts"):
            graph, metadata = dataset | tft_beam.AnalyzeDataset(preprocessing.preprocessing_fn(settings))
        return graph | "Export" >> beam.Map(_export, AsSingleton(metadata.deferred_metadata), AsSingleton(self._run))


def _buckets(frame: Frame, settings: Settings) -> Any:
    return preprocessing.instance(PixelSums(), frame.buckets, settings)


def _sums(block: Block, run: Run) -> Any:
    sums = PixelSums()
    sums.add(block.rows)
    return preprocessing.instance(sums, [], run.settings)


def _export(saved_model: str, metadata: Any, run: Run) -> Any:
    """Writes what `WriteTransformFn` would. That transform fails if it is retried, and cannot write to S3."""
    if run.previous:  # a graph that may run later, as a template does, always analyzes; stored constants still win
        return run.stored_transform()
    run.advance("Exporting the TF Transform graph")
    with tempfile.TemporaryDirectory() as local:
        _copy_model(saved_model, Path(local, tft.TFTransformOutput.TRANSFORM_FN_DIR))
        metadata_io.write_metadata(metadata, f"{local}/{tft.TFTransformOutput.TRANSFORMED_METADATA_DIR}")
        outputs = load_graph(local)([envelope.raw_rgb((1, 1), 1, 1, bytes(3))])
        found = sorted(filter(Path.is_file, Path(local).rglob("*")))
        files = {str(file.relative_to(local)): file.read_bytes() for file in found}
    # Two tracings differ in their bytes, and a worker that its runner has given up on may still be writing.
    path = names.transform(run.version, hashlib.sha256(b"".join(files.values())).hexdigest())
    for name, data in files.items():
        run.request.output.write(f"{path}/{name}", data)
    digests = {f"{path}/{name}": hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return Transform(path, Moments(outputs["mean"][0].numpy().tolist(), outputs["std"][0].numpy().tolist()), digests)


def _copy_model(source: str, target: Path) -> None:
    target.mkdir()
    for name in tf.io.gfile.listdir(source):
        child = posixpath.join(source, name := name.rstrip("/"))
        if not tf.io.gfile.isdir(child):
            tf.io.gfile.copy(child, str(target / name))
        elif not name.startswith("."):  # TF Transform keeps its own notes in a hidden folder
            _copy_model(child, target / name)
