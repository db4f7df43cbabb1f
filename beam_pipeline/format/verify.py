"""Checking published files against their manifest."""

import contextlib
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from beam_pipeline.errors import DatasetError, StorageError
from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format import names, records
from beam_pipeline.format.manifest import Manifest, Shard

READ_BUFFER = 8 << 20


class Problem(NamedTuple):
    path: str
    what: str


def verify(output: Folder, manifest: Manifest) -> list[Problem]:
    with ThreadPoolExecutor(4) as pool:
        found = [
            *pool.map(partial(_check_shard, output), manifest.shards),
            *pool.map(partial(_check_digest, output), manifest.digests, manifest.digests.values()),
            _check_version_file(output, manifest),
        ]
    return [problem for problems in found for problem in problems]


def leave_note(output: Folder, problems: list[Problem]) -> None:
    """Tells the next build of damage that only reading every byte can show."""
    with contextlib.suppress(StorageError):  # checking a read-only copy is still useful
        output.write(names.DAMAGED, json.dumps([problem.path for problem in problems]).encode())


def damaged_shards(output: Folder, manifest: Manifest) -> frozenset[str]:
    """The shards to restore, found from a listing and from the note that `verify` left."""
    sizes = dict(output.walk(names.SHARDS))
    try:
        noted = set(json.loads(output.read(names.DAMAGED)))
    except Missing:
        noted = set()
    return frozenset(
        shard.path
        for shard in manifest.shards
        if sizes.get(shard.path) != shard.bytes
        or not sizes.get(names.index(shard.path))
        or noted & {shard.path, names.index(shard.path)}
    )


def _check_shard(output: Folder, shard: Shard) -> list[Problem]:
    size, index = output.size(shard.path), names.index(shard.path)
    problems = [] if output.size(index) is not None else [Problem(index, "is missing")]
    if size != shard.bytes:
        what = "is missing" if size is None else f"has {size:,} bytes, not {shard.bytes:,}"
        return [Problem(shard.path, what), *problems]
    with output.open(shard.path, size, READ_BUFFER) as stream:
        sha256, lengths = records.digest_and_lengths(records.split(stream, size))
    if sha256 != shard.sha256:
        return [Problem(shard.path, "does not match its SHA-256"), *problems]
    if len(lengths) != shard.count:
        return [Problem(shard.path, f"has {len(lengths):,} records, not {shard.count:,}"), *problems]
    if not problems and output.read(index) != records.index(lengths):
        return [Problem(index, "does not match its shard")]
    return problems


def _check_digest(output: Folder, path: str, sha256: str) -> list[Problem]:
    try:
        found = hashlib.sha256(output.read(path)).hexdigest()
    except Missing:
        return [Problem(path, "is missing")]
    return [] if found == sha256 else [Problem(path, "does not match its SHA-256")]


def _check_version_file(output: Folder, manifest: Manifest) -> list[Problem]:
    name = names.version(manifest.version)
    try:
        same = Manifest.parse(output.read(name), name) == manifest
    except Missing:
        return [Problem(name, "is missing")]
    except DatasetError:
        return [Problem(name, "is damaged")]
    return [] if same else [Problem(name, f"differs from {names.MANIFEST}")]
