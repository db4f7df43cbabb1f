"""Dealing new images into the splits of --split."""

from collections.abc import Iterator

from beam_pipeline.format.samples import Sample
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Labelled, NewAndRest
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.planning import splits
from beam_pipeline.planning.groups import by_group, united
from beam_pipeline.planning.look_alikes.shares import check_shares
from beam_pipeline.planning.splits import CellCounts, Dealer, Quotas, SplitCounts
from beam_pipeline.sources.labels.folders import Layout
from beam_pipeline.text import stable_hash

Shares = tuple[tuple[str, float], ...]


@stage
def AssignSplits(
    inputs: NewAndRest,
    run: One[Run],
    partitions: One[Partitions],
    shares: Shares,
    regroups: bool = False,
    layout: One[Layout] | None = None,
) -> Many[Labelled]:
    """Takes the new images, and the rest. Returns the new ones with a split.

    All that must share a split are in one block, unless `regroups` is to bring a table's groups together.
    With `layout`, it spreads the rare classes of objects and masks.
    """
    new, rest = inputs
    if regroups:  # an image may have taken the split of an identical one, and its group follows
        new = new | "ByGroup" >> flow.Regroup(Labelled, by_group, partitions) | "Unite" >> flow.Map(_unite, shares)
    counts = (new, rest) | "CountClasses" >> flow.Count(SplitCounts, _count, layout)
    quotas = counts | "SetQuotas" >> flow.Map(_quotas, shares, partitions, run)
    cell_counts = new | "CountCells" >> flow.Count(CellCounts, CellCounts.add, quotas)
    cells = new | "ByCell" >> flow.Regroup(Labelled, _by_cell, partitions, quotas)
    return cells | "Deal" >> flow.Map(_deal, cell_counts | "Rank" >> flow.Map(CellCounts.dealer))


def _unite(samples: Labelled, shares: Shares) -> Labelled:
    return Labelled(united(samples, dict(shares)))


def _count(counts: SplitCounts, samples: Labelled, layout: Layout | None) -> None:
    counts.add(samples, layout.reading.rare_classes if layout else frozenset())


def _quotas(counts: SplitCounts, shares: Shares, partitions: Partitions, run: Run) -> Quotas:
    """Cells grow with the input once there is one for each key, so that their ranks stay a small side input."""
    sizes = partitions.sizes
    quotas = splits.quotas(counts, shares, max(sizes.samples, counts.undecided.total() // sizes.most_keys))
    if not run.previous:  # an update can move no image, and only warns
        with run.may_refuse():
            check_shares(counts, quotas, shares)
    return quotas


def _by_cell(samples: Labelled, quotas: Quotas) -> Iterator[tuple[int, Sample]]:
    for unit in splits.units(samples, quotas.rare):
        stratum, number = quotas.cell(unit)
        key = stable_hash(repr(stratum)) + number
        yield from ((key, sample) for sample in unit.samples)
    yield from ((stable_hash(sample.path), sample) for sample in _decided(samples))


def _deal(samples: Labelled, dealer: Dealer) -> Labelled:
    quotas, ranks = dealer
    return Labelled([*quotas.assign(splits.units(samples, quotas.rare), ranks), *_decided(samples)])


def _decided(samples: Labelled) -> Iterator[Sample]:
    return (sample for sample in samples if not splits.is_undecided(sample))
