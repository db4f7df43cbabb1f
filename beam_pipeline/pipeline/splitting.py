"""Finding duplicates, and dealing images into splits."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from beam_pipeline.format.rows import Row, stable_hash
from beam_pipeline.imaging.inspection import digest_some
from beam_pipeline.pipeline.blocks import Block, Count, Merge, Regroup, partitions
from beam_pipeline.pipeline.run import Run, count
from beam_pipeline.pipeline.stage import Stage
from beam_pipeline.planning import duplicates, splits
from beam_pipeline.settings import Settings
from beam_pipeline.tally import Tally


class AssignSplits(Stage):
    """Blocks of labelled rows in; out, blocks in which every image has a split."""

    def __init__(self, run: beam.PCollection, row_count: beam.PCollection, settings: Settings) -> None:
        super().__init__()
        self._run, self._row_count, self._settings = run, row_count, settings

    def expand(self, blocks: beam.PCollection) -> beam.PCollection:
        row_count = AsSingleton(self._row_count)
        # From here on, identical files are in one block.
        blocks = (
            blocks
            | "ByFingerprint" >> Regroup(_by_fingerprint, row_count)
            | "Compare" >> beam.Map(_compare, AsSingleton(self._run))
        )
        if not self._settings.split:
            return blocks
        demand = blocks | "Demand" >> Count(splits.Demand, splits.Demand.add)
        quotas = AsSingleton(demand | "Quotas" >> beam.Map(splits.quotas, self._settings.split))
        cells = blocks | "Cells" >> Count(_Cells, _Cells.add, quotas)
        ranks = AsSingleton(cells | "Ranks" >> beam.Map(lambda cells: splits.first_ranks(cells.sizes)))
        dealt = blocks | "ByCell" >> Regroup(_by_cell, quotas, row_count) | "Deal" >> beam.Map(_deal, quotas, ranks)
        return (dealt, blocks | "Decided" >> beam.Map(_decided)) | Merge()


@dataclass
class _Cells(Tally):
    sizes: Counter[splits.Cell] = field(default_factory=Counter)

    def add(self, rows: list[Row], quotas: splits.Quotas) -> None:
        self.sizes.update(map(quotas.cell, splits.units(rows)))


def _by_fingerprint(rows: list[Row], row_count: int) -> Iterator[tuple[int, Row]]:
    return (((row.fingerprint or stable_hash(row.path)) % partitions(row_count), row) for row in rows)


def _compare(block: Block, run: Run) -> Block:
    suspects = duplicates.in_need_of_digest(block.rows)
    count("compare", files=len(suspects), bytes=sum(row.bytes for row in block.rows if row.path in suspects))
    rows = digest_some(run.request.input, block.rows, suspects)
    run.advance("Planning")
    return Block(duplicates.settle(rows, run.settings.drop_duplicates))


def _by_cell(rows: list[Row], quotas: splits.Quotas, row_count: int) -> Iterator[tuple[int, Row]]:
    for unit in splits.units(rows):
        key = stable_hash(repr(quotas.cell(unit))) % partitions(row_count)
        yield from ((key, row) for row in unit.rows)


def _deal(block: Block, quotas: Any, ranks: Mapping[Any, int]) -> Block:
    return Block(quotas.assign(splits.units(block.rows), ranks))


def _decided(block: Block) -> Block:
    return Block([row for row in block.rows if not splits.is_undecided(row)])
