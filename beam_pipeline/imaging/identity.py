"""Telling whether files have the same bytes, while reading as few of them as possible."""

import hashlib

from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format.samples import Digests, Sample

_END_BYTES = 4096
_BUFFER = 8 << 20


def with_fingerprint(root: Folder, sample: Sample) -> Sample:
    """Takes both ends, because uncompressed scans of one size often share their whole white head."""
    if not sample.is_image:
        return sample
    path, size, stamp = sample.path, sample.source.bytes, sample.source.stamp
    try:
        starts = sorted({0, max(0, size - _END_BYTES)})
        ends = b"".join(root.read(path, start, min(_END_BYTES, size), stamp) for start in starts)
    except Missing:
        return sample.defer()
    return sample._replace(digests=Digests(int.from_bytes(hashlib.sha256(b"%d:%b" % (size, ends)).digest()[:8]) >> 1))


def with_sha256(root: Folder, sample: Sample) -> Sample:
    digest, size = hashlib.sha256(), sample.source.bytes
    try:
        for start in range(0, size, _BUFFER):
            digest.update(root.read(sample.path, start, min(_BUFFER, size - start), sample.source.stamp))
    except Missing:
        return sample.defer()
    return sample.with_sha256(digest.hexdigest())
