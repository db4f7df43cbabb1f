"""Listing the input."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput

from beam_pipeline.format.samples import Sample
from beam_pipeline.pipeline.elements import Block, Listed, Many, One
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.transforms import FlatMap, Merge, stage
from beam_pipeline.sources import listing
from beam_pipeline.sources.listing import Visit

# A graph cannot loop. Folders are spread over workers this many times; below that, each worker walks its own.
_FAN_OUTS = 3


@stage
def ListFiles(run: One[Run]) -> Many[Listed]:
    """Returns a sample for each file, with its source. There is always a block, if only an empty one."""
    folders, found = run | "Root" >> beam.Map(lambda run: listing.start(run.request.input)).with_output_types(Visit), []
    for depth in range(_FAN_OUTS):
        scan = FlatMap(_scan, run).with_output_types(Listed, folders=Visit).with_outputs("folders", main="files")
        level = folders | f"ListLevel{depth}" >> scan
        found.append(level.files)
        folders = level.folders | f"SpreadLevel{depth + 1}" >> beam.Reshuffle()
    return (*found, folders | "ListDeeper" >> FlatMap(_walk, run)) | Merge(Listed)


def _scan(visit: Visit, run: Run) -> Iterator[Any]:
    if not visit.prefix:
        yield Listed()
    for block in Block.of(listing.scan(run.request.input, visit), run.request.sizes.samples):
        yield from (TaggedOutput("folders", found) for found in block if isinstance(found, Visit))
        yield from _counted([found for found in block if isinstance(found, Sample)], run)


def _walk(visit: Visit, run: Run) -> Iterator[Listed]:
    return _counted(listing.walk(run.request.input, visit), run)


def _counted(samples: Iterable[Sample], run: Run) -> Iterator[Listed]:
    for block in Listed.of(samples, run.request.sizes.samples):
        sizes = [sample.source.bytes for sample in block if not sample.is_folder]
        run.count("list", files=len(sizes), bytes=sum(sizes))
        run.advance("Listing files", len(sizes))
        yield block
