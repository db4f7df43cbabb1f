"""Finding the images that show the same picture. planning/look_alikes/ has the steps."""

from collections.abc import Iterator

from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging.looks.linking import Keys
from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Hashed, KeyBlock, Labelled
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.look_hashes import with_look_hashes
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.planning import duplicates
from beam_pipeline.planning.groups import united
from beam_pipeline.planning.look_alikes.candidates import Clusters, Links, company, keys_of
from beam_pipeline.planning.look_alikes.overwritten import with_splits_of_content
from beam_pipeline.planning.look_alikes.settling import named, settled
from beam_pipeline.sources.labels.folders import Layout


@stage
def FindLookAlikes(
    samples: Many[Labelled], run: One[Run], layout: One[Layout], partitions: One[Partitions], settings: Settings
) -> Many[Labelled]:
    """Takes all samples, and returns them with their hashes and groups. With --look-alikes drop, copies are left out.

    With --split it also does the work of FindDuplicates, and all that must share a split ends up in one block.
    Otherwise only the layout tells whether there are several splits, and a dataset with one passes by unread.
    """
    if settings.splits_look_alikes:
        return _search(samples | "Hash" >> flow.Map(_hash, layout, run), run, partitions)
    hashed, others = samples | "Hash" >> flow.Fork(_hash_if_wanted, layout, run)
    return (_search(hashed, run, partitions), others) | flow.Merge(Labelled)


def _search(samples: Many[Hashed], run: One[Run], partitions: One[Partitions]) -> Many[Labelled]:
    keys = samples | "ByKey" >> flow.Regroup(KeyBlock, _by_key, partitions, run)
    clusters = flow.All(keys | "Link" >> flow.Count(Links, Links.add) | "Cluster" >> flow.Map(Links.clusters))
    together = samples | "ByCluster" >> flow.Regroup(Hashed, _by_cluster, partitions, clusters)
    return together | "Settle" >> flow.Map(_settle, run)


def _hash(samples: Labelled, layout: Layout, run: Run) -> Hashed:
    reading = layout.reading
    return Hashed(with_look_hashes(samples, reading, run) if reading.seeks_look_alikes else samples)


def _hash_if_wanted(samples: Labelled, layout: Layout, run: Run) -> Iterator[Hashed | Labelled]:
    yield _hash(samples, layout, run) if layout.reading.seeks_look_alikes else Labelled(samples)


def _by_key(samples: Hashed, run: Run) -> Iterator[tuple[int, Keys]]:
    return ((keys.place, keys) for keys in keys_of(samples, joins_groups=run.settings.splits_look_alikes))


def _by_cluster(samples: Hashed, found: list[Clusters]) -> Iterator[tuple[int, Sample]]:
    """There are no clusters if there was no key."""
    return (found[0] if found else Clusters()).marked(samples)


def _settle(samples: Hashed, run: Run) -> Labelled:
    settings, generated = run.settings, run.settings.generated_splits
    run.advance("Finding look-alikes")
    together, alone = company(samples)
    if settings.splits_look_alikes:
        together = with_splits_of_content(together, generated)
        together = duplicates.settle(together, settings.drop_duplicates, generated, settings.lists_images)
        together = united(together, generated) if "group" in settings.roles else together
    return Labelled(settled(together, settings) + named(alone))
