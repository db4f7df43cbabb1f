"""Listing the input."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_pipeline.format.rows import FOLDER, Row
from beam_pipeline.pipeline.blocks import Block, Merge, in_blocks
from beam_pipeline.pipeline.run import Run, count
from beam_pipeline.pipeline.stage import Stage
from beam_pipeline.sources import listing

# A graph cannot loop. Folders are spread over workers this many times; below that, each worker walks its own.
_FAN_OUTS = 3


class ListFiles(Stage):
    """The Run in; blocks of listed rows out."""

    def expand(self, run: beam.PCollection) -> beam.PCollection:
        visits = run | "Root" >> beam.Map(lambda run: listing.start(run.request.input))
        found = []
        for depth in range(_FAN_OUTS):
            level = visits | f"Scan{depth}" >> beam.FlatMap(_scan, AsSingleton(run)).with_outputs("visits", main="rows")
            found.append(level.rows)
            visits = level.visits | f"Spread{depth}" >> beam.Reshuffle()
        found.append(visits | "Walk" >> beam.FlatMap(_walk, AsSingleton(run)))
        return tuple(found) | Merge()


def _scan(visit: Any, run: Run) -> Iterator[Block]:
    for block in in_blocks(listing.scan(run.request.input, visit)):
        yield from (TaggedOutput("visits", found) for found in block.rows if isinstance(found, listing.Visit))
        yield from _counted([found for found in block.rows if isinstance(found, Row)], run)


def _walk(visit: Any, run: Run) -> Iterator[Block]:
    return _counted(listing.walk(run.request.input, visit), run)


def _counted(rows: Iterable[Row], run: Run) -> Iterator[Block]:
    for block in in_blocks(rows):
        files = [row for row in block.rows if row.status != FOLDER]
        count("list", files=len(files), bytes=sum(row.bytes for row in files))
        run.advance("Listing files", len(files))
        yield block
