"""Which files may be twins. A file is a node, whose number comes from its SHA-256, so identical files are one."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.format.samples import Look, Sample
from beam_pipeline.imaging.looks import hashes
from beam_pipeline.imaging.looks.linking import Keys, LinkSet, links_among, routed
from beam_pipeline.imaging.looks.spectrum import ZOOMS
from beam_pipeline.tally import Tally
from beam_pipeline.text import stable_hash


def node_of(sample: Sample) -> int:
    return int(sample.sha256[:15], 16) if sample.sha256 else stable_hash(sample.path)


def company(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Those that share their cluster, and those that are alone in it."""
    sizes = Counter(clusters := list(map(cluster_of, samples)))
    pairs = [(sample, sizes[cluster] > 1) for sample, cluster in zip(samples, clusters, strict=True)]
    return [sample for sample, shares in pairs if shares], [sample for sample, shares in pairs if not shares]


def cluster_of(sample: Sample) -> int:
    """The least node in it."""
    return node_of(sample) if not sample.look or sample.look.cluster is None else sample.look.cluster


def is_searched(sample: Sample) -> bool:
    """A removed file is, so that a copy which replaces it takes its split."""
    return bool(sample.look and sample.look.look_hash) and (sample.is_image or sample.is_removed)


def hashes_and_clusters(samples: Sequence[Sample]) -> tuple[list[bytes], list[list[int]]]:
    """Each sample's hash, and the positions of those that may be twins of each other."""
    clusters = defaultdict(list)
    for at, sample in enumerate(samples):
        if is_searched(sample):
            clusters[cluster_of(sample)].append(at)
    all_hashes = [(sample.look and sample.look.look_hash) or b"" for sample in samples]
    return all_hashes, [members for members in clusters.values() if len(members) > 1]


def keys_of(samples: Sequence[Sample], joins_groups: bool) -> Iterator[Keys]:
    """With `joins_groups`, the files of a group from a table share one more key, and so a cluster."""
    searched = list(filter(is_searched, samples))
    keys = hashes.keys_in([sample.look.look_hash for sample in searched if sample.look and sample.look.look_hash])
    nodes = np.repeat(np.fromiter(map(node_of, searched), np.int64), len(ZOOMS))
    yield from routed(keys.reshape(-1, 2), nodes)
    if members := [(sample.targets.group, sample) for sample in samples if joins_groups and sample.targets.group]:
        names = b"".join(hashlib.shake_128(repr(group).encode()).digest(16) for group, _ in members)
        yield from routed(np.frombuffer(names, "<u8").reshape(-1, 2), np.array([node_of(it) for _, it in members]), 1)


@dataclass(frozen=True)
class Clusters:
    """It has 16 bytes for each file that may have a twin, and nothing for the others."""

    nodes: NDArray[Any] = field(default_factory=lambda: np.empty(0, np.int64))  # sorted
    roots: NDArray[Any] = field(default_factory=lambda: np.empty(0, np.int64))

    def marked(self, samples: Sequence[Sample]) -> Iterator[tuple[int, Sample]]:
        """Each with its `cluster_of`, which one that may have a twin then carries along."""
        own = clusters = np.fromiter(map(node_of, samples), np.int64)
        if len(self.nodes):
            at = np.minimum(np.searchsorted(self.nodes, own), len(self.nodes) - 1)
            clusters = np.where(self.nodes[at] == own, self.roots[at], own)
        for sample, node, cluster in zip(samples, own.tolist(), clusters.tolist(), strict=True):
            if cluster != node:
                sample = sample._replace(look=(sample.look or Look())._replace(cluster=cluster))
            yield cluster, sample


@dataclass
class Links(Tally):
    found: LinkSet = field(default_factory=LinkSet)

    def add(self, sent: Sequence[Keys]) -> None:
        self.found.add(links_among(sent))

    def clusters(self) -> Clusters:
        return Clusters(*self.found.clusters())
