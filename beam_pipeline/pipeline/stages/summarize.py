"""Counting all samples of the new version, and storing the rows of those that are in no shard."""

from collections.abc import Iterator
from typing import Any

from beam_pipeline.format import names, table
from beam_pipeline.format.samples import Sample
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Copies, Finished, Labelled, Placed, SamplesAndCopies, ShardEntries
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.planning import changes
from beam_pipeline.planning.duplicates import Copy, copies, group_members
from beam_pipeline.planning.summary import Summary
from beam_pipeline.text import stable_hash

_PART_BLOCKS = 25  # a part of the table holds at most about this many blocks of rows


@stage
def Summarize(
    inputs: tuple[Many[Finished], Many[ShardEntries], Many[Placed], Many[Labelled]],
    run: One[Run],
    partitions: One[Partitions],
    has_groups: bool = False,
) -> tuple[One[Summary], Many[table.Part]]:
    """Takes the writers' samples, the shards that stay, the new images and the rest.

    Returns the Summary, and the table parts of left-out, absent and rechecked files. The samples of a shard that stays
    are read from its part of the table, which costs less than carrying them here.
    """
    written, kept_shards, new, rest = inputs
    kept = kept_shards | "ReadKeptShards" >> flow.FlatMap(_samples_of, run)
    identical = (written, kept) | "ByDigest" >> flow.Regroup(SamplesAndCopies, _by_digest, partitions, run)
    counted: list[tuple[Any, Any]] = [
        (identical, _add_copies),
        (written, Summary.add),
        (kept, Summary.add),
        (new, Summary.add_all_but_images),
        (rest, Summary.add_all_but_images),
    ]
    if has_groups:
        counted.append(((written, kept) | "ByGroup" >> flow.Regroup(Copies, _by_group, partitions), Summary.add_groups))
    collections, adders = zip(*counted, strict=True)
    summary = collections | "CountAll" >> flow.Count(Summary, adders)
    keyed = _left_out_by_path, _left_out_by_path, _rest_by_path
    by_part = flow.Regroup(Finished, keyed, partitions, blocks_per_key=_PART_BLOCKS)
    write = flow.FlatMap(_write_parts, run, needs_tensorflow=True)  # the shard writers have pyarrow loaded
    return summary, (written, new, rest) | "ByPart" >> by_part | "WriteTable" >> write


def _samples_of(entries: ShardEntries, run: Run) -> Iterator[Finished]:
    for entry in entries:
        run.advance("Planning")
        yield Finished(table.read_part(run.request.output, entry.shard.table))


def _by_digest(samples: Finished, run: Run) -> Iterator[tuple[int, Copy | Sample]]:
    """The groups of look-alikes meet in the same shuffle. With --look-alikes ignore, old rows may still name some."""
    yield from ((int.from_bytes(copy.digest[:7]), copy) for copy in copies(samples))
    if run.settings.look_alikes != "ignore":
        yield from ((stable_hash(name), sample) for sample in samples if (name := sample.look_group))


def _add_copies(summary: Summary, items: SamplesAndCopies) -> None:
    alike, identical = items.apart()
    summary.look_alikes.add(alike)
    summary.add_copies(identical)


def _by_group(samples: Finished) -> Iterator[tuple[int, Copy]]:
    return ((int.from_bytes(member.digest), member) for member in group_members(samples))


def _left_out_by_path(samples: Labelled) -> Iterator[tuple[int, Sample]]:
    return ((stable_hash(sample.path), sample) for sample in samples if sample.left_out)


def _rest_by_path(samples: Labelled) -> Iterator[tuple[int, Sample]]:
    for sample in samples:
        if sample.left_out or sample.is_removed:
            yield stable_hash(sample.path), sample
        elif sample.source.is_rechecked:
            yield stable_hash(sample.path), changes.noted(sample)


def _write_parts(samples: Finished, run: Run) -> Iterator[table.Part]:
    present, generated = [sample for sample in samples if not sample.is_removed], run.settings.generated_splits
    rows = {
        names.TABLES: [sample for sample in present if sample.left_out],
        names.ABSENT: [changes.remembered(it) for it in samples if changes.is_remembered(it, generated)],
        names.RECHECKED: [sample for sample in present if sample.source.is_rechecked],
    }
    for folder in filter(rows.get, rows):
        yield table.write_part(run.request.output, sorted(rows[folder], key=lambda sample: sample.path), folder)
