"""Telling whether files have the same bytes, while reading as few of them as possible."""

import hashlib

from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format.rows import PENDING, Row

_END_BYTES = 4096
_BUFFER = 8 << 20


def with_fingerprint(root: Folder, row: Row) -> Row:
    """Takes both ends, because uncompressed scans of one size often share their whole white head."""
    if row.status != PENDING or row.fingerprint is not None:
        return row
    try:
        starts = {0, max(0, row.bytes - _END_BYTES)}
        ends = b"".join(root.read(row.path, start, min(_END_BYTES, row.bytes), row.stamp) for start in sorted(starts))
    except Missing:
        return row.deferred()
    return row._replace(fingerprint=int.from_bytes(hashlib.sha256(b"%d:%b" % (row.bytes, ends)).digest()[:8]) >> 1)


def with_digest(root: Folder, row: Row) -> Row:
    digest = hashlib.sha256()
    try:
        for start in range(0, row.bytes, _BUFFER):
            digest.update(root.read(row.path, start, min(_BUFFER, row.bytes - start), row.stamp))
    except Missing:
        return row.deferred()
    return row._replace(sha256=digest.hexdigest())
