"""The TF Transform analysis, and the export of its graph."""

import hashlib
import posixpath
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import tensorflow as tf

from beam_pipeline.format import names
from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.analysis import preprocessing
from beam_pipeline.pipeline.analysis.tf_transform import metadata_io, tft, tft_beam, tfxio
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.statistics import ExportedGraph
from beam_pipeline.planning.summary import PixelSums


@stage
def AnalyzeWithTransform(
    sums: Many[PixelSums], run: One[Run], dataset: One[DatasetPlan], settings: Settings, temp_dir: str
) -> One[ExportedGraph]:
    """Only on Beam. `temp_dir` must be a folder that TensorFlow can open from every worker."""
    # Arrow batches, not dicts. For those, TF Transform puts a coder into the pipeline that holds protobuf's repeated
    # fields. A pipeline that is a global frees them after protobuf's module has gone, which crashes the exit.
    schema = tft.DatasetMetadata.from_feature_spec(preprocessing.input_spec(settings)).schema
    columns = tfxio.TFExampleBeamRecord("inmem", schema=schema, telemetry_descriptors=["beam_pipeline"])
    rows = sums | "AsRows" >> flow.Map(_row, dataset, settings, columns.ArrowSchema())
    with tft_beam.Context(temp_dir=temp_dir):
        analyze = tft_beam.AnalyzeDataset(preprocessing.preprocessing_fn(settings))
        saved_model, metadata = (rows.data, columns.TensorAdapterConfig()) | analyze
    # The export waits for the metadata, so that TF Transform has done with `temp_dir` before the commit clears it.
    export = flow.Map(_export, One(sums.engine, metadata.deferred_metadata), run)
    return One(sums.engine, saved_model) | "Export" >> export


def _row(sums: PixelSums, dataset: DatasetPlan, settings: Settings, schema: pa.Schema) -> pa.RecordBatch:
    return preprocessing.analyzer_row(sums, dataset, settings.channels, schema)


def _export(saved_model: str, metadata: Any, run: Run) -> ExportedGraph:
    """Writes what `WriteTransformFn` would. That transform fails if it is retried, and cannot write to S3."""
    if run.previous and run.latest_graph:  # a graph that may run later, as a template does, analyzes in an update too
        return run.latest_graph
    run.advance("Exporting the TF Transform graph")
    with tempfile.TemporaryDirectory() as local:
        _copy_model(saved_model, Path(local, tft.TFTransformOutput.TRANSFORM_FN_DIR))
        metadata_io.write_metadata(metadata, f"{local}/{tft.TFTransformOutput.TRANSFORMED_METADATA_DIR}")
        constants = preprocessing.constants(local)
        found = sorted(filter(Path.is_file, Path(local).rglob("*")))
        files = {str(file.relative_to(local)): file.read_bytes() for file in found}
    # Two tracings differ in their bytes, and a worker that its runner has given up on may still be writing.
    path = names.transform(run.version, hashlib.sha256(b"".join(files.values())).hexdigest())
    for name, data in files.items():
        run.request.output.write(f"{path}/{name}", data)
    digests = {f"{path}/{name}": hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return ExportedGraph(path, constants, digests)


def _copy_model(source: str, target: Path) -> None:
    target.mkdir()
    for name in tf.io.gfile.listdir(source):
        child = posixpath.join(source, name := name.rstrip("/"))
        if not tf.io.gfile.isdir(child):
            tf.io.gfile.copy(child, str(target / name))
        elif not name.startswith("."):  # TF Transform keeps its own notes in a hidden folder
            _copy_model(child, target / name)
