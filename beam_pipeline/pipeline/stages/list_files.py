"""Listing the input."""

from collections.abc import Iterable, Iterator

from beam_pipeline.format.samples import Sample
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Listed
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.flow.blocks import Block
from beam_pipeline.pipeline.run import Run
from beam_pipeline.sources.inputs import listing
from beam_pipeline.sources.inputs.listing import Visit


@stage
def ListFiles(run: One[Run]) -> Many[Listed]:
    """Returns a sample for each file, with its source. There is always a block, if only an empty one."""
    files, deeper = run | "ListLevel0" >> flow.Fork(_scan_root)
    found = [files]
    for depth, level in enumerate(_LEVELS, 1):
        files, deeper = deeper | f"SpreadLevel{depth}" >> flow.Spread() | f"ListLevel{depth}" >> flow.Fork(level, run)
        found.append(files)
    rest = deeper | "SpreadTheRest" >> flow.Spread() | "ListTheRest" >> flow.FlatMap(_walk, run)
    return (*found, rest) | flow.Merge(Listed)


def _scan_root(run: Run) -> Iterator[Listed | Visit]:
    yield Listed()
    yield from _scan(listing.start(run.request.input, run.settings), run)


def _scan(visit: Visit, run: Run) -> Iterator[Listed | Visit]:
    return _in_blocks(listing.scan(run.request.input, visit, run.request.sizes.samples), run)


def _descend(visit: Visit, run: Run) -> Iterator[Listed | Visit]:
    return _in_blocks(listing.descend(run.request.input, visit, run.request.sizes.samples), run)


def _walk(visit: Visit, run: Run) -> Iterator[Listed]:
    return (found for found in _in_blocks(listing.walk(run.request.input, visit), run) if isinstance(found, Listed))


# A graph cannot loop. Three levels of folders are spread over the workers. Below them each worker walks its own, and
# hands on only the shares of large folders.
_LEVELS = (_scan, _scan, _descend)  # below the root


def _in_blocks(found: Iterable[Sample | Visit], run: Run) -> Iterator[Listed | Visit]:
    for block in Block.of(found, run.request.sizes.samples):
        yield from (visit for visit in block if isinstance(visit, Visit))
        if samples := Listed(sample for sample in block if isinstance(sample, Sample)):
            sizes = [sample.source.bytes for sample in samples if not sample.is_folder]
            run.count("list", files=len(sizes), bytes=sum(sizes))
            run.expect_work(files=len(sizes))
            run.advance("Listing files", len(sizes))
            yield samples
