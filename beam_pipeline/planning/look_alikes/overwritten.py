"""Files that now hold another picture, as after renumbering. A split belongs to the picture, and not to the name."""

from collections import defaultdict
from collections.abc import Collection

from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging.looks import graphs, twins
from beam_pipeline.options.split_names import split_order
from beam_pipeline.planning.look_alikes.candidates import cluster_of, hashes_and_clusters


def with_splits_of_content(samples: list[Sample], generated: Collection[str]) -> list[Sample]:
    """An overwritten file keeps its split, unless it is a copy of known pictures, none of which has that split.

    `samples` has all of each cluster that it has any of, with what `changes.compare` kept of the earlier contents.
    """

    def may_move(sample: Sample) -> bool:
        is_overwritten = sample.change is not None and sample.change.is_overwritten
        return is_overwritten and sample.is_image and sample.split in generated and not sample.targets.group

    if not (clusters := {cluster_of(sample) for sample in samples if may_move(sample)}):
        return samples
    near = sorted((sample for sample in samples if cluster_of(sample) in clusters), key=lambda sample: sample.path)
    firsts: dict[str, int] = {}
    identical = [(firsts.setdefault(sample.sha256, at), at) for at, sample in enumerate(near) if sample.sha256]
    graph = graphs.neighbours(twins.twin_pairs(*hashes_and_clusters(near)) + identical)
    for part in graphs.parts(graph, graph):
        placed = sorted((at for at in part if near[at].split in generated), key=lambda at: _order(near[at]))
        fixed = [at for at in placed if not may_move(near[at])] or placed[:1]
        all_splits, by_content = {near[at].split for at in fixed}, defaultdict(list)
        for at in fixed:
            by_content[near[at].sha256].append(near[at].split)
        for at, nearest in graphs.walk(graph, fixed).items():
            same = by_content[near[at].sha256]  # they tell its side of a chain that was cut
            if may_move(near[at]) and near[at].split not in (same or all_splits):
                near[at] = near[at].with_split(same[0] if same else near[nearest.start].split)
    return near + [sample for sample in samples if cluster_of(sample) not in clusters]


def _order(sample: Sample) -> tuple[object, str]:
    return split_order(sample.split or ""), sample.path
