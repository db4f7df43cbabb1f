"""tf.data on the loader's plan of an epoch, for what TensorFlow's own file reader cannot do.

That reads a file from its start, with TensorFlow's credentials, and not from S3. Here Python fetches and checks the
records that are wanted, and tf.data decodes them.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from beam_pipeline.errors import BeamPipelineError
from beam_pipeline.reader.epochs.planner import PassPlanner, Position
from beam_pipeline.reader.epochs.records import RecordFinder
from beam_pipeline.reader.request import BatchRequest
from beam_pipeline.reader.schedule import MOST_EPOCHS
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.reader.storage.payloads import PayloadReader
from beam_pipeline.reader.tfdata.streams import StepRecords

T = TypeVar("T")
_TEXTS, _NUMBER = tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int64)
_STEP = StepRecords(_TEXTS, _TEXTS, _NUMBER, _NUMBER, _NUMBER, tf.TensorSpec([None], tf.int64))


class PlannedSteps:
    def __init__(self, files: Files, request: BatchRequest) -> None:
        self._files, self._request = files, request
        self._planner, self._finder = PassPlanner(request, None, files.is_streamed), RecordFinder(files, request.groups)
        self._failure: BeamPipelineError | None = None

    def numbered(self, epochs: tf.data.Dataset) -> tf.data.Dataset:
        """Takes the numbers of a pass's epochs. Gives its steps from `start_step` on, each with its epoch's number."""

        @tf.autograph.experimental.do_not_convert
        def steps(first: tf.Tensor) -> tf.data.Dataset:
            return tf.data.Dataset.from_generator(self._steps, args=(first,), output_signature=(_STEP, _NUMBER))

        return epochs.take(1).flat_map(steps).prefetch(2)

    def raising_own_errors(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        """TensorFlow puts a generator's error into one of its own. A loop over this dataset gets the original."""

        def iterate(inherited: Callable[[], Any]) -> Any:
            return _overriding(inherited(), "__next__", advance)

        def advance(inherited: Callable[[], Any]) -> Any:
            try:
                return inherited()
            except tf.errors.OpError as error:
                if self._failure and str(self._failure) in error.message:
                    raise self._failure from self._failure.__cause__
                raise

        return _overriding(dataset, "__iter__", iterate)

    def _steps(self, first: int) -> Iterator[tuple[StepRecords, int]]:
        files, request = self._files, self._request
        reader, start = PayloadReader.of(files), Position(int(first), request.start_step, 0)
        found = self._finder.found(self._planner.steps(start))
        try:
            with contextlib.closing(found), files.noticing_pruning(request.manifest.version):
                for planned, repeats, records in found:
                    shards = [f"{files.root}/{place[0]}" for place in records.places]
                    texts = np.array(reader.read(records), object), np.array(shards, object)
                    step = StepRecords(*texts, planned.step.real, len(shards), planned.step.group, np.array(repeats))
                    yield step, (start.epoch + planned.lap) % MOST_EPOCHS
        except BeamPipelineError as error:
            self._failure = error
            raise


def _overriding(instance: T, name: str, around: Callable[[Callable[[], Any]], Any]) -> T:
    """Python looks a special method up on the class. A subclass is still what Keras and tf.function expect."""
    base = type(instance)
    instance.__class__ = type(base.__name__, (base,), {name: lambda own: around(partial(getattr(base, name), own))})
    return instance
