"""Dealing new images into the splits of --split."""

from collections.abc import Iterator

from beam_pipeline.format.samples import Sample
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Labelled, NewAndRest
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.planning import splits
from beam_pipeline.planning.groups import by_group, united
from beam_pipeline.planning.splits import Cell, CellCounts, Quotas, SplitCounts
from beam_pipeline.sources.labels.folders import Layout
from beam_pipeline.text import stable_hash

Shares = tuple[tuple[str, float], ...]


@stage
def AssignSplits(
    inputs: NewAndRest,
    partitions: One[Partitions],
    shares: Shares,
    has_groups: bool = False,
    layout: One[Layout] | None = None,
) -> Many[Labelled]:
    """Takes the new images, with identical files in one block, and the rest. Returns the new ones with a split.

    With `layout`, it spreads the rare classes of objects and masks.
    """
    new, rest = inputs
    if has_groups:  # an image may have taken the split of an identical one, and its group follows
        new = new | "ByGroup" >> flow.Regroup(Labelled, by_group, partitions) | "Unite" >> flow.Map(_unite, shares)
    counts = (new, rest) | "CountClasses" >> flow.Count(SplitCounts, _count, layout)
    quotas = counts | "SetQuotas" >> flow.Map(_quotas, shares, partitions)
    cell_counts = new | "CountCells" >> flow.Count(CellCounts, CellCounts.add, quotas)
    ranks = cell_counts | "Rank" >> flow.Map(CellCounts.first_ranks)
    cells = new | "ByCell" >> flow.Regroup(Labelled, _by_cell, partitions, quotas)
    dealt = cells | "Deal" >> flow.Map(_deal, quotas, ranks)
    return (dealt, new | "AlreadyDecided" >> flow.Map(_decided)) | flow.Merge(Labelled)


def _unite(samples: Labelled, shares: Shares) -> Labelled:
    return Labelled(united(samples, dict(shares)))


def _count(counts: SplitCounts, samples: Labelled, layout: Layout | None) -> None:
    counts.add(samples, layout.reading.rare_classes if layout else frozenset())


def _quotas(counts: SplitCounts, shares: Shares, partitions: Partitions) -> Quotas:
    """Cells grow with the input once there is one for each key, so that their ranks stay a small side input."""
    sizes = partitions.sizes
    return splits.quotas(counts, shares, max(sizes.samples, counts.undecided.total() // sizes.most_keys))


def _by_cell(samples: Labelled, quotas: Quotas) -> Iterator[tuple[int, Sample]]:
    for unit in splits.units(samples, quotas.rare):
        stratum, number = quotas.cell(unit)
        key = stable_hash(repr(stratum)) + number
        yield from ((key, sample) for sample in unit.samples)


def _deal(samples: Labelled, quotas: Quotas, ranks: dict[Cell, int]) -> Labelled:
    return Labelled(quotas.assign(splits.units(samples, quotas.rare), ranks))


def _decided(samples: Labelled) -> Labelled:
    return Labelled(sample for sample in samples if not splits.is_undecided(sample))
