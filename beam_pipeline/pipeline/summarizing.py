"""Counting all samples of the new version, and storing the rows of those that are in no shard."""

from collections.abc import Iterator

import apache_beam as beam

from beam_pipeline.format import table
from beam_pipeline.format.samples import Sample, stable_hash
from beam_pipeline.pipeline.elements import Copies, Finished, Labelled, Placed, ShardEntries
from beam_pipeline.pipeline.flow import Many, One, Partitions
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.transforms import Count, FlatMap, Map, Regroup, Stage
from beam_pipeline.planning.duplicates import Copy, copies
from beam_pipeline.planning.summary import Summary

_PART_BLOCKS = 25  # a part of the table holds at most about this many blocks of rows


class Summarize(Stage):
    """Takes the writers' samples, the shards that stay, the new images and the rest.

    Returns the Summary, and the table parts of left-out files. The samples of a shard that stays are read from its part
    of the table, which costs less than carrying them here.
    """

    def __init__(self, run: One[Run], partitions: One[Partitions]) -> None:
        super().__init__()
        self._run, self._partitions = run, partitions

    def expand(
        self, inputs: tuple[Many[Finished], Many[ShardEntries], Many[Placed], Many[Labelled]]
    ) -> tuple[One[Summary], Many[table.Part]]:
        written, kept_shards, new, rest = inputs
        kept = kept_shards | "ReadKeptShards" >> FlatMap(_samples_of, self._run)
        no_images = new | "Dropped" >> beam.Map(_no_images), rest | "OtherFiles" >> beam.Map(_no_images)

        digests = written | "NewDigests" >> beam.Map(_copies), kept | "KeptDigests" >> beam.Map(_copies)
        identical = digests | "ByDigest" >> Regroup(Copies, _by_digest, self._partitions)
        count = Count(Summary, (Summary.add_copies, *[Summary.add] * 4))
        summary = (identical, written, kept, *no_images) | "CountAll" >> count

        left_out = (written | "Rejected" >> beam.Map(_no_images), *no_images)
        by_part = Regroup(Finished, _left_out_by_path, self._partitions, blocks_a_key=_PART_BLOCKS)
        return summary, left_out | "ByPart" >> by_part | "WriteTable" >> Map(_write_part, self._run)


def _samples_of(entries: ShardEntries, run: Run) -> Iterator[Finished]:
    for entry in entries:
        run.advance("Planning")
        yield Finished(table.read_part(run.request.output, entry.shard.table))


def _no_images(samples: Labelled) -> Finished:
    return Finished(sample for sample in samples if not sample.is_image)


def _copies(samples: Finished) -> Copies:
    return Copies(copies(samples))


def _by_digest(block: Copies) -> Iterator[tuple[int, Copy]]:
    return ((int.from_bytes(copy.digest[:7]), copy) for copy in block)


def _left_out_by_path(samples: Finished) -> Iterator[tuple[int, Sample]]:
    return ((stable_hash(sample.path), sample) for sample in samples if sample.left_out)


def _write_part(samples: Finished, run: Run) -> table.Part:
    return table.write_part(run.request.output, sorted(samples, key=lambda sample: sample.path))
