"""Counting the finished rows, and storing those that are in no shard."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from beam_pipeline.format import table
from beam_pipeline.format.rows import IGNORED, REJECTED, WRITTEN, Row, stable_hash
from beam_pipeline.pipeline.blocks import Block, Count, Regroup, SumTallies, partitions
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.stage import Stage
from beam_pipeline.planning.duplicates import Copy
from beam_pipeline.planning.summary import Summary

_PART_BLOCKS = 25  # a part of the table holds at most about this many blocks of rows


class Summarize(Stage):
    """Blocks of finished rows in; out, one Summary, and a (path, digest) for each table part of left-out files."""

    def __init__(self, run: beam.PCollection, row_count: beam.PCollection) -> None:
        super().__init__()
        self._run, self._row_count = run, row_count

    def expand(self, blocks: beam.PCollection) -> tuple[beam.PCollection, beam.PCollection]:
        row_count = AsSingleton(self._row_count)
        files = blocks | "Files" >> Count(Summary, Summary.add)
        copies = blocks | "ByDigest" >> Regroup(_by_digest, row_count) | "Copies" >> Count(Summary, Summary.add_copies)
        parts = (
            blocks
            | "LeftOut" >> Regroup(_left_out, row_count)
            | "WriteTable" >> beam.Map(_write_part, AsSingleton(self._run))
        )
        return (files, copies) | beam.Flatten() | beam.CombineGlobally(SumTallies(Summary)).without_defaults(), parts


def _by_digest(rows: list[Row], row_count: int) -> Iterator[tuple[int, Copy]]:
    for row in rows:
        if row.status == WRITTEN and row.sha256 and row.split:
            yield int(row.sha256[:12], 16) % partitions(row_count), Copy(row.sha256, row.path, row.split, row.label)


def _left_out(rows: list[Row], row_count: int) -> Iterator[tuple[int, Row]]:
    keys = partitions(row_count // _PART_BLOCKS)
    return ((stable_hash(row.path) % keys, row) for row in rows if row.status in (REJECTED, IGNORED))


def _write_part(block: Block, run: Run) -> Any:
    return table.write_part(run.request.output, sorted(block.rows, key=lambda row: row.path))
