"""What becomes of each group of look-alikes: its name, its split, and which of its images stay."""

import math
from collections import defaultdict
from collections.abc import Collection

from beam_pipeline.format.reasons import IGNORED
from beam_pipeline.format.samples import Look, Sample
from beam_pipeline.options.settings import Settings
from beam_pipeline.options.split_names import split_order
from beam_pipeline.planning.groups import Together, together
from beam_pipeline.planning.look_alikes import graphs, twins
from beam_pipeline.planning.look_alikes.candidates import cluster_of, is_searched
from beam_pipeline.planning.look_alikes.twins import Group, Pair
from beam_pipeline.planning.splits import is_undecided
from beam_pipeline.text import stored_name


def settled(samples: list[Sample], settings: Settings) -> list[Sample]:
    """`samples` has all of each cluster that it has any of. Every run finds the groups anew, from the stored hashes."""
    samples = sorted(samples, key=lambda sample: sample.path)
    hashes, candidates = [(it.look and it.look.look_hash) or b"" for it in samples], defaultdict(list)
    for at, sample in enumerate(samples):
        if is_searched(sample):
            candidates[cluster_of(sample)].append(at)
    pairs = twins.twin_pairs(hashes, (members for members in candidates.values() if len(members) > 1))
    groups = twins.groups_of(hashes, pairs)
    samples = _named(samples, groups)
    if settings.splits_look_alikes:
        samples = _sharing_splits(samples, pairs, groups, settings.generated_splits)
    if settings.look_alikes == "drop":
        graph = graphs.neighbours(sorted(pairs))
        for group in groups:
            _drop_copies(samples, hashes, graph, group)
    return samples


def _named(samples: list[Sample], groups: list[Group]) -> list[Sample]:
    """A group has the first of its paths for a name."""
    names: dict[int, str] = {}
    for group in groups:
        if len(images := [at for at in group.members if samples[at].is_image]) > 1:
            names |= dict.fromkeys(images, stored_name(samples[min(images)].path))
    return [
        sample.with_look(Look(sample.look.look_hash, names.get(at))) if sample.look else sample
        for at, sample in enumerate(samples)
    ]


def _sharing_splits(
    samples: list[Sample], pairs: list[Pair], groups: list[Group], generated: Collection[str]
) -> list[Sample]:
    """A new image takes the split of its nearest twin that has one. The other new ones form units that are dealt whole.

    A twin brings along its identical files and its group from a table. No image that has a split is moved.
    """
    nodes = list(map(together, samples))
    graph = graphs.neighbours((nodes[one], nodes[other]) for one, other in sorted(pairs) if nodes[one] != nodes[other])
    had = {node: it.split for node, it in zip(nodes, samples, strict=True) if node in graph and it.split in generated}
    reached = graphs.walk(graph, sorted(had, key=lambda node: split_order(had[node] or "")))
    units: dict[Together, tuple[str, int | None]] = {}
    chains = {nodes[at]: place for it in groups if it.is_chain for place, at in enumerate(it.members)}
    for part in graphs.parts(graph, (node for node in graph if node not in reached)):
        name, may_be_cut = repr(next(iter(part))), all(node in chains and not node.group for node in part)
        units |= {node: (name, chains[node] if may_be_cut else None) for node in part}

    def shared(sample: Sample) -> Sample:
        if (node := together(sample)) in reached:
            return sample.with_split(had[reached[node].start])
        unit, place = units[node]
        return sample._replace(look=(sample.look or Look())._replace(unit=unit, place_in_chain=place))

    return [shared(it) if node in graph and is_undecided(it) else it for node, it in zip(nodes, samples, strict=True)]


def _drop_copies(samples: list[Sample], hashes: list[bytes], graph: dict[int, list[int]], group: Group) -> None:
    """Keeps one of the group. Of a chain it keeps as many as are not twins of each other."""
    images = sorted((at for at in group.members if samples[at].is_image), key=lambda at: _preference(samples[at]))
    kept = graphs.walk(graph, twins.thinned(hashes, images) if group.is_chain else images[:1])
    for at in images:
        if kept[at].steps:
            samples[at] = samples[at].leave_out(IGNORED, "look_alike", f"Looks like {samples[kept[at].start].path!r}")


def _preference(sample: Sample) -> tuple[bool, bool, int, bool, int, str]:
    """A copy outside train, else the largest. Of equals, what is stored stays."""
    is_train, pixels = sample.split in (None, "train"), math.prod(sample.size)
    return is_train, sample.targets.unlisted, -pixels, not sample.stored, -sample.source.bytes, sample.path
