"""Comparing the listing with the previous version, and reading the headers of new files."""

from collections.abc import Iterator

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from beam_pipeline.format import table
from beam_pipeline.format.rows import FOLDER, GONE, LISTED, PENDING, REJECTED, Row, stable_hash
from beam_pipeline.imaging.inspection import probe_new
from beam_pipeline.pipeline.blocks import Block, Merge, Regroup, in_blocks, partitions
from beam_pipeline.pipeline.run import Run, count
from beam_pipeline.pipeline.stage import Stage
from beam_pipeline.planning.changes import compare


class ProbeHeaders(Stage):
    """Blocks of listed rows in; out, blocks in which every image has its header, and removed ones are GONE."""

    def __init__(self, run: beam.PCollection) -> None:
        super().__init__()
        self._run = run

    def expand(self, listed: beam.PCollection) -> beam.PCollection:
        run = AsSingleton(self._run)
        total = listed | "Files" >> beam.Map(_files) | "AllFiles" >> beam.CombineGlobally(sum).without_defaults()
        files = AsSingleton(total, default_value=0)
        previous = (
            self._run
            | "TableParts" >> beam.FlatMap(lambda run: run.previous.files if run.previous else [])
            | "SpreadParts" >> beam.Reshuffle()
            | "ReadParts" >> beam.FlatMap(_previous_rows, run)
        )
        return (
            (listed, previous)
            | Merge()
            | "ByPath" >> Regroup(_by_path, run, files)
            | "Probe" >> beam.Map(_probe, run, files)
        )


def _files(block: Block) -> int:
    return sum(row.status != FOLDER for row in block.rows)


def _previous_rows(part: str, run: Run) -> Iterator[Block]:
    rows = run.refusing(lambda: table.read_part(run.request.output, part))
    return in_blocks(row._replace(change="previous") for row in rows)


def _by_path(rows: list[Row], run: Run, files: int) -> Iterator[tuple[int, Row]]:
    keys = partitions(max(files, sum(run.previous.counts.values()) if run.previous else 0))
    return ((stable_hash(row.path) % keys, row) for row in rows)


def _probe(block: Block, run: Run, files: int) -> Block:
    run.advance("Reading headers", total=files)
    rows = compare(block.rows, reopen_left_out=bool(run.previous and run.previous.settings != run.settings))
    opened = {row.path for row in rows if row.status == LISTED}
    rows = probe_new(run.request.input, rows, run.settings)
    statuses = [row.status for row in rows if row.path in opened]
    count("probe", files=len(opened), images=statuses.count(PENDING), rejects=statuses.count(REJECTED))
    run.advance("Reading headers", sum(row.status not in (FOLDER, GONE) for row in rows))
    return Block(rows)
