"""Byte-identical files."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from beam_pipeline.format.reasons import IGNORED, REJECTED
from beam_pipeline.format.samples import Sample
from beam_pipeline.tally import Tally
from beam_pipeline.text import stable_hash

K = TypeVar("K")
OTHER_ANNOTATIONS = ", but with other boxes or another mask"  # ends the detail of a dropped copy
_FILTER_BITS = 1 << 23  # after a million new files, one in nine of the old is still taken for a possible copy


class Copy(NamedTuple):
    """As little of a written image as it takes to report identical ones."""

    digest: bytes  # half of its SHA-256
    path: str
    split: str | None
    label: str | None
    annotations: int = 0  # a hash of its boxes and its mask


def copies(samples: Iterable[Sample]) -> list[Copy]:
    return [
        Copy(bytes.fromhex(it.sha256[:32]), it.path, it.split, it.label, _annotations_hash(it))
        for it in samples
        if it.is_image and it.sha256
    ]


def _annotations_hash(sample: Sample) -> int:
    """The order of the objects does not count."""
    boxes, mask = sample.targets.boxes, sample.targets.segmentation
    if not (boxes or mask):
        return 0
    # The hash of numbers is the same in every process, and far quicker than spelling them.
    objects = sorted((name, hash(corners), outline) for name, corners, outline in boxes.objects()) if boxes else []
    return stable_hash(repr((objects, mask and mask.sha256)))


def group_members(samples: Iterable[Sample]) -> list[Copy]:
    """One for each split of each group, with the group's name as its path. They meet as identical files do."""
    found = {(s.targets.group, s.split) for s in samples if s.is_image and s.targets.group}
    return [Copy(stable_hash(group).to_bytes(8), group, split, None) for group, split in found]


class _NumberFilter:
    """A set of hashes in a fixed size: a Bloom filter with one bit each. It may claim one that it was not given."""

    def __init__(self) -> None:
        self._bits = bytearray(_FILTER_BITS // 8)

    def add(self, number: int) -> None:
        self._bits[number % _FILTER_BITS // 8] |= 1 << number % 8

    def __contains__(self, number: int) -> bool:
        return bool(self._bits[number % _FILTER_BITS // 8] >> number % 8 & 1)

    def update(self, other: "_NumberFilter") -> None:
        self._bits = bytearray(np.frombuffer(self._bits, np.uint8) | np.frombuffer(other._bits, np.uint8))

    def __getstate__(self) -> bytes:
        return zlib.compress(self._bits, 1)

    def __setstate__(self, state: bytes) -> None:
        self._bits = bytearray(zlib.decompress(state))


@dataclass
class Fingerprints(Tally):
    """Which files must meet to be compared, and under which key."""

    new: _NumberFilter = field(default_factory=_NumberFilter)
    # Those that many files share, such as scans of one size with black borders. They tell no files apart.
    common: set[int] = field(default_factory=set)

    def add(self, samples: list[Sample], crowd: int) -> None:
        """A fingerprint is common if a block has `crowd` files with it. So no other is shared by many more a block."""
        counts = Counter(sample.digests.fingerprint for sample in samples)
        self.common.update(number for number, count in counts.items() if number is not None and count >= crowd)
        for sample in samples:
            if sample.is_new_image and sample.digests.fingerprint is not None:
                self.new.add(sample.digests.fingerprint)

    def may_match_a_new_file(self, sample: Sample) -> bool:
        return sample.digests.fingerprint is not None and sample.digests.fingerprint in self.new

    def key(self, sample: Sample) -> int:
        """The same for identical files, once those with a common fingerprint have their SHA-256."""
        fingerprint, sha256 = sample.digests
        return stable_hash(sha256 or sample.path) if fingerprint is None or fingerprint in self.common else fingerprint


def grouped(samples: Iterable[Sample], key: Callable[[Sample], K]) -> list[list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return list(groups.values())


def shared_fingerprints(samples: list[Sample]) -> set[int]:
    counts = Counter(sample.digests.fingerprint for sample in samples)
    return {number for number, count in counts.items() if number is not None and count > 1}


def settle(samples: list[Sample], drop: bool, generated: Collection[str] = (), no_others: bool = False) -> list[Sample]:
    """Within each set of identical files, passes on a split that one of them has, and drops copies if asked.

    A removed file counts, so that a renamed one stays in its split. `generated` are the splits of --split. Unless
    `no_others`, a file of the previous version passes on any other too.
    """
    settled = []
    for group in grouped(samples, lambda sample: sample.sha256 or (sample.path,)):
        if len(group) == 1:
            settled += group
            continue
        group.sort(key=_seniority)
        split = next((s.split for s in group if s.split in generated or (not no_others and _had_split(s))), None)
        present = [sample for sample in group if not sample.is_removed and sample.status != IGNORED]
        for sample in group:
            if sample.is_new_image and drop and sample is not present[0]:
                differs = _annotations_hash(sample) != _annotations_hash(present[0]) and not sample.targets.unlisted
                detail = f"The same as {present[0].path!r}{OTHER_ANNOTATIONS * differs}"
                sample = sample.leave_out(IGNORED, "duplicate", detail)
            elif sample.is_new_image and sample.split is None:
                sample = sample.with_split(split)
            settled.append(sample)
    return settled


def _had_split(sample: Sample) -> bool:
    return bool(sample.split) and not (sample.change and sample.change.kind == "added")


def _seniority(sample: Sample) -> tuple[bool, bool, bool, bool, int, str]:
    """What is already stored stays. Then a given val or test split stays whole, and then the most annotated copy."""
    is_gone = sample.is_removed or sample.status == REJECTED
    boxes, lacks_mask = sample.targets.boxes.names if sample.targets.boxes else (), not sample.targets.segmentation
    return sample.is_new_image, is_gone, sample.split in (None, "train"), lacks_mask, -len(boxes), sample.path
