"""Writing shards. The writer reads its own images, so only their paths have crossed a shuffle."""

import hashlib
import importlib.metadata
import itertools
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import tensorflow as tf
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_pipeline import __version__
from beam_pipeline.format import completions, names, records
from beam_pipeline.format.rows import PENDING, REJECTED, WRITTEN, Row
from beam_pipeline.format.shards import OldRecords, Record, write_shards
from beam_pipeline.imaging import encoder
from beam_pipeline.pipeline import examples, workers
from beam_pipeline.pipeline.blocks import Block, Count
from beam_pipeline.pipeline.exported import float16_renderer
from beam_pipeline.pipeline.run import Run, Transform, count
from beam_pipeline.pipeline.stage import Stage
from beam_pipeline.planning.census import Frame
from beam_pipeline.planning.changes import Rejects
from beam_pipeline.planning.shards import ShardPlan, Task, record_order
from beam_pipeline.settings import ADJUSTABLE


class WriteShards(Stage):
    """A block for each task in; out, blocks of finished rows, and (Shard, digest of its table part) pairs."""

    def __init__(self, *sides: beam.PCollection) -> None:
        """The Run, the Frame, the ShardPlan and, for float16 only, the Transform."""
        super().__init__()
        self._sides = sides

    def expand(self, tasks: beam.PCollection) -> tuple[beam.PCollection, beam.PCollection]:
        written = tasks | beam.FlatMap(_write, *map(AsSingleton, self._sides)).with_outputs("shards", main="rows")
        return written.rows, written.shards


class MeasurePixels(Stage):
    """A block for each task in; blocks with channel sums out. float16 needs the statistics before it can write."""

    def __init__(self, run: beam.PCollection, plan: beam.PCollection) -> None:
        super().__init__()
        self._run, self._plan = run, plan

    def expand(self, tasks: beam.PCollection) -> beam.PCollection:
        measured = tasks | beam.FlatMap(_measure, AsSingleton(self._run), AsSingleton(self._plan))
        rejects = AsSingleton(measured | "Losses" >> Count(Rejects, Rejects.add), default_value=None)
        return measured | "Check" >> beam.Map(_unless_too_many_are_missing, rejects, AsSingleton(self._run))


def _unless_too_many_are_missing(block: Block, rejects: Rejects, run: Run) -> Block:
    """The input may be back by the time it is written, and the statistics would then be those of a fragment."""
    run.refusing(lambda: rejects.check_missing(run.settings))
    return block


def _measure(block: Block, run: Run, plan: ShardPlan) -> Iterator[Block]:
    if run.previous:
        return
    render, rows = encoder.renderer(run.settings, measure_only=True), []

    def measure(chunk: list[Row]) -> list[Row]:
        return [result.row for result in encoder.encode(run.request.input, chunk, run.settings, render)]

    for chunk in workers.in_order(measure, block.rows, run.request):
        run.advance("Measuring pixels", len(chunk), plan.images)
        rows += chunk
    yield Block(rows)


def _write(block: Block, run: Run, frame: Frame, plan: ShardPlan, transform: Any = None) -> Iterator[Block]:
    task = plan.task(block.rows[0])
    assert task
    writer = _Writer(task, sorted(block.rows, key=record_order), run, frame, plan, transform)
    finished, left_out = writer.complete()
    for shard, table_sha256, rows in finished:
        count("write", images=shard.count, bytes=shard.bytes, shards=1)
        yield TaggedOutput("shards", (shard, table_sha256))
        yield Block(rows)
    count("write", rejects=sum(row.status == REJECTED for row in left_out))
    yield Block(left_out)


class _Writer:
    def __init__(
        self, task: Task, rows: list[Row], run: Run, frame: Frame, plan: ShardPlan, transform: Transform | None
    ) -> None:
        self.task, self.rows, self.run, self.plan, self.transform = task, rows, run, plan, transform
        self.output, self.shape = run.request.output, frame.buckets[task.bucket]
        self.ids = {name: number for number, name in enumerate(frame.classes)}

    def complete(self) -> completions.Completion:
        digest = self._digest()
        if done := completions.load(self.output, digest, self.rows, self.run.damaged):
            count("write", reused_shards=len(done.finished))
            self.run.advance("Writing shards", len(self.rows), self.plan.images)
        else:
            done = self._write()
            completions.save(self.output, digest, done)
        return done

    def _digest(self) -> str:
        """Of everything that decides the shard's bytes."""
        settings = {k: v for k, v in self.run.settings.to_json().items() if k not in ADJUSTABLE or k == "shard_mb"}
        libraries = [__version__, tf.__version__, *map(importlib.metadata.version, ("pillow", "pillow-heif"))]
        files = [(*row[:4], row.label, self.ids.get(row.label or ""), row.stored_size) for row in self.rows]
        inputs = (self.run.request.input.root, self.task, self.shape, self.transform and self.transform.constants)
        return hashlib.sha256(repr((inputs, settings, libraries, files)).encode()).hexdigest()[: names.DIGEST_LENGTH]

    def _write(self) -> completions.Completion:
        left_out: list[Row] = []

        def good_records() -> Iterator[Record]:
            for record in self._records():
                if record.row.status == WRITTEN:
                    yield record
                else:
                    left_out.append(record.row)

        limit = self.run.settings.shard_mb * 1e6
        finished = list(write_shards(self.output, good_records(), self.task.split, self.shape, self.task.since, limit))
        return completions.Completion(finished, left_out)

    def _records(self) -> Iterator[Record]:
        """In the order of the rows: copied from an old shard where possible, else from the source."""
        run = self.run
        old = OldRecords(self.output, run.previous.shards if run.previous else [], run.damaged)
        is_new = [row.status == PENDING or row.shard in run.damaged for row in self.rows]
        to_decode = list(itertools.compress(self.rows, is_new))
        count("write", decoded=len(to_decode), source_bytes=sum(row.bytes for row in to_decode))
        new = itertools.chain.from_iterable(workers.in_order(self._encode, to_decode, run.request))
        for done, row in enumerate(self.rows):
            if done % 32 == 0:
                run.advance("Writing shards", min(32, len(self.rows) - done), self.plan.images)
            if is_new[done]:
                yield next(new)
            elif framed := old.get(row):
                yield Record(row, framed)
            else:
                yield from self._encode([row])

    def _encode(self, rows: list[Row]) -> list[Record]:
        settings = self.run.settings
        render = (
            float16_renderer(self.output, self.transform, settings) if self.transform else encoder.renderer(settings)
        )
        return list(map(self._record, encoder.encode(self.run.request.input, rows, settings, render)))

    def _record(self, image: encoder.Encoded) -> Record:
        if image.row.status != WRITTEN:
            return Record(image.row, b"")
        label = self.ids[image.row.label] if image.row.label else records.UNLABELLED
        return Record(image.row, records.frame(examples.serialized(image, label, self.run.settings.channels)))
