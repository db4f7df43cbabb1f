"""The TF Transform analysis, and the export of its graph."""

import hashlib
import posixpath
from typing import Any

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform.beam as tft_beam
from apache_beam.pvalue import AsSingleton

from beam_pipeline.images import envelope
from beam_pipeline.job import preprocessing
from beam_pipeline.job.blocks import Block
from beam_pipeline.job.exported import load_graph
from beam_pipeline.job.run import Run, Transform
from beam_pipeline.job.stage import Stage
from beam_pipeline.planning.statistics import Moments
from beam_pipeline.planning.summary import PixelSums
from beam_pipeline.settings import Settings
from beam_pipeline.store import names


class AnalyzePixels(Stage):
    """Blocks of rows with channel sums in; one Transform out."""

    def __init__(self, run: beam.PCollection, frame: beam.PCollection, settings: Settings, temp_dir: str) -> None:
        super().__init__()
        self._run, self._frame, self._settings, self._temp_dir = run, frame, settings, temp_dir

    def expand(self, blocks: beam.PCollection) -> beam.PCollection:
        settings, staged = self._settings, posixpath.join(self._temp_dir, "exported")
        sums = blocks | "Sums" >> beam.Map(_sums, AsSingleton(self._run))
        buckets = self._frame | "Buckets" >> beam.Map(
            lambda frame: preprocessing.instance(PixelSums(), frame.buckets, settings)
        )
        instances = (sums, buckets) | beam.Flatten()
        with tft_beam.Context(temp_dir=self._temp_dir):
            analysis = tft_beam.AnalyzeDataset(preprocessing.preprocessing_fn(settings))
            written = (instances, preprocessing.metadata(settings)) | analysis | tft_beam.WriteTransformFn(staged)
        return written | "Export" >> beam.Map(_export, staged, AsSingleton(self._run))


def _sums(block: Block, run: Run) -> Any:
    sums = PixelSums()
    sums.add(block.rows)
    return preprocessing.instance(sums, [], run.settings)


def _export(_: Any, staged: str, run: Run) -> Any:
    """A graph that may run later, as a template does, always analyzes; a previous version's constants still win."""
    if run.previous:
        return run.stored_transform()
    run.advance("Exporting the TF Transform graph")
    path, digests = names.transform(run.version, run.name), {}
    for folder, _, files in tf.io.gfile.walk(staged):
        for file in files:
            source = posixpath.join(folder, file)
            name = path + source.removeprefix(staged)
            with tf.io.gfile.GFile(source, "rb") as stream:
                data = stream.read()
            run.request.output.write(name, data)
            digests[name] = hashlib.sha256(data).hexdigest()
    outputs = load_graph(staged)([envelope.raw_rgb(1, 1, bytes(3))])
    return Transform(path, Moments(outputs["mean"][0].numpy().tolist(), outputs["std"][0].numpy().tolist()), digests)
