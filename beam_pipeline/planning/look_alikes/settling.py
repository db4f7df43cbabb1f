"""What becomes of each group of look-alikes: its name, its split, and which of its images stay."""

import math
from collections.abc import Collection, Iterable

from beam_pipeline.format.reasons import IGNORED
from beam_pipeline.format.samples import Look, Sample
from beam_pipeline.imaging.looks import comparing, graphs, twins
from beam_pipeline.imaging.looks.hashes import opened
from beam_pipeline.imaging.looks.twins import Group, Pair
from beam_pipeline.options.settings import Settings
from beam_pipeline.options.split_names import split_order
from beam_pipeline.planning.groups import Together, together
from beam_pipeline.planning.look_alikes.candidates import hashes_and_clusters
from beam_pipeline.planning.splits import is_undecided
from beam_pipeline.text import stored_name

OTHER_LABELS = ", but with other labels"  # ends the detail of a dropped copy


def settled(samples: list[Sample], settings: Settings) -> list[Sample]:
    """`samples` has all of each cluster that it has any of. Every run finds the groups anew, from the stored hashes."""
    samples = sorted(samples, key=lambda sample: sample.path)
    hashes, clusters = hashes_and_clusters(samples)
    pairs = twins.twin_pairs(hashes, clusters)
    groups = twins.groups_of(hashes, pairs)
    if settings.splits_look_alikes:
        samples = _sharing_splits(samples, pairs, groups, settings.generated_splits)
    images = [[at for at in group.members if samples[at].is_image] for group in groups]
    if settings.look_alikes == "drop":
        whole, images = images, []
        for group, members in zip(groups, whole, strict=True):
            members.sort(key=lambda at: _preference(samples[at], hashes[at]))
            is_pair = len(members) == len(group.members) == 2  # the usual case, which needs no further check
            images += [members] if is_pair else twins.kept_with_copies(hashes, members)
        for kept, *others in images:
            for at in others:
                samples[at] = _dropped(samples[at], samples[kept])
    return named(samples, images)


def named(samples: list[Sample], groups: Iterable[list[int]] = ()) -> list[Sample]:
    """A group has the first of its paths for a name. An image in none loses the name that it had."""
    names: dict[int, str] = {}
    for members in (group for group in groups if len(group) > 1):
        names |= dict.fromkeys(members, stored_name(samples[min(members)].path))
    for at, sample in enumerate(samples):
        if sample.look and sample.look.look_group != names.get(at):
            samples[at] = sample.with_look(sample.look._replace(look_group=names.get(at)))
    return samples


def _sharing_splits(
    samples: list[Sample], pairs: list[Pair], groups: list[Group], generated: Collection[str]
) -> list[Sample]:
    """A new image takes the split of its nearest twin that has one. The other new ones form units that are dealt whole.

    A twin brings along its identical files and its group from a table. No image that has a split is moved.
    """
    if not pairs:
        return samples
    nodes = list(map(together, samples))
    graph = graphs.neighbours((nodes[one], nodes[other]) for one, other in sorted(pairs) if nodes[one] != nodes[other])
    had = {node: it.split for node, it in zip(nodes, samples, strict=True) if node in graph and it.split in generated}
    reached = graphs.walk(graph, sorted(had, key=lambda node: split_order(had[node] or "")))
    units: dict[Together, tuple[str, int | None]] = {}
    chains = {nodes[at]: place for it in groups for at, place in zip(it.members, it.places, strict=False)}
    for part in graphs.parts(graph, (node for node in graph if node not in reached)):
        name, may_be_cut = repr(next(iter(part))), all(node in chains and not node.group for node in part)
        units |= {node: (name, chains[node] if may_be_cut else None) for node in part}

    def shared(sample: Sample) -> Sample:
        if (node := together(sample)) in reached:
            return sample.with_split(had[reached[node].start])
        unit, place = units[node]
        return sample._replace(look=(sample.look or Look())._replace(unit=unit, place_in_chain=place))

    return [shared(it) if node in graph and is_undecided(it) else it for node, it in zip(nodes, samples, strict=True)]


def _dropped(copy: Sample, kept: Sample) -> Sample:
    disagree = any(own and own != other for own, other in zip(_labels(copy), _labels(kept), strict=True))
    return copy.leave_out(IGNORED, "look_alike", f"Looks like {kept.path!r}{OTHER_LABELS * disagree}")


def _labels(sample: Sample) -> tuple[object, ...]:
    """Of each kind of target, what stays as it is when an image is resized. It is false for a kind that is missing."""
    it = sample.targets
    values, objects = any(value is not None for value in it.values) and it.values, it.boxes and sorted(it.boxes.names)
    return it.label, it.tags, values, it.text, objects, it.segmentation is not None


def _preference(sample: Sample, look_hash: bytes) -> tuple[bool, int, int, bool, bool, int, str]:
    """A copy outside train, else the largest with most kinds of target. Of equals, one in colour, then a stored one."""
    kinds = 0 if sample.targets.unlisted else sum(map(bool, _labels(sample)))
    is_train, is_grey = sample.split in (None, "train"), bool(comparing.is_grey(opened([look_hash]))[0])
    return is_train, -kinds, -math.prod(sample.size), is_grey, not sample.stored, -sample.source.bytes, sample.path
